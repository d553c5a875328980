import { setTimeout as delay } from 'node:timers/promises';
import { readConversationEvents } from '../agent/conversation-store.ts';
import type { AgentEvent } from '../agent/host.ts';
import type { RoundhouseClient } from '../agent/mcp/roundhouse-client.ts';
import { getDatabaseUrl } from '../config/database.ts';
import type { Project } from '../config/project.ts';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { recoverInterruptedAccepts } from './accept-recovery.ts';
import type { TaskRevertResult } from './applied-changes.ts';
import { formatSubtaskMarkdown, formatTaskMarkdown } from './format.ts';
import type { TaskStatusJson } from './report.ts';
import {
  type AcceptTaskOptions,
  type AcceptTaskResult,
  acceptTask,
  cleanTask,
  type DiscardTaskOptions,
  discardTask,
  getTaskChanges,
  readTaskFile,
  redoTask,
  type TaskChanges,
} from './results.ts';
import { type DraftTaskRequest, MAX_AGENTS_LIMIT, type ResumeOptions } from './state/options.ts';
import { SwarmStore } from './state/store.ts';
import {
  createSubtasks,
  type DraftSubtask,
  endTask,
  getSubtask,
  isQueuedOrRunning,
  isTaskActive,
  type RemoteWorker,
  type Swarm,
  type SwarmAgent,
  type SwarmTask,
} from './state/task.ts';

const CANCEL_POLL_INTERVAL_MS = 25;
/** Workers abort immediately, but saving their partial changes takes time in a large repository. */
const CANCEL_TIMEOUT_MS = 30_000;

/**
 * The API to a project's swarms, for the editor, the command line and the MCP tools.
 *
 * Tasks execute in an MCP server's process, where `InProcessSwarmService` extends this class. Elsewhere, `draftTask`
 * and `resumeTask` call that server. Every other method needs no server and applies to the tasks of any process.
 */
export class SwarmService {
  readonly project: Project;
  readonly #getMcpClient: (() => Promise<RoundhouseClient>) | undefined;
  #store: SwarmStore | undefined;

  /** `getMcpClient` connects to the server that will execute tasks. Only `draftTask` and `resumeTask` require it. */
  constructor(project: Project, getMcpClient?: () => Promise<RoundhouseClient>) {
    this.project = project;
    this.#getMcpClient = getMcpClient;
  }

  /** Opened on first use, which creates the database. */
  protected get store(): SwarmStore {
    this.#store ??= new SwarmStore(this.project);
    return this.#store;
  }

  /** Whether the project's swarm database exists. Any other query creates it. */
  hasStore(): boolean {
    return this.#store !== undefined || SwarmStore.exists(this.project);
  }

  /** Returns a value that changes whenever any process changes the swarms' state, or exits while running a task. */
  getRevision(): string {
    this.store.markInterruptedTasks();
    return this.store.getRevision();
  }

  /** Returns the newest swarm that is not private to a task. */
  getLatestSwarm(): Swarm | undefined {
    return this.store.getLatestSwarm();
  }

  listAgents(swarmId: string): SwarmAgent[] {
    return this.store.listAgents(swarmId);
  }

  /** Lists the project's online remote workers. Without a database URL there are none. */
  async listWorkers(): Promise<RemoteWorker[]> {
    if (!getDatabaseUrl()) return [];
    const { listOnlineWorkers, withProjectDatabase } = await import('./remote/database.ts');
    return withProjectDatabase(this.project, listOnlineWorkers);
  }

  /** Throws `unknown_task` if `taskId` does not exist. */
  getTask(taskId: string): SwarmTask {
    return this.store.getTask(taskId);
  }

  /** Lists the top-level tasks that are active, unsettled or recent, newest first. */
  listRecentTasks(): SwarmTask[] {
    return this.store.listRecentTasks();
  }

  /** Returns the number of tasks that `listRecentTasks` omits. */
  countOlderTasks(): number {
    return this.store.countOlderTasks();
  }

  /** Lists the tasks that the workers of `taskId` started, oldest first. */
  listChildTasks(taskId: string): SwarmTask[] {
    return this.store.listChildTasks(taskId);
  }

  /** Returns Markdown: the task's plan and results or, given `subtaskId`, that subtask's conversations. */
  getTranscript(taskId: string, subtaskId?: string): string {
    const task = this.getTask(taskId);
    const readConversation = (conversationId: string): AgentEvent[] =>
      readConversationEvents(this.project, conversationId);
    if (subtaskId === undefined) return formatTaskMarkdown(task, readConversation);
    return formatSubtaskMarkdown(getSubtask(task, subtaskId), readConversation);
  }

  /** Creates a task in a private swarm and resolves without waiting. Once planned, it is a draft until `resumeTask`. */
  draftTask(request: DraftTaskRequest): Promise<TaskStatusJson> {
    const maxAgents = request.swarm.maxAgents ?? (request.remote ? MAX_AGENTS_LIMIT : undefined);
    return this.#callServer('task_draft', { ...request, swarm: { ...request.swarm, maxAgents } });
  }

  /** Replaces the plan of a draft. `plan` may be unfinished: `resumeTask` validates it. */
  updatePlan(taskId: string, plan: DraftSubtask[]): void {
    const { task, unlock } = this.store.getTaskForUpdate(taskId);
    try {
      if (!task.isDraft) throw new RoundhouseError('not_draft', `The plan of ${taskId} can no longer be edited.`);
      this.store.replaceSubtasks({ ...task, subtasks: createSubtasks(plan) });
    } finally {
      unlock();
    }
  }

