// Creates and upgrades tables in the `roundhouse` schema, so that every role of the team can use them.

import { createNewerFormatError } from '../util/errors.ts';

export interface Queryable {
  query<Row = Record<string, unknown>>(
    sql: string,
    values?: unknown[],
  ): Promise<{ rows: Row[]; rowCount: number | null }>;
}

/** A separately versioned group of tables. */
export interface PostgresSchema {
  name: string;
  /** `migrations[i]` upgrades version `i` to `i + 1`. */
  migrations: readonly string[];
}

/**
 * Runs on each new connection. A member of the role that owns the schema (or, before that exists, the database) acts as
 * that role, which then owns every table, whoever creates it. `session_user` remains the login role.
 */
export const ASSUME_OWNER_ROLE_SQL = `
  SELECT set_config('role', pg_get_userbyid(owner), false)
  FROM (
    SELECT coalesce((SELECT nspowner FROM pg_namespace WHERE nspname = 'roundhouse'), datdba) AS owner
    FROM pg_database WHERE datname = current_database()
  ) AS database
  WHERE pg_has_role(owner, 'USAGE')`;

/** Also shares the tables with the roles that have CREATE on the database, for a team without a common owner role. */
const PREPARE_SCHEMA_SQL = `
  DO $$
  DECLARE writer text;
  BEGIN
    IF to_regnamespace('roundhouse') IS NULL THEN CREATE SCHEMA roundhouse; END IF;
    FOR writer IN
      SELECT grantee::regrole::text FROM pg_database, aclexplode(datacl)
      WHERE datname = current_database() AND privilege_type = 'CREATE' AND grantee <> 0
    LOOP
      EXECUTE format('GRANT ALL ON SCHEMA roundhouse TO %s', writer);
      EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA roundhouse GRANT ALL ON TABLES TO %s', writer);
      EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA roundhouse GRANT ALL ON SEQUENCES TO %s', writer);
    END LOOP;
  END $$;
  CREATE TABLE IF NOT EXISTS roundhouse.schema_versions (name text PRIMARY KEY, version integer NOT NULL)`;

/** Raises `insufficient_privilege` unless the role can create the tables. */
export const ASSERT_PRIVILEGES_SQL = `
  DO $$ BEGIN
    IF NOT coalesce(
      has_schema_privilege(to_regnamespace('roundhouse'), 'CREATE'),
      has_database_privilege(current_database(), 'CREATE')
    ) THEN
      RAISE insufficient_privilege USING MESSAGE = 'it cannot create tables in the schema roundhouse';
    END IF;
  END $$`;

/** Must run in a transaction. An advisory lock serializes the machines that find the schema out of date. */
export async function migrateSchema(transaction: Queryable, schema: PostgresSchema, label: string): Promise<void> {
  const { name, migrations } = schema;
  async function listPendingMigrations(): Promise<readonly string[]> {
    const version = await readSchemaVersion(transaction, name);
    if (version > migrations.length)
      throw createNewerFormatError(`The ${name} schema of the team database at ${label}`);
    return migrations.slice(version);
  }
  if ((await listPendingMigrations()).length === 0) return;
  await transaction.query("SELECT pg_advisory_xact_lock(hashtext('roundhouse.schema_versions'))");
  const pendingMigrations = await listPendingMigrations();
  if (pendingMigrations.length === 0) return;
  for (const sql of [PREPARE_SCHEMA_SQL, ...pendingMigrations]) await transaction.query(sql);
  await transaction.query(
    'INSERT INTO roundhouse.schema_versions VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2',
    [name, migrations.length],
  );
}

async function readSchemaVersion(transaction: Queryable, name: string): Promise<number> {
  // A catalog query sees a table that was created during the wait for the lock. `to_regclass` uses a stale cache.
  const tables = await transaction.query(
    "SELECT FROM pg_tables WHERE schemaname = 'roundhouse' AND tablename = 'schema_versions'",
  );
  if (tables.rowCount === 0) return 0;
  const sql = 'SELECT version FROM roundhouse.schema_versions WHERE name = $1';
  return (await transaction.query<{ version: number }>(sql, [name])).rows[0]?.version ?? 0;
}
