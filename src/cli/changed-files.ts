import { styleText } from 'node:util';
import type { ChangedFileSummary } from '../agent/host.ts';
import type { PatchOptions } from '../git/commits.ts';
import { escapeControlCharacters } from '../util/sanitize.ts';

const STATUS_LETTERS = { added: 'A', modified: 'M', deleted: 'D' };

/** A name may contain a newline or an escape sequence, with which it could pose as other lines of a list. */
export const formatPath = (path: string): string =>
  /\p{Cc}/u.test(path) ? JSON.stringify(path) : escapeControlCharacters(path);

/** Returns one line per file, such as "  M src/sum.js  +1 -1". Files beyond `maxCount` are only counted. */
export function formatChangedFiles(files: ChangedFileSummary[], maxCount = files.length): string[] {
  const lines = files.slice(0, maxCount).map(({ path, status, lineCounts }) => {
    const counts = lineCounts ? `+${lineCounts.added} -${lineCounts.removed}` : 'binary';
    return `  ${STATUS_LETTERS[status]} ${formatPath(path)}  ${counts}`;
  });
  return files.length > maxCount ? [...lines, `  … and ${files.length - maxCount} more`] : lines;
}

const DIFF_LINE_STYLES: Record<string, 'green' | 'red' | 'cyan'> = { '+': 'green', '-': 'red', '@': 'cyan' };

/** Colors a unified diff if `stream` supports it. */
export const colorizeDiff = (diff: string, stream: NodeJS.WriteStream): string =>
  diff.replaceAll(/^([-+@]).*/gm, (line, marker) => styleText(DIFF_LINE_STYLES[marker] ?? 'reset', line, { stream }));

/** A terminal gets colored text without control characters or binary data. A pipe or file gets the exact bytes. */
export async function printPatches(createPatches: (options: PatchOptions) => AsyncIterable<Buffer>): Promise<void> {
  const { stdout } = process;
  for await (const patch of createPatches({ includesBinaryData: !stdout.isTTY })) {
    stdout.write(stdout.isTTY ? colorizeDiff(escapeControlCharacters(patch.toString()), stdout) : patch);
  }
}

/** Names a command as the user types it: in an interactive conversation, or in a shell. */
export const formatCommandName = (name: string, isInteractive: boolean): string =>
  isInteractive ? `/${name}` : `"roundhouse ${name}"`;
