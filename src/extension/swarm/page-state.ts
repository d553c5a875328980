// Builds what the page of a task shows: its status, the plan or the workers, and the review.
import * as vscode from 'vscode';
import { loadDefinitionCatalog } from '../../agent/definitions/catalog.ts';
import { COORDINATOR_TYPE, getSpawnedAgents } from '../../swarm/agent-matching.ts';
import {
  formatSubtaskStatus,
  formatTaskWarnings,
  formatUnappliedWork,
  formatVerificationStatus,
  getTaskDisplayStatus,
} from '../../swarm/format.ts';
import { readAcceptWarnings } from '../../swarm/results.ts';
import type { SwarmService } from '../../swarm/service.ts';
import {
  countCompletedSubtasks,
  hasAppliedChanges,
  isTaskActive,
  listUnappliedWork,
  type Subtask,
  type SwarmTask,
} from '../../swarm/state/task.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { formatQuantity, truncateMiddle } from '../../util/text.ts';
import type { PendingApproval } from '../../webview/protocol.ts';
import type {
  PageButton,
  PageNotice,
  PlanEntry,
  ReviewState,
  SwarmPageState,
  TaskAction,
  WorkerState,
} from '../../webview/swarm/protocol.ts';
import { ACTION_COMMANDS, listCommandActions } from '../common/remediations.ts';
import { formatTaskCost, getSubtaskActions, getTaskActions, joinFields } from './task-actions.ts';

const MAX_RESULT_LENGTH = 4000;

const ACTION_LABELS: Record<TaskAction, string> = {
  start: 'Start',
  cancel: 'Cancel',
  retry: 'Retry',
  review: 'Review changes',
  accept: 'Accept',
  discard: 'Discard',
  redo: 'Redo',
  clean: 'Delete unapplied work',
};

export const INTERRUPTION_TEXT =
  'The process that ran this swarm stopped, because its window was closed or reloaded or because it crashed. Completed subtasks are kept, and Retry runs the rest.';

const createButtons = (actions: TaskAction[], primaryAction?: TaskAction): PageButton[] =>
  actions.map((action) => ({ label: ACTION_LABELS[action], action, isPrimary: action === primaryAction }));

const createRemediationButtons = (code: string | undefined): PageButton[] =>
  listCommandActions(code).map((action) => ({ label: ACTION_COMMANDS[action].label, action }));

export const createErrorNotice = (error: unknown): PageNotice => ({
  level: 'error',
  text: getErrorMessage(error),
  buttons: createRemediationButtons(getErrorCode(error)),
});

export const toPlanEntry = ({ id, task, agent, requestedModel, dependsOn = [] }: Subtask): PlanEntry => ({
  id,
  task,
  agent,
  requestedModel,
  dependsOn,
});

/** Lists the values of a subtask's `agent`. It reads the agent files. */
export function listAgentNames(service: SwarmService, task: SwarmTask): string[] {
  const agents = [
    ...getSpawnedAgents(service.listAgents(task.swarm.id)),
    ...loadDefinitionCatalog([task.workingDirectory]).agents,
  ];
  return agents.map(({ name }) => name).filter((name) => name !== COORDINATOR_TYPE);
}

/** Whether the page of `task` has a review section, which then has the buttons that settle the task. */
export const hasReview = (task: SwarmTask): boolean =>
  !isTaskActive(task) && (task.resolution !== undefined || getTaskActions(task).includes('review'));

export function createPageState(
  task: SwarmTask,
  childTasks: SwarmTask[],
  approvals: PendingApproval[],
): SwarmPageState {
  const { subtasks, isDraft } = task;
  const status = getTaskDisplayStatus(task);
  const progress = isDraft
    ? formatQuantity(subtasks.length, 'subtask')
    : subtasks.length > 0 && `${countCompletedSubtasks(task)} of ${subtasks.length} completed`;
  const actions = getTaskActions(task).filter((action) => (hasReview(task) ? action === 'retry' : action !== 'review'));
  return {
    taskId: task.id,
    task: task.task,
    status,
    summary: joinFields(
      task.step ?? status,
      progress,
      formatTaskCost(task),
      task.verify && formatVerificationStatus(task),
    ),
    notices: isDraft ? listDraftNotices(task) : listRunNotices(task),
    buttons: createButtons(actions, isDraft ? 'start' : 'retry'),
    transcripts: task.transcripts,
    workers: isDraft ? [] : subtasks.map((subtask) => createWorkerState(task, subtask, childTasks, approvals)),
    approvals,
  };
}

function listDraftNotices(task: SwarmTask): PageNotice[] {
  const text = task.checkout
    ? 'Your files do not change until you accept the result.'
    : 'This workspace is not a git repository, so the workers edit it directly, one at a time. Discard undoes their changes.';
  const notices: PageNotice[] = [{ level: 'info', text: `Edits to the plan are saved as you make them. ${text}` }];
  if (task.remote)
    notices.push({
      level: 'info',
      text: 'Remote workers run it. Your code, with uncommitted changes, goes to the team database.',
    });
  if (task.verify) notices.push({ level: 'info', text: `Must pass on the result: ${task.verify}` });
  if (vscode.workspace.textDocuments.some(({ isDirty, isUntitled }) => isDirty && !isUntitled)) {
    const buttons: PageButton[] = [{ label: 'Save all', action: 'saveAll' }];
    notices.push({ level: 'warning', text: 'Workers see only saved files.', buttons });
  }
  return notices;
}

