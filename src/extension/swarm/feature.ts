// Swarms: the tree view, the tasks' pages, file versions as documents, and the swarm commands.

import * as vscode from 'vscode';
import type { StoredSwarmTabState } from '../../webview/swarm/protocol.ts';
import { ignoreRepeatedCalls } from '../common/double-click.ts';
import { type CommandHandlers, runAfterActivation, type WindowContext } from '../common/feature.ts';
import { showError } from '../common/notifications.ts';
import { registerReadOnlyFileSystem } from '../common/read-only-file-system.ts';
import { SWARM_TAB_TYPE, URI_SCHEMES } from '../common/stored-state.ts';
import { hasWorkspaceFolder } from '../common/workspace-folders.ts';
import type { RunSwarmRequest } from './run-commands.ts';
import type { SwarmView } from './swarm-view.ts';
import type { SwarmTreeItem } from './tree-items.ts';
import { parseTaskFileUri, parseTranscriptUri, type TaskReference } from './uris.ts';

async function recoverAfterCrash(): Promise<void> {
  if (!hasWorkspaceFolder() || !vscode.workspace.isTrusted) return;
  const [{ getEditorWorkspace }, { recoverInterruptedAccepts }] = await Promise.all([
    import('../common/workspace.ts'),
    import('../../swarm/accept-recovery.ts'),
  ]);
  await recoverInterruptedAccepts(getEditorWorkspace().project);
}

/** A double click on a button of the tree runs its command twice. */
const runOnce = (handler: (target?: TaskReference) => Promise<void>): CommandHandlers[string] =>
  ignoreRepeatedCalls(handler, (target) => JSON.stringify([target?.taskId, target?.subtaskId]));

export function registerSwarmFeature(context: WindowContext): CommandHandlers {
  const treeChangeEmitter = new vscode.EventEmitter<SwarmTreeItem[] | undefined>();
  const treeView = vscode.window.createTreeView<SwarmTreeItem>('roundhouse.swarm', {
    treeDataProvider: {
      onDidChangeTreeData: treeChangeEmitter.event,
      getTreeItem: (item) => item,
      getChildren: async (parent) =>
        parent?.children ?? (hasWorkspaceFolder() ? (await loadView()).getRootItems() : []),
    },
  });

  let view: Promise<SwarmView> | undefined;
  function loadView(): Promise<SwarmView> {
    view ??= import('./swarm-view.ts').then(({ SwarmView }) => new SwarmView(context, { treeView, treeChangeEmitter }));
    return view;
  }
  const loadRunCommands = (): Promise<typeof import('./run-commands.ts')> => import('./run-commands.ts');
  const loadReviewCommands = (): Promise<typeof import('./review-commands.ts')> => import('./review-commands.ts');

  context.requestSwarmApproval = async (request, signal) =>
    (await loadView()).approvals.requestApproval(request, signal);
  context.extension.subscriptions.push(
    treeView,
    vscode.window.registerWebviewPanelSerializer(SWARM_TAB_TYPE, {
      async deserializeWebviewPanel(panel, state: StoredSwarmTabState | undefined) {
        if (state) (await loadView()).attachPage(panel, state.taskId);
        else panel.dispose();
      },
    }),
    vscode.workspace.registerTextDocumentContentProvider(URI_SCHEMES.swarmTranscript, {
      async provideTextDocumentContent(uri) {
        const { taskId, subtaskId } = parseTranscriptUri(uri);
        return (await loadView()).service.getTranscript(taskId, subtaskId);
      },
    }),
    registerReadOnlyFileSystem(URI_SCHEMES.swarmFile, async (uri) => {
      const { taskId, version, path } = parseTaskFileUri(uri);
      return (await loadView()).service.readTaskFile(taskId, version, path);
    }),
  );

  runAfterActivation(context, () => recoverAfterCrash().catch(showError));

  const resumeSwarm = runOnce(async (target) => (await loadRunCommands()).resumeSwarm(await loadView(), target));
  return {
    runSwarm: async (request?: RunSwarmRequest) => (await loadRunCommands()).runSwarm(await loadView(), request),
    runRemoteSwarm: async () => (await loadRunCommands()).runSwarm(await loadView(), { remote: true }),
    startSwarm: resumeSwarm,
    retrySwarm: resumeSwarm,
    cancelSwarm: async (target?: TaskReference) => (await loadRunCommands()).cancelSwarm(await loadView(), target),
    showSwarm: async (target?: TaskReference) => (await loadRunCommands()).showSwarm(await loadView(), target),
    showSwarmTranscript: async (target: TaskReference) => (await loadView()).showTranscript(target),
    reviewSwarm: async (target?: TaskReference) => (await loadReviewCommands()).reviewSwarm(await loadView(), target),
    acceptSwarm: runOnce(async (target) => (await loadReviewCommands()).acceptSwarm(await loadView(), target)),
    cleanSwarm: runOnce(async (target) => (await loadReviewCommands()).cleanSwarm(await loadView(), target)),
    redoSwarm: runOnce(async (target) => (await loadReviewCommands()).redoSwarm(await loadView(), target)),
    discardSwarm: runOnce(async (target) => (await loadReviewCommands()).discardSwarm(await loadView(), target)),
  };
}
