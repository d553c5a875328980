// Records the lines that an entry cites, and detects whether they have changed since.

import { hash } from 'node:crypto';
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import path from 'node:path';
import { findProject, type Project } from '../config/project.ts';
import { isUtf16Le } from '../util/encoding.ts';
import { getErrorMessage, isMissingFileError } from '../util/errors.ts';
import { isPathInside, isUncPath, toPosixPath } from '../util/path-resolution.ts';
import { isSecretFile } from '../util/secret-files.ts';
import { truncateLine } from '../util/text.ts';
import {
  createInvalidArgumentsError,
  type EntrySource,
  GLOBAL_NAMESPACE,
  type LinesFingerprint,
  MAX_SOURCE_COUNT,
  type MemoryEntry,
  type SourceStatus,
} from './entry.ts';

const MAX_FILE_MEGABYTES = 10;
const CONTEXT_LINE_COUNTS = [1, 2, 4, 8, 16, 32, 64];
const LINE_RANGE_SUFFIX = /:(\d+)(?:-(\d+))?$/;

const isForeignUncPath = ({ checkout }: Project, file: string): boolean =>
  isUncPath(file) && !isPathInside(checkout, file);

/** Line numbers match those of the agent's Read tool, which also accepts UTF-16LE and CR line endings. */
function splitIntoLines(bytes: Buffer): string[] {
  const normalizedBytes = isUtf16Le(bytes) ? Buffer.from(bytes.toString('utf16le')) : bytes;
  // Latin-1 maps each byte to one character, so a change is detected in any encoding.
  const text = normalizedBytes.toString('latin1').replace(/^\xef\xbb\xbf/, '');
  const lines = text.split(text.includes('\n') ? /\r?\n/ : '\r');
  if (lines.at(-1) === '') lines.pop();
  return lines;
}

/** The lines of a file, without line endings and byte-order mark, so that converting those changes nothing. */
class FileLines {
  readonly #lines: string[];
  /** `#checksumSums[n]` is the sum of the checksums of the first n lines. */
  readonly #checksumSums: Float64Array;

