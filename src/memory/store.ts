// The SQLite schema of a memory database, and a connection to one.

import { statSync } from 'node:fs';
import type { DatabaseSync, SQLInputValue, StatementSync } from 'node:sqlite';
import {
  BUSY_TIMEOUT_MS,
  createStatementCache,
  openDatabase,
  readSchemaVersion,
  runInTransaction,
} from '../db/sqlite.ts';
import { getErrorCode } from '../util/errors.ts';
import { toStorageError } from '../util/storage-errors.ts';
import { MAX_NAMESPACES, MAX_WRITES_PER_NAMESPACE } from './entry-id.ts';

/** `value` columns are UTF-8 blobs, because Node truncates SQLite text at the first NUL. */
const MIGRATIONS = [
  `CREATE TABLE namespaces (
    id INTEGER PRIMARY KEY CHECK (id < ${MAX_NAMESPACES}),
    name TEXT NOT NULL UNIQUE,
    writes INTEGER NOT NULL DEFAULT 0 CHECK (writes < ${MAX_WRITES_PER_NAMESPACE}),
    entries INTEGER NOT NULL DEFAULT 0,
    length REAL NOT NULL DEFAULT 0
  );

  CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    author TEXT NOT NULL,
    storedAt INTEGER NOT NULL,
    expiresAt INTEGER,
    value BLOB NOT NULL,
    UNIQUE (namespace, key)
  );
  CREATE INDEX entries_by_expiry ON entries (expiresAt) WHERE expiresAt IS NOT NULL;

  CREATE VIRTUAL TABLE words USING fts5 (
    terms, content = '', contentless_delete = 1, tokenize = "ascii tokenchars '+#'"
  );
  CREATE VIRTUAL TABLE occurrences USING fts5vocab (words, instance);

  CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    action TEXT NOT NULL,
    changedBy TEXT NOT NULL,
    changedAt INTEGER NOT NULL,
    keptUntil INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    author TEXT NOT NULL,
    storedAt INTEGER NOT NULL,
    expiresAt INTEGER,
    value BLOB NOT NULL
  );
  CREATE INDEX history_by_expiry ON history (keptUntil);

  CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    claimedBy INTEGER,
    claimedAt INTEGER NOT NULL
  );

  CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    model INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    scale REAL NOT NULL,
    data BLOB NOT NULL
  );
  CREATE INDEX vectors_by_entry ON vectors (model, entry);`,

  // `operation` is the bulk operation that wrote a version, and `changeOperation` the one that replaced it.
  // `previous` is the history row of the version that it replaced: NULL if there was none, and 0 if that was identical.
  // outbox.ts describes `team_changes` and `team_targets`, and sync/replica.ts `team_logs`.
  `ALTER TABLE entries ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE entries ADD COLUMN sources TEXT;
  ALTER TABLE entries ADD COLUMN operation INTEGER;
  ALTER TABLE entries ADD COLUMN previous INTEGER DEFAULT 0;
  CREATE INDEX entries_by_pin ON entries (storedAt) WHERE pinned;
  CREATE INDEX entries_by_operation ON entries (operation) WHERE operation IS NOT NULL;

  ALTER TABLE history ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE history ADD COLUMN sources TEXT;
  ALTER TABLE history ADD COLUMN operation INTEGER;
  ALTER TABLE history ADD COLUMN previous INTEGER DEFAULT 0;
  ALTER TABLE history ADD COLUMN changeOperation INTEGER;
  CREATE INDEX history_by_operation ON history (changeOperation) WHERE changeOperation IS NOT NULL;

  CREATE TABLE citations (entry INTEGER NOT NULL, path TEXT NOT NULL, PRIMARY KEY (entry, path)) WITHOUT ROWID;
  CREATE INDEX citations_by_path ON citations (path);

  CREATE TABLE operations (
    id INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    projectRoot TEXT NOT NULL,
    description TEXT NOT NULL,
    startedAt INTEGER NOT NULL,
    entries INTEGER NOT NULL
  );
  CREATE INDEX operations_unfinished ON operations (state) WHERE state != 'committed';

  CREATE TABLE write_days (day INTEGER PRIMARY KEY);

  ALTER TABLE entries ADD COLUMN changeId TEXT;
  ALTER TABLE history ADD COLUMN changeId TEXT;
  CREATE INDEX entries_by_change ON entries (changeId) WHERE changeId IS NOT NULL;
  CREATE INDEX history_by_change ON history (changeId) WHERE changeId IS NOT NULL;

  CREATE TABLE team_changes (
    id INTEGER PRIMARY KEY,
    logId TEXT NOT NULL,
    changeId TEXT NOT NULL,
    addressHash TEXT NOT NULL,
    action TEXT NOT NULL,
    state TEXT NOT NULL,
    isLocal INTEGER NOT NULL DEFAULT 0,
    erasesBefore TEXT,
    namespace TEXT,
    author TEXT,
    operation INTEGER,
    payload TEXT,
    UNIQUE (logId, changeId)
  );
  CREATE INDEX team_changes_by_address ON team_changes (addressHash, changeId);
  CREATE INDEX team_changes_by_operation ON team_changes (operation) WHERE operation IS NOT NULL;
  CREATE INDEX team_changes_pending ON team_changes (logId) WHERE state = 'pending';
  CREATE INDEX team_purges ON team_changes (addressHash) WHERE action = 'purge';

  CREATE TABLE team_targets (target TEXT PRIMARY KEY, logId TEXT NOT NULL, useOrder INTEGER NOT NULL);

  CREATE TABLE team_logs (
    logId TEXT PRIMARY KEY,
    epoch TEXT NOT NULL,
    generation INTEGER NOT NULL DEFAULT 0,
    snapshot TEXT,
    purgeCount INTEGER NOT NULL DEFAULT 0
  );`,
];

