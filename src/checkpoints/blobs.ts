// File contents in a checkpoint store. Single files are stored as loose git objects, without a git process.
import { createHash } from 'node:crypto';
import path from 'node:path';
import { deflateSync, inflateSync } from 'node:zlib';
import type { Project } from '../config/project.ts';
import { existsSync, lstatSync, readFileSync, readlinkSync } from '../util/byte-paths.ts';
import { isMissingFileError } from '../util/errors.ts';
import { readBytesIfExists, writePrivateFile } from '../util/files.ts';
import type { FileVersion } from './change-log-format.ts';
import { updatePrivateFiles } from './private-files.ts';
import { CheckpointStore, getStoreDirectory } from './store.ts';

export const REGULAR_MODE = '100644';
export const EXECUTABLE_MODE = '100755';
export const SYMLINK_MODE = '120000';
const MAX_BATCH_BYTES = 32 * 2 ** 20;

/** `bytes` is the target of a symlink. */
export interface FileContent {
  mode: string;
  bytes: Buffer;
}

export const isSameVersion = (left: FileVersion | undefined, right: FileVersion | undefined): boolean =>
  left?.blobId === right?.blobId && left?.mode === right?.mode;

/** Returns undefined if `file` is neither a regular file nor a symlink. */
export function readFileContent(file: string): FileContent | undefined {
  try {
    const stats = lstatSync(file);
    if (stats.isSymbolicLink()) return { mode: SYMLINK_MODE, bytes: readlinkSync(file, 'buffer') };
    if (!stats.isFile()) return undefined;
    return { mode: stats.mode & 0o100 ? EXECUTABLE_MODE : REGULAR_MODE, bytes: readFileSync(file) };
  } catch (error) {
    if (isMissingFileError(error)) return undefined;
    throw error;
  }
}

const createBlobHeader = (bytes: Buffer): Buffer => Buffer.from(`blob ${bytes.length}\0`);

export const computeVersion = ({ mode, bytes }: FileContent): FileVersion => ({
  mode,
  blobId: createHash('sha1').update(createBlobHeader(bytes)).update(bytes).digest('hex'),
});

const getLoosePath = (project: Project, root: string, blobId: string): string =>
  path.join(getStoreDirectory(project, root), 'objects', blobId.slice(0, 2), blobId.slice(2));

/** Adds `content` to the store of `root`. Call with the store lock held. */
export function storeContent(
  project: Project,
  root: string,
  content: FileContent | undefined,
): FileVersion | undefined {
  if (!content) return undefined;
  const version = computeVersion(content);
  const file = getLoosePath(project, root, version.blobId);
  if (!existsSync(file)) {
    writePrivateFile(file, deflateSync(Buffer.concat([createBlobHeader(content.bytes), content.bytes]), { level: 1 }));
  }
  return version;
}

/** Stores the current content of `file`, which is about to be replaced or deleted. */
export function storeFile(project: Project, root: string, file: string): FileVersion | undefined {
  updatePrivateFiles(getStoreDirectory(project, root), [file]);
  return storeContent(project, root, readFileContent(file));
}

/** Reads blobs from the stores of a project. Packed blobs are read in batches, in the order in which they are expected. */
export class BlobReader {
  readonly #project: Project;
  readonly #expected: { root: string; blobId: string }[];
  readonly #batches = new Map<string, Promise<Map<string, string[]>>>();
  #loadedBatch = new Map<string, Buffer | undefined>();

  constructor(project: Project, expected: { root: string; versions: (FileVersion | undefined)[] }[]) {
    this.#project = project;
    this.#expected = expected.flatMap(({ root, versions }) =>
      versions.flatMap((version) => (version ? { root, blobId: version.blobId } : [])),
    );
  }

  /** Returns undefined if `version` is undefined. Throws if the store does not have the blob. */
  async readContent(root: string, version: FileVersion | undefined): Promise<FileContent | undefined> {
    if (!version) return undefined;
    const bytes = this.#readLooseBlob(root, version.blobId) ?? (await this.#readPackedBlob(root, version.blobId));
    if (!bytes) throw new Error('Its earlier content is no longer in the checkpoint store.');
    return { mode: version.mode, bytes };
  }

  #readLooseBlob(root: string, blobId: string): Buffer | undefined {
    const compressed = readBytesIfExists(getLoosePath(this.#project, root, blobId));
    const object = compressed && inflateSync(compressed);
    return object?.subarray(object.indexOf(0) + 1);
  }

  async #readPackedBlob(root: string, blobId: string): Promise<Buffer | undefined> {
    if (!this.#loadedBatch.has(blobId)) {
      const store = await CheckpointStore.open(this.#project, root);
      if (!this.#batches.has(root)) this.#batches.set(root, this.#planBatches(store));
      const blobIds = (await this.#batches.get(root))?.get(blobId) ?? [blobId];
      const blobs = await store.readBlobs(blobIds);
      this.#loadedBatch = new Map(blobIds.map((id, index) => [id, blobs[index]]));
    }
    return this.#loadedBatch.get(blobId);
  }

  /** Maps each expected blob of `store` to its batch. */
  async #planBatches(store: CheckpointStore): Promise<Map<string, string[]>> {
    const blobIds = [...new Set(this.#expected.filter(({ root }) => root === store.root).map(({ blobId }) => blobId))];
    const sizes = await store.readBlobSizes(blobIds, { useUserObjects: true });
    const batchByBlobId = new Map<string, string[]>();
    let batch: string[] = [];
    let byteCount = 0;
    for (const [index, blobId] of blobIds.entries()) {
      if (byteCount > MAX_BATCH_BYTES) [batch, byteCount] = [[], 0];
      byteCount += sizes[index] ?? 0;
      batch.push(blobId);
      batchByBlobId.set(blobId, batch);
    }
    return batchByBlobId;
  }
}
