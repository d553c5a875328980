// The only module that imports the server side of the MCP SDK. It adapts the SDK's request handlers to plain
// functions. The SDK is slow to load, so a process that calls tools directly must not import this module.

import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import {
  type CallToolRequestSchema,
  type JSONRPCMessage,
  JSONRPCMessageSchema,
  ListResourcesRequestSchema,
  ListResourceTemplatesRequestSchema,
  ListToolsRequestSchema,
  McpError,
  ReadResourceRequestSchema,
  type ServerNotification,
  type ServerRequest,
} from '@modelcontextprotocol/sdk/types.js';
import type { jsonSchemaValidator as JsonSchemaValidator } from '@modelcontextprotocol/sdk/validation';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import * as z from 'zod/mini';
import { version } from '../../package.json';
import { CALLER_META_KEY, type Caller } from '../config/caller.ts';
import { MAX_TIMER_MS } from '../util/process.ts';
import { JsonRpcError, type McpRequestContext, type McpRequestHandlers, type McpTransport } from './protocol.ts';

type SdkRequestContext = RequestHandlerExtra<ServerRequest, ServerNotification>;

/** The SDK validates a tool call twice, and only the second validation reports a failure as invalid parameters. */
const uncheckedToolCallSchema = z.looseObject({
  method: z.literal('tools/call'),
}) as unknown as typeof CallToolRequestSchema;

/** Ajv is slow to initialize, and only an elicitation result needs it. */
const lazySchemaValidator: JsonSchemaValidator = {
  getValidator: (schema) => new AjvJsonSchemaValidator().getValidator(schema),
};

/** Serves `handlers` to the client on `transport`. Returns the function that closes the connection. */
export async function serveConnection(
  transport: McpTransport,
  handlers: McpRequestHandlers,
): Promise<() => Promise<void>> {
  const server = new Server(
    { name: 'roundhouse', version },
    { capabilities: { tools: {}, resources: {} }, jsonSchemaValidator: lazySchemaValidator },
  );
  server.onerror = handlers.onError;
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: handlers.listTools() }));
  server.setRequestHandler(uncheckedToolCallSchema, async ({ params }, sdkContext) => ({
    ...(await handlers.callTool(params.name, params.arguments ?? {}, createRequestContext(server, sdkContext))),
  }));
  server.setRequestHandler(ListResourceTemplatesRequestSchema, () => ({
    resourceTemplates: handlers.listResourceTemplates(),
  }));
  server.setRequestHandler(ListResourcesRequestSchema, ({ params }) =>
    convertErrors(() => handlers.listResources(params?.cursor)),
  );
  server.setRequestHandler(ReadResourceRequestSchema, ({ params }) =>
    convertErrors(async () => ({ contents: await handlers.readResource(params.uri) })),
  );
  await server.connect(transport as Transport);
  return () => server.close();
}

/** Returns undefined unless `value` is a single valid JSON-RPC 2.0 message. */
export const parseJsonRpcMessage = (value: unknown): JSONRPCMessage | undefined =>
  JSONRPCMessageSchema.safeParse(value).data;

function createRequestContext(
  server: Server,
  { _meta: metadata, signal, sendNotification }: SdkRequestContext,
): McpRequestContext {
  const progressToken = metadata?.progressToken;
  let progress = 0;
  return {
    caller: metadata?.[CALLER_META_KEY] as Caller | undefined,
    clientName: server.getClientVersion()?.name || 'mcp',
    signal,
    reportProgress(message) {
      if (progressToken === undefined) return;
      const params = { progressToken, progress: ++progress, message };
      sendNotification({ method: 'notifications/progress', params }).catch((error) => server.onerror?.(error));
    },
    elicit:
      server.getClientCapabilities()?.elicitation?.form &&
      ((request, elicitationSignal) => {
        // SDK clients ignore the cancellation of request id 0, so a ping consumes that id first.
        server.ping().catch(() => {});
        return server.elicitInput(request, { signal: elicitationSignal, timeout: MAX_TIMER_MS });
      }),
  };
}

async function convertErrors<Result>(callback: () => Promise<Result>): Promise<Result> {
  try {
    return await callback();
  } catch (error) {
    throw error instanceof JsonRpcError ? new McpError(error.code, error.message, error.data) : error;
  }
}
