// Runs the process of one hook, outside the sandbox, with its input on stdin.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { findOnPath } from '../../util/executables.ts';
import { MAX_TIMER_MS } from '../../util/process.ts';
import {
  createProcessTag,
  killProcessGroupOnExit,
  PROCESS_TAG_VARIABLE,
  terminateProcesses,
} from '../shell/process-tree.ts';
import type { SpawnSpec } from '../shell/shell.ts';

const MAX_OUTPUT_CHARACTERS = 4_000_000;
/** How long to read after the hook has exited. A process that it left running can keep the pipes open. */
const OUTPUT_DRAIN_TIMEOUT_MS = 500;

interface HookProcessOptions {
  cwd: string;
  env: Record<string, string>;
  input: string;
  timeoutMs: number;
  signal: AbortSignal;
}

export interface HookProcessResult {
  /** Undefined if the process did not start, timed out or was killed. `stderr` then has the cause. */
  exitCode: number | undefined;
  stdout: string;
  stderr: string;
}

/** Kills the process group at the timeout, or when `signal` aborts. Rejects only if `signal` aborts. */
export async function runHookProcess(spawnSpec: SpawnSpec, options: HookProcessOptions): Promise<HookProcessResult> {
  const { cwd, env, input, timeoutMs, signal } = options;
  signal.throwIfAborted();
  // The tag has a root of its own, so that a daemon that the hook leaves running outlives Roundhouse.
  const processTag = createProcessTag(randomUUID());
  // For a bare name, Windows would run a program in `cwd` before one on the PATH.
  const isBareName = process.platform === 'win32' && !/[\\/]/.test(spawnSpec.file);
  const child = spawn((isBareName && findOnPath(spawnSpec.file)) || spawnSpec.file, spawnSpec.args, {
    cwd,
    env: { ...env, ...spawnSpec.env, [PROCESS_TAG_VARIABLE]: processTag },
    detached: process.platform !== 'win32',
    windowsHide: true,
  });
  const processGroupIds = child.pid === undefined ? [] : [child.pid];
  const unregisterProcessGroup = child.pid === undefined ? undefined : killProcessGroupOnExit(child.pid);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (chunk: string) => {
      if (output[name].length < MAX_OUTPUT_CHARACTERS) output[name] += chunk;
    });
  }
  // A hook need not read its input.
  child.stdin.on('error', () => {}).end(input);

  const { promise, resolve } = Promise.withResolvers<number | string>();
  const handleExit = (code: number | null, signalName: string | null): void =>
    resolve(code ?? `It was killed by ${signalName}.`);
  const handleAbort = (): void => resolve('It was stopped.');
  let timer = setTimeout(resolve, Math.min(timeoutMs, MAX_TIMER_MS), `It timed out after ${timeoutMs / 1000} s.`);
  child.on('error', (error) => resolve(`It did not start: ${error.message}`)).on('close', handleExit);
  child.on('exit', (code, signalName) => {
    clearTimeout(timer);
    timer = setTimeout(handleExit, OUTPUT_DRAIN_TIMEOUT_MS, code, signalName).unref();
  });
  signal.addEventListener('abort', handleAbort);
  const outcome = await promise;
  clearTimeout(timer);
  signal.removeEventListener('abort', handleAbort);
  if (typeof outcome === 'string') await terminateProcesses(processGroupIds, processTag);
  unregisterProcessGroup?.();
  child.stdout.destroy();
  child.stderr.destroy();
  signal.throwIfAborted();
  return typeof outcome === 'number'
    ? { exitCode: outcome, ...output }
    : { exitCode: undefined, stdout: '', stderr: outcome };
}
