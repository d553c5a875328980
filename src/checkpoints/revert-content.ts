// Computes the content of a file with some changes reverted and all other changes kept.
import { type ConflictMarkers, mergeLines } from '../git/merge-file.ts';
import { type FileContent, SYMLINK_MODE } from './blobs.ts';

/** A side is undefined if the file does not exist. */
export interface ContentStep {
  before: FileContent | undefined;
  after: FileContent | undefined;
  isAmbiguous?: boolean;
}

export interface RevertedContent {
  content: FileContent | undefined;
  /** `markers`: the content has conflict markers. `replaced`: a later version of a binary file was replaced whole. */
  resolution?: 'markers' | 'replaced';
  /** The indexes of the steps that were left in place. */
  skippedIndexes?: number[];
}

const isSameBytes = (left: FileContent | undefined, right: FileContent | undefined): boolean =>
  left && right ? left.bytes.equals(right.bytes) : left === right;

const isText = (content: FileContent | undefined): boolean =>
  !content || (content.mode !== SYMLINK_MODE && !content.bytes.includes(0));

/** `latin1` maps each byte to one character and back, so no encoding is corrupted. */
const splitLines = (content: FileContent | undefined): string[] =>
  (content?.bytes.toString('latin1') ?? '').split('\n');

/**
 * Reverts `steps`, which are ordered oldest first, with a three-way merge each. Returns undefined if that conflicts with
 * `current`, unless `resolveConflicts` is set.
 */
export async function revertContent(
  current: FileContent | undefined,
  steps: ContentStep[],
  resolveConflicts = false,
): Promise<RevertedContent | undefined> {
  const result: RevertedContent = { content: current };
  for (const [index, step] of [...steps.entries()].reverse()) {
    let reverted = await revertStep(result.content, step);
    // A later step has restored what someone else wrote over this step. That version must not be replaced.
    const isRestoredVersion = !isSameBytes(result.content, current);
    const canResolve =
      resolveConflicts && (!isRestoredVersion || [result.content, step.before, step.after].every(isText));
    if (!reverted && isRestoredVersion && !canResolve) {
      result.skippedIndexes = [index, ...(result.skippedIndexes ?? [])];
      continue;
    }
    if (canResolve) reverted ??= await resolveConflict(result.content, step);
    if (!reverted) return undefined;
    result.content = reverted.content;
    result.resolution ??= reverted.resolution;
  }
  return result;
}

async function revertStep(current: FileContent | undefined, step: ContentStep): Promise<RevertedContent | undefined> {
  const { before, after } = step;
  if (step.isAmbiguous) return undefined;
  // The user's own change of mode is kept.
  const mode = current && before?.mode === after?.mode ? current.mode : before?.mode;
  const withBytes = (bytes: Buffer | undefined): RevertedContent => ({
    content: bytes && mode ? { mode, bytes } : undefined,
  });
  if (isSameBytes(current, after) || isSameBytes(current, before)) return withBytes(before?.bytes);
  if (isSameBytes(before, after)) return current ? withBytes(current.bytes) : { content: undefined };
  if (!current || !before || !after || ![current, before, after].every(isText)) return undefined;
  const merged = await mergeText(current, step);
  return merged && withBytes(merged);
}

async function resolveConflict(current: FileContent | undefined, step: ContentStep): Promise<RevertedContent> {
  const { before, after } = step;
  if (!current) return { content: before };
  if (![current, before, after].every(isText)) return { content: before, resolution: 'replaced' };
  const lineEnd = current.bytes.includes('\r\n') ? '\r' : '';
  const markers = {
    start: `<<<<<<< current${lineEnd}`,
    separator: `=======${lineEnd}`,
    end: `>>>>>>> restored${lineEnd}`,
  };
  // Without a base, every line that differs is a conflict, which leaves an ambiguous step to the user.
  const hasBase = !step.isAmbiguous && before && after;
  const bytes = hasBase ? await mergeText(current, step, markers) : undefined;
  return { content: { ...current, bytes: bytes ?? encloseInMarkers(current, before, markers) }, resolution: 'markers' };
}

function encloseInMarkers(current: FileContent, restored: FileContent | undefined, markers: ConflictMarkers): Buffer {
  const toLines = (content: FileContent | undefined): string[] =>
    splitLines(content).filter((line, index, lines) => line !== '' || index < lines.length - 1);
  const lines = [markers.start, ...toLines(current), markers.separator, ...toLines(restored), markers.end, ''];
  return Buffer.from(lines.join('\n'), 'latin1');
}

async function mergeText(
  current: FileContent,
  { before, after }: ContentStep,
  markers?: ConflictMarkers,
): Promise<Buffer | undefined> {
  const lines = await mergeLines(
    { current: splitLines(current), base: splitLines(after), other: splitLines(before) },
    markers,
  );
  return lines && Buffer.from(lines.join('\n'), 'latin1');
}
