// Caches each provider's model list in memory and on disk, and refreshes it in the background.
import { setTimeout as delay } from 'node:timers/promises';
import { getModelNameVariants, type Provider } from '../config/providers.ts';
import { type ModelInfo, type ModelInfoJson, toModelInfoJson } from '../proxy-client/protocol.ts';
import { getErrorMessage } from '../util/errors.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { isJsonObject, tryParseJson } from '../util/json.ts';
import { log } from '../util/logger.ts';
import { getDataPath } from '../util/paths.ts';
import { ApiError } from './core/api-error.ts';
import type { ProviderAdapter, ProviderConnection } from './providers/adapter.ts';
import { applyDefaultLimits } from './providers/quirks.ts';

const CACHE_FILE_VERSION = 1;
const CACHE_TTL_MS = 6 * 3600_000;
/** The delay after a failed fetch. Also the TTL of a local server's list, because the user loads and unloads models. */
const SHORT_TTL_MS = 30_000;
const MAX_FETCH_WAIT_MS = 1000;
const FETCH_TIMEOUT_SECONDS = 15;

/** A provider, with what is needed to call it. */
export interface ModelSource {
  provider: Provider;
  key?: string;
  adapter: ProviderAdapter;
}

interface ModelCacheEntry {
  models: Map<string, ModelInfo>;
  /** By model, the limits that the provider's errors have revealed. */
  learnedLimits: Map<string, Partial<ModelInfo>>;
  expiresAt: number;
  /** Resolves when the current fetch ends, or after `MAX_FETCH_WAIT_MS`. */
  pendingFetch?: Promise<unknown>;
  isPersisted: boolean;
}

/** The content of `cache/models/PROVIDER.json`. */
interface ModelCacheFile {
  version: number;
  baseUrl: string;
  fetchedAt: number;
  models: ModelInfoJson[];
}

export class ModelCatalog {
  readonly #entries = new Map<string, ModelCacheEntry>();
  readonly #shutdown = new AbortController();

  /** Returns what is cached about `model`, without network access. */
  getModelInfo(provider: Provider, model: string): ModelInfo {
    const { models, learnedLimits } = this.#getEntry(provider);
    const listedInfo = getModelNameVariants(model)
      .map((name) => models.get(name))
      .find(Boolean);
    return applyDefaultLimits(provider, { ...listedInfo, ...learnedLimits.get(model), provider: provider.id, model });
  }

  /** Whether the provider has a cached list of models, and it lacks `model`. An alias is the start of a dated name. */
  isUnlisted(provider: Provider, model: string): boolean {
    const { models } = this.#getEntry(provider);
    const variants = getModelNameVariants(model);
    const isMatch = (name: string): boolean =>
      variants.includes(name) || variants.includes(name.replace(/-\d{8}$/, ''));
    return models.size > 0 && ![...models.keys()].some(isMatch);
  }

  /** Never rejects. Waits only for the first list, and briefly, so that a fetch that hangs delays no later request. */
  async getModels(source: ModelSource): Promise<Iterable<ModelInfo>> {
    const entry = this.#getEntry(source.provider);
    // The comparison is negated because a corrupt cache file makes `expiresAt` NaN.
    if (!(Date.now() < entry.expiresAt)) {
      entry.expiresAt = Date.now() + SHORT_TTL_MS;
      const completion = this.#fetchModels(source).catch((error) =>
        log.info(`Cannot list the models of ${source.provider.label}: ${getErrorMessage(error)}`),
      );
      // A local server responds immediately, and may have been restarted with a different context window.
      const shouldWait = entry.models.size > 0 ? hasVolatileList(source.provider) : !entry.pendingFetch;
      if (shouldWait) entry.pendingFetch = Promise.race([completion, delay(MAX_FETCH_WAIT_MS, null, { ref: false })]);
    }
    await entry.pendingFetch;
    return entry.models.values();
  }

  /** Fetches the list and validates the key, and rejects with the provider's error. */
  async refreshModels(source: ModelSource): Promise<ModelInfo[]> {
    const [models] = await Promise.all([
      this.#fetchModels(source),
      source.adapter.validateKey?.(this.#createConnection(source)),
    ]);
    return models;
  }

  recordLimits(provider: Provider, model: string, limits: Partial<ModelInfo>): void {
    const { learnedLimits } = this.#getEntry(provider);
    learnedLimits.set(model, { ...learnedLimits.get(model), ...limits });
  }

  close(): void {
    this.#shutdown.abort(new ApiError(529, 'The proxy is shutting down.'));
  }

  #getEntry(provider: Provider): ModelCacheEntry {
    const cacheKey = `${provider.id} ${provider.baseUrl}`;
    const entry = this.#entries.get(cacheKey) ?? loadCacheEntry(provider);
    this.#entries.set(cacheKey, entry);
    return entry;
  }

  #createConnection({ provider, key }: ModelSource): ProviderConnection {
    return { provider, key, signal: AbortSignal.any([this.#shutdown.signal]), timeoutSeconds: FETCH_TIMEOUT_SECONDS };
  }

  async #fetchModels(source: ModelSource): Promise<ModelInfo[]> {
    const { provider, adapter } = source;
    const modelsByName = indexByName(await adapter.listModels(this.#createConnection(source)));
    const models = [...modelsByName.values()];
    if (models.length === 0) return models;
    const entry = this.#getEntry(provider);
    entry.models = modelsByName;
    entry.expiresAt = Date.now() + (hasVolatileList(provider) ? SHORT_TTL_MS : CACHE_TTL_MS);
    if (entry.isPersisted) writeCacheFile(provider, models);
    return models;
  }
}

/** The user can add or remove these providers' models at any time. */
const hasVolatileList = ({ isLocal, protocol }: Provider): boolean => isLocal || protocol === 'vscode-lm';

const indexByName = (models: ModelInfo[]): Map<string, ModelInfo> =>
  new Map(models.filter((info) => typeof info?.model === 'string').map((info) => [info.model, info]));

const getCachePath = ({ id }: Provider): string => getDataPath('cache', 'models', `${id}.json`);

/** A volatile list is never persisted, and a cache file of a newer version is neither read nor overwritten. */
function loadCacheEntry(provider: Provider): ModelCacheEntry {
  const isPersisted = !hasVolatileList(provider);
  const emptyEntry: ModelCacheEntry = { models: new Map(), learnedLimits: new Map(), expiresAt: 0, isPersisted };
  if (!isPersisted) return emptyEntry;
  const file = tryParseJson(getCachePath(provider), (path) => JSON.parse(readTextIfExists(path) ?? ''));
  if (!isJsonObject(file)) return emptyEntry;
  if (Number(file.version) > CACHE_FILE_VERSION) return { ...emptyEntry, isPersisted: false };
  if (file.baseUrl !== provider.baseUrl || !Array.isArray(file.models)) return emptyEntry;
  return { ...emptyEntry, models: indexByName(file.models), expiresAt: Number(file.fetchedAt) + CACHE_TTL_MS };
}

function writeCacheFile(provider: Provider, models: ModelInfo[]): void {
  try {
    const file: ModelCacheFile = {
      version: CACHE_FILE_VERSION,
      baseUrl: provider.baseUrl,
      fetchedAt: Date.now(),
      models: models.map(toModelInfoJson),
    };
    writePrivateFile(getCachePath(provider), JSON.stringify(file));
  } catch (error) {
    log.warn(`Cannot cache the model list of ${provider.label}: ${getErrorMessage(error)}`);
  }
}
