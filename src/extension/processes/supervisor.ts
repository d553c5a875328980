import { type ChildProcessWithoutNullStreams, fork } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { type LogLevel, log } from '../../util/logger.ts';

/** The delay before each consecutive restart. The supervisor stops restarting after the last one. */
const RESTART_DELAYS_MS = [100, 400, 1600, 4000];
/** An uptime above this resets the crash count. */
const STABLE_UPTIME_MS = 30_000;
const SHUTDOWN_TIMEOUT_MS = 3000;
/** A remote window offers to forward the ports of every process whose command line lacks this argument. */
const SUPPRESS_PORT_FORWARDING_ARGUMENT = '_productName=VSCode';

interface SupervisorOptions<Connection> {
  /** Names the process in log lines and errors, such as "proxy". */
  name: string;
  entryFile: string;
  getEnvironment(): NodeJS.ProcessEnv;
  /** Initializes a new process, and resolves when it accepts requests. */
  connect(child: ChildProcessWithoutNullStreams): Promise<Connection>;
  /** Called when all restarts have failed and no `getConnection` call is pending to receive the error. */
  onRestartFailure(error: Error): void;
}

/** Starts a child process on first use, and restarts it with exponential backoff when it exits. */
export class ProcessSupervisor<Connection> {
  readonly #options: SupervisorOptions<Connection>;
  #connection?: Promise<Connection>;
  #child?: ChildProcessWithoutNullStreams;
  #crashCount = 0;
  #pendingCallerCount = 0;
  #isDisposed = false;

  constructor(options: SupervisorOptions<Connection>) {
    this.#options = options;
  }

  get isStarted(): boolean {
    return this.#connection !== undefined;
  }

  async getConnection(): Promise<Connection> {
    this.#connection ??= this.#start();
    this.#pendingCallerCount++;
    return this.#connection.finally(() => this.#pendingCallerCount--);
  }

  dispose(): void {
    this.#isDisposed = true;
    this.stop();
  }

  /** Ends the running process. The next `getConnection` call starts another. */
  stop(): void {
    const child = this.#child;
    this.#child = undefined;
    this.#connection = undefined;
    if (!child?.connected) return;
    // A child exits when its IPC channel closes, which also happens if this process crashes.
    child.disconnect();
    setTimeout(() => child.kill('SIGKILL'), SHUTDOWN_TIMEOUT_MS).unref();
  }

  async #start(previousExitReason?: string): Promise<Connection> {
    if (previousExitReason) await this.#waitBeforeRestart(previousExitReason);
    if (this.#isDisposed) throw new RoundhouseError('closing', 'The window is closing.');
    const startedAt = Date.now();
    const { child, exitReason } = this.#spawn();
    try {
      const earlyExit = exitReason.then((reason) => Promise.reject(reason));
      const connection = await Promise.race([this.#options.connect(child), earlyExit]);
      void exitReason.then((reason) => child === this.#child && this.#restart(reason, Date.now() - startedAt));
      return connection;
    } catch (error) {
      // If the child exited, its exit status is more informative than the error of the pending call.
      const reason = child.connected ? getErrorMessage(error) : await exitReason;
      child.kill();
      return this.#start(reason);
    }
  }

  #spawn(): { child: ChildProcessWithoutNullStreams; exitReason: Promise<string> } {
    const { name, entryFile, getEnvironment } = this.#options;
    // Without `execArgv`, the child would inherit the extension host's Node flags.
    const forkOptions = { env: getEnvironment(), execArgv: [], silent: true };
    const child = fork(entryFile, [SUPPRESS_PORT_FORWARDING_ARGUMENT], forkOptions) as ChildProcessWithoutNullStreams;
    this.#child = child;
    log.info(`The ${name} started.`, { pid: child.pid });
    child.stdin.on('error', (error) => log.debug(`${name}: ${error.message}`));
    createInterface(child.stderr).on('line', (line) => {
      const [, level = 'warn', text = line] = line.match(/^\[(debug|info|warn|error)\] (.*)/) ?? [];
      log[level as LogLevel](`${name}: ${text}`);
    });
    const exitReason = new Promise<string>((resolve) => {
      child.on('error', (error) => resolve(error.message));
      child.on('exit', (code, signal) => resolve(signal ? `killed by ${signal}` : `exit code ${code}`));
    });
    return { child, exitReason };
  }

  #restart(exitReason: string, uptimeMs: number): void {
    if (uptimeMs > STABLE_UPTIME_MS) this.#crashCount = 0;
    this.#connection = this.#start(exitReason);
    this.#connection.catch((error: Error) => {
      if (this.#pendingCallerCount === 0 && !this.#isDisposed) this.#options.onRestartFailure(error);
    });
  }

  /** Throws `child_failed` once `RESTART_DELAYS_MS` is exhausted, and resets so that the next call starts a process. */
  async #waitBeforeRestart(exitReason: string): Promise<void> {
    const { name } = this.#options;
    const delayMs = RESTART_DELAYS_MS[this.#crashCount++];
    log.warn(`The ${name} exited (${exitReason}).`);
    await delay(delayMs ?? 0);
    if (delayMs !== undefined) return;
    this.#crashCount = 0;
    this.#connection = undefined;
    throw new RoundhouseError(
      'child_failed',
      `The Roundhouse ${name} exited repeatedly (${exitReason}). See the Roundhouse log for the cause. It restarts on next use.`,
    );
  }
}
