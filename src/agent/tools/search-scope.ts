// Shared by Grep and Glob: turns `path` and a glob into ripgrep invocations, and formats their results.

import { statSync } from 'node:fs';
import path from 'node:path';
import { isPathInside, listOutermostDirectories, toPosixPath } from '../../util/path-resolution.ts';
import { isSecretFile } from '../../util/secret-files.ts';
import { formatFileList } from '../../util/text.ts';
import { isSettingsFileWithCredentials, type ResolvedPath } from '../permissions/path-classifier.ts';
import { createMissingFileError } from './text-file.ts';
import type { ToolContext, ToolInvocation } from './tool-definition.ts';

export const MAX_RESULT_ROWS = 200;
const MAX_LISTED_ERRORS = 3;

/** One ripgrep invocation. The methods take a path as ripgrep prints it. */
export interface SearchScope {
  cwd: string;
  /** Options, followed by the path to search. */
  args: string[];
  isSingleFile: boolean;
  hasDenyRules: boolean;
  isDenied(file: string): boolean;
  /** False also for a file that a deny rule covers. */
  matchesGlob(file: string): boolean;
  isSecret(file: string): boolean;
  /** Whether `file` is the data directory or a credential path. */
  isHidden(file: string): boolean;
  getDisplayPath(file: string): string;
}

