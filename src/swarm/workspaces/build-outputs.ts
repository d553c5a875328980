// Passes the ignored build output that a worker rebuilt, such as a workspace package's `dist`, to the worktrees that
// start from its work. No commit includes it, so they would otherwise load the copy from the user's checkout.
import { existsSync, lstatSync, readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import path from 'node:path';
import type { Project } from '../../config/project.ts';
import { getWorktreeGitOptions, type Worktree } from '../../git/worktree.ts';
import { renameSync, rmSync } from '../../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../../util/files.ts';
import { createPrivateDirectory } from '../../util/paths.ts';
import { isUnderAnyDirectory } from '../../util/relative-paths.ts';
import type { Subtask, SwarmTask } from '../state/task.ts';
import { type BuildOutput, type DependencyMirror, findBuildOutputs, listIgnoredPaths } from './dependency-mirror.ts';

/** The format of a subtask's `outputs.json`. The content of entry N is stored beside it, under the name N. */
interface SavedOutput {
  /** Relative to the worktree. */
  path: string;
  /** Whether the subtask also changed the sources of the package that contains `path`. */
  hasSourceChanges: boolean;
  savedAt: number;
}

interface SaveRequest {
  worktree: Worktree;
  dependencies: DependencyMirror;
  /** When the worktree's checkout completed. An output that is not newer was not rebuilt. */
  populatedAt: number;
  /** The files that the subtask's commit changes. */
  changedFiles: string[];
}

const getTaskDirectory = (project: Project, task: SwarmTask): string =>
  path.join(project.dataDirectory, 'build-outputs', task.id);

const getIndexPath = (project: Project, task: SwarmTask, { number }: Subtask): string =>
  path.join(getTaskDirectory(project, task), String(number), 'outputs.json');

function hasChangedSince(file: string, timestamp: number): boolean {
  const stats = lstatSync(file);
  if (Math.floor(stats.ctimeMs) > timestamp) return true;
  return stats.isDirectory() && readdirSync(file).some((name) => hasChangedSince(path.join(file, name), timestamp));
}

/** Moves the build output that the subtask rebuilt out of its worktree. */
export async function saveBuildOutputs(
  project: Project,
  task: SwarmTask,
  subtask: Subtask,
  { worktree, dependencies, populatedAt, changedFiles }: SaveRequest,
): Promise<void> {
  const indexPath = getIndexPath(project, task, subtask);
  const outputDirectory = path.dirname(indexPath);
  rmSync(outputDirectory, { recursive: true, force: true });
  const ignoredPaths = await listIgnoredPaths(getWorktreeGitOptions(worktree));
  const savedOutputs: SavedOutput[] = [];
  for (const output of findBuildOutputs(worktree.directory, ignoredPaths, dependencies.packageDirectories)) {
    const source = path.join(worktree.directory, output.path);
    if (!hasChangedSince(source, populatedAt)) continue;
    renameSync(source, path.join(createPrivateDirectory(outputDirectory), String(savedOutputs.length)));
    const hasSourceChanges = changedFiles.some((file) => isUnderAnyDirectory([output.packageDirectory], file));
    savedOutputs.push({ path: output.path, hasSourceChanges, savedAt: Date.now() });
  }
  if (savedOutputs.length > 0) writePrivateFile(indexPath, JSON.stringify(savedOutputs));
}

/**
 * Returns the build output of `subtasks` and their transitive dependencies. For each path it selects the latest, but
 * never one from a subtask that is unaware of another's changes to that package's sources.
 */
export function listBuildOutputs(project: Project, task: SwarmTask, subtasks: Subtask[]): BuildOutput[] {
  const candidates = [...listWithDependencies(task, subtasks)].flatMap((subtask) => {
    const indexPath = getIndexPath(project, task, subtask);
    const savedOutputs: SavedOutput[] = JSON.parse(readTextIfExists(indexPath) ?? '[]');
    return savedOutputs.map((output, index) => ({
      ...output,
      subtask,
      source: path.join(path.dirname(indexPath), String(index)),
    }));
  });
  const selected = new Map<string, (typeof candidates)[number]>();
  for (const candidate of candidates.sort((left, right) => left.savedAt - right.savedAt)) {
    const previous = selected.get(candidate.path);
    const isStale =
      previous?.hasSourceChanges &&
      !candidate.hasSourceChanges &&
      !listWithDependencies(task, [candidate.subtask]).has(previous.subtask);
    if (isStale || !existsSync(candidate.source)) continue;
    selected.set(candidate.path, {
      ...candidate,
      hasSourceChanges: candidate.hasSourceChanges || !!previous?.hasSourceChanges,
    });
  }
  return [...selected.values()].map(({ path: destination, source }) => ({ destination, source }));
}

function listWithDependencies(task: SwarmTask, subtasks: Subtask[]): Set<Subtask> {
  const reachable = new Set(subtasks);
  for (const { dependsOn = [] } of reachable) {
    for (const dependency of task.subtasks) if (dependsOn.includes(dependency.id)) reachable.add(dependency);
  }
  return reachable;
}

export const deleteBuildOutputs = (project: Project, task: SwarmTask): Promise<void> =>
  rm(getTaskDirectory(project, task), { recursive: true, force: true });
