// The tables of remote swarms, and the queries about a project's workers. queue.ts has those about attempts.
import { setTimeout as delay } from 'node:timers/promises';
import manifest from '../../../package.json' with { type: 'json' };
import { getProjectId, requireDatabaseUrl } from '../../config/database.ts';
import type { Project } from '../../config/project.ts';
import { PostgresDatabase, type PostgresSchema } from '../../db/postgres.ts';
import { isTransientDatabaseError } from '../../db/postgres-errors.ts';
import { truncateLine } from '../../util/text.ts';
import type { RemoteWorker } from '../state/task.ts';

/** A worker whose last heartbeat is older is offline, and its attempts are lost. */
export const WORKER_TIMEOUT_SECONDS = 15;
const RETRY_DELAY_MS = 500;
/** A lead and its workers must have the same one. */
export const VERSION: string = manifest.version;

// JSON is stored as text, because jsonb rejects the NUL characters that a tool's output can contain.
const SWARM_SCHEMA: PostgresSchema = {
  name: 'swarm',
  migrations: [
    `CREATE TABLE roundhouse.swarm_workers (
       id uuid PRIMARY KEY, project_id text NOT NULL, name text NOT NULL, version text NOT NULL, model text NOT NULL,
       slot_count integer NOT NULL, heartbeat_at timestamptz NOT NULL
     );
     CREATE TABLE roundhouse.swarm_tasks (key text PRIMARY KEY, queue_name text NOT NULL, used_at timestamptz NOT NULL);
     CREATE TABLE roundhouse.swarm_bundles (
       task_key text REFERENCES roundhouse.swarm_tasks ON DELETE CASCADE, commit_id text, content bytea NOT NULL,
       PRIMARY KEY (task_key, commit_id)
     );
     ALTER TABLE roundhouse.swarm_bundles ALTER content SET STORAGE EXTERNAL;
     CREATE TABLE roundhouse.swarm_attempts (
       id uuid PRIMARY KEY, task_key text NOT NULL REFERENCES roundhouse.swarm_tasks ON DELETE CASCADE,
       state text NOT NULL CHECK (state IN ('queued', 'running', 'cancelling', 'finished', 'lost')),
       job text NOT NULL, permission_mode text NOT NULL,
       cap_usd double precision NOT NULL CHECK (cap_usd >= 0 AND cap_usd < 'Infinity'),
       worker_id uuid, worker_name text
     );
     CREATE INDEX ON roundhouse.swarm_attempts (task_key);
     CREATE INDEX ON roundhouse.swarm_attempts (worker_id) WHERE state IN ('running', 'cancelling');
     CREATE TABLE roundhouse.swarm_messages (
       attempt_id uuid REFERENCES roundhouse.swarm_attempts ON DELETE CASCADE, sequence integer, body text NOT NULL,
       is_request boolean NOT NULL, response text, PRIMARY KEY (attempt_id, sequence)
     );
     CREATE INDEX ON roundhouse.swarm_messages (attempt_id) WHERE is_request;`,
  ],
};

export interface ProjectDatabase {
  database: PostgresDatabase;
  projectId: string;
}

/** Makes no connection yet. The caller closes `database`. */
export async function openProjectDatabase(project: Project): Promise<ProjectDatabase> {
  const url = requireDatabaseUrl();
  return { projectId: await getProjectId(project), database: new PostgresDatabase(url, SWARM_SCHEMA) };
}

/** Repeats `operation`, which must be idempotent, for as long as the server is unreachable and `signal` has not aborted. */
export async function retryWhileUnreachable<Result>(
  operation: () => Promise<Result>,
  signal: AbortSignal,
): Promise<Result> {
  for (;;) {
    try {
      return await operation();
    } catch (error) {
      if (!isTransientDatabaseError(error)) throw error;
      await delay(RETRY_DELAY_MS, undefined, { signal });
    }
  }
}

export type WorkerRegistration = Pick<RemoteWorker, 'id' | 'name' | 'model' | 'slotCount'>;

export async function recordHeartbeat(
  { database, projectId }: ProjectDatabase,
  { id, name, model, slotCount }: WorkerRegistration,
): Promise<void> {
  await database.query(
    `INSERT INTO roundhouse.swarm_workers VALUES ($1, $2, $3, $4, $5, $6, now())
     ON CONFLICT (id) DO UPDATE SET heartbeat_at = now()`,
    [id, projectId, name, VERSION, model, slotCount],
  );
}

/** Also deletes the rows that workers left behind when they were killed. */
export async function unregisterWorker({ database }: ProjectDatabase, workerId: string): Promise<void> {
  const sql = "DELETE FROM roundhouse.swarm_workers WHERE id = $1 OR heartbeat_at < now() - interval '1 day'";
  await database.query(sql, [workerId]);
}

export async function listOnlineWorkers({ database, projectId }: ProjectDatabase): Promise<RemoteWorker[]> {
  const { rows } = await database.query<RemoteWorker>(
    `SELECT id, name, version, version = $2 AS "isCompatible", model, slot_count AS "slotCount",
       (SELECT least(count(*)::integer, slot_count) FROM roundhouse.swarm_attempts
        WHERE worker_id = worker.id AND state IN ('running', 'cancelling')) AS "busySlotCount"
     FROM roundhouse.swarm_workers AS worker
     WHERE project_id = $1 AND heartbeat_at > now() - make_interval(secs => $3) ORDER BY name, id`,
    [projectId, VERSION, WORKER_TIMEOUT_SECONDS],
  );
  return rows;
}

/** Returns why no subtask of the project can start, or undefined if a worker of this version is online. */
export async function findWaitingReason(projectDatabase: ProjectDatabase): Promise<string | undefined> {
  const workers = await listOnlineWorkers(projectDatabase);
  if (workers.some(({ isCompatible }) => isCompatible)) return undefined;
  if (workers.length === 0) {
    return `No worker is online for the project ${projectDatabase.projectId}. Waiting until "roundhouse worker" is started in a clone.`;
  }
  const versions = truncateLine([...new Set(workers.map((worker) => worker.version))].join(', '), 100);
  return `No worker of version ${VERSION} is online, only of version ${versions}. Waiting for a worker of the same version.`;
}

/** Runs `operation` on a connection of its own. */
export async function withProjectDatabase<Result>(
  project: Project,
  operation: (projectDatabase: ProjectDatabase) => Promise<Result>,
): Promise<Result> {
  const projectDatabase = await openProjectDatabase(project);
  return operation(projectDatabase).finally(() => projectDatabase.database.close());
}
