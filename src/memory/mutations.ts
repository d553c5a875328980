// Writes to one memory database, keeping its full-text index, vectors, namespace totals, undo history and team outbox
// consistent. The caller runs each function that takes a store inside a write transaction.

import { isTeamNamespace } from '../config/team-namespace.ts';
import { type ChangeAction, type EntryAddress, hasSameContent, type MemoryChange, type MemoryEntry } from './entry.ts';
import { createEntryId, estimateTermCount } from './entry-id.ts';
import { enqueueWrite } from './outbox.ts';
import {
  ENTRY_COLUMNS,
  readChange,
  readCurrentVersion,
  readVersionById,
  type StoredVersion,
  type VersionOrigin,
} from './queries.ts';
import type { MemoryStore } from './store.ts';
import { tokenizeEntry } from './tokenizer.ts';

const DAY_MS = 86_400_000;
/** How long an overwritten or deleted version can be restored. */
export const HISTORY_RETENTION_MS = 7 * DAY_MS;
/** An expired row is removed once the store has been written on this many later days. */
export const EXPIRY_GRACE_DAYS = 7;
/** Bounds the latency that the removal of expired rows adds to one write. */
const MAX_REMOVED_ROWS_PER_WRITE = 500;

/** An entry that has been encoded and tokenized, which needs no lock on the store. */
interface PreparedEntry {
  entry: MemoryEntry;
  valueBytes: Buffer;
  indexedText: string;
  termCount: number;
}

type Insertion = PreparedEntry & VersionOrigin & { changeId?: string };

/** Stores `prepared` at `address`, or without it deletes the entry there. */
export interface Mutation {
  address: EntryAddress;
  prepared?: PreparedEntry;
  /** The history row that `prepared` was read from. It is removed, and the entry gets its origin back. */
  restoredVersion?: StoredVersion;
  /** Whether `prepared` differs from the current version only in its pin, expiry or sources. */
  isMetadataUpdate?: boolean;
}

export interface MutationContext {
  /** `rollback` and `purge` do not copy the replaced version to the history. */
  action: ChangeAction | 'rollback' | 'purge';
  changedBy: string;
  operationId?: number;
  /** Nothing is added to the outbox, and each entry keeps its `changeId`. */
  isLocalOnly?: boolean;
}

export function createPutMutation(entry: MemoryEntry): Mutation {
  const terms = tokenizeEntry(entry);
  const valueBytes = Buffer.from(entry.value);
  return { address: entry, prepared: { entry, valueBytes, indexedText: terms.join(' '), termCount: terms.length } };
}

export const createRestoreMutation = (version: StoredVersion): Mutation => ({
  ...createPutMutation(version.entry),
  restoredVersion: version,
});

/** Returns the mutation that reverts the write of `current`, or undefined if the history lacks what that replaced. */
export function createRevertMutation(store: MemoryStore, current: StoredVersion): Mutation | undefined {
  if (current.previous === null) return { address: current.entry };
  const previous = readVersionById(store, 'history', current.previous);
  return previous && createRestoreMutation(previous);
}

/**
 * The only path by which an entry is stored, deleted, restored or purged. The addresses must be distinct.
 * Returns the number of unexpired entries that were replaced or deleted.
 */
export function applyMutations(store: MemoryStore, mutations: Mutation[], context: MutationContext): number {
  const now = Date.now();
  let replacedCount = 0;
  const insertions: Insertion[] = [];
  const isLocalOnly = context.isLocalOnly || context.action === 'rollback';
  // FTS5 is fastest with ascending row ids, so all deletions come first, then the insertions by namespace.
  for (const { address, prepared, restoredVersion, isMetadataUpdate } of mutations) {
    const existing = readCurrentVersion(store, address);
    let changeId = isTeamNamespace(address.namespace) ? prepared?.entry.changeId : undefined;
    if (!isLocalOnly && isTeamNamespace(address.namespace)) {
      const write = { address, entry: prepared?.entry, existing, restoredVersion, isMetadataUpdate };
      changeId = enqueueWrite(store, write, context.operationId) ?? changeId;
    }
    let previous: number | null = null;
    if (existing) {
      const isIdentical = prepared && hasSameContent(existing.entry, prepared.entry);
      previous = isIdentical ? 0 : copyToHistory(store, existing, context);
      deleteEntryRows(store, existing.id, address.namespace);
      if ((existing.entry.expiresAt ?? Number.POSITIVE_INFINITY) > now) replacedCount++;
    }
    if (restoredVersion) store.execute('DELETE FROM history WHERE id = ?', restoredVersion.id);
    const origin = restoredVersion ?? { operation: context.operationId ?? null, previous };
    if (prepared) insertions.push({ ...prepared, changeId, operation: origin.operation, previous: origin.previous });
  }
  // A bulk operation leaves this to later writes, so that it cannot remove what a rollback needs.
  if (context.operationId === undefined) removeExpiredRows(store, now);
  for (const [namespace, group] of Map.groupBy(insertions, ({ entry }) => entry.namespace)) {
    insertEntries(store, namespace, group);
  }
  return replacedCount;
}

/** Returns the values of `ENTRY_COLUMNS`. */
const toEntryColumns = (entry: MemoryEntry, changeId?: string): (string | number | null)[] => [
  entry.namespace,
  entry.key,
  entry.author,
  entry.storedAt,
  entry.expiresAt,
  Number(entry.isPinned),
  entry.sources.length > 0 ? JSON.stringify(entry.sources) : null,
  changeId ?? null,
];

