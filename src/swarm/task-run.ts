// The state of a task while this process executes it, and the dependencies that a server's runs share.

import { once, setMaxListeners } from 'node:events';
import { isApproval } from '../agent/approval-decision.ts';
import type { DefinitionCatalog } from '../agent/definitions/catalog.ts';
import type { ApprovalHandler, ApprovalRequest } from '../agent/host.ts';
import type { RoundhouseClient } from '../agent/mcp/roundhouse-client.ts';
import { getStrictestMode } from '../agent/permissions/permission-policy.ts';
import type { Project } from '../config/project.ts';
import type { PermissionMode, Settings } from '../config/settings.ts';
import type { ProxyEndpoint } from '../proxy-client/protocol.ts';
import { formatUsd } from '../usage/format.ts';
import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import type { AgentPool } from './agent-pool.ts';
import type { ConcurrencyLimit, Permit, PrioritySemaphore } from './priority-semaphore.ts';
import { TASK_PRIORITIES } from './state/options.ts';
import type { SwarmStore } from './state/store.ts';
import { isSubtask, type Subtask, type SwarmAgent, type SwarmTask, type TaskProgress } from './state/task.ts';
import type { WorkerWorkspace, WorkspaceContext } from './workspaces/workspace.ts';

/** A child task continues work that has already started, so it precedes new tasks of the same priority. */
const CHILD_TASK_PRIORITY_BOOST = 0.25;

/** The memory operations through which the workers of a mesh share findings. */
export interface FindingsStore {
  putFinding(namespace: string, key: string, value: string, author: string): void;
  listFindings(namespace: string, limit: number): { key: string; value: string }[];
}

/** What the MCP server that executes tasks provides. */
export interface SwarmHost {
  project: Project;
  workingDirectory: string;
  /** The model name for a caller that specifies none. */
  defaultModel: string;
  /** Whether the user is asked to raise a task's spending cap when it is reached. */
  canRaiseCostCap?: boolean;
  findings: FindingsStore;
  /** Aborts when the server's client disconnects. */
  shutdownSignal: AbortSignal;
  /** `permissionMode` is that of the conversation `conversationId`, by default the active one. */
  getSettings(conversationId?: string): Settings;
  getActiveConversationId?(): string | undefined;
  getProxy(): Promise<ProxyEndpoint>;
  /** Returns a client of that server, for the workers' memory and swarm tools. */
  getMcpClient(): Promise<RoundhouseClient>;
}

export interface TaskRunOptions {
  host: SwarmHost;
  store: SwarmStore;
  semaphore: PrioritySemaphore;
  task: SwarmTask;
  agentPool: AgentPool;
  catalog: DefinitionCatalog;
  approve: ApprovalHandler;
  /** For a child task, the attempt whose worker started it. */
  parent?: SubtaskAttempt;
}

/** One agent's execution of a subtask. */
export interface SubtaskAttempt {
  run: TaskRun;
  subtask: Subtask;
  permit: Permit<SwarmAgent>;
  signal: AbortSignal;
  workspace: WorkerWorkspace;
  /** The runs of the child tasks that this attempt's worker started. */
  childRuns: TaskRun[];
}

export class TaskRun implements TaskRunOptions, WorkspaceContext {
  readonly host: SwarmHost;
  readonly store: SwarmStore;
  readonly semaphore: PrioritySemaphore;
  readonly task: SwarmTask;
  readonly agentPool: AgentPool;
  readonly catalog: DefinitionCatalog;
  readonly approve: ApprovalHandler;
  readonly parent: SubtaskAttempt | undefined;
  /** Aborts when the task or its parent subtask is cancelled, or the server shuts down. */
  readonly signal: AbortSignal;
  /** Limits how many of this task's subtasks run concurrently. */
  readonly concurrencyLimit: ConcurrencyLimit;
  readonly budget: TaskBudget;
  /** The `escalation` setting when the run started. */
  readonly escalationModels: string[];
  /** Resolves once the task's final state is saved and its lock released. */
  readonly completion: PromiseWithResolvers<void> = Promise.withResolvers();
  /** The running attempts, by subtask id. */
  readonly attempts = new Map<string, SubtaskAttempt>();
  /** Every child task that the workers started, in any attempt. */
  readonly childTasks: SwarmTask[] = [];
  readonly #cancelController = new AbortController();
  readonly #subtaskControllers = new Map<string, AbortController>();

