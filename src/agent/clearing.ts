// Replaces old tool calls and their results with one line each, when that saves more than the cache that it invalidates.
import type { ToolResultBlockParam, ToolUseBlockParam } from '@anthropic-ai/sdk/resources/messages';
import type { ModelPrice } from '../proxy-client/protocol.ts';
import { truncateLine } from '../util/text.ts';
import type { History } from './history.ts';
import {
  type ContentBlock,
  createDataBlock,
  createReminderBlock,
  estimateTokens,
  extractText,
  type Message,
  removeThinking,
} from './messages.ts';
import type { OutputStore } from './output-store.ts';
import { resolveToolName } from './tools/normalization/tool-names.ts';
import { BUILT_IN_TOOLS, formatParameters, getToolMetadata, type ToolMetadata } from './tools/tool-metadata.ts';

/** The latest steps are never cleared. A step is one response with its tool results. */
const RECENT_STEP_COUNT = 12;
/** Together with `RECENT_STEP_COUNT`, this exempts a short task, which would end before clearing paid off. */
const MIN_BATCH_STEPS = 10;
/** Bounds how often thinking is dropped, even where rewriting the history costs nothing. */
const MIN_BATCH_TOKENS = 10_000;
/** The estimated size of the line that replaces a call. */
const TOKENS_PER_CLEARED_CALL = 20;
/** An error up to this length is kept whole, because a denial can contain the user's reason. */
const MAX_WHOLE_ERROR_CHARACTERS = 800;
const EXCERPT_CHARACTERS = 120;
/** Relative to the input price. Used if the model's cache prices are unknown, or it is free. */
const DEFAULT_CACHE_PRICES = { read: 0.1, write: 1.25 };

interface Step {
  response: Message;
  /** The user message that follows `response`: tool results, reminders and the user's next message. */
  nextMessage: Message;
  clearedCalls: ToolUseBlockParam[];
}

/** The steps after the previous batch and before the recent ones. */
interface ClearingBatch {
  startIndex: number;
  steps: Step[];
  savedTokens: number;
  /** Each step's saved tokens, times the number of requests that have sent them since the step became old. */
  resentTokens: number;
  /** The tokens that the provider has to cache again after this batch is cleared. */
  invalidatedTokens: number;
}

/** Returns undefined if the history has fewer than `minStepCount` old steps. It changes nothing. */
export function planClearing(history: History, minStepCount = MIN_BATCH_STEPS): ClearingBatch | undefined {
  const { messages } = history;
  // Roles alternate, and both the history and its cleared part start and end with a user message.
  const startIndex = (history.clearedBoundaries.at(-1)?.messageIndex ?? 0) + 1;
  const stepCount = Math.floor((messages.length - startIndex) / 2) - RECENT_STEP_COUNT;
  if (stepCount < minStepCount || messages[startIndex]?.role !== 'assistant') return undefined;
  const pendingMessages = messages.slice(startIndex);
  const latestTodoCall = pendingMessages
    .flatMap(getToolCalls)
    .findLast((call) => isCallTo(call, BUILT_IN_TOOLS.todoWrite));
  // A skill's text is instructions for the rest of the task.
  const isClearable = (call: ToolUseBlockParam): boolean =>
    call !== latestTodoCall && !isCallTo(call, BUILT_IN_TOOLS.skill);
  const batch: ClearingBatch = { startIndex, steps: [], savedTokens: 0, resentTokens: 0, invalidatedTokens: 0 };
  for (let index = 0; index < stepCount; index++) {
    const [response, nextMessage] = pendingMessages.slice(2 * index, 2 * index + 2) as [Message, Message];
    const step = { response, nextMessage, clearedCalls: getToolCalls(response).filter(isClearable) };
    const savedTokens = estimateSavedTokens(step);
    batch.steps.push(step);
    batch.savedTokens += savedTokens;
    batch.resentTokens += savedTokens * (stepCount - 1 - index);
  }
  batch.invalidatedTokens = estimateTokens(removeThinking(pendingMessages)) - batch.savedTokens;
  return batch;
}

/**
 * The number of remaining steps is unknown, so this is the rent-or-buy rule: clear once resending the old steps has
 * cost as much as the cache miss will. If the task then ends at once, it loses at most that amount.
 */
