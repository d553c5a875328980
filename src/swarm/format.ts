// Formats tasks and subtasks as text and Markdown, for the editor, the terminal and MCP progress notifications.

import type { AgentEvent } from '../agent/host.ts';
import type { TreeChange } from '../git/commits.ts';
import type { MergeConflict } from '../git/working-tree-merge.ts';
import { selectAdvice } from '../util/advice.ts';
import { formatFileList, truncateLine, truncateMiddle } from '../util/text.ts';
import {
  canResumeTask,
  countCompletedSubtasks,
  getVerificationStatus,
  hasAppliedChanges,
  hasBranchChanges,
  isSubtask,
  isTaskActive,
  type Subtask,
  type SubtaskWarning,
  type SwarmTask,
  WORKTREE_RETENTION_DAYS,
} from './state/task.ts';

const MAX_TOOL_RESULT_LENGTH = 2000;

/** A subtask may only have to investigate, so `no_changes` alone needs no confirmation. */
export const SUBTASK_WARNINGS: Record<SubtaskWarning, { description: string; needsConfirmation: boolean }> = {
  no_tool_calls: { description: 'called no tool and changed nothing', needsConfirmation: true },
  commands_denied: { description: 'had all its commands denied', needsConfirmation: true },
  edits_denied: { description: 'had all its edits denied', needsConfirmation: true },
  no_verdict: { description: 'got no verdict from its reviewer', needsConfirmation: true },
  no_changes: { description: 'changed no files', needsConfirmation: false },
};

const VERIFICATION_LABELS = { passed: 'verify passed', failed: 'verify failed', none: 'not verified' };

type ConversationReader = (conversationId: string) => AgentEvent[];

export const indentLines = (text: string): string => text.trimEnd().replaceAll(/^(?=.)/gm, '    ');

/** Returns the task's resolution if it has one, `planned` for a draft, and otherwise its status. */
export const getTaskDisplayStatus = (task: SwarmTask): string =>
  task.resolution ?? (task.isDraft ? 'planned' : task.status);

/** Returns the subtask's status with its warning, such as "completed, but changed no files". */
export const formatSubtaskStatus = ({ status, warning }: Subtask): string =>
  warning ? `${status}, but ${SUBTASK_WARNINGS[warning].description}` : status;

/** Returns undefined for a task that has not stopped. */
export const formatVerificationStatus = (task: SwarmTask): string | undefined =>
  isTaskActive(task) || task.isDraft ? undefined : VERIFICATION_LABELS[getVerificationStatus(task)];

/** Returns one sentence for each reason to confirm before the task is accepted. */
export function listAcceptWarnings(task: SwarmTask): string[] {
  const warnings = task.subtasks.flatMap(({ id, warning }) =>
    warning && SUBTASK_WARNINGS[warning].needsConfirmation
      ? [`Subtask "${truncateLine(id, 60)}" ${SUBTASK_WARNINGS[warning].description}.`]
      : [],
  );
  if (!task.verify?.trim() || isTaskActive(task) || task.isDraft || task.status === 'completed') return warnings;
  return [
    `verify ${task.hasVerifyFailed ? 'failed' : 'has not passed'}: ${truncateLine(task.verify, 100)}`,
    ...warnings,
  ];
}

function formatSubtaskLabel({ id, agent, requestedModel, dependsOn = [] }: Subtask): string {
  const details = [agent, requestedModel, dependsOn.length > 0 && `after ${dependsOn.join(', ')}`].filter(Boolean);
  return details.length > 0 ? `${id} (${details.join('; ')})` : id;
}

/** Returns one line per subtask, truncated to `maxWidth` characters. */
export const formatPlanLines = ({ subtasks }: SwarmTask, maxWidth: number): string[] =>
  subtasks.map((subtask) =>
    truncateLine(`${subtask.number}. ${formatSubtaskLabel(subtask)}: ${subtask.task}`, maxWidth),
  );

/** Returns one indented line per file, in the notation of `git diff --name-status`. */
export const formatChangeLines = (changes: TreeChange[]): string[] =>
  changes.map(({ status, path }) => `  ${status.charAt(0).toUpperCase()} ${path}`);

const CONFLICT_FORMATTERS: Record<MergeConflict['kind'], (file: string) => string> = {
  content: (file) => `Conflict markers in ${file}`,
  binary: (file) => `Binary conflict in ${file}: your version is kept, and the swarm's is on its branch`,
  deleted_locally: (file) => `You deleted ${file} and the swarm changed it: the swarm's version is written`,
  deleted_on_branch: (file) => `The swarm deleted ${file} and you changed it: your version is kept`,
  path: (file) => `Conflicting renames, deletions or file types at ${file}: it has no markers, so check it`,
};

/** Describes the outcome of each conflict, in words that hold both before and after the accept. */
export const formatConflictLines = (conflicts: MergeConflict[]): string[] =>
  conflicts.map(({ path, kind }) => CONFLICT_FORMATTERS[kind](path));

export const formatUnappliedWork = (locations: string[]): string =>
  `Work that was not applied is kept in ${formatFileList(locations)}.`;

function formatVerificationNotes({ didVerifyFailBefore, changedTests }: SwarmTask): string[] {
  return [
    ...(didVerifyFailBefore ? ['verify also failed before the swarm began.'] : []),
    ...(changedTests ? [`The swarm changed tests: ${formatFileList(changedTests)}`] : []),
  ];
}

