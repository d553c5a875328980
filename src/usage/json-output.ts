// The output of `roundhouse usage --json`. Field names and their order are a public interface.

import type { TokenUsage } from '../proxy-client/protocol.ts';
import type { AttemptTotals } from './attempts.ts';
import type { RecordedRequest } from './ledger.ts';
import type { ModelTotals, UsageReport, UsageTotals } from './report.ts';

interface TotalsJson {
  costUsd: number | null;
  knownCostUsd: number;
  requests: number;
  unpricedRequests: number;
  estimatedRequests: number;
  usage: TokenUsage;
  promptTokens: number;
  cacheHitShare: number;
}

type ModelTotalsJson = { model: string } & TotalsJson;
type OriginJson = 'conversation' | 'swarm' | 'client';

interface RequestJson {
  time: string;
  provider: string;
  model: string;
  origin: OriginJson;
  costUsd: number | null;
  estimated: 0 | 1;
  promptTokens: number;
  outputTokens: number;
}

interface VerifiedTasksJson {
  model: string;
  attempts: number;
  verified: number;
  escalated: number;
  costUsd: number | null;
  costPerVerifiedUsd: number | null;
}

interface UsageReportJson {
  version: 1;
  today: TotalsJson;
  dailyCap: { usd: number; usedUsd: number } | null;
  total: TotalsJson;
  days: ({ day: string } & TotalsJson & { models: ModelTotalsJson[] })[];
  models: ModelTotalsJson[];
  origins: ({ origin: OriginJson } & TotalsJson)[];
  estimatedSaving: { baselineModel: string; baselineCostUsd: number; usd: number } | null;
  latestRequests: RequestJson[];
  pricesDated: string;
  /** Present if a task of the period was verified or escalated. */
  verifiedTasks?: VerifiedTasksJson[];
}

export function toUsageReportJson(report: UsageReport): UsageReportJson {
  const { dailyCap, estimatedSaving: saving } = report;
  const attemptTotals = report.verifiedTasks.models;
  return {
    version: 1,
    today: toTotalsJson(report.today),
    dailyCap: dailyCap && { usd: dailyCap.usd, usedUsd: dailyCap.usedUsd },
    total: toTotalsJson(report.total),
    days: report.days.map((totals) => ({
      day: totals.day,
      ...toTotalsJson(totals),
      models: totals.models.map(toModelTotalsJson),
    })),
    models: report.models.map(toModelTotalsJson),
    origins: report.origins.map((totals) => ({ origin: totals.origin, ...toTotalsJson(totals) })),
    estimatedSaving: saving && {
      baselineModel: saving.baselineModel,
      baselineCostUsd: saving.baselineCostUsd,
      usd: saving.usd,
    },
    latestRequests: report.latestRequests.map(toRequestJson),
    pricesDated: report.priceTableDate,
    verifiedTasks: attemptTotals.length > 0 ? attemptTotals.map(toVerifiedTasksJson) : undefined,
  };
}

const toTotalsJson = (totals: UsageTotals): TotalsJson => ({
  costUsd: totals.costUsd,
  knownCostUsd: totals.knownCostUsd,
  requests: totals.requests,
  unpricedRequests: totals.unpricedRequests,
  estimatedRequests: totals.estimatedRequests,
  usage: totals.usage,
  promptTokens: totals.promptTokens,
  cacheHitShare: totals.cacheHitShare,
});

const toModelTotalsJson = (totals: ModelTotals): ModelTotalsJson => ({ model: totals.model, ...toTotalsJson(totals) });

const toVerifiedTasksJson = (totals: AttemptTotals & { model: string }): VerifiedTasksJson => ({
  model: totals.model,
  attempts: totals.attempts,
  verified: totals.verified,
  escalated: totals.escalated,
  costUsd: totals.costUsd,
  costPerVerifiedUsd: totals.costPerVerifiedUsd,
});

const toRequestJson = (request: RecordedRequest): RequestJson => ({
  time: request.time,
  provider: request.provider,
  model: request.model,
  origin: request.origin,
  costUsd: request.costUsd,
  estimated: request.estimated,
  promptTokens: request.promptTokens,
  outputTokens: request.outputTokens,
});
