// The actions that a task or subtask currently allows, and the texts that the tree and the page share.
import {
  canResumeTask,
  hasAppliedChanges,
  hasBranchChanges,
  isQueuedOrRunning,
  isTaskActive,
  listUnappliedWork,
  type Subtask,
  type SwarmTask,
  type TaskProgress,
} from '../../swarm/state/task.ts';
import { formatUsd } from '../../usage/format.ts';
import type { TaskAction } from '../../webview/swarm/protocol.ts';

export type OptionalText = string | false | null | undefined;

/** The `when` clauses in contributes.json match these names in an item's `contextValue`, in this order. */
const TASK_ACTIONS: TaskAction[] = ['start', 'cancel', 'retry', 'review', 'accept', 'discard', 'redo', 'clean'];

export const isTaskAction = (action: string): action is TaskAction => TASK_ACTIONS.includes(action as TaskAction);

export const getActionCommand = (action: TaskAction): string => `roundhouse.${action}Swarm`;

export function getTaskActions(task: SwarmTask): TaskAction[] {
  const hasChanges = hasAppliedChanges(task) || hasBranchChanges(task);
  const isDiscardable = !isTaskActive(task) && task.resolution !== 'discarded';
  return listEnabledActions({
    start: task.isDraft,
    cancel: isTaskActive(task),
    retry: canResumeTask(task) && !task.isDraft,
    review: hasChanges && task.resolution !== 'discarded',
    accept: hasChanges && isDiscardable && !task.resolution,
    discard: isDiscardable,
    redo: task.discarded,
    clean: listUnappliedWork(task).length > 0,
  });
}

export function getSubtaskActions(task: SwarmTask, subtask: Subtask): TaskAction[] {
  return listEnabledActions({
    cancel: isTaskActive(task) && isQueuedOrRunning(subtask),
    retry: canResumeTask(task) && !task.isDraft && subtask.status !== 'completed',
  });
}

function listEnabledActions(conditions: Partial<Record<TaskAction, unknown>>): TaskAction[] {
  return TASK_ACTIONS.filter((action) => conditions[action]);
}

/** Returns undefined if nothing has been spent. */
export function formatTaskCost({ costUsd }: TaskProgress): string | undefined {
  if (costUsd === 0) return undefined;
  return costUsd === null ? 'cost unknown' : formatUsd(costUsd);
}

export const joinFields = (...fields: OptionalText[]): string => fields.filter(Boolean).join(' · ');
