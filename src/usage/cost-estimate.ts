// Prices a request: an estimate before it is sent, and a charge from its reported usage afterwards.

import type { Settings } from '../config/settings.ts';
import type { ModelInfo, ModelPrice, RequestOrigin, TokenUsage } from '../proxy-client/protocol.ts';
import { createEmptyUsage, getPromptTokenCount } from '../proxy-client/tokens.ts';
import type { Charge } from './charge.ts';
import { calculateCost, getModelPrice, ONE_HOUR_CACHE_WRITE_FACTOR, type PricedProvider } from './pricing.ts';

/** The runs that a request is billed to, and their limits. */
export interface BillingScope {
  origin: RequestOrigin;
  run?: string;
  /** A subdivision of `run`, such as `TASK/SUBTASK`. */
  part?: string;
  /** The run shared by all requests through one proxy. */
  proxyRun?: string;
  runCapUsd: number;
  /** The increase to today's cap that the user has approved, applied only if that cap would reject this request. */
  dailyRaiseUsd?: number;
}

/** Options that change what a request costs. */
export interface PriceModifiers {
  hasHourCache?: boolean;
  /** Anthropic's `speed: "fast"`. */
  isFast?: boolean;
  /** Anthropic's `inference_geo: "us"`. */
  isUsOnly?: boolean;
  /** In a request, the maximum. In a response, the number that ran. */
  webSearchCount?: number;
}

/** The usage of an attempt that reached the model. */
export interface AttemptUsage {
  usage: TokenUsage;
  /** The cost as reported by the provider, if it reports one. */
  costUsd?: number;
  /** The part of `cache_creation_input_tokens` with a one-hour TTL, which costs more. */
  hourCacheWriteTokens?: number;
  /** As reported by the provider. They override those of the request. */
  modifiers?: PriceModifiers;
  /** True if the response was interrupted, so `usage` is an estimate. */
  estimated: boolean;
}

/** What determines the price of a request. */
export interface PricingContext {
  provider: PricedProvider;
  info: ModelInfo;
  settings: Settings;
  modifiers?: PriceModifiers;
}

export interface CostEstimate {
  /** The most that the request costs without its output. */
  maxPromptUsd: number;
  usdPerOutputToken: number;
  /** False if the amounts come from an assumed price. */
  isPriced: boolean;
}

/** Caps count a model with no known price at the price of Claude Opus 4.1, which few models exceed. */
export const ASSUMED_PRICE: ModelPrice = { input: 15, output: 75, cacheRead: 1.5, cacheWrite: 18.75 };
const US_ONLY_FACTOR = 1.1;
const WEB_SEARCH_USD = 0.01;
/** The tokens reserved for the results of one search, which are billed as input. */
const WEB_SEARCH_TOKENS = 10_000;

const getFastModeFactor = (model: string): number => (/opus-4-[67]/.test(model) ? 6 : 2);

const getPriceFactor = (model: string, { isFast, isUsOnly }: PriceModifiers): number =>
  (isFast ? getFastModeFactor(model) : 1) * (isUsOnly ? US_ONLY_FACTOR : 1);

export function estimateCost(context: PricingContext, maxPromptTokens: number): CostEstimate {
  const { provider, info, settings, modifiers = {} } = context;
  const searchCount = toCount(modifiers.webSearchCount);
  const promptTokens = maxPromptTokens + searchCount * WEB_SEARCH_TOKENS;
  const price = getModelPrice(provider, info, settings, promptTokens);
  const { input, output, cacheWrite = 0 } = price ?? getAssumedPrice(settings);
  const inputPrice = Math.max(cacheWrite, modifiers.hasHourCache ? input * ONE_HOUR_CACHE_WRITE_FACTOR : input);
  const factor = getPriceFactor(info.model, modifiers) / 1e6;
  return {
    maxPromptUsd: promptTokens * inputPrice * factor + searchCount * WEB_SEARCH_USD,
    usdPerOutputToken: output * factor,
    isPriced: price !== undefined,
  };
}

export const addSurcharge = (estimate: CostEstimate, surchargeUsd = 0): CostEstimate => ({
  ...estimate,
  maxPromptUsd: estimate.maxPromptUsd + surchargeUsd,
});

export const getWorstCaseCost = (estimate: CostEstimate, outputTokens: number): number =>
  estimate.maxPromptUsd + outputTokens * estimate.usdPerOutputToken;

export const createEstimatedUsage = (inputTokens: number, outputTokens: number): AttemptUsage => ({
  usage: { ...createEmptyUsage(), input_tokens: inputTokens, output_tokens: outputTokens },
  estimated: true,
});

export function createCharge(
  { provider, info, settings, modifiers }: PricingContext,
  scope: BillingScope,
  attempt: AttemptUsage,
): Charge {
  const usage: TokenUsage = {
    input_tokens: toCount(attempt.usage.input_tokens),
    output_tokens: toCount(attempt.usage.output_tokens),
    cache_read_input_tokens: toCount(attempt.usage.cache_read_input_tokens),
    cache_creation_input_tokens: toCount(attempt.usage.cache_creation_input_tokens),
  };
  const price = getModelPrice(provider, info, settings, getPromptTokenCount(usage));
  const reportedUsd = isNonNegativeNumber(attempt.costUsd) ? attempt.costUsd : undefined;
  const tokenUsd = calculateCost(usage, price ?? getAssumedPrice(settings), toCount(attempt.hourCacheWriteTokens));
  const factor = getPriceFactor(info.model, { ...modifiers, ...attempt.modifiers });
  const capUsd = reportedUsd ?? tokenUsd * factor + toCount(attempt.modifiers?.webSearchCount) * WEB_SEARCH_USD;
  return {
    timestamp: Date.now(),
    origin: scope.origin,
    run: scope.run,
    part: scope.part,
    proxyRun: scope.proxyRun,
    provider: info.provider,
    model: info.model,
    usage,
    costUsd: price || reportedUsd !== undefined ? capUsd : null,
    capUsd,
    estimated: attempt.estimated,
  };
}

/** The price at which the tokens of an unpriced model count towards caps. */
function getAssumedPrice({ unpricedTokensPerUsd }: Settings): ModelPrice {
  if (!unpricedTokensPerUsd) return ASSUMED_PRICE;
  const usdPerMillionTokens = 1e6 / unpricedTokensPerUsd;
  return { input: usdPerMillionTokens, output: usdPerMillionTokens };
}

// Usage comes from the provider. A negative or non-finite value must not reduce or corrupt a cap's total.
const isNonNegativeNumber = (value: unknown): value is number => Number.isFinite(value) && (value as number) >= 0;
const toCount = (value: unknown): number => (isNonNegativeNumber(value) ? value : 0);
