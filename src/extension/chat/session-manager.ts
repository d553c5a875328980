import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import * as vscode from 'vscode';
import { deleteConversation, getConversationPath } from '../../agent/conversation-store.ts';
import { TurnInterruption } from '../../agent/interruption.ts';
import { pruneOrphanedOutputs } from '../../agent/output-store.ts';
import { listProviders, type ModelRef, type Provider, splitModelRef } from '../../config/providers.ts';
import type { PermissionMode } from '../../config/settings.ts';
import type { ConversationState } from '../../webview/protocol.ts';
import type { PanelApprovalHandler, WindowContext } from '../common/feature.ts';
import { runWithErrorNotification, showError } from '../common/notifications.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findWorkspaceError } from '../common/workspace-folders.ts';
import { PendingApprovals } from './pending-approvals.ts';
import { ChatSession, type SessionServices } from './session.ts';
import type { ChatWindowState } from './window-state.ts';

/** This many idle conversations without a view stay loaded, with their MCP servers, so that switching back is instant. */
const MAX_IDLE_SESSIONS = 4;

/** Owns the loaded conversations of a window. They run whether or not a view subscribes to them. */
export class SessionManager implements vscode.Disposable {
  readonly #changeEmitter = new vscode.EventEmitter<void>();
  /** Fires when a session is added or removed, or its state or `approvals` may have changed. */
  readonly onDidChange: vscode.Event<void> = this.#changeEmitter.event;
  /** The requests that belong to no conversation. Every view shows them. */
  readonly approvals = new PendingApprovals(() => this.#scheduleChange());
  readonly #services: SessionServices;
  /** By conversation id, least recently opened first. */
  readonly #sessions = new Map<string, ChatSession>();
  readonly #configSubscription: vscode.Disposable;
  #models: { providers: Provider[]; defaultModel?: ModelRef } | undefined;
  #modeSetting: PermissionMode = 'default';
  #pendingChange: NodeJS.Immediate | undefined;

  /** Restores the conversations that had a run or unsent text before a reload or a crash. */
  constructor(context: WindowContext, windowState: ChatWindowState) {
    this.#services = {
      context,
      windowState,
      getModelLabel: (model) => this.#getModelLabel(model),
      getModeSetting: () => this.#modeSetting,
      listSessions: () => this.sessions,
      onSessionChange: () => this.#scheduleChange(),
    };
    const refreshConfig = (): unknown => runWithErrorNotification(() => this.#refreshConfig());
    this.#configSubscription = context.onDidChangeConfig(refreshConfig);
    refreshConfig();
    for (const id of windowState.listUnfinishedIds()) this.restoreSession(id);
  }

  get sessions(): ChatSession[] {
    return [...this.#sessions.values()];
  }

  createSession(agent?: string): ChatSession {
    const session = this.openSession(randomUUID());
    if (agent) session.agent = agent;
    return session;
  }

  findSession(conversationId: string): ChatSession | undefined {
    return this.#sessions.get(conversationId);
  }

  /** Returns the loaded session, or loads it. An id without a file is a new conversation. Throws if the file is damaged. */
  openSession(conversationId: string, isReadOnly = isWorkerConversation(conversationId)): ChatSession {
    const loadedSession = this.findSession(conversationId);
    loadedSession?.reloadIfStale();
    const session = loadedSession ?? new ChatSession(this.#services, conversationId, isReadOnly);
    this.#sessions.delete(conversationId);
    this.#sessions.set(conversationId, session);
    this.#scheduleChange();
    return session;
  }

  /** Like `openSession`, for a load that the user did not request: a damaged file must not leave the panel unusable. */
  restoreSession(conversationId: string): ChatSession {
    try {
      return this.openSession(conversationId);
    } catch (error) {
      showError(error);
      this.#services.windowState.deleteSession(conversationId);
      return this.createSession();
    }
  }

  /** Stops the conversation, and deletes it with its saved outputs. Throws if another process is running it. */
  async deleteSession(conversationId: string): Promise<void> {
    const { project } = getEditorWorkspace();
    const session = this.findSession(conversationId);
    await session?.stop();
    deleteConversation(project, conversationId);
    if (session) this.#unloadSession(session);
    this.#services.windowState.deleteSession(conversationId);
    pruneOrphanedOutputs(project);
    this.#scheduleChange();
    session?.worktree.release().catch(showError);
  }

  /** A swarm worker's request goes to the conversation that started its task. */
  readonly requestApproval: PanelApprovalHandler = (request, signal) =>
    (this.findSession(request.conversationId ?? '') ?? this).approvals.requestApproval(request, signal);

  dispose(): void {
    this.#configSubscription.dispose();
    this.#changeEmitter.dispose();
    const interruption = new TurnInterruption('interrupted', 'The editor was closed or reloaded.');
    for (const session of this.sessions) void session.close(interruption);
  }

  /** Deferred, so that a view can subscribe to a session that was just opened before idle ones are unloaded. */
  #scheduleChange(): void {
    this.#pendingChange ??= setImmediate(() => {
      this.#pendingChange = undefined;
      this.#unloadIdleSessions();
      this.#changeEmitter.fire();
    });
  }

  #unloadIdleSessions(): void {
    const idleSessions = this.sessions.filter(
      (session) =>
        !session.hasSubscribers &&
        session.status === 'done' &&
        !session.hasUnsentText &&
        session.backgroundCommands.rows.length === 0,
    );
    const cachedSessions = idleSessions.filter((session) => !session.isEmpty && !session.isReadOnly);
    for (const session of idleSessions) {
      const isCached = cachedSessions.includes(session);
      if (cachedSessions.slice(-MAX_IDLE_SESSIONS).includes(session)) continue;
      if (isCached && session.isUnread) {
        // It stays listed as unread, without its processes.
        session.closeConversation().catch(showError);
        continue;
      }
      this.#unloadSession(session);
      if (session.isEmpty) this.#services.windowState.deleteSession(session.id);
    }
  }

  #unloadSession(session: ChatSession): void {
    this.#sessions.delete(session.id);
    session.close().catch(showError);
  }

  async #refreshConfig(): Promise<void> {
    const settings = readEditorSettings();
    this.#modeSetting = settings.permissionMode;
    this.#models = {
      providers: listProviders(settings),
      defaultModel: await this.#services.context.getModelSelection(),
    };
    for (const session of this.sessions) session.publishState();
  }

  #getModelLabel(conversationModel: string | undefined): ConversationState['model'] {
    const modelRef = conversationModel ? splitModelRef(conversationModel) : this.#models?.defaultModel;
    if (!modelRef) return null;
    const { provider, model } = modelRef;
    return { provider: this.#models?.providers.find(({ id }) => id === provider)?.label ?? provider, name: model };
  }
}

const isWorkerConversation = (conversationId: string): boolean =>
  !findWorkspaceError() && existsSync(getConversationPath(getEditorWorkspace().project, conversationId, true));
