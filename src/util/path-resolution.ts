// Path containment, symlink resolution and file name normalization.
import { realpathSync } from 'node:fs';
import path, { type PlatformPath } from 'node:path';
import { decodePath, encodePath, existsSync, lstatSync, readlinkSync, statSync } from './byte-paths.ts';
import { getErrorCode } from './errors.ts';
import { expandTilde } from './paths.ts';

const MAX_SYMLINK_DEPTH = 40;
/** Matches a POSIX path that is relative, or has an empty, `.` or `..` segment. */
const NON_CANONICAL_PATH = /^(?!\/)|\/\.{0,2}(\/|$)/;

export const isDirectory = (file: string): boolean => existsSync(file) && statSync(file).isDirectory();

/** Never throws, even for text that is not a valid path. */
export function isRegularFile(file: string): boolean {
  try {
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Any file system call on a UNC path makes Windows authenticate to its server, so this check precedes them. */
export const isUncPath = (file: string): boolean => file.startsWith('\\\\');

/** Returns the distinct `directories` that are not inside another of them. */
export const listOutermostDirectories = (directories: string[]): string[] =>
  [...new Set(directories)].filter(
    (directory) => !directories.some((other) => other !== directory && isPathInside(other, directory)),
  );

/** Returns true if `file` equals `directory` or is a descendant of it. Case-insensitive on Windows. */
export function isPathInside(directory: string, file: string, platformPath: PlatformPath = path): boolean {
  // `relative` is slow, and each command compares thousands of pairs.
  if (platformPath.sep === '/' && !NON_CANONICAL_PATH.test(directory) && !NON_CANONICAL_PATH.test(file)) {
    return file === directory || file.startsWith(`${directory}/`);
  }
  const relative = platformPath.relative(directory, file);
  return relative !== '..' && !relative.startsWith(`..${platformPath.sep}`) && !platformPath.isAbsolute(relative);
}

/** Resolves `inputPath` against `baseDirectory`. Accepts a leading `~` and, on Windows, Git Bash's `/c/…` form. */
export function toAbsolutePath(baseDirectory: string, inputPath: string, platformPath: PlatformPath = path): string {
  const expanded = expandTilde(inputPath);
  const nativePath = platformPath.sep === '\\' ? expanded.replace(/^\/([a-z])(\/|$)/i, '$1:/') : expanded;
  return platformPath.resolve(baseDirectory, nativePath);
}

/** Like `realpath`, but also resolves dangling symlinks and paths whose last segments do not exist. */
export function resolveSymlinks(file: string, remainingDepth = MAX_SYMLINK_DEPTH): string {
  try {
    return file.isWellFormed()
      ? realpathSync.native(file)
      : decodePath(realpathSync.native(encodePath(file), 'buffer'));
  } catch (error) {
    if (getErrorCode(error) === 'ELOOP' || remainingDepth === 0) throw new Error(`${file} is a symlink loop.`);
    if (file === path.dirname(file)) return file;
    const directory = resolveSymlinks(path.dirname(file), remainingDepth);
    const entryPath = path.join(directory, path.basename(file));
    const isDanglingSymlink =
      getErrorCode(error) === 'ENOENT' && lstatSync(entryPath, { throwIfNoEntry: false })?.isSymbolicLink();
    if (!isDanglingSymlink) return entryPath;
    return resolveSymlinks(path.resolve(directory, readlinkSync(entryPath)), remainingDepth - 1);
  }
}

/** Leaves the last segment unresolved, because deleting or renaming a symlink does not affect its target. */
export const resolveParentSymlinks = (file: string): string =>
  path.join(resolveSymlinks(path.dirname(file)), path.basename(file));

export const toPosixPath = (file: string): string => file.replaceAll(path.sep, '/');

/**
 * Maps the aliases of a file name to one spelling. Windows opens `.git.`, `.git::$INDEX_ALLOCATION` and `GIT~1` as
 * `.git`, and most file systems are case-insensitive.
 */
export const normalizeFileName = (name: string): string =>
  name
    .toLowerCase()
    .replace(/::\$\w+$|(?<![. ])[. ]+$/, '')
    .replace(/^git~\d$/, '.git');
