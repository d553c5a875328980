// Points Codex at the proxy with command-line overrides, so that its settings files and sign-in are left alone.
import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { requestProxyJson } from './client.ts';
import { createMcpServerConfig } from './client-setup.ts';
import { type ModelInfo, PROXY_ROUTES, type ProxyEndpoint, SELECTED_MODEL_ALIAS } from './protocol.ts';

type TomlValue = string | number | string[] | { [key: string]: TomlValue };

/** The proxy enforces `requestTimeoutSeconds` itself, and Codex does not count its keep-alive comments as activity. */
const STREAM_IDLE_TIMEOUT_MS = 24 * 60 * 60 * 1000;

/** Returns the arguments that precede the user's own, which override them. Codex needs `getClientEnvironment` too. */
export async function createCodexArguments(proxy: ProxyEndpoint, workspace?: string): Promise<string[]> {
  const overrides: Record<string, TomlValue | undefined> = {
    model: SELECTED_MODEL_ALIAS,
    // Codex compacts its history according to this value.
    model_context_window: await fetchContextWindow(proxy),
    model_provider: 'roundhouse',
    'model_providers.roundhouse': {
      name: 'Roundhouse',
      base_url: `${proxy.url}/v1`,
      wire_api: 'responses',
      // The token stays out of the argument list, which other users can read.
      env_key: 'ANTHROPIC_AUTH_TOKEN',
      stream_idle_timeout_ms: STREAM_IDLE_TIMEOUT_MS,
    },
    'mcp_servers.roundhouse': { ...createMcpServerConfig(workspace) },
    // Only OpenAI can run this tool.
    web_search: 'disabled',
  };
  return Object.entries(overrides).flatMap(([key, value]) => (value ? ['-c', `${key}=${formatToml(value)}`] : []));
}

const fetchContextWindow = (proxy: ProxyEndpoint): Promise<number | undefined> =>
  requestProxyJson<ModelInfo>(proxy, { path: PROXY_ROUTES.model }).then(
    (info) => info.contextWindow,
    (error) => void log.warn(`Codex will assume its default context window: ${getErrorMessage(error)}`),
  );

/** JSON's strings, numbers and arrays are valid TOML. */
function formatToml(value: TomlValue): string {
  if (typeof value !== 'object' || Array.isArray(value)) return JSON.stringify(value);
  const entries = Object.entries(value).map(([key, member]) => `${key}=${formatToml(member)}`);
  return `{${entries.join(',')}}`;
}
