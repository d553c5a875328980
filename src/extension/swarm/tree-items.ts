// Builds the swarm tree's items.

import * as vscode from 'vscode';
import {
  formatSubtaskStatus,
  formatTaskWarnings,
  formatVerificationStatus,
  getTaskDisplayStatus,
  listAcceptWarnings,
  SUBTASK_WARNINGS,
} from '../../swarm/format.ts';
import type { SwarmService } from '../../swarm/service.ts';
import {
  countCompletedSubtasks,
  findAgentAssignment,
  getResultBranch,
  listUnappliedWork,
  type RemoteWorker,
  type Subtask,
  type Swarm,
  type SwarmAgent,
  type SwarmTask,
} from '../../swarm/state/task.ts';
import { formatQuantity, truncateLine, truncateMiddle } from '../../util/text.ts';
import { formatModelName } from '../../webview/chat/model-name.ts';
import { STATUS_ICONS } from '../../webview/swarm/protocol.ts';
import { formatTaskCost, getSubtaskActions, getTaskActions, joinFields, type OptionalText } from './task-actions.ts';
import type { TaskReference } from './uris.ts';
import type { RemoteWorkerList } from './worker-monitor.ts';

export interface SwarmTreeItem extends vscode.TreeItem, Partial<TaskReference> {
  children: SwarmTreeItem[];
}

const MAX_TOOLTIP_TEXT_LENGTH = 600;
/** Leaves room for the cost and the start of the step at the sidebar's default width. */
const MAX_SUBTASK_LABEL_LENGTH = 14;

/** Returns the items for the swarms of the recent tasks, newest first, and for the swarm that the next task would join. */
export function createSwarmTree(service: SwarmService): SwarmTreeItem[] {
  const recentTasks = service.listRecentTasks();
  const swarms = [...recentTasks.map(({ swarm }) => swarm), service.getLatestSwarm() ?? []].flat();
  const swarmsById = new Map(swarms.map((swarm) => [swarm.id, swarm]));
  return [...swarmsById.values()].flatMap((swarm) => {
    const tasks = recentTasks.filter((task) => task.swarm.id === swarm.id);
    return createSwarmItems(service, swarm, tasks);
  });
}

function createSwarmItems(service: SwarmService, swarm: Swarm, tasks: SwarmTask[]): SwarmTreeItem[] {
  const childTaskLists = tasks.map(({ id }) => service.listChildTasks(id));
  const allTasks = [...tasks, ...childTaskLists.flat()];
  const agentItems = service.listAgents(swarm.id).map((agent) => createAgentItem(agent, allTasks));
  const agentGroup: SwarmTreeItem = {
    ...createTreeNode(`${swarm.id}/agents`, agentItems, tasks.length === 0),
    label: formatQuantity(agentItems.length, 'agent'),
    iconPath: new vscode.ThemeIcon('organization'),
  };
  const agentGroups = agentItems.length > 0 ? [agentGroup] : [];
  const createTaskItems = (extraChildren: SwarmTreeItem[]): SwarmTreeItem[] =>
    tasks.map((task, index) => createTaskItem(task, childTaskLists[index] ?? [], extraChildren));
  // A swarm that was created for a single task has no item of its own.
  if (swarm.origin === 'private') return createTaskItems(agentGroups);
  return [
    {
      ...createTreeNode(swarm.id, [...createTaskItems([]), ...agentGroups], true),
      label: 'Swarm',
      description: joinFields(swarm.topology, swarm.strategy, `up to ${formatQuantity(swarm.maxAgents, 'agent')}`),
      iconPath: new vscode.ThemeIcon('type-hierarchy'),
    },
  ];
}

function createTaskItem(task: SwarmTask, childTasks: SwarmTask[], extraChildren: SwarmTreeItem[]): SwarmTreeItem {
  const { id, subtasks, swarm, step, resolution } = task;
  const status = getTaskDisplayStatus(task);
  const progress = subtasks.length > 0 && !task.isDraft && `${countCompletedSubtasks(task)}/${subtasks.length}`;
  const warnings = listAcceptWarnings(task);
  const children = [...subtasks.map((subtask) => createSubtaskItem(task, subtask, childTasks)), ...extraChildren];
  return {
    taskId: id,
    ...createTreeNode(id, children, !resolution),
    // VS Code truncates a row at its end, so the state and cost precede the title.
    label: joinFields(
      [status, status !== 'completed' && !resolution && progress].filter(Boolean).join(' '),
      formatTaskCost(task),
    ),
    description: truncateLine(task.task, 100),
    tooltip: joinLines(
      truncateMiddle(task.task, MAX_TOOLTIP_TEXT_LENGTH),
      joinFields(id, step ?? status, swarm.topology, formatVerificationStatus(task), formatTaskCost(task)),
      task.waitingReason,
      ...warnings,
      getResultBranch(task),
      task.error && truncateMiddle(task.error, MAX_TOOLTIP_TEXT_LENGTH),
      ...formatTaskWarnings(task),
    ),
    iconPath: createStatusIcon(
      (status === 'completed' && warnings.length > 0) || listUnappliedWork(task).length > 0 ? 'warning' : status,
    ),
    contextValue: ['task', ...getTaskActions(task)].join(' '),
    command: { command: 'roundhouse.showSwarm', title: 'Show Swarm', arguments: [{ taskId: id }] },
  };
}

