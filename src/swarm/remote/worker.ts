// The process of `roundhouse worker`: it sends heartbeats, claims the project's attempts for its free slots, and
// applies what their leads change.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import type { Project } from '../../config/project.ts';
import { Ledger } from '../../usage/ledger.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { formatQuantity } from '../../util/text.ts';
import { findTaskCheckout } from '../workspaces/git-provider.ts';
import { CoalescedTask } from './coalesced-task.ts';
import {
  openProjectDatabase,
  type ProjectDatabase,
  recordHeartbeat,
  unregisterWorker,
  type WorkerRegistration,
} from './database.ts';
import { AttemptQueue, type HeldAttempt } from './queue.ts';
import { WorkerAttempt, type WorkerConfiguration, type WorkerServices } from './worker-attempt.ts';
import { WorkerClone } from './worker-clone.ts';

const HEARTBEAT_INTERVAL_MS = 2000;
/** How long a worker that is shutting down tries to return its attempts. */
const SHUTDOWN_TIMEOUT_MS = 10_000;

/**
 * Runs attempts until `signal` aborts, then returns the unfinished ones. Rejects if the database is unusable at first,
 * or once the provider rejects the worker's key.
 */
export async function runWorker(
  project: Project,
  identity: Omit<WorkerRegistration, 'id'>,
  configuration: WorkerConfiguration,
  signal: AbortSignal,
): Promise<void> {
  const registration = { ...identity, id: randomUUID() };
  await findTaskCheckout(project, project.checkout);
  const projectDatabase = await openProjectDatabase(project);
  const queue = new AttemptQueue(projectDatabase);
  const clone = new WorkerClone(project, registration.id);
  const ledger = new Ledger();
  try {
    await Promise.all([queue.start(), clone.removeOrphanedWorktrees()]);
    await recordHeartbeat(projectDatabase, registration);
    const keyRejection = new AbortController();
    const onKeyRejected = (error: Error): void => keyRejection.abort(error);
    const worker = new Worker(projectDatabase, registration, { ...configuration, queue, clone, ledger, onKeyRejected });
    const { name, model, slotCount } = registration;
    configuration.printStatus(
      `Worker ${name} is ready for the project ${projectDatabase.projectId}, with ${formatQuantity(slotCount, 'slot')} on ${model}. Ctrl+C stops it.`,
    );
    if (!signal.aborted) await Promise.race([once(signal, 'abort'), once(keyRejection.signal, 'abort')]);
    await worker.shutDown();
    keyRejection.signal.throwIfAborted();
  } finally {
    await queue.close();
    await clone.close();
    ledger.close();
  }
}

class Worker {
  readonly #projectDatabase: ProjectDatabase;
  readonly #registration: WorkerRegistration;
  readonly #services: WorkerServices;
  /** The attempts that the database has given to this worker. One that has ended stays until the database confirms it. */
  readonly #attempts = new Map<string, WorkerAttempt>();
  readonly #activeRuns = new Set<Promise<void>>();
  /** The attempts that occupy a slot. One that is only sending its result does not. */
  readonly #busyAttempts = new Set<WorkerAttempt>();
  readonly #synchronization = new CoalescedTask(() => this.#synchronize());
  readonly #heartbeatTimer: NodeJS.Timeout;
  #isHeartbeatDue = false;
  #mayHaveJobs = true;
  #mayHaveUpdates = false;
  #state: 'running' | 'stopping' | 'stopped' = 'running';
  #lastErrorMessage: string | undefined;

