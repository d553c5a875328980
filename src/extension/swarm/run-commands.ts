// The commands that plan, show, start, retry and cancel a swarm task.

import * as vscode from 'vscode';
import { requireDatabaseUrl } from '../../config/database.ts';
import { listAcceptWarnings } from '../../swarm/format.ts';
import type { DraftTaskRequest, SwarmOptions } from '../../swarm/state/options.ts';
import { hasStartedWorkers, type SwarmTask } from '../../swarm/state/task.ts';
import { formatQuantity, truncateLine } from '../../util/text.ts';
import type { TaskAction } from '../../webview/swarm/protocol.ts';
import { getActiveModel } from '../common/active-model.ts';
import { escapeMarkdownLinks, showError } from '../common/notifications.ts';
import { INTERRUPTION_TEXT } from './page-state.ts';
import type { SwarmView } from './swarm-view.ts';
import { getActionCommand, getTaskActions } from './task-actions.ts';
import type { TaskReference } from './uris.ts';

/** The argument of the command `roundhouse.runSwarm`. Keybindings and other extensions pass it, so it is public. */
export type RunSwarmRequest = Partial<DraftTaskRequest>;

const TOPOLOGY_ITEMS: (vscode.QuickPickItem & { description: SwarmOptions['topology'] })[] = [
  { label: 'In parallel', description: 'star', detail: "Workers do not see each other's subtasks. The cheapest." },
  { label: 'With reviews', description: 'ring', detail: 'Another agent reviews each result before it is merged.' },
  { label: 'Sharing findings', description: 'mesh', detail: 'Workers share what they learn, through memory.' },
  { label: 'In teams', description: 'hierarchical', detail: 'A worker may split its subtask once more.' },
];

const SHOW_BUTTON = { title: 'Show Swarm', command: 'roundhouse.showSwarm' };

/** Plans a task and opens its page. Prompts for the task and topology if `request.task` is missing. */
export async function runSwarm(view: SwarmView, request: RunSwarmRequest = {}): Promise<void> {
  if (request.remote) await view.context.databaseUrlStore.getUrl().then(requireDatabaseUrl);
  // The status bar shows the active conversation's model, so the user expects that one to be charged.
  const model = request.model ?? getActiveModel();
  if (!(await view.context.prepareRun({ model }))) return;
  const draftRequest = await completeRequest({ ...request, model });
  if (!draftRequest) return;
  const { taskId } = await view.service.draftTask(draftRequest);
  view.showPage(taskId);
  notifyWhenInactive(view, taskId);
}

/** Starts a draft, or runs the unfinished part of a task or subtask. A task without a started worker becomes a draft. */
export async function resumeSwarm(view: SwarmView, target: TaskReference | undefined): Promise<void> {
  const task = await view.resolveTask(target, 'retry');
  if (!task) return;
  const models = task.subtasks.flatMap(
    ({ status, requestedModel }) => (status !== 'completed' && requestedModel) || [],
  );
  for (const model of new Set([undefined, ...models])) if (!(await view.context.prepareRun({ model }))) return;
  await view.service.resumeTask({ taskId: task.id, subtaskId: target?.subtaskId, planOnly: !task.isDraft });
  if (!task.isDraft && !hasStartedWorkers(task)) view.showPage(task.id);
  notifyWhenInactive(view, task.id);
}

export async function showSwarm(view: SwarmView, target: TaskReference | undefined): Promise<void> {
  const task = await view.resolveTask(target, 'show');
  if (task) view.showPage(task.id);
}

export async function cancelSwarm(view: SwarmView, target: TaskReference | undefined): Promise<void> {
  const task = await view.resolveTask(target, 'cancel');
  if (task) await view.service.cancelTask(task.id, target?.subtaskId);
}

async function completeRequest(request: RunSwarmRequest): Promise<DraftTaskRequest | undefined> {
  if (request.task?.trim()) return { swarm: { topology: 'star' }, ...request, task: request.task };
  const options = { title: request.remote ? 'Run Remote Swarm' : 'Run Swarm', ignoreFocusOut: true };
  const task = await vscode.window.showInputBox({
    ...options,
    prompt: 'What should the swarm do? You see its plan before it starts.',
  });
  if (!task?.trim()) return undefined;
  const picked = await vscode.window.showQuickPick(TOPOLOGY_ITEMS, {
    ...options,
    placeHolder: 'How should the agents work?',
  });
  return picked && { ...request, task, swarm: { ...request.swarm, topology: picked.description } };
}

/** Reports the end of planning or of a run, unless the task's page is visible by then. */
function notifyWhenInactive(view: SwarmView, taskId: string): void {
  view
    .waitUntilInactive(taskId)
    .then((task) => (task.status === 'cancelled' || view.isPageVisible(taskId) ? undefined : showTaskResult(task)))
    .catch(showError);
}

function formatTaskResult(task: SwarmTask, warnings: string): string {
  if (task.isDraft) return `The swarm's plan of ${formatQuantity(task.subtasks.length, 'subtask')} is ready.`;
  if (task.status === 'interrupted') return `The swarm was interrupted. ${INTERRUPTION_TEXT}`;
  return `The swarm ${task.status}: ${truncateLine(task.error ?? (warnings || task.task), 400)}`;
}

async function showTaskResult(task: SwarmTask): Promise<void> {
  const createButton = (action: TaskAction, title: string): vscode.Command[] =>
    getTaskActions(task).includes(action) ? [{ title, command: getActionCommand(action) }] : [];
  const buttons = [SHOW_BUTTON, ...createButton('review', 'Review'), ...createButton('retry', 'Retry')];
  const warnings = listAcceptWarnings(task).join(' ');
  const isSuccess = task.isDraft || (task.status === 'completed' && !warnings);
  const showMessage = isSuccess ? vscode.window.showInformationMessage : vscode.window.showWarningMessage;
  const clicked = await showMessage(escapeMarkdownLinks(formatTaskResult(task, warnings)), ...buttons);
  if (clicked) await vscode.commands.executeCommand(clicked.command, { taskId: task.id });
}
