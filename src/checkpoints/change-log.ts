// Reduces the records of a change log to the net change and the review state of each file.
import type { Project } from '../config/project.ts';
import { formatFileList } from '../util/text.ts';
import { isSameVersion } from './blobs.ts';
import {
  appendRecord,
  type BeginRecord,
  type ChangeRecord,
  type ChangeStep,
  type EndRecord,
  type LineCounts,
  listPendingCalls,
  type RevertDirection,
  type RevertFailure,
  readLogRecords,
} from './change-log-format.ts';

export interface ChangedFile {
  /** Absolute. */
  path: string;
  status: 'added' | 'modified' | 'deleted';
  /** Undefined for a binary file. */
  lineCounts?: LineCounts;
}

export interface LoggedFile extends ChangedFile {
  /** The root whose store has the blobs. */
  root: string;
  /** The agent's changes, oldest first. There are several if someone else changed the file between its calls. */
  steps: ChangeStep[];
  /** The latest undo or redo. Reverting it is the next redo or undo, so neither can lose what the other replaced. */
  revertSteps?: ChangeStep[];
  /** What remains of a partial undo or redo. Repeating it with conflict markers completes it. */
  skippedSteps: Partial<Record<RevertDirection, ChangeStep[]>>;
  isUndone: boolean;
  isKept?: boolean;
  /** Why the latest undo or redo left the file unchanged. */
  failure?: RevertFailure;
  /** The value of `isUndone` that the model was last told. */
  isReportedUndone: boolean;
}

export interface ChangeLog {
  id: string;
  /** The user's message that started the turn, or the task. */
  title: string;
  /** Sorted by path. */
  files: LoggedFile[];
  /** The change of each call to each file, oldest first. It includes versions that a later call replaced. */
  callSteps: ChangeStep[];
  /** Absolute paths that changed but that checkpoints exclude. */
  excludedPaths: string[];
  /** For each call, oldest first: the directories that were empty only before it, and only after it. */
  emptyDirectories: Record<'before' | 'after', string[]>[];
  /** The times of the latest change and the latest undo, in milliseconds since the epoch, or 0. */
  changedAt: number;
  undoneAt: number;
  /** Calls that are running or were interrupted. */
  pendingCalls: BeginRecord[];
}

const MAX_LISTED_NAMES = 30;

/** Returns undefined if the log does not exist. `loadChangeLog` also completes the calls that a crash interrupted. */
export function readChangeLog(project: Project, logId: string): ChangeLog | undefined {
  const stored = readLogRecords(project, logId);
  if (!stored) return undefined;
  const { title, records } = stored;
  const endRecords = records.filter((record) => record.type === 'end');
  const callRecords = endRecords.filter(({ direction }) => !direction);
  const callSteps = callRecords.flatMap(({ steps }) => steps).sort((left, right) => left.time - right.time);
  const files = collectFiles(callSteps);
  for (const record of records) applyRecord(files, record);
  const getLatestTime = (candidates: EndRecord[]): number => candidates.findLast(({ steps }) => steps[0])?.time ?? 0;
  return {
    id: logId,
    title,
    files: [...files.values()].sort((left, right) => (left.path < right.path ? -1 : 1)),
    callSteps,
    excludedPaths: [...new Set(callRecords.flatMap(({ excludedPaths = [] }) => excludedPaths))],
    emptyDirectories: callRecords.flatMap(({ emptyDirectories }) => emptyDirectories ?? []),
    changedAt: getLatestTime(callRecords),
    undoneAt: getLatestTime(endRecords.filter(({ direction }) => direction === 'undo')),
    pendingCalls: listPendingCalls(records),
  };
}

/** Marks the changes to `paths` as reviewed. */
export const keepChanges = (project: Project, logId: string, paths: string[]): void =>
  appendRecord(project, logId, { type: 'keep', paths });

/** Joins the distinct `names`, as in "a.ts, b.ts and 3 more". */
export const formatFileNames = (names: string[], maxCount = MAX_LISTED_NAMES): string =>
  formatFileList([...new Set(names)], maxCount);

function collectFiles(allSteps: ChangeStep[]): Map<string, LoggedFile> {
  const files = new Map<string, LoggedFile>();
  for (const [path, fileSteps] of Map.groupBy(allSteps, (step) => step.path)) {
    const steps = joinConsecutiveSteps(fileSteps);
    const [first] = steps;
    if (!first) continue;
    const status = !steps.at(-1)?.after ? 'deleted' : first.before ? 'modified' : 'added';
    files.set(path, {
      path,
      root: first.root,
      status,
      steps,
      skippedSteps: {},
      isUndone: false,
      isReportedUndone: false,
    });
  }
  return files;
}

/** Joins steps between which nobody else changed the file, and drops those that then change nothing. */
function joinConsecutiveSteps(steps: ChangeStep[]): ChangeStep[] {
  const joined: ChangeStep[] = [];
  for (const step of steps) {
    const previous = joined.at(-1);
    const isContinuation =
      previous &&
      !previous.movedFrom &&
      !step.movedFrom &&
      isSameVersion(previous.after, step.before) &&
      previous.isBuffer === step.isBuffer &&
      previous.isAmbiguous === step.isAmbiguous;
    if (isContinuation) joined.pop();
    const next = isContinuation ? { ...previous, after: step.after } : step;
    if (!isSameVersion(next.before, next.after)) joined.push(next);
  }
  return joined;
}

function applyRecord(files: Map<string, LoggedFile>, record: ChangeRecord): void {
  const updateFile = (path: string, changes: Partial<LoggedFile>): void =>
    void Object.assign(files.get(path) ?? {}, changes);
  switch (record.type) {
    case 'end':
      applyEndRecord(files, record);
      for (const failure of record.failures ?? []) updateFile(failure.path, { failure });
      break;
    case 'keep':
      for (const path of record.paths) updateFile(path, { isKept: true, failure: undefined });
      break;
    case 'lineCounts':
      for (const { path, added, removed } of record.files) updateFile(path, { lineCounts: { added, removed } });
      break;
    case 'reported':
      for (const file of files.values()) file.isReportedUndone = file.isUndone;
  }
}

function applyEndRecord(files: Map<string, LoggedFile>, { direction, steps, skippedSteps = [] }: EndRecord): void {
  const skippedStepsByPath = Map.groupBy(skippedSteps, ({ path }) => path);
  for (const step of steps) {
    const file = files.get(step.path);
    if (!file) continue;
    const isUndone = direction === 'undo';
    const earlierSteps = file.isUndone === isUndone ? (file.revertSteps ?? []) : [];
    Object.assign(file, { isUndone, isKept: false, failure: undefined });
    file.revertSteps = direction && [...earlierSteps, step];
    file.skippedSteps = direction ? { ...file.skippedSteps, [direction]: skippedStepsByPath.get(step.path) } : {};
  }
}
