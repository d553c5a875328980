// Limits on input whose size a user, client or repository controls.
import { closeSync, readSync } from 'node:fs';
import { openSync } from './byte-paths.ts';
import { decodeTextLenient } from './encoding.ts';
import { isMissingFileError, RoundhouseError } from './errors.ts';

/** The limit of stdin as a task, and of a plan, settings or `.env` file. */
export const MAX_INPUT_MEGABYTES = 10;
export const MAX_INPUT_BYTES: number = MAX_INPUT_MEGABYTES * 1_000_000;
const MAX_JSON_VALUE_COUNT = 100_000;
const CHUNK_BYTES = 64 * 1024;

/** Returns undefined if `file` does not exist. It counts the bytes that it reads, because a pipe or device has no size. */
export function readInputFile(file: string): Buffer | undefined {
  const descriptor = openIfExists(file);
  if (descriptor === undefined) return undefined;
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    const chunks: Buffer[] = [];
    let byteCount = 0;
    for (let length = readSync(descriptor, buffer); length > 0; length = readSync(descriptor, buffer)) {
      byteCount += length;
      if (byteCount > MAX_INPUT_BYTES) {
        throw new RoundhouseError('too_large', `${file} is larger than the limit of ${MAX_INPUT_MEGABYTES} MB.`);
      }
      chunks.push(Buffer.from(buffer.subarray(0, length)));
    }
    return Buffer.concat(chunks);
  } finally {
    closeSync(descriptor);
  }
}

/** Like `readInputFile`, and decodes leniently: invalid UTF-8 becomes U+FFFD. */
export function readInputText(file: string): string | undefined {
  const bytes = readInputFile(file);
  return bytes && decodeTextLenient(bytes);
}

/** Call before schema validation, which costs far more per invalid value than parsing does. */
export function assertJsonValueCount(root: unknown, sourceName: string): void {
  const values = [root];
  // The loop also visits the values that it appends.
  for (const value of values) {
    const children = typeof value === 'object' && value !== null ? Object.values(value) : [];
    if (values.length + children.length > MAX_JSON_VALUE_COUNT) {
      throw new RoundhouseError(
        'too_large',
        `${sourceName} has more than the limit of ${MAX_JSON_VALUE_COUNT} JSON values.`,
      );
    }
    for (const child of children) values.push(child);
  }
}

function openIfExists(file: string): number | undefined {
  try {
    return openSync(file, 'r');
  } catch (error) {
    if (isMissingFileError(error)) return undefined;
    throw error;
  }
}
