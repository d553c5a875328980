// The parts of git's directories that a sandboxed command can read and write.
import { existsSync, mkdirSync } from 'node:fs';
import path from 'node:path';
import { walkUpDirectories } from '../../config/project.ts';
import { rmSync } from '../../util/file-operations.ts';
import { readConfigFile, readDirectoryEntries } from '../../util/files.ts';
import { isDirectory, resolveSymlinks } from '../../util/path-resolution.ts';
import type { Mount } from './mounts.ts';

export interface GitRepository {
  /** Holds the index and `HEAD` of one worktree. */
  gitDirectory: string;
  /** Holds the objects, refs, hooks and configuration. It differs from `gitDirectory` in a linked worktree. */
  commonDirectory: string;
}

/** These entries of a git directory select the programs that git runs, or the directory that it takes them from. */
const CONTROL_ENTRIES = [
  'config',
  'config.worktree',
  'hooks',
  'info',
  'commondir',
  'gitdir',
  'objects/info/alternates',
];
/** Each mount takes time, so with more loose refs only the first are protected by a mount of their own. */
const MAX_REF_MOUNTS = 200;

/** Returns the repository of the `.git` file or directory `dotGit`. */
export function openRepository(dotGit: string): GitRepository | undefined {
  const link = /^gitdir: *(.+)/.exec(readConfigFile(dotGit))?.[1];
  const gitDirectory = resolveSymlinks(link ? path.resolve(path.dirname(dotGit), link.trim()) : dotGit);
  const commonPath = readConfigFile(path.join(gitDirectory, 'commondir')).trim();
  const commonDirectory = resolveSymlinks(path.resolve(gitDirectory, commonPath));
  const isRepository = existsSync(path.join(gitDirectory, 'HEAD')) && existsSync(path.join(commonDirectory, 'objects'));
  return isRepository ? { gitDirectory, commonDirectory } : undefined;
}

export const findDotGit = (directory: string): string | undefined =>
  [...walkUpDirectories(directory)].map((ancestor) => path.join(ancestor, '.git')).find((file) => existsSync(file));

/** Lists `directory` and the git directories of its submodules and linked worktrees. */
function listGitDirectories(directory: string): string[] {
  const searchChildren = (parent: string): string[] =>
    readDirectoryEntries(parent)
      .filter((entry) => entry.isDirectory())
      .map(({ name }) => path.join(parent, name))
      .flatMap((child) => (existsSync(path.join(child, 'HEAD')) ? listGitDirectories(child) : searchChildren(child)));
  return [directory, ...['modules', 'worktrees'].flatMap((name) => searchChildren(path.join(directory, name)))];
}

export const listGitConfigFiles = ({ commonDirectory }: GitRepository): string[] =>
  listGitDirectories(commonDirectory).flatMap((directory) =>
    ['config', 'config.worktree'].map((name) => path.join(directory, name)),
  );

const listFilesRecursively = (directory: string): string[] =>
  readDirectoryEntries(directory).flatMap((entry) => {
    const file = path.join(directory, entry.name);
    return entry.isDirectory() ? listFilesRecursively(file) : [file];
  });

/** The object stores that the repository borrows from, as after `git clone --reference`. */
const listAlternates = ({ commonDirectory }: GitRepository): string[] =>
  readConfigFile(path.join(commonDirectory, 'objects/info/alternates'))
    .split('\n')
    .filter((line) => path.basename(line) === 'objects')
    .map((line) => resolveSymlinks(path.resolve(commonDirectory, 'objects', line)));

/** A filter such as Git LFS writes to `.git/FILTER/tmp` even during `git status`. */
const listFilterDirectories = ({ commonDirectory }: GitRepository): string[] =>
  readDirectoryEntries(commonDirectory)
    .filter(({ name }) => !/^(refs|logs|hooks|modules|worktrees)$/.test(name))
    .map(({ name }) => path.join(commonDirectory, name, 'tmp'))
    .filter(isDirectory);

/** `isolated` is for a swarm worker, which shares the refs and the stash of the user's repository. */
export type GitAccess = 'read' | 'add' | 'write' | 'isolated';

export function getGitMounts(repository: GitRepository, access: GitAccess): Mount[] {
  const { gitDirectory, commonDirectory } = repository;
  const toMounts = (type: Mount['type'], files: string[]): Mount[] => files.map((file) => ({ type, path: file }));
  const readMounts = toMounts('read', [commonDirectory, gitDirectory, ...listAlternates(repository)]);
  if (access === 'read' || (access === 'isolated' && gitDirectory === commonDirectory)) {
    return [...readMounts, ...toMounts('scratch', listFilterDirectories(repository))];
  }
  const resolveCommon = (names: string[]): string[] => names.map((name) => path.join(commonDirectory, name));
  // Only an existing directory can be mounted read-only.
  for (const directory of resolveCommon(['hooks', 'info'])) mkdirSync(directory, { recursive: true });
  const writablePaths = access === 'isolated' ? resolveCommon(['objects', 'lfs']) : [commonDirectory];
  const controlPaths = listGitDirectories(commonDirectory).flatMap((directory) =>
    CONTROL_ENTRIES.map((name) => path.join(directory, name)),
  );
  const existingRefs =
    access === 'add'
      ? [
          ...resolveCommon(['packed-refs', 'refs/stash', 'logs/refs/stash', 'refs/remotes']),
          ...resolveCommon(['refs/heads', 'refs/tags']).flatMap(listFilesRecursively).slice(0, MAX_REF_MOUNTS),
        ]
      : [];
  return [
    ...readMounts,
    ...toMounts('write', [gitDirectory, ...writablePaths, ...listFilterDirectories(repository)]),
    ...toMounts('read', [...controlPaths, ...existingRefs]),
  ];
}

/** Returns a function that removes the control files that a command added, which no mount can prevent. */
export function guardControlFiles({ gitDirectory }: GitRepository): () => void {
  const absentFiles = ['commondir', 'config.worktree']
    .map((name) => path.join(gitDirectory, name))
    .filter((file) => !existsSync(file));
  return () => {
    for (const file of absentFiles) rmSync(file, { force: true, recursive: true });
  };
}
