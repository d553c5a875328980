// Computes the window's effective provider, model and keys. Loaded after activation, since it needs the settings schema.

import { readDotenv } from '../../config/dotenv.ts';
import { listNamedProviders, resolveModelSelection } from '../../config/model-selection.ts';
import {
  type ApiKeys,
  assertProviderConfigured,
  DEFAULT_CHAT_MODEL,
  findProvider,
  formatModelRef,
  hasRequiredKey,
  listProviders,
  omitSharedKeys,
  type Provider,
  readApiKeys,
  splitModelRef,
} from '../../config/providers.ts';
import { findInstalledModel } from '../../inference/model-store.ts';
import type { ProxyConfig } from '../../proxy-client/protocol.ts';
import { getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { readEditorSettings } from '../common/settings.ts';
import type { StoredModelSelection } from '../common/stored-state.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { findWorkspaceError } from '../common/workspace-folders.ts';

export type DotenvApprovalHandler = (file: string, variableNames: string[]) => Promise<boolean>;

export interface ResolvedModelConfig extends ProxyConfig {
  providers: Provider[];
  /** False until the user selects a provider or supplies a key. Until then, the local model is only a fallback. */
  isConfigured: boolean;
  /** Set if a source names an unknown provider, or one without a model. No request may then use `selection`. */
  selectionError?: unknown;
  /** The provider that the user's keys select if no source names one. */
  defaultProvider: string | undefined;
}

interface StoredModelConfig {
  pickedModel: StoredModelSelection | undefined;
  keys: ApiKeys;
  defaultProvider: string | undefined;
}

const PLACEHOLDER_MODEL = { provider: 'onnx', model: DEFAULT_CHAT_MODEL };

/** Merges `stored` with the environment, the workspace's `.env` file and the settings. */
export async function resolveModelConfig(
  stored: StoredModelConfig,
  approveDotenv: DotenvApprovalHandler,
): Promise<ResolvedModelConfig> {
  const settings = readEditorSettings();
  const providers = listProviders(settings);
  const userKeys = { ...readApiKeys(providers), ...stored.keys };
  const { pickedModel } = stored;
  const namedProviderIds = listNamedProviders(pickedModel ?? {}, settings);
  const dotenv = await readTrustedDotenv(providers, userKeys, namedProviderIds, approveDotenv);
  // A picked provider that was removed from the settings stays selected, so requests fail instead of going to another.
  // It is not an error here, which would prevent the picker from opening.
  const isPickMissing = pickedModel !== undefined && !providers.some(({ id }) => id === pickedModel.provider);
  const requested = pickedModel && !isPickMissing ? { provider: pickedModel.provider, model: pickedModel.model } : {};
  const isDefault = ({ id }: Provider): number => Number(id === stored.defaultProvider);
  const rankedProviders = providers.toSorted((a, b) => isDefault(b) - isDefault(a));
  const sources = { requested, userKeys, dotenv, settings };
  let resolved: ReturnType<typeof resolveModelSelection>;
  let selectionError: unknown;
  try {
    resolved = resolveModelSelection(rankedProviders, sources);
  } catch (error) {
    // The picker still needs the providers and keys, so that the user can choose another model.
    resolved = resolveModelSelection(rankedProviders, { ...sources, requested: PLACEHOLDER_MODEL });
    if (!isPickMissing) selectionError = new RoundhouseError('provider_missing', getErrorMessage(error));
  }
  const { keys, selectingKeys, selection, preferences } = resolved;
  const selectingUserKeys = omitSharedKeys(providers, userKeys);
  return {
    settings,
    providers,
    keys,
    selection: isPickMissing ? { ...pickedModel, isModelNamed: true } : selection,
    selectionError,
    isConfigured:
      !selectionError &&
      (isPickMissing ||
        preferences.some(({ provider, model }) => provider || model) ||
        Object.keys(selectingKeys).length > 0),
    defaultProvider: rankedProviders.find(({ id }) => selectingUserKeys[id])?.id,
  };
}

async function readTrustedDotenv(
  providers: Provider[],
  userKeys: ApiKeys,
  namedProviderIds: ReadonlySet<string>,
  approveDotenv: DotenvApprovalHandler,
): Promise<NodeJS.ProcessEnv> {
  if (findWorkspaceError()) return {};
  const { project, roots } = getEditorWorkspace();
  return readDotenv(project, roots[0], providers, approveDotenv, userKeys, namedProviderIds);
}

/** Formats the status bar item: `activeModel`, the active conversation's `PROVIDER:MODEL`, or else the default. */
export function formatModelStatus(
  config: ResolvedModelConfig,
  activeModel?: string,
): { text: string; tooltip: string; isReady: boolean } {
  const { providers, keys, isConfigured, settings, selectionError } = config;
  if (selectionError) throw selectionError;
  const selection = activeModel ? splitModelRef(activeModel) : config.selection;
  if (!isConfigured && !activeModel)
    return { text: '$(hubot) Choose a model', tooltip: 'Roundhouse: choose a provider and model', isReady: false };
  assertProviderConfigured(providers, formatModelRef(selection));
  const provider = findProvider(providers, selection.provider);
  if (!hasRequiredKey(provider, keys)) {
    return { text: `$(key) ${provider.label}`, tooltip: `Roundhouse: ${provider.label} needs a key`, isReady: false };
  }
  const shortName = selection.model.split(/[/\\]/).at(-1);
  if (provider.protocol === 'onnx' && !findInstalledModel(selection.model, 'chat')) {
    const tooltip = `Roundhouse: ${selection.model} is not downloaded`;
    return { text: `$(cloud-download) ${provider.label}: ${shortName}`, tooltip, isReady: false };
  }
  const effortNote = settings.effort && ` The reasoning effort is ${settings.effort}, or the model's nearest level.`;
  const defaultNote =
    config.selection.model === selection.model ? '' : ` New conversations use ${config.selection.model}.`;
  return {
    isReady: true,
    text: `$(hubot) ${provider.label}: ${shortName}`,
    tooltip: `Roundhouse uses ${selection.model}.${defaultNote}${effortNote} Click to change the model, verification or escalation.`,
  };
}
