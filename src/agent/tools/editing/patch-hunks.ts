// Applies the hunks of a patch to one file's text. Lines that a hunk does not change keep their bytes.

import { escapeRegExp } from '../../../util/text.ts';
import { describeClosestMatch } from './closest-match.ts';
import { reindentLines } from './indentation.ts';
import type { Hunk } from './patch-parser.ts';
import { findOccurrences, formatMatchLines, takeListedMatches } from './sequence-search.ts';

/** A hunk is compared exactly, then without trailing whitespace, then without indentation. */
const LINE_NORMALIZERS = [(line: string) => line, (line: string) => line.trimEnd(), (line: string) => line.trim()];

const getHunkLines = ({ lines }: Hunk, excludedMarker: '+' | '-'): string[] =>
  lines.filter(({ marker }) => marker !== excludedMarker).map(({ text }) => text);

/** Returns the indexes of the lines that `anchor` names. Models often shorten one: `class Cart` for `class Cart {`. */
function findAnchorLines(lines: string[], anchor: string): number[] {
  const findLines = (isMatch: (line: string) => boolean): number[] =>
    lines.flatMap((line, index) => (isMatch(line) ? [index] : []));
  const equalIndexes = findLines((line) => line.trim() === anchor);
  if (equalIndexes.length > 0) return equalIndexes;
  const pattern = new RegExp(`(?<!\\w)${escapeRegExp(anchor)}${/\w$/.test(anchor) ? '\\b' : ''}`);
  return findLines((line) => pattern.test(line));
}

/** Returns the index of each line at which the sequence of `anchors` can end. */
function findAnchorIndexes(lines: string[], anchors: string[]): number[] {
  const [outermost = [], ...inner] = anchors.map((anchor) => findAnchorLines(lines, anchor));
  return inner.reduce((starts, indexes) => takeFirstAfterEach(indexes, starts), outermost);
}

/** Returns the distinct `indexes` that are the first at or after one of `starts`. Both lists are ascending. */
function takeFirstAfterEach(indexes: number[], starts: number[]): number[] {
  let startCount = 0;
  return indexes.filter((index) => {
    const previousCount = startCount;
    while ((starts[startCount] ?? Infinity) <= index) startCount++;
    return startCount > previousCount;
  });
}

/** Returns the indexes at which `hunk` can start, at or after `startIndex`. */
function findHunkIndexes(lines: string[], hunk: Hunk, startIndex: number): number[] {
  const oldLines = getHunkLines(hunk, '+');
  const anchorIndexes = findAnchorIndexes(lines, hunk.anchors);
  if (oldLines.length === 0) {
    if (hunk.anchors.length === 0 || hunk.isAtEndOfFile) return [lines.length];
    return anchorIndexes.map((index) => index + 1).filter((index) => index >= startIndex);
  }
  for (const normalize of LINE_NORMALIZERS) {
    const indexes = [...findOccurrences(lines.map(normalize), oldLines.map(normalize))].filter(
      (index) => index >= startIndex && (!hunk.isAtEndOfFile || index + oldLines.length === lines.length),
    );
    const anchoredIndexes = anchorIndexes.length > 0 ? takeFirstAfterEach(indexes, anchorIndexes) : indexes;
    if (anchoredIndexes.length > 0) return anchoredIndexes;
  }
  return [];
}

/** Returns where `hunk` starts and its new lines in the file's indentation. Throws unless exactly one location fits. */
function locateHunk(
  lines: string[],
  hunk: Hunk,
  startIndex: number,
  label: string,
): { index: number; newLines: string[] } {
  const oldLines = getHunkLines(hunk, '+');
  const isAppended = oldLines.length === 0 && hunk.anchors.length === 0 && !hunk.isAtEndOfFile;
  if (isAppended && (hunk.headerLineNumber ?? lines.length) < lines.length) {
    throw new Error(`${label} has only a line number to locate it. Add context lines.`);
  }
  const laterIndexes = findHunkIndexes(lines, hunk, startIndex);
  // Hunks are normally in file order.
  const indexes = laterIndexes.length > 0 ? laterIndexes : findHunkIndexes(lines, hunk, 0);
  if (indexes.length > 1) {
    const matchLines = formatMatchLines(takeListedMatches(indexes).map((index) => index + 1));
    throw new Error(`${label} matches ${matchLines}. Add context lines, or "@@" and the enclosing definition.`);
  }
  const [index] = indexes;
  if (index !== undefined) {
    const matchedLines = lines.slice(index, index + oldLines.length);
    const newLines = reindentLines({ fileLines: lines, oldLines, matchedLines, newLines: getHunkLines(hunk, '-') });
    if (newLines) return { index, newLines };
  }
  throw new Error(
    `${label} was not found. ${describeClosestMatch(lines, oldLines.length > 0 ? oldLines : hunk.anchors)}`,
  );
}

/** An empty last line of a hunk is as often a separator as it is context. */
function trimTrailingBlankContext(hunk: Hunk): Hunk {
  const length = hunk.lines.findLastIndex(({ marker, text }) => marker !== ' ' || text !== '') + 1;
  const trimmed = { ...hunk, lines: hunk.lines.slice(0, length) };
  return hunk.isAtEndOfFile || getHunkLines(trimmed, '+').length === 0 ? hunk : trimmed;
}

export function applyHunks(text: string, hunks: Hunk[], displayPath: string): string {
  const rawLines = text === '' ? [] : text.split(/(?<=\n)/);
  const lines = rawLines.map((line) => line.replace(/\r?\n$/, ''));
  const getEnding = (index: number): string =>
    [index, index - 1, index - 2].map((candidate) => /\r?\n$/.exec(rawLines[candidate] ?? '')?.[0]).find(Boolean) ??
    '\n';
  const copyLine = (index: number): string => lines[index] + getEnding(index);

  let searchIndex = 0;
  const replacements = hunks.map((original, hunkIndex) => {
    const label = `Hunk ${hunkIndex + 1} of ${displayPath}`;
    const hunk = findHunkIndexes(lines, original, 0).length > 0 ? original : trimTrailingBlankContext(original);
    const { index: start, newLines } = locateHunk(lines, hunk, searchIndex, label);
    // An entry with `addedLine` inserts it before `index`. Any other entry removes that line.
    const changes: { index: number; addedLine?: string }[] = [];
    let [index, newIndex] = [start, 0];
    for (const { marker } of hunk.lines) {
      if (marker === '-') changes.push({ index });
      if (marker === '+')
        changes.push({ index, addedLine: newLines[newIndex] + getEnding(Math.max(start, index - 1)) });
      if (marker !== '+') index++;
      if (marker !== '-') newIndex++;
    }
    searchIndex = index;
    return { label, changes };
  });

  const output: string[] = [];
  let copiedCount = 0;
  const orderedReplacements = replacements.toSorted((a, b) => (a.changes[0]?.index ?? 0) - (b.changes[0]?.index ?? 0));
  for (const { label, changes } of orderedReplacements) {
    for (const { index, addedLine } of changes) {
      if (index < copiedCount) throw new Error(`${label} changes lines that another hunk changes.`);
      while (copiedCount < index) output.push(copyLine(copiedCount++));
      if (addedLine === undefined) copiedCount++;
      else output.push(addedLine);
    }
  }
  while (copiedCount < lines.length) output.push(copyLine(copiedCount++));
  return text === '' || text.endsWith('\n') ? output.join('') : output.join('').replace(/\r?\n$/, '');
}
