// Replaces the history with a summary that the model writes.

import { ContextOverflowError } from '../proxy-client/response-errors.ts';
import { BYTES_PER_TOKEN } from '../proxy-client/tokens.ts';
import { truncateMiddle } from '../util/text.ts';
import type { AgentContext } from './agent-context.ts';
import type { AgentRun } from './agent-run.ts';
import { wrapInTag } from './markers.ts';
import {
  type ContentBlock,
  createTextBlock,
  estimateTokens,
  extractText,
  type Message,
  truncateToolResult,
} from './messages.ts';
import type { ModelRequest } from './model-client.ts';

const MAX_SUMMARY_ATTEMPTS = 4;
const MAX_TRUNCATED_SUMMARIES = 2;
const MAX_SUMMARY_TOKENS = 4000;
const MAX_TRANSCRIPT_ITEM_CHARACTERS = 2000;
/** Dense code and many writing systems take more tokens than `BYTES_PER_TOKEN` predicts. */
const DENSE_TEXT_FACTOR = 0.75;
/** Paths and identifiers take several tokens each, and some models reason within the same limit. */
const TOKENS_PER_SUMMARY_WORD = 4;

const toCharacterLimit = (tokenCount: number): number => Math.floor(tokenCount * BYTES_PER_TOKEN * DENSE_TEXT_FACTOR);

const SUMMARY_INSTRUCTIONS = `Summarize this transcript of a coding agent, so that it can continue from your summary alone.
Keep: what the user asked for and ruled out, decisions, files read and changed, commands and their results, errors, and what is left to do. Give exact paths and names. Respond with the summary only.`;

/** Compaction cannot help if the pinned text alone exceeds the budget, or is nearly all of the history. */
export function canCompact(context: AgentContext, tokenBudget: number): boolean {
  const { messages, tokenCount } = context.history;
  const pinnedTokens = estimateTokens(context.getPinnedText());
  return pinnedTokens <= tokenBudget && (messages.length > 1 || tokenCount - pinnedTokens > tokenBudget / 4);
}

/**
 * Replaces the history with a summary, the pinned text and the last exchange, together well under `tokenBudget`.
 * `requestedFocus` is what the user wants the summary to keep, if the user asked for it. Returns false if a hook blocks it.
 */
export async function compactHistory(
  context: AgentContext,
  run: AgentRun,
  tokenBudget: number,
  requestedFocus?: string,
): Promise<boolean> {
  const hookResult = await context.hooks?.runPreCompact(requestedFocus, run.signal);
  if (hookResult?.isBlocked) return false;
  const focus = [requestedFocus, hookResult?.instructions].filter(Boolean).join('\n');
  const { history, emit, outputs } = context;
  const { messages } = history;
  const lastExchange = getLastExchange(messages, tokenBudget / 4);
  const transcript = formatTranscript(
    messages.slice(0, messages.length - lastExchange.length),
    MAX_TRANSCRIPT_ITEM_CHARACTERS,
  );
  const { maxOutputTokens } = await run.getModelLimits();
  const maxTokens = Math.min(MAX_SUMMARY_TOKENS, Math.ceil(tokenBudget / 6), maxOutputTokens);
  const summary = await requestSummary(run, transcript, { maxTokens, tokenBudget, focus });
  if (!summary) {
    const text = 'The model wrote no complete summary, so the start and end of the conversation are kept instead.';
    emit({ type: 'notice', level: 'warning', text });
  }
  const pinnedText = truncateMiddle(context.getPinnedText(), toCharacterLimit(tokenBudget / 3));
  if (pinnedText !== context.getPinnedText()) {
    const text = 'Your request is too long to keep in full, so the model no longer sees the middle of it.';
    emit({ type: 'notice', level: 'warning', text });
  }
  const paragraphs = [
    `Earlier messages were replaced by this ${summary ? 'summary' : 'excerpt'}. Continue from it.`,
    summary ?? truncateMiddle(transcript, maxTokens * BYTES_PER_TOKEN),
    outputs.saveWithNote('The full transcript', formatTranscript(messages, Number.POSITIVE_INFINITY)),
    ...((await context.hooks?.runSessionStart('compact', run.signal)) ?? []),
    pinnedText,
  ];
  const content = [...((await context.getOrientation?.()) ?? []), createTextBlock(paragraphs.join('\n\n').trimEnd())];
  history.replaceMessages([{ role: 'user', content }, ...lastExchange]);
  context.onResultsEvicted();
  context.onHistoryCompacted?.();
  return true;
}

