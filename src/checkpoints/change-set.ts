// Computes the change set of one call from its `begin` record and the current files.
import { resolve } from 'node:path';
import type { Project } from '../config/project.ts';
import { isPathInside } from '../util/path-resolution.ts';
import { isSameVersion, readFileContent, storeContent } from './blobs.ts';
import {
  type BeginRecord,
  type ChangeRecord,
  type ChangeStep,
  createTimestamp,
  type EndRecord,
  type FileTransition,
  getHeartbeatTime,
  listLogFiles,
  listPendingCalls,
  readLogRecords,
} from './change-log-format.ts';
import { type RootSnapshot, snapshotRoots } from './coverage.ts';
import { captureChanges } from './snapshot-diff.ts';

/** Allows for file systems whose timestamps are coarser than the clock. */
export const TIMESTAMP_RESOLUTION_MS = 2000;

/** Returns whether a command wrote the real path `file`, or undefined if its writes were not observed. */
export type WritePredicate = (file: string) => boolean | undefined;

/** Also returns the snapshots that it created for a command. Call with the store lock held. */
export async function computeChangeSet(
  project: Project,
  logId: string,
  begin: BeginRecord,
  hasWritten: WritePredicate = () => undefined,
): Promise<{ record: EndRecord; snapshots: RootSnapshot[] }> {
  const { time, direction, snapshots: firstSnapshots = [] } = begin;
  const { snapshots, transitions, excludedPaths } = await captureTransitions(project, begin);
  // A call with known paths is too short to contain a call of another conversation.
  const sourceIds = snapshots.length > 0 ? listLogsActiveSince(project, time) : [logId];
  const recordsByLog = new Map(
    (transitions.length > 0 ? sourceIds : []).map((id) => [id, readLogRecords(project, id)?.records ?? []]),
  );
  const sharedPaths = await findSharedPaths(project, logId, time, transitions, recordsByLog);
  // A nested call that could not tell its changes from this one's leaves them ambiguous for both.
  for (const [id, records] of recordsByLog) {
    for (const record of id === logId ? [] : records) {
      if (record.type !== 'end' || record.time <= time) continue;
      for (const { path, isAmbiguous } of record.steps) if (isAmbiguous) sharedPaths.add(path);
      record.steps = record.steps.filter(({ isAmbiguous }) => !isAmbiguous);
    }
  }
  const enclosingCalls = [...recordsByLog].flatMap(([id, records]) =>
    id === logId ? [] : listPendingCalls(records).filter((call) => call.time < time),
  );
  const steps = subtractNestedChanges(transitions, time, [...recordsByLog.values()].flat()).flatMap((step) => {
    const isEnclosed = enclosingCalls.some((call) => canChangeFile(call, step.path));
    const isOwnWrite = isEnclosed ? hasWritten(step.path) : true;
    // The enclosing call records the change when it ends.
    if (isOwnWrite === false) return [];
    return !isOwnWrite || sharedPaths.has(step.path) ? { ...step, isAmbiguous: true } : step;
  });
  const listEmptyDirectories = (side: 'before' | 'after'): string[] =>
    snapshots.flatMap(({ store, snapshot }, index) => {
      const sides = { before: firstSnapshots[index]?.emptyDirectories ?? [], after: snapshot.emptyDirectories };
      const otherSide = new Set(sides[side === 'before' ? 'after' : 'before']);
      return sides[side]
        .filter((gitPath) => !otherSide.has(gitPath))
        .map((gitPath) => resolve(store.workTree, gitPath));
    });
  const emptyDirectories = { before: listEmptyDirectories('before'), after: listEmptyDirectories('after') };
  const endTime = createTimestamp();
  return { record: { type: 'end', time, endTime, direction, steps, excludedPaths, emptyDirectories }, snapshots };
}

