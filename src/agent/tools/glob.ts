// The Glob tool: lists files by name pattern with ripgrep.
import * as z from 'zod/mini';
import { runRipgrep } from '../../util/ripgrep.ts';
import { OmissionTracker } from './search-omissions.ts';
import { formatSearchResult, MAX_RESULT_ROWS, prepareSearch, type SearchScope } from './search-scope.ts';
import { defineTool, nonBlankString } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

export const globTool = defineTool(BUILT_IN_TOOLS.glob, {
  description: 'List files that match a pattern, such as src/**/*.ts.',
  schema: z.object({ pattern: nonBlankString, path: z.optional(z.string()) }),
  prepare: ({ pattern, path }, context) =>
    prepareSearch(context, { searchPath: path, glob: pattern }, async (scopes, signal) => {
      const omissions = new OmissionTracker(scopes);
      const result = await listFiles(scopes, omissions, signal);
      for (const note of omissions.formatNotes({ listsSecrets: true })) context.addNote(note);
      return result;
    }),
});

async function listFiles(scopes: SearchScope[], omissions: OmissionTracker, signal: AbortSignal): Promise<string> {
  const files = new ShallowestFileCollector();
  let stderr = '';
  for (const scope of scopes) {
    const { cwd, args, matchesGlob, getDisplayPath } = scope;
    const onDebugMessage = omissions.createDebugHandler(scope, args);
    const onRecord = (file: string): boolean => {
      if (matchesGlob(file)) files.addFile(getDisplayPath(file));
      return true;
    };
    stderr += await runRipgrep({
      args: ['--files', '--null', ...args],
      cwd,
      signal,
      separator: '\0',
      onRecord,
      onDebugMessage,
    });
  }
  const { totalCount } = files;
  const truncationNote =
    totalCount > MAX_RESULT_ROWS ? `${MAX_RESULT_ROWS} of ${totalCount} files. Narrow the pattern` : undefined;
  return formatSearchResult({ rows: files.getSortedFiles(), emptyMessage: 'No files match.', truncationNote, stderr });
}

interface FileEntry {
  file: string;
  depth: number;
}

const compareByDepth = (a: FileEntry, b: FileEntry): number => a.depth - b.depth || (a.file < b.file ? -1 : 1);

/** Keeps the `MAX_RESULT_ROWS` shallowest files, because they describe a large tree better than its first subtree. */
class ShallowestFileCollector {
  totalCount = 0;
  #entries: FileEntry[] = [];
  /** The last entry within the limit at the previous pruning. */
  #threshold: FileEntry | undefined;

  addFile(file: string): void {
    this.totalCount++;
    const entry = { file, depth: 0 };
    for (let index = file.indexOf('/'); index >= 0; index = file.indexOf('/', index + 1)) entry.depth++;
    if (this.#threshold && compareByDepth(entry, this.#threshold) > 0) return;
    if (this.#entries.push(entry) >= 2 * MAX_RESULT_ROWS) this.#pruneEntries();
  }

  getSortedFiles(): string[] {
    this.#pruneEntries();
    return this.#entries.map(({ file }) => file).sort();
  }

  #pruneEntries(): void {
    this.#entries = this.#entries.sort(compareByDepth).slice(0, MAX_RESULT_ROWS);
    this.#threshold = this.#entries[MAX_RESULT_ROWS - 1];
  }
}
