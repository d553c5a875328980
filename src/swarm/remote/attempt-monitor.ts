// Keeps a lead's attempts in step with the database: it reads their progress, cancels them, fences those whose workers
// are offline, and reports why none can start.
import type { PermissionMode } from '../../config/settings.ts';
import { isTransientDatabaseError } from '../../db/postgres-errors.ts';
import { getErrorMessage } from '../../util/errors.ts';
import type { TaskRun } from '../task-run.ts';
import { CoalescedTask } from './coalesced-task.ts';
import { findWaitingReason, type ProjectDatabase, WORKER_TIMEOUT_SECONDS } from './database.ts';
import { type AttemptQueue, getTaskKey, MESSAGE_BATCH_SIZE } from './queue.ts';
import type { AttemptOutcome, RemoteAttempt } from './remote-attempt.ts';

const CHECK_INTERVAL_MS = 1000;
/** How often a lead postpones the expiry of its task's rows. */
const RENEWAL_INTERVAL_MS = 3_600_000;
/** How long a cancelled attempt's worker has to send its partial changes and its last charges. */
const CANCEL_TIMEOUT_MS = 1500;

export class AttemptMonitor {
  readonly #run: TaskRun;
  readonly #projectDatabase: ProjectDatabase;
  readonly #queue: AttemptQueue;
  readonly #attempts = new Set<RemoteAttempt>();
  readonly #pendingCancellations = new Set<string>();
  readonly #synchronization = new CoalescedTask(() => this.#synchronize());
  readonly #checkTimer: NodeJS.Timeout;
  #isCheckDue = true;
  #isClosed = false;
  #lastFailureAt = Number.NEGATIVE_INFINITY;
  #lastRenewalAt = Date.now();
  #publishedMode: PermissionMode | undefined;

  constructor(run: TaskRun, projectDatabase: ProjectDatabase, queue: AttemptQueue) {
    this.#run = run;
    this.#projectDatabase = projectDatabase;
    this.#queue = queue;
    queue.subscribe(getTaskKey(run.task), this.#synchronization.requestRun);
    this.#checkTimer = setInterval(() => {
      this.#isCheckDue = true;
      void this.#synchronization.requestRun();
    }, CHECK_INTERVAL_MS);
  }

  /** An abort of `signal` cancels the attempt, unless this process is shutting down: then it rejects, and the attempt continues. */
  async waitForOutcome(attempt: RemoteAttempt, signal: AbortSignal): Promise<AttemptOutcome> {
    const aborted = Promise.withResolvers<AttemptOutcome>();
    let cancelTimer: NodeJS.Timeout | undefined;
    const handleAbort = (): void => {
      if (this.#run.getAbortStatus() === 'interrupted') {
        aborted.reject(signal.reason);
        return;
      }
      this.cancelAttempt(attempt.state.id);
      cancelTimer = setTimeout(() => aborted.resolve({ type: 'lost' }), CANCEL_TIMEOUT_MS);
    };
    this.#attempts.add(attempt);
    void this.#synchronization.requestRun();
    if (signal.aborted) handleAbort();
    else signal.addEventListener('abort', handleAbort);
    try {
      return await Promise.race([attempt.outcome, aborted.promise]);
    } finally {
      signal.removeEventListener('abort', handleAbort);
      clearTimeout(cancelTimer);
      this.#attempts.delete(attempt);
    }
  }

  cancelAttempt(attemptId: string): void {
    this.#pendingCancellations.add(attemptId);
    void this.#synchronization.requestRun();
  }

  close(): void {
    this.#isClosed = true;
    clearInterval(this.#checkTimer);
    this.#run.task.waitingReason = undefined;
  }

  async #synchronize(): Promise<void> {
    if (this.#isClosed) return;
    try {
      await this.#sendCancellations();
      if (this.#isCheckDue) await this.#checkWorkers();
      await this.#readProgress();
    } catch (error) {
      this.#lastFailureAt = performance.now();
      if (isTransientDatabaseError(error)) this.#setWaitingReason(`${getErrorMessage(error)} Retrying.`);
      else for (const attempt of this.#attempts) attempt.fail(error);
    }
  }

  async #sendCancellations(): Promise<void> {
    const attemptIds = [...this.#pendingCancellations];
    if (attemptIds.length === 0) return;
    await this.#queue.cancelAttempts(attemptIds);
    for (const attemptId of attemptIds) this.#pendingCancellations.delete(attemptId);
  }

  async #checkWorkers(): Promise<void> {
    this.#isCheckDue = false;
    const taskKey = getTaskKey(this.#run.task);
    const mode = this.#run.getPermissionMode();
    if (mode !== this.#publishedMode) await this.#queue.setPermissionMode(taskKey, mode);
    this.#publishedMode = mode;
    if (Date.now() - this.#lastRenewalAt > RENEWAL_INTERVAL_MS) {
      await this.#queue.saveTask(taskKey);
      this.#lastRenewalAt = Date.now();
    }
    // The workers may have been unable to reach the database too.
    const hasRecovered = performance.now() - this.#lastFailureAt > WORKER_TIMEOUT_SECONDS * 1000;
    if (hasRecovered) await this.#queue.markLostAttempts(taskKey);
    this.#setWaitingReason(await findWaitingReason(this.#projectDatabase));
  }

  async #readProgress(): Promise<void> {
    const attempts = [...this.#attempts];
    if (attempts.length === 0) return;
    const rows = await this.#queue.readProgress(attempts.map(({ state }) => state));
    const rowsById = new Map(rows.map((row) => [row.id, row]));
    for (const attempt of attempts)
      if (this.#attempts.has(attempt)) attempt.applyProgress(rowsById.get(attempt.state.id));
    if (rows.some(({ messages }) => messages.length === MESSAGE_BATCH_SIZE)) void this.#synchronization.requestRun();
  }

  #setWaitingReason(waitingReason: string | undefined): void {
    const { task } = this.#run;
    if (this.#isClosed || task.waitingReason === waitingReason) return;
    task.waitingReason = waitingReason;
    this.#run.updateProgress(task, {});
  }
}
