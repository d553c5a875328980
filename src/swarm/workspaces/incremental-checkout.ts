// Checks out a worktree's files in the background, and individual files on demand in a large repository.
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import PQueue from 'p-queue';
import { type GitOptions, readGitRecords, readGitText, runGit } from '../../git/runner.ts';
import { cloneSubmodules } from '../../git/submodules.ts';
import { getWorktreeGitOptions, type Worktree } from '../../git/worktree.ts';
import { rmSync } from '../../util/file-operations.ts';
import { normalizeFileName } from '../../util/path-resolution.ts';
import { createDependencyMirror, type DependencyMirror } from './dependency-mirror.ts';

/** Up to this many entries, a full checkout costs no more than spawning git a few times. */
const MAX_EAGER_CHECKOUT_ENTRIES = 1000;
/** Workers start and get their first responses together. A checkout that nothing awaits is delayed past that peak. */
const BACKGROUND_CHECKOUT_DELAY_MS = 150;

const CHECKOUT_INDEX_ARGS = ['checkout-index', '--force', '--index', '-z', '--stdin'];
/** A Git LFS file that cannot be downloaded stays a pointer, as it is in the user's checkout. */
const LFS_ENVIRONMENT = { GIT_LFS_SKIP_DOWNLOAD_ERRORS: '1' };
const DIRECTORY_MODE = '040000';
const REGULAR_FILE_MODES = ['100644', '100755'];

const checkoutQueue = new PQueue({ concurrency: availableParallelism() });

/** The paths in a commit. */
export interface CommitManifest {
  tree: string;
  entryCount: number;
  /** False if the path of `directory` crosses a file, a symlink, a submodule or `.git`. */
  canBeDirectory(directory: string): boolean;
  /**
   * Returns undefined if `file` cannot be checked out in isolation: it is a directory, it differs from an entry only
   * in case or Unicode form, or its path crosses a symlink, a submodule or `.git`.
   */
  getFileStatus(file: string): 'tracked' | 'new' | undefined;
}

/** Some file systems treat names that differ only in case or Unicode normalization as equal. */
const foldPath = (file: string): string => file.normalize().toLowerCase();

export async function readCommitManifest(cwd: string, commit: string): Promise<CommitManifest> {
  const [tree, records] = await Promise.all([
    readGitText(['rev-parse', `${commit}^{tree}`], { cwd }),
    readGitRecords(['ls-tree', '-r', '-t', '-z', commit], { cwd }),
  ]);
  const entries = new Map<string, { name: string; mode: string }>();
  for (const record of records) {
    const name = record.slice(record.indexOf('\t') + 1);
    entries.set(foldPath(name), { name, mode: record.slice(0, DIRECTORY_MODE.length) });
  }
  const isAbsentOrHasMode = (name: string, modes: string[]): boolean => {
    const entry = entries.get(foldPath(name));
    return !entry || (entry.name === name && modes.includes(entry.mode));
  };
  const isRegularPath = (file: string, modes: string[]): boolean => {
    const segments = file.split('/');
    const ancestors = segments.slice(1).map((_, index) => segments.slice(0, index + 1).join('/'));
    return (
      isAbsentOrHasMode(file, modes) &&
      ancestors.every((ancestor) => isAbsentOrHasMode(ancestor, [DIRECTORY_MODE])) &&
      !segments.map(normalizeFileName).includes('.git')
    );
  };
  const canBeDirectory = (directory: string): boolean => isRegularPath(directory, [DIRECTORY_MODE]);
  const getFileStatus: CommitManifest['getFileStatus'] = (file) => {
    if (!isRegularPath(file, REGULAR_FILE_MODES)) return undefined;
    return entries.has(foldPath(file)) ? 'tracked' : 'new';
  };
  return { tree, entryCount: records.length, canBeDirectory, getFileStatus };
}

/**
 * Starts a full checkout when constructed. In a large repository that takes seconds, so `checkOutFiles` interrupts it
 * to check out single files, and `checkOutAll` completes it later. Callers must not overlap their calls.
 */
export class IncrementalCheckout {
  /** When the full checkout completed. */
  populatedAt: number | undefined;
  readonly #gitOptions: GitOptions;
  readonly #indexLockFile: string;
  readonly #manifest: CommitManifest;
  readonly #dependencies: DependencyMirror;
  readonly #signal: AbortSignal;
  readonly #backgroundController = new AbortController();
  /** Files checked out individually. The worker may have changed them, so the full checkout skips them. */
  readonly #checkedOutFiles = new Set<string>();
  /** Resolves when the current full checkout stops, to whether it completed. */
  #fullCheckout: Promise<boolean>;
  #isFullCheckoutRequested = false;

