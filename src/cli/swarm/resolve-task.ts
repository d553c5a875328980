// Accepts and discards a task from the terminal, with the confirmations that those need.
import type { TaskRevertResult } from '../../swarm/applied-changes.ts';
import { formatChangeLines, formatWorktreeRetention } from '../../swarm/format.ts';
import type { AcceptTaskResult, DiscardPreview } from '../../swarm/results.ts';
import type { SwarmService } from '../../swarm/service.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { promptConfirmation } from '../prompt.ts';
import { printToStderr } from '../terminal.ts';
import { terminalInput } from '../terminal-input.ts';
import type { SwarmCliOptions } from './options.ts';

const FLAG_HINTS: Record<string, string> = {
  accept_conflict: 'Add --with-conflicts to get markers instead.',
  not_confirmed: 'Add --yes to confirm.',
};

/** Rethrows `error`, with the flag that overrides it if there is one. */
function throwWithFlagHint(error: unknown): never {
  const code = getErrorCode(error) ?? '';
  throw FLAG_HINTS[code] ? new RoundhouseError(code, `${getErrorMessage(error)} ${FLAG_HINTS[code]}`) : error;
}

export function acceptInTerminal(
  service: SwarmService,
  taskId: string,
  { yes, withConflicts }: SwarmCliOptions,
): Promise<AcceptTaskResult> {
  const requestConfirmation = async (warnings: string[]): Promise<boolean> => {
    if (!yes && !terminalInput.isAvailable) return false;
    printToStderr(...warnings);
    return yes || promptConfirmation('Accept it anyway?');
  };
  return service
    .acceptTask(taskId, { writeConflictMarkers: withConflicts, confirm: requestConfirmation })
    .catch(throwWithFlagHint);
}

/** Asks only if the user's files would change. */
export function discardInTerminal(
  service: SwarmService,
  taskId: string,
  { yes, withConflicts, json }: SwarmCliOptions,
): Promise<TaskRevertResult> {
  const requestConfirmation = async ({
    appliedChanges,
    branchChanges,
    keptDirectories,
  }: DiscardPreview): Promise<boolean> => {
    const needsAnswer = !yes && appliedChanges.length > 0;
    const lines = [
      ...(branchChanges.length > 0
        ? ['Changes on the branch that is deleted:', ...formatChangeLines(branchChanges)]
        : []),
      ...(needsAnswer ? ['Changes to your files that are undone:', ...formatChangeLines(appliedChanges)] : []),
      ...keptDirectories.map(formatWorktreeRetention),
    ];
    if (lines.length > 0 && (needsAnswer || !json)) printToStderr(...lines);
    return !needsAnswer || (terminalInput.isAvailable && promptConfirmation('Discard?'));
  };
  return service
    .discardTask(taskId, { writeConflictMarkers: withConflicts, confirm: requestConfirmation })
    .catch(throwWithFlagHint);
}
