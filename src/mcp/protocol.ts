// The server's view of MCP, declared without the SDK: messages, transports and the handlers that sdk.ts calls.

import type {
  ElicitationRequest,
  ElicitationResult,
  McpToolDeclaration,
  McpToolResult,
} from '../agent/mcp/protocol.ts';
import type { Caller } from '../config/caller.ts';

export const JSON_RPC_ERROR_CODES = {
  connectionClosed: -32000,
  resourceNotFound: -32002,
  invalidRequest: -32600,
  invalidParams: -32602,
  parseError: -32700,
} as const;

/** Thrown by a handler to send a JSON-RPC error response with `code`. */
export class JsonRpcError extends Error {
  readonly code: number;
  readonly data: unknown;

  constructor(code: number, message: string, data?: unknown) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

export type JsonRpcId = string | number;

/** A request has `method` and `id`, a notification only `method`, and a response no `method`. */
export interface JsonRpcMessage {
  jsonrpc: '2.0';
  id?: JsonRpcId;
  method?: string;
  params?: Record<string, unknown>;
  error?: { code: number; message: string };
}

export interface McpTransport {
  start(): Promise<void>;
  send(message: JsonRpcMessage): Promise<void>;
  close(): Promise<void>;
}

export type McpResourceTemplate = { name: string; description: string; uriTemplate: string; mimeType: string };
export type McpResource = { uri: string; name: string; description?: string; size?: number; mimeType: string };
export type McpResourcePage = { resources: McpResource[]; nextCursor?: string };
export type McpResourceContent = { uri: string; text: string; mimeType: string; _meta?: { stale: boolean } };

/** What a connection knows about one tool call. */
export interface McpRequestContext {
  /** Set when a Roundhouse agent makes the call. */
  caller?: Caller;
  clientName: string;
  signal: AbortSignal;
  reportProgress(message: string): void;
  /** Prompts this connection's user, with no timeout, even after the call has returned. Undefined if unsupported. */
  elicit?(request: ElicitationRequest, signal: AbortSignal): Promise<ElicitationResult>;
}

export interface McpToolHandlers {
  listTools(): McpToolDeclaration[];
  callTool(name: string, input: Record<string, unknown>, context: McpRequestContext): Promise<McpToolResult>;
}

export interface McpResourceHandlers {
  listResourceTemplates(): McpResourceTemplate[];
  listResources(cursor?: string): Promise<McpResourcePage>;
  readResource(uri: string): Promise<McpResourceContent[]>;
}

export interface McpRequestHandlers extends McpToolHandlers, McpResourceHandlers {
  /** Called with transport and protocol errors, which have no response. */
  onError(error: Error): void;
}
