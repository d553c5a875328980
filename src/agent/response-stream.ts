// Assembles a model response from Anthropic Messages stream events.
import type {
  RawContentBlockDelta,
  RawMessageStreamEvent,
  ContentBlock as ResponseBlock,
  StopReason,
} from '@anthropic-ai/sdk/resources/messages';
import type { ProxyStopFields, TokenUsage, UnparsedCallReason } from '../proxy-client/protocol.ts';
import { createEmptyUsage } from '../proxy-client/tokens.ts';
import { RoundhouseError } from '../util/errors.ts';
import type { AgentEventListener } from './host.ts';
import type { ContentBlock } from './messages.ts';

export interface ModelResponse {
  /** Valid in a later request: it has no empty text, unsigned thinking or incomplete tool call. */
  content: ContentBlock[];
  stopReason: StopReason | null;
  /** The response reached a token limit, or the arguments of a tool call are incomplete. */
  isTruncated: boolean;
  /** Set if the text holds an attempted tool call that the proxy did not turn into one. */
  unparsedCall?: UnparsedCallReason;
  /** The provider's explanation, or else the category, if `stopReason` is `refusal`. */
  refusalReason?: string;
  usage: TokenUsage;
}

interface PartialBlock {
  block: ResponseBlock;
  /** The arguments of a tool call, as received so far. */
  inputJson: string;
}

/** Emits text and thinking as they stream, and returns the complete response. */
export async function readResponseStream(
  events: AsyncIterable<RawMessageStreamEvent>,
  emit: AgentEventListener,
): Promise<ModelResponse> {
  const blocks: PartialBlock[] = [];
  const usage = createEmptyUsage();
  let stopReason: StopReason | null = null;
  let unparsedCall: UnparsedCallReason | undefined;
  let refusalReason: string | undefined;
  let isComplete = false;
  for await (const event of events) {
    if (event.type === 'message_start') updateUsage(usage, event.message.usage);
    if (event.type === 'content_block_start') blocks[event.index] = startBlock(event.content_block, emit);
    if (event.type === 'content_block_delta') applyDelta(blocks[event.index], event.delta, emit);
    if (event.type === 'message_stop') isComplete = true;
    if (event.type === 'message_delta') {
      stopReason = event.delta.stop_reason;
      const { explanation, category } = event.delta.stop_details ?? {};
      refusalReason = explanation || (category ? `Category: ${category}.` : undefined);
      unparsedCall = (event.delta as ProxyStopFields).roundhouse_unparsed_call;
      updateUsage(usage, event.usage);
    }
  }
  if (!isComplete) throw new RoundhouseError('connection_lost', 'The response ended before it was complete.');
  return { ...assembleResponse(blocks, stopReason, usage), unparsedCall, refusalReason };
}

/** The counts in a stream are cumulative, so each replaces the previous one. */
function updateUsage(usage: TokenUsage, counts: Partial<Record<keyof TokenUsage, number | null>> = {}): void {
  for (const name of Object.keys(usage) as (keyof TokenUsage)[]) usage[name] = counts[name] ?? usage[name];
}

function startBlock(block: ResponseBlock, emit: AgentEventListener): PartialBlock {
  if (block.type === 'text' && block.text) emit({ type: 'text', text: block.text });
  return { block, inputJson: '' };
}

function applyDelta(partial: PartialBlock | undefined, delta: RawContentBlockDelta, emit: AgentEventListener): void {
  if (!partial) return;
  const { block } = partial;
  if (delta.type === 'input_json_delta') partial.inputJson += delta.partial_json;
  if (delta.type === 'signature_delta' && block.type === 'thinking') block.signature = delta.signature;
  if (delta.type === 'text_delta' && block.type === 'text') {
    block.text += delta.text;
    emit({ type: 'text', text: delta.text });
  }
  if (delta.type === 'thinking_delta' && block.type === 'thinking') {
    block.thinking += delta.thinking;
    if (delta.thinking) emit({ type: 'thinking', text: delta.thinking });
  }
}

/** Returns undefined for a block that cannot be sent back to the provider. */
function finalizeBlock({ block, inputJson }: PartialBlock): ContentBlock | undefined {
  if (block.type === 'text') return block.text.trim() ? { type: 'text', text: block.text } : undefined;
  if (block.type === 'thinking') return block.signature ? block : undefined;
  if (block.type !== 'tool_use') return block as ContentBlock;
  try {
    const input = inputJson.trim() ? JSON.parse(inputJson) : block.input;
    return { type: 'tool_use', id: block.id, name: block.name, input };
  } catch {
    return undefined;
  }
}

function assembleResponse(blocks: PartialBlock[], stopReason: StopReason | null, usage: TokenUsage): ModelResponse {
  const reachedTokenLimit = stopReason === 'max_tokens' || stopReason === 'model_context_window_exceeded';
  // Arguments that the limit truncated can still be valid JSON, so a final tool call is dropped.
  const keptBlocks = reachedTokenLimit && blocks.at(-1)?.block.type === 'tool_use' ? blocks.slice(0, -1) : blocks;
  const finalized = keptBlocks.map(finalizeBlock);
  const hasIncompleteCall = keptBlocks.some(({ block }, index) => block.type === 'tool_use' && !finalized[index]);
  return {
    content: finalized.filter((block) => block !== undefined),
    stopReason,
    isTruncated: reachedTokenLimit || hasIncompleteCall,
    usage,
  };
}
