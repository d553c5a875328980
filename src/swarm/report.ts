// The JSON that the swarm's MCP tools return and that `roundhouse swarm --json` prints. These types are public.

import { truncateLine, truncateMiddle } from '../util/text.ts';
import type { TaskRevertResult } from './applied-changes.ts';
import { formatNextSteps, formatSubtaskStatus, listAcceptWarnings } from './format.ts';
import type { AcceptTaskResult } from './results.ts';
import {
  findAgentAssignment,
  getFindingsNamespace,
  getResultBranch,
  getVerificationStatus,
  type Subtask,
  type Swarm,
  type SwarmAgent,
  type SwarmTask,
} from './state/task.ts';

const MAX_BRIEF_RESULT_LENGTH = 2000;

type StatusJson = 'queued' | 'running' | 'completed' | 'failed' | 'skipped' | 'cancelled' | 'interrupted';
type TopologyJson = 'mesh' | 'hierarchical' | 'ring' | 'star';

export interface TaskStatusJson {
  taskId: string;
  status: StatusJson;
  /** Why the subtasks of a remote task cannot start. */
  waitingReason?: string;
}

export interface SwarmJson {
  swarmId: string;
  topology: TopologyJson;
  strategy: 'balanced' | 'specialized' | 'adaptive';
  maxAgents: number;
}

export interface SpawnedAgentJson {
  agentId: string;
  name: string;
  model?: string;
}

interface AgentJson extends SpawnedAgentJson {
  type: string;
  capabilities?: string[];
  status: 'running' | 'idle';
  workingOn?: string;
}

interface SubtaskJson {
  id: string;
  status: StatusJson;
  step?: string;
  result: string | null;
  agent?: string;
  /** The remote worker that runs or ran it. */
  worker?: string;
  refused?: string[];
  keptBranches?: string[];
  keptFolders?: string[];
  warning?: {
    code: 'no_tool_calls' | 'commands_denied' | 'edits_denied' | 'no_verdict' | 'no_changes';
    message: string;
  };
  escalatedFrom?: string[];
  // Only in verbose output:
  task?: string;
  dependsOn?: string[];
  agentId?: string;
  model?: string;
  costUsd?: number | null;
}

interface TaskJson extends TaskStatusJson {
  step?: string;
  error?: string;
  remote?: true;
  resolution?: 'accepted' | 'discarded';
  refused?: string[];
  task: string;
  splitFrom?: { taskId: string; subtaskId: string };
  branch: string | null;
  costUsd: number | null;
  namespace?: string;
  subtasks: SubtaskJson[];
  next?: string;
  verification: {
    status: 'passed' | 'failed' | 'none';
    command?: string;
    failedBefore?: boolean;
    changedTests?: string[];
  };
  /** The reasons for which accepting the task needs a confirmation. */
  warnings?: string[];
  escalatedFrom?: string[];
  keptBranches?: string[];
  // Only in verbose output:
  swarmId?: string;
  topology?: TopologyJson;
  strategy?: 'parallel' | 'sequential' | 'adaptive';
  priority?: 'low' | 'medium' | 'high' | 'critical';
  verify?: string;
  base?: string;
  deniedCalls?: { tool: string; input: unknown; reason: string }[];
}

export interface SwarmStatusJson {
  swarm?: SwarmJson;
  agents: AgentJson[];
  tasks: TaskJson[];
  /** The number of older tasks that are not listed, if there are any. */
  omittedTaskCount?: number;
}

interface AcceptResultJson {
  files: string[];
  conflicts: string[];
}

interface RevertResultJson {
  restored: string[];
  notRestored: { path: string; reason: string }[];
}

/** The in-memory state that `swarm_status` reports. */
export interface SwarmStatus {
  swarm: Swarm | undefined;
  agents: SwarmAgent[];
  tasks: SwarmTask[];
  omittedTaskCount: number;
}

const roundCost = (usd: number | null): number | null => (usd === null ? null : Number(usd.toFixed(9)));

const omitIfEmpty = <Item>(list: Item[]): Item[] | undefined => (list.length > 0 ? list : undefined);

export const toTaskStatusJson = ({ id, status, waitingReason }: SwarmTask): TaskStatusJson => ({
  taskId: id,
  status,
  waitingReason,
});

