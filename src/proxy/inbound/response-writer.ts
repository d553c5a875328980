import { once } from 'node:events';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { ApiErrorDetails } from '../core/api-error.ts';
import type { PassThroughEvent } from '../core/stream-events.ts';

/** An error in a client's protocol, in both of the forms in which it can be sent. */
export interface EncodedError {
  status: number;
  headers: OutgoingHttpHeaders;
  /** The JSON body, used if the response has not started. */
  body: string;
  /** The SSE frame, used if the stream has started. */
  frame: string;
}

/** The official SDKs of both Anthropic and OpenAI obey these headers. */
export function getRetryHeaders({ retryAfterSeconds, shouldRetry }: ApiErrorDetails): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {};
  if (retryAfterSeconds !== undefined) headers['retry-after'] = String(Math.ceil(retryAfterSeconds));
  if (shouldRetry === false) headers['x-should-retry'] = 'false';
  return headers;
}

/** A frame that clients ignore. */
export const SSE_COMMENT = ':\n\n';

export const formatSseEvent = (name: string, data: string): string =>
  `event: ${name}\ndata: ${data.includes('\n') ? data.replaceAll('\n', '\ndata: ') : data}\n\n`;

/** Writes one HTTP response: a JSON body, or server-sent events flushed once per event loop iteration. */
export class ResponseWriter {
  /** Aborts when the client disconnects before the response ends. */
  readonly signal: AbortSignal;
  /** Sent with the first write. */
  headers: OutgoingHttpHeaders = {};
  /** Content has been written, so another attempt cannot replace it. Keep-alive frames do not count. */
  hasContent = false;
  readonly #response: ServerResponse;
  #jsonBody: string | undefined;
  #pendingFrames = '';
  #scheduledFlush: NodeJS.Immediate | undefined;
  #keepAliveTimer: NodeJS.Timeout | undefined;

  constructor(response: ServerResponse) {
    const disconnect = new AbortController();
    this.signal = disconnect.signal;
    this.#response = response;
    response.on('close', () => {
      clearInterval(this.#keepAliveTimer);
      if (!response.writableEnded) disconnect.abort();
    });
  }

  writeJson(json: string): void {
    this.hasContent = true;
    this.#jsonBody = json;
  }

  writeFrames(frames: string): void {
    this.hasContent = true;
    this.#pendingFrames += frames;
    this.#scheduledFlush ??= setImmediate(() => this.#flush());
  }

  writePassThrough(event: PassThroughEvent): void {
    if (event.part === 'sse_event') this.writeFrames(formatSseEvent(event.name, event.data));
    else if (event.part === 'body') this.writeJson(event.json);
    else Object.assign(this.headers, event.headers);
  }

  writeError({ status, headers, body, frame }: EncodedError): void {
    if (this.hasContent || this.#response.headersSent) this.writeFrames(frame);
    else {
      this.#response.statusCode = status;
      Object.assign(this.headers, headers);
      this.writeJson(body);
    }
  }

  /** Writes `frame` after every `intervalSeconds` without output. The first one commits the status to 200. */
  startKeepAlive(frame: string, intervalSeconds: number): void {
    this.#keepAliveTimer ??= setInterval(() => {
      if (!this.#response.writableNeedDrain) this.#writeToSocket(frame);
    }, intervalSeconds * 1000);
  }

  /** Stops keep-alive frames between attempts, unless the status is already sent, so that an error can still set it. */
  pauseKeepAlive(): void {
    if (this.#response.headersSent) return;
    clearInterval(this.#keepAliveTimer);
    this.#keepAliveTimer = undefined;
  }

  async waitForDrain(): Promise<void> {
    if (this.#response.writableNeedDrain) await once(this.#response, 'drain', { signal: this.signal });
  }

  end(): void {
    clearInterval(this.#keepAliveTimer);
    clearImmediate(this.#scheduledFlush);
    const text = this.#jsonBody ?? this.#pendingFrames;
    if (!this.#response.headersSent) {
      this.headers['content-length'] = Buffer.byteLength(text);
      this.#writeHead();
    }
    this.#response.end(text);
  }

  #flush(): void {
    this.#scheduledFlush = undefined;
    this.#writeToSocket(this.#pendingFrames);
    this.#pendingFrames = '';
    this.#keepAliveTimer?.refresh();
  }

  #writeToSocket(frames: string): void {
    if (!this.#response.headersSent) this.#writeHead();
    this.#response.write(frames);
  }

  #writeHead(): void {
    this.headers['content-type'] =
      this.#jsonBody === undefined ? 'text/event-stream; charset=utf-8' : 'application/json';
    this.headers['cache-control'] = 'no-cache';
    this.#response.writeHead(this.#response.statusCode, this.headers);
  }
}
