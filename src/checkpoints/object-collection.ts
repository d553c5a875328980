// Lists the git objects of one checkpoint store with their sizes on disk, and deletes those that are no longer needed.
import { globSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { rmSync } from '../util/file-operations.ts';
import { CheckpointStore } from './store.ts';

/** A loose object, or a packfile with its index. */
export interface ObjectFile {
  /** Absolute. For a packfile, without the extension. */
  path: string;
  isPack: boolean;
  sizeByObjectId: Map<string, number>;
}

const PACK_CHECKSUM_BYTES = 20;

const getFileSize = (file: string): number => statSync(file, { throwIfNoEntry: false })?.size ?? 0;

/** Returns the total size of the objects of the store in `gitDirectory`. */
export const measureObjects = (gitDirectory: string): number =>
  globSync('objects/*/*', { cwd: gitDirectory }).reduce(
    (sum, name) => sum + getFileSize(path.join(gitDirectory, name)),
    0,
  );

export async function listObjectFiles(gitDirectory: string): Promise<ObjectFile[]> {
  const files = globSync('objects/??/*', { cwd: gitDirectory }).map((name): ObjectFile => {
    const file = path.join(gitDirectory, name);
    const objectId = path.basename(path.dirname(name)) + path.basename(name);
    return { path: file, isPack: false, sizeByObjectId: new Map([[objectId, getFileSize(file)]]) };
  });
  const store = CheckpointStore.load(gitDirectory);
  if (!store) return files;
  for (const name of globSync('objects/pack/pack-*.idx', { cwd: gitDirectory })) {
    files.push(await readPack(store, path.join(gitDirectory, name.replace(/\.idx$/, ''))));
  }
  return files;
}

async function readPack(store: CheckpointStore, packPath: string): Promise<ObjectFile> {
  const listing = await store.runGit(['show-index'], { input: readFileSync(`${packPath}.idx`) });
  const entries = [...listing.toString().matchAll(/^(\d+) (\w+)/gm)]
    .map(([, offset, objectId = '']) => ({ offset: Number(offset), objectId }))
    .sort((left, right) => left.offset - right.offset);
  const endOffset = getFileSize(`${packPath}.pack`) - PACK_CHECKSUM_BYTES;
  const sizes = entries.map(
    ({ offset, objectId }, index) => [objectId, (entries[index + 1]?.offset ?? endOffset) - offset] as const,
  );
  return { path: packPath, isPack: true, sizeByObjectId: new Map(sizes) };
}

/** Returns the ids of `treeIds` and of all that they contain. A tree that no longer exists is skipped. */
export async function listTreeObjects(store: CheckpointStore, treeIds: string[]): Promise<string[]> {
  const sizes = await store.readBlobSizes(treeIds);
  const existingIds = treeIds.filter((_, index) => sizes[index] !== undefined);
  if (existingIds.length === 0) return [];
  const args = ['rev-list', '--objects', '--no-object-names', '--missing=allow-any', '--stdin'];
  return (await store.runGit(args, { input: `${existingIds.join('\n')}\n` })).toString().split('\n');
}

/** A packfile is rewritten only once a third of it is unused, which bounds both the waste and the work. */
export async function deleteUnusedObjects(
  gitDirectory: string,
  files: ObjectFile[],
  usedIds: Set<string>,
): Promise<void> {
  for (const { path: file, isPack, sizeByObjectId } of files) {
    const keptIds = [...sizeByObjectId.keys()].filter((objectId) => usedIds.has(objectId));
    const sumSizes = (objectIds: string[]): number =>
      objectIds.reduce((sum, id) => sum + (sizeByObjectId.get(id) ?? 0), 0);
    if (keptIds.length > 0 && sumSizes(keptIds) * 3 > sumSizes([...sizeByObjectId.keys()]) * 2) continue;
    if (isPack) await CheckpointStore.load(gitDirectory)?.packObjects(keptIds);
    for (const extension of isPack ? ['.idx', '.pack', '.rev'] : ['']) rmSync(file + extension, { force: true });
  }
}
