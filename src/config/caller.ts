import type { PermissionMode } from './settings.ts';

/** The `_meta` key that carries a `Caller` in each call from a Roundhouse agent to the Roundhouse MCP server. */
export const CALLER_META_KEY = 'roundhouse/caller';

/** The identity and limits of a calling agent. Sent over MCP and stored with swarm tasks: do not rename fields. */
export interface Caller {
  /** Recorded with memory writes, such as `coder`. */
  author: string;
  runId: string;
  maxCostUsd: number;
  permissionMode: PermissionMode;
  /** True if the caller cannot modify files. Workers that it starts inherit the restriction. */
  readOnly: boolean;
  /** The tool allow-list from the caller's agent definition, if it has one. */
  tools?: string[];
  /** The caller's rules from the command line. */
  permissionRules?: { allow?: string[]; deny?: string[] };
  /** The model name that the caller sends to the proxy. */
  model: string;
  /** The conversation whose current mode also binds the workers. */
  conversationId?: string;
  /** Set if the caller is itself a swarm worker. */
  worker?: { taskId: string; subtaskId: string; depth: number };
}
