// Sends an HTTP request to a provider and reads the response, with backpressure and an inactivity timeout.
import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { type HttpRequest, type HttpResponseHandler, sendHttpRequest } from '../../util/http-client.ts';
import { tryParseJson } from '../../util/json.ts';
import { MAX_TIMER_MS } from '../../util/process.ts';
import { type ApiError, createBadRequestError, createInvalidResponseError } from '../core/api-error.ts';
import { StringLiterals } from '../core/string-literals.ts';
import type { ProviderConnection } from './adapter.ts';
import {
  createConnectionError,
  createTimeoutError,
  formatExcerpt,
  translateUpstreamError,
  type UpstreamError,
} from './upstream-errors.ts';

/** The limit on a non-streamed response body, and on one frame of a stream. */
export const MAX_PAYLOAD_BYTES = 64 * 1024 * 1024;
/** The response is paused while more than this is unread. */
const HIGH_WATER_MARK_BYTES = 256 * 1024;
/** After a complete response, the time for the provider to end the body so that the connection can be reused. */
const LINGER_MS = 500;

export interface UpstreamCall {
  /** A path that is appended to the provider's base URL, or an absolute URL. */
  path: string;
  headers: Record<string, string | undefined>;
  /** Sent as JSON with POST. Without it the method is GET. */
  body?: unknown;
  /** Converts an error response. Default: `translateUpstreamError`. */
  translateError?(error: UpstreamError): ApiError;
}

/** Resolves when the headers of a successful response arrive. The caller must dispose of the result. */
export async function sendUpstream(connection: ProviderConnection, call: UpstreamCall): Promise<UpstreamResponse> {
  const { id, label, baseUrl } = connection.provider;
  if (!baseUrl) throw createBadRequestError(`${label} needs your resource's URL. Set providers.${id}.baseUrl.`);
  const response = new UpstreamResponse(connection);
  try {
    await response.open(call);
    const { status, headers } = response;
    if (status < 300) return response;
    const error = { status, headers, text: await response.readText().catch(() => '') };
    throw call.translateError?.(error) ?? translateUpstreamError(connection, error);
  } catch (error) {
    response[Symbol.dispose]();
    throw error;
  }
}

export async function fetchUpstreamJson<Body>(connection: ProviderConnection, call: UpstreamCall): Promise<Body> {
  using response = await sendUpstream(connection, call);
  const text = await response.readText();
  const body = tryParseJson(text);
  if (typeof body === 'object' && body !== null) return body as Body;
  const excerpt = formatExcerpt(connection, text);
  throw createInvalidResponseError(`${connection.provider.label} sent a body that is not JSON: ${excerpt}`);
}

/** A provider's HTTP response. Disposing of it cancels the request if the body has not ended. */
export class UpstreamResponse implements HttpResponseHandler, Disposable {
  status = 0;
  headers: IncomingHttpHeaders = {};
  /** Set by the reader once it has a complete model response, even if the HTTP body has not ended. */
  isComplete = false;
  readonly #connection: ProviderConnection;
  #body: Readable | undefined;
  #cancelRequest: (() => void) | undefined;
  #unreadChunks: Buffer[] = [];
  #unreadByteCount = 0;
  #hasEnded = false;
  #error: Error | undefined;
  /** Defined while a reader is waiting. */
  #resumeReader: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  readonly #onAbort = (): void => this.#abort(this.#connection.signal.reason);

  constructor(connection: ProviderConnection) {
    this.#connection = connection;
  }