function createSubtaskItem(task: SwarmTask, subtask: Subtask, childTasks: SwarmTask[]): SwarmTreeItem {
  const { id, status, step, model, assignee, result, warning, workerName } = subtask;
  const reference: TaskReference = { taskId: task.id, subtaskId: id };
  const children = childTasks
    .filter(({ caller }) => caller.worker?.subtaskId === id)
    .flatMap((childTask) => childTask.subtasks.map((child) => createSubtaskItem(childTask, child, [])));
  // For a completed subtask and for a draft's subtask, the icon is enough.
  const statusText =
    step ?? (warning && SUBTASK_WARNINGS[warning].description) ?? (status !== 'completed' && !task.isDraft && status);
  return {
    ...reference,
    ...createTreeNode(`${task.id}/${subtask.number}`, children, true),
    label: truncateLine(id, MAX_SUBTASK_LABEL_LENGTH),
    description: joinFields(
      formatTaskCost(subtask),
      statusText,
      workerName && truncateLine(workerName, 60),
      shortenModelName(model ?? subtask.requestedModel),
      !assignee && truncateLine(subtask.task, 100),
    ),
    tooltip: joinLines(
      truncateMiddle(subtask.task, MAX_TOOLTIP_TEXT_LENGTH),
      joinFields(id, formatSubtaskStatus(subtask), assignee?.name, workerName, model, formatTaskCost(subtask)),
      result && truncateMiddle(result, MAX_TOOLTIP_TEXT_LENGTH),
      ...formatTaskWarnings(subtask),
    ),
    iconPath: createStatusIcon(warning ? 'warning' : status),
    contextValue: ['subtask', ...getSubtaskActions(task, subtask)].join(' '),
    command: { command: 'roundhouse.showSwarmTranscript', title: 'Show Transcript', arguments: [reference] },
  };
}

function createAgentItem(agent: SwarmAgent, tasks: SwarmTask[]): SwarmTreeItem {
  const assignment = findAgentAssignment(agent, tasks);
  const model = assignment?.model ?? agent.model;
  const activity = assignment ? joinFields('number' in assignment && assignment.id, assignment.step) : 'idle';
  return {
    ...createTreeNode(agent.id, [], false),
    label: truncateLine(agent.name, 60),
    description: joinFields(activity, shortenModelName(model)),
    tooltip: joinLines(joinFields(agent.type, model), agent.capabilities.join(', ')),
    iconPath: new vscode.ThemeIcon(assignment ? 'loading~spin' : 'robot'),
  };
}

export function createRemoteWorkerGroup({ workers, errorMessage }: RemoteWorkerList): SwarmTreeItem {
  const onlineText = workers.length > 0 ? `${workers.length} online` : 'none online';
  return {
    ...createTreeNode('remote-workers', workers.map(createRemoteWorkerItem), true),
    label: 'Remote workers',
    description: errorMessage ? 'unavailable' : onlineText,
    tooltip: errorMessage ?? 'To add one, run "roundhouse worker" in a clone of this project.',
    iconPath: new vscode.ThemeIcon(errorMessage ? 'debug-disconnect' : 'server'),
    contextValue: 'remoteWorkers',
  };
}

function createRemoteWorkerItem(worker: RemoteWorker): SwarmTreeItem {
  const { id, name, version, isCompatible, model, slotCount, busySlotCount } = worker;
  const state = isCompatible ? `${busySlotCount}/${slotCount} busy` : `incompatible version ${version}`;
  return {
    ...createTreeNode(`remote-workers/${id}`, [], false),
    label: truncateLine(name, 60),
    description: truncateLine(joinFields(state, shortenModelName(model)), 100),
    tooltip: joinLines(name, state, model, `Roundhouse ${version}`),
    iconPath: isCompatible
      ? new vscode.ThemeIcon(busySlotCount > 0 ? 'vm-running' : 'vm')
      : createStatusIcon('warning'),
  };
}

/** VS Code remembers the expansion state by id, so the id includes the default state: a new default takes effect. */
function createTreeNode(
  key: string,
  children: SwarmTreeItem[],
  isExpanded: boolean,
): Pick<SwarmTreeItem, 'id' | 'children' | 'collapsibleState'> {
  const { None, Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
  const collapsibleState = children.length === 0 ? None : isExpanded ? Expanded : Collapsed;
  return { id: `${key}/${collapsibleState}`, children, collapsibleState };
}

function createStatusIcon(status: string): vscode.ThemeIcon {
  const [icon = 'circle-large-outline', color] = STATUS_ICONS[status] ?? [];
  return new vscode.ThemeIcon(icon, color === undefined ? undefined : new vscode.ThemeColor(color));
}

/** The tooltip shows the full name. */
const shortenModelName = (model: string | undefined): OptionalText => model && formatModelName(model);

function joinLines(...lines: OptionalText[]): string {
  return lines.filter(Boolean).join('\n');
}
