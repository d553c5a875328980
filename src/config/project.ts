// Identifies the project that contains a directory, and locates that project's data directory.

import { hash } from 'node:crypto';
import { existsSync, realpathSync, statSync } from 'node:fs';
import path from 'node:path';
import { createUsageError } from '../util/errors.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { isPathInside } from '../util/path-resolution.ts';
import { getDataPath } from '../util/paths.ts';
import { quoteForShell } from '../util/text.ts';
import { belongsToCheckout } from './repository-membership.ts';

export interface Project {
  /** The repository's main worktree or, outside a repository, the directory itself. */
  root: string;
  /** The worktree that contains the directory passed to `findProject`. It differs from `root` in a linked worktree. */
  checkout: string;
  isRepository: boolean;
  /** It may not exist yet: `ensureProjectDataPath` creates it. */
  dataDirectory: string;
  /** The repository that contains `root` but excludes it. Version 0.1.0 stored this directory's data in that project. */
  enclosingProject?: Project;
}

/** Reads `.git` directly, because spawning git would take longer than the rest of start-up. */
export function findProject(directory: string): Project {
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory()) {
    throw createUsageError(`The workspace ${directory} is not a directory.`);
  }
  const realDirectory = realpathSync.native(directory);
  const checkout = [...walkUpDirectories(realDirectory)].find((ancestor) => existsSync(path.join(ancestor, '.git')));
  const directoryProject = createProject(realDirectory, realDirectory, false);
  if (!checkout) return directoryProject;
  const repositoryProject = createProject(findMainWorktree(checkout), checkout, true);
  if (belongsToCheckout(realDirectory, checkout)) return repositoryProject;
  return { ...directoryProject, enclosingProject: repositoryProject };
}

function createProject(root: string, checkout: string, isRepository: boolean): Project {
  const slug = path
    .basename(root)
    .replaceAll(/[^\w.-]/g, '_')
    .slice(0, 40);
  const dataDirectory = getDataPath('projects', `${slug}-${hash('sha256', root).slice(0, 16)}`);
  return { root, checkout, isRepository, dataDirectory };
}

/** Returns a path in the project's data directory. Creates that directory, with a `project.json` naming its root. */
export function ensureProjectDataPath(project: Project, ...segments: string[]): string {
  const metadataFile = path.join(project.dataDirectory, 'project.json');
  if (!existsSync(metadataFile)) writePrivateFile(metadataFile, JSON.stringify({ root: project.root }));
  return path.join(project.dataDirectory, ...segments);
}

/** Until a project has data of its own, returns a notice that says how to reach the data of its `enclosingProject`. */
export function getSeparationNotice({ root, dataDirectory, enclosingProject }: Project): string | undefined {
  if (!enclosingProject || existsSync(dataDirectory) || !existsSync(enclosingProject.dataDirectory)) return undefined;
  const repository = quoteForShell(enclosingProject.root);
  return `${root} is a separate project from the repository ${repository}, which tracks nothing in it. "roundhouse memory recover ${repository}" copies that project's memory here, and "--resume ID" continues one of its conversations.`;
}

/** Yields `start`, then each of its ancestors. */
export function* walkUpDirectories(start: string): Generator<string> {
  for (let directory = start; ; directory = path.dirname(directory)) {
    yield directory;
    if (directory === path.dirname(directory)) return;
  }
}

function findMainWorktree(checkout: string): string {
  const dotGit = path.join(checkout, '.git');
  if (statSync(dotGit).isDirectory()) return checkout;
  const gitDirectory = path.resolve(checkout, readTextIfExists(dotGit)?.replace('gitdir:', '').trim() ?? '');
  const commonPath = readTextIfExists(path.join(gitDirectory, 'commondir'))?.trim();
  // A repository links back to its real worktrees, so a forged `.git` file cannot claim another project's data.
  const backLink = readTextIfExists(path.join(gitDirectory, 'gitdir'))?.trim();
  if (!commonPath || !backLink || !existsSync(path.resolve(gitDirectory, backLink))) return checkout;
  const commonDirectory = realpathSync.native(path.resolve(gitDirectory, commonPath));
  const isRegisteredWorktree =
    realpathSync.native(path.resolve(gitDirectory, backLink)) === dotGit &&
    path.dirname(path.dirname(realpathSync.native(gitDirectory))) === commonDirectory;
  if (!isRegisteredWorktree) return checkout;
  return path.basename(commonDirectory) === '.git' ? path.dirname(commonDirectory) : commonDirectory;
}

/** Whether the real path `file` is in the user's checkout or its main worktree, as opposed to an agent's worktree. */
export const isInUserCheckout = ({ root, checkout }: Project, file: string): boolean =>
  isPathInside(root, file) || isPathInside(checkout, file);