const computeRetentionTime = ({ expiresAt }: MemoryEntry, now: number): number =>
  Math.min(now + HISTORY_RETENTION_MS, expiresAt ?? Number.POSITIVE_INFINITY);

/** Adds a version to the history that was never current in this store, because a later team change arrived first. */
export function insertHistoryVersion(
  store: MemoryStore,
  entry: MemoryEntry,
  action: ChangeAction,
  changedBy: string,
): void {
  const now = Date.now();
  store.execute(
    `INSERT INTO history (action, changedBy, changedAt, keptUntil, ${ENTRY_COLUMNS}, value)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ifnull(?, x''))`,
    action,
    changedBy,
    now,
    computeRetentionTime(entry, now),
    ...toEntryColumns(entry, entry.changeId),
    Buffer.from(entry.value),
  );
}

/** Returns the id of the history row, or 0 if the action keeps none. */
function copyToHistory(store: MemoryStore, { id, entry }: StoredVersion, context: MutationContext): number {
  const { action, changedBy, operationId = null } = context;
  if (action === 'rollback' || action === 'purge') return 0;
  const now = Date.now();
  store.execute(
    `INSERT INTO history (action, changedBy, changedAt, keptUntil, changeOperation, ${ENTRY_COLUMNS}, operation, previous, value)
     SELECT ?, ?, ?, ?, ?, ${ENTRY_COLUMNS}, operation, previous, value FROM entries WHERE id = ?`,
    action,
    changedBy,
    now,
    computeRetentionTime(entry, now),
    operationId,
    id,
  );
  return store.queryRow<{ id: number }>('SELECT last_insert_rowid() AS id')?.id as number;
}

function deleteEntryRows(store: MemoryStore, id: number, namespace: string): void {
  store.execute('DELETE FROM entries WHERE id = ?', id);
  store.execute('DELETE FROM words WHERE rowid = ?', BigInt(id));
  store.execute('DELETE FROM citations WHERE entry = ?', id);
  store.execute('DELETE FROM vectors WHERE model IN (SELECT id FROM models) AND entry = ?', id);
  store.execute(
    'UPDATE namespaces SET entries = entries - 1, length = length - ? WHERE name = ?',
    estimateTermCount(id),
    namespace,
  );
}

function insertEntries(store: MemoryStore, namespace: string, entries: Insertion[]): void {
  const { id: namespaceId, writes: writeCount } = store.queryRow(
    'INSERT INTO namespaces (name) VALUES (?) ON CONFLICT DO UPDATE SET writes = writes RETURNING id, writes',
    namespace,
  ) as { id: number; writes: number };
  let addedTermCount = 0;
  for (const [
    index,
    { entry, valueBytes, indexedText, termCount, changeId, operation, previous },
  ] of entries.entries()) {
    const id = createEntryId(namespaceId, writeCount + index + 1, termCount);
    store.execute(
      `INSERT INTO entries (id, ${ENTRY_COLUMNS}, operation, previous, value)
       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ifnull(?, x''))`,
      id,
      ...toEntryColumns(entry, changeId),
      operation,
      previous,
      valueBytes,
    );
    store.execute('INSERT INTO words (rowid, terms) VALUES (?, ?)', BigInt(id), indexedText);
    for (const { path } of entry.sources) store.execute('INSERT OR IGNORE INTO citations VALUES (?, ?)', id, path);
    addedTermCount += estimateTermCount(id);
  }
  store.execute(
    'UPDATE namespaces SET writes = writes + ?, entries = entries + ?, length = length + ? WHERE id = ?',
    entries.length,
    entries.length,
    addedTermCount,
    namespaceId,
  );
}

/**
 * Restores the version `changeId`, or without it the version before the latest change. The replaced value is recorded
 * as an `undo`, which is only restored by id, so that repeated undos step back through the history.
 */
export function restoreVersion(
  store: MemoryStore,
  address: EntryAddress,
  changedBy: string,
  changeId?: number,
): MemoryChange | undefined {
  const change = readChange(store, address, changeId);
  const version = change && readVersionById(store, 'history', change.id);
  if (version) applyMutations(store, [createRestoreMutation(version)], { action: 'undo', changedBy });
  return change;
}

/**
 * Removes entries and history rows that expired before the last `EXPIRY_GRACE_DAYS` days with a write. A clock that
 * jumps ahead adds only one such day, so it hides rows until it is corrected, but does not remove them.
 */
function removeExpiredRows(store: MemoryStore, now: number): void {
  const today = Math.floor(now / DAY_MS);
  store.execute('INSERT OR IGNORE INTO write_days VALUES (?)', today);
  const cutoffDay = store.queryRow<{ day: number }>(
    `SELECT day FROM write_days WHERE day <= ? AND NOT EXISTS (SELECT 1 FROM operations WHERE state != 'committed')
     ORDER BY day DESC LIMIT 1 OFFSET ${EXPIRY_GRACE_DAYS - 1}`,
    today,
  )?.day;
  if (cutoffDay === undefined) return;
  const parameters = [cutoffDay * DAY_MS, MAX_REMOVED_ROWS_PER_WRITE];
  const expiredRows = store.queryRows<{ id: number; namespace: string }>(
    'SELECT id, namespace FROM entries WHERE expiresAt < ? LIMIT ?',
    ...parameters,
  );
  for (const { id, namespace } of expiredRows) deleteEntryRows(store, id, namespace);
  store.execute('DELETE FROM history WHERE id IN (SELECT id FROM history WHERE keptUntil < ? LIMIT ?)', ...parameters);
}
