// The shared log of one project's team namespaces, in PostgreSQL.
//
// A reader's cursor is a transaction snapshot, and it reads the rows that were not visible in it. A sequence number
// would skip the row of a transaction that commits after one with a higher number.

import { hash } from 'node:crypto';
import type { PostgresSchema, Queryable } from '../../db/postgres.ts';
import { MAX_ENTRY_BYTES } from '../entry.ts';
import type { TeamChange } from '../outbox.ts';

export const LOG_CHANNEL = 'roundhouse_memory';
/** JSON escapes a byte in at most six characters. */
export const MAX_PAYLOAD_BYTES = 7 * MAX_ENTRY_BYTES.value;
/** With the random suffix, a change id is a Unix time in milliseconds before the year 5138. */
export const CHANGE_ID_PATTERN = /^0[0-9]{14}-[0-9a-f]{16}$/;
const PAGE_SIZE = 2000;

// The insert trigger's limit on change ids advances with the clock, so every stored id has a valid successor.
export const LOG_SCHEMA: PostgresSchema = {
  name: 'memory',
  migrations: [
    `CREATE TABLE roundhouse.memory_instance (id uuid PRIMARY KEY);
    INSERT INTO roundhouse.memory_instance VALUES (gen_random_uuid());

    CREATE TABLE roundhouse.memory_log (
      project_id text NOT NULL,
      change_id text COLLATE "C" NOT NULL CHECK (change_id ~ '${CHANGE_ID_PATTERN.source}'),
      address_hash text NOT NULL CHECK (length(address_hash) = 32),
      action text NOT NULL CHECK (action IN ('put', 'delete', 'purge')),
      erases_before text COLLATE "C" CHECK (erases_before < change_id AND length(erases_before) = 32),
      payload text CHECK (octet_length(payload) <= ${MAX_PAYLOAD_BYTES}),
      author text NOT NULL,
      logged_at timestamptz NOT NULL,
      transaction_id xid8 NOT NULL,
      PRIMARY KEY (project_id, change_id),
      CHECK ((action = 'purge') = (erases_before IS NOT NULL))
    );
    CREATE INDEX ON roundhouse.memory_log (project_id, transaction_id, change_id);
    CREATE INDEX ON roundhouse.memory_log (address_hash) WHERE payload IS NOT NULL;
    CREATE INDEX ON roundhouse.memory_log (address_hash) WHERE erases_before IS NOT NULL;

    CREATE FUNCTION roundhouse.stamp_memory_change() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog AS $$
    BEGIN
      IF left(NEW.change_id, 15)::bigint > extract(epoch FROM clock_timestamp() + interval '1000 years') * 1000 THEN
        RAISE 'The time in change_id % is over 1000 years ahead', NEW.change_id;
      END IF;
      NEW.author := session_user;
      NEW.logged_at := now();
      NEW.transaction_id := pg_current_xact_id();
      PERFORM pg_notify('${LOG_CHANNEL}', NEW.project_id);
      RETURN NEW;
    END $$;
    CREATE TRIGGER stamp_change BEFORE INSERT ON roundhouse.memory_log
      FOR EACH ROW EXECUTE FUNCTION roundhouse.stamp_memory_change();

    CREATE FUNCTION roundhouse.check_memory_update() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog AS $$
    BEGIN
      OLD.payload := NULL;
      IF TG_OP = 'UPDATE' AND NEW IS NOT DISTINCT FROM OLD THEN RETURN NEW; END IF;
      RAISE 'roundhouse.memory_log is append-only, except that payload can be set to NULL';
    END $$;
    CREATE TRIGGER check_update BEFORE UPDATE OR DELETE ON roundhouse.memory_log
      FOR EACH ROW EXECUTE FUNCTION roundhouse.check_memory_update();`,
  ],
};

export interface LogState {
  instanceId: string;
  /** Identifies the instance and the project. A replaced database has another id, and a restored one has the same. */
  logId: string;
  /** Changes whenever the log can have lost rows: a restart or failover of the server, or a restore of the table. */
  epoch: string;
  snapshot: string;
  role: string;
}

export interface OutgoingChange extends TeamChange {
  payload: string | null;
}

export interface LoggedChange extends TeamChange {
  author: string;
  transactionId: string;
  payloadBytes: number;
}

export class TeamLog {
  readonly #database: Queryable;
  readonly #projectId: string;

