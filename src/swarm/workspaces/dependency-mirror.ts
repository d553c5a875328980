// Mirrors the user's ignored dependency directories, such as node_modules, into a worktree. Installed packages become
// symlinks to the user's copies, but anything that refers to the project's own code (a workspace link, an editable
// install) is redirected into the worktree.
import {
  chmodSync,
  constants,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { cp } from 'node:fs/promises';
import path from 'node:path';
import { parse } from 'jsonc-parser';
import { type GitOptions, readGitRecords } from '../../git/runner.ts';
import { LS_FILES_EXCLUDE_ARGS } from '../../git/snapshot.ts';
import { copyFileWithTimestamps, rmSync } from '../../util/file-operations.ts';
import { readTextIfExists } from '../../util/files.ts';
import { resolveSymlinks } from '../../util/path-resolution.ts';
import { getRelativePathInside, isUnderAnyDirectory } from '../../util/relative-paths.ts';
import { isSecretFile } from '../../util/secret-files.ts';

const DEPENDENCY_DIRECTORY_NAMES = new Set(['node_modules', 'vendor', 'bower_components', 'Pods']);
/** Directories that contain packages, launchers or `.pth` files. They are traversed instead of symlinked. */
const TRAVERSED_DIRECTORY_PATTERN = /^(@.+|\.?bin|Scripts|[Ll]ib|python\d.*|site-packages|composer)$/;
const CACHE_DIRECTORY_PATTERN = /^(\.cache|\.tmp|\.vite.*|__pycache__)$/;
const BUILD_DIRECTORY_PATTERN = /^(dist([.-]\w+)?|build|lib|out|es|esm|cjs|types|generated)$/;
const MAX_COPIED_FILE_BYTES = 4 << 20;
const TREE_COPY_OPTIONS = { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE };

/** `destination` is relative to the worktree, and so is `target` unless it is absolute. */
interface SymlinkEntry {
  kind: 'symlink';
  destination: string;
  target: string;
  /** True if `target` is the user's copy of `destination`, and false if the user's copy is a symlink too. */
  isInstalledPackage?: boolean;
}

type MirrorEntry =
  | SymlinkEntry
  | { kind: 'directory'; destination: string }
  | { kind: 'fileCopy' | 'treeCopy'; destination: string; source: string };

/** The entries to create in each worktree, computed once per task. */
export interface DependencyMirror {
  /** The user's checkout. */
  checkout: string;
  /** The mirrored directories, relative to `checkout`. */
  directories: string[];
  /** The project's own packages, to which a dependency directory links. Relative to `checkout`. */
  packageDirectories: string[];
  entries: MirrorEntry[];
  /** Copied after `entries`, over any that they overlap. */
  buildOutputs: BuildOutput[];
}

/** An ignored file or directory that a build wrote. `destination` is relative to the worktree. */
export interface BuildOutput {
  destination: string;
  source: string;
}

export async function listIgnoredPaths(options: GitOptions): Promise<string[]> {
  const args = ['ls-files', '-z', '--others', '--ignored', '--directory', ...LS_FILES_EXCLUDE_ARGS];
  return (await readGitRecords(args, options)).map((record) => record.replace(/\/$/, ''));
}

export async function planDependencyMirror(checkout: string): Promise<DependencyMirror> {
  const ignoredPaths = await listIgnoredPaths({ cwd: checkout });
  const directories: string[] = [];
  for (const ignoredPath of ignoredPaths) {
    if (isUnderAnyDirectory(directories, ignoredPath)) continue;
    if (isDependencyDirectory(path.join(checkout, ignoredPath))) directories.push(ignoredPath);
  }
  const entries = directories.flatMap((directory) => [...scanDependencyDirectory(checkout, directory)]);
  const workspaceLinks = entries
    .filter((entry) => entry.kind === 'symlink')
    .filter(({ target }) => !path.isAbsolute(target) && !isUnderAnyDirectory(directories, target));
  // Other packages load a workspace package from its build output. It is copied, because a worker may rebuild it.
  const packageDirectories = [...new Set(workspaceLinks.map(({ target }) => target))];
  const buildDirectories = findBuildDirectories(ignoredPaths, packageDirectories);
  const buildCopies = buildDirectories.map(
    (destination): MirrorEntry => ({ kind: 'treeCopy', destination, source: path.join(checkout, destination) }),
  );
  return {
    checkout,
    directories: [...directories, ...buildDirectories],
    packageDirectories,
    entries: [...replaceDependentsWithCopies(entries, workspaceLinks), ...buildCopies],
    buildOutputs: [],
  };
}

export async function createDependencyMirror(
  { checkout, directories, entries, buildOutputs }: DependencyMirror,
  worktreeDirectory: string,
): Promise<void> {
  // A directory is skipped if the worktree already has it, or lacks the package that contains it.
  const missingDirectories = directories.filter((directory) => {
    const destinationPath = path.join(worktreeDirectory, directory);
    return existsSync(path.dirname(destinationPath)) && !existsSync(destinationPath);
  });
  for (const entry of entries.filter(({ destination }) => isUnderAnyDirectory(missingDirectories, destination))) {
    const destinationPath = path.join(worktreeDirectory, entry.destination);
    if (entry.kind === 'directory') {
      mkdirSync(destinationPath);
    } else if (entry.kind === 'symlink') {
      createLink(path.resolve(worktreeDirectory, entry.target), destinationPath);
    } else if (entry.kind === 'fileCopy') {
      copyFileReplacingPath(entry.source, destinationPath, checkout, worktreeDirectory);
    } else {
      await cp(entry.source, destinationPath, TREE_COPY_OPTIONS);
    }
  }
  for (const { destination, source } of buildOutputs) {
    const destinationPath = path.join(worktreeDirectory, destination);
    if (resolveSymlinks(path.dirname(destinationPath)) !== path.dirname(destinationPath)) continue;
    // A directory that has only ignored files here may have tracked ones in this worktree, so only a copy is replaced.
    if (missingDirectories.includes(destination)) rmSync(destinationPath, { recursive: true, force: true });
    await cp(source, destinationPath, { ...TREE_COPY_OPTIONS, force: false });
  }
}

/** On Windows, a symlink needs a privilege and a junction can point only to a directory, so a file is copied. */
function createLink(target: string, linkPath: string): void {
  const isCopied = process.platform === 'win32' && statSync(target, { throwIfNoEntry: false })?.isFile();
  if (isCopied) copyFileWithTimestamps(target, linkPath);
  else symlinkSync(target, linkPath, 'junction');
}

/**
 * Replaces the worktree's symlinks to the user's installed packages with copies. Without a sandbox, nothing else keeps
 * a command from writing through them.
 */
export async function replaceLinksWithCopies({ entries }: DependencyMirror, worktreeDirectory: string): Promise<void> {
  for (const entry of entries) {
    if (entry.kind !== 'symlink' || !entry.isInstalledPackage) continue;
    const destinationPath = path.join(worktreeDirectory, entry.destination);
    if (!lstatSync(destinationPath, { throwIfNoEntry: false })?.isSymbolicLink()) continue;
    rmSync(destinationPath);
    if (existsSync(entry.target)) await cp(entry.target, destinationPath, TREE_COPY_OPTIONS);
  }
}

/**
 * Selects the build output among the `ignoredPaths` of `worktreeDirectory`: anything in a workspace package other than
 * dependencies, caches and secrets, and elsewhere a conventionally named directory beside a package.json.
 */
export function findBuildOutputs(
  worktreeDirectory: string,
  ignoredPaths: string[],
  packageDirectories: string[],
): { path: string; packageDirectory: string }[] {
  const packages = new Set(packageDirectories);
  const outputs = new Map<string, string>();
  // Git lists a directory that has only ignored content as well as that content.
  for (const ignoredPath of ignoredPaths) {
    const segments = ignoredPath.split('/');
    const ancestors = segments.slice(1).map((_, index) => segments.slice(0, index + 1).join('/'));
    const isExcluded =
      ancestors.some((ancestor) => outputs.has(ancestor)) ||
      segments.some((name) => CACHE_DIRECTORY_PATTERN.test(name) || DEPENDENCY_DIRECTORY_NAMES.has(name)) ||
      isSecretFile(ignoredPath) ||
      isDependencyDirectory(path.join(worktreeDirectory, ignoredPath));
    if (isExcluded) continue;
    const parent = path.posix.dirname(ignoredPath);
    const isConventional =
      BUILD_DIRECTORY_PATTERN.test(path.posix.basename(ignoredPath)) &&
      existsSync(path.join(worktreeDirectory, parent, 'package.json'));
    const packageDirectory = isConventional ? parent : ancestors.findLast((ancestor) => packages.has(ancestor));
    if (packageDirectory !== undefined) outputs.set(ignoredPath, packageDirectory);
  }
  return [...outputs].map(([outputPath, packageDirectory]) => ({ path: outputPath, packageDirectory }));
}

function isDependencyDirectory(directory: string): boolean {
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory()) return false;
  return DEPENDENCY_DIRECTORY_NAMES.has(path.basename(directory)) || existsSync(path.join(directory, 'pyvenv.cfg'));
}

