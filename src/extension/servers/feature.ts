// The MCP Servers view: the state of each of the user's servers, with sign-in and reconnect.
import * as vscode from 'vscode';
import type { CommandHandlers, WindowContext } from '../common/feature.ts';
import { findWorkspaceError } from '../common/workspace-folders.ts';
import type { ServersView, ServerTreeItem } from './servers-view.ts';

export function registerServersFeature(context: WindowContext): CommandHandlers {
  const treeChangeEmitter = new vscode.EventEmitter<void>();
  const treeView = vscode.window.createTreeView<vscode.TreeItem>('roundhouse.mcpServers', {
    treeDataProvider: {
      onDidChangeTreeData: treeChangeEmitter.event,
      getTreeItem: (item) => item,
      getChildren: async (parent) => (findWorkspaceError() ? [] : (await loadView()).getChildren(parent)),
    },
  });

  let view: Promise<ServersView> | undefined;
  function loadView(): Promise<ServersView> {
    view ??= import('./servers-view.ts').then(({ ServersView }) => new ServersView(context, treeChangeEmitter));
    return view;
  }

  context.extension.subscriptions.push(
    treeView,
    treeView.onDidChangeVisibility(({ visible }) => visible && view && treeChangeEmitter.fire()),
    vscode.workspace.onDidGrantWorkspaceTrust(() => treeChangeEmitter.fire()),
  );
  return {
    async checkMcpServers() {
      // The view checks the servers itself when it is first shown.
      const loadedView = view;
      await vscode.commands.executeCommand('roundhouse.mcpServers.focus');
      await (await loadedView)?.checkServers();
    },
    reconnectMcpServer: async ({ state }: ServerTreeItem) => (await loadView()).reconnect(state),
    signInMcpServer: async ({ state }: ServerTreeItem) => (await loadView()).signIn(state),
    signOutMcpServer: async ({ state }: ServerTreeItem) => (await loadView()).signOut(state),
    configureMcpServer: async ({ state }: ServerTreeItem) => (await loadView()).openConfiguration(state),
  };
}
