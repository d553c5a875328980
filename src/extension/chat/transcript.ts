// Converts agent events to the transcript items that the webview renders, and tracks their changes as patches.

import type { AgentEvent, RunResult, UserInput } from '../../agent/host.ts';
import { STORE_MEMORY_TOOL } from '../../agent/memory-capture.ts';
import { ROUNDHOUSE_TOOL_PREFIX } from '../../agent/tools/tool-metadata.ts';
import type { NoticeItem, TextItem, ToolItem, TranscriptItem, TranscriptPatch } from '../../webview/protocol.ts';
import { createRemediation, listTurnRemediations } from '../common/remediations.ts';
import type { StoredMemoryWrite } from '../common/stored-state.ts';
import { createMemoryItem } from './memory-items.ts';
import { appendToolOutput, completeToolItem, createToolItem } from './tool-items.ts';

const CONTINUE_BUTTON = createRemediation('continue');

export const INTERRUPTED_NOTICE: NoticeItem = {
  kind: 'notice',
  level: 'warning',
  text: 'This turn was interrupted before it ended.',
  remediations: [CONTINUE_BUTTON],
};

export class ChatTranscript {
  readonly items: TranscriptItem[] = [];
  /** By item index: the length of the text that the webview has, if text was only appended, or else 'replace'. */
  readonly #pendingChanges = new Map<number, number | 'replace'>();
  /** The item index of each unfinished tool call, by call id. */
  readonly #activeToolIndexes = new Map<string, number>();
  readonly #onChange: () => void;
  #messageCount = 0;
  /** The id of the latest call that stores a memory entry. */
  #storeCallId = '';

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  applyEvent(event: AgentEvent): void {
    switch (event.type) {
      case 'user':
        this.addItem(createUserItem(event.input, this.#messageCount++));
        break;
      case 'text':
      case 'thinking':
        this.#appendText({ kind: event.type, text: event.text });
        break;
      case 'discard':
        this.#discardText('text', event.textLength);
        this.#discardText('thinking', event.thinkingLength ?? 0);
        break;
      case 'tool_start':
        this.#activeToolIndexes.set(event.callId, this.addItem(createToolItem(event)));
        if (event.name === ROUNDHOUSE_TOOL_PREFIX + STORE_MEMORY_TOOL) this.#storeCallId = event.callId;
        break;
      case 'tool_output':
        this.#updateToolItem(event.callId, (item) => appendToolOutput(item, event.text));
        break;
      case 'tool_end':
        this.#updateToolItem(event.callId, (item) => completeToolItem(item, event));
        // `endTurn` decides whether the user stopped it.
        if (event.status !== 'stopped') this.#activeToolIndexes.delete(event.callId);
        break;
      case 'notice':
        if (event.handoff) this.addItem({ kind: 'handoff', ...event.handoff });
        // The activity row shows a delay while it lasts.
        else if (!event.isDelay) this.addItem({ kind: 'notice', level: event.level, text: event.text });
        break;
      case 'memory_stored':
        // It replaces the card of its tool call. /remember has none.
        this.setItem(this.#activeToolIndexes.get(this.#storeCallId) ?? this.items.length, createMemoryItem(event));
        this.#activeToolIndexes.delete(this.#storeCallId);
        break;
      case 'memory_recalled':
      case 'memory_import_offer':
        this.addItem(createMemoryItem(event));
        break;
      case 'done': {
        const { verification, attempts = [] } = event.outcome;
        if (verification || attempts.length > 0) {
          this.addItem({ kind: 'verification', verification: verification ?? { status: 'none' }, attempts });
        }
        const { status, code } = event.outcome;
        this.endTurn(createRunResultNotice(event.outcome), status === 'cancelled' && code ? 'interrupted' : 'stopped');
      }
    }
  }

  /** Returns the index of `item`. */
  addItem(item: TranscriptItem): number {
    this.setItem(this.items.length, item);
    return this.items.length - 1;
  }

  setItem(index: number, item: TranscriptItem): void {
    this.items[index] = item;
    this.#pendingChanges.set(index, 'replace');
    this.#onChange();
  }

  /** Returns the item index of a user message, or -1 if an edit has removed it. */
  findMessage(messageIndex: number): number {
    return this.items.findLastIndex((item) => item.kind === 'user' && item.messageIndex === messageIndex);
  }

  /** Removes and returns the items from `startIndex`. No patch describes this, so it is only for replayed events. */
  removeItems(startIndex: number): TranscriptItem[] {
    for (const index of this.#pendingChanges.keys()) if (index >= startIndex) this.#pendingChanges.delete(index);
    return this.items.splice(startIndex);
  }

  markMemoryWritesUndone(writes: StoredMemoryWrite[] = []): void {
    for (const [index, item] of this.items.entries()) {
      if (item.kind !== 'storedMemory') continue;
      const isUndone = writes.some(
        ({ namespace, key, storedAt }) =>
          storedAt === item.storedAt && key === item.entry.key && namespace === item.entry.namespace,
      );
      if (isUndone) this.setItem(index, { ...item, isUndone });
    }
  }

  setToolStatus(callId: string, status: ToolItem['status']): void {
    this.#updateToolItem(callId, (item) => ({ ...item, status }));
  }

  /** Gives `status` to the unfinished tool calls, and appends `notice`. */
  endTurn(notice: NoticeItem | undefined, status: 'stopped' | 'interrupted'): void {
    for (const callId of this.#activeToolIndexes.keys()) this.setToolStatus(callId, status);
    this.#activeToolIndexes.clear();
    if (notice) this.addItem(notice);
  }

  /** Returns the changes since the previous call, as at most one patch per item. */
  drainPatches(): TranscriptPatch[] {
    const patches = [...this.#pendingChanges].map(([index, sentLength]): TranscriptPatch => {
      const item = this.items[index] as TranscriptItem;
      return sentLength === 'replace' ? { index, item } : { index, append: (item as TextItem).text.slice(sentLength) };
    });
    this.#pendingChanges.clear();
    return patches;
  }

  #appendText(delta: TextItem): void {
    const lastIndex = this.items.length - 1;
    const lastItem = this.items[lastIndex];
    if (lastItem?.kind !== delta.kind) {
      if (delta.text.trim()) this.addItem(delta);
      return;
    }
    if (!this.#pendingChanges.has(lastIndex)) this.#pendingChanges.set(lastIndex, lastItem.text.length);
    lastItem.text += delta.text;
    this.#onChange();
  }

  /** Removes the last `length` characters of `kind`, which other items of the response can split into several items. */
  #discardText(kind: TextItem['kind'], length: number): void {
    let remainingLength = length;
    for (let index = this.items.length - 1; remainingLength > 0; index--) {
      const item = this.items[index];
      if (item?.kind !== 'text' && item?.kind !== 'thinking' && item?.kind !== 'notice') return;
      if (item.kind !== kind || item.text === '') continue;
      this.setItem(index, { kind, text: item.text.slice(0, -remainingLength) });
      remainingLength -= item.text.length;
    }
  }

  #updateToolItem(callId: string, updateItem: (item: ToolItem) => ToolItem): void {
    const index = this.#activeToolIndexes.get(callId);
    if (index !== undefined) this.setItem(index, updateItem(this.items[index] as ToolItem));
  }
}

function createUserItem({ text, files = [], images = [] }: UserInput, messageIndex: number): TranscriptItem {
  return {
    kind: 'user',
    messageIndex,
    text,
    files: files.map(({ path, startLine, endLine }) => ({ path, startLine, endLine })),
    images,
  };
}

/** Explains a turn that did not complete, with remediation buttons. Returns undefined for a completed turn. */
function createRunResultNotice({ status, result, code = '' }: RunResult): NoticeItem | undefined {
  if (status === 'completed') return undefined;
  if (code === 'moved_to_worktree') {
    return { kind: 'notice', level: 'info', text: 'Moved to a worktree. Your files change only when you accept.' };
  }
  if (code === 'interrupted') return INTERRUPTED_NOTICE;
  if (status === 'cancelled')
    return { kind: 'notice', level: 'info', text: 'Stopped.', remediations: [CONTINUE_BUTTON] };
  const isLimit = status === 'limit';
  const remediations = listTurnRemediations(code, isLimit);
  // The card of the last check already shows its output.
  const text = code === 'verify_failed' ? 'The task is not done: the verify command still fails.' : result;
  return { kind: 'notice', level: isLimit ? 'warning' : 'error', text, remediations };
}
