// The SQLite side of synchronization. Each step is idempotent, so any number of processes can run it on one store.
// The caller runs each function that writes inside a write transaction.
//
// `team_logs` has the cursor of each log. `generation` counts its epochs, and `purgeCount` the purges that were
// received since the file was last rewritten.

import { TEAM_NAMESPACE_PREFIX } from '../../config/team-namespace.ts';
import type { EntryAddress, MemoryEntry, NamespaceSummary } from '../entry.ts';
import { applyMutations, createPutMutation, insertHistoryVersion } from '../mutations.ts';
import {
  enqueueChange,
  eraseChanges,
  hashAddress,
  readKnownChange,
  readWinningChange,
  serializePayload,
} from '../outbox.ts';
import { readCurrentVersion, readVersionByChangeId, type StoredVersion, UNEXPIRED_CONDITION } from '../queries.ts';
import type { MemoryStore } from '../store.ts';
import type { LoggedChange, LogState, OutgoingChange } from './team-log.ts';

export interface LogCursor {
  epoch: string;
  generation: number;
  /** Null until the whole log has been read in this epoch. */
  snapshot: string | null;
  purgeCount: number;
}

/** `entry` is present for a `put` that this store did not know when the change was listed. */
export interface ReceivedChange extends LoggedChange {
  entry?: MemoryEntry;
}

export const readCursor = (store: MemoryStore, logId: string): LogCursor | undefined =>
  store.queryRow('SELECT epoch, generation, snapshot, purgeCount FROM team_logs WHERE logId = ?', logId);

export const isLastUsedTarget = (store: MemoryStore, target: string): boolean =>
  store.queryRow<{ target: string }>('SELECT target FROM team_targets ORDER BY useOrder DESC')?.target === target;

export const recordTargetUse = (store: MemoryStore, target: string): void =>
  store.execute(
    `INSERT INTO team_targets VALUES (?, ?, (SELECT ifnull(max(useOrder), 0) + 1 FROM team_targets))
     ON CONFLICT DO UPDATE SET useOrder = excluded.useOrder`,
    target,
    target,
  );

/** Records that `target` serves the log. In a new epoch, the whole log is compared with the known changes again. */
export function bindLog(store: MemoryStore, target: string, { logId, epoch }: LogState): void {
  recordTargetUse(store, target);
  store.execute('UPDATE team_targets SET logId = ? WHERE target = ?', logId, target);
  store.execute('UPDATE team_changes SET logId = ? WHERE logId = ?', logId, target);
  if (readCursor(store, logId)?.epoch === epoch) return;
  store.execute(
    `INSERT INTO team_logs (logId, epoch) VALUES (?, ?)
     ON CONFLICT DO UPDATE SET epoch = excluded.epoch, generation = generation + 1, snapshot = NULL`,
    logId,
    epoch,
  );
  store.execute("UPDATE team_changes SET state = 'unverified' WHERE logId = ? AND state = 'confirmed'", logId);
}

/** Synchronization pauses while this is true, because a rollback cannot revert what other machines have received. */
export const hasUncommittedChanges = (store: MemoryStore): boolean =>
  store.queryRow(
    `SELECT 1 FROM operations WHERE state != 'committed'
     AND EXISTS (SELECT 1 FROM team_changes WHERE operation = operations.id)`,
  ) !== undefined;

const PENDING_CHANGES = "team_changes INDEXED BY team_changes_pending WHERE state = 'pending' AND logId = ?";

export const countPendingChanges = (store: MemoryStore, logId: string): number =>
  store.queryNumbers(`SELECT count(*) AS n FROM ${PENDING_CHANGES}`, logId)[0] as number;

/** Yields the outbox in write order, from after the row `afterId`. */
export const iteratePendingChanges = (
  store: MemoryStore,
  logId: string,
  afterId: number,
): Generator<OutgoingChange & { id: number }> =>
  store.iterateRows(
    `SELECT id, changeId, addressHash, action, erasesBefore, payload FROM ${PENDING_CHANGES} AND id > ? ORDER BY id`,
    logId,
    afterId,
  );

/** The result does not depend on the order of the changes, or on how often each is applied. */
export function applyChange(store: MemoryStore, logId: string, change: ReceivedChange): void {
  const { changeId, addressHash, author, erasesBefore } = change;
  if (readKnownChange(store, logId, changeId)) {
    confirmChange(store, logId, change);
    return;
  }
  const action = change.action === 'put' && isPurged(store, logId, change) ? 'erased' : change.action;
  const entry = action === 'put' ? change.entry : undefined;
  // The change was known when it was listed, and a rollback or a purge has removed it since.
  if (action === 'put' && !entry) return;
  const winner = readWinningChange(store, logId, addressHash);
  store.execute(
    `INSERT INTO team_changes (logId, changeId, addressHash, action, state, erasesBefore, namespace, author)
     VALUES (?, ?, ?, ?, 'confirmed', ?, ?, ?)`,
    logId,
    changeId,
    addressHash,
    action,
    erasesBefore,
    entry?.namespace ?? null,
    author,
  );
  if (erasesBefore !== null) applyPurge(store, logId, change, erasesBefore);
  else if (winner && winner.changeId > changeId) {
    const winnerAction = winner.action === 'delete' ? 'delete' : 'overwrite';
    if (entry) insertHistoryVersion(store, entry, winnerAction, winner.author ?? author);
  } else if (entry) applyPut(store, logId, entry);
  else if (winner) deleteVersion(store, winner.changeId, 'delete', author);
}

