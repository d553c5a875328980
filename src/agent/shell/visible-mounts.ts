// The allow-list of the sandbox: what a command sees before the workspace's own protected files are searched for.
import { existsSync, lstatSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import type { Project } from '../../config/project.ts';
import { readDirectoryEntries } from '../../util/files.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import { type Capability, getTargets } from '../permissions/capabilities.ts';
import type { PathClassifier } from '../permissions/path-classifier.ts';
import { listSecretFiles } from '../permissions/protected-files.ts';
import {
  findCredentialFiles,
  listSharedDirectories,
  listSiblingDirectories,
  listToolPaths,
  SYSTEM_PATHS,
} from '../permissions/tool-paths.ts';
import { findDotGit, type GitRepository, getGitMounts, openRepository } from './git-mounts.ts';
import { type Mount, MountTable } from './mounts.ts';

export interface VisibilityOptions {
  project: Project;
  paths: PathClassifier;
  capabilities: Capability[];
  /** Whether the workspace roots, and the paths of `write` capabilities, are writable. */
  isWritable: boolean;
}

export interface VisibleMounts {
  mounts: MountTable;
  /** The repositories that contain the roots. */
  repositories: GitRepository[];
  /** The visible directories that can contain secret files at any depth. */
  userDirectories: string[];
  /** Maps each configuration file that contains credentials to its text without them. */
  redactedFiles: Map<string, string>;
}

export const createSystemMounts = (): MountTable => {
  const mounts = new MountTable();
  mounts.add(
    'read',
    SYSTEM_PATHS.map((file) => mounts.resolveAndLink(file)).filter((file) => existsSync(file)),
  );
  return mounts;
};

/** The entries that only root may read, such as `/etc/shadow` and host keys. Other users cannot open them anyway. */
const listPrivateSystemPaths = (): string[] =>
  (process.geteuid?.() === 0 ? ['/etc', '/etc/ssh', '/etc/ssl'] : [])
    .flatMap((directory) => readDirectoryEntries(directory).map(({ name }) => path.join(directory, name)))
    .filter((file) => ((lstatSync(file, { throwIfNoEntry: false })?.mode ?? 0o004) & 0o004) === 0);

export const toHiddenMounts = (files: string[]): Mount[] => files.map((file) => ({ type: 'hidden', path: file }));

export function createVisibleMounts({ project, paths, capabilities, isWritable }: VisibilityOptions): VisibleMounts {
  const { roots, temporaryDirectory } = paths;
  const mounts = createSystemMounts();
  const resolveAll = (files: string[]): string[] => files.map((file) => mounts.resolveAndLink(file));
  const home = mounts.resolveAndLink(homedir());
  // A repository of dotfiles must not expose the home directory that it covers.
  const isProjectDirectory = (directory: string): boolean => !isPathInside(directory, home) && existsSync(directory);
  const checkouts = [...new Set([project.root, project.checkout])].filter(isProjectDirectory);
  const repositories = roots
    .flatMap((root) => {
      const dotGit = findDotGit(root);
      return dotGit && (path.dirname(dotGit) === root || isProjectDirectory(path.dirname(dotGit))) ? dotGit : [];
    })
    .flatMap((dotGit) => openRepository(dotGit) ?? []);
  const toolPaths = listToolPaths([...roots, ...checkouts]);
  const { hiddenPaths, redactedFiles } = findCredentialFiles(toolPaths);
  const [readablePaths = [], writablePaths = []] = (['read', 'write'] as const).map((type) =>
    resolveAll(getTargets(capabilities, type)),
  );

  mounts.emptyDirectories.push(home, '/tmp', ...resolveAll(listSharedDirectories()));
  const projectDirectories = [...roots, ...checkouts];
  const isInProject = (file: string): boolean => projectDirectories.some((directory) => isPathInside(directory, file));
  // These can be inside a system directory, such as /opt.
  mounts.restrict(
    toHiddenMounts([home, ...listSiblingDirectories(projectDirectories)].filter((file) => !isInProject(file))),
  );
  mounts.add('read', [...resolveAll(toolPaths), ...checkouts, ...paths.readableDirectories]);
  mounts.addMounts(repositories.flatMap((repository) => getGitMounts(repository, 'read')));
  const addGrantedPaths = (): void => {
    mounts.add(
      'read',
      readablePaths.filter((file) => mounts.findMount(file)?.type !== 'write'),
    );
    mounts.add(isWritable ? 'write' : 'read', [...roots, ...writablePaths]);
  };
  addGrantedPaths();
  // A grant on a directory leaves the credentials in it hidden. Only a grant that names one shows it.
  const credentialPaths = [...paths.hiddenPaths, ...hiddenPaths, ...listSecretFiles(home), ...listPrivateSystemPaths()];
  mounts.restrict(toHiddenMounts(credentialPaths.filter((file) => !redactedFiles.has(file))));
  addGrantedPaths();
  mounts.add('write', temporaryDirectory ? [temporaryDirectory] : []);
  const otherDirectories = [...paths.readableDirectories, ...readablePaths, ...writablePaths];
  const userDirectories = [...projectDirectories, ...otherDirectories.filter((directory) => !isInProject(directory))];
  return { mounts, repositories, userDirectories, redactedFiles };
}
