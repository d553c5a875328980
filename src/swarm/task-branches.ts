// Finds, deletes and restores the branches that hold a task's work.
import type { Project } from '../config/project.ts';
import { resolveBranch } from '../git/commits.ts';
import { deleteBranches, removeWorktree, setBranch } from '../git/worktree.ts';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import type { SwarmStore } from './state/store.ts';
import {
  type BranchTip,
  getResultBranch,
  getTaskBranchName,
  type Subtask,
  type SwarmTask,
  type TaskProgress,
  WORKTREE_RETENTION_DAYS,
} from './state/task.ts';
import { deleteBuildOutputs } from './workspaces/build-outputs.ts';

const MS_PER_DAY = 86_400_000;

interface SupersededWork {
  tasks: SwarmTask[];
  subtasks: Subtask[];
  includesRepairs: boolean;
}

export async function getBranchRange(project: Project, task: SwarmTask): Promise<{ base: string; tip: string }> {
  if (!task.base) throw new RoundhouseError('no_work', `${task.id} has not started any work.`);
  const branch = getTaskBranchName(task);
  const tip = await resolveBranch(project.checkout, branch);
  if (tip) return { base: task.base, tip };
  throw new RoundhouseError('branch_missing', `The branch ${branch} no longer exists.`);
}

/** Lists the existing branches of `rootTask` and its child tasks. */
export async function listTaskBranches(store: SwarmStore, rootTask: SwarmTask): Promise<BranchTip[]> {
  if (!rootTask.checkout) return [];
  const names = [rootTask, ...store.listChildTasks(rootTask.id)].flatMap((task) => [
    getTaskBranchName(task),
    ...(task.repairBranches ?? []),
    ...task.subtasks.flatMap(({ keptBranches }) => keptBranches),
  ]);
  const branches: BranchTip[] = [];
  for (const name of new Set(names)) {
    const commit = await resolveBranch(store.project.checkout, name);
    if (commit) branches.push({ name, commit });
  }
  return branches;
}

/** Recreates each of `branches` that does not exist. */
export async function restoreBranches({ checkout }: Project, branches: BranchTip[]): Promise<void> {
  for (const { name, commit } of branches) {
    if (await resolveBranch(checkout, name)) continue;
    await setBranch(checkout, name, commit).catch((error) => {
      throw new RoundhouseError('branch_missing', `The branch ${name} cannot be restored. ${getErrorMessage(error)}`);
    });
  }
}

/** An earlier attempt's partial changes are superseded if the task was discarded, or if a later attempt completed. */
function findSupersededWork(store: SwarmStore, rootTask: SwarmTask): SupersededWork {
  const isSuperseded = ({ status }: TaskProgress): boolean =>
    rootTask.resolution === 'discarded' || status === 'completed';
  const includesRepairs = isSuperseded(rootTask);
  const tasks = [rootTask, ...(includesRepairs ? store.listChildTasks(rootTask.id) : [])];
  const subtasks = tasks.flatMap((task) => task.subtasks).filter((subtask) => includesRepairs || isSuperseded(subtask));
  return { tasks, subtasks, includesRepairs };
}

/** Adds the branches of each child task to the `keptBranches` of the subtask that started it. */
async function adoptChildBranches(store: SwarmStore, rootTask: SwarmTask): Promise<void> {
  for (const childTask of store.listChildTasks(rootTask.id)) {
    const subtask = rootTask.subtasks.find(({ id }) => id === childTask.caller.worker?.subtaskId);
    const names = (await listTaskBranches(store, childTask)).map(({ name }) => name);
    if (subtask) subtask.keptBranches = [...new Set([...subtask.keptBranches, ...names])];
  }
}

/** Deletes every branch and kept worktree of the accepted `rootTask`, and saves it. */
export async function deleteUnappliedWork(store: SwarmStore, rootTask: SwarmTask): Promise<void> {
  const { checkout } = store.project;
  const branches = (await listTaskBranches(store, rootTask)).map(({ name }) => name);
  if (branches.length > 0) await deleteBranches(checkout, branches);
  for (const subtask of rootTask.subtasks.filter(({ status }) => status !== 'completed')) {
    await Promise.all(subtask.keptDirectories.splice(0).map((directory) => removeWorktree(checkout, directory)));
    subtask.keptBranches = [];
  }
  store.saveTask({ ...rootTask, repairBranches: undefined, hasUnappliedFiles: undefined });
}

/**
 * Saves the resolved `rootTask`, and deletes its branch and those of superseded attempts. No commit has the work in a
 * kept worktree, so those are only scheduled for deletion.
 */
export async function deleteSupersededWork(store: SwarmStore, rootTask: SwarmTask): Promise<void> {
  const { tasks, subtasks, includesRepairs } = findSupersededWork(store, rootTask);
  if (!includesRepairs) await adoptChildBranches(store, rootTask);
  const branches = [
    ...subtasks.flatMap((subtask) => subtask.keptBranches.splice(0)),
    ...(includesRepairs ? tasks.flatMap((task) => task.repairBranches?.splice(0) ?? []) : []),
  ];
  if (subtasks.some(({ keptDirectories }) => keptDirectories.length > 0))
    rootTask.worktreesExpireAt = Date.now() + WORKTREE_RETENTION_DAYS * MS_PER_DAY;
  for (const task of tasks) store.saveTask(task);
  if (!rootTask.checkout) return;
  const { project } = store;
  await Promise.all(tasks.map((task) => deleteBuildOutputs(project, task)));
  const taskBranches = tasks.map(getTaskBranchName).filter((name) => name !== getResultBranch(rootTask));
  await deleteBranches(project.checkout, [...taskBranches, ...branches]);
}

/** Deletes the superseded worktrees whose retention has ended. Skips a task whose lock is held. */
export async function deleteExpiredWorktrees(store: SwarmStore): Promise<void> {
  const isExpired = ({ worktreesExpireAt = Infinity }: SwarmTask): boolean => worktreesExpireAt <= Date.now();
  for (const { id } of store.listExpiredTasks()) {
    const unlock = store.tryAcquireTaskLock(id);
    try {
      const rootTask = store.getTask(id);
      if (!unlock || !isExpired(rootTask)) continue;
      const { tasks, subtasks } = findSupersededWork(store, rootTask);
      const directories = subtasks.flatMap((subtask) => subtask.keptDirectories.splice(0));
      await Promise.all(directories.map((directory) => removeWorktree(store.project.checkout, directory)));
      rootTask.worktreesExpireAt = undefined;
      for (const task of tasks) store.saveTask(task);
    } finally {
      unlock?.();
    }
  }
}
