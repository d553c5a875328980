// Changes to many entries: atomic operations that are undone in one step, bulk deletion, and purging.

import { randomInt } from 'node:crypto';
import { isTeamNamespace } from '../config/team-namespace.ts';
import { RoundhouseError } from '../util/errors.ts';
import {
  type ChangeAction,
  DEFAULT_NAMESPACE,
  type EntryAddress,
  GLOBAL_NAMESPACE,
  type MemoryOperation,
  type PurgeSummary,
  USER_AUTHOR,
  validateAddress,
} from './entry.ts';
import { getNamespaceIdRange, IDS_PER_NAMESPACE } from './entry-id.ts';
import { applyMutations, HISTORY_RETENTION_MS, type Mutation } from './mutations.ts';
import {
  MAX_BATCH_SIZE,
  readOperationState,
  recoverOperations,
  revertOperation,
  splitIntoBatches,
  withOperationLock,
  writeOperationState,
} from './operations.ts';
import { enqueuePurges } from './outbox.ts';
import { readEntry } from './queries.ts';
import type { MemoryService } from './service.ts';
import type { MemoryStore } from './store.ts';

/** The entries `keys` of a namespace, or without `keys` all of its entries with an id up to `lastId`. */
export interface EntrySelection {
  namespace: string;
  keys?: string[];
  lastId?: number;
}

/**
 * Applies the mutations for all of `batches` or for none, and returns the id of the operation. Other processes can
 * write meanwhile, so `createMutations` runs inside the transaction that applies its result.
 */
export function runOperation<Item extends EntryAddress>(
  memory: MemoryService,
  { action, description, isLocalOnly }: { action: ChangeAction; description: string; isLocalOnly?: boolean },
  batches: Iterable<Item[]>,
  createMutations: (store: MemoryStore, batch: Item[]) => Mutation[],
): number {
  const operationId = randomInt(1e9, 1e10);
  const startedAt = Date.now();
  const stores = new Map<boolean, MemoryStore>();
  function applyBatch(store: MemoryStore, batch: Item[]): void {
    const mutations = createMutations(store, batch);
    if (mutations.length === 0) return;
    applyMutations(store, mutations, { action, changedBy: USER_AUTHOR, operationId, isLocalOnly });
    store.execute(
      "INSERT INTO operations VALUES (?, 'running', ?, ?, ?, ?) ON CONFLICT DO UPDATE SET entries = entries + excluded.entries",
      operationId,
      memory.project.root,
      description,
      startedAt,
      mutations.length,
    );
  }
  function* iterateGroups(): Generator<[isGlobal: boolean, items: Item[]], undefined> {
    for (const batch of batches) yield* Map.groupBy(batch, ({ namespace }) => namespace === GLOBAL_NAMESPACE);
  }
  function applyBatches(): void {
    const groups = iterateGroups();
    let group = groups.next().value;
    while (group) {
      const [isGlobal] = group;
      const store = stores.get(isGlobal) ?? memory.getOrCreateStore(isGlobal ? GLOBAL_NAMESPACE : DEFAULT_NAMESPACE);
      stores.set(isGlobal, store);
      store.runChunkedWrite(() => {
        if (group?.[0] !== isGlobal) return false;
        applyBatch(store, group[1]);
        group = groups.next().value;
        return true;
      });
    }
    for (const store of [stores.get(true), stores.get(false)]) {
      if (store) writeOperationState(store, operationId, 'committed');
    }
  }
  try {
    withOperationLock(operationId, applyBatches);
  } catch (error) {
    recoverOperations(stores.get(true), stores.get(false));
    throw error;
  }
  return operationId;
}

