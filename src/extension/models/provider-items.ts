// The picker's provider rows, with what each provider needs or offers.

import { setTimeout as delay } from 'node:timers/promises';
import type * as vscode from 'vscode';
import { EDITOR_PROVIDER_ID } from '../../config/provider-presets.ts';
import {
  hasRequiredKey,
  isCoreProvider,
  type ModelRef,
  omitSharedKeys,
  type Provider,
} from '../../config/providers.ts';
import { findLocalServers, isDiscoverable } from '../../inference/local-servers.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { formatQuantity } from '../../util/text.ts';
import type { WindowContext } from '../common/feature.ts';
import { listEditorModels } from './editor-models.ts';
import type { ResolvedModelConfig } from './model-config.ts';

export interface ProviderItem extends vscode.QuickPickItem {
  provider: Provider;
  /** Set for a provider that is neither available nor among the most common. */
  isSecondary: boolean;
  /** Resolves to the `detail` that a pending check finds. */
  pendingDetail?: Promise<string>;
}

/** The first request for the editor's models activates their extensions, which may take longer. */
const EDITOR_MODELS_TIMEOUT_MS = 1500;
const CHECKING_DETAIL = '$(loading~spin) Checking';

/** Running servers and the editor's models come first, and the download after all that are available. `currentModel` is marked as in use. */
export async function createProviderItems(
  context: WindowContext,
  config: ResolvedModelConfig,
  currentModel: ModelRef | undefined,
): Promise<ProviderItem[]> {
  const { providers, keys } = config;
  const pendingEditorModels = listEditorModels().then(
    (models) => models.map(({ model }) => model),
    (error): string[] => {
      log.warn(`The editor's models could not be listed: ${getErrorMessage(error)}`);
      return [];
    },
  );
  const [servers, editorModels] = await Promise.all([
    findLocalServers(providers),
    Promise.race([pendingEditorModels, delay(EDITOR_MODELS_TIMEOUT_MS, undefined, { ref: false })]),
  ]);
  const discoveredModels = new Map(servers.map(({ provider, models }) => [provider.id, models]));
  if (editorModels) discoveredModels.set(EDITOR_PROVIDER_ID, editorModels);
  const selectingKeys = omitSharedKeys(providers, keys);

  function getStatus(provider: Provider): Pick<ProviderItem, 'detail' | 'pendingDetail'> {
    const { id, protocol, baseUrl } = provider;
    const models = discoveredModels.get(id);
    if (protocol === 'onnx')
      return { detail: '$(vm) Free and offline after one download, but too small for real coding' };
    if (protocol === 'vscode-lm') {
      if (models) return { detail: formatEditorStatus(models) };
      return { detail: CHECKING_DETAIL, pendingDetail: pendingEditorModels.then(formatEditorStatus) };
    }
    if (!baseUrl) return { detail: '$(link) Needs a URL' };
    if (models) return { detail: `$(pass) Running, with ${formatModelCount(models)}` };
    if (isDiscoverable(provider)) return { detail: `$(circle-slash) Not running at ${baseUrl}` };
    if (provider.keyVariables.length === 0) return { detail: `$(server) Server at ${baseUrl}` };
    if (!hasRequiredKey(provider, keys)) return { detail: '$(key) Needs a key' };
    // A variable that may be meant for another program is not sent anywhere until its provider is chosen.
    if (!selectingKeys[id] && id !== currentModel?.provider) return { detail: '$(key) Has a key from the environment' };
    return { detail: CHECKING_DETAIL, pendingDetail: checkApiKey(context, id) };
  }

  /** The picker filters by description, so that of the editor's models names Copilot. */
  const getDescription = ({ id, defaultModel }: Provider): string | undefined =>
    id === EDITOR_PROVIDER_ID ? 'such as GitHub Copilot' : (discoveredModels.get(id) ?? [defaultModel])[0];

  const getRank = ({ id, protocol }: Provider): number =>
    discoveredModels.get(id)?.length ? 0 : protocol === 'onnx' ? 2 : 1;
  const isPrimary = (provider: Provider): boolean =>
    getRank(provider) !== 1 ||
    provider.id === currentModel?.provider ||
    provider.id in keys ||
    Object.hasOwn(config.settings.providers, provider.id) ||
    (isCoreProvider(provider.id) && provider.keyVariables.length > 0);
  return providers
    .toSorted((a, b) => getRank(a) - getRank(b))
    .map((provider) => ({
      label: provider.label,
      description: provider.id === currentModel?.provider ? `${currentModel.model} (in use)` : getDescription(provider),
      ...getStatus(provider),
      provider,
      isSecondary: !isPrimary(provider),
    }));
}

const formatModelCount = ({ length }: string[]): string => formatQuantity(length, 'model');

const formatEditorStatus = (models: string[]): string =>
  models.length > 0
    ? `$(pass) ${formatModelCount(models)} from your extensions, with no key`
    : '$(circle-slash) No extension provides a model';

async function checkApiKey(context: WindowContext, providerId: string): Promise<string> {
  try {
    await context.listModels(providerId);
    return '$(pass) Ready';
  } catch (error) {
    if (getErrorCode(error) === 'authentication_error') return '$(error) The key is rejected';
    return `$(warning) The key could not be tested. ${getErrorMessage(error)}`;
  }
}
