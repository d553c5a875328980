// BM25 ranking over the FTS5 index. FTS5's own bm25() computes IDF over one whole database, whereas a search covers
// one namespace, or two databases.
//
// Short entries written together often share a topic that only one of them names. A matching entry that lacks a term
// therefore receives part of that term's score from an entry written shortly before or after it.

import { getWritePosition, tabulateByLength } from '../entry-id.ts';
import type { StoreScope } from '../queries.ts';
import type { TermWeights } from '../tokenizer.ts';
import { compareByRank, type EntryScores, getFragmentWeight, type RankedEntry, selectTopEntries } from './ranking.ts';

/**
 * BM25's k1 is this much up to `SHORT_TERM_COUNT` terms per entry, and rises with each doubling, because repeated
 * mentions are what sets a long entry's topic apart from its asides.
 */
const MIN_K1 = 1;
const K1_PER_DOUBLING = 0.45;
const SHORT_TERM_COUNT = 50;
/** Replaces BM25's linear length normalization, which buries long entries in a store of mostly short ones. */
const LENGTH_EXPONENT = 0.8;

/** A term that occurs in no entry is retried as a prefix if it looks like one, such as `auth` or a short commit hash. */
const PREFIX_TERM_PATTERN = /^(?:\D{4,}|[\da-f]{7,})$/;

/** A term is common if its document frequency reaches both of these. */
const COMMON_TERM_MIN_RATIO = 0.25;
const COMMON_TERM_MIN_ENTRIES = 20;

/** The fraction of a neighbor's term score that an entry receives, indexed by their distance in write order. */
const NEIGHBOR_WEIGHTS = [1, 0.5, 0.4, 0.3, 0.2, 0.1];
/** The largest distance in write order at which two occurrences count as clustered. */
const MAX_CLUSTER_DISTANCE = 3;
/** A term in a larger fraction of the entries looks clustered in any order, so locality ignores it. */
const MAX_CLUSTER_TERM_RATIO = 0.2;

/** In elements: enough for one query over 100,000 entries. The OS commits only the pages that are used. */
const ARENA_LENGTH = 2 ** 19;

const OCCURRENCES_SQL = 'SELECT doc AS n FROM occurrences WHERE doc BETWEEN ? AND ?';

interface Bm25Ranking {
  /** The best entries that contain any term. An entry of average length with each term once scores 1. */
  ranked: RankedEntry[];
  /** The query terms that occur in too many entries to distinguish them. */
  commonTerms: string[];
}

/** Returns BM25's term-frequency factor. */
type FrequencyScorer = (id: number, termFrequency: number) => number;
type ArrayAllocator = (length: number) => Float64Array;

const sumValues = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export function rankByBm25(scopes: StoreScope[], termWeights: TermWeights, limit: number): Bm25Ranking {
  const entryCount = sumValues(scopes.map((scope) => scope.entryCount));
  const averageTermCount = sumValues(scopes.map((scope) => scope.termCount)) / entryCount;
  const scoreFrequency = createFrequencyScorer(averageTermCount);
  const allocate = resetArena();
  const termStatistics = [...termWeights].map(([term, queryWeight]) => {
    const scoresByScope = readOccurrences(scopes, term).map((occurrences) =>
      scoreTermFrequencies(occurrences, scoreFrequency, allocate),
    );
    const documentFrequency = sumValues(scoresByScope.map(({ ids }) => ids.length));
    const idf = Math.log(1 + (Math.max(entryCount - documentFrequency, 0) + 0.5) / (documentFrequency + 0.5));
    return { term, scoresByScope, documentFrequency, weight: idf * queryWeight };
  });
  const totalWeight = sumValues(termStatistics.map(({ weight }) => weight));
  const ranked = scopes.flatMap((scope, scopeIndex) => {
    const postingLists = termStatistics.map(({ scoresByScope }) => (scoresByScope[scopeIndex] as EntryScores).ids);
    const ids = unionPostingLists(postingLists, allocate);
    const locality = measureLocality(postingLists, scope.entryCount);
    const scores = allocate(ids.length);
    for (const { scoresByScope, weight } of termStatistics) {
      addTermScores(scores, ids, scoresByScope[scopeIndex] as EntryScores, weight / totalWeight, locality);
    }
    return selectTopEntries(scope, { ids, scores }, limit);
  });
  const commonThreshold = Math.max(COMMON_TERM_MIN_RATIO * entryCount, COMMON_TERM_MIN_ENTRIES);
  return {
    ranked: ranked.sort(compareByRank).slice(0, limit),
    commonTerms: termStatistics
      .filter(({ documentFrequency }) => documentFrequency >= commonThreshold)
      .map(({ term }) => term),
  };
}

/** Returns ascending entry ids for each scope, with an id repeated once per occurrence of `term`. */
function readOccurrences(scopes: StoreScope[], term: string): ArrayLike<number>[] {
  const queryUnexpired = (
    { store, idRange, expiredIds }: StoreScope,
    condition: string,
    ...bounds: string[]
  ): number[] => {
    const ids = store.queryNumbers(`${OCCURRENCES_SQL} AND ${condition}`, ...idRange, ...bounds);
    return expiredIds.size === 0 ? ids : ids.filter((id) => !expiredIds.has(id));
  };
  const exactMatches = scopes.map((scope) => queryUnexpired(scope, 'term = ?', term));
  if (exactMatches.some(({ length }) => length > 0) || !PREFIX_TERM_PATTERN.test(term)) return exactMatches;
  return scopes.map((scope) =>
    Float64Array.from(queryUnexpired(scope, 'term >= ? AND term <= ?', term, `${term}\u{10ffff}`)).sort(),
  );
}

