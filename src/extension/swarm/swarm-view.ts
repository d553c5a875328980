// The swarm tree and the tasks' pages. It polls `SwarmService`, so that they reflect every process's tasks.

import * as vscode from 'vscode';
import { getTaskDisplayStatus } from '../../swarm/format.ts';
import { SwarmService } from '../../swarm/service.ts';
import { getParentTaskId, getSubtask, isTaskActive, type SwarmTask } from '../../swarm/state/task.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { truncateLine } from '../../util/text.ts';
import type { TaskAction } from '../../webview/swarm/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { escapeCodicons } from '../common/labels.ts';
import { showInformation, showTreeError } from '../common/notifications.ts';
import { SWARM_TAB_TYPE } from '../common/stored-state.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findWorkspaceError, hasWorkspaceFolder } from '../common/workspace-folders.ts';
import { SwarmApprovals } from './swarm-approvals.ts';
import { getTaskActions } from './task-actions.ts';
import { TaskPage } from './task-page.ts';
import { createRemoteWorkerGroup, createSwarmTree, type SwarmTreeItem } from './tree-items.ts';
import type { TaskReference } from './uris.ts';
import { RemoteWorkerMonitor } from './worker-monitor.ts';

/** File watching is no substitute: the exit of a process that runs a task raises no file event. */
const POLL_INTERVAL_MS = 300;

interface SwarmViewOptions {
  treeView: vscode.TreeView<SwarmTreeItem>;
  /** Fires with the changed items, or with undefined to refresh the whole tree. */
  treeChangeEmitter: vscode.EventEmitter<SwarmTreeItem[] | undefined>;
}

export class SwarmView {
  readonly context: WindowContext;
  readonly approvals: SwarmApprovals = new SwarmApprovals({
    requestInPanel: (request, signal) => this.context.requestApproval(request, signal),
    isPageVisible: (taskId) => this.isPageVisible(taskId),
    onChange: () => this.refresh(),
  });
  readonly #options: SwarmViewOptions;
  /** By task id. */
  readonly #pages = new Map<string, TaskPage>();
  /** Each is called once, at the next refresh. */
  readonly #refreshCallbacks = new Set<() => void>();
  readonly #workerMonitor = new RemoteWorkerMonitor(async () => this.service.listWorkers());
  #service: SwarmService | undefined;
  #rootItems: SwarmTreeItem[] = [];
  #revision = '';

