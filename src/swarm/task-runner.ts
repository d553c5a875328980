// Takes tasks through their phases in this process: plan, run the subtasks, verify, and save the final status.

import { tryPruneCheckpoints } from '../checkpoints/pruning.ts';
import { flushWorktreeDeletions } from '../git/worktree.ts';
import { getErrorCode, getErrorMessage, getErrorStack, RoundhouseError } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { truncateLine } from '../util/text.ts';
import { startAttempt } from './attempt-record.ts';
import { createLocalExecutor } from './local-executor.ts';
import { planTask } from './planner.ts';
import type { ConcurrencyLimit } from './priority-semaphore.ts';
import { runSubtasks } from './scheduler.ts';
import type { SwarmStore } from './state/store.ts';
import { endTask, type SwarmTask } from './state/task.ts';
import type { SubtaskExecutor } from './subtask-executor.ts';
import { TaskRun, type TaskRunOptions } from './task-run.ts';
import { applyConfiguredVerifyCommand, verifyTaskResult } from './verification.ts';
import { deleteBuildOutputs } from './workspaces/build-outputs.ts';
import { openDirectoryProvider } from './workspaces/directory-provider.ts';
import { type GitWorkspaceProvider, openGitProvider } from './workspaces/git-provider.ts';
import type { WorkspaceProvider } from './workspaces/workspace.ts';

const CANCELLATION_POLL_INTERVAL_MS = 100;

export class TaskRunner {
  readonly #store: SwarmStore;
  readonly #runs = new Map<string, TaskRun>();
  /** Outside git, only one top-level task at a time may work in the user's directory. */
  readonly #directoryLimit: ConcurrencyLimit = { activeCount: 0, maxCount: 1 };
  #cancellationTimer: NodeJS.Timeout | undefined;

  constructor(store: SwarmStore) {
    this.#store = store;
  }

  /** Returns undefined unless this process is executing `taskId`. */
  getRun(taskId: string): TaskRun | undefined {
    return this.#runs.get(taskId);
  }

  /** Saves the task and starts it in the background. `unlock` releases the task's lock, and is called when it ends. */
  startRun(options: TaskRunOptions, unlock: () => void, planOnly = false): void {
    const { task, parent } = options;
    try {
      this.#store.saveTask(task);
    } catch (error) {
      unlock();
      throw error;
    }
    const run = new TaskRun(options);
    parent?.childRuns.push(run);
    parent?.run.childTasks.push(task);
    this.#runs.set(task.id, run);
    this.#cancellationTimer ??= setInterval(() => this.#applyCancellationRequests(), CANCELLATION_POLL_INTERVAL_MS);
    void this.#executeTask(run, planOnly)
      // Once its lock is released, a task whose final status could not be saved is read as interrupted.
      .catch((error) => log.error(`Could not save the final status of ${task.id}: ${getErrorMessage(error)}`))
      .then(() => {
        unlock();
        this.#removeRun(run);
      });
  }

