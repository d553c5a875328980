// Read queries on one memory database, and the conversion of its rows to entries.

import type {
  ChangeAction,
  EntryAddress,
  MemoryChange,
  MemoryEntry,
  MemoryEntryPreview,
  NamespaceSummary,
} from './entry.ts';
import { ALL_IDS, estimateTermCount, getNamespaceIdRange, IDS_PER_NAMESPACE, type IdRange } from './entry-id.ts';
import type { MemoryStore } from './store.ts';

/** The stored columns of `entries`. */
interface EntryRow {
  namespace: string;
  key: string;
  author: string;
  storedAt: number;
  expiresAt: number | null;
  value: Uint8Array;
  pinned: number;
  /** A JSON array of `EntrySource`. */
  sources: string | null;
  changeId: string | null;
}

/** The columns of `entries` and `history` that record how a version was written. The schema describes them. */
export interface VersionOrigin {
  operation: number | null;
  previous: number | null;
}

/** A row of `entries` or `history`, whether or not it has expired. */
export interface StoredVersion extends VersionOrigin {
  id: number;
  entry: MemoryEntry;
}

export interface IndexedKey extends EntryAddress {
  teamAuthor?: string;
}

export interface ChangeFilter extends Partial<EntryAddress> {
  /** Selects only the changes that are, or are not, part of a bulk operation. */
  isBulk?: boolean;
}

/** The stored columns of `history`. */
interface HistoryRow extends EntryRow {
  id: number;
  action: ChangeAction;
  changedBy: string;
  changedAt: number;
}

/** The entries of one store that a search or an export covers. */
export interface StoreScope {
  store: MemoryStore;
  idRange: IdRange;
  entryCount: number;
  /** The total over all entries in the scope. */
  termCount: number;
  /** Ids that are still indexed, but must not be returned. */
  expiredIds: Set<number>;
}

export const ENTRY_COLUMNS = 'namespace, key, author, storedAt, expiresAt, pinned, sources, changeId';
const HISTORY_COLUMNS = `id, action, changedBy, changedAt, ${ENTRY_COLUMNS}`;
const VALUE_PREFIX_COLUMN = "ifnull(substr(value, 1, 300), x'') AS value";

/** Binds the current time. An entry is invisible from `expiresAt` on, although its row is removed later. */
export const UNEXPIRED_CONDITION = 'ifnull(expiresAt > ?, TRUE)';

const toEntry = (row: EntryRow): MemoryEntry => ({
  namespace: row.namespace,
  key: row.key,
  value: Buffer.from(row.value.buffer, row.value.byteOffset, row.value.byteLength).toString(),
  author: row.author,
  storedAt: row.storedAt,
  expiresAt: row.expiresAt,
  isPinned: row.pinned === 1,
  sources: row.sources === null ? [] : JSON.parse(row.sources),
  changeId: row.changeId ?? undefined,
});

const toChange = (row: HistoryRow): MemoryChange => ({
  ...toEntry(row),
  id: row.id,
  action: row.action,
  changedBy: row.changedBy,
  changedAt: row.changedAt,
});

export function readEntry(store: MemoryStore, { namespace, key }: EntryAddress): MemoryEntry | undefined {
  const sql = `SELECT ${ENTRY_COLUMNS}, value FROM entries WHERE namespace = ? AND key = ? AND ${UNEXPIRED_CONDITION}`;
  const row = store.queryRow<EntryRow>(sql, namespace, key, Date.now());
  return row && toEntry(row);
}

export function readUnexpiredKeys(store: MemoryStore, namespace: string): string[] {
  const sql = `SELECT key FROM entries WHERE namespace = ? AND ${UNEXPIRED_CONDITION}`;
  return store.queryRows<{ key: string }>(sql, namespace, Date.now()).map(({ key }) => key);
}

export function readEntryById(store: MemoryStore, id: number): MemoryEntry | undefined {
  const sql = `SELECT ${ENTRY_COLUMNS}, value FROM entries WHERE id = ? AND ${UNEXPIRED_CONDITION}`;
  const row = store.queryRow<EntryRow>(sql, id, Date.now());
  return row && toEntry(row);
}

