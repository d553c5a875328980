// String formatting and truncation. Browser-safe.

/** Returns `count` with its noun, such as "1 file" or "2 files". */
export const formatQuantity = (count: number, singular: string, plural = `${singular}s`): string =>
  `${count} ${count === 1 ? singular : plural}`;

/** Joins the first `maxCount` of `files` with commas, and counts the rest. */
export function formatFileList(files: string[], maxCount = 20): string {
  const omittedCount = files.length - maxCount;
  return files.slice(0, maxCount).join(', ') + (omittedCount > 0 ? ` and ${omittedCount} more` : '');
}

export const splitWords = (text: string): string[] => text.trim().split(/\s+/);

/** `RegExp.escape` needs Node 24. */
export const escapeRegExp = (text: string): string => text.replaceAll(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/** Quotes `text` as a single POSIX shell word. */
export const quoteForShell = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** Formats `rows` as a table. The first `textColumnCount` columns are left-aligned, and the others right-aligned. */
export function alignColumns(rows: string[][], textColumnCount = Number.POSITIVE_INFINITY): string {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((maxWidth, row) => Math.max(maxWidth, row[column]?.length ?? 0), 0),
  );
  const padCell = (cell: string, column: number): string =>
    column < textColumnCount ? cell.padEnd(widths[column] ?? 0) : cell.padStart(widths[column] ?? 0);
  return rows.map((row) => row.map(padCell).join('  ').trimEnd()).join('\n');
}

const splitsSurrogatePair = (text: string, index: number): boolean => (text.codePointAt(index - 1) ?? 0) > 0xffff;

/** Keeps `maxLength` characters from the two ends of `text`, with a marker that counts those removed. */
export function truncateMiddle(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  const headLength = Math.floor(maxLength * 0.6);
  const [head, tail] = [takeHead(text, headLength), takeTail(text, maxLength - headLength)];
  return `${head}\n[… ${text.length - head.length - tail.length} characters truncated …]\n${tail}`.toWellFormed();
}

/** Returns at most the first `maxLength` code units of `text`, in whole characters. */
export const takeHead = (text: string, maxLength: number): string => sliceAtCodePoints(text, 0, maxLength);

/** Returns at most the last `maxLength` code units of `text`, in whole characters. */
export function takeTail(text: string, maxLength: number): string {
  const start = Math.max(0, text.length - maxLength);
  return text.slice(splitsSurrogatePair(text, start) ? start + 1 : start);
}

/** Truncates `text` to `maxLength`, followed by an ellipsis. */
export const truncateEnd = (text: string, maxLength: number): string =>
  text.length > maxLength ? `${takeHead(text, maxLength)}…` : text;

/** Collapses whitespace in `text` to single spaces, and truncates it to `maxLength` with an ellipsis. */
export function truncateLine(text: string, maxLength: number): string {
  const line = takeHead(text.trimStart(), maxLength * 4)
    .replaceAll(/\s+/g, ' ')
    .trimEnd();
  return line.length > maxLength ? `${takeHead(line, maxLength - 1)}…`.toWellFormed() : line;
}

/** Like `text.slice(start, end)`, but moves each index back by one if it would split a surrogate pair. */
export function sliceAtCodePoints(text: string, start: number, end: number): string {
  const alignIndex = (index: number): number => (splitsSurrogatePair(text, index) ? index - 1 : index);
  return text.slice(alignIndex(start), alignIndex(end));
}

export function formatByteSize(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}
