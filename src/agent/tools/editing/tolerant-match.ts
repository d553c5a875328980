// Finds an `old_string` that differs from the file only in trailing whitespace, uniform indentation or line numbers.
// All text here has LF line endings.
import { reindentLines } from './indentation.ts';
import { findOccurrences, formatMatchLines, takeListedMatches } from './sequence-search.ts';

/** The prefix that Read, `cat -n`, `grep -n` or another agent's reader puts before a line. */
const LINE_NUMBER_PREFIX = /^ *(\d+)(\t|→| ?\| ?|: ?|$)/;
/** Whitespace at the end of `old_string` is ignored only before a line ending or one of these. */
const CLOSING_PUNCTUATION = ';,)]}';

interface TolerantMatch {
  offset: number;
  length: number;
  replacement: string;
  /** What the match ignored, for the result. */
  difference: string;
}

interface LineEdit {
  fileLines: string[];
  oldLines: string[];
  newLines: string[];
}

const sumLineLengths = (lines: string[]): number => lines.reduce((sum, line) => sum + line.length + 1, 0);
const trimLineEnds = (lines: string[]): string => lines.map((line) => line.trimEnd()).join('\n');
const getLinesBefore = (text: string, offset: number): string[] => text.slice(0, offset).split('\n');

/** Whether `searchString` is indented, and its match at `offset` is preceded by more whitespace. */
export const startsInsideIndentation = (text: string, offset: number, searchString: string): boolean =>
  /^(\t| {2})[ \t]*\S/.test(searchString) && /[ \t]/.test(text[offset - 1] ?? '');

/** Returns undefined if there is no match. Throws if there are several. */
export function findTolerantMatch(text: string, oldString: string, newString: string): TolerantMatch | undefined {
  if (oldString.trim() === '') return undefined;
  const edit = { fileLines: text.split('\n'), oldLines: oldString.split('\n'), newLines: newString.split('\n') };
  const match = matchIgnoringTrailingWhitespace(edit) ?? matchWholeLines(edit, 'indentation');
  if (match) return match;
  const oldLines = stripLineNumbers(edit.oldLines);
  if (!oldLines) return undefined;
  const separator = LINE_NUMBER_PREFIX.exec(edit.oldLines[0] ?? '')?.[2]?.trim();
  // Lines that the model added often have no number.
  const newLines = edit.newLines.map((line) =>
    line.replace(LINE_NUMBER_PREFIX, (prefix, _, found: string) => (found && found.trim() === separator ? '' : prefix)),
  );
  return matchWholeLines({ ...edit, oldLines, newLines: stripLineNumbers(edit.newLines) ?? newLines }, 'line numbers');
}

/** Returns undefined unless the lines have consecutive numbers. */
export function stripLineNumbers(lines: string[]): string[] | undefined {
  const numbers = lines.map((line) => Number(LINE_NUMBER_PREFIX.exec(line)?.[1]));
  const isNumbered = lines.every(
    (line, index) => numbers[index] === (numbers[0] ?? 0) + index || (line === '' && index === lines.length - 1),
  );
  const strippedLines = lines.map((line) => line.replace(LINE_NUMBER_PREFIX, ''));
  return isNumbered && strippedLines.some((line) => line.trim()) ? strippedLines : undefined;
}

export function createAmbiguityError(lineNumbers: number[], difference: string): Error {
  return new Error(
    `old_string was not found exactly, and apart from ${difference} it occurs ${formatMatchLines(lineNumbers)}. Copy it exactly, with enough surrounding text to make it unique.`,
  );
}

