// The provider registry: built-in and custom providers as data, their API keys, and `PROVIDER:MODEL` references.

import path from 'node:path';
import { selectAdvice } from '../util/advice.ts';
import { createUsageError, RoundhouseError } from '../util/errors.ts';
import { isLoopbackUrl, isPrivateNetworkUrl } from '../util/network-settings.ts';
import {
  CORE_PRESETS,
  findPreset,
  findPresetByUrl,
  MODEL_TIERS,
  type ModelTier,
  type ProviderDefaults,
  VENDOR_PRESETS,
} from './provider-presets.ts';

export { DEFAULT_CHAT_MODEL, MODEL_TIERS, type ProviderProtocol } from './provider-presets.ts';

export interface Provider extends ProviderDefaults {
  /** The preset whose quirks and prices apply: the provider's own, or the one that its URL belongs to. */
  presetId?: string;
  /** The query string of the configured URL, such as Azure's `api-version`. It is sent with every request. */
  query?: string;
  /** Sent with every request. Names are in lower case. */
  headers?: Record<string, string>;
  isLocal: boolean;
}

type ProviderEntry = Partial<Pick<Provider, 'baseUrl' | 'defaultModel' | 'protocol' | 'headers'>> & {
  keyVariable?: string;
};

/** The part of the settings that adds providers or overrides built-in ones, by provider id. */
interface ProviderSettings {
  providers: Record<string, ProviderEntry>;
}

/** API keys by provider id. */
export type ApiKeys = Record<string, string>;

export interface ModelRef {
  provider: string;
  model: string;
}

export const DEFAULT_EMBEDDING_MODEL: string = 'Xenova/all-MiniLM-L6-v2';

/** Matches the names of headers whose value is a secret. */
export const CREDENTIAL_HEADER: RegExp = /auth|key|token|secret|cookie/i;

export const isBuiltInProvider = (id: string): boolean => findPreset(id) !== undefined;

/** Whether the provider `id` has the same meaning for every user, whatever its entry in the settings. */
export const isCoreProvider = (id: string): boolean => CORE_PRESETS.some(({ defaults }) => defaults.id === id);

export const isModelTier = (name: string): name is ModelTier => MODEL_TIERS.includes(name as ModelTier);

/**
 * Returns the provider's model for `opus`, `sonnet` or `haiku`, and any other `name` unchanged. A provider without
 * `tiers` gets the name itself, because a gateway may define it as an alias.
 */
export const resolveModelTier = ({ tiers, defaultModel }: Provider, name: string): string =>
  tiers && isModelTier(name) ? (tiers[name] ?? defaultModel) : name;

/** Returns the core providers, those in `settings`, then the other presets, with base URLs from `env` applied. */
export function listProviders(settings: ProviderSettings, env: NodeJS.ProcessEnv = process.env): Provider[] {
  const entries = new Map(Object.entries(settings.providers));
  const ids = new Set([
    ...CORE_PRESETS.map(({ defaults }) => defaults.id),
    ...entries.keys(),
    ...VENDOR_PRESETS.map(({ defaults }) => defaults.id),
  ]);
  return Array.from(ids, (id) => createProvider(id, entries.get(id) ?? {}, env));
}

export const getProviderVariableName = (id: string, suffix: 'BASE_URL' | 'API_KEY'): string =>
  `ROUNDHOUSE_${id.toUpperCase().replaceAll('-', '_')}_${suffix}`;

function createProvider(id: string, entry: ProviderEntry, env: NodeJS.ProcessEnv): Provider {
  const isBuiltIn = isCoreProvider(id) || !entry.baseUrl || findPresetByUrl(entry.baseUrl)?.defaults.id === id;
  const builtIn = isBuiltIn ? findPreset(id)?.defaults : undefined;
  const environmentUrl = env[getProviderVariableName(id, 'BASE_URL')]?.trim();
  const [url = '', query] = (environmentUrl || (entry.baseUrl ?? builtIn?.baseUrl ?? '')).split(/\?(.*)/);
  const vendor = builtIn ?? findPresetByUrl(url)?.defaults;
  const provider: Provider = {
    id,
    label: id,
    keyVariables: [],
    ...builtIn,
    ...(entry.keyVariable && { keyVariables: [entry.keyVariable], sharedKeyVariables: [] }),
    presetId: vendor?.id,
    protocol: entry.protocol ?? builtIn?.protocol ?? 'openai',
    baseUrl: url,
    query,
    keyHeader: (vendor ?? findPreset(id)?.defaults)?.keyHeader,
    headers:
      entry.headers &&
      Object.fromEntries(Object.entries(entry.headers).map(([name, value]) => [name.toLowerCase(), value])),
    defaultModel: entry.defaultModel ?? builtIn?.defaultModel ?? '',
    isLocal: builtIn?.isLocal ?? false,
  };
  return { ...provider, baseUrl: normalizeBaseUrl(provider), isLocal: isLocalEndpoint(provider) };
}

/**
 * A server that needs a key is assumed to charge. On a private network, only Ollama and LM Studio are assumed to run
 * models themselves: any other server there may be a company's gateway.
 */
function isLocalEndpoint({ protocol, baseUrl, keyVariables, headers = {}, isLocal }: Provider): boolean {
  if (protocol === 'onnx') return true;
  if (keyVariables.length > 0 || Object.keys(headers).some((name) => CREDENTIAL_HEADER.test(name))) return false;
  return isLoopbackUrl(baseUrl) || (isLocal && isPrivateNetworkUrl(baseUrl));
}

