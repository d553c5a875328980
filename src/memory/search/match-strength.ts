// Decides whether a search result is related closely enough to a task to be sent to the model automatically.

import type { MemorySearchResult } from '../entry.ts';
import { tokenizeQuery } from '../tokenizer.ts';

/** A result with this score covers about half of the task's rare terms, or is close to it in meaning. */
const STRONG_SCORE = 0.45;
const MIN_SHARE_OF_BEST_SCORE = 0.4;
const MIN_SHARED_TERM_COUNT = 2;
/** The cosine of the two sets of terms, by which few shared terms suffice if the task or the entry is very short. */
const STRONG_OVERLAP = 0.2;

/** A low score does not settle it, because terms of the task that no entry has lower every score. */
export function selectStrongMatches(task: string, results: MemorySearchResult[]): MemorySearchResult[] {
  const taskTerms = new Set(tokenizeQuery(task));
  const minScore = MIN_SHARE_OF_BEST_SCORE * Math.min(results[0]?.score ?? 0, 1);
  // A longer task shares more terms with any entry by chance.
  const requiredCount = Math.max(MIN_SHARED_TERM_COUNT, Math.sqrt(taskTerms.size));
  return results.filter(({ key, value, score }) => {
    if (score < minScore) return false;
    const entryTerms = tokenizeQuery(`${key} ${value}`);
    const sharedCount = entryTerms.filter((term) => taskTerms.has(term)).length;
    const overlap = sharedCount / Math.sqrt(taskTerms.size * entryTerms.length);
    return score >= STRONG_SCORE || sharedCount >= requiredCount || overlap >= STRONG_OVERLAP;
  });
}
