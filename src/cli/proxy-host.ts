// Runs a proxy inside the command-line process, after checking that the selected model is usable.

import { randomUUID } from 'node:crypto';
import { unwatchFile, watchFile } from 'node:fs';
import { createMissingKeyError, findProvider, hasRequiredKey, parseModelRef } from '../config/providers.ts';
import { getSettingsPath, type Settings } from '../config/settings.ts';
import type { RunningProxy } from '../proxy/server.ts';
import { findRunningProxy, registerProxy } from '../proxy-client/discovery.ts';
import type { ProxyConfig, ProxyEndpoint } from '../proxy-client/protocol.ts';
import { createUsageError, getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import type { CliConfiguration } from './configuration.ts';

const SETTINGS_POLL_MS = 500;

/** Returns the project's running proxy, but only if this process has no API key for the selected model. */
export async function findProxyIfKeyless(configuration: CliConfiguration): Promise<ProxyEndpoint | undefined> {
  const { project, providers, proxyConfig, isLocalByDefault, usesParentProxy } = configuration;
  const provider = findProvider(providers, proxyConfig.selection.provider);
  const needsEditor = provider.protocol === 'vscode-lm';
  const isKeyless = isLocalByDefault || usesParentProxy || needsEditor || !hasRequiredKey(provider, proxyConfig.keys);
  return isKeyless ? findRunningProxy(project) : undefined;
}

/** Throws if the selected provider has no API key. Warns about unusable fallbacks now, before one is needed. */
export function checkApiKeys({ providers, proxyConfig: { selection, keys, settings } }: CliConfiguration): void {
  const selectedProvider = findProvider(providers, selection.provider);
  if (!hasRequiredKey(selectedProvider, keys)) throw createMissingKeyError(selectedProvider);
  for (const name of settings.fallback) {
    const provider = providers.find(({ id }) => id === parseModelRef(providers, name)?.provider);
    if (!provider) log.warn(`The fallback "${name}" is not PROVIDER:MODEL. Correct the setting.`);
    else if (!hasRequiredKey(provider, keys)) {
      log.warn(`The fallback ${name} will be skipped. ${createMissingKeyError(provider).message}`);
    }
  }
}

/**
 * Rejects unless the selected model has its API key or, for an ONNX model, its files. It may download those, or select
 * a model of a running local server instead. Returns the configuration to use.
 */
export async function ensureModelAvailable(
  configuration: CliConfiguration,
  options: { isPreapproved: boolean; canPrompt: boolean },
): Promise<CliConfiguration> {
  const { providers, proxyConfig, isLocalByDefault, dotenvWarning } = configuration;
  // The user most likely intended the key in `.env`, so a small local model must not silently replace it.
  if (isLocalByDefault && dotenvWarning) {
    throw new RoundhouseError('missing_key', `There is no key to use. ${dotenvWarning} Or give --provider onnx.`);
  }
  checkApiKeys(configuration);
  const { selection } = proxyConfig;
  if (selection.provider !== 'onnx') return configuration;
  const { ensureLocalModel, isModelInstalled } = await import('./local-model.ts');
  if (isLocalByDefault && !isModelInstalled(selection.model)) {
    const modelRef = await (await import('./local-server-offer.ts')).offerLocalServer(providers, selection, options);
    if (modelRef)
      return { ...configuration, proxyConfig: { ...proxyConfig, selection: { ...modelRef, isModelNamed: true } } };
  }
  await ensureLocalModel(selection.model, options);
  return configuration;
}

export async function startInProcessProxy(config: ProxyConfig, port?: number): Promise<RunningProxy> {
  const token = process.env.ROUNDHOUSE_TOKEN?.trim();
  if (/[^ -~]/.test(token ?? '')) {
    throw createUsageError('ROUNDHOUSE_TOKEN is sent in an HTTP header, so it must be printable ASCII.');
  }
  const { startProxy } = await import('../proxy/server.ts');
  return startProxy(config, { port, token });
}

/** Runs a discoverable proxy for external clients until `callback` settles. With `isCapped`, they share one run's cap. */
export async function withSharedProxy<Result>(
  configuration: CliConfiguration,
  { port, isCapped }: { port?: number; isCapped: boolean },
  callback: (endpoint: ProxyEndpoint) => Promise<Result>,
): Promise<Result> {
  const config: ProxyConfig = { ...configuration.proxyConfig, proxyRunId: isCapped ? randomUUID() : undefined };
  const proxy = await startInProcessProxy(config, port);
  // `providers` is not reloaded: a key that was read at start-up must not be sent to a changed base URL.
  const { providers } = config.settings;
  const stopWatching = watchSettings(configuration, (settings) =>
    proxy.update({ ...config, settings: { ...settings, providers } }),
  );
  let unregister: (() => void) | undefined;
  try {
    unregister = registerProxy(configuration.project, proxy);
  } catch (error) {
    log.warn(`Other commands in this project will not find this proxy: ${getErrorMessage(error)}`);
  }
  try {
    return await callback({ url: proxy.url, token: proxy.token });
  } finally {
    stopWatching();
    unregister?.();
    await proxy.close();
  }
}

/** A proxy may run for days, and must enforce a cap that is set meanwhile. Returns a function that stops watching. */
function watchSettings({ reloadSettings }: CliConfiguration, onChange: (settings: Settings) => void): () => void {
  const file = getSettingsPath();
  watchFile(file, { interval: SETTINGS_POLL_MS, persistent: false }, () => {
    try {
      onChange(reloadSettings());
    } catch (error) {
      log.warn(`The earlier settings remain in effect. ${getErrorMessage(error)}`);
    }
  });
  return () => unwatchFile(file);
}
