// Finds the auto-executed and denied paths that a sandboxed command creates. Linux cannot deny a path that does not exist yet.

import { lstatSync, readlinkSync } from 'node:fs';
import path from 'node:path';
import { readDirectoryEntries } from '../../util/files.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import { type DeniedPaths, findDeniedPaths } from '../permissions/denied-paths.ts';
import { isAutoExecutedPath } from '../permissions/path-classifier.ts';
import type { PermissionRules } from '../permissions/permission-rules.ts';
import { findProtectedPaths } from '../permissions/protected-files.ts';
import type { WriteObserver } from './write-observer.ts';

/** A write is reported just before the system call runs. */
const WRITE_DELAY_MS = 10;

interface TrackerOptions {
  roots: string[];
  rules?: PermissionRules;
  existingPaths: string[];
  /** The paths that the user has allowed the command to write. */
  approvedPaths: string[];
  observer: WriteObserver | undefined;
}

/** Stays the same when a parent directory is renamed, and differs when the file is replaced. */
function getFileIdentity(file: string): string {
  const stats = lstatSync(file, { throwIfNoEntry: false });
  // No mount can protect a symlink, so its inode can be freed and reused.
  return stats?.isSymbolicLink() ? `${file}\0${readlinkSync(file)}` : `${path.basename(file)}\0${stats?.ino}`;
}

export class CreatedPathTracker {
  readonly #options: TrackerOptions;
  readonly #knownPaths = new Set<string>();
  readonly #knownIdentities = new Set<string>();

  constructor(options: TrackerOptions) {
    this.#options = options;
    this.markApproved([...options.existingPaths, ...this.#listTopLevelPaths()]);
  }

  /** If false, `listCreatedPaths` also lists what another program created. */
  get canAttribute(): boolean {
    return this.#options.observer?.isComplete ?? false;
  }

  /** Lists the paths that have appeared, except those that the user has approved or another program created. */
  async listCreatedPaths(): Promise<string[]> {
    // This check must also run after the turn is aborted, so it does not use the turn's signal.
    const { signal } = new AbortController();
    const { roots, rules } = this.#options;
    const [{ autoExecutedPaths }, { unreadable, unwritable }] = await Promise.all([
      findProtectedPaths(roots, signal).catch(() => ({ autoExecutedPaths: [] })),
      findDeniedPaths(rules, roots, signal).catch((): DeniedPaths => ({ unreadable: [], unwritable: [] })),
    ]);
    // A build may create what only a Read rule covers, such as its output directory.
    const deniedPaths = unwritable.filter((file) => !unreadable.includes(file));
    return this.#filterCreatedPaths([...this.#listTopLevelPaths(), ...autoExecutedPaths, ...deniedPaths]);
  }

  markApproved(files: string[]): void {
    for (const file of files) {
      this.#knownPaths.add(file);
      this.#knownIdentities.add(getFileIdentity(file));
    }
  }

  /** Calls `onCreated` as soon as the command creates such a path. */
  watch(onCreated: (files: string[]) => void): void {
    const { observer, roots } = this.#options;
    if (!observer) return;
    const checkPath = (file: string): void => {
      if (this.canAttribute && lstatSync(file, { throwIfNoEntry: false })) onCreated(this.#filterCreatedPaths([file]));
    };
    observer.onWrite = (file) => {
      const root = roots.find((candidate) => isPathInside(candidate, file));
      if (!root || !isAutoExecutedPath(path.basename(file))) return;
      if (!/\/(node_modules|site-packages)\//.test(file.slice(root.length)))
        setTimeout(checkPath, WRITE_DELAY_MS, file);
    };
  }

  #filterCreatedPaths(files: string[]): string[] {
    const { approvedPaths, observer } = this.#options;
    return [...new Set(files)].filter(
      (file) =>
        !this.#knownIdentities.has(getFileIdentity(file)) &&
        !approvedPaths.some((approved) => isPathInside(file, approved)) &&
        (this.canAttribute ? observer?.hasCreated(file) : !this.#knownPaths.has(file)),
    );
  }

  /** Unlike ripgrep, this also finds symlinks and empty directories. */
  #listTopLevelPaths(): string[] {
    return this.#options.roots.flatMap((root) =>
      readDirectoryEntries(root)
        .filter(({ name }) => isAutoExecutedPath(name))
        .map(({ name }) => path.join(root, name)),
    );
  }
}
