// The Roundhouse MCP server: memory and swarm tools and memory resources, served to any number of connections.

import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { takeHead } from '../util/text.ts';
import { createMemoryResourceHandlers } from './memory-resources.ts';
import type { McpToolHandlers, McpTransport } from './protocol.ts';
import { startTeamMemory } from './team-memory.ts';
import type { McpServerContext, McpServerOptions } from './tool.ts';
import { callTool, listTools } from './tool-registry.ts';

const MAX_LOGGED_ERROR_LENGTH = 500;

/** A client in the same process uses `listTools` and `callTool` directly, which avoids loading the SDK. */
interface McpServer extends McpToolHandlers {
  connect(transport: McpTransport): Promise<void>;
  /** Stops this process's swarms, closes the stores, and then closes every connection. */
  close(): Promise<void>;
}

const logError = (error: unknown): void =>
  log.warn('MCP', { reason: takeHead(getErrorMessage(error), MAX_LOGGED_ERROR_LENGTH) });

/** `disconnectSignal` aborts when the client that owns the server has disconnected. */
export function createMcpServer(options: McpServerOptions, disconnectSignal?: AbortSignal): McpServer {
  const closeController = new AbortController();
  const closeCallbacks: (() => void | Promise<void>)[] = [];
  const connectionClosers: (() => Promise<void>)[] = [];
  const toolHandlers: McpToolHandlers = {
    listTools,
    callTool: (name, input, request) => callTool(name, input, { ...request, server: context }),
  };
  const context: McpServerContext = {
    ...options,
    // A getter, because the host may change its model while the server runs.
    get model() {
      return options.model;
    },
    shutdownSignal: disconnectSignal
      ? AbortSignal.any([disconnectSignal, closeController.signal])
      : closeController.signal,
    onClose: (callback) => closeCallbacks.push(callback),
    async connect(transport) {
      const { serveConnection } = await import('./sdk.ts');
      const handlers = { ...toolHandlers, ...createMemoryResourceHandlers(context), onError: logError };
      connectionClosers.push(await serveConnection(transport, handlers));
    },
  };
  startTeamMemory(context);
  return {
    ...toolHandlers,
    connect: context.connect,
    async close() {
      closeController.abort();
      // Stopping a swarm may open memory, which registers another callback.
      while (closeCallbacks.length > 0) await Promise.resolve().then(closeCallbacks.pop()).catch(logError);
      await Promise.all(connectionClosers.splice(0).map((closeConnection) => closeConnection()));
    },
  };
}
