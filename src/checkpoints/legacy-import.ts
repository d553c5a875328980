// Converts what version 0.1.0 stored, a pair of checkpoints and a review record per turn, to change logs.
import { existsSync } from 'node:fs';
import path from 'node:path';
import type { Project } from '../config/project.ts';
import { createNewerFormatError } from '../util/errors.ts';
import { lstatIfExists, readTextIfExists } from '../util/files.ts';
import { parseJsonc } from '../util/jsonc.ts';
import { isPathInside, resolveSymlinks } from '../util/path-resolution.ts';
import { truncateLine } from '../util/text.ts';
import { REGULAR_MODE, storeContent } from './blobs.ts';
import { recordLineCounts } from './change-diff.ts';
import { type ChangeRecord, type ChangeStep, createLog, type FileVersion, hasLog } from './change-log-format.ts';
import { createSnapshot } from './snapshot.ts';
import { diffSnapshots } from './snapshot-diff.ts';
import { CheckpointStore } from './store.ts';
import { withStoreLock } from './store-lock.ts';

/** `before` and `after` are checkpoint ids. Without `after`, as after a crash, the current files are used. */
export interface CheckpointRange {
  root: string;
  before: string;
  after?: string;
}

/** A turn of a conversation that 0.1.0 stored. */
export interface LegacyTurn {
  conversationId: string;
  /** The number of messages that the user had sent when the turn started. */
  turn: number;
  title: string;
  ranges: CheckpointRange[];
  /** The number of messages in the whole conversation. */
  messageCount: number;
  /** The conversation's modification time, in milliseconds since the epoch. */
  modifiedAt: number;
}

/** An element of `files` in `reviews/CONVERSATION-TURN-changes.json`. */
interface ReviewedFileJson {
  path: string;
  onDisk?: { root: string; before: string; after: string; name: string };
  /** The agent's edits, if the user also typed in the file. */
  edits?: { before: string; after: string }[];
  isChangedByUser?: boolean;
  verdict?: 'kept' | 'undone';
  obstacle?: string;
  /** The number of messages that the user had sent when the change was undone. */
  undoneAfter?: number;
}

const REVIEW_FORMAT_VERSION = 1;
const MAX_TITLE_LENGTH = 80;

export const getLegacyLogId = (conversationId: string, turn: number): string => `${conversationId}-${turn}`;

/**
 * Creates a log with the changes between two checkpoints. Does nothing if the log exists. A file that was modified after
 * `interruptedAt` may have the user's changes, and is marked as ambiguous.
 */
export async function importCheckpointRange(
  project: Project,
  { logId, title, interruptedAt = Infinity }: { logId: string; title: string; interruptedAt?: number },
  range: CheckpointRange,
): Promise<void> {
  if (hasLog(project, logId)) return;
  await withStoreLock(project, async () => {
    const time = Date.now();
    const { steps, excludedPaths } = await readRanges(project, [range], time);
    const markedSteps = steps.map((step) => ({
      ...step,
      isAmbiguous: isModifiedAfter(step.path, interruptedAt) || undefined,
    }));
    createLog(project, logId, title, [{ type: 'end', time, steps: markedSteps, excludedPaths }]);
  });
  await recordLineCounts(project, logId);
}

/** Creates the log of `turn`, with the decisions of its review. Does nothing if the log exists. */
export async function importLegacyTurn(project: Project, turn: LegacyTurn): Promise<void> {
  const logId = getLegacyLogId(turn.conversationId, turn.turn);
  if (hasLog(project, logId)) return;
  const review = readReviewList<ReviewedFileJson>(project, logId, 'changes');
  await withStoreLock(project, async () => {
    // The turns of a conversation keep their order.
    const time = turn.modifiedAt - turn.messageCount + turn.turn;
    const ranges = review ? listReviewedRanges(review) : turn.ranges;
    const { steps: diskSteps, excludedPaths } = await readRanges(project, ranges, time);
    const steps = review ? applyReview(project, review, diskSteps, time) : markUserChanges(project, turn, diskSteps);
    const decisions = createDecisionRecords(review ?? [], steps, turn.messageCount, time);
    createLog(project, logId, truncateLine(turn.title, MAX_TITLE_LENGTH), [
      { type: 'end', time, steps, excludedPaths },
      ...decisions,
    ]);
  });
  await recordLineCounts(project, logId);
}

const isModifiedAfter = (file: string, time: number): boolean => (lstatIfExists(file)?.mtimeMs ?? 0) > time;

