// An entry id packs a namespace id (20 bits), a write sequence number (28 bits) and a length bucket (5 bits) into a
// safe integer. A namespace is therefore a contiguous id range, and search ranks ids without reading their rows.
// Ids are never reused: an overwritten entry gets a new id, so data derived from an id never becomes stale.

const LENGTH_BUCKET_COUNT = 2 ** 5;
export const MAX_WRITES_PER_NAMESPACE = 2 ** 28;
export const MAX_NAMESPACES = 2 ** 20;
export const IDS_PER_NAMESPACE = MAX_WRITES_PER_NAMESPACE * LENGTH_BUCKET_COUNT;

/** Both bounds are inclusive. */
export type IdRange = [first: number, last: number];

export const ALL_IDS: IdRange = [0, Number.MAX_SAFE_INTEGER];

export const getNamespaceIdRange = (namespaceId: number): IdRange => [
  namespaceId * IDS_PER_NAMESPACE,
  (namespaceId + 1) * IDS_PER_NAMESPACE - 1,
];

export function createEntryId(namespaceId: number, sequenceNumber: number, termCount: number): number {
  const lengthBucket = Math.min(Math.round(2 * Math.log2(termCount + 1)), LENGTH_BUCKET_COUNT - 1);
  return namespaceId * IDS_PER_NAMESPACE + sequenceNumber * LENGTH_BUCKET_COUNT + lengthBucket;
}

const TERM_COUNT_BY_BUCKET = Float64Array.from({ length: LENGTH_BUCKET_COUNT }, (_, bucket) => 2 ** (bucket / 2));

/** The entry's term count, to within 20%. */
export const estimateTermCount = (id: number): number => TERM_COUNT_BY_BUCKET[id & (LENGTH_BUCKET_COUNT - 1)] as number;

/** Precomputes `compute` for every term count that an id can hold, and returns the lookup by id. */
export function tabulateByLength(compute: (termCount: number) => number): (id: number) => number {
  const values = TERM_COUNT_BY_BUCKET.map(compute);
  return (id) => values[id & (LENGTH_BUCKET_COUNT - 1)] as number;
}

/** The id without its length bucket. Consecutive writes to a namespace have consecutive positions. */
export const getWritePosition = (id: number): number => Math.floor(id / LENGTH_BUCKET_COUNT);
