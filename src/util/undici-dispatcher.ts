// The undici half of http-client.ts, which is its only importer and loads it on first use.

import { Agent, type Dispatcher, EnvHttpProxyAgent } from 'undici';
import { getHttpProxies, getSecureContext, isLoopbackUrl, systemProxy } from './network-settings.ts';

export { fetch } from 'undici';

// A model may send nothing for longer than undici's default of 5 minutes, so callers set their own timeouts.
const AGENT_OPTIONS = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 30_000 };

const agentsByProxies = new Map<string, Dispatcher>();

/** Returns the agent for non-loopback hosts. */
function getRemoteAgent(proxies: ReturnType<typeof getHttpProxies>): Dispatcher {
  const settingsKey = JSON.stringify(proxies);
  const existingAgent = agentsByProxies.get(settingsKey);
  if (existingAgent) return existingAgent;
  const tlsOptions = { secureContext: getSecureContext() };
  const agent = new EnvHttpProxyAgent({
    ...AGENT_OPTIONS,
    ...proxies,
    // Corporate proxies often allow CONNECT only to port 443.
    proxyTunnel: false,
    connect: tlsOptions,
    proxyTls: tlsOptions,
    requestTls: tlsOptions,
  });
  agentsByProxies.set(settingsKey, agent);
  return agent;
}

/** Sends loopback requests directly, and all others according to the user's proxy settings. */
export const dispatcher: Dispatcher = new Agent(AGENT_OPTIONS).compose((dispatchDirectly) => (options, handler) => {
  const origin = String(options.origin);
  if (isLoopbackUrl(origin)) return dispatchDirectly(options, handler);
  const proxies = getHttpProxies();
  if (!systemProxy.resolver || proxies.httpProxy || proxies.httpsProxy) {
    return getRemoteAgent(proxies).dispatch(options, handler);
  }
  systemProxy
    .resolver(new URL(origin))
    .then((proxy) => getRemoteAgent({ ...proxies, httpProxy: proxy, httpsProxy: proxy }).dispatch(options, handler))
    .catch((error) => handler.onResponseError?.(undefined as never, error));
  return true;
});
