// Aggregates the ledger into a usage report by day, model and origin.

import { existsSync } from 'node:fs';
import { formatModelRef } from '../config/providers.ts';
import type { Settings } from '../config/settings.ts';
import type { RequestOrigin, TokenUsage } from '../proxy-client/protocol.ts';
import { createEmptyUsage, getPromptTokenCount, subtractUsage } from '../proxy-client/tokens.ts';
import { summarizeAttempts, type VerifiedTaskReport } from './attempts.ts';
import { type CostSummary, formatLocalDate, roundUsd } from './format.ts';
import { type DayTotal, getLedgerPath, type RecordedRequest, withLedger } from './ledger.ts';
import { PRICE_TABLE_DATE } from './prices.generated.ts';
import { calculateCost, getBaselineModel } from './pricing.ts';

export interface UsageTotals extends CostSummary {
  /** Null if any request had no known price. */
  costUsd: number | null;
  /** Requests that were interrupted, and charged by estimate. */
  estimatedRequests: number;
  usage: TokenUsage;
  promptTokens: number;
  /** The fraction of prompt tokens read from the provider's cache. */
  cacheHitShare: number;
}

export interface ModelTotals extends UsageTotals {
  /** `PROVIDER:MODEL`. */
  model: string;
}

/** Today's cap, including any increase, and the amount counted towards it. */
export interface DailyCap {
  usd: number;
  usedUsd: number;
}

export interface UsageReport {
  today: UsageTotals;
  dailyCap: DailyCap | null;
  total: UsageTotals;
  /** Every day of the period, oldest first. */
  days: (UsageTotals & { day: string; models: ModelTotals[] })[];
  /** In descending order of cost. */
  models: ModelTotals[];
  origins: (UsageTotals & { origin: RequestOrigin })[];
  /** `usd` is the cost of the priced requests' tokens on the baseline model, minus their actual cost. */
  estimatedSaving: { baselineModel: string; baselineCostUsd: number; usd: number } | null;
  verifiedTasks: VerifiedTaskReport;
  latestRequests: RecordedRequest[];
  priceTableDate: string;
}

type LedgerData = Pick<UsageReport, 'dailyCap' | 'latestRequests' | 'verifiedTasks'> & {
  rows: DayTotal[];
  escalatedUsage: TokenUsage;
};

/** Reports the last `dayCount` days, including today, and lists the last `requestCount` requests. */
export function readUsageReport(settings: Settings, dayCount: number, requestCount = 0): UsageReport {
  const days = listRecentDays(dayCount);
  const { rows, dailyCap, latestRequests, verifiedTasks, escalatedUsage } = readLedgerData(
    settings,
    days[0] ?? formatLocalDate(),
    requestCount,
  );
  const rowsByDay = Map.groupBy(rows, (row) => row.day);
  const getDayRows = (day: string): DayTotal[] => rowsByDay.get(day) ?? [];
  return {
    today: sumRows(getDayRows(formatLocalDate())),
    dailyCap,
    total: sumRows(rows),
    days: days.map((day) => ({ day, ...sumRows(getDayRows(day)), models: sumByModel(getDayRows(day)) })),
    models: sumByModel(rows),
    origins: sumByOrigin(rows),
    estimatedSaving: estimateSaving(rows, escalatedUsage, settings),
    verifiedTasks,
    latestRequests,
    priceTableDate: PRICE_TABLE_DATE,
  };
}

function listRecentDays(dayCount: number): string[] {
  const now = new Date();
  const getNoon = (daysAgo: number): Date => new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo, 12);
  return Array.from({ length: dayCount }, (_, index) => formatLocalDate(getNoon(dayCount - 1 - index)));
}

function readLedgerData(settings: Settings, firstDay: string, requestCount: number): LedgerData {
  if (!existsSync(getLedgerPath())) {
    const dailyCap = settings.maxCostPerDay ? { usd: settings.maxCostPerDay, usedUsd: 0 } : null;
    return {
      rows: [],
      escalatedUsage: createEmptyUsage(),
      latestRequests: [],
      verifiedTasks: summarizeAttempts([]),
      dailyCap,
    };
  }
  return withLedger((ledger) => {
    ledger.commitOrphanedReservations();
    const capUsd = ledger.getDailyCap(settings.maxCostPerDay);
    return {
      rows: ledger.getDayTotals(firstDay),
      escalatedUsage: ledger.getEscalatedUsage(firstDay),
      verifiedTasks: summarizeAttempts(ledger.getAttempts(firstDay)),
      latestRequests: ledger.getLatestRequests(requestCount),
      dailyCap:
        capUsd === undefined ? null : { usd: roundUsd(capUsd), usedUsd: roundUsd(ledger.getDailyCapUsage().spentUsd) },
    };
  });
}

function sumRows(rows: DayTotal[]): UsageTotals {
  const sumBy = (getValue: (row: DayTotal) => number): number => rows.reduce((total, row) => total + getValue(row), 0);
  const usage: TokenUsage = {
    input_tokens: sumBy((row) => row.input_tokens),
    output_tokens: sumBy((row) => row.output_tokens),
    cache_read_input_tokens: sumBy((row) => row.cache_read_input_tokens),
    cache_creation_input_tokens: sumBy((row) => row.cache_creation_input_tokens),
  };
  const knownCostUsd = roundUsd(sumBy((row) => row.costUsd ?? 0));
  const unpricedRequests = sumBy((row) => (row.costUsd === null ? row.requests : 0));
  const promptTokens = getPromptTokenCount(usage);
  return {
    costUsd: unpricedRequests > 0 ? null : knownCostUsd,
    knownCostUsd,
    requests: sumBy((row) => row.requests),
    unpricedRequests,
    estimatedRequests: sumBy((row) => row.estimatedRequests),
    usage,
    promptTokens,
    cacheHitShare: usage.cache_read_input_tokens / (promptTokens || 1),
  };
}

const compareByCostDescending = (a: UsageTotals, b: UsageTotals): number =>
  b.knownCostUsd - a.knownCostUsd || b.requests - a.requests;

const sumByModel = (rows: DayTotal[]): ModelTotals[] =>
  [...Map.groupBy(rows, formatModelRef)]
    .map(([model, modelRows]) => ({ model, ...sumRows(modelRows) }))
    .sort(compareByCostDescending);

const sumByOrigin = (rows: DayTotal[]): UsageReport['origins'] =>
  [...Map.groupBy(rows, (row) => row.origin)]
    .map(([origin, originRows]) => ({ origin, ...sumRows(originRows) }))
    .sort(compareByCostDescending);

/** Escalated attempts were paid for but discarded, so their tokens add to the cost and not to the baseline. */
function estimateSaving(
  rows: DayTotal[],
  escalatedUsage: TokenUsage,
  settings: Settings,
): UsageReport['estimatedSaving'] {
  const { model: baselineModel, price } = getBaselineModel(settings);
  const { usage, knownCostUsd, requests } = sumRows(rows.filter((row) => row.costUsd !== null));
  if (!price || requests === 0) return null;
  const baselineCostUsd = roundUsd(Math.max(calculateCost(subtractUsage(usage, escalatedUsage), price), 0));
  return { baselineModel, baselineCostUsd, usd: roundUsd(baselineCostUsd - knownCostUsd) };
}
