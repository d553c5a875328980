import type { StopReason } from '@anthropic-ai/sdk/resources/messages';
import type { ModelRef } from '../../config/providers.ts';
import type { UnparsedCallReason } from '../../proxy-client/protocol.ts';
import { isJsonObjectText } from '../../util/json.ts';
import { createInvalidResponseError } from '../core/api-error.ts';
import { createRandomId, isBlank, type MessagesRequest, toBlocks } from '../core/messages.ts';
import type { BlockHeader, NeutralEvent } from '../core/stream-events.ts';
import type { UsageMeter } from '../core/usage-meter.ts';
import { encodeSignature } from './signature.ts';
import { StopSequenceMatcher } from './stop-sequences.ts';
import { StreamedArguments } from './streamed-arguments.ts';
import { toClientCallId } from './tool-identifiers.ts';

interface PendingToolCall {
  id: string;
  name: string;
  arguments: StreamedArguments;
}

/**
 * Turns fragments of a model's output into a well-formed sequence of neutral events: no block is empty, call ids are
 * unique, tool arguments are valid or repaired JSON unless the response was truncated, and stop sequences are applied.
 */
export class StreamEventBuilder {
  hasToolCalls = false;
  unparsedCall: UnparsedCallReason | undefined;
  refusalExplanation: string | undefined;
  readonly #request: MessagesRequest;
  readonly #model: ModelRef;
  readonly #meter: UsageMeter;
  readonly #stopMatcher: StopSequenceMatcher;
  #events: NeutralEvent[] = [];
  #openBlockType: BlockHeader['type'] | undefined;
  #toolCall: PendingToolCall | undefined;
  #usedCallIds: Set<string> | undefined;
  #leadingWhitespace = '';

  constructor(request: MessagesRequest, model: ModelRef, meter: UsageMeter) {
    this.#request = request;
    this.#model = model;
    this.#meter = meter;
    this.#stopMatcher = new StopSequenceMatcher(request.stop_sequences ?? []);
  }

  /** A stop sequence has ended the response. Further output is metered, but emits no events. */
  get hasMatchedStopSequence(): boolean {
    return this.#stopMatcher.matchedSequence !== undefined;
  }

  /** Returns the events since the previous call. Consecutive deltas are merged into one event. */
  takeEvents(): NeutralEvent[] {
    const events = this.#events;
    this.#events = [];
    return events;
  }

