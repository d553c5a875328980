// The actions on the user's MCP servers that `roundhouse mcp ACTION` and `/mcp` share.
import type { McpServerControl } from '../agent/mcp/server-control.ts';
import { type McpServerState, summarizeServerState } from '../agent/mcp/server-state.ts';
import { createUsageError, RoundhouseError } from '../util/errors.ts';
import { toSingleLine } from '../util/sanitize.ts';
import { alignColumns } from '../util/text.ts';

/** An element of `roundhouse mcp list --json`. Field names and their order are a public interface. */
interface ServerStateJson {
  name: string;
  status: string;
  scope: 'user' | 'project';
  source: string;
  transport: string | null;
  tools: string[];
  error: string | null;
}

export function toServerStateJson(state: McpServerState): ServerStateJson {
  const { name, status, scope, file, transport, toolNames, error } = state;
  return { name, status, scope, source: file, transport: transport ?? null, tools: toolNames, error: error ?? null };
}

function formatServerStates(states: McpServerState[]): string {
  if (states.length === 0) return 'No MCP servers. Add one to .mcp.json, or to the mcpServers setting.';
  const rows = states.map((state) =>
    [state.name, summarizeServerState(state), state.transport ?? '', state.file].map(toSingleLine),
  );
  return alignColumns(rows)
    .split('\n')
    .flatMap((line, index) => [line, ...[states[index]?.error ?? []].flat().map((error) => `  ${toSingleLine(error)}`)])
    .join('\n');
}

/** `args` is `[list]`, or `login`, `logout` or `reconnect` and a server's name. Resolves with the text to print. */
export async function runServerAction(control: McpServerControl, args: string[], signal: AbortSignal): Promise<string> {
  const [action = 'list', ...nameWords] = args;
  const name = nameWords.join(' ');
  if (action === 'list' && !name) {
    await control.checkServers(signal);
    return formatServerStates(control.listStates());
  }
  if (!name || !['login', 'logout', 'reconnect'].includes(action)) {
    throw createUsageError('Give list, login NAME, logout NAME or reconnect NAME.');
  }
  if (action === 'logout') {
    await control.signOut(name);
    return `No credentials are stored for "${name}" now.`;
  }
  const state = await (action === 'login' ? control.signIn(name, signal) : control.reconnect(name, signal));
  if (state.status === 'connected') return formatServerStates([state]);
  throw new RoundhouseError(
    'not_connected',
    `The MCP server "${name}" is not connected. ${toSingleLine(state.error ?? '')}`,
  );
}
