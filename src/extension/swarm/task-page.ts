// The extension side of the swarm webview (src/webview/swarm): the editor tab of one task.
import * as vscode from 'vscode';
import { getStrictestMode } from '../../agent/permissions/permission-policy.ts';
import type { SwarmService } from '../../swarm/service.ts';
import type { SwarmTask } from '../../swarm/state/task.ts';
import { truncateLine } from '../../util/text.ts';
import type {
  PageButton,
  PageNotice,
  ReviewState,
  SwarmHostMessage,
  SwarmPageMessage,
  SwarmPageState,
} from '../../webview/swarm/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { runCommand, runWithErrorNotification } from '../common/notifications.ts';
import { getPanelModes, onDidChangePanelModes } from '../common/panel-mode.ts';
import { ACTION_COMMANDS } from '../common/remediations.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getTabIconUri, loadWebviewPage } from '../common/webview-html.ts';
import {
  createErrorNotice,
  createPageState,
  hasReview,
  listAgentNames,
  readReviewState,
  toPlanEntry,
} from './page-state.ts';
import type { SwarmApprovals } from './swarm-approvals.ts';
import { getActionCommand, isTaskAction } from './task-actions.ts';

const MAX_TAB_TITLE_LENGTH = 30;

interface TaskPageServices {
  readonly context: WindowContext;
  readonly service: SwarmService;
  readonly approvals: SwarmApprovals;
}

export class TaskPage {
  readonly panel: vscode.WebviewPanel;
  readonly #services: TaskPageServices;
  readonly #taskId: string;
  #editCount = 0;
  #agentNames: string[] | undefined;
  /** Reading a review runs git, so it is cached for as long as the serialized task equals `key`. */
  #review: { key: string; state?: ReviewState } | undefined;
  /** What the last accept, discard or redo did beyond what the review shows. */
  #outcome: { resolution: SwarmTask['resolution']; notices: PageNotice[] } | undefined;
  #isDisposed = false;

  constructor(services: TaskPageServices, panel: vscode.WebviewPanel, taskId: string) {
    this.#services = services;
    this.panel = panel;
    this.#taskId = taskId;
    const subscriptions = vscode.Disposable.from(
      panel.webview.onDidReceiveMessage((message) => runWithErrorNotification(() => this.#handleMessage(message))),
      // The user may have switched branches or edited files while the page was in the background.
      panel.onDidChangeViewState(() => {
        if (this.#review) this.#review.key = '';
        this.refresh();
      }),
      vscode.workspace.onDidSaveTextDocument(() => this.refresh()),
      onDidChangePanelModes(() => this.refresh()),
    );
    panel.onDidDispose(() => {
      this.#isDisposed = true;
      subscriptions.dispose();
    });
    panel.iconPath = getTabIconUri(services.context.extension.extensionUri);
    loadWebviewPage(panel.webview, services.context.extension.extensionUri, 'swarm');
  }

  refresh(): void {
    if (!this.#isDisposed) void this.panel.webview.postMessage(this.#createMessage());
  }

  /** Shows `warnings` in the review for as long as the task keeps its current resolution. */
  showOutcome(warnings: string[]): void {
    const { resolution } = this.#services.service.getTask(this.#taskId);
    this.#outcome = { resolution, notices: warnings.map((text) => ({ level: 'warning', text })) };
    this.refresh();
  }

  #createMessage(): SwarmHostMessage {
    const { service, approvals } = this.#services;
    try {
      const task = service.getTask(this.#taskId);
      const state = createPageState(task, service.listChildTasks(task.id), approvals.listRequests(task.id));
      this.panel.title = `${state.approvals.length > 0 ? '⚠ ' : ''}Swarm: ${truncateLine(task.task, MAX_TAB_TITLE_LENGTH)}`;
      return { state: task.isDraft ? this.#addDraft(state, task) : { ...state, review: this.#getReview(task) } };
    } catch (error) {
      return { error: createErrorNotice(error) };
    }
  }

  #addDraft(state: SwarmPageState, task: SwarmTask): SwarmPageState {
    const { context, service } = this.#services;
    const { permissionMode, swarmMaxSubtasks: maxSubtasks } = readEditorSettings();
    if (getStrictestMode(permissionMode, getPanelModes(context.extension).activeMode) === 'plan') {
      state.notices.push({ level: 'warning', text: 'Plan mode is on, so the workers can read but change nothing.' });
    }
    this.#agentNames ??= listAgentNames(service, task);
    const plan = task.subtasks.map(toPlanEntry);
    return { ...state, draft: { plan, editCount: this.#editCount, agentNames: this.#agentNames, maxSubtasks } };
  }

  /** Returns the previous review while a newer one is being read, and refreshes the page when that arrives. */
  #getReview(task: SwarmTask): ReviewState | undefined {
    if (!hasReview(task)) {
      this.#review = undefined;
      return undefined;
    }
    const key = JSON.stringify(task);
    if (this.#review?.key !== key) {
      const review = { key, state: this.#review?.state };
      this.#review = review;
      void readReviewState(this.#services.service, task).then((state) => {
        review.state = state;
        this.refresh();
      });
    }
    const { state } = this.#review;
    const outcome = this.#outcome?.resolution === task.resolution ? (this.#outcome?.notices ?? []) : [];
    return state && { ...state, notices: [...outcome, ...state.notices] };
  }

  async #handleMessage(message: SwarmPageMessage): Promise<unknown> {
    const { context, service, approvals } = this.#services;
    switch (message.type) {
      case 'ready':
        return this.refresh();
      case 'editPlan':
        this.#editCount = message.editCount;
        try {
          return service.updatePlan(this.#taskId, message.plan);
        } finally {
          this.refresh();
        }
      case 'pickModel':
        return this.#pickModel(message.subtaskId);
      case 'runAction':
        return this.#runAction(message.action, message.subtaskId);
      case 'answerApproval':
        return approvals.resolveApproval(message.id, message.decision);
      case 'showTranscript':
        return context.showTranscript(message.transcript);
      case 'showDiff':
        return vscode.commands.executeCommand(getActionCommand('review'), { taskId: this.#taskId, path: message.path });
    }
  }

  async #pickModel(subtaskId: string): Promise<void> {
    const { context, service } = this.#services;
    const modelRef = await context.promptForModel(truncateLine(subtaskId, MAX_TAB_TITLE_LENGTH));
    if (!modelRef) return;
    const plan = service.getTask(this.#taskId).subtasks.map(toPlanEntry);
    for (const entry of plan) if (entry.id === subtaskId) entry.requestedModel = modelRef;
    service.updatePlan(this.#taskId, plan);
    this.refresh();
  }

  #runAction(action: PageButton['action'], subtaskId: string | undefined): Thenable<unknown> {
    if (action === 'saveAll') return vscode.workspace.saveAll();
    if (isTaskAction(action)) {
      return vscode.commands.executeCommand(getActionCommand(action), { taskId: this.#taskId, subtaskId });
    }
    return runCommand(ACTION_COMMANDS[action]);
  }
}
