// Fuses BM25 scores with embedding similarity, and optionally reranks the top results with a cross-encoder.

import type { Embedder } from '../../inference/embedder.ts';
import { getWritePosition } from '../entry-id.ts';
import { readEntryById, type StoreScope } from '../queries.ts';
import { createExcerpt, PASSAGE_LENGTH, prependKeyWords } from './passages.ts';
import { compareByRank, type EntryScores, getFragmentWeight, type RankedEntry, selectTopEntries } from './ranking.ts';
import { computeSimilarities } from './vector-store.ts';

/** A full keyword match scores about 1, so an exact word outranks a related one. */
const SEMANTIC_WEIGHT = 0.7;
/** As in BM25, an entry receives part of the best score among the entries written just before and after it. */
const NEIGHBOR_WEIGHT = 0.3;
const NEIGHBOR_OFFSETS = [-2, -1, 1, 2];
/** Below this cosine similarity, an entry without a keyword match is not a candidate. */
const MIN_SIMILARITY = 0.2;
const RERANK_CANDIDATE_COUNT = 20;
const RERANK_WEIGHT = 0.5;

/** Ranks the union of `keywordRanking` and the `candidateCount` entries of each scope nearest to `queryVector`. */
export function rankHybrid(
  scopes: StoreScope[],
  keywordRanking: RankedEntry[],
  modelName: string,
  queryVector: Float32Array,
  candidateCount: number,
): RankedEntry[] {
  const keywordRankingByStore = Map.groupBy(keywordRanking, ({ store }) => store);
  return scopes
    .flatMap((scope) => {
      const similarities = computeSimilarities(scope, modelName, queryVector);
      return fuseScores(scope, keywordRankingByStore.get(scope.store) ?? [], similarities, candidateCount);
    })
    .sort(compareByRank);
}

function fuseScores(
  scope: StoreScope,
  keywordRanking: RankedEntry[],
  similarities: EntryScores,
  candidateCount: number,
): RankedEntry[] {
  const nearest = selectTopEntries(scope, similarities, candidateCount).filter(({ score }) => score >= MIN_SIMILARITY);
  const keywordScores = new Map(keywordRanking.map(({ id, score }) => [id, score]));
  const candidateIds = [...new Set([...keywordRanking, ...nearest].map(({ id }) => id))];
  const similarityByPosition = indexSimilaritiesByPosition(candidateIds, similarities);
  // The similarity of an entry without a vector is estimated from its keyword score, so that it is not outranked.
  const similarityPerKeywordScore = (nearest[0]?.score ?? 0) / (keywordRanking[0]?.score ?? 1);
  return candidateIds.map((id) => {
    const position = getWritePosition(id);
    const keywordScore = keywordScores.get(id) ?? 0;
    const similarity = similarityByPosition.get(position) ?? keywordScore * similarityPerKeywordScore;
    const neighborSimilarity = Math.max(
      ...NEIGHBOR_OFFSETS.map((offset) => similarityByPosition.get(position + offset) ?? 0),
    );
    // A long entry is its own context.
    const contextSimilarity = similarity + getFragmentWeight(id) * (neighborSimilarity - similarity);
    const score = keywordScore + SEMANTIC_WEIGHT * (similarity + NEIGHBOR_WEIGHT * contextSimilarity);
    return { store: scope.store, id, score };
  });
}

/** Maps the write position of each candidate and of its neighbors to a similarity of at least 0. */
function indexSimilaritiesByPosition(candidateIds: number[], { ids, scores }: EntryScores): Map<number, number> {
  const requiredPositions = new Set(
    candidateIds.flatMap((id) => [0, ...NEIGHBOR_OFFSETS].map((offset) => getWritePosition(id) + offset)),
  );
  const similarityByPosition = new Map<number, number>();
  for (let index = 0; index < ids.length; index++) {
    const position = getWritePosition(ids[index] as number);
    if (requiredPositions.has(position)) similarityByPosition.set(position, Math.max(scores[index] as number, 0));
  }
  return similarityByPosition;
}

/** Adds the reranker's score to the top entries of `ranked`. Returns `ranked` unchanged if there is no reranker. */
export async function rerankTopEntries(
  ranked: RankedEntry[],
  query: string,
  terms: string[],
  embedder: Embedder,
): Promise<RankedEntry[]> {
  if (!embedder.rerank || ranked.length < 2) return ranked;
  const candidates = ranked.slice(0, RERANK_CANDIDATE_COUNT);
  const passages = candidates.map(({ store, id }) => {
    const entry = readEntryById(store, id);
    return entry ? prependKeyWords(entry.key, createExcerpt(entry.value, terms, PASSAGE_LENGTH)) : '';
  });
  const rerankScores = await embedder.rerank(query, passages);
  // Rerankers differ in scale, so their scores are min-max normalized.
  const minScore = Math.min(...rerankScores);
  const scoreRange = Math.max(Math.max(...rerankScores) - minScore, 1);
  const reranked = candidates.map((candidate, index) => ({
    ...candidate,
    score: candidate.score + (RERANK_WEIGHT * ((rerankScores[index] as number) - minScore)) / scoreRange,
  }));
  return [...reranked.sort(compareByRank), ...ranked.slice(RERANK_CANDIDATE_COUNT)];
}
