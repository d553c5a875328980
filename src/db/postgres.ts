// The team database: a connection pool, transactions and notifications. It loads `pg`, so import it lazily.

import { Pool, type PoolClient } from 'pg';
import type { RoundhouseError } from '../util/errors.ts';
import { PostgresClient } from './postgres-client.ts';
import { getSqlState, translatePostgresError } from './postgres-errors.ts';
import { type ListenHandlers, PostgresListener } from './postgres-listener.ts';
import {
  ASSERT_PRIVILEGES_SQL,
  ASSUME_OWNER_ROLE_SQL,
  migrateSchema,
  type PostgresSchema,
  type Queryable,
} from './postgres-schema.ts';
import { type PostgresTarget, parsePostgresUrl } from './postgres-url.ts';

export type { ListenHandlers, PostgresSchema, Queryable };

const DEFAULT_MAX_CONNECTIONS = 4;
const UNDEFINED_TABLE_SQL_STATE = '42P01';
const PROBE_INTERVAL_MS = 4000;
/** The isolation level overrides the server's default. The timeout releases the locks of a partitioned client. */
const BEGIN_SQL = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '15s'";

/** Every rejection that the driver or the server causes is a typed error from `postgres-errors.ts`. */
export class PostgresDatabase implements Queryable {
  /** `HOST:PORT/DATABASE`, for messages. */
  readonly label: string;
  readonly #target: PostgresTarget;
  readonly #schema?: PostgresSchema;
  readonly #maxConnections: number;
  readonly #listener: PostgresListener;
  readonly #clients = new Set<PostgresClient>();
  /** The `reject` function of each operation in progress. */
  readonly #pendingOperations = new Set<(error: RoundhouseError) => void>();
  #pool?: Pool;
  #schemaReady?: Promise<void>;
  #isProbing = false;
  #isClosed = false;

  /** Validates `url`, and does not connect until the first operation. */
  constructor(url: string, schema?: PostgresSchema, { maxConnections = DEFAULT_MAX_CONNECTIONS } = {}) {
    this.#target = parsePostgresUrl(url);
    this.label = this.#target.label;
    this.#schema = schema;
    this.#maxConnections = maxConnections;
    this.#listener = new PostgresListener(this.#target);
  }

  /** Creates or upgrades the tables once. After a failure, the next call tries again. */
  async ensureSchema(): Promise<void> {
    const schema = this.#schema;
    if (!schema) return;
    this.#schemaReady ??= this.#runTransaction((transaction) => migrateSchema(transaction, schema, this.label)).catch(
      (error) => {
        this.#schemaReady = undefined;
        throw error;
      },
    );
    await this.#schemaReady;
  }

  /** Rejects unless the role can log in and create the tables. */
  async checkAccess(): Promise<{ role: string; usesTls: boolean }> {
    await this.#withConnection((connection) => connection.query(ASSERT_PRIVILEGES_SQL));
    return { role: this.#target.user, usesTls: this.#target.tls !== false };
  }

  readonly query: Queryable['query'] = async (sql, values) => {
    await this.ensureSchema();
    return this.#withConnection((connection) => connection.query(sql, values));
  };

  /** Commits when `callback` resolves. After `database_unreachable`, the commit may or may not have happened. */
  async transaction<T>(callback: (transaction: Queryable) => Promise<T>): Promise<T> {
    await this.ensureSchema();
    return this.#runTransaction(callback);
  }

  /** Returns a function that ends the subscription. A subscription keeps the process alive; an idle pool does not. */
  listen(channel: string, handlers: ListenHandlers): () => void {
    return this.#isClosed ? () => {} : this.#listener.subscribe(channel, handlers);
  }

  /** Rejects the operations in progress, and does not wait for the server. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#listener.close();
    this.#destroyPool(this.#createClosedError());
  }

  #runTransaction<T>(callback: (transaction: Queryable) => Promise<T>): Promise<T> {
    return this.#withConnection(async (connection) => {
      await connection.query(BEGIN_SQL);
      const result = await callback(connection);
      // COMMIT alone reports no error if `callback` caught a failed statement, although it rolls back.
      await connection.query('SELECT 1; COMMIT');
      return result;
    });
  }

  async #withConnection<T>(callback: (connection: Queryable) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw this.#createClosedError();
    const { promise: interruption, reject } = Promise.withResolvers<never>();
    this.#pendingOperations.add(reject);
    const probeTimer = setInterval(() => this.#probeServer(), PROBE_INTERVAL_MS);
    try {
      return await Promise.race([this.#runOnPooledClient(callback), interruption]);
    } finally {
      clearInterval(probeTimer);
      this.#pendingOperations.delete(reject);
    }
  }

  async #runOnPooledClient<T>(callback: (connection: Queryable) => Promise<T>): Promise<T> {
    const throwTranslated = (cause: unknown): never => {
      const error = translatePostgresError(cause, this.#target);
      // The database was replaced, so the next operation creates the tables again.
      if (getSqlState(error) === UNDEFINED_TABLE_SQL_STATE) this.#schemaReady = undefined;
      throw error;
    };
    this.#pool ??= this.#createPool();
    const client: PoolClient = await this.#pool.connect().catch(throwTranslated);
    const query = (sql: string, values?: unknown[]): Promise<unknown> =>
      client.query(sql, values).catch(throwTranslated);
    try {
      const result = await callback({ query } as Queryable);
      client.release();
      return result;
    } catch (error) {
      // A client that cannot roll back has lost its connection, and is removed from the pool.
      await client.query('ROLLBACK').then(() => client.release(), client.release);
      throw error;
    }
  }

  #createPool(): Pool {
    const [target, clients] = [this.#target, this.#clients];
    class PooledClient extends PostgresClient {
      constructor() {
        super(target);
        clients.add(this);
        this.once('end', () => clients.delete(this));
      }
    }
    const pool = new Pool({
      Client: PooledClient,
      max: this.#maxConnections,
      allowExitOnIdle: true,
      onConnect: (client) => client.query(ASSUME_OWNER_ROLE_SQL),
    });
    // The pool has already removed an idle client that reports an error.
    return pool.on('error', () => {});
  }

  /**
   * Distinguishes a slow statement from a network partition, which TCP takes 15 minutes to report. If a new connection
   * gets no response and the existing ones receive nothing meanwhile, every operation in progress fails.
   */
  async #probeServer(): Promise<void> {
    if (this.#isProbing) return;
    this.#isProbing = true;
    const clients = [...this.#clients];
    const countReceivedBytes = (): number => clients.reduce((sum, client) => sum + client.receivedByteCount, 0);
    const initialByteCount = countReceivedBytes();
    const probe = new PostgresClient(this.#target);
    this.#clients.add(probe);
    try {
      await probe.connect();
    } catch (cause) {
      const error = translatePostgresError(cause, this.#target);
      if (!getSqlState(error) && countReceivedBytes() <= initialByteCount) this.#destroyPool(error);
    } finally {
      probe.destroy();
      this.#clients.delete(probe);
      this.#isProbing = false;
    }
  }

  #destroyPool(error: RoundhouseError): void {
    for (const reject of this.#pendingOperations) reject(error);
    void this.#pool?.end();
    this.#pool = undefined;
    for (const client of this.#clients) client.destroy();
  }

  #createClosedError(): RoundhouseError {
    return translatePostgresError(new Error('the connection was closed'), this.#target);
  }
}
