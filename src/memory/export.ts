// Exports memory entries in the `roundhouse-memory` JSON format.

import { closeSync, fstatSync, fsyncSync, openSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { renameSync } from '../util/file-operations.ts';
import { flushToDisk, withTemporaryFile } from '../util/files.ts';
import type { MemoryEntry } from './entry.ts';
import { formatEmptyNamespaceMessage } from './format.ts';
import { toExportedEntryJson } from './json-output.ts';
import { iterateEntries, readScopes } from './queries.ts';
import type { MemoryService } from './service.ts';

export const EXPORT_FORMAT = 'roundhouse-memory';
export const EXPORT_VERSION = 1;

/** In characters. */
const CHUNK_LENGTH = 64 * 1024;

/** Yields the entries of `namespace`, or of all namespaces, in write order. */
function* iterateExportEntries(memory: MemoryService, namespace?: string): Generator<MemoryEntry> {
  for (const { store, idRange } of readScopes(memory.getStores(namespace), namespace)) {
    yield* iterateEntries(store, idRange);
  }
}

/** Yields one JSON document in chunks, with one entry per line. Returns the number of entries. */
export function* serializeExport(memory: MemoryService, namespace?: string): Generator<string, number> {
  let chunk = `{"format": "${EXPORT_FORMAT}", "version": ${EXPORT_VERSION}, "entries": [`;
  let entryCount = 0;
  for (const entry of iterateExportEntries(memory, namespace)) {
    chunk += `${entryCount++ > 0 ? ',' : ''}\n${JSON.stringify(toExportedEntryJson(entry))}`;
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = '';
  }
  // The namespace is probably misspelled, and an empty export could be mistaken for a backup.
  if (namespace !== undefined && entryCount === 0) {
    throw new RoundhouseError('not_found', formatEmptyNamespaceMessage(namespace));
  }
  yield `${chunk}\n]}\n`;
  return entryCount;
}

/** Returns the return value of `chunks`. */
function writeChunks(file: string, chunks: Generator<string, number>): number {
  const descriptor = openSync(file, 'w', 0o600);
  try {
    let next = chunks.next();
    for (; !next.done; next = chunks.next()) writeFileSync(descriptor, next.value);
    if (fstatSync(descriptor).isFile()) fsyncSync(descriptor);
    return next.value;
  } finally {
    chunks.return(0);
    closeSync(descriptor);
  }
}

/** A failed write leaves an existing file intact. A pipe or a device is written directly. */
function writeChunksAtomically(file: string, chunks: Generator<string, number>): number {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats && !stats.isFile()) return writeChunks(file, chunks);
  const targetFile = stats ? realpathSync(file) : file;
  let entryCount = 0;
  withTemporaryFile(targetFile, (temporaryFile) => {
    entryCount = writeChunks(temporaryFile, chunks);
    renameSync(temporaryFile, targetFile);
  });
  flushToDisk(path.dirname(targetFile));
  return entryCount;
}

/** Returns the number of exported entries. */
export function exportMemoryFile(memory: MemoryService, file: string, namespace?: string): number {
  try {
    return writeChunksAtomically(file, serializeExport(memory, namespace));
  } catch (error) {
    if (error instanceof RoundhouseError) throw error;
    // After the comma, Node's message names the temporary file.
    const [cause] = getErrorMessage(error).split(',');
    throw new RoundhouseError('export_failed', `${file} could not be written (${cause}). Nothing was exported.`);
  }
}
