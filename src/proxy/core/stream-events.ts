// The events that a `ProviderAdapter` yields and a `ResponseEncoder` turns into response bytes.
import type { OutgoingHttpHeaders } from 'node:http';
import type { StopReason } from '@anthropic-ai/sdk/resources/messages';
import type { TokenUsage, UnparsedCallReason } from '../../proxy-client/protocol.ts';

/** The protocols that clients can use to call the proxy. */
export type InboundProtocolName = 'anthropic-messages' | 'openai-chat' | 'openai-responses';

export type BlockHeader = { type: 'text' | 'thinking' } | { type: 'tool_use'; id: string; name: string };

export interface FinishEvent {
  type: 'finish';
  stopReason: StopReason;
  /** Set only if `stopReason` is `stop_sequence`. */
  stopSequence?: string;
  /** The provider's reason, if `stopReason` is `refusal`. */
  refusalExplanation?: string;
  unparsedCall?: UnparsedCallReason;
  usage: TokenUsage;
  /** The part of `usage.output_tokens` that was reasoning, if the provider reports it. */
  reasoningTokenCount?: number;
}

/** A protocol-neutral response: `(block_start block_delta* block_end)* finish`. Blocks never overlap. */
export type NeutralEvent =
  | { type: 'block_start'; block: BlockHeader }
  /** A fragment of the open block's text, or of its JSON arguments if it is a tool call. */
  | { type: 'block_delta'; text: string }
  | {
      type: 'block_end';
      /** Opaque state of a thinking block, which the client must send back with it. */
      signature?: string;
      /** The block is a tool call whose arguments are incomplete JSON. */
      isTruncated?: boolean;
    }
  | FinishEvent;

/** A part of an upstream response, unmodified. An adapter yields it only if the client uses the provider's protocol. */
export type PassThroughEvent = { type: 'pass_through' } & (
  | { part: 'headers'; headers: OutgoingHttpHeaders }
  | { part: 'sse_event'; name: string; data: string }
  | { part: 'body'; json: string }
);

export type StreamEvent = NeutralEvent | PassThroughEvent;