const LOCK_POLL_INTERVAL_MS = 2;
/** A bulk change holds the write lock for about this long, and then releases it for several poll intervals. */
const CHUNK_DURATION_MS = 150;
const CHUNK_PAUSE_MS = 15;

const sleepSync = (durationMs: number): unknown =>
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);

const getInode = (file: string): bigint | undefined => statSync(file, { bigint: true, throwIfNoEntry: false })?.ino;

/** A connection to one memory database. Its errors name the file and the remediation. */
export class MemoryStore {
  readonly file: string;
  /** Identifies the team database that this process is configured with, if any. */
  teamTarget?: string;
  readonly #database: DatabaseSync;
  readonly #inode: bigint | undefined;
  readonly #prepareStatement: (sql: string) => StatementSync;

  constructor(file: string) {
    this.file = file;
    this.#database = openDatabase(file, MIGRATIONS);
    // Every commit is on disk before it returns. On macOS, that takes `fullfsync`.
    this.#database.exec('PRAGMA synchronous = FULL; PRAGMA fullfsync = ON');
    this.#prepareStatement = createStatementCache(this.#database);
    this.#inode = getInode(file);
  }

  /** Whether the file was deleted or replaced, in which case writes through this connection would be lost. */
  get isUnlinked(): boolean {
    return getInode(this.file) !== this.#inode;
  }

  /** Changes after every write, by this or another process. */
  get revision(): string {
    return this.queryRow<{ revision: string }>(
      "SELECT data_version || '.' || total_changes() AS revision FROM pragma_data_version",
    )?.revision as string;
  }

  queryRow<Row>(sql: string, ...parameters: SQLInputValue[]): Row | undefined {
    return this.#runStatement(sql, (statement) => statement.get(...parameters));
  }

  queryRows<Row>(sql: string, ...parameters: SQLInputValue[]): Row[] {
    return this.#runStatement(sql, (statement) => statement.all(...parameters));
  }

  /** Yields the rows of one snapshot, without holding them all in memory. */
  *iterateRows<Row>(sql: string, ...parameters: SQLInputValue[]): Generator<Row> {
    try {
      const statement = this.#database.prepare(sql);
      yield* statement.iterate(...parameters) as Iterable<Row>;
      // Node 22 finalizes a statement when it is garbage-collected, even during its iteration.
      void statement.sourceSQL;
    } catch (error) {
      throw toStorageError(error, this.file);
    }
  }

  /** Returns the column `n` of `sql`. One JSON array is many times faster to transfer than one row per number. */
  queryNumbers(sql: string, ...parameters: SQLInputValue[]): number[] {
    const row = this.queryRow<{ list: string }>(`SELECT json_group_array(n) AS list FROM (${sql})`, ...parameters);
    return JSON.parse(row?.list ?? '');
  }

  execute(sql: string, ...parameters: SQLInputValue[]): void {
    this.#runStatement(sql, (statement) => statement.run(...parameters));
  }

  /** Every read in `callback` sees the same snapshot, regardless of concurrent writes. */
  runReadTransaction<Result>(callback: () => Result): Result {
    this.execute('BEGIN');
    try {
      return callback();
    } finally {
      if (this.#database.isTransaction) this.execute('ROLLBACK');
    }
  }

  /** Polls for the lock, because SQLite's own backoff grows to 100 ms and would miss the pauses of a bulk change. */
  runWriteTransaction<Result>(callback: () => Result): Result {
    const deadline = performance.now() + BUSY_TIMEOUT_MS;
    for (let hasLock = false; ; sleepSync(LOCK_POLL_INTERVAL_MS)) {
      try {
        return this.runNonBlockingWriteTransaction(() => {
          hasLock = true;
          return callback();
        });
      } catch (error) {
        if (hasLock || getErrorCode(error) !== 'store_locked' || performance.now() > deadline) throw error;
      }
    }
  }

  /** Throws `store_locked` at once if another process is writing, so that maintenance never delays a response. */
  runNonBlockingWriteTransaction<Result>(callback: () => Result): Result {
    const restoreTimeout = (): void => this.#database.exec(`PRAGMA busy_timeout = ${BUSY_TIMEOUT_MS}`);
    this.#database.exec('PRAGMA busy_timeout = 0');
    try {
      return runInTransaction(this.#database, () => {
        // Without a write-ahead log, the commit waits for readers.
        restoreTimeout();
        // Throws if a newer Roundhouse has migrated the file since this connection was opened.
        readSchemaVersion(this.#database, MIGRATIONS.length);
        return callback();
      });
    } catch (error) {
      restoreTimeout();
      throw error;
    }
  }

  /** Calls `runStep` until it returns false, in short write transactions between which other processes can write. */
  runChunkedWrite(runStep: () => boolean): void {
    const runChunk = (): boolean => {
      const deadline = performance.now() + CHUNK_DURATION_MS;
      while (runStep()) if (performance.now() > deadline) return true;
      return false;
    };
    while (this.runWriteTransaction(runChunk)) sleepSync(CHUNK_PAUSE_MS);
  }

  close(): void {
    this.#database.close();
  }

  #runStatement<Result>(sql: string, callback: (statement: StatementSync) => unknown): Result {
    try {
      return callback(this.#prepareStatement(sql)) as Result;
    } catch (error) {
      throw toStorageError(error, this.file);
    }
  }
}
