import type { TokenUsage } from '../../proxy-client/protocol.ts';
import { estimateTokensFromBytes } from '../../proxy-client/tokens.ts';
import type { AttemptUsage, PriceModifiers } from '../../usage/cost-estimate.ts';

/** `promptTokens` includes the cached tokens, as every provider except Anthropic reports it. */
export function createTokenUsage(
  promptTokens: number,
  outputTokens: number,
  cacheReadTokens = 0,
  cacheWriteTokens = 0,
): TokenUsage {
  return {
    input_tokens: Math.max(0, promptTokens - cacheReadTokens - cacheWriteTokens),
    output_tokens: outputTokens,
    cache_read_input_tokens: cacheReadTokens,
    cache_creation_input_tokens: cacheWriteTokens,
  };
}

/** Accumulates the usage of one upstream attempt, so that it can be charged even if it fails or is aborted. */
export class UsageMeter {
  readonly estimatedInputTokens: number;
  /** The latest token counts from the provider. */
  reportedUsage: TokenUsage | undefined;
  /** The part of the reported output tokens that was reasoning. */
  reasoningTokenCount: number | undefined;
  costUsd: number | undefined;
  hourCacheWriteTokens: number | undefined;
  readonly modifiers: PriceModifiers = {};
  outputCharacterCount = 0;
  /** The model has finished, so `reportedUsage` is final. */
  isFinal = false;

  constructor(estimatedInputTokens: number) {
    this.estimatedInputTokens = estimatedInputTokens;
  }

  get hasReachedModel(): boolean {
    return this.reportedUsage !== undefined || this.outputCharacterCount > 0;
  }

  /** Returns the provider's final counts, or an estimate if there are none. */
  getAttemptUsage(): AttemptUsage {
    const { reportedUsage, costUsd, hourCacheWriteTokens, modifiers } = this;
    if (reportedUsage && this.isFinal)
      return { usage: reportedUsage, costUsd, hourCacheWriteTokens, modifiers, estimated: false };
    const usage = reportedUsage ?? createTokenUsage(this.estimatedInputTokens, 0);
    const output_tokens = Math.max(usage.output_tokens, estimateTokensFromBytes(this.outputCharacterCount));
    return { usage: { ...usage, output_tokens }, costUsd, hourCacheWriteTokens, modifiers, estimated: true };
  }
}
