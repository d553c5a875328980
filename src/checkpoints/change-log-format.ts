// The stored format of a change log: a JSON Lines file with one header, then one record per line. A log holds the
// change sets of one turn, attempt or swarm task, and each undo and redo of them. Paths are absolute and real.

import { appendFileSync, existsSync, readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../config/project.ts';
import { createNewerFormatError } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { tryParseJson } from '../util/json.ts';
import { createPrivateDirectory } from '../util/paths.ts';
import { toStorageError } from '../util/storage-errors.ts';

const FORMAT_VERSION = 1;
const EXTENSION = '.jsonl';

/** A git file mode and blob id. */
export interface FileVersion {
  mode: string;
  blobId: string;
}

/** A side is undefined if the file does not exist. The blobs are in the checkpoint store of `root`. */
export interface FileTransition {
  path: string;
  root: string;
  before?: FileVersion;
  after?: FileVersion;
  /** The change was made to an editor's unsaved buffer, and not to the file on disk. */
  isBuffer?: boolean;
  /** The change may include the work of the user or of another conversation, so it is reverted only on request. */
  isAmbiguous?: boolean;
  /** Set if `path` is excluded from checkpoints and was moved here. No blob is stored. */
  movedFrom?: string;
}

/** `time` orders the steps of a file, in milliseconds since the epoch. */
export type ChangeStep = FileTransition & { time: number };

export type RevertDirection = 'undo' | 'redo';

export interface LineCounts {
  added: number;
  removed: number;
}

/** Written before a call changes anything, so that the call can be completed after a crash. `time` identifies it. */
export interface BeginRecord {
  type: 'begin';
  time: number;
  /** Undefined for a tool call. */
  direction?: RevertDirection;
  /** For a call whose paths are known. `after` is not set. */
  files?: FileTransition[];
  /** For a command. */
  snapshots?: { root: string; treeId: string; excludedPaths: Record<string, string>; emptyDirectories?: string[] }[];
}

/** The change set of the call that began at `time`. */
export interface EndRecord {
  type: 'end';
  time: number;
  /** Undefined if no other call can have begun during this one. */
  endTime?: number;
  direction?: RevertDirection;
  steps: ChangeStep[];
  /** Paths that changed but that checkpoints exclude. */
  excludedPaths?: string[];
  /** The directories that were empty only before the call, and only after it. */
  emptyDirectories?: Record<'before' | 'after', string[]>;
  /** The files that an undo or redo left unchanged. */
  failures?: RevertFailure[];
  /** The earlier steps that an undo or redo of a file left in place, because they conflict with what it restored. */
  skippedSteps?: ChangeStep[];
}

export interface RevertFailure {
  path: string;
  reason: string;
  /** Whether `writeConflictMarkers` would get past it. */
  isConflict: boolean;
}

export type ChangeRecord =
  | BeginRecord
  | EndRecord
  /** What the user changed in the editor during a call: `steps` if the contents are known, otherwise `paths`. */
  | { type: 'userChange'; time: number; steps: ChangeStep[]; paths: string[] }
  | { type: 'keep'; paths: string[] }
  | { type: 'lineCounts'; files: ({ path: string } & LineCounts)[] }
  /** The model has been told about every earlier undo and redo. */
  | { type: 'reported' };

interface Header {
  version: number;
  title: string;
}

export interface LogFile {
  logId: string;
  modifiedAt: number;
}

let latestTime = 0;

/** Returns the current time in milliseconds, and never the same value twice in one process. */
export function createTimestamp(): number {
  latestTime = Math.max(Date.now(), latestTime + 0.01);
  return latestTime;
}

const getLogDirectory = (project: Project): string => path.join(project.dataDirectory, 'changes');

const getLogPath = (project: Project, logId: string): string =>
  path.join(getLogDirectory(project), encodeURIComponent(logId) + EXTENSION);

/** The lock is held while a process records into the log or reverts it. */
export function ensureLogLockPath(project: Project, logId: string): string {
  createPrivateDirectory(ensureProjectDataPath(project, 'changes'));
  return `${getLogPath(project, logId)}.lock`;
}

export const hasLog = (project: Project, logId: string): boolean => existsSync(getLogPath(project, logId));

/** Returns when a running call of the log last touched its lock file, or 0 if there is no such file. */
export const getHeartbeatTime = (project: Project, logId: string): number =>
  statSync(`${getLogPath(project, logId)}.lock`, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Returns the project's logs, most recently modified first. */
export function listLogFiles(project: Project): LogFile[] {
  const directory = getLogDirectory(project);
  return (existsSync(directory) ? readdirSync(directory) : [])
    .filter((name) => name.endsWith(EXTENSION))
    .flatMap((name) => {
      const logId = decodeURIComponent(path.basename(name, EXTENSION));
      const stats = statSync(getLogPath(project, logId), { throwIfNoEntry: false });
      return stats ? { logId, modifiedAt: stats.mtimeMs } : [];
    })
    .sort((left, right) => right.modifiedAt - left.modifiedAt);
}

/** Each record starts a line, so that one that a crash or a full disk truncated cannot corrupt the next. */
const serializeRecords = (records: ChangeRecord[]): string =>
  records.map((record) => `\n${JSON.stringify(record)}`).join('');

export function createLog(project: Project, logId: string, title: string, records: ChangeRecord[] = []): void {
  const header: Header = { version: FORMAT_VERSION, title };
  writePrivateFile(getLogPath(project, logId), JSON.stringify(header) + serializeRecords(records));
}

export function appendRecord(project: Project, logId: string, record: ChangeRecord): void {
  const file = getLogPath(project, logId);
  try {
    appendFileSync(file, serializeRecords([record]), { mode: 0o600 });
  } catch (error) {
    throw toStorageError(error, file);
  }
}

/** Returns undefined if the log does not exist. Truncated records are skipped. */
export function readLogRecords(
  project: Project,
  logId: string,
): { title: string; records: ChangeRecord[] } | undefined {
  const file = getLogPath(project, logId);
  const [headerLine, ...lines] = readTextIfExists(file)?.split('\n') ?? [];
  if (headerLine === undefined) return undefined;
  const header = tryParseJson(headerLine) as Header | undefined;
  if (header && header.version > FORMAT_VERSION) throw createNewerFormatError(file);
  const records = lines.flatMap((line) => (tryParseJson(line) as ChangeRecord | undefined) ?? []);
  return { title: header?.title ?? '', records };
}

/** Returns the calls that are running or were interrupted. */
export function listPendingCalls(records: ChangeRecord[]): BeginRecord[] {
  const endedTimes = new Set(records.flatMap((record) => (record.type === 'end' ? record.time : [])));
  return records.filter((record) => record.type === 'begin').filter(({ time }) => !endedTimes.has(time));
}

export function deleteChangeLog(project: Project, logId: string): void {
  for (const suffix of ['', '.lock']) rmSync(getLogPath(project, logId) + suffix, { force: true });
}
