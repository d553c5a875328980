// Calls the Anthropic Messages API. It is the internal format, so a Messages client's responses are passed through.

import { REASONING_EFFORTS } from '../../../config/model-quirks.ts';
import type { ModelInfo } from '../../../proxy-client/protocol.ts';
import type { StreamEvent } from '../../core/stream-events.ts';
import type { ProviderAdapter } from '../adapter.ts';
import { decodeResponse } from '../response-stream.ts';
import { fetchUpstreamJson } from '../upstream.ts';
import { createBaseHeaders, createMessagesCall, sendMessagesRequest } from './request.ts';
import { decodeMessageBody, getForwardedHeaders, PassThroughDecoder } from './response.ts';
import { streamTranslatedResponse } from './translation.ts';

type Support = { supported?: boolean } | null | undefined;

interface ListedModel {
  id: string;
  max_input_tokens?: number | null;
  max_tokens?: number | null;
  capabilities?: {
    image_input?: Support;
    thinking?: Support & { types?: Record<string, Support> };
    effort?: Partial<Record<(typeof REASONING_EFFORTS)[number], Support>>;
  } | null;
}

export const anthropicAdapter: ProviderAdapter = {
  async *streamResponse(request): AsyncGenerator<StreamEvent[]> {
    if (request.client.protocol !== 'anthropic-messages') return yield* streamTranslatedResponse(request);
    using response = await sendMessagesRequest(request);
    yield [{ type: 'pass_through', part: 'headers', headers: getForwardedHeaders(response.headers) }];
    if (request.body.stream) yield* decodeResponse(response, new PassThroughDecoder(request));
    else yield [decodeMessageBody(request, await response.readText())];
  },

  async countTokens(request): Promise<number | undefined> {
    const call = createMessagesCall(request, '/v1/messages/count_tokens');
    return (await fetchUpstreamJson<{ input_tokens?: number }>(request, call)).input_tokens;
  },

  async listModels(connection): Promise<ModelInfo[]> {
    const call = { path: '/v1/models?limit=1000', headers: createBaseHeaders(connection) };
    const { data = [] } = await fetchUpstreamJson<{ data?: ListedModel[] }>(connection, call);
    return data.map(({ id, max_input_tokens, max_tokens, capabilities }) => ({
      provider: connection.provider.id,
      model: id,
      contextWindow: max_input_tokens || undefined,
      maxOutputTokens: max_tokens || undefined,
      tools: true,
      images: capabilities?.image_input?.supported,
      thinking: capabilities?.thinking?.supported,
      thinkingTypes:
        capabilities?.thinking?.types &&
        Object.entries(capabilities.thinking.types).flatMap(([type, support]) => (support?.supported ? type : [])),
      efforts: capabilities?.effort && REASONING_EFFORTS.filter((effort) => capabilities.effort?.[effort]?.supported),
    }));
  },
};
