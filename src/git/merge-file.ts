// Three-way merge of one file's content, with `git merge-file`.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { rmSync } from '../util/file-operations.ts';
import { runGit } from './runner.ts';

/** A merge applies the changes from `base` to `other` to `current`. */
interface MergeInputs<Content> {
  current: Content;
  base: Content;
  other: Content;
}

/** `lines` replace the base lines from index `start` up to, but excluding, `end`. */
interface Hunk {
  start: number;
  end: number;
  lines: string[];
}

/** The lines that enclose the two sides of a conflict. */
export interface ConflictMarkers {
  start: string;
  separator: string;
  end: string;
}

type DiffArrays = typeof import('diff').diffArrays;

const DIFF_TIMEOUT_MS = 2000;
/** `git merge-file` exits with the number of conflicts, up to 127. */
const CONFLICT_EXIT_CODES = Array.from({ length: 127 }, (_, index) => index + 1);
const CONFLICT_BLOCK = /(?<=^|\n)<{7} current\n(.*?)(?<=\n)\|{7} base\n(.*?)(?<=\n)={7}\n(.*?)(?<=\n)>{7} other\n/gs;

/**
 * Returns undefined if the changes conflict or git fails. Changes to adjacent lines, which git reports as a conflict,
 * are merged. With `markers`, both sides of each remaining conflict are kept instead.
 */
export async function mergeLines(
  { current, base, other }: MergeInputs<string[]>,
  markers?: ConflictMarkers,
): Promise<string[] | undefined> {
  const inputs = { current: encodeLines(current), base: encodeLines(base), other: encodeLines(other) };
  const output = await runMergeFile(inputs);
  if (!output) return undefined;
  const { diffArrays } = await import('diff');
  let hasOverlap = false;
  const merged = output.toString().replaceAll(CONFLICT_BLOCK, (_block, currentText, baseText, otherText) => {
    const block = { current: decodeLines(currentText), base: decodeLines(baseText), other: decodeLines(otherText) };
    const lines =
      mergeAdjacentChanges(block, diffArrays) ??
      (markers && [markers.start, ...block.current, markers.separator, ...block.other, markers.end]);
    hasOverlap ||= !lines;
    return encodeLines(lines ?? []);
  });
  return hasOverlap ? undefined : decodeLines(merged);
}

async function runMergeFile({ current, base, other }: MergeInputs<string>): Promise<Buffer | undefined> {
  const cwd = mkdtempSync(path.join(tmpdir(), 'merge-'));
  try {
    for (const [name, content] of Object.entries({ current, base, other }))
      writeFileSync(path.join(cwd, name), content);
    const args = ['merge-file', '--stdout', '--diff3', 'current', 'base', 'other'];
    return (await runGit(args, { cwd, allowedExitCodes: CONFLICT_EXIT_CODES })).stdout;
  } catch {
    return undefined;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

/** Each line becomes a JSON string, so no content can be parsed as a conflict marker or as binary data. */
const encodeLines = (lines: string[]): string => lines.map((line) => `${JSON.stringify(line)}\n`).join('');

const decodeLines = (text: string): string[] =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

/** Resolves one conflict block if the two sides changed different ranges of `base`. Otherwise returns undefined. */
function mergeAdjacentChanges({ current, base, other }: MergeInputs<string[]>, diff: DiffArrays): string[] | undefined {
  const currentHunks = findHunks(base, current, diff);
  const otherHunks = findHunks(base, other, diff);
  if (!currentHunks || !otherHunks) return undefined;
  const hunks = [...currentHunks, ...otherHunks].sort(
    (left, right) => left.start - right.start || left.end - right.end,
  );
  const segments: string[][] = [];
  let previous: Hunk | undefined;
  for (const hunk of hunks) {
    if (isDeepStrictEqual(hunk, previous)) continue;
    // The order of two insertions at the same index is ambiguous.
    if (previous && (hunk.start < previous.end || hunk.end === previous.start)) return undefined;
    segments.push(base.slice(previous?.end, hunk.start), hunk.lines);
    previous = hunk;
  }
  return [...segments, base.slice(previous?.end)].flat();
}

/** Returns the hunks that turn `base` into `changed`, or undefined if the diff exceeds `DIFF_TIMEOUT_MS`. */
function findHunks(base: string[], changed: string[], diff: DiffArrays): Hunk[] | undefined {
  const parts = diff(base, changed, { timeout: DIFF_TIMEOUT_MS });
  if (!parts) return undefined;
  const hunks: Hunk[] = [];
  let baseIndex = 0;
  for (const { added, removed, value } of parts) {
    const start = baseIndex;
    if (!added) baseIndex += value.length;
    if (!added && !removed) continue;
    const adjacent = hunks.at(-1)?.end === start ? hunks.pop() : undefined;
    hunks.push({ start: adjacent?.start ?? start, end: baseIndex, lines: added ? value : (adjacent?.lines ?? []) });
  }
  return hunks;
}
