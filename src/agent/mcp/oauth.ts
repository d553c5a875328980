// OAuth for HTTP servers: the browser sign-in, and requests with a stored token. Only the user starts a sign-in.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { tryAcquireFileLock } from '../../db/file-lock.ts';
import { getErrorCauseMessage, getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { type FetchOptions, type FetchResponse, httpFetch } from '../../util/http-client.ts';
import { isLoopbackUrl } from '../../util/network-settings.ts';
import { splitWords, truncateLine } from '../../util/text.ts';
import type { CredentialStore, OAuthSession } from './credential-store.ts';
import {
  type AuthChallenge,
  type HttpFetch,
  parseAuthChallenge,
  refreshTokens,
  runAuthorizationFlow,
} from './sdk-client.ts';
import type { HttpServerEntry } from './server-config.ts';

const SIGN_IN_TIMEOUT_MINUTES = 5;
const REQUEST_TIMEOUT_MS = 20_000;
const LOCK_POLL_INTERVAL_MS = 50;
const CALLBACK_PATH = '/callback';

const mergeScopes = (...scopes: (string | undefined)[]): string | undefined =>
  [...new Set(splitWords(scopes.join(' ')))].join(' ') || undefined;

function assertEncrypted(url: string | URL): void {
  const { protocol, href, origin } = new URL(url);
  if (protocol === 'https:' || (protocol === 'http:' && isLoopbackUrl(href))) return;
  throw new Error(`OAuth needs HTTPS, but the URL is on ${protocol === 'http:' ? origin : protocol}.`);
}

/** Returns the `fetch` for discovery and token requests. It sends none of the entry's headers. */
const createOAuthFetch =
  (signal?: AbortSignal): HttpFetch =>
  (url, init) => {
    assertEncrypted(url);
    const signals = [AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...(signal ? [signal] : [])];
    return httpFetch(url, { ...init, signal: AbortSignal.any(signals) });
  };

/** The authorization of one connection. */
export class ServerAuthorization {
  /** Set once the server has rejected a request for lack of a valid token or of a scope. */
  challenge: AuthChallenge | undefined;
  /** Every token that was read or received, so that it can be redacted. */
  readonly secrets = new Set<string>();
  readonly #entry: HttpServerEntry;
  readonly #store: CredentialStore;
  #hasSucceeded = false;

  /** `entry` has its variables expanded. */
  constructor(entry: HttpServerEntry, store: CredentialStore) {
    this.#entry = entry;
    this.#store = store;
  }

  /** Sends the stored token, and refreshes it once after HTTP 401. */
  async fetchWithToken(url: string | URL, init: FetchOptions = {}): Promise<FetchResponse> {
    const sendRequest = (session: OAuthSession | undefined): Promise<FetchResponse> => {
      const headers = new Headers(init.headers as HeadersInit);
      const isServerOrigin = new URL(url).origin === new URL(this.#entry.url).origin;
      if (session && isServerOrigin) headers.set('authorization', `Bearer ${session.accessToken}`);
      return httpFetch(url, { ...init, headers: Object.fromEntries(headers) });
    };
    const session = this.#readSession();
    let response = await sendRequest(session);
    const newSession = response.status === 401 && session && (await this.#refreshSession(session));
    if (newSession) {
      await response.body?.cancel();
      response = await sendRequest(newSession);
    }
    // A server that accepts calls may still reject the GET request of its optional event stream.
    const challenge = init.method === 'POST' || !this.#hasSucceeded ? await parseAuthChallenge(response) : undefined;
    if (challenge?.scope) this.#recordRequiredScope(challenge.scope);
    this.challenge = challenge ?? this.challenge;
    this.#hasSucceeded ||= response.ok;
    return response;
  }

  /** Runs the authorization code flow with PKCE and a loopback redirect, and stores the tokens. */
  async signIn(openUrl: (url: string) => void | Promise<void>, signal: AbortSignal): Promise<void> {
    const { url: serverUrl, oauth = {} } = this.#entry;
    assertEncrypted(serverUrl);
    const timeout = AbortSignal.timeout(SIGN_IN_TIMEOUT_MINUTES * 60_000);
    const flowSignal = AbortSignal.any([signal, timeout]);
    const state = randomUUID();
    const listener = await listenForRedirect(oauth.callbackPort, state, flowSignal);
    try {
      const session = await runAuthorizationFlow({
        ...oauth,
        serverUrl,
        state,
        redirectUrl: listener.redirectUrl,
        scope:
          mergeScopes(...[oauth.scopes ?? []].flat()) ?? mergeScopes(this.#readSession()?.scope, this.challenge?.scope),
        resourceMetadataUrl: this.challenge?.resourceMetadataUrl,
        fetch: createOAuthFetch(flowSignal),
        async requestCode(authorizationUrl) {
          assertEncrypted(authorizationUrl);
          await openUrl(authorizationUrl.href);
          return listener.code;
        },
      });
      this.#store.updateCredentials({ oauth: session });
    } catch (error) {
      signal.throwIfAborted();
      const cause = timeout.aborted ? `It took over ${SIGN_IN_TIMEOUT_MINUTES} minutes.` : getErrorCauseMessage(error);
      throw new RoundhouseError('sign_in_failed', `The sign-in failed. ${truncateLine(cause, 300)}`);
    } finally {
      listener.close();
    }
  }

  /** Reads the file for each request, because another process may have refreshed or deleted the tokens. */
  #readSession(): OAuthSession | undefined {
    const { oauth: session } = this.#store.readCredentials();
    if (session?.serverUrl !== this.#entry.url) return undefined;
    for (const token of [session.accessToken, session.refreshToken]) if (token) this.secrets.add(token);
    return session;
  }

  #recordRequiredScope(scope: string): void {
    const session = this.#readSession();
    if (session) this.#store.updateCredentials({ oauth: { ...session, scope: mergeScopes(session.scope, scope) } });
  }

  /** Holds a lock across processes, because a refresh token may be valid only once. Returns undefined if it is rejected. */
  async #refreshSession(rejectedSession: OAuthSession): Promise<OAuthSession | undefined> {
    const releaseLock = await acquireLock(`${this.#store.file}.lock`);
    try {
      const session = this.#readSession();
      if (session?.accessToken !== rejectedSession.accessToken) return session;
      const newSession = await refreshTokens(session, createOAuthFetch()).catch((error: unknown) => {
        throw new Error(`The access token could not be refreshed: ${getErrorCauseMessage(error)}`);
      });
      // The user may have signed out or in during the request.
      if (this.#readSession()?.accessToken === session.accessToken)
        this.#store.updateCredentials({ oauth: newSession });
      return this.#readSession();
    } finally {
      releaseLock();
    }
  }
}

/** A holder releases the lock within `REQUEST_TIMEOUT_MS`, or by exiting. */
async function acquireLock(file: string): Promise<() => void> {
  for (;;) {
    const releaseLock = tryAcquireFileLock(file);
    if (releaseLock) return releaseLock;
    await delay(LOCK_POLL_INTERVAL_MS);
  }
}

/** `code` resolves with the authorization code of the first redirect that has `state`. */
async function listenForRedirect(
  port: number | undefined,
  state: string,
  signal: AbortSignal,
): Promise<{ redirectUrl: string; code: Promise<string>; close(): void }> {
  const { promise: code, resolve, reject } = Promise.withResolvers<string>();
  // The flow may fail before it awaits the code.
  code.catch(() => {});
  signal.addEventListener('abort', () => reject(signal.reason));
  const server = createServer((request, response) => {
    const sendResponse = (status: number, text: string): unknown =>
      response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8', connection: 'close' }).end(text);
    const url = URL.parse(request.url ?? '', 'http://localhost');
    if (url?.pathname !== CALLBACK_PATH || url.searchParams.get('state') !== state) {
      return sendResponse(400, 'This is not the sign-in that Roundhouse is waiting for.');
    }
    const { code: value, error = 'no code', error_description: description } = Object.fromEntries(url.searchParams);
    if (value) resolve(value);
    else reject(new Error(`The authorization server answered: ${description ?? error}`));
    return sendResponse(200, `${value ? 'Roundhouse is authorized' : 'The sign-in failed'}. You can close this page.`);
  });
  await once(server.listen(port ?? 0, '127.0.0.1'), 'listening').catch((error: unknown) => {
    throw new RoundhouseError('sign_in_failed', `oauth.callbackPort cannot be used: ${getErrorMessage(error)}`);
  });
  // A client with a fixed port is registered with Claude Code's redirect URL, which names localhost.
  const host = port ? `localhost:${port}` : `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const closeServer = (): void => {
    server.close();
    // A browser can hold a speculative connection open, which would keep the process alive.
    setTimeout(() => server.closeAllConnections(), 500).unref();
  };
  return { redirectUrl: `http://${host}${CALLBACK_PATH}`, code, close: closeServer };
}
