// Shares findings between the workers of a `mesh` swarm, through the task's memory namespace.
import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { truncateLine, truncateMiddle } from '../util/text.ts';
import { getFindingsNamespace, type Subtask } from './state/task.ts';
import type { TaskRun } from './task-run.ts';

const MAX_FINDING_COUNT = 20;
const MAX_FINDING_LENGTH = 600;

/** Skips `operation` for other topologies. An error is only logged, so a broken memory store does not fail the task. */
function withNamespace<Result>({ task }: TaskRun, operation: (namespace: string) => Result): Result | undefined {
  const namespace = getFindingsNamespace(task);
  try {
    return namespace === undefined ? undefined : operation(namespace);
  } catch (error) {
    log.warn(`Could not share the findings of ${task.id}: ${getErrorMessage(error)}`);
    return undefined;
  }
}

export function publishSubtaskResult(run: TaskRun, { id, result, assignee }: Subtask): void {
  const key = `result/${truncateLine(id, 100)}`;
  withNamespace(run, (namespace) =>
    run.host.findings.putFinding(namespace, key, result ?? '', assignee?.name ?? 'swarm'),
  );
}

/** Returns the task's findings so far, as Markdown list items. */
export function readFindings(run: TaskRun): string[] {
  const findings =
    withNamespace(run, (namespace) => run.host.findings.listFindings(namespace, MAX_FINDING_COUNT)) ?? [];
  return findings.map(({ key, value }) => `- ${key}: ${truncateMiddle(value, MAX_FINDING_LENGTH)}`);
}
