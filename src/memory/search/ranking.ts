// Score types shared by the ranking stages, and top-k selection.

import { tabulateByLength } from '../entry-id.ts';
import type { StoreScope } from '../queries.ts';
import type { MemoryStore } from '../store.ts';

export interface RankedEntry {
  store: MemoryStore;
  id: number;
  score: number;
}

/** Parallel arrays: `scores[i]` belongs to the entry `ids[i]`. */
export interface EntryScores {
  ids: ArrayLike<number>;
  scores: ArrayLike<number>;
}

/** An entry of more terms than this tends to name its own topic. */
const FRAGMENT_TERM_COUNT = 80;

/** How much an entry shares scores with those written around it: 1 for a few sentences, and near 0 for a page. */
export const getFragmentWeight = tabulateByLength((termCount) => Math.min(FRAGMENT_TERM_COUNT / termCount, 1) ** 2);

/** Sorts by descending score. On a tie the higher id, which was written later, comes first. */
export const compareByRank = (a: RankedEntry, b: RankedEntry): number => b.score - a.score || b.id - a.id;

/** Returns the `limit` best unexpired entries in rank order, without sorting all of them. */
export function selectTopEntries(
  { store, expiredIds }: StoreScope,
  { ids, scores }: EntryScores,
  limit: number,
): RankedEntry[] {
  let candidates: RankedEntry[] = [];
  let threshold = Number.NEGATIVE_INFINITY;
  for (let index = ids.length - 1; index >= 0; index--) {
    const score = scores[index] as number;
    if (score <= threshold || expiredIds.has(ids[index] as number)) continue;
    if (candidates.push({ store, id: ids[index] as number, score }) < 2 * limit) continue;
    candidates = candidates.sort(compareByRank).slice(0, limit);
    threshold = (candidates.at(-1) as RankedEntry).score;
  }
  return candidates.sort(compareByRank).slice(0, limit);
}
