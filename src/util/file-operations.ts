// Replacements for functions of `node:fs` that fail on Windows. There, the `rmSync` and `cpSync` of several Node
// releases skip a path that has non-ASCII characters, or crash on it.
import { utimesSync } from 'node:fs';
import path from 'node:path';
import * as fs from './byte-paths.ts';
import { getErrorCode, isMissingFileError } from './errors.ts';

const SHARING_VIOLATION_CODES = ['EPERM', 'EACCES', 'EBUSY', 'ENOTEMPTY'];
const RETRY_DELAYS_MS = process.platform === 'win32' ? [10, 20, 50, 100, 200, 400] : [];

/** Windows denies a rename or a deletion while another process, such as a virus scanner, has the file open. */
function retryOnSharingViolation(operation: () => void): void {
  for (const delayMs of RETRY_DELAYS_MS) {
    try {
      operation();
      return;
    } catch (error) {
      if (!SHARING_VIOLATION_CODES.includes(getErrorCode(error) ?? '')) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, delayMs);
    }
  }
  operation();
}

export const renameSync = (source: string, destination: string): void =>
  retryOnSharingViolation(() => fs.renameSync(source, destination));

/** Never follows a symlink or a junction. With `force`, a missing `file` is not an error. */
export function rmSync(file: string, { recursive = false, force = false } = {}): void {
  try {
    if (recursive && fs.lstatSync(file).isDirectory()) {
      for (const { name } of fs.listDirectoryEntries(file)) rmSync(path.join(file, name), { recursive, force: true });
      retryOnSharingViolation(() => fs.rmdirSync(file));
    } else {
      retryOnSharingViolation(() => fs.unlinkSync(file));
    }
  } catch (error) {
    if (!force || !isMissingFileError(error)) throw error;
  }
}

/** Creates the parent directories of `destination`. The copy's modification time is never later than the source's. */
export function copyFileWithTimestamps(source: string, destination: string): void {
  const { atimeMs, mtimeMs } = fs.statSync(source);
  fs.mkdirSync(path.dirname(destination), { recursive: true });
  fs.copyFileSync(source, destination);
  utimesSync(destination, new Date(atimeMs), new Date(mtimeMs));
}
