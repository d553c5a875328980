// Stores int8-quantized embeddings in SQLite, and scans an in-memory cache of them for cosine similarity.
//
// Entries are embedded in ascending id order, and new ids only increase. The pending entries of a namespace are
// therefore those above its highest embedded id, so a write needs no separate queue.

import { isProcessAlive } from '../../util/process.ts';
import { IDS_PER_NAMESPACE } from '../entry-id.ts';
import { type StoreScope, UNEXPIRED_CONDITION } from '../queries.ts';
import type { MemoryStore } from '../store.ts';
import type { EntryScores } from './ranking.ts';

const LEASE_DURATION_MS = 30_000;
/** Another window may still use a previous model, or the user may switch back to it. */
const UNUSED_MODEL_RETENTION_MS = 7 * 86_400_000;
const ROWS_PER_CACHE_BLOCK = 1024;

/** Selects `columns` from the pending entries. Binds the model id and the current time. */
const buildPendingEntriesSql = (columns: string): string => `
  WITH ranges AS (
    SELECT id * ${IDS_PER_NAMESPACE} AS low, (id + 1) * ${IDS_PER_NAMESPACE} - 1 AS high FROM namespaces WHERE entries > 0
  ), pending AS (
    SELECT ifnull((SELECT max(entry) + 1 FROM vectors WHERE model = ? AND entry BETWEEN low AND high), low) AS low, high
    FROM ranges
  )
  SELECT ${columns} FROM pending CROSS JOIN entries ON id BETWEEN low AND high AND ${UNEXPIRED_CONDITION}`;

const PENDING_COUNT_SQL = buildPendingEntriesSql('count(*) AS n');
const PENDING_IDS_SQL = `${buildPendingEntriesSql('id AS n')} LIMIT ?`;

/** Returns 0 for a model that has no row in `store`. */
const readModelId = (store: MemoryStore, modelName: string): number =>
  store.queryRow<{ id: number }>('SELECT id FROM models WHERE name = ?', modelName)?.id ?? 0;

export const countUnembeddedEntries = (store: MemoryStore, modelName: string): number =>
  store.queryNumbers(PENDING_COUNT_SQL, readModelId(store, modelName), Date.now())[0] ?? 0;

/** Returns up to `limit` ids, ascending within each namespace. */
export const readUnembeddedIds = (store: MemoryStore, modelName: string, limit: number): number[] =>
  store.queryNumbers(PENDING_IDS_SQL, readModelId(store, modelName), Date.now(), limit);

/** Takes the lease that keeps several servers from embedding the same entries. Returns false if another has it. */
export function tryAcquireEmbeddingLease(store: MemoryStore, modelName: string): boolean {
  return store.runNonBlockingWriteTransaction(() => {
    const now = Date.now();
    const ownerPid = store.queryRow<{ claimedBy: number | null }>(
      'SELECT claimedBy FROM models WHERE name = ? AND claimedAt > ?',
      modelName,
      now - LEASE_DURATION_MS,
    )?.claimedBy;
    if (ownerPid && ownerPid !== process.pid && isProcessAlive(ownerPid)) return false;
    store.execute(
      `INSERT INTO models (name, claimedBy, claimedAt) VALUES (?, ?, ?)
       ON CONFLICT DO UPDATE SET claimedBy = excluded.claimedBy, claimedAt = excluded.claimedAt`,
      modelName,
      process.pid,
      now,
    );
    const retentionCutoff = now - UNUSED_MODEL_RETENTION_MS;
    store.execute('DELETE FROM vectors WHERE model IN (SELECT id FROM models WHERE claimedAt < ?)', retentionCutoff);
    store.execute('DELETE FROM models WHERE claimedAt < ?', retentionCutoff);
    return true;
  });
}

/** Stores the vectors of each entry that still exists and has none yet, and releases the lease. */
export function saveVectors(
  store: MemoryStore,
  modelName: string,
  vectorsByEntryId: Map<number, Float32Array[]>,
): void {
  store.runNonBlockingWriteTransaction(() => {
    const modelId = readModelId(store, modelName);
    if (modelId === 0) return;
    for (const [entryId, vectors] of vectorsByEntryId) {
      const isPending = store.queryRow(
        'SELECT 1 FROM entries WHERE id = ? AND NOT EXISTS (SELECT 1 FROM vectors WHERE model = ? AND entry = entries.id)',
        entryId,
        modelId,
      );
      if (!isPending) continue;
      const insertSql = 'INSERT INTO vectors (model, entry, scale, data) VALUES (?, ?, ?, ?)';
      for (const { scale, data } of vectors.map(quantizeVector))
        store.execute(insertSql, modelId, entryId, scale, data);
    }
    store.execute('UPDATE models SET claimedBy = NULL WHERE id = ? AND claimedBy = ?', modelId, process.pid);
  });
}

