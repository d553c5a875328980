// Records writes to team namespaces for upload, in the SQLite transaction that makes them.
//
// `team_changes` has a row for each known change of a team's log. Its `pending` rows are the outbox, and hold a payload.
// `team_targets` maps a configured database to the log that it served last. Until the first connection, the target
// itself is the log id. A change is sent only to its own log, so a new URL or project id uploads no earlier write.

import { hash, randomBytes } from 'node:crypto';
import type { EntryAddress, EntrySource, MemoryEntry } from './entry.ts';
import { readUnexpiredKeys, readVersionByChangeId, type StoredVersion } from './queries.ts';
import type { MemoryStore } from './store.ts';

const CHANGE_TIME_DIGITS = 15;

/** An `erased` change was a `put` whose payload has been purged. */
export type TeamChangeAction = 'put' | 'delete' | 'purge' | 'erased';

export interface TeamChange {
  /** A hybrid logical clock value with a random suffix. Of the changes to an address, the greatest id wins. */
  changeId: string;
  /** The log identifies an entry by hash, so that a purge erases its key too. */
  addressHash: string;
  action: TeamChangeAction;
  /** For `purge`: the payloads of the address's changes with a lower id are erased. */
  erasesBefore: string | null;
}

export interface KnownChange extends TeamChange {
  /** `unverified` is the state until a restarted server has listed the change again, and `lost` if it did not. */
  state: 'pending' | 'confirmed' | 'unverified' | 'lost';
  /** The database role. It is null until the change is confirmed. */
  author: string | null;
  /** Whether this replica made the change. */
  isLocal: number;
}

/** The JSON payload of a `put` in the log. */
export interface TeamPayloadJson extends EntryAddress {
  value: string;
  storedAt: number;
  expiresAt: number | null;
  pinned: boolean;
  sources: EntrySource[];
}

interface TeamWrite {
  address: EntryAddress;
  /** Undefined for a deletion. */
  entry?: MemoryEntry;
  existing?: StoredVersion;
  restoredVersion?: StoredVersion;
  isMetadataUpdate?: boolean;
}

export const hashAddress = ({ namespace, key }: EntryAddress): string =>
  hash('sha256', `${namespace}\0${key}`).slice(0, 32);

/** Any other source would name a file outside the checkout of the machine that receives it. */
export const isInsideCheckout = ({ path, projectRoot }: EntrySource): boolean =>
  projectRoot === undefined && !/^[/\\]|^[a-z]:|(^|[/\\])\.\.([/\\]|$)/i.test(path);

export function serializePayload(entry: MemoryEntry): string {
  const { namespace, key, value, storedAt, expiresAt, isPinned: pinned } = entry;
  const sources = entry.sources.filter(isInsideCheckout);
  return JSON.stringify({ namespace, key, value, storedAt, expiresAt, pinned, sources } satisfies TeamPayloadJson);
}

/** A process without a database URL, such as a terminal beside the editor, writes to the log that was used last. */
export function readCurrentLogId(store: MemoryStore): string | undefined {
  const sql = 'SELECT logId FROM team_targets WHERE target = ifnull(?, target) ORDER BY useOrder DESC LIMIT 1';
  return store.queryRow<{ logId: string }>(sql, store.teamTarget ?? null)?.logId ?? store.teamTarget;
}

const SELECT_CHANGE = 'SELECT changeId, addressHash, action, erasesBefore, state, author, isLocal FROM team_changes';

export const readKnownChange = (store: MemoryStore, logId: string, changeId: string): KnownChange | undefined =>
  store.queryRow(`${SELECT_CHANGE} WHERE logId = ? AND changeId = ?`, logId, changeId);

export const readWinningChange = (store: MemoryStore, logId: string, addressHash: string): KnownChange | undefined =>
  store.queryRow(
    `${SELECT_CHANGE} WHERE addressHash = ? AND +logId = ? AND action != 'purge' ORDER BY changeId DESC LIMIT 1`,
    addressHash,
    logId,
  );

/** The id exceeds every known id of the address, so a write beats what its author has seen, whatever the clocks say. */
function createChangeId(store: MemoryStore, addressHash: string): string {
  const sql = 'SELECT max(changeId) AS changeId FROM team_changes WHERE addressHash = ?';
  const latestId = store.queryRow<{ changeId: string | null }>(sql, addressHash)?.changeId ?? '0';
  const time = Math.max(Date.now(), Number.parseInt(latestId, 10) + 1);
  return `${String(time).padStart(CHANGE_TIME_DIGITS, '0')}-${randomBytes(8).toString('hex')}`;
}

/** Adds a `put` of `entry`, a `purge` with `erasesBefore`, or else a `delete` to the outbox. Returns its id. */
export function enqueueChange(
  store: MemoryStore,
  logId: string,
  addressHash: string,
  { entry, erasesBefore, operationId }: { entry?: MemoryEntry; erasesBefore?: string; operationId?: number } = {},
): string {
  const changeId = createChangeId(store, addressHash);
  const actionWithoutEntry = erasesBefore ? 'purge' : 'delete';
  store.execute(
    `INSERT INTO team_changes (logId, changeId, addressHash, action, state, isLocal, erasesBefore, namespace, operation, payload)
     VALUES (?, ?, ?, ?, 'pending', TRUE, ?, ?, ?, ?)`,
    logId,
    changeId,
    addressHash,
    entry ? 'put' : actionWithoutEntry,
    erasesBefore ?? null,
    entry?.namespace ?? null,
    operationId ?? null,
    entry ? serializePayload(entry) : null,
  );
  return changeId;
}

/**
 * Returns the logs whose entries a write can delete, purge, pin or restore: the current one, and until that has been
 * reached, also the last one that was. A new URL can be mistyped, or be another name for the same database.
 */
