// The only module that imports the client side of the MCP SDK. The SDK is slow to load, so import this lazily.

import type { Readable, Writable } from 'node:stream';
import type { OAuthClientProvider, OAuthDiscoveryState } from '@modelcontextprotocol/sdk/client/auth.js';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import type { OAuthClientInformationMixed, OAuthTokens } from '@modelcontextprotocol/sdk/shared/auth.js';
import type { RequestOptions } from '@modelcontextprotocol/sdk/shared/protocol.js';
import type { FetchLike, Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import {
  ElicitRequestSchema,
  McpError,
  ToolListChangedNotificationSchema,
  UrlElicitationRequiredError,
} from '@modelcontextprotocol/sdk/types.js';
import * as z from 'zod/mini';
import manifest from '../../../package.json' with { type: 'json' };
import { CALLER_META_KEY } from '../../config/caller.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type { FetchOptions, FetchResponse } from '../../util/http-client.ts';
import type { ApprovalHandler } from '../host.ts';
import type { OAuthSession } from './credential-store.ts';
import { answerElicitation } from './elicitation.ts';
import type {
  ElicitationResult,
  McpRequestOptions,
  McpToolDeclaration,
  McpToolResult,
  ServerElicitation,
} from './protocol.ts';
import { RoundhouseClient } from './roundhouse-client.ts';

const CLIENT_INFO = { name: 'roundhouse', version: manifest.version };
const MAX_TOOL_LIST_PAGES = 100;

/** More lenient than the SDK's schema, which rejects all of a server's tools if one input schema is invalid. */
const toolListPageSchema = z.object({
  tools: z.array(
    z.object({
      name: z.string(),
      description: z.catch(z.optional(z.string()), undefined),
      inputSchema: z.catch(z.looseObject({ type: z.catch(z.literal('object'), 'object') }), { type: 'object' }),
      annotations: z.catch(z.optional(z.object({ readOnlyHint: z.optional(z.boolean()) })), undefined),
    }),
  ),
  nextCursor: z.nullish(z.string()),
});

/** The types of undici's `fetch` and of the global one differ only nominally. */
const toSdkFetch = (fetch: HttpFetch): FetchLike => fetch as unknown as FetchLike;

function toRequestOptions({ signal, timeoutMs, onProgress }: McpRequestOptions): RequestOptions {
  return {
    // The SDK never removes its abort listener, so each request gets a derived signal.
    signal: signal && AbortSignal.any([signal]),
    timeout: timeoutMs,
    onprogress: onProgress && (({ message }) => message && onProgress(message)),
  };
}

async function connectToRoundhouse(transport: Transport, approve: ApprovalHandler): Promise<RoundhouseClient> {
  const client = new Client(CLIENT_INFO, { capabilities: { elicitation: { form: {} } } });
  client.setRequestHandler(ElicitRequestSchema, ({ params }, { signal }) => answerElicitation(params, approve, signal));
  await client.connect(transport);
  // The SDK unsets `transport` before it rejects the pending requests of a closed connection.
  const throwRequestError = (error: unknown): never => {
    if (client.transport) throw error;
    const message = 'The Roundhouse process for memory and swarms stopped before it answered. It restarts on next use.';
    throw new RoundhouseError('child_failed', message, { cause: error });
  };
  return new RoundhouseClient({
    listTools: async (signal) => (await client.listTools(undefined, { signal }).catch(throwRequestError)).tools,
    async callTool(name, input, { caller, ...options }) {
      const params = { name, arguments: input, _meta: caller && { [CALLER_META_KEY]: caller } };
      return (await client
        .callTool(params, undefined, toRequestOptions(options))
        .catch(throwRequestError)) as McpToolResult;
    },
    close: () => client.close(),
  });
}

/**
 * Connects to the Roundhouse server in an existing child process, and closes the connection when `stdout` closes.
 * `approve` receives the approval requests of swarm workers.
 */
export function connectOverStdio(
  stdout: Readable,
  stdin: Writable,
  approve: ApprovalHandler,
): Promise<RoundhouseClient> {
  // Framing is the same in both directions, and the SDK's client transport would spawn a child with no IPC channel.
  const transport = new StdioServerTransport(stdout, stdin);
  stdout.once('close', () => transport.close());
  return connectToRoundhouse(transport, approve);
}

/** Connects to the Roundhouse server in this process. `serve` attaches the server to its end of the transport. */
export async function connectInMemory(
  serve: (transport: Transport) => Promise<void>,
  approve: ApprovalHandler,
): Promise<RoundhouseClient> {
  const [clientTransport, serverTransport] = InMemoryTransport.createLinkedPair();
  await serve(serverTransport);
  return connectToRoundhouse(clientTransport, approve);
}

export type HttpFetch = (url: string | URL, init?: FetchOptions) => Promise<FetchResponse>;

/** Returns the pages that the user must visit before the call that failed with `error` can succeed. */
export const getRequiredElicitations = (error: unknown): ServerElicitation[] =>
  error instanceof UrlElicitationRequiredError ? error.elicitations : [];

/** A client of one of the user's MCP servers. */
export class ExternalServerClient {
  onClose?: () => void;
  /** Called with each transport error. */
  onError?: (error: Error) => void;
  /** Called with the stderr output of a stdio server. */
  onStderr?: (text: string) => void;
  onToolListChanged?: () => void;
  onElicitation?: (request: ServerElicitation, signal: AbortSignal) => Promise<ElicitationResult>;
  readonly #client = new Client(CLIENT_INFO, { capabilities: { elicitation: { form: {}, url: {} } } });
  readonly #transport: Transport & { pid?: number | null };

  private constructor(transport: Transport) {
    this.#transport = transport;
    this.#client.onclose = () => this.onClose?.();
    this.#client.setNotificationHandler(ToolListChangedNotificationSchema, () => this.onToolListChanged?.());
    this.#client.setRequestHandler(
      ElicitRequestSchema,
      async ({ params }, { signal }) => (await this.onElicitation?.(params, signal)) ?? { action: 'cancel' },
    );
  }

  /** The server process is not spawned until `connect` is called. */
  static async createStdioClient(options: {
    command: string;
    args?: string[];
    env: Record<string, string>;
    cwd?: string;
  }): Promise<ExternalServerClient> {
    const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js');
    const transport = new StdioClientTransport({ ...options, stderr: 'pipe' });
    const client = new ExternalServerClient(transport);
    transport.stderr?.on('data', (chunk) => client.onStderr?.(String(chunk)));
    transport.onerror = (error) => client.onError?.(error);
    return client;
  }

  static async createHttpClient(options: {
    url: URL;
    usesSse: boolean;
    headers?: Record<string, string>;
    fetch: HttpFetch;
  }): Promise<ExternalServerClient> {
    const HttpTransport = options.usesSse
      ? (await import('@modelcontextprotocol/sdk/client/sse.js')).SSEClientTransport
      : (await import('@modelcontextprotocol/sdk/client/streamableHttp.js')).StreamableHTTPClientTransport;
    const transportOptions = { requestInit: { headers: options.headers }, fetch: toSdkFetch(options.fetch) };
    const client = new ExternalServerClient(new HttpTransport(options.url, transportOptions));
    client.#client.onerror = (error) => client.onError?.(error);
    return client;
  }

  /** The process id of a running stdio server. It is set as soon as `connect` has been called. */
  get pid(): number | undefined {
    return this.#transport.pid ?? undefined;
  }

  get instructions(): string | undefined {
    return this.#client.getInstructions();
  }

  connect(timeoutMs: number): Promise<void> {
    return this.#client.connect(this.#transport, { timeout: timeoutMs });
  }

  async listTools(timeoutMs: number): Promise<McpToolDeclaration[]> {
    if (!this.#client.getServerCapabilities()?.tools) return [];
    const tools: McpToolDeclaration[] = [];
    let cursor: string | undefined;
    for (let pageIndex = 0; pageIndex < MAX_TOOL_LIST_PAGES; pageIndex++) {
      const request = { method: 'tools/list', params: { cursor } };
      const page = await this.#client.request(request, toolListPageSchema, { timeout: timeoutMs });
      tools.push(...page.tools);
      cursor = page.nextCursor ?? undefined;
      if (!cursor) return tools;
    }
    throw new Error(`Its tool list has more than ${MAX_TOOL_LIST_PAGES} pages.`);
  }

  /** A progress notification without a message is passed on as an empty string. */
  async callTool(name: string, input: Record<string, unknown>, options: McpRequestOptions): Promise<McpToolResult> {
    const requestOptions: RequestOptions = {
      ...toRequestOptions(options),
      onprogress: ({ message }) => options.onProgress?.(message ?? ''),
    };
    return (await this.#client.callTool({ name, arguments: input }, undefined, requestOptions)) as McpToolResult;
  }

  /** Pings the server. A protocol error or a timeout means that it is reachable but busy. */
  async isReachable(timeoutMs: number): Promise<boolean> {
    try {
      await this.#client.ping({ timeout: timeoutMs });
      return true;
    } catch (error) {
      return error instanceof McpError;
    }
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}

const loadAuthModule = (): Promise<typeof import('@modelcontextprotocol/sdk/client/auth.js')> =>
  import('@modelcontextprotocol/sdk/client/auth.js');

/** The SDK reads the OAuth error code only from an instance of the global `Response`. */
const toAuthFetch =
  (fetch: HttpFetch): FetchLike =>
  async (url, init) => {
    const response = await toSdkFetch(fetch)(url, init);
    if (response.status < 400) return response;
    return new Response(await response.text(), { status: response.status, headers: [...response.headers] });
  };

/** The parameters of a `WWW-Authenticate` header. */
export interface AuthChallenge {
  resourceMetadataUrl?: URL;
  scope?: string;
}

/** Returns undefined unless `response` demands a token or a further scope. */
export async function parseAuthChallenge(response: FetchResponse): Promise<AuthChallenge | undefined> {
  if (response.status !== 401 && response.status !== 403) return undefined;
  const { error, ...challenge } = (await loadAuthModule()).extractWWWAuthenticateParams(
    response as unknown as Response,
  );
  return response.status === 401 || error === 'insufficient_scope' ? challenge : undefined;
}

interface AuthorizationFlowOptions extends AuthChallenge {
  serverUrl: string;
  redirectUrl: string;
  state: string;
  /** Without it, a client is registered dynamically. */
  clientId?: string;
  clientSecret?: string;
  fetch: HttpFetch;
  /** Sends the user to `authorizationUrl`, and resolves with the authorization code. */
  requestCode(authorizationUrl: URL): Promise<string>;
}

/** The content of `OAuthSession.refreshParameters`. */
type RefreshParameters = { client: OAuthClientInformationMixed; discovery: OAuthDiscoveryState };

/** Discovers the authorization server, registers a client if necessary, and exchanges the user's code for tokens. */
export async function runAuthorizationFlow(options: AuthorizationFlowOptions): Promise<OAuthSession> {
  const { serverUrl, redirectUrl, clientId, clientSecret, scope, resourceMetadataUrl } = options;
  const flow: Partial<RefreshParameters> & { tokens?: OAuthTokens; verifier?: string; url?: URL } = {
    client: clientId ? { client_id: clientId, client_secret: clientSecret } : undefined,
  };
  const provider: OAuthClientProvider = {
    redirectUrl,
    clientMetadata: {
      client_name: 'Roundhouse',
      redirect_uris: [redirectUrl],
      grant_types: ['authorization_code', 'refresh_token'],
      response_types: ['code'],
      token_endpoint_auth_method: 'none',
    },
    state: () => options.state,
    clientInformation: () => flow.client,
    saveClientInformation: (client) => void Object.assign(flow, { client }),
    discoveryState: () => flow.discovery,
    saveDiscoveryState: (discovery) => void Object.assign(flow, { discovery }),
    tokens: () => undefined,
    saveTokens: (tokens) => void Object.assign(flow, { tokens }),
    codeVerifier: () => flow.verifier ?? '',
    saveCodeVerifier: (verifier) => void Object.assign(flow, { verifier }),
    redirectToAuthorization: (url) => void Object.assign(flow, { url }),
  };
  const { auth } = await loadAuthModule();
  const authOptions = { serverUrl, scope, resourceMetadataUrl, fetchFn: toAuthFetch(options.fetch) };
  await auth(provider, authOptions);
  if (flow.url) await auth(provider, { ...authOptions, authorizationCode: await options.requestCode(flow.url) });
  const { tokens, client, discovery } = flow;
  if (!tokens) throw new Error('The authorization server issued no token.');
  return {
    serverUrl,
    accessToken: tokens.access_token,
    refreshToken: tokens.refresh_token,
    scope: tokens.scope ?? scope,
    refreshParameters: { client, discovery },
  };
}

/** Returns undefined if the session has no refresh token, or the authorization server rejects it for good. */
export async function refreshTokens(session: OAuthSession, fetch: HttpFetch): Promise<OAuthSession | undefined> {
  if (!session.refreshToken) return undefined;
  const { client, discovery } = session.refreshParameters as RefreshParameters;
  try {
    const tokens = await (await loadAuthModule()).refreshAuthorization(discovery.authorizationServerUrl, {
      metadata: discovery.authorizationServerMetadata,
      resource: discovery.resourceMetadata?.resource,
      clientInformation: client,
      refreshToken: session.refreshToken,
      fetchFn: toAuthFetch(fetch),
    });
    return { ...session, accessToken: tokens.access_token, refreshToken: tokens.refresh_token };
  } catch (error) {
    if (/^(invalid_|unauthorized_|unsupported_)/.test((error as { errorCode?: string }).errorCode ?? ''))
      return undefined;
    throw error;
  }
}
