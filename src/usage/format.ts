// Sums, formats and parses costs, counts and dates. Browser-safe.

export interface CostSummary {
  /** The cost of the requests with a known price. */
  knownCostUsd: number;
  requests: number;
  unpricedRequests: number;
}

/** Rounds to 10 decimal places, which removes accumulated floating-point error. */
export const roundUsd = (usd: number): number => Math.round(usd * 1e10) / 1e10;

/** Null is an unknown cost, which makes the sum unknown. */
export const sumCosts = (costs: (number | null)[]): number | null =>
  costs.includes(null) ? null : roundUsd(costs.reduce((total: number, cost) => total + (cost ?? 0), 0));

/** Shows cents, or two significant digits below $0.10. Null is "unknown", never zero. */
export function formatUsd(usd: number | null): string {
  if (usd === null) return 'unknown';
  const maximumFractionDigits = usd > 0 && usd < 0.1 ? Math.min(1 - Math.floor(Math.log10(usd)), 8) : 2;
  return `$${usd.toLocaleString('en', { minimumFractionDigits: 2, maximumFractionDigits })}`;
}

/** Parses a positive amount with an optional `$`. Returns undefined for any other `text`. */
export function parseUsd(text: string): number | undefined {
  const usd = Number(/^\s*\$?([\d.]+(e[+-]?\d+)?)\s*$/.exec(text)?.[1]);
  return Number.isFinite(usd) && usd > 0 ? usd : undefined;
}

export function formatCost({ knownCostUsd, requests, unpricedRequests }: CostSummary): string {
  if (unpricedRequests === 0) return formatUsd(knownCostUsd);
  return unpricedRequests === requests ? formatUsd(null) : `${formatUsd(knownCostUsd)} + ${formatUsd(null)}`;
}

export const formatCount = (count: number): string =>
  count.toLocaleString('en', count < 10_000 ? {} : { notation: 'compact', maximumSignificantDigits: 3 });

export const formatPercent = (ratio: number): string => `${Math.round(ratio * 100)}%`;

/** Returns `YYYY-MM-DD` in the local time zone. */
export function formatLocalDate(date = new Date()): string {
  const padNumber = (value: number): string => String(value).padStart(2, '0');
  return `${date.getFullYear()}-${padNumber(date.getMonth() + 1)}-${padNumber(date.getDate())}`;
}
