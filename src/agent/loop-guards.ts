// Stops an agent loop that makes no progress: one that repeats its calls, or keeps returning unusable responses.
import { hash } from 'node:crypto';
import type { ToolResultBlockParam, ToolUseBlockParam } from '@anthropic-ai/sdk/resources/messages';
import type { UnparsedCallReason } from '../proxy-client/protocol.ts';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { truncateLine } from '../util/text.ts';
import type { History } from './history.ts';
import { createReminderBlock, extractText } from './messages.ts';
import { BUILT_IN_TOOLS, getToolMetadata, ROUNDHOUSE_TOOL_PREFIX } from './tools/tool-metadata.ts';

const MAX_REPEATED_FAILURES = 5;
const REPEATED_STEPS_BEFORE_REMINDER = 4;
const MAX_REPEATED_STEPS = 7;
/** Reading several files once more, as after compaction, is no loop: one call must also recur this often. */
const MIN_CALL_REPEATS = 2;
/** A polling call that takes this long has waited for a background job. */
const MIN_WAIT_MS = 1000;
const MAX_CONSECUTIVE_RESPONSE_ERRORS = 3;
const POLLING_TOOL_NAMES = [BUILT_IN_TOOLS.bashOutput.name, `${ROUNDHOUSE_TOOL_PREFIX}swarm_status`];
const REPETITION_REMINDER =
  'You are repeating calls whose results you already have. Do something different, or give your final answer.';

export interface ToolCallOutcome {
  call: ToolUseBlockParam;
  result: ToolResultBlockParam;
  mayHaveChangedFiles: boolean;
  durationMs: number;
}

/** Returns a check for each step's outcomes. It throws `repeat_limit` when the same call fails 5 times in a row. */
export function createLoopDetector(): (outcomes: ToolCallOutcome[]) => void {
  let failureCounts = new Map<string, number>();
  let previousChangeKeys = '';
  return (outcomes) => {
    // Rerunning failing tests after a different edit is progress, so a new change resets the counts.
    const changeKeys = outcomes
      .filter(({ mayHaveChangedFiles }) => mayHaveChangedFiles)
      .map(({ call }) => getCallKey(call))
      .join();
    const previousCounts = changeKeys && changeKeys !== previousChangeKeys ? new Map<string, number>() : failureCounts;
    previousChangeKeys = changeKeys;
    failureCounts = new Map();
    for (const { call, result } of outcomes.filter((outcome) => outcome.result.is_error)) {
      const key = getCallKey(call);
      const failureCount = (failureCounts.get(key) ?? previousCounts.get(key) ?? 0) + 1;
      failureCounts.set(key, failureCount);
      if (failureCount < MAX_REPEATED_FAILURES) continue;
      const cause = truncateLine(extractText(result.content), 300);
      const message = `Stopped: the same ${call.name} call failed ${failureCount} times in a row. ${cause}`;
      throw new RoundhouseError('repeat_limit', message);
    }
  };
}

/**
 * Returns a check for each step's outcomes. A step is repeated if each of its calls was made before, with the same
 * result. After 4 such steps in a row it appends a reminder to `history`, and after 7 it throws `repeat_limit`. This
 * covers successful calls, and cycles of several calls.
 */
export function createStallDetector(history: History): (outcomes: ToolCallOutcome[]) => void {
  const seenKeys = new Set<string>();
  const repeatCounts = new Map<string, number>();
  let repeatedStepCount = 0;
  return (outcomes) => {
    if (outcomes.length === 0 || outcomes.some(isWaitingCall)) return;
    const keys = outcomes.map(getOutcomeKey);
    if (keys.some((key) => !seenKeys.has(key))) {
      for (const key of keys) seenKeys.add(key);
      repeatCounts.clear();
      repeatedStepCount = 0;
      return;
    }
    repeatedStepCount++;
    for (const key of new Set(keys)) repeatCounts.set(key, (repeatCounts.get(key) ?? 0) + 1);
    if (keys.some((key) => (repeatCounts.get(key) ?? 0) < MIN_CALL_REPEATS)) return;
    if (repeatedStepCount === REPEATED_STEPS_BEFORE_REMINDER) {
      history.appendMessage('user', [createReminderBlock(REPETITION_REMINDER)]);
    }
    if (repeatedStepCount < MAX_REPEATED_STEPS) return;
    const names = [...new Set(outcomes.map(({ call }) => call.name))].join(', ');
    const message = `Stopped: the model repeated earlier calls with the same results for ${repeatedStepCount} steps in a row. The last was ${names}.`;
    throw new RoundhouseError('repeat_limit', message);
  };
}