/** Returns the notes on `verify`, and one line per escalation, per denied request, and per branch or directory with partial changes. */
export function formatTaskWarnings(target: SwarmTask | Subtask): string[] {
  const keptLocations = isSubtask(target)
    ? [...target.keptBranches, ...target.keptDirectories]
    : (target.repairBranches ?? []);
  return [
    ...(isSubtask(target) ? [] : formatVerificationNotes(target)),
    ...(target.escalatedFrom ?? []).map((model) => `Escalated: ${model} could not finish`),
    ...(target.deniedRequests ?? []).map((request) => `Denied: ${request}`),
    ...keptLocations.map((location) => `Unfinished work is kept in ${location}`),
  ];
}

/** Returns one line with the number of completed subtasks and the current activity. */
export function formatTaskProgress(task: SwarmTask): string {
  if (task.subtasks.length === 0) return task.step ?? task.status;
  const runningIds = task.subtasks.filter(({ status }) => status === 'running').map(({ id }) => id);
  const activity =
    task.waitingReason ?? task.step ?? (runningIds.length > 0 && `running ${truncateLine(runningIds.join(', '), 100)}`);
  return `${countCompletedSubtasks(task)} of ${task.subtasks.length} subtasks done${activity ? `; ${activity}` : ''}`;
}

const BUTTON_LABELS = { resume: 'Start or Retry', accept: 'Accept', discard: 'Discard' };

/** Describes the commands that apply to a stopped, unresolved top-level task. Returns undefined for any other task. */
export function formatNextSteps(task: SwarmTask): string | undefined {
  if (isTaskActive(task) || task.resolution || task.caller.worker) return undefined;
  const formatCommand = (subcommand: keyof typeof BUTTON_LABELS): string =>
    selectAdvice(
      `\`roundhouse swarm ${subcommand} ${task.id}\``,
      `${BUTTON_LABELS[subcommand]} in the editor's Swarm view`,
    );
  if (task.isDraft) return `It is planned. ${formatCommand('resume')} starts it.`;
  const steps = [
    hasBranchChanges(task) &&
      `The work is on the branch, not yet in the working files: ${formatCommand('accept')} applies it.`,
    hasAppliedChanges(task) && `The work is in the directory itself: ${formatCommand('discard')} undoes it.`,
    canResumeTask(task) && `${formatCommand('resume')} runs what is left.`,
  ];
  return steps.filter(Boolean).join(' ');
}

/** Formats the request, the plan with each result so far, and the planner's conversation. */
export function formatTaskMarkdown(task: SwarmTask, readConversation: ConversationReader): string {
  return joinMarkdownBlocks([
    `# ${task.id}: ${getTaskDisplayStatus(task)}`,
    task.task,
    task.verify && `Must pass on the result: ${task.verify}`,
    task.error,
    ...formatTaskWarnings(task),
    ...task.subtasks.flatMap((subtask) => [
      `## ${subtask.number}. ${formatSubtaskLabel(subtask)}${task.isDraft ? '' : `: ${formatSubtaskStatus(subtask)}`}`,
      subtask.task,
      subtask.result && indentLines(subtask.result),
      ...formatTaskWarnings(subtask),
    ]),
    ...formatConversations(task, readConversation),
  ]);
}

/** Formats every conversation of the subtask in order, followed by its status. */
export function formatSubtaskMarkdown(subtask: Subtask, readConversation: ConversationReader): string {
  const conversations = formatConversations(subtask, readConversation);
  const { status, result } = subtask;
  return joinMarkdownBlocks([
    ...(conversations.length > 0 ? conversations : [`# ${formatSubtaskLabel(subtask)}`, subtask.task]),
    status !== 'running' && `# Status: ${formatSubtaskStatus(subtask)}`,
    status !== 'completed' && result,
    ...formatTaskWarnings(subtask),
  ]);
}

function formatConversations({ transcripts }: SwarmTask | Subtask, readConversation: ConversationReader): string[] {
  return transcripts.map(
    ({ title, conversationId }) => `# ${title}\n${readConversation(conversationId).map(formatEvent).join('')}`,
  );
}

function formatEvent(event: AgentEvent): string {
  switch (event.type) {
    case 'user':
      return `\n\n## Request\n\n${event.input.text}\n\n## Response\n\n`;
    case 'text':
      return event.text;
    case 'tool_start':
      return `\n\n**${event.name}** ${event.summary}\n\n`;
    case 'tool_end':
      return `${indentLines((event.status === 'success' ? '' : 'Failed: ') + truncateMiddle(event.text, MAX_TOOL_RESULT_LENGTH))}\n\n`;
    case 'notice':
      return `\n\n> ${event.text}\n\n`;
    case 'done':
      return event.outcome.status === 'completed' ? '' : `\n\n> ${event.outcome.result}\n\n`;
    default:
      return '';
  }
}

function joinMarkdownBlocks(blocks: (string | false | undefined)[]): string {
  const text = blocks.filter(Boolean).join('\n\n');
  return `${text.replaceAll(/\n{3,}/g, '\n\n').trim()}\n`;
}

export const formatWorktreeRetention = (directory: string): string =>
  `The uncommitted work in ${directory} is kept for ${WORKTREE_RETENTION_DAYS} days.`;