  /** Resolves once every run has ended and its worktrees are deleted. */
  async waitUntilIdle(): Promise<void> {
    while (this.#runs.size > 0) await Promise.all([...this.#runs.values()].map(({ completion }) => completion.promise));
    await flushWorktreeDeletions();
  }

  /** Runs the task to its end, or only plans it if `planOnly` is true. Rejects only if the outcome cannot be saved. */
  async #executeTask(run: TaskRun, planOnly: boolean): Promise<void> {
    const { task, signal } = run;
    const recordAttempt = startAttempt(task);
    try {
      if (task.subtasks.length === 0) await planTask(run);
      if (planOnly) {
        signal.throwIfAborted();
        task.status = 'queued';
        task.step = undefined;
        task.waitingReason = undefined;
        task.isDraft = true;
      } else {
        await (task.checkout
          ? executePlan(
              run,
              () => openGitProvider(run),
              (provider) => openGitExecutor(run, provider),
            )
          : this.#executePlanInPlace(run));
        await deleteBuildOutputs(this.#store.project, task);
        endTask(task, 'completed');
      }
    } catch (error) {
      log.debug(`${task.id} did not complete`, { stack: getErrorStack(error) });
      if (!signal.aborted) {
        task.error = getErrorMessage(error);
        task.errorCode = getErrorCode(error);
      }
      endTask(task, signal.aborted ? run.getAbortStatus() : 'failed');
    }
    if (!planOnly) recordAttempt();
    this.#store.saveTask(task);
  }

  async #executePlanInPlace(run: TaskRun): Promise<void> {
    const permit = await run.semaphore.acquire({
      limits: run.parent ? [] : [this.#directoryLimit],
      priority: run.getPermitOptions().priority,
      signal: run.signal,
      selectHolder: () => ({ id: `directory/${run.task.id}` }),
    });
    await executePlan(run, () => openDirectoryProvider(run), createLocalExecutor).finally(permit.release);
  }

  #removeRun(run: TaskRun): void {
    this.#runs.delete(run.task.id);
    run.completion.resolve();
    if (this.#runs.size > 0) return;
    clearInterval(this.#cancellationTimer);
    this.#cancellationTimer = undefined;
  }

  #applyCancellationRequests(): void {
    try {
      for (const { taskId, subtaskId } of this.#store.listCancellationRequests())
        this.getRun(taskId)?.cancel(subtaskId);
    } catch (error) {
      log.debug('Could not read cancellation requests', { reason: getErrorMessage(error) });
    }
  }
}

async function openGitExecutor(run: TaskRun, provider: GitWorkspaceProvider): Promise<SubtaskExecutor> {
  if (!run.task.remote) return createLocalExecutor(provider);
  return (await import('./remote/remote-executor.ts')).openRemoteExecutor(run, provider.branch);
}

async function executePlan<Provider extends WorkspaceProvider>(
  run: TaskRun,
  openProvider: () => Promise<Provider>,
  openExecutor: (provider: Provider) => SubtaskExecutor | Promise<SubtaskExecutor>,
): Promise<void> {
  const pendingProvider = applyConfiguredVerifyCommand(run).then(openProvider);
  const pendingExecutor = pendingProvider.then(openExecutor);
  // The subtasks are queued before the provider has opened, so that tasks start in the order of their requests.
  const [providerResult, executorResult, scheduleResult] = await Promise.allSettled([
    pendingProvider,
    pendingExecutor,
    runSubtasks(run, pendingExecutor),
  ]);
  if (providerResult.status === 'rejected') throw providerResult.reason;
  const provider = providerResult.value;
  try {
    if (executorResult.status === 'rejected') throw executorResult.reason;
    await executorResult.value.close();
    if (scheduleResult.status === 'rejected') throw scheduleResult.reason;
    run.signal.throwIfAborted();
    assertSubtasksCompleted(run.task);
    await verifyTaskResult(run, provider);
    await provider.applyToParent();
  } finally {
    await provider.close();
    if (!run.parent) await tryPruneCheckpoints(run.store.project, run.host.getSettings());
  }
}

/** Throws `subtask_failed` unless every subtask completed. The message names the likeliest root cause. */
function assertSubtasksCompleted({ subtasks }: SwarmTask): void {
  const incompleteSubtasks = subtasks.filter(({ status }) => status !== 'completed');
  const cause =
    incompleteSubtasks.find(({ status }) => status === 'failed') ??
    incompleteSubtasks.find(({ status }) => status === 'cancelled') ??
    incompleteSubtasks[0];
  if (!cause) return;
  const summary = `${incompleteSubtasks.length} of ${subtasks.length} subtasks did not complete.`;
  const outcome = cause.status === 'failed' ? 'failed' : `was ${cause.status}`;
  const reason = cause.result ? `: ${truncateLine(cause.result, 500)}` : '.';
  throw new RoundhouseError('subtask_failed', `${summary} "${truncateLine(cause.id, 60)}" ${outcome}${reason}`);
}
