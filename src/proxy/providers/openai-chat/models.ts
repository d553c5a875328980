// Lists the models of an OpenAI-compatible server, with their limits, capabilities and prices.
import { findPreset } from '../../../config/provider-presets.ts';
import type { ModelInfo, ModelPrice } from '../../../proxy-client/protocol.ts';
import { ApiError } from '../../core/api-error.ts';
import type { ProviderConnection } from '../adapter.ts';
import { fetchUpstreamJson, type UpstreamCall } from '../upstream.ts';

/** Each server uses a different field for the context window. */
interface ListedModel {
  id: string;
  context_length?: number | null;
  context_window?: number;
  max_model_len?: number;
  max_context_length?: number;
  meta?: { n_ctx?: number } | null;
  max_completion_tokens?: number;
  top_provider?: { max_completion_tokens?: number | null } | null;
  supported_parameters?: string[] | null;
  architecture?: { input_modalities?: string[] } | null;
  /** Mistral's. */
  capabilities?: { completion_chat?: boolean; function_calling?: boolean; vision?: boolean } | null;
  pricing?: Record<string, unknown> | null;
}

type OllamaLoadedModels = { models: { name: string; context_length?: number }[] };
type LmStudioModels = { data: { id: string; loaded_context_length?: number }[] };

/** A Microsoft Entra token is a JWT, which Azure accepts only as a bearer token. */
export const createAuthHeaders = ({ key, provider: { keyHeader } }: ProviderConnection): UpstreamCall['headers'] => ({
  authorization: key && `Bearer ${key}`,
  ...(keyHeader && !key?.startsWith('eyJ') && { [keyHeader]: key }),
});

export async function listChatModels(connection: ProviderConnection): Promise<ModelInfo[]> {
  const { id, presetId, defaultModel, tiers } = connection.provider;
  const { nonChatModels, mayLackModelList } = findPreset(presetId) ?? {};
  const call = { path: '/models', headers: createAuthHeaders(connection) };
  const list = await fetchUpstreamJson<{ data?: ListedModel[] | null } | ListedModel[]>(connection, call).catch(
    (error): ListedModel[] => {
      if (!(error instanceof ApiError && error.status === 404 && mayLackModelList)) throw error;
      return [defaultModel, ...Object.values(tiers ?? {})].filter(Boolean).map((model) => ({ id: model }));
    },
  );
  const contextWindows = await fetchLoadedContextWindows(connection);
  return (Array.isArray(list) ? list : (list.data ?? []))
    .filter((listed) => listed.capabilities?.completion_chat !== false && !nonChatModels?.test(listed.id))
    .map((listed) => toModelInfo(id, listed, contextWindows.get(listed.id)));
}

/** Returns the context window with which each model was loaded, which is usually far below the model's maximum. */
export async function fetchLoadedContextWindows(
  connection: ProviderConnection,
): Promise<Map<string, number | undefined>> {
  if (connection.provider.id === 'ollama') {
    const { models } = await fetchNativeApi<OllamaLoadedModels>(connection, '/api/ps');
    return new Map(models?.map(({ name, context_length }) => [name, context_length]));
  }
  if (connection.provider.id !== 'lmstudio') return new Map();
  const { data } = await fetchNativeApi<LmStudioModels>(connection, '/api/v0/models');
  return new Map(data?.map(({ id, loaded_context_length }) => [id, loaded_context_length]));
}

/** Calls a local server's own API, outside `/v1`. The data is optional, so a failure returns an empty object. */
function fetchNativeApi<Body>(connection: ProviderConnection, path: string): Promise<Partial<Body>> {
  const url = connection.provider.baseUrl.replace(/\/v1$/, '') + path;
  return fetchUpstreamJson<Body>(connection, { path: url, headers: createAuthHeaders(connection) }).catch(() => ({}));
}

function toModelInfo(provider: string, listed: ListedModel, loadedContextWindow?: number): ModelInfo {
  const listedContextWindow =
    listed.context_length ?? listed.context_window ?? listed.max_model_len ?? listed.max_context_length;
  return {
    provider,
    model: listed.id,
    contextWindow: loadedContextWindow || listedContextWindow || listed.meta?.n_ctx || undefined,
    maxOutputTokens: listed.top_provider?.max_completion_tokens || listed.max_completion_tokens || undefined,
    tools: listed.supported_parameters?.includes('tools') ?? listed.capabilities?.function_calling,
    thinking: listed.supported_parameters?.includes('reasoning'),
    images: listed.architecture?.input_modalities?.includes('image') ?? listed.capabilities?.vision,
    price: parsePricing(listed.pricing),
  };
}

/** Listed prices are strings in USD per token. A router model, whose price varies, lists -1. */
function parsePricing(pricing: ListedModel['pricing']): ModelPrice | undefined {
  const parsePerMillion = (field: string): number | undefined => {
    const text = pricing?.[field];
    return typeof text === 'string' && Number(text) >= 0 ? Number((Number(text) * 1e6).toPrecision(12)) : undefined;
  };
  const input = parsePerMillion('prompt');
  const output = parsePerMillion('completion');
  if (input === undefined || output === undefined) return undefined;
  return {
    input,
    output,
    cacheRead: parsePerMillion('input_cache_read'),
    cacheWrite: parsePerMillion('input_cache_write'),
  };
}
