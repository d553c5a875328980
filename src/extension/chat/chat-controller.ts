import * as vscode from 'vscode';
import { listConversations } from '../../agent/conversation-store.ts';
import { DEFAULT_AGENT } from '../../agent/definitions/agent-definition.ts';
import { findAgentDefinition, loadDefinitionCatalog } from '../../agent/definitions/catalog.ts';
import type { RunResult, UserInput } from '../../agent/host.ts';
import { formatModelRef, type ModelRef } from '../../config/providers.ts';
import type { PermissionMode } from '../../config/settings.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type {
  CommandAction,
  ConversationAction,
  ConversationStatus,
  PanelAction,
  WebviewMessage,
  WindowState,
} from '../../webview/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { runCommand, runWithErrorNotification } from '../common/notifications.ts';
import { ACTION_COMMANDS } from '../common/remediations.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import {
  assertTrustedWorkspace,
  findWorkspaceError,
  getWorkspaceRoots,
  hasWorkspaceFolder,
} from '../common/workspace-folders.ts';
import type { ChatView, ChatViewServices } from './chat-view.ts';
import { confirmDeletion, listSessionRows, readConversationList } from './conversation-list.ts';
import { createExcerpt } from './excerpts.ts';
import { findHostCommand } from './host-commands.ts';
import { rewindToMessage } from './message-editing.ts';
import { pickAgent, pickConversation, pickPermissionMode, promptForTask } from './pickers.ts';
import { readDefinitionState, readProjectState } from './project-state.ts';
import { SelectionTracker } from './selection-tracker.ts';
import type { ChatSession } from './session.ts';
import { SessionManager } from './session-manager.ts';
import { ViewManager } from './view-manager.ts';
import { ChatWindowState } from './window-state.ts';
import { WorkspaceFiles } from './workspace-files.ts';

/** The argument of the command `roundhouse.runAgent`. Keybindings and other extensions pass it, so it is public. */
export interface RunAgentRequest {
  task?: string;
  agent?: string;
  files?: UserInput['files'];
}

