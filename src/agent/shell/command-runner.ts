// Runs one agent's shell commands with the capabilities that the caller granted, and owns their processes.
import { setTimeout as delay } from 'node:timers/promises';
import type { WritePredicate } from '../../checkpoints/change-set.ts';
import type { Requirement } from '../permissions/capabilities.ts';
import { CommandAnalysis } from '../permissions/command-analysis.ts';
import { mayBeSandboxError } from '../permissions/sandbox-violations.ts';
import {
  CommandLauncher,
  type CommandRequest,
  type CommandRunnerOptions,
  type StartedCommand,
} from './command-launcher.ts';
import { CreatedPathGuard } from './created-path-guard.ts';
import type { Job } from './job.ts';
import type { PortTunnel } from './network-bridge.ts';
import { terminateProcesses } from './process-tree.ts';
import { describeIsolation, findMissingCapabilities } from './sandbox-diagnosis.ts';
import { SandboxResources } from './sandbox-resources.ts';

/** The operating system's size limit for one environment variable, less a margin. */
const MAX_COMMAND_BYTES = process.platform === 'win32' ? 30_000 : 120_000;
/** A background command that exits within this time is reported like a foreground command. */
const BACKGROUND_STARTUP_MS = 500;
/** A command that has exited, but still has a process after this time, has left it in the background. */
const LEFTOVER_PROCESS_DELAY_MS = 500;
const TIMEOUT_EXIT_CODE = 124;

interface OutputObserver {
  signal: AbortSignal;
  onOutput(text: string): void;
}

interface CommandObserver extends OutputObserver {
  /** Receives the auto-executed paths that a sandboxed command created. They are quarantined if it rejects. */
  approveCreatedPaths(paths: string[]): Promise<void>;
  /** Marks `text` as a part of the output that is for the model alone, and returns it. */
  toHint(text: string): string;
  onStart?(hasWritten: WritePredicate): void;
}

interface CommandRun {
  exitCode: number;
  output: string;
  timedOut: boolean;
  durationMs: number;
  /** The capabilities that the command appears to have lacked. */
  missingCapabilities: Requirement[];
  /** Whether the output has an error that the sandbox can cause. */
  mayBeBlocked: boolean;
  /** Terminates the processes that the command left running. */
  stop(): Promise<void>;
}

const joinLines = (...lines: (string | undefined)[]): string =>
  lines
    .map((line) => line?.trimEnd())
    .filter(Boolean)
    .join('\n');

const formatSurvivors = (pids: number[]): string | undefined =>
  pids.length > 0 ? `These processes could not be terminated: ${pids.join(', ')}.` : undefined;

export class CommandRunner {
  readonly #options: CommandRunnerOptions;
  readonly #resources = new SandboxResources();
  readonly #launcher: CommandLauncher;
  readonly #activeJobs = new Set<Job>();
  /** The id of a background command is its index plus one. */
  readonly #backgroundJobs: Job[] = [];
  /** The text of each running sandboxed command. */
  readonly #sandboxedCommands = new Map<Job, string>();
  /** Whether `stopAll` must search the machine's processes even if no job is active. */
  #mayHaveDaemons = false;

  constructor(options: CommandRunnerOptions) {
    this.#options = options;
    this.#launcher = new CommandLauncher(options, this.#resources);
    options.paths.temporaryDirectory = this.#resources.temporaryDirectory;
  }

