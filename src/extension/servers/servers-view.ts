import path from 'node:path';
import * as vscode from 'vscode';
import { McpServerControl } from '../../agent/mcp/server-control.ts';
import {
  type McpServerState,
  type McpServerStatus,
  onServerStateChange,
  summarizeServerState,
} from '../../agent/mcp/server-state.ts';
import { getErrorCode } from '../../util/errors.ts';
import { toSingleLine } from '../../util/sanitize.ts';
import type { WindowContext } from '../common/feature.ts';
import { escapeMarkdownLinks, showError, showWarning } from '../common/notifications.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { dialogHost } from './dialog-host.ts';

const WARNING_COLOR = 'list.warningForeground';
const STATUS_ICONS: Record<McpServerStatus, [codicon: string, color?: string]> = {
  not_started: ['circle-outline'],
  connecting: ['loading~spin'],
  connected: ['pass', 'testing.iconPassed'],
  needs_approval: ['shield', WARNING_COLOR],
  needs_sign_in: ['key', WARNING_COLOR],
  needs_input: ['key', WARNING_COLOR],
  failed: ['error', 'list.errorForeground'],
  disabled: ['circle-slash'],
};
const ACTION_LABELS: Partial<Record<McpServerStatus, string>> = {
  needs_approval: 'Review and approve…',
  needs_sign_in: 'Sign in…',
  needs_input: 'Enter its inputs…',
};

export class ServerTreeItem extends vscode.TreeItem {
  readonly state: McpServerState;

  constructor(state: McpServerState) {
    const { name, file, status, transport, error, toolNames, hasCredentials } = state;
    const { Collapsed, Expanded, None } = vscode.TreeItemCollapsibleState;
    super(toSingleLine(name), error || ACTION_LABELS[status] ? Expanded : toolNames.length > 0 ? Collapsed : None);
    this.state = state;
    // The editor keeps the expansion of an id, so a new status gets a new one.
    this.id = JSON.stringify([file, name, status]);
    this.description = summarizeServerState(state);
    this.tooltip = [transport ? `${file} (${transport})` : file, !ACTION_LABELS[status] && error]
      .filter(Boolean)
      .join('\n');
    const [codicon, color] = STATUS_ICONS[status];
    this.iconPath = new vscode.ThemeIcon(codicon, color ? new vscode.ThemeColor(color) : undefined);
    this.contextValue = [
      'server',
      transport && 'canConnect',
      transport && transport !== 'stdio' && 'isRemote',
      status === 'needs_sign_in' && 'needsSignIn',
      hasCredentials && 'hasCredentials',
    ]
      .filter(Boolean)
      .join(' ');
  }

  /** Returns the action that the server needs, or its error, or its tools. */
  createChildren(): vscode.TreeItem[] {
    const { status, error, toolNames } = this.state;
    const actionLabel = ACTION_LABELS[status];
    if (actionLabel) {
      const command = status === 'needs_sign_in' ? 'roundhouse.signInMcpServer' : 'roundhouse.reconnectMcpServer';
      return [{ label: actionLabel, command: { command, title: actionLabel, arguments: [this] } }];
    }
    if (error) return [{ label: toSingleLine(error), tooltip: error }];
    return toolNames.map((name) => ({ label: toSingleLine(name), iconPath: new vscode.ThemeIcon('tools') }));
  }
}

export class ServersView {
  readonly #treeChangeEmitter: vscode.EventEmitter<void>;
  readonly #disposeController = new AbortController();
  /** By server name. A new action on a server cancels the previous one. */
  readonly #pendingActions = new Map<string, AbortController>();

  /** Created when the view is first shown, which checks the servers. */
  constructor(context: WindowContext, treeChangeEmitter: vscode.EventEmitter<void>) {
    this.#treeChangeEmitter = treeChangeEmitter;
    const refreshTree = (): void => treeChangeEmitter.fire();
    context.extension.subscriptions.push(
      { dispose: onServerStateChange(refreshTree) },
      { dispose: () => this.#disposeController.abort() },
      context.onDidChangeConfig(refreshTree),
      vscode.workspace.onDidSaveTextDocument(({ fileName }) => /(mcp|claude)\.json$/.test(fileName) && refreshTree()),
    );
    this.checkServers().catch(showError);
  }

  getChildren(parent: vscode.TreeItem | undefined): vscode.TreeItem[] {
    if (parent instanceof ServerTreeItem) return parent.createChildren();
    return parent
      ? []
      : createControl()
          .listStates()
          .map((state) => new ServerTreeItem(state));
  }

  async checkServers(): Promise<void> {
    this.#treeChangeEmitter.fire();
    await createControl().checkServers(this.#disposeController.signal);
  }

  reconnect({ name }: McpServerState): Promise<void> {
    return this.#runAction(name, 'Connecting to', (signal) => createControl().reconnect(name, signal));
  }

  signIn({ name }: McpServerState): Promise<void> {
    return this.#runAction(name, 'Signing in to', (signal) => createControl().signIn(name, signal));
  }

  signOut({ name }: McpServerState): Promise<void> {
    return createControl().signOut(name);
  }

  async openConfiguration({ file }: McpServerState): Promise<void> {
    if (path.isAbsolute(file)) await vscode.window.showTextDocument(vscode.Uri.file(file));
    else await vscode.commands.executeCommand('workbench.action.openSettings', 'roundhouse.mcpServers');
  }

  async #runAction(
    name: string,
    verb: string,
    action: (signal: AbortSignal) => Promise<McpServerState>,
  ): Promise<void> {
    this.#pendingActions.get(name)?.abort();
    const controller = new AbortController();
    this.#pendingActions.set(name, controller);
    const signal = AbortSignal.any([controller.signal, this.#disposeController.signal]);
    const title = escapeMarkdownLinks(`${verb} ${name}`);
    try {
      const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
      const { status, error } = await vscode.window.withProgress(options, (_progress, token) => {
        token.onCancellationRequested(() => controller.abort());
        return action(signal);
      });
      if (status === 'failed') showWarning(`The MCP server "${name}" did not start: ${error}`);
    } catch (error) {
      if (!signal.aborted && getErrorCode(error) !== 'not_approved') throw error;
    } finally {
      this.#treeChangeEmitter.fire();
    }
  }
}

const createControl = (): McpServerControl =>
  new McpServerControl({ ...getEditorWorkspace(), getSettings: readEditorSettings, host: dialogHost });