/** Compares the current files with those of a `begin` record. */
async function captureTransitions(
  project: Project,
  { files = [], snapshots: firstSnapshots = [] }: Pick<BeginRecord, 'files' | 'snapshots'>,
): Promise<{ snapshots: RootSnapshot[]; transitions: FileTransition[]; excludedPaths: string[] }> {
  const snapshots = await snapshotRoots(
    project,
    firstSnapshots.map(({ root }) => root),
  );
  const diffs = await Promise.all(
    snapshots.map(({ store, snapshot }, index) => captureChanges(store, firstSnapshots[index] ?? snapshot, snapshot)),
  );
  const transitions = [
    ...files.map((file) => ({ ...file, after: storeContent(project, file.root, readFileContent(file.path)) })),
    ...diffs.flatMap((diff) => diff.transitions),
  ].filter(({ before, after }) => !isSameVersion(before, after));
  return { snapshots, transitions, excludedPaths: diffs.flatMap((diff) => diff.excludedPaths) };
}

/**
 * Returns the paths that changed while a call of another log partly overlapped the call of `logId` that began at
 * `beginTime` and ends now. Both calls record such a change, and its author is unknown.
 */
async function findSharedPaths(
  project: Project,
  logId: string,
  beginTime: number,
  transitions: FileTransition[],
  recordsByLog: Map<string, ChangeRecord[]>,
): Promise<Set<string>> {
  const initialVersions = new Map(transitions.map(({ path, before }) => [path, before]));
  const sharedPaths = new Set<string>();
  for (const [otherLogId, records] of recordsByLog) {
    if (otherLogId === logId) continue;
    const endRecords = records.filter((record) => record.type === 'end');
    // The calls that began before this one and ended during it.
    for (const { time, endTime = time, steps } of endRecords) {
      if (time > beginTime || endTime <= beginTime) continue;
      for (const [path, finalVersion] of new Map(steps.map((step) => [step.path, step.after]))) {
        if (!isSameVersion(finalVersion, initialVersions.get(path))) sharedPaths.add(path);
      }
    }
    // The calls that began during this one and have not ended.
    for (const { time, files, snapshots } of listPendingCalls(records)) {
      if (time <= beginTime) continue;
      const pending = await captureTransitions(project, {
        files: files?.filter(({ path }) => initialVersions.has(path)),
        snapshots: snapshots?.filter(({ root }) => transitions.some(({ path }) => isPathInside(root, path))),
      });
      const pendingSteps = subtractNestedChanges(pending.transitions, time, [...recordsByLog.values()].flat());
      for (const { path } of pendingSteps) sharedPaths.add(path);
    }
  }
  return sharedPaths;
}

const canChangeFile = ({ files = [], snapshots = [] }: BeginRecord, file: string): boolean =>
  files.some(({ path }) => path === file) || snapshots.some(({ root }) => isPathInside(root, file));

/** A long call appends no record, so its heartbeat counts too. */
const listLogsActiveSince = (project: Project, time: number): string[] =>
  listLogFiles(project)
    .filter(
      ({ logId, modifiedAt }) =>
        Math.max(modifiedAt, getHeartbeatTime(project, logId)) >= time - TIMESTAMP_RESOLUTION_MS,
    )
    .map(({ logId }) => logId);

/**
 * Removes from `transitions` what is known to have another author: the calls of any conversation and the user's changes
 * in the editor that lie wholly between `beginTime` and now.
 */
function subtractNestedChanges(
  transitions: FileTransition[],
  beginTime: number,
  records: ChangeRecord[],
): ChangeStep[] {
  const nestedRecords = records
    .filter((record) => record.type === 'end' || record.type === 'userChange')
    .filter(({ time }) => time > beginTime);
  const userPaths = nestedRecords.flatMap((record) => (record.type === 'userChange' ? record.paths : []));
  const nestedSteps = nestedRecords.flatMap(({ steps }) => steps.filter(({ isBuffer }) => !isBuffer));
  const nestedStepsByPath = Map.groupBy(
    nestedSteps.sort((left, right) => left.time - right.time),
    ({ path }) => path,
  );
  return transitions
    .filter(({ path }) => !userPaths.some((userPath) => isPathInside(userPath, path)))
    .flatMap((transition) => {
      // The blobs of a step under another root are in another store.
      const others = nestedStepsByPath.get(transition.path)?.filter(({ root }) => root === transition.root) ?? [];
      return [undefined, ...others].map((previous, index) => {
        const next = others[index];
        return {
          ...transition,
          time: previous?.time ?? beginTime,
          before: previous ? previous.after : transition.before,
          after: next ? next.before : transition.after,
        };
      });
    })
    .filter(({ before, after }) => !isSameVersion(before, after));
}
