// The attempts of remote swarms in PostgreSQL. pg-boss orders the jobs and gives each to one worker. A job is only the
// id of an attempt, whose row fences every later write: a worker's messages are stored only while it holds the attempt.
//
// queued ─▶ running ─▶ (cancelling) ─▶ finished, by the worker's result, or lost, by the lead
import { hash } from 'node:crypto';
import { type Db, PgBoss } from 'pg-boss';
import type { PermissionMode } from '../../config/settings.ts';
import type { PostgresDatabase, Queryable } from '../../db/postgres.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import type { SwarmTask } from '../state/task.ts';
import { type ProjectDatabase, VERSION, WORKER_TIMEOUT_SECONDS, type WorkerRegistration } from './database.ts';

/** How long the rows of a task outlive a lead that never returns. */
const RETENTION_DAYS = 7;
/** The number of messages that one read returns for each attempt. */
export const MESSAGE_BATCH_SIZE = 500;
const CLAIM_BACKOFF_STEP_MS = 25;
const MAX_CLAIM_BACKOFF_MS = 500;
const IS_HELD_SQL = "state IN ('running', 'cancelling')";
const NOTIFY_WORKER_SQL = "pg_notify('roundhouse/' || worker_id, '')";

export interface NewAttempt {
  id: string;
  taskKey: string;
  job: string;
  permissionMode: PermissionMode;
  capUsd: number;
  /** Higher priorities are claimed first. */
  priority: number;
}

export interface StoredMessage {
  /** Starts at 1 in each attempt. */
  sequence: number;
  body: string;
}

/** An attempt as its lead sees it. */
export interface AttemptProgress {
  id: string;
  state: 'queued' | 'running' | 'cancelling' | 'finished' | 'lost';
  workerName: string | null;
  messages: StoredMessage[];
}

/** An attempt as the worker that holds it sees it. */
export interface HeldAttempt {
  id: string;
  taskKey: string;
  isCancelled: boolean;
  permissionMode: string;
  capUsd: number;
  /** Null for an attempt that the worker already knows. */
  job: string | null;
  responses: StoredMessage[];
}

/** A task's id alone is too short to be unique among all of a team's machines. */
export const getTaskKey = ({ id, createdAt }: SwarmTask): string => `${id}-${createdAt}`;

const toBossDatabase = (queryable: Queryable): Db => ({ executeSql: (sql, values) => queryable.query(sql, values) });

export class AttemptQueue {
  /** Only workers of the same project and version share a queue. */
  readonly #name: string;
  readonly #database: PostgresDatabase;
  readonly #boss: PgBoss;
  #claimBackoffMs = 0;
  #lastClaimAt = 0;

