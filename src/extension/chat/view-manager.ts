// Assigns conversations to the sidebar and to editor tabs, and tracks which one is in front.
import * as vscode from 'vscode';
import { truncateLine } from '../../util/text.ts';
import { setActiveModel } from '../common/active-model.ts';
import type { TranscriptRequest } from '../common/feature.ts';
import { escapeMarkdownLinks } from '../common/notifications.ts';
import { updatePanelModes } from '../common/panel-mode.ts';
import { CONVERSATION_TAB_TYPE, type StoredTabState } from '../common/stored-state.ts';
import { getTabIconUri } from '../common/webview-html.ts';
import { ChatView, type ChatViewServices } from './chat-view.ts';
import type { ChatSession } from './session.ts';
import type { SessionManager } from './session-manager.ts';
import type { ChatWindowState } from './window-state.ts';

const MAX_TAB_TITLE_LENGTH = 30;
const TAB_STATUS_MARKS = { working: '● ', waiting: '⚠ ', done: '' };

/** A conversation is in at most one view, so its input box exists once. */
export class ViewManager implements vscode.Disposable {
  readonly sidebar: ChatView;
  readonly #services: ChatViewServices;
  readonly #sessions: SessionManager;
  readonly #windowState: ChatWindowState;
  readonly #tabs = new Set<ChatView>();
  readonly #subscription: vscode.Disposable;
  #sidebarContainer: vscode.WebviewView | undefined;
  #active: ChatView;
  /** The conversations that were waiting at the last refresh, and undefined if the window's own requests were. */
  #waitingSessions = new Set<ChatSession | undefined>();

  constructor(services: ChatViewServices, sessions: SessionManager, windowState: ChatWindowState) {
    this.#services = services;
    this.#sessions = sessions;
    this.#windowState = windowState;
    this.sidebar = new ChatView(services, sessions.restoreSession(windowState.sidebarConversationId));
    this.#active = this.sidebar;
    this.#subscription = sessions.onDidChange(() => this.refreshViews());
  }

  /** The view that the user used last, which commands and the status bar act on. It is never read-only. */
  get active(): ChatView {
    return this.#active;
  }