function readVersion(store: MemoryStore, from: string, ...parameters: (string | number)[]): StoredVersion | undefined {
  const sql = `SELECT id, operation, previous, ${ENTRY_COLUMNS}, value FROM ${from}`;
  const row = store.queryRow<EntryRow & VersionOrigin & { id: number }>(sql, ...parameters);
  return row && { id: row.id, operation: row.operation, previous: row.previous, entry: toEntry(row) };
}

export const readCurrentVersion = (store: MemoryStore, { namespace, key }: EntryAddress): StoredVersion | undefined =>
  readVersion(store, 'entries WHERE namespace = ? AND key = ?', namespace, key);

export const readLastReplacedVersion = (
  store: MemoryStore,
  { namespace, key }: EntryAddress,
): StoredVersion | undefined =>
  readVersion(store, 'history WHERE namespace = ? AND key = ? ORDER BY id DESC LIMIT 1', namespace, key);

export const readVersionById = (
  store: MemoryStore,
  table: 'entries' | 'history',
  id: number,
): StoredVersion | undefined => readVersion(store, `${table} WHERE id = ?`, id);

export const readVersionByChangeId = (
  store: MemoryStore,
  table: 'entries' | 'history',
  changeId: string,
): StoredVersion | undefined => readVersion(store, `${table} WHERE changeId = ?`, changeId);

/** Yields the entries of one snapshot in write order. */
export function* iterateEntries(store: MemoryStore, idRange: IdRange): Generator<MemoryEntry> {
  const sql = `SELECT ${ENTRY_COLUMNS}, value FROM entries WHERE id BETWEEN ? AND ? AND ${UNEXPIRED_CONDITION} ORDER BY id`;
  for (const row of store.iterateRows<EntryRow>(sql, ...idRange, Date.now())) yield toEntry(row);
}

/** Returns the newest entries first: those that are shared with a team, or the others. */
export function readPinnedEntries(store: MemoryStore, isShared: boolean, limit: number): MemoryEntry[] {
  const sql = `SELECT ${ENTRY_COLUMNS}, value FROM entries WHERE pinned AND ${UNEXPIRED_CONDITION}
    AND (changeId IS NOT NULL) = ? ORDER BY storedAt DESC, id DESC LIMIT ?`;
  return store.queryRows<EntryRow>(sql, Date.now(), Number(isShared), limit).map(toEntry);
}

/** Returns the newest unpinned entries first. Only the last `limit` writes to the `limit` newest namespaces are read. */
export function readRecentKeys(store: MemoryStore, limit: number): IndexedKey[] {
  const newestEntries = `FROM entries
    WHERE id >= namespaces.id * ${IDS_PER_NAMESPACE} AND id < (namespaces.id + 1) * ${IDS_PER_NAMESPACE}
      AND NOT pinned AND ${UNEXPIRED_CONDITION} ORDER BY id DESC`;
  const sql = `SELECT namespace, key, iif(changeId IS NULL, NULL, author) AS teamAuthor FROM (
      SELECT id FROM namespaces ORDER BY (SELECT storedAt ${newestEntries} LIMIT 1) DESC, id DESC LIMIT ?
    ) AS namespaces CROSS JOIN entries ON entries.id IN (SELECT id ${newestEntries} LIMIT ?)
    ORDER BY storedAt DESC, entries.id DESC LIMIT ?`;
  const now = Date.now();
  return store
    .queryRows<EntryAddress & { teamAuthor: string | null }>(sql, now, limit, now, limit, limit)
    .map(({ namespace, key, teamAuthor }) => ({ namespace, key, teamAuthor: teamAuthor ?? undefined }));
}

/** Returns the unpinned entries that cite the file `sourcePath` of the project at `projectRoot`, newest first. */
export function readCitingEntries(
  store: MemoryStore,
  projectRoot: string,
  sourcePath: string,
  limit: number,
): MemoryEntry[] {
  const sql = `SELECT ${ENTRY_COLUMNS}, value FROM citations CROSS JOIN entries ON id = entry
    WHERE path = ? AND NOT pinned AND ifnull(sources ->> '$[0].projectRoot' = ?, TRUE) AND ${UNEXPIRED_CONDITION}
    ORDER BY storedAt DESC, id DESC LIMIT ?`;
  return store.queryRows<EntryRow>(sql, sourcePath, projectRoot, Date.now(), limit).map(toEntry);
}

