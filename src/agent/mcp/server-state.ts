// The last known state of each MCP server in this process, for the views.
import { formatQuantity } from '../../util/text.ts';
import type { ServerConfig, ServerOrigin } from './server-config.ts';

const STATUS_LABELS = {
  not_started: 'not started',
  connecting: 'connecting',
  connected: 'connected',
  needs_approval: 'needs approval',
  needs_sign_in: 'needs sign-in',
  needs_input: 'needs input',
  failed: 'failed',
  disabled: 'disabled',
} as const;

export type McpServerStatus = keyof typeof STATUS_LABELS;

export interface ConnectionState {
  status: McpServerStatus;
  /** Undefined for a disabled or invalid entry. */
  transport?: 'stdio' | 'http' | 'sse';
  toolNames: string[];
  /** Contains no stored credential. */
  error?: string;
}

export interface McpServerState extends ServerOrigin, ConnectionState {
  /** Whether tokens or input values are stored for it. */
  hasCredentials: boolean;
}

const statesByKey = new Map<string, ConnectionState>();
const listeners = new Set<() => void>();

/** Returns a phrase such as "connected, 3 tools". */
export const summarizeServerState = ({ status, toolNames }: ConnectionState): string =>
  STATUS_LABELS[status] + (status === 'connected' ? `, ${formatQuantity(toolNames.length, 'tool')}` : '');

/** Changes with any part of the entry. */
export const getServerKey = ({ file, name, entry, directory }: ServerConfig): string =>
  JSON.stringify([file, name, entry, directory]);

export const getConnectionState = (config: ServerConfig): ConnectionState | undefined =>
  statesByKey.get(getServerKey(config));

/** An undefined `state` deletes the record. */
export function publishConnectionState(config: ServerConfig, state: ConnectionState | undefined): void {
  if (state) statesByKey.set(getServerKey(config), state);
  else statesByKey.delete(getServerKey(config));
  for (const listener of listeners) listener();
}

/** Returns the function that unsubscribes. */
export function onServerStateChange(listener: () => void): () => void {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}
