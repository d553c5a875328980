// Resolves a command's configuration from its options, the environment, the project's `.env` and the settings.

import { isApproval } from '../agent/approval-decision.ts';
import { readDotenv } from '../config/dotenv.ts';
import {
  addProviderEntries,
  listNamedProviders,
  type ModelPreference,
  resolveModelSelection,
} from '../config/model-selection.ts';
import { findProject, getSeparationNotice, type Project } from '../config/project.ts';
import {
  type ApiKeys,
  assertModelRefs,
  formatModelRef,
  isModelPath,
  listProviders,
  omitSharedKeys,
  type Provider,
  parseModelRef,
  readApiKeys,
} from '../config/providers.ts';
import { loadSettings, type Settings } from '../config/settings.ts';
import { findParentProxy } from '../proxy-client/discovery.ts';
import { type ProxyConfig, type ProxyEndpoint, SELECTED_MODEL_ALIAS } from '../proxy-client/protocol.ts';
import { configureLogger, log } from '../util/logger.ts';
import { type ModelOptions, parseUsdOption } from './options.ts';

export interface CliConfiguration {
  project: Project;
  providers: Provider[];
  proxyConfig: ProxyConfig;
  /** The model name to send. It has the same meaning for an in-process proxy and for an already running one. */
  model: string;
  /** True if the local model is selected only because no provider was named and no API key was found. */
  isLocalByDefault: boolean;
  /** True if a client of the project's proxy started this process without an API key, so it must use that proxy. */
  usesParentProxy: boolean;
  /** Reloads the settings, and applies the command's options to them. */
  reloadSettings(): Settings;
  /** Set if `.env` has unapproved variables. It says how to approve them. */
  dotenvWarning?: string;
}

/** If `canPrompt` is false, it never reads stdin. */
export async function loadCliConfiguration(
  directory: string,
  options: ModelOptions,
  canPrompt: boolean,
): Promise<CliConfiguration> {
  if (options.verbose || process.env.VERBOSE === 'true') configureLogger('debug');
  const project = findProject(directory);
  const separationNotice = getSeparationNotice(project);
  if (separationNotice) log.warn(separationNotice);
  const fileSettings = loadSettings();
  const providers = listProviders(fileSettings);
  const settings = applyOptions(fileSettings, providers, options);

  let dotenvWarning: string | undefined;
  async function requestDotenvApproval(file: string, names: string[]): Promise<boolean> {
    if (options.yes || (canPrompt && process.stdin.isTTY && (await promptDotenvApproval(file, names)))) return true;
    dotenvWarning = `${file} sets ${names.join(', ')}, unused until you approve: run once in a terminal, or with --yes.`;
    log.warn(dotenvWarning);
    return false;
  }
  const parentProxy = findParentProxy(project);
  const userKeys = readUserKeys(providers, parentProxy);
  const namedProviderIds = listNamedProviders(options, settings);
  const selectingUserKeys = omitSharedKeys(providers, userKeys);
  const hasUsableKey = Object.keys(userKeys).some((id) => selectingUserKeys[id] || namedProviderIds.has(id));
  const usesParentProxy = parentProxy !== undefined && !hasUsableKey;
  const dotenv = usesParentProxy
    ? {}
    : await readDotenv(project, directory, providers, requestDotenvApproval, userKeys, namedProviderIds);

  const sources = { requested: options, userKeys, dotenv, settings };
  const { keys, selectingKeys, selection, preferences } = resolveModelSelection(providers, sources);
  const determinesProvider = ({ provider, model = '' }: ModelPreference): boolean =>
    Boolean(provider || parseModelRef(providers, model) || isModelPath(model));
  const isLocalByDefault = Object.keys(selectingKeys).length === 0 && !preferences.some(determinesProvider);
  // A running proxy applies its own settings, so only the other sources may override its selection.
  const overrides = preferences.filter((preference) => preference !== settings);
  const overrideModel = overrides.find(({ model }) => model)?.model;
  const hasOverride = overrideModel || overrides.some(determinesProvider);
  // An entry marks the provider as in use, so that its shared key variable is withheld from commands and MCP servers.
  const usesSharedKey = keys[selection.provider] !== undefined && selectingKeys[selection.provider] === undefined;
  const addSelectedProvider = (base: Settings): Settings =>
    usesSharedKey ? addProviderEntries(base, [selection.provider]) : base;

  return {
    project,
    providers,
    proxyConfig: { settings: addSelectedProvider(settings), keys, selection },
    model: hasOverride && !isLocalByDefault ? formatModelRef(selection) : (overrideModel ?? SELECTED_MODEL_ALIAS),
    isLocalByDefault,
    usesParentProxy,
    reloadSettings: () => addSelectedProvider(applyOptions(loadSettings(), providers, options)),
    dotenvWarning,
  };
}

function applyOptions(settings: Settings, providers: Provider[], options: ModelOptions): Settings {
  const { maxCost, fallback, escalate, planModel } = options;
  assertModelRefs(providers, '--fallback', fallback);
  assertModelRefs(providers, '--escalate', escalate);
  assertModelRefs(providers, '--plan-model', planModel === undefined ? [] : [planModel]);
  return {
    ...settings,
    maxCostPerRun: maxCost === undefined ? settings.maxCostPerRun : parseUsdOption('--max-cost', maxCost),
    fallback: fallback ?? settings.fallback,
    escalation: escalate ?? settings.escalation,
    planModel: planModel ?? settings.planModel,
  };
}

/** Ignores `ANTHROPIC_API_KEY` if it is a proxy token, which is how a proxy client passes the token to its children. */
function readUserKeys(providers: Provider[], parentProxy?: ProxyEndpoint): ApiKeys {
  const keys = readApiKeys(providers);
  const { ANTHROPIC_BASE_URL, ANTHROPIC_AUTH_TOKEN } = process.env;
  if (ANTHROPIC_BASE_URL && [ANTHROPIC_AUTH_TOKEN, parentProxy?.token].includes(keys.anthropic)) delete keys.anthropic;
  // `exec --openai` puts the proxy's token in OPENAI_API_KEY, which any provider may name as its key variable.
  for (const [id, key] of Object.entries(keys)) if (key === parentProxy?.token) delete keys[id];
  return keys;
}

async function promptDotenvApproval(file: string, names: string[]): Promise<boolean> {
  const { createTerminalApprover } = await import('./prompt.ts');
  const request = {
    kind: 'repository',
    title: "Use these variables from the project's .env?",
    detail: `${file}: ${names.join(', ')}`,
    reason: 'They decide which provider and account your code is sent to.',
  } as const;
  return isApproval(await createTerminalApprover(false)(request, new AbortController().signal));
}
