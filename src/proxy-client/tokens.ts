// Token estimates and `TokenUsage` helpers.

import type { TokenUsage } from './protocol.ts';

export const BYTES_PER_TOKEN = 4;
export const TOKENS_PER_IMAGE = 1600;

export const estimateTokensFromBytes = (byteCount: number): number => Math.ceil(byteCount / BYTES_PER_TOKEN);

export const createEmptyUsage = (): TokenUsage => ({
  input_tokens: 0,
  output_tokens: 0,
  cache_read_input_tokens: 0,
  cache_creation_input_tokens: 0,
});

/** All input tokens: uncached, read from the cache and written to it. */
export const getPromptTokenCount = (usage: TokenUsage): number =>
  usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;

export const subtractUsage = (total: TokenUsage, part: TokenUsage): TokenUsage => ({
  input_tokens: total.input_tokens - part.input_tokens,
  output_tokens: total.output_tokens - part.output_tokens,
  cache_read_input_tokens: total.cache_read_input_tokens - part.cache_read_input_tokens,
  cache_creation_input_tokens: total.cache_creation_input_tokens - part.cache_creation_input_tokens,
});
