// The commit protocol of bulk operations, which span many short transactions and up to two stores.
//
// Each store that an operation writes has a row for it in `operations`. The process that runs it holds a file lock, so
// an uncommitted row without a lock holder means that the process died, and the next user of the store reverts the
// operation. The global store commits first, and decides the outcome for both, because every project can read it.

import path from 'node:path';
import { tryAcquireFileLock } from '../db/file-lock.ts';
import { getErrorMessage } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { log } from '../util/logger.ts';
import { createPrivateDirectory, getDataPath } from '../util/paths.ts';
import { toStorageError } from '../util/storage-errors.ts';
import { USER_AUTHOR } from './entry.ts';
import { applyMutations, createRestoreMutation, createRevertMutation, type Mutation } from './mutations.ts';
import { discardOperationChanges } from './outbox.ts';
import { readEntry, readVersionById, type StoredVersion } from './queries.ts';
import type { MemoryStore } from './store.ts';

/** An interrupted operation is reverted from either uncommitted state. `undoing` keeps what it removes in the history. */
type OperationState = 'running' | 'committed' | 'undoing';

/** A batch is the unit of work between two checks of the time for which the write lock has been held. */
export const MAX_BATCH_SIZE = 250;
/** In characters of values. */
const MAX_BATCH_LENGTH = 250_000;

export function* splitIntoBatches<Item>(items: Iterable<Item>, getLength: (item: Item) => number): Generator<Item[]> {
  let batch: Item[] = [];
  let length = 0;
  for (const item of items) {
    length += getLength(item);
    if (batch.push(item) < MAX_BATCH_SIZE && length < MAX_BATCH_LENGTH) continue;
    yield batch;
    batch = [];
    length = 0;
  }
  if (batch.length > 0) yield batch;
}

/** Runs `callback` with the lock of the operation. Returns undefined if another connection holds it. */
export function withOperationLock<Result>(operationId: number, callback: () => Result): Result | undefined {
  const file = getDataPath('memory-locks', `${operationId}.lock`);
  try {
    createPrivateDirectory(path.dirname(file));
    const releaseLock = tryAcquireFileLock(file);
    if (!releaseLock) return undefined;
    try {
      return callback();
    } finally {
      releaseLock();
      rmSync(file, { force: true });
    }
  } catch (error) {
    throw toStorageError(error, file);
  }
}

export const readOperationState = (store: MemoryStore, operationId: number): OperationState | undefined =>
  store.queryRow<{ state: OperationState }>('SELECT state FROM operations WHERE id = ?', operationId)?.state;

export const writeOperationState = (store: MemoryStore, operationId: number, state: OperationState): void =>
  store.runWriteTransaction(() => store.execute('UPDATE operations SET state = ? WHERE id = ?', state, operationId));

const readUnfinishedIds = (store: MemoryStore): number[] =>
  store.queryRows<{ id: number }>("SELECT id FROM operations WHERE state != 'committed'").map(({ id }) => id);

export const hasUnfinishedOperations = (store: MemoryStore): boolean => readUnfinishedIds(store).length > 0;

/** Completes or reverts each operation whose process died. After a failure, the next use of the store tries again. */
export function recoverOperations(globalStore: MemoryStore | undefined, projectStore: MemoryStore | undefined): void {
  for (const store of [globalStore, projectStore]) {
    if (!store) continue;
    for (const operationId of readUnfinishedIds(store)) {
      try {
        withOperationLock(operationId, () => {
          const isCommitted = globalStore && readOperationState(globalStore, operationId) === 'committed';
          if (isCommitted) writeOperationState(store, operationId, 'committed');
          else revertOperation(store, operationId);
        });
      } catch (error) {
        log.warn(`Failed to revert an interrupted memory operation: ${getErrorMessage(error)}`);
      }
    }
  }
}

/**
 * Reverts an uncommitted operation in `store`, except for entries that were written since. The caller holds its lock.
 * Returns the number of reverted entries.
 */
export function revertOperation(store: MemoryStore, operationId: number): number {
  const state = readOperationState(store, operationId);
  if (state === undefined || state === 'committed') return 0;
  const context = { action: state === 'undoing' ? 'undo' : 'rollback', changedBy: USER_AUTHOR, operationId } as const;
  let revertedCount = 0;
  function revertRows(
    table: 'entries' | 'history',
    condition: string,
    createMutation: (version: StoredVersion) => Mutation | undefined,
  ): void {
    let lastId = 0;
    function* iterateRows(): Generator<{ mutation?: Mutation; length: number }> {
      const sql = `SELECT id AS n FROM ${table} WHERE ${condition} AND id > ? ORDER BY id LIMIT ${MAX_BATCH_SIZE}`;
      for (const id of store.queryNumbers(sql, operationId, lastId)) {
        lastId = id;
        const version = readVersionById(store, table, id) as StoredVersion;
        const mutation = createMutation(version);
        yield { mutation, length: version.entry.value.length + (mutation?.prepared?.valueBytes.length ?? 0) };
      }
    }
    store.runChunkedWrite(() => {
      const startId = lastId;
      const [batch = []] = splitIntoBatches(iterateRows(), ({ length }) => length);
      const mutations = batch.flatMap(({ mutation }) => mutation ?? []);
      applyMutations(store, mutations, context);
      revertedCount += mutations.length;
      return lastId > startId;
    });
  }
  revertRows('entries', 'operation = ?', (current) => createRevertMutation(store, current));
  revertRows('history', "changeOperation = ? AND action = 'delete'", (deleted) =>
    readEntry(store, deleted.entry) ? undefined : createRestoreMutation(deleted),
  );
  store.runWriteTransaction(() => {
    if (state === 'running') discardOperationChanges(store, operationId);
    store.execute('DELETE FROM operations WHERE id = ?', operationId);
  });
  return revertedCount;
}
