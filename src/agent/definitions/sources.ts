// Locates the directories that hold definitions and instructions, and reads their files as untrusted input.
import { readdirSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { findProject, walkUpDirectories } from '../../config/project.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { readTextIfExists } from '../../util/files.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import { isSecretFile } from '../../util/secret-files.ts';

const MAX_FILE_BYTES = 1_000_000;

/** A directory that may contain `.claude`, instruction files or MCP configuration. */
export interface DefinitionSource {
  directory: string;
  /** The root of the checkout that contains `directory`. Undefined for the user's home directory, which is trusted. */
  checkout?: string;
}

export const getUserSource = (): DefinitionSource => ({ directory: homedir() });

/** Returns each root and its ancestors within its checkout, outermost first. */
export function getProjectSources(roots: string[]): DefinitionSource[] {
  const sources = roots.flatMap((root) => {
    const { checkout } = findProject(root);
    return [...walkUpDirectories(realpathSync.native(root))]
      .filter((directory) => isPathInside(checkout, directory))
      .reverse()
      .map((directory) => ({ directory, checkout }));
  });
  return [...new Map(sources.map((source) => [source.directory, source])).values()];
}

/** Returns relative paths with forward slashes, at most `maxDepth` directories deep. Unlike a glob, it follows symlinks. */
export function listMarkdownFiles(directory: string, maxDepth: number, visited = new Set<string>()): string[] {
  try {
    const realPath = realpathSync.native(directory);
    if (maxDepth < 0 || visited.has(realPath)) return [];
    visited.add(realPath);
    const listSubdirectory = (name: string): string[] =>
      listMarkdownFiles(path.join(directory, name), maxDepth - 1, visited).map((file) => `${name}/${file}`);
    return readdirSync(directory)
      .filter((name) => !name.startsWith('.'))
      .sort()
      .flatMap((name) => (/\.md$/i.test(name) ? name : listSubdirectory(name)));
  } catch {
    // The path is missing or is not a directory.
    return [];
  }
}

export const createInvalidFileError = (file: string, lineNumber: number, message: string): RoundhouseError =>
  new RoundhouseError('invalid_file', `${file}:${lineNumber}: ${message}`);

/**
 * Returns the text with LF line endings, or undefined if `file` is not a regular file. The text is sent to a model, so
 * this throws if `file` resolves to a secret file or to a path outside the source's checkout.
 */
export function readSourceFile(file: string, { checkout }: DefinitionSource): string | undefined {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) return undefined;
  const createError = (message: string): Error => createInvalidFileError(file, 1, message);
  const realPath = realpathSync.native(file);
  if (isSecretFile(realPath)) throw createError('it is, or links to, a secret file, so it was not read.');
  if (checkout && !isPathInside(checkout, realPath)) {
    throw createError('it resolves to a path outside the project, so it was not read.');
  }
  if (stats.size > MAX_FILE_BYTES) throw createError('it is larger than 1 MB, so it was not read.');
  const text = readTextIfExists(file);
  if (text?.includes('\0')) throw createError('it is not UTF-8 text. Save it as UTF-8.');
  return text?.replaceAll(/\r\n?/g, '\n');
}