  constructor(projectDatabase: ProjectDatabase, registration: WorkerRegistration, services: WorkerServices) {
    this.#projectDatabase = projectDatabase;
    this.#registration = registration;
    this.#services = services;
    const { queue } = services;
    const checkQueue = (): void => {
      this.#mayHaveJobs = true;
      if (this.#isHeartbeatDue || this.#freeSlotCount > 0) void this.#synchronization.requestRun();
    };
    queue.subscribe(registration.id, () => {
      this.#mayHaveUpdates = true;
      void this.#synchronization.requestRun();
    });
    queue.subscribeToJobs(checkQueue);
    this.#heartbeatTimer = setInterval(() => {
      this.#isHeartbeatDue = true;
      this.#mayHaveUpdates = true;
      checkQueue();
    }, HEARTBEAT_INTERVAL_MS);
  }

  async shutDown(): Promise<void> {
    this.#state = 'stopping';
    await Promise.race([this.#returnAttempts(), delay(SHUTDOWN_TIMEOUT_MS, undefined, { ref: false })]);
    this.#state = 'stopped';
    clearInterval(this.#heartbeatTimer);
    for (const attempt of this.#attempts.values()) attempt.abandon('The worker was stopped.');
    await Promise.all(this.#activeRuns);
  }

  get #freeSlotCount(): number {
    return this.#registration.slotCount - this.#busyAttempts.size;
  }

  async #returnAttempts(): Promise<void> {
    for (const attempt of this.#attempts.values()) attempt.stop('The worker was stopped.');
    // A claim that is in progress adds attempts, which are stopped as they start.
    await this.#synchronization.requestRun();
    await Promise.all(this.#activeRuns);
    this.#state = 'stopped';
    await this.#synchronization.requestRun();
    await unregisterWorker(this.#projectDatabase, this.#registration.id).catch((error) => this.#reportError(error));
  }

  async #synchronize(): Promise<void> {
    if (this.#state === 'stopped') return;
    try {
      if (this.#isHeartbeatDue) await recordHeartbeat(this.#projectDatabase, this.#registration);
      this.#isHeartbeatDue = false;
      // After a failure, the database may hold attempts for this worker whose claim it never confirmed.
      if (this.#lastErrorMessage === undefined) await this.#claimAttempts();
      if (this.#mayHaveUpdates || this.#lastErrorMessage !== undefined) await this.#updateAttempts();
      if (this.#lastErrorMessage === undefined) return;
      this.#lastErrorMessage = undefined;
      this.#services.printStatus('The database is reachable again.');
      void this.#synchronization.requestRun();
    } catch (error) {
      this.#isHeartbeatDue = true;
      this.#reportError(error);
    }
  }

  async #claimAttempts(): Promise<void> {
    const maxCount = this.#freeSlotCount;
    if (this.#state !== 'running' || !this.#mayHaveJobs || maxCount <= 0) return;
    this.#mayHaveJobs = false;
    const jobCount = await this.#services.queue.claimAttempts(this.#registration, maxCount);
    this.#mayHaveUpdates ||= jobCount > 0;
    if (jobCount < maxCount) return;
    // Some of the jobs may have been those of cancelled attempts, which take no slot.
    this.#mayHaveJobs = true;
    void this.#synchronization.requestRun();
  }

  async #updateAttempts(): Promise<void> {
    this.#mayHaveUpdates = false;
    const rows = await this.#services.queue.listHeldAttempts(this.#registration.id, [...this.#attempts.keys()]);
    for (const [id, attempt] of this.#attempts) {
      if (rows.some((row) => row.id === id)) continue;
      attempt.abandon('The lead has withdrawn this attempt.');
      this.#attempts.delete(id);
    }
    for (const row of rows) {
      const attempt = this.#attempts.get(row.id);
      if (attempt?.hasEnded) await this.#services.queue.abandonAttempt(row.id);
      else if (attempt) attempt.update(row);
      else if (row.job !== null && this.#state !== 'stopped') this.#startAttempt(row, row.job);
    }
  }

  #startAttempt(row: HeldAttempt, job: string): void {
    const attempt = new WorkerAttempt(row, this.#services);
    this.#attempts.set(row.id, attempt);
    attempt.update(row);
    if (this.#state !== 'running') attempt.stop('The worker was stopped.');
    this.#busyAttempts.add(attempt);
    const releaseSlot = (): void => {
      if (this.#busyAttempts.delete(attempt)) void this.#synchronization.requestRun();
    };
    const run = attempt
      .run(job, releaseSlot)
      .catch((error) => log.error(`The attempt ${row.id} ended abnormally: ${getErrorMessage(error)}`))
      .then(() => {
        attempt.hasEnded = true;
        this.#activeRuns.delete(run);
        releaseSlot();
      });
    this.#activeRuns.add(run);
  }

  #reportError(error: unknown): void {
    const message = getErrorMessage(error);
    if (message !== this.#lastErrorMessage && this.#state === 'running')
      this.#services.printStatus(`${message} Retrying.`);
    this.#lastErrorMessage = message;
  }
}
