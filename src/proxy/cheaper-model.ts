// Finds a model that can carry out a plan for less than the one that wrote it.
import { formatModelRef, listProviders, splitModelRef } from '../config/providers.ts';
import type { Settings } from '../config/settings.ts';
import { getModelPrice } from '../usage/pricing.ts';
import { ModelCatalog } from './model-catalog.ts';

/** An agent reads far more tokens than it writes. */
const INPUT_TOKENS_PER_OUTPUT_TOKEN = 10;
/** A smaller saving is not worth a change of model. */
const MAX_PRICE_RATIO = 0.75;

/**
 * Returns the next cheaper model among the default and tier models of the provider of `modelRef`, so that no other
 * provider receives the code. Returns null if there is none, or if the price of `modelRef` is unknown.
 */
export function findCheaperModel(modelRef: string, settings: Settings): { model: string; priceRatio: number } | null {
  const current = splitModelRef(modelRef);
  const provider = listProviders(settings).find(({ id }) => id === current.provider);
  if (!provider) return null;
  // The catalog reads the model list that the proxy has cached on disk, which has OpenRouter's prices.
  const catalog = new ModelCatalog();
  const getBlendedPrice = (model: string): number => {
    const price = getModelPrice(provider, catalog.getModelInfo(provider, model), settings);
    return price ? INPUT_TOKENS_PER_OUTPUT_TOKEN * price.input + price.output : Number.NaN;
  };
  const candidates = [provider.defaultModel, ...Object.values(provider.tiers ?? {})]
    .filter((model) => typeof model === 'string')
    .map((model) => ({
      model: formatModelRef({ provider: provider.id, model }),
      priceRatio: getBlendedPrice(model) / getBlendedPrice(current.model),
    }))
    .filter(({ priceRatio }) => priceRatio <= MAX_PRICE_RATIO);
  return candidates.sort((a, b) => b.priceRatio - a.priceRatio)[0] ?? null;
}
