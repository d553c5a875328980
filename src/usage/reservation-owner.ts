// Identifies the process that made a budget reservation by a file lock, which the OS releases when the process ends.
// A PID cannot: it is reused, and means another process in a container that shares the data directory.

import { randomUUID } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { isFileLocked, tryAcquireFileLock } from '../db/file-lock.ts';
import { RoundhouseError } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { createPrivateDirectory, getDataPath } from '../util/paths.ts';

/** A newer lock file may belong to a process that has created it but not yet locked it. */
const MIN_STALE_AGE_MS = 60_000;

export const OWNER_ID: string = randomUUID();
/** Also keeps the lock's connection from being garbage-collected. */
let releaseLock: (() => void) | undefined;

const getLockPath = (ownerId: string): string => getDataPath('reservation-locks', ownerId);

/** Holds this process's lock until it exits. Call before storing `OWNER_ID`. */
export function acquireOwnerLock(): void {
  if (releaseLock) return;
  const lockPath = getLockPath(OWNER_ID);
  removeStaleLockFiles(createPrivateDirectory(path.dirname(lockPath)));
  releaseLock = tryAcquireFileLock(lockPath);
  if (!releaseLock) throw new RoundhouseError('store_locked', `${lockPath} is locked by another process.`);
  process.once('exit', () => {
    releaseLock?.();
    rmSync(lockPath, { force: true });
  });
}

export const isOwnerAlive = (ownerId: string): boolean => ownerId === OWNER_ID || isFileLocked(getLockPath(ownerId));

/** Removes the files of killed processes. */
function removeStaleLockFiles(directory: string): void {
  for (const ownerId of readdirSync(directory)) {
    const lockPath = getLockPath(ownerId);
    const stats = statSync(lockPath, { throwIfNoEntry: false });
    const isOld = stats?.size === 0 && stats.mtimeMs < Date.now() - MIN_STALE_AGE_MS;
    if (isOld && !isFileLocked(lockPath)) rmSync(lockPath, { force: true });
  }
}