const getReviewPath = (project: Project, logId: string, kind: 'changes' | 'user'): string =>
  path.join(project.dataDirectory, 'reviews', encodeURIComponent(`${logId}-${kind}.json`));

export const hasLegacyReview = (project: Project, logId: string): boolean =>
  existsSync(getReviewPath(project, logId, 'changes'));

function readReviewList<Entry>(project: Project, logId: string, kind: 'changes' | 'user'): Entry[] | undefined {
  const file = getReviewPath(project, logId, kind);
  const stored = parseJsonc(readTextIfExists(file) ?? '', file) as { version: number; files: Entry[] } | undefined;
  if (stored && stored.version > REVIEW_FORMAT_VERSION) throw createNewerFormatError(file);
  return stored?.files;
}

function listReviewedRanges(review: ReviewedFileJson[]): CheckpointRange[] {
  const ranges = review.flatMap(({ onDisk }) => onDisk ?? []);
  return [...new Map(ranges.map((range) => [`${range.root} ${range.before} ${range.after}`, range])).values()];
}

async function readRanges(
  project: Project,
  ranges: CheckpointRange[],
  time: number,
): Promise<{ steps: ChangeStep[]; excludedPaths: string[] }> {
  const diffs = await Promise.all(
    ranges.map(async ({ root, before, after }) => {
      const store = await CheckpointStore.open(project, resolveSymlinks(root));
      const first = store.loadSnapshot(before);
      return diffSnapshots(store, first, after ? store.loadSnapshot(after) : await createSnapshot(store));
    }),
  );
  return {
    steps: diffs.flatMap(({ transitions }) => transitions.map((transition) => ({ ...transition, time }))),
    excludedPaths: diffs.flatMap(({ excludedPaths }) => excludedPaths),
  };
}

function applyReview(
  project: Project,
  review: ReviewedFileJson[],
  diskSteps: ChangeStep[],
  time: number,
): ChangeStep[] {
  const diskStepByPath = new Map(diskSteps.map((step) => [step.path, step]));
  return review.flatMap(({ path: file, onDisk, edits, isChangedByUser }): ChangeStep[] => {
    const isAmbiguous = isChangedByUser || undefined;
    const diskStep = diskStepByPath.get(file);
    if (!edits || isAmbiguous) return diskStep ? [{ ...diskStep, isAmbiguous }] : [];
    const root = onDisk?.root ?? project.root;
    const storeText = (text: string): FileVersion | undefined =>
      storeContent(project, root, { mode: REGULAR_MODE, bytes: Buffer.from(text) });
    return edits.map(({ before, after }) => ({
      path: file,
      root,
      time,
      before: storeText(before),
      after: storeText(after),
      isBuffer: true,
    }));
  });
}

/** Marks the files that the user changed during the turn or, if a crash interrupted it, afterwards. */
function markUserChanges(project: Project, turn: LegacyTurn, steps: ChangeStep[]): ChangeStep[] {
  const userPaths = readReviewList<string>(project, getLegacyLogId(turn.conversationId, turn.turn), 'user') ?? [];
  const wasInterrupted = turn.ranges.some(({ after }) => !after);
  const isChangedByUser = (file: string): boolean =>
    userPaths.some((userPath) => isPathInside(userPath, file)) ||
    (wasInterrupted && isModifiedAfter(file, turn.modifiedAt));
  return steps.map((step) => ({ ...step, isAmbiguous: isChangedByUser(step.path) || undefined }));
}

function createDecisionRecords(
  review: ReviewedFileJson[],
  steps: ChangeStep[],
  messageCount: number,
  time: number,
): ChangeRecord[] {
  const stepsByPath = Map.groupBy(steps, (step) => step.path);
  const listUndoSteps = (isReported: boolean): ChangeStep[] =>
    review
      .filter(({ verdict, undoneAfter }) => verdict === 'undone' && (undoneAfter !== messageCount) === isReported)
      .flatMap(({ path: file }) => {
        const [first, last] = [stepsByPath.get(file)?.at(0), stepsByPath.get(file)?.at(-1)];
        return first && last ? { ...first, before: last.after, after: first.before } : [];
      });
  const failures = review.flatMap(({ path: file, obstacle }) =>
    obstacle ? { path: file, reason: obstacle, isConflict: true } : [],
  );
  return [
    { type: 'end', time, direction: 'undo', steps: listUndoSteps(true) },
    { type: 'reported' },
    { type: 'keep', paths: review.filter(({ verdict }) => verdict === 'kept').map(({ path: file }) => file) },
    { type: 'end', time, direction: 'undo', steps: listUndoSteps(false), failures },
  ];
}
