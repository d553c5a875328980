// Decodes Responses stream events, or one non-streamed response, into neutral events.
import { createInvalidResponseError } from '../../core/api-error.ts';
import { createTokenUsage } from '../../core/usage-meter.ts';
import { JsonFrameDecoder } from '../json-frame-decoder.ts';
import type { ResponsesReasoningState } from './request.ts';

interface ResponseBody {
  status?: string;
  output?: OutputItem[] | null;
  error?: unknown;
  incomplete_details?: { reason?: string } | null;
  usage?: {
    output_tokens_details?: { reasoning_tokens?: number } | null;
    input_tokens?: number;
    output_tokens?: number;
    input_tokens_details?: { cached_tokens?: number; cache_write_tokens?: number } | null;
    cost?: number;
  } | null;
}

interface OutputItem {
  type: string;
  id?: string;
  status?: string;
  content?: { text?: string; refusal?: string }[] | null;
  summary?: { text?: string }[] | null;
  encrypted_content?: string | null;
  call_id?: string;
  name?: string;
  arguments?: string;
}

/** A stream event. A non-streamed response has no `type`. */
interface ResponsesFrame extends ResponseBody {
  type?: string;
  response?: ResponseBody;
  item?: OutputItem;
  item_id?: string;
  output_index?: number;
  summary_index?: number;
  delta?: string;
}

type ItemKey = number | string | undefined;

const FINAL_EVENTS = new Set(['response.completed', 'response.incomplete', 'response.failed']);

export class ResponsesDecoder extends JsonFrameDecoder<ResponsesFrame> {
  /** The items that have received a delta. Any other item is emitted from its complete form. */
  readonly #streamedKeys = new Set<ItemKey>();
  readonly #finishedKeys = new Set<ItemKey>();
  #openCall: { key: ItemKey } | undefined;
  /** The events of other items that arrive while a call is open, because blocks cannot overlap. */
  #deferredEvents: ResponsesFrame[] = [];
  #openReasoning: { isRawText: boolean; summaryIndex?: number } | undefined;
  #hasRefusal = false;

  override get isDone(): boolean {
    return this.hasStopReason || super.isDone;
  }

  protected parseJson(data: string): unknown {
    return JSON.parse(data);
  }

  protected handleFrame(frame: ResponsesFrame): void {
    if (frame.type === undefined) this.#handleResponse(frame);
    else if (FINAL_EVENTS.has(frame.type)) this.#handleResponse(frame.response as ResponseBody);
    else this.#handleItemEvent(frame);
  }

  #handleResponse({ status, output, error, incomplete_details, usage }: ResponseBody): void {
    const { meter, provider } = this.request;
    if (usage) {
      const { cached_tokens, cache_write_tokens } = usage.input_tokens_details ?? {};
      const { input_tokens = 0, output_tokens = 0 } = usage;
      meter.reportedUsage = createTokenUsage(input_tokens, output_tokens, cached_tokens, cache_write_tokens);
      meter.reasoningTokenCount = usage.output_tokens_details?.reasoning_tokens;
      if (typeof usage.cost === 'number') meter.costUsd = usage.cost;
    }
    if (error) this.throwUpstreamError(error);
    if (status !== 'completed' && status !== 'incomplete') {
      throw createInvalidResponseError(`${provider.label} reported the status "${status}".`);
    }
    if (this.#streamedKeys.size + this.#finishedKeys.size === 0) {
      for (const [output_index, item] of (output ?? []).entries()) {
        this.#handleItemEvent({ type: 'response.output_item.done', output_index, item });
      }
    }
    // llama.cpp reports a response that reached the limit as completed.
    const isTruncated = status === 'incomplete' || usage?.output_tokens === this.request.body.max_tokens;
    while (this.#openCall && !isTruncated) this.#endCall();
    this.#endReasoning();
    const isFiltered = incomplete_details?.reason === 'content_filter';
    if (isFiltered) this.explainRefusal('content_filter');
    this.stopReason = isFiltered || this.#hasRefusal ? 'refusal' : isTruncated ? 'max_tokens' : 'end_turn';
  }

