// The Symbols tool: definitions, references and symbols from the editor's language providers.
import path from 'node:path';
import * as z from 'zod/mini';
import { runRipgrep } from '../../util/ripgrep.ts';
import { truncateLine } from '../../util/text.ts';
import type { SourceLocation, SymbolProvider, SymbolQuery } from '../host.ts';
import type { ResolvedPath } from '../permissions/path-classifier.ts';
import { MAX_RESULT_ROWS } from './search-scope.ts';
import { createMissingFileError, loadTextFile } from './text-file.ts';
import {
  defineTool,
  nonBlankString,
  optionalNumber,
  type ToolContext,
  type ToolDefinition,
} from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const MAX_ROW_TEXT_CHARACTERS = 200;
const MAX_LANGUAGE_COUNT = 3;
const EMPTY_RESULT =
  "No results. The file's language may have no extension in this editor, or it is still loading: use Grep.";

const inputSchema = z.object({
  operation: z.enum(['definition', 'references', 'symbols']),
  name: z.optional(nonBlankString),
  file_path: z.optional(nonBlankString),
  line: optionalNumber,
});

export const createSymbolsTool = (provider: SymbolProvider): ToolDefinition =>
  defineTool(BUILT_IN_TOOLS.symbols, {
    description:
      'Find definitions, references and symbols with the language server. definition, references: of name as it appears in file_path (on line, if it is ambiguous). symbols: the outline of file_path, or without one, the workspace symbols that match name.',
    schema: inputSchema,
    prepare(input, context) {
      const query = createQuery(input, context);
      // Like a search, every query but an outline returns text from any file of the workspace.
      const searchedRoots = query.type === 'outline' ? [] : context.paths.roots;
      return {
        permissionRequests: searchedRoots.map((root) => ({ type: 'read-file', file: context.resolvePath(root) })),
        async run({ signal }) {
          if (query.type === 'search') query.paths = await findFilesByLanguage(query.name, context, signal);
          return formatLocations(await provider(query, signal), query, context);
        },
      };
    },
  });

function createQuery(
  { operation, name, file_path, line }: z.output<typeof inputSchema>,
  context: ToolContext,
): SymbolQuery {
  if (file_path === undefined) {
    if (operation === 'symbols' && name) return { type: 'search', name, paths: [] };
    throw new Error(`${operation} needs file_path${operation === 'symbols' ? ' or name' : ', a file that uses name'}.`);
  }
  const file = context.resolvePath(file_path);
  const lines = readLines(file, context);
  if (operation === 'symbols') return { type: 'outline', path: file.realPath };
  if (!name) throw new Error(`${operation} needs name, the identifier to look up in ${file.displayPath}.`);
  const positions = findIdentifier(lines, name, line);
  if (positions.length === 0) throw new Error(`${file.displayPath} does not contain the identifier ${name}.`);
  return { type: operation, path: file.realPath, positions };
}

/** Returns readable files that contain `name`, one for each of the most frequent file extensions. */
async function findFilesByLanguage(name: string, { paths }: ToolContext, signal: AbortSignal): Promise<string[]> {
  const files: string[] = [];
  const onRecord = (file: string): boolean => {
    if (!paths.getReadRisk(paths.resolvePath(file))) files.push(path.normalize(file));
    return files.length < MAX_RESULT_ROWS;
  };
  const args = ['--files-with-matches', '--null', '--no-hidden', '--ignore-case', '--fixed-strings', '--', name];
  await runRipgrep({ args: [...args, ...paths.roots], cwd: paths.roots[0], signal, separator: '\0', onRecord });
  return [...Map.groupBy(files, (file) => path.extname(file)).values()]
    .sort((a, b) => b.length - a.length)
    .slice(0, MAX_LANGUAGE_COUNT)
    .flatMap((group) => group.slice(0, 1));
}

function readLines(file: ResolvedPath, { editor }: ToolContext): string[] {
  const textFile = loadTextFile(file, editor);
  if (!textFile) throw createMissingFileError(file);
  return textFile.text.replace(/^\uFEFF/, '').split(/\r\n|\r|\n/);
}

/** Returns the whole-word occurrences of `name`, nearest to `line` first. Of `a.b`, the position is that of `b`. */
function findIdentifier(lines: string[], name: string, line = 1): { line: number; column: number }[] {
  const identifier = name.match(/[\p{L}\p{N}_$]+/gu)?.at(-1);
  if (!identifier) return [];
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}_$])${identifier.replaceAll('$', '\\$')}(?![\\p{L}\\p{N}_$])`, 'gu');
  return lines
    .flatMap((text, lineIndex) =>
      Array.from(text.matchAll(pattern), ({ index }) => ({ line: lineIndex + 1, column: index + 1 })),
    )
    .sort((a, b) => Math.abs(a.line - line) - Math.abs(b.line - line));
}

/**
 * A language server knows files that the agent may not read. Secret files are omitted, and of a file outside the
 * workspace only the path and line are given, so that its text needs a Read call and that call's approval.
 */
function formatLocations(locations: SourceLocation[], query: SymbolQuery, context: ToolContext): string {
  const linesByPath = new Map<string, string[]>();
  function getSourceLine(file: ResolvedPath, line: number): string {
    try {
      if (!linesByPath.has(file.realPath)) linesByPath.set(file.realPath, readLines(file, context));
    } catch {
      // The provider's index can name a file that has been deleted.
      linesByPath.set(file.realPath, []);
    }
    return linesByPath.get(file.realPath)?.[line - 1] ?? '';
  }
  const visibleLocations = locations.flatMap((location) => {
    const file = context.resolvePath(location.path);
    // The file of an outline has already been authorized.
    const risk = query.type === 'outline' ? undefined : context.paths.getReadRisk(file);
    const isHidden = risk === 'secret' || (risk !== undefined && query.type === 'search');
    return isHidden ? [] : { ...location, file, isReadable: !risk };
  });
  const rows = visibleLocations.slice(0, MAX_RESULT_ROWS).map(({ file, line, label, isReadable }) => {
    const text = isReadable ? (label ?? getSourceLine(file, line)) : '(outside the workspace)';
    const prefix = query.type === 'outline' ? '' : `${file.displayPath}:`;
    return `${prefix}${line}: ${truncateLine(text, MAX_ROW_TEXT_CHARACTERS)}`;
  });
  if (visibleLocations.length > rows.length)
    rows.push(`[Truncated: ${rows.length} of ${visibleLocations.length} results]`);
  const hiddenCount = locations.length - visibleLocations.length;
  if (hiddenCount > 0) context.addNote(`Omitted: ${hiddenCount} in secret files or outside the workspace`);
  return rows.join('\n') || EMPTY_RESULT;
}