/** Returns up to `limit` entries whose keys sort after `afterKey`, in key order. */
export function readEntryPreviews(
  store: MemoryStore,
  namespace: string,
  afterKey: string,
  limit: number,
): MemoryEntryPreview[] {
  const sql = `SELECT ${ENTRY_COLUMNS}, length(value) AS size, ${VALUE_PREFIX_COLUMN} FROM entries
    WHERE namespace = ? AND key > ? AND ${UNEXPIRED_CONDITION} ORDER BY key LIMIT ?`;
  return store
    .queryRows<EntryRow & { size: number }>(sql, namespace, afterKey, Date.now(), limit)
    .map((row) => ({ ...toEntry(row), size: row.size }));
}

/** Returns the namespaces that have at least one unexpired entry. */
export function readNamespaces(store: MemoryStore): NamespaceSummary[] {
  const sql = `SELECT name, entries - ifnull(expired, 0) AS unexpired FROM namespaces
    LEFT JOIN (
      SELECT namespace, count(*) AS expired FROM entries INDEXED BY entries_by_expiry WHERE expiresAt <= ? GROUP BY 1
    ) ON namespace = name
    WHERE entries > ifnull(expired, 0)`;
  return store
    .queryRows<{ name: string; unexpired: number }>(sql, Date.now())
    .map(({ name, unexpired }) => ({ name, entryCount: unexpired }));
}

/** Returns the newest changes first, each with only a prefix of its value. */
export function readChanges(store: MemoryStore, filter: ChangeFilter, limit: number): MemoryChange[] {
  const sql = `SELECT ${HISTORY_COLUMNS}, ${VALUE_PREFIX_COLUMN} FROM history
    WHERE namespace = ifnull(?, namespace) AND key = ifnull(?, key) AND keptUntil > ?
    AND ifnull((changeOperation IS NOT NULL) = ?, TRUE) ORDER BY id DESC LIMIT ?`;
  const { namespace = null, key = null, isBulk } = filter;
  const bulkFlag = isBulk === undefined ? null : Number(isBulk);
  return store.queryRows<HistoryRow>(sql, namespace, key, Date.now(), bulkFlag, limit).map(toChange);
}

/** Returns the change `changeId`, or without it the latest change to `address` that is not itself an undo. */
export function readChange(store: MemoryStore, address: EntryAddress, changeId?: number): MemoryChange | undefined {
  const sql = `SELECT ${HISTORY_COLUMNS}, value FROM history
    WHERE namespace = ? AND key = ? AND ifnull(id = ?, action != 'undo') AND keptUntil > ? ORDER BY id DESC LIMIT 1`;
  const row = store.queryRow<HistoryRow>(sql, address.namespace, address.key, changeId ?? null, Date.now());
  return row && toChange(row);
}

function readScope(store: MemoryStore, namespace?: string): StoreScope | undefined {
  type TotalsRow = { id: number; entries: number; length: number };
  const totals =
    namespace === undefined
      ? store.queryRow<TotalsRow>('SELECT total(entries) AS entries, total(length) AS length FROM namespaces')
      : store.queryRow<TotalsRow>('SELECT id, entries, length FROM namespaces WHERE name = ?', namespace);
  if (!totals?.entries) return undefined;
  const idRange = namespace === undefined ? ALL_IDS : getNamespaceIdRange(totals.id);
  const expiredIds = store.queryNumbers(
    'SELECT id AS n FROM entries INDEXED BY entries_by_expiry WHERE expiresAt <= ? AND id BETWEEN ? AND ?',
    Date.now(),
    ...idRange,
  );
  if (expiredIds.length === totals.entries) return undefined;
  return {
    store,
    idRange,
    entryCount: totals.entries - expiredIds.length,
    termCount: expiredIds.reduce((termCount, id) => termCount - estimateTermCount(id), totals.length),
    expiredIds: new Set(expiredIds),
  };
}

/** Returns a scope for each store that has entries in `namespace`, or in any namespace if it is undefined. */
export const readScopes = (stores: MemoryStore[], namespace?: string): StoreScope[] =>
  stores.flatMap((store) => readScope(store, namespace) ?? []);

/** Includes the next expiry time, so that it also changes when an entry expires. */
export function readContentFingerprint(store: MemoryStore): string {
  const sql = `SELECT total(writes), total(entries), total(length),
    (SELECT min(expiresAt) FROM entries WHERE expiresAt > ?) AS nextExpiry FROM namespaces`;
  return JSON.stringify(store.queryRow(sql, Date.now()));
}