  #handleItemEvent(event: ResponsesFrame): void {
    const { type, item, delta = '' } = event;
    // Some gateways change an item's id between events, and llama.cpp sends no `output_index`.
    const key = event.output_index ?? event.item_id ?? item?.id ?? item?.call_id;
    if (key === undefined && delta === '') return;
    if (this.#openCall && key !== this.#openCall.key) {
      this.#deferredEvents.push(event);
      return;
    }
    if (type === 'response.output_item.added' && item?.type === 'function_call') this.#startCall(key, item);
    else if (type === 'response.output_item.done' && item) this.#finishItem(key, item);
    else if (delta !== '' && this.#appendDelta(event, delta)) this.#streamedKeys.add(key);
  }

  /** Returns false for a delta of an output type that has no equivalent, such as audio. */
  #appendDelta({ type, summary_index }: ResponsesFrame, delta: string): boolean {
    if (type === 'response.output_text.delta') this.#appendMessageText(delta, false);
    else if (type === 'response.refusal.delta') this.#appendMessageText(delta, true);
    else if (type === 'response.function_call_arguments.delta' && this.#openCall)
      this.builder.appendToolArguments(delta);
    else if (type === 'response.reasoning_summary_text.delta') this.#appendReasoning(delta, false, summary_index);
    else if (type === 'response.reasoning_text.delta') this.#appendReasoning(delta, true);
    else return false;
    return true;
  }

  #finishItem(key: ItemKey, item: OutputItem): void {
    if (key !== undefined && this.#finishedKeys.has(key)) return;
    this.#finishedKeys.add(key);
    const isStreamed = this.#streamedKeys.has(key);
    if (item.type === 'function_call') {
      if (!this.#openCall) this.#startCall(key, item);
      if (!isStreamed) this.builder.appendToolArguments(item.arguments ?? '');
      if (item.status !== 'incomplete') this.#endCall();
    } else if (item.type === 'reasoning') {
      if (!isStreamed) this.#appendWholeReasoning(item);
      this.#endReasoning(item);
    } else if (item.type === 'message' && !isStreamed) {
      for (const { text, refusal } of item.content ?? [])
        this.#appendMessageText(text ?? refusal ?? '', Boolean(refusal));
    }
  }

  #appendMessageText(text: string, isRefusal: boolean): void {
    this.#endReasoning();
    this.#hasRefusal ||= isRefusal;
    this.appendText(text);
  }

  #appendWholeReasoning({ summary, content }: OutputItem): void {
    const isRawText = !summary?.length;
    for (const [index, { text = '' }] of ((isRawText ? content : summary) ?? []).entries()) {
      if (text !== '') this.#appendReasoning(text, isRawText, index);
    }
  }

  /** The parts of a summary are separate paragraphs. */
  #appendReasoning(text: string, isRawText: boolean, summaryIndex?: number): void {
    if (!this.#openReasoning) this.flushText();
    const startsPart = this.#openReasoning && this.#openReasoning.summaryIndex !== summaryIndex;
    this.#openReasoning = { isRawText, summaryIndex };
    this.builder.appendThinking(startsPart ? `\n\n${text}` : text);
  }

  /** Without `item`, another item has started before this one was reported as done. */
  #endReasoning(item?: OutputItem): void {
    const encryptedContent = item?.encrypted_content || undefined;
    if (!this.#openReasoning && !encryptedContent) return;
    if (!this.#openReasoning) this.flushText();
    const isRawText = this.#openReasoning?.isRawText || undefined;
    this.builder.endThinking({ itemId: item?.id, encryptedContent, isRawText } satisfies ResponsesReasoningState);
    this.#openReasoning = undefined;
  }

  #startCall(key: ItemKey, { name, call_id }: OutputItem): void {
    if (!name) throw createInvalidResponseError('a tool call has no name.');
    this.#endReasoning();
    this.flushText();
    this.builder.startToolCall(this.toolNames.toClientName(name), call_id);
    this.#openCall = { key };
  }

  #endCall(): void {
    const events = this.#deferredEvents;
    this.#openCall = undefined;
    this.#deferredEvents = [];
    for (const event of events) this.#handleItemEvent(event);
  }
}
