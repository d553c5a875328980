// Builds the response bodies of `GET /v1/models` and `GET /v1/models/ID`, with the fields of both Anthropic's
// and OpenAI's Models API.
import { findProvider, formatModelRef, type Provider } from '../config/providers.ts';
import type { ModelInfo } from '../proxy-client/protocol.ts';
import { ApiError } from './core/api-error.ts';
import { CLAUDE_ALIAS_PREFIX, type ModelResolver } from './model-resolver.ts';

interface ModelEntry {
  type: 'model';
  id: string;
  display_name: string;
  created_at: string;
  max_input_tokens: number | null;
  max_tokens: number | null;
  object: 'model';
  created: number;
  owned_by: string;
}

interface ModelEntryPage {
  object: 'list';
  data: ModelEntry[];
  has_more: boolean;
  first_id: string | null;
  last_id: string | null;
}

/** Lists the selected provider's models, then those of every other provider that has a key or a settings entry. */
export async function listModelEntries(
  resolver: ModelResolver,
  query: URLSearchParams,
  includesClaudeAliases: boolean,
): Promise<ModelEntryPage> {
  const { selection, keys, settings } = resolver.config;
  const otherProviders = resolver.providers.filter(
    ({ id }) => id !== selection.provider && (keys[id] || settings.providers[id]),
  );
  const providers = [findProvider(resolver.providers, selection.provider), ...otherProviders];
  const entriesByProvider = await Promise.all(
    providers.map((provider) => listProviderEntries(resolver, provider, includesClaudeAliases)),
  );
  const uniqueEntries = [...new Map(entriesByProvider.flat().map((entry) => [entry.id, entry])).values()];

  const offset = uniqueEntries.findIndex(({ id }) => id === query.get('after_id')) + 1;
  const limit = Math.max(1, Number(query.get('limit')) || uniqueEntries.length);
  const data = uniqueEntries.slice(offset, offset + limit);
  return {
    object: 'list',
    data,
    has_more: offset + data.length < uniqueEntries.length,
    first_id: data[0]?.id ?? null,
    last_id: data.at(-1)?.id ?? null,
  };
}

/** Throws HTTP 404 if `id` resolves to a model that is not configured, and that its provider's list lacks. */
export async function getModelEntry(resolver: ModelResolver, id: string, isOpenAiClient: boolean): Promise<ModelEntry> {
  const { provider, info } = await resolver.describeModel(isOpenAiClient ? await resolver.mapOpenAiModelName(id) : id);
  if (
    !listConfiguredModels(resolver, provider).includes(info.model) &&
    resolver.catalog.isUnlisted(provider, info.model)
  ) {
    throw new ApiError(404, `${provider.label} has no model "${info.model}". GET /v1/models lists the models.`);
  }
  return toModelEntry(id, info);
}

const listConfiguredModels = ({ config: { selection } }: ModelResolver, provider: Provider): string[] =>
  [
    provider.id === selection.provider ? selection.model : '',
    provider.defaultModel,
    ...Object.values(provider.tiers ?? {}),
  ].filter(Boolean);

/** The selected, default and tier models come first, and are repeated under the alias that Claude Code requires. */
async function listProviderEntries(
  resolver: ModelResolver,
  provider: Provider,
  includesClaudeAliases: boolean,
): Promise<ModelEntry[]> {
  const listedModels = await resolver.listModels(provider, 'cached');
  const preferredModels = listConfiguredModels(resolver, provider).map(
    (model) => listedModels.find((info) => info.model === model) ?? { provider: provider.id, model },
  );
  const aliasedModels = preferredModels.filter(
    (info) => includesClaudeAliases && !/claude|anthropic/.test(formatModelRef(info)),
  );
  return [
    ...preferredModels.map((info) => toModelEntry(formatModelRef(info), info)),
    ...aliasedModels.map((info) => toModelEntry(CLAUDE_ALIAS_PREFIX + formatModelRef(info), info)),
    ...listedModels.map((info) => toModelEntry(formatModelRef(info), info)),
  ];
}

function toModelEntry(id: string, info: ModelInfo): ModelEntry {
  return {
    type: 'model',
    id,
    display_name: `${info.model} (${info.provider})`,
    // Anthropic's API uses the epoch for an unknown date.
    created_at: '1970-01-01T00:00:00Z',
    max_input_tokens: info.contextWindow ?? null,
    max_tokens: info.maxOutputTokens ?? null,
    object: 'model',
    created: 0,
    owned_by: info.provider,
  };
}
