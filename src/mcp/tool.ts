// The contract between the MCP server and its tools: the definition of a tool, and the context of a call.

import type * as z from 'zod/mini';
import type { Project } from '../config/project.ts';
import type { Settings } from '../config/settings.ts';
import type { ProxyEndpoint } from '../proxy-client/protocol.ts';
import type { McpRequestContext, McpTransport } from './protocol.ts';

/** Supplied by the process that hosts the server: the command line or the editor's child process. */
export interface McpServerOptions {
  project: Project;
  workingDirectory: string;
  /** In the editor, `permissionMode` is that of the conversation `conversationId`, by default the active one. */
  getSettings(conversationId?: string): Settings;
  /** Returns the editor's conversation in front. */
  getActiveConversationId?(): string | undefined;
  getProxy(): Promise<ProxyEndpoint>;
  /** The model name that swarm workers send to the proxy, unless their caller or agent specifies another. */
  model: string;
  /** `--yes`: approves every request of a swarm worker without a prompt. */
  approveAll: boolean;
  /** Set by the editor, which asks its user whether to continue at a swarm's cost cap. Otherwise the cap is final. */
  canRaiseCostCap?: boolean;
}

/** The state of one server, shared by all of its connections. */
export interface McpServerContext extends McpServerOptions {
  /** Serves an additional connection in this process, such as that of the swarm workers. */
  connect(transport: McpTransport): Promise<void>;
  /** Aborts when the client disconnects or closes its input, even if responses are still pending. */
  shutdownSignal: AbortSignal;
  /** Registers a callback for server shutdown. Callbacks run in reverse order of registration. */
  onClose(callback: () => void | Promise<void>): void;
}

export interface McpCallContext extends McpRequestContext {
  server: McpServerContext;
}

export interface McpToolDefinition<Schema extends z.ZodMiniObject = z.ZodMiniObject> {
  name: string;
  description: string;
  inputSchema: Schema;
  annotations: { readOnlyHint?: boolean; destructiveHint?: boolean; idempotentHint?: boolean; openWorldHint?: boolean };
  /** Callable, but omitted from `tools/list`. For the editor and the command line. */
  unlisted?: true;
  /** Returns the result's fields other than `success`. A thrown `RoundhouseError` supplies the failure's `code`. */
  run(input: z.output<Schema>, call: McpCallContext): object | Promise<object>;
}

/** Infers the input type of `run` from `inputSchema`. */
export const defineMcpTool = <Schema extends z.ZodMiniObject>(tool: McpToolDefinition<Schema>): McpToolDefinition =>
  tool;
