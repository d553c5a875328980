// The HTTP client of the Roundhouse proxy. Retries and timeouts are the proxy's job, so it has none, and it avoids
// Anthropic's SDK, which is slow to load.

import { text as readStreamText } from 'node:stream/consumers';
import { createParser } from 'eventsource-parser';
import { formatModelRef } from '../config/providers.ts';
import { type HttpResponse, httpRequest } from '../util/http-client.ts';
import { ANTHROPIC_API_VERSION, type ModelInfo, PROXY_ROUTES, type ProxyEndpoint } from './protocol.ts';
import { createConnectionLostError, parseProxyError } from './response-errors.ts';

interface ProxyRequest {
  path: string;
  query?: Record<string, string | undefined>;
  /** If set, the method is POST. */
  body?: object;
  headers?: Record<string, string | undefined>;
  signal?: AbortSignal;
}

/** Resolves when the headers of an HTTP 200 response arrive. Any other status rejects with the proxy's error. */
export async function sendProxyRequest(proxy: ProxyEndpoint, request: ProxyRequest): Promise<HttpResponse> {
  const response = await openProxyRequest(proxy, request);
  if (response.status === 200) return response;
  const error = parseProxyError(await readResponseText(response), response.status);
  const retryAfterSeconds = Number(response.headers['retry-after']);
  if (retryAfterSeconds > 0)
    error.message = `${error.message.replace(/\.$/, '')}. Try again in ${retryAfterSeconds} s.`;
  throw error;
}

/** Like `sendProxyRequest`, but resolves for every HTTP status. */
export async function openProxyRequest(proxy: ProxyEndpoint, request: ProxyRequest): Promise<HttpResponse> {
  const { path, body, signal } = request;
  const query = String(new URLSearchParams(omitUndefinedValues(request.query)));
  return httpRequest({
    url: new URL(proxy.url + path + (query && `?${query}`)),
    method: body ? 'POST' : 'GET',
    headers: {
      'x-api-key': proxy.token,
      'anthropic-version': ANTHROPIC_API_VERSION,
      'content-type': 'application/json',
      ...proxy.headers,
      ...omitUndefinedValues(request.headers),
    },
    body: body && JSON.stringify(body),
    signal,
    // Callers report a lost connection, and look the proxy up again before they retry.
    retryOnConnectionReset: false,
  }).catch((error: unknown) => {
    throw error instanceof TypeError ? error : createConnectionLostError(error);
  });
}

export const requestProxyJson = async <Value>(proxy: ProxyEndpoint, request: ProxyRequest): Promise<Value> =>
  JSON.parse(await readResponseText(await sendProxyRequest(proxy, request))) as Value;

/** Yields the parsed data of each server-sent event. Throws on an `error` event. */
export async function* readProxyEventStream<Event>(response: HttpResponse): AsyncGenerator<Event> {
  const pendingEvents: { event?: string; data: string }[] = [];
  const parser = createParser({ onEvent: (message) => pendingEvents.push(message) });
  for await (const chunk of readTextChunks(response)) {
    parser.feed(chunk);
    for (const { event, data } of pendingEvents.splice(0)) {
      if (event === 'error') throw parseProxyError(data);
      yield JSON.parse(data) as Event;
    }
  }
}

export const readResponseText = (response: HttpResponse): Promise<string> => readStreamText(readTextChunks(response));

async function* readTextChunks({ body }: HttpResponse): AsyncGenerator<string> {
  try {
    yield* body.setEncoding('utf8');
  } catch (error) {
    throw createConnectionLostError(error);
  }
}

const omitUndefinedValues = (values: Record<string, string | undefined> = {}): Record<string, string> =>
  Object.fromEntries(Object.entries(values).filter((entry): entry is [string, string] => entry[1] !== undefined));

/** Returns `model` as `PROVIDER:MODEL`. Rejects with `missing_key` if the proxy could not send it a request. */
export async function resolveUsableModel(proxy: ProxyEndpoint, model: string, signal?: AbortSignal): Promise<string> {
  const request = { path: PROXY_ROUTES.model, query: { model, requireKey: 'true' }, signal };
  return formatModelRef(await requestProxyJson<ModelInfo>(proxy, request));
}
