// Gives the work that a model could not finish to the next model in the `escalation` setting.
import { formatAttemptSummary, isEscalationCode } from '../agent/escalation.ts';
import { getErrorCode, getErrorMessage } from '../util/errors.ts';
import type { Subtask, SwarmTask } from './state/task.ts';
import type { TaskRun } from './task-run.ts';

export interface Escalation {
  /** Replaces the agent's model. */
  model: string;
  /** Tells `model` what failed. */
  failureSummary: string;
}

/**
 * Runs `attempt` on the agent's own model, then on each escalation model for as long as the model itself fails. A
 * failed attempt must undo its changes if `canEscalate` returns true for its error.
 */
export async function runWithEscalation<Result>(
  run: TaskRun,
  target: SwarmTask | Subtask,
  attempt: (escalation: Escalation | undefined, canEscalate: (error: unknown) => boolean) => Promise<Result>,
): Promise<Result> {
  const failedModels: string[] = [];
  const attemptedModels = new Set<string | undefined>();
  const findNextModel = (error: unknown): string | undefined =>
    isEscalationCode(getErrorCode(error)) && !run.signal.aborted
      ? run.escalationModels.find((model) => model !== target.model && !attemptedModels.has(model))
      : undefined;
  for (let escalation: Escalation | undefined; ; ) {
    try {
      return await attempt(escalation, (error) => findNextModel(error) !== undefined);
    } catch (error) {
      const model = findNextModel(error);
      if (!model) throw error;
      const failedModel = target.model ?? escalation?.model ?? run.task.caller.model;
      attemptedModels.add(failedModel).add(model);
      failedModels.push(failedModel);
      run.updateProgress(target, { step: `Escalating to ${model}`, escalatedFrom: [...failedModels] });
      escalation = {
        model,
        failureSummary: formatAttemptSummary({ model: failedModel, reason: getErrorMessage(error) }),
      };
    }
  }
}
