// Serves a client of another protocol from Anthropic: adapts the request to rules that the client cannot know, and
// decodes the response into neutral events.

import type { RawMessageStreamEvent, StopReason } from '@anthropic-ai/sdk/resources/messages';
import { isJsonObjectText, type JsonObject } from '../../../util/json.ts';
import {
  isBlank,
  isThinkingRequested,
  isToolCallRequired,
  type Message,
  type MessagesRequest,
} from '../../core/messages.ts';
import type { BlockHeader, StreamEvent } from '../../core/stream-events.ts';
import { warnOnce } from '../../core/warnings.ts';
import { type JsonSchema, mapSubschemas } from '../../transform/schemas.ts';
import { REDACTED_THINKING_PREFIX } from '../../transform/signature.ts';
import { StopSequenceMatcher } from '../../transform/stop-sequences.ts';
import { isCustomTool } from '../../transform/tool-visibility.ts';
import type { ProviderRequest } from '../adapter.ts';
import { decodeResponse } from '../response-stream.ts';
import { createMalformedResponseError } from '../upstream-errors.ts';
import { sendMessagesRequest } from './request.ts';
import { MessageFrameDecoder } from './response.ts';

/** Anthropic rejects these keywords in a schema that it enforces. */
const UNENFORCEABLE_KEYWORDS = [
  ...['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'],
  ...['minLength', 'maxLength', 'minItems', 'maxItems', 'uniqueItems'],
];
const MAX_STRICT_TOOLS = 20;
/** Current models reject a history that ends with the assistant. */
const CONTINUATION_MESSAGE: Message = { role: 'user', content: 'Continue.' };

export async function* streamTranslatedResponse(request: ProviderRequest): AsyncGenerator<StreamEvent[]> {
  // Anthropic rejects a stop sequence that is only whitespace, so the decoder applies it.
  const stopMatcher = new StopSequenceMatcher(request.body.stop_sequences?.filter(isBlank) ?? []);
  // `request` is modified, not copied, because a correction reads from it what this attempt sent.
  request.body = adaptRequest(request.body);
  request.client.search = '';
  using response = await sendMessagesRequest(request);
  yield* decodeResponse(response, new NeutralDecoder(request, stopMatcher));
}

function adaptRequest(original: MessagesRequest): MessagesRequest {
  const body = { ...original };
  const { messages, tools, output_config, temperature, top_p } = original;
  body.stop_sequences = original.stop_sequences?.filter((sequence) => !isBlank(sequence));
  if (messages.at(-1)?.role === 'assistant') body.messages = [...messages, CONTINUATION_MESSAGE];
  if (isThinkingRequested(body) && isToolCallRequired(body)) {
    warnOnce('Omitted thinking, which Anthropic does not allow with a required tool call.');
    body.thinking = undefined;
  }
  if (isThinkingRequested(body) && (temperature ?? top_p) !== undefined) {
    warnOnce('Omitted temperature and top_p, which Anthropic does not allow with thinking.');
    body.temperature = body.top_p = undefined;
  } else if (temperature !== undefined) {
    if (temperature > 1 || top_p !== undefined) warnOnce('Anthropic accepts a temperature up to 1, without top_p.');
    body.temperature = Math.min(temperature, 1);
    body.top_p = undefined;
  }
  if (output_config?.format) {
    const format = { ...output_config.format, schema: toEnforceableSchema(output_config.format.schema) };
    body.output_config = { ...output_config, format };
  }
  let strictToolCount = 0;
  body.tools = tools?.map((tool) => {
    if (!isCustomTool(tool) || !tool.strict) return tool;
    if (++strictToolCount <= MAX_STRICT_TOOLS) {
      return { ...tool, input_schema: { ...toEnforceableSchema(tool.input_schema), type: 'object' } };
    }
    warnOnce(`Omitted strict from the tools after the first ${MAX_STRICT_TOOLS}, which is Anthropic's limit.`);
    return { ...tool, strict: undefined };
  });
  return body;
}

/** Closes every object, and moves the constraints that Anthropic cannot enforce into the description. */
function toEnforceableSchema(original: JsonSchema): JsonSchema {
  const schema = mapSubschemas(original, toEnforceableSchema);
  if (schema.properties) schema.additionalProperties ??= false;
  for (const keyword of UNENFORCEABLE_KEYWORDS) {
    if (!(keyword in schema)) continue;
    schema.description = `${schema.description ?? ''} (${keyword}: ${JSON.stringify(schema[keyword])})`.trimStart();
    delete schema[keyword];
  }
  return schema;
}