function confirmChange(store: MemoryStore, logId: string, { changeId, author }: LoggedChange): void {
  store.execute(
    "UPDATE team_changes SET state = 'confirmed', author = ?, payload = NULL WHERE logId = ? AND changeId = ?",
    author,
    logId,
    changeId,
  );
  for (const table of ['entries', 'history']) {
    store.execute(`UPDATE ${table} SET author = ? WHERE changeId = ? AND author != ?`, author, changeId, author);
  }
}

const isPurged = (store: MemoryStore, logId: string, { addressHash, changeId }: LoggedChange): boolean =>
  store.queryRow(
    `SELECT 1 FROM team_changes INDEXED BY team_purges
     WHERE action = 'purge' AND addressHash = ? AND logId = ? AND erasesBefore > ?`,
    addressHash,
    logId,
    changeId,
  ) !== undefined;

function applyPut(store: MemoryStore, logId: string, entry: MemoryEntry): void {
  const replaced = readCurrentVersion(store, entry)?.entry;
  applyMutations(store, [createPutMutation(entry)], {
    action: 'overwrite',
    changedBy: entry.author,
    isLocalOnly: true,
  });
  if (!replaced || readKnownChange(store, logId, replaced.changeId ?? '')) return;
  // The log has no copy of an unshared value, so the history retains it until it expires or is purged.
  store.execute(
    'UPDATE history SET keptUntil = ifnull(expiresAt, ?) WHERE id = ?',
    Number.MAX_SAFE_INTEGER,
    (readCurrentVersion(store, entry) as StoredVersion).previous,
  );
}

/** Deletes the entry whose current version is `changeId`, so that an unshared value under the same key is kept. */
function deleteVersion(store: MemoryStore, changeId: string, action: 'delete' | 'purge', changedBy: string): void {
  const address = readVersionByChangeId(store, 'entries', changeId)?.entry;
  if (address) applyMutations(store, [{ address }], { action, changedBy, isLocalOnly: true });
}

function applyPurge(store: MemoryStore, logId: string, purge: LoggedChange, erasesBefore: string): void {
  const puts = store.queryRows<{ changeId: string }>(
    "SELECT changeId FROM team_changes WHERE addressHash = ? AND +logId = ? AND changeId < ? AND action = 'put'",
    purge.addressHash,
    logId,
    erasesBefore,
  );
  for (const { changeId } of puts) {
    deleteVersion(store, changeId, 'purge', purge.author);
    store.execute('DELETE FROM history WHERE changeId = ?', changeId);
  }
  eraseChanges(store, logId, purge.addressHash, erasesBefore);
  if (puts.length > 0) store.execute('UPDATE team_logs SET purgeCount = purgeCount + 1 WHERE logId = ?', logId);
}

/** Has no effect if another purge has been received since `purgeCount` was read. */
export const resetPurgeCount = (store: MemoryStore, logId: string, purgeCount: number): void =>
  store.execute('UPDATE team_logs SET purgeCount = 0 WHERE logId = ? AND purgeCount = ?', logId, purgeCount);

/**
 * Advances the cursor after a read of the log. A change that is still unverified was lost in a restore, and returns to
 * the outbox, except for another role's `put`: the log would attribute that to this role.
 */
export function completeRead(store: MemoryStore, { logId, snapshot, role }: LogState, wasCompleteRead: boolean): void {
  store.execute('UPDATE team_logs SET snapshot = ? WHERE logId = ?', snapshot, logId);
  if (!wasCompleteRead) return;
  const lostChanges = store.queryRows<LoggedChange & { id: number }>(
    "SELECT id, changeId, action, author FROM team_changes WHERE logId = ? AND state = 'unverified'",
    logId,
  );
  for (const { id, changeId, action, author } of lostChanges) {
    const version =
      action === 'put' && author === role
        ? (readVersionByChangeId(store, 'entries', changeId) ?? readVersionByChangeId(store, 'history', changeId))
        : undefined;
    const state = version || action === 'delete' || action === 'purge' ? 'pending' : 'lost';
    const payload = version ? serializePayload(version.entry) : null;
    store.execute('UPDATE team_changes SET state = ?, payload = ? WHERE id = ?', state, payload, id);
  }
}

/** The entries of team namespaces that are not the winning change of their address. Binds the time and the log id. */
const UNSHARED_ENTRIES = `entries WHERE namespace GLOB '${TEAM_NAMESPACE_PREFIX}*' AND ${UNEXPIRED_CONDITION} AND NOT EXISTS (
  SELECT 1 FROM team_changes AS own WHERE logId = ? AND changeId = entries.changeId AND state != 'lost' AND NOT EXISTS (
    SELECT 1 FROM team_changes
    WHERE addressHash = own.addressHash AND changeId > own.changeId AND +logId = own.logId AND action != 'purge'))`;

export const readUnsharedNamespaces = (store: MemoryStore, logId: string): NamespaceSummary[] =>
  store.queryRows(
    `SELECT namespace AS name, count(*) AS entryCount FROM ${UNSHARED_ENTRIES} GROUP BY 1 ORDER BY 1`,
    Date.now(),
    logId,
  );

export const readUnsharedAddresses = (store: MemoryStore, logId: string): EntryAddress[] =>
  store.queryRows(`SELECT namespace, key FROM ${UNSHARED_ENTRIES} ORDER BY id`, Date.now(), logId);

/** Adds the current version at `address` to the outbox. */
export function shareEntry(store: MemoryStore, logId: string, address: EntryAddress): void {
  const version = readCurrentVersion(store, address);
  if (!version) return;
  const changeId = enqueueChange(store, logId, hashAddress(address), { entry: version.entry });
  store.execute('UPDATE entries SET changeId = ? WHERE id = ?', changeId, version.id);
}
