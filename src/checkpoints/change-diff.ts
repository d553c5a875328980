// The contents and line counts of the files in a change log.
import { diffLines } from 'diff';
import type { Project } from '../config/project.ts';
import { decodeTextLenient } from '../util/encoding.ts';
import { BlobReader } from './blobs.ts';
import { type LoggedFile, readChangeLog } from './change-log.ts';
import { appendRecord, type ChangeStep, type LineCounts } from './change-log-format.ts';
import { CheckpointStore } from './store.ts';

/** The time of an in-process diff is quadratic in this. A git process is faster for a longer one. */
const MAX_EDIT_LENGTH = 300;

/** Returns a reader that expects both sides of each of `steps`. */
const createStepReader = (project: Project, steps: ChangeStep[]): BlobReader =>
  new BlobReader(
    project,
    steps.map(({ root, before, after }) => ({ root, versions: [before, after] })),
  );

/** Returns the content of `file` before its first change or after its last. It is empty if the file did not exist. */
export async function readLoggedFile(project: Project, file: LoggedFile, side: 'before' | 'after'): Promise<Buffer> {
  const step = file.steps.at(side === 'before' ? 0 : -1);
  const version = step?.movedFrom ? undefined : step?.[side];
  return (await new BlobReader(project, []).readContent(file.root, version))?.bytes ?? Buffer.alloc(0);
}

/** Returns undefined if either side is binary. */
async function readStepTexts(reader: BlobReader, step: ChangeStep): Promise<[string, string] | undefined> {
  const before = (await reader.readContent(step.root, step.before))?.bytes ?? Buffer.alloc(0);
  const after = (await reader.readContent(step.root, step.after))?.bytes ?? Buffer.alloc(0);
  return before.includes(0) || after.includes(0) ? undefined : [decodeTextLenient(before), decodeTextLenient(after)];
}

const splitLines = (text: string): string[] => (text ? text.split(/(?<=\n)/) : []);

/**
 * Returns undefined beyond `MAX_EDIT_LENGTH`. A line that occurs on one side only is changed, and is left out of the
 * diff, so that a new or rewritten file stays below that limit.
 */
function countLinesInProcess(before: string, after: string): LineCounts | undefined {
  const [linesBefore, linesAfter] = [splitLines(before), splitLines(after)];
  const keepShared = (lines: string[], otherLines: Set<string>): string =>
    lines.filter((line) => otherLines.has(line)).join('');
  const parts = diffLines(keepShared(linesBefore, new Set(linesAfter)), keepShared(linesAfter, new Set(linesBefore)), {
    maxEditLength: MAX_EDIT_LENGTH,
  });
  if (!parts) return undefined;
  const commonCount = parts.reduce((sum, { added, removed, count }) => sum + (added || removed ? 0 : count), 0);
  return { added: linesAfter.length - commonCount, removed: linesBefore.length - commonCount };
}

async function countLinesWithGit(
  project: Project,
  { root, before, after }: ChangeStep,
): Promise<LineCounts | undefined> {
  const store = await CheckpointStore.open(project, root);
  const args = ['diff', '--numstat', '--no-textconv', `${before?.blobId}`, `${after?.blobId}`];
  const [, added, removed] = /^(\d+)\t(\d+)/.exec(String(await store.runGit(args, { useUserObjects: true }))) ?? [];
  return added ? { added: Number(added), removed: Number(removed) } : undefined;
}

/** Returns undefined for a binary file. */
async function countFileLines(
  project: Project,
  reader: BlobReader,
  { steps }: LoggedFile,
): Promise<LineCounts | undefined> {
  const total = { added: 0, removed: 0 };
  for (const step of steps) {
    const texts = await readStepTexts(reader, step);
    const counts = texts && (countLinesInProcess(...texts) ?? (await countLinesWithGit(project, step)));
    if (!counts) return undefined;
    total.added += counts.added;
    total.removed += counts.removed;
  }
  return total;
}

/** Counts the changed lines of each text file in the log, and stores the counts in it. */
export async function recordLineCounts(project: Project, logId: string): Promise<void> {
  const files = readChangeLog(project, logId)?.files ?? [];
  const reader = createStepReader(
    project,
    files.flatMap(({ steps }) => steps),
  );
  const counts: ({ path: string } & LineCounts)[] = [];
  for (const file of files) {
    const lineCounts = await countFileLines(project, reader, file).catch(() => undefined);
    if (lineCounts) counts.push({ path: file.path, ...lineCounts });
  }
  if (counts.length > 0) appendRecord(project, logId, { type: 'lineCounts', files: counts });
}
