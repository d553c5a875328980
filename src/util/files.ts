// Reads of optional files, and atomic writes to the data directory.

import { randomUUID } from 'node:crypto';
import { closeSync, type Dirent, fsyncSync, readdirSync, type Stats } from 'node:fs';
import path from 'node:path';
import { lstatSync, openSync, readFileSync, statSync, writeFileSync } from './byte-paths.ts';
import { decodeTextLenient } from './encoding.ts';
import { getErrorCode, isMissingFileError } from './errors.ts';
import { renameSync, rmSync } from './file-operations.ts';
import { createPrivateDirectory } from './paths.ts';
import { toStorageError } from './storage-errors.ts';

const MAX_CONFIG_BYTES = 2 ** 20;

export function readBytesIfExists(file: string): Buffer | undefined {
  try {
    return readFileSync(file);
  } catch (error) {
    if (isMissingFileError(error)) return undefined;
    throw error;
  }
}

/** Decodes leniently: invalid UTF-8 becomes U+FFFD. */
export function readTextIfExists(file: string): string | undefined {
  const bytes = readBytesIfExists(file);
  return bytes && decodeTextLenient(bytes);
}

/** Calls `callback` with a unique path in the directory of `file`, then removes that path if it still exists. */
export function withTemporaryFile(file: string, callback: (temporaryFile: string) => void): void {
  const temporaryFile = `${file}.${randomUUID()}.tmp`;
  try {
    callback(temporaryFile);
  } finally {
    rmSync(temporaryFile, { force: true });
  }
}

/** Atomically replaces `file` with `content`, with mode 0600. With `flush`, the content is on disk first. */
export function writePrivateFile(file: string, content: string | Uint8Array, { flush = false } = {}): void {
  createPrivateDirectory(path.dirname(file));
  try {
    withTemporaryFile(file, (temporaryFile) => {
      writeFileSync(temporaryFile, content, { mode: 0o600, flush });
      renameSync(temporaryFile, file);
    });
  } catch (error) {
    throw toStorageError(error, file);
  }
}

/** Writes the content of a file, or the entries of a directory, to disk. */
export function flushToDisk(file: string): void {
  // Windows can flush only a descriptor that is open for writing, and so no directory.
  const isWindows = process.platform === 'win32';
  if (isWindows && statSync(file).isDirectory()) return;
  const descriptor = openSync(file, isWindows ? 'r+' : 'r');
  try {
    fsyncSync(descriptor);
  } catch (error) {
    // Some network file systems cannot flush a directory.
    if (getErrorCode(error) !== 'EINVAL' && getErrorCode(error) !== 'ENOTSUP') throw error;
  } finally {
    closeSync(descriptor);
  }
}

/** Returns undefined if `file` does not exist, also because one of its parents is a file. */
export function lstatIfExists(file: string): Stats | undefined {
  try {
    return lstatSync(file, { throwIfNoEntry: false });
  } catch (error) {
    if (getErrorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

/** Returns no entries unless `directory` is a readable directory. */
export function readDirectoryEntries(directory: string): Dirent[] {
  try {
    // Throwing for a missing directory or a file takes longer than this check.
    const isDirectory = statSync(directory, { throwIfNoEntry: false })?.isDirectory();
    return isDirectory ? readdirSync(directory, { withFileTypes: true }) : [];
  } catch {
    return [];
  }
}

/** Returns the empty string unless `file` is a small, readable regular file. Reading a FIFO would block. */
export function readConfigFile(file: string): string {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    return stats?.isFile() && stats.size <= MAX_CONFIG_BYTES ? readFileSync(file, 'utf8') : '';
  } catch {
    return '';
  }
}
