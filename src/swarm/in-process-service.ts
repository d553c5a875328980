// The `SwarmService` of an MCP server. It executes tasks in this process and restricts what each requester may do.

import { realpathSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { DENIAL } from '../agent/approval-decision.ts';
import { findAgentDefinition, loadDefinitionCatalog } from '../agent/definitions/catalog.ts';
import { allowsAnyCommand } from '../agent/definitions/tool-rules.ts';
import type { ApprovalHandler } from '../agent/host.ts';
import type { Caller } from '../config/caller.ts';
import { selectModel } from '../config/model-selection.ts';
import type { Project } from '../config/project.ts';
import { findProvider, formatModelRef, listProviders, parseModelRef } from '../config/providers.ts';
import type { PermissionMode } from '../config/settings.ts';
import { RoundhouseError } from '../util/errors.ts';
import { recoverInterruptedAccepts } from './accept-recovery.ts';
import { AgentPool } from './agent-pool.ts';
import { formatTaskProgress } from './format.ts';
import { assertSubtaskCapacity, validatePlan } from './planner.ts';
import { PrioritySemaphore } from './priority-semaphore.ts';
import { type SwarmStatus, type TaskStatusJson, toTaskStatusJson } from './report.ts';
import { SwarmService } from './service.ts';
import {
  type AgentOptions,
  DEFAULT_MAX_AGENTS,
  type DraftTaskRequest,
  draftOptionsSchema,
  MAX_AGENTS_LIMIT,
  type ResumeOptions,
  type SwarmOptions,
  type TaskOptions,
} from './state/options.ts';
import {
  createSubtasks,
  DEFAULT_CALLER_AUTHOR,
  generateId,
  hasStartedWorkers,
  isTaskActive,
  needsLocalModel,
  requeueTask,
  type Swarm,
  type SwarmAgent,
  type SwarmTask,
} from './state/task.ts';
import type { SubtaskAttempt, SwarmHost, TaskRunOptions } from './task-run.ts';
import { TaskRunner } from './task-runner.ts';
import { findTaskCheckout } from './workspaces/git-provider.ts';

const DEFAULT_SWARM_OPTIONS: SwarmOptions = { topology: 'star', strategy: 'balanced', maxAgents: DEFAULT_MAX_AGENTS };
const WAIT_POLL_INTERVAL_MS = 200;
/** MCP clients time out a call that sends no progress notifications. */
const PROGRESS_HEARTBEAT_INTERVAL_MS = 1000;

/** The origin of a request. */
export interface SwarmRequester {
  /** Set if one of Roundhouse's agents made the request, and undefined for any other client. */
  caller?: Caller;
  /** Receives the approval requests of the task's workers. */
  approve: ApprovalHandler;
}

/** A requester that cannot be prompted, so every approval request is denied. */
export const NON_INTERACTIVE_REQUESTER: SwarmRequester = { approve: async () => DENIAL };

interface WaitOptions {
  /** Defaults to every task that the requester can see. */
  taskId: string | undefined;
  timeoutMs: number;
  signal: AbortSignal;
  onProgress(message: string): void;
}

const createNotAllowedError = (message: string): RoundhouseError => new RoundhouseError('not_allowed', message);

const toCallerMode = (permissionMode: PermissionMode): Pick<Caller, 'permissionMode' | 'readOnly'> => ({
  permissionMode,
  readOnly: permissionMode === 'plan',
});

function assertNotWorker({ caller }: SwarmRequester): void {
  if (!caller?.worker) return;
  throw createNotAllowedError('A swarm worker cannot set up swarms or agents. Do your subtask yourself.');
}

/** Throws unless `task` can run on remote workers. Returns why it will have to wait for one, if it will. */
async function checkRemoteTask(project: Project, { checkout, swarm }: SwarmTask): Promise<string | undefined> {
  if (!checkout) {
    throw new RoundhouseError('remote_unsupported', 'A remote swarm must start in a git repository.');
  }
  if (swarm.topology === 'hierarchical') {
    const message = 'A remote worker cannot split its subtask. Use the topology star, mesh or ring, not hierarchical.';
    throw new RoundhouseError('remote_unsupported', message);
  }
  const { findWaitingReason, withProjectDatabase } = await import('./remote/database.ts');
  return withProjectDatabase(project, findWaitingReason);
}

export class InProcessSwarmService extends SwarmService {
  readonly #host: SwarmHost;
  readonly #runner: TaskRunner;
  readonly #semaphore = new PrioritySemaphore();
  /** By swarm id. */
  readonly #agentPools = new Map<string, AgentPool>();
  /** The swarm that this server last created or used. */
  #selectedSwarm: Swarm | undefined;

  constructor(host: SwarmHost) {
    super(host.project);
    this.#host = host;
    this.#runner = new TaskRunner(this.store);
  }

  /** Creates the swarm that this server's later agents and tasks join. */
  initSwarm(options: SwarmOptions, requester: SwarmRequester): Swarm {
    assertNotWorker(requester);
    this.#selectedSwarm = this.#createSwarm(options, 'init');
    return this.#selectedSwarm;
  }

  spawnAgent(options: AgentOptions, requester: SwarmRequester): SwarmAgent {
    assertNotWorker(requester);
    return this.#addAgent(this.#selectSwarm(), options, requester);
  }

  /** Starts a task in the current swarm, or a child task if the requester is a worker. Resolves without waiting. */
  async orchestrateTask(options: TaskOptions, requester: SwarmRequester): Promise<TaskStatusJson> {
    if (!requester.caller?.worker) {
      return this.#startTask(options, requester, this.#selectSwarm(options.remote ? undefined : options.maxAgents));
    }
    const parent = this.#findAttempt(requester);
    if (parent?.run.task.swarm.topology !== 'hierarchical' || parent.run.parent) {
      throw createNotAllowedError(
        'Only the first level of a hierarchical swarm may split its work. Do your subtask yourself.',
      );
    }
    return this.#startTask(options, requester, parent.run.task.swarm, { parent });
  }

  override async draftTask(
    request: DraftTaskRequest,
    requester: SwarmRequester = NON_INTERACTIVE_REQUESTER,
  ): Promise<TaskStatusJson> {
    assertNotWorker(requester);
    const { swarm: swarmOptions, agents = [], model, ...taskOptions } = draftOptionsSchema.parse(request);
    const swarm = this.#createSwarm(swarmOptions, 'private');
    for (const agent of agents) this.#addAgent(swarm, agent, requester);
    return this.#startTask(taskOptions, requester, swarm, { planOnly: true, model });
  }

  override async resumeTask(
    { taskId, subtaskId, model, planOnly }: ResumeOptions,
    requester: SwarmRequester = NON_INTERACTIVE_REQUESTER,
  ): Promise<TaskStatusJson> {
    if (requester.caller) throw createNotAllowedError('Only the user can resume a task.');
    const needsModel = needsLocalModel(this.getTask(taskId));
    await Promise.all([needsModel && this.#host.getProxy(), recoverInterruptedAccepts(this.project)]);
    const { task, unlock } = this.store.getTaskForUpdate(taskId);
    let runOptions: TaskRunOptions;
    let isPlanOnly: boolean;
    try {
      // A draft continues the run that planned it. A stopped task starts a new run, with a new budget.
      const { maxCostPerRun, permissionMode } = this.#host.getSettings();
      const budget = task.isDraft
        ? { maxCostUsd: Math.min(maxCostPerRun, task.caller.maxCostUsd) }
        : { runId: generateId('run'), maxCostUsd: maxCostPerRun };
      // The user may plan in one mode and start the plan in another.
      const mode = task.isDraft && task.caller.author === DEFAULT_CALLER_AUTHOR ? toCallerMode(permissionMode) : {};
      const conversationId = this.#host.getActiveConversationId?.();
      task.caller = { ...task.caller, ...budget, ...mode, conversationId, model: model ?? task.caller.model };
      const isUnstarted = !hasStartedWorkers(task);
      const wasDraft = task.isDraft;
      isPlanOnly = Boolean(planOnly) && isUnstarted;
      requeueTask(task, isPlanOnly ? undefined : subtaskId);
      runOptions = this.#createRunOptions(task, requester);
      // The user may have edited the plan. A draft without subtasks is invalid, and any other task is planned again.
      if (isUnstarted && !isPlanOnly && (wasDraft || task.subtasks.length > 0)) validatePlan(task.subtasks, runOptions);
    } catch (error) {
      unlock();
      throw error;
    }
    this.#runner.startRun(runOptions, unlock, isPlanOnly);
    return toTaskStatusJson(task);
  }

  override async cancelTask(
    taskId: string,
    subtaskId?: string,
    requester: SwarmRequester = NON_INTERACTIVE_REQUESTER,
  ): Promise<SwarmTask> {
    this.#assertTaskAccess(taskId, requester);
    // A task in this process need not wait for the next poll of the cancellation requests.
    this.#runner.getRun(taskId)?.cancel(subtaskId);
    return super.cancelTask(taskId, subtaskId);
  }

  /** Returns the state of `taskId`, or else of the current swarm and recent tasks. A worker sees only its child tasks. */
  getStatus(taskId: string | undefined, requester: SwarmRequester): SwarmStatus {
    const tasks = this.#listVisibleTasks(taskId, requester);
    const swarm = taskId === undefined ? this.#getCurrentSwarm() : tasks[0]?.swarm;
    const omittedTaskCount = taskId === undefined && !requester.caller?.worker ? this.countOlderTasks() : 0;
    return {
      swarm,
      agents: swarm && !requester.caller?.worker ? this.listAgents(swarm.id) : [],
      tasks,
      omittedTaskCount,
    };
  }

  /** Resolves when none of the selected tasks is active, the timeout expires or the signal aborts. */
  async waitForTasks(options: WaitOptions, requester: SwarmRequester): Promise<void> {
    const { shutdownSignal } = this.#host;
    const signal = AbortSignal.any([options.signal, shutdownSignal]);
    const pollTasks = (): Promise<void> => this.#pollUntilInactive({ ...options, signal }, requester);
    // A worker releases its permit while it waits, because its child tasks may need that permit.
    await (this.#findAttempt(requester)?.permit.releaseDuring(pollTasks) ?? pollTasks());
    if (shutdownSignal.aborted)
      await Promise.all(this.#getCompletions(this.#listVisibleTasks(options.taskId, requester)));
  }

  /** Call after the host's `shutdownSignal` has aborted the tasks. Waits until their changes are saved, then closes. */
  async shutDown(): Promise<void> {
    await this.#runner.waitUntilIdle();
    this.close();
  }

  async #startTask(
    { subtasks, ...options }: TaskOptions,
    requester: SwarmRequester,
    swarm: Swarm,
    { parent, planOnly, model }: { parent?: SubtaskAttempt; planOnly?: boolean; model?: string } = {},
  ): Promise<TaskStatusJson> {
    // Models pass an empty array to mean that there is no plan.
    const plan = subtasks?.length ? subtasks : undefined;
    const caller = requester.caller ?? this.#createDefaultCaller(model);
    if (options.verify && !allowsAnyCommand(caller.tools)) {
      throw createNotAllowedError('verify runs a command, and this agent has no Bash tool.');
    }
    const workingDirectory = parent?.workspace.root ?? realpathSync.native(this.#host.workingDirectory);
    const task: SwarmTask = {
      ...options,
      id: generateId('task'),
      swarm,
      workingDirectory,
      caller,
      createdAt: Date.now(),
      status: 'queued',
      costUsd: 0,
      transcripts: [],
      subtasks: [],
    };
    const runOptions = this.#createRunOptions(task, requester, parent);
    // Validated first, so that an invalid plan is reported before a missing API key.
    if (plan) validatePlan(plan, runOptions);
    [task.checkout] = await Promise.all([
      parent ? parent.workspace.git?.checkout : findTaskCheckout(this.project, workingDirectory),
      needsLocalModel({ ...options, subtasks }) && this.#host.getProxy(),
      recoverInterruptedAccepts(this.project),
    ]);
    if (task.remote) task.waitingReason = await checkRemoteTask(this.project, task);
    // Validated again, because another child task may have used the subtask capacity during the await.
    if (plan) validatePlan(plan, runOptions);
    else assertSubtaskCapacity(runOptions);
    task.subtasks = createSubtasks(plan ?? []);
    this.#runner.startRun(runOptions, this.store.acquireTaskLock(task.id), planOnly);
    return toTaskStatusJson(task);
  }

  #createRunOptions(task: SwarmTask, requester: SwarmRequester, parent?: SubtaskAttempt): TaskRunOptions {
    const host = this.#host;
    const { conversationId } = requester.caller ?? {};
    return {
      host: { ...host, getSettings: () => host.getSettings(task.caller.conversationId) },
      store: this.store,
      semaphore: this.#semaphore,
      task,
      agentPool: this.#getAgentPool(task.swarm, task.remote),
      catalog: parent?.run.catalog ?? loadDefinitionCatalog([task.workingDirectory]),
      approve: parent?.run.approve ?? ((request, signal) => requester.approve({ ...request, conversationId }, signal)),
      parent,
    };
  }

  /** Derives a caller from the settings, for a client that is not one of Roundhouse's agents. */
  #createDefaultCaller(model: string = this.#host.defaultModel): Caller {
    const { maxCostPerRun, permissionMode } = this.#host.getSettings();
    return {
      author: DEFAULT_CALLER_AUTHOR,
      runId: generateId('run'),
      maxCostUsd: maxCostPerRun,
      ...toCallerMode(permissionMode),
      model,
      conversationId: this.#host.getActiveConversationId?.(),
    };
  }

  #createSwarm(options: SwarmOptions, origin: Swarm['origin']): Swarm {
    const swarm = { ...options, id: generateId('swarm'), origin };
    this.store.saveSwarm(swarm);
    return swarm;
  }

  #getCurrentSwarm(): Swarm | undefined {
    return this.#selectedSwarm ?? this.getLatestSwarm();
  }

  /** Selects the current swarm, or a new default one. A default swarm grows to `requestedMaxAgents`. */
  #selectSwarm(requestedMaxAgents = 0): Swarm {
    const swarm = this.#getCurrentSwarm() ?? this.#createSwarm(DEFAULT_SWARM_OPTIONS, 'default');
    this.#selectedSwarm = swarm;
    if (swarm.origin === 'default' && requestedMaxAgents > swarm.maxAgents) {
      swarm.maxAgents = requestedMaxAgents;
      this.#getAgentPool(swarm).limit.maxCount = requestedMaxAgents;
      this.store.saveSwarm(swarm);
    }
    return swarm;
  }

  /** The size of a default swarm suits one machine, so its remote tasks have a larger pool of their own. */
  #getAgentPool(swarm: Swarm, isRemote = false): AgentPool {
    const isEnlarged = isRemote && swarm.origin === 'default';
    const key = isEnlarged ? `${swarm.id}/remote` : swarm.id;
    const maxAgents = isEnlarged ? MAX_AGENTS_LIMIT : swarm.maxAgents;
    const agentPool = this.#agentPools.get(key) ?? new AgentPool(this.store, this.#semaphore, { ...swarm, maxAgents });
    this.#agentPools.set(key, agentPool);
    return agentPool;
  }

  /** Throws if `options` names an unknown agent type or provider. */
  #addAgent(swarm: Swarm, options: AgentOptions, { caller }: SwarmRequester): SwarmAgent {
    const { workingDirectory, defaultModel } = this.#host;
    const type = findAgentDefinition(loadDefinitionCatalog([workingDirectory]), options.type).name;
    const model = this.#resolveAgentModel(options, caller?.model ?? defaultModel);
    return this.#getAgentPool(swarm).spawnAgent(
      { type, capabilities: options.capabilities ?? [], model },
      options.name,
    );
  }

  /** A `model` without a `provider` uses the provider of `callerModel`. */
  #resolveAgentModel({ provider, model }: AgentOptions, callerModel: string): string | undefined {
    if (!provider && !model) return undefined;
    const providers = listProviders(this.#host.getSettings());
    const requested = { provider: provider && findProvider(providers, provider).id, model };
    const callerModelRef = parseModelRef(providers, callerModel);
    if (!provider && !callerModelRef) return model;
    return formatModelRef(selectModel(providers, {}, [requested, { model: callerModelRef && callerModel }]));
  }

  /** If the requester is a worker in this process, returns its attempt. */
  #findAttempt({ caller }: SwarmRequester): SubtaskAttempt | undefined {
    return caller?.worker && this.#runner.getRun(caller.worker.taskId)?.attempts.get(caller.worker.subtaskId);
  }

  #listChildTaskIds(worker: SwarmRequester): string[] {
    return this.#findAttempt(worker)?.childRuns.map(({ task }) => task.id) ?? [];
  }

  #assertTaskAccess(taskId: string, requester: SwarmRequester): void {
    if (!requester.caller?.worker || this.#listChildTaskIds(requester).includes(taskId)) return;
    throw createNotAllowedError('A swarm worker can access only the tasks that it has started.');
  }

  #listVisibleTasks(taskId: string | undefined, requester: SwarmRequester): SwarmTask[] {
    if (taskId !== undefined) this.#assertTaskAccess(taskId, requester);
    if (requester.caller?.worker) {
      return (taskId === undefined ? this.#listChildTaskIds(requester) : [taskId]).map((id) => this.getTask(id));
    }
    const tasks = taskId === undefined ? this.listRecentTasks() : [this.getTask(taskId)];
    return tasks.flatMap((task) => [task, ...this.listChildTasks(task.id)]);
  }

  /** Returns the completion promise of each of `tasks` that this process is executing. */
  #getCompletions(tasks: SwarmTask[]): Promise<void>[] {
    return tasks.flatMap(({ id }) => this.#runner.getRun(id)?.completion.promise ?? []);
  }

  async #pollUntilInactive(
    { taskId, timeoutMs, signal, onProgress }: WaitOptions,
    requester: SwarmRequester,
  ): Promise<void> {
    const deadline = Date.now() + timeoutMs;
    let lastProgress = { message: '', sentAt: 0 };
    while (true) {
      const activeTasks = this.#listVisibleTasks(taskId, requester).filter(isTaskActive);
      if (activeTasks.length === 0 || signal.aborted || Date.now() >= deadline) return;
      const message = activeTasks.map((task) => `${task.id}: ${formatTaskProgress(task)}`).join('\n');
      if (message !== lastProgress.message || Date.now() - lastProgress.sentAt >= PROGRESS_HEARTBEAT_INTERVAL_MS) {
        lastProgress = { message, sentAt: Date.now() };
        onProgress(message);
      }
      const nextPoll = delay(Math.min(WAIT_POLL_INTERVAL_MS, deadline - Date.now()));
      await Promise.race([nextPoll, ...this.#getCompletions(activeTasks)]);
    }
  }
}
