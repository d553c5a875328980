// Undoes and redoes the changes in a change log. Each is stored as a change set itself, before it writes anything.
import type { Project } from '../config/project.ts';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import {
  BlobReader,
  computeVersion,
  type FileContent,
  isSameVersion,
  REGULAR_MODE,
  readFileContent,
  storeContent,
} from './blobs.ts';
import { createExactNameCheck } from './case-aliases.ts';
import { type ChangeLog, type LoggedFile, readChangeLog } from './change-log.ts';
import {
  appendRecord,
  type ChangeStep,
  createTimestamp,
  type RevertDirection,
  type RevertFailure,
} from './change-log-format.ts';
import { lockChangeLog } from './change-recovery.ts';
import { revertMove } from './moves.ts';
import { readPrivateFiles, updatePrivateFiles } from './private-files.ts';
import { isBelowSymlink, removeEmptyDirectories, restoreEmptyDirectory, restoreFile } from './restore-file.ts';
import { type ContentStep, type RevertedContent, revertContent } from './revert-content.ts';
import { getStoreDirectory } from './store.ts';
import { withStoreLock } from './store-lock.ts';

/** An editor's unsaved buffers. Paths are absolute. */
export interface UnsavedDocuments {
  getUnsavedText(path: string): string | undefined;
  /** Returns false if the buffer's current text is not `expectedText`. */
  replaceUnsavedText(path: string, expectedText: string, newText: string): Promise<boolean>;
}

export interface RevertOptions {
  /** Default: every file of the log. */
  paths?: string[];
  /** Writes both sides of a conflict into a text file, and replaces a conflicting binary file. */
  writeConflictMarkers?: boolean;
  documents?: UnsavedDocuments;
}

/** Paths are absolute. */
export interface RevertResult {
  restored: string[];
  notRestored: RevertFailure[];
  /** The restored files that now contain conflict markers. */
  conflicts: string[];
  /** The restored files in which an earlier change remains, because someone else changed its lines between two calls. */
  partial: string[];
}

const CHANGED_AGAIN_REASON = 'It was changed again afterwards.';
const AMBIGUOUS_REASON =
  'You or another conversation may have changed it too, and that change cannot be told from the agent’s.';
export const PARTIAL_REASON = 'An earlier change remains, because its lines were changed between two calls.';
const UNSAVED_REASON = 'It has unsaved changes. Save or revert them first.';

const isRevertible = ({ isUndone }: LoggedFile, direction: RevertDirection): boolean =>
  isUndone === (direction === 'redo');

/** Returns the files to which `direction` applies. With conflict markers, it also completes a partial one. */
export const selectRevertibleFiles = (
  { files }: ChangeLog,
  direction: RevertDirection,
  writeConflictMarkers = false,
): LoggedFile[] =>
  files.filter((file) => isRevertible(file, direction) || (writeConflictMarkers && file.skippedSteps[direction]));

/** Later changes to other lines are kept. Whatever it replaces, the opposite `direction` restores. */
export async function revertChanges(
  project: Project,
  logId: string,
  direction: RevertDirection,
  options: RevertOptions = {},
): Promise<RevertResult> {
  const unlock = await lockChangeLog(project, logId);
  try {
    return await withStoreLock(project, () => {
      const changeLog = readChangeLog(project, logId);
      if (!changeLog) throw new RoundhouseError('not_found', 'These changes are no longer in the checkpoint store.');
      return new Revert(project, changeLog, direction, options).run();
    });
  } finally {
    unlock();
  }
}

/** A planned step goes from the current content to the content to write. */
type PlannedStep = ChangeStep & Pick<RevertedContent, 'resolution'> & { skippedSteps: ChangeStep[] };

const getStepsToRevert = (file: LoggedFile, direction: RevertDirection): ChangeStep[] => [
  ...(file.skippedSteps[direction] ?? []),
  ...(isRevertible(file, direction) ? (file.revertSteps ?? file.steps) : []),
];

