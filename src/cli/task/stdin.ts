// Reads the text of a task from stdin, up to the input limit.

import { createUsageError } from '../../util/errors.ts';
import { MAX_INPUT_BYTES, MAX_INPUT_MEGABYTES } from '../../util/input-limits.ts';
import { log } from '../../util/logger.ts';
import { isStdinFromPipeline } from './pipe-writers.ts';

/** Many parent processes leave stdin open and never write to it. */
const FIRST_BYTE_TIMEOUT_SECONDS = 3;

/** Reads to the end of stdin. Unless `isRequired`, returns an empty string if it is silent until the timeout and not from a pipeline. */
export async function readStdin({ isRequired }: { isRequired: boolean }): Promise<string> {
  const { stdin } = process;
  const chunks: Buffer[] = [];
  let byteCount = 0;
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  function handleTimeout(): void {
    if (isRequired) return;
    if (byteCount > 0 || isStdinFromPipeline()) {
      log.warn('Waiting for the end of stdin, which is part of the task.');
      return;
    }
    log.warn(
      `stdin was silent for ${FIRST_BYTE_TIMEOUT_SECONDS} s, so the task runs without it. Use "--task -" to wait for it, or "< /dev/null" to skip the wait.`,
    );
    resolve();
  }
  const timer = setTimeout(handleTimeout, FIRST_BYTE_TIMEOUT_SECONDS * 1000);
  stdin.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    byteCount += chunk.length;
    if (byteCount <= MAX_INPUT_BYTES) return;
    reject(
      createUsageError(`stdin is larger than ${MAX_INPUT_MEGABYTES} MB. Save it to a file, and name that in the task.`),
    );
  });
  stdin.once('end', resolve);
  // `nohup` leaves stdin open for writing only, so that a read fails.
  stdin.once('error', (error) => (isRequired || byteCount > 0 ? reject(error) : resolve()));
  try {
    await promise;
  } finally {
    clearTimeout(timer);
    if (!stdin.isTTY) stdin.destroy();
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.includes(0))
    throw createUsageError('stdin contains NUL bytes. Pipe UTF-8 text, or name the file in the task.');
  return new TextDecoder().decode(bytes);
}
