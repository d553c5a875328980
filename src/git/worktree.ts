// Creates and removes linked worktrees, and runs the branch commands that read the repository's worktree list.
import { existsSync, readFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import PQueue from 'p-queue';
import { getErrorMessage } from '../util/errors.ts';
import { renameSync, rmSync } from '../util/file-operations.ts';
import { log } from '../util/logger.ts';
import { type GitOptions, runGit } from './runner.ts';

export interface Worktree {
  directory: string;
  /** The directory in the repository that holds this worktree's HEAD and index. */
  gitDirectory: string;
}

const MAX_RACE_RETRIES = 3;
const RACE_RETRY_DELAY_MS = 50;
/** What git prints when it reads a worktree that another process is creating or removing. */
const RACE_ERROR_PATTERN = /failed to read .*commondir|Invalid path/;
const DELETION_DEBOUNCE_MS = 1000;

const worktreeListQueue = new PQueue({ concurrency: 1 });
const deletionQueue = new PQueue({ concurrency: 1 });

/** Deletion is debounced: parallel workers tend to finish together, and its disk I/O would slow their merges. */
const deletionTimer = setTimeout(() => deletionQueue.start(), DELETION_DEBOUNCE_MS).unref();
let pendingFlushCount = 0;

/**
 * Some git commands read the metadata of every worktree, and fail on one that is partly created or removed. This
 * serializes such operations within the process, and retries one that raced with another process.
 */
async function withWorktreeListLock(operation: () => Promise<unknown>): Promise<void> {
  await worktreeListQueue.add(async () => {
    for (let retryCount = 0; ; retryCount++) {
      try {
        return await operation();
      } catch (error) {
        if (retryCount === MAX_RACE_RETRIES || !RACE_ERROR_PATTERN.test(getErrorMessage(error))) throw error;
        await delay(RACE_RETRY_DELAY_MS);
      }
    }
  });
}

/** Sets `GIT_DIR` and `GIT_WORK_TREE` explicitly, because an agent may have removed or replaced the `.git` file. */
export const getWorktreeGitOptions = ({ directory, gitDirectory }: Worktree): GitOptions => ({
  cwd: directory,
  env: { GIT_DIR: gitDirectory, GIT_WORK_TREE: directory },
});

/** Adds a worktree at `directory` with a detached HEAD at `commit`. No files are checked out. */
export async function addWorktree(checkout: string, directory: string, commit: string): Promise<Worktree> {
  const args = ['worktree', 'add', '--quiet', '--detach', '--no-checkout', directory, commit];
  await withWorktreeListLock(() => runGit(args, { cwd: checkout }));
  const gitFileText = readFileSync(path.join(directory, '.git'), 'utf8');
  return { directory, gitDirectory: path.resolve(directory, gitFileText.replace('gitdir:', '').trim()) };
}

/** Unregisters the worktree immediately and deletes its files in the background: see `flushWorktreeDeletions`. */
export async function removeWorktree(checkout: string, directory: string, gitDirectory?: string): Promise<void> {
  const trashDirectory = `${directory}-trash`;
  const logFailure = (error: unknown): void =>
    log.warn(`Could not remove the worktree ${directory}: ${getErrorMessage(error)}`);
  await withWorktreeListLock(async () => {
    if (existsSync(directory)) renameSync(directory, trashDirectory);
    // Equivalent to `git worktree remove`, without spawning a process.
    if (gitDirectory) return rmSync(gitDirectory, { recursive: true, force: true });
    // Exit code 128: a crash left a directory that is not a registered worktree.
    await runGit(['worktree', 'remove', '--force', '--force', directory], { cwd: checkout, allowedExitCodes: [128] });
  }).catch(logFailure);
  if (pendingFlushCount === 0) deletionQueue.pause();
  deletionTimer.refresh();
  void deletionQueue.add(() => rm(trashDirectory, { recursive: true, force: true, maxRetries: 3 }).catch(logFailure));
}

/** Starts the deferred deletions of `removeWorktree` and resolves when all have finished. */
export function flushWorktreeDeletions(): Promise<void> {
  pendingFlushCount++;
  return deletionQueue
    .start()
    .onIdle()
    .finally(() => pendingFlushCount--);
}

/** Creates `branch` or moves it to `commit`. Rejects if any worktree has that branch checked out. */
export async function setBranch(cwd: string, branch: string, commit: string): Promise<void> {
  await withWorktreeListLock(() => runGit(['branch', '--force', '--no-track', branch, commit], { cwd }));
}

/** Deletes `branches`, skipping any that is checked out or does not exist. */
export async function deleteBranches(cwd: string, branches: string[]): Promise<void> {
  if (branches.length === 0) return;
  await withWorktreeListLock(() => runGit(['branch', '-D', ...branches], { cwd, allowedExitCodes: [1] }));
}