/**
 * Returns the last assistant message and the message after it, with tool results truncated to fit `maxTokens`.
 * Without them, the model would repeat its last calls.
 */
function getLastExchange(messages: Message[], maxTokens: number): Message[] {
  const [assistantMessage, userMessage] = messages.slice(-2);
  if (assistantMessage?.role !== 'assistant' || !userMessage) return [];
  const maxResultCharacters = toCharacterLimit(maxTokens / 2 / userMessage.content.length);
  const content = userMessage.content.map((block) =>
    block.type === 'tool_result' ? truncateToolResult(block, maxResultCharacters) : block,
  );
  const exchange = [assistantMessage, { ...userMessage, content }];
  return estimateTokens(exchange) <= maxTokens ? exchange : [];
}

/**
 * `transcript` may already exceed the context window, so it is truncated to fit. Returns undefined if the summary is
 * empty or keeps reaching `maxTokens`: a truncated summary lacks its end, which is the latest work and what is left.
 */
async function requestSummary(
  run: AgentRun,
  transcript: string,
  { maxTokens, tokenBudget, focus }: { maxTokens: number; tokenBudget: number; focus: string },
): Promise<string | undefined> {
  let maxCharacters = Math.min(transcript.length, toCharacterLimit(tokenBudget / 2));
  let overflowCount = 0;
  for (let truncationCount = 0; truncationCount < MAX_TRUNCATED_SUMMARIES; ) {
    const maxWords = Math.ceil(maxTokens / TOKENS_PER_SUMMARY_WORD / 3 ** truncationCount);
    const instructions = `${SUMMARY_INSTRUCTIONS} Use at most ${maxWords} words.${focus && `\nThe user adds: ${focus}`}`;
    const prompt = `${wrapInTag('transcript', truncateMiddle(transcript, maxCharacters))}\n\n${instructions}`;
    const request: ModelRequest = {
      max_tokens: maxTokens,
      messages: [{ role: 'user', content: [createTextBlock(prompt)] }],
    };
    try {
      const { content, isTruncated, stopReason } = await run.requestResponse(request, () => {});
      if (stopReason === 'refusal') return undefined;
      // The margin admits any complete summary, but not one from a server that ignores `max_tokens`.
      if (!isTruncated) return truncateMiddle(extractText(content), 2 * maxTokens * BYTES_PER_TOKEN) || undefined;
      truncationCount++;
    } catch (error) {
      if (!(error instanceof ContextOverflowError) || ++overflowCount === MAX_SUMMARY_ATTEMPTS) throw error;
      maxCharacters >>= 1;
    }
  }
  return undefined;
}

function formatTranscript(messages: Message[], maxItemCharacters: number): string {
  const truncateItem = (text: string): string => truncateMiddle(text, maxItemCharacters);
  const formatBlock = (block: ContentBlock, role: Message['role']): string | undefined => {
    if (block.type === 'text') return `${role}: ${block.text}`;
    if (block.type === 'tool_use') return `call ${block.name}: ${truncateItem(JSON.stringify(block.input))}`;
    if (block.type !== 'tool_result') return undefined;
    return `${block.is_error ? 'error' : 'result'}: ${truncateItem(extractText(block.content))}`;
  };
  return messages
    .flatMap(({ role, content }) => content.flatMap((block) => formatBlock(block, role) ?? []))
    .join('\n\n');
}
