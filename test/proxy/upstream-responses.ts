// Builders for raw upstream responses, including malformed ones that the fake providers never send.
import { formatSseFrame } from '../fakes/protocol-helpers.ts';

export const DONE_FRAME = 'data: [DONE]\n\n';
export const formatChatChunk = (delta, finish_reason = null) =>
  formatSseFrame({ choices: [{ index: 0, delta, finish_reason }] });
export const formatToolCallChunk = (index, id, name, json) =>
  formatChatChunk({ tool_calls: [{ index, id, function: { name, arguments: json } }] });
export const formatFinishFrames = (reason) => formatChatChunk({}, reason) + DONE_FRAME;
export const formatGeminiChunk = (parts, finishReason) =>
  formatSseFrame({ candidates: [{ content: { role: 'model', parts }, finishReason }] });

export const writeStreamHeaders = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' });

export const createStreamResponse = (...frames) => ({
  raw: (response) => writeStreamHeaders(response).end(frames.join('')),
});

/** Sends `bytes`, then drops the connection. */
export const createDroppedResponse = (bytes) => ({
  raw: (response) => writeStreamHeaders(response).write(bytes, () => response.destroy()),
});

export const createJsonResponse = (status, body, headers) => ({
  raw: (response) =>
    response
      .writeHead(status, { 'content-type': 'application/json', ...headers })
      .end(typeof body === 'string' ? body : JSON.stringify(body)),
});

/** For each hosted provider, formats the frames that start a response with `text`. */
export const FIRST_TEXT_FRAMES = {
  gemini: (text) => formatGeminiChunk([{ text }]),
  openrouter: (content) => formatChatChunk({ content }),
  anthropic: (text) =>
    [
      { type: 'message_start', message: { id: 'msg_1', role: 'assistant', content: [], usage: { input_tokens: 1 } } },
      { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
      { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } },
    ]
      .map((event) => `event: ${event.type}\n${formatSseFrame(event)}`)
      .join(''),
};
