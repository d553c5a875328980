// Selects the provider and model from flags, environment variables, `.env` and settings, in that order of precedence.

import { selectAdvice } from '../util/advice.ts';
import { createUsageError } from '../util/errors.ts';
import { findPreset } from './provider-presets.ts';
import {
  type ApiKeys,
  findProvider,
  isCoreProvider,
  isModelPath,
  listProviders,
  type ModelRef,
  omitSharedKeys,
  type Provider,
  parseModelRef,
  readApiKeys,
  resolveModelTier,
  splitModelRef,
} from './providers.ts';
import type { Settings } from './settings.ts';

/** The provider and model that one configuration source requests. */
export interface ModelPreference {
  provider?: string;
  model?: string;
  /** Names the source in error messages, if the user may not suspect it. */
  source?: string;
}

export interface ModelSelection extends ModelRef {
  /** False if no source named a model. Anthropic clients then keep the model that they request. */
  isModelNamed: boolean;
}

interface SelectionSources {
  /** From flags or the editor's model picker. */
  requested: ModelPreference;
  userKeys: ApiKeys;
  /** The approved variables of the project's `.env`. */
  dotenv: NodeJS.ProcessEnv;
  settings: ModelPreference;
}

interface ResolvedSelection {
  keys: ApiKeys;
  /** The keys that select their provider if no source names one. */
  selectingKeys: ApiKeys;
  selection: ModelSelection;
  /** By precedence: requested, environment, `.env`, settings. */
  preferences: ModelPreference[];
}

/** Applies all sources. */
export function resolveModelSelection(
  providers: Provider[],
  { requested, userKeys, dotenv, settings }: SelectionSources,
): ResolvedSelection {
  const dotenvKeys = readApiKeys(providers, dotenv);
  const selectingUserKeys = omitSharedKeys(providers, userKeys);
  const selectingDotenvKeys = omitSharedKeys(providers, dotenvKeys, dotenv);
  const keys = { ...dotenvKeys, ...userKeys, ...selectingDotenvKeys, ...selectingUserKeys };
  // A key from the repository must not change the default provider of a user who has a key.
  const selectingKeys = Object.keys(selectingUserKeys).length > 0 ? selectingUserKeys : selectingDotenvKeys;
  const preferences = [requested, readEnvironmentPreference(process.env), readEnvironmentPreference(dotenv), settings];
  return { keys, selectingKeys, selection: selectModel(providers, selectingKeys, preferences), preferences };
}

/** Returns the ids of the providers that `requested`, the environment or `settings` name. */
export function listNamedProviders(requested: ModelPreference, settings: Settings): Set<string> {
  const { smallModel, planModel, swarmLeadModel, fallback, escalation } = settings;
  const preferences = [requested, readEnvironmentPreference(process.env), settings];
  const names = [
    ...preferences.flatMap(({ provider = '', model = '' }) => [provider, model]),
    ...[smallModel, planModel, swarmLeadModel, ...fallback, ...escalation, ...Object.keys(settings.providers)],
  ];
  return new Set(names.map((name) => splitModelRef(name).provider.trim().toLowerCase()));
}

/**
 * Returns the key variables that no command or MCP server may receive. A shared variable is one of them only if its
 * provider is in use, because the user's other programs may need it.
 */
export function listPrivateKeyVariables(settings: Settings): string[] {
  const namedIds = listNamedProviders({}, settings);
  return listProviders(settings).flatMap(({ id, keyVariables, sharedKeyVariables }) =>
    keyVariables.filter((name) => namedIds.has(id) || !sharedKeyVariables?.includes(name)),
  );
}

/** Adds an empty entry for each of `providerIds` that has a shared key variable, which marks that provider as in use. */
export function addProviderEntries(settings: Settings, providerIds: string[]): Settings {
  const entries = providerIds.filter((id) => findPreset(id)?.defaults.sharedKeyVariables).map((id) => [id, {}]);
  return { ...settings, providers: { ...Object.fromEntries(entries), ...settings.providers } };
}

/**
 * `preferences` is in descending precedence. A lower preference's model applies only if it is for the selected provider.
 * If none names a provider, the default is the first provider with a key, else the local one.
 */
export function selectModel(providers: Provider[], keys: ApiKeys, preferences: ModelPreference[]): ModelSelection {
  // A path implies the ONNX runtime, except that a custom server may identify its models by path.
  const hasCustomProvider = preferences.some(({ provider }) => provider && !isCoreProvider(provider));
  const normalizedPreferences = preferences.map((preference): ModelPreference => {
    const { provider, model = '' } = preference;
    const isLocal = !provider && !hasCustomProvider && isModelPath(model);
    return parseModelRef(providers, model) ?? (isLocal ? { provider: 'onnx', model } : preference);
  });
  const providerPreference = normalizedPreferences.find(({ provider }) => provider);
  const providerId = providerPreference?.provider ?? providers.find(({ id }) => keys[id])?.id ?? 'onnx';
  const provider = findProvider(providers, providerId, providerPreference?.source);
  const namedModel = normalizedPreferences.find(
    (preference) => preference.model && (!preference.provider || preference.provider === providerId),
  )?.model;
  const model = namedModel ?? provider.defaultModel;
  if (!model) {
    const advice = selectAdvice('give --model', 'choose one in the status bar');
    throw createUsageError(`Name a model for ${provider.label}: ${advice}, or set its defaultModel.`);
  }
  return { provider: provider.id, model: resolveModelTier(provider, model), isModelNamed: namedModel !== undefined };
}

/** Reads the variables that agentic-flow defines: `PROVIDER`, `COMPLETION_MODEL` and `USE_*`. */
function readEnvironmentPreference(env: NodeJS.ProcessEnv): ModelPreference {
  const enabledProvider = ['openrouter', 'gemini', 'onnx'].find((id) =>
    /^(true|1)$/i.test(env[`USE_${id.toUpperCase()}`]?.trim() ?? ''),
  );
  return { provider: env.PROVIDER || enabledProvider, model: env.COMPLETION_MODEL, source: 'the PROVIDER variable' };
}
