// Converts lines from the indentation that a model wrote to the indentation that the file has.

const TAB = '\t';
const COMMON_UNITS = [TAB, '    ', '  ', '        ', '   '];

/** Returns undefined if the indentation has no equivalent, such as one left of the first column. */
type IndentationConverter = (indentation: string) => string | undefined;

const getIndentation = (line: string): string => /^[ \t]*/.exec(line)?.[0] ?? '';
const isNonBlank = (line: string): boolean => line.trim() !== '';

/** Returns a tab, or the most frequent increase in spaces between lines, or undefined if no line is indented further. */
function detectUnit(lines: string[]): string | undefined {
  const counts = new Map<string, number>();
  let previous: string | undefined;
  for (const indentation of lines.filter(isNonBlank).map(getIndentation)) {
    const increase = indentation.length - (previous ?? indentation).length;
    // One space aligns a block comment.
    const unit = indentation.startsWith(TAB) ? TAB : increase > 1 ? ' '.repeat(increase) : undefined;
    if (unit) counts.set(unit, (counts.get(unit) ?? 0) + 1);
    previous = indentation;
  }
  return [...counts].sort(([, a], [, b]) => b - a)[0]?.[0];
}

function countLevels(indentation: string, unit: string): number {
  let levelCount = 0;
  while (indentation.startsWith(unit, levelCount * unit.length)) levelCount++;
  return levelCount;
}

/** Spaces after the last whole unit are alignment, and are kept. */
const createLevelConverter =
  (fromUnit: string, toUnit: string, levelOffset: number): IndentationConverter =>
  (indentation) => {
    const levelCount = countLevels(indentation, fromUnit);
    if (levelCount + levelOffset < 0) return undefined;
    return toUnit.repeat(levelCount + levelOffset) + indentation.slice(levelCount * fromUnit.length);
  };

/** Adds or removes the prefix that turns `from` into `to`. */
const createShiftConverter =
  (from: string, to: string): IndentationConverter =>
  (indentation) => {
    if (to.length >= from.length) return to.slice(0, to.length - from.length) + indentation;
    const surplus = from.slice(0, from.length - to.length);
    return indentation.startsWith(surplus) ? indentation.slice(surplus.length) : undefined;
  };

interface ReindentRequest {
  /** The model's version of `matchedLines`. */
  oldLines: string[];
  newLines: string[];
  matchedLines: string[];
  fileLines: string[];
}

/**
 * Returns `newLines` in the file's indentation. Returns undefined unless one shift, or one change of unit, turns the
 * indentation of every old line into that of its matched line.
 */
export function reindentLines({ oldLines, newLines, matchedLines, fileLines }: ReindentRequest): string[] | undefined {
  const oldIndentations = oldLines.filter(isNonBlank).map(getIndentation);
  const matchedIndentations = matchedLines.filter(isNonBlank).map(getIndentation);
  const isConsistent = (convert: IndentationConverter): boolean =>
    oldIndentations.every((indentation, index) => convert(indentation) === matchedIndentations[index]);
  if (isConsistent((indentation) => indentation)) return newLines;

  const [from = '', to = ''] = [oldIndentations[0], matchedIndentations[0]];
  const modelUnit = detectUnit(oldLines) ?? detectUnit(newLines);
  const fileUnit = to.startsWith(TAB)
    ? TAB
    : (detectUnit(matchedLines) ?? detectUnit(fileLines) ?? (to || modelUnit || '    '));
  const usesTabs = [...oldLines, ...newLines].some((line) => line.startsWith(TAB));
  const modelUnits = [modelUnit ?? [], COMMON_UNITS].flat().filter((unit) => (unit === TAB) === usesTabs);
  const converters = [
    ...(modelUnit ? [createLevelConverter(modelUnit, fileUnit, 0)] : []),
    ...(usesTabs === (fileUnit === TAB) ? [createShiftConverter(from, to)] : []),
    ...modelUnits.map((unit) =>
      createLevelConverter(unit, fileUnit, countLevels(to, fileUnit) - countLevels(from, unit)),
    ),
  ];
  const convert = converters.find(isConsistent);
  if (!convert) return undefined;
  const convertedLines = newLines.map((line) => {
    if (!isNonBlank(line)) return '';
    const indentation = getIndentation(line);
    return convert(indentation)?.concat(line.slice(indentation.length));
  });
  return convertedLines.every((line) => line !== undefined) ? convertedLines : undefined;
}
