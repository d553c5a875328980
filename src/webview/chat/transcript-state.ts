// The page's copy of the transcript. It is immutable and chunked, so a patch copies and renders one chunk.
import type { TextItem, TranscriptItem, TranscriptPatch } from '../protocol.ts';

export const ITEMS_PER_CHUNK = 20;

/** An item is undefined until the page has requested it from the extension. */
export type TranscriptChunk = readonly (TranscriptItem | undefined)[];
export type TranscriptChunks = readonly TranscriptChunk[];

const UNLOADED_CHUNK: TranscriptChunk = Array.from({ length: ITEMS_PER_CHUNK });

export const insertItems = (chunks: TranscriptChunks, startIndex: number, items: TranscriptItem[]): TranscriptChunks =>
  applyPatches(
    chunks,
    items.map((item, offset) => ({ index: startIndex + offset, item })),
  );

export function applyPatches(chunks: TranscriptChunks, patches: TranscriptPatch[]): TranscriptChunks {
  const patchedChunks = [...chunks];
  for (const patch of patches) {
    const chunkIndex = Math.floor(patch.index / ITEMS_PER_CHUNK);
    const offset = patch.index % ITEMS_PER_CHUNK;
    while (patchedChunks.length < chunkIndex) patchedChunks.push(UNLOADED_CHUNK);
    const items = [...(patchedChunks[chunkIndex] ?? [])];
    const textItem = items[offset] as TextItem | undefined;
    items[offset] = 'item' in patch ? patch.item : textItem && { ...textItem, text: textItem.text + patch.append };
    patchedChunks[chunkIndex] = items;
  }
  return patchedChunks;
}

/** Returns -1 if no loaded item is a user message. */
export function findLastUserIndex(chunks: TranscriptChunks): number {
  const isUserItem = (item: TranscriptItem | undefined): boolean => item?.kind === 'user';
  const chunkIndex = chunks.findLastIndex((items) => items !== UNLOADED_CHUNK && items.some(isUserItem));
  return Math.max(-1, chunkIndex * ITEMS_PER_CHUNK + (chunks[chunkIndex]?.findLastIndex(isUserItem) ?? 0));
}
