// Decodes chat completion chunks, or one non-streamed completion, into neutral events.

import type { StopReason } from '@anthropic-ai/sdk/resources/messages';
import { type JsonObject, parseJsonLossless } from '../../../util/json.ts';
import { createInvalidResponseError } from '../../core/api-error.ts';
import { createTokenUsage, type UsageMeter } from '../../core/usage-meter.ts';
import type { ProviderRequest } from '../adapter.ts';
import { JsonFrameDecoder } from '../json-frame-decoder.ts';
import { createFinishReasonError, isMalformedCallReason } from '../upstream-errors.ts';
import { appendReasoningDetail, type ChatReasoningState, getReasoningDetailText } from './reasoning.ts';
import { mergeTextChunks } from './text-chunks.ts';
import { ToolCallAssembler, type ToolCallDelta } from './tool-call-assembler.ts';

interface ChatChunk {
  choices?: ChatChoice[] | null;
  usage?: ChatUsage | null;
  /** Groq reports the usage of a stream here, and why it ended early. */
  x_groq?: { usage?: ChatUsage | null; error?: string | null } | null;
  /** MiniMax reports errors here, with HTTP 200. */
  base_resp?: { status_code?: number; status_msg?: string } | null;
}

interface ChatChoice {
  delta?: ChatDelta;
  message?: ChatDelta;
  error?: unknown;
  finish_reason?: string | null;
  /** The finish reason of OpenRouter's upstream, which can be more specific than `finish_reason`. */
  native_finish_reason?: string | null;
  /** vLLM reports the matched stop sequence here. */
  stop_reason?: unknown;
  /** Moonshot reports usage here. */
  usage?: ChatUsage | null;
}

interface ChatDelta {
  content?: string | ContentPart[] | null;
  refusal?: string | null;
  images?: unknown[] | null;
  reasoning?: string | null;
  reasoning_content?: string | null;
  reasoning_details?: JsonObject[] | null;
  tool_calls?: ToolCallDelta[] | null;
  /** The deprecated form of a tool call. */
  function_call?: ToolCallDelta['function'];
}

/** Mistral sends content as parts, which include its thinking. */
type ContentPart = { text?: string; thinking?: ContentPart[]; signature?: string | null };

interface ChatUsage {
  prompt_tokens?: number;
  completion_tokens?: number;
  prompt_tokens_details?: { cached_tokens?: number; cache_write_tokens?: number } | null;
  completion_tokens_details?: { reasoning_tokens?: number } | null;
  prompt_cache_hit_tokens?: number;
  /** Moonshot's count of cache reads. */
  cached_tokens?: number;
  total_tokens?: number;
  cost?: number;
  is_byok?: boolean;
  cost_details?: { upstream_inference_cost?: number | null } | null;
}

