// Quarantines the auto-executed paths that appear while a sandboxed command runs, unless they are approved.
import { lstatSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import type { Project } from '../../config/project.ts';
import { getErrorMessage } from '../../util/errors.ts';
import type { PathClassifier } from '../permissions/path-classifier.ts';
import { quarantineFiles } from '../permissions/protected-files.ts';
import type { CreatedPathTracker } from './created-paths.ts';
import type { Job } from './job.ts';

const MIN_SCAN_INTERVAL_MS = 500;
/** The interval between two scans, as a multiple of the duration of one. It bounds their share of the CPU. */
const SCAN_INTERVAL_FACTOR = 20;

interface GuardOptions {
  project: Project;
  paths: PathClassifier;
  job: Job;
  createdPaths: CreatedPathTracker;
  /** Rejects unless the user approves. */
  approveCreatedPaths(files: string[]): Promise<void>;
  onWarning(text: string): void;
}

export class CreatedPathGuard {
  readonly #options: GuardOptions;

  constructor(options: GuardOptions) {
    this.#options = options;
  }

  /** Returns the denial message for the model, if any. Continues to monitor the processes that are still running. */
  async checkCommand(): Promise<string | undefined> {
    const { job, createdPaths } = this.#options;
    const isClosed = await job.isClosedAfterGracePeriod();
    const denial = await this.#approveOrQuarantine(await createdPaths.listCreatedPaths());
    if (!isClosed) void this.#monitorBackgroundJob();
    return denial;
  }

  /** Reacts to write reports where there are any, and otherwise scans the workspace periodically. */
  async #monitorBackgroundJob(): Promise<void> {
    const { job, createdPaths } = this.#options;
    const closed = job.closed.then(() => true);
    createdPaths.watch((files) => void this.#handleBackgroundPaths(files));
    let intervalMs = await this.#scanWorkspace();
    while (!(await Promise.race([closed, delay(intervalMs, false, { ref: false })]))) {
      if (!createdPaths.canAttribute) intervalMs = await this.#scanWorkspace();
    }
    await this.#scanWorkspace();
  }

  /** Returns the interval until the next scan, in ms. */
  async #scanWorkspace(): Promise<number> {
    const startTime = performance.now();
    const files = await this.#options.createdPaths.listCreatedPaths();
    const durationMs = performance.now() - startTime;
    await this.#handleBackgroundPaths(files);
    return Math.max(MIN_SCAN_INTERVAL_MS, durationMs * SCAN_INTERVAL_FACTOR);
  }

  /** A path that cannot be attributed to the command may be the user's, so only that case prompts. */
  async #handleBackgroundPaths(files: string[]): Promise<void> {
    const { job, createdPaths, onWarning } = this.#options;
    try {
      const denial = createdPaths.canAttribute ? this.#quarantine(files) : await this.#approveOrQuarantine(files);
      if (denial) job.output.append(`\n${denial}\n`);
    } catch (error) {
      createdPaths.markApproved(files);
      onWarning(
        `A background command created ${files.join(', ')}, which could not be moved: ${getErrorMessage(error)}`,
      );
    }
  }

  async #approveOrQuarantine(files: string[]): Promise<string | undefined> {
    if (files.length === 0) return undefined;
    try {
      await this.#options.approveCreatedPaths(files);
    } catch {
      return this.#quarantine(files);
    }
    this.#options.createdPaths.markApproved(files);
    return undefined;
  }

  /** Returns the message for the model, or undefined if none of `files` exists any more. */
  #quarantine(files: string[]): string | undefined {
    const { project, paths, onWarning } = this.#options;
    const existingFiles = files.filter((file) => lstatSync(file, { throwIfNoEntry: false }));
    if (existingFiles.length === 0) return undefined;
    const names = existingFiles.map((file) => paths.getDisplayPath(file)).join(', ');
    onWarning(`${names} was not approved, and moved to ${quarantineFiles(project, existingFiles)}.`);
    return `Refused: creating ${names} needs the user's approval, which was not given, so it was removed.`;
  }
}