const isWaitingCall = ({ call, durationMs }: ToolCallOutcome): boolean =>
  durationMs >= MIN_WAIT_MS && POLLING_TOOL_NAMES.includes(call.name);

/** Ignores each word of the result that has a digit, because times, durations and ids differ between equal runs. */
function getOutcomeKey({ call, result }: ToolCallOutcome): string {
  const stableText = extractText(result.content).replaceAll(/\w+/g, (word) => (/\d/.test(word) ? '' : word));
  return hash('sha256', getCallKey(call) + stableText);
}

/** The key ignores parameter order and cosmetic parameters, which models vary when they repeat a call. */
function getCallKey({ name, input }: ToolUseBlockParam): string {
  const { cosmeticParameters } = getToolMetadata(name);
  const parameters = Object.entries(input ?? {}).filter(([parameter]) => !cosmeticParameters.includes(parameter));
  return JSON.stringify([name, parameters.sort(([a], [b]) => (a < b ? -1 : 1))]);
}

/** A response that is partly or entirely unusable, which the model can correct in its next response. */
export interface RecoverableResponseError {
  /** The reminder that is sent to the model. */
  feedback: string;
  /** The error code and message that end the run if the model does not recover. */
  code: string;
  message: string;
}

export const TRUNCATED_RESPONSE_ERROR: RecoverableResponseError = {
  feedback:
    'Your response was truncated, and an unfinished tool call was not run. Continue from where it stopped, in smaller parts.',
  code: 'output_limit',
  message: "Stopped: the model's responses keep being truncated at its output limit. No unfinished call was run.",
};

export const EMPTY_RESPONSE_ERROR: RecoverableResponseError = {
  feedback: 'Your response was empty. Continue the task, or give your final answer.',
  code: 'empty_reply',
  message: 'The model keeps returning empty responses. Try again, or choose another model.',
};

export const createMalformedCallError = (cause: unknown): RecoverableResponseError => ({
  feedback: `${getErrorMessage(cause)} None of its calls was run. Make them again, each with one valid JSON object as its arguments.`,
  code: 'malformed_call',
  message: `${getErrorMessage(cause)} This keeps happening: try again, or choose another model.`,
});

const UNPARSED_CALL_FEEDBACK: Record<UnparsedCallReason, string> = {
  invalid_markup:
    'Your response has a truncated or malformed tool call, which was not run. Make the whole call again, in smaller parts if it is long.',
  plain_text:
    'You wrote a tool call as text or in a code block, so it was not run. Make it as a real tool call. If it was only an example, answer again and call it an example.',
  undeclared_tool: 'You called a tool that does not exist, so nothing was run. Call one of the declared tools.',
};

export const createUnparsedCallError = (reason: UnparsedCallReason): RecoverableResponseError => ({
  feedback: UNPARSED_CALL_FEEDBACK[reason],
  code: 'malformed_call',
  message: 'The model keeps writing tool calls as text that cannot be run. Try again, or choose another model.',
});

/** Returns a handler for each step. It appends an error's feedback to `history`, and throws the third error in a row. */
export function createResponseErrorHandler(history: History): (error: RecoverableResponseError | undefined) => void {
  let consecutiveCount = 0;
  return (error) => {
    consecutiveCount = error ? consecutiveCount + 1 : 0;
    if (!error) return;
    if (consecutiveCount === MAX_CONSECUTIVE_RESPONSE_ERRORS) throw new RoundhouseError(error.code, error.message);
    history.appendMessage('user', [createReminderBlock(error.feedback)]);
  };
}
