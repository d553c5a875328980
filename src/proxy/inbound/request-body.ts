import type { IncomingMessage } from 'node:http';
import { decodeTextLenient } from '../../util/encoding.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { parseJsonLossless } from '../../util/json.ts';
import { ApiError, createBadRequestError } from '../core/api-error.ts';
import { type LiteralRange, MIN_LONG_STRING_LENGTH, StringLiterals } from '../core/string-literals.ts';

const MAX_BODY_BYTES = 32 * 1024 * 1024;
const MAX_NESTING_DEPTH = 512;
/** A double represents every integer of up to this many digits exactly. */
const MAX_EXACT_DIGITS = 15;
const QUOTE = '"'.charCodeAt(0);
const BACKSLASH = '\\'.charCodeAt(0);
const OPEN_BRACE = '{'.charCodeAt(0);
const CLOSE_BRACE = '}'.charCodeAt(0);
const OPEN_BRACKET = '['.charCodeAt(0);
const CLOSE_BRACKET = ']'.charCodeAt(0);
const COLON = ':'.charCodeAt(0);
const SPACE = ' '.charCodeAt(0);
const ZERO = '0'.charCodeAt(0);
const NINE = '9'.charCodeAt(0);

interface JsonBody {
  body: unknown;
  /** Excludes whitespace between tokens. */
  byteLength: number;
  literals: StringLiterals;
}

/** Reads and parses a JSON body, with limits on size and nesting. */
export async function readJsonBody(request: IncomingMessage): Promise<JsonBody> {
  const encoding = request.headers['content-encoding'] ?? 'identity';
  if (encoding !== 'identity') throw new ApiError(415, `Send the body uncompressed, not as ${encoding}.`);
  const bytes = await readBytes(request);
  const { whitespaceCount, hasUnsafeInteger, longStrings } = scanJson(bytes);
  const literals = new StringLiterals();
  try {
    const body = literals.parseJson(bytes, longStrings, hasUnsafeInteger ? parseJsonLossless : JSON.parse);
    return { body, byteLength: bytes.length - whitespaceCount, literals };
  } catch {
    throw createBadRequestError(`The request body is not valid JSON: ${describeSyntaxError(bytes)}`);
  }
}

/** Parses the body in one piece, so that the error's position and excerpt refer to what the client sent. */
function describeSyntaxError(bytes: Buffer): string {
  try {
    JSON.parse(decodeTextLenient(bytes));
    return 'it cannot be parsed.';
  } catch (error) {
    return getErrorMessage(error);
  }
}

const createTooLargeError = (): ApiError => new ApiError(413, 'The request is larger than 32 MB.');

function readBytes(request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (Number(request.headers['content-length']) > MAX_BODY_BYTES) return reject(createTooLargeError());
    const chunks: Buffer[] = [];
    let byteLength = 0;
    request.on('data', (chunk: Buffer) => {
      byteLength += chunk.length;
      if (byteLength <= MAX_BODY_BYTES) chunks.push(chunk);
      else if (chunks.splice(0).length > 0) reject(createTooLargeError());
    });
    request.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    request.on('error', () =>
      reject(createBadRequestError('The connection closed before the request body was complete.')),
    );
  });
}

/** Scans the bytes outside strings, so that excessive nesting is rejected before `JSON.parse` allocates it. */
function scanJson(bytes: Buffer): { whitespaceCount: number; hasUnsafeInteger: boolean; longStrings: LiteralRange[] } {
  const longStrings: LiteralRange[] = [];
  let depth = 0;
  let whitespaceCount = 0;
  let digitCount = 0;
  let hasUnsafeInteger = false;
  let isAfterLongString = false;
  for (let index = 0; index < bytes.length; index++) {
    const code = bytes[index] as number;
    if (code >= ZERO && code <= NINE) {
      digitCount++;
      continue;
    }
    if (digitCount > MAX_EXACT_DIGITS) {
      hasUnsafeInteger ||= !Number.isSafeInteger(Number(bytes.toString('latin1', index - digitCount, index)));
    }
    digitCount = 0;
    if (code === QUOTE) {
      const start = index;
      index = findClosingQuote(bytes, start);
      isAfterLongString = index - start > MIN_LONG_STRING_LENGTH;
      if (isAfterLongString) longStrings.push([start, index + 1]);
    } else if (code <= SPACE) whitespaceCount++;
    else if (code === COLON) {
      // That string was a key.
      if (isAfterLongString) longStrings.pop();
      isAfterLongString = false;
    } else if (code === CLOSE_BRACE || code === CLOSE_BRACKET) depth--;
    else if ((code === OPEN_BRACE || code === OPEN_BRACKET) && ++depth > MAX_NESTING_DEPTH) {
      throw createBadRequestError(`The request is nested more than ${MAX_NESTING_DEPTH} levels deep.`);
    }
  }
  return { whitespaceCount, hasUnsafeInteger, longStrings };
}

/** Returns `bytes.length` for an unterminated string. A quote is escaped if an odd number of backslashes precedes it. */
function findClosingQuote(bytes: Buffer, openingIndex: number): number {
  for (let index = openingIndex; ; ) {
    index = bytes.indexOf(QUOTE, index + 1);
    if (index < 0) return bytes.length;
    let backslashCount = 0;
    while (bytes[index - backslashCount - 1] === BACKSLASH) backslashCount++;
    if (backslashCount % 2 === 0) return index;
  }
}
