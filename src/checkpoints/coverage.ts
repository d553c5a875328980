// Reports what checkpoints do not include, so that commands can be kept from destroying it.
import path from 'node:path';
import type { Project } from '../config/project.ts';
import { createSnapshot, type DetailedSnapshot } from './snapshot.ts';
import { CheckpointStore } from './store.ts';
import { withStoreLock } from './store-lock.ts';

/** Paths are absolute. Undo can restore everything else under the roots, except `.git` directories. */
export interface Coverage {
  /** Files and directories that are too large or unreadable. */
  uncoveredPaths: string[];
  /** Directories that a build or install creates again. */
  regenerableDirectories: string[];
}

export interface RootSnapshot {
  store: CheckpointStore;
  snapshot: DetailedSnapshot;
}

/** Call with the store lock held. */
export const snapshotRoots = (project: Project, roots: string[]): Promise<RootSnapshot[]> =>
  Promise.all(
    roots.map(async (root) => {
      const store = await CheckpointStore.open(project, root);
      return { store, snapshot: await createSnapshot(store) };
    }),
  );

/** A process argument cannot hold a name that is not UTF-8, so the directory that contains it is reported. */
function toNameablePath(file: string): string {
  return file.isWellFormed() ? file : toNameablePath(path.dirname(file));
}

export function getCoverage(snapshots: RootSnapshot[]): Coverage {
  const listPaths = (field: keyof Coverage): string[] =>
    snapshots.flatMap(({ store, snapshot }) =>
      snapshot[field]
        .map((gitPath) => toNameablePath(path.resolve(store.workTree, gitPath)))
        .filter((file) => file.length > store.root.length),
    );
  return {
    uncoveredPaths: [...new Set(listPaths('uncoveredPaths'))],
    regenerableDirectories: listPaths('regenerableDirectories'),
  };
}

/** Scans `roots`, which are real paths. It costs about as much as `git status`. */
export const findCoverage = (project: Project, roots: string[]): Promise<Coverage> =>
  withStoreLock(project, async () => getCoverage(await snapshotRoots(project, roots)));
