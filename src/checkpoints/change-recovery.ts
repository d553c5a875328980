// Locks a change log, and completes the calls that a crash interrupted.
import { statSync, utimesSync } from 'node:fs';
import type { Project } from '../config/project.ts';
import { tryAcquireFileLock } from '../db/file-lock.ts';
import { RoundhouseError } from '../util/errors.ts';
import { lstatIfExists } from '../util/files.ts';
import { log } from '../util/logger.ts';
import { recordLineCounts } from './change-diff.ts';
import { type ChangeLog, readChangeLog } from './change-log.ts';
import { appendRecord, type ChangeStep, ensureLogLockPath } from './change-log-format.ts';
import { computeChangeSet } from './change-set.ts';
import { withStoreLock } from './store-lock.ts';

/** While a call runs, its process touches the log's lock file at this interval, which dates a crash. */
export const HEARTBEAT_INTERVAL_MS = 50;
/** A file created this long after the last heartbeat is not the call's, even if the heartbeat was delayed. */
const MAX_HEARTBEAT_DELAY_MS = 2000;

export function recordHeartbeat(project: Project, logId: string): void {
  try {
    utimesSync(ensureLogLockPath(project, logId), new Date(), new Date());
  } catch {
    log.debug('The heartbeat of a change log was not stored', { logId });
  }
}

/** Locks the log and completes its interrupted calls. Returns the function that unlocks it. */
export async function lockChangeLog(project: Project, logId: string): Promise<() => void> {
  const unlock = await tryLockChangeLog(project, logId);
  if (unlock) return unlock;
  throw new RoundhouseError(
    'changes_busy',
    'These changes are still being made or undone in another window or terminal. Wait for it, or stop it there.',
  );
}

/** Returns undefined if the log does not exist. A running call's changes are not included. */
export async function loadChangeLog(project: Project, logId: string): Promise<ChangeLog | undefined> {
  const changeLog = readChangeLog(project, logId);
  if (!changeLog?.pendingCalls.length) return changeLog;
  (await tryLockChangeLog(project, logId))?.();
  return readChangeLog(project, logId);
}

async function tryLockChangeLog(project: Project, logId: string): Promise<(() => void) | undefined> {
  const unlock = tryAcquireFileLock(ensureLogLockPath(project, logId));
  if (!unlock) return undefined;
  try {
    await completeInterruptedCalls(project, logId);
    return unlock;
  } catch (error) {
    unlock();
    throw error;
  }
}

async function completeInterruptedCalls(project: Project, logId: string): Promise<void> {
  const pendingCalls = readChangeLog(project, logId)?.pendingCalls ?? [];
  if (pendingCalls.length === 0) return;
  const crashTime = statSync(ensureLogLockPath(project, logId)).mtimeMs + HEARTBEAT_INTERVAL_MS;
  // The latest call is completed first, because it may be nested in a background command.
  for (const begin of pendingCalls.toReversed()) {
    await withStoreLock(project, async () => {
      const { record } = await computeChangeSet(project, logId, begin);
      // Reverting an undo or redo restores the user's own earlier state, which they explicitly request.
      const steps = begin.direction ? record.steps : record.steps.flatMap((step) => attributeStep(step, crashTime));
      appendRecord(project, logId, { ...record, steps });
    });
  }
  await recordLineCounts(project, logId);
}

/** The files are compared long after the crash, so a file written after `crashTime` is not simply the call's. */
function attributeStep(step: ChangeStep, crashTime: number): ChangeStep[] {
  // Restoring a deleted file overwrites nothing.
  if (!step.after) return [step];
  const delayMs = (lstatIfExists(step.path)?.ctimeMs ?? 0) - crashTime;
  if (delayMs <= 0) return [step];
  return !step.before && delayMs > MAX_HEARTBEAT_DELAY_MS ? [] : [{ ...step, isAmbiguous: true }];
}
