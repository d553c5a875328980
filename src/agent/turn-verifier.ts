// Verifies one turn: runs its verify command before the first change and after the model's answer, and reports on it.
import { randomUUID } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { claimVerifyOffer } from '../config/verify-command.ts';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { resolveSymlinks, toPosixPath } from '../util/path-resolution.ts';
import { formatFileList } from '../util/text.ts';
import { isCodeFile, isTestFile } from './file-roles.ts';
import type { Verification } from './host.ts';
import { formatStoppedCall } from './interruption.ts';
import type { ToolCallOutcome } from './loop-guards.ts';
import { wrapInTag } from './markers.ts';
import { createTextBlock } from './messages.ts';
import { OutputBuffer } from './output-buffer.ts';
import { PermissionDeniedError } from './permissions/approvals.ts';
import type { AgentSession } from './session.ts';
import { detectTestCommand, readPackageScripts } from './test-command.ts';
import { BASELINE_CALL, BUILT_IN_TOOLS, VERIFY_CALL } from './tools/tool-metadata.ts';
import {
  type CheckResult,
  createCheckFailedError,
  type RepairSteps,
  runCheck,
  verifyWithRepairs,
} from './verification.ts';
import { findVerifyCommand } from './verify-consent.ts';

const TEST_COMMAND = /test|spec|check|jest|mocha|tox/i;
const SUCCESS_CLAIM = /\b(?:tests?|checks?|suite)\b[^.\n]{0,40}\b(?:pass|green|succe)/i;
const PACKAGE_SCRIPT_COMMAND = /\b(?:npm|pnpm|yarn|bun)\b|--run\b/;
const NO_CHANGE_NOTE = 'You changed no file. If the request needs no change, repeat your answer and change nothing.';

/** What the model has done in the current attempt. */
interface AttemptState {
  status: Verification['status'];
  hasUntestedEdit: boolean;
  /** The model's own last test command, if it failed. */
  failedCommand?: string;
}

const getChangeTime = (file: string): number | undefined => (existsSync(file) ? statSync(file).ctimeMs : undefined);

export class TurnVerifier {
  /** Undefined if the turn has no verify command. */
  command: string | undefined;
  readonly #session: AgentSession;
  readonly #signal: AbortSignal;
  readonly #root: string;
  #attempt: AttemptState = { status: 'none', hasUntestedEdit: false };
  #hasBaseline = false;
  #failedBefore = false;
  /** The `scripts` of package.json before the first change, if the command runs one. */
  #initialScripts: Record<string, unknown> | undefined;

  constructor(session: AgentSession, signal: AbortSignal) {
    this.#session = session;
    this.#signal = signal;
    this.#root = session.options.roots[0];
  }

  /** Whether the command was given for this run, rather than configured for every turn, questions included. */
  get isExplicit(): boolean {
    return this.#session.options.verifyCommand !== undefined;
  }

