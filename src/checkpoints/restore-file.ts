// Writes one restored version of a file to disk.

import path from 'node:path';
import { chmodSync, lstatSync, mkdirSync, rmdirSync, symlinkSync, unlinkSync } from '../util/byte-paths.ts';
import { createFileExclusive, overwriteFileInPlace } from '../util/file-writes.ts';
import { isPathInside, resolveSymlinks } from '../util/path-resolution.ts';
import { isSecretFile } from '../util/secret-files.ts';
import { EXECUTABLE_MODE, type FileContent, SYMLINK_MODE } from './blobs.ts';

/** A path below a symlink names another file than the one that was recorded. */
export const isBelowSymlink = (file: string): boolean => resolveSymlinks(path.dirname(file)) !== path.dirname(file);

/** Deletes `file` if `content` is undefined. The message of a thrown error is the reason shown to the user. */
export function restoreFile(root: string, file: string, content: FileContent | undefined, isPrivate: boolean): void {
  if (isBelowSymlink(file)) throw new Error('Its directory is now a symlink.');
  const stats = lstatSync(file, { throwIfNoEntry: false });
  if (!content) {
    unlinkSync(file);
    removeEmptyDirectories(root, path.dirname(file));
  } else if (stats?.isFile() && content.mode !== SYMLINK_MODE) overwriteFile(file, content, stats.mode);
  else {
    if (stats?.isDirectory()) removeEmptyDirectory(file);
    else if (stats?.isFile() || stats?.isSymbolicLink()) unlinkSync(file);
    createFile(file, content, isPrivate || isSecretFile(file));
  }
}

/** Keeps the file's permission bits, except for those that say whether it is executable. */
function overwriteFile(file: string, { mode, bytes }: FileContent, currentMode: number): void {
  const isExecutable = mode === EXECUTABLE_MODE;
  const isWritable = Boolean(currentMode & 0o200);
  if (!isWritable) chmodSync(file, currentMode | 0o200);
  overwriteFileInPlace(file, bytes);
  if (isExecutable !== Boolean(currentMode & 0o100)) {
    chmodSync(file, isExecutable ? currentMode | ((currentMode & 0o444) >> 2) : currentMode & ~0o111);
  } else if (!isWritable) chmodSync(file, currentMode);
}

function createFile(file: string, { mode, bytes }: FileContent, isPrivate: boolean): void {
  if (mode === SYMLINK_MODE) {
    mkdirSync(path.dirname(file), { recursive: true });
    symlinkSync(bytes, file);
  } else createFileExclusive(file, bytes, (mode === EXECUTABLE_MODE ? 0o777 : 0o666) & (isPrivate ? 0o700 : 0o777));
}

function removeEmptyDirectory(directory: string): void {
  try {
    rmdirSync(directory);
  } catch {
    throw new Error('Its path is now a directory.');
  }
}

/** Removes `directory` and its ancestors below `root`, as far as they are empty. */
export function removeEmptyDirectories(root: string, directory: string): void {
  if (!isPathInside(root, directory)) return;
  try {
    for (let current = directory; current !== root; current = path.dirname(current)) rmdirSync(current);
  } catch {
    // The directory is not empty.
  }
}

/** Creates a directory that was empty. It does nothing if the path is now occupied or below a symlink. */
export function restoreEmptyDirectory(directory: string): void {
  try {
    if (!isBelowSymlink(directory)) mkdirSync(directory, { recursive: true });
  } catch {
    // A file has the path of the directory or of an ancestor.
  }
}