  /** For each command that has a running process, a promise that resolves when it has none. */
  get runningJobs(): Promise<void>[] {
    return [...this.#activeJobs].map((job) => job.closed);
  }

  /** Throws if `command` cannot run in any sandbox mode. */
  analyzeCommand(command: string, workingDirectory?: string): CommandAnalysis {
    if (command.includes('\0')) throw new Error('A command cannot contain a NUL character.');
    if (Buffer.byteLength(command) > MAX_COMMAND_BYTES) {
      throw new Error(`The command is over ${MAX_COMMAND_BYTES} bytes. Put the text in a file with Write.`);
    }
    const { project, paths, shell } = this.#options;
    const analysis = new CommandAnalysis(command, {
      project,
      paths,
      workingDirectory,
      defaults: this.#launcher.createSandboxDefaults(),
      isPowerShell: shell.name === 'PowerShell',
    });
    const { interactiveEditor } = analysis;
    if (interactiveEditor) throw new Error(`${interactiveEditor} needs a terminal, so nothing ran. Use Read and Edit.`);
    return analysis;
  }

  /** Runs the command once. The caller checks permissions, creates checkpoints and decides whether to retry. */
  async run(request: CommandRequest, observer: CommandObserver): Promise<CommandRun> {
    const started = await this.#launcher.startCommand(request, observer.signal);
    this.#registerJob(started, request.analysis.command);
    observer.onStart?.((file) => started.sandbox?.observer?.hasWritten(file));
    const startTime = Date.now();
    const { exitCode, output } = await this.#waitForResult(started, request, observer);
    const { sandbox, job } = started;
    const { analysis } = request;
    void this.#reportBackgroundCommand(job, analysis.command);
    const { paths } = this.#options;
    const notes = sandbox ? describeIsolation(paths, analysis, sandbox.mounts, () => this.#listOtherCommands(job)) : [];
    // A read-only command prints file contents, which can quote any error message.
    const mayBeBlocked = sandbox !== undefined && !analysis.isReadOnly && mayBeSandboxError(output);
    return {
      exitCode,
      output: joinLines(output, ...notes.map(observer.toHint)),
      timedOut: exitCode === TIMEOUT_EXIT_CODE,
      durationMs: Date.now() - startTime,
      missingCapabilities:
        exitCode !== 0 || mayBeBlocked || analysis.isReadOnly
          ? findMissingCapabilities(paths, started, request, output)
          : [],
      mayBeBlocked,
      stop: () => job.stop(),
    };
  }

  /** Forwards one connection to `port` of a server that a sandboxed command started, if there is one. */
  async openPortTunnel(port: number): Promise<PortTunnel | undefined> {
    const namespace = this.#sandboxedCommands.size > 0 ? await this.#resources.getNetworkNamespace() : undefined;
    return namespace && (await import('./network-bridge.ts')).openPortTunnel(namespace, port);
  }

  /** Returns the status of background command `id` and its output since the previous call. */
  async readBackgroundOutput(
    id: number,
    { waitMs, kill }: { waitMs: number; kill: boolean },
    { signal, onOutput }: OutputObserver,
  ): Promise<string> {
    const job = this.#backgroundJobs[id - 1];
    if (!job) throw new Error(`There is no background command ${id}. Start one with run_in_background.`);
    const wasRunning = this.#activeJobs.has(job);
    await (kill ? job.stop() : job.waitForExit(waitMs, signal, onOutput));
    const status = job.exitCode === undefined ? 'Still running.' : `Exit code ${job.exitCode}`;
    return joinLines(
      kill && wasRunning ? (formatSurvivors(job.survivingPids) ?? 'Killed.') : status,
      job.output.drain(),
    );
  }

  /** Terminates every process that a command started. The runner remains usable. */
  async stopAll(): Promise<void> {
    const jobs = [...this.#activeJobs];
    if (jobs.length === 0 && !this.#mayHaveDaemons) return;
    this.#mayHaveDaemons = false;
    const survivingPids = await terminateProcesses(
      jobs.flatMap((job) => job.processGroupIds),
      this.#launcher.processTag,
    );
    const survivorsText = formatSurvivors(survivingPids);
    if (survivorsText) this.#options.onWarning(survivorsText);
    else await Promise.all(jobs.map((job) => job.closed));
  }

  async close(): Promise<void> {
    await this.stopAll();
    await this.#resources.dispose();
  }

  #registerJob({ job, sandbox }: StartedCommand, command: string): void {
    this.#activeJobs.add(job);
    // On Linux, a sandbox's processes end with its PID namespace.
    this.#mayHaveDaemons ||= !sandbox || process.platform !== 'linux';
    if (sandbox) this.#sandboxedCommands.set(job, command);
    void job.closed.then(() => {
      this.#activeJobs.delete(job);
      this.#sandboxedCommands.delete(job);
    });
  }

  async #reportBackgroundCommand(job: Job, command: string): Promise<void> {
    const { onBackgroundCommand } = this.#options;
    if (!onBackgroundCommand) return;
    if (job.exitCode !== undefined) await delay(LEFTOVER_PROCESS_DELAY_MS, undefined, { ref: false });
    if (this.#activeJobs.has(job)) onBackgroundCommand({ command, closed: job.closed, stop: () => job.stop() });
  }

  /** Lists the running sandboxed commands except `currentJob`, and assigns a background id to each that has none. */
  #listOtherCommands(currentJob: Job): { id: number; command: string }[] {
    return [...this.#sandboxedCommands]
      .filter(([job]) => job !== currentJob)
      .map(([job, command]) => ({
        id: this.#backgroundJobs.indexOf(job) + 1 || this.#backgroundJobs.push(job),
        command,
      }));
  }

  async #waitForResult(
    started: StartedCommand,
    { timeoutMs, runInBackground }: CommandRequest,
    observer: CommandObserver,
  ): Promise<{ exitCode: number; output: string }> {
    const { job, createdPaths } = started;
    const { signal, onOutput, approveCreatedPaths, toHint } = observer;
    await job.waitForExit(runInBackground ? BACKGROUND_STARTUP_MS : timeoutMs, signal, onOutput);
    let { exitCode } = job;
    let statusNote: string | undefined;
    if (exitCode === undefined && runInBackground && !signal.aborted) {
      exitCode = 0;
      const portNote = started.sandbox ? ' Its ports are closed to the user and to unsandboxed commands.' : '';
      statusNote = `[Running in the background with id ${this.#backgroundJobs.push(job)}${toHint(`: see BashOutput.${portNote}`)}]`;
    } else if (exitCode === undefined) {
      await job.stop();
      exitCode = TIMEOUT_EXIT_CODE;
      const survivorsText = formatSurvivors(job.survivingPids);
      const outcome = survivorsText ? `. ${survivorsText}` : ' and was killed.';
      statusNote = `[Timed out after ${timeoutMs} ms${outcome}${toHint(' Raise timeout (in ms), or set run_in_background')}]`;
    }
    const guard = createdPaths && new CreatedPathGuard({ ...this.#options, job, createdPaths, approveCreatedPaths });
    const denial = await guard?.checkCommand();
    signal.throwIfAborted();
    return { exitCode: exitCode || (denial ? 1 : 0), output: joinLines(job.output.drain(), statusNote, denial) };
  }
}