/** Handles the chat commands, which act on the active view, and the messages of every view. */
export class ChatController {
  readonly sessions: SessionManager;
  readonly views: ViewManager;
  readonly #context: WindowContext;
  readonly #storedState: ChatWindowState;
  readonly #selectionTracker: SelectionTracker;
  readonly #workspaceFiles = new WorkspaceFiles();
  readonly #windowState: WindowState = {
    blocker: null,
    conversations: [],
    selection: null,
    commands: [],
    problems: [],
    recent: [],
  };

  constructor(context: WindowContext) {
    const viewServices: ChatViewServices = {
      extensionUri: context.extension.extensionUri,
      getWindowState: () => ({ ...this.#windowState, conversations: listSessionRows(this.sessions.sessions) }),
      getWindowApprovals: () => this.sessions.approvals.requests,
      onMessage: (view, message) => void runWithErrorNotification(() => this.#routeMessage(view, message)),
      onMessageReturned: ({ files = [] }) => {
        if (files.some((file) => file.text !== undefined)) this.#selectionTracker.restoreSelection();
      },
    };
    this.#context = context;
    this.#storedState = new ChatWindowState(context.extension);
    this.sessions = new SessionManager(context, this.#storedState);
    this.views = new ViewManager(viewServices, this.sessions, this.#storedState);
    this.#selectionTracker = new SelectionTracker((selection) => this.#updateWindowState({ selection }));
    const refreshProjectState = (): unknown =>
      runWithErrorNotification(() => this.#updateWindowState(readProjectState()));
    context.extension.subscriptions.push(
      this.#selectionTracker,
      this.views,
      this.sessions,
      context.onDidChangeConfig(refreshProjectState),
      vscode.workspace.onDidChangeWorkspaceFolders(refreshProjectState),
    );
    refreshProjectState();
  }

  /** Starts a new conversation, prompting for a missing `agent` or `task`. Resolves when the run ends. */
  async runAgent({ task, agent, files }: RunAgentRequest = {}): Promise<RunResult | undefined> {
    assertTrustedWorkspace();
    const catalog = loadDefinitionCatalog(getWorkspaceRoots());
    const requestedAgent =
      agent ?? (task ? DEFAULT_AGENT : await pickAgent(catalog.agents, this.views.active.session.agent));
    if (!requestedAgent) return undefined;
    const { name } = findAgentDefinition(catalog, requestedAgent);
    const prompt = files ? 'What should it do with the selection?' : 'What should it do?';
    const text = task?.trim() || (await promptForTask(name, prompt));
    if (!text) return undefined;
    const session = this.sessions.createSession(name);
    const { sidebar } = this.views;
    const [, result] = await Promise.all([
      this.views.revealSession(session, sidebar),
      this.#sendMessage(sidebar, session, { text, files }),
    ]);
    return result;
  }

  async runAgentOnSelection(): Promise<RunResult | undefined> {
    const editor = vscode.window.activeTextEditor;
    if (!editor || editor.selection.isEmpty)
      throw new RoundhouseError('no_selection', 'Select some text in an editor first.');
    this.#selectionTracker.consumeSelection();
    const files = [createExcerpt(editor.document, editor.selection)];
    return this.runAgent({ agent: this.views.active.session.agent, files });
  }

  changeModel(model: ModelRef): void {
    this.views.active.session.changeModel(formatModelRef(model));
  }

  stopRun(): Promise<void> {
    return this.views.active.session.stop();
  }

  /** The conversation that `view` showed keeps running. */
  async startConversation(view = this.views.sidebar): Promise<void> {
    const { session } = view;
    const isUnused = session.isEmpty && session.transcript.items.length === 0;
    await this.views.revealSession(isUnused ? session : this.sessions.createSession(session.agent), view);
    this.#updateWindowState(readProjectState());
  }

  startConversationInTab(): Promise<void> {
    return this.openInTab(this.sessions.createSession(this.views.active.session.agent));
  }

  async openInTab(session = this.views.sidebar.session): Promise<void> {
    await this.views.openTab(session);
    this.#updateWindowState(readProjectState());
  }

  /** Prompts for a conversation, unless `query` is the id of one. */
  async resumeConversation(view = this.views.sidebar, query = ''): Promise<void> {
    assertTrustedWorkspace();
    const conversations = listConversations(getEditorWorkspace().project);
    const getStatus = (id: string): ConversationStatus | undefined => this.sessions.findSession(id)?.status;
    const isId = conversations.some(({ id }) => id === query);
    const conversationId = isId ? query : await pickConversation(conversations, getStatus);
    if (conversationId) await this.views.revealSession(this.sessions.openSession(conversationId), view);
  }

  async showConversations(): Promise<void> {
    assertTrustedWorkspace();
    await this.views.sidebar.focus();
    this.views.sidebar.postMessage({ type: 'showConversations' });
  }

  pickTurn(action: 'diff' | 'undo' | 'redo'): Promise<void> {
    return this.views.active.session.reviewController.pickTurn(action);
  }

  /** A message can arrive after its view has switched to another conversation. */
  #routeMessage(view: ChatView, message: WebviewMessage): unknown {
    const conversationId = message.conversationId ?? view.session.id;
    // Closing the deletion dialog focuses the page. A second session would save the worktree while it is being removed.
    if (message.type === 'focused' && conversationId !== view.session.id) return;
    const session = this.sessions.findSession(conversationId) ?? this.sessions.openSession(conversationId);
    if (message.type !== 'saveDraft') this.views.active = view;
    return this.#handleMessage(view, session, message);
  }

  #handleMessage(view: ChatView, session: ChatSession, message: WebviewMessage): unknown {
    switch (message.type) {
      case 'focused':
        return this.#loadExternalChanges(session);
      case 'saveDraft':
        session.draft = message.text;
        return;
      case 'send':
        return this.#sendMessage(view, session, { text: message.text, images: message.images }, true);
      case 'action':
        return this.#runAction(view, session, message.action);
      case 'answer':
        this.sessions.approvals.resolveApproval(message.id, message.decision);
        return session.approvals.resolveApproval(message.id, message.decision);
      case 'answerQuestions':
        return session.prompts.answerQuestions(message.id, message.answers);
      case 'answerPlan':
        return session.prompts.answerPlan(message.id, message.answer);
      case 'editMessage':
        return rewindToMessage(session, message.messageIndex, message.text).then(
          (input) => input && this.#sendMessage(view, session, input),
        );
      case 'dequeue': {
        const input = session.runQueue.removeFollowUp(message.id);
        return input && message.isEdit && session.restoreDraft(input);
      }
      case 'resume':
        return this.views.revealSession(this.sessions.openSession(message.id), view);
      case 'listConversations':
        return this.#postConversationList(view, message.query);
      case 'renameConversation':
        this.sessions.openSession(message.id).rename(message.title);
        return this.#updateWindowState(readProjectState());
      case 'deleteConversation':
        return this.#deleteConversation(view, message.id);
      case 'openInTab':
        return this.openInTab(this.sessions.openSession(message.id));
      case 'stopCommand':
        return session.backgroundCommands.stopCommand(message.id);
      case 'worktree':
        return session.worktree.runAction(message.action);
      case 'open':
        return this.#workspaceFiles.openFileLink(message.file, session.worktree.root);
      case 'openMemory':
        return vscode.commands.executeCommand('roundhouse.openMemory', message.address);
      case 'undoMemory':
        return session.undoMemoryWrite({ ...message.address, storedAt: message.storedAt });
      case 'copy':
        return vscode.env.clipboard.writeText(message.text);
      case 'findFiles':
        return this.#postFileSuggestions(view, message.query);
      case 'review':
        return session.reviewController
          .runAction(message.action, message.logId, message.path)
          .then(() => session.worktree.synchronize());
    }
  }

  readonly #actionHandlers: Record<
    ConversationAction | 'stop' | 'newConversation',
    (session: ChatSession, view: ChatView) => unknown
  > = {
    stop: (session) => session.stop(),
    newConversation: (_session, view) => this.startConversation(view),
    continue: (session) => (session.runQueue.isRunning ? undefined : session.send({ text: 'Continue.' })),
    showContext: (session) => session.send({ text: '/context' }),
    dropSelection: () => this.#selectionTracker.consumeSelection(),
    resumeConversation: (_session, view) => view.postMessage({ type: 'showConversations' }),
    chooseAgent: (session, view) => this.#changeAgent(view, session),
    chooseMode: (session, view) => this.#changePermissionMode(view, session),
  };

  #runAction(view: ChatView, session: ChatSession, action: PanelAction): unknown {
    if (action in this.#actionHandlers) return this.#actionHandlers[action as ConversationAction](session, view);
    return runCommand(ACTION_COMMANDS[action as CommandAction]);
  }

  /** Runs a built-in command, or sends `input` with the files that it mentions. */
  async #sendMessage(
    view: ChatView,
    session: ChatSession,
    input: UserInput,
    includesSelection = false,
  ): Promise<RunResult | undefined> {
    const runHostCommand = findHostCommand(input, {
      context: this.#context,
      session,
      startConversation: () => this.startConversation(view),
      resumeConversation: (query) => this.resumeConversation(view, query),
      changeMode: (mode) => this.#changePermissionMode(view, session, mode),
    });
    if (runHostCommand) return void (await runHostCommand());
    const selection = includesSelection ? this.#selectionTracker.consumeSelection() : [];
    const mentionedFiles = hasWorkspaceFolder() ? this.#workspaceFiles.resolveMentions(input.text) : [];
    return session.send({ ...input, files: [...(input.files ?? []), ...selection, ...mentionedFiles] });
  }

  /** Loads what changed outside the panel: turns and undos of another process, and slash command files. */
  async #loadExternalChanges(session: ChatSession): Promise<void> {
    if (findWorkspaceError()) return;
    session.reloadIfStale();
    this.#updateWindowState(readDefinitionState());
    await session.reviewController.reloadCards();
    await session.worktree.synchronize();
  }

  async #postConversationList(view: ChatView, query: string): Promise<void> {
    if (findWorkspaceError()) return;
    view.postMessage({ type: 'conversations', list: await readConversationList(this.sessions.sessions, query) });
  }

  async #deleteConversation(view: ChatView, conversationId: string): Promise<void> {
    const openSession = (): ChatSession | undefined => {
      try {
        return this.sessions.openSession(conversationId);
      } catch {
        // A damaged conversation can be deleted too.
        return undefined;
      }
    };
    if (!(await confirmDeletion(openSession()))) return;
    // An idle session may have been unloaded while the dialog was open.
    const session = openSession();
    await this.sessions.deleteSession(conversationId);
    if (session) this.views.closeSession(session);
    this.#updateWindowState(readProjectState());
    view.postMessage({ type: 'showConversations' });
  }

  async #changeAgent(view: ChatView, session: ChatSession): Promise<void> {
    assertTrustedWorkspace();
    const { agents } = loadDefinitionCatalog(getWorkspaceRoots());
    session.agent = (await pickAgent(agents, session.agent)) ?? session.agent;
    await view.focus();
  }

  /** The mode is also the default for new conversations. */
  async #changePermissionMode(view: ChatView, session: ChatSession, requestedMode?: PermissionMode): Promise<void> {
    const mode = requestedMode ?? (await pickPermissionMode(session.mode));
    if (mode) {
      session.mode = mode;
      this.#storedState.setDefaultMode(mode);
    }
    await view.focus();
  }

  async #postFileSuggestions(view: ChatView, query: string): Promise<void> {
    if (!hasWorkspaceFolder()) return;
    view.postMessage({ type: 'files', query, paths: await this.#workspaceFiles.suggestPaths(query) });
  }

  #updateWindowState(update: Partial<WindowState>): void {
    Object.assign(this.#windowState, update);
    this.views.refreshViews();
  }
}
