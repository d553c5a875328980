// Stores memory entries from a conversation: the instruction to the model, the report of each write, and /remember.

import { hash } from 'node:crypto';
import { createUsageError } from '../util/errors.ts';
import { takeHead } from '../util/text.ts';
import type { AgentEvent, AgentEventListener, MemoryAddress } from './host.ts';
import type { RoundhouseClient } from './mcp/roundhouse-client.ts';

export const STORE_MEMORY_TOOL = 'memory_store';

export const CAPTURE_GUIDELINE = `Use ${STORE_MEMORY_TOOL} for what the next conversation would otherwise have to find out again: a command that finally worked, a correction from the user, a decision and its reason. Call it beside another call, not in a step of its own. Pin only what every task needs.`;

const KEY_WORD_COUNT = 5;
const MAX_KEY_PREFIX_LENGTH = 60;

interface StoreResult extends MemoryAddress {
  timestamp: string;
  pinned?: true;
  nearDuplicates?: MemoryAddress[];
}

export function createStoredEvent({ namespace, key, timestamp, pinned, nearDuplicates }: StoreResult): AgentEvent {
  const entry = { namespace, key, isPinned: pinned };
  return { type: 'memory_stored', entry, storedAt: Date.parse(timestamp), similarEntries: nearDuplicates ?? [] };
}

/** Stores `text` as a pinned entry. The key ends with a hash of it, so that a note never replaces a different one. */
export async function rememberText(text: string, client: RoundhouseClient, emit: AgentEventListener): Promise<string> {
  if (!text) throw createUsageError('Give the text to remember, such as: /remember Run the tests with "make check".');
  const words = text.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? ['note'];
  const prefix = takeHead(words.slice(0, KEY_WORD_COUNT).join('-'), MAX_KEY_PREFIX_LENGTH);
  const key = `${prefix}-${hash('sha256', text).slice(0, 6)}`;
  emit(createStoredEvent(await client.callTool(STORE_MEMORY_TOOL, { key, value: text, pinned: true })));
  return 'Every new conversation gets this note.';
}
