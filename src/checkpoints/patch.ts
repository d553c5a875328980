// Git's patches between the file versions in checkpoint stores.
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import type { Project } from '../config/project.ts';
import { createTreePatch, type PatchOptions } from '../git/commits.ts';
import { type GitOptions, readGitText } from '../git/runner.ts';
import { encodePath } from '../util/byte-paths.ts';
import { rmSync } from '../util/file-operations.ts';
import type { FileTransition } from './change-log-format.ts';
import { CheckpointStore } from './store.ts';

interface TransitionPatchOptions extends PatchOptions {
  getDisplayPath(absolutePath: string): string;
}

/** Yields patches that cover `transitions` in order. A path may occur more than once. */
export async function* createPatches(
  project: Project,
  transitions: FileTransition[],
  options: TransitionPatchOptions,
): AsyncGenerator<Buffer> {
  const { getDisplayPath } = options;
  const displayedTransitions = transitions.map((transition) => ({
    ...transition,
    path: getDisplayPath(transition.path),
  }));
  // The trees are written here, so that printing a patch needs no store lock.
  const objectDirectory = mkdtempSync(path.join(tmpdir(), 'roundhouse-patch-'));
  try {
    for (const batch of splitIntoSortedBatches(displayedTransitions)) {
      const [{ root, path: name, movedFrom }] = batch;
      if (movedFrom) {
        yield formatRename(getDisplayPath(movedFrom), name);
        continue;
      }
      const gitOptions = getGitOptions(await CheckpointStore.open(project, root), objectDirectory);
      const before = await writeFlatTree(gitOptions, batch, 'before');
      const after = await writeFlatTree(gitOptions, batch, 'after');
      yield await createTreePatch(gitOptions, before, after, options);
    }
  } finally {
    rmSync(objectDirectory, { recursive: true, force: true });
  }
}

/** A name with a newline could otherwise pose as other lines of the patch. */
const quotePath = (name: string): string => (/[\p{Cc}"\\]/u.test(name) ? JSON.stringify(name) : name);

function formatRename(source: string, target: string): Buffer {
  const header = `diff --git ${quotePath(`a/${source}`)} ${quotePath(`b/${target}`)}`;
  return encodePath(`${header}\nrename from ${quotePath(source)}\nrename to ${quotePath(target)}\n`);
}

type Batch = [FileTransition, ...FileTransition[]];

/** A batch has one root and strictly ascending paths, as a tree needs. A move has no blobs, and is a batch by itself. */
function splitIntoSortedBatches(transitions: FileTransition[]): Batch[] {
  const batches: Batch[] = [];
  for (const transition of transitions) {
    const previous = batches.at(-1)?.at(-1);
    const continuesBatch =
      previous?.root === transition.root &&
      !previous.movedFrom &&
      !transition.movedFrom &&
      encodePath(previous.path).compare(encodePath(transition.path)) < 0;
    if (continuesBatch) batches.at(-1)?.push(transition);
    else batches.push([transition]);
  }
  return batches;
}

function getGitOptions({ gitDirectory, userRepository }: CheckpointStore, objectDirectory: string): GitOptions {
  const alternates = [path.join(gitDirectory, 'objects'), userRepository?.objectDirectory ?? []].flat();
  const env = {
    GIT_DIR: gitDirectory,
    GIT_OBJECT_DIRECTORY: objectDirectory,
    GIT_ALTERNATE_OBJECT_DIRECTORIES: alternates.map((directory) => JSON.stringify(directory)).join(path.delimiter),
  };
  return { cwd: objectDirectory, env };
}

/** Each entry's name is a whole path. An index would drop the paths outside the root and those in `.git`. */
function writeFlatTree(options: GitOptions, batch: Batch, side: 'before' | 'after'): Promise<string> {
  const entries = batch.flatMap(({ path: name, [side]: version }) =>
    version ? [encodePath(`${version.mode} ${name}\0`), Buffer.from(version.blobId, 'hex')] : [],
  );
  const args = ['hash-object', '-t', 'tree', '--literally', '-w', '--stdin'];
  return readGitText(args, { ...options, input: Buffer.concat(entries) });
}
