// Reads and reverts the changes that a task made to the user's files, from the change logs that recorded them.
import { statSync } from 'node:fs';
import path from 'node:path';
import { getConversationPath } from '../agent/conversation-store.ts';
import { readLoggedFile } from '../checkpoints/change-diff.ts';
import type { LoggedFile } from '../checkpoints/change-log.ts';
import type { FileTransition } from '../checkpoints/change-log-format.ts';
import { loadChangeLog } from '../checkpoints/change-recovery.ts';
import { importCheckpointRange } from '../checkpoints/legacy-import.ts';
import { isRegenerableDirectory } from '../checkpoints/regenerable.ts';
import { type RevertResult, revertChanges } from '../checkpoints/revert.ts';
import type { Project } from '../config/project.ts';
import type { TreeChange } from '../git/commits.ts';
import { resolveSymlinks, toPosixPath } from '../util/path-resolution.ts';
import { truncateLine } from '../util/text.ts';
import type { SwarmStore } from './state/store.ts';
import { getTaskRoot, type SwarmTask } from './state/task.ts';

const EXCLUDED_REASON = 'No checkpoint includes it.';
const PARTIAL_REASON =
  "Part of the change remains, because someone else changed those lines between the swarm's calls.";
const PRUNED_LOG_REASON = "The record of the swarm's changes has been pruned.";

/** Paths are relative to the task's root. A file that was only partly restored is in both lists. */
export type TaskRevertResult = Omit<RevertResult, 'partial'>;

export const getChangeLogTitle = (task: SwarmTask): string => `Swarm: ${truncateLine(task.task, 70)}`;

export const toTaskPath = (task: SwarmTask, file: string): string =>
  toPosixPath(path.relative(resolveSymlinks(getTaskRoot(task)), file));

/** Converts the checkpoints that 0.1.0 stored for `task` to a change log. The caller holds the task's lock. */
export async function importStoredCheckpoints(store: SwarmStore, task: SwarmTask): Promise<void> {
  if (!task.checkpoints || task.changeLogIds) return;
  const { project } = store;
  const interruptedAt = task.checkpoints.after ? undefined : getLastActivityTime(store, task);
  const logId = `swarm-${task.id}`;
  await importCheckpointRange(
    project,
    { logId, title: getChangeLogTitle(task), interruptedAt },
    { root: getTaskRoot(task), ...task.checkpoints },
  );
  task.changeLogIds = [logId];
  store.saveTaskRow(task);
}

/** Returns when a worker of `task` last wrote to its transcript, which it does around each tool call. */
function getLastActivityTime(store: SwarmStore, task: SwarmTask): number {
  const transcripts = [task, ...store.listChildTasks(task.id)]
    .flatMap(({ subtasks }) => subtasks)
    .flatMap((subtask) => subtask.transcripts);
  const files = transcripts.map(({ conversationId }) => getConversationPath(store.project, conversationId, true));
  return Math.max(task.createdAt, ...files.map((file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0));
}

/** Groups the files of the task's logs by their path relative to the task's root, in path order and oldest log first. */
async function loadFileHistories(project: Project, task: SwarmTask): Promise<Map<string, LoggedFile[]>> {
  const logs = await Promise.all((task.changeLogIds ?? []).map((logId) => loadChangeLog(project, logId)));
  const files = logs.flatMap((changeLog) => changeLog?.files ?? []);
  const histories = Map.groupBy(files, (file) => toTaskPath(task, file.path));
  return new Map([...histories].sort(([left], [right]) => (left < right ? -1 : 1)));
}

/** Lists the task's net changes, each with whether all of it has been undone. */
export async function listAppliedChanges(
  project: Project,
  task: SwarmTask,
): Promise<(TreeChange & { isUndone: boolean })[]> {
  return [...(await loadFileHistories(project, task))].flatMap(([file, history]) => {
    const [isAdded, isDeleted] = [history[0]?.status === 'added', history.at(-1)?.status === 'deleted'];
    if (isAdded && isDeleted) return [];
    const status = isAdded ? 'added' : isDeleted ? 'deleted' : 'modified';
    return [
      { path: file, status, isUndone: history.every(({ isUndone, skippedSteps }) => isUndone && !skippedSteps.undo) },
    ];
  });
}

/** Returns each file's transition from before the task's first change to after its last. */
export async function listAppliedTransitions(project: Project, task: SwarmTask): Promise<FileTransition[]> {
  return [...(await loadFileHistories(project, task)).values()].flatMap((history) => {
    const steps = history.flatMap((file) => file.steps);
    return steps[0] ? { ...steps[0], after: steps.at(-1)?.after } : [];
  });
}

export async function readAppliedFile(
  project: Project,
  task: SwarmTask,
  file: string,
  side: 'before' | 'after',
): Promise<Uint8Array> {
  const loggedFile = (await loadFileHistories(project, task)).get(file)?.at(side === 'before' ? 0 : -1);
  return loggedFile ? readLoggedFile(project, loggedFile, side) : new Uint8Array();
}

/** Undoes or redoes the task's changes. */
export async function revertAppliedChanges(
  project: Project,
  task: SwarmTask,
  direction: 'undo' | 'redo',
  writeConflictMarkers?: boolean,
): Promise<TaskRevertResult> {
  const { changeLogIds = [] } = task;
  const restored = new Set<string>();
  const conflicts: string[] = [];
  const notRestored: RevertResult['notRestored'] = [];
  for (const logId of direction === 'undo' ? changeLogIds.toReversed() : changeLogIds) {
    const changeLog = await loadChangeLog(project, logId);
    if (changeLog) {
      const result = await revertChanges(project, logId, direction, { writeConflictMarkers });
      for (const file of result.restored) restored.add(toTaskPath(task, file));
      for (const file of result.conflicts) conflicts.push(toTaskPath(task, file));
      for (const file of result.notRestored) notRestored.push({ ...file, path: toTaskPath(task, file.path) });
      for (const file of result.partial)
        notRestored.push({ path: toTaskPath(task, file), reason: PARTIAL_REASON, isConflict: true });
      for (const file of direction === 'undo' ? changeLog.excludedPaths : []) {
        if (!isRegenerableDirectory(file))
          notRestored.push({ path: toTaskPath(task, file), reason: EXCLUDED_REASON, isConflict: false });
      }
    } else if (task.status !== 'interrupted') {
      // An interrupted task may have been killed before it created the log.
      notRestored.push({ path: '.', reason: PRUNED_LOG_REASON, isConflict: false });
    }
  }
  return { restored: [...restored].sort(), notRestored, conflicts };
}
