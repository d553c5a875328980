import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type * as vscode from 'vscode';
import type { PermissionMode } from '../../config/settings.ts';
import { createModeChoice } from '../common/panel-mode.ts';
import {
  readWorkspaceState,
  type StoredChatState,
  type StoredModeChoice,
  type StoredSession,
  writeWorkspaceState,
} from '../common/stored-state.ts';

/** Beyond this count, the oldest entries without unsent text are dropped. */
const MAX_STORED_SESSIONS = 200;

const hasUnsentText = ({ draft, queued }: StoredSession): boolean => Boolean(draft || queued?.length);

/** The chat state that survives a reload. It is read once, so another window on the same workspace cannot change it. */
export class ChatWindowState {
  readonly #extension: vscode.ExtensionContext;
  readonly #sessions: Map<string, StoredSession>;
  #sidebarConversationId: string;
  #defaultMode: StoredModeChoice | undefined;

  constructor(extension: vscode.ExtensionContext) {
    const {
      conversationId = randomUUID(),
      agent,
      queued,
      mode,
      sessions,
    } = readWorkspaceState(extension, 'chat.v1') ?? {};
    this.#extension = extension;
    this.#sidebarConversationId = conversationId;
    this.#defaultMode = mode;
    this.#sessions = new Map(Object.entries(sessions ?? { [conversationId]: { agent, queued, mode } }));
  }

  get sidebarConversationId(): string {
    return this.#sidebarConversationId;
  }

  set sidebarConversationId(conversationId: string) {
    this.#sidebarConversationId = conversationId;
    this.#writeState();
  }

  /** The mode of a conversation that has none stored. */
  get defaultMode(): StoredModeChoice | undefined {
    return this.#defaultMode;
  }

  setDefaultMode(mode: PermissionMode): void {
    this.#defaultMode = createModeChoice(mode);
    this.#writeState();
  }

  /** Lists the conversations that had a run or unsent text when the window closed. */
  listUnfinishedIds(): string[] {
    return [...this.#sessions].filter(([, session]) => session.isRunning || hasUnsentText(session)).map(([id]) => id);
  }

  getSession(conversationId: string): StoredSession | undefined {
    return this.#sessions.get(conversationId);
  }

  saveSession(conversationId: string, session: StoredSession): void {
    if (isDeepStrictEqual(session, this.#sessions.get(conversationId))) return;
    this.#sessions.delete(conversationId);
    this.#sessions.set(conversationId, session);
    for (const [id, stored] of this.#sessions) {
      if (this.#sessions.size <= MAX_STORED_SESSIONS) break;
      if (!hasUnsentText(stored)) this.#sessions.delete(id);
    }
    this.#writeState();
  }

  deleteSession(conversationId: string): void {
    if (this.#sessions.delete(conversationId)) this.#writeState();
  }

  #writeState(): void {
    const state: StoredChatState = {
      conversationId: this.#sidebarConversationId,
      mode: this.#defaultMode,
      sessions: Object.fromEntries(this.#sessions),
    };
    void writeWorkspaceState(this.#extension, 'chat.v1', state);
  }
}
