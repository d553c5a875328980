// OpenAI's Responses API as clients see it: `POST /v1/responses`, streamed or not, and always stateless.
import { encodeOpenAiError } from '../openai/errors.ts';
import { removeCodeFences } from '../openai/json-mode.ts';
import { RequestBuilder } from '../openai/request-builder.ts';
import type { InboundProtocol, InboundRequest } from '../protocol.ts';
import { SSE_COMMENT } from '../response-writer.ts';
import { convertResponsesRequest, validateResponsesRequest } from './request.ts';
import { formatFailureEvents, ResponsesEncoder } from './response.ts';

export const openAiResponses: InboundProtocol = {
  name: 'openai-responses',
  // OpenAI's SDK rejects any event before `response.created`.
  keepAliveFrame: SSE_COMMENT,
  parseRequest(json): InboundRequest {
    const request = validateResponsesRequest(json);
    const builder = new RequestBuilder();
    const body = convertResponsesRequest(request, builder);
    return {
      body,
      overheadByteCount: builder.overheadByteCount,
      createEncoder(writer, { model }) {
        const encoder = new ResponsesEncoder(writer, model, request, builder.tools);
        return request.text?.format?.type === 'json_object' ? removeCodeFences(encoder) : encoder;
      },
    };
  },
  encodeError: (error) => ({ ...encodeOpenAiError(error), frame: formatFailureEvents(error) }),
};
