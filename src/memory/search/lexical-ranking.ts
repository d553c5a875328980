// Ranking that needs no model: BM25 for words, a key pattern for a wildcard, and a substring scan for punctuation.

import { MAX_ENTRY_BYTES } from '../entry.ts';
import { type StoreScope, UNEXPIRED_CONDITION } from '../queries.ts';
import type { MemoryStore } from '../store.ts';
import type { TermWeights } from '../tokenizer.ts';
import { rankByBm25 } from './bm25.ts';
import type { RankedEntry } from './ranking.ts';

export interface LexicalQuery {
  /** Words, or one word containing `*` to match keys. */
  pattern: string;
  /** Undefined searches all namespaces. */
  namespace?: string;
  limit: number;
}

export const isWildcardPattern = (pattern: string): boolean => pattern.includes('*') && !/\s/.test(pattern);

/** `terms` are the tokens of `query.pattern`, and are empty for a wildcard or for punctuation such as `=>`. */
export function rankLexically(scopes: StoreScope[], query: LexicalQuery, terms: TermWeights): RankedEntry[] {
  if (terms.size > 0) return promoteExactKeyMatches(scopes, query, rankByBm25(scopes, terms, query.limit).ranked);
  const findIds = isWildcardPattern(query.pattern) ? findIdsByWildcard : findIdsBySubstring;
  return scopes.flatMap((scope) => assignScore(scope.store, findIds(scope, query), 1)).slice(0, query.limit);
}

/** Ranks entries whose key equals the pattern above all of `ranked`, and truncates the result to the limit. */
export function promoteExactKeyMatches(
  scopes: StoreScope[],
  query: LexicalQuery,
  ranked: RankedEntry[],
): RankedEntry[] {
  const topScore = (ranked[0]?.score ?? 0) + 1;
  const exactMatches = scopes.flatMap(({ store }) =>
    assignScore(store, findIdsByKey(store, '=', query.pattern, query), topScore),
  );
  const others = ranked.filter(
    (entry) => !exactMatches.some(({ store, id }) => entry.store === store && entry.id === id),
  );
  return [...exactMatches, ...others].slice(0, query.limit);
}

const assignScore = (store: MemoryStore, ids: number[], score: number): RankedEntry[] =>
  ids.map((id) => ({ store, id, score }));

function findIdsByKey(
  store: MemoryStore,
  operator: '=' | 'GLOB',
  operand: string,
  { namespace, limit }: LexicalQuery,
): number[] {
  const namespaceCondition = namespace === undefined ? '? IS NULL' : 'name = ?';
  return store.queryNumbers(
    `SELECT entries.id AS n FROM namespaces CROSS JOIN entries ON namespace = name
     WHERE ${namespaceCondition} AND key ${operator} ? AND ${UNEXPIRED_CONDITION} ORDER BY name, key LIMIT ?`,
    namespace ?? null,
    operand,
    Date.now(),
    limit,
  );
}

/** `*` is the only metacharacter in the pattern. */
function findIdsByWildcard({ store }: StoreScope, query: LexicalQuery): number[] {
  // No key can match, and SQLite rejects very long GLOB patterns.
  if (query.pattern.replaceAll('*', '').length > MAX_ENTRY_BYTES.key) return [];
  return findIdsByKey(store, 'GLOB', query.pattern.replaceAll(/[[?]/g, '[$&]'), query);
}

/** Scans every key and value in the scope, newest entry first. */
function findIdsBySubstring({ store, idRange }: StoreScope, { pattern, limit }: LexicalQuery): number[] {
  return store.queryNumbers(
    `SELECT id AS n FROM entries
     WHERE id BETWEEN ? AND ? AND (instr(key, ?) OR instr(value, ?)) AND ${UNEXPIRED_CONDITION} ORDER BY id DESC LIMIT ?`,
    ...idRange,
    pattern,
    Buffer.from(pattern),
    Date.now(),
    limit,
  );
}
