// Reads a JSON object of any size whose members are mostly lists, one list item at a time. The file may have comments
// and trailing commas. This module only finds where each item ends: `JSON.parse` or `parseJsonc` parses it.

import { closeSync, openSync, readSync } from 'node:fs';
import path from 'node:path';
import { createUtf8ChunkDecoder } from './encoding.ts';
import { RoundhouseError } from './errors.ts';
import { parseJsonc } from './jsonc.ts';

const CHUNK_BYTES = 64 * 1024;
/** The start of a string or a comment, or a character that delimits values. */
const DELIMITER = /["{}[\],:]|\/[/*]/g;
const WHITESPACE = /[ \t\r\n]*/y;

export interface JsonMemberVisitor {
  onList(name: string): void;
  onListItem(name: string, index: number, item: unknown): void;
  /** Called for a member that is not a list. */
  onValue(name: string, value: unknown): void;
}

/** Visits the members of the root object of `file`. `maxValueLength` limits one item or other member, in characters. */
export function readJsonMembers(
  file: string,
  maxValueLength: number,
  visitor: JsonMemberVisitor,
): 'object' | 'empty' | 'other' {
  const descriptor = openSync(file, 'r');
  try {
    const reader = new JsonReader(descriptor, path.basename(file), maxValueLength);
    if (reader.peekCharacter() === undefined) return 'empty';
    if (!reader.skipCharacter('{')) return 'other';
    reader.readSequence('}', () => {
      const name = reader.readValue();
      if (typeof name !== 'string' || !reader.skipCharacter(':')) throw reader.createError('property name expected');
      if (!reader.skipCharacter('[')) return visitor.onValue(name, reader.readValue());
      visitor.onList(name);
      reader.readSequence(']', (index) => visitor.onListItem(name, index, reader.readValue()));
    });
    if (reader.peekCharacter() !== undefined) throw reader.createError('end of file expected');
    return 'object';
  } finally {
    closeSync(descriptor);
  }
}

const countLineBreaks = (text: string): number => text.split(/\r\n?|\n/).length - 1;

class JsonReader {
  readonly #descriptor: number;
  readonly #fileName: string;
  readonly #maxValueLength: number;
  readonly #decodeChunk: (chunk: Uint8Array) => string;
  /** The part of the file that is in memory, and the position in it. */
  #text = '';
  #offset = 0;
  #discardedLineCount = 0;

  constructor(descriptor: number, fileName: string, maxValueLength: number) {
    this.#descriptor = descriptor;
    this.#fileName = fileName;
    this.#maxValueLength = maxValueLength;
    this.#decodeChunk = createUtf8ChunkDecoder(fileName);
  }

  /** Skips whitespace and comments. Returns undefined at the end of the file. */
  peekCharacter(): string | undefined {
    for (;;) {
      WHITESPACE.lastIndex = this.#offset;
      WHITESPACE.test(this.#text);
      this.#offset = WHITESPACE.lastIndex;
      const character = this.#text[this.#offset];
      if (character !== undefined && character !== '/') return character;
      const commentEnd = character && this.#findCommentEnd(this.#offset);
      if (commentEnd) this.#offset = commentEnd;
      else if (!this.#readChunk()) return this.#text.startsWith('//', this.#offset) ? undefined : character;
    }
  }

  /** Returns false, and skips nothing, if the next character is not `expected`. */
  skipCharacter(expected: string): boolean {
    const isMatch = this.peekCharacter() === expected;
    if (isMatch) this.#offset++;
    return isMatch;
  }

  /** Calls `readElement` for each comma-separated element up to `terminator`. */
  readSequence(terminator: string, readElement: (index: number) => void): void {
    for (let index = 0; !this.skipCharacter(terminator); index++) {
      readElement(index);
      if (!this.skipCharacter(',') && this.peekCharacter() !== terminator) {
        throw this.createError(`comma or ${terminator} expected`);
      }
    }
  }

  readValue(): unknown {
    this.peekCharacter();
    let end = this.#findValueEnd();
    while (end === undefined) end = this.#readChunk() ? this.#findValueEnd() : this.#text.length;
    if (end === this.#offset) throw this.createError('value expected');
    const value = this.#parseValue(this.#text.slice(this.#offset, end));
    this.#offset = end;
    return value;
  }

  createError(description: string): RoundhouseError {
    const location = `${this.#fileName}:${this.#countPrecedingLines() + 1}`;
    return new RoundhouseError('invalid_file', `${location}: ${description}. The file must be JSON in UTF-8.`);
  }

  #countPrecedingLines(): number {
    return this.#discardedLineCount + countLineBreaks(this.#text.slice(0, this.#offset));
  }

  #parseValue(text: string): unknown {
    try {
      return JSON.parse(text);
    } catch {
      // Slower, but accepts comments and trailing commas, and reports the line of a syntax error.
      return parseJsonc(text, this.#fileName, () => this.#countPrecedingLines());
    }
  }

  /** Each `find` method returns the index after its token, or undefined if that is not yet in memory. */
  #findValueEnd(): number | undefined {
    let depth = 0;
    for (let index: number | undefined = this.#offset; index !== undefined; ) {
      DELIMITER.lastIndex = index;
      const match = DELIMITER.exec(this.#text);
      if (!match) return undefined;
      const [token] = match;
      index = match.index + 1;
      if (token === '"') index = this.#findStringEnd(match.index);
      else if (token.length > 1) index = this.#findCommentEnd(match.index);
      else if (token === '{' || token === '[') depth++;
      else if (depth === 0) return match.index;
      else if ((token === '}' || token === ']') && --depth === 0) return index;
    }
    return undefined;
  }

  #findStringEnd(start: number): number | undefined {
    for (let quote = this.#text.indexOf('"', start + 1); quote >= 0; quote = this.#text.indexOf('"', quote + 1)) {
      let backslashCount = 0;
      while (this.#text[quote - 1 - backslashCount] === '\\') backslashCount++;
      if (backslashCount % 2 === 0) return quote + 1;
    }
    return undefined;
  }

  #findCommentEnd(start: number): number | undefined {
    const comment = /\/\/[^\r\n]*[\r\n]|\/\*[\s\S]*?\*\//y;
    comment.lastIndex = start;
    return comment.test(this.#text) ? comment.lastIndex : undefined;
  }

  /** Discards the text before the position, and appends more. Returns false at the end of the file. */
  #readChunk(): boolean {
    const pendingLength = this.#text.length - this.#offset;
    if (pendingLength > this.#maxValueLength) {
      throw this.createError(`a value is not closed within ${this.#maxValueLength} characters`);
    }
    // An incomplete value is scanned again from its start, so the buffer doubles to keep the total work linear.
    const buffer = Buffer.allocUnsafe(Math.max(CHUNK_BYTES, pendingLength));
    let byteCount = 0;
    for (let readCount = 1; readCount > 0 && byteCount < buffer.length; byteCount += readCount) {
      readCount = readSync(this.#descriptor, buffer, byteCount, buffer.length - byteCount, null);
    }
    // A final carriage return is kept, so that a line ending is not counted in two chunks.
    const discardedLength = this.#offset - (this.#text[this.#offset - 1] === '\r' ? 1 : 0);
    this.#discardedLineCount += countLineBreaks(this.#text.slice(0, discardedLength));
    this.#offset -= discardedLength;
    this.#text = this.#text.slice(discardedLength) + this.#decodeChunk(buffer.subarray(0, byteCount));
    return byteCount > 0;
  }
}
