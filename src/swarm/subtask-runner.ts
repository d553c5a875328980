// Takes an assigned subtask through its attempts: it specifies each one for the executor, and then merges or preserves
// its changes.
import { RoundhouseError } from '../util/errors.ts';
import { type ConversationAgent, withAgentConversation } from './agent-conversation.ts';
import { isReadOnlyAgentType } from './agent-matching.ts';
import { type Escalation, runWithEscalation } from './escalation.ts';
import { readFindings } from './findings.ts';
import { buildConflictMessage, buildWorkerInstructions, buildWorkerMessage } from './prompts.ts';
import type { SubtaskAssignment, SubtaskExecutor, SubtaskSpec } from './subtask-executor.ts';
import { createTaskEnvironment } from './task-environment.ts';

const DEFAULT_REVIEWER: ConversationAgent = { type: 'reviewer', name: 'reviewer' };

/** Resolves to the subtask's result once its changes are merged. On any failure the partial changes are preserved. */
export async function runAssignedSubtask(assignment: SubtaskAssignment, executor: SubtaskExecutor): Promise<string> {
  const { run, subtask, permit, signal } = assignment;
  signal.throwIfAborted();
  if (run.task.status === 'queued') run.update(run.task, { status: 'running' });
  // A remote attempt that an earlier process enqueued continues, so what it has recorded still applies.
  const cleared = !subtask.remoteAttempt && { model: undefined, deniedRequests: undefined, deniedCalls: undefined };
  const assignee = { id: permit.holder.id, name: permit.holder.name };
  run.update(subtask, { status: 'running', step: 'Starting', assignee, ...cleared });
  return runWithEscalation(run, subtask, async (escalation, canEscalate) => {
    const spec = createSubtaskSpec(assignment, escalation);
    const { agent } = spec;
    const { result, changes } = await executor.execute(spec, assignment);
    try {
      if (result.status === 'failed') {
        throw result.code ? new RoundhouseError(result.code, result.message) : new Error(result.message);
      }
      run.updateProgress(subtask, { step: 'Merging' });
      const hasChanges = await changes.mergeChanges(async (workspace, merge) => {
        await withAgentConversation(
          { environment: createTaskEnvironment(run, subtask), role: 'merge', agent, workspace, signal },
          (sendMessage) => sendMessage(buildConflictMessage(subtask, merge)),
        );
      });
      const lacksChanges = !hasChanges && !isReadOnlyAgentType(run.catalog, agent.type);
      subtask.warning = result.warning ?? (lacksChanges ? 'no_changes' : undefined);
      return result.text;
    } catch (error) {
      await changes.savePartialChanges(canEscalate(error));
      throw error;
    }
  });
}

function createSubtaskSpec(
  { run, subtask, permit: { holder }, dependencies }: SubtaskAssignment,
  escalation: Escalation | undefined,
): SubtaskSpec {
  const { task, parent } = run;
  const { topology } = task.swarm;
  const canSplitTask = topology === 'hierarchical' && !parent;
  const reviewer =
    topology === 'ring' ? (run.agentPool.findReviewer(holder, run.catalog) ?? DEFAULT_REVIEWER) : undefined;
  const tasks = parent ? [parent.run.task, task] : [task];
  const context = { tasks, dependencies, findings: readFindings(run), failureSummary: escalation?.failureSummary };
  return {
    subtask: { id: subtask.id, task: subtask.task },
    agent: { type: holder.type, name: holder.name, model: escalation?.model ?? subtask.requestedModel ?? holder.model },
    reviewer: reviewer && {
      type: reviewer.type,
      name: reviewer.name,
      model: reviewer.model ?? (run.host.getSettings().swarmLeadModel || undefined),
    },
    instructions: buildWorkerInstructions(task, canSplitTask),
    message: buildWorkerMessage(subtask, context),
    canSplitTask,
  };
}
