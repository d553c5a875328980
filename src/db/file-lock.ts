// Inter-process locks, implemented with SQLite's file lock: the only one that Node offers on every platform. The OS
// releases it when its process exits. A PID file could not detect that: PIDs are reused, and a zombie keeps its PID.

import { existsSync } from 'node:fs';
import { loadSqlite } from './sqlite.ts';

const SQLITE_BUSY = 5;

type ReleaseLock = () => void;

/** Opens `file`, runs `sql` and leaves the connection open. Returns undefined on SQLITE_BUSY. */
function tryOpenAndExecute(file: string, sql: string, timeoutMs: number): ReleaseLock | undefined {
  const database = new (loadSqlite())(file, { timeout: timeoutMs });
  try {
    database.exec(sql);
    return () => database.close();
  } catch (error) {
    database.close();
    if ((error as { errcode?: number }).errcode === SQLITE_BUSY) return undefined;
    throw error;
  }
}

/** Returns a function that releases the lock, or undefined if it is still held elsewhere after `timeoutMs`. */
export const tryAcquireFileLock = (file: string, timeoutMs = 0): ReleaseLock | undefined =>
  tryOpenAndExecute(file, 'PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE', timeoutMs);

/** Like `tryAcquireFileLock`, for a lock that any number of holders share and that only excludes that function's. */
export const tryAcquireSharedFileLock = (file: string): ReleaseLock | undefined =>
  tryOpenAndExecute(file, 'BEGIN; SELECT count(*) FROM sqlite_schema', 0);

export function isFileLocked(file: string): boolean {
  if (!existsSync(file)) return false;
  const closeConnection = tryOpenAndExecute(file, 'PRAGMA schema_version', 0);
  closeConnection?.();
  return !closeConnection;
}
