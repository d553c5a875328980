// Bounds the disk use of a project's checkpoints: deletes old change logs, unused objects and temporary files.
import { existsSync, globSync, statSync } from 'node:fs';
import path from 'node:path';
import type { Project } from '../config/project.ts';
import type { Settings } from '../config/settings.ts';
import { isFileLocked, tryAcquireFileLock } from '../db/file-lock.ts';
import { getErrorMessage } from '../util/errors.ts';
import { rmSync } from '../util/file-operations.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';
import { tryParseJson } from '../util/json.ts';
import { log } from '../util/logger.ts';
import {
  type ChangeRecord,
  deleteChangeLog,
  ensureLogLockPath,
  type FileTransition,
  type LogFile,
  listLogFiles,
  listPendingCalls,
  readLogRecords,
} from './change-log-format.ts';
import {
  deleteUnusedObjects,
  listObjectFiles,
  listTreeObjects,
  measureObjects,
  type ObjectFile,
} from './object-collection.ts';
import { readLatestTree } from './snapshot.ts';
import { CheckpointStore, getStoreDirectory } from './store.ts';
import { getStoreLockPath } from './store-lock.ts';

type RetentionLimits = Pick<Settings, 'checkpointMaxAgeDays' | 'checkpointMaxSizeMb'>;

/** The format of `checkpoints/pruning.json`. Times are in milliseconds since the epoch. */
interface PruningStateJson {
  version: 1;
  /** The first run. Checkpoints of version 0.1.0 are kept for the full maximum age from then. */
  startedAt: number;
  collectedAt: number;
  /** The size of all objects after the last collection. */
  byteCount: number;
}

const DAY_MS = 86_400_000;
/** A check reads the size of every object. */
const MIN_CHECK_INTERVAL_MS = 60_000;
const MAX_LOG_COUNT = 1000;
/** A collection reads every log and tree, so it waits for this much growth or for a day to pass. */
const MIN_GROWTH_BYTES = 8 * 2 ** 20;
/** What git or this program leaves in a store if it is killed or the disk fills. */
const TEMPORARY_FILE_PATTERNS = ['index-*', 'merge-*', '*.tmp', 'snapshots/*.tmp', 'objects/*/{tmp_*,.tmp-*,*.tmp}'];

const getStatePath = (project: Project): string => path.join(project.dataDirectory, 'checkpoints', 'pruning.json');

/** Like `pruneCheckpoints`, at most once a minute, for the end of a turn or task, which a failure here must not fail. */
export async function tryPruneCheckpoints(project: Project, limits: RetentionLimits): Promise<void> {
  try {
    const statePath = getStatePath(project);
    const checkedAt = statSync(statePath, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Math.abs(Date.now() - checkedAt) < MIN_CHECK_INTERVAL_MS || !existsSync(path.dirname(statePath))) return;
    await pruneCheckpoints(project, limits);
  } catch (error) {
    log.debug('Checkpoints were not pruned', { reason: getErrorMessage(error) });
  }
}

/** Does nothing while another operation uses the checkpoints. */
export async function pruneCheckpoints(project: Project, limits: RetentionLimits): Promise<void> {
  const unlock = tryAcquireFileLock(getStoreLockPath(project));
  if (!unlock) return;
  try {
    const statePath = getStatePath(project);
    const storesDirectory = path.dirname(statePath);
    const gitDirectories = globSync('?'.repeat(16), { cwd: storesDirectory }).map((name) =>
      path.join(storesDirectory, name),
    );
    for (const gitDirectory of gitDirectories) deleteTemporaryFiles(gitDirectory);

    const now = Date.now();
    const stored = tryParseJson(readTextIfExists(statePath) ?? '') as PruningStateJson | undefined;
    const state = stored ?? { version: 1, startedAt: now, collectedAt: now, byteCount: 0 };
    const measureStores = (): number => gitDirectories.reduce((sum, directory) => sum + measureObjects(directory), 0);
    const expiryTime = now - limits.checkpointMaxAgeDays * DAY_MS;
    const maxBytes = limits.checkpointMaxSizeMb * 2 ** 20;
    const isDue =
      now - state.collectedAt > DAY_MS ||
      measureStores() - state.byteCount > Math.min(MIN_GROWTH_BYTES, maxBytes / 4) ||
      listLogFiles(project).some(({ modifiedAt }, index) => index > 0 && modifiedAt < expiryTime);
    if (isDue) {
      const stores = new Map<string, StoreUsage>();
      for (const directory of gitDirectories)
        stores.set(directory, await StoreUsage.read(directory, expiryTime, state.startedAt));
      await retainLogs(project, stores, expiryTime, maxBytes);
      for (const store of stores.values()) await store.deleteUnusedObjects();
      Object.assign(state, { collectedAt: now, byteCount: measureStores() });
    }
    writePrivateFile(statePath, JSON.stringify(state));
  } finally {
    unlock();
  }
}

function deleteTemporaryFiles(gitDirectory: string): void {
  const unindexedPacks = globSync('objects/pack/*.pack', { cwd: gitDirectory }).filter(
    (name) => !existsSync(path.join(gitDirectory, name.replace(/pack$/, 'idx'))),
  );
  for (const name of [...globSync(TEMPORARY_FILE_PATTERNS, { cwd: gitDirectory }), ...unindexedPacks]) {
    rmSync(path.join(gitDirectory, name), { recursive: true, force: true });
  }
}