const ARGUMENTS_AS_OBJECT = /"arguments":\s*\{/;
const FAILURE_FINISH_REASON = /error|fail|abort|cancel|timeout|insufficient|malformed/i;
const STOP_REASON_BY_FINISH_REASON: [RegExp, StopReason][] = [
  [/length|max_\w*tokens|context_window/i, 'max_tokens'],
  [/content_filter|refusal|safety|sensitive|recitation|prohibited/i, 'refusal'],
  [/tool_(calls?|use)|function_call/i, 'tool_use'],
  [/stop|eos|end|complete|finish/i, 'end_turn'],
];

export class ChatCompletionDecoder extends JsonFrameDecoder<ChatChunk> {
  readonly #toolCalls = new ToolCallAssembler(
    {
      startToolCall: (alias, id) => this.builder.startToolCall(this.toolNames.toClientName(alias), id),
      appendToolArguments: (json) => this.builder.appendToolArguments(json),
    },
    (alias) => this.findTool(alias) !== undefined,
  );
  #reasoningState: ChatReasoningState | undefined;
  #isThinking = false;
  #hasText = false;
  #hasRefusal = false;
  #hasDoneMarker = false;
  /** Text and thinking that arrive after a tool call has started are deferred, because blocks cannot overlap. */
  readonly #deferredWrites: (() => void)[] = [];

  readonly mergeFrames = mergeTextChunks;

  override get isDone(): boolean {
    return this.#hasDoneMarker || super.isDone;
  }

  override decodeFrame(data: string, eventName?: string): void {
    if (!data.startsWith('[DONE]')) super.decodeFrame(data, eventName);
    else {
      this.#hasDoneMarker = true;
      // Without a finish reason, the response counts as complete only if its content looks complete.
      if (this.#toolCalls.hasCalls ? this.#toolCalls.isLatestCallClosed : this.#hasText) this.stopReason ??= 'end_turn';
    }
  }

  protected parseJson(data: string): unknown {
    return ARGUMENTS_AS_OBJECT.test(data) ? parseJsonLossless(data) : JSON.parse(data);
  }

  protected handleFrame(chunk: ChatChunk): void {
    const choice = chunk.choices?.[0];
    const usage = chunk.usage ?? choice?.usage ?? chunk.x_groq?.usage;
    if (usage) recordUsage(this.request.meter, usage);
    if (chunk.x_groq?.error) this.throwUpstreamError(chunk.x_groq.error);
    if (chunk.base_resp?.status_code) {
      this.throwUpstreamError(`${chunk.base_resp.status_msg} (${chunk.base_resp.status_code})`);
    }
    if (!choice) return;
    if (choice.error) this.throwUpstreamError(choice.error, chunk);
    if (choice.finish_reason) this.#handleFinishReason(choice);
    if (choice.delta) this.#handleDelta(choice.delta);
    if (choice.message && (choice.finish_reason || !choice.delta)) this.#handleMessage(choice.message);
  }

  /** OpenRouter's error may be generic, while the upstream's finish reason beside it names the cause. */
  protected override throwUpstreamError(error: unknown, chunk?: ChatChunk): never {
    const reason = chunk?.choices?.[0]?.native_finish_reason;
    if (isMalformedCallReason(reason)) throw createFinishReasonError(this.request, String(reason));
    return super.throwUpstreamError(error);
  }

  protected override flushPendingOutput(): void {
    const { meter, body } = this.request;
    // Some servers report a call that `max_tokens` truncated with the finish reason of a complete call.
    const isAtTokenLimit = (meter.reportedUsage?.output_tokens ?? 0) >= body.max_tokens;
    if (isAtTokenLimit && this.#toolCalls.hasIncompleteCall) this.stopReason = 'max_tokens';
    this.#toolCalls.flush(this.#isTruncated);
    if (this.#isTruncated && this.#toolCalls.hasIncompleteCall) return;
    for (const write of this.#deferredWrites) write();
    this.finishText();
    const { extraContents } = this.#toolCalls;
    if (extraContents.some(Boolean)) this.#reasoningState = { ...this.#reasoningState, callExtras: extraContents };
    // Reasoning state after a text-only answer is optional, and clients expect the answer in the last block.
    if (this.#isThinking || this.builder.hasToolCalls) this.#endReasoning();
    if (this.stopReason === 'tool_use' && !this.builder.hasToolCalls && !this.#hasText) {
      throw createInvalidResponseError('the finish reason reports a tool call, but the response has none.');
    }
  }

  get #isTruncated(): boolean {
    return this.stopReason === 'max_tokens' || this.stopReason === 'refusal';
  }

  #handleMessage(message: ChatDelta): void {
    this.stopReason ??= 'end_turn';
    // Some servers send both `delta` and `message`, regardless of `stream`.
    if (this.#hasText || this.#toolCalls.hasCalls) return;
    // In a complete message, each element of `tool_calls` is a separate call.
    this.#handleDelta({ ...message, tool_calls: message.tool_calls?.map((call, index) => ({ ...call, index })) });
  }

  #handleDelta(delta: ChatDelta): void {
    if (delta.reasoning_content || delta.reasoning || delta.reasoning_details?.length) this.#handleReasoning(delta);
    if (typeof delta.content === 'string') this.#handleText(delta.content);
    else if (delta.content) {
      for (const part of delta.content) {
        if (part.thinking) this.#handleThinkingPart(part);
        else this.#handleText(part.text ?? '');
      }
    }
    if (delta.images?.length) this.appendOmittedMediaNote('an image');
    if (delta.refusal) {
      this.#hasRefusal = true;
      this.stopReason &&= 'refusal';
      this.#handleText(delta.refusal);
    }
    if (delta.tool_calls?.length) this.#handleToolCalls(delta.tool_calls);
    else if (delta.function_call) this.#handleToolCalls([{ function: delta.function_call }]);
  }

  #handleToolCalls(deltas: ToolCallDelta[]): void {
    if (!this.#toolCalls.hasCalls) {
      this.flushText();
      this.#endReasoning();
    }
    for (const delta of deltas) this.#toolCalls.addDelta(delta);
  }

  #handleReasoning({ reasoning, reasoning_content, reasoning_details }: ChatDelta): void {
    this.#reasoningState ??= {};
    const state = this.#reasoningState;
    if (reasoning_content || reasoning) state.field = reasoning_content ? 'reasoning_content' : 'reasoning';
    const details = reasoning_details ?? [];
    for (const detail of details) {
      state.details ??= [];
      appendReasoningDetail(state.details, detail);
    }
    this.#handleThinking(reasoning_content || reasoning || details.map(getReasoningDetailText).join(''));
  }

  #handleThinkingPart({ thinking = [], signature }: ContentPart): void {
    const text = thinking.map((part) => part.text).join('');
    if (text === '' && !signature) return;
    this.#reasoningState ??= {};
    this.#reasoningState.part = { signature: signature ?? this.#reasoningState.part?.signature };
    this.#handleThinking(text);
  }

  #handleThinking(text: string): void {
    if (text === '') return;
    this.#isThinking = true;
    if (this.#toolCalls.hasCalls) this.#deferredWrites.push(() => this.builder.appendThinking(text));
    else this.builder.appendThinking(text);
  }

  #handleText(text: string): void {
    if (text === '') return;
    if (this.#toolCalls.hasCalls) {
      this.#deferredWrites.push(() => this.builder.appendText(text));
      return;
    }
    if (this.#isThinking || !this.#hasText) this.#endReasoning();
    this.#hasText = true;
    this.appendText(text);
  }

  #endReasoning(): void {
    if (this.#reasoningState) this.builder.endThinking(this.#reasoningState);
    this.#reasoningState = undefined;
    this.#isThinking = false;
  }

  #handleFinishReason(choice: ChatChoice): void {
    const stopReason = toStopReason(choice, this.request);
    // OpenRouter repeats `stop` in the usage chunk, which must not replace an earlier `length`.
    if (!stopReason || this.#isTruncated) return;
    if (stopReason === 'refusal') this.explainRefusal(String(choice.native_finish_reason || choice.finish_reason));
    this.stopReason = this.#hasRefusal ? 'refusal' : stopReason;
    this.stopSequence = this.request.body.stop_sequences?.find((sequence) => sequence === choice.stop_reason);
  }
}