function listWritableLogIds(store: MemoryStore): string[] {
  const logId = readCurrentLogId(store);
  if (logId === undefined) return [];
  const sql = 'SELECT logId FROM team_targets JOIN team_logs USING (logId) ORDER BY logId = ? DESC, useOrder DESC';
  return [...new Set([logId, store.queryRow<{ logId: string }>(sql, logId)?.logId ?? logId])];
}

/** Makes the logs other than `logIds` deliver the address again, so that a replica that returns to one matches it. */
function invalidateOtherLogs(store: MemoryStore, logIds: string[], addressHash: string): void {
  const removedPuts = store.queryRows<{ logId: string }>(
    `DELETE FROM team_changes
     WHERE addressHash = ? AND action = 'put' AND logId NOT IN (SELECT value FROM json_each(?)) RETURNING logId`,
    addressHash,
    JSON.stringify(logIds),
  );
  for (const { logId } of removedPuts) {
    store.execute('UPDATE team_logs SET snapshot = NULL, generation = generation + 1 WHERE logId = ?', logId);
  }
}

/**
 * Returns the `changeId` of the stored entry, or undefined if it stays local. An undo or a new pin is no consent to
 * upload a value that the log never had.
 */
export function enqueueWrite(store: MemoryStore, write: TeamWrite, operationId?: number): string | undefined {
  const { entry, existing, restoredVersion, isMetadataUpdate } = write;
  const logIds = listWritableLogIds(store);
  const addressHash = hashAddress(write.address);
  const isNewValue = !restoredVersion && !isMetadataUpdate;
  if (existing && !entry) invalidateOtherLogs(store, logIds, addressHash);
  for (const logId of logIds) {
    if (entry && (isNewValue || readKnownChange(store, logId, entry.changeId ?? ''))) {
      return enqueueChange(store, logId, addressHash, { entry, operationId });
    }
    const winner = readWinningChange(store, logId, addressHash);
    // An undo that restores an unshared value retracts this replica's write, but not another member's.
    const shouldDelete = entry ? restoredVersion && winner?.isLocal : existing;
    if (shouldDelete && winner?.action === 'put') enqueueChange(store, logId, addressHash, { operationId });
  }
  return undefined;
}

/** The changes of a bulk operation are not sent before it commits, so a rollback only has to remove them. */
export const discardOperationChanges = (store: MemoryStore, operationId: number): void =>
  store.execute('DELETE FROM team_changes WHERE operation = ?', operationId);

/** Marks the `put` changes that a purge covers as erased, and removes their payloads from the outbox. */
export const eraseChanges = (store: MemoryStore, logId: string, addressHash: string, erasesBefore: string): void =>
  store.execute(
    `UPDATE team_changes SET action = 'erased', state = 'confirmed', payload = NULL
     WHERE addressHash = ? AND +logId = ? AND changeId < ? AND action = 'put'`,
    addressHash,
    logId,
    erasesBefore,
  );

/**
 * Purges `keys`, or all of `namespace`, in the log. Call it before the local purge. With the scope `history`, unexpired
 * entries are kept. Returns the number of purged versions of which this store has no copy.
 */
export function enqueuePurges(
  store: MemoryStore,
  namespace: string,
  keys: string[] | undefined,
  scope: 'all' | 'history',
): number {
  const logIds = listWritableLogIds(store);
  if (logIds.length === 0) return 0;
  const hashList = keys ? JSON.stringify(keys.map((key) => hashAddress({ namespace, key }))) : null;
  const puts = store.queryRows<TeamChange & { id: number; logId: string; isPending: number; hasCopy: number }>(
    `SELECT id, logId, changeId, addressHash, state = 'pending' AS isPending,
       EXISTS (SELECT 1 FROM entries WHERE changeId = puts.changeId)
       OR EXISTS (SELECT 1 FROM history WHERE changeId = puts.changeId) AS hasCopy
     FROM team_changes AS puts
     WHERE action = 'put' AND namespace = ? AND (? IS NULL OR addressHash IN (SELECT value FROM json_each(?)))`,
    namespace,
    hashList,
    hashList,
  );
  const keptKeys = scope === 'history' ? readUnexpiredKeys(store, namespace) : [];
  const keptHashes = new Set(keptKeys.map((key) => hashAddress({ namespace, key })));
  // The log's current version is kept too if this store has an unshared value under its key.
  const purgedPuts = puts.filter(
    ({ logId, addressHash, changeId }) =>
      !keptHashes.has(addressHash) ||
      (!readVersionByChangeId(store, 'entries', changeId) &&
        readWinningChange(store, logId, addressHash)?.changeId !== changeId),
  );
  for (const logId of logIds) {
    const logPuts = purgedPuts.filter((put) => put.logId === logId);
    for (const [addressHash, addressPuts] of Map.groupBy(logPuts, (put) => put.addressHash)) {
      const winnerId = (readWinningChange(store, logId, addressHash) as KnownChange).changeId;
      const isWinnerPurged = addressPuts.some(({ changeId }) => changeId === winnerId);
      const erasesBefore = isWinnerPurged ? enqueueChange(store, logId, addressHash) : winnerId;
      enqueueChange(store, logId, addressHash, { erasesBefore });
      eraseChanges(store, logId, addressHash, erasesBefore);
    }
  }
  for (const { id, logId, isPending } of purgedPuts) {
    if (isPending && !logIds.includes(logId)) store.execute('DELETE FROM team_changes WHERE id = ?', id);
  }
  return purgedPuts.filter(({ logId, hasCopy }) => logIds.includes(logId) && !hasCopy).length;
}
