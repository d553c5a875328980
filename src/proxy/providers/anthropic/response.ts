// Validates Anthropic's responses and reads their usage. A Messages client receives them and its errors unmodified.
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { ContentBlock, Message } from '@anthropic-ai/sdk/resources/messages';
import { CONTEXT_OVERFLOW_PREFIX, PROXY_HEADERS, type TokenUsage } from '../../../proxy-client/protocol.ts';
import { isJsonObject, type JsonObject, parseJsonLossless, tryParseJson } from '../../../util/json.ts';
import { ApiError, getStatusForErrorType } from '../../core/api-error.ts';
import type { PassThroughEvent, StreamEvent } from '../../core/stream-events.ts';
import { createTokenUsage, type UsageMeter } from '../../core/usage-meter.ts';
import type { ProviderRequest } from '../adapter.ts';
import type { FrameDecoder } from '../response-stream.ts';
import {
  createIncompleteResponseError,
  createMalformedResponseError,
  parseRetryAfterSeconds,
  redactKey,
  translateUpstreamError,
  type UpstreamError,
} from '../upstream-errors.ts';

const ACCOUNT_ERROR_STATUSES = new Set<number | undefined>([401, 402, 403, 404]);
const FORWARDED_HEADER = /^(anthropic-|request-id$|retry-after|x-should-retry$)/;

/** Validates the events of a Messages stream, or of one complete message, and meters them. */
export abstract class MessageFrameDecoder implements FrameDecoder {
  isDone = false;
  /** Always false: a stream is complete only with its `message_stop` event. */
  readonly hasStopReason = false;
  protected readonly request: ProviderRequest;
  protected events: StreamEvent[] = [];
  #hasStarted = false;

  constructor(request: ProviderRequest) {
    this.request = request;
  }

  decodeFrame(data: string, eventName?: string): void {
    const { meter } = this.request;
    const frame = tryParseJson(data);
    if (!isJsonObject(frame)) throw createMalformedResponseError(this.request, data);
    const name = eventName ?? frame.type;
    if (name === 'error') throw translateAnthropicError(this.request, { text: data });
    if (!this.#hasStarted) {
      if (name === 'ping') return;
      // Some gateways answer even a streamed request with a complete message.
      if (name === 'message' && Array.isArray(frame.content)) {
        for (const event of toMessageEvents(parseJsonLossless(data) as Message))
          this.decodeFrame(JSON.stringify(event));
        return;
      }
    }
    if (typeof name !== 'string' || (!this.#hasStarted && name !== 'message_start')) {
      throw createMalformedResponseError(this.request, data);
    }
    if (name === 'content_block_delta' && isJsonObject(frame.delta)) {
      const { text, partial_json, thinking } = frame.delta;
      meter.outputCharacterCount += String(text ?? partial_json ?? thinking ?? '').length;
    }
    recordUsage(meter, isJsonObject(frame.message) ? frame.message.usage : frame.usage);
    meter.isFinal ||= name === 'message_delta';
    this.#hasStarted = true;
    this.isDone = name === 'message_stop';
    this.handleEvent(name, data, frame);
  }

  end(): void {
    if (!this.isDone) throw createIncompleteResponseError(this.request);
  }

  takeEvents(): StreamEvent[] {
    const { events } = this;
    this.events = [];
    return events;
  }

  /** `data` is the JSON text of `frame`. */
  protected abstract handleEvent(name: string, data: string, frame: JsonObject): void;
}

export class PassThroughDecoder extends MessageFrameDecoder {
  protected handleEvent(name: string, data: string): void {
    this.events.push({ type: 'pass_through', part: 'sse_event', name, data });
  }
}

/** Validates a non-streamed response body and records its usage. */
export function decodeMessageBody(request: ProviderRequest, json: string): PassThroughEvent {
  const message = tryParseJson(json);
  if (isJsonObject(message) && message.type === 'error') throw translateAnthropicError(request, { text: json });
  if (!isJsonObject(message) || !Array.isArray(message.content)) throw createMalformedResponseError(request, json);
  recordUsage(request.meter, message.usage);
  request.meter.isFinal = true;
  return { type: 'pass_through', part: 'body', json };
}

export const getForwardedHeaders = (headers: IncomingHttpHeaders = {}): OutgoingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => FORWARDED_HEADER.test(name)));

