import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { spawnCli } from './cli.ts';

export const createToolCallRequest = (name, input, id = 1) => ({
  jsonrpc: '2.0',
  id,
  method: 'tools/call',
  params: { name, arguments: input },
});

export const parseToolResult = (result) => JSON.parse(result.content[0].text);

/** A minimal JSON-RPC client for an MCP server process. Pending requests reject when the server exits. */
export function connectMcpClient(child) {
  const pendingRequests = new Map();
  let lastId = 0;
  const closed = once(child, 'close');
  const exitRejection = closed.then(() => Promise.reject(new Error('The MCP server exited.')));
  exitRejection.catch((error) => {
    for (const { reject } of pendingRequests.values()) reject(error);
  });
  child.stdin.on('error', () => {});
  child.stderr.resume();
  createInterface({ input: child.stdout }).on('line', (line) => {
    const { id, result, error } = JSON.parse(line);
    if (error) pendingRequests.get(id)?.reject(new Error(error.message));
    else pendingRequests.get(id)?.resolve(result);
    pendingRequests.delete(id);
  });
  function sendRequest(method, params) {
    if (child.exitCode !== null || child.signalCode) return exitRejection;
    const id = ++lastId;
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    return new Promise((resolve, reject) => pendingRequests.set(id, { resolve, reject }));
  }
  const callTool = async (name, input) => parseToolResult(await sendRequest('tools/call', { name, arguments: input }));
  return {
    child,
    request: sendRequest,
    call: callTool,
    initialize: () =>
      sendRequest('initialize', {
        protocolVersion: '2025-06-18',
        capabilities: {},
        clientInfo: { name: 'test-client', version: '1' },
      }),
    store: (key, value, extraInput) => callTool('memory_store', { key, value, ...extraInput }),
    retrieve: (key, extraInput) => callTool('memory_retrieve', { key, ...extraInput }),
    search: (pattern, extraInput) => callTool('memory_search', { pattern, ...extraInput }),
    async close(signal) {
      if (signal) child.kill(signal);
      else child.stdin.end();
      await closed;
    },
  };
}

/** Starts `roundhouse mcp`, with the options of `spawnCli`. */
export const startMcp = (options, args = []) => connectMcpClient(spawnCli(['mcp', ...args], options));
