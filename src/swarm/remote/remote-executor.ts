// The executor that runs a task's subtasks on remote workers. It enqueues each attempt, retries one whose worker
// disappears, and merges the changes of exactly one.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { findAgentDefinition } from '../../agent/definitions/catalog.ts';
import { isSettingsFileWithCredentials } from '../../agent/permissions/path-classifier.ts';
import { SessionSettings } from '../../agent/settings/session-settings.ts';
import type { Project } from '../../config/project.ts';
import { readGitText, runGit } from '../../git/runner.ts';
import { getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { getRelativePathInside } from '../../util/relative-paths.ts';
import { isSecretFile } from '../../util/secret-files.ts';
import type { ConversationAgent } from '../agent-conversation.ts';
import { TASK_PRIORITIES } from '../state/options.ts';
import { getTaskRoot, type RemoteAttemptState, type SwarmTask } from '../state/task.ts';
import {
  type SubtaskAssignment,
  type SubtaskExecution,
  type SubtaskExecutor,
  type SubtaskSpec,
  toFailedResult,
} from '../subtask-executor.ts';
import { getSettingsConsent } from '../task-environment.ts';
import type { TaskRun } from '../task-run.ts';
import type { ResultBranch } from '../workspaces/result-branch.ts';
import type { AttemptChanges } from '../workspaces/workspace.ts';
import { formatSubtaskCommitMessage, keepPartialCommit } from '../workspaces/worktree-changes.ts';
import { AttemptMonitor } from './attempt-monitor.ts';
import { BudgetSlices } from './budget-slices.ts';
import { CodeTransfer } from './code-transfer.ts';
import { openProjectDatabase, retryWhileUnreachable } from './database.ts';
import { getSandboxSettings, toPortableRules } from './portable-rules.ts';
import type { RemoteJob, ResultMessage } from './protocol.ts';
import { AttemptQueue, getTaskKey } from './queue.ts';
import { type AttemptOutcome, type LeadServices, RemoteAttempt } from './remote-attempt.ts';
import { listFindingsTools } from './shared-findings.ts';

/** A subtask that crashes its machine must not be given to every worker. */
const MAX_LOST_ATTEMPTS = 3;
/** The remediation of these errors applies to the worker's machine, not the lead's. */
const KEY_ERROR_CODES = ['missing_key', 'authentication_error'];
const CLEANUP_TIMEOUT_MS = 2000;

/** Whether the lead's process is shutting down. Its attempts then continue, for the process that resumes the task. */
const isInterrupted = ({ run, signal }: SubtaskAssignment): boolean =>
  signal.aborted && run.getAbortStatus() === 'interrupted';

/** Rejects if the database cannot be used. */
export async function openRemoteExecutor(run: TaskRun, branch: ResultBranch): Promise<SubtaskExecutor> {
  const { task, host, signal } = run;
  const checkout = getTaskRoot(task);
  const taskKey = getTaskKey(task);
  const projectDatabase = await openProjectDatabase(host.project);
  const queue = new AttemptQueue(projectDatabase);
  try {
    const [head, settings, memoryTools] = await Promise.all([
      readGitText(['rev-parse', '--revs-only', 'HEAD'], { cwd: checkout }),
      loadCallerSettings(run),
      listFindingsTools(run),
      queue.start().then(() => queue.saveTask(taskKey)),
    ]);
    const rules = toPortableRules(settings.rules?.sources ?? [], checkout, "the lead's");
    const isSecret = (file: string): boolean => {
      const absolutePath = path.join(checkout, file);
      return isSecretFile(file) || isSettingsFileWithCredentials(absolutePath) || settings.isReadDenied(absolutePath);
    };
    const transfer = new CodeTransfer({ checkout, head: head || undefined, isSecret, queue, taskKey, signal });
    const budget = new BudgetSlices(run, (ids) => retryWhileUnreachable(() => queue.revokeQueuedCaps(ids), signal));
    const monitor = new AttemptMonitor(run, projectDatabase, queue);
    return new RemoteExecutor({ run, branch, rules, memoryTools, queue, budget, transfer, monitor });
  } catch (error) {
    await queue.close();
    throw error;
  }
}

/** Stops and deletes the attempts of a task that no process is executing. */
export async function deleteRemoteAttempts(project: Project, task: SwarmTask): Promise<void> {
  const queue = new AttemptQueue(await openProjectDatabase(project));
  try {
    await queue.start();
    await queue.deleteTask(getTaskKey(task));
  } finally {
    await queue.close();
  }
}

async function loadCallerSettings(run: TaskRun): Promise<SessionSettings> {
  const { task, host } = run;
  const settings = new SessionSettings({
    project: host.project,
    roots: [task.workingDirectory],
    getSettings: host.getSettings,
    extraRules: task.caller.permissionRules,
    consent: getSettingsConsent(run),
  });
  await settings.refresh(run.signal);
  return settings;
}

interface RemoteExecutorOptions extends LeadServices, Pick<RemoteJob, 'rules' | 'memoryTools'> {
  run: TaskRun;
  branch: ResultBranch;
  monitor: AttemptMonitor;
}

class RemoteExecutor implements SubtaskExecutor {
  readonly #options: RemoteExecutorOptions;

  constructor(options: RemoteExecutorOptions) {
    this.#options = options;
  }

  async execute(spec: SubtaskSpec, assignment: SubtaskAssignment): Promise<SubtaskExecution> {
    const { budget, monitor } = this.#options;
    const { subtask } = assignment;
    try {
      const { result, changes } = await this.#runUntilResult(spec, assignment);
      if (result.status === 'completed' || !KEY_ERROR_CODES.includes(result.code ?? '')) return { result, changes };
      const message = `The worker ${subtask.workerName} uses its own keys. ${result.message}`;
      return { result: { ...result, message }, changes };
    } catch (error) {
      if (subtask.remoteAttempt && !isInterrupted(assignment)) {
        monitor.cancelAttempt(subtask.remoteAttempt.id);
        budget.release(subtask.remoteAttempt.id, true);
        subtask.remoteAttempt = undefined;
      }
      throw error;
    }
  }

  async close(): Promise<void> {
    const { run, queue, budget, monitor } = this.#options;
    const { task } = run;
    monitor.close();
    try {
      budget.close();
      // The workers continue an interrupted task, and `resume` collects their results.
      if (task.subtasks.some(({ remoteAttempt, status }) => remoteAttempt && status === 'interrupted')) return;
      for (const subtask of task.subtasks) subtask.remoteAttempt = undefined;
      const timeout = delay(CLEANUP_TIMEOUT_MS, undefined, { ref: false }).then(() => {
        throw new Error(`The database did not respond within ${CLEANUP_TIMEOUT_MS} ms.`);
      });
      await Promise.race([queue.deleteTask(getTaskKey(task)), timeout]);
    } catch (error) {
      const advice = run.signal.aborted ? ' Cancel it again to stop its remote subtasks.' : '';
      log.warn(`The rows of ${task.id} could not be deleted. ${getErrorMessage(error)}${advice}`);
    } finally {
      await queue.close();
    }
  }

  async #runUntilResult(spec: SubtaskSpec, assignment: SubtaskAssignment): Promise<SubtaskExecution> {
    const { subtask, signal } = assignment;
    for (let lostCount = 0; ; ) {
      const { state, outcome } = await this.#runAttempt(spec, assignment);
      if (outcome.type === 'result') {
        const execution = await this.#importResult(state, outcome, assignment);
        if (!outcome.wasStopped || signal.aborted) return execution;
        await execution.changes.savePartialChanges(true);
      }
      subtask.remoteAttempt = undefined;
      signal.throwIfAborted();
      if (outcome.type === 'lost' && ++lostCount === MAX_LOST_ATTEMPTS) {
        const message = `${MAX_LOST_ATTEMPTS} workers went offline while they ran this subtask. The last was ${subtask.workerName}.`;
        throw new RoundhouseError('worker_lost', message);
      }
      if (outcome.type === 'lost')
        log.warn(`The worker ${subtask.workerName} went offline, so the subtask "${subtask.id}" is queued again.`);
    }
  }

  /** Continues the attempt that an earlier process enqueued for the subtask, or else enqueues one. */
  async #runAttempt(
    spec: SubtaskSpec,
    assignment: SubtaskAssignment,
  ): Promise<{ state: RemoteAttemptState; outcome: AttemptOutcome }> {
    const { budget, monitor } = this.#options;
    const { subtask, signal } = assignment;
    const earlierState = subtask.remoteAttempt;
    const state = earlierState ?? { id: randomUUID(), startCommit: '', messageCount: 0, capUsd: 0, spentUsd: 0 };
    const attempt = new RemoteAttempt(state, assignment, this.#options);
    try {
      await (earlierState ? attempt.answerOpenRequests() : this.#enqueueAttempt(state, spec, assignment));
      const outcome = await monitor.waitForOutcome(attempt, signal);
      budget.release(state.id, outcome.type === 'lost');
      return { state, outcome };
    } finally {
      attempt.close();
    }
  }

  async #enqueueAttempt(state: RemoteAttemptState, spec: SubtaskSpec, assignment: SubtaskAssignment): Promise<void> {
    const { run, branch, rules, memoryTools, queue, budget, transfer } = this.#options;
    const { subtask, dependencies, signal } = assignment;
    const { task } = run;
    const { author, readOnly, tools } = task.caller;
    const addDefinition = (agent: ConversationAgent): ConversationAgent => ({
      ...agent,
      definition: findAgentDefinition(run.catalog, agent.type),
    });
    state.startCommit = await branch.getStartCommit(dependencies);
    const job: RemoteJob = {
      taskId: task.id,
      spec: {
        ...spec,
        agent: addDefinition(spec.agent),
        reviewer: spec.reviewer && addDefinition(spec.reviewer),
        canSplitTask: false,
      },
      source: await transfer.publishSource(state.startCommit),
      workingDirectory: getRelativePathInside(getTaskRoot(task), task.workingDirectory) ?? '',
      caller: { author, readOnly, tools },
      rules,
      sandboxSettings: getSandboxSettings(run.host.getSettings()),
      memoryTools,
    };
    signal.throwIfAborted();
    budget.allocate(state);
    // Saved first, so that no attempt can run of which a restarted lead knows nothing.
    run.update(subtask, { remoteAttempt: state, workerName: undefined, step: 'Waiting for a worker' });
    const enqueueJob = (): Promise<void> =>
      queue.enqueueAttempt({
        id: state.id,
        taskKey: getTaskKey(task),
        job: JSON.stringify(job),
        permissionMode: run.getPermissionMode(),
        capUsd: state.capUsd,
        priority: TASK_PRIORITIES.indexOf(task.priority),
      });
    await retryWhileUnreachable(enqueueJob, signal);
  }

  async #importResult(
    state: RemoteAttemptState,
    { result, changes }: ResultMessage,
    assignment: SubtaskAssignment,
  ): Promise<SubtaskExecution> {
    const { subtask } = assignment;
    const { run, branch, transfer } = this.#options;
    const isMerged = state.commit !== undefined && (await isAncestor(getTaskRoot(run.task), state.commit, branch.tip));
    if (!changes || isMerged) return { result, changes: this.#createChanges(state, assignment, isMerged) };
    const { commit, error } = await transfer.importChanges(
      state.startCommit,
      changes,
      formatSubtaskCommitMessage(subtask),
    );
    state.commit = commit;
    run.update(subtask, { remoteAttempt: state });
    return {
      result: error && result.status === 'completed' ? toFailedResult(error) : result,
      changes: this.#createChanges(state, assignment, false),
    };
  }

  #createChanges(
    { startCommit, commit }: RemoteAttemptState,
    assignment: SubtaskAssignment,
    isMerged: boolean,
  ): AttemptChanges {
    const { subtask, signal } = assignment;
    const { run, branch } = this.#options;
    // `remoteAttempt` is cleared without a save, so that the subtask's final status is saved in the same write.
    return {
      async mergeChanges(resolveConflicts) {
        if (commit && !isMerged) await branch.merge({ subtask, startCommit, commit, resolveConflicts, signal });
        subtask.commit = commit ?? startCommit;
        subtask.remoteAttempt = undefined;
        return commit !== undefined;
      },
      async savePartialChanges() {
        // The result of an interrupted merge is collected again.
        if (isInterrupted(assignment)) return;
        subtask.remoteAttempt = undefined;
        if (!commit) return;
        await keepPartialCommit(run.host.project, run.task, subtask, commit).catch((error) =>
          log.warn(`The changes of subtask ${subtask.id} are in the commit ${commit}: ${getErrorMessage(error)}`),
        );
      },
    };
  }
}

async function isAncestor(cwd: string, ancestor: string, descendant: string): Promise<boolean> {
  const args = ['merge-base', '--is-ancestor', ancestor, descendant];
  return (await runGit(args, { cwd, allowedExitCodes: [1] })).code === 0;
}
