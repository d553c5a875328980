// Reads from a request what its price depends on, besides its model and size.
import { createHash } from 'node:crypto';
import type { Provider } from '../../config/providers.ts';
import type { PriceModifiers } from '../../usage/cost-estimate.ts';
import { type MessagesRequest, toBlocks } from '../core/messages.ts';

/** Assumed for a web search tool without `max_uses`. */
const DEFAULT_MAX_WEB_SEARCHES = 10;

export function getPriceModifiers(request: MessagesRequest, { protocol }: Provider): PriceModifiers {
  const { system, messages } = request;
  const tools = request.tools ?? [];
  const hasHourCache =
    hasHourTtl(request) ||
    [tools, toBlocks(system)].some((blocks) => blocks.some(hasHourTtl)) ||
    messages.some(({ content }) => Array.isArray(content) && content.some(hasHourTtl));
  // Translated requests omit the remaining options.
  if (protocol !== 'anthropic') return { hasHourCache };
  const searchTool = tools.find(({ type }) => type?.startsWith('web_search_')) as { max_uses?: number } | undefined;
  return {
    hasHourCache,
    isFast: request.speed === 'fast',
    isUsOnly: request.inference_geo === 'us',
    webSearchCount: searchTool && (searchTool.max_uses ?? DEFAULT_MAX_WEB_SEARCHES),
  };
}

const hasHourTtl = (block: { cache_control?: unknown } | object): boolean =>
  (block as { cache_control?: { ttl?: unknown } | null }).cache_control?.ttl === '1h';

/** Returns one hash per message, of the prompt up to and including it. Cache breakpoints move, so they are ignored. */
export function hashPromptPrefixes({ system, tools, messages }: MessagesRequest): string[] {
  const hash = createHash('sha256');
  const appendValue = (value: unknown): string =>
    hash
      .update(JSON.stringify(value, (key, member) => (key === 'cache_control' ? undefined : member)))
      .copy()
      .digest('base64');
  appendValue([system, tools]);
  return messages.map(appendValue);
}
