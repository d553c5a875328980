// Unconstrained decoding. Text that could be the start of a stop marker is buffered until it is unambiguous.
import type { GenerationState } from './generation-state.ts';
import { TOOL_CALL_START_TAG } from './tool-call-format.ts';

type TextStop = { reason: 'endOfTurn' | 'tokenLimit' } | { reason: 'marker'; marker: string };

interface TextGenerationOptions {
  /** Each marker stops generation and is excluded from the text. */
  stopMarkers: string[];
  /** Stop markers that apply only before the first non-whitespace text. */
  leadingMarkers?: string[];
  maxTokens?: number;
  /** Drops leading whitespace. */
  trimStart: boolean;
  onText(text: string): void;
}

/** The number of emitted characters that stay in the buffer, for `isQuotedTag`. */
const LOOKBEHIND_LENGTH = 2;

/** Generates text until a stop marker, an end-of-turn token or the token limit. */
export async function generateText(state: GenerationState, options: TextGenerationOptions): Promise<TextStop> {
  const { stopMarkers, leadingMarkers = [], maxTokens, trimStart, onText } = options;
  const tokenLimit = state.outputTokenCount + Math.min(state.remainingTokens, maxTokens ?? Infinity);
  let buffer = '';
  let emittedLength = 0;
  let isAtStart = trimStart;
  function flushBuffer(endIndex: number): void {
    const pendingText = buffer.slice(emittedLength, endIndex);
    const text = isAtStart ? pendingText.trimStart() : pendingText;
    if (text) onText(text);
    isAtStart &&= !text;
    emittedLength = Math.min(endIndex, LOOKBEHIND_LENGTH);
    buffer = buffer.slice(endIndex - emittedLength);
  }

  while (state.outputTokenCount < tokenLimit) {
    const token = await state.sampleToken();
    if (!token) break;
    if (!token.isPartial) buffer += token.text;
    const markers = isAtStart ? [...stopMarkers, ...leadingMarkers] : stopMarkers;
    const match = findFirstMarker(buffer, emittedLength, markers);
    if (match) {
      const { marker, index } = match;
      const excessLength = buffer.length - index - marker.length;
      if (excessLength > 0) state.appendText(token.text.slice(0, -excessLength));
      else state.appendToken(token);
      flushBuffer(marker === TOOL_CALL_START_TAG ? skipTrailingWhitespace(buffer, emittedLength, index) : index);
      return { reason: 'marker', marker };
    }
    state.appendToken(token);
    flushBuffer(findAmbiguousSuffixIndex(buffer, emittedLength, markers));
  }
  flushBuffer(buffer.length);
  return { reason: state.outputTokenCount < tokenLimit ? 'endOfTurn' : 'tokenLimit' };
}

function findFirstMarker(
  text: string,
  fromIndex: number,
  markers: string[],
): { marker: string; index: number } | undefined {
  return markers
    .map((marker) => ({ marker, index: text.indexOf(marker, fromIndex) }))
    .filter(({ marker, index }) => index >= 0 && !isQuotedTag(text, marker, index))
    .sort((a, b) => a.index - b.index)[0];
}

/** After a word and a space, or after a quotation mark, the tool call tag is part of a sentence and starts no call. */
function isQuotedTag(text: string, marker: string, index: number): boolean {
  return marker === TOOL_CALL_START_TAG && /(\S |[`'"])$/.test(text.slice(0, index));
}

/** Returns the start of the suffix that cannot be emitted yet: a prefix of a marker, and the whitespace before it. */
function findAmbiguousSuffixIndex(text: string, fromIndex: number, markers: string[]): number {
  let index = fromIndex;
  while (index < text.length && !markers.some((marker) => marker.startsWith(text.slice(index)))) index++;
  return skipTrailingWhitespace(text, fromIndex, index);
}

/** Moves `endIndex` back over whitespace, but not before `minIndex`. */
function skipTrailingWhitespace(text: string, minIndex: number, endIndex: number): number {
  return Math.max(minIndex, text.slice(0, endIndex).trimEnd().length);
}
