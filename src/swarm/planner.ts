// Obtains a task's plan from a coordinator agent, and validates any plan against the swarm's agents and limits.
import { wrapInTag } from '../agent/markers.ts';
import { getErrorMessage } from '../util/errors.ts';
import { truncateLine } from '../util/text.ts';
import { type SendMessage, withAgentConversation } from './agent-conversation.ts';
import { COORDINATOR_TYPE, getSpawnedAgents, isReadOnlyAgentType, matchAgentSelector } from './agent-matching.ts';
import { createInvalidPlanError, extractPlan, validatePlanStructure } from './plan.ts';
import { buildPlannerInstructions } from './prompts.ts';
import type { PlannedSubtask } from './state/options.ts';
import { createSubtasks } from './state/task.ts';
import { createTaskEnvironment } from './task-environment.ts';
import type { TaskRun, TaskRunOptions } from './task-run.ts';

/** Has a coordinator split the task into subtasks, and saves them. */
export async function planTask(run: TaskRun): Promise<void> {
  const { task, signal } = run;
  const permit = await run.semaphore.acquire({
    ...run.getPermitOptions(),
    signal,
    selectHolder: () => ({ id: task.id }),
  });
  try {
    const coordinator = run.agentPool.findCoordinator();
    run.update(task, { status: 'running', step: 'Planning', plannerId: coordinator?.id });
    const agent = coordinator ?? { type: COORDINATOR_TYPE, name: COORDINATOR_TYPE };
    const workspace = run.parentWorkspace ?? { root: task.workingDirectory };
    const instructions = buildPlannerInstructions(describeAvailableAgents(run), getSubtaskCapacity(run));
    const plan = await withAgentConversation(
      { environment: createTaskEnvironment(run, task), role: 'plan', agent, workspace, signal, instructions },
      (sendMessage) => requestPlan(run, sendMessage),
    );
    validatePlan(plan, run);
    task.subtasks = createSubtasks(plan);
    task.step = undefined;
    task.plannerId = undefined;
    run.store.saveTask(task);
  } finally {
    // Deferred until the subtasks are queued, so that a task of lower priority cannot take the permit first.
    setImmediate(permit.release);
  }
}

/** Throws `invalid_plan` if `plan` is malformed, exceeds the subtask limit or names an unknown agent. */
export function validatePlan(plan: PlannedSubtask[], options: TaskRunOptions): void {
  const { catalog, agentPool } = options;
  validatePlanStructure(plan, getSubtaskCapacity(options));
  const agents = agentPool.listAgents();
  const invalidSubtask = plan.find(({ agent }) => agent && !matchAgentSelector(agent, agents, catalog));
  if (!invalidSubtask) return;
  const agentNames = [...getSpawnedAgents(agents), ...catalog.agents].map(({ name }) => name);
  throw createInvalidPlanError(
    `Subtask "${invalidSubtask.id}" names the unknown agent "${invalidSubtask.agent}". Choose one of: ${agentNames.join(', ')}.`,
  );
}

export function assertSubtaskCapacity(options: TaskRunOptions): void {
  if (getSubtaskCapacity(options) > 0) return;
  throw createInvalidPlanError('The limit on subtasks (swarmMaxSubtasks) has been reached.');
}

/** Returns how many subtasks the task may have. A task and all its child tasks share `swarmMaxSubtasks`. */
function getSubtaskCapacity({ host, task, parent }: TaskRunOptions): number {
  const relatedTasks = parent ? [parent.run.task, ...parent.run.childTasks].filter((other) => other !== task) : [];
  const usedCount = relatedTasks.reduce((sum, { subtasks }) => sum + Math.max(1, subtasks.length), 0);
  return Math.max(0, host.getSettings().swarmMaxSubtasks - usedCount);
}

/** Lists the agents that the user spawned, since the user expects those to be used, or else the agent definitions. */
function describeAvailableAgents({ agentPool, catalog }: TaskRun): string[] {
  const spawnedAgents = getSpawnedAgents(agentPool.listAgents()).filter(({ type }) => type !== COORDINATOR_TYPE);
  const definitions = catalog.agents.filter(({ name }) => name !== COORDINATOR_TYPE);
  const choices =
    spawnedAgents.length > 0
      ? spawnedAgents.map(({ type, capabilities }) => ({ type, summary: capabilities.join(', ') }))
      : definitions.map(({ name, description }) => ({ type: name, summary: truncateLine(description, 100) }));
  const lines = choices.map(({ type, summary }) => {
    const details = [summary, isReadOnlyAgentType(catalog, type) && 'cannot change files'].filter(Boolean).join('; ');
    return details ? `- ${type}: ${details}` : `- ${type}`;
  });
  return [...new Set(lines)];
}

/** Asks again once if the plan is missing or invalid. If neither response has a plan, the task becomes one subtask. */
async function requestPlan(run: TaskRun, sendMessage: SendMessage): Promise<PlannedSubtask[]> {
  const response = await sendMessage(`Plan this task:\n${wrapInTag('task', run.task.task)}`);
  let validationError: unknown;
  try {
    const plan = extractPlan(response);
    if (plan) {
      validatePlan(plan, run);
      return plan;
    }
  } catch (error) {
    validationError = error;
  }
  const reason = validationError ? getErrorMessage(validationError) : 'Your answer contains no complete JSON plan.';
  const revisedPlan = extractPlan(await sendMessage(`${reason} Answer with the whole plan as JSON.`));
  if (!revisedPlan && validationError) throw validationError;
  return revisedPlan ?? [{ id: 'whole-task', task: run.task.task }];
}
