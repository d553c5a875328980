// Opens, creates and migrates SQLite databases that several processes share.

import { linkSync, statfsSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import type { DatabaseSync, StatementSync } from 'node:sqlite';
import { selectAdvice } from '../util/advice.ts';
import { createNewerFormatError, getErrorCode, RoundhouseError } from '../util/errors.ts';
import { withTemporaryFile } from '../util/files.ts';
import { createPrivateDirectory } from '../util/paths.ts';
import { createCorruptStoreError, toStorageError } from '../util/storage-errors.ts';

export const BUSY_TIMEOUT_MS = 10_000;
const PAGE_BYTES = 4096;

/** Linux `statfs` types of NFS, SMB, CIFS, SMB2, 9P, AFS, Ceph and Lustre. */
const NETWORK_FILE_SYSTEMS = [0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x1021997, 0x5346414f, 0xc36400, 0xbd00bd0];

/** Opens `file`, creating or migrating it as needed. `migrations[n]` is the SQL from schema version n to n + 1. */
export function openDatabase(file: string, migrations: string[], busyTimeoutMs = BUSY_TIMEOUT_MS): DatabaseSync {
  const Database = loadSqlite();
  let database: DatabaseSync | undefined;
  try {
    if (!checkDatabaseExists(file)) createDatabase(file, migrations);
    database = new Database(file, { timeout: busyTimeoutMs });
    const version = readSchemaVersion(database, migrations.length);
    if (version < 1) throw createCorruptStoreError(file, 'it is not a Roundhouse database');
    configureJournal(database, file);
    if (version < migrations.length) applyMigrations(database, migrations);
    return database;
  } catch (error) {
    database?.close();
    throw toStorageError(error, file);
  }
}

/** Runs `callback` in one write transaction, and rolls back if it throws. */
export function runInTransaction<Result>(database: DatabaseSync, callback: () => Result): Result {
  try {
    database.exec('BEGIN IMMEDIATE');
    try {
      const result = callback();
      database.exec('COMMIT');
      return result;
    } finally {
      if (database.isTransaction) database.exec('ROLLBACK');
    }
  } catch (error) {
    throw toStorageError(error, database.location() ?? '');
  }
}

/** Returns a memoized `database.prepare`. */
export function createStatementCache(database: DatabaseSync): (sql: string) => StatementSync {
  const statements = new Map<string, StatementSync>();
  return (sql) => {
    const statement = statements.get(sql) ?? database.prepare(sql);
    statements.set(sql, statement);
    return statement;
  };
}

/** Throws `store_too_new` if the version is above `maxVersion`. */
export function readSchemaVersion(database: DatabaseSync, maxVersion: number): number {
  const version = database.prepare('PRAGMA user_version').get()?.user_version as number;
  if (version <= maxVersion) return version;
  throw createNewerFormatError(database.location() ?? '');
}

export function loadSqlite(): typeof DatabaseSync {
  const { emitWarning } = process;
  // Suppresses the ExperimentalWarning that Node 22 prints for this module.
  process.emitWarning = () => {};
  try {
    const sqlite = process.getBuiltinModule('node:sqlite');
    if (sqlite) return sqlite.DatabaseSync;
  } finally {
    process.emitWarning = emitWarning;
  }
  throw new RoundhouseError(
    'store_unavailable',
    `SQLite is missing or disabled in Node ${process.version}, so nothing can be stored. ${selectAdvice('Use Node 22.19 or later, without --no-experimental-sqlite.', 'Update VS Code.')}`,
  );
}

/** WAL mode requires shared memory, which two machines on one network file system do not have. */
export function getJournalPragmas(directory: string, fileSystemType: number): string {
  const isNetworkPath = /^\\\\(?![?.]\\[a-z]:)/i.test(directory) || NETWORK_FILE_SYSTEMS.includes(fileSystemType);
  return isNetworkPath
    ? 'PRAGMA journal_mode = DELETE; PRAGMA synchronous = FULL'
    : 'PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000';
}

function configureJournal(database: DatabaseSync, file: string): void {
  const directory = path.dirname(file);
  database.exec(getJournalPragmas(directory, statfsSync(directory).type));
}

function applyMigrations(database: DatabaseSync, migrations: string[]): void {
  runInTransaction(database, () => {
    for (const sql of migrations.slice(readSchemaVersion(database, migrations.length))) database.exec(sql);
    database.exec(`PRAGMA user_version = ${migrations.length}`);
  });
}

/** Creates `file` atomically, so that concurrent first opens cannot collide and an empty file implies corruption. */
function createDatabase(file: string, migrations: string[]): void {
  createPrivateDirectory(path.dirname(file));
  withTemporaryFile(file, (temporaryFile) => {
    // SQLite gives its -wal and -shm files the mode of the database file.
    writeFileSync(temporaryFile, '', { mode: 0o600 });
    const database = new (loadSqlite())(temporaryFile);
    try {
      database.exec('PRAGMA journal_mode = MEMORY');
      applyMigrations(database, migrations);
      configureJournal(database, file);
    } finally {
      database.close();
    }
    try {
      linkSync(temporaryFile, file);
    } catch (error) {
      if (getErrorCode(error) !== 'EEXIST') throw error;
    }
  });
}

/**
 * Returns whether `file` exists, and throws for the kinds of corruption that SQLite would treat as an empty database.
 * It uses only `stat`, because closing a descriptor for `file` would release this process's POSIX locks on it.
 */
function checkDatabaseExists(file: string): boolean {
  const hasWal = Boolean(statSync(`${file}-wal`, { throwIfNoEntry: false })?.size);
  const size = statSync(file, { throwIfNoEntry: false })?.size;
  if (size === undefined && hasWal) {
    const message = `${file} is missing, but ${file}-wal still holds changes to it. Restore the file, or move that one aside too.`;
    throw new RoundhouseError('store_damaged', message);
  }
  if (size === undefined) return false;
  // With a WAL, SQLite rewrites a torn last page during recovery.
  if (size < PAGE_BYTES || (size % PAGE_BYTES !== 0 && !hasWal)) {
    throw createCorruptStoreError(file, 'it is truncated or overwritten');
  }
  return true;
}