/** The result of `swarm_init`. Its keys are in a different order from those of `swarm_status`. */
export const toInitializedSwarmJson = ({ id, topology, maxAgents, strategy }: Swarm): SwarmJson => ({
  swarmId: id,
  topology,
  maxAgents,
  strategy,
});

export const toSpawnedAgentJson = ({ id, name, model }: SwarmAgent): SpawnedAgentJson => ({ agentId: id, name, model });

export const toAcceptResultJson = ({ files, conflicts }: AcceptTaskResult): AcceptResultJson => ({
  files,
  conflicts: conflicts.map(({ path }) => path),
});

export const toRevertResultJson = ({ restored, notRestored }: TaskRevertResult): RevertResultJson => ({
  restored,
  notRestored: notRestored.map(({ path, reason }) => ({ path, reason })),
});

export function toSwarmStatusJson(
  { swarm, agents, tasks, omittedTaskCount }: SwarmStatus,
  verbose: boolean,
): SwarmStatusJson {
  return {
    swarm: swarm && {
      swarmId: swarm.id,
      topology: swarm.topology,
      strategy: swarm.strategy,
      maxAgents: swarm.maxAgents,
    },
    agents: agents.map((agent) => toAgentJson(agent, tasks)),
    tasks: tasks.map((task) => toTaskJson(task, verbose)),
    omittedTaskCount: omittedTaskCount || undefined,
  };
}

function toAgentJson(agent: SwarmAgent, tasks: SwarmTask[]): AgentJson {
  const assignment = findAgentAssignment(agent, tasks);
  return {
    agentId: agent.id,
    name: agent.name,
    type: agent.type,
    model: agent.model,
    capabilities: omitIfEmpty(agent.capabilities),
    status: assignment ? 'running' : 'idle',
    workingOn: assignment?.id,
  };
}

export function toTaskJson(task: SwarmTask, verbose: boolean): TaskJson {
  const { status, step, error, resolution, strategy, priority, verify, swarm, base } = task;
  const { worker } = task.caller;
  return {
    taskId: task.id,
    status,
    step,
    error,
    remote: task.remote || undefined,
    waitingReason: task.waitingReason,
    resolution,
    refused: task.deniedRequests,
    task: verbose ? task.task : truncateLine(task.task, 100),
    splitFrom: worker && { taskId: worker.taskId, subtaskId: worker.subtaskId },
    branch: getResultBranch(task),
    costUsd: roundCost(task.costUsd),
    namespace: getFindingsNamespace(task),
    subtasks: task.subtasks.map((subtask) => toSubtaskJson(subtask, verbose)),
    next: formatNextSteps(task),
    ...(verbose && { swarmId: swarm.id, topology: swarm.topology, strategy, priority, verify, base }),
    ...(verbose && {
      deniedCalls: omitIfEmpty([task, ...task.subtasks].flatMap(({ deniedCalls = [] }) => deniedCalls)),
    }),
    verification: {
      status: getVerificationStatus(task),
      command: verify || undefined,
      failedBefore: task.didVerifyFailBefore,
      changedTests: task.changedTests,
    },
    warnings: omitIfEmpty(listAcceptWarnings(task)),
    escalatedFrom: task.escalatedFrom,
    keptBranches: omitIfEmpty(task.repairBranches ?? []),
  };
}

function toSubtaskJson(subtask: Subtask, verbose: boolean): SubtaskJson {
  const { id, status, result, step, task, dependsOn, assignee, model } = subtask;
  return {
    id,
    status,
    step,
    result: result === undefined ? null : verbose ? result : truncateMiddle(result, MAX_BRIEF_RESULT_LENGTH),
    agent: assignee?.name,
    worker: subtask.workerName,
    refused: subtask.deniedRequests,
    keptBranches: omitIfEmpty(subtask.keptBranches),
    keptFolders: omitIfEmpty(subtask.keptDirectories),
    ...(verbose && { task, dependsOn, agentId: assignee?.id, model, costUsd: roundCost(subtask.costUsd) }),
    warning: subtask.warning && { code: subtask.warning, message: `It ${formatSubtaskStatus(subtask)}.` },
    escalatedFrom: subtask.escalatedFrom,
  };
}