function* scanDependencyDirectory(checkout: string, directory: string): Generator<MirrorEntry> {
  yield { kind: 'directory', destination: directory };
  const sourceDirectory = realpathSync(path.join(checkout, directory));
  for (const entry of readdirSync(sourceDirectory, { withFileTypes: true })) {
    if (CACHE_DIRECTORY_PATTERN.test(entry.name) || isSecretFile(entry.name)) continue;
    const destination = `${directory}/${entry.name}`;
    const source = path.join(sourceDirectory, entry.name);
    if (entry.isSymbolicLink()) {
      const target = relativizeLinkTarget(checkout, path.resolve(sourceDirectory, readlinkSync(source)));
      yield { kind: 'symlink', destination, target };
    } else if (entry.isDirectory() && TRAVERSED_DIRECTORY_PATTERN.test(entry.name)) {
      yield* scanDependencyDirectory(checkout, destination);
    } else if (entry.isFile() && statSync(source).size <= MAX_COPIED_FILE_BYTES) {
      yield { kind: 'fileCopy', destination, source };
    } else {
      yield { kind: 'symlink', destination, target: source, isInstalledPackage: true };
    }
  }
}

/** Makes `target` relative if it is in `checkout`, or resolves into it as the global symlink of `npm link` does. */
function relativizeLinkTarget(checkout: string, target: string): string {
  return (
    getRelativePathInside(checkout, target) ??
    (existsSync(target) ? getRelativePathInside(checkout, realpathSync.native(target)) : undefined) ??
    target
  );
}

