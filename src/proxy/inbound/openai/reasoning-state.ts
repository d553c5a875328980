// Encodes thinking blocks as an opaque string that an OpenAI client sends back unchanged: the `encrypted_content` of a
// Responses reasoning item, or the suffix of a chat completion's tool call id.
import { tryParseJson } from '../../../util/json.ts';
import type { ContentBlock } from '../../core/messages.ts';
import { REDACTED_THINKING_PREFIX } from '../../transform/signature.ts';

export type SignedThinking = [thinking: string, signature: string];

/** Thinking blocks in their original order. `null` marks the position of the message's text among them. */
export type ReasoningState = (SignedThinking | null)[];

/** Includes the format's version, and only characters that clients accept in a call id. */
export const STATE_MARKER = '__rh1_';

export const encodeReasoningState = (state: ReasoningState): string =>
  STATE_MARKER + Buffer.from(JSON.stringify(state)).toString('base64url');

/** Returns undefined if `encoded` comes from another server, or the client has truncated it. */
export function decodeReasoningState(encoded: string): ReasoningState | undefined {
  if (!encoded.startsWith(STATE_MARKER)) return undefined;
  const state = tryParseJson(Buffer.from(encoded.slice(STATE_MARKER.length), 'base64url').toString());
  return Array.isArray(state) && state.every(isStateEntry) ? state : undefined;
}

const isStateEntry = (entry: unknown): entry is ReasoningState[number] =>
  entry === null || (Array.isArray(entry) && typeof entry[0] === 'string' && typeof entry[1] === 'string');

export const toThinkingBlock = ([thinking, signature]: SignedThinking): ContentBlock =>
  signature.startsWith(REDACTED_THINKING_PREFIX)
    ? { type: 'redacted_thinking', data: signature.slice(REDACTED_THINKING_PREFIX.length) }
    : { type: 'thinking', thinking, signature };