  appendText(text: string): void {
    if (this.#acceptFragment(text)) this.#emitText(this.#stopMatcher.push(text));
  }

  appendThinking(text: string): void {
    if (!this.#acceptFragment(text)) return;
    this.#ensureThinkingBlock();
    this.#emitDelta(text);
  }

  /** Ends the open thinking block, or adds an empty one, with a signature that encodes the provider's `state`. */
  endThinking(state: object): void {
    if (this.hasMatchedStopSequence) return;
    this.#ensureThinkingBlock();
    this.#endBlock(state);
  }

  startToolCall(name: string, providerCallId?: string): void {
    if (!this.#acceptFragment(name)) return;
    this.#emitText(this.#stopMatcher.flush());
    this.#endBlock();
    this.#toolCall = { id: this.#allocateCallId(providerCallId), name, arguments: new StreamedArguments() };
    this.hasToolCalls = true;
  }

  /** Appends a fragment of JSON to the current tool call. */
  appendToolArguments(json: string): void {
    const call = this.#toolCall;
    if (call && this.#acceptFragment(json)) this.#emitArguments(call, call.arguments.push(json));
  }

  /** Ends the response, with the usage that the meter has at this point. */
  finish(providerReason: StopReason, stopSequence = this.#stopMatcher.matchedSequence): void {
    this.#emitText(this.#stopMatcher.flush());
    const isTruncated = !['end_turn', 'tool_use', 'stop_sequence'].includes(providerReason);
    if (isTruncated && this.#toolCall && !isJsonObjectText(this.#toolCall.arguments.text)) {
      if (this.#openBlockType) {
        this.#emitArguments(this.#toolCall, this.#toolCall.arguments.withheldText);
        this.#events.push({ type: 'block_end', isTruncated });
      }
    } else this.#endBlock();
    let stopReason = providerReason;
    if (!isTruncated || this.hasMatchedStopSequence) {
      stopReason = this.hasToolCalls ? 'tool_use' : stopSequence ? 'stop_sequence' : 'end_turn';
    }
    this.#events.push({
      type: 'finish',
      stopReason,
      stopSequence: stopReason === 'stop_sequence' ? stopSequence : undefined,
      refusalExplanation: stopReason === 'refusal' ? this.refusalExplanation : undefined,
      unparsedCall: this.hasMatchedStopSequence ? undefined : this.unparsedCall,
      usage: this.#meter.getAttemptUsage().usage,
      reasoningTokenCount: this.#meter.reasoningTokenCount,
    });
  }

  /** Meters `fragment`, and returns whether it is to be emitted. */
  #acceptFragment(fragment: string): boolean {
    this.#meter.outputCharacterCount += fragment.length;
    return fragment !== '' && !this.hasMatchedStopSequence;
  }

  /** Some servers send no call ids, or the same ids on every turn. */
  #allocateCallId(providerCallId?: string): string {
    this.#usedCallIds ??= new Set(
      this.#request.messages.flatMap(({ content }) =>
        toBlocks(content).flatMap((block) => (block.type === 'tool_use' ? block.id : [])),
      ),
    );
    const preferredId = providerCallId && toClientCallId(providerCallId);
    const id = preferredId && !this.#usedCallIds.has(preferredId) ? preferredId : createRandomId('toolu');
    this.#usedCallIds.add(id);
    return id;
  }

  #emitDelta(text: string): void {
    const lastEvent = this.#events.at(-1);
    if (lastEvent?.type === 'block_delta') lastEvent.text += text;
    else this.#events.push({ type: 'block_delta', text });
  }

  /** Whitespace alone never starts a block, because providers reject a blank block when it is sent back as history. */
  #emitText(text: string): void {
    if (text === '') return;
    if (this.#openBlockType === 'text') this.#emitDelta(text);
    else if (isBlank(text)) this.#leadingWhitespace += text;
    else {
      const initialText = this.#leadingWhitespace + text;
      this.#endBlock();
      this.#startBlock({ type: 'text' });
      this.#emitDelta(initialText);
    }
  }

  #ensureThinkingBlock(): void {
    if (this.#openBlockType === 'thinking') return;
    this.#emitText(this.#stopMatcher.flush());
    this.#endBlock();
    this.#startBlock({ type: 'thinking' });
  }

  #startBlock(block: BlockHeader): void {
    this.#openBlockType = block.type;
    this.#leadingWhitespace = '';
    this.#events.push({ type: 'block_start', block });
  }

  #emitArguments({ id, name }: PendingToolCall, json: string): void {
    if (json === '') return;
    if (!this.#openBlockType) this.#startBlock({ type: 'tool_use', id, name });
    this.#emitDelta(json);
  }

  #endBlock(thinkingState: object = {}): void {
    const call = this.#toolCall;
    if (call) {
      const remainder = call.arguments.getRemainder();
      if (remainder === undefined) {
        const cause = `the arguments of the call to ${call.name} are not a complete JSON object.`;
        throw createInvalidResponseError(cause, 'malformed_call');
      }
      this.#emitArguments(call, remainder);
    }
    if (this.#openBlockType) {
      const signature = this.#openBlockType === 'thinking' ? encodeSignature(this.#model, thinkingState) : undefined;
      this.#events.push({ type: 'block_end', signature });
    }
    this.#openBlockType = undefined;
    this.#toolCall = undefined;
  }
}