  constructor({ host, store, semaphore, task, agentPool, catalog, approve, parent }: TaskRunOptions) {
    this.host = host;
    this.store = store;
    this.semaphore = semaphore;
    this.task = task;
    this.agentPool = agentPool;
    this.catalog = catalog;
    this.approve = approve;
    this.parent = parent;
    this.escalationModels = host.getSettings().escalation;
    this.budget = parent?.run.budget ?? new TaskBudget(this);
    this.signal = AbortSignal.any([this.#cancelController.signal, parent?.signal ?? host.shutdownSignal]);
    setMaxListeners(0, this.signal);
    const isSequential = task.strategy === 'sequential' || !task.checkout;
    const maxCount = isSequential ? 1 : (task.maxAgents ?? Number.POSITIVE_INFINITY);
    this.concurrencyLimit = { activeCount: 0, maxCount };
  }

  get parentWorkspace(): WorkerWorkspace | undefined {
    return this.parent?.workspace;
  }

  get hasEscalationModels(): boolean {
    return this.escalationModels.length > 0;
  }

  /** Returns the limits and priority of this task's permits. A child task also counts against its parent's limits. */
  getPermitOptions(): { limits: ConcurrencyLimit[]; priority: number } {
    const inherited = this.parent?.run.getPermitOptions();
    return {
      limits: [...(inherited?.limits ?? [this.agentPool.limit]), this.concurrencyLimit],
      priority: inherited
        ? inherited.priority + CHILD_TASK_PRIORITY_BOOST
        : TASK_PRIORITIES.indexOf(this.task.priority),
    };
  }

  /** Returns the stricter of the caller's permission mode and the one in the settings. */
  getPermissionMode(): PermissionMode {
    const { readOnly, permissionMode } = this.task.caller;
    return getStrictestMode(this.host.getSettings().permissionMode, readOnly ? 'plan' : permissionMode);
  }

  /** Returns the `swarmSource` of an approval request for `target`. A child task's is its parent subtask's. */
  getApprovalSource(target: SwarmTask | Subtask): ApprovalRequest['swarmSource'] {
    if (this.parent) return this.parent.run.getApprovalSource(this.parent.subtask);
    return { taskId: this.task.id, subtaskId: isSubtask(target) ? target.id : undefined };
  }

  /** Returns the status to record for aborted work: `interrupted` on server shutdown, otherwise `cancelled`. */
  getAbortStatus(): 'cancelled' | 'interrupted' {
    if (this.#cancelController.signal.aborted || !this.host.shutdownSignal.aborted) return 'cancelled';
    return this.parent?.run.getAbortStatus() ?? 'interrupted';
  }

  /** Cancels one subtask, or the whole task if `subtaskId` is undefined. */
  cancel(subtaskId?: string): void {
    (subtaskId === undefined ? this.#cancelController : this.#getSubtaskController(subtaskId)).abort();
  }

  createSubtaskSignal(subtask: Subtask): AbortSignal {
    return AbortSignal.any([this.signal, this.#getSubtaskController(subtask.id).signal]);
  }

  update<Target extends SwarmTask | Subtask>(target: Target, changes: Partial<Target>): void {
    Object.assign(target, changes);
    if (isSubtask(target)) this.store.saveSubtask(this.task, target);
    else this.store.saveTaskRow(target);
  }

  /** Like `update`, but for fields that are only displayed: a failure to save is logged and does not stop the task. */
  updateProgress(target: SwarmTask | Subtask, changes: Partial<TaskProgress>): void {
    try {
      this.update(target, changes);
    } catch (error) {
      log.warn(`Could not save the progress of ${this.task.id}: ${getErrorMessage(error)}`);
    }
  }

  /** Adds `costUsd` to `target`, its task and every ancestor. Null is an unknown cost, and makes their totals null. */
  addCost(target: SwarmTask | Subtask, costUsd: number | null): void {
    if (costUsd === 0) return;
    for (const item of new Set([target, this.task])) {
      this.updateProgress(item, { costUsd: costUsd === null || item.costUsd === null ? null : item.costUsd + costUsd });
    }
    this.parent?.run.addCost(this.parent.subtask, costUsd);
  }

  #getSubtaskController(subtaskId: string): AbortController {
    const controller = this.#subtaskControllers.get(subtaskId) ?? new AbortController();
    this.#subtaskControllers.set(subtaskId, controller);
    return controller;
  }
}

/** The spending cap of a task and its child tasks. Workers that reach it share one prompt, and a denial is final. */
class TaskBudget {
  readonly #run: TaskRun;
  /** Maps each cap that was reached to the cap that applies after the user's decision. */
  readonly #decisions = new Map<number, Promise<number>>();

  constructor(run: TaskRun) {
    this.#run = run;
  }

  /** Resolves to the new cap, which equals `reachedCapUsd` unless the user raises it before `signal` aborts. */
  async requestIncrease(reachedCapUsd: number, detail: string, signal: AbortSignal): Promise<number> {
    signal.throwIfAborted();
    const decision = this.#decisions.get(reachedCapUsd) ?? this.#promptForIncrease(reachedCapUsd, detail);
    this.#decisions.set(reachedCapUsd, decision);
    return Promise.race([decision, once(signal, 'abort').then(() => reachedCapUsd)]);
  }

  async #promptForIncrease(reachedCapUsd: number, detail: string): Promise<number> {
    const { host, approve, signal } = this.#run;
    if (!host.canRaiseCostCap) return reachedCapUsd;
    const increaseUsd = host.getSettings().maxCostPerRun;
    const request: ApprovalRequest = {
      kind: 'spend',
      title: `Let the swarm spend up to ${formatUsd(increaseUsd)} more?`,
      detail,
      swarmSource: this.#run.getApprovalSource(this.#run.task),
    };
    return isApproval(await approve(request, signal)) ? reachedCapUsd + increaseUsd : reachedCapUsd;
  }
}
