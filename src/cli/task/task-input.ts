// Builds the text of a task from `--task` and piped stdin.

import { wrapInTag } from '../../agent/markers.ts';
import { createUsageError } from '../../util/errors.ts';
import type { TaskOptions } from './options.ts';
import { readStdin } from './stdin.ts';

/** The task for `--continue` or `--resume` without `--task`. */
const DEFAULT_RESUME_TASK = 'Continue.';

/** Piped text follows `--task` as data. Without `--task`, or with `--task -`, it is the task. */
export async function readTaskText(options: TaskOptions): Promise<string> {
  if (options.task === '-') {
    const text = await readStdin({ isRequired: true });
    if (text.trim()) return text;
    throw createUsageError('The task is empty: nothing came on stdin.');
  }
  const pipedText = process.stdin.isTTY ? '' : await readStdin({ isRequired: false });
  const hasPipedText = pipedText.trim() !== '';
  if (options.task?.trim()) {
    return hasPipedText ? `${options.task}\n\n${wrapInTag('stdin', pipedText.replace(/\n$/, ''))}` : options.task;
  }
  if (options.task === undefined && hasPipedText) return pipedText;
  if (options.task === undefined && (options.continue || options.resume !== undefined)) return DEFAULT_RESUME_TASK;
  throw createUsageError('Give a task with --task "…". See --help for the options and commands.');
}
