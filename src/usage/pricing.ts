// Selects a model's price, and calculates the cost of a request's token usage.

import { formatModelRef, type Provider } from '../config/providers.ts';
import type { Settings } from '../config/settings.ts';
import type { ModelInfo, ModelPrice, TokenUsage } from '../proxy-client/protocol.ts';
import { getListPrice, type PricedEndpoint } from './price-table.ts';

export type PricedProvider = PricedEndpoint & Pick<Provider, 'isLocal'>;

const FREE_PRICE: ModelPrice = { input: 0, output: 0 };
/** The price of a cache write with a one-hour TTL, as a multiple of the input price. */
export const ONE_HOUR_CACHE_WRITE_FACTOR = 2;
/** A local Ollama server forwards these models to Ollama's hosted service. */
const CLOUD_MODEL_NAME = /:(.*-)?cloud$/;
/** A gateway's route to a hosted service, as LiteLLM spells it. */
const GATEWAY_ROUTE = /^(anthropic|azure|azure_ai|bedrock|gemini|groq|openrouter|together_ai|vertex_ai|xai)\//i;
/** Models without published weights, which a local server can only forward to. */
const PROPRIETARY_MODEL_NAME =
  /(^|\/|anthropic\.)(claude-|gemini-|grok-[3-9]|(chat)?gpt-([4-9]|3\.5)|o[1-9]($|-(mini|pro))|deepseek-(chat|reasoner)$)/i;

/** Whether a local server forwards `model` to a hosted service. */
export const isHostedModel = ({ protocol }: PricedProvider, model: string): boolean =>
  protocol !== 'onnx' &&
  [CLOUD_MODEL_NAME, GATEWAY_ROUTE, PROPRIETARY_MODEL_NAME].some((pattern) => pattern.test(model));

/** In descending precedence: the `prices` setting, the provider's model list, zero for a local model, the list price. */
export function getModelPrice(
  provider: PricedProvider,
  info: ModelInfo,
  settings: Settings,
  promptTokens = 0,
): ModelPrice | undefined {
  const priceOverride = getPriceOverride(info, settings);
  if (priceOverride) return priceOverride;
  // OpenRouter lists a price of -1 for router models, which select a model per request.
  if (info.price && info.price.input >= 0 && info.price.output >= 0) return info.price;
  if (provider.isLocal && !isHostedModel(provider, info.model)) return FREE_PRICE;
  return getListPrice(provider, info.model, promptTokens);
}

function getPriceOverride(info: ModelInfo, { prices }: Settings): ModelPrice | undefined {
  const name = [formatModelRef(info), info.model].find((candidate) => Object.hasOwn(prices, candidate));
  return name === undefined ? undefined : prices[name];
}

/** Returns the model that savings are measured against, and its price if known. */
export function getBaselineModel(settings: Settings): { model: string; price?: ModelPrice } {
  const model = settings.baselineModel.replace(/^anthropic:/, '');
  const provider: PricedProvider = { protocol: 'anthropic', baseUrl: '', isLocal: false };
  return { model, price: getModelPrice(provider, { provider: 'anthropic', model }, settings) };
}

/** Returns USD. `hourCacheWriteTokens` is the part of `cache_creation_input_tokens` with a one-hour TTL. */
export function calculateCost(usage: TokenUsage, price: ModelPrice, hourCacheWriteTokens = 0): number {
  const microUsd =
    usage.input_tokens * price.input +
    usage.output_tokens * price.output +
    usage.cache_read_input_tokens * (price.cacheRead ?? price.input) +
    (usage.cache_creation_input_tokens - hourCacheWriteTokens) * (price.cacheWrite ?? price.input) +
    hourCacheWriteTokens * price.input * ONE_HOUR_CACHE_WRITE_FACTOR;
  return microUsd / 1e6;
}