  /** Sends the request, and resolves when `status` and `headers` are set. */
  async open(call: UpstreamCall): Promise<void> {
    const { signal, timeoutSeconds } = this.#connection;
    signal.throwIfAborted();
    signal.addEventListener('abort', this.#onAbort);
    const onTimeout = (): void => {
      // Time spent waiting for a slow client does not count as provider inactivity.
      if (this.#resumeReader) this.#abort(createTimeoutError(this.#connection));
    };
    this.#timer = setTimeout(onTimeout, Math.min(timeoutSeconds * 1000, MAX_TIMER_MS));
    try {
      this.#cancelRequest = sendHttpRequest(toHttpRequest(this.#connection, call), this);
    } catch (error) {
      this.onError(error as Error);
    }
    while (this.status === 0) await this.#waitForActivity();
  }

  /** Returns all bytes that have arrived since the previous call, or undefined at the end of the body. */
  async readBytes(): Promise<Buffer | undefined> {
    if (this.#unreadChunks.length === 0) this.#body?.resume();
    while (this.#unreadChunks.length === 0) {
      if (this.#hasEnded) return undefined;
      await this.#waitForActivity();
    }
    const chunks = this.#unreadChunks;
    const bytes = chunks.length === 1 ? chunks[0] : Buffer.concat(chunks, this.#unreadByteCount);
    this.#unreadChunks = [];
    this.#unreadByteCount = 0;
    return bytes;
  }

  async readText(): Promise<string> {
    const chunks: Buffer[] = [];
    let byteCount = 0;
    for (let bytes = await this.readBytes(); bytes; bytes = await this.readBytes()) {
      byteCount += bytes.length;
      if (byteCount > MAX_PAYLOAD_BYTES) throw createInvalidResponseError('the body is larger than 64 MB.');
      chunks.push(bytes);
    }
    return Buffer.concat(chunks).toString();
  }

  [Symbol.dispose](): void {
    this.#connection.signal.removeEventListener('abort', this.#onAbort);
    clearTimeout(this.#timer);
    if (this.#hasEnded || this.#error) return;
    const cancelResponse = (): void => this.#abort(new Error('The upstream response was discarded.'));
    if (this.isComplete) this.#timer = setTimeout(cancelResponse, LINGER_MS).unref();
    else cancelResponse();
  }

  onResponse(status: number, headers: IncomingHttpHeaders, body: Readable): void {
    this.status = status;
    this.headers = headers;
    this.#body = body;
    body.on('data', (chunk: Buffer) => {
      this.#unreadChunks.push(chunk);
      this.#unreadByteCount += chunk.length;
      if (this.#unreadByteCount > HIGH_WATER_MARK_BYTES) body.pause();
      this.#notifyReader();
    });
    body.on('end', () => {
      this.#hasEnded = true;
      clearTimeout(this.#timer);
      this.#notifyReader();
    });
    body.on('error', (error) => this.onError(error));
    this.#notifyReader();
  }

  onError(error: Error): void {
    this.#error ??= createConnectionError(this.#connection, error, this.status !== 0);
    this.#notifyReader();
  }

  #abort(reason: Error): void {
    if (this.#hasEnded) return;
    this.#error ??= reason;
    this.#cancelRequest?.();
    this.#notifyReader();
  }

  #notifyReader(): void {
    this.#resumeReader?.();
    this.#resumeReader = undefined;
  }

  #waitForActivity(): Promise<void> {
    if (this.#error) throw this.#error;
    this.#timer?.refresh();
    return new Promise((resolve) => {
      this.#resumeReader = resolve;
    });
  }
}

function toHttpRequest(
  { provider, literals = new StringLiterals() }: ProviderConnection,
  call: UpstreamCall,
): HttpRequest {
  const url = new URL(call.path.startsWith('/') ? provider.baseUrl + call.path : call.path);
  if (provider.query) url.search += `${url.search && '&'}${provider.query}`;
  const headers: Record<string, string> = { 'user-agent': 'roundhouse' };
  for (const [name, value] of Object.entries(call.headers)) if (value !== undefined) headers[name] = value;
  if (provider.headers) {
    // Beta features are a list, to which both the client and the settings may add.
    const betaNames = [headers['anthropic-beta'], provider.headers['anthropic-beta']].filter(Boolean).join(',');
    Object.assign(headers, provider.headers, betaNames && { 'anthropic-beta': betaNames });
  }
  if (!call.body) return { url, method: 'GET', headers };
  headers['content-type'] = 'application/json';
  return { url, method: 'POST', headers, body: literals.encodeJson(call.body) };
}