  constructor(worktree: Worktree, manifest: CommitManifest, dependencies: DependencyMirror, signal: AbortSignal) {
    const { cwd, env } = getWorktreeGitOptions(worktree);
    this.#gitOptions = { cwd, env: { ...env, ...LFS_ENVIRONMENT } };
    this.#indexLockFile = path.join(worktree.gitDirectory, 'index.lock');
    this.#manifest = manifest;
    this.#dependencies = dependencies;
    this.#signal = signal;
    const isSparse = existsSync(path.join(worktree.gitDirectory, 'info', 'sparse-checkout'));
    const isEager = isSparse || manifest.entryCount <= MAX_EAGER_CHECKOUT_ENTRIES;
    this.#fullCheckout = isEager ? this.#checkOutEagerly(isSparse) : this.#checkOutInBackground();
    // The public methods rethrow the error. Until one is called it must not count as an unhandled rejection.
    this.#fullCheckout.catch(() => {});
  }

  /** Each of `files` must be `tracked` or `new` in the manifest. */
  async checkOutFiles(files: string[]): Promise<void> {
    if (await this.stopBackgroundCheckout()) return;
    const missingFiles = files.filter(
      (file) => this.#manifest.getFileStatus(file) === 'tracked' && !this.#checkedOutFiles.has(file),
    );
    if (missingFiles.length === 0) return;
    await runGit(CHECKOUT_INDEX_ARGS, { ...this.#gitOptions, input: missingFiles.join('\0'), signal: this.#signal });
    for (const file of missingFiles) this.#checkedOutFiles.add(file);
  }

  async checkOutAll(): Promise<void> {
    this.#isFullCheckoutRequested = true;
    this.#fullCheckout = this.#fullCheckout.then((isComplete) => isComplete || this.#checkOutRemaining(this.#signal));
    await this.#fullCheckout;
  }

  /** Resolves once no git process is writing to the worktree, to whether all files are checked out. */
  stopBackgroundCheckout(): Promise<boolean> {
    this.#backgroundController.abort();
    return this.#fullCheckout;
  }

  #checkOutEagerly(isSparse: boolean): Promise<true> {
    const options = { ...this.#gitOptions, signal: this.#signal };
    return this.#enqueueFullCheckout(async () => {
      await runGit(['read-tree', '--reset', '-u', '--no-recurse-submodules', 'HEAD'], options);
      if (!isSparse) return;
      // Files that differ from the user's HEAD are needed even if they are outside the sparse-checkout patterns.
      const args = ['diff-tree', '-r', '-z', '--name-only', '--diff-filter=d', 'HEAD', this.#manifest.tree, '--'];
      const { stdout } = await runGit(args, { cwd: this.#dependencies.checkout });
      await runGit([...CHECKOUT_INDEX_ARGS, '--ignore-skip-worktree-bits'], { ...options, input: stdout });
    }, this.#signal);
  }

  async #checkOutInBackground(): Promise<boolean> {
    await runGit(['read-tree', 'HEAD'], { ...this.#gitOptions, signal: this.#signal });
    const { signal: stopSignal } = this.#backgroundController;
    return this.#checkOutRemaining(AbortSignal.any([this.#signal, stopSignal])).catch((error) => {
      if (stopSignal.aborted && error.name === 'AbortError') return false;
      throw error;
    });
  }

  #checkOutRemaining(signal: AbortSignal): Promise<true> {
    // Paths are compared as `latin1`, which preserves the bytes of names that are not UTF-8.
    const skippedFiles = new Set([...this.#checkedOutFiles].map((file) => Buffer.from(file).toString('latin1')));
    return this.#enqueueFullCheckout(async () => {
      if (!this.#isFullCheckoutRequested) await delay(BACKGROUND_CHECKOUT_DELAY_MS, undefined, { signal });
      const indexedFiles = await readGitRecords(['ls-files', '-z'], this.#gitOptions, 'latin1');
      const input = Buffer.from(indexedFiles.filter((file) => !skippedFiles.has(file)).join('\0'), 'latin1');
      await runGit(CHECKOUT_INDEX_ARGS, { ...this.#gitOptions, input, signal });
    }, signal);
  }

  /** Queues `checkOutTrackedFiles`, followed by the submodules and the dependency mirror. */
  async #enqueueFullCheckout(checkOutTrackedFiles: () => Promise<unknown>, signal: AbortSignal): Promise<true> {
    const populateWorktree = async (): Promise<void> => {
      // On Windows, a git process that is killed cannot remove its lock file.
      await checkOutTrackedFiles().finally(() => rmSync(this.#indexLockFile, { force: true }));
      await cloneSubmodules(this.#dependencies.checkout, this.#gitOptions.cwd);
      await createDependencyMirror(this.#dependencies, this.#gitOptions.cwd);
      this.populatedAt = Date.now();
    };
    let runningJob: Promise<void> | undefined;
    const startJob = (): Promise<void> => {
      runningJob = populateWorktree();
      return runningJob;
    };
    // The queue rejects as soon as `signal` aborts, but a job that has started must be awaited.
    await checkoutQueue.add(startJob, { signal }).catch((error) => runningJob ?? Promise.reject(error));
    return true;
  }
}
