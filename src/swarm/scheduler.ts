// Schedules a task's subtasks: dependency order, agent assignment, retries, skipping and adaptive concurrency.
import { readProxyEventStream, sendProxyRequest } from '../proxy-client/client.ts';
import { PROXY_ROUTES, type ProxyEvent } from '../proxy-client/protocol.ts';
import { getErrorCode, getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { publishSubtaskResult } from './findings.ts';
import type { Permit } from './priority-semaphore.ts';
import type { Subtask, SwarmAgent, TaskStatus } from './state/task.ts';
import type { SubtaskExecutor } from './subtask-executor.ts';
import { runAssignedSubtask } from './subtask-runner.ts';
import type { TaskRun } from './task-run.ts';

const SPENDING_CAP_ERROR_CODES = ['run_cap_reached', 'daily_cap_reached'];

/** Resolves once every queued subtask has a final status, successful or not. */
export async function runSubtasks(run: TaskRun, executor: Promise<SubtaskExecutor>): Promise<void> {
  const { subtasks } = run.task;
  const limiter = new AdaptiveConcurrencyLimiter(run);
  const scheduler = new SubtaskScheduler(run, executor, limiter);
  for (const subtask of subtasks) scheduler.skipBlockedDependents(subtask);
  const queuedSubtasks = subtasks.filter(({ status }) => status === 'queued');
  const results = await Promise.allSettled(queuedSubtasks.map((subtask) => scheduler.runSubtask(subtask)));
  limiter.close();
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}

/** All subtasks request a permit immediately. Each gets one when its dependencies have completed and an agent is idle. */
class SubtaskScheduler {
  readonly #run: TaskRun;
  readonly #executor: Promise<SubtaskExecutor>;
  readonly #limiter: AdaptiveConcurrencyLimiter;
  readonly #subtasksById: Map<string, Subtask>;

  constructor(run: TaskRun, executor: Promise<SubtaskExecutor>, limiter: AdaptiveConcurrencyLimiter) {
    this.#run = run;
    this.#executor = executor;
    this.#limiter = limiter;
    this.#subtasksById = new Map(run.task.subtasks.map((subtask) => [subtask.id, subtask]));
  }

  /** Runs `subtask` and records its final status. `failedAgent` is set on the one retry of the `adaptive` strategy. */
  async runSubtask(subtask: Subtask, failedAgent?: SwarmAgent): Promise<void> {
    const run = this.#run;
    const signal = run.createSubtaskSignal(subtask);
    let permit: Permit<SwarmAgent> | undefined;
    let retry: Promise<void> | undefined;
    try {
      const selectHolder = (): SwarmAgent | undefined => this.#acquireAgentIfReady(subtask, failedAgent);
      permit = await run.semaphore.acquire({ ...run.getPermitOptions(), signal, selectHolder });
      const dependencies = this.#getDependencies(subtask);
      const [executor] = await Promise.all([this.#executor, this.#limiter.subscribed]);
      const result = await runAssignedSubtask({ run, subtask, permit, signal, dependencies }, executor);
      run.update(subtask, { status: 'completed', step: undefined, result });
      publishSubtaskResult(run, subtask);
      this.#limiter.recordSuccess();
    } catch (error) {
      if (subtask.status === 'skipped') return;
      const isCapReached = SPENDING_CAP_ERROR_CODES.includes(getErrorCode(error) ?? '');
      if (signal.aborted) {
        this.#endSubtask(subtask, run.getAbortStatus(), undefined);
      } else if (permit && !failedAgent && !isCapReached && run.task.swarm.strategy === 'adaptive') {
        run.update(subtask, { status: 'queued', step: undefined, result: getErrorMessage(error) });
        retry = this.runSubtask(subtask, permit.holder);
      } else {
        subtask.errorCode = getErrorCode(error);
        this.#endSubtask(subtask, 'failed', getErrorMessage(error));
      }
      if (isCapReached)
        for (const other of run.task.subtasks) this.#skipIfQueued(other, 'The spending cap was reached.');
    } finally {
      permit?.release();
    }
    await retry;
  }

  /** If the given subtask ended without completing, skips its queued dependents, transitively. */
  skipBlockedDependents({ id, status }: Subtask): void {
    if (this.#run.signal.aborted || ['queued', 'running', 'completed'].includes(status)) return;
    for (const dependent of this.#run.task.subtasks.filter(({ dependsOn }) => dependsOn?.includes(id))) {
      this.#skipIfQueued(dependent, `It depends on "${id}", which did not complete.`);
    }
  }

  #getDependencies({ dependsOn = [] }: Subtask): Subtask[] {
    return [...new Set(dependsOn)].flatMap((id) => this.#subtasksById.get(id) ?? []);
  }

  #acquireAgentIfReady(subtask: Subtask, failedAgent: SwarmAgent | undefined): SwarmAgent | undefined {
    const { agentPool, task, catalog } = this.#run;
    if (this.#getDependencies(subtask).some(({ status }) => status !== 'completed')) return undefined;
    return agentPool.acquireAgent({ subtask, catalog, failedAgent, strategy: task.swarm.strategy });
  }

  #skipIfQueued(subtask: Subtask, reason: string): void {
    if (subtask.status !== 'queued') return;
    this.#run.cancel(subtask.id);
    this.#endSubtask(subtask, 'skipped', reason);
  }

  #endSubtask(subtask: Subtask, status: TaskStatus, result: string | undefined): void {
    subtask.result = result;
    this.#run.updateProgress(subtask, { status, step: undefined });
    this.skipBlockedDependents(subtask);
  }
}

function logSubscriptionError(error: unknown): void {
  log.debug('The subscription to rate-limit events ended', { reason: getErrorMessage(error) });
}

/** For an `adaptive` task, a rate limit halves the concurrency limit and each later success raises it by one. */
class AdaptiveConcurrencyLimiter {
  /** Resolves once the subscription to the proxy's events is open, so that no rate limit is missed. */
  readonly subscribed: Promise<void> | undefined;
  readonly #run: TaskRun;
  readonly #initialMaxCount: number;
  readonly #closeController = new AbortController();
  #rateLimitedUntil = 0;
  /** Counts the workers that were running at the last rate limit. Their successes are no evidence for the new limit. */
  #successesToIgnore = 0;

  constructor(run: TaskRun) {
    this.#run = run;
    this.#initialMaxCount = run.concurrencyLimit.maxCount;
    // A remote worker has its own keys, and its own proxy handles their rate limits.
    if (run.task.strategy === 'adaptive' && !run.task.remote)
      this.subscribed = this.#subscribe().catch(logSubscriptionError);
  }

  recordSuccess(): void {
    const limit = this.#run.concurrencyLimit;
    if (this.#successesToIgnore-- <= 0) limit.maxCount = Math.min(limit.maxCount + 1, this.#initialMaxCount);
  }

  close(): void {
    this.#closeController.abort();
  }

  async #subscribe(): Promise<void> {
    const { host, task } = this.#run;
    const signal = AbortSignal.any([this.#closeController.signal, this.#run.signal]);
    const request = { path: PROXY_ROUTES.events, query: { run: task.caller.runId }, signal };
    const response = await sendProxyRequest(await host.getProxy(), request);
    void this.#handleEvents(readProxyEventStream(response)).catch(logSubscriptionError);
  }

  async #handleEvents(events: AsyncIterable<ProxyEvent>): Promise<void> {
    const limit = this.#run.concurrencyLimit;
    for await (const event of events) {
      // All the requests that are rejected within one rate-limit window count as one event.
      if (event.type !== 'wait' || event.reason !== 'rate_limit' || Date.now() < this.#rateLimitedUntil) continue;
      this.#rateLimitedUntil = Date.now() + event.seconds * 1000;
      this.#successesToIgnore = limit.activeCount;
      limit.maxCount = Math.max(1, Math.floor(Math.min(limit.maxCount, limit.activeCount) / 2));
    }
  }
}
