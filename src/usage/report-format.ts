// The summary, tables and footnotes of a usage report, shared by the terminal and the editor's view. Browser-safe.

import type { RequestOrigin } from '../proxy-client/protocol.ts';
import { formatCost, formatCount, formatPercent, formatUsd } from './format.ts';
import type { RecordedRequest } from './ledger.ts';
import type { DailyCap, UsageReport, UsageTotals } from './report.ts';

export interface SummaryMetric {
  label: string;
  value: string;
  note: string;
}

export interface UsageTable {
  columns: string[];
  /** The number of leading columns that contain text. The others are numeric. */
  textColumnCount: number;
  rows: string[][];
}

const ORIGIN_LABELS: Record<RequestOrigin, string> = {
  conversation: 'Conversations',
  swarm: 'Swarm workers',
  client: 'External clients',
};

/** Requests are denied before they would exceed a cap, so usage seldom reaches 100%. */
const CAP_WARNING_RATIO = 0.8;

export const formatRequestCount = (count: number): string => `${formatCount(count)} request${count === 1 ? '' : 's'}`;

export const isDailyCapNearlyReached = ({ usd, usedUsd }: DailyCap): boolean => usedUsd >= usd * CAP_WARNING_RATIO;

export function getSummaryMetrics(report: UsageReport): SummaryMetric[] {
  const { today, total, days, dailyCap } = report;
  const capNote = dailyCap ? `, daily cap ${formatUsd(dailyCap.usd)}` : '';
  const cacheNote = `${formatCount(total.usage.cache_read_input_tokens)} of ${formatCount(total.promptTokens)} prompt tokens`;
  return [
    { label: 'Today', value: formatCost(today), note: `${formatRequestCount(today.requests)}${capNote}` },
    ...(days.length > 1
      ? [{ label: `Last ${days.length} days`, value: formatCost(total), note: formatRequestCount(total.requests) }]
      : []),
    { label: 'Cache hits', value: formatPercent(total.cacheHitShare), note: cacheNote },
    getSavingMetric(report),
  ];
}

function getSavingMetric({ estimatedSaving: saving }: UsageReport): SummaryMetric {
  if (!saving) return { label: 'Estimated saving', value: formatUsd(null), note: 'no prices to compare' };
  return {
    label: saving.usd < 0 ? 'Estimated extra cost' : 'Estimated saving',
    value: formatUsd(Math.abs(saving.usd)),
    note: `against ${formatUsd(saving.baselineCostUsd)} for these tokens on ${saving.baselineModel}`,
  };
}

export function createDayTable({ days }: UsageReport): UsageTable {
  const activeDays = days.filter(({ requests }) => requests > 0);
  return createTotalsTable('Day', activeDays, ({ day }) => day);
}

export const createModelTable = ({ models }: UsageReport): UsageTable =>
  createTotalsTable('Model', models, ({ model }) => model);

export const createOriginTable = ({ origins }: UsageReport): UsageTable =>
  createTotalsTable('Origin', origins, ({ origin }) => ORIGIN_LABELS[origin]);

function createTotalsTable<Row extends UsageTotals>(
  title: string,
  rows: Row[],
  getLabel: (row: Row) => string,
): UsageTable {
  return {
    columns: [title, 'Requests', 'Input', 'Cached', 'Output', 'Cost'],
    textColumnCount: 1,
    rows: rows.map((row) => [
      getLabel(row),
      formatCount(row.requests),
      formatCount(row.promptTokens),
      formatPercent(row.cacheHitShare),
      formatCount(row.usage.output_tokens),
      formatCost(row),
    ]),
  };
}

/** The last row divides the cost of every attempt by the verified tasks, which is what escalation costs in total. */
export function createVerifiedTaskTable({ verifiedTasks: { models, total } }: UsageReport): UsageTable {
  const rows = models.length > 1 ? [...models, { ...total, model: 'All models' }] : models;
  return {
    columns: ['Model', 'Attempts', 'Verified', 'Escalated', 'Cost', 'Per verified task'],
    textColumnCount: 1,
    rows: rows.map(({ model, attempts, verified, escalated, costUsd, costPerVerifiedUsd }) => [
      model,
      formatCount(attempts),
      formatCount(verified),
      `${formatCount(escalated)} (${formatPercent(escalated / attempts)})`,
      formatUsd(costUsd),
      verified > 0 ? formatUsd(costPerVerifiedUsd) : 'none verified',
    ]),
  };
}

export const createRequestTable = ({ latestRequests }: UsageReport): UsageTable => ({
  columns: ['Time', 'Model', 'Origin', 'Input', 'Output', 'Cost'],
  textColumnCount: 3,
  rows: latestRequests.map(formatRequestRow),
});

const formatRequestRow = (request: RecordedRequest): string[] => [
  new Date(request.time).toLocaleString(undefined, { dateStyle: 'short', timeStyle: 'medium' }),
  `${request.provider}:${request.model}`,
  ORIGIN_LABELS[request.origin],
  formatCount(request.promptTokens),
  formatCount(request.outputTokens),
  `${request.estimated && request.costUsd !== null ? 'about ' : ''}${formatUsd(request.costUsd)}`,
];

export function getUsageFootnotes({ total, priceTableDate }: UsageReport): string[] {
  const { unpricedRequests, estimatedRequests } = total;
  return [
    unpricedRequests > 0 &&
      `${formatRequestCount(unpricedRequests)} had no known price. Give one in the prices setting.`,
    estimatedRequests > 0 &&
      `${formatRequestCount(estimatedRequests)} ended without a token count, charged by estimate.`,
    `Costs are the provider's own where it reports them, else list prices of ${priceTableDate} or yours.`,
  ].filter((footnote) => footnote !== false);
}
