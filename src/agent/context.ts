// Builds each model request, and clears or compacts the history to keep it cheap and within the context window.
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { ContextOverflowError } from '../proxy-client/response-errors.ts';
import { getPromptTokenCount } from '../proxy-client/tokens.ts';
import { formatCount } from '../usage/format.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../util/errors.ts';
import type { AgentContext } from './agent-context.ts';
import { type AgentRun, isSmallModel, type ModelLimits } from './agent-run.ts';
import { clearBatch, isClearingWorthwhile, planClearing } from './clearing.ts';
import { canCompact, compactHistory } from './compaction.ts';
import type { History } from './history.ts';
import type { AgentEventListener } from './host.ts';
import { type ContentBlock, createTextBlock, estimateTokens, type Message, removeImages } from './messages.ts';
import type { ModelRequest } from './model-client.ts';
import type { ModelResponse } from './response-stream.ts';

/** The fraction of the context window at which the history is compacted. */
const COMPACTION_THRESHOLD = 0.85;
/** Clearing replaces a compaction if it leaves at most this fraction of the history's token budget. */
const MAX_FILL_AFTER_CLEARING = 0.7;
const MAX_OVERFLOW_RETRIES = 3;
const CACHE_CONTROL = { type: 'ephemeral' } as const;

/** The part of a request that is the same in every step, and is therefore cached by the provider. */
type RequestPrefix = Pick<ModelRequest, 'system' | 'tools'>;

/** Requests the next response. Compacts the history if clearing leaves it near the window, and after an overflow. */
export async function requestNextResponse(
  context: AgentContext,
  run: AgentRun,
  onStreamEvent: AgentEventListener,
): Promise<ModelResponse> {
  let overflowCount = 0;
  for (;;) {
    const limits = await run.getModelLimits();
    const prefix = buildRequestPrefix(context, limits);
    const tokenBudget = getHistoryTokenBudget(prefix, limits);
    clearOldSteps(context, limits, tokenBudget);
    if ((overflowCount > 0 || context.history.tokenCount > tokenBudget) && canCompact(context, tokenBudget)) {
      context.emit({ type: 'notice', level: 'info', text: 'Compacting the conversation to fit the context window.' });
      // Another overflow after compaction shows that the window is smaller than reported, so each halves the budget.
      await compactHistory(context, run, tokenBudget / 2 ** Math.max(overflowCount - 1, 0));
    }
    try {
      return await sendHistory(context.history, run, prefix, limits, onStreamEvent);
    } catch (error) {
      if (removeRejectedImages(context, error)) continue;
      if (!(error instanceof ContextOverflowError)) throw error;
      const contextWindow = error.contextWindow ?? limits.contextWindow;
      run.recordContextWindow(limits, contextWindow);
      const canShrink = canCompact(context, tokenBudget) || contextWindow < limits.contextWindow;
      if (canShrink && ++overflowCount <= MAX_OVERFLOW_RETRIES) continue;
      const remediation = 'Shorten the request, or choose a model with a larger context window.';
      throw new RoundhouseError(
        'context_overflow',
        `The request does not fit: ${getErrorMessage(error)}. ${remediation}`,
      );
    }
  }
}

/** Clears when that is cheaper than resending, or avoids a compaction, which costs a request and loses detail. */
function clearOldSteps(context: AgentContext, { price }: ModelLimits, tokenBudget: number): void {
  if (!context.isClearingEnabled()) return;
  const { history, outputs, emit } = context;
  const isOverBudget = history.tokenCount > tokenBudget;
  const batch = isOverBudget ? planClearing(history, 1) : planClearing(history);
  if (!batch) return;
  const avoidsCompaction = history.tokenCount - batch.savedTokens <= tokenBudget * MAX_FILL_AFTER_CLEARING;
  if (!(isOverBudget ? avoidsCompaction : isClearingWorthwhile(batch, price))) return;
  clearBatch(history, batch, outputs);
  context.onResultsEvicted();
  const text = `Cleared about ${formatCount(batch.savedTokens)} tokens of old tool calls. The model can read them again.`;
  emit({ type: 'notice', level: 'info', text });
}

export function buildRequestPrefix(context: AgentContext, limits: ModelLimits): RequestPrefix {
  const tools = context
    .getDeclaredTools(limits)
    .map(({ name, description, inputSchema }) => ({ name, description, input_schema: inputSchema }));
  return {
    tools: tools.length > 0 ? tools : undefined,
    system: [{ ...createTextBlock(context.getSystemPrompt(limits)), cache_control: CACHE_CONTROL }],
  };
}

export function getHistoryTokenBudget(prefix: RequestPrefix, { contextWindow, maxOutputTokens }: ModelLimits): number {
  const maxInputTokens = Math.min(contextWindow * COMPACTION_THRESHOLD, contextWindow - maxOutputTokens);
  return Math.max(maxInputTokens - estimateTokens(prefix), contextWindow / 4);
}

async function sendHistory(
  history: History,
  run: AgentRun,
  prefix: RequestPrefix,
  limits: ModelLimits,
  onStreamEvent: AgentEventListener,
): Promise<ModelResponse> {
  history.setPrefixHash(hash('sha256', JSON.stringify(prefix)));
  const usesThinking = limits.thinking && !isSmallModel(limits);
  const request: ModelRequest = {
    max_tokens: limits.maxOutputTokens,
    thinking: usesThinking ? { type: 'adaptive', display: 'summarized' } : undefined,
    // One cache breakpoint ends the prefix. This one follows the end of the history without modifying any message.
    cache_control: CACHE_CONTROL,
    ...prefix,
    messages: addClearingBreakpoints(history),
  };
  const response = await run.requestResponse(request, onStreamEvent);
  history.calibrateTokenCount(getPromptTokenCount(response.usage) - estimateTokens(prefix));
  return response;
}

/**
 * Anthropic caches only up to a breakpoint, and searches only 20 blocks back from one. The breakpoint after the latest
 * batch writes the cleared part to the cache, and the one after the batch before it reads the unchanged part.
 */
function addClearingBreakpoints({ messages, clearedBoundaries }: History): Message[] {
  const markedMessages = [...messages];
  for (const { messageIndex, blockIndex } of clearedBoundaries.slice(-2)) {
    const { role, content } = markedMessages[messageIndex] as Message;
    const markedBlock = { ...content[blockIndex], cache_control: CACHE_CONTROL } as ContentBlock;
    markedMessages[messageIndex] = { role, content: content.with(blockIndex, markedBlock) };
  }
  return markedMessages;
}

/**
 * Providers limit the count, dimensions and size of images, and one violation would fail every later request.
 * Returns true if `error` is such a rejection and images were removed.
 */
function removeRejectedImages(context: AgentContext, error: unknown): boolean {
  const { history, emit } = context;
  if (getErrorCode(error) !== 'invalid_request_error' || !/image/i.test(getErrorMessage(error))) return false;
  const messages = removeImages(history.messages);
  if (isDeepStrictEqual(messages, history.messages)) return false;
  emit({
    type: 'notice',
    level: 'warning',
    text: `Images are removed from the conversation. ${getErrorMessage(error)}`,
  });
  history.replaceMessages(messages);
  context.onResultsEvicted();
  return true;
}