/** Returns this project's operations of the last week, newest first. With `namespace`, only those that changed it. */
export function listOperations(memory: MemoryService, namespace?: string): MemoryOperation[] {
  const sql = `SELECT id, description, startedAt, entries AS entryCount, name IS NULL
      OR EXISTS (SELECT 1 FROM entries WHERE operation = operations.id AND +namespace = name)
      OR EXISTS (SELECT 1 FROM history WHERE changeOperation = operations.id AND namespace = name) AS isMatch
    FROM operations, (SELECT ? AS name) WHERE state = 'committed' AND projectRoot = ? AND startedAt > ?`;
  const parameters = [namespace ?? null, memory.project.root, Date.now() - HISTORY_RETENTION_MS];
  const rows = memory
    .getStores()
    .flatMap((store) => store.queryRows<MemoryOperation & { isMatch: number }>(sql, ...parameters));
  return [...Map.groupBy(rows, ({ id }) => id).values()]
    .filter((storeRows) => storeRows.some(({ isMatch }) => isMatch))
    .map((storeRows) => {
      const { id, description, startedAt } = storeRows[0] as MemoryOperation;
      return { id, description, startedAt, entryCount: storeRows.reduce((sum, row) => sum + row.entryCount, 0) };
    })
    .sort((a, b) => b.startedAt - a.startedAt);
}

/** Reverts a committed operation, except for entries that were written since. Returns the number of reverted entries. */
export function undoOperation(memory: MemoryService, operationId: number): number {
  const revertedCount = withOperationLock(operationId, () => {
    const stores = memory.getStores().filter((store) => readOperationState(store, operationId) === 'committed');
    if (stores.length === 0) return undefined;
    // The global store is last, so that an undo that is interrupted before it has marked both stores has no effect.
    for (const store of stores) writeOperationState(store, operationId, 'undoing');
    return stores.reduce((sum, store) => sum + revertOperation(store, operationId), 0);
  });
  if (revertedCount === undefined) throw new RoundhouseError('not_found', 'That change was already undone.');
  return revertedCount;
}

/** Selects the current entries of `namespace`, so that one stored while the user is asked to confirm is not included. */
export function selectNamespace(memory: MemoryService, namespace: string): EntrySelection & { entryCount: number } {
  const [store] = memory.getStores(namespace);
  const sql = `SELECT (
      SELECT max(id) FROM entries WHERE id < (namespaces.id + 1) * ${IDS_PER_NAMESPACE}
    ) AS lastId FROM namespaces WHERE name = ?`;
  const lastId = store?.queryRow<{ lastId: number | null }>(sql, namespace)?.lastId ?? 0;
  const entryCount = memory.listNamespaces().find(({ name }) => name === namespace)?.entryCount ?? 0;
  return { namespace, lastId, entryCount };
}

type SizedAddress = EntryAddress & { size: number };

/** Yields the selected entries that have a row, expired or not. A whole namespace is in write order. */
function* iterateSelection(store: MemoryStore, { namespace, keys, lastId }: EntrySelection): Generator<SizedAddress> {
  const select = 'SELECT id, namespace, key, length(value) AS size FROM entries';
  if (keys) {
    for (const key of new Set(keys)) {
      validateAddress({ namespace, key });
      yield* store.queryRows<SizedAddress>(`${select} WHERE namespace = ? AND key = ?`, namespace, key);
    }
    return;
  }
  const namespaceId = store.queryRow<{ id: number }>('SELECT id FROM namespaces WHERE name = ?', namespace)?.id;
  if (namespaceId === undefined) return;
  const [firstId, maxId] = getNamespaceIdRange(namespaceId);
  const sql = `${select} WHERE id > ? AND id <= ? ORDER BY id LIMIT ${MAX_BATCH_SIZE}`;
  for (let afterId: number | undefined = firstId; afterId !== undefined; ) {
    const rows: (SizedAddress & { id: number })[] = store.queryRows(sql, afterId, lastId ?? maxId);
    yield* rows;
    afterId = rows.at(-1)?.id;
  }
}

