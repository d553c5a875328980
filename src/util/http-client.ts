// The one HTTP client. Every request honours the user's proxy settings and CA certificates; loopback bypasses the proxy.
// `httpFetch` is the general API. `sendHttpRequest` and `httpRequest` are for the latency-critical model requests.

import type { Agent, ClientRequest, IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import type { RequestInit, Response } from 'undici';
import { getErrorCode, getErrorMessage } from './errors.ts';
import { log } from './logger.ts';
import { getHttpProxies, getSecureContext, isLoopbackUrl, systemProxy } from './network-settings.ts';

export type FetchResponse = Response;

export interface FetchOptions extends Omit<RequestInit, 'dispatcher'> {
  /** The maximum wait for the response headers, and between body chunks. Default: no timeout. */
  inactivityTimeoutMs?: number;
}

export interface HttpRequest {
  url: URL;
  method: 'GET' | 'POST';
  headers: Record<string, string>;
  body?: Buffer | string;
  signal?: AbortSignal;
  /** Whether to resend once if a reused keep-alive connection is reset before the response. Default: true. */
  retryOnConnectionReset?: boolean;
}

export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

export interface HttpResponseHandler {
  onResponse(status: number, headers: IncomingHttpHeaders, body: Readable): void;
  onError(error: Error): void;
}

type CancelRequest = () => void;

const KEEP_ALIVE_OPTIONS = { keepAlive: true, timeout: 30_000 };
const CONNECT_TIMEOUT_SECONDS = 10;
/** How a network that requires a proxy fails a direct connection. */
const CONNECT_ERROR_CODE =
  /^E(NOTFOUND|AI_AGAIN|CONNREFUSED|CONNRESET|NETUNREACH|HOSTUNREACH|TIMEDOUT)$|CONNECT_TIMEOUT/;

let httpAgent: Agent | undefined;
let httpsAgent: Agent | undefined;

/** WHATWG `fetch` on undici. */
export function httpFetch(url: string | URL, options: FetchOptions = {}): Promise<FetchResponse> {
  return fetchOnce(url, options).catch(async (error) => {
    if (!(await tryEnableSystemProxy(String(url), error?.cause))) throw error;
    return fetchOnce(url, options);
  });
}

async function fetchOnce(url: string | URL, options: FetchOptions): Promise<FetchResponse> {
  const { inactivityTimeoutMs: timeoutMs, ...init } = options;
  const { fetch, dispatcher } = await import('./undici-dispatcher.ts');
  if (timeoutMs === undefined) return fetch(url, { ...init, dispatcher });
  const dispatcherWithTimeout = dispatcher.compose(
    (dispatch) => (request, handler) =>
      dispatch({ ...request, headersTimeout: timeoutMs, bodyTimeout: timeoutMs }, handler),
  );
  return fetch(url, { ...init, dispatcher: dispatcherWithTimeout });
}

/**
 * Sends `request` and streams the response to `handler`, with no redirects and no timeout after connecting.
 *
 * A request that needs no HTTP proxy uses `node:http`, the one exception to undici. On Node 22.24 with undici 7.30,
 * loading undici takes 67 ms of CPU time and adds 23 MB to the proxy's peak memory. It then saves no time on a small
 * request or on a stream whose chunks arrive singly, and 1.5 ms on 2,000 chunks that arrive at once.
 */
export function sendHttpRequest(request: HttpRequest, handler: HttpResponseHandler): CancelRequest {
  let hasEnded = false;
  let cancelAttempt = sendOnce(request, {
    onResponse(status, headers, body) {
      hasEnded = true;
      handler.onResponse(status, headers, body);
    },
    async onError(error) {
      const canRetry = !hasEnded && (await tryEnableSystemProxy(request.url.origin, error));
      if (canRetry && !hasEnded) cancelAttempt = sendOnce(request, handler);
      else handler.onError(error);
    },
  });
  return () => {
    hasEnded = true;
    cancelAttempt();
  };
}

const sendOnce = (request: HttpRequest, handler: HttpResponseHandler): CancelRequest =>
  requiresHttpProxy(request.url) ? sendWithUndici(request, handler) : sendWithNodeHttp(request, handler);

/**
 * Reading the system's proxy settings starts a process, so it happens only after a connection to `url` has failed with
 * `error`. A failure through that proxy reads them again, because the machine may have changed networks. Returns
 * whether the system has a proxy to retry with.
 */
async function tryEnableSystemProxy(url: string, error: unknown): Promise<boolean> {
  const { httpProxy, httpsProxy } = getHttpProxies();
  if (httpProxy || httpsProxy || isLoopbackUrl(url) || !CONNECT_ERROR_CODE.test(String(getErrorCode(error))))
    return false;
  const { loadSystemProxyResolver } = await import('./system-proxy.ts');
  systemProxy.resolver = await loadSystemProxyResolver().catch((cause) => {
    log.warn(`Cannot load the system's proxy auto-configuration script: ${getErrorMessage(cause)}`);
    return undefined;
  });
  return systemProxy.resolver !== undefined;
}

/** The promise form of `sendHttpRequest`. Resolves when the response headers arrive. */
export function httpRequest(request: HttpRequest): Promise<HttpResponse> {
  return new Promise((resolve, reject) => {
    sendHttpRequest(request, {
      onResponse: (status, headers, body) => resolve({ status, headers, body }),
      onError: reject,
    });
  });
}

function requiresHttpProxy({ origin }: URL): boolean {
  if (isLoopbackUrl(origin)) return false;
  const { httpProxy, httpsProxy } = getHttpProxies();
  return httpProxy !== '' || httpsProxy !== '' || systemProxy.resolver !== undefined;
}

function sendWithUndici(request: HttpRequest, handler: HttpResponseHandler): CancelRequest {
  const { url, method, headers, body } = request;
  const controller = new AbortController();
  const signal = request.signal ? AbortSignal.any([controller.signal, request.signal]) : controller.signal;
  const options = { origin: url.origin, path: url.pathname + url.search, method, headers, body, signal };
  import('./undici-dispatcher.ts')
    .then(({ dispatcher }) => dispatcher.request(options))
    .then((response) => handler.onResponse(response.statusCode, response.headers, response.body))
    .catch((error) => handler.onError(error));
  return () => controller.abort();
}

function sendWithNodeHttp(request: HttpRequest, handler: HttpResponseHandler): CancelRequest {
  const { url, method, headers, body, signal } = request;
  let canRetry = request.retryOnConnectionReset ?? true;
  const options = { method, headers, signal, agent: getNodeAgent(url) };
  const clientRequest = process.getBuiltinModule('node:http').request(url, options, (response) => {
    canRetry = false;
    handler.onResponse(response.statusCode as number, response.headers, response);
  });
  let cancelAttempt: CancelRequest = () => clientRequest.destroy();
  clientRequest.on('error', (error) => {
    // The server closed an idle keep-alive connection just as it was reused.
    if (canRetry && clientRequest.reusedSocket && getErrorCode(error) === 'ECONNRESET') {
      cancelAttempt = sendWithNodeHttp({ ...request, retryOnConnectionReset: false }, handler);
    } else handler.onError(error);
  });
  if (!clientRequest.reusedSocket) setConnectTimeout(clientRequest);
  clientRequest.end(body);
  return () => {
    canRetry = false;
    cancelAttempt();
  };
}

function getNodeAgent({ protocol }: URL): Agent {
  if (protocol === 'https:') {
    httpsAgent ??= new (process.getBuiltinModule('node:https').Agent)({
      ...KEEP_ALIVE_OPTIONS,
      secureContext: getSecureContext(),
    });
    return httpsAgent;
  }
  httpAgent ??= new (process.getBuiltinModule('node:http').Agent)(KEEP_ALIVE_OPTIONS);
  return httpAgent;
}

function setConnectTimeout(clientRequest: ClientRequest): void {
  const timer = setTimeout(() => {
    if (!clientRequest.socket?.connecting) return;
    const error = new Error(`no connection within ${CONNECT_TIMEOUT_SECONDS} seconds`);
    clientRequest.destroy(Object.assign(error, { code: 'ETIMEDOUT' }));
  }, CONNECT_TIMEOUT_SECONDS * 1000).unref();
  clientRequest.once('close', () => clearTimeout(timer));
}
