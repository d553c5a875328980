// The proxy's HTTP server. It listens on loopback, authenticates each request, and runs the matching route.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { EditorModelClient } from '../proxy-client/editor-models.ts';
import type { ProxyConfig, ProxyEndpoint } from '../proxy-client/protocol.ts';
import { getErrorCode, RoundhouseError } from '../util/errors.ts';
import { authenticateRequest } from './auth.ts';
import { toApiError } from './core/api-error.ts';
import { ResponseWriter } from './inbound/response-writer.ts';
import { ModelResolver } from './model-resolver.ts';
import { RequestPipeline } from './pipeline.ts';
import { createRouter } from './router.ts';

export interface RunningProxy extends ProxyEndpoint {
  /** Replaces the configuration for subsequent requests. */
  update(config: ProxyConfig): void;
  close(): Promise<void>;
}

const LOOPBACK_ADDRESS = '127.0.0.1';
/** Exceeds the idle timeouts of clients, so that the server never closes a connection just as a client reuses it. */
const KEEP_ALIVE_TIMEOUT_MS = 120_000;

export async function startProxy(
  config: ProxyConfig,
  options: { token?: string; port?: number; editorModels?: EditorModelClient } = {},
): Promise<RunningProxy> {
  const token = options.token || randomBytes(24).toString('hex');
  const tokenBytes = Buffer.from(token);
  const resolver = new ModelResolver(config, options.editorModels);
  const pipeline = new RequestPipeline(resolver);
  const findRoute = createRouter(resolver, pipeline);

  async function handleRequest(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = incoming.url ?? '';
    const path = url.split('?', 1)[0] as string;
    const { protocol, handler } = findRoute(incoming, path);
    const writer = new ResponseWriter(response);
    try {
      authenticateRequest(incoming.headers, tokenBytes);
      await handler({ incoming, path, search: url.slice(path.length), protocol, writer });
    } catch (error) {
      if (!writer.signal.aborted) writer.writeError(protocol.encodeError(toApiError(error)));
    }
    writer.end();
  }

  const activeRequests = new Set<Promise<void>>();
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_TIMEOUT_MS }, (incoming, response) => {
    const completion = handleRequest(incoming, response).then(() => void activeRequests.delete(completion));
    activeRequests.add(completion);
  });

  return {
    url: await listenOnLoopback(server, options.port ?? 0),
    token,
    update: (nextConfig) => resolver.updateConfig(nextConfig),
    async close(): Promise<void> {
      server.close();
      server.closeAllConnections();
      // Interrupted requests must record their cost before the ledger closes.
      await Promise.all([resolver.close(), ...activeRequests]);
      await pipeline.close();
    },
  };
}

async function listenOnLoopback(server: Server, port: number): Promise<string> {
  try {
    await once(server.listen(port, LOOPBACK_ADDRESS), 'listening');
  } catch (error) {
    if (getErrorCode(error) !== 'EADDRINUSE') throw error;
    throw new RoundhouseError('EADDRINUSE', `Port ${port} is in use. Choose another, or let the system pick one.`);
  }
  return `http://${LOOPBACK_ADDRESS}:${(server.address() as AddressInfo).port}`;
}
