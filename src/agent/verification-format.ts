// Formats a turn's verification result for the terminal, `--json` and the panel. Browser-safe.
import { formatUsd } from '../usage/format.ts';
import { formatFileList } from '../util/text.ts';
import type { Attempt, Verification } from './host.ts';

export const VERIFICATION_LABELS: Record<Verification['status'], string> = {
  passed: 'Verification passed',
  failed: 'Verification failed',
  none: 'Not verified',
};

const OUTCOME_LABELS: Record<Attempt['outcome'], string> = {
  planned: 'planned',
  escalated: 'escalated',
  passed: 'passed',
  failed: 'failed',
  unverified: 'not verified',
};

/** Returns the facts that qualify the status, one sentence each. */
export function listVerificationNotes({ failedBefore, changedTests, failedCommand }: Verification): string[] {
  return [
    failedBefore && 'Before the run began, the check was failing.',
    changedTests && `The agent changed the tests: ${formatFileList(changedTests)}.`,
    failedCommand && `The agent's last test command failed: ${failedCommand}`,
  ].filter((note) => typeof note === 'string');
}

/** Returns the model, outcome and cost of each attempt. */
export const createAttemptRows = (attempts: Attempt[]): string[][] =>
  attempts.map(({ model, outcome, costUsd }) => [model, OUTCOME_LABELS[outcome], formatUsd(costUsd)]);
