// The in-memory model of swarms, agents, tasks and subtasks, with its queries and state transitions.
// serialization.ts defines the stored form, and ../report.ts the printed form.
import { randomBytes } from 'node:crypto';
import type { DeniedCall } from '../../agent/host.ts';
import type { Caller } from '../../config/caller.ts';
import type { Worktree } from '../../git/worktree.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type { PlannedSubtask, SwarmOptions, TaskOptions } from './options.ts';

export type TaskStatus = 'queued' | 'running' | 'completed' | 'failed' | 'skipped' | 'cancelled' | 'interrupted';

export interface Swarm extends SwarmOptions {
  id: string;
  /** `init`: created by `swarm_init`. `default`: created because none existed. `private`: created for one task. */
  origin: 'init' | 'default' | 'private';
}

export interface SwarmAgent {
  id: string;
  swarmId: string;
  type: string;
  name: string;
  capabilities: string[];
  /** The model name sent to the proxy. Defaults to the agent definition's model, then to the caller's. */
  model?: string;
  /** True if the agent pool created the agent, and may therefore evict it. False if the user spawned it. */
  isAutomatic: boolean;
}

export interface TranscriptReference {
  title: string;
  conversationId: string;
}

/** The progress fields that tasks and subtasks share. */
export interface TaskProgress {
  status: TaskStatus;
  /** A description of the current activity. */
  step?: string;
  /** Null once any request had an unknown price. */
  costUsd: number | null;
  transcripts: TranscriptReference[];
  /** The model that is working on it. */
  model?: string;
  /** Summaries of the approval requests that were denied. */
  deniedRequests?: string[];
  /** The tool calls that were denied, whether by the user, the mode or an agent's tool rules. */
  deniedCalls?: DeniedCall[];
  /** The models that failed at it, and whose work went to an escalation model. */
  escalatedFrom?: string[];
  /** The code of the error that it last failed with. */
  errorCode?: string;
}

/** Why a completed subtask may not have done its work. */
export type SubtaskWarning = 'no_tool_calls' | 'commands_denied' | 'edits_denied' | 'no_verdict' | 'no_changes';

/** Which files in a worktree count as a worker's changes. Paths are relative to the worktree's root. */
export interface WorktreeChangeScope {
  /** Files that a write tool changed. They are committed even if git ignores them. */
  writtenFiles: string[];
  /**
   * Whether other files may have changed too, for example through a shell command. While this is false the checkout
   * may be incomplete, so a missing file does not count as deleted.
   */
  needsFullScan: boolean;
  /** Mirrored dependency directories, which are never committed. */
  excludedDirectories: string[];
}

export interface SubtaskWorktree extends Worktree {
  startCommit: string;
  startTree: string;
  changeScope: WorktreeChangeScope;
}

/** A subtask as the user edits it in a draft. */
export interface DraftSubtask extends PlannedSubtask {
  /** The `PROVIDER:MODEL` that its worker uses instead of the agent's model. */
  requestedModel?: string;
}

/** A process of `roundhouse worker`, on any machine. */
export interface RemoteWorker {
  id: string;
  name: string;
  version: string;
  /** Whether it has this process's version, and can therefore run its subtasks. */
  isCompatible: boolean;
  model: string;
  slotCount: number;
  busySlotCount: number;
}

/** What a restarted lead needs to collect an attempt that it enqueued for a remote worker. */
export interface RemoteAttemptState {
  id: string;
  startCommit: string;
  /** The number of the worker's messages that have been applied. */
  messageCount: number;
  /** The attempt's slice of the run's cost cap, and how much of it the worker has reported as spent. */
  capUsd: number;
  spentUsd: number;
  /** The commit of the attempt's changes, recorded before it is merged so that it is never merged twice. */
  commit?: string;
}

export interface Subtask extends DraftSubtask, TaskProgress {
  /** The 1-based position in the plan. Paths and branch names use it, because `id` may be arbitrary text. */
  number: number;
  /** The worker's final response, or the reason why there is none. */
  result?: string;
  warning?: SubtaskWarning;
  assignee?: Pick<SwarmAgent, 'id' | 'name'>;
  /** The name of the remote worker that runs or ran it. */
  workerName?: string;
  remoteAttempt?: RemoteAttemptState;
  /** The worktree in use, recorded so that its changes can be recovered after a crash. */
  worktree?: SubtaskWorktree;
  /** The commit of its completed changes, on top of those of its dependencies. */
  commit?: string;
  /** Branches with the partial changes of attempts that did not complete. */
  keptBranches: string[];
  /** Worktrees with changes that cannot be committed. */
  keptDirectories: string[];
}

export interface BranchTip {
  name: string;
  commit: string;
}

