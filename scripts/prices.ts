// Generates src/usage/price-table.json from `@pydantic/genai-prices`, which is too large to load at start-up.
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { type ConditionalPrice, type MatchLogic, type ModelPrice, waitForUpdate } from '@pydantic/genai-prices';
import type { PricePeriod, PriceTable, PriceTier } from '../src/usage/price-table.ts';

export const PRICE_TABLE_FILE = path.join(import.meta.dirname, '../src/usage/price-table.json');
/** When the installed version of the package was current. Update it with the package. */
const SOURCE_DATE = '2027-01-05';
/** OpenRouter lists its own prices. The others serve no chat completions at a URL of their own. */
const EXCLUDED_PROVIDERS = ['openrouter', 'openai-decisions', 'voyageai', 'cursor'];
const PRICE_FIELDS = ['input_mtok', 'output_mtok', 'cache_read_mtok', 'cache_write_mtok'];

export async function buildPriceTable(): Promise<PriceTable> {
  const providers = ((await waitForUpdate()) ?? []).filter(({ id }) => !EXCLUDED_PROVIDERS.includes(id));
  return {
    date: SOURCE_DATE,
    providers: providers.map(({ id, api_pattern, fallback_model_providers = [], models }) => ({
      id,
      urlPattern: api_pattern,
      fallbackIds: fallback_model_providers,
      models: models.flatMap(({ match, prices }) => {
        const periods = toPeriods(Array.isArray(prices) ? prices : [{ prices }]);
        return periods.length > 0 ? [[toPattern(match), ...periods]] : [];
      }),
    })),
  };
}

function toPattern(match: MatchLogic): string {
  const escapeText = (text: string): string => text.toLowerCase().replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  if ('or' in match) return match.or.map(toPattern).join('|');
  if ('and' in match) return `^${match.and.map((part) => `(?=.*(?:${toPattern(part)}))`).join('')}`;
  if ('equals' in match) return `^${escapeText(match.equals)}$`;
  if ('starts_with' in match) return `^${escapeText(match.starts_with)}`;
  if ('ends_with' in match) return `${escapeText(match.ends_with)}$`;
  return 'contains' in match ? escapeText(match.contains) : match.regex;
}

/** Drops the prices that were superseded by `SOURCE_DATE`, and models that are not priced by input and output tokens. */
function toPeriods(prices: ConditionalPrice[]): PricePeriod[] {
  const currentIndex = prices.findLastIndex(
    ({ constraint }) => !constraint || (constraint.type === 'start_date' && constraint.start_date <= SOURCE_DATE),
  );
  const periods = prices.slice(Math.max(0, currentIndex));
  if (periods.some(({ prices }) => prices.input_mtok === undefined || prices.output_mtok === undefined)) return [];
  return periods.map(({ constraint, prices }, index) => {
    const tiers = toTiers(prices);
    if (index === 0 || !constraint) return { tiers };
    if (constraint.type === 'start_date') return { startDate: constraint.start_date, tiers };
    return { utcHours: [constraint.start_time, constraint.end_time].map(toUtcTime), tiers };
  });
}

const toUtcTime = (time: string): string => new Date(`2000-01-01T${time}`).toISOString().slice(11, 16);

function toTiers(prices: ModelPrice): PriceTier[] {
  const fields = PRICE_FIELDS.map((name) => prices[name]);
  const thresholds = fields.flatMap((field) =>
    typeof field === 'object' ? field.tiers.map(({ start }) => start) : [],
  );
  return [...new Set([0, ...thresholds])]
    .sort((a, b) => a - b)
    .map((threshold) => {
      const amounts = fields.map((field) =>
        typeof field === 'object'
          ? (field.tiers.findLast(({ start }) => start <= threshold)?.price ?? field.base)
          : (field ?? null),
      );
      return [threshold, ...amounts] as PriceTier;
    });
}

if (import.meta.main) writeFileSync(PRICE_TABLE_FILE, JSON.stringify(await buildPriceTable()));