function listRunNotices(task: SwarmTask): PageNotice[] {
  if (task.resolution) return [];
  const notices = formatTaskWarnings(task).map((text): PageNotice => ({ level: 'warning', text }));
  if (task.waitingReason) notices.unshift({ level: 'warning', text: task.waitingReason });
  if (task.status === 'interrupted') {
    return [{ level: 'warning', text: INTERRUPTION_TEXT, buttons: createRemediationButtons(undefined) }, ...notices];
  }
  if (!task.error) return notices;
  const code = task.subtasks.find(({ status }) => status === 'failed')?.errorCode ?? task.errorCode;
  const text = truncateMiddle(task.error, MAX_RESULT_LENGTH);
  return [{ level: 'error', text, buttons: createRemediationButtons(code) }, ...notices];
}

function createWorkerState(
  task: SwarmTask,
  subtask: Subtask,
  childTasks: SwarmTask[],
  approvals: PendingApproval[],
): WorkerState {
  const { id, status, step, warning, assignee, agent, model, requestedModel, result, transcripts } = subtask;
  const isWaiting = approvals.some(({ swarmSource }) => swarmSource?.subtaskId === id);
  return {
    ...toPlanEntry(subtask),
    status: isWaiting ? 'waiting' : warning ? 'warning' : status,
    activity: step ?? formatSubtaskStatus(subtask),
    cost: formatTaskCost(subtask),
    assignment: joinFields(
      assignee?.name ?? agent,
      subtask.workerName && `on ${subtask.workerName}`,
      model ?? requestedModel,
    ),
    result: result && truncateMiddle(result, MAX_RESULT_LENGTH),
    notes: formatTaskWarnings(subtask),
    transcripts,
    buttons: task.caller.worker ? [] : createButtons(getSubtaskActions(task, subtask)),
    children: childTasks
      .filter(({ caller }) => caller.worker?.subtaskId === id)
      .flatMap((childTask) => childTask.subtasks.map((child) => createWorkerState(childTask, child, [], []))),
  };
}

/** If the changes cannot be read, the review shows the error and still offers Discard. */
export async function readReviewState(service: SwarmService, task: SwarmTask): Promise<ReviewState> {
  const actions = getTaskActions(task).filter((action) => action !== 'retry');
  const buttons = createButtons(actions, task.status === 'completed' ? 'accept' : undefined);
  if (task.resolution === 'discarded') {
    return { title: 'Discarded', files: [], notices: [{ level: 'info', text: 'Redo reverses the discard.' }], buttons };
  }
  try {
    const files = actions.includes('review') ? (await service.getTaskChanges(task.id)).files : [];
    const fileCount = formatQuantity(files.length, 'file');
    // An accepted task lists no files once its change log has been pruned.
    const acceptedTitle = files.length > 0 ? `Accepted: ${fileCount} changed` : 'Accepted';
    return task.resolution
      ? { title: acceptedTitle, files, notices: listAcceptedNotices(task), buttons }
      : { title: `${fileCount} changed`, files, notices: await readUnresolvedNotices(task), buttons };
  } catch (error) {
    return { title: 'Review', files: [], notices: [createErrorNotice(error)], buttons: createButtons(['discard']) };
  }
}

function listAcceptedNotices(task: SwarmTask): PageNotice[] {
  const unappliedWork = listUnappliedWork(task);
  const notices: PageNotice[] = [{ level: 'info', text: 'Discard undoes these changes, and keeps your own.' }];
  if (unappliedWork.length > 0) notices.push({ level: 'warning', text: formatUnappliedWork(unappliedWork) });
  return notices;
}

async function readUnresolvedNotices(task: SwarmTask): Promise<PageNotice[]> {
  const text = hasAppliedChanges(task)
    ? 'These changes are already in your files. Accept keeps them, and Discard undoes them.'
    : "Accept merges these changes into your files, uncommitted. Discard deletes the task's branches, and leaves your files as they are.";
  const warnings = [...listIncompleteWarnings(task), ...(await readAcceptWarnings(task))];
  return [{ level: 'info', text }, ...warnings.map((warning): PageNotice => ({ level: 'warning', text: warning }))];
}

/** Describes what accepting `task` means if it did not complete. */
export function listIncompleteWarnings(task: SwarmTask): string[] {
  if (task.status === 'completed') return [];
  const text = task.checkout
    ? `Accept applies only the completed subtasks (${countCompletedSubtasks(task)} of ${task.subtasks.length}). Unfinished work stays on its own branch until you delete it.`
    : 'Accept also keeps the changes of unfinished subtasks.';
  return [`${text} An accepted task cannot be retried.`];
}
