// Checkpoints by id: whole snapshots of a directory that are compared in pairs and read.

import path from 'node:path';
import { type Project, walkUpDirectories } from '../config/project.ts';
import { decodePathRecords } from '../util/byte-paths.ts';
import { resolveSymlinks, toPosixPath } from '../util/path-resolution.ts';
import type { FileTransition } from './change-log-format.ts';
import { findCoverage } from './coverage.ts';
import { createSnapshot } from './snapshot.ts';
import { diffSnapshots } from './snapshot-diff.ts';
import { CheckpointStore } from './store.ts';
import { withStoreLock } from './store-lock.ts';

export interface FileChange {
  /** Relative to the root, with forward slashes. */
  path: string;
  status: 'added' | 'modified' | 'deleted';
}

/** The checkpoints of one root directory. Paths are relative to that root unless stated otherwise. */
export interface Checkpoints {
  /** Returns the checkpoint id. The same files give the same id. */
  create(): Promise<string>;
  listChanges(beforeId: string, afterId: string): Promise<FileChange[]>;
  /** Like `listChanges`, with absolute paths and both versions of each file. */
  listTransitions(beforeId: string, afterId: string): Promise<FileTransition[]>;
  readFile(checkpointId: string, path: string): Promise<Uint8Array | undefined>;
}

export function openCheckpoints(project: Project, directory: string): Checkpoints {
  const root = resolveSymlinks(directory);
  const getStore = (): Promise<CheckpointStore> => CheckpointStore.open(project, root);
  const toRootPath = (file: string): string => toPosixPath(path.relative(root, file));
  async function listTransitions(beforeId: string, afterId: string): Promise<FileTransition[]> {
    const store = await getStore();
    return (await diffSnapshots(store, store.loadSnapshot(beforeId), store.loadSnapshot(afterId))).transitions;
  }
  return {
    listTransitions,
    create: () =>
      withStoreLock(project, async () => {
        const store = await getStore();
        return store.saveSnapshot(await createSnapshot(store));
      }),
    async listChanges(beforeId, afterId) {
      return (await listTransitions(beforeId, afterId)).map(({ path: file, before, after }) => ({
        path: toRootPath(file),
        status: !before ? 'added' : !after ? 'deleted' : 'modified',
      }));
    },
    async readFile(checkpointId, file) {
      const store = await getStore();
      const { treeId } = store.loadSnapshot(checkpointId);
      const [entry] = decodePathRecords(await store.runGit(['ls-tree', '-z', treeId, '--', store.rootPrefix + file]));
      const blobId = /^\d+ blob (\w+)/.exec(entry ?? '')?.[1];
      return blobId === undefined ? undefined : (await store.readBlobs([blobId]))[0];
    },
  };
}

/** Returns a path at or under one of `absolutePaths` that undo could not restore and no build creates again. */
export async function findExcludedPath(
  project: Project,
  root: string,
  absolutePaths: string[],
): Promise<string | undefined> {
  const { uncoveredPaths } = await findCoverage(project, [root]);
  const findDescendant = (candidates: string[], ancestors: Set<string>): string | undefined =>
    candidates.find((file) => [...walkUpDirectories(file)].some((directory) => ancestors.has(directory)));
  return (
    findDescendant(absolutePaths, new Set(uncoveredPaths)) ?? findDescendant(uncoveredPaths, new Set(absolutePaths))
  );
}
