// The extension side of one chat webview (src/webview/chat), in the sidebar or in an editor tab.
import { isDeepStrictEqual } from 'node:util';
import * as vscode from 'vscode';
import type { UserInput } from '../../agent/host.ts';
import {
  type ExtensionPayload,
  type PanelState,
  type PendingApproval,
  TRANSCRIPT_PAGE_SIZE,
  type TranscriptItem,
  type WebviewMessage,
  type WindowState,
} from '../../webview/protocol.ts';
import { loadWebviewPage } from '../common/webview-html.ts';
import type { ChatSession, SessionUpdate } from './session.ts';

export interface ChatViewServices {
  extensionUri: vscode.Uri;
  getWindowState(): WindowState;
  /** Returns the requests that belong to no conversation. */
  getWindowApprovals(): PendingApproval[];
  onMessage(view: ChatView, message: WebviewMessage): void;
  /** Called with each unsent message that returns to the input box. */
  onMessageReturned(input: UserInput): void;
}

/** Shows one conversation at a time. The session keeps all state, because VS Code may dispose the webview. */
export class ChatView implements vscode.Disposable {
  readonly #services: ChatViewServices;
  /** Messages for a page that has not loaded yet. */
  readonly #pendingMessages: ExtensionPayload[] = [];
  #container: vscode.WebviewView | vscode.WebviewPanel | undefined;
  #session: ChatSession;
  #subscription: vscode.Disposable;
  /** What the page has. Undefined until the page is ready. */
  #sentState: Partial<PanelState> | undefined;

  constructor(services: ChatViewServices, session: ChatSession) {
    this.#services = services;
    this.#session = session;
    this.#subscription = session.subscribe((update) => this.#handleUpdate(update));
  }

  get session(): ChatSession {
    return this.#session;
  }

  get isVisible(): boolean {
    return this.#container?.visible ?? false;
  }

  /** Undefined for the sidebar. */
  get tab(): vscode.WebviewPanel | undefined {
    return this.#container && 'reveal' in this.#container ? this.#container : undefined;
  }

  attach(container: vscode.WebviewView | vscode.WebviewPanel): void {
    this.#container = container;
    this.#sentState = undefined;
    container.webview.onDidReceiveMessage((message: WebviewMessage) => {
      if (message.type === 'ready') this.#initializePage();
      else if (message.type === 'loadItems') this.#postItems(message.endIndex, message.conversationId);
      else this.#services.onMessage(this, message);
    });
    container.onDidDispose(() => {
      if (this.#container !== container) return;
      this.#container = undefined;
      this.#sentState = undefined;
    });
    loadWebviewPage(container.webview, this.#services.extensionUri, 'chat');
  }

  showSession(session: ChatSession): void {
    if (session === this.#session) return;
    this.#subscription.dispose();
    this.#session = session;
    this.#subscription = session.subscribe((update) => this.#handleUpdate(update));
    if (this.#sentState) this.#postSnapshot();
  }

  async focus(): Promise<void> {
    if (this.tab) this.tab.reveal();
    else await vscode.commands.executeCommand('roundhouse.chat.focus');
    this.postMessage({ type: 'focus' });
  }

  /** Sends the fields of the state whose values have changed. */
  updateState(): void {
    const sentState = this.#sentState;
    if (!sentState) return;
    const state = { ...this.#services.getWindowState(), ...this.#session.state };
    if (!state.isReadOnly) {
      state.approvals = [...state.approvals, ...this.#services.getWindowApprovals()].sort((a, b) => a.id - b.id);
    }
    const changedEntries = Object.entries(state).filter(
      ([name, value]) => !isDeepStrictEqual(sentState[name as keyof PanelState], value),
    );
    this.#sentState = state;
    if (changedEntries.length > 0) this.postMessage({ type: 'state', state: Object.fromEntries(changedEntries) });
  }

  /** Buffers `payload` until the page is ready. */
  postMessage(payload: ExtensionPayload): void {
    if (this.#sentState) void this.#container?.webview.postMessage({ ...payload, conversationId: this.#session.id });
    else this.#pendingMessages.push(payload);
  }

  dispose(): void {
    this.#subscription.dispose();
  }

  #handleUpdate(update: SessionUpdate): void {
    // The page gets a snapshot when it is ready.
    if (!this.#sentState) return;
    if (update.type === 'patches') this.postMessage(update);
    else if (update.type === 'state') this.updateState();
    else if (update.type === 'draft') this.#postReturnedMessages();
    else this.postMessage({ type: 'transcript', ...this.#getItemsBefore(this.#session.transcript.items.length) });
  }

  #initializePage(): void {
    // The snapshot supersedes the pending patches.
    this.#sentState = undefined;
    this.#session.flushPatches();
    this.#postSnapshot();
    for (const payload of this.#pendingMessages.splice(0)) this.postMessage(payload);
  }

  #postSnapshot(): void {
    const { transcript, draft } = this.#session;
    this.#sentState = {};
    this.postMessage({ type: 'transcript', ...this.#getItemsBefore(transcript.items.length), draft });
    this.updateState();
    this.#postReturnedMessages();
  }

  #postItems(endIndex: number, conversationId = this.#session.id): void {
    if (conversationId !== this.#session.id) return;
    this.#session.flushPatches();
    this.postMessage({ type: 'items', ...this.#getItemsBefore(endIndex) });
  }

  #getItemsBefore(endIndex: number): { startIndex: number; items: TranscriptItem[] } {
    const startIndex = Math.max(0, endIndex - TRANSCRIPT_PAGE_SIZE);
    return { startIndex, items: this.#session.transcript.items.slice(startIndex, endIndex) };
  }

  /** The page prepends each message, so the newest goes first. */
  #postReturnedMessages(): void {
    for (const input of this.#session.drainReturnedMessages().toReversed()) {
      this.postMessage({ type: 'draft', text: input.text, images: input.images ?? [] });
      this.#services.onMessageReturned(input);
    }
  }
}