class Revert {
  readonly #project: Project;
  readonly #logId: string;
  readonly #direction: RevertDirection;
  readonly #options: RevertOptions;
  readonly #files: LoggedFile[];
  /** In the order in which to revert them. */
  readonly #moves: ChangeStep[];
  /** Empty unless the whole log is reverted. */
  readonly #emptyDirectories: ChangeLog['emptyDirectories'];
  /** Paths that differ from another in the log only by case. On some file systems, both name the same file. */
  readonly #aliasedPaths: Set<string>;
  readonly #failures: RevertFailure[] = [];
  readonly #privateFiles = new Set<string>();
  readonly #time = createTimestamp();

  constructor(project: Project, changeLog: ChangeLog, direction: RevertDirection, options: RevertOptions) {
    const selectedPaths = options.paths && new Set(options.paths);
    const spellings = Map.groupBy(changeLog.files, ({ path }) => path.toLowerCase()).values();
    this.#project = project;
    this.#logId = changeLog.id;
    this.#direction = direction;
    this.#options = options;
    const candidates = selectRevertibleFiles(changeLog, direction, options.writeConflictMarkers);
    const files = candidates.filter(({ path }) => selectedPaths?.has(path) ?? true);
    this.#files = files.filter(({ steps }) => !steps.some(({ movedFrom }) => movedFrom));
    this.#moves = files
      .flatMap(({ steps }) => steps.filter(({ movedFrom }) => movedFrom))
      .sort((left, right) => (direction === 'undo' ? right.time - left.time : left.time - right.time));
    this.#emptyDirectories = files.length === candidates.length ? changeLog.emptyDirectories : [];
    this.#aliasedPaths = new Set([...spellings].flatMap((files) => (files[1] ? files.map(({ path }) => path) : [])));
  }

  async run(): Promise<RevertResult> {
    const [time, direction] = [this.#time, this.#direction];
    const plannedSteps = await this.#planSteps();
    this.#loadPrivateFiles();
    const files = plannedSteps
      .filter(({ isBuffer }) => !isBuffer)
      .map(({ path, root, before }) => ({ path, root, before }));
    appendRecord(this.#project, this.#logId, { type: 'begin', time, direction, files });
    const written = [...this.#revertMoves(), ...(await this.#writeSteps(plannedSteps))];
    this.#revertEmptyDirectories();
    const steps = written.map(({ resolution: _resolution, skippedSteps: _skippedSteps, ...step }) => step);
    const skippedSteps = written.flatMap((step) => step.skippedSteps);
    appendRecord(this.#project, this.#logId, {
      type: 'end',
      time,
      direction,
      steps,
      failures: this.#failures,
      skippedSteps,
    });
    return {
      restored: written.map(({ path }) => path).sort(),
      notRestored: this.#failures,
      partial: [...new Set(skippedSteps.map(({ path }) => path))],
      conflicts: written.filter(({ resolution }) => resolution === 'markers').map(({ path }) => path),
    };
  }

  /** Only empty directories are created and removed, so no content is at stake. */
  #revertEmptyDirectories(): void {
    const roots = [...new Set([...this.#files, ...this.#moves].map(({ root }) => root))];
    const isUndo = this.#direction === 'undo';
    for (const { before, after } of isUndo ? this.#emptyDirectories.toReversed() : this.#emptyDirectories) {
      for (const directory of isUndo ? after : before) {
        for (const root of isBelowSymlink(directory) ? [] : roots) removeEmptyDirectories(root, directory);
      }
      for (const directory of isUndo ? before : after) restoreEmptyDirectory(directory);
    }
  }

  /** Returns the moves that it reverted. A move destroys nothing and can be repeated, so it needs no `begin` record. */
  #revertMoves(): PlannedStep[] {
    return this.#moves.flatMap((move) => {
      try {
        revertMove(move, this.#direction);
        return { ...move, time: this.#time, skippedSteps: [] };
      } catch (error) {
        this.#addFailure(move.path, getErrorMessage(error));
        return [];
      }
    });
  }

  /** Also records the permissions of the files that are about to be deleted. */
  #loadPrivateFiles(): void {
    for (const [root, files] of Map.groupBy(this.#files, (file) => file.root)) {
      const gitDirectory = getStoreDirectory(this.#project, root);
      updatePrivateFiles(
        gitDirectory,
        files.map(({ path }) => path),
      );
      for (const file of readPrivateFiles(gitDirectory)) this.#privateFiles.add(file);
    }
  }

  #addFailure(path: string, reason: string, isConflict = false): undefined {
    this.#failures.push({ path, reason, isConflict });
  }

  async #planSteps(): Promise<PlannedStep[]> {
    const reader = new BlobReader(
      this.#project,
      this.#files.map((file) => ({
        root: file.root,
        versions: getStepsToRevert(file, this.#direction).flatMap(({ before, after }) => [before, after]),
      })),
    );
    const hasExactName = createExactNameCheck();
    const plannedSteps: PlannedStep[] = [];
    for (const file of this.#files) {
      const isOtherSpelling = this.#aliasedPaths.has(file.path) && !hasExactName(file.root, file.path);
      try {
        const step = await this.#planStep(file, reader, isOtherSpelling);
        if (step) plannedSteps.push(step);
      } catch (error) {
        this.#addFailure(file.path, getErrorMessage(error));
      }
    }
    return plannedSteps;
  }

