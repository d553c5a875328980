// Plans and applies the file changes of one Write, Edit, MultiEdit or apply_patch call: all of them or none.
import { chmodSync, existsSync, rmdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { walkUpDirectories } from '../../../config/project.ts';
import { getErrorMessage } from '../../../util/errors.ts';
import { rmSync } from '../../../util/file-operations.ts';
import { createFileExclusive, overwriteFileInPlace } from '../../../util/file-writes.ts';
import { resolveSymlinks } from '../../../util/path-resolution.ts';
import { truncateLine } from '../../../util/text.ts';
import type { EditorBuffers } from '../../host.ts';
import type { ResolvedPath } from '../../permissions/path-classifier.ts';
import { EMPTY_TEXT_FILE, encodeTextFile, loadTextFile, readRegularFile, type TextFile } from '../text-file.ts';
import type { ToolContext, ToolInvocation } from '../tool-definition.ts';
import { formatAppliedDiff } from './applied-diff.ts';
import { formatChangedLines } from './changed-lines.ts';
import { assertNoElision } from './elision.ts';
import { matchLineEndings } from './text-replacement.ts';

const MAX_LISTED_DIAGNOSTICS = 10;
const WRITE_PERMISSION_BITS = 0o222;
const UNSAVED_BUFFER_NOTE = " The change is in the user's unsaved buffer: commands still see the saved file.";

export interface FileChange {
  file: ResolvedPath;
  /** Undefined if the file does not exist. */
  original: TextFile | undefined;
  /** Undefined deletes the file. */
  newText: string | undefined;
  /** The file that is moved here. Its encoding and mode are kept. */
  source?: FileChange;
  /** Whether the result shows the changed lines. */
  showsLines?: boolean;
}

type Rollback = () => unknown;

/** Returns a change that does nothing until `newText` is set. Throws if the file has changed since the model read it. */
export function openFileChange({ editor, readTracker, resolvePath }: ToolContext, filePath: string): FileChange {
  if (/[\\/]$/.test(filePath)) throw new Error(`${filePath} names a directory. Give the path of a file.`);
  const file = resolvePath(filePath);
  const original = loadTextFile(file, editor);
  if (original && readTracker.isStale(file.realPath, original.text)) throw createStaleFileError(file);
  return { file, original, newText: original?.text };
}

/** Sets the whole content. An existing file must have been read, and keeps its line endings. */
export function replaceContent(change: FileChange, content: string, { readTracker }: ToolContext): void {
  const { realPath, displayPath } = change.file;
  const oldText = change.original?.text ?? '';
  change.newText = oldText.includes('\r\n') ? matchLineEndings(oldText, content) : content;
  if (oldText === '' || oldText === change.newText) return;
  if (!readTracker.hasRead(realPath)) {
    throw new Error(`${displayPath} already exists, and nothing was written. Read it first, or choose another name.`);
  }
  assertNoElision(oldText, content, displayPath);
}

/** Writes nothing before `run`, so that the user can approve each diff. */
export function prepareFileChanges({ editor }: ToolContext, allChanges: FileChange[], summary: string): ToolInvocation {
  const changes = allChanges.filter(({ original, newText }) => newText !== original?.text);
  if (changes.length === 0) {
    return {
      run: async () => `${allChanges[0]?.file.displayPath} already has this content. Its line endings are kept.`,
    };
  }
  for (const { file, original } of changes) {
    if (original && !original.bufferPath && (statSync(file.realPath).mode & WRITE_PERMISSION_BITS) === 0) {
      throw new Error(`${file.displayPath} is read-only. Ask the user before you change its mode.`);
    }
  }
  let diagnosticReaders: ((() => Promise<string[]>) | undefined)[] = [];
  return {
    permissionRequests: changes.map(({ file, original, newText, source }) => ({
      type: 'write-file',
      file,
      oldText: original?.text ?? '',
      newText: newText ?? '',
      isDeletion: newText === undefined,
      movedFrom: source?.file,
    })),
    async beforeRun() {
      const keptChanges = changes.filter(({ newText }) => newText !== undefined);
      diagnosticReaders = await Promise.all(keptChanges.map(({ file }) => editor?.watchDiagnostics(file.absolutePath)));
    },
    async run({ signal, onDiff }) {
      signal.throwIfAborted();
      await applyChanges(changes, editor);
      // The input of a call that only creates files is already their content.
      if (changes.some(({ original }) => original)) onDiff?.(await formatAppliedDiff(changes));
      const diagnostics = await Promise.all(diagnosticReaders.map((read) => read?.().catch(() => []) ?? []));
      const excerpts = await Promise.all(changes.map((change) => formatExcerpt(change, changes.length > 1)));
      const bufferNote = changes.some(({ original }) => original?.bufferPath) ? UNSAVED_BUFFER_NOTE : '';
      return summary + bufferNote + formatDiagnostics(diagnostics.flat()) + excerpts.join('');
    },
  };
}

async function applyChanges(changes: FileChange[], editor: EditorBuffers | undefined): Promise<void> {
  // Deletions come last, so that a crash during a move leaves two copies instead of none.
  const steps = changes
    .toSorted((a, b) => Number(a.newText === undefined) - Number(b.newText === undefined))
    .map((change) => createWriteStep(change, editor));
  const rollbacks: Rollback[] = [];
  try {
    for (const runStep of steps) rollbacks.unshift(await runStep());
  } catch (error) {
    try {
      for (const rollBack of rollbacks) await rollBack();
    } catch (rollbackError) {
      throw new Error(`${getErrorMessage(error)} Some files remain changed: ${getErrorMessage(rollbackError)}`);
    }
    throw error;
  }
}

/** Checks and encodes one change. The returned function applies it, and returns the function that reverses it. */
function createWriteStep(change: FileChange, editor: EditorBuffers | undefined): () => Promise<Rollback> {
  const { file, original, newText, source } = change;
  const { absolutePath, realPath, displayPath } = file;
  // The user may have typed or saved during the approval prompt or the checkpoint.
  const current = loadTextFile(file, editor);
  if (current?.text !== original?.text || resolveSymlinks(absolutePath) !== realPath) throw createStaleFileError(file);
  const { bufferPath } = current ?? {};
  if (current && bufferPath) {
    return async () => {
      if (newText === undefined || !(await editor?.replaceUnsavedText(bufferPath, current.text, newText))) {
        throw createStaleFileError(file);
      }
      return () => editor?.replaceUnsavedText(bufferPath, newText, current.text);
    };
  }
  const oldBytes = readRegularFile(file);
  if (newText === undefined) {
    const { mode } = statSync(realPath);
    return async () => {
      rmSync(realPath);
      return () => createFile(realPath, oldBytes ?? Buffer.alloc(0), mode);
    };
  }
  const bytes = encodeTextFile(source?.original ?? current ?? EMPTY_TEXT_FILE, newText, displayPath);
  const mode = source?.original && statSync(source.file.realPath).mode;
  return async () => {
    if (!oldBytes) return createFile(realPath, bytes, mode);
    overwriteFileInPlace(realPath, bytes);
    return () => overwriteFileInPlace(realPath, oldBytes);
  };
}

function createFile(file: string, bytes: Buffer, mode: number | undefined): Rollback {
  const newDirectories = [...walkUpDirectories(path.dirname(file))].filter((directory) => !existsSync(directory));
  createFileExclusive(file, bytes, mode);
  // The umask has removed bits.
  if (mode !== undefined) chmodSync(file, mode);
  return () => {
    rmSync(file);
    for (const directory of newDirectories) rmdirSync(directory);
  };
}

function createStaleFileError({ displayPath }: ResolvedPath): Error {
  return new Error(`${displayPath} has changed since you read it, so nothing was written. Read it again first.`);
}

async function formatExcerpt(change: FileChange, namesFile: boolean): Promise<string> {
  const { file, newText, showsLines } = change;
  const oldText = (change.source ?? change).original?.text;
  if (!showsLines || !oldText || !newText) return '';
  return `\n${namesFile ? file.displayPath : 'It'} now reads:\n${await formatChangedLines(oldText, newText)}`;
}

function formatDiagnostics(diagnostics: string[]): string {
  if (diagnostics.length === 0) return '';
  const lines = diagnostics.slice(0, MAX_LISTED_DIAGNOSTICS).map((diagnostic) => truncateLine(diagnostic, 400));
  const omittedCount = diagnostics.length - lines.length;
  return `\nNew problems:\n${lines.join('\n')}${omittedCount > 0 ? `\n… and ${omittedCount} more` : ''}`;
}
