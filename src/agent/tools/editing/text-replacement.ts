// Text replacement that preserves line endings, and reports the closest match if the text is not found.
import { describeClosestMatch } from './closest-match.ts';
import { findOccurrences, formatMatchLines, takeListedMatches } from './sequence-search.ts';
import {
  createAmbiguityError,
  findTolerantMatch,
  startsInsideIndentation,
  stripLineNumbers,
} from './tolerant-match.ts';

interface Replacement {
  text: string;
  /** The line on which each match began. */
  lineNumbers: number[];
  /** What a tolerant match ignored. Undefined if the match was exact. */
  ignoredDifference?: string;
}

const toLfEndings = (text: string): string => text.replaceAll('\r\n', '\n');

/** Converts `text` to the line ending that most lines of `reference` have. */
export function matchLineEndings(reference: string, text: string): string {
  const lineBreakCount = reference.split('\n').length - 1;
  const crlfCount = reference.split('\r\n').length - 1;
  if (lineBreakCount === 0) return text;
  return crlfCount * 2 > lineBreakCount ? toLfEndings(text).replaceAll('\n', '\r\n') : toLfEndings(text);
}

/**
 * Replaces literal text, or else its only tolerant match. CRLF and LF match each other, and all text outside the
 * matches is unchanged.
 */
export function replaceText(text: string, oldString: string, newString: string, replaceAll: boolean): Replacement {
  const lfText = toLfEndings(text);
  const searchString = toLfEndings(oldString);
  const replacement = toLfEndings(newString);
  if (searchString === replacement) {
    throw new Error('old_string and new_string are the same, so there is nothing to change.');
  }
  // Overlapping matches make a single replacement ambiguous too.
  const occurrences = findOccurrences(lfText, searchString);
  const offsets = replaceAll ? dropOverlaps(occurrences, searchString.length) : takeListedMatches(occurrences);
  if (offsets.length > 1 && !replaceAll) {
    const seek = createCursor(text);
    throw new Error(
      `old_string occurs ${formatMatchLines(offsets.map((offset) => seek(offset).lineNumber))}. Add surrounding text to make it unique, or set replace_all.`,
    );
  }
  const [firstOffset, secondOffset] = offsets;
  const isInsideIndentation =
    firstOffset !== undefined &&
    secondOffset === undefined &&
    startsInsideIndentation(lfText, firstOffset, searchString);
  if (isInsideIndentation) assertNoOtherMatch(lfText, searchString, firstOffset);
  // An under-indented line matches exactly, but the lines that are added after it would be under-indented too.
  const needsReindenting = isInsideIndentation && replacement.includes('\n');
  const match =
    firstOffset === undefined || needsReindenting ? findTolerantMatch(lfText, searchString, replacement) : undefined;
  if (match) {
    return {
      ...spliceText(text, [match.offset], match.length, match.replacement),
      ignoredDifference: match.difference,
    };
  }
  if (offsets.length > 0) return spliceText(text, offsets, searchString.length, replacement);
  const searchLines = searchString.replace(/\n$/, '').split('\n');
  const hint = describeClosestMatch(lfText.split('\n'), stripLineNumbers(searchLines) ?? searchLines);
  throw new Error(`old_string was not found. ${hint}`);
}

/** A wrongly indented line matches exactly inside any deeper indentation, so `offset` need not be the intended line. */
function assertNoOtherMatch(lfText: string, searchString: string, offset: number): void {
  const match = findTolerantMatch(lfText, searchString, searchString);
  if (!match || (match.offset <= offset && offset < match.offset + match.length)) return;
  const seek = createCursor(lfText);
  const lineNumbers = [offset, match.offset].sort((a, b) => a - b).map((start) => seek(start).lineNumber);
  throw createAmbiguityError(lineNumbers, match.difference);
}

/** Inserts `newString` as whole lines after line `lineNumber`. Line 0 is the start of the text. */
export function insertLines(text: string, lineNumber: number, newString: string): string {
  const lines = text === '' ? [] : text.split(/(?<=\n)/);
  if (!Number.isInteger(lineNumber) || lineNumber < 0 || lineNumber > lines.length) {
    throw new Error(`insert_line is ${lineNumber}, but it must be an integer from 0 to ${lines.length}.`);
  }
  const head = lines.slice(0, lineNumber).join('');
  const newLines = newString.replace(/\r?\n$/, '');
  const insertion = head === '' || head.endsWith('\n') ? `${newLines}\n` : `\n${newLines}`;
  return head + matchLineEndings(text, insertion) + text.slice(head.length);
}

/** `matchOffsets` and `matchLength` refer to the LF form of `text`. */
function spliceText(text: string, matchOffsets: number[], matchLength: number, replacement: string): Replacement {
  const seek = createCursor(text);
  const segments: string[] = [];
  const lineNumbers: number[] = [];
  const lastLineBreak = text.lastIndexOf('\n');
  let copiedUpTo = 0;
  let nextLineBreak = -1;
  for (const matchOffset of matchOffsets) {
    const { offset: start, lineNumber } = seek(matchOffset);
    const { offset: end } = seek(matchOffset + matchLength);
    if (nextLineBreak < start) nextLineBreak = start > lastLineBreak ? lastLineBreak : text.indexOf('\n', start);
    const localEnding = text[nextLineBreak - 1] === '\r' ? '\r\n' : '\n';
    segments.push(text.slice(copiedUpTo, start), restoreLineEndings(text.slice(start, end), replacement, localEnding));
    lineNumbers.push(lineNumber);
    copiedUpTo = end;
  }
  return { text: segments.join('') + text.slice(copiedUpTo), lineNumbers };
}

function dropOverlaps(offsets: Iterable<number>, matchLength: number): number[] {
  const keptOffsets: number[] = [];
  for (const offset of offsets) {
    if (offset >= (keptOffsets.at(-1) ?? -matchLength) + matchLength) keptOffsets.push(offset);
  }
  return keptOffsets;
}

/** Returns a function that maps increasing offsets in the LF form of `text` to offsets and line numbers in `text`. */
function createCursor(text: string): (targetLfOffset: number) => { offset: number; lineNumber: number } {
  let offset = 0;
  let lfOffset = 0;
  let lineNumber = 1;
  return (targetLfOffset) => {
    for (; lfOffset < targetLfOffset; lfOffset++, offset++) {
      if (text[offset] === '\r' && text[offset + 1] === '\n') offset++;
      if (text[offset] === '\n') lineNumber++;
    }
    return { offset, lineNumber };
  };
}

/** Gives `replacement` the line endings of `original`. Unchanged lines keep theirs, which matters if they are mixed. */
function restoreLineEndings(original: string, replacement: string, defaultEnding: string): string {
  if (!replacement.includes('\n')) return replacement;
  const oldLines = original.split(/(?<=\n)/);
  const newLines = replacement.split(/(?<=\n)/);
  const oldIndexesByLine = Map.groupBy([...oldLines.keys()].reverse(), (index) => toLfEndings(oldLines[index] ?? ''));
  const matchedOldIndexes = newLines.map((line) => oldIndexesByLine.get(line)?.pop());
  const unchangedIndexes = new Set(matchedOldIndexes);
  const changedEndings = oldLines.flatMap((line, index) =>
    unchangedIndexes.has(index) ? [] : (line.match(/\r?\n$/) ?? []),
  );
  let changedCount = 0;
  const takeEnding = (): string => changedEndings[changedCount++] ?? changedEndings.at(-1) ?? defaultEnding;
  return newLines
    .map((line, index) => oldLines[matchedOldIndexes[index] ?? -1] ?? line.replace('\n', takeEnding()))
    .join('');
}
