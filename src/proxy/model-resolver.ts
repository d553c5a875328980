// Resolves the `model` of a request to a provider, its adapter and key, and the model's limits.
import {
  createMissingKeyError,
  findProvider,
  hasRequiredKey,
  isModelTier,
  listProviders,
  type ModelRef,
  type Provider,
  parseModelRef,
} from '../config/providers.ts';
import type { EditorModelClient } from '../proxy-client/editor-models.ts';
import {
  type ModelInfo,
  type ModelInfoJson,
  type ProxyConfig,
  type ProxyErrorCode,
  SELECTED_MODEL_ALIAS,
  toModelInfoJson,
} from '../proxy-client/protocol.ts';
import { getModelPrice } from '../usage/pricing.ts';
import { AdapterRegistry } from './adapter-registry.ts';
import { ApiError, createBadRequestError } from './core/api-error.ts';
import { ModelCatalog, type ModelSource } from './model-catalog.ts';
import { applyDefaultLimits } from './providers/quirks.ts';

/** Claude Code offers only the listed models that have `claude` in their id, so `claude/NAME` is an alias of `NAME`. */
export const CLAUDE_ALIAS_PREFIX = 'claude/';

/** The name is matched against patterns, stored in the ledger and returned in a header. */
const MAX_MODEL_NAME_LENGTH = 1024;
const OPENAI_MODEL_NAME = /^(gpt-\d|o\d|chatgpt-|codex-)/;

/** The destination of a request. */
export interface ModelTarget extends ModelSource {
  info: ModelInfo;
}

export class ModelResolver {
  config: ProxyConfig;
  providers: Provider[];
  readonly catalog = new ModelCatalog();
  readonly #adapters: AdapterRegistry;

  constructor(config: ProxyConfig, editorModels?: EditorModelClient) {
    this.#adapters = new AdapterRegistry({ getSettings: () => this.config.settings, editorModels });
    this.config = config;
    this.providers = listProviders(config.settings);
  }

  updateConfig(config: ProxyConfig): void {
    this.config = config;
    this.providers = listProviders(config.settings);
  }

  /** Returns the destination of a request for the model `name`. Throws HTTP 401 if its provider has no key. */
  async resolveTarget(name: string): Promise<ModelTarget> {
    const target = await this.describeModel(name, 'request');
    this.#assertHasKey(target.provider);
    return target;
  }

  /** OpenAI clients hard-code OpenAI's model names. Such a name means the selected model if its provider lacks it. */
  async mapOpenAiModelName(name: string): Promise<string> {
    const { model } = this.config.selection;
    const isBareOpenAiName = OPENAI_MODEL_NAME.test(name) && !parseModelRef(this.providers, name);
    if (!isBareOpenAiName || !model || OPENAI_MODEL_NAME.test(model)) return name;
    const target = await this.resolveTarget(SELECTED_MODEL_ALIAS);
    const listedModels = target.adapter.getModelInfo ? [] : [...(await this.catalog.getModels(target))];
    return listedModels.some((info) => info.model === name) ? name : SELECTED_MODEL_ALIAS;
  }

  /** Resolves `name` whether or not its provider has a key. */
  async describeModel(name: string, purpose: 'request' | 'metadata' = 'metadata'): Promise<ModelTarget> {
    if (name.length > MAX_MODEL_NAME_LENGTH) {
      throw createBadRequestError(`model: the name is longer than the limit of ${MAX_MODEL_NAME_LENGTH} characters.`);
    }
    const { keys, settings } = this.config;
    const { provider: providerId, model } = resolveModelName(name, this.config, this.providers);
    const provider = findProvider(this.providers, providerId);
    if (!model) {
      throw createBadRequestError(`model: name a model after "${providerId}:", or set that provider's defaultModel.`);
    }
    const source = { provider, key: keys[providerId], adapter: await this.#adapters.loadAdapter(provider.protocol) };
    if (source.adapter.getModelInfo) return { ...source, info: source.adapter.getModelInfo(model) };

    // A client that names an Anthropic model knows its limits, so the request does not wait for the model list.
    const needsLimits = purpose === 'metadata' || provider.protocol !== 'anthropic' || model !== name;
    if (needsLimits && hasRequiredKey(provider, keys)) await this.catalog.getModels(source);
    const info = this.catalog.getModelInfo(provider, model);
    const overrides = settings.providers[providerId];
    if (overrides?.contextWindow) info.contextWindow = overrides.contextWindow;
    if (overrides?.maxOutputTokens) info.maxOutputTokens = overrides.maxOutputTokens;
    return { ...source, info };
  }

  /** `fresh` queries the provider and rejects with its error. `cached` uses the catalog. */
  async listModels(provider: Provider, freshness: 'fresh' | 'cached'): Promise<ModelInfoJson[]> {
    const key = this.config.keys[provider.id];
    if (freshness === 'fresh' && !key) this.#assertHasKey(provider);
    const source = { provider, key, adapter: await this.#adapters.loadAdapter(provider.protocol) };
    const usesCache = freshness === 'cached' && !source.adapter.getModelInfo;
    const models = await (usesCache ? this.catalog.getModels(source) : this.catalog.refreshModels(source));
    return Array.from(models, (info) => this.toPricedModelJson(provider, applyDefaultLimits(provider, info)));
  }

  /** Returns `info` in its public form, with the price that the ledger would charge. */
  toPricedModelJson(provider: Provider, info: ModelInfo): ModelInfoJson {
    return toModelInfoJson({ ...info, price: getModelPrice(provider, info, this.config.settings) });
  }

  async close(): Promise<void> {
    this.catalog.close();
    await this.#adapters.close();
  }

  #assertHasKey(provider: Provider): void {
    if (hasRequiredKey(provider, this.config.keys)) return;
    const code: ProxyErrorCode = 'missing_key';
    throw new ApiError(401, createMissingKeyError(provider).message, { code, shouldRetry: false });
  }
}

/** Applies the routing rules: the selected model's alias, tiers, `PROVIDER:MODEL`, and Claude's model names. */
function resolveModelName(
  requestedName: string,
  { selection, settings }: ProxyConfig,
  providers: Provider[],
): ModelRef {
  const hasAliasPrefix = requestedName.startsWith(CLAUDE_ALIAS_PREFIX);
  const name = hasAliasPrefix ? requestedName.slice(CLAUDE_ALIAS_PREFIX.length) : requestedName;
  const selectedProvider = providers.find(({ id }) => id === selection.provider);
  const useSelectedProvider = (model: string): ModelRef => ({ provider: selection.provider, model });
  const parseLiteralName = (model: string): ModelRef => parseModelRef(providers, model) ?? useSelectedProvider(model);

  if (name === SELECTED_MODEL_ALIAS) return useSelectedProvider(selection.model);
  if (isModelTier(name)) return useSelectedProvider(selectedProvider?.tiers?.[name] ?? selection.model);
  if (!name.startsWith('claude-') || parseModelRef(providers, name)) return parseLiteralName(name);
  if (name.includes('haiku') && settings.smallModel) return parseLiteralName(settings.smallModel);
  const keepsName =
    selectedProvider?.protocol === 'anthropic' && !selection.isModelNamed && selection.model.includes('claude');
  return useSelectedProvider(keepsName ? name : selection.model);
}
