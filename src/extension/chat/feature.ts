// Chat: the conversation panel, the commands that run an agent, and the "Fix with Roundhouse" quick fix.
import * as vscode from 'vscode';
import type { CommandHandlers, WindowContext } from '../common/feature.ts';
import { CONVERSATION_TAB_TYPE, type StoredTabState } from '../common/stored-state.ts';
import { registerFileVersionProvider } from '../review/file-versions.ts';
import type { ChatController, RunAgentRequest } from './chat-controller.ts';
import { createExcerpt, formatDiagnostic, isErrorOrWarning } from './excerpts.ts';

const QUICK_FIX_CONTEXT_LINES = 5;

export function registerChatFeature(context: WindowContext): CommandHandlers {
  let controller: Promise<ChatController> | undefined;
  function loadController(): Promise<ChatController> {
    controller ??= import('./chat-controller.ts').then(({ ChatController }) => new ChatController(context));
    return controller;
  }

  context.setChatServices({
    requestApproval: async (request, signal) => (await loadController()).sessions.requestApproval(request, signal),
    showTranscript: async (request) => (await loadController()).views.showTranscript(request),
  });
  context.extension.subscriptions.push(
    vscode.window.registerWebviewViewProvider(
      'roundhouse.chat',
      { resolveWebviewView: async (webviewView) => (await loadController()).views.attachSidebar(webviewView) },
      { webviewOptions: { retainContextWhenHidden: true } },
    ),
    vscode.window.registerWebviewPanelSerializer(CONVERSATION_TAB_TYPE, {
      deserializeWebviewPanel: async (panel, state: StoredTabState | undefined) =>
        (await loadController()).views.restoreTab(panel, state),
    }),
    vscode.languages.registerCodeActionsProvider(
      { scheme: 'file' },
      { provideCodeActions: (document, _range, { diagnostics }) => createQuickFixes(document, diagnostics) },
      { providedCodeActionKinds: [vscode.CodeActionKind.QuickFix] },
    ),
    registerFileVersionProvider(),
    context.onDidPickModel(async (model) => (await loadController()).changeModel(model)),
  );

  return {
    runAgent: async (request?: RunAgentRequest) => (await loadController()).runAgent(request),
    runOnSelection: async () => (await loadController()).runAgentOnSelection(),
    stop: async () => (await controller)?.stopRun(),
    newConversation: async () => (await loadController()).startConversation(),
    newConversationInTab: async () => (await loadController()).startConversationInTab(),
    openInTab: async () => (await loadController()).openInTab(),
    showConversations: async () => (await loadController()).showConversations(),
    resumeConversation: async () => (await loadController()).resumeConversation(),
    reviewChanges: async () => (await loadController()).pickTurn('diff'),
    rollBack: async () => (await loadController()).pickTurn('undo'),
    redo: async () => (await loadController()).pickTurn('redo'),
    focusChat: async () => (await loadController()).views.active.focus(),
  };
}

function createQuickFixes(
  document: vscode.TextDocument,
  allDiagnostics: readonly vscode.Diagnostic[],
): vscode.CodeAction[] {
  const diagnostics = allDiagnostics.filter(isErrorOrWarning);
  if (diagnostics.length === 0) return [];
  const { start, end } = diagnostics.map(({ range }) => range).reduce((union, range) => union.union(range));
  const startLine = Math.max(0, start.line - QUICK_FIX_CONTEXT_LINES);
  const excerptRange = new vscode.Range(startLine, 0, end.line + QUICK_FIX_CONTEXT_LINES + 1, 0);
  const diagnosticLines = diagnostics.map((diagnostic) => formatDiagnostic(document.uri, diagnostic));
  const request: RunAgentRequest = {
    task: `Fix ${diagnostics.length === 1 ? 'this problem' : 'these problems'}:\n${diagnosticLines.join('\n')}`,
    files: [createExcerpt(document, document.validateRange(excerptRange))],
  };
  const action = new vscode.CodeAction('Fix with Roundhouse', vscode.CodeActionKind.QuickFix);
  action.diagnostics = diagnostics;
  action.command = { command: 'roundhouse.runAgent', title: action.title, arguments: [request] };
  return [action];
}
