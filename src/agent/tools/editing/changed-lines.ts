// Shows the model the lines that an edit changed, so that it need not read the file again.
import { formatQuantity } from '../../../util/text.ts';
import { formatNumberedLine } from './closest-match.ts';

const CONTEXT_LINE_COUNT = 2;
const MAX_ROWS = 30;
/** Bounds the time of the diff. Beyond it, everything between the first and the last change counts as changed. */
const MAX_EDIT_LENGTH = 500;

/** Indexes into the new lines. A deletion is an empty range. */
interface LineRange {
  start: number;
  end: number;
}

async function findChangedRanges(oldLines: string[], newLines: string[]): Promise<LineRange[]> {
  let [start, oldEnd, end] = [0, oldLines.length, newLines.length];
  while (start < Math.min(oldEnd, end) && oldLines[start] === newLines[start]) start++;
  while (start < Math.min(oldEnd, end) && oldLines[oldEnd - 1] === newLines[end - 1])
    [oldEnd, end] = [oldEnd - 1, end - 1];
  if (end - start <= 2 * CONTEXT_LINE_COUNT) return [{ start, end }];
  const { diffArrays } = await import('diff');
  const options = { maxEditLength: MAX_EDIT_LENGTH, timeout: 200 };
  const parts = diffArrays(oldLines.slice(start, oldEnd), newLines.slice(start, end), options);
  if (!parts) return [{ start, end }];
  return parts.flatMap(({ added, removed, count }) => {
    const range = { start, end: removed ? start : start + count };
    start = range.end;
    return added || removed ? [range] : [];
  });
}

/** Returns the changed lines of `newText` and their neighbours, numbered as by Read. */
export async function formatChangedLines(oldText: string, newText: string): Promise<string> {
  const splitLines = (text: string): string[] => (text ? text.replace(/\r?\n$/, '').split(/\r?\n/) : []);
  const lines = splitLines(newText);
  const rows: string[] = [];
  let [nextIndex, omittedCount] = [0, 0];
  for (const { start, end } of await findChangedRanges(splitLines(oldText), lines)) {
    const firstIndex = Math.max(nextIndex, start - CONTEXT_LINE_COUNT);
    if (firstIndex > nextIndex && rows.length > 0 && rows.length < MAX_ROWS) rows.push('…');
    nextIndex = Math.min(lines.length, end + CONTEXT_LINE_COUNT);
    for (let index = firstIndex; index < nextIndex; index++) {
      if (rows.length < MAX_ROWS) rows.push(formatNumberedLine(lines[index] ?? '', index));
      else omittedCount++;
    }
  }
  if (omittedCount > 0) rows.push(`… and ${formatQuantity(omittedCount, 'more line')}`);
  return rows.join('\n');
}