/** The match can start and end inside a line, as an exact match can. */
function matchIgnoringTrailingWhitespace(edit: LineEdit): TolerantMatch | undefined {
  const { fileLines, oldLines, newLines } = edit;
  const difference = 'trailing whitespace';
  const [text, pattern] = [trimLineEnds(fileLines), trimLineEnds(oldLines)];
  const endsWithWhitespace = /\s/.test(oldLines.at(-1)?.at(-1) ?? '');
  const offsets = takeListedMatches(
    findOccurrences(text, pattern),
    (offset) => !endsWithWhitespace || `\n${CLOSING_PUNCTUATION}`.includes(text[offset + pattern.length] ?? '\n'),
  );
  const [trimmedOffset] = offsets;
  if (trimmedOffset === undefined) return undefined;
  if (offsets.length > 1) {
    throw createAmbiguityError(
      offsets.map((offset) => getLinesBefore(text, offset).length),
      difference,
    );
  }
  // The file's line is indented further, so `new_string` needs reindenting.
  if (startsInsideIndentation(text, trimmedOffset, pattern)) return undefined;
  const toFileOffset = (offset: number, includesLineEnd: boolean): number => {
    const linesBefore = getLinesBefore(text, offset);
    const lineIndex = linesBefore.length - 1;
    const line = includesLineEnd && (text[offset] ?? '\n') === '\n' ? fileLines[lineIndex] : linesBefore[lineIndex];
    return sumLineLengths(fileLines.slice(0, lineIndex)) + (line?.length ?? 0);
  };
  const offset = toFileOffset(trimmedOffset, pattern.startsWith('\n'));
  const end = toFileOffset(trimmedOffset + pattern.length, endsWithWhitespace);
  const matchedLines = fileLines.join('\n').slice(offset, end).split('\n');
  return { offset, length: end - offset, replacement: mergeLines(edit, matchedLines, newLines), difference };
}

function matchWholeLines(edit: LineEdit, difference: string): TolerantMatch | undefined {
  const { fileLines } = edit;
  const includesLineEnding = edit.oldLines.at(-1)?.trim() === '';
  const oldLines = includesLineEnding ? edit.oldLines.slice(0, -1) : edit.oldLines;
  const trimLines = (lines: string[]): string[] => lines.map((line) => line.trim());
  const indexes = takeListedMatches(findOccurrences(trimLines(fileLines), trimLines(oldLines)));
  const [startIndex] = indexes;
  if (startIndex === undefined) return undefined;
  if (indexes.length > 1)
    throw createAmbiguityError(
      indexes.map((index) => index + 1),
      difference,
    );
  const matchedLines = fileLines.slice(startIndex, startIndex + oldLines.length);
  const convertedLines = reindentLines({ fileLines, oldLines, newLines: edit.newLines, matchedLines });
  if (!convertedLines) return undefined;
  const offset = sumLineLengths(fileLines.slice(0, startIndex));
  const length = sumLineLengths(matchedLines) - 1;
  const replacement = mergeLines({ ...edit, oldLines }, matchedLines, convertedLines);
  if (!includesLineEnding) return { offset, length, replacement, difference };
  const isLastLine = startIndex + oldLines.length === fileLines.length;
  const withFileEnding = replacement.replace(/\n[ \t]*$/, isLastLine ? '' : '\n');
  return { offset, length: isLastLine ? length : length + 1, replacement: withFileEnding, difference };
}

/** A line that the edit does not change keeps the file's whitespace. Any other line comes from `convertedLines`. */
function mergeLines({ oldLines, newLines }: LineEdit, matchedLines: string[], convertedLines: string[]): string {
  const hasTrailingWhitespace = (line = ''): boolean => line !== line.trimEnd();
  const addsTrailingWhitespace = oldLines.some(
    (line, index) => hasTrailingWhitespace(line) && !hasTrailingWhitespace(matchedLines[index]),
  );
  const oldIndexesByLine = Map.groupBy([...oldLines.keys()].reverse(), (index) => oldLines[index]);
  return convertedLines
    .map((line, index) => {
      const unchangedLine = matchedLines[oldIndexesByLine.get(newLines[index])?.pop() ?? -1];
      return unchangedLine ?? (addsTrailingWhitespace ? line.trimEnd() : line);
    })
    .join('\n');
}
