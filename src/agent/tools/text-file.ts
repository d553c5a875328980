// Loads and encodes the user's text files so that an edit preserves every byte that it does not change.

import { isUtf8 } from 'node:buffer';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { walkUpDirectories } from '../../config/project.ts';
import { isUtf16Le } from '../../util/encoding.ts';
import { getErrorCode } from '../../util/errors.ts';
import { isDirectory } from '../../util/path-resolution.ts';
import { formatFileList } from '../../util/text.ts';
import type { EditorBuffers } from '../host.ts';
import type { ResolvedPath } from '../permissions/path-classifier.ts';

const MAX_FILE_MB = 128;
const BINARY_CHECK_CHARACTERS = 8000;
const BYTE_ORDER_MARK = '\uFEFF';

/** A file's text, with the information needed to encode it back to the same bytes. */
export interface TextFile {
  text: string;
  /** `latin1` stands for any unknown encoding, because it maps each byte to one character and back. */
  encoding: 'utf8' | 'utf16le' | 'latin1';
  hasByteOrderMark: boolean;
  /** The file's lines end in a lone CR, which is LF in `text`. */
  hasCrLineEndings: boolean;
  /** The path of the editor's buffer, if `text` has unsaved changes. */
  bufferPath?: string;
}

export const EMPTY_TEXT_FILE: TextFile = {
  text: '',
  encoding: 'utf8',
  hasByteOrderMark: false,
  hasCrLineEndings: false,
};

/** Returns the editor's unsaved buffer if there is one, otherwise the file on disk, or undefined if it is missing. */
export function loadTextFile(file: ResolvedPath, editor: EditorBuffers | undefined): TextFile | undefined {
  for (const bufferPath of new Set([file.absolutePath, file.realPath])) {
    const text = editor?.getUnsavedText(bufferPath);
    if (text !== undefined) return { ...EMPTY_TEXT_FILE, text, bufferPath };
  }
  const bytes = readRegularFile(file);
  return bytes && decodeTextFile(bytes, file.displayPath);
}

/** Returns undefined if the file is missing. Never opens a pipe or device, because reading one can block forever. */
export function readRegularFile({ realPath, displayPath }: ResolvedPath): Buffer | undefined {
  try {
    const stats = statSync(realPath);
    if (stats.isDirectory()) throw new Error(`${displayPath} is a directory. List it with Glob.`);
    if (!stats.isFile()) throw new Error(`${displayPath} is a pipe, socket or device, not a regular file.`);
    if (stats.size > MAX_FILE_MB * 2 ** 20) {
      throw new Error(`${displayPath} is larger than ${MAX_FILE_MB} MB. Use Grep, or head, tail or sed in Bash.`);
    }
    return readFileSync(realPath);
  } catch (error) {
    const code = getErrorCode(error);
    // Windows reports ENOENT also if an ancestor is a file.
    const ancestor = code === 'ENOENT' && [...walkUpDirectories(realPath)].find(existsSync);
    if (code === 'ENOENT' && (!ancestor || isDirectory(ancestor))) return undefined;
    if (code === 'ENOENT' || code === 'ENOTDIR')
      throw new Error(`A component of the path ${displayPath} is a file, not a directory.`);
    throw error;
  }
}

function decodeTextFile(bytes: Buffer, displayPath: string): TextFile {
  const encoding = isUtf16Le(bytes) ? 'utf16le' : isUtf8(bytes) ? 'utf8' : 'latin1';
  const decoded = bytes.toString(encoding);
  if (decoded.slice(0, BINARY_CHECK_CHARACTERS).includes('\0')) {
    throw new Error(
      `${displayPath} is binary (${bytes.length} bytes), or text in an encoding that must be converted first.`,
    );
  }
  const hasByteOrderMark = decoded.startsWith(BYTE_ORDER_MARK);
  const hasCrLineEndings = !decoded.includes('\n') && decoded.includes('\r');
  const text = hasByteOrderMark ? decoded.slice(1) : decoded;
  return { text: hasCrLineEndings ? text.replaceAll('\r', '\n') : text, encoding, hasByteOrderMark, hasCrLineEndings };
}

/** Encodes `text` with the encoding, byte-order mark and CR line endings of `original`. */
export function encodeTextFile(original: TextFile, text: string, displayPath: string): Buffer {
  if (original.encoding === 'latin1') {
    const existingCharacters = new Set(original.text.match(/\P{ASCII}/gu));
    const newCharacter = text.match(/\P{ASCII}/gu)?.find((character) => !existingCharacters.has(character));
    if (newCharacter) {
      throw new Error(
        `${displayPath} is not UTF-8, so "${newCharacter}" cannot be written safely. Use ASCII or an escape.`,
      );
    }
  }
  const content = original.hasByteOrderMark && !text.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK + text : text;
  return Buffer.from(original.hasCrLineEndings ? content.replaceAll(/\r?\n/g, '\r') : content, original.encoding);
}

/** Suggests files in the same directory whose names differ only in extension, case or Unicode normalization. */
export function createMissingFileError({ realPath, displayPath }: ResolvedPath): Error {
  const getStem = (name: string): string => path.parse(name).name.normalize('NFKC').toLowerCase();
  let similarNames: string[] = [];
  try {
    similarNames = readdirSync(path.dirname(realPath)).filter((name) => getStem(name) === getStem(realPath));
  } catch {
    // The parent directory is missing too.
  }
  const hint = similarNames.length > 0 ? `Its directory has ${formatFileList(similarNames, 5)}.` : 'Find it with Glob.';
  return new Error(`${displayPath} does not exist. ${hint}`);
}