function createSelectionBatches(memory: MemoryService, selections: EntrySelection[]): Generator<SizedAddress[]> {
  // The stores are looked up now, because a lookup can start a recovery, which must not happen inside a transaction.
  const iterators = selections.flatMap((selection) =>
    memory.getStores(selection.namespace).map((store) => iterateSelection(store, selection)),
  );
  function* iterateAddresses(): Generator<SizedAddress> {
    for (const iterator of iterators) yield* iterator;
  }
  return splitIntoBatches(iterateAddresses(), ({ size }) => size);
}

/** Deletes the selected entries as one operation. */
export function deleteSelections(
  memory: MemoryService,
  selections: EntrySelection[],
): { entryCount: number; operationId: number } {
  const description = `deletion from ${selections.map(({ namespace }) => namespace).join(', ')}`;
  let entryCount = 0;
  const batches = createSelectionBatches(memory, selections);
  const operationId = runOperation(memory, { action: 'delete', description }, batches, (store, batch) => {
    const mutations = batch.filter((address) => readEntry(store, address)).map((address) => ({ address }));
    entryCount += mutations.length;
    return mutations;
  });
  return { entryCount, operationId };
}

/** Selects every namespace that has, or ever had, an entry. */
export const selectAllNamespaces = (memory: MemoryService): EntrySelection[] =>
  memory
    .getStores()
    .flatMap((store) =>
      store.queryRows<{ name: string }>('SELECT name FROM namespaces').map(({ name }) => ({ namespace: name })),
    );

/**
 * Removes the selected entries with their history, and erases their bytes from the database files. With the scope
 * `history`, unexpired entries are kept. The files are rewritten even if nothing matches, to complete an earlier purge.
 */
export function purgeSelections(
  memory: MemoryService,
  selections: EntrySelection[],
  scope: 'all' | 'history',
): PurgeSummary {
  const summary = { entryCount: 0, versionCount: 0 };
  const selectionsByStore = Map.groupBy(selections, ({ namespace }) => memory.getStores(namespace)[0]);
  for (const [store, storeSelections] of selectionsByStore) {
    if (!store) continue;
    for (const { namespace, keys } of storeSelections.filter(({ namespace }) => isTeamNamespace(namespace))) {
      summary.versionCount += store.runWriteTransaction(() => enqueuePurges(store, namespace, keys, scope));
    }
    const batches = createSelectionBatches(memory, storeSelections);
    store.runChunkedWrite(() => {
      const batch: SizedAddress[] = batches.next().value ?? [];
      const mutations = batch.flatMap((address) =>
        scope === 'history' && readEntry(store, address) ? [] : { address },
      );
      const entryCount = applyMutations(store, mutations, { action: 'purge', changedBy: USER_AUTHOR });
      summary.entryCount += entryCount;
      summary.versionCount += mutations.length - entryCount;
      return batch.length > 0;
    });
    for (const selection of storeSelections) summary.versionCount += deleteHistory(store, selection);
    eraseDeletedBytes(store);
  }
  return summary;
}

/** Returns the number of deleted rows. */
function deleteHistory(store: MemoryStore, { namespace, keys }: EntrySelection): number {
  return store.runWriteTransaction(() => {
    const keyList = keys ? JSON.stringify(keys) : null;
    const sql = 'DELETE FROM history WHERE namespace = ? AND (? IS NULL OR key IN (SELECT value FROM json_each(?)))';
    store.execute(sql, namespace, keyList, keyList);
    return store.queryNumbers('SELECT changes() AS n')[0] as number;
  });
}

/** Deleted data remains in the segments of the full-text index, in free space, and in the write-ahead log. */
export function eraseDeletedBytes(store: MemoryStore): void {
  store.runWriteTransaction(() => store.execute("INSERT INTO words (words) VALUES ('optimize')"));
  store.execute('VACUUM');
  if (store.queryRow<{ busy: number }>('PRAGMA wal_checkpoint(TRUNCATE)')?.busy) {
    const message = `The entries were removed, but their bytes remain in ${store.file}, which another program is reading. Purge again when it has finished.`;
    throw new RoundhouseError('store_locked', message);
  }
}
