// The key-value API of a project's memory. It routes each namespace to the project's database or the global one.

import { statSync } from 'node:fs';
import path from 'node:path';
import { ensureProjectDataPath, type Project } from '../config/project.ts';
import { flushToDisk } from '../util/files.ts';
import { toPosixPath } from '../util/path-resolution.ts';
import { getDataPath } from '../util/paths.ts';
import { createCorruptStoreError, toStorageError } from '../util/storage-errors.ts';
import {
  createMemoryEntry,
  DEFAULT_NAMESPACE,
  type EntryAddress,
  type EntrySource,
  GLOBAL_NAMESPACE,
  type MemoryChange,
  type MemoryEntry,
  type MemoryEntryPreview,
  type NamespaceSummary,
  validateAddress,
  validateEntry,
} from './entry.ts';
import { applyMutations, createPutMutation, createRevertMutation, restoreVersion } from './mutations.ts';
import { findNearDuplicates } from './near-duplicates.ts';
import { hasUnfinishedOperations, recoverOperations } from './operations.ts';
import {
  type ChangeFilter,
  type IndexedKey,
  readChanges,
  readCitingEntries,
  readContentFingerprint,
  readCurrentVersion,
  readEntry,
  readEntryPreviews,
  readLastReplacedVersion,
  readNamespaces,
  readPinnedEntries,
  readRecentKeys,
  type StoredVersion,
} from './queries.ts';
import { MemoryStore } from './store.ts';

export const PROJECT_STORE_FILE_NAME = 'memory.db';

export interface StoreRequest extends EntryAddress {
  value: string;
  author: string;
  ttlSeconds?: number;
  /** If undefined, an entry that is pinned stays pinned. */
  isPinned?: boolean;
  sources?: EntrySource[];
}

export type EntryUpdate = Partial<Pick<MemoryEntry, 'value' | 'author' | 'expiresAt' | 'isPinned' | 'sources'>>;

/** Databases are opened on first use, and only a write creates a file. */
export class MemoryService {
  readonly project: Project;
  readonly projectStoreFile: string;
  readonly #globalStoreFile = getDataPath('global-memory.db');
  readonly #storesByFile = new Map<string, MemoryStore>();
  #teamTarget?: string;

  readonly #onUnfinishedOperation: () => void;