  /** Stores the file's current content and the content to write. */
  async #planStep(file: LoggedFile, reader: BlobReader, isOtherSpelling: boolean): Promise<PlannedStep | undefined> {
    const { path, root } = file;
    const steps = getStepsToRevert(file, this.#direction);
    const unsavedText = this.#options.documents?.getUnsavedText(path);
    const isBuffer = unsavedText !== undefined;
    if (isBuffer && !steps.some((step) => step.isBuffer)) return this.#addFailure(path, UNSAVED_REASON);
    let current: FileContent | undefined;
    if (isBuffer) current = { mode: REGULAR_MODE, bytes: Buffer.from(unsavedText) };
    else if (!isOtherSpelling && !isBelowSymlink(path)) current = readFileContent(path);
    const contentSteps: ContentStep[] = [];
    for (const { before, after, isAmbiguous } of steps) {
      const contents = { before: await reader.readContent(root, before), after: await reader.readContent(root, after) };
      contentSteps.push({ ...contents, isAmbiguous });
    }
    const reverted = await revertContent(current, contentSteps, this.#options.writeConflictMarkers);
    if (!reverted) {
      return this.#addFailure(
        path,
        steps.some((step) => step.isAmbiguous) ? AMBIGUOUS_REASON : CHANGED_AGAIN_REASON,
        true,
      );
    }
    if (isBuffer && !reverted.content) return this.#addFailure(path, UNSAVED_REASON);
    return {
      path,
      root,
      time: this.#time,
      before: storeContent(this.#project, root, current),
      after: storeContent(this.#project, root, reverted.content),
      isBuffer: isBuffer || undefined,
      resolution: reverted.resolution,
      skippedSteps: steps.filter((_, index) => reverted.skippedIndexes?.includes(index)),
    };
  }

  /** Returns the steps that it wrote. */
  async #writeSteps(plannedSteps: PlannedStep[]): Promise<PlannedStep[]> {
    const reader = new BlobReader(this.#project, []);
    const written: PlannedStep[] = [];
    // Deletions come first, because a file to delete can occupy the path of a file or directory to restore.
    for (const step of plannedSteps.toSorted((left, right) => Number(!right.after) - Number(!left.after))) {
      try {
        if (isSameVersion(step.before, step.after) || (await this.#writeStep(step, reader))) written.push(step);
        else this.#addFailure(step.path, CHANGED_AGAIN_REASON);
      } catch (error) {
        this.#addFailure(step.path, getErrorMessage(error));
      }
    }
    return written;
  }

  /** Returns false if the file has changed since the step was planned. */
  async #writeStep({ path, root, before, after, isBuffer }: PlannedStep, reader: BlobReader): Promise<boolean> {
    const content = await reader.readContent(root, after);
    const { documents } = this.#options;
    if (isBuffer && documents) {
      const expected = await reader.readContent(root, before);
      return documents.replaceUnsavedText(path, String(expected?.bytes), String(content?.bytes));
    }
    const current = isBelowSymlink(path) ? undefined : readFileContent(path);
    if (!isSameVersion(current && computeVersion(current), before)) return false;
    restoreFile(root, path, content, this.#privateFiles.has(path));
    return true;
  }
}
