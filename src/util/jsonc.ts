// JSON with comments and trailing commas, the format of configuration files.

import { isUtf8 } from 'node:buffer';
import {
  createScanner,
  findNodeAtLocation,
  type JSONPath,
  type JSONVisitor,
  parse,
  parseTree,
  printParseErrorCode,
  visit,
} from 'jsonc-parser';
import { decodeUtf8Strict } from './encoding.ts';
import { RoundhouseError } from './errors.ts';
import { readTextIfExists } from './files.ts';
import { assertJsonValueCount, readInputFile } from './input-limits.ts';

const SPACE = 0x20;
const SLASH = 0x2f;
/** The parser is recursive. */
const MAX_NESTING_DEPTH = 512;
const PARSE_OPTIONS = { allowTrailingComma: true, allowEmptyContent: true };

/** Returns undefined for empty `text`. The first syntax error throws `invalid_file` with `file` and the line number. */
export function parseJsonc(text: string, file: string, countPrecedingLines = (): number => 0): unknown {
  function throwError(lineIndex: number, message: string): never {
    throw new RoundhouseError('invalid_file', `${file}:${countPrecedingLines() + lineIndex + 1}: ${message}`);
  }
  let depth = 0;
  function enterContainer(_offset: number, _length: number, lineIndex: number): void {
    if (++depth > MAX_NESTING_DEPTH) throwError(lineIndex, `nesting exceeds the limit of ${MAX_NESTING_DEPTH} levels.`);
  }
  const leaveContainer = (): void => void depth--;
  const visitor: JSONVisitor = {
    onObjectBegin: enterContainer,
    onArrayBegin: enterContainer,
    onObjectEnd: leaveContainer,
    onArrayEnd: leaveContainer,
    onError(code, _offset, _length, lineIndex) {
      const description = printParseErrorCode(code).replaceAll(/\B[A-Z]/g, ' $&');
      throwError(lineIndex, `${description.toLowerCase()}. The file must be JSON in UTF-8.`);
    },
  };
  visit(text, visitor, PARSE_OPTIONS);
  return parse(text, [], PARSE_OPTIONS);
}

/** A parser keeps only the last value of a repeated key, which could drop a restriction. */
function rejectDuplicateKeys(text: string, file: string): void {
  const keysByDepth: Set<string>[] = [];
  visit(text, {
    onObjectBegin: () => void keysByDepth.push(new Set()),
    onObjectEnd: () => void keysByDepth.pop(),
    onObjectProperty(key, _offset, _length, lineIndex) {
      const keys = keysByDepth.at(-1);
      // Files that may not have comments use keys such as "//" instead.
      if (keys?.has(key) && !key.startsWith('//')) {
        throw new RoundhouseError('invalid_file', `${file}:${lineIndex + 1}: "${key}" is given twice. Keep one.`);
      }
      keys?.add(key);
    },
  });
}

/** Overwrites non-ASCII bytes in comments with spaces. In Latin-1 text, character offsets equal byte offsets. */
function blankNonAsciiInComments(bytes: Buffer): void {
  const scanner = createScanner(bytes.toString('latin1'));
  while (scanner.getPosition() < bytes.length) {
    scanner.scan();
    if (bytes[scanner.getTokenOffset()] !== SLASH) continue;
    const comment = bytes.subarray(scanner.getTokenOffset(), scanner.getPosition());
    comment.set(comment.map((byte) => (byte < 0x80 ? byte : SPACE)));
  }
}

/** Returns undefined if `file` is missing or empty. Keys and values must be UTF-8; comments may be in any encoding. */
export function readJsoncFile(file: string): unknown {
  const bytes = readInputFile(file);
  if (!bytes) return undefined;
  if (!isUtf8(bytes)) blankNonAsciiInComments(bytes);
  const text = decodeUtf8Strict(bytes, file);
  const value = parseJsonc(text, file);
  assertJsonValueCount(value, file);
  rejectDuplicateKeys(text, file);
  return value;
}

/** Returns the line of `jsonPath` in `file`, or of its nearest ancestor that the file has. */
export function findJsonLineNumber(file: string, jsonPath: JSONPath): number {
  const text = readTextIfExists(file) ?? '';
  const tree = parseTree(text, [], PARSE_OPTIONS);
  const nodes = jsonPath.map((_, index) => tree && findNodeAtLocation(tree, jsonPath.slice(0, index + 1)));
  return text.slice(0, (nodes.findLast(Boolean) ?? tree)?.offset ?? 0).split(/\r\n?|\n/).length;
}