function findBuildDirectories(ignoredPaths: string[], packageDirectories: string[]): string[] {
  const packages = new Set(packageDirectories);
  return ignoredPaths.filter(
    (ignoredPath) =>
      BUILD_DIRECTORY_PATTERN.test(path.posix.basename(ignoredPath)) && packages.has(path.posix.dirname(ignoredPath)),
  );
}

/**
 * Node resolves a symlinked package's imports from its real path, so it would load the user's workspace packages.
 * Every installed package that depends on a workspace package is therefore copied.
 */
function replaceDependentsWithCopies(entries: MirrorEntry[], workspaceLinks: SymlinkEntry[]): MirrorEntry[] {
  const installedLinks = entries
    .filter((entry) => entry.kind === 'symlink')
    .filter(({ target }) => path.isAbsolute(target));
  const dependents = findTransitiveDependents(workspaceLinks, installedLinks);
  return entries.map((entry) =>
    entry.kind === 'symlink' && dependents.has(entry)
      ? { kind: 'treeCopy', destination: entry.destination, source: entry.target }
      : entry,
  );
}

const getNpmPackageName = ({ destination }: SymlinkEntry): string | undefined =>
  /node_modules\/((?:@[^/]+\/)?[^/]+)$/.exec(destination)?.[1];

function readDependencyNames({ target }: SymlinkEntry): string[] {
  const manifest = Object(parse(readTextIfExists(path.join(target, 'package.json')) ?? ''));
  return Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies, ...manifest.optionalDependencies });
}

/** Returns the npm packages among `installedLinks` that depend, directly or transitively, on a workspace package. */
function findTransitiveDependents(workspaceLinks: SymlinkEntry[], installedLinks: SymlinkEntry[]): Set<SymlinkEntry> {
  const dependents = new Set<SymlinkEntry>();
  const packageNames = new Set(workspaceLinks.flatMap((link) => getNpmPackageName(link) ?? []));
  if (packageNames.size === 0) return dependents;
  const packages = installedLinks
    .filter(getNpmPackageName)
    .map((link) => ({ link, dependencyNames: readDependencyNames(link) }));
  // Iterating a Set also visits the names that the loop adds.
  for (const packageName of packageNames) {
    for (const { link } of packages.filter(({ dependencyNames }) => dependencyNames.includes(packageName))) {
      dependents.add(link);
      packageNames.add(getNpmPackageName(link) as string);
    }
  }
  return dependents;
}

/** Copies a file with its mode. In a text file, each occurrence of the path `oldPath` becomes `newPath`. */
function copyFileReplacingPath(source: string, destination: string, oldPath: string, newPath: string): void {
  const content = readFileSync(source);
  const oldPathPattern = new RegExp(`${oldPath.replaceAll(/\W/g, '\\$&')}(?![\\w.-])`, 'g');
  const needsReplacement = content.includes(oldPath) && !content.includes(0);
  writeFileSync(destination, needsReplacement ? content.toString().replaceAll(oldPathPattern, () => newPath) : content);
  chmodSync(destination, statSync(source).mode);
}
