// The Read tool: numbered excerpts of text files, images, PDFs and directory listings.

import { hash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import path from 'node:path';
import * as z from 'zod/mini';
import { isDirectory } from '../../util/path-resolution.ts';
import { sliceAtCodePoints } from '../../util/text.ts';
import type { ResolvedPath } from '../permissions/path-classifier.ts';
import { createMissingFileError, loadTextFile, readRegularFile } from './text-file.ts';
import { defineTool, nonBlankString, optionalNumber, type ToolContext, type ToolResult } from './tool-definition.ts';
import { BUILT_IN_TOOLS } from './tool-metadata.ts';

const MAX_LINES = 2000;
const MAX_CHARACTERS = 40_000;
const MAX_LINE_LENGTH = 2000;
/** Applies to a line that is requested with `column`. */
const MAX_LINE_SEGMENT_LENGTH = 20_000;
const MAX_DIRECTORY_ENTRIES = 300;
const PDF_HEADER_BYTES = 1024;
const IMAGE_EXTENSION = /\.(png|jpe?g|gif|webp)$/i;
const UNCHANGED_RESULT = 'Unchanged since you last read it: see that result.';

interface ReadRange {
  /** The first line, from 1. A negative value counts from the end. */
  offset?: number;
  limit?: number;
  /** The last line. A negative value counts from the end. */
  end_line?: number;
  /** The first character of the first line, from 1. */
  column?: number;
}

export const readTool = defineTool(BUILT_IN_TOOLS.read, {
  description: 'Read a text file as numbered lines (up to 2000, from line offset), an image or a PDF.',
  schema: z.object({
    file_path: nonBlankString,
    offset: optionalNumber,
    limit: optionalNumber,
    column: optionalNumber,
    end_line: optionalNumber,
    view_range: z.optional(z.array(z.number())),
    pages: z.optional(z.coerce.string()),
  }),
  // Normalization turns `view_range` into `offset` and `end_line`.
  undeclaredParameters: ['end_line', 'view_range'],
  prepare: ({ file_path, pages, ...range }, context) => ({
    async run({ signal }) {
      const file = context.resolvePath(file_path);
      if (isDirectory(file.realPath)) return listDirectory(file, range, context);
      const pdfBytes = readPdfBytes(file);
      if (pdfBytes) {
        const selection = pages?.trim() || `${Math.max(1, Math.trunc(range.offset ?? 1))}-`;
        return (await import('./pdf.ts')).readPdfPages(pdfBytes, { displayPath: file.displayPath, selection, signal });
      }
      return IMAGE_EXTENSION.test(file.realPath) ? readImage(file, context) : readText(file, range, context);
    },
  }),
});

function listDirectory(
  { absolutePath, realPath, displayPath }: ResolvedPath,
  { offset = 1 }: ReadRange,
  context: ToolContext,
): string {
  const isDenied = (file: Omit<ResolvedPath, 'displayPath'>): unknown =>
    context.paths.rules?.findPathRule('deny', 'read', file);
  const names = readdirSync(realPath, { withFileTypes: true })
    .filter(
      ({ name }) => !isDenied({ absolutePath: path.join(absolutePath, name), realPath: path.join(realPath, name) }),
    )
    .map((entry) => entry.name + (entry.isDirectory() ? '/' : ''))
    .sort();
  const startIndex = Math.max(0, Math.trunc(offset) - 1);
  const endIndex = startIndex + MAX_DIRECTORY_ENTRIES;
  const truncationNote = `, and has ${names.length}: continue with offset=${endIndex + 1}`;
  context.addNote(
    `${displayPath} is a directory, so these are its entries${endIndex < names.length ? truncationNote : ''}`,
  );
  return names.slice(startIndex, endIndex).join('\n') || '(no entries)';
}

/** Returns undefined unless the file has a PDF's extension and header. A Git LFS pointer has only the extension. */
function readPdfBytes(file: ResolvedPath): Buffer | undefined {
  const bytes = /\.pdf$/i.test(file.realPath) ? readRegularFile(file) : undefined;
  return bytes?.subarray(0, PDF_HEADER_BYTES).includes('%PDF-') ? bytes : undefined;
}

async function readImage(file: ResolvedPath, { readTracker }: ToolContext): Promise<ToolResult> {
  const bytes = readRegularFile(file);
  if (!bytes) throw createMissingFileError(file);
  const image = (await import('./image.ts')).createImageBlock(bytes, file.displayPath);
  return readTracker.recordRead(file.realPath, hash('sha256', bytes), 'image') ? UNCHANGED_RESULT : [image];
}

function readText(file: ResolvedPath, range: ReadRange, { editor, readTracker }: ToolContext): string {
  const textFile = loadTextFile(file, editor);
  if (!textFile) throw createMissingFileError(file);
  const excerpt = formatExcerpt(textFile.text, range);
  if (readTracker.recordRead(file.realPath, textFile.text, hash('sha256', excerpt))) return UNCHANGED_RESULT;
  if (textFile.bufferPath) return `[With the user's unsaved changes, which commands and Grep do not see]\n${excerpt}`;
  return textFile.encoding === 'latin1' ? `[Not UTF-8: shown as Latin-1. Edits keep its bytes]\n${excerpt}` : excerpt;
}

/** Returns numbered lines, limited in count, length and total size. Each truncation says how to continue. */
function formatExcerpt(
  text: string,
  { offset = 1, limit = MAX_LINES, end_line: endLine = -1, column }: ReadRange,
): string {
  const lineCount = countLines(text);
  if (lineCount === 0) return '(empty file)';
  const firstLine = Math.max(1, Math.trunc(offset < 0 ? lineCount + 1 + offset : offset));
  if (firstLine > lineCount) throw new Error(`offset ${firstLine} is past the end: the last line is ${lineCount}.`);
  const requestedLastLine = endLine > 0 ? endLine : lineCount + 1 + endLine;
  if (requestedLastLine < firstLine) throw new Error(`end_line ${endLine} is before the first line, ${firstLine}.`);
  const lastLine = Math.min(
    lineCount,
    requestedLastLine,
    firstLine - 1 + (limit >= 1 ? Math.min(limit, MAX_LINES) : MAX_LINES),
  );
  const rows: string[] = [];
  let lineNumber = 1;
  let lineStart = 0;
  for (; lineNumber < firstLine; lineNumber++) lineStart = findNextLineStart(text, lineStart);
  for (let characterCount = 0; lineNumber <= lastLine && characterCount < MAX_CHARACTERS; lineNumber++) {
    const lineEnd = findNextLineStart(text, lineStart);
    const line = text.slice(lineStart, lineEnd).replace(/\r?\n$/, '');
    const row = formatLine(line, lineNumber, lineNumber === firstLine ? column : undefined);
    rows.push(row);
    characterCount += row.length + 1;
    lineStart = lineEnd;
  }
  if (lineNumber <= Math.min(lineCount, requestedLastLine)) {
    rows.push(`[Truncated: the file has ${lineCount} lines; continue with offset=${lineNumber}]`);
  }
  return rows.join('\n').toWellFormed();
}

function formatLine(line: string, lineNumber: number, column: number | undefined): string {
  const start = column === undefined ? 0 : Math.max(0, Math.trunc(column) - 1);
  const end = start + (column === undefined ? MAX_LINE_LENGTH : MAX_LINE_SEGMENT_LENGTH);
  const marker = `… [line truncated, of ${line.length} characters; continue with offset=${lineNumber}, column=${end + 1}]`;
  return `${lineNumber}\t${sliceAtCodePoints(line, start, end)}${end < line.length ? marker : ''}`;
}

function findNextLineStart(text: string, offset: number): number {
  return text.indexOf('\n', offset) + 1 || text.length;
}

function countLines(text: string): number {
  let lineCount = 0;
  for (let offset = 0; offset < text.length; offset = findNextLineStart(text, offset)) lineCount++;
  return lineCount;
}
