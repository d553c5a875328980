// Finds the entries whose value has nearly the same terms as a new one, with a few lookups in the full-text index.

import { isTeamNamespace } from '../config/team-namespace.ts';
import { takeHead } from '../util/text.ts';
import type { EntryAddress, MemoryEntry } from './entry.ts';
import { readEntryById } from './queries.ts';
import type { MemoryStore } from './store.ts';
import { tokenizeQuery } from './tokenizer.ts';

/** The Jaccard similarity of two values' terms. */
const MIN_SIMILARITY = 0.6;
/** In characters. Only this prefix of each value is compared. */
const MAX_COMPARED_LENGTH = 2000;
const MAX_TERM_PAIRS = 4;
const MAX_MATCHES_PER_PAIR = 16;
const MAX_CANDIDATES = 6;
const MAX_RESULTS = 3;

const getTerms = (value: string): string[] => tokenizeQuery(takeHead(value, MAX_COMPARED_LENGTH));

function computeSimilarity(terms: Set<string>, otherTerms: string[]): number {
  const sharedCount = otherTerms.filter((term) => terms.has(term)).length;
  return sharedCount / (terms.size + otherTerms.length - sharedCount);
}

/**
 * Returns the ids of entries that contain a pair of the longest terms, which tend to be the rarest. A near-duplicate
 * lacks few terms, so it is likely to contain several of these disjoint pairs. Those with the most pairs come first.
 */
function findCandidateIds(store: MemoryStore, terms: string[]): number[] {
  const longestTerms = terms.toSorted((a, b) => b.length - a.length).slice(0, 2 * MAX_TERM_PAIRS);
  const pairCount = Math.ceil(longestTerms.length / 2);
  const pairCountsById = new Map<number, number>();
  for (let index = 0; index < pairCount; index++) {
    const query = `"${longestTerms[index]}" "${longestTerms[index + pairCount] ?? longestTerms[0]}"`;
    const sql = `SELECT rowid AS n FROM words WHERE words MATCH ? LIMIT ${MAX_MATCHES_PER_PAIR}`;
    const ids = store.queryNumbers(sql, query);
    // A pair with few matches is stronger evidence.
    for (const id of ids) pairCountsById.set(id, (pairCountsById.get(id) ?? 0) + 1 + 1 / ids.length);
  }
  return [...pairCountsById]
    .sort(([, a], [, b]) => b - a)
    .slice(0, MAX_CANDIDATES)
    .map(([id]) => id);
}

/** Returns the addresses of other entries in `store` that are similar to `entry`, most similar first. */
export function findNearDuplicates(store: MemoryStore, entry: MemoryEntry): EntryAddress[] {
  const terms = getTerms(entry.value);
  const termSet = new Set(terms);
  return (
    findCandidateIds(store, terms)
      .flatMap((id) => readEntryById(store, id) ?? [])
      .filter(({ namespace, key }) => namespace !== entry.namespace || key !== entry.key)
      // The advice to delete duplicates must not trade an entry of the team for a private one.
      .filter(({ changeId }) => changeId === undefined || isTeamNamespace(entry.namespace))
      .map(({ namespace, key, value }) => ({ namespace, key, similarity: computeSimilarity(termSet, getTerms(value)) }))
      .filter(({ similarity }) => similarity >= MIN_SIMILARITY)
      .sort((a, b) => b.similarity - a.similarity)
      .slice(0, MAX_RESULTS)
      .map(({ namespace, key }) => ({ namespace, key }))
  );
}
