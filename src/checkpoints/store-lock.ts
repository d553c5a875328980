// Pruning deletes the objects that no record refers to, so it must not run between an object's write and its record's.
import { setTimeout as sleep } from 'node:timers/promises';
import { ensureProjectDataPath, type Project } from '../config/project.ts';
import { tryAcquireSharedFileLock } from '../db/file-lock.ts';
import { toStorageError } from '../util/storage-errors.ts';

const POLL_INTERVAL_MS = 20;

export const getStoreLockPath = (project: Project): string => ensureProjectDataPath(project, 'checkpoints.lock');

/** Waits for a running prune, and prevents another until `operation` has ended. Operations may overlap and nest. */
export async function withStoreLock<Result>(project: Project, operation: () => Promise<Result>): Promise<Result> {
  for (;;) {
    const release = tryAcquireSharedFileLock(getStoreLockPath(project));
    if (release) {
      try {
        return await operation();
      } catch (error) {
        throw toStorageError(error, project.dataDirectory);
      } finally {
        release();
      }
    }
    await sleep(POLL_INTERVAL_MS);
  }
}
