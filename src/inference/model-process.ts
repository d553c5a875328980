import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { RoundhouseError } from '../util/errors.ts';
import { createStreamingClient, type StreamingCallOptions, type StreamingClient } from '../util/ipc.ts';
import { log } from '../util/logger.ts';
import { resolveEntryPoint } from '../util/paths.ts';
import { getRunAsNodeEnvironment } from '../util/process.ts';
import { assertOnnxRuntime } from './runtime.ts';

/** The runtime needs no API key, so the worker inherits only the variables that a process needs to start. */
const INHERITED_VARIABLES = /^(PATH|SYSTEMROOT|HOME|USERPROFILE|TE?MP|TMPDIR|LANG|(DY)?LD_LIBRARY_PATH)$/i;
/** An uncaught JavaScript error or C++ exception, as printed to stderr. */
const FATAL_ERROR_LINE = /^(\w*Error|terminate)\b.*/m;

/**
 * The parent's handle on a worker process that runs ONNX models. The first request starts the process, the idle
 * timeout stops it, and the next request after a crash starts a new one. `model-worker.ts` is the other side.
 */
export class ModelProcess<Request, Event, Result> {
  readonly #entryName: string;
  readonly #getIdleTimeoutSeconds: () => number;
  #worker?: { child: ChildProcess; client: StreamingClient<Request, Event, Result> };
  #idleTimer?: NodeJS.Timeout;
  #pendingCount = 0;

  constructor(entryName: string, getIdleTimeoutSeconds: () => number) {
    this.#entryName = entryName;
    this.#getIdleTimeoutSeconds = getIdleTimeoutSeconds;
  }

  /** Aborting `options.signal` rejects immediately; the worker stops before its next forward pass. */
  async sendRequest(request: Request, options: StreamingCallOptions<Event> = {}): Promise<Result> {
    options.signal?.throwIfAborted();
    if (!this.#worker) {
      const child = this.#spawnChild();
      this.#worker = { child, client: createStreamingClient(child, 'model_failed') };
    }
    this.#pendingCount++;
    this.#updateIdleState();
    try {
      return await this.#worker.client.call(request, options);
    } finally {
      this.#pendingCount--;
      this.#updateIdleState();
    }
  }

  async close(): Promise<void> {
    const child = this.#worker?.child;
    if (!child) return;
    this.#detachChild(child, new RoundhouseError('model_closed', 'The local model was unloaded.'));
    child.ref();
    if (child.kill('SIGKILL')) await once(child, 'exit');
  }

  #spawnChild(): ChildProcess {
    assertOnnxRuntime();
    const child = fork(resolveEntryPoint(this.#entryName), {
      env: createWorkerEnvironment(),
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    let fatalErrorLine = '';
    child.stderr?.on('data', (text) => {
      fatalErrorLine = FATAL_ERROR_LINE.exec(text)?.[0] ?? fatalErrorLine;
    });
    const onExit = (cause: string): void => this.#detachChild(child, createCrashError(cause, fatalErrorLine));
    log.debug('Started a local model process', { entry: this.#entryName, pid: child.pid });
    return child
      .on('error', (error) => onExit(error.message))
      .on('close', (code, signal) => onExit(signal ?? `exit code ${code}`));
  }

  #detachChild(child: ChildProcess, error: Error): void {
    if (this.#worker?.child !== child) return;
    this.#worker.client.rejectPendingCalls(error);
    this.#worker = undefined;
  }

  /** An idle worker is unreferenced, so that it does not keep the parent's event loop alive. */
  #updateIdleState(): void {
    clearTimeout(this.#idleTimer);
    const isIdle = this.#pendingCount === 0;
    const child = this.#worker?.child;
    for (const handle of [child, child?.channel, child?.stderr as Socket | undefined]) {
      handle?.[isIdle ? 'unref' : 'ref']();
    }
    if (isIdle) this.#idleTimer = setTimeout(() => this.close(), this.#getIdleTimeoutSeconds() * 1000).unref();
  }
}

function createWorkerEnvironment(): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED_VARIABLES.test(name));
  // By default, onnxruntime creates a device id and reports each loaded model to its vendor.
  return { ...Object.fromEntries(inherited), ...getRunAsNodeEnvironment(), ORT_DISABLE_TELEMETRY: '1' };
}

function createCrashError(cause: string, fatalErrorLine: string): RoundhouseError {
  const explanation = fatalErrorLine
    ? `: ${fatalErrorLine}`
    : ', most likely for lack of memory. Try again, with a smaller model or a lower localContextTokens if it recurs.';
  return new RoundhouseError('model_crashed', `The local model's process stopped (${cause})${explanation}`);
}