/** Users paste URLs with an endpoint path appended, or with `/v1` missing. */
function normalizeBaseUrl({ presetId, protocol, baseUrl: url }: Provider): string {
  const baseUrl = url.replace(/\/+$/, '');
  if (protocol === 'anthropic') return baseUrl.replace(/\/v1(\/messages)?$/, '');
  if (protocol === 'gemini') return baseUrl.replace(/\/v1beta$/, '');
  const path = URL.parse(baseUrl)?.pathname;
  if (presetId === 'azure' && (path === '/' || path === '/openai')) return new URL('/openai/v1', baseUrl).href;
  const defaults = findPreset(presetId)?.defaults;
  if (path === '/' && (defaults?.isLocal || findPresetByUrl(baseUrl))) {
    return baseUrl + (URL.parse(defaults?.baseUrl ?? '')?.pathname.replace(/\/$/, '') ?? '');
  }
  return baseUrl.replace(/\/(chat\/completions|responses)$/, '');
}

/** Throws a usage error for an unknown `id`. The message names `source`, where `id` was configured. */
export function findProvider(providers: Provider[], id: string, source?: string): Provider {
  const provider = providers.find((candidate) => candidate.id === id.trim().toLowerCase());
  if (provider) return provider;
  const knownIds = providers.map((candidate) => candidate.id).join(', ');
  throw createUsageError(`Unknown provider "${id}"${source ? ` in ${source}` : ''}. Choose one of: ${knownIds}.`);
}

export function readApiKeys(providers: Provider[], env: NodeJS.ProcessEnv = process.env): ApiKeys {
  const keys: ApiKeys = {};
  for (const { id, keyVariables } of providers) {
    const key = keyVariables.map((name) => env[name]?.trim()).find(Boolean);
    if (key) keys[id] = key;
  }
  return keys;
}

/** Returns `keys` without those that only a shared variable in `env` supplies. The rest may select their provider. */
export function omitSharedKeys(providers: Provider[], keys: ApiKeys, env: NodeJS.ProcessEnv = process.env): ApiKeys {
  const selectingKeys = { ...keys };
  for (const { id, keyVariables, sharedKeyVariables = [] } of providers) {
    const sourceVariable = keyVariables.find((name) => keys[id] && env[name]?.trim() === keys[id]);
    if (sourceVariable && sharedKeyVariables.includes(sourceVariable)) delete selectingKeys[id];
  }
  return selectingKeys;
}

/** Returns one variable for each provider that a key alone selects. */
export const listSelectingKeyVariables = (providers: Provider[]): string[] =>
  providers.flatMap(({ keyVariables: [name], sharedKeyVariables }) =>
    name && !sharedKeyVariables?.includes(name) ? name : [],
  );

/** Also true if `provider` requires no key. */
export const hasRequiredKey = (provider: Provider, keys: ApiKeys): boolean =>
  provider.keyVariables.length === 0 || keys[provider.id] !== undefined;

export const createMissingKeyError = ({ label, keyVariables }: Provider): RoundhouseError =>
  new RoundhouseError(
    'missing_key',
    `${label} needs a key. ${selectAdvice(`Set ${keyVariables.join(' or ')}, or run "Roundhouse: Set API Key" in the editor.`, 'None is saved.')}`,
  );

export const formatModelRef = ({ provider, model }: ModelRef): string => `${provider}:${model}`;

/** Parses `PROVIDER:MODEL`. Model names contain colons too (`qwen3:8b`), so the prefix must be a known provider id. */
export function parseModelRef(providers: Provider[], text: string): ModelRef | undefined {
  const provider = providers.find(({ id }) => text.startsWith(`${id}:`));
  if (!provider) return undefined;
  const model = text.slice(provider.id.length + 1);
  return provider.ollamaTags?.test(model)
    ? undefined
    : { provider: provider.id, model: resolveModelTier(provider, model) || provider.defaultModel };
}

/** Splits the result of `formatModelRef`, whether or not its provider is still configured. */
export function splitModelRef(modelRef: string): ModelRef {
  const [provider = '', ...modelParts] = modelRef.split(':');
  return { provider, model: modelParts.join(':') };
}

/** Throws `provider_missing` unless the provider of `modelRef`, a stored choice of the user's, is in `providers`. */
export function assertProviderConfigured(providers: Pick<Provider, 'id'>[], modelRef: string): void {
  const { provider } = splitModelRef(modelRef);
  if (providers.some(({ id }) => id === provider)) return;
  throw new RoundhouseError(
    'provider_missing',
    `The chosen model is ${modelRef}, but the provider "${provider}" is not configured. Add it to the "providers" setting, or choose another ${selectAdvice('with --provider or the status bar', 'model')}.`,
  );
}

/** Throws a usage error that names the flag or setting `source`, unless each of `names` is `PROVIDER:MODEL`. */
export function assertModelRefs(providers: Provider[], source: string, names: string[] = []): void {
  const invalidName = names.find((name) => !parseModelRef(providers, name));
  if (invalidName === undefined) return;
  const providerIds = providers.map(({ id }) => id).join(', ');
  throw createUsageError(`${source} takes PROVIDER:MODEL, not "${invalidName}". The providers are: ${providerIds}.`);
}

/** Whether `name` is unambiguously the path of a model directory or weights file, rather than a model id. */
export const isModelPath = (name: string): boolean => path.isAbsolute(name) || /^(\.\.?|~)([\\/]|$)|\.onnx$/.test(name);

/** The names under which a provider may list `model`. A suffix such as `:nitro` selects a route, not another model. */
export const getModelNameVariants = (model: string): string[] => [
  model,
  `${model}:latest`,
  model.replace(/^models\/|:[a-z]+$/, ''),
];
