import { setTimeout as delay } from 'node:timers/promises';
import type { Embedder } from '../../inference/embedder.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { readEntryById } from '../queries.ts';
import type { MemoryService } from '../service.ts';
import type { MemoryStore } from '../store.ts';
import { splitIntoPassages } from './passages.ts';
import { readUnembeddedIds, saveVectors, tryAcquireEmbeddingLease } from './vector-store.ts';

export const EMBEDDING_BATCH_SIZE = 32;
const BUSY_RETRY_DELAY_MS = 250;
const FAILURE_COOLDOWN_MS = 60_000;

interface Passage {
  entryId: number;
  text: string;
}

/** Embeds the entries that have no vectors, in batches, so that other requests can run in between. */
export class EmbeddingIndexer {
  readonly #memory: MemoryService;
  readonly #getEmbedder: () => Embedder | undefined;
  #backgroundRun?: Promise<void>;
  #lastFailureTime = 0;
  #isStopped = false;

  constructor(memory: MemoryService, getEmbedder: () => Embedder | undefined) {
    this.#memory = memory;
    this.#getEmbedder = getEmbedder;
  }

  /** Resolves when no entry is pending. Calls `onProgress` after each batch or retry. */
  async embedPendingEntries(onProgress?: () => void): Promise<void> {
    while (!this.#isStopped && (await this.#processNextBatch())) onProgress?.();
  }

  /** Starts `embedPendingEntries` unless it is running. Never rejects: a failure is logged and starts a cooldown. */
  embedInBackground(): Promise<void> {
    if (Date.now() - this.#lastFailureTime < FAILURE_COOLDOWN_MS) return Promise.resolve();
    this.#backgroundRun ??= this.embedPendingEntries()
      .catch((error) => {
        this.#lastFailureTime = Date.now();
        if (!this.#isStopped) log.warn(`Failed to embed memory entries: ${getErrorMessage(error)}`);
      })
      .finally(() => {
        this.#backgroundRun = undefined;
      });
    return this.#backgroundRun;
  }

  /** Discards the batch in progress. Its entries stay pending for the next indexer. */
  stop(): void {
    this.#isStopped = true;
  }

  /** Returns false if there is no model or no pending entry. */
  async #processNextBatch(): Promise<boolean> {
    const embedder = this.#getEmbedder();
    if (!embedder) return false;
    for (const store of this.#memory.getStores()) {
      const entryIds = readUnembeddedIds(store, embedder.id, EMBEDDING_BATCH_SIZE);
      if (entryIds.length === 0) continue;
      try {
        if (tryAcquireEmbeddingLease(store, embedder.id)) await this.#embedBatch(store, embedder, entryIds);
        else await delay(BUSY_RETRY_DELAY_MS);
      } catch (error) {
        if (getErrorCode(error) !== 'store_locked') throw error;
        await delay(BUSY_RETRY_DELAY_MS);
      }
      return true;
    }
    return false;
  }

  async #embedBatch(store: MemoryStore, embedder: Embedder, entryIds: number[]): Promise<void> {
    const passages = readPassageBatch(store, entryIds);
    const texts = passages.map(({ text }) => text);
    const vectors = await embedder.embed(texts, 'entry');
    if (this.#isStopped || store.isUnlinked) return;
    const vectorsByEntryId = Map.groupBy(vectors, (_, index) => passages[index]?.entryId as number);
    saveVectors(store, embedder.id, vectorsByEntryId);
  }
}

/** Reads whole entries until the batch has at least `EMBEDDING_BATCH_SIZE` passages. */
function readPassageBatch(store: MemoryStore, entryIds: number[]): Passage[] {
  const passages: Passage[] = [];
  for (const entryId of entryIds) {
    if (passages.length >= EMBEDDING_BATCH_SIZE) break;
    const entry = readEntryById(store, entryId);
    if (entry) passages.push(...splitIntoPassages(entry).map((text) => ({ entryId, text })));
  }
  return passages;
}