  /** `onUnfinishedOperation` replaces the recovery of interrupted bulk operations, which can take seconds. */
  constructor(project: Project, onUnfinishedOperation?: () => void) {
    this.project = project;
    this.projectStoreFile = path.join(project.dataDirectory, PROJECT_STORE_FILE_NAME);
    this.#onUnfinishedOperation =
      onUnfinishedOperation ??
      (() => recoverOperations(this.#findStore(this.#globalStoreFile), this.#findStore(this.projectStoreFile)));
  }

  get teamTarget(): string | undefined {
    return this.#teamTarget;
  }

  /** Sets the team database to which later writes in team namespaces are sent. Undefined selects the last one used. */
  setTeamTarget(target: string | undefined): void {
    this.#teamTarget = target;
    for (const store of this.#storesByFile.values()) store.teamTarget = target;
  }

  getEntry(address: EntryAddress): MemoryEntry | undefined {
    validateAddress(address);
    const [store] = this.getStores(address.namespace);
    return store && readEntry(store, address);
  }

  /** Unlike `getEntry`, also returns an entry that has expired. */
  getCurrentVersion(address: EntryAddress): StoredVersion | undefined {
    const [store] = this.getStores(address.namespace);
    return store && readCurrentVersion(store, address);
  }

  /** Returns the newest version of the entry in the history, whether or not it can still be restored. */
  getLastReplacedEntry(address: EntryAddress): MemoryEntry | undefined {
    const [store] = this.getStores(address.namespace);
    return store && readLastReplacedVersion(store, address)?.entry;
  }

  /** Stores one entry, and returns it with the addresses of other entries that have nearly the same value. */
  storeEntry(request: StoreRequest): { entry: MemoryEntry; nearDuplicates: EntryAddress[] } {
    const { value, author, ttlSeconds, isPinned, sources = [] } = request;
    const entry = { ...createMemoryEntry(request, value, author, ttlSeconds), sources };
    validateEntry(entry);
    const mutation = createPutMutation(entry);
    const store = this.getOrCreateStore(entry.namespace);
    return store.runWriteTransaction(() => {
      const nearDuplicates = findNearDuplicates(store, entry);
      entry.isPinned = isPinned ?? readEntry(store, entry)?.isPinned ?? false;
      applyMutations(store, [mutation], { action: 'overwrite', changedBy: author });
      return { entry, nearDuplicates };
    });
  }

  /** Stores `entries`, whose addresses must be distinct, in one transaction per store. See also `mergeEntries`. */
  putEntries(entries: MemoryEntry[], changedBy: string): void {
    for (const entry of entries) validateEntry(entry);
    const groups = Map.groupBy(entries, ({ namespace }) => this.#getStoreFile(namespace));
    for (const group of groups.values()) {
      const mutations = group.map((entry) => createPutMutation(entry));
      const store = this.getOrCreateStore((group[0] as MemoryEntry).namespace);
      store.runWriteTransaction(() => applyMutations(store, mutations, { action: 'overwrite', changedBy }));
    }
  }

  /** Changes some fields of an entry, and keeps the others. Returns undefined if there is no such entry. */
  updateEntry(address: EntryAddress, update: EntryUpdate, changedBy: string): MemoryEntry | undefined {
    validateAddress(address);
    const [store] = this.getStores(address.namespace);
    return store?.runWriteTransaction(() => {
      const existing = readEntry(store, address);
      if (!existing) return undefined;
      const entry = { ...existing, ...update, storedAt: Date.now() };
      validateEntry(entry);
      const mutation = { ...createPutMutation(entry), isMetadataUpdate: entry.value === existing.value };
      applyMutations(store, [mutation], { action: 'overwrite', changedBy });
      return entry;
    });
  }

  /** Returns whether the entry existed. `deleteSelections` deletes many entries as one operation. */
  deleteEntry(address: EntryAddress, changedBy: string): boolean {
    validateAddress(address);
    const [store] = this.getStores(address.namespace);
    if (!store) return false;
    return store.runWriteTransaction(() => applyMutations(store, [{ address }], { action: 'delete', changedBy }) > 0);
  }

  /** Returns the project's pinned entries, the global ones and last the team's, each newest first. */
  listPinnedEntries(limit: number): MemoryEntry[] {
    const stores = this.getStores();
    return [false, true]
      .flatMap((isShared) => stores.flatMap((store) => readPinnedEntries(store, isShared, limit)))
      .slice(0, limit);
  }

  /** Returns the addresses of the project's unpinned entries, newest first. The global namespace is excluded. */
  listRecentKeys(limit: number): IndexedKey[] {
    return this.getStores(DEFAULT_NAMESPACE).flatMap((store) => readRecentKeys(store, limit));
  }

  /** Returns the unpinned entries that have `file` among their sources. `file` is absolute, or relative to the checkout. */
  listEntriesCiting(file: string, limit: number): MemoryEntry[] {
    const { checkout, root } = this.project;
    const sourcePath = toPosixPath(path.relative(checkout, path.resolve(checkout, file)));
    return this.getStores()
      .flatMap((store) => readCitingEntries(store, root, sourcePath, limit))
      .slice(0, limit);
  }

  listNamespaces(): NamespaceSummary[] {
    return this.getStores()
      .flatMap(readNamespaces)
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Returns up to `limit` entries whose keys sort after `afterKey`, in key order. */
  listEntries(namespace: string, limit: number, afterKey = ''): MemoryEntryPreview[] {
    return this.getStores(namespace).flatMap((store) => readEntryPreviews(store, namespace, afterKey, limit));
  }

  /** Returns the newest changes first, each with only a prefix of its value. */
  listChanges(filter: ChangeFilter, limit: number): MemoryChange[] {
    return this.getStores(filter.namespace)
      .flatMap((store) => readChanges(store, filter, limit))
      .sort((a, b) => b.changedAt - a.changedAt)
      .slice(0, limit);
  }

  /** Reverts the change `changeId`, or the latest one. Returns the restored version, if there was one. */
  undoChange(address: EntryAddress, changedBy: string, changeId?: number): MemoryChange | undefined {
    const [store] = this.getStores(address.namespace);
    return store?.runWriteTransaction(() => restoreVersion(store, address, changedBy, changeId));
  }

  /**
   * Reverts the write at the time `storedAt`: restores the version that it replaced, or deletes the entry that it added.
   * Returns false if the entry has changed since.
   */
  undoWrite(address: EntryAddress, storedAt: number, changedBy: string): boolean {
    const [store] = this.getStores(address.namespace);
    if (!store) return false;
    return store.runWriteTransaction(() => {
      const current = readCurrentVersion(store, address);
      if (current?.entry.storedAt !== storedAt) return false;
      const mutation = createRevertMutation(store, current);
      if (!mutation) return current.previous === 0;
      // `undoChange` skips a version that an undo replaced, so a removal is recorded as a deletion.
      applyMutations(store, [mutation], { action: mutation.prepared ? 'undo' : 'delete', changedBy });
      return true;
    });
  }

  /** Returns a value that changes when any process stores or deletes an entry, and when one expires. */
  getContentFingerprint(): string {
    return this.getStores().map(readContentFingerprint).join();
  }

  /** Returns the existing store of `namespace`, or every existing store if it is undefined. */
  getStores(namespace?: string): MemoryStore[] {
    const files =
      namespace === undefined ? [this.projectStoreFile, this.#globalStoreFile] : [this.#getStoreFile(namespace)];
    const stores = files.flatMap((file) => this.#findStore(file) ?? []);
    if (stores.some(hasUnfinishedOperations)) this.#onUnfinishedOperation();
    return stores;
  }

  getOrCreateStore(namespace: string): MemoryStore {
    const [existing] = this.getStores(namespace);
    if (existing) return existing;
    const file = this.#getStoreFile(namespace);
    try {
      if (file === this.projectStoreFile) ensureProjectDataPath(this.project);
      const store = this.#openStore(file);
      // A new file survives a power failure only if the directory entries that lead to it do.
      const directory = path.dirname(file);
      for (const ancestor of new Set([directory, getDataPath()])) flushToDisk(ancestor);
      if (file === this.projectStoreFile) flushToDisk(path.dirname(directory));
      return store;
    } catch (error) {
      throw toStorageError(error, file);
    }
  }

  /** Calls `callback` with `getStores(namespace)`, each inside a read transaction. */
  runReadTransaction<Result>(namespace: string | undefined, callback: (stores: MemoryStore[]) => Result): Result {
    const stores = this.getStores(namespace);
    const nestTransactions = ([store, ...remainingStores]: MemoryStore[]): Result =>
      store ? store.runReadTransaction(() => nestTransactions(remainingStores)) : callback(stores);
    return nestTransactions(stores);
  }

  close(): void {
    for (const file of [...this.#storesByFile.keys()]) this.#closeStore(file);
  }

  #getStoreFile(namespace: string): string {
    return namespace === GLOBAL_NAMESPACE ? this.#globalStoreFile : this.projectStoreFile;
  }

  /** Returns undefined if `file` does not exist. */
  #findStore(file: string): MemoryStore | undefined {
    try {
      if (this.#storesByFile.get(file)?.isUnlinked) this.#closeStore(file);
      return this.#storesByFile.get(file) ?? (statSync(file, { throwIfNoEntry: false }) && this.#openStore(file));
    } catch (error) {
      throw toStorageError(error, file);
    }
  }

  #openStore(file: string): MemoryStore {
    const store = new MemoryStore(file);
    store.teamTarget = this.#teamTarget;
    this.#storesByFile.set(file, store);
    return store;
  }

  #closeStore(file: string): void {
    this.#storesByFile.get(file)?.close();
    this.#storesByFile.delete(file);
  }
}

/** Checks that the stores of `project` are intact and writable. Throws the same error that a normal call would. */
export function checkMemoryStores(project: Project): { file: string; entryCount: number } {
  const memory = new MemoryService(project);
  try {
    for (const store of memory.getStores()) {
      const checkResult = store.queryRow<{ quick_check: string }>('PRAGMA quick_check(1)')?.quick_check ?? '';
      if (checkResult !== 'ok') throw createCorruptStoreError(store.file, checkResult.replaceAll('\n', ' '));
      // A write that changes nothing still fails on a locked or read-only store.
      store.runWriteTransaction(() => store.execute('DELETE FROM history WHERE FALSE'));
    }
    const entryCount = memory.listNamespaces().reduce((sum, namespace) => sum + namespace.entryCount, 0);
    return { file: memory.projectStoreFile, entryCount };
  } finally {
    memory.close();
  }
}
