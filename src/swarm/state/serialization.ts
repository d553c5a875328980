// The JSON records stored in swarms.db, and their conversion from and to the in-memory model of task.ts.
// The `Stored*` types are a persistent format: changing one requires a migration.
import type { Caller } from '../../config/caller.ts';
import type {
  Subtask,
  SubtaskWorktree,
  Swarm,
  SwarmAgent,
  SwarmTask,
  TaskProgress,
  WorktreeChangeScope,
} from './task.ts';

export interface StoredSwarm {
  topology: 'mesh' | 'hierarchical' | 'ring' | 'star';
  maxAgents: number;
  strategy: 'balanced' | 'specialized' | 'adaptive';
  id: string;
  origin: 'init' | 'default' | 'private';
}

export interface StoredAgent {
  id: string;
  swarmId: string;
  type: string;
  name: string;
  capabilities: string[];
  model?: string;
  isAutomatic: boolean;
}

interface StoredCaller {
  author: string;
  runId: string;
  maxCostUsd: number;
  permissionMode: 'default' | 'ask' | 'plan';
  readOnly: boolean;
  tools?: string[];
  permissionRules?: { allow?: string[]; deny?: string[] };
  model: string;
  conversationId?: string;
  worker?: { taskId: string; subtaskId: string; depth: number };
}

interface StoredProgress {
  status: 'queued' | 'running' | 'completed' | 'failed' | 'skipped' | 'cancelled' | 'interrupted';
  step?: string;
  costUsd: number | null;
  transcripts: { title: string; conversationId: string }[];
  model?: string;
  refused?: string[];
  deniedCalls?: { tool: string; input: unknown; reason: string }[];
  escalatedFrom?: string[];
  errorCode?: string;
}

interface StoredWorktree {
  folder: string;
  gitFolder: string;
  start: string;
  startTree: string;
  edits: { written: string[]; mayHaveOthers: boolean; notWork: string[] };
}

export interface StoredSubtask extends StoredProgress {
  id: string;
  task: string;
  agent?: string;
  dependsOn?: string[];
  requestedModel?: string;
  number: number;
  result?: string;
  warning?: 'no_tool_calls' | 'commands_denied' | 'edits_denied' | 'no_verdict' | 'no_changes';
  assignee?: { id: string; name: string };
  workerName?: string;
  remoteAttempt?: {
    id: string;
    startCommit: string;
    messageCount: number;
    capUsd: number;
    spentUsd: number;
    commit?: string;
  };
  worktree?: StoredWorktree;
  commit?: string;
  keptBranches: string[];
  keptFolders: string[];
}

/** Subtasks are stored in rows of their own. */
export interface StoredTask extends StoredProgress {
  task: string;
  strategy: 'parallel' | 'sequential' | 'adaptive';
  priority: 'low' | 'medium' | 'high' | 'critical';
  maxAgents?: number;
  verify?: string;
  remote?: boolean;
  id: string;
  swarm: StoredSwarm;
  folder: string;
  checkout?: string;
  caller: StoredCaller;
  createdAt: number;
  isHeld?: boolean;
  isConversation?: true;
  planner?: string;
  error?: string;
  waitingReason?: string;
  base?: string;
  startBranch?: string;
  hasVerifyFailed?: boolean;
  didVerifyFailBefore?: boolean;
  changedTests?: string[];
  repairBranches?: string[];
  changeLogIds?: string[];
  hasUnappliedFiles?: boolean;
  worktreesExpireAt?: number;
  discarded?: { previousResolution?: 'accepted'; branches: { name: string; commit: string }[] };
  checkpoints?: { before: string; after?: string };
  resolution?: 'accepted' | 'discarded';
}

/** Maps every field of an in-memory type to its stored name. */
type FieldNames<Model, Stored> = Record<keyof Model, keyof Stored>;
type NameMap = Record<string, string>;
type Renamed<Source, Names extends NameMap> = { [Key in keyof Source as Names[Key & keyof Names]]: Source[Key] };
type Inverted<Names extends NameMap> = { [Key in keyof Names as Names[Key]]: Key & string };

/** Copies the fields of `source` that `names` lists, under their new names and in their original order. */
function renameFields<Source extends object, Names extends NameMap>(
  source: Source,
  names: Names,
): Renamed<Source, Names> {
  const entries = Object.entries(source).filter(([key]) => Object.hasOwn(names, key));
  return Object.fromEntries(entries.map(([key, value]) => [names[key], value]));
}

const invertNames = <Names extends NameMap>(names: Names): Inverted<Names> =>
  Object.fromEntries(Object.entries(names).map(([key, value]) => [value, key])) as Inverted<Names>;

const SWARM_FIELDS = {
  topology: 'topology',
  maxAgents: 'maxAgents',
  strategy: 'strategy',
  id: 'id',
  origin: 'origin',
} as const satisfies FieldNames<Swarm, StoredSwarm>;

const AGENT_FIELDS = {
  id: 'id',
  swarmId: 'swarmId',
  type: 'type',
  name: 'name',
  capabilities: 'capabilities',
  model: 'model',
  isAutomatic: 'isAutomatic',
} as const satisfies FieldNames<SwarmAgent, StoredAgent>;