function createFrequencyScorer(averageTermCount: number): FrequencyScorer {
  const k1 = MIN_K1 + K1_PER_DOUBLING * Math.log2(Math.max(averageTermCount / SHORT_TERM_COUNT, 1));
  const getSaturation = tabulateByLength((termCount) => k1 * (termCount / averageTermCount) ** LENGTH_EXPONENT);
  return (id, termFrequency) => (termFrequency * (k1 + 1)) / (termFrequency + getSaturation(id));
}

/** Scores each distinct id in `occurrences`. */
function scoreTermFrequencies(
  occurrences: ArrayLike<number>,
  scoreFrequency: FrequencyScorer,
  allocate: ArrayAllocator,
): EntryScores {
  const ids = allocate(occurrences.length);
  const scores = allocate(occurrences.length);
  let entryCount = 0;
  let termFrequency = 0;
  for (let index = 0; index < occurrences.length; index++) {
    const id = occurrences[index] as number;
    termFrequency++;
    if (index + 1 < occurrences.length && occurrences[index + 1] === id) continue;
    ids[entryCount] = id;
    scores[entryCount++] = scoreFrequency(id, termFrequency);
    termFrequency = 0;
  }
  return { ids: ids.subarray(0, entryCount), scores: scores.subarray(0, entryCount) };
}

function unionPostingLists(postingLists: ArrayLike<number>[], allocate: ArrayAllocator): ArrayLike<number> {
  const capacity = sumValues(postingLists.map(({ length }) => length));
  // Double buffering keeps memory independent of the number of terms.
  const [evenBuffer, oddBuffer] = [allocate(capacity), allocate(capacity)];
  return postingLists
    .toSorted((a, b) => a.length - b.length)
    .reduce((union, list, index) => mergeSortedIds(union, list, index % 2 === 0 ? evenBuffer : oddBuffer), []);
}

/** Writes the union of two ascending lists to `output`, and returns the filled part. */
function mergeSortedIds(left: ArrayLike<number>, right: ArrayLike<number>, output: Float64Array): Float64Array {
  let outputLength = 0;
  for (let leftIndex = 0, rightIndex = 0; leftIndex < left.length || rightIndex < right.length; ) {
    const leftId = leftIndex < left.length ? (left[leftIndex] as number) : Number.POSITIVE_INFINITY;
    const rightId = rightIndex < right.length ? (right[rightIndex] as number) : Number.POSITIVE_INFINITY;
    output[outputLength++] = Math.min(leftId, rightId);
    if (leftId <= rightId) leftIndex++;
    if (rightId <= leftId) rightIndex++;
  }
  return output.subarray(0, outputLength);
}

/** Adds one term's weighted score to `totals[i]` for each `matchingIds[i]`: its own score, or else a neighbor's. */
function addTermScores(
  totals: Float64Array,
  matchingIds: ArrayLike<number>,
  { ids, scores }: EntryScores,
  termWeight: number,
  locality: number,
): void {
  if (ids.length === 0) return;
  const getNeighborScore = (neighborIndex: number, id: number): number =>
    neighborIndex < 0 ? 0 : getNeighborWeight(id, ids[neighborIndex] as number) * (scores[neighborIndex] as number);
  for (let index = 0, cursor = 0; index < matchingIds.length; index++) {
    const id = matchingIds[index] as number;
    while (cursor < ids.length - 1 && (ids[cursor] as number) < id) cursor++;
    const score =
      ids[cursor] === id
        ? (scores[cursor] as number)
        : locality * Math.max(getNeighborScore(cursor - 1, id), getNeighborScore(cursor, id));
    totals[index] = (totals[index] as number) + termWeight * score;
  }
}

const getWriteDistance = (id: number, otherId: number): number =>
  Math.abs(getWritePosition(id) - getWritePosition(otherId));

function getNeighborWeight(id: number, neighborId: number): number {
  const distance = getWriteDistance(id, neighborId);
  if (distance >= NEIGHBOR_WEIGHTS.length) return 0;
  return (NEIGHBOR_WEIGHTS[distance] as number) * Math.min(getFragmentWeight(id), getFragmentWeight(neighborId));
}

/**
 * Measures how strongly the query terms cluster in write order: 0 if the ids in each ascending posting list are
 * adjacent no more often than by chance, rising to 1 at twice that rate.
 */
function measureLocality(postingLists: ArrayLike<number>[], entryCount: number): number {
  let observedPairs = 1;
  let expectedPairs = 1;
  for (const ids of postingLists.filter(({ length }) => length <= MAX_CLUSTER_TERM_RATIO * entryCount)) {
    const clusterProbability = 1 - (1 - ids.length / entryCount) ** MAX_CLUSTER_DISTANCE;
    for (let index = 1; index < ids.length; index++) {
      if (getWriteDistance(ids[index - 1] as number, ids[index] as number) <= MAX_CLUSTER_DISTANCE) observedPairs++;
      expectedPairs += clusterProbability;
    }
  }
  return Math.min(Math.max(observedPairs / expectedPairs - 1, 0), 1);
}

let arena: Float64Array | undefined;

/**
 * Returns an allocator of zeroed arrays that are valid until the next call. New typed arrays for each search would
 * accumulate outside the heap, where they do not trigger garbage collection.
 */
function resetArena(): ArrayAllocator {
  arena ??= new Float64Array(ARENA_LENGTH);
  let remaining = arena;
  return (length) => {
    if (length > remaining.length) return new Float64Array(length);
    const allocated = remaining.subarray(0, length).fill(0);
    remaining = remaining.subarray(length);
    return allocated;
  };
}