  /** Throws unless `file` is a regular file inside `checkout` that may be read. Its message is a clause. */
  constructor(checkout: string, file: string) {
    const realPath = realpathSync.native(file);
    if (!isPathInside(checkout, realPath)) throw new Error('it is outside the project');
    if (isSecretFile(path.relative(checkout, realPath))) throw new Error('it holds secrets');
    const stats = statSync(realPath);
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > MAX_FILE_MEGABYTES * 1e6) throw new Error(`it is over the limit of ${MAX_FILE_MEGABYTES} MB`);
    this.#lines = splitIntoLines(readFileSync(realPath));
    // Loaded here, because start-up does not otherwise need the module.
    const { crc32 } = process.getBuiltinModule('node:zlib');
    this.#checksumSums = new Float64Array(this.lineCount + 1);
    let sum = 0;
    for (const [index, line] of this.#lines.entries()) {
      sum = (sum + crc32(line)) % 2 ** 32;
      this.#checksumSums[index + 1] = sum;
    }
  }

  get lineCount(): number {
    return this.#lines.length;
  }

  /** `start` is 0-based. */
  createFingerprint(start: number, lineCount: number): LinesFingerprint {
    return { lineCount, checksum: this.#getChecksum(start, lineCount), hash: this.#getHash(start, lineCount) };
  }

  /** Returns the 0-based start of each occurrence, in linear time. */
  findOccurrences({ lineCount, checksum, hash }: LinesFingerprint): number[] {
    const starts: number[] = [];
    for (let start = 0; start + lineCount <= this.lineCount; start++) {
      if (this.#getChecksum(start, lineCount) !== checksum) continue;
      if (this.#getHash(start, lineCount) === hash) starts.push(start);
      // Overlapping windows are skipped, or periodic content would be hashed once for each of its lines.
      if (starts.at(-1) === start) start += Math.max(lineCount - 1, 0);
    }
    return starts;
  }

  #getChecksum(start: number, lineCount: number): number {
    return ((this.#checksumSums[start + lineCount] as number) - (this.#checksumSums[start] as number)) >>> 0;
  }

  #getHash(start: number, lineCount: number): string {
    return hash('sha256', this.#lines.slice(start, start + lineCount).join('\n')).slice(0, 32);
  }
}

/**
 * Hashes the current content of `citations`, each `PATH` or `PATH:LINE[-LINE]`, for an entry in `namespace`.
 * A relative path is looked up in `workingDirectory` and then in the checkout.
 */
export function recordSources(
  project: Project,
  workingDirectory: string,
  namespace: string,
  citations: string[],
): EntrySource[] {
  if (citations.length > MAX_SOURCE_COUNT) {
    throw createInvalidArgumentsError(`There are ${citations.length} sources, and the limit is ${MAX_SOURCE_COUNT}.`);
  }
  return [...new Set(citations)].map((citation) => {
    try {
      const source = recordSource(project, workingDirectory, citation);
      return namespace === GLOBAL_NAMESPACE ? { ...source, projectRoot: project.root } : source;
    } catch (error) {
      const isMissing = isMissingFileError(error);
      const cause = isMissing ? 'there is no such file. Give PATH or PATH:LINE[-LINE]' : getErrorMessage(error);
      throw createInvalidArgumentsError(`The source "${truncateLine(citation, 200)}" cannot be cited: ${cause}.`);
    }
  });
}

function recordSource(project: Project, workingDirectory: string, citation: string): EntrySource {
  const [, firstText, lastText = firstText] = LINE_RANGE_SUFFIX.exec(citation) ?? [];
  const citedPath = citation.replace(LINE_RANGE_SUFFIX, '');
  const localFile = path.resolve(workingDirectory, citedPath);
  if (isForeignUncPath(project, localFile)) throw new Error('it is outside the project');
  const citedFile = existsSync(localFile) ? localFile : path.resolve(project.checkout, citedPath);
  const file = path.join(realpathSync.native(path.dirname(citedFile)), path.basename(citedFile));
  // An agent in another worktree of the project cites that worktree's copy of the file.
  const owner = findProject(path.dirname(file));
  const { checkout } = owner.root === project.root ? owner : project;
  const lines = new FileLines(checkout, file);
  const relativePath = toPosixPath(path.relative(checkout, file));
  if (firstText === undefined) return { path: relativePath, ...lines.createFingerprint(0, lines.lineCount) };

  const firstLine = Number(firstText);
  const lastLine = Number(lastText);
  if (firstLine < 1 || lastLine < firstLine)
    throw new Error('lines start at 1, and the first must not exceed the last');
  if (lastLine > lines.lineCount) throw new Error(`the file ends at line ${lines.lineCount}`);
  const source = { path: relativePath, firstLine, ...lines.createFingerprint(firstLine - 1, lastLine - firstLine + 1) };
  const occurrenceCount = lines.findOccurrences(source).length;
  if (occurrenceCount === 1) return source;
  return { ...source, occurrenceCount, contexts: findUniqueContexts(lines, firstLine - 1, lastLine) };
}

/** Extends the lines from `start` to `end` (exclusive) upward, and separately downward, until they are unique. */
function findUniqueContexts(lines: FileLines, start: number, end: number): EntrySource['contexts'] {
  const createContext = (first: number, last: number): NonNullable<EntrySource['contexts']>[number] => ({
    ...lines.createFingerprint(first, last - first),
    precedingLineCount: start - first,
  });
  return [
    CONTEXT_LINE_COUNTS.map((count) => createContext(Math.max(start - count, 0), end)),
    CONTEXT_LINE_COUNTS.map((count) => createContext(start, Math.min(end + count, lines.lineCount))),
  ].flatMap((contexts) => contexts.find((context) => lines.findOccurrences(context).length === 1) ?? []);
}

/** Returns the 0-based start of the cited lines, or undefined if they have changed or are gone. */
function locateSource(lines: FileLines, source: EntrySource): number | undefined {
  const { firstLine, occurrenceCount = 1, contexts = [] } = source;
  if (firstLine === undefined)
    return lines.lineCount === source.lineCount ? lines.findOccurrences(source)[0] : undefined;
  for (const context of contexts) {
    const [start] = lines.findOccurrences(context);
    if (start !== undefined) return start + context.precedingLineCount;
  }
  // If a copy of repeated lines is gone, and no copy has the recorded context, the cited copy is the one that went.
  const starts = lines.findOccurrences(source);
  if (starts.length < occurrenceCount) return undefined;
  return starts.sort((a, b) => Math.abs(a + 1 - firstLine) - Math.abs(b + 1 - firstLine))[0];
}

function formatSource({ path: file, firstLine, lineCount }: EntrySource, start?: number): string {
  if (firstLine === undefined) return file;
  const line = start === undefined ? firstLine : start + 1;
  return lineCount === 1 ? `${file}:${line}` : `${file}:${line}-${line + lineCount - 1}`;
}

/** Compares sources with the files of the project's checkout. It reads each file once, so use one for each request. */
export class SourceChecker {
  readonly #project: Project;
  readonly #linesByFile = new Map<string, FileLines | undefined>();

  constructor(project: Project) {
    this.#project = project;
  }

  /** The absolute paths of the files that were checked so far. */
  get checkedFiles(): string[] {
    return [...this.#linesByFile.keys()];
  }

  /** Returns undefined for an entry without sources. */
  checkEntry({ sources }: Pick<MemoryEntry, 'sources'>): SourceStatus | undefined {
    if (sources.length === 0) return undefined;
    const starts = sources.map((source) => {
      const lines = this.#readLines(source);
      return lines && locateSource(lines, source);
    });
    return {
      isStale: starts.includes(undefined),
      sources: sources.map((source, index) => formatSource(source, starts[index])),
    };
  }

  /** Returns undefined if the file can no longer be cited, for example because it was deleted. */
  #readLines({ path: relativePath, projectRoot = this.#project.root }: EntrySource): FileLines | undefined {
    const checkout = projectRoot === this.#project.root ? this.#project.checkout : projectRoot;
    const file = path.join(checkout, relativePath);
    if (!this.#linesByFile.has(file) && !isForeignUncPath(this.#project, file)) {
      try {
        this.#linesByFile.set(file, new FileLines(checkout, file));
      } catch {
        this.#linesByFile.set(file, undefined);
      }
    }
    return this.#linesByFile.get(file);
  }
}
