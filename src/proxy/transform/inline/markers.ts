// Finds where a native tool call may start. Plain text costs one search for the first characters of the markers.
import { CALL_FORMATS, type CallFormat, matchAt } from './call-formats.ts';

export interface HeaderMatch {
  format: CallFormat;
  name: string | undefined;
  endOffset: number;
}

/** A header is matched against this many characters, so the result does not depend on how much text has arrived. */
export const MAX_HEADER_LENGTH = 256;
/** A marker that starts with another character is recognized only at the start of a response. */
export const MARKER_START = /[<[\]{]/g;

const FORMATS = Object.values(CALL_FORMATS);
const MAX_MARKER_LENGTH = 64;
/** Unmarked Python calls have no fixed prefix, and are recognized only at the start of a response. */
const PYTHON_LIST_START = /^\[[\w.-]*(\(|$)/;
const MARKERS = new Set(FORMATS.flatMap(({ markers }) => markers));
const MARKER_PREFIXES = new Set(
  [...MARKERS].flatMap((marker) => Array.from(marker, (_, index) => marker.slice(0, index + 1))),
);

/** Returns the end offset of the marker at `offset`, `partial` if `text` ends inside a possible one, or `none`. */
export function matchMarker(text: string, offset: number, isAtStart = false): number | 'partial' | 'none' {
  if (isAtStart && PYTHON_LIST_START.test(text.slice(offset, offset + MAX_HEADER_LENGTH))) return offset + 1;
  let prefix = '';
  for (let index = offset; index < offset + MAX_MARKER_LENGTH; index++) {
    if (index === text.length) return 'partial';
    const character = text.charAt(index);
    if (character <= ' ') continue;
    prefix += character === '｜' ? '|' : character;
    if (MARKERS.has(prefix)) return index + 1;
    if (!MARKER_PREFIXES.has(prefix)) break;
  }
  return 'none';
}

export function matchHeader(text: string, offset: number): HeaderMatch | undefined {
  const window = text.slice(offset, offset + MAX_HEADER_LENGTH);
  for (const format of FORMATS) {
    const match = matchAt(format.header, window, 0);
    if (match) return { format, name: match.groups?.name, endOffset: offset + match[0].length };
  }
  return undefined;
}
