// Applies a task's branch to the user's files atomically. The commit point is the database write that marks the task as
// accepted: before it any failure or crash is rolled back, and after it only the cleanup remains.
import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import path from 'node:path';
import { deleteChangeLog } from '../checkpoints/change-log-format.ts';
import { ChangeRecorder } from '../checkpoints/change-recorder.ts';
import type { Project } from '../config/project.ts';
import { applyFileTransaction, commitFileTransaction, rollBackFileTransaction } from '../git/file-transaction.ts';
import { readGitText } from '../git/runner.ts';
import type { WorkingTreeMerge } from '../git/working-tree-merge.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { deleteAcceptJournal, readAcceptJournal, writeAcceptJournal } from './accept-journal.ts';
import { getChangeLogTitle } from './applied-changes.ts';
import { SwarmStore } from './state/store.ts';
import { getTaskBranchName, getTaskRoot, type SwarmTask } from './state/task.ts';
import { deleteSupersededWork, getBranchRange } from './task-branches.ts';
import { getSnapshotSource, prepareBranchMerge } from './workspaces/worktree-changes.ts';

/** The caller holds the task's lock. If this rejects, no file has changed and the task can be accepted again. */
export async function acceptTaskBranch(
  store: SwarmStore,
  task: SwarmTask,
  writeConflictMarkers: boolean | undefined,
): Promise<WorkingTreeMerge> {
  const { project } = store;
  const checkout = getTaskRoot(task);
  const { base } = await getBranchRange(project, task);
  const logId = `swarm-${task.id}-${randomUUID().slice(0, 8)}`;
  const transactionDirectory = path.join(await findTransactionParent(checkout), `.roundhouse-${logId}`);
  try {
    writeAcceptJournal(project, task.id, { transactionDirectory, logId });
    const source = getSnapshotSource(project, checkout);
    const branch = getTaskBranchName(task);
    const merge = await prepareBranchMerge(project, {
      source,
      transactionDirectory,
      base,
      branch,
      writeConflictMarkers,
    });
    const recorder = new ChangeRecorder({ project, roots: [checkout], logId, title: getChangeLogTitle(task) });
    try {
      const call = await recorder.beginFileWrites(merge.replacements.map(({ target }) => target));
      applyFileTransaction(transactionDirectory, checkout, merge.replacements);
      await call.end();
    } finally {
      await recorder.close();
    }
    const changeLogIds = merge.files.length > 0 ? [logId] : [];
    store.saveTask({
      ...task,
      resolution: 'accepted',
      changeLogIds,
      hasUnappliedFiles: merge.conflicts.some(({ kind }) => kind === 'binary') || undefined,
    });
    return merge;
  } catch (error) {
    if (getErrorCode(error) === 'accept_conflict') throw error;
    const message = `${task.id} was not accepted, and no file was changed. ${getErrorMessage(error)}`;
    throw new RoundhouseError(getErrorCode(error) ?? 'not_accepted', message, { cause: error });
  } finally {
    await endAccept(store, task.id);
  }
}

/** Files are renamed into place, so this is the git directory only if that is on the checkout's file system. */
async function findTransactionParent(checkout: string): Promise<string> {
  const gitDirectory = await readGitText(['rev-parse', '--absolute-git-dir'], { cwd: checkout });
  return statSync(gitDirectory).dev === statSync(checkout).dev ? gitDirectory : checkout;
}

/** Completes the task's journaled accept if it was committed, and otherwise rolls it back. The caller holds its lock. */
export async function endAccept(store: SwarmStore, taskId: string): Promise<void> {
  const { project } = store;
  const journal = readAcceptJournal(project, taskId);
  if (!journal) return;
  const task = store.findTask(taskId);
  if (task?.resolution) {
    try {
      commitFileTransaction(journal.transactionDirectory);
      await deleteSupersededWork(store, task);
    } catch (error) {
      // The accept has succeeded. The journal remains, so the next process repeats the cleanup.
      log.warn(`Could not clean up after accepting ${taskId}: ${getErrorMessage(error)}`);
      return;
    }
  } else {
    const editedFiles = await rollBackFileTransaction(journal.transactionDirectory);
    if (editedFiles.length === 0) deleteChangeLog(project, journal.logId);
    else
      log.warn(
        `The interrupted accept of ${taskId} was rolled back, except in the files that have been edited since: ${editedFiles.join(', ')}`,
      );
  }
  deleteAcceptJournal(project, taskId);
}

/** Skips a task whose lock is held, because its accept is still in progress. */
export async function recoverAccepts(project: Project, taskIds: string[]): Promise<void> {
  const store = new SwarmStore(project);
  try {
    for (const taskId of taskIds) {
      const unlock = store.tryAcquireTaskLock(taskId);
      if (unlock) await endAccept(store, taskId).finally(unlock);
    }
  } finally {
    store.close();
  }
}