export function isClearingWorthwhile(batch: ClearingBatch, price: ModelPrice | undefined): boolean {
  const { read, write } =
    price?.input && price.cacheRead !== undefined
      ? { read: price.cacheRead, write: price.cacheWrite || price.input }
      : DEFAULT_CACHE_PRICES;
  return batch.savedTokens >= MIN_BATCH_TOKENS && batch.resentTokens * read >= batch.invalidatedTokens * (write - read);
}

/**
 * Saves each call of `batch` in `outputs`, and then removes it from `history`. A call is removed whole: a model imitates
 * its earlier calls, so a placeholder in the input of an old Write could end up in a file.
 */
export function clearBatch(history: History, { startIndex, steps }: ClearingBatch, outputs: OutputStore): void {
  const messages: Message[] = [];
  let lines: string[] = [];
  const flushLines = (): void => {
    if (lines.length > 0) messages.push({ role: 'user', content: [createDataBlock('cleared-steps', lines)] });
    lines = [];
  };
  const appendMessage = (role: Message['role'], content: ContentBlock[]): void => {
    if (content.length === 0) return;
    flushLines();
    messages.push({ role, content });
  };
  for (const { response, nextMessage, clearedCalls } of steps) {
    const clearedIds = new Set(clearedCalls.map(({ id }) => id));
    const isKept = (block: ContentBlock): boolean =>
      !(block.type === 'tool_use' && clearedIds.has(block.id)) &&
      !(block.type === 'tool_result' && clearedIds.has(block.tool_use_id));
    const nextBlocks = nextMessage.content.filter(isKept);
    // Left as a message, "Let me read it:" would be an example of announcing a call without making it.
    if (clearedCalls.length > 0 && clearedCalls.length === getToolCalls(response).length) {
      const text = extractText(response.content).trim();
      if (text) lines.push(`You wrote: ${text}`);
    } else {
      appendMessage('assistant', response.content.filter(isKept));
      appendMessage('user', nextBlocks.splice(0, nextBlocks.filter(({ type }) => type === 'tool_result').length));
    }
    for (const call of clearedCalls) lines.push(saveCall(call, findResult(nextMessage, call), outputs));
    appendMessage('user', nextBlocks);
  }
  flushLines();
  if (history.clearedBoundaries.length === 0) {
    const explanation = `<cleared-steps> lists your earlier calls as "ID tool summary". They did run. For the full input and output of one, Read ${outputs.getPath('ID')} instead of repeating it. Files may have changed since.`;
    appendMessage('user', [createReminderBlock(explanation)]);
  }
  history.clearMessages(startIndex, startIndex + 2 * steps.length, messages);
}

/** The history has the name that the model wrote, which can be another agent's, such as `update_plan`. */
const isCallTo = ({ name }: ToolUseBlockParam, tool: ToolMetadata): boolean =>
  resolveToolName(name, [tool.name], (candidate) => candidate === tool.name) === tool.name;

const getToolCalls = ({ content }: Message): ToolUseBlockParam[] =>
  content.filter((block) => block.type === 'tool_use');

const findResult = ({ content }: Message, { id }: ToolUseBlockParam): ToolResultBlockParam | undefined =>
  content.filter((block) => block.type === 'tool_result').find((result) => result.tool_use_id === id);

function estimateSavedTokens({ nextMessage, clearedCalls }: Step): number {
  const blocks = clearedCalls.flatMap((call) => [call, findResult(nextMessage, call)]);
  return estimateTokens(blocks) - clearedCalls.length * TOKENS_PER_CLEARED_CALL;
}

/** Returns the line that replaces the call. */
function saveCall(call: ToolUseBlockParam, result: ToolResultBlockParam | undefined, outputs: OutputStore): string {
  const { name, input } = call;
  const parameters = formatParameters(input);
  const output = extractText(result?.content);
  const id = outputs.saveText(`${name}\n${parameters}\n\n${result?.is_error ? 'Error' : 'Result'}:\n${output}`);
  const maxErrorLength = output.length <= MAX_WHOLE_ERROR_CHARACTERS ? output.length : EXCERPT_CHARACTERS;
  const errorSuffix = result?.is_error ? ` (failed: ${truncateLine(output, maxErrorLength)})` : '';
  // A repaired call can have parameter names that no summary knows. An outdated to-do list needs no summary.
  const fallbackSummary = isCallTo(call, BUILT_IN_TOOLS.todoWrite) ? '' : truncateLine(parameters, EXCERPT_CHARACTERS);
  const summary = getToolMetadata(name).summarize(input) || fallbackSummary;
  return `${id} ${name} ${summary}${errorSuffix}`;
}
