// The stored format of a conversation: a JSON Lines file with one header, then one record per line. These types are
// independent of the in-memory ones, so that renaming an in-memory field cannot change what is stored.
import type { MessageParam } from '@anthropic-ai/sdk/resources/messages';
import type { AgentEvent, MemoryEntryLabel, RunResult, ToolCallStatus, UserInput } from './host.ts';

export const CONVERSATION_FORMAT_VERSION = 1;
/** In format version 1, an error result that starts with this text is a denial unless `isDenied` is present. */
const IMPLICIT_DENIAL_PREFIX = 'Refused: ';

export interface StoredHeader {
  version: number;
  title: string;
  agent: string;
}

type StoredMessage = { role: 'user' | 'assistant'; content: Exclude<MessageParam['content'], string> };

/** A change to the messages that the model is sent. Messages are in the Anthropic Messages format. */
export type StoredHistoryChange =
  | { type: 'append'; message: StoredMessage }
  | { type: 'rewrite'; messages: StoredMessage[] }
  /** Replaces a range of old steps. Unlike `rewrite`, it does not repeat the rest, so the file grows linearly. */
  | { type: 'clear'; startIndex: number; endIndex: number; messages: StoredMessage[] }
  /** A hash of the system prompt and tool declarations that apply from this record on. */
  | { type: 'prefix'; hash: string };

export type StoredRecord = StoredHistoryChange | { type: 'event'; event: StoredEvent };

interface StoredUserInput {
  text: string;
  files?: { path: string; text?: string; startLine?: number; endLine?: number }[];
  images?: { mediaType: string; base64: string }[];
}

interface StoredAttempt {
  model: string;
  outcome: 'planned' | 'escalated' | 'passed' | 'failed' | 'unverified';
  costUsd: number | null;
}

interface StoredRunResult {
  costUsd: number | null;
  usage: {
    input_tokens: number;
    output_tokens: number;
    cache_read_input_tokens: number;
    cache_creation_input_tokens: number;
  };
  status: 'completed' | 'failed' | 'cancelled' | 'limit';
  result: string;
  code?: string;
  conversationId: string;
  model?: string;
  verification?: {
    status: 'passed' | 'failed' | 'none';
    command?: string;
    failedBefore?: true;
    changedTests?: string[];
    failedCommand?: string;
    suggestedCommand?: string;
  };
  attempts?: StoredAttempt[];
}

type StoredToolEnd = {
  type: 'tool_end';
  callId: string;
  text: string;
  isError: boolean;
  isDenied?: boolean;
  isStopped?: true;
  diff?: string;
  hints?: string[];
};

type StoredMemoryLabel = { namespace: string; key: string; isPinned?: true; isStale?: true };

export type StoredEvent =
  | { type: 'user'; input: StoredUserInput; isFollowUp?: true; isCommand?: true }
  | { type: 'text' | 'thinking'; text: string }
  | { type: 'tool_start'; callId: string; name: string; input: unknown; summary: string }
  | StoredToolEnd
  | { type: 'discard'; textLength: number; thinkingLength?: number }
  | { type: 'todos'; todos: { content: string; status: 'pending' | 'in_progress' | 'completed' }[] }
  | { type: 'model'; model: string }
  | { type: 'usage'; model: string; costUsd: number | null; contextTokens: number; contextWindow: number }
  | {
      type: 'notice';
      level: 'info' | 'warning';
      text: string;
      isDelay?: true;
      handoff?: { attempt: StoredAttempt; nextModel: string; notes: string[] };
    }
  | { type: 'rewind'; messageIndex: number }
  | { type: 'memory_recalled'; entries: StoredMemoryLabel[]; indexedCount: number }
  | { type: 'memory_stored'; entry: StoredMemoryLabel; storedAt: number; similarEntries: StoredMemoryLabel[] }
  | { type: 'memory_import_offer'; fileCount: number }
  | { type: 'change_log'; logId: string }
  | { type: 'checkpoint'; root: string; before: string }
  | { type: 'changes'; root: string; before: string; after: string }
  | { type: 'done'; outcome: StoredRunResult };

