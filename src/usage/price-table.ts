// List prices: the table that `npm run prices` generates, and the models that its source lacks.

import { findPreset } from '../config/provider-presets.ts';
import type { Provider } from '../config/providers.ts';
import type { ModelPrice } from '../proxy-client/protocol.ts';
import { createBoundedCache } from '../util/bounded-cache.ts';
import type { ModelRow, PricePeriod } from './price-rows.ts';
import { PROVIDER_PRICES } from './prices.generated.ts';

export type PricedEndpoint = Pick<Provider, 'protocol' | 'baseUrl' | 'presetId'>;

/** By provider id in the table. The Claude 5.6 rows assume the prices of 5.5. */
const ADDITIONAL_MODELS: Record<string, ModelRow[]> = {
  anthropic: [
    ['^claude-(fable|mythos)-5-2$', { tiers: [[0, 8, 40, 0.2, 10]] }],
    ['^claude-mythos-5-1$', { tiers: [[0, 10, 50, 0.25, 12.5]] }],
    ['^claude-mythos-5$', { tiers: [[0, 10, 50, 1, 12.5]] }],
    ['^claude-opus-5-6$', { tiers: [[0, 4, 20, 0.2, 5]] }],
    ['^claude-sonnet-5-6$', { tiers: [[0, 2, 10, 0.1, 2.5]] }],
  ],
  google: [['^gemini-4-hydrogen$', { tiers: [[0, 1.5, 7.5, 0.075, null]] }]],
};

/** A gateway that speaks one of these protocols is assumed to charge the vendor's prices. */
const TABLE_ID_BY_PROTOCOL: Partial<Record<Provider['protocol'], string>> = {
  anthropic: 'anthropic',
  gemini: 'google',
};
const SAME_PRICE_SUFFIXES = ['preview', 'latest', 'exp', 'thinking', 'customtools'];
const MAX_CACHED_MODELS = 1000;
const getCachedPeriods = createBoundedCache<PricePeriod[]>(MAX_CACHED_MODELS);

export function getListPrice(endpoint: PricedEndpoint, model: string, promptTokens: number): ModelPrice | undefined {
  const tiers = getPeriods(endpoint, model).findLast(isCurrentPeriod)?.tiers;
  const tier = tiers?.findLast(([thresholdTokens]) => thresholdTokens === 0 || promptTokens > thresholdTokens);
  if (!tier) return undefined;
  const [, input, output, cacheRead, cacheWrite] = tier;
  return { input, output, ...(cacheRead !== null && { cacheRead }), ...(cacheWrite !== null && { cacheWrite }) };
}

function getPeriods(endpoint: PricedEndpoint, model: string): PricePeriod[] {
  const cacheKey = `${endpoint.presetId} ${endpoint.protocol} ${endpoint.baseUrl} ${model}`;
  return getCachedPeriods(cacheKey, () => findPeriods(endpoint, model));
}

function findPeriods({ protocol, baseUrl, presetId }: PricedEndpoint, model: string): PricePeriod[] {
  const tableId = findPreset(presetId)?.priceTableId ?? TABLE_ID_BY_PROTOCOL[protocol];
  const provider =
    PROVIDER_PRICES.find(({ urlPattern }) => new RegExp(`^(?:${urlPattern})`).test(baseUrl)) ??
    PROVIDER_PRICES.find(({ id }) => id === tableId);
  const rows = (provider ? [provider.id, ...provider.fallbackIds] : []).flatMap((providerId) => [
    ...(ADDITIONAL_MODELS[providerId] ?? []),
    ...(PROVIDER_PRICES.find(({ id }) => id === providerId)?.listModels() ?? []),
  ]);
  // Gemini's `models/`, Claude Code's `[1m]` and usually a snapshot date do not affect the price.
  const name = model.toLowerCase().replace(/^models\/|\[1m\]$/g, '');
  const findRow = (candidate: string): ModelRow | undefined =>
    rows.find(([namePattern]) => new RegExp(namePattern).test(candidate) && !isOtherVariant(candidate, namePattern));
  const [, ...periods] = findRow(name) ?? findRow(name.replace(/-(\d{8}|latest)$/, '')) ?? [''];
  return periods;
}

/** Gemini's rows match by prefix, but a variant that a row does not name, such as `-image`, has its own price. */
const isOtherVariant = (name: string, namePattern: string): boolean =>
  name.includes('gemini') &&
  (name.slice(name.indexOf('gemini')).match(/[a-z]+/g) ?? []).some(
    (word) => !namePattern.includes(word) && !SAME_PRICE_SUFFIXES.includes(word),
  );

function isCurrentPeriod({ startDate, utcHours }: PricePeriod): boolean {
  if (startDate) return new Date().toISOString() >= startDate;
  if (!utcHours) return true;
  const [start = '', end = ''] = utcHours;
  const time = new Date().toISOString().slice(11, 16);
  return start < end ? start <= time && time < end : start <= time || time < end;
}