  constructor({ database, projectId }: ProjectDatabase) {
    this.#name = `swarm-${hash('sha256', JSON.stringify([projectId, VERSION])).slice(0, 32)}`;
    this.#database = database;
    // A job is deleted when it is claimed, so pg-boss has nothing to supervise.
    this.#boss = new PgBoss({
      db: toBossDatabase(database),
      schema: 'roundhouse',
      createSchema: false,
      supervise: false,
      schedule: false,
      registerInstance: false,
    });
    this.#boss.on('error', (error) => log.debug('pg-boss reported an error', { reason: getErrorMessage(error) }));
  }

  /** Creates the tables and the queue on first use, and deletes expired tasks. */
  async start(): Promise<void> {
    await this.#boss.start();
    await this.#boss.createQueue(this.#name, { retryLimit: 0 });
    const { rows } = await this.#database.query<{ key: string }>(
      'SELECT key FROM roundhouse.swarm_tasks WHERE used_at < now() - make_interval(days => $1)',
      [RETENTION_DAYS],
    );
    for (const { key } of rows) await this.deleteTask(key);
  }

  /** Also closes the database, which ends any query in progress. */
  async close(): Promise<void> {
    await Promise.all([this.#boss.stop({ graceful: false }), this.#database.close()]);
  }

  /** Calls `onChange` whenever `subject` may have changed. It is a task's key or a worker's id. */
  subscribe(subject: string, onChange: () => void): void {
    this.#database.listen(`roundhouse/${subject}`, { onNotification: onChange, onConnect: onChange });
  }

  /** Calls `onJob` when a job may be queued. Every job notifies every worker, so one whose claims are empty backs off. */
  subscribeToJobs(onJob: () => void): void {
    let backoffTimer: NodeJS.Timeout | undefined;
    const notifyWorker = (): void => {
      clearTimeout(backoffTimer);
      const remainingMs = this.#lastClaimAt + this.#claimBackoffMs - performance.now();
      if (remainingMs > 0) backoffTimer = setTimeout(notifyWorker, remainingMs).unref();
      else onJob();
    };
    this.subscribe(this.#name, notifyWorker);
  }

  /** Creates the row that the task's attempts and bundles belong to, or postpones its expiry. */
  async saveTask(taskKey: string): Promise<void> {
    await this.#database.query(
      'INSERT INTO roundhouse.swarm_tasks VALUES ($1, $2, now()) ON CONFLICT (key) DO UPDATE SET used_at = now()',
      [taskKey, this.#name],
    );
  }

  /** Deletes the task's jobs, attempts, messages and bundles. The workers that hold its attempts stop them. */
  async deleteTask(taskKey: string): Promise<void> {
    const { rows } = await this.#database.query<{ id: string; state: string; queueName: string }>(
      `WITH task AS (DELETE FROM roundhouse.swarm_tasks WHERE key = $1 RETURNING queue_name)
       SELECT id, state, queue_name AS "queueName", CASE WHEN ${IS_HELD_SQL} THEN ${NOTIFY_WORKER_SQL} END
       FROM task, roundhouse.swarm_attempts WHERE task_key = $1 AND (state != 'finished' OR worker_id IS NULL)`,
      [taskKey],
    );
    const jobIds = rows.map(({ id }) => id);
    if (rows[0]) await this.#boss.deleteJob(rows[0].queueName, jobIds);
  }

  /** Does nothing if the task has been deleted. */
  async saveBundle(taskKey: string, commit: string, content: Buffer): Promise<void> {
    await this.#database.query(
      `INSERT INTO roundhouse.swarm_bundles SELECT key, $2, $3 FROM roundhouse.swarm_tasks WHERE key = $1
       FOR KEY SHARE ON CONFLICT DO NOTHING`,
      [taskKey, commit, content],
    );
  }

  /** Returns undefined if there is no such bundle of at most `maxBytes`. */
  async readBundle(taskKey: string, commit: string, maxBytes: number): Promise<Buffer | undefined> {
    const { rows } = await this.#database.query<{ content: Buffer }>(
      'SELECT content FROM roundhouse.swarm_bundles WHERE task_key = $1 AND commit_id = $2 AND length(content) <= $3',
      [taskKey, commit, maxBytes],
    );
    return rows[0]?.content;
  }

  // The lead's operations. Each is idempotent, because a connection can fail after the server has committed.

  async enqueueAttempt({ id, taskKey, job, permissionMode, capUsd, priority }: NewAttempt): Promise<void> {
    await this.#database.transaction(async (transaction) => {
      const { rowCount } = await transaction.query(
        `WITH attempt AS (
           INSERT INTO roundhouse.swarm_attempts VALUES ($1, $2, 'queued', $3, $4, $5) ON CONFLICT DO NOTHING RETURNING id
         ) SELECT pg_notify('roundhouse/' || $6, '') FROM attempt`,
        [id, taskKey, job, permissionMode, capUsd, this.#name],
      );
      if (rowCount) await this.#boss.send(this.#name, {}, { id, priority, db: toBossDatabase(transaction) });
    });
  }

  /** Returns each of `attempts` that exists, with the messages after its `messageCount`. */
  async readProgress(attempts: { id: string; messageCount: number }[]): Promise<AttemptProgress[]> {
    const { rows } = await this.#database.query<AttemptProgress>(
      `SELECT id, state, worker_name AS "workerName", coalesce((
         SELECT json_agg(message ORDER BY sequence) FROM (
           SELECT sequence, body FROM roundhouse.swarm_messages
           WHERE attempt_id = id AND sequence > message_count ORDER BY sequence LIMIT $3
         ) AS message), '[]') AS messages
       FROM unnest($1::uuid[], $2::integer[]) AS known (id, message_count) JOIN roundhouse.swarm_attempts USING (id)`,
      [attempts.map(({ id }) => id), attempts.map(({ messageCount }) => messageCount), MESSAGE_BATCH_SIZE],
    );
    return rows;
  }

  /** Lists the requests among the first `messageCount` messages that have no response. */
  async listOpenRequests(attemptId: string, messageCount: number): Promise<StoredMessage[]> {
    const { rows } = await this.#database.query<StoredMessage>(
      `SELECT sequence, body FROM roundhouse.swarm_messages
       WHERE attempt_id = $1 AND sequence <= $2 AND is_request AND response IS NULL ORDER BY sequence`,
      [attemptId, messageCount],
    );
    return rows;
  }

  async saveResponse(attemptId: string, sequence: number, response: string): Promise<void> {
    await this.#database.query(
      `WITH answered AS (UPDATE roundhouse.swarm_messages SET response = $3 WHERE attempt_id = $1 AND sequence = $2)
       SELECT ${NOTIFY_WORKER_SQL} FROM roundhouse.swarm_attempts WHERE id = $1`,
      [attemptId, sequence, response],
    );
  }

  /** A queued attempt is finished at once. A running one is finished by its worker. */
  async cancelAttempts(attemptIds: string[]): Promise<void> {
    await this.#database.query(
      `UPDATE roundhouse.swarm_attempts SET state = CASE state WHEN 'queued' THEN 'finished' ELSE 'cancelling' END
       WHERE id = ANY ($1) AND state IN ('queued', 'running')
       RETURNING CASE WHEN worker_id IS NOT NULL THEN ${NOTIFY_WORKER_SQL} END`,
      [attemptIds],
    );
  }

  /** Sets the cap of those of `attemptIds` that no worker has claimed to zero, and returns their ids. */
  async revokeQueuedCaps(attemptIds: string[]): Promise<string[]> {
    const { rows } = await this.#database.query<{ id: string }>(
      "UPDATE roundhouse.swarm_attempts SET cap_usd = 0 WHERE id = ANY ($1) AND state = 'queued' RETURNING id",
      [attemptIds],
    );
    return rows.map(({ id }) => id);
  }

  async setPermissionMode(taskKey: string, mode: PermissionMode): Promise<void> {
    await this.#database.query(
      `UPDATE roundhouse.swarm_attempts SET permission_mode = $2 WHERE task_key = $1 AND permission_mode != $2
       RETURNING CASE WHEN ${IS_HELD_SQL} THEN ${NOTIFY_WORKER_SQL} END`,
      [taskKey, mode],
    );
  }

  /** Fences the task's attempts whose workers are offline. After a restart of the server, they get time to reconnect. */
  async markLostAttempts(taskKey: string): Promise<void> {
    await this.#database.query(
      `UPDATE roundhouse.swarm_attempts SET state = 'lost'
       WHERE task_key = $1 AND ${IS_HELD_SQL} AND now() - make_interval(secs => $2) > greatest(
         pg_postmaster_start_time(), (SELECT heartbeat_at FROM roundhouse.swarm_workers WHERE id = worker_id))`,
      [taskKey, WORKER_TIMEOUT_SECONDS],
    );
  }

  // A worker's operations.

  /** Takes up to `maxCount` jobs and returns their number. `listHeldAttempts` then includes those that were still queued. */
  claimAttempts({ id, name }: WorkerRegistration, maxCount: number): Promise<number> {
    return this.#database.transaction(async (transaction) => {
      const db = toBossDatabase(transaction);
      const jobIds = (await this.#boss.fetch(this.#name, { batchSize: maxCount, db })).map((job) => job.id);
      this.#lastClaimAt = performance.now();
      this.#claimBackoffMs =
        jobIds.length > 0 ? 0 : Math.min(this.#claimBackoffMs + CLAIM_BACKOFF_STEP_MS, MAX_CLAIM_BACKOFF_MS);
      if (jobIds.length === 0) return 0;
      await transaction.query(
        `UPDATE roundhouse.swarm_attempts SET state = 'running', worker_id = $2, worker_name = $3
         WHERE id = ANY ($1) AND state = 'queued' RETURNING pg_notify('roundhouse/' || task_key, '')`,
        [jobIds, id, name],
      );
      await this.#boss.deleteJob(this.#name, jobIds, { db });
      return jobIds.length;
    });
  }

  async listHeldAttempts(workerId: string, knownAttemptIds: string[]): Promise<HeldAttempt[]> {
    const { rows } = await this.#database.query<HeldAttempt>(
      `SELECT id, task_key AS "taskKey", state = 'cancelling' AS "isCancelled", permission_mode AS "permissionMode",
         cap_usd AS "capUsd", CASE WHEN id != ALL ($2) THEN job END AS job, coalesce((
           SELECT json_agg(json_build_object('sequence', sequence, 'body', response)) FROM roundhouse.swarm_messages
           WHERE attempt_id = id AND is_request AND response IS NOT NULL), '[]') AS responses
       FROM roundhouse.swarm_attempts WHERE worker_id = $1 AND ${IS_HELD_SQL}`,
      [workerId, knownAttemptIds],
    );
    return rows;
  }

  /** Marks as lost an attempt whose result the database has rejected, so that its lead does not wait for it. */
  async abandonAttempt(attemptId: string): Promise<void> {
    const sql = `UPDATE roundhouse.swarm_attempts SET state = 'lost' WHERE id = $1 AND ${IS_HELD_SQL}`;
    await this.#database.query(sql, [attemptId]);
  }

  /** Stores nothing unless a worker still holds the attempt. `isFinal` finishes it. It is idempotent. */
  async appendMessages(
    attemptId: string,
    messages: (StoredMessage & { isRequest: boolean })[],
    isFinal: boolean,
  ): Promise<void> {
    await this.#database.query(
      `WITH attempt AS (
         UPDATE roundhouse.swarm_attempts SET state = CASE WHEN $2 THEN 'finished' ELSE state END
         WHERE id = $1 AND ${IS_HELD_SQL} RETURNING id, task_key
       ), stored AS (
         INSERT INTO roundhouse.swarm_messages
         SELECT id, message.* FROM attempt, unnest($3::integer[], $4::text[], $5::boolean[]) AS message
         ON CONFLICT DO NOTHING
       ) SELECT pg_notify('roundhouse/' || task_key, '') FROM attempt`,
      [
        attemptId,
        isFinal,
        messages.map(({ sequence }) => sequence),
        messages.map(({ body }) => body),
        messages.map(({ isRequest }) => isRequest),
      ],
    );
  }
}
