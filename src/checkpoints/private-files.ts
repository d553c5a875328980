// A git tree does not record who may read a file, so each store lists the files that were not world-readable when
// they were last stored. A deleted one is then not restored for everyone to read.

import path from 'node:path';
import { lstatSync } from '../util/byte-paths.ts';
import { readTextIfExists, writePrivateFile } from '../util/files.ts';

/** The format of `private-files.json`. Paths are absolute. */
interface PrivateFilesJson {
  version: 1;
  files: string[];
}

const getListPath = (gitDirectory: string): string => path.join(gitDirectory, 'private-files.json');

export function readPrivateFiles(gitDirectory: string): Set<string> {
  const stored: PrivateFilesJson | null = JSON.parse(readTextIfExists(getListPath(gitDirectory)) ?? 'null');
  return new Set(stored?.files);
}

/** Updates the list with the current permissions of `files`. A file that no longer exists keeps its entry. */
export function updatePrivateFiles(gitDirectory: string, files: string[]): void {
  if (files.length === 0) return;
  const privateFiles = readPrivateFiles(gitDirectory);
  let hasChanged = false;
  for (const file of files) {
    const isPrivate = checkIsPrivate(file);
    if (isPrivate === undefined || isPrivate === privateFiles.has(file)) continue;
    if (isPrivate) privateFiles.add(file);
    else privateFiles.delete(file);
    hasChanged = true;
  }
  const json: PrivateFilesJson = { version: 1, files: [...privateFiles] };
  if (hasChanged) writePrivateFile(getListPath(gitDirectory), JSON.stringify(json));
}

/** Returns undefined if `file` does not exist. */
function checkIsPrivate(file: string): boolean | undefined {
  try {
    return (lstatSync(file).mode & 0o004) === 0;
  } catch {
    return undefined;
  }
}
