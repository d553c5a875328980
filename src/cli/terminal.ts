// The command line's stdout, stderr and signal handling.

import { styleText } from 'node:util';
import { formatErrorMessage, getErrorCode, getErrorMessage } from '../util/errors.ts';
import { STOP_SIGNALS } from '../util/process.ts';
import { escapeControlCharacters } from '../util/sanitize.ts';

/** Under `npm start`, one Ctrl+C delivers two signals: one from the terminal and one from npm. */
const DUPLICATE_SIGNAL_WINDOW_MS = 300;

export const printJson = (value: object): void => void process.stdout.write(`${JSON.stringify(value)}\n`);

/** Falsy entries are omitted. */
export type OptionalTexts = (string | false | null | undefined)[];

/** Writes `lines` with their control characters escaped. */
function writeLines(stream: NodeJS.WriteStream, lines: OptionalTexts): void {
  stream.write(`${escapeControlCharacters(lines.filter(Boolean).join('\n'))}\n`);
}

export const printToStdout = (...lines: OptionalTexts): void => writeLines(process.stdout, lines);

export const printToStderr = (...lines: OptionalTexts): void => writeLines(process.stderr, lines);

export type TextStyle = Parameters<typeof styleText>[0];

/** Prints a line on stderr, with its control characters escaped. */
export function printStyledLine(text: string, style: TextStyle = 'reset'): void {
  process.stderr.write(`${styleText(style, escapeControlCharacters(text), { stream: process.stderr })}\n`);
}

/** Returns `YYYY-MM-DD HH:MM` in the local time zone. */
export const formatLocalTime = (timeMs: number): string => new Date(timeMs).toLocaleString('sv').slice(0, -3);

/** Returns the message of `error`, with a remediation for common system errors. */
export function formatCliError(error: unknown): string {
  const { code, syscall } = (error ?? {}) as NodeJS.ErrnoException;
  if (syscall === 'uv_cwd') return 'The current directory no longer exists. Change to one that does.';
  if (code === 'ENOSPC' || code === 'EDQUOT') return `The disk is full (${getErrorMessage(error)}). Free some space.`;
  return formatErrorMessage(error);
}

/** Ignores a pipe that a reader such as `head` closed. Any other stdout write error exits with code 1. */
export function handleOutputErrors(): void {
  process.stderr.on('error', () => {});
  process.stdout.on('error', (error) => {
    if (getErrorCode(error) === 'EPIPE' || getErrorCode(error) === 'ECONNRESET') return;
    process.stderr.write(`roundhouse: The output could not be written (${error.message}).\n`);
    process.exit(1);
  });
}

/** Aborts on the first stop signal, for a graceful shutdown. A second signal exits immediately with code 130. */
export function createShutdownSignal(): AbortSignal {
  const controller = new AbortController();
  let firstSignalTime: number | undefined;
  for (const signalName of STOP_SIGNALS) {
    process.on(signalName, () => {
      firstSignalTime ??= performance.now();
      if (performance.now() - firstSignalTime > DUPLICATE_SIGNAL_WINDOW_MS) process.exit(130);
      controller.abort();
    });
  }
  // A reader such as `head` has closed the pipe, so nothing would read further output.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => controller.abort());
  return controller.signal;
}
