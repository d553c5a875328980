// The two text-decoding policies, which drop a byte-order mark and do not detect the encoding, and a check for UTF-16.

import { RoundhouseError } from './errors.ts';

/** For configuration and import files. Throws an error that names `sourceName` if `bytes` is not valid UTF-8. */
export function decodeUtf8Strict(bytes: Uint8Array, sourceName: string, errorCode = 'invalid_file'): string {
  return runDecoder(() => new TextDecoder('utf-8', { fatal: true }).decode(bytes), sourceName, errorCode);
}

/** Returns a function that decodes consecutive chunks like `decodeUtf8Strict`. An empty chunk ends the input. */
export function createUtf8ChunkDecoder(sourceName: string): (chunk: Uint8Array) => string {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  return (chunk) => runDecoder(() => decoder.decode(chunk, { stream: chunk.length > 0 }), sourceName, 'invalid_file');
}

function runDecoder(decode: () => string, sourceName: string, errorCode: string): string {
  try {
    return decode();
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    throw new RoundhouseError(errorCode, `${sourceName} is not UTF-8 text. Save it as UTF-8, and try again.`);
  }
}

/** Whether `bytes` is a whole number of code units that starts with the UTF-16LE byte-order mark. */
export const isUtf16Le = (bytes: Uint8Array): boolean =>
  bytes[0] === 0xff && bytes[1] === 0xfe && bytes.length % 2 === 0;

/** For command output and web pages. Invalid sequences become U+FFFD; an unknown `charset` throws a `RangeError`. */
export const decodeTextLenient = (bytes: Uint8Array, charset = 'utf-8'): string =>
  new TextDecoder(charset).decode(bytes);