  set active(view: ChatView) {
    if (view.session.isReadOnly || view === this.#active) return;
    this.#active = view;
    this.refreshViews();
  }

  attachSidebar(container: vscode.WebviewView): void {
    this.#sidebarContainer = container;
    container.onDidChangeVisibility(() => this.refreshViews());
    container.onDidDispose(() => {
      if (this.#sidebarContainer === container) this.#sidebarContainer = undefined;
    });
    this.sidebar.attach(container);
    this.refreshViews();
  }

  /** Focuses the view that shows `session`. If there is none, `preferredView` switches to it. */
  async revealSession(session: ChatSession, preferredView: ChatView = this.sidebar): Promise<void> {
    const view = this.#findView(session) ?? preferredView;
    view.showSession(session);
    await view.focus();
    this.active = view;
    this.refreshViews();
  }

  /** If the sidebar shows `session`, it gets a new conversation. */
  async openTab(session: ChatSession, title?: string): Promise<void> {
    if (this.sidebar.session === session) this.sidebar.showSession(this.#sessions.createSession(session.agent));
    const options = { retainContextWhenHidden: true, enableFindWidget: true };
    const createPanel = (): vscode.WebviewPanel =>
      vscode.window.createWebviewPanel(
        CONVERSATION_TAB_TYPE,
        title ?? session.title,
        vscode.ViewColumn.Active,
        options,
      );
    await this.revealSession(session, this.#findView(session) ?? this.#attachTab(createPanel(), session));
  }

  showTranscript({ conversationId, title }: TranscriptRequest): Promise<void> {
    const session = this.#sessions.openSession(conversationId, true);
    return this.openTab(session, truncateLine(title, MAX_TAB_TITLE_LENGTH));
  }

  /** VS Code restores a background tab only when it is revealed. By then the conversation may be in another view. */
  restoreTab(panel: vscode.WebviewPanel, state: StoredTabState | undefined): void {
    const conversationId = state?.conversationId;
    const session = conversationId ? this.#sessions.restoreSession(conversationId) : this.#sessions.createSession();
    this.closeSession(session);
    const view = this.#attachTab(panel, session);
    if (panel.active) this.active = view;
    this.refreshViews();
  }

  /** Closes the tab that shows `session`, or starts a new conversation in the sidebar. */
  closeSession(session: ChatSession): void {
    const view = this.#findView(session);
    if (view?.tab) view.tab.dispose();
    else view?.showSession(this.#sessions.createSession(session.agent));
  }

  /** Updates everything that depends on more than one conversation. */
  refreshViews(): void {
    const views = [this.sidebar, ...this.#tabs];
    if (!this.#active.isVisible) {
      this.#active = views.find((view) => view.isVisible && !view.session.isReadOnly) ?? this.#active;
    }
    for (const { session, isVisible } of views) if (isVisible) session.isUnread = false;
    for (const view of views) view.updateState();
    for (const { tab, session } of this.#tabs) {
      if (!tab || session.isReadOnly) continue;
      tab.title = TAB_STATUS_MARKS[session.status] + truncateLine(session.title, MAX_TAB_TITLE_LENGTH);
    }
    if (this.#windowState.sidebarConversationId !== this.sidebar.session.id) {
      this.#windowState.sidebarConversationId = this.sidebar.session.id;
    }
    const { id: activeId, mode: activeMode, model } = this.#active.session;
    const modes = Object.fromEntries(this.#sessions.sessions.map(({ id, mode }) => [id, mode]));
    setActiveModel(model);
    updatePanelModes({ activeId, activeMode, modes });
    this.#announceApprovals();
  }

  dispose(): void {
    this.#subscription.dispose();
  }

  #findView(session: ChatSession): ChatView | undefined {
    return [this.sidebar, ...this.#tabs].find((view) => view.session === session);
  }

  #attachTab(panel: vscode.WebviewPanel, session: ChatSession): ChatView {
    const view = new ChatView(this.#services, session);
    this.#tabs.add(view);
    panel.iconPath = getTabIconUri(this.#services.extensionUri);
    view.attach(panel);
    panel.onDidChangeViewState(() => {
      if (panel.active) this.active = view;
      this.refreshViews();
    });
    panel.onDidDispose(() => {
      this.#tabs.delete(view);
      if (this.#active === view) this.#active = this.sidebar;
      view.dispose();
    });
    return view;
  }

  /** Sets the badge, and shows a notification for each conversation that has started to wait out of sight. */
  #announceApprovals(): void {
    const { sessions, approvals } = this.#sessions;
    const waitingSessions: (ChatSession | undefined)[] = sessions.filter(({ status }) => status === 'waiting');
    if (approvals.requests.length > 0) waitingSessions.push(undefined);
    for (const session of waitingSessions.filter((waiting) => !this.#waitingSessions.has(waiting))) {
      const view = session ? this.#findView(session) : this.#active;
      if (!view?.isVisible) void this.#notifyUser(session);
    }
    this.#waitingSessions = new Set(waitingSessions);
    const value = waitingSessions.length;
    // VS Code keeps showing a badge that is set to undefined, but hides one whose value is 0.
    if (this.#sidebarContainer) this.#sidebarContainer.badge = { value, tooltip: value > 0 ? 'Waiting for you' : '' };
  }

  /** The notification takes no focus. */
  async #notifyUser(session: ChatSession | undefined): Promise<void> {
    const subject = session ? `"${escapeMarkdownLinks(session.title)}"` : 'Roundhouse';
    if (!(await vscode.window.showWarningMessage(`${subject} is waiting for your approval.`, 'Show'))) return;
    await this.revealSession(session ? this.#sessions.restoreSession(session.id) : this.#active.session);
  }
}
