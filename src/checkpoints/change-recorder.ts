// Records a change set around each writing call, so that what changes between calls is never attributed to the agent.
import type { Project } from '../config/project.ts';
import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { isPathInside, listOutermostDirectories, resolveSymlinks } from '../util/path-resolution.ts';
import { type FileContent, REGULAR_MODE, readFileContent, storeContent, storeFile } from './blobs.ts';
import { recordLineCounts } from './change-diff.ts';
import { readChangeLog } from './change-log.ts';
import {
  appendRecord,
  type BeginRecord,
  type ChangeRecord,
  type ChangeStep,
  createLog,
  createTimestamp,
  deleteChangeLog,
  hasLog,
} from './change-log-format.ts';
import { HEARTBEAT_INTERVAL_MS, lockChangeLog, recordHeartbeat } from './change-recovery.ts';
import { computeChangeSet, type WritePredicate } from './change-set.ts';
import { type Coverage, getCoverage, type RootSnapshot, snapshotRoots } from './coverage.ts';
import { withStoreLock } from './store-lock.ts';

export interface ChangeRecorderOptions {
  project: Project;
  roots: string[];
  /** If the log exists, the recorder appends to it. */
  logId: string;
  title: string;
  /** Called before the first call is recorded. */
  onLogOpened?(): void;
  /** Subscribes to the user's changes in an editor while a call runs. Returns the function that unsubscribes. */
  watchUserChanges?(listener: (change: UserFileChange) => void): () => void;
}

/** A save has `contents`, the bytes on disk before and after it. A file operation may name a directory. */
export interface UserFileChange {
  path: string;
  contents?: { before: Buffer | undefined; after: Buffer | undefined };
}

export interface PendingCall {
  /** Defined for a command. */
  coverage?: Coverage;
  /** Stores the change set. Recording continues until the `backgroundJobs` that the call started have settled. */
  end(backgroundJobs?: Promise<void>[], hasWritten?: WritePredicate): Promise<void>;
}

export class ChangeRecorder {
  readonly logId: string;
  readonly #options: ChangeRecorderOptions;
  readonly #project: Project;
  /** Real paths, none inside another. */
  readonly #roots: string[];
  /** The result of `end` for each pending call that it was called on. */
  readonly #pendingCalls = new Map<BeginRecord, Promise<RootSnapshot[]> | undefined>();
  readonly #backgroundJobs = new Set<Promise<void>>();
  #unlock: Promise<() => void> | undefined;
  #stopMonitoring: (() => void) | undefined;

  constructor(options: ChangeRecorderOptions) {
    this.logId = options.logId;
    this.#options = options;
    this.#project = options.project;
    this.#roots = listOutermostDirectories(options.roots.map((root) => resolveSymlinks(root)));
  }

  /** The jobs of background commands that are still running. */
  get backgroundJobs(): Promise<void>[] {
    return [...this.#backgroundJobs];
  }

  /** Call before writing `files`, which are real paths. The cost does not depend on the size of the roots. */
  beginFileWrites(files: string[]): Promise<PendingCall> {
    return this.#withOpenLog(async () => {
      const versions = [...new Set(files)].map((path) => {
        const root = this.#findRoot(path);
        return { path, root, before: storeFile(this.#project, root, path) };
      });
      const begin = this.#beginCall({ time: createTimestamp(), files: versions });
      return { end: async () => void (await this.#endCall(begin)) };
    });
  }

  /** Call before running a program that can change any file under the roots. */
  beginCommand(): Promise<PendingCall> {
    return this.#withOpenLog(async () => {
      const snapshots = await snapshotRoots(this.#project, this.#roots);
      const begin = this.#beginCall({ time: createTimestamp(), snapshots: toStoredSnapshots(snapshots) });
      return {
        coverage: getCoverage(snapshots),
        end: (jobs = [], hasWritten) => this.#endCommand(begin, jobs, hasWritten),
      };
    });
  }

  /** Records an edit to the unsaved buffer of `path`. */
  recordBufferEdit(path: string, oldText: string, newText: string): Promise<void> {
    return this.#withOpenLog(async () => {
      const step = this.#createStep(path, Buffer.from(oldText), Buffer.from(newText), REGULAR_MODE);
      this.#append({ type: 'end', time: step.time, steps: [{ ...step, isBuffer: true }] });
    });
  }

