// Selects parts of a long value: overlapping passages to embed, and the excerpt that best matches a query.

import { sliceAtCodePoints } from '../../util/text.ts';
import type { MemoryEntry } from '../entry.ts';

/** In characters: about the input size of a small embedding model. */
export const PASSAGE_LENGTH = 900;
/** Less than the length, so that a sentence split at the end of one passage is complete in the next. */
const PASSAGE_STRIDE = 750;
const MAX_PASSAGES_PER_ENTRY = 24;

const MAX_EXCERPT_TERMS = 16;
const MAX_OFFSETS_PER_TERM = 20;

/** Prefixes `text` with the words of `key`. Numbers and hashes are omitted, because they are noise to a model. */
export function prependKeyWords(key: string, text: string): string {
  const title = key
    .split(/[^\p{L}\p{M}\p{N}]+/u)
    .filter((word) => word.length > 1 && !/\d/.test(word))
    .join(' ');
  return title ? `${title}: ${text}` : text;
}

export function splitIntoPassages({ key, value }: MemoryEntry): string[] {
  const extraPassageCount = Math.ceil(Math.max(value.length - PASSAGE_LENGTH, 0) / PASSAGE_STRIDE);
  return Array.from({ length: Math.min(1 + extraPassageCount, MAX_PASSAGES_PER_ENTRY) }, (_, index) => {
    const start = index * PASSAGE_STRIDE;
    return prependKeyWords(key, sliceAtCodePoints(value, start, start + PASSAGE_LENGTH));
  });
}

/** Returns the window of about `length` characters that contains the rarest of `terms`. `…` marks each truncation. */
export function createExcerpt(text: string, terms: string[], length: number): string {
  if (text.length <= length) return text;
  const lowerCaseText = terms.length > 0 ? text.toLowerCase() : '';
  const offsetsByTerm = terms.slice(0, MAX_EXCERPT_TERMS).map((term) => findTermOffsets(term, lowerCaseText));
  const scoreWindow = (start: number): number =>
    offsetsByTerm
      .filter((offsets) => offsets.some((offset) => offset >= start && offset < start + length))
      .reduce((score, offsets) => score + 1 / offsets.length, 0);
  const start = offsetsByTerm
    .flat()
    .map((offset) => Math.max(0, Math.min(offset - (length >> 2), text.length - length)))
    .reduce((best, candidate) => (scoreWindow(candidate) > scoreWindow(best) ? candidate : best), 0);
  const end = start + length;
  return `${start > 0 ? '…' : ''}${sliceAtCodePoints(text, start, end)}${end < text.length ? '…' : ''}`;
}

function findTermOffsets(term: string, text: string): number[] {
  // A stem is a prefix of its word, except that the stemmer replaces a final `y` with `i`.
  const prefix = term.length > 3 ? term.replace(/i$/, '') : term;
  const offsets: number[] = [];
  let offset = text.indexOf(prefix);
  while (offset >= 0 && offsets.length < MAX_OFFSETS_PER_TERM) {
    offsets.push(offset);
    offset = text.indexOf(prefix, offset + 1);
  }
  return offsets;
}