  constructor(database: Queryable, projectId: string) {
    this.#database = database;
    this.#projectId = projectId;
  }

  async readState(): Promise<LogState> {
    const { rows } = await this.#database.query<Omit<LogState, 'logId'>>(
      `SELECT (SELECT min(id::text) FROM roundhouse.memory_instance) AS "instanceId",
        concat_ws('/', extract(epoch FROM pg_postmaster_start_time()),
          (SELECT oid FROM pg_database WHERE datname = current_database()),
          pg_relation_filenode('roundhouse.memory_log')) AS epoch,
        pg_current_snapshot()::text AS snapshot, session_user AS role`,
    );
    const state = rows[0] as Omit<LogState, 'logId'>;
    return { ...state, logId: hash('sha256', `${state.instanceId}\0${this.#projectId}`).slice(0, 16) };
  }

  /** Idempotent. Appends nothing if the database was replaced after `readState` returned `instanceId`. */
  async appendChanges({ instanceId }: LogState, changes: OutgoingChange[]): Promise<void> {
    const addressHashes = changes.map(({ addressHash }) => addressHash);
    await this.#database.query(
      `INSERT INTO roundhouse.memory_log (project_id, change_id, address_hash, action, erases_before, payload)
       SELECT $1, * FROM unnest($3::text[], $4::text[], $5::text[], $6::text[], $7::text[])
       WHERE EXISTS (SELECT FROM roundhouse.memory_instance WHERE id = $2) ON CONFLICT DO NOTHING`,
      [
        this.#projectId,
        instanceId,
        changes.map(({ changeId }) => changeId),
        addressHashes,
        changes.map(({ action }) => action),
        changes.map(({ erasesBefore }) => erasesBefore),
        changes.map(({ payload }) => payload),
      ],
    );
    // A separate transaction: of a purge and a concurrent put, the one that commits last then sees both.
    await this.#database.query(
      `UPDATE roundhouse.memory_log AS puts SET payload = NULL FROM roundhouse.memory_log AS purges
       WHERE purges.project_id = $1 AND purges.address_hash = ANY ($2) AND purges.erases_before > puts.change_id
         AND puts.project_id = $1 AND puts.address_hash = purges.address_hash AND puts.payload IS NOT NULL`,
      [this.#projectId, addressHashes],
    );
  }

  /** Yields pages of the changes that were committed between the two snapshots, or of all changes. */
  async *iterateChanges(fromSnapshot: string | null, toSnapshot: string): AsyncGenerator<LoggedChange[]> {
    // A restore into another server keeps the old transaction ids, so only a complete read may exceed `toSnapshot`.
    const sql = `SELECT change_id AS "changeId", address_hash AS "addressHash", erases_before AS "erasesBefore", author,
        CASE WHEN action = 'put' AND payload IS NULL THEN 'erased' ELSE action END AS action,
        transaction_id::text AS "transactionId", coalesce(octet_length(payload), 0) AS "payloadBytes"
      FROM roundhouse.memory_log
      WHERE project_id = $1 AND (transaction_id, change_id) > ($2::xid8, $3) AND ($4::pg_snapshot IS NULL OR
        NOT pg_visible_in_snapshot(transaction_id, $4) AND transaction_id < pg_snapshot_xmax($5::pg_snapshot))
      ORDER BY transaction_id, change_id LIMIT ${PAGE_SIZE}`;
    // A snapshot is "xmin:xmax:xip_list", and every transaction below xmin has ended.
    let position = { transactionId: fromSnapshot?.split(':')[0] ?? '0', changeId: '' };
    while (true) {
      const values = [this.#projectId, position.transactionId, position.changeId, fromSnapshot, toSnapshot];
      const { rows } = await this.#database.query<LoggedChange>(sql, values);
      yield rows;
      if (rows.length < PAGE_SIZE) return;
      position = rows.at(-1) as LoggedChange;
    }
  }

  /** Returns the payloads by change id. One that has been erased since it was listed is null. */
  async readPayloads(changeIds: string[]): Promise<Map<string, string | null>> {
    if (changeIds.length === 0) return new Map();
    const { rows } = await this.#database.query<{ change_id: string; payload: string | null }>(
      'SELECT change_id, payload FROM roundhouse.memory_log WHERE project_id = $1 AND change_id = ANY ($2)',
      [this.#projectId, changeIds],
    );
    return new Map(rows.map((row) => [row.change_id, row.payload]));
  }
}
