import { appendFileSync, existsSync, statSync, truncateSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../config/project.ts';
import { tryAcquireFileLock } from '../db/file-lock.ts';
import { getErrorCode, RoundhouseError } from '../util/errors.ts';
import { writePrivateFile } from '../util/files.ts';
import { createPrivateDirectory } from '../util/paths.ts';
import { toStorageError } from '../util/storage-errors.ts';
import {
  CONVERSATION_FORMAT_VERSION,
  fromStoredEvent,
  type StoredEvent,
  type StoredHeader,
  type StoredRecord,
  toStoredEvent,
} from './conversation-format.ts';
import { findConversationModel } from './conversation-model.ts';
import { createConversationBusyError, findConversation, readRecords } from './conversation-store.ts';
import { History } from './history.ts';
import type { AgentEvent, Todo, UserInput } from './host.ts';
import { createReminderBlock, createTextBlock } from './messages.ts';

const STREAM_FLUSH_CHARACTERS = 1000;

const isUserRecord = (
  record: StoredRecord,
): record is { type: 'event'; event: Extract<StoredEvent, { type: 'user' }> } =>
  record.type === 'event' && record.event.type === 'user';

/**
 * Appends a conversation's events and history changes to its file, which is locked for one turn at a time.
 * Each change is written before it takes effect.
 */
export class ConversationJournal {
  history = new History();
  todos: Todo[] = [];
  /** The conversation's `PROVIDER:MODEL`. */
  model: string | undefined;
  /** The text of user messages that a cancellation, error or crash kept out of the history. */
  undeliveredMessages: string[] = [];
  readonly #project: Project;
  readonly file: string;
  /** The file's size after this process last read or wrote it. */
  #knownSize = -1;
  /** Consecutive text or thinking deltas, merged into one record. */
  #bufferedDelta: Extract<AgentEvent, { type: 'text' | 'thinking' }> | undefined;
  #releaseLock: (() => void) | undefined;

  constructor(project: Project, file: string) {
    this.#project = project;
    this.file = file;
  }

  /** Locks the file, creating it if necessary. Returns true if it was reloaded, as after another process's turn. */
  open(header: Omit<StoredHeader, 'version'>): boolean {
    try {
      createPrivateDirectory(ensureProjectDataPath(this.#project, path.basename(path.dirname(this.file))));
      this.#releaseLock = tryAcquireFileLock(`${this.file}.lock`);
      if (!this.#releaseLock) throw createConversationBusyError();
      return this.#loadIfChanged(header);
    } catch (error) {
      this.close();
      throw toStorageError(error, this.file);
    }
  }

  /** Does nothing while the journal is closed. */
  recordEvent(event: AgentEvent): void {
    if (!this.#releaseLock || event.type === 'tool_output') return;
    if (event.type !== 'text' && event.type !== 'thinking') {
      this.#writeRecords({ type: 'event', event: toStoredEvent(event) });
      return;
    }
    if (this.#bufferedDelta?.type !== event.type) this.#writeRecords();
    const text = (this.#bufferedDelta?.text ?? '') + event.text;
    this.#bufferedDelta = { type: event.type, text };
    if (text.length > STREAM_FLUSH_CHARACTERS) this.#writeRecords();
  }

  /**
   * Returns the history and the to-do list to their state before the user message at `messageIndex`, and returns that
   * message. The journal must be open. The later records stay in the file, for their cost and their change logs.
   */
  rewindTo(messageIndex: number, reminder?: string): UserInput {
    const { records } = readRecords(this.file);
    const target = records.filter(isUserRecord)[messageIndex];
    if (!target) throw new RoundhouseError('not_found', `The conversation has no message at index ${messageIndex}.`);
    const earlierRecords = records.slice(0, records.indexOf(target));
    // The earlier state is replayed into a journal that is never opened, and so writes nothing.
    const earlier = new ConversationJournal(this.#project, this.file);
    for (const record of earlierRecords) earlier.#applyRecord(record);
    const history = new History(earlierRecords.filter((record) => record.type !== 'event'));
    history.appendMessage('user', earlier.undeliveredMessages.map(createTextBlock));
    if (reminder) history.appendMessage('user', [createReminderBlock(reminder)]);
    this.history.replaceMessages(history.messages);
    this.recordEvent({ type: 'rewind', messageIndex });
    this.recordEvent({ type: 'todos', todos: earlier.todos });
    return target.event.input;
  }

  close(): void {
    this.#releaseLock?.();
    this.#releaseLock = undefined;
  }

  #loadIfChanged({ title, agent }: Omit<StoredHeader, 'version'>): boolean {
    if (!existsSync(this.file)) {
      const header: StoredHeader = { version: CONVERSATION_FORMAT_VERSION, title, agent };
      writePrivateFile(this.file, `${JSON.stringify(header)}\n`);
    }
    if (statSync(this.file).size === this.#knownSize) return false;
    const { records, byteLength } = readRecords(this.file);
    truncateSync(this.file, byteLength);
    this.#knownSize = byteLength;
    this.undeliveredMessages = [];
    for (const record of records) this.#applyRecord(record);
    this.model = findConversationModel(
      records.flatMap((record) => (record.type === 'event' ? fromStoredEvent(record.event) : [])),
    );
    const changes = records.filter((record) => record.type !== 'event');
    this.history = new History(changes, (change) => this.#writeRecords(change));
    return true;
  }

  #applyRecord(record: StoredRecord): void {
    if (record.type === 'append') this.undeliveredMessages = [];
    if (record.type !== 'event') return;
    const { event } = record;
    if (event.type === 'rewind') this.undeliveredMessages = [];
    if (event.type === 'model') this.model = event.model;
    if (event.type === 'todos') this.todos = event.todos;
    if (event.type === 'user' && !event.isCommand && event.input.text.trim())
      this.undeliveredMessages.push(event.input.text);
  }

  /** Writes the buffered delta, then `records`. */
  #writeRecords(...records: StoredRecord[]): void {
    if (this.#bufferedDelta) records.unshift({ type: 'event', event: toStoredEvent(this.#bufferedDelta) });
    this.#bufferedDelta = undefined;
    if (records.length === 0) return;
    const lines = Buffer.from(records.map((record) => `${JSON.stringify(record)}\n`).join(''));
    try {
      appendFileSync(this.file, lines);
    } catch (error) {
      // A full disk can leave a partial line, which would corrupt the next record.
      truncateSync(this.file, this.#knownSize);
      if (getErrorCode(error) !== 'ENOSPC') throw toStorageError(error, this.file);
      const remediation = 'Earlier steps are saved: free some space, then continue the conversation.';
      throw new RoundhouseError('store_full', `The disk that holds ${this.file} is full. ${remediation}`);
    }
    this.#knownSize += lines.length;
    for (const record of records) this.#applyRecord(record);
  }
}

/** Between turns, stores a `notice` for the user and a `reminder` for the model. */
export function appendConversationNote(project: Project, id: string, note: { notice: string; reminder: string }): void {
  const { file, ...header } = findConversation(project, id);
  const journal = new ConversationJournal(project, file);
  journal.open(header);
  try {
    const { history, undeliveredMessages } = journal;
    journal.recordEvent({ type: 'notice', level: 'info', text: note.notice });
    // After a crash, the next turn must append the missing results and messages first.
    const needsRepair = undeliveredMessages.length > 0 || history.getUnansweredToolCalls().length > 0;
    if (!needsRepair) history.appendMessage('user', [createReminderBlock(note.reminder)]);
  } finally {
    journal.close();
  }
}
