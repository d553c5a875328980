// Replaces, adds and deletes a set of files atomically. New content is written in full to a transaction directory on the
// same mount, and then renamed into place. A manifest in that directory lets any process roll the renames back.
import { randomUUID } from 'node:crypto';
import { constants, readdirSync } from 'node:fs';
import path from 'node:path';
import {
  copyFileSync,
  existsSync,
  linkSync,
  listDirectoryEntries,
  lstatSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  rmdirSync,
  statSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from '../util/byte-paths.ts';
import { getErrorCode, RoundhouseError } from '../util/errors.ts';
import { renameSync, rmSync } from '../util/file-operations.ts';
import { flushToDisk, lstatIfExists, readTextIfExists } from '../util/files.ts';
import { resolveSymlinks } from '../util/path-resolution.ts';
import { mergeLines } from './merge-file.ts';

/** One file's change. Paths are absolute. */
export interface FileReplacement {
  target: string;
  /** The `getFileVersion` that `target` must still have. Undefined if it must not exist. */
  expectedVersion: string | undefined;
  /** The new content, inside the transaction directory. Undefined to delete `target`. */
  stagedFile: string | undefined;
}

interface ManifestEntry extends FileReplacement {
  stagedVersion: string | undefined;
  /** Receives the original file. */
  backupFile: string;
  /** A copy of `stagedFile`: the merge base if the user edits `target` between a crash and the rollback. */
  baseFile: string;
}

/** The format of `manifest.json`. Entries are in the order of application: deletions first. */
interface Manifest {
  root: string;
  entries: ManifestEntry[];
  createdDirectories: string[];
}

const getManifestPath = (directory: string): string => path.join(directory, 'manifest.json');
/** This file lists the staging directories on other mounts. */
const getStagingListPath = (directory: string): string => path.join(directory, 'staging-directories.json');

function readManifest(directory: string): Manifest | undefined {
  return JSON.parse(readTextIfExists(getManifestPath(directory)) ?? 'null') ?? undefined;
}

/** Returns a value that a write changes and a rename does not, or undefined for a directory or a missing file. */
export function getFileVersion(file: string): string | undefined {
  const stats = lstatIfExists(file);
  return stats && !stats.isDirectory() ? `${stats.size} ${stats.mtimeMs}` : undefined;
}

/** Lists the ancestors of `file` below `root`, innermost first. */
function listParentDirectories(root: string, file: string): string[] {
  const parent = path.dirname(file);
  return parent.length > root.length ? [parent, ...listParentDirectories(root, parent)] : [];
}

/** Removes each of `directories` that is empty, innermost first. */
function removeEmptyDirectories(directories: Iterable<string>): void {
  for (const directory of [...new Set(directories)].sort((left, right) => right.length - left.length)) {
    if (lstatIfExists(directory)?.isDirectory() && listDirectoryEntries(directory).length === 0) rmdirSync(directory);
  }
}

/**
 * Applies `replacements` under `root`. Whether it returns or throws, the caller then ends the transaction with
 * `commitFileTransaction` or `rollBackFileTransaction`, in this process or, after a crash, in another.
 */
export function applyFileTransaction(directory: string, root: string, replacements: FileReplacement[]): void {
  const stagingDirectories = createStagingDirectories(directory, root, replacements);
  const entries = replacements
    .toSorted((left, right) => Number(!right.stagedFile) - Number(!left.stagedFile))
    .map((replacement, index) => {
      const stagingDirectory = stagingDirectories.get(path.dirname(replacement.target));
      const pathPrefix = path.join(stagingDirectory ?? directory, String(index));
      return prepareEntry(
        stagingDirectory ? copyStagedFile(replacement, `${pathPrefix}.new`) : replacement,
        pathPrefix,
      );
    });
  const parentDirectories = [...new Set(entries.flatMap(({ target }) => listParentDirectories(root, target)))];
  const createdDirectories = parentDirectories.filter((parent) => !lstatIfExists(parent)?.isDirectory());
  writeJsonFile(getManifestPath(directory), { root, entries, createdDirectories });
  for (const stagingDirectory of new Set([directory, ...stagingDirectories.values()])) flushToDisk(stagingDirectory);
  for (const entry of entries) applyEntry(entry);
  for (const parent of [root, ...parentDirectories]) if (lstatIfExists(parent)?.isDirectory()) flushToDisk(parent);
}

/** Linux rejects a rename between two mounts, also of one file system, before it looks up the source. */
function isSameMount(firstDirectory: string, secondDirectory: string): boolean {
  if (statSync(firstDirectory).dev !== statSync(secondDirectory).dev) return false;
  const missingName = randomUUID();
  try {
    renameSync(path.join(firstDirectory, missingName), path.join(secondDirectory, missingName));
    return true;
  } catch (error) {
    return getErrorCode(error) !== 'EXDEV';
  }
}

/**
 * A file cannot be renamed to another mount, so each mount other than that of `directory` gets a staging directory at
 * its top. Returns the staging directory for each parent directory of a target that needs one.
 */
function createStagingDirectories(
  directory: string,
  root: string,
  replacements: FileReplacement[],
): Map<string, string> {
  const stagingDirectories = new Map<string, string>();
  for (const [parent, [replacement]] of Map.groupBy(replacements, ({ target }) => path.dirname(target))) {
    const [innermost = root, ...ancestors] = [...listParentDirectories(root, replacement?.target ?? root), root].filter(
      (ancestor) => lstatIfExists(ancestor)?.isDirectory(),
    );
    if (isSameMount(directory, innermost)) continue;
    const mountRoot = ancestors.findLast((ancestor) => isSameMount(ancestor, innermost)) ?? innermost;
    stagingDirectories.set(parent, path.join(mountRoot, `.${path.basename(directory).replace(/^\./, '')}-mount`));
  }
  const newDirectories = [...new Set(stagingDirectories.values())];
  if (newDirectories.length > 0) writeJsonFile(getStagingListPath(directory), newDirectories);
  for (const newDirectory of newDirectories) mkdirSync(newDirectory, { mode: 0o700 });
  return stagingDirectories;
}

function copyStagedFile(replacement: FileReplacement, destination: string): FileReplacement {
  const { stagedFile } = replacement;
  if (!stagedFile) return replacement;
  if (lstatSync(stagedFile).isSymbolicLink()) symlinkSync(readlinkSync(stagedFile, 'buffer'), destination);
  else copyFileSync(stagedFile, destination);
  return { ...replacement, stagedFile: destination };
}

function writeJsonFile(file: string, value: Manifest | string[]): void {
  writeFileSync(`${file}.tmp`, JSON.stringify(value), { flush: true });
  renameSync(`${file}.tmp`, file);
}

function prepareEntry(replacement: FileReplacement, pathPrefix: string): ManifestEntry {
  const { stagedFile, expectedVersion } = replacement;
  const baseFile = `${pathPrefix}.base`;
  if (stagedFile && lstatSync(stagedFile).isFile()) {
    flushToDisk(stagedFile);
    if (expectedVersion) copyFileSync(stagedFile, baseFile, constants.COPYFILE_FICLONE);
  }
  const stagedVersion = stagedFile && getFileVersion(stagedFile);
  return { ...replacement, stagedVersion, backupFile: `${pathPrefix}.backup`, baseFile };
}

function applyEntry({ target, expectedVersion, stagedFile, backupFile }: ManifestEntry): void {
  const parent = path.dirname(target);
  if (getFileVersion(target) !== expectedVersion || resolveSymlinks(parent) !== parent) {
    throw new RoundhouseError('file_changed', `${target} has changed, or is an ignored file or behind a symlink.`);
  }
  if (expectedVersion && !(stagedFile && tryLinkFile(target, backupFile))) renameSync(target, backupFile);
  if (!stagedFile) return;
  if (lstatIfExists(target)?.isDirectory()) {
    const descendants = readdirSync(target, { recursive: true, encoding: 'utf8' });
    removeEmptyDirectories([target, ...descendants.map((name) => path.join(target, name))]);
  }
  mkdirSync(parent, { recursive: true });
  renameSync(stagedFile, target);
}

/** With a hard link as its backup, `file` exists at every instant. Returns false if it cannot be linked. */
function tryLinkFile(file: string, linkPath: string): boolean {
  if (!lstatSync(file).isFile()) return false;
  try {
    linkSync(file, linkPath);
    return true;
  } catch {
    return false;
  }
}

/** Keeps the applied changes and deletes `directory`. Idempotent. */
export function commitFileTransaction(directory: string): void {
  const { root = '', entries = [] } = readManifest(directory) ?? {};
  const deletedFiles = entries.filter(({ stagedFile }) => !stagedFile).map(({ target }) => target);
  const emptiedDirectories = deletedFiles.flatMap((file) => listParentDirectories(root, file));
  removeEmptyDirectories(emptiedDirectories.filter((parent) => parent !== process.cwd()));
  removeTransactionDirectory(directory);
}

/**
 * Reverts the applied changes and deletes `directory`. Idempotent, and needs no free disk space. An edit made since is
 * kept: it is merged into the original content, and the files for which that fails are left as they are and returned.
 */
export async function rollBackFileTransaction(directory: string): Promise<string[]> {
  const { entries = [], createdDirectories = [] } = readManifest(directory) ?? {};
  const unrevertedFiles: string[] = [];
  for (const entry of entries.filter(({ stagedFile }) => stagedFile && !lstatIfExists(stagedFile))) {
    if (!(await revertWrite(entry))) unrevertedFiles.push(entry.target);
  }
  removeEmptyDirectories(createdDirectories);
  for (const { target, backupFile, stagedFile } of entries) {
    const wasMovedAway = lstatIfExists(backupFile) && (!stagedFile || lstatIfExists(stagedFile));
    if (!wasMovedAway || lstatIfExists(target)) continue;
    mkdirSync(path.dirname(target), { recursive: true });
    renameSync(backupFile, target);
  }
  removeTransactionDirectory(directory);
  return unrevertedFiles;
}

/** Decodes as `latin1`, which round-trips every byte. */
const readLines = (file: string): string[] => readFileSync(file, 'latin1').split('\n');

/** Reverts an entry whose staged file was renamed to its target. Returns false if a later edit prevents that. */
async function revertWrite(entry: ManifestEntry): Promise<boolean> {
  const { target, expectedVersion, stagedVersion, backupFile, baseFile } = entry;
  const currentVersion = getFileVersion(target);
  const isAlreadyReverted = expectedVersion ? !lstatIfExists(backupFile) : !currentVersion;
  if (isAlreadyReverted) return true;
  if (currentVersion === stagedVersion) {
    if (expectedVersion) renameSync(backupFile, target);
    else unlinkSync(target);
    return true;
  }
  if (!existsSync(baseFile) || !lstatIfExists(target)?.isFile() || !lstatSync(backupFile).isFile()) return false;
  const inputs = { current: readLines(target), base: readLines(baseFile), other: readLines(backupFile) };
  const mergedLines = !inputs.current.some((line) => line.includes('\0')) && (await mergeLines(inputs));
  if (!mergedLines) return false;
  const mergedFile = `${backupFile}.merged`;
  writeFileSync(mergedFile, mergedLines.join('\n'), {
    encoding: 'latin1',
    mode: lstatSync(backupFile).mode,
    flush: true,
  });
  renameSync(mergedFile, target);
  rmSync(backupFile);
  return true;
}

/** The manifest is removed first, because a rollback takes a missing staged file for an applied one. */
function removeTransactionDirectory(directory: string): void {
  rmSync(getManifestPath(directory), { force: true });
  const stagingDirectories: string[] = JSON.parse(readTextIfExists(getStagingListPath(directory)) ?? '[]');
  for (const entry of [...stagingDirectories, directory]) rmSync(entry, { recursive: true, force: true });
}
