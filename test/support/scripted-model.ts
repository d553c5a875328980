import { formatSseFrame } from '../fakes/protocol-helpers.ts';
import { startFakeProvider } from '../fakes/provider.ts';

/** Starts a fake provider that sends the queued responses, then the default. A response may be a function of the turn. */
export async function startScriptedModel(name = 'openrouter') {
  const responses = [];
  let defaultResponse = 'Done.';
  const fake = await startFakeProvider(name, (turn) => {
    const next = responses.shift() ?? defaultResponse;
    return typeof next === 'function' ? next(turn) : next;
  });
  return {
    ...fake,
    queueResponses: (...next) => void responses.splice(0, responses.length, ...next),
    setDefaultResponse(response) {
      defaultResponse = response;
    },
    getLastRequest: () => fake.requests.at(-1),
    getLastToolResult: () => fake.requests.at(-1).toolResults.at(-1).text,
  };
}

export const createToolCallResponse = (name, input) => ({ calls: [{ name, input }] });

/** A response that is deferred until `release()`. `requested` resolves with the turn when the request arrives. */
export function createDeferredResponse(response = 'Done.') {
  const [requested, released] = [Promise.withResolvers(), Promise.withResolvers()];
  const handleRequest = (turn) => {
    requested.resolve(turn);
    return released.promise;
  };
  return Object.assign(handleRequest, { requested: requested.promise, release: () => released.resolve(response) });
}

/** An OpenRouter response that the test streams chunk by chunk. */
export function createStreamingResponse() {
  const { promise, resolve } = Promise.withResolvers();
  const formatChunk = (delta, finish_reason = null) =>
    formatSseFrame({ id: 'gen-1', choices: [{ index: 0, delta, finish_reason }] });
  const usage = formatSseFrame({
    id: 'gen-1',
    choices: [],
    usage: { prompt_tokens: 1000, completion_tokens: 20, cost: 0 },
  });
  return {
    raw: (serverResponse) => resolve(serverResponse.writeHead(200, { 'content-type': 'text/event-stream' })),
    writeThinking: async (reasoning) => (await promise).write(formatChunk({ reasoning })),
    writeText: async (content) => (await promise).write(formatChunk({ content })),
    end: async () => (await promise).end(`${formatChunk({}, 'stop')}${usage}data: [DONE]\n\n`),
    isClosed: async () => (await promise).destroyed,
  };
}

export const neverRespond = () => new Promise(() => {});

/** An OpenRouter response whose connection closes after `content`. */
export const createDroppedStream = (content, reasoning) => ({
  raw: (response) =>
    response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .write(formatSseFrame({ choices: [{ index: 0, delta: { reasoning, content } }] }), () => response.socket.end()),
});
