// One running shell command: its process, its exit code and its bounded output.
import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import { OutputBuffer } from '../output-buffer.ts';
import type { OutputStore } from '../output-store.ts';
import { killProcessGroupOnExit, PROCESS_TAG_VARIABLE, terminateProcesses } from './process-tree.ts';
import type { SpawnSpec } from './shell.ts';

const OUTPUT_FLUSH_INTERVAL_MS = 50;
/** How long to wait for the remaining output of a shell that was killed before it printed the exit marker. */
const OUTPUT_DRAIN_TIMEOUT_MS = 500;
/** How long to wait for the wrapper shell to exit after its command has exited. */
const SHELL_EXIT_GRACE_MS = 100;

interface JobOptions {
  spawnSpec: SpawnSpec;
  cwd: string;
  env: Record<string, string>;
  processTag: string;
  /** The text that the wrapper script prints before the exit code. Its first character must not occur in it again. */
  exitMarker: string;
  /** The exit code to report if the wrapper script exits with 0 without printing `exitMarker`. */
  fallbackExitCode: number;
  outputs?: OutputStore;
  /** Removes credentials from each chunk of output. */
  redactOutput(text: string): string;
}

export class Job {
  readonly output: OutputBuffer;
  /** Resolves when the wrapper shell exits. It waits for the processes that the command left in the background. */
  readonly closed: Promise<void>;
  /** Set when the command itself exits. Its background processes can still be running. */
  exitCode: number | undefined;
  /** The ids of the processes that the last `stop` could not terminate. */
  survivingPids: number[] = [];
  readonly #commandExit = Promise.withResolvers<void>();
  readonly #child: ChildProcess;
  readonly #processTag: string;
  readonly #redactOutput: JobOptions['redactOutput'];
  readonly #unflushedOutput = new OutputBuffer();
  /** The end of stdout, withheld while it can be the start of the exit marker. */
  #pendingStdout = '';
  #isClosed = false;

  constructor({ spawnSpec, cwd, env, processTag, exitMarker, fallbackExitCode, outputs, redactOutput }: JobOptions) {
    this.#redactOutput = redactOutput;
    this.output = new OutputBuffer(outputs);
    const child = spawn(spawnSpec.file, spawnSpec.args, {
      cwd,
      env: { ...env, ...spawnSpec.env, [PROCESS_TAG_VARIABLE]: processTag },
      // In a new session, one signal reaches the whole process group, and there is no terminal to prompt on.
      detached: process.platform !== 'win32',
      stdio: ['ignore', 'pipe', 'pipe'],
      windowsHide: true,
    });
    this.#child = child;
    this.#processTag = processTag;
    const unregisterProcessGroup = child.pid === undefined ? undefined : killProcessGroupOnExit(child.pid);
    const closed = Promise.withResolvers<void>();
    this.closed = closed.promise;
    const handleClose = (code: number | null, signal: NodeJS.Signals | null): void => {
      this.#appendOutput(this.#pendingStdout);
      this.#pendingStdout = '';
      this.#isClosed = true;
      unregisterProcessGroup?.();
      this.#setExitCode(signal ? 128 + constants.signals[signal] : code || fallbackExitCode);
      closed.resolve();
    };
    const exitPattern = new RegExp(`${exitMarker}(-?\\d+);`);
    child.stdout.setEncoding('utf8').on('data', (chunk: string) => this.#handleStdout(chunk, exitMarker, exitPattern));
    child.stderr.setEncoding('utf8').on('data', (chunk: string) => this.#appendOutput(chunk));
    child.on('error', (error) => this.#appendOutput(`The shell did not start in ${cwd}: ${error.message}`));
    child.on('exit', (code, signal) => setTimeout(handleClose, OUTPUT_DRAIN_TIMEOUT_MS, code, signal).unref());
    child.on('close', handleClose);
  }

  /** The id of the job's process group. Empty once the job has closed, because the system can reuse the id. */
  get processGroupIds(): number[] {
    return this.#isClosed || this.#child.pid === undefined ? [] : [this.#child.pid];
  }

  /** Streams output to `onOutput` until the command exits, `timeoutMs` elapses or `signal` aborts. */
  async waitForExit(timeoutMs: number, signal: AbortSignal, onOutput: (text: string) => void): Promise<void> {
    const flushOutput = (): void => {
      const text = this.#unflushedOutput.drain();
      if (text) onOutput(text);
    };
    const { promise, resolve } = Promise.withResolvers<unknown>();
    const timeout = setTimeout(resolve, signal.aborted ? 0 : timeoutMs);
    const flushInterval = setInterval(flushOutput, OUTPUT_FLUSH_INTERVAL_MS);
    signal.addEventListener('abort', resolve);
    await Promise.race([promise, this.#commandExit.promise]);
    signal.removeEventListener('abort', resolve);
    clearTimeout(timeout);
    clearInterval(flushInterval);
    flushOutput();
  }

  /** Returns true if the command has exited and left no process running. */
  async isClosedAfterGracePeriod(): Promise<boolean> {
    if (this.exitCode !== undefined) {
      await Promise.race([this.closed, delay(SHELL_EXIT_GRACE_MS, undefined, { ref: false })]);
    }
    return this.#isClosed;
  }

  async stop(): Promise<void> {
    this.survivingPids = await terminateProcesses(this.processGroupIds, this.#processTag);
    if (this.survivingPids.length > 0) return;
    await this.closed;
    this.#child.stdout?.destroy();
    this.#child.stderr?.destroy();
  }

  #handleStdout(chunk: string, exitMarker: string, exitPattern: RegExp): void {
    const text = this.#pendingStdout + chunk;
    const exitCode = exitPattern.exec(text)?.[1];
    const markerIndex = text.lastIndexOf(exitMarker.charAt(0));
    const endsWithPartialMarker =
      exitCode === undefined &&
      markerIndex >= 0 &&
      exitMarker.startsWith(text.slice(markerIndex, markerIndex + exitMarker.length));
    this.#pendingStdout = endsWithPartialMarker ? text.slice(markerIndex) : '';
    this.#appendOutput(endsWithPartialMarker ? text.slice(0, markerIndex) : text.replace(exitPattern, ''));
    if (exitCode !== undefined) this.#setExitCode(Number(exitCode));
  }

  #setExitCode(exitCode: number): void {
    this.exitCode ??= exitCode;
    this.#commandExit.resolve();
  }

  #appendOutput(chunk: string): void {
    const text = this.#redactOutput(chunk);
    this.output.append(text);
    this.#unflushedOutput.append(text);
  }
}
