// The models that `vscode.lm` lists for the vendor "roundhouse".
import type * as vscode from 'vscode';
import { EDITOR_PROVIDER_ID } from '../../config/provider-presets.ts';
import { findProvider, formatModelRef, listProviders, type Provider } from '../../config/providers.ts';
import { PROXY_ROUTES, type ProxyConfig, SELECTED_MODEL_ALIAS } from '../../proxy-client/protocol.ts';
import type { WindowContext } from '../common/feature.ts';
import { readCachedModels, type StoredModelInfo, writeCachedModels } from '../common/stored-state.ts';

/** Conservative, because a prompt that is sized for a larger context window than the model's would fail. */
const DEFAULT_CONTEXT_WINDOW = 32_000;
const MAX_OUTPUT_TOKENS = 16_000;
/** These vendors' chat models read images, though their model lists may not say so. */
const VISION_PRESET_IDS = ['anthropic', 'gemini', 'openai', 'azure'];

/** Without `isUserSelectable`, which the stable API does not declare, the chat's model picker hides a model. */
type ChatInformation = vscode.LanguageModelChatInformation & { isUserSelectable: boolean };

/** Lists the alias that follows the status bar's selection, then each model by name. Starts no child process. */
export async function listLanguageModels(context: WindowContext): Promise<vscode.LanguageModelChatInformation[]> {
  const config = await context.getProxyConfig();
  const providers = listActiveProviders(config);
  const defaultModels = providers.map(({ id, defaultModel }) => ({ provider: id, model: defaultModel }));
  const modelsById = new Map(
    [config.selection, ...defaultModels, ...readCachedModels(context.extension)]
      .filter(({ provider, model }) => model && providers.some(({ id }) => id === provider))
      .map((info) => [formatModelRef(info), toChatInformation(info, providers)]),
  );
  const selected = modelsById.get(formatModelRef(config.selection));
  const aliases = selected ? [{ ...selected, id: SELECTED_MODEL_ALIAS, name: `Roundhouse (${selected.name})` }] : [];
  // The editor already lists its own models.
  const namedModels = [...modelsById.values()].filter(({ id }) => !id.startsWith(`${EDITOR_PROVIDER_ID}:`));
  return [...aliases, ...namedModels];
}

/** Fetches each provider's model list and caches it for later windows. A provider that fails keeps its cached list. */
export async function refreshCachedModels(context: WindowContext): Promise<void> {
  const { requestProxyJson } = await import('../../proxy-client/client.ts');
  const endpoint = await context.getProxyEndpoint();
  const cachedModels = readCachedModels(context.extension);
  const modelLists = listActiveProviders(await context.getProxyConfig()).map(({ id }) =>
    requestProxyJson<StoredModelInfo[]>(endpoint, { path: PROXY_ROUTES.models, query: { provider: id } }).catch(() =>
      cachedModels.filter(({ provider }) => provider === id),
    ),
  );
  await writeCachedModels(context.extension, (await Promise.all(modelLists)).flat());
}

/** Returns the providers that have a key, and the selected one. An unselected local server may not be running. */
function listActiveProviders({ settings, keys, selection }: ProxyConfig): Provider[] {
  return listProviders(settings).filter(({ id }) => keys[id] !== undefined || id === selection.provider);
}

function toChatInformation(info: StoredModelInfo, providers: Provider[]): ChatInformation {
  const { label, presetId = '' } = findProvider(providers, info.provider);
  const {
    model,
    contextWindow = DEFAULT_CONTEXT_WINDOW,
    tools = true,
    images = VISION_PRESET_IDS.includes(presetId),
  } = info;
  const maxOutputTokens = Math.min(info.maxOutputTokens ?? Infinity, MAX_OUTPUT_TOKENS, Math.ceil(contextWindow / 4));
  return {
    id: formatModelRef(info),
    name: model,
    family: model,
    version: model,
    detail: label,
    isUserSelectable: true,
    maxInputTokens: contextWindow - maxOutputTokens,
    maxOutputTokens,
    capabilities: { toolCalling: tools, imageInput: images },
  };
}
