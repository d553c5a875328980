// Adds a swarm task to the ledger's cost per verified task.
import { recordAttempts } from '../usage/attempts.ts';
import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { DEFAULT_CALLER_AUTHOR, type SwarmTask } from './state/task.ts';

/**
 * Call when `task` starts or resumes. Returns the function to call when it has ended, which records one attempt, with
 * the cost of all its agents, under the model that did the most subtasks.
 */
export function startAttempt(task: SwarmTask): () => void {
  const isResumed = task.subtasks.some(({ transcripts }) => transcripts.length > 0);
  const recordedCostUsd = isResumed ? task.costUsd : 0;
  return () => {
    // The attempt of the conversation or worker that started a task already includes its cost.
    // `conversationId` does not identify those: in the editor, the user's own task has that of the active conversation.
    if (!task.verify?.trim() || task.caller.worker || task.caller.author !== DEFAULT_CALLER_AUTHOR) return;
    const models = task.subtasks.flatMap(({ model }) => model ?? []);
    const model = [...Map.groupBy(models, String).values()].sort((left, right) => right.length - left.length)[0]?.[0];
    if (!model) return;
    const costUsd = task.costUsd === null || recordedCostUsd === null ? null : task.costUsd - recordedCostUsd;
    try {
      recordAttempts(task.id, [{ model, outcome: task.status === 'completed' ? 'passed' : 'failed', costUsd }]);
    } catch (error) {
      log.warn(`The verification result of ${task.id} was not recorded. ${getErrorMessage(error)}`);
    }
  };
}
