// The storage behind checkpoints: a shadow git repository in the data directory, whose work tree is the user's
// directory. The user's own `.git` is never written.
import { hash } from 'node:crypto';
import { existsSync, utimesSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../config/project.ts';
import { runGit } from '../git/runner.ts';
import { encodePathRecords } from '../util/byte-paths.ts';
import { createNewerFormatError, RoundhouseError } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { toPosixPath } from '../util/path-resolution.ts';
import { createPrivateDirectory } from '../util/paths.ts';

/** Maps each path that a snapshot does not include to a fingerprint of its metadata. Directories end in a slash. */
export type ExcludedPaths = Record<string, string>;

export interface Snapshot {
  /** The git tree of the included files. */
  treeId: string;
  excludedPaths: ExcludedPaths;
}

/** Absolute paths in the user's repository. */
interface UserRepository {
  topLevel: string;
  objectDirectory: string;
  indexPath: string;
}

/** The format of `snapshots/ID.json`. The id is the hash of this JSON, so key names and order must not change. */
interface SnapshotJson {
  tree: string;
  unheld: ExcludedPaths;
}

/** The format of `store.json`. `origin` is the user's repository. */
interface StoreJson {
  version: number;
  root: string;
  origin?: { top: string; objects: string; index: string; exclude: string };
}

interface StoreGitOptions {
  indexPath?: string;
  input?: string | Uint8Array;
  /** Lets git read the user's object directory. Never set it for a write: git would update those files' timestamps. */
  useUserObjects?: boolean;
  allowedExitCodes?: number[];
}

const FORMAT_VERSION = 1;

/** These have the size limit of an ignored directory even if no .gitignore lists them. */
const DEFAULT_EXCLUDES = ['node_modules/', '.venv/'];

const GIT_CONFIG = `[core]
repositoryformatversion = 0
bare = false
filemode = ${process.platform !== 'win32'}
ignorecase = false
protectNTFS = ${process.platform === 'win32'}
autocrlf = false
splitIndex = false
sparseCheckout = false
untrackedCache = false
ignoreStat = false
trustctime = true
checkStat = default
compression = 1
precomposeunicode = ${process.platform === 'darwin'}
`;

const joinLines = (lines: string[]): string => lines.map((line) => `${line}\n`).join('');

export const getStoreDirectory = (project: Project, root: string): string =>
  ensureProjectDataPath(project, 'checkpoints', hash('sha256', root).slice(0, 16));

export class CheckpointStore {
  readonly root: string;
  readonly gitDirectory: string;
  /** Undefined if the root is not in a repository. */
  readonly userRepository: UserRepository | undefined;
  /** The top level of the user's repository, so that its ignore files apply, or else the root. */
  readonly workTree: string;
  /** The root relative to `workTree`: empty, or ending in a slash. */
  readonly rootPrefix: string;

  private constructor(gitDirectory: string, { root, origin }: StoreJson) {
    this.root = root;
    this.gitDirectory = gitDirectory;
    this.userRepository = origin && { topLevel: origin.top, objectDirectory: origin.objects, indexPath: origin.index };
    this.workTree = origin?.top ?? root;
    this.rootPrefix = this.workTree === root ? '' : `${toPosixPath(path.relative(this.workTree, root))}/`;
  }

  /** Opens the store for the directory `root`, and creates it on first use. */
  static async open(project: Project, root: string): Promise<CheckpointStore> {
    const gitDirectory = getStoreDirectory(project, root);
    const stored = readStoreJson(gitDirectory);
    if (stored) {
      if (!stored.origin || existsSync(stored.origin.objects)) return new CheckpointStore(gitDirectory, stored);
      // The user's repository was deleted, and the index can refer to its objects.
      rmSync(path.join(gitDirectory, 'index'), { force: true });
    }
    const origin = await findUserRepository(root);
    const metadata: StoreJson = { version: FORMAT_VERSION, root, origin };
    const files = {
      HEAD: 'ref: refs/heads/none\n',
      config: GIT_CONFIG,
      // Disables all content conversion, whatever the repository's attributes specify.
      'info/attributes': '* -text -eol -filter -ident -working-tree-encoding\n',
      'info/exclude': [...DEFAULT_EXCLUDES, (origin && readTextIfExists(origin.exclude)) ?? ''].join('\n'),
      'store.json': JSON.stringify(metadata),
    };
    for (const name of ['objects/pack', 'refs']) createPrivateDirectory(path.join(gitDirectory, name));
    for (const [name, content] of Object.entries(files)) writePrivateFile(path.join(gitDirectory, name), content);
    return new CheckpointStore(gitDirectory, metadata);
  }

  /** Returns undefined if no snapshot has been created in `gitDirectory`. */
  static load(gitDirectory: string): CheckpointStore | undefined {
    const stored = readStoreJson(gitDirectory);
    return stored && new CheckpointStore(gitDirectory, stored);
  }

  /** Runs git in the shadow repository and returns its stdout. */
  async runGit(args: string[], options: StoreGitOptions = {}): Promise<Buffer> {
    const { indexPath, input, useUserObjects, allowedExitCodes } = options;
    const env: Record<string, string> = {
      GIT_DIR: this.gitDirectory,
      GIT_WORK_TREE: this.workTree,
      // `check-ignore` rejects this setting.
      GIT_LITERAL_PATHSPECS: args[0] === 'check-ignore' ? '0' : '1',
    };
    if (indexPath) env.GIT_INDEX_FILE = indexPath;
    if (useUserObjects && this.userRepository) {
      env.GIT_ALTERNATE_OBJECT_DIRECTORIES = JSON.stringify(this.userRepository.objectDirectory);
    }
    // Objects can be read and pruned after the work tree has been deleted.
    const cwd = existsSync(this.workTree) ? this.workTree : this.gitDirectory;
    return (await runGit(args, { cwd, env, input, allowedExitCodes })).stdout;
  }

  async isIgnored(gitPath: string): Promise<boolean> {
    const options = { input: encodePathRecords([`./${gitPath}`]), allowedExitCodes: [1] };
    return (await this.runGit(['check-ignore', '--no-index', '-z', '--stdin'], options)).length > 0;
  }

  async removeIndexEntries(indexPath: string, gitPaths: string[]): Promise<void> {
    if (gitPaths.length === 0) return;
    await this.runGit(['update-index', '--force-remove', '-z', '--stdin'], {
      indexPath,
      input: encodePathRecords(gitPaths),
    });
  }

  /** Returns the size of each blob in bytes, or undefined for a missing one. */
  async readBlobSizes(blobIds: string[], options?: StoreGitOptions): Promise<(number | undefined)[]> {
    if (blobIds.length === 0) return [];
    const args = ['cat-file', '--buffer', '--batch-check=%(objectsize)'];
    const output = await this.runGit(args, { ...options, input: joinLines(blobIds) });
    const lines = output.toString().split('\n', blobIds.length);
    return lines.map((line) => (line.endsWith('missing') ? undefined : Number(line)));
  }

  /** Writes `objectIds` to a new packfile. They may be in the user's object directory, which is only read. */
  async packObjects(objectIds: string[]): Promise<void> {
    if (objectIds.length === 0) return;
    const args = ['pack-objects', '--quiet', '--window=0', path.join(this.gitDirectory, 'objects', 'pack', 'pack')];
    await this.runGit(args, { input: joinLines(objectIds), useUserObjects: true });
  }

  /** Returns the content of each blob, or undefined for a missing one. */
  async readBlobs(blobIds: string[]): Promise<(Buffer | undefined)[]> {
    const input = joinLines(blobIds);
    const output = await this.runGit(['cat-file', '--batch'], { input, useUserObjects: true });
    let offset = 0;
    return blobIds.map(() => {
      const contentOffset = output.indexOf('\n', offset) + 1;
      const size = /^\w+ \w+ (\d+)\n$/.exec(output.toString('utf8', offset, contentOffset))?.[1];
      offset = size ? contentOffset + Number(size) + 1 : contentOffset;
      return size ? output.subarray(contentOffset, offset - 1) : undefined;
    });
  }

  /** Returns the checkpoint id, which is the same for equal snapshots. */
  saveSnapshot({ treeId, excludedPaths }: Snapshot): string {
    const sortedEntries = Object.entries(excludedPaths).sort(([left], [right]) => (left < right ? -1 : 1));
    const json = JSON.stringify({ tree: treeId, unheld: Object.fromEntries(sortedEntries) } satisfies SnapshotJson);
    const checkpointId = hash('sha1', json);
    const file = this.#getSnapshotPath(checkpointId);
    // Snapshots are pruned by modification time.
    if (existsSync(file)) utimesSync(file, new Date(), new Date());
    else writePrivateFile(file, json);
    return checkpointId;
  }

  loadSnapshot(checkpointId: string): Snapshot {
    if (!/^[0-9a-f]{40}$/.test(checkpointId)) {
      throw new RoundhouseError('not_found', `${JSON.stringify(checkpointId)} is not a checkpoint.`);
    }
    const json = readTextIfExists(this.#getSnapshotPath(checkpointId));
    if (json === undefined)
      throw new RoundhouseError('not_found', 'This checkpoint is no longer in the data directory.');
    const stored: SnapshotJson = JSON.parse(json);
    return { treeId: stored.tree, excludedPaths: stored.unheld };
  }

  #getSnapshotPath(checkpointId: string): string {
    return path.join(this.gitDirectory, 'snapshots', `${checkpointId}.json`);
  }
}

function readStoreJson(gitDirectory: string): StoreJson | undefined {
  const stored: StoreJson | null = JSON.parse(readTextIfExists(path.join(gitDirectory, 'store.json')) ?? 'null');
  if (stored && stored.version > FORMAT_VERSION) throw createNewerFormatError(gitDirectory);
  return stored ?? undefined;
}

async function findUserRepository(root: string): Promise<StoreJson['origin']> {
  const gitPathArgs = ['objects', 'index', 'info/exclude'].flatMap((name) => ['--git-path', name]);
  const { code, stdout } = await runGit(['rev-parse', '--show-cdup', ...gitPathArgs], {
    cwd: root,
    allowedExitCodes: [128],
  });
  const lines = stdout.toString().split('\n');
  const [top, objects, index, exclude] = lines.map((line) => path.resolve(root, line));
  if (code !== 0 || lines.length < 5 || !top || !objects || !index || !exclude) return undefined;
  if (top !== root) {
    // A repository that ignores the root, such as a dotfiles repository in the home directory, has none of its files.
    const ignoreCheck = await runGit(['check-ignore', '-q', root], { cwd: top, allowedExitCodes: [1, 128] });
    if (ignoreCheck.code !== 1) return undefined;
  }
  return { top, objects, index, exclude };
}