/** Keeps Anthropic's own errors unmodified. Errors from an intermediate gateway are translated like any provider's. */
export function translateAnthropicError(request: ProviderRequest, upstreamError: UpstreamError): ApiError {
  const { status, headers } = upstreamError;
  const text = redactKey(request, upstreamError.text);
  const body = tryParseJson(text);
  // The built-in agent shows the message to the user, so it must name the provider whose key, credit or model failed.
  const needsProviderName = ACCOUNT_ERROR_STATUSES.has(status) && request.client.headers[PROXY_HEADERS.run];
  if (needsProviderName || !isJsonObject(body) || body.type !== 'error' || !isJsonObject(body.error)) {
    return translateUpstreamError(request, upstreamError);
  }
  const message = String(body.error.message);
  // A Messages client knows the limits of a model that it named, so its request is not corrected.
  const isCorrectable =
    request.client.protocol !== 'anthropic-messages' || !request.body.model.endsWith(request.info.model);
  return new ApiError(status ?? getStatusForErrorType(body.error.type) ?? 500, message, {
    kind: message.startsWith(CONTEXT_OVERFLOW_PREFIX) ? 'context_overflow' : undefined,
    providerMessage: isCorrectable ? message : undefined,
    retryAfterSeconds: parseRetryAfterSeconds(headers),
    shouldRetry: headers?.['x-should-retry'] === 'false' ? false : undefined,
    anthropicResponse: { body: text, headers: getForwardedHeaders(headers) },
  });
}

/** Each count is cumulative, so it replaces the previous value. */
function recordUsage(meter: UsageMeter, usage: unknown): void {
  if (!isJsonObject(usage)) return;
  meter.reportedUsage ??= createTokenUsage(0, 0);
  if (isJsonObject(usage.cache_creation)) {
    meter.hourCacheWriteTokens = Number(usage.cache_creation.ephemeral_1h_input_tokens) || 0;
  }
  if (isJsonObject(usage.output_tokens_details)) {
    meter.reasoningTokenCount = Number(usage.output_tokens_details.thinking_tokens) || 0;
  }
  if (usage.speed) meter.modifiers.isFast = usage.speed === 'fast';
  if (usage.inference_geo) meter.modifiers.isUsOnly = usage.inference_geo === 'us';
  if (isJsonObject(usage.server_tool_use)) {
    meter.modifiers.webSearchCount = Number(usage.server_tool_use.web_search_requests);
  }
  for (const field of Object.keys(meter.reportedUsage) as (keyof TokenUsage)[]) {
    if (typeof usage[field] === 'number') meter.reportedUsage[field] = usage[field];
  }
}

/** Yields the stream events that are equivalent to the complete `message`. */
function* toMessageEvents(message: Message): Generator<object> {
  const { content, stop_reason, stop_sequence, stop_details, usage } = message;
  yield { type: 'message_start', message: { ...message, content: [], stop_reason: null, stop_sequence: null } };
  for (const [index, block] of content.entries()) {
    const [content_block, ...deltas] = splitIntoDeltas(block);
    yield { type: 'content_block_start', index, content_block };
    for (const delta of deltas) yield { type: 'content_block_delta', index, delta };
    yield { type: 'content_block_stop', index };
  }
  yield { type: 'message_delta', delta: { stop_reason, stop_sequence, stop_details }, usage };
  yield { type: 'message_stop' };
}

function splitIntoDeltas(block: ContentBlock): [emptyBlock: object, ...deltas: object[]] {
  if (block.type === 'text') {
    return [
      { ...block, text: '' },
      { type: 'text_delta', text: block.text },
    ];
  }
  if (block.type === 'thinking') {
    const { thinking, signature } = block;
    return [
      { ...block, thinking: '', signature: '' },
      { type: 'thinking_delta', thinking },
      { type: 'signature_delta', signature },
    ];
  }
  if (!('input' in block)) return [block];
  return [
    { ...block, input: {} },
    { type: 'input_json_delta', partial_json: JSON.stringify(block.input) },
  ];
}