  /** Ends the pending calls, counts lines and unlocks the log. A log without changes is deleted. */
  async close(): Promise<void> {
    const unlock = await this.#unlock?.catch(() => undefined);
    if (!unlock) return;
    this.#unlock = undefined;
    try {
      await Promise.all([...this.#pendingCalls.keys()].map((begin) => this.#endCall(begin)));
      await recordLineCounts(this.#project, this.logId);
    } finally {
      unlock();
    }
    const changeLog = readChangeLog(this.#project, this.logId);
    if (!changeLog?.callSteps.length && !changeLog?.pendingCalls.length) deleteChangeLog(this.#project, this.logId);
  }

  async #withOpenLog<Result>(operation: () => Promise<Result>): Promise<Result> {
    this.#unlock ??= this.#openLog().catch((error) => {
      this.#unlock = undefined;
      throw error;
    });
    await this.#unlock;
    return withStoreLock(this.#project, operation);
  }

  async #openLog(): Promise<() => void> {
    const unlock = await lockChangeLog(this.#project, this.logId);
    try {
      if (!hasLog(this.#project, this.logId)) createLog(this.#project, this.logId, this.#options.title);
      this.#options.onLogOpened?.();
      return unlock;
    } catch (error) {
      unlock();
      throw error;
    }
  }

  #append(record: ChangeRecord): void {
    appendRecord(this.#project, this.logId, record);
  }

  /** A file outside the roots is stored with the first. */
  #findRoot(path: string): string {
    return this.#roots.find((root) => isPathInside(root, path)) ?? this.#roots[0] ?? this.#project.root;
  }

  #beginCall(fields: Omit<BeginRecord, 'type'>): BeginRecord {
    const begin: BeginRecord = { type: 'begin', ...fields };
    recordHeartbeat(this.#project, this.logId);
    this.#append(begin);
    this.#pendingCalls.set(begin, undefined);
    this.#stopMonitoring ??= this.#startMonitoring();
    return begin;
  }

  /** If it fails, the `begin` record remains, and the next reader of the log completes the call. */
  async #endCall(begin: BeginRecord, hasWritten?: WritePredicate): Promise<RootSnapshot[]> {
    if (!this.#pendingCalls.has(begin)) return [];
    const ending =
      this.#pendingCalls.get(begin) ??
      withStoreLock(this.#project, async () => {
        const { record, snapshots } = await computeChangeSet(this.#project, this.logId, begin, hasWritten);
        this.#append(record);
        return snapshots;
      }).finally(() => {
        this.#pendingCalls.delete(begin);
        if (this.#pendingCalls.size > 0) return;
        this.#stopMonitoring?.();
        this.#stopMonitoring = undefined;
      });
    this.#pendingCalls.set(begin, ending);
    return ending;
  }

  #endCommand(begin: BeginRecord, jobs: Promise<void>[], hasWritten?: WritePredicate): Promise<void> {
    return withStoreLock(this.#project, async () => {
      const snapshots = await this.#endCall(begin, hasWritten);
      if (jobs.length === 0 || snapshots.length === 0) return;
      const continuation = this.#beginCall({ time: createTimestamp(), snapshots: toStoredSnapshots(snapshots) });
      for (const job of jobs) this.#backgroundJobs.add(job);
      Promise.allSettled(jobs)
        .then(() => {
          for (const job of jobs) this.#backgroundJobs.delete(job);
          return this.#endCall(continuation);
        })
        .catch((error) => log.debug('A background command was not recorded', { reason: getErrorMessage(error) }));
    });
  }

  #startMonitoring(): () => void {
    const timer = setInterval(() => recordHeartbeat(this.#project, this.logId), HEARTBEAT_INTERVAL_MS).unref();
    const unsubscribe = this.#options.watchUserChanges?.((change) => {
      withStoreLock(this.#project, async () => this.#recordUserChange(change)).catch((error) =>
        log.debug('A change by the user was not recorded', { reason: getErrorMessage(error) }),
      );
    });
    return () => {
      clearInterval(timer);
      unsubscribe?.();
    };
  }

  #recordUserChange({ path, contents }: UserFileChange): void {
    const mode = (contents && readFileContent(path)?.mode) ?? REGULAR_MODE;
    const steps = contents ? [this.#createStep(path, contents.before, contents.after, mode)] : [];
    this.#append({ type: 'userChange', time: createTimestamp(), steps, paths: contents ? [] : [path] });
  }

  #createStep(path: string, before: Buffer | undefined, after: Buffer | undefined, mode: string): ChangeStep {
    const root = this.#findRoot(path);
    const toContent = (bytes: Buffer | undefined): FileContent | undefined => bytes && { mode, bytes };
    return {
      path,
      root,
      time: createTimestamp(),
      before: storeContent(this.#project, root, toContent(before)),
      after: storeContent(this.#project, root, toContent(after)),
    };
  }
}

const toStoredSnapshots = (snapshots: RootSnapshot[]): BeginRecord['snapshots'] =>
  snapshots.map(({ store, snapshot: { treeId, excludedPaths, emptyDirectories } }) => ({
    root: store.root,
    treeId,
    excludedPaths,
    emptyDirectories,
  }));
