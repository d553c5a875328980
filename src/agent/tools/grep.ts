// The Grep tool: searches file contents with ripgrep.
import * as z from 'zod/mini';
import { runRipgrep } from '../../util/ripgrep.ts';
import { OmissionTracker } from './search-omissions.ts';
import { formatSearchResult, MAX_RESULT_ROWS, prepareSearch, type SearchScope } from './search-scope.ts';
import { defineTool, optionalBoolean, optionalNumber, type ToolContext } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const MAX_RESULT_CHARACTERS = 20_000;
const MAX_LINE_LENGTH = 300;
const INVALID_REGEX_ERROR = /^rg: regex (parse error|could not be compiled)/;
const ESCAPE_OR_BRACKET = /\\.|[()[\]{}]/gs;
const COMMON_ARGS = ['--null', '--with-filename', '--no-heading', '--crlf', '--engine=auto'];
const OUTPUT_MODE_ARGS = {
  content: ['--column', `--max-columns=${MAX_LINE_LENGTH}`, '--max-columns-preview', '--no-context-separator'],
  // Unlike `--files-with-matches`, `--count` ends each record with a newline.
  files_with_matches: ['--count', '--max-count=1'],
  count: ['--count'],
};

const grepSchema = z.object({
  pattern: z.string().check(z.refine((text) => text !== '', 'It must not be empty.')),
  path: z.optional(z.string()),
  glob: z.optional(z.string()),
  output_mode: z.optional(z.enum(['content', 'files_with_matches', 'count'])),
  '-i': optionalBoolean,
  '-C': optionalNumber,
  '-A': optionalNumber,
  '-B': optionalNumber,
  context: optionalNumber,
  type: z.optional(z.string()),
  multiline: optionalBoolean,
  head_limit: optionalNumber,
  exclude: z.optional(z.array(z.string())),
  literal: optionalBoolean,
});

type GrepInput = z.output<typeof grepSchema>;

export const grepTool = defineTool(BUILT_IN_TOOLS.grep, {
  description: 'Search file contents with a ripgrep regex. Gives path:line:text.',
  schema: grepSchema,
  undeclaredParameters: ['-A', '-B', 'context', 'type', 'multiline', 'head_limit', 'exclude', 'literal'],
  prepare: (input, context) =>
    prepareSearch(context, { searchPath: input.path, glob: input.glob ?? '' }, async (scopes, signal) => {
      const omissions = new OmissionTracker(scopes);
      const runSearch = (attempt: GrepInput): Promise<SearchResult> =>
        searchContents(attempt, scopes, omissions, signal);
      const result = await searchWithLiteralFallback(input, runSearch, context);
      for (const note of omissions.formatNotes({ listsSecrets: false })) context.addNote(note);
      return result;
    }),
});

type SearchResult = Parameters<typeof formatSearchResult>[0];

/** Models search for code such as `name(` or `items[0]` without escaping it. */
async function searchWithLiteralFallback(
  input: GrepInput,
  runSearch: (input: GrepInput) => Promise<SearchResult>,
  { addNote }: ToolContext,
): Promise<string> {
  const result = await runSearch(input);
  const isInvalid = INVALID_REGEX_ERROR.test(result.stderr);
  const escapedPattern = input.pattern.replaceAll(ESCAPE_OR_BRACKET, (token) =>
    token.length > 1 ? token : `\\${token}`,
  );
  if (input.literal || result.rows.length > 0 || (!isInvalid && escapedPattern === input.pattern)) {
    return formatSearchResult(result);
  }
  const literalResult = await runSearch({ ...input, literal: true });
  if (!isInvalid && literalResult.rows.length === 0) return formatSearchResult(result);
  // The rest of a pattern such as `open(|close(` is meant as a regex.
  const escapedResult =
    literalResult.rows.length > 0 ? undefined : await runSearch({ ...input, pattern: escapedPattern });
  const cause = isInvalid ? 'is not a valid regex' : 'has no match as a regex';
  const usesEscapedResult = escapedResult !== undefined && escapedResult.rows.length > 0;
  addNote(`Repaired: pattern ${cause}, so ${usesEscapedResult ? 'its brackets were' : 'it was'} taken literally`);
  return formatSearchResult(usesEscapedResult ? escapedResult : literalResult);
}

