// Cost cap arithmetic: whether a request fits under its caps, with what output limit, and the error if it does not.

import type { Settings } from '../config/settings.ts';
import { selectAdvice } from '../util/advice.ts';
import { ASSUMED_PRICE, type BillingScope, type CostEstimate, getWorstCaseCost } from './cost-estimate.ts';
import { formatCount, formatUsd } from './format.ts';
import type { CapUsage, Ledger } from './ledger.ts';

export interface Cap extends CapUsage {
  kind: 'run' | 'proxy' | 'day';
  limitUsd: number;
}

type CapErrorCode = 'run_cap_reached' | 'daily_cap_reached';

/** A request that the budget denies. Neither a retry nor a fallback model may bypass it. */
export class BudgetError extends Error {
  /** Undefined if the cause is an unavailable ledger. */
  readonly code: CapErrorCode | undefined;

  constructor(message: string, code?: CapErrorCode) {
    super(message);
    this.code = code;
  }
}

/** A response with fewer tokens is not useful. */
const MIN_OUTPUT_TOKENS = 64;
/** Enough for nearly any agent step, so a request accepts this limit instead of waiting for its full `maxTokens`. */
const SUFFICIENT_OUTPUT_TOKENS = 16_384;

const CAP_ERRORS = {
  run: {
    code: 'run_cap_reached',
    subject: "This run's",
    terminalAdvice: 'Raise it with --max-cost or the maxCostPerRun setting.',
    editorAdvice: 'The maxCostPerRun setting is the cap of each run.',
  },
  proxy: {
    code: 'run_cap_reached',
    subject: "This proxy's",
    terminalAdvice: 'Restart it, optionally with a higher --max-cost.',
    editorAdvice: 'Raise the maxCostPerRun setting, or reload the window.',
  },
  day: {
    code: 'daily_cap_reached',
    subject: 'The daily',
    editorAdvice: "Raise today's cap, or the maxCostPerDay setting.",
    terminalAdvice:
      'Raise the maxCostPerDay setting, or for today alone run "roundhouse usage --allow USD" or "Roundhouse: Raise Today\'s Cap".',
  },
} as const;

export function getApplicableCaps(ledger: Ledger, scope: BillingScope, settings: Settings): Cap[] {
  const caps: Cap[] = [];
  const dailyCapUsd = ledger.getDailyCap(settings.maxCostPerDay);
  if (scope.run) caps.push({ kind: 'run', limitUsd: scope.runCapUsd, ...ledger.getRunCapUsage(scope.run) });
  if (scope.proxyRun) {
    caps.push({ kind: 'proxy', limitUsd: settings.maxCostPerRun, ...ledger.getRunCapUsage(scope.proxyRun) });
  }
  if (dailyCapUsd !== undefined)
    caps.push({ kind: 'day', limitUsd: dailyCapUsd, ...ledger.getDailyCapUsage(scope.run) });
  return caps;
}

/** The worst-case cost of the request with the shortest useful response. */
export const getMinimumCost = (estimate: CostEstimate, maxTokens: number): number =>
  getWorstCaseCost(estimate, Math.min(maxTokens, MIN_OUTPUT_TOKENS));

/** Returns a cap that the request would exceed even if every in-flight reservation were released. */
export const findExceededCap = (caps: Cap[], estimate: CostEstimate, maxTokens: number): Cap | undefined =>
  caps.find(({ limitUsd, spentUsd }) => spentUsd + getMinimumCost(estimate, maxTokens) > limitUsd);

/** Returns the output limit that fits under all `caps`, none of them exceeded, or 0 to wait for in-flight requests. */
export const getAffordableOutputTokens = (caps: Cap[], estimate: CostEstimate, maxTokens: number): number =>
  Math.min(maxTokens, ...caps.map((cap) => getOutputLimit(cap, estimate, maxTokens)));

function getOutputLimit({ limitUsd, spentUsd, reservedUsd }: Cap, estimate: CostEstimate, maxTokens: number): number {
  const remainingUsd = limitUsd - spentUsd - reservedUsd;
  if (getWorstCaseCost(estimate, maxTokens) <= remainingUsd) return maxTokens;
  if (reservedUsd === 0) {
    // The cap is not exceeded, so the minimum fits, and only rounding could yield less.
    return Math.max(MIN_OUTPUT_TOKENS, Math.floor((remainingUsd - estimate.maxPromptUsd) / estimate.usdPerOutputToken));
  }
  // In-flight requests will release most of their reservations, so waiting is better than a truncated response.
  return getWorstCaseCost(estimate, SUFFICIENT_OUTPUT_TOKENS) <= remainingUsd ? SUFFICIENT_OUTPUT_TOKENS : 0;
}

export function createCapError(cap: Cap, estimate: CostEstimate, maxTokens: number, settings: Settings): BudgetError {
  const { code, subject, terminalAdvice, editorAdvice } = CAP_ERRORS[cap.kind];
  const usage = formatCapUsage(cap, estimate, maxTokens, settings);
  return new BudgetError(
    `${subject} cost cap of ${formatUsd(cap.limitUsd)} is reached: ${usage}. ${selectAdvice(terminalAdvice, editorAdvice)}`,
    code,
  );
}

/** For a cap that has too little left for the next request of a remote worker, whose cost is not known here. */
export function createRemoteCapError({ kind, limitUsd, spentUsd }: Cap): BudgetError {
  const { code, subject, terminalAdvice, editorAdvice } = CAP_ERRORS[kind];
  const usage = `${formatUsd(spentUsd)} is used, and a remote worker's next request may cost more than the rest`;
  return new BudgetError(
    `${subject} cost cap of ${formatUsd(limitUsd)} is reached: ${usage}. ${selectAdvice(terminalAdvice, editorAdvice)}`,
    code,
  );
}

function formatCapUsage(cap: Cap, estimate: CostEstimate, maxTokens: number, settings: Settings): string {
  const { limitUsd, spentUsd } = cap;
  const isAssumed = cap.unpricedRequests > 0 || !estimate.isPriced;
  if (isAssumed && settings.unpricedTokensPerUsd) {
    const formatAsTokens = (usd: number): string => formatCount(Math.round(usd * settings.unpricedTokensPerUsd));
    const remainingTokens = formatAsTokens(Math.max(0, limitUsd - spentUsd));
    return `with no known price it is a cap of ${formatAsTokens(limitUsd)} tokens, and ${remainingTokens} are left`;
  }
  const nextRequest = `, and the next request may cost ${formatUsd(getMinimumCost(estimate, maxTokens))}`;
  const assumption = `. A model with no known price counts as $${ASSUMED_PRICE.input} per million input tokens and $${ASSUMED_PRICE.output} per million output tokens until you add it to the prices setting`;
  return `${formatUsd(spentUsd)} is used${spentUsd < limitUsd ? nextRequest : ''}${isAssumed ? assumption : ''}`;
}
