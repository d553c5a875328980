// OpenAI's chat completions API as clients see it: `POST /v1/chat/completions`, streamed or not.
import { encodeOpenAiError } from '../openai/errors.ts';
import { removeCodeFences } from '../openai/json-mode.ts';
import { RequestBuilder } from '../openai/request-builder.ts';
import type { InboundProtocol, InboundRequest } from '../protocol.ts';
import { SSE_COMMENT } from '../response-writer.ts';
import { convertChatRequest, validateChatRequest } from './request.ts';
import { ChatCompletionEncoder } from './response.ts';

export const openAiChat: InboundProtocol = {
  name: 'openai-chat',
  keepAliveFrame: SSE_COMMENT,
  parseRequest(json): InboundRequest {
    const request = validateChatRequest(json);
    const builder = new RequestBuilder();
    const body = convertChatRequest(request, builder);
    return {
      body,
      overheadByteCount: builder.overheadByteCount,
      createEncoder(writer, options) {
        const encoder = new ChatCompletionEncoder(writer, options, request, builder.tools);
        return request.response_format?.type === 'json_object' ? removeCodeFences(encoder) : encoder;
      },
    };
  },
  encodeError: encodeOpenAiError,
};