async function searchContents(
  input: GrepInput,
  scopes: SearchScope[],
  omissions: OmissionTracker,
  signal: AbortSignal,
): Promise<SearchResult> {
  const matches = new MatchCollector(input);
  let stderr = '';
  for (const scope of scopes) {
    const args = [...getRipgrepArgs(input), ...scope.args];
    const onRecord = matches.createLineHandler(scope);
    const onDebugMessage = omissions.createDebugHandler(scope, args);
    stderr += await runRipgrep({ args, cwd: scope.cwd, signal, separator: '\n', onRecord, onDebugMessage });
  }
  const truncationNote = matches.isTruncated ? 'there are more. Narrow the pattern, path or glob' : undefined;
  return { rows: matches.getSortedRows(), emptyMessage: 'No matches.', truncationNote, stderr };
}

function getRipgrepArgs(input: GrepInput): string[] {
  const contextLines = {
    context: input['-C'] ?? input.context,
    'after-context': input['-A'],
    'before-context': input['-B'],
  };
  // A pattern with a newline matches nothing without `--multiline`. The `\n` in `[^\n]` does not count.
  const isMultiline = input.multiline || /\n|(?<!\\|\[\^[^\]]*)\\n/.test(input.pattern);
  return [
    ...COMMON_ARGS,
    `--regexp=${input.pattern}`,
    ...OUTPUT_MODE_ARGS[input.output_mode ?? 'content'],
    ...Object.entries(contextLines).flatMap(([name, count]) => (count ? [`--${name}=${Math.trunc(count)}`] : [])),
    ...(input['-i'] ? ['--ignore-case'] : []),
    ...(input.literal ? ['--fixed-strings'] : []),
    ...(input.exclude ?? []).map((glob) => `--glob=!${glob}`),
    ...(input.type ? [`--type=${input.type}`] : []),
    ...(input.multiline ? ['--multiline-dotall'] : []),
    ...(isMultiline ? ['--multiline'] : []),
  ];
}

/** Turns `line:column:text` into `line:text`, and mentions the column only if the match is in the truncated part. */
function formatMatch(match: string): string {
  const [, line, column, text] = /^(\d+):(\d+):(.*)$/s.exec(match) ?? [];
  if (text === undefined) return match;
  return Number(column) > MAX_LINE_LENGTH ? `${line}:${text} [match at byte ${column}]` : `${line}:${text}`;
}

/** Parses ripgrep's output into result rows, up to the row and size limits. */
class MatchCollector {
  isTruncated = false;
  readonly #listsFilesOnly: boolean;
  readonly #maxRows: number;
  readonly #matches: { file: string; row: string }[] = [];
  #characterCount = 0;

  constructor(input: GrepInput) {
    this.#listsFilesOnly = input.output_mode === 'files_with_matches';
    this.#maxRows = Math.min(Math.max(0, input.head_limit ?? 0) || MAX_RESULT_ROWS, MAX_RESULT_ROWS);
  }

  /** Sorts by file, and keeps the order of the rows within each file. */
  getSortedRows(): string[] {
    return this.#matches.toSorted((a, b) => Number(a.file > b.file) - Number(a.file < b.file)).map(({ row }) => row);
  }

  /** Returns a handler for the output lines of one scope. The handler returns false when a limit is reached. */
  createLineHandler(scope: SearchScope): (line: string) => boolean {
    let partialName = '';
    return (line) => {
      const nameEnd = line.indexOf('\0');
      // A line without a NUL is a notice about a binary file, or the start of a file name that contains a newline.
      if (nameEnd < 0 && scope.isSingleFile) return this.#addRow('', line);
      if (nameEnd < 0) {
        partialName = `${line.startsWith('./') ? '' : partialName}${line}\n`;
        return true;
      }
      const name = (scope.isSingleFile || line.startsWith('./') ? '' : partialName) + line.slice(0, nameEnd);
      if (!scope.matchesGlob(name) || scope.isSecret(name)) return true;
      const file = scope.getDisplayPath(name);
      const match = formatMatch(line.slice(nameEnd + 1).replace(/\r$/, ''));
      return this.#addRow(file, this.#listsFilesOnly ? file : `${file}:${match}`);
    };
  }

  #addRow(file: string, row: string): boolean {
    this.isTruncated = this.#matches.length >= this.#maxRows || this.#characterCount > MAX_RESULT_CHARACTERS;
    if (this.isTruncated) return false;
    this.#matches.push({ file, row });
    this.#characterCount += row.length;
    return true;
  }
}
