// Runs a verify command, and returns its failures to the model for repair. Conversations and swarms share this.
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { takeHead, takeTail, truncateMiddle } from '../util/text.ts';
import { wrapInTag } from './markers.ts';
import { OutputStore } from './output-store.ts';
import type { ToolCall } from './tools/tool-definition.ts';
import { runStandaloneCommand, type ToolExecutorOptions } from './tools/tool-executor.ts';

const MAX_REPAIR_COUNT = 3;
const CHECK_TIMEOUT_MS = 30 * 60_000;
const MAX_OUTPUT_LENGTH = 4000;
/** The end of the output is always kept, because test runners print their summary there. */
const OUTPUT_TAIL_LENGTH = 1000;
const MAX_LINE_LENGTH = 400;
const CONTEXT_LINES_BEFORE = 2;
const CONTEXT_LINES_AFTER = 10;
const FAILURE_LINE =
  /\b(?:fail(?:ed|ure|ing|s)?|not ok|panic(?:ked)?|traceback)\b|(?:error|exception)\b|^E {2}|[✗✘✖×●]/i;
/** The name of a passing test can contain a word such as "error". */
const SUCCESS_LINE = /^\s*(?:ok\b|PASS\b|--- PASS|=== RUN|# Subtest|[✓✔√])|\bPASSED\b|\.\.\. ok$/;

export interface CheckResult {
  command: string;
  exitCode: number;
  /** The part of the output that is relevant to a failure. */
  output: string;
}

export interface RepairSteps {
  check(): Promise<CheckResult>;
  /** Sends `feedback` to the model, and resolves when the model has finished again. */
  repair(feedback: string, failure: CheckResult): Promise<void>;
  /** Whether the command already failed before the model changed anything. */
  failedBefore?: boolean;
}

/** Receives the whole of an output that the Bash tool truncates, because a failure can be anywhere in it. */
class FullOutputCapture extends OutputStore {
  text: string | undefined;

  override saveWithNote(_label: string, text: string): string {
    this.text = text;
    return '';
  }
}

/**
 * Runs `command` as a Bash call, under the same sandbox and permission mode as the agent's commands. The agent's
 * `Bash(…)` patterns do not apply, because the user chose the command. Throws `verify_not_run` if it is denied.
 */
export async function runCheck(
  options: ToolExecutorOptions,
  command: string,
  call: Partial<ToolCall> & { signal: AbortSignal },
): Promise<CheckResult> {
  const capture = new FullOutputCapture(options.project, 'verify');
  try {
    const { exitCode, output } = await runStandaloneCommand(
      { ...options, commandPatternLists: undefined, outputs: capture },
      { command, timeoutMs: CHECK_TIMEOUT_MS, ...call },
    );
    const fullOutput = capture.text ?? output;
    const excerpt = extractRelevantOutput(output, fullOutput);
    const note = exitCode !== 0 && excerpt !== output && options.outputs?.saveWithNote('The full output', fullOutput);
    return { command, exitCode, output: note ? `${excerpt}\n${note}` : excerpt };
  } catch (error) {
    call.signal.throwIfAborted();
    throw new RoundhouseError('verify_not_run', `verify did not run: ${getErrorMessage(error)}`, { cause: error });
  }
}

/** Returns the passing result. Throws `verify_failed` if the check still fails after `MAX_REPAIR_COUNT` repairs. */
export async function verifyWithRepairs(steps: RepairSteps): Promise<CheckResult> {
  for (let repairNumber = 1; ; repairNumber++) {
    const result = await steps.check();
    if (result.exitCode === 0) return result;
    if (repairNumber > MAX_REPAIR_COUNT) throw createCheckFailedError(result);
    await steps.repair(formatRepairRequest(result, repairNumber, steps.failedBefore), result);
  }
}

export const createCheckFailedError = ({ command, exitCode, output }: CheckResult): RoundhouseError =>
  new RoundhouseError('verify_failed', `verify failed with exit code ${exitCode}: ${command}\n${output}`.trimEnd());

function formatRepairRequest(result: CheckResult, repairNumber: number, failedBefore = false): string {
  const baselineNote = failedBefore ? ' It also failed before you began.' : '';
  return [
    `The task is not done: the check \`${result.command}\` failed with exit code ${result.exitCode}.${baselineNote}`,
    wrapInTag('output', result.output),
    `Fix the cause, then finish, and the check runs again (repair ${repairNumber} of ${MAX_REPAIR_COUNT}). Do not weaken, skip or delete tests to make it pass.`,
  ].join('\n');
}

/** Reduces a long `output` to the first failures in its untruncated form `fullOutput`, and its own end. */
export function extractRelevantOutput(output: string, fullOutput = output): string {
  if (output.length <= MAX_OUTPUT_LENGTH) return output;
  const lines = takeHead(fullOutput, Math.max(0, fullOutput.length - OUTPUT_TAIL_LENGTH)).split('\n');
  let excerpt = '';
  let nextIndex = 0;
  for (const [index, line] of lines.entries()) {
    if (excerpt.length >= MAX_OUTPUT_LENGTH) break;
    if (!FAILURE_LINE.test(line) || SUCCESS_LINE.test(line)) continue;
    const startIndex = Math.max(index - CONTEXT_LINES_BEFORE, nextIndex);
    if (startIndex > nextIndex) excerpt += '[…]\n';
    nextIndex = index + CONTEXT_LINES_AFTER + 1;
    for (const keptLine of lines.slice(startIndex, nextIndex)) excerpt += `${takeHead(keptLine, MAX_LINE_LENGTH)}\n`;
  }
  if (!excerpt) return truncateMiddle(output, MAX_OUTPUT_LENGTH);
  const head = takeHead(excerpt, MAX_OUTPUT_LENGTH - OUTPUT_TAIL_LENGTH).trimEnd();
  return `${head}\n[…]\n${takeTail(output, OUTPUT_TAIL_LENGTH)}`.toWellFormed();
}
