// A task's changes as git's patch.
import type { FileTransition } from '../checkpoints/change-log-format.ts';
import { openCheckpoints } from '../checkpoints/checkpoints.ts';
import { createPatches } from '../checkpoints/patch.ts';
import type { Project } from '../config/project.ts';
import { createTreePatch, type PatchOptions } from '../git/commits.ts';
import { listAppliedTransitions, toTaskPath } from './applied-changes.ts';
import { getTaskRoot, type SwarmTask } from './state/task.ts';
import { getBranchRange } from './task-branches.ts';

/** Yields the parts of the patch, with paths relative to the task's root. */
export async function* createTaskPatch(
  project: Project,
  task: SwarmTask,
  options: PatchOptions,
): AsyncGenerator<Buffer> {
  const transitions = await listStoredTransitions(project, task);
  if (transitions) {
    yield* createPatches(project, transitions, { ...options, getDisplayPath: (file) => toTaskPath(task, file) });
    return;
  }
  const { base, tip } = await getBranchRange(project, task);
  yield await createTreePatch({ cwd: project.checkout }, base, tip, options);
}

/** Returns undefined if the task's changes are only on its branch. */
async function listStoredTransitions(project: Project, task: SwarmTask): Promise<FileTransition[] | undefined> {
  if (task.changeLogIds) return listAppliedTransitions(project, task);
  if (!task.checkpoints) return undefined;
  const checkpoints = openCheckpoints(project, getTaskRoot(task));
  const { before, after = await checkpoints.create() } = task.checkpoints;
  return checkpoints.listTransitions(before, after);
}