/** int8 takes a quarter of the space of float32, and gives the same ranking. */
function quantizeVector(vector: Float32Array): { scale: number; data: Int8Array } {
  const scale = vector.reduce((max, value) => Math.max(max, Math.abs(value)), Number.EPSILON) / 127;
  return { scale, data: Int8Array.from(vector, (value) => Math.round(value / scale)) };
}

/** The stored columns of `vectors`. */
interface VectorRow {
  id: number;
  entry: number;
  scale: number;
  data: Uint8Array;
}

/** Consecutive vector rows in columnar form. An entry id of 0 marks a deleted row. */
interface VectorBlock {
  entryIds: Float64Array;
  scales: Float32Array;
  data: Int8Array;
}

interface VectorCache {
  modelId: number;
  blocks: VectorBlock[];
  lastRowId: number;
  /** The store's revision when the cache was last updated. */
  revision?: string;
}

const cachesByStore = new WeakMap<MemoryStore, VectorCache>();

/** Returns each embedded entry's cosine similarity to `queryVector`, at its best passage. The ids are unordered. */
export function computeSimilarities(
  { store, idRange: [firstId, lastId] }: StoreScope,
  modelName: string,
  queryVector: Float32Array,
): EntryScores {
  const ids: number[] = [];
  const scores: number[] = [];
  for (const { entryIds, scales, data } of loadVectorBlocks(store, modelName)) {
    for (let row = 0; row < entryIds.length; row++) {
      const id = entryIds[row] as number;
      if (id === 0 || id < firstId || id > lastId) continue;
      const similarity = computeDotProduct(queryVector, data, row * queryVector.length) * (scales[row] as number);
      // The passages of an entry are in consecutive rows.
      if (ids.at(-1) === id) scores.push(Math.max(scores.pop() as number, similarity));
      else {
        ids.push(id);
        scores.push(similarity);
      }
    }
  }
  return { ids, scores };
}

function computeDotProduct(vector: Float32Array, data: Int8Array, offset: number): number {
  let sum = 0;
  for (let index = 0; index < vector.length; index++)
    sum += (vector[index] as number) * (data[offset + index] as number);
  return sum;
}

/** Returns all vectors of the model. After the first call, only new rows are read. */
function loadVectorBlocks(store: MemoryStore, modelName: string): VectorBlock[] {
  const modelId = readModelId(store, modelName);
  const existingCache = cachesByStore.get(store);
  const cache = existingCache?.modelId === modelId ? existingCache : { modelId, blocks: [], lastRowId: 0 };
  cachesByStore.set(store, cache);
  const { revision } = store;
  if (cache.revision !== revision) {
    for (let block = readNextBlock(store, cache); block; block = readNextBlock(store, cache)) cache.blocks.push(block);
    evictDeletedEntries(store, cache);
    cache.revision = revision;
  }
  return cache.blocks;
}

/** Reads the rows after `cache.lastRowId`, and advances it. */
function readNextBlock(store: MemoryStore, cache: VectorCache): VectorBlock | undefined {
  const rows = store.queryRows<VectorRow>(
    `SELECT id, entry, scale, data FROM vectors NOT INDEXED WHERE id > ? AND model = ? ORDER BY id LIMIT ${ROWS_PER_CACHE_BLOCK}`,
    cache.lastRowId,
    cache.modelId,
  );
  const lastRow = rows.at(-1);
  if (!lastRow) return undefined;
  cache.lastRowId = lastRow.id;
  const dimensionCount = lastRow.data.length;
  const data = new Int8Array(rows.length * dimensionCount);
  for (const [index, row] of rows.entries()) data.set(row.data, index * dimensionCount);
  const entryIds = Float64Array.from(rows, ({ entry }) => entry);
  return { entryIds, scales: Float32Array.from(rows, ({ scale }) => scale), data };
}

function evictDeletedEntries(store: MemoryStore, cache: VectorCache): void {
  const cachedRowCount = cache.blocks.reduce((sum, { entryIds }) => sum + entryIds.filter(Boolean).length, 0);
  const [storedRowCount] = store.queryNumbers('SELECT count(*) AS n FROM vectors WHERE model = ?', cache.modelId);
  if (storedRowCount === cachedRowCount) return;
  const storedIds = new Set(store.queryNumbers('SELECT entry AS n FROM vectors WHERE model = ?', cache.modelId));
  for (const block of cache.blocks) block.entryIds = block.entryIds.map((id) => (storedIds.has(id) ? id : 0));
  cache.blocks = cache.blocks.filter(({ entryIds }) => entryIds.some(Boolean));
}
