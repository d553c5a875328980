// One round of synchronization: uploads the outbox, and then applies the new changes of the log.

import { setTimeout as delay } from 'node:timers/promises';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { truncateLine } from '../../util/text.ts';
import { eraseDeletedBytes } from '../bulk-changes.ts';
import { splitIntoBatches } from '../operations.ts';
import { readCurrentLogId, readKnownChange } from '../outbox.ts';
import type { MemoryStore } from '../store.ts';
import { parsePayload } from './change-parser.ts';
import {
  applyChange,
  bindLog,
  completeRead,
  hasUncommittedChanges,
  iteratePendingChanges,
  type LogCursor,
  type ReceivedChange,
  readCursor,
  resetPurgeCount,
} from './replica.ts';
import { CHANGE_ID_PATTERN, type LoggedChange, type LogState, MAX_PAYLOAD_BYTES, type TeamLog } from './team-log.ts';

const LOCK_RETRY_INTERVAL_MS = 5;

/** Waits for the write lock without blocking the event loop. Rejects once the store is closed. */
export async function runAsyncWrite<Result>(store: MemoryStore, callback: () => Result): Promise<Result> {
  while (true) {
    try {
      return store.runNonBlockingWriteTransaction(callback);
    } catch (error) {
      if (getErrorCode(error) !== 'store_locked') throw error;
    }
    await delay(LOCK_RETRY_INTERVAL_MS);
  }
}

/** `isComplete` is false if a bulk operation or a new epoch interrupted the round, which must then be repeated. */
export async function runSyncRound(
  store: MemoryStore,
  teamLog: TeamLog,
  target: string,
): Promise<{ role: string; isComplete: boolean }> {
  const initialState = await teamLog.readState();
  const { logId, epoch, role } = initialState;
  if (readCurrentLogId(store) !== logId || readCursor(store, logId)?.epoch !== epoch) {
    await runAsyncWrite(store, () => bindLog(store, target, initialState));
  }
  // An upload is confirmed by reading it back, which needs a later snapshot.
  const state = (await uploadOutbox(store, teamLog, initialState)) ? await teamLog.readState() : initialState;
  const isComplete = state.logId === logId && (await downloadChanges(store, teamLog, state));
  erasePurgedBytes(store, logId);
  return { role, isComplete };
}

/** Returns whether anything was sent. */
async function uploadOutbox(store: MemoryStore, teamLog: TeamLog, state: LogState): Promise<boolean> {
  for (let lastId = 0; ; ) {
    const batch = store.runReadTransaction(() => {
      const changes = hasUncommittedChanges(store) ? [] : iteratePendingChanges(store, state.logId, lastId);
      const [firstBatch] = splitIntoBatches(changes, ({ payload }) => payload?.length ?? 0);
      return firstBatch;
    });
    if (!batch) return lastId > 0;
    await teamLog.appendChanges(state, batch);
    lastId = batch.at(-1)?.id as number;
  }
}

/** Returns whether the cursor reached `state.snapshot`. */
async function downloadChanges(store: MemoryStore, teamLog: TeamLog, state: LogState): Promise<boolean> {
  const { logId } = state;
  const cursor = readCursor(store, logId) as LogCursor;
  if (cursor.epoch !== state.epoch) return false;
  const tryWrite = (write: () => void): Promise<boolean> =>
    runAsyncWrite(store, () => {
      const canWrite = readCursor(store, logId)?.generation === cursor.generation && !hasUncommittedChanges(store);
      if (canWrite) write();
      return canWrite;
    });
  let changeCount = 0;
  for await (const page of teamLog.iterateChanges(cursor.snapshot, state.snapshot)) {
    changeCount += page.length;
    for (const batch of splitIntoBatches(page, ({ payloadBytes }) => payloadBytes)) {
      const changes = await fetchEntries(store, teamLog, logId, batch);
      const isApplied = await tryWrite(() => {
        for (const change of changes) applyChange(store, logId, change);
      });
      if (!isApplied) return false;
    }
  }
  const isCompleteRead = cursor.snapshot === null;
  // An idle round writes nothing to the disk.
  return (changeCount === 0 && !isCompleteRead) || tryWrite(() => completeRead(store, state, isCompleteRead));
}

/** Adds its entry to each unknown `put`, and omits invalid changes, as every other replica does. */
async function fetchEntries(
  store: MemoryStore,
  teamLog: TeamLog,
  logId: string,
  changes: LoggedChange[],
): Promise<ReceivedChange[]> {
  const unknownPuts = changes.filter(
    ({ action, changeId, payloadBytes }) =>
      action === 'put' && payloadBytes <= MAX_PAYLOAD_BYTES && !readKnownChange(store, logId, changeId),
  );
  const payloads = await teamLog.readPayloads(unknownPuts.map(({ changeId }) => changeId));
  return changes.flatMap((change): ReceivedChange[] => {
    const payload = payloads.get(change.changeId);
    try {
      if (!CHANGE_ID_PATTERN.test(change.changeId)) throw new Error('The change_id is malformed.');
      if (change.payloadBytes > MAX_PAYLOAD_BYTES) throw new Error(`The payload is over ${MAX_PAYLOAD_BYTES} bytes.`);
      if (payload === null) return [{ ...change, action: 'erased' }];
      return [payload === undefined ? change : { ...change, entry: parsePayload(change, payload) }];
    } catch (error) {
      const reason = truncateLine(getErrorMessage(error), 200);
      log.warn('Skipped an invalid row of the team memory log', { author: change.author, reason });
      return [];
    }
  });
}

function erasePurgedBytes(store: MemoryStore, logId: string): void {
  const { purgeCount } = readCursor(store, logId) as LogCursor;
  if (purgeCount === 0) return;
  try {
    eraseDeletedBytes(store);
    store.runWriteTransaction(() => resetPurgeCount(store, logId, purgeCount));
  } catch (error) {
    // The next round tries again.
    if (getErrorCode(error) !== 'store_locked') throw error;
  }
}