class NeutralDecoder extends MessageFrameDecoder {
  /** Undefined before the first block, and in a block of a type that neutral events cannot represent. */
  #blockType: BlockHeader['type'] | undefined;
  #signature = '';
  #argumentsJson = '';
  #stopReason: StopReason = 'end_turn';
  #stopSequence: string | undefined;
  /** After a match, the rest of the response is read only for its usage. */
  readonly #stopMatcher: StopSequenceMatcher;

  constructor(request: ProviderRequest, stopMatcher: StopSequenceMatcher) {
    super(request);
    this.#stopMatcher = stopMatcher;
  }

  protected handleEvent(_name: string, data: string, frame: JsonObject): void {
    try {
      this.#decodeEvent(frame as unknown as RawMessageStreamEvent);
    } catch (error) {
      throw error instanceof TypeError ? createMalformedResponseError(this.request, data) : error;
    }
  }

  #decodeEvent(event: RawMessageStreamEvent): void {
    switch (event.type) {
      case 'content_block_start':
        this.#startBlock(event.content_block);
        break;
      case 'content_block_delta': {
        const { delta } = event;
        if (delta.type === 'text_delta') this.#appendText(delta.text);
        else if (delta.type === 'thinking_delta') this.#appendText(delta.thinking);
        else if (delta.type === 'input_json_delta') this.#appendText(delta.partial_json);
        else if (delta.type === 'signature_delta') this.#signature = delta.signature;
        break;
      }
      case 'content_block_stop':
        // Only the stop reason tells a call without arguments from one that was truncated before them.
        if (this.#blockType !== 'tool_use' || this.#argumentsJson !== '') this.#endBlock();
        break;
      case 'message_delta':
        this.#stopReason = event.delta.stop_reason ?? this.#stopReason;
        this.#stopSequence = event.delta.stop_sequence ?? undefined;
        if (event.delta.stop_details && 'explanation' in event.delta.stop_details) {
          this.#startBlock({ type: 'text', text: event.delta.stop_details.explanation ?? '', citations: null });
        }
        break;
      case 'message_stop': {
        this.#endBlock();
        const { meter } = this.request;
        const { matchedSequence } = this.#stopMatcher;
        this.events.push({
          type: 'finish',
          stopReason: matchedSequence ? 'stop_sequence' : this.#stopReason,
          stopSequence: matchedSequence ?? this.#stopSequence,
          usage: meter.getAttemptUsage().usage,
          reasoningTokenCount: meter.reasoningTokenCount,
        });
      }
    }
  }

  #startBlock(block: Extract<RawMessageStreamEvent, { type: 'content_block_start' }>['content_block']): void {
    this.#endBlock();
    if (this.#stopMatcher.matchedSequence) return;
    let header: BlockHeader;
    if (block.type === 'tool_use') header = { type: 'tool_use', id: block.id, name: block.name };
    else if (block.type === 'text' || block.type === 'thinking') header = { type: block.type };
    else if (block.type === 'redacted_thinking') header = { type: 'thinking' };
    else {
      warnOnce(`Omitted a ${block.type} block, which only the Messages API can represent.`);
      return;
    }
    this.#blockType = header.type;
    this.events.push({ type: 'block_start', block: header });
    if (block.type === 'redacted_thinking') this.#signature = REDACTED_THINKING_PREFIX + block.data;
    else if (block.type === 'text') this.#appendText(block.text);
  }

  #appendText(text: string): void {
    if (!this.#blockType || !text || this.#stopMatcher.matchedSequence) return;
    if (this.#blockType === 'tool_use') this.#argumentsJson += text;
    this.#emitDelta(this.#blockType === 'text' ? this.#stopMatcher.push(text) : text);
  }

  #emitDelta(text: string): void {
    if (text === '') return;
    const lastEvent = this.events.at(-1);
    if (lastEvent?.type === 'block_delta') lastEvent.text += text;
    else this.events.push({ type: 'block_delta', text });
  }

  #endBlock(): void {
    if (!this.#blockType) return;
    this.#emitDelta(this.#stopMatcher.flush());
    const isCall = this.#blockType === 'tool_use';
    const isComplete = this.#stopReason === 'end_turn' || this.#stopReason === 'tool_use';
    if (isCall && isComplete && this.#argumentsJson === '') this.#appendText('{}');
    const isTruncated = isCall && !isJsonObjectText(this.#argumentsJson);
    this.events.push({ type: 'block_end', signature: this.#signature || undefined, isTruncated });
    this.#blockType = undefined;
    this.#signature = '';
    this.#argumentsJson = '';
  }
}
