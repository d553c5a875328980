// Calls OpenAI-compatible `POST /chat/completions` servers, such as OpenRouter, Ollama and LM Studio.
import { formatContextOverflow } from '../../../proxy-client/protocol.ts';
import { ApiError } from '../../core/api-error.ts';
import type { StreamEvent } from '../../core/stream-events.ts';
import {
  countMinTextTokens,
  getRemainingContextTokens,
  MIN_USEFUL_OUTPUT_TOKENS,
} from '../../transform/token-estimate.ts';
import type { ProviderAdapter, ProviderRequest } from '../adapter.ts';
import { isGateway } from '../client-fields.ts';
import { prepareOpenAiRequest } from '../openai-request.ts';
import { decodeResponse } from '../response-stream.ts';
import { fetchUpstreamJson, sendUpstream } from '../upstream.ts';
import { createAuthHeaders, fetchLoadedContextWindows, listChatModels } from './models.ts';
import { toChatCompletionRequest } from './request.ts';
import { ChatCompletionDecoder } from './response.ts';

/** Claude Code requests 128,000, which few other models allow and for which OpenRouter requires credit. */
const DEFAULT_MAX_OUTPUT_TOKENS = 32_768;
/** A prompt of this size fits every default context window of Ollama. */
const MIN_OLLAMA_CONTEXT_WINDOW = 2048;

export const openAiChatAdapter: ProviderAdapter = {
  async *streamResponse(request): AsyncGenerator<StreamEvent[]> {
    const { quirks, normalized, toolNames, body } = prepareOpenAiRequest(
      request,
      'openai-chat',
      toChatCompletionRequest,
    );
    if (quirks.truncatesSilently) assertPromptFits(request, request.info.contextWindow);
    const call = { path: '/chat/completions', headers: createAuthHeaders(request), body };
    using response = await sendUpstream(request, call);
    if (quirks.truncatesSilently) await assertPromptFitsLoadedModel(request);
    yield* decodeResponse(response, new ChatCompletionDecoder(request, toolNames, normalized));
  },

  listModels: listChatModels,

  /** Gemini's signatures, and the encrypted `reasoning_details` of OpenRouter and unknown gateways, follow the calls. */
  hasTrailingReasoning({ provider, info }): boolean {
    return info.model.includes('gemini') || isGateway(provider);
  },

  /** These servers reject a request if its prompt plus `max_tokens` exceeds the context window. */
  getMaxOutputTokens({ contextWindow, maxOutputTokens }, estimatedInputTokens): number {
    const remainingTokens = getRemainingContextTokens(estimatedInputTokens, contextWindow ?? Infinity);
    return Math.min(maxOutputTokens ?? DEFAULT_MAX_OUTPUT_TOKENS, Math.max(remainingTokens, MIN_USEFUL_OUTPUT_TOKENS));
  },

  /** OpenRouter lists its models without authentication. */
  async validateKey(connection): Promise<void> {
    if (connection.provider.presetId !== 'openrouter') return;
    await fetchUpstreamJson(connection, { path: '/key', headers: createAuthHeaders(connection) }).catch((error) => {
      if (error instanceof ApiError && error.status === 401) throw error;
    });
  },
};

/** The estimate from the prompt's size is far too low for numbers and encoded data. */
function estimatePromptTokens({ meter, body }: ProviderRequest): number {
  const contents = [body.system, ...body.messages.map(({ content }) => content)];
  const minTokens = contents.reduce((sum, content) => sum + countMinTextTokens(content), 0);
  return Math.max(meter.estimatedInputTokens, minTokens);
}

function assertPromptFits(request: ProviderRequest, contextWindow: number | undefined): void {
  if (!contextWindow) return;
  const promptTokens = estimatePromptTokens(request);
  if (promptTokens <= contextWindow) return;
  const overflow = formatContextOverflow(promptTokens, contextWindow);
  throw new ApiError(400, `${overflow}. Raise OLLAMA_CONTEXT_LENGTH and restart Ollama.`, { kind: 'context_overflow' });
}

/** Ollama reports a context window only for a loaded model, so other models are checked once the response starts. */
async function assertPromptFitsLoadedModel(request: ProviderRequest): Promise<void> {
  const { info } = request;
  if (info.contextWindow || estimatePromptTokens(request) <= MIN_OLLAMA_CONTEXT_WINDOW) return;
  const contextWindows = await fetchLoadedContextWindows(request);
  assertPromptFits(request, contextWindows.get(info.model) ?? contextWindows.get(`${info.model}:latest`));
}