const CALLER_FIELDS = {
  author: 'author',
  runId: 'runId',
  maxCostUsd: 'maxCostUsd',
  permissionMode: 'permissionMode',
  readOnly: 'readOnly',
  tools: 'tools',
  permissionRules: 'permissionRules',
  model: 'model',
  conversationId: 'conversationId',
  worker: 'worker',
} as const satisfies FieldNames<Caller, StoredCaller>;

const PROGRESS_FIELDS = {
  status: 'status',
  step: 'step',
  costUsd: 'costUsd',
  transcripts: 'transcripts',
  model: 'model',
  deniedRequests: 'refused',
  deniedCalls: 'deniedCalls',
  escalatedFrom: 'escalatedFrom',
  errorCode: 'errorCode',
} as const satisfies FieldNames<TaskProgress, StoredProgress>;

const CHANGE_SCOPE_FIELDS = {
  writtenFiles: 'written',
  needsFullScan: 'mayHaveOthers',
  excludedDirectories: 'notWork',
} as const satisfies FieldNames<WorktreeChangeScope, StoredWorktree['edits']>;

const WORKTREE_FIELDS = {
  directory: 'folder',
  gitDirectory: 'gitFolder',
  startCommit: 'start',
  startTree: 'startTree',
  changeScope: 'edits',
} as const satisfies FieldNames<SubtaskWorktree, StoredWorktree>;

const SUBTASK_FIELDS = {
  ...PROGRESS_FIELDS,
  id: 'id',
  task: 'task',
  agent: 'agent',
  dependsOn: 'dependsOn',
  requestedModel: 'requestedModel',
  number: 'number',
  result: 'result',
  warning: 'warning',
  assignee: 'assignee',
  workerName: 'workerName',
  remoteAttempt: 'remoteAttempt',
  worktree: 'worktree',
  commit: 'commit',
  keptBranches: 'keptBranches',
  keptDirectories: 'keptFolders',
} as const satisfies FieldNames<Subtask, StoredSubtask>;

const TASK_FIELDS = {
  ...PROGRESS_FIELDS,
  task: 'task',
  strategy: 'strategy',
  priority: 'priority',
  maxAgents: 'maxAgents',
  verify: 'verify',
  remote: 'remote',
  id: 'id',
  swarm: 'swarm',
  workingDirectory: 'folder',
  checkout: 'checkout',
  caller: 'caller',
  createdAt: 'createdAt',
  isDraft: 'isHeld',
  isConversation: 'isConversation',
  plannerId: 'planner',
  error: 'error',
  waitingReason: 'waitingReason',
  base: 'base',
  startBranch: 'startBranch',
  hasVerifyFailed: 'hasVerifyFailed',
  didVerifyFailBefore: 'didVerifyFailBefore',
  changedTests: 'changedTests',
  repairBranches: 'repairBranches',
  changeLogIds: 'changeLogIds',
  hasUnappliedFiles: 'hasUnappliedFiles',
  worktreesExpireAt: 'worktreesExpireAt',
  discarded: 'discarded',
  checkpoints: 'checkpoints',
  resolution: 'resolution',
} as const satisfies FieldNames<Omit<SwarmTask, 'subtasks'>, StoredTask>;

export const toStoredSwarm = (swarm: Swarm): StoredSwarm => renameFields(swarm, SWARM_FIELDS);

export const fromStoredSwarm = (stored: StoredSwarm): Swarm => renameFields(stored, invertNames(SWARM_FIELDS));

export const toStoredAgent = (agent: SwarmAgent): StoredAgent => renameFields(agent, AGENT_FIELDS);

export const fromStoredAgent = (stored: StoredAgent): SwarmAgent => renameFields(stored, invertNames(AGENT_FIELDS));

function toStoredWorktree(worktree: SubtaskWorktree): StoredWorktree {
  const changeScope = renameFields(worktree.changeScope, CHANGE_SCOPE_FIELDS);
  return renameFields({ ...worktree, changeScope }, WORKTREE_FIELDS);
}

function fromStoredWorktree(stored: StoredWorktree): SubtaskWorktree {
  const edits = renameFields(stored.edits, invertNames(CHANGE_SCOPE_FIELDS));
  return renameFields({ ...stored, edits }, invertNames(WORKTREE_FIELDS));
}

export const toStoredSubtask = (subtask: Subtask): StoredSubtask =>
  renameFields({ ...subtask, worktree: subtask.worktree && toStoredWorktree(subtask.worktree) }, SUBTASK_FIELDS);

export function fromStoredSubtask(stored: StoredSubtask): Subtask {
  const { worktree, ...otherFields } = stored;
  const names = invertNames(SUBTASK_FIELDS);
  // An absent `worktree` must not become an undefined key, which would change the key order when it is next stored.
  return worktree
    ? renameFields({ ...stored, worktree: fromStoredWorktree(worktree) }, names)
    : renameFields(otherFields, names);
}

export function toStoredTask({ subtasks: _, ...task }: SwarmTask): StoredTask {
  const caller = renameFields(task.caller, CALLER_FIELDS);
  return renameFields({ ...task, swarm: toStoredSwarm(task.swarm), caller }, TASK_FIELDS);
}

export function fromStoredTask(stored: StoredTask, subtasks: Subtask[]): SwarmTask {
  const caller = renameFields(stored.caller, invertNames(CALLER_FIELDS));
  const task = renameFields({ ...stored, swarm: fromStoredSwarm(stored.swarm), caller }, invertNames(TASK_FIELDS));
  return { ...task, subtasks };
}