/** Throws for a finish reason that reports a failure. Returns undefined for an unknown one, which proves no end. */
function toStopReason(choice: ChatChoice, request: ProviderRequest): StopReason | undefined {
  const { finish_reason, native_finish_reason } = choice;
  const reasons = [...new Set([finish_reason, native_finish_reason || finish_reason])].join(': ');
  if (FAILURE_FINISH_REASON.test(reasons) || isMalformedCallReason(reasons))
    throw createFinishReasonError(request, reasons);
  return STOP_REASON_BY_FINISH_REASON.find(([pattern]) => pattern.test(reasons))?.[1];
}

function recordUsage(meter: UsageMeter, usage: ChatUsage): void {
  const { prompt_tokens, completion_tokens, prompt_tokens_details: details } = usage;
  if (prompt_tokens || completion_tokens) {
    meter.reportedUsage = createTokenUsage(
      prompt_tokens ?? 0,
      // xAI and Gemini count reasoning tokens only in the total.
      Math.max(completion_tokens ?? 0, prompt_tokens ? (usage.total_tokens ?? 0) - prompt_tokens : 0),
      details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens ?? 0,
      details?.cache_write_tokens ?? 0,
    );
    meter.reasoningTokenCount = usage.completion_tokens_details?.reasoning_tokens ?? undefined;
  }
  // With the user's own upstream key (BYOK), `cost` is only OpenRouter's fee.
  const upstreamCostUsd = (usage.is_byok && usage.cost_details?.upstream_inference_cost) || 0;
  if (typeof usage.cost === 'number') meter.costUsd = usage.cost + upstreamCostUsd;
}
