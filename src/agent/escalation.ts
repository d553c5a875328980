// Decides which failures justify a stronger model, and describes a failed attempt to that model.
import { formatFileList, truncateLine } from '../util/text.ts';
import { wrapInTag } from './markers.ts';

/** Failures of the model itself. A cost cap, the step limit or a provider's error is no evidence against it. */
const ESCALATION_CODES = ['verify_failed', 'repeat_limit', 'stalled', 'empty_reply', 'malformed_call', 'output_limit'];
const MAX_ANSWER_LENGTH = 400;

interface FailedAttempt {
  model: string;
  /** The message of the error that ended the attempt. */
  reason: string;
  /** The files whose changes were undone. */
  changedFiles?: string[];
  /** The files whose changes could not be undone. */
  remainingFiles?: string[];
  /** The model's last answer. */
  answer?: string;
}

export const isEscalationCode = (code: string | undefined): boolean => ESCALATION_CODES.includes(code ?? '');

/** Returns the summary that the next model gets instead of the attempt's transcript. */
export function formatAttemptSummary(attempt: FailedAttempt): string {
  const { model, reason, changedFiles = [], remainingFiles = [], answer } = attempt;
  const details = [answer && `Its last answer: ${truncateLine(answer, MAX_ANSWER_LENGTH)}`, reason];
  return [
    `Another model (${model}) attempted this task and failed:`,
    wrapInTag('failure', details.filter(Boolean).join('\n')),
    changedFiles.length > 0 && `Its changes to these files were undone: ${formatFileList(changedFiles)}.`,
    remainingFiles.length > 0 && `Its changes to these files could not be undone: ${formatFileList(remainingFiles)}.`,
    'Do the task yourself, from the files as they are now.',
  ]
    .filter(Boolean)
    .join('\n');
}
