// Formats a run's verification result and attempts for the terminal.

import type { RunResult } from '../../agent/host.ts';
import { createAttemptRows, listVerificationNotes, VERIFICATION_LABELS } from '../../agent/verification-format.ts';
import { alignColumns, quoteForShell } from '../../util/text.ts';

export const formatVerifyOffer = (command: string): string =>
  `To verify every run with the project's tests: roundhouse verify --set ${quoteForShell(command)}`;

/** Returns '' if the run had nothing to verify and only one attempt. */
export function formatVerificationSummary({ verification, attempts = [] }: RunResult): string {
  const attemptTable = alignColumns(
    createAttemptRows(attempts).map(([model, ...cells]) => [`  ${model}`, ...cells]),
    2,
  );
  if (!verification) return attemptTable;
  const { status, command, suggestedCommand } = verification;
  const heading = command ? `${VERIFICATION_LABELS[status]}: ${command}` : `${VERIFICATION_LABELS[status]}.`;
  const notes = [
    ...listVerificationNotes(verification),
    ...(suggestedCommand ? [formatVerifyOffer(suggestedCommand)] : []),
  ];
  return [heading, ...notes.map((note) => `  ${note}`), attemptTable].filter(Boolean).join('\n');
}
