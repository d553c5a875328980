// The path of a `Read(…)` or `Edit(…)` rule: a gitignore pattern, anchored at a directory by its prefix.
import { homedir } from 'node:os';
import path from 'node:path';
import type ignore from 'ignore';
import { resolveSymlinks, toAbsolutePath } from '../../util/path-resolution.ts';
import { getRelativePathInside } from '../../util/relative-paths.ts';

export interface PatternAnchors {
  /** The directory that `/path` starts at. */
  sourceDirectory: string;
  /** The directories that `path` and `./path` start at. */
  workingDirectories: string[];
}

const GLOB_CHARACTER = /[*?[\\]/;

/** On Windows a backslash is a separator, unless it escapes a bracket in a pattern that is written with slashes. */
function normalizeSeparators(specifier: string): string {
  if (path.sep === '/') return specifier;
  return specifier.replaceAll(specifier.includes('/') ? /\\(?![[\]])/g : /\\/g, '/');
}

export const isRelativePattern = (specifier: string): boolean =>
  !/^(\/|~(\/|$)|\.\.(\/|$)|[A-Za-z]:\/)/.test(normalizeSeparators(specifier));

/** Returns the gitignore form of a pattern. A directory's pattern matches the directory itself too. */
function toGitignorePattern(text: string, isAnchored: boolean): string {
  const pattern = text.replace(/^(\.\/+)+/, '').replace(/(?<!\/|\/\*\*)(\/+\*\*)*\/*$/, '');
  if (pattern === '' || pattern === '.') return '**';
  return isAnchored ? `/${pattern}` : pattern.replace(/^[#!]/, '\\$&');
}

/** Returns a regular expression for the longest word that every path matched by the gitignore `pattern` contains. */
function createRequiredWordRegExp(pattern: string): RegExp {
  // A word in brackets or after a backslash may not be literal.
  const words = pattern.replace(/[[\\].*/s, '').match(/\w+/g) ?? [];
  return new RegExp(words.sort((left, right) => right.length - left.length)[0] ?? '', 'i');
}

export class PathPattern {
  /** The gitignore pattern, relative to `directory`. */
  readonly pattern: string;
  readonly directory: string;
  readonly #matcher: ignore.Ignore;
  /** A search tests each file against each pattern, and this rejects most pairs at a fraction of the matcher's cost. */
  readonly #requiredWord: RegExp;

  constructor(directory: string, pattern: string, exceptions: string[] = []) {
    this.directory = directory;
    this.pattern = pattern;
    this.#requiredWord = createRequiredWordRegExp(pattern);
    const negations = exceptions.map((exception) => `!${toGitignorePattern(normalizeSeparators(exception), false)}`);
    // Loaded on first use, because most projects have no rule for a path.
    const createMatcher: typeof ignore = require('ignore');
    this.#matcher = createMatcher({ allowRelativePaths: true }).add([pattern, ...negations]);
  }

  /** The longest path without wildcards that the pattern starts with, and the segments after it. */
  get literalPrefix(): { file: string; remainingSegments: string[] } {
    const segments = this.pattern.split('/').filter(Boolean);
    const globIndex = segments.findIndex((segment) => GLOB_CHARACTER.test(segment));
    const literalCount = globIndex < 0 ? segments.length : globIndex;
    return {
      file: path.join(this.directory, ...segments.slice(0, literalCount)),
      remainingSegments: segments.slice(literalCount),
    };
  }

  /** Whether the pattern matches the absolute path `file` or one of its ancestors. */
  matches(file: string): boolean {
    if (!this.#requiredWord.test(file)) return false;
    const relativePath = getRelativePathInside(this.directory, file);
    if (relativePath === undefined) return false;
    return relativePath === '' ? this.pattern === '**' : this.#matcher.ignores(relativePath);
  }
}

/** Returns the directories that `specifier` is anchored at, and the text after its prefix. */
function splitAnchor(specifier: string, anchors: PatternAnchors): { directories: string[]; text: string } {
  const { sourceDirectory, workingDirectories } = anchors;
  const [, prefix = '', text = ''] =
    /^(\/\/[a-z]\/|\/\/|\/|~(?:\/|$)|(?:\.\.(?:\/|$))+|[a-z]:\/)?(.*)$/is.exec(specifier) ?? [];
  if (prefix === '/') return { directories: [sourceDirectory], text };
  if (prefix.startsWith('~')) return { directories: [homedir()], text };
  const anchor = prefix.replace(/^\//, '');
  // On Windows, `//` stands for the root of each drive that is in use.
  const baseDirectories = prefix === '//' ? [...workingDirectories, homedir()] : workingDirectories;
  return { directories: baseDirectories.map((directory) => toAbsolutePath(directory, anchor)), text };
}

/**
 * Returns the patterns that `specifier` stands for. If `isRestriction` is true, `dir/**` matches at any depth, and a
 * pattern that names a symlink also matches its target. `exceptions` are the later `!` patterns of the same list.
 */
export function createPathPatterns(
  specifier: string,
  anchors: PatternAnchors,
  { isRestriction, exceptions }: { isRestriction: boolean; exceptions: string[] },
): PathPattern[] {
  const { directories, text } = splitAnchor(normalizeSeparators(specifier), anchors);
  const isRelative = isRelativePattern(specifier);
  const pattern = toGitignorePattern(text, !isRelative || (!isRestriction && text.includes('/')));
  const patterns = [...new Set(directories.flatMap((directory) => [directory, resolveSymlinks(directory)]))].map(
    (directory) => new PathPattern(directory, pattern, isRelative ? exceptions : []),
  );
  if (!isRestriction) return patterns;
  const targetPatterns = patterns.flatMap(({ literalPrefix: { file, remainingSegments } }) => {
    const realPath = resolveSymlinks(file);
    return realPath === file ? [] : new PathPattern(realPath, toGitignorePattern(remainingSegments.join('/'), true));
  });
  return [...patterns, ...targetPatterns];
}