export interface SwarmTask extends Omit<TaskOptions, 'subtasks'>, TaskProgress {
  id: string;
  swarm: Swarm;
  /** The user's workspace or, for a child task, the workspace of the worker that started it. */
  workingDirectory: string;
  /** The root of the git checkout that contains `workingDirectory`. Undefined outside git. */
  checkout?: string;
  /** `caller.worker` is set for a child task, and identifies the parent task and subtask. */
  caller: Caller;
  createdAt: number;
  /** True if the task is planned and waits for the user to start it. */
  isDraft?: boolean;
  /** Set if the task holds the changes of a conversation's worktree. It has no subtasks. */
  isConversation?: true;
  /** The id of the agent that is planning the task. */
  plannerId?: string;
  error?: string;
  /** Why the subtasks of a remote task cannot start. */
  waitingReason?: string;
  /** The snapshot commit of the user's files that the task started from. */
  base?: string;
  /** The branch that was checked out when `base` was created. It is empty for a detached HEAD. */
  startBranch?: string;
  /** Whether `verify` failed on the merged result, and no repair has made it pass. */
  hasVerifyFailed?: boolean;
  /** Whether `verify` also fails on the files that the task started from. It is checked only after a failure. */
  didVerifyFailBefore?: boolean;
  /** The tests and test configuration that the task changed. Set if it has a `verify` command. */
  changedTests?: string[];
  /** Branches with the repairs after which `verify` still failed. */
  repairBranches?: string[];
  /** The logs of the task's changes to the user's files, oldest first. */
  changeLogIds?: string[];
  /** Whether the accept skipped conflicting binary files. The branch is then kept, since only it has them. */
  hasUnappliedFiles?: boolean;
  /** When the kept worktrees that an accept or discard superseded are deleted, in ms since the epoch. */
  worktreesExpireAt?: number;
  /** The branches that a discard deleted, from which it can be reversed. */
  discarded?: { previousResolution?: 'accepted'; branches: BranchTip[] };
  /** Stored by 0.1.0 instead of `changeLogIds`: checkpoints from before and after the task's changes. */
  checkpoints?: { before: string; after?: string };
  resolution?: 'accepted' | 'discarded';
  subtasks: Subtask[];
}

export const generateId = (prefix: 'swarm' | 'agent' | 'task' | 'run'): string =>
  `${prefix}-${randomBytes(4).toString('hex')}`;

export const isSubtask = (target: SwarmTask | Subtask): target is Subtask => 'number' in target;

export const isQueuedOrRunning = ({ status }: TaskProgress): boolean => status === 'queued' || status === 'running';

/** Whether a process is executing `task`. */
export const isTaskActive = (task: SwarmTask): boolean => isQueuedOrRunning(task) && !task.isDraft;

export const canResumeTask = (task: SwarmTask): boolean =>
  !isTaskActive(task) && task.status !== 'completed' && !task.resolution && !task.caller.worker;

export const hasStartedWorkers = ({ subtasks }: SwarmTask): boolean => subtasks.some(({ assignee }) => assignee);

/** Whether the task starts with a model request on this machine. Remote workers use their own keys. */
export const needsLocalModel = ({ remote, subtasks }: { remote?: boolean; subtasks?: unknown[] }): boolean =>
  !remote || !subtasks?.length;

/** The `author` of a caller that is not one of Roundhouse's agents. */
export const DEFAULT_CALLER_AUTHOR = 'swarm';

export const getParentTaskId = (task: SwarmTask): string | undefined => task.caller.worker?.taskId;

/** Returns the directory to which the paths of the task's changed files are relative. */
export const getTaskRoot = (task: Pick<SwarmTask, 'checkout' | 'workingDirectory'>): string =>
  task.checkout ?? task.workingDirectory;

export const getTaskBranchName = (task: SwarmTask): string => `roundhouse-swarm/${task.id}`;

/** Returns the name of the task's branch, or null outside git and after the branch was deleted or never created. */
export function getResultBranch(task: SwarmTask): string | null {
  const isDeleted = task.resolution === 'discarded' || (task.resolution && !task.hasUnappliedFiles);
  return task.checkout && !isDeleted && (task.base || isTaskActive(task)) ? getTaskBranchName(task) : null;
}

/** Lists the branches and worktrees of an accepted task whose changes the accept did not apply. */
export function listUnappliedWork(task: SwarmTask): string[] {
  if (task.resolution !== 'accepted') return [];
  return [
    getResultBranch(task) ?? [],
    task.repairBranches ?? [],
    ...task.subtasks.map(({ status, keptBranches, keptDirectories }) =>
      status === 'completed' ? [] : [...keptBranches, ...keptDirectories],
    ),
  ].flat();
}

