// Writes to the user's files that lose no content when the disk is full.
import { closeSync, fstatSync, ftruncateSync, writeSync } from 'node:fs';
import path from 'node:path';
import { mkdirSync, openSync, unlinkSync } from './byte-paths.ts';

function writeRange(descriptor: number, bytes: Uint8Array, start: number, end: number): void {
  for (let offset = start; offset < end; ) offset += writeSync(descriptor, bytes, offset, end - offset, offset);
}

/**
 * Overwrites `file` in place, which preserves its mode, owner and hard links. The file is extended before any existing
 * byte is replaced, so a full disk leaves it unchanged.
 */
export function overwriteFileInPlace(file: string, bytes: Uint8Array): void {
  const descriptor = openSync(file, 'r+');
  try {
    const { size } = fstatSync(descriptor);
    try {
      writeRange(descriptor, bytes, size, bytes.length);
    } catch (error) {
      ftruncateSync(descriptor, size);
      throw error;
    }
    writeRange(descriptor, bytes, 0, Math.min(size, bytes.length));
    ftruncateSync(descriptor, bytes.length);
  } finally {
    closeSync(descriptor);
  }
}

/** Creates `file` and its parent directories. Throws if it exists, and removes a partially written file. */
export function createFileExclusive(file: string, bytes: Uint8Array, mode = 0o666): void {
  mkdirSync(path.dirname(file), { recursive: true });
  const descriptor = openSync(file, 'wx', mode);
  try {
    writeRange(descriptor, bytes, 0, bytes.length);
  } catch (error) {
    unlinkSync(file);
    throw error;
  } finally {
    closeSync(descriptor);
  }
}
