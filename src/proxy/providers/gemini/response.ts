import type { StopReason } from '@anthropic-ai/sdk/resources/messages';
import type { Candidate, FunctionCall, GenerateContentResponse, Part } from '@google/genai';
import { parseJsonLossless } from '../../../util/json.ts';
import { createInvalidResponseError } from '../../core/api-error.ts';
import { createTokenUsage } from '../../core/usage-meter.ts';
import { restoreEnumValues } from '../../transform/gemini-schema.ts';
import { JsonFrameDecoder } from '../json-frame-decoder.ts';
import { createFinishReasonError } from '../upstream-errors.ts';
import type { GeminiThinkingState } from './request.ts';

const STOP_REASON_BY_FINISH_REASON: [RegExp, StopReason][] = [
  [/^STOP$/, 'end_turn'],
  [/^(MAX_TOKENS|CONTINUATION)$/, 'max_tokens'],
  [/^(SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|LANGUAGE|IMAGE_.*)$/, 'refusal'],
];

/** Decodes Gemini's `GenerateContentResponse` frames into neutral events. */
export class GeminiDecoder extends JsonFrameDecoder<GenerateContentResponse> {
  /** Gemini 2.5 signs the first part of a response, which may precede the call that needs the signature. */
  #pendingSignature: string | undefined;

  protected parseJson(data: string): unknown {
    return data.includes('"functionCall"') ? parseJsonLossless(data) : JSON.parse(data);
  }

  protected handleFrame({ candidates, usageMetadata: usage, promptFeedback }: GenerateContentResponse): void {
    if (usage && (usage.promptTokenCount ?? usage.candidatesTokenCount) !== undefined) {
      this.request.meter.reportedUsage = createTokenUsage(
        usage.promptTokenCount ?? 0,
        (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0),
        usage.cachedContentTokenCount ?? 0,
      );
      this.request.meter.reasoningTokenCount = usage.thoughtsTokenCount;
    }
    if (promptFeedback?.blockReason) {
      this.stopReason = 'refusal';
      this.explainRefusal(promptFeedback.blockReason, promptFeedback.blockReasonMessage);
    }
    const candidate = candidates?.[0];
    if (!candidate) return;
    // The finish reason is handled first, so that a call in a failed response never reaches the client.
    if (candidate.finishReason) this.#handleFinishReason(candidate);
    for (const part of candidate.content?.parts ?? []) this.#handlePart(part);
  }

  #handlePart(part: Part): void {
    this.#pendingSignature = part.thoughtSignature ?? this.#pendingSignature;
    if (part.text) {
      if (part.thought) this.builder.appendThinking(part.text);
      else this.appendText(part.text);
    }
    if (part.functionCall) this.#handleFunctionCall(part.functionCall);
    else if (part.inlineData) this.appendOmittedMediaNote(part.inlineData.mimeType);
  }

  #handleFunctionCall({ id, name: alias, args }: FunctionCall): void {
    if (!alias) throw createInvalidResponseError('a tool call has no name.');
    this.flushText();
    if (this.#pendingSignature) {
      this.builder.endThinking({ callSignature: this.#pendingSignature } satisfies GeminiThinkingState);
    }
    this.#pendingSignature = undefined;
    this.builder.startToolCall(this.toolNames.toClientName(alias), id);
    const input = restoreEnumValues(args ?? {}, this.findTool(alias)?.input_schema ?? {});
    this.builder.appendToolArguments(JSON.stringify(input));
  }

  #handleFinishReason({ finishReason, finishMessage = '' }: Candidate): void {
    if (finishReason === 'FINISH_REASON_UNSPECIFIED') return;
    this.stopReason = STOP_REASON_BY_FINISH_REASON.find(([pattern]) => pattern.test(String(finishReason)))?.[1];
    if (this.stopReason === 'refusal') this.explainRefusal(String(finishReason), finishMessage);
    if (this.stopReason) return;
    throw createFinishReasonError(this.request, String(finishReason), finishMessage);
  }
}
