// Decides which of the paths that the index does not have yet a snapshot includes. Directories end in a slash.

import path from 'node:path';
import { listDirectoryEntries, lstatSync } from '../util/byte-paths.ts';
import { MAX_FILE_BYTES } from './excluded-paths.ts';
import { findGeneratedPattern, isBuildArtifact } from './regenerable.ts';
import type { CheckpointStore } from './store.ts';

interface Size {
  fileCount: number;
  byteCount: number;
}

/** Paths are relative to the store's work tree. */
export interface UntrackedPaths {
  files: string[];
  regenerableDirectories: string[];
  emptyDirectories: string[];
  /** Too large or unreadable. */
  uncoveredPaths: string[];
}

interface RegenerableDirectory {
  gitPath: string;
  generatedPattern: RegExp;
}

type Listing = UntrackedPaths & { byteCount: number };

/** For one directory that git ignores. */
const IGNORED_LIMIT: Size = { fileCount: 10_000, byteCount: 256 * 2 ** 20 };
/** For all that one snapshot adds. */
const SNAPSHOT_LIMIT: Size = { fileCount: 300_000, byteCount: 4 * 2 ** 30 };
/** With more untracked children than this, a directory is measured as a whole, as for `data/*` in .gitignore. */
const MAX_SEPARATE_CHILDREN = 100;

const getParent = (gitPath: string): string => gitPath.slice(0, gitPath.lastIndexOf('/', gitPath.length - 2) + 1);

export class UntrackedFileScanner {
  readonly #store: CheckpointStore;
  readonly #isIndexable: (gitPath: string) => boolean;
  readonly #regenerableAncestors = new Map<string, RegenerableDirectory | undefined>();

  constructor(store: CheckpointStore, isIndexable: (gitPath: string) => boolean) {
    this.#store = store;
    this.#isIndexable = isIndexable;
  }

  /** `entries` are as `git ls-files --others --directory` lists them. */
  async scan(entries: string[]): Promise<UntrackedPaths> {
    const { rootPrefix } = this.#store;
    const children = entries.some((entry) => rootPrefix.startsWith(entry)) ? this.#readChildren(rootPrefix) : entries;
    const remaining = { ...SNAPSHOT_LIMIT };
    const listings: UntrackedPaths[] = [];
    for (const [parent, siblings] of Map.groupBy(children.filter(this.#isIndexable), getParent)) {
      const isOneGroup = siblings.length > MAX_SEPARATE_CHILDREN && parent !== rootPrefix;
      for (const group of isOneGroup ? [siblings] : siblings.map((sibling) => [sibling])) {
        const listing = await this.#listWithinLimits(group, remaining);
        remaining.fileCount -= listing?.files.length ?? 0;
        remaining.byteCount -= listing?.byteCount ?? 0;
        listings.push(
          listing ?? {
            files: [],
            regenerableDirectories: [],
            emptyDirectories: [],
            uncoveredPaths: isOneGroup ? [parent] : group,
          },
        );
      }
    }
    return {
      files: listings.flatMap(({ files }) => files),
      regenerableDirectories: [...new Set(listings.flatMap((listing) => listing.regenerableDirectories))],
      emptyDirectories: listings.flatMap(({ emptyDirectories }) => emptyDirectories),
      uncoveredPaths: listings.flatMap(({ uncoveredPaths }) => uncoveredPaths),
    };
  }

  /** Returns undefined if `entries` are too large. */
  async #listWithinLimits(entries: string[], remaining: Size): Promise<Listing | undefined> {
    const listing = this.#listFiles(entries, {
      fileCount: Math.min(IGNORED_LIMIT.fileCount, remaining.fileCount),
      byteCount: Math.min(IGNORED_LIMIT.byteCount, remaining.byteCount),
    });
    if (listing || (await this.#store.isIgnored(entries[0] ?? ''))) return listing;
    return this.#listFiles(entries, remaining);
  }

  /** Returns undefined as soon as the files exceed `limit`. */
  #listFiles(entries: string[], limit: Size): Listing | undefined {
    const listing: Listing = {
      files: [],
      regenerableDirectories: [],
      emptyDirectories: [],
      uncoveredPaths: [],
      byteCount: 0,
    };
    const queue = [...entries];
    for (const gitPath of queue) {
      const isDirectory = gitPath.endsWith('/');
      const regenerableDirectory = this.#findRegenerableAncestor(isDirectory ? gitPath : getParent(gitPath));
      if (regenerableDirectory) listing.regenerableDirectories.push(regenerableDirectory.gitPath);
      if (regenerableDirectory && this.#isGenerated(gitPath, regenerableDirectory)) continue;
      if (isDirectory) {
        try {
          const children = this.#readChildren(gitPath);
          if (children.length === 0 && !regenerableDirectory) listing.emptyDirectories.push(gitPath);
          for (const child of children) if (this.#isIndexable(child)) queue.push(child);
        } catch {
          listing.uncoveredPaths.push(gitPath);
        }
      } else {
        listing.files.push(gitPath);
        listing.byteCount += this.#getCappedSize(gitPath);
        if (listing.files.length > limit.fileCount || listing.byteCount > limit.byteCount) return undefined;
      }
    }
    return listing;
  }

  /** A file over the size limit is excluded alone, so it must not exclude its directory as well. */
  #getCappedSize(gitPath: string): number {
    try {
      return Math.min(lstatSync(path.join(this.#store.workTree, gitPath)).size, MAX_FILE_BYTES);
    } catch {
      return 0;
    }
  }

  #readChildren(directory: string): string[] {
    const entries = listDirectoryEntries(path.join(this.#store.workTree, directory));
    return entries.map(({ name, isDirectory }) => `${directory}${name}${isDirectory ? '/' : ''}`);
  }

  #isGenerated(gitPath: string, directory: RegenerableDirectory): boolean {
    if (directory.generatedPattern.test(gitPath.slice(directory.gitPath.length))) return true;
    return !gitPath.endsWith('/') && isBuildArtifact(path.join(this.#store.workTree, gitPath));
  }

  #toRegenerableDirectory(gitPath: string): RegenerableDirectory | undefined {
    const generatedPattern = findGeneratedPattern(path.join(this.#store.workTree, gitPath));
    return generatedPattern && { gitPath, generatedPattern };
  }

  /** Returns the outermost regenerable directory that is or contains `directory`. It is never the root. */
  #findRegenerableAncestor(directory: string): RegenerableDirectory | undefined {
    if (directory.length <= this.#store.rootPrefix.length) return undefined;
    if (!this.#regenerableAncestors.has(directory)) {
      const ancestor = this.#findRegenerableAncestor(getParent(directory)) ?? this.#toRegenerableDirectory(directory);
      this.#regenerableAncestors.set(directory, ancestor);
    }
    return this.#regenerableAncestors.get(directory);
  }
}
