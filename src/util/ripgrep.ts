import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { takeHead } from './text.ts';

const TIMEOUT_SECONDS = 60;
const MAX_STDERR_LENGTH = 1000;

interface RipgrepOptions {
  args: string[];
  cwd: string;
  signal: AbortSignal;
  /** The character that terminates each output record. */
  separator: '\n' | '\0';
  /** Return false to stop the search. */
  onRecord(record: string): boolean;
  /** Enables ripgrep's debug log, whose messages go here and not into the returned stderr. */
  onDebugMessage?(message: string): void;
}

/**
 * Runs the bundled ripgrep and streams its records to `onRecord`. Resolves with stderr, which is non-empty after an
 * unreadable directory as well as after an invalid pattern.
 */
export async function runRipgrep(options: RipgrepOptions): Promise<string> {
  const { args, cwd, signal, separator, onRecord, onDebugMessage } = options;
  // `spawn` would report a missing `cwd` as a missing executable.
  if (!existsSync(cwd)) throw new Error(`The directory ${cwd} no longer exists.`);
  const { rgPath } = await import('@vscode/ripgrep');
  const child = spawn(
    rgPath,
    ['--no-config', '--hidden', '--path-separator=/', ...(onDebugMessage ? ['--debug'] : []), ...args],
    {
      cwd,
      signal,
      timeout: TIMEOUT_SECONDS * 1000,
      stdio: ['ignore', 'pipe', 'pipe'],
      windowsHide: true,
    },
  );
  let partialRecord = '';
  let stderr = '';
  let isStopped = false;
  let partialMessage = '';
  const handleMessage = (message: string): void => {
    if (message.startsWith('rg: DEBUG|')) onDebugMessage?.(message);
    else stderr = takeHead(`${stderr}${message}\n`, MAX_STDERR_LENGTH);
  };
  child.stderr.setEncoding('utf8').on('data', (chunk: string) => {
    // A message can have several lines.
    const messages = (partialMessage + chunk).split(/\n(?=rg: )/);
    partialMessage = messages.pop() ?? '';
    for (const message of messages) handleMessage(message);
  });
  child.stdout.setEncoding('utf8').on('data', (chunk: string) => {
    const records = (partialRecord + chunk).split(separator);
    partialRecord = records.pop() ?? '';
    isStopped ||= !records.every((record) => onRecord(record));
    if (isStopped) child.kill();
  });
  const [exitCode] = await once(child, 'close');
  if (!isStopped || partialMessage.endsWith('\n')) handleMessage(partialMessage);
  if (exitCode === null && !isStopped) {
    throw new Error(`The search timed out after ${TIMEOUT_SECONDS} seconds. Pass a narrower path.`);
  }
  return stderr.trim();
}