function toStoredUserInput({ text, files, images }: UserInput): StoredUserInput {
  return {
    text,
    files: files?.map(({ path, text, startLine, endLine }) => ({ path, text, startLine, endLine })),
    images: images?.map(({ mediaType, base64 }) => ({ mediaType, base64 })),
  };
}

function toStoredMemoryLabel({ namespace, key, isPinned, isStale }: MemoryEntryLabel): StoredMemoryLabel {
  return { namespace, key, isPinned, isStale };
}

function toStoredRunResult(runResult: RunResult): StoredRunResult {
  const { costUsd, usage, status, result, code, conversationId, model, verification, attempts } = runResult;
  return { costUsd, usage, status, result, code, conversationId, model, verification, attempts };
}

function getStoredStatus({ text, isError, isDenied, isStopped }: StoredToolEnd): ToolCallStatus {
  if (isStopped) return 'stopped';
  if (!isError) return 'success';
  return (isDenied ?? text.startsWith(IMPLICIT_DENIAL_PREFIX)) ? 'denied' : 'error';
}

/** Writes `isDenied` only if the record would otherwise be read back with a different status. */
function toStoredToolEnd(callId: string, text: string, status: ToolCallStatus): StoredToolEnd {
  const stored: StoredToolEnd = { type: 'tool_end', callId, text, isError: status !== 'success' };
  if (status === 'stopped') return { ...stored, isStopped: true };
  return getStoredStatus(stored) === status ? stored : { ...stored, isDenied: status === 'denied' };
}

/** Live tool output is not stored, because `tool_end` has the result. */
export function toStoredEvent(event: Exclude<AgentEvent, { type: 'tool_output' }>): StoredEvent {
  switch (event.type) {
    case 'user':
      return {
        type: 'user',
        input: toStoredUserInput(event.input),
        isFollowUp: event.isFollowUp,
        isCommand: event.isCommand,
      };
    case 'text':
    case 'thinking':
      return { type: event.type, text: event.text };
    case 'discard':
      return { type: 'discard', textLength: event.textLength, thinkingLength: event.thinkingLength };
    case 'tool_start':
      return { type: 'tool_start', callId: event.callId, name: event.name, input: event.input, summary: event.summary };
    case 'tool_end':
      return { ...toStoredToolEnd(event.callId, event.text, event.status), diff: event.diff, hints: event.hints };
    case 'todos':
      return { type: 'todos', todos: event.todos.map(({ content, status }) => ({ content, status })) };
    case 'model':
      return { type: 'model', model: event.model };
    case 'usage': {
      const { model, costUsd, contextTokens, contextWindow } = event;
      return { type: 'usage', model, costUsd, contextTokens, contextWindow };
    }
    case 'notice':
      return { type: 'notice', level: event.level, text: event.text, isDelay: event.isDelay, handoff: event.handoff };
    case 'rewind':
      return { type: 'rewind', messageIndex: event.messageIndex };
    case 'memory_recalled':
      return { type: event.type, entries: event.entries.map(toStoredMemoryLabel), indexedCount: event.indexedCount };
    case 'memory_stored': {
      const similarEntries = event.similarEntries.map(toStoredMemoryLabel);
      return { type: event.type, entry: toStoredMemoryLabel(event.entry), storedAt: event.storedAt, similarEntries };
    }
    case 'memory_import_offer':
      return { type: event.type, fileCount: event.fileCount };
    case 'change_log':
      return { type: 'change_log', logId: event.logId };
    case 'checkpoint':
      return { type: 'checkpoint', root: event.root, before: event.before };
    case 'changes':
      return { type: 'changes', root: event.root, before: event.before, after: event.after };
    case 'done':
      return { type: 'done', outcome: toStoredRunResult(event.outcome) };
  }
}

/** Only `tool_end` differs from its in-memory type. The compiler checks that the other events are assignable. */
export function fromStoredEvent(event: StoredEvent): AgentEvent {
  if (event.type !== 'tool_end') return event;
  const { callId, text, diff, hints } = event;
  return {
    type: 'tool_end',
    callId,
    text,
    status: getStoredStatus(event),
    ...(diff && { diff }),
    ...(hints && { hints }),
  };
}