/** Requests read access to `searchPath`, or by default to every root, and then passes the scopes to `search`. */
export function prepareSearch(
  context: ToolContext,
  { searchPath, glob }: { searchPath?: string; glob: string },
  search: (scopes: SearchScope[], signal: AbortSignal) => Promise<string>,
): ToolInvocation {
  const { paths } = context;
  const pattern = mergeGlobList(toPosixPath(glob));
  // Literal leading directories become part of the search path, which also reaches into ignored directories.
  const literalPrefix = /^(?!!)[^*?[{(]*\//.exec(pattern)?.[0] ?? '';
  const targets = getStartPaths(paths.roots, searchPath, pattern)
    .map((startPath) => paths.resolvePath(startPath))
    .map((start) => (literalPrefix ? paths.resolvePath(literalPrefix, start.absolutePath) : start));
  return {
    permissionRequests: targets.map((file) => ({ type: 'read-file', file })),
    async run({ signal }) {
      const scopes = await Promise.all(targets.map((target) => createScope(context, target, pattern, literalPrefix)));
      return search(
        scopes.filter((scope) => scope !== undefined),
        signal,
      );
    },
  };
}

export function formatSearchResult(result: {
  rows: string[];
  /** Replaces `rows` if there are none. */
  emptyMessage: string;
  truncationNote?: string;
  stderr: string;
}): string {
  const { rows, emptyMessage, truncationNote, stderr } = result;
  // Ripgrep prefixes an error in one file with its path. Any other error means that the call is invalid.
  if (rows.length === 0 && stderr && !/^rg: \.[\\/]/.test(stderr)) throw new Error(stderr);
  return [
    ...(rows.length > 0 ? rows : [`${emptyMessage} Ignored files are skipped unless path names their directory.`]),
    ...(truncationNote ? [`[Truncated: ${truncationNote}]`] : []),
    ...(stderr ? [`[Not searched: ${formatFileList(stderr.split('\n'), MAX_LISTED_ERRORS)}]`] : []),
  ].join('\n');
}

function getStartPaths(roots: string[], searchPath: string | undefined, pattern: string): string[] {
  if (searchPath) return [searchPath];
  if (path.isAbsolute(pattern) || /^(~|\.\.)\//.test(pattern)) return ['.'];
  return listOutermostDirectories(roots);
}

/** Models list several patterns as `*.ts,*.js` or `*.ts *.js`. Returns them as one brace pattern. */
function mergeGlobList(glob: string): string {
  const patterns = glob.trim().split(/[\s,]+/);
  const isList = patterns.length > 1 && patterns.every((pattern) => /^[^!{}]*\*[^{}]*$/.test(pattern));
  return isList ? `{${patterns.map((pattern) => (pattern.includes('/') ? pattern : `**/${pattern}`))}}` : glob;
}

/** Returns undefined if the directory that `literalPrefix` names does not exist. */
async function createScope(
  { paths, project }: ToolContext,
  target: ResolvedPath,
  glob: string,
  literalPrefix: string,
): Promise<SearchScope | undefined> {
  const { realPath, displayPath } = target;
  const stats = statSync(realPath, { throwIfNoEntry: false });
  if (!stats && literalPrefix) return undefined;
  if (!stats) throw createMissingFileError(target);
  if (stats.isFile()) return createSingleFileScope(target);
  if (!stats.isDirectory()) throw new Error(`${displayPath} is neither a regular file nor a directory.`);
  const relativeGlob = glob.slice(literalPrefix.length);
  const matchesAnyDepth = !glob.replace(/\/$/, '').includes('/');
  const matchesGlob = relativeGlob ? await createGlobMatcher(relativeGlob, matchesAnyDepth) : () => true;
  const hiddenFiles = paths.hiddenPaths
    .filter((hiddenPath) => isPathInside(realPath, hiddenPath))
    .map((hiddenPath) => toPosixPath(path.relative(realPath, hiddenPath)));
  const hiddenPathArgs = hiddenFiles.map(
    (relativePath) => `--glob=!/${relativePath.replaceAll(/[*?[\]{}\\]/g, '\\$&')}`,
  );
  const nonRepositoryArgs = project.isRepository ? [] : ['--no-require-git', '--glob=!node_modules/'];
  const displayPrefix = displayPath === '.' ? '' : `${toPosixPath(displayPath).replace(/\/$/, '')}/`;
  const stripDotSlash = (file: string): string => file.slice(2);
  const isDenied = (file: string): boolean =>
    paths.rules?.findPathRule('deny', 'read', {
      absolutePath: path.join(target.absolutePath, file),
      realPath: path.join(realPath, file),
    }) !== undefined;
  return {
    cwd: realPath,
    args: [...getFileNameFilterArgs(relativeGlob), '--glob=!.git', ...hiddenPathArgs, ...nonRepositoryArgs, '--', '.'],
    hasDenyRules: Boolean(paths.rules?.deniedPatterns.length),
    isDenied,
    isSingleFile: false,
    matchesGlob: (file) => matchesGlob(stripDotSlash(file)) && !isDenied(file),
    isHidden: (file) => hiddenFiles.includes(stripDotSlash(file)),
    isSecret: (file) =>
      isSecretFile(file) || (file.endsWith('.json') && isSettingsFileWithCredentials(path.join(realPath, file))),
    getDisplayPath: (file) => displayPrefix + stripDotSlash(file),
  };
}

function createSingleFileScope({ realPath, displayPath }: ResolvedPath): SearchScope {
  return {
    cwd: path.dirname(realPath),
    args: ['--', path.basename(realPath)],
    hasDenyRules: false,
    isDenied: () => false,
    isSingleFile: true,
    matchesGlob: () => true,
    isSecret: () => false,
    isHidden: () => false,
    getDisplayPath: () => displayPath,
  };
}

/** Uses a file type, which only narrows the search, because a positive `--glob` would override .gitignore. */
function getFileNameFilterArgs(glob: string): string[] {
  const namePattern = glob.slice(glob.lastIndexOf('/') + 1);
  const isSimple =
    /^[\w.*?-]+(\{[\w.,-]+\})?$/.test(namePattern) && !namePattern.includes('**') && !glob.startsWith('!');
  return isSimple ? [`--type-add=requested:${namePattern}`, '--type=requested'] : [];
}

async function createGlobMatcher(glob: string, matchesAnyDepth: boolean): Promise<(file: string) => boolean> {
  const { default: picomatch } = await import('picomatch');
  const isNegated = glob.startsWith('!') && !glob.startsWith('!(');
  const positiveGlob = (isNegated ? glob.slice(1) : glob).replace(/\/$/, '');
  // Excluding a directory excludes its files.
  const fullGlob = `${matchesAnyDepth ? '**/' : ''}${positiveGlob}${isNegated ? '{,/**}' : ''}`;
  // Brackets, as in `(shop)/[id]`, are literal as often as they are glob syntax, so both interpretations match.
  const variants = new Set([fullGlob, fullGlob.replaceAll(/[[\]()]/g, '\\$&')]);
  const expressions = [...variants].map((variant) => picomatch.makeRe(variant, { dot: true }));
  return (file) => expressions.some((expression) => expression.test(file)) !== isNegated;
}
