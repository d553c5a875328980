// Prices the input of a sequence of Anthropic Messages requests under two models of a prompt cache.
import { hash } from 'node:crypto';

const CACHED_TOKEN_PRICE = 0.1;
const NEW_TOKEN_PRICE = 1.25;
const BYTES_PER_TOKEN = 4;
const LOOKBACK_BLOCKS = 20;
const TTL_SECONDS = 300;

/** Returns, for each block of the prompt, the hash and token count of the prompt up to and including it. */
function listPrefixes({ tools = [], system = [], messages, cache_control }) {
  const messageBlocks = messages.flatMap(({ role, content }) =>
    content.map((block, index) => (index === 0 ? { role, ...block } : block)),
  );
  let key = '';
  let tokenCount = 0;
  return [...tools, ...system, ...messageBlocks].map(({ cache_control: marker, ...block }, index, blocks) => {
    const json = JSON.stringify(block);
    key = hash('sha1', key + json);
    tokenCount += Buffer.byteLength(json) / BYTES_PER_TOKEN;
    return { key, tokenCount, isBreakpoint: Boolean(marker || (cache_control && index === blocks.length - 1)) };
  });
}

/**
 * Returns a function from a request body, and the seconds since the previous request, to its cost in uncached tokens.
 * - `prefix`: any prefix of an earlier request is cached, and never expires.
 * - `breakpoints`: only a prefix that ended at a `cache_control` breakpoint is cached. It is found within 20 blocks
 *   before a breakpoint, and the cache is lost after five idle minutes.
 */
export function createPromptCache() {
  const seenKeys = new Set();
  const breakpointKeys = new Set();
  return (body, idleSeconds = 0) => {
    const prefixes = listPrefixes(body);
    const getCost = (hit) => {
      const cachedTokens = hit?.tokenCount ?? 0;
      return cachedTokens * CACHED_TOKEN_PRICE + (prefixes.at(-1).tokenCount - cachedTokens) * NEW_TOKEN_PRICE;
    };
    const isNearBreakpoint = (index) => prefixes.slice(index, index + LOOKBACK_BLOCKS).some((p) => p.isBreakpoint);
    if (idleSeconds > TTL_SECONDS) breakpointKeys.clear();
    const costs = {
      prefix: getCost(prefixes.findLast(({ key }) => seenKeys.has(key))),
      breakpoints: getCost(prefixes.findLast(({ key }, index) => breakpointKeys.has(key) && isNearBreakpoint(index))),
    };
    for (const { key, isBreakpoint } of prefixes) {
      seenKeys.add(key);
      if (isBreakpoint) breakpointKeys.add(key);
    }
    return costs;
  };
}
