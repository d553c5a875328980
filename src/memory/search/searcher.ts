// The entry point of memory search: hybrid ranking when an embedding model is installed, otherwise lexical ranking.

import { setTimeout as delay } from 'node:timers/promises';
import type { Settings } from '../../config/settings.ts';
import { type Embedder, openEmbedder } from '../../inference/embedder.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { sliceAtCodePoints } from '../../util/text.ts';
import { createInvalidArgumentsError, getTeamAuthor, type MemorySearchResult, validateAddressPart } from '../entry.ts';
import { toSearchResultJson } from '../json-output.ts';
import { readEntryById, readScopes } from '../queries.ts';
import type { MemoryService } from '../service.ts';
import { SourceChecker } from '../sources.ts';
import { removeQueryTerms, type TermWeights, weighQueryTerms } from '../tokenizer.ts';
import { rankByBm25 } from './bm25.ts';
import { EMBEDDING_BATCH_SIZE, EmbeddingIndexer } from './embedding-indexer.ts';
import { rankHybrid, rerankTopEntries } from './hybrid-ranking.ts';
import { isWildcardPattern, type LexicalQuery, promoteExactKeyMatches, rankLexically } from './lexical-ranking.ts';
import { createExcerpt } from './passages.ts';
import type { RankedEntry } from './ranking.ts';
import { countUnembeddedEntries } from './vector-store.ts';

/** More than fit in `MAX_RESPONSE_LENGTH`, so that a response limited by this always reports truncation. */
const MAX_RESULTS = 2000;
/** An agent may pass its whole task as the pattern. The rest is ignored. */
const MAX_PATTERN_LENGTH = 20_000;
/** Model latency grows with input length, so the models receive only this prefix of the pattern. */
const MAX_MODEL_QUERY_LENGTH = 500;
/** The minimum number of candidates from each of the keyword and semantic rankings. */
const MIN_CANDIDATE_COUNT = 200;

const DEFAULT_MODEL_TIMEOUT_MS = 30_000;
const EMBEDDING_DELAY_MS = 300;
const MAX_INDEXING_WAIT_MS = 1000;

/** In characters, divided among the values of all results. */
const TOTAL_VALUE_LENGTH = 20_000;
const MIN_EXCERPT_LENGTH = 200;
/** In characters of JSON: about 20,000 tokens. */
const MAX_RESPONSE_LENGTH = 72_000;

export interface MemorySearchQuery extends LexicalQuery {
  /** In characters. A longer value is replaced by its best-matching excerpt. */
  maxLength?: number;
}

export interface MemorySearchResponse {
  results: MemorySearchResult[];
  /** The number of entries that have no vector yet. 0 if no embedding model is installed. */
  pendingCount: number;
  /** Explains why the results are incomplete. */
  note?: string;
}

export class MemorySearcher {
  readonly indexer: EmbeddingIndexer;
  readonly #memory: MemoryService;
  readonly #getSettings: () => Settings;
  #lastEmbedder?: Embedder;
  #embeddingTimer?: NodeJS.Timeout;

  constructor(memory: MemoryService, getSettings: () => Settings) {
    this.#memory = memory;
    this.#getSettings = getSettings;
    this.indexer = new EmbeddingIndexer(memory, () => this.getEmbedder());
  }

  /** Falls back to lexical ranking if the models fail or take longer than `modelTimeoutMs`. */
  async search(request: MemorySearchQuery, modelTimeoutMs = DEFAULT_MODEL_TIMEOUT_MS): Promise<MemorySearchResponse> {
    const query = normalizeQuery(request);
    const termWeights: TermWeights = isWildcardPattern(query.pattern) ? new Map() : weighQueryTerms(query.pattern);
    const terms = [...termWeights.keys()];
    let pendingCount = 0;
    let note: string | undefined;
    try {
      const embedder = this.getEmbedder();
      pendingCount = this.countPendingEntries(embedder, query.namespace);
      if (embedder && terms.length > 0) {
        return await withModelTimeout(this.#searchHybrid(query, termWeights, embedder, pendingCount), modelTimeoutMs);
      }
      if (pendingCount > 0) this.scheduleEmbedding();
    } catch (error) {
      note = `Used keyword search only. ${getErrorMessage(error)}`;
      log.info(note);
    }
    return this.#memory.runReadTransaction(query.namespace, (stores) => {
      const ranked = rankLexically(readScopes(stores, query.namespace), query, termWeights);
      return { pendingCount, note, ...readResults(this.#memory, ranked, terms, query.maxLength) };
    });
  }

  /** Not cached, because a model can be downloaded or changed at any time. */
  getEmbedder(): Embedder | undefined {
    const embedder = openEmbedder(this.#getSettings());
    this.#lastEmbedder = embedder ?? this.#lastEmbedder;
    return embedder;
  }

  countPendingEntries(embedder: Embedder | undefined, namespace?: string): number {
    if (!embedder) return 0;
    return this.#memory
      .getStores(namespace)
      .reduce((sum, store) => sum + countUnembeddedEntries(store, embedder.id), 0);
  }

  /** Starts background embedding after a short delay. Call it after a write, which it does not block. */
  scheduleEmbedding(): void {
    this.#embeddingTimer ??= setTimeout(() => {
      this.#embeddingTimer = undefined;
      void this.indexer.embedInBackground();
    }, EMBEDDING_DELAY_MS).unref();
  }