/** Keeps logs, newest first, until one of the limits is reached. The newest and the locked ones are always kept. */
async function retainLogs(
  project: Project,
  stores: Map<string, StoreUsage>,
  expiryTime: number,
  maxBytes: number,
): Promise<void> {
  const logFiles = listLogFiles(project);
  // The log of a swarm task is the only way to discard it, so other logs are deleted first.
  const getPriority = (logFile: LogFile): number =>
    logFile === logFiles[0] ? 2 : Number(logFile.logId.startsWith('swarm-'));
  let byteCount = 0;
  for (const [index, { logId, modifiedAt }] of logFiles.toSorted((a, b) => getPriority(b) - getPriority(a)).entries()) {
    const references = await listReferences(project, stores, readLogRecords(project, logId)?.records ?? []);
    const isRequired = index === 0 || isFileLocked(ensureLogLockPath(project, logId));
    const isExpired = modifiedAt < expiryTime || index >= MAX_LOG_COUNT;
    if (isRequired || !isExpired) {
      const logBytes = references.reduce((sum, [store, ids]) => sum + store.measureUnretained(ids), 0);
      // Otherwise the next turn would prune a turn that deleted a large directory, and every turn before it.
      byteCount += Math.min(logBytes, maxBytes / 2);
    }
    if (!isRequired && (isExpired || byteCount > maxBytes)) deleteChangeLog(project, logId);
    else for (const [store, ids] of references) store.retainObjects(ids);
  }
}

/** Returns the ids of the objects that `records` need, for each store. */
async function listReferences(
  project: Project,
  stores: Map<string, StoreUsage>,
  records: ChangeRecord[],
): Promise<[StoreUsage, string[]][]> {
  const pendingCalls = listPendingCalls(records);
  const transitions: FileTransition[] = [
    ...records.flatMap((record) => ('steps' in record ? record.steps : [])),
    ...pendingCalls.flatMap(({ files = [] }) => files),
  ];
  const snapshots = pendingCalls.flatMap((begin) => begin.snapshots ?? []);
  const references: [StoreUsage, string[]][] = [];
  for (const root of new Set([...transitions, ...snapshots].map((entry) => entry.root))) {
    const store = stores.get(getStoreDirectory(project, root));
    if (!store) continue;
    const versions = transitions.filter((entry) => entry.root === root).flatMap(({ before, after }) => [before, after]);
    const treeIds = snapshots.filter((entry) => entry.root === root).map(({ treeId }) => treeId);
    references.push([
      store,
      [...versions.flatMap((version) => version?.blobId ?? []), ...(await store.listTrees(treeIds))],
    ]);
  }
  return references;
}

/** The objects of one store, and which of them are retained so far. */
class StoreUsage {
  readonly #gitDirectory: string;
  /** Undefined if only single files were stored. */
  readonly #store: CheckpointStore | undefined;
  readonly #files: ObjectFile[];
  readonly #sizeByObjectId: Map<string, number>;
  readonly #retainedIds = new Set<string>();

  private constructor(gitDirectory: string, files: ObjectFile[]) {
    this.#gitDirectory = gitDirectory;
    this.#store = CheckpointStore.load(gitDirectory);
    this.#files = files;
    this.#sizeByObjectId = new Map(files.flatMap(({ sizeByObjectId }) => [...sizeByObjectId]));
  }

  /** Retains the latest snapshot of a root that still exists, and the checkpoints by id that have not expired. */
  static async read(gitDirectory: string, expiryTime: number, startedAt: number): Promise<StoreUsage> {
    const usage = new StoreUsage(gitDirectory, await listObjectFiles(gitDirectory));
    const store = usage.#store;
    if (!store) return usage;
    if (!existsSync(store.root)) rmSync(path.join(gitDirectory, 'index'), { force: true });
    const latestTreeId = await readLatestTree(store);
    const treeIds = latestTreeId ? [latestTreeId] : [];
    for (const name of globSync('snapshots/*.json', { cwd: gitDirectory })) {
      const file = path.join(gitDirectory, name);
      if (Math.max(statSync(file).mtimeMs, startedAt) < expiryTime) rmSync(file);
      else treeIds.push(store.loadSnapshot(path.basename(name, '.json')).treeId);
    }
    usage.retainObjects(await usage.listTrees(treeIds));
    return usage;
  }

  async listTrees(treeIds: string[]): Promise<string[]> {
    return this.#store ? listTreeObjects(this.#store, treeIds) : [];
  }

  measureUnretained(objectIds: string[]): number {
    const newIds = [...new Set(objectIds)].filter((objectId) => !this.#retainedIds.has(objectId));
    return newIds.reduce((sum, objectId) => sum + (this.#sizeByObjectId.get(objectId) ?? 0), 0);
  }

  retainObjects(objectIds: string[]): void {
    for (const objectId of objectIds) this.#retainedIds.add(objectId);
  }

  deleteUnusedObjects(): Promise<void> {
    return deleteUnusedObjects(this.#gitDirectory, this.#files, this.#retainedIds);
  }
}