/** Returns the memory namespace that the workers of a mesh share, or undefined for other topologies. */
export const getFindingsNamespace = ({ id, swarm }: SwarmTask): string | undefined =>
  swarm.topology === 'mesh' ? `swarm-${id}` : undefined;

/** Whether the task's changes are in the user's files: it ran outside git, or was accepted. */
export const hasAppliedChanges = ({ changeLogIds, checkpoints }: SwarmTask): boolean => !!(changeLogIds ?? checkpoints);

/** Returns `none` if the task has no `verify` command, or that has not run to its end. */
export function getVerificationStatus(task: SwarmTask): 'passed' | 'failed' | 'none' {
  if (!task.verify?.trim()) return 'none';
  if (task.status === 'completed') return 'passed';
  return task.hasVerifyFailed ? 'failed' : 'none';
}

export const countCompletedSubtasks = ({ subtasks }: SwarmTask): number =>
  subtasks.filter(({ status }) => status === 'completed').length;

/** Whether the task's branch has changes that can be reviewed and accepted. */
export const hasBranchChanges = (task: SwarmTask): boolean =>
  task.base !== undefined && (task.isConversation ?? countCompletedSubtasks(task) > 0);

export function getSubtask(task: SwarmTask, subtaskId: string): Subtask {
  const subtask = task.subtasks.find(({ id }) => id === subtaskId);
  if (subtask) return subtask;
  throw new RoundhouseError('unknown_subtask', `${task.id} has no subtask "${subtaskId}".`);
}

/** Returns the task among `tasks` that `agent` is planning, or the subtask that it is running. */
export function findAgentAssignment(agent: SwarmAgent, tasks: SwarmTask[]): SwarmTask | Subtask | undefined {
  const activeTasks = tasks.filter(isTaskActive);
  return (
    activeTasks.find(({ plannerId }) => plannerId === agent.id) ??
    activeTasks
      .flatMap(({ subtasks }) => subtasks)
      .findLast(({ status, assignee }) => status === 'running' && assignee?.id === agent.id)
  );
}

export const createSubtasks = (plan: DraftSubtask[]): Subtask[] =>
  plan.map((plannedSubtask, index) => ({
    ...plannedSubtask,
    number: index + 1,
    status: 'queued',
    costUsd: 0,
    transcripts: [],
    keptBranches: [],
    keptDirectories: [],
  }));

/** Sets the final `status` of `task` and of its queued and running subtasks. */
export function endTask(task: SwarmTask, status: TaskStatus): void {
  for (const subtask of task.subtasks.filter(isQueuedOrRunning)) {
    subtask.status = status === 'failed' ? 'skipped' : status;
    subtask.step = undefined;
  }
  task.status = status;
  task.step = undefined;
  task.isDraft = undefined;
  task.plannerId = undefined;
  task.waitingReason = undefined;
}

/** Requeues the incomplete subtasks of a stopped task: all of them, or only the dependency chain of `subtaskId`. */
export function requeueTask(task: SwarmTask, subtaskId: string | undefined): void {
  if (!canResumeTask(task)) {
    const parentTaskId = getParentTaskId(task);
    const reason = parentTaskId ? `it is a child task of ${parentTaskId}` : `it was ${task.resolution ?? task.status}`;
    throw new RoundhouseError('cannot_resume', `${task.id} cannot be resumed: ${reason}.`);
  }
  const subtasks = subtaskId === undefined ? task.subtasks : getDependencyChain(task, subtaskId);
  for (const subtask of subtasks.filter(({ status }) => status !== 'completed')) {
    subtask.status = 'queued';
    subtask.result = undefined;
    subtask.errorCode = undefined;
  }
  task.status = 'queued';
  task.isDraft = undefined;
  task.error = undefined;
  task.errorCode = undefined;
  task.hasVerifyFailed = undefined;
  task.deniedRequests = undefined;
  task.deniedCalls = undefined;
}

/** Returns the subtask with its transitive dependencies and dependents. Throws if it has completed. */
function getDependencyChain(task: SwarmTask, subtaskId: string): Subtask[] {
  const start = getSubtask(task, subtaskId);
  if (start.status === 'completed') throw new RoundhouseError('cannot_resume', `Subtask "${subtaskId}" has completed.`);
  const findReachable = (hasEdge: (from: Subtask, to: Subtask) => boolean | undefined): Set<Subtask> => {
    const reachable = new Set([start]);
    for (const from of reachable) for (const to of task.subtasks) if (hasEdge(from, to)) reachable.add(to);
    return reachable;
  };
  return [
    ...findReachable((from, to) => from.dependsOn?.includes(to.id)),
    ...findReachable((from, to) => to.dependsOn?.includes(from.id)),
  ];
}

/** How long a kept worktree outlasts an accept or discard. Git keeps a deleted branch's commits as long by default. */
export const WORKTREE_RETENTION_DAYS = 14;