  async close(): Promise<void> {
    clearTimeout(this.#embeddingTimer);
    this.indexer.stop();
    await this.#lastEmbedder?.close();
  }

  async #searchHybrid(
    query: MemorySearchQuery,
    termWeights: TermWeights,
    embedder: Embedder,
    initialPendingCount: number,
  ): Promise<MemorySearchResponse> {
    const terms = [...termWeights.keys()];
    const modelQuery = sliceAtCodePoints(query.pattern, 0, MAX_MODEL_QUERY_LENGTH);
    const indexing = initialPendingCount > 0 ? this.indexer.embedInBackground() : undefined;
    const candidateCount = Math.max(query.limit, MIN_CANDIDATE_COUNT);
    const scopes = readScopes(this.#memory.getStores(query.namespace), query.namespace);
    const { ranked: keywordRanking, commonTerms } = rankByBm25(scopes, termWeights, candidateCount);
    if (scopes.length === 0) return { pendingCount: 0, results: [] };
    // A term that occurs in many entries would move the query vector equally close to all of them.
    const [queryVector] = await embedder.embed([removeQueryTerms(modelQuery, commonTerms)], 'query');
    // Wait briefly for a single batch of new entries, but not for a backlog.
    if (indexing && initialPendingCount <= EMBEDDING_BATCH_SIZE) {
      await Promise.race([indexing, delay(MAX_INDEXING_WAIT_MS, 0, { ref: false })]);
    }
    const pendingCount = initialPendingCount && this.countPendingEntries(embedder, query.namespace);
    const hybridRanking = rankHybrid(scopes, keywordRanking, embedder.id, queryVector as Float32Array, candidateCount);
    const reranked = await rerankTopEntries(hybridRanking, modelQuery, terms, embedder);
    const ranked = promoteExactKeyMatches(scopes, query, reranked);
    return { pendingCount, ...readResults(this.#memory, ranked, terms, query.maxLength) };
  }
}

function normalizeQuery({ pattern, namespace, limit, maxLength }: MemorySearchQuery): MemorySearchQuery {
  if (namespace !== undefined) validateAddressPart('namespace', namespace);
  const normalized = sliceAtCodePoints(pattern.trim(), 0, MAX_PATTERN_LENGTH).toWellFormed().replaceAll('\0', ' ');
  if (normalized.trim() === '') {
    throw createInvalidArgumentsError('The pattern is empty. Pass search terms, or * to match every key.');
  }
  return { pattern: normalized, namespace, limit: Math.min(limit, MAX_RESULTS), maxLength };
}

function withModelTimeout<Result>(operation: Promise<Result>, timeoutMs: number): Promise<Result> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error('The search models are still loading, or busy.')), timeoutMs);
    operation.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Reads the ranked entries, truncating their values and then the list so that the response fits a model's context. */
function readResults(
  memory: MemoryService,
  ranked: RankedEntry[],
  terms: string[],
  maxLength = TOTAL_VALUE_LENGTH,
): Omit<MemorySearchResponse, 'pendingCount'> {
  const lengthPerResult = Math.max(Math.floor(TOTAL_VALUE_LENGTH / ranked.length), MIN_EXCERPT_LENGTH);
  const excerptLength = Math.min(lengthPerResult, maxLength);
  const results: MemorySearchResult[] = [];
  const sourceChecker = new SourceChecker(memory.project);
  let responseLength = 0;
  for (const { store, id, score } of ranked) {
    const entry = readEntryById(store, id);
    if (!entry) continue;
    const result = {
      key: entry.key,
      namespace: entry.namespace,
      value: createExcerpt(entry.value, terms, excerptLength),
      score: Number(score.toPrecision(4)),
      isTruncated: entry.value.length > excerptLength,
      isPinned: entry.isPinned,
      teamAuthor: getTeamAuthor(entry),
      sourceStatus: sourceChecker.checkEntry(entry),
    };
    responseLength += JSON.stringify(toSearchResultJson(result)).length;
    if (responseLength > MAX_RESPONSE_LENGTH && results.length > 0) {
      return { results, note: 'More entries match than fit in one response. Narrow the pattern.' };
    }
    results.push(result);
  }
  return { results };
}