  /** Sets `command`. A configured one does not apply to a read-only turn, and a repository's needs consent. */
  async resolveCommand(): Promise<void> {
    const { project, verifyCommand, getSettings } = this.#session.options;
    this.command = verifyCommand;
    if (this.isExplicit || this.#session.isReadOnly) return;
    const { consent } = this.#session;
    const userCommand = getSettings().verifyCommand;
    this.command = await findVerifyCommand({ project, root: this.#root, userCommand, consent, signal: this.#signal });
  }

  startAttempt(): void {
    this.#attempt = { status: 'none', hasUntestedEdit: false };
  }

  /** Call before a tool call that can change files. The first one runs the command on the unchanged files. */
  async beforeChange(): Promise<void> {
    if (this.#attempt.status === 'passed') this.#attempt.status = 'none';
    if (!this.command || this.#hasBaseline || this.#isPlanMode) return;
    this.#hasBaseline = true;
    if (PACKAGE_SCRIPT_COMMAND.test(this.command)) this.#initialScripts = readPackageScripts(this.#root);
    try {
      this.#failedBefore = (await this.#runCheck(this.command, BASELINE_CALL)).exitCode !== 0;
    } catch {
      // The call's card shows why it did not run. Only the final check decides the result.
      this.#signal.throwIfAborted();
    }
  }

  recordOutcomes(outcomes: ToolCallOutcome[]): void {
    for (const { call, result } of outcomes) {
      const tool = this.#session.toolRegistry.findTool(call.name);
      if (tool?.kind === 'write' && !result.is_error) this.#attempt.hasUntestedEdit = true;
      if (tool?.name !== BUILT_IN_TOOLS.bash.name) continue;
      this.#attempt.hasUntestedEdit = false;
      const command = tool.summarize(call.input);
      if (TEST_COMMAND.test(command)) this.#attempt.failedCommand = result.is_error ? command : undefined;
    }
  }

  /** Returns the project's test command if no check will run, and the model changed code and then ran nothing. */
  async findSkippedTestCommand(): Promise<string | undefined> {
    const canRunCommands = this.#session.toolRegistry.findTool(BUILT_IN_TOOLS.bash.name) !== undefined;
    if (this.command || !this.#attempt.hasUntestedEdit || !canRunCommands) return undefined;
    return (await this.listChangedFiles()).some(isCodeFile) ? detectTestCommand(this.#root) : undefined;
  }

  /** Resolves if there is no command or it passes. Otherwise throws `verify_failed` or `verify_not_run`. */
  async verifyResult(repair: (feedback: string) => Promise<void>): Promise<void> {
    const { command } = this;
    if (!command || (this.#isPlanMode && !this.isExplicit)) return;
    let wasRepairRequested = false;
    const steps: RepairSteps = {
      check: async () => {
        const result = await this.#runFinalCheck(command);
        steps.failedBefore = this.#failedBefore;
        return result;
      },
      repair: async (feedback, failure) => {
        // A question must not turn into the repair of a check that was already failing.
        const mayBeQuestion = !(await this.isTask());
        if (this.#isPlanMode || (mayBeQuestion && wasRepairRequested)) throw createCheckFailedError(failure);
        wasRepairRequested = true;
        await repair(mayBeQuestion ? `${feedback}\n${NO_CHANGE_NOTE}` : feedback);
      },
    };
    await verifyWithRepairs(steps);
  }

  /** Whether the turn is evidently a task rather than a question. */
  async isTask(): Promise<boolean> {
    return this.isExplicit || (await this.listChangedFiles()).length > 0;
  }

  /** Returns the files that the current attempt has changed, relative to the first root. */
  async listChangedFiles(): Promise<string[]> {
    return (await this.#session.changes.listChangedFiles()).map((file) => this.toRelativePath(file.path));
  }

  toRelativePath(file: string): string {
    return toPosixPath(path.relative(resolveSymlinks(this.#root), file));
  }

  /** Returns undefined if there is nothing to verify: no check, no changed file and no claim about tests. */
  async createReport(answer: string): Promise<Verification | undefined> {
    const { command } = this;
    const { status, failedCommand } = this.#attempt;
    const files = await this.listChangedFiles();
    const isRelevant = status !== 'none' || this.isExplicit || files.length > 0 || failedCommand;
    if (!isRelevant && !SUCCESS_CLAIM.test(answer)) return undefined;
    const changedTests = files.filter((file) => isTestFile(file, command));
    if (this.#initialScripts && this.#hasChangedScripts(this.#initialScripts)) changedTests.push('package.json');
    return {
      status,
      command,
      failedBefore: this.#failedBefore || undefined,
      changedTests: changedTests.length > 0 ? changedTests : undefined,
      failedCommand: status === 'none' ? failedCommand : undefined,
      suggestedCommand: !command && files.some(isCodeFile) ? this.#claimSuggestion() : undefined,
    };
  }

  get #isPlanMode(): boolean {
    return this.#session.getPermissionMode() === 'plan';
  }

  /** A new script is ignored, unless the package manager runs it around an existing one, as it does `pretest`. */
  #hasChangedScripts(initialScripts: Record<string, unknown>): boolean {
    const scripts = readPackageScripts(this.#root);
    const names = Object.keys(initialScripts).flatMap((name) => [name, `pre${name}`, `post${name}`]);
    return names.some((name) => !isDeepStrictEqual(scripts[name], initialScripts[name]));
  }

  #claimSuggestion(): string | undefined {
    const command = detectTestCommand(this.#root);
    return command && claimVerifyOffer(this.#session.options.project) ? command : undefined;
  }

  async #runFinalCheck(command: string): Promise<CheckResult> {
    this.#attempt.status = 'none';
    const { changes, host } = this.#session;
    const unsavedFiles = (await changes.listChangedFiles())
      .filter((file) => host.editor?.getUnsavedText(file.path) !== undefined)
      .map((file) => this.toRelativePath(file.path));
    if (unsavedFiles.length > 0) {
      const cause = `it cannot see the unsaved changes in ${formatFileList(unsavedFiles)}`;
      throw new RoundhouseError('verify_not_run', `verify did not run: ${cause}. Save them, then continue.`);
    }
    const result = await this.#runCheckOnStableFiles(command);
    this.#attempt.status = result.exitCode === 0 ? 'passed' : 'failed';
    // Without an earlier change, this check is also the baseline.
    if (!this.#hasBaseline) this.#failedBefore = result.exitCode !== 0;
    this.#hasBaseline = true;
    return result;
  }

  /** Repeats a passing check once if a changed file was written meanwhile, and a background command could have done it. */
  async #runCheckOnStableFiles(command: string): Promise<CheckResult> {
    const { changes, executor } = this.#session;
    const files = (await executor.hasBackgroundCommands()) ? await changes.listChangedFiles() : [];
    const initialTimes = files.map(({ path: file }) => getChangeTime(file));
    const result = await this.#runCheck(command);
    const isStable = files.every(({ path: file }, index) => getChangeTime(file) === initialTimes[index]);
    return result.exitCode !== 0 || isStable ? result : this.#runCheck(command);
  }

  /** The host displays a check like a tool call. It gets what the command printed, without the notes for the model. */
  async #runCheck(command: string, metadata = VERIFY_CALL): Promise<CheckResult> {
    const { executorOptions, host } = this.#session;
    const callId = `verify-${randomUUID()}`;
    const input = { command };
    host.emit({ type: 'tool_start', callId, name: metadata.name, input, summary: metadata.summarize(input) });
    const partialOutput = new OutputBuffer();
    const onOutput = (text: string): void => {
      partialOutput.append(text);
      host.emit({ type: 'tool_output', callId, text });
    };
    try {
      const result = await runCheck(executorOptions, command, { id: callId, signal: this.#signal, onOutput });
      const { exitCode } = result;
      const output = partialOutput.drain();
      const text = exitCode === 0 ? output : `Exit code ${exitCode}\n${output}`;
      host.emit({ type: 'tool_end', callId, text, status: exitCode === 0 ? 'success' : 'error' });
      return result;
    } catch (error) {
      const status = (error as Error).cause instanceof PermissionDeniedError ? 'denied' : 'error';
      const stoppedResult = { text: partialOutput.drain(), status: 'stopped' } as const;
      const result = this.#signal.aborted ? stoppedResult : ({ text: getErrorMessage(error), status } as const);
      host.emit({ type: 'tool_end', callId, ...result });
      // A check is not a call in the history, so the model could not otherwise explain why it hung.
      if (this.#signal.aborted) {
        const block = createTextBlock(
          wrapInTag('verify-output', `$ ${command}\n${formatStoppedCall(result.text, this.#signal)}`),
        );
        this.#session.journal.history.appendMessage('user', [block]);
      }
      throw error;
    }
  }
}
