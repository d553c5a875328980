// Estimates a request's input tokens from its size in bytes, without a tokenizer.
import { BYTES_PER_TOKEN, estimateTokensFromBytes, TOKENS_PER_IMAGE } from '../../proxy-client/tokens.ts';
import { type ContentBlock, type MessagesRequest, toBlocks } from '../core/messages.ts';
import { getVisibleTools } from './tool-visibility.ts';

/** The proxy never lowers `max_tokens` below this to fit a context window or a credit balance. */
export const MIN_USEFUL_OUTPUT_TOKENS = 1024;

/** A PDF page is about 50 KB of base64 and about 2,000 tokens. */
const PDF_BYTES_PER_TOKEN = 25;

const TOKEN_PIECE = /[^\s\p{L}\d]?\p{L}+|\d|[^\s\p{L}\d]+/gu;

/** Estimates the tokens of the system prompt, tools and messages. `byteLength` is the size of the request body. */
export function estimateInputTokens(request: MessagesRequest, byteLength: number): number {
  let textBytes = byteLength - countHiddenToolBytes(request);
  for (const { content } of request.messages) if (Array.isArray(content)) textBytes -= countExcessBytes(content);
  return Math.max(1, estimateTokensFromBytes(textBytes));
}

/**
 * No tokenizer yields more than one token per byte, and digits and encoded data can reach that. A signature counts
 * too, because it may hold reasoning that the provider decrypts and bills.
 */
export function getMaxInputTokens({ messages }: MessagesRequest, estimatedInputTokens: number): number {
  let tokenCount = estimatedInputTokens * BYTES_PER_TOKEN;
  for (const { content } of messages) {
    if (!Array.isArray(content)) continue;
    for (const block of content) if (block.type === 'thinking') tokenCount += block.signature?.length ?? 0;
  }
  return tokenCount;
}

/** Counts the words, digits and punctuation runs in `content`. Open models spend at least a token on nearly each. */
export function countMinTextTokens(content: Parameters<typeof toBlocks>[0]): number {
  let tokenCount = 0;
  for (const block of toBlocks(content)) {
    if (block.type === 'tool_result') tokenCount += countMinTextTokens(block.content);
    else if (block.type === 'text') tokenCount += block.text.match(TOKEN_PIECE)?.length ?? 0;
  }
  return tokenCount;
}

/** Returns the output tokens that fit in `contextWindow`, with a 25% margin on the input estimate. */
export const getRemainingContextTokens = (estimatedInputTokens: number, contextWindow: number): number =>
  contextWindow - Math.ceil(estimatedInputTokens * 1.25);

/** Returns how many more bytes `blocks` occupy in the request than text with the same token count would. */
function countExcessBytes(blocks: ContentBlock[]): number {
  let excessBytes = 0;
  for (const block of blocks) {
    if (block.type === 'thinking') excessBytes += block.signature?.length ?? 0;
    else if (block.type === 'tool_result' && Array.isArray(block.content)) {
      excessBytes += countExcessBytes(toBlocks(block.content));
    } else if (block.type === 'image' || block.type === 'document') {
      if (block.source.type === 'text' || block.source.type === 'content') continue;
      const byteLength = block.source.type === 'base64' ? block.source.data.length : 0;
      const tokenCount = Math.max(TOKENS_PER_IMAGE, block.type === 'image' ? 0 : byteLength / PDF_BYTES_PER_TOKEN);
      excessBytes += byteLength - tokenCount * BYTES_PER_TOKEN;
    }
  }
  return excessBytes;
}

function countHiddenToolBytes(request: MessagesRequest): number {
  if (!request.tools?.some((tool) => 'defer_loading' in tool)) return 0;
  const visibleTools = new Set(getVisibleTools(request));
  return JSON.stringify(request.tools.filter((tool) => !visibleTools.has(tool))).length;
}
