// Most bytes of a large request are long strings that reach the provider unchanged: files, tool output and images.
// Copying their original JSON literals is several times faster than escaping and encoding them again.
import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { decodeTextLenient } from '../../util/encoding.ts';
import { type JsonObject, toWellFormedJson } from '../../util/json.ts';

/** The offsets of a string literal, including its quotes. */
export type LiteralRange = [start: number, end: number];

export const MIN_LONG_STRING_LENGTH = 1024;
/** Stands in for a long string in JSON text. It never leaves this process, so no request can contain it. */
const PLACEHOLDER = randomUUID();
/** Strings are written in about the order in which they were read, so a match is among the first of its length. */
const MAX_CANDIDATES = 4;

/** The long strings of one client request, with the bytes that they were parsed from. */
export class StringLiterals {
  /** Keyed by length, because a string key would be hashed in full. */
  readonly #entriesByLength = new Map<number, { value: string; literal: Buffer }[]>();

  /** Returns `parse` of the text of `bytes`, and records the string values at `ranges`. */
  parseJson(bytes: Buffer, ranges: LiteralRange[], parse: (text: string) => unknown): unknown {
    if (ranges.length === 0) return parse(decodeTextLenient(bytes));
    const parts: Buffer[] = [];
    let offset = 0;
    const values = ranges.map(([start, end], index) => {
      parts.push(bytes.subarray(offset, start), Buffer.from(`"${PLACEHOLDER}${index}"`));
      offset = end;
      return this.#parseLiteral(bytes.subarray(start, end));
    });
    parts.push(bytes.subarray(offset));
    return replacePlaceholders(parse(decodeTextLenient(Buffer.concat(parts))), values);
  }

  /** Serializes `body` like `toWellFormedJson`. Each recorded literal is used once, and then released. */
  encodeJson(body: unknown): Buffer {
    if (this.#entriesByLength.size === 0) return Buffer.from(toWellFormedJson(body));
    const literals: Buffer[] = [];
    const json = toWellFormedJson(body, (_key, value) => {
      const literal = typeof value === 'string' && this.#takeLiteral(value);
      if (!literal) return value;
      literals.push(literal);
      return PLACEHOLDER;
    });
    const parts: Buffer[] = [];
    for (const [index, text] of json.split(`"${PLACEHOLDER}"`).entries()) {
      if (index > 0) parts.push(literals[index - 1] as Buffer);
      parts.push(Buffer.from(text));
    }
    return Buffer.concat(parts);
  }

  #parseLiteral(literal: Buffer): string {
    const value = JSON.parse(literal.toString()) as string;
    if (value.isWellFormed() && isUtf8(literal)) {
      const entries = this.#entriesByLength.get(value.length) ?? [];
      entries.push({ value, literal });
      this.#entriesByLength.set(value.length, entries);
    }
    return value;
  }

  #takeLiteral(value: string): Buffer | undefined {
    const entries = this.#entriesByLength.get(value.length);
    const index = entries?.slice(0, MAX_CANDIDATES).findIndex((entry) => entry.value === value) ?? -1;
    return index < 0 ? undefined : entries?.splice(index, 1)[0]?.literal;
  }
}

/** Modifies objects in place. */
function replacePlaceholders(node: unknown, values: string[]): unknown {
  if (typeof node === 'string') {
    const isPlaceholder = node.length > PLACEHOLDER.length && node.startsWith(PLACEHOLDER);
    return isPlaceholder ? values[Number(node.slice(PLACEHOLDER.length))] : node;
  }
  if (typeof node !== 'object' || node === null) return node;
  if (Array.isArray(node)) return node.map((element) => replacePlaceholders(element, values));
  const container = node as JsonObject;
  for (const key in container) {
    const member = container[key];
    const replacement = replacePlaceholders(member, values);
    if (replacement !== member) container[key] = replacement;
  }
  return node;
}