  /** Starts a draft, or reruns the incomplete subtasks of a stopped task. Resolves without waiting for them. */
  resumeTask(options: ResumeOptions): Promise<TaskStatusJson> {
    return this.#callServer('task_resume', options);
  }

  /** Cancels a task or one subtask, in whichever process executes it, and waits until it has stopped. */
  async cancelTask(taskId: string, subtaskId?: string): Promise<SwarmTask> {
    if (subtaskId === undefined && this.getTask(taskId).isDraft) this.#cancelDraft(taskId);
    if (subtaskId === undefined) await this.#deleteRemoteAttempts(taskId);
    this.store.requestCancellation({ taskId, subtaskId });
    const isStillRunning = (task: SwarmTask): boolean =>
      (subtaskId === undefined || isQueuedOrRunning(getSubtask(task, subtaskId))) && isTaskActive(task);
    const deadline = Date.now() + CANCEL_TIMEOUT_MS;
    while (isStillRunning(this.getTask(taskId)) && Date.now() < deadline) await delay(CANCEL_POLL_INTERVAL_MS);
    return this.getTask(taskId);
  }

  async getTaskChanges(taskId: string): Promise<TaskChanges> {
    return getTaskChanges(this.project, this.getTask(taskId));
  }

  /** `version` is `before` or `after` from `getTaskChanges`. A file that does not exist in it reads as empty. */
  async readTaskFile(taskId: string, version: string, file: string): Promise<Uint8Array> {
    return readTaskFile(this.project, this.getTask(taskId), version, file);
  }

  /** Merges the task's changes into the user's files, wholly or not at all. By default a conflict changes no file. */
  async acceptTask(taskId: string, options: AcceptTaskOptions): Promise<AcceptTaskResult> {
    await recoverInterruptedAccepts(this.project);
    assertNoUncollectedAttempts(this.getTask(taskId));
    const result = await acceptTask(this.store, taskId, options);
    await this.#deleteRemoteAttempts(taskId);
    return result;
  }

  /** Deletes the task's branches, and reverts any of its changes that were applied to the user's files. */
  async discardTask(taskId: string, options: DiscardTaskOptions): Promise<TaskRevertResult> {
    await recoverInterruptedAccepts(this.project);
    const result = await discardTask(this.store, taskId, options);
    await this.#deleteRemoteAttempts(taskId);
    return result;
  }

  /** Reverses `discardTask`. The task stays discarded if any file cannot be restored. */
  async redoTask(taskId: string, writeConflictMarkers?: boolean): Promise<TaskRevertResult> {
    return redoTask(this.store, taskId, writeConflictMarkers);
  }

  /** Deletes the branches and worktrees that an accept left, and returns their locations. */
  cleanTask(taskId: string): Promise<string[]> {
    return cleanTask(this.store, taskId);
  }

  close(): void {
    this.#store?.close();
  }

  async #callServer(toolName: string, input: Record<string, unknown>): Promise<TaskStatusJson> {
    if (!this.#getMcpClient) throw new Error(`${toolName} requires a SwarmService constructed with getMcpClient.`);
    const { taskId, status } = await (await this.#getMcpClient()).callTool<TaskStatusJson>(toolName, input);
    return { taskId, status };
  }

  /** Remote workers continue a task whose process has exited, or could not reach the database, until this is called. */
  async #deleteRemoteAttempts(taskId: string): Promise<void> {
    const { remote, status, subtasks } = this.getTask(taskId);
    const hasFailedWithAttempts = status === 'failed' && subtasks.some(({ remoteAttempt }) => remoteAttempt);
    if (!remote || !(status === 'interrupted' || status === 'cancelled' || hasFailedWithAttempts)) return;
    const { task, unlock } = this.store.getTaskForUpdate(taskId);
    try {
      await (await import('./remote/remote-executor.ts')).deleteRemoteAttempts(this.project, task);
      for (const subtask of task.subtasks.filter(({ remoteAttempt }) => remoteAttempt)) {
        subtask.remoteAttempt = undefined;
        subtask.status = 'cancelled';
      }
      task.status = 'cancelled';
      this.store.saveTask(task);
    } catch (error) {
      log.warn(`Remote workers may still be running the subtasks of ${taskId}. ${getErrorMessage(error)}`);
    } finally {
      unlock();
    }
  }

  /** No process executes a draft, so none would act on a cancellation request. */
  #cancelDraft(taskId: string): void {
    const { task, unlock } = this.store.getTaskForUpdate(taskId);
    try {
      endTask(task, 'cancelled');
      this.store.saveTask(task);
    } finally {
      unlock();
    }
  }
}

/** An accept ends the task, which would delete the results that remote workers finished after its lead stopped. */
function assertNoUncollectedAttempts(task: SwarmTask): void {
  if (isTaskActive(task) || !task.subtasks.some(({ status, remoteAttempt }) => remoteAttempt && status !== 'completed'))
    return;
  throw new RoundhouseError(
    'uncollected_work',
    `Remote workers may have finished more of ${task.id}. Resume it to collect their work, or cancel it to drop that work.`,
  );
}
