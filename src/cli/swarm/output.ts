// Terminal output of `roundhouse swarm`: results go to stdout, and progress to stderr.
import type { TaskRevertResult } from '../../swarm/applied-changes.ts';
import {
  formatConflictLines,
  formatNextSteps,
  formatSubtaskStatus,
  formatTaskWarnings,
  formatUnappliedWork,
  formatVerificationStatus,
  getTaskDisplayStatus,
  indentLines,
} from '../../swarm/format.ts';
import { toTaskJson } from '../../swarm/report.ts';
import type { AcceptTaskResult } from '../../swarm/results.ts';
import { getResultBranch, type Subtask, type SwarmTask, type TaskProgress } from '../../swarm/state/task.ts';
import { formatUsd } from '../../usage/format.ts';
import { formatQuantity, truncateLine, truncateMiddle } from '../../util/text.ts';
import { type OptionalTexts, printJson, printToStderr, printToStdout } from '../terminal.ts';

const joinDetails = (...details: OptionalTexts): string => details.filter(Boolean).join(', ');

const formatTotalCost = ({ costUsd }: TaskProgress): string => (costUsd === null ? 'cost unknown' : formatUsd(costUsd));

export const formatTaskSummary = (task: SwarmTask): string =>
  `${task.id}  ${joinDetails(getTaskDisplayStatus(task), formatVerificationStatus(task), task.step, formatTotalCost(task))}  ${truncateLine(task.task, 70)}`;

function formatSubtaskLines(subtask: Subtask): string[] {
  const { id, step, assignee, model, result } = subtask;
  const workerSuffix = assignee
    ? ` (${joinDetails(assignee.name, subtask.workerName && `on ${subtask.workerName}`, model, formatTotalCost(subtask))})`
    : '';
  const details = [result && truncateMiddle(result, 1000), ...formatTaskWarnings(subtask)].filter(Boolean).join('\n');
  return [`  ${id}: ${joinDetails(formatSubtaskStatus(subtask), step)}${workerSuffix}`, indentLines(details)];
}

export function printTask(task: SwarmTask, asJson: boolean | undefined): void {
  if (asJson) {
    printJson(toTaskJson(task, true));
    return;
  }
  const branch = getResultBranch(task);
  printToStdout(
    formatTaskSummary(task),
    ...task.subtasks.flatMap(formatSubtaskLines),
    task.error,
    task.waitingReason,
    ...formatTaskWarnings(task),
    branch && `Branch: ${branch}`,
    formatNextSteps(task),
  );
}

export const formatAcceptResult = (result: AcceptTaskResult): string[] => [
  `Accepted: ${formatQuantity(result.files.length, 'file')} changed.`,
  ...result.files.map((file) => `  ${file}`),
  ...formatConflictLines(result.conflicts),
  ...(result.unappliedWork.length > 0
    ? [`${formatUnappliedWork(result.unappliedWork)} \`roundhouse swarm clean TASK\` deletes it.`]
    : []),
];

/** `verb` is the past participle of the command. */
export const formatRevertResult = (verb: string, { restored, notRestored, conflicts }: TaskRevertResult): string[] => [
  restored.length > 0 ? `${verb}: ${formatQuantity(restored.length, 'file')} restored.` : `${verb}.`,
  ...restored.map((file) => `  ${file}`),
  ...formatConflictLines(conflicts.map((path) => ({ path, kind: 'content' }))),
  ...notRestored.map(({ path, reason }) => `Not restored: ${path}. ${reason}`),
  ...(notRestored.some(({ isConflict }) => isConflict) ? ['Run it again with --with-conflicts to get markers.'] : []),
];

/** Returns a function that prints a line for each task or subtask whose step or status changed since its last call. */
export function createProgressPrinter(): (tasks: SwarmTask[]) => void {
  const printedStates = new Map<string, string>();
  const printIfChanged = (key: string, label: string, state: string | undefined): void => {
    if (!state || state === printedStates.get(key)) return;
    printToStderr(`[${truncateLine(label, 50)}] ${state}`);
    printedStates.set(key, state);
  };
  return (tasks) => {
    for (const task of tasks) {
      const parentSubtaskId = task.caller.worker?.subtaskId;
      printIfChanged(`${task.id}/model`, parentSubtaskId ?? 'swarm', task.model && `Model: ${task.model}`);
      printIfChanged(`${task.id}/waiting`, 'swarm', task.waitingReason);
      if (!task.waitingReason) printedStates.delete(`${task.id}/waiting`);
      printIfChanged(task.id, parentSubtaskId ?? 'swarm', task.step);
      for (const subtask of task.subtasks.filter(({ status }) => status !== 'queued')) {
        const { id, number, step, model } = subtask;
        const label = parentSubtaskId ? `${parentSubtaskId}/${id}` : id;
        printIfChanged(`${task.id}/${number}/model`, label, model && `Model: ${model}`);
        printIfChanged(`${task.id}/${number}`, label, step ?? formatSubtaskStatus(subtask));
      }
    }
  };
}
