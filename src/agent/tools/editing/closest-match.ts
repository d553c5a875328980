// Shows the model the part of a file that is most similar to text that was not found in it.
import { truncateEnd } from '../../../util/text.ts';

const MAX_EXCERPT_LINES = 30;
const MAX_EXCERPT_LINE_LENGTH = 300;
/** A line that the file has more often than this says little about the location. */
const MAX_VOTING_OCCURRENCES = 50;
const MAX_CANDIDATES = 20;
const MIN_SIMILARITY = 0.4;

/** Removes the differences that are easily miscopied: whitespace, curly quotes and Unicode composition. */
const normalizeLine = (line: string): string =>
  line.normalize('NFKC').replaceAll(/\s/g, '').replaceAll(/[‘’]/g, "'").replaceAll(/[“”]/g, '"');

/** Quotes a line so that tabs, trailing spaces and invisible or combining characters are visible. */
const quoteWithEscapes = (line: string): string =>
  JSON.stringify(truncateEnd(line, MAX_EXCERPT_LINE_LENGTH)).replaceAll(
    /[^\P{Z} ]|[\p{Cf}\p{M}]/gu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );

/** Formats a line as Read does. */
export const formatNumberedLine = (line: string, index: number): string =>
  `${index + 1}\t${truncateEnd(line, MAX_EXCERPT_LINE_LENGTH)}`;

function getBigrams(line: string): Set<number> {
  const bigrams = new Set<number>();
  for (let index = 1; index < Math.min(line.length, MAX_EXCERPT_LINE_LENGTH); index++) {
    bigrams.add(line.charCodeAt(index - 1) * 0x10000 + line.charCodeAt(index));
  }
  return bigrams;
}

/** Returns a function that scores a line from 0 to 1: the Dice coefficient, or more if it contains `searchLine`. */
function createSimilarityScorer(searchLine: string): (line: string) => number {
  const searchBigrams = getBigrams(searchLine);
  const prefix = searchLine.slice(0, MAX_EXCERPT_LINE_LENGTH);
  return (line) => {
    if (line === searchLine) return 1;
    if (line.includes(prefix)) return 0.95;
    const bigrams = getBigrams(line);
    const sharedCount = [...bigrams].filter((bigram) => searchBigrams.has(bigram)).length;
    return (1.8 * sharedCount) / (bigrams.size + searchBigrams.size || 1);
  };
}

const takeBestIndexes = (scores: Iterable<[number, number]>): number[] =>
  [...scores]
    .sort(([, a], [, b]) => b - a)
    .slice(0, MAX_CANDIDATES)
    .map(([index]) => index);

/** Each line that the file has votes for a start index. Lines similar to the longest one add further candidates. */
function findCandidateIndexes(lines: string[], searchLines: string[]): number[] {
  const searchLineSet = new Set(searchLines);
  const matchingIndexes = [...lines.keys()].filter((index) => searchLineSet.has(lines[index] ?? ''));
  const indexesByLine = Map.groupBy(matchingIndexes, (index) => lines[index]);
  const votes = new Map<number, number>();
  for (const [offset, line] of searchLines.entries()) {
    const indexes = indexesByLine.get(line) ?? [];
    if (indexes.length > MAX_VOTING_OCCURRENCES) continue;
    for (const index of indexes) votes.set(index - offset, (votes.get(index - offset) ?? 0) + line.length);
  }
  const unmatchedLines = searchLines.filter((line) => line && !indexesByLine.has(line));
  const anchor = (unmatchedLines.length > 0 ? unmatchedLines : searchLines).reduce((longest, line) =>
    line.length > longest.length ? line : longest,
  );
  const [scoreLine, anchorOffset] = [createSimilarityScorer(anchor), searchLines.indexOf(anchor)];
  const similarities = lines
    .map((line, index): [number, number] => [index - anchorOffset, scoreLine(line)])
    .filter(([, similarity]) => similarity >= MIN_SIMILARITY);
  return [...takeBestIndexes(votes), ...takeBestIndexes(similarities)];
}

/** Compares whole blocks, because any one line of `searchLines` can also occur far away. */
function findClosestIndex(lines: string[], searchLines: string[]): number | undefined {
  const totalLength = searchLines.join('').length;
  if (totalLength === 0) return undefined;
  const scorers = searchLines.map(createSimilarityScorer);
  const scoreBlock = (startIndex: number): number =>
    scorers.reduce((sum, scoreLine, offset) => {
      // A line that the model added or omitted shifts those after it.
      const scores = [0, -1, 1].map((shift) => scoreLine(lines[startIndex + offset + shift] ?? '') * (shift ? 0.9 : 1));
      return sum + (Math.max(...scores) * (searchLines[offset]?.length ?? 0)) / totalLength;
    }, 0);
  const scores = findCandidateIndexes(lines, searchLines).map((index): [number, number] => [index, scoreBlock(index)]);
  return takeBestIndexes(scores.filter(([, score]) => score >= MIN_SIMILARITY))[0];
}

/** Returns the end of an error message: the closest lines with their numbers, or the advice to read the file. */
export function describeClosestMatch(lines: string[], searchLines: string[]): string {
  const normalizedLines = searchLines.map(normalizeLine);
  const closestIndex = findClosestIndex(lines.map(normalizeLine), normalizedLines);
  if (closestIndex === undefined) return 'Read the file and copy the text exactly.';
  const indexes = searchLines.map((_, offset) => closestIndex + offset).filter((index) => index in lines);
  const mismatchIndex = indexes.find((index) => lines[index] !== searchLines[index - closestIndex]) ?? 0;
  // In a long block, the excerpt must include the first difference.
  const excerptStart = Math.max(0, indexes.indexOf(mismatchIndex) - MAX_EXCERPT_LINES / 2);
  const excerptIndexes = indexes.slice(excerptStart, excerptStart + MAX_EXCERPT_LINES);
  const invisibleIndex = excerptIndexes.find((index) => {
    const [line = '', offset] = [lines[index], index - closestIndex];
    return line !== searchLines[offset] && normalizeLine(line) === normalizedLines[offset];
  });
  return [
    'Copy it exactly, with its spacing and without line numbers. The nearest text:',
    ...excerptIndexes.map((index) => formatNumberedLine(lines[index] ?? '', index)),
    ...(invisibleIndex === undefined
      ? []
      : [`Line ${invisibleIndex + 1} is exactly ${quoteWithEscapes(lines[invisibleIndex] ?? '')}`]),
  ].join('\n');
}