  constructor(context: WindowContext, options: SwarmViewOptions) {
    this.context = context;
    this.#options = options;
    const timer = setInterval(() => this.#pollRevision(), POLL_INTERVAL_MS);
    context.extension.subscriptions.push(
      new vscode.Disposable(() => {
        clearInterval(timer);
        this.#service?.close();
      }),
    );
  }

  /** Throws if no workspace folder is open. */
  get service(): SwarmService {
    this.#service ??= new SwarmService(getEditorWorkspace().project, () => this.context.getMcpClient());
    return this.#service;
  }

  getRootItems(): SwarmTreeItem[] {
    this.#rootItems = this.#readTree();
    return this.#rootItems;
  }

  findPage(taskId: string): TaskPage | undefined {
    return this.#pages.get(taskId);
  }

  isPageVisible(taskId: string): boolean {
    return this.findPage(taskId)?.panel.visible === true;
  }

  showPage(taskId: string): void {
    const page = this.findPage(taskId);
    const options = { retainContextWhenHidden: true, enableFindWidget: true };
    if (page) page.panel.reveal();
    else
      this.attachPage(
        vscode.window.createWebviewPanel(SWARM_TAB_TYPE, 'Swarm', vscode.ViewColumn.Active, options),
        taskId,
      );
  }

  /** VS Code restores a background tab only when it is revealed. By then the task may have another tab, which closes. */
  attachPage(panel: vscode.WebviewPanel, taskId: string): void {
    this.findPage(taskId)?.panel.dispose();
    this.#pages.set(taskId, new TaskPage(this, panel, taskId));
    panel.onDidChangeViewState(() => this.approvals.updatePanelRequests());
    panel.onDidDispose(() => {
      this.#pages.delete(taskId);
      this.approvals.updatePanelRequests();
    });
    this.approvals.updatePanelRequests();
  }

  /** Returns the task of `target`. Without `target`, prompts for one of the recent tasks that allow `action`. */
  async resolveTask(target: TaskReference | undefined, action: TaskAction | 'show'): Promise<SwarmTask | undefined> {
    if (target?.taskId) return this.service.getTask(target.taskId);
    const tasks = this.service
      .listRecentTasks()
      .filter((task) => action === 'show' || getTaskActions(task).includes(action));
    if (tasks.length === 0) {
      showInformation(`There is no swarm task to ${action}.`);
      return undefined;
    }
    // It prompts even for a single candidate, because VS Code may deliver a click on a subtask without its item.
    const items = tasks.map((task) => ({
      label: escapeCodicons(truncateLine(task.task, 100)),
      description: getTaskDisplayStatus(task),
      task,
    }));
    return (await vscode.window.showQuickPick(items, { title: `Choose the task to ${action}` }))?.task;
  }

  /** Opens a conversation of the subtask. For a task, or a subtask that has not started, it opens the task's page. */
  async showTranscript(target: TaskReference): Promise<void> {
    const { taskId, subtaskId } = target;
    const task = this.service.getTask(taskId);
    const transcripts = subtaskId === undefined ? [] : getSubtask(task, subtaskId).transcripts;
    if (transcripts.length === 0) return this.showPage(getParentTaskId(task) ?? taskId);
    const items = transcripts
      .map((transcript) => ({ ...transcript, label: escapeCodicons(transcript.title) }))
      .reverse();
    const picked = items.length > 1 ? await vscode.window.showQuickPick(items, { title: 'Newest first' }) : items[0];
    if (picked) await this.context.showTranscript({ ...picked, title: `${subtaskId}: ${picked.title}` });
  }

  /** Resolves when no process is running the task. */
  async waitUntilInactive(taskId: string): Promise<SwarmTask> {
    this.refresh();
    while (isTaskActive(this.service.getTask(taskId))) {
      await new Promise<void>((resolve) => this.#refreshCallbacks.add(resolve));
    }
    return this.service.getTask(taskId);
  }

  refresh(): void {
    const { treeChangeEmitter } = this.#options;
    const newItems = this.#readTree();
    const changedItems = haveSameIds(this.#rootItems, newItems) ? patchItems(this.#rootItems, newItems) : undefined;
    if (changedItems?.length !== 0) treeChangeEmitter.fire(changedItems);
    for (const page of this.#pages.values()) page.refresh();
    for (const callback of this.#refreshCallbacks) callback();
    this.#refreshCallbacks.clear();
  }

  #readTree(): SwarmTreeItem[] {
    const { treeView } = this.#options;
    try {
      const items = this.#hasStore() ? createSwarmTree(this.service) : [];
      const workerList = this.#workerMonitor.list;
      treeView.message = workerList?.errorMessage;
      return workerList ? [createRemoteWorkerGroup(workerList), ...items] : items;
    } catch (error) {
      showTreeError(treeView, error);
      return [];
    }
  }

  #hasStore(): boolean {
    return hasWorkspaceFolder() && this.service.hasStore();
  }

  #pollRevision(): void {
    const isObserved = this.#options.treeView.visible || this.#refreshCallbacks.size > 0 || this.#pages.size > 0;
    if (!isObserved) return;
    const previousRevision = this.#revision;
    if (this.#options.treeView.visible && !findWorkspaceError()) void this.#workerMonitor.pollIfDue();
    this.#revision = JSON.stringify([this.#readRevision(), this.#workerMonitor.list]);
    if (this.#revision !== previousRevision) this.refresh();
  }

  /** An error message is a revision too, so the tree refreshes when the store fails and when it recovers. */
  #readRevision(): string {
    try {
      return this.#hasStore() ? this.service.getRevision() : '';
    } catch (error) {
      return getErrorMessage(error);
    }
  }
}

/**
 * Updates `items` in place to match `newItems`, and returns the smallest subtrees that changed. While VS Code refreshes
 * an item, it discards that item's children and loses clicks on them, so unchanged items must not be refreshed.
 */
function patchItems(items: SwarmTreeItem[], newItems: SwarmTreeItem[]): SwarmTreeItem[] {
  return items.flatMap((item, index) => {
    const newItem = newItems[index] as SwarmTreeItem;
    const isUnchanged = serializeItem(item) === serializeItem(newItem) && haveSameIds(item.children, newItem.children);
    return isUnchanged ? patchItems(item.children, newItem.children) : Object.assign(item, newItem);
  });
}

function haveSameIds(items: SwarmTreeItem[], newItems: SwarmTreeItem[]): boolean {
  return items.length === newItems.length && items.every(({ id }, index) => id === newItems[index]?.id);
}

/** Serializes an item without its children. */
function serializeItem({ children: _children, ...properties }: SwarmTreeItem): string {
  return JSON.stringify(properties);
}
