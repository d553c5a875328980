// Calls `POST /responses` without server-side state: each request carries the history and its encrypted reasoning.
import { ApiError } from '../../core/api-error.ts';
import type { StreamEvent } from '../../core/stream-events.ts';
import { warnOnce } from '../../core/warnings.ts';
import type { ProviderAdapter } from '../adapter.ts';
import { openAiChatAdapter } from '../openai-chat/adapter.ts';
import { createAuthHeaders } from '../openai-chat/models.ts';
import { prepareOpenAiRequest } from '../openai-request.ts';
import { decodeResponse } from '../response-stream.ts';
import { sendUpstream, type UpstreamResponse } from '../upstream.ts';
import { toResponsesRequest } from './request.ts';
import { ResponsesDecoder } from './response.ts';

/** Encrypted reasoning is bound to an organization and a region, so a change of key can invalidate it. */
const INVALID_REASONING = /encrypted[ _]content.*could not be|could not decrypt|invalid[ _]encrypted[ _]content/is;

export const openAiResponsesAdapter: ProviderAdapter = {
  ...openAiChatAdapter,

  async *streamResponse(request): AsyncGenerator<StreamEvent[]> {
    const { normalized, toolNames, body } = prepareOpenAiRequest(request, 'openai-responses', toResponsesRequest);
    const sendInput = (input: object[]): Promise<UpstreamResponse> =>
      sendUpstream(request, { path: '/responses', headers: createAuthHeaders(request), body: { ...body, input } });
    using response = await sendInput(body.input).catch((error) => {
      if (!(error instanceof ApiError && INVALID_REASONING.test(error.details.providerMessage ?? ''))) throw error;
      warnOnce(`Omitted earlier reasoning, which ${request.provider.label} cannot decrypt.`);
      return sendInput(body.input.filter(({ type }) => type !== 'reasoning'));
    });
    yield* decodeResponse(response, new ResponsesDecoder(request, toolNames, normalized));
  },
};
