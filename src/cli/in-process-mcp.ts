import type { ApprovalHandler } from '../agent/host.ts';
import { answerElicitation } from '../agent/mcp/elicitation.ts';
import { RoundhouseClient } from '../agent/mcp/roundhouse-client.ts';
import { createMcpServer } from '../mcp/server.ts';
import type { McpServerOptions } from '../mcp/tool.ts';

export interface InProcessMcpServer {
  client: RoundhouseClient;
  close(): Promise<void>;
}

/**
 * Starts the MCP server in this process. Its client calls it directly and applies no timeout, because the MCP SDK is
 * slow to load.
 */
export async function startInProcessMcpServer(
  options: McpServerOptions,
  approve: ApprovalHandler,
): Promise<InProcessMcpServer> {
  const server = createMcpServer(options);
  const client = new RoundhouseClient({
    listTools: async () => server.listTools(),
    async callTool(name, input, { caller, signal = new AbortController().signal, onProgress }) {
      signal.throwIfAborted();
      const result = await server.callTool(name, input, {
        caller,
        clientName: 'roundhouse',
        signal,
        reportProgress: (message) => message && onProgress?.(message),
        elicit: (request, elicitationSignal) => answerElicitation(request, approve, elicitationSignal),
      });
      signal.throwIfAborted();
      return result;
    },
    close: () => server.close(),
  });
  return { client, close: () => client.close() };
}
