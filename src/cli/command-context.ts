import type { Project } from '../config/project.ts';
import type { Settings } from '../config/settings.ts';
import type { RunningProxy } from '../proxy/server.ts';
import { PROXY_HEADERS, type ProxyEndpoint } from '../proxy-client/protocol.ts';
import { recoverInterruptedAccepts } from '../swarm/accept-recovery.ts';
import { loadCliConfiguration } from './configuration.ts';
import type { ModelOptions } from './options.ts';
import { ensureModelAvailable, findProxyIfKeyless, startInProcessProxy } from './proxy-host.ts';

/** The project, settings and lazily started proxy of a command that may call a model. */
export interface CommandContext {
  project: Project;
  /** With `--max-cost` and `--fallback` applied. */
  settings: Settings;
  /** The model name to send to the proxy. */
  model: string;
  /** The API keys that this process has. */
  apiKeys: string[];
  /**
   * Finds the project's running proxy or starts one in this process. Call it for each run, because a running proxy may
   * have exited. Rejects if the API key is missing, or if the user declines to download the local model.
   */
  getProxy(): Promise<ProxyEndpoint>;
  close(): Promise<void>;
}

/** Loads no large module and requires no API key until `getProxy`. If `canPrompt` is false, it never reads stdin. */
export async function createCommandContext(
  directory: string,
  options: ModelOptions,
  canPrompt = true,
): Promise<CommandContext> {
  const configuration = await loadCliConfiguration(directory, options, canPrompt);
  const { project, proxyConfig, model } = configuration;
  await recoverInterruptedAccepts(project);
  let inProcessProxy: RunningProxy | undefined;
  let pendingEndpoint: Promise<ProxyEndpoint> | undefined;

  async function findOrStartProxy(): Promise<ProxyEndpoint> {
    if (!inProcessProxy) {
      const runningProxy = await findProxyIfKeyless(configuration);
      if (runningProxy) {
        const fallbackChain = options.fallback?.map(encodeURIComponent).join();
        return fallbackChain ? { ...runningProxy, headers: { [PROXY_HEADERS.fallback]: fallbackChain } } : runningProxy;
      }
      const available = await ensureModelAvailable(configuration, { isPreapproved: options.yes ?? false, canPrompt });
      inProcessProxy = await startInProcessProxy(available.proxyConfig);
    }
    return { url: inProcessProxy.url, token: inProcessProxy.token };
  }

  return {
    project,
    settings: proxyConfig.settings,
    model,
    apiKeys: Object.values(proxyConfig.keys).flatMap((key) => key ?? []),
    getProxy() {
      pendingEndpoint ??= findOrStartProxy().finally(() => {
        pendingEndpoint = undefined;
      });
      return pendingEndpoint;
    },
    async close() {
      await Promise.allSettled([pendingEndpoint]);
      await inProcessProxy?.close();
    },
  };
}
