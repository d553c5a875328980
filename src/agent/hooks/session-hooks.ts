// The hooks of a conversation's life cycle: its start and end, each prompt, compaction, and the end of each answer.
import { mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { RoundhouseError } from '../../util/errors.ts';
import { rmSync } from '../../util/file-operations.ts';
import type { JsonObject } from '../../util/json.ts';
import type { SessionEndReason } from '../conversation-options.ts';
import type { History } from '../history.ts';
import { getHookEnvironment } from '../shell/environment.ts';
import { createShellInvocation, findShell } from '../shell/shell.ts';
import type { ToolCall, ToolContext } from '../tools/tool-definition.ts';
import { trackHookChanges } from './hook-changes.ts';
import type { HookOutput } from './hook-output.ts';
import { runHookProcess } from './hook-process.ts';
import { type HookInvocation, HookRunner, type HookSession, joinOutputs } from './hook-runner.ts';
import { type SubagentIdentity, ToolCallHooks } from './tool-hooks.ts';

const MAX_CONSECUTIVE_CONTINUATIONS = 8;
const ENVIRONMENT_FILE_TIMEOUT_MS = 10_000;
/** Git Bash converts these variables to POSIX paths, which Windows programs cannot use. */
const RESTORE_WINDOWS_PATHS = `for name in HOME TMP TEMP PATH; do export "$name=$(/usr/bin/cygpath -wip "\${!name}")"; done;`;
const PRINT_ENVIRONMENT_SCRIPT = `. "$CLAUDE_ENV_FILE" >&2; ${process.platform === 'win32' ? RESTORE_WINDOWS_PATHS : ''} /usr/bin/env -0`;
const SHELL_OWNED_VARIABLE = /^(_|SHLVL|(OLD)?PWD|CLAUDE_ENV_FILE|ROUNDHOUSE_COMMAND)$/;

/** Receives each final answer. Returns the message with which a hook makes the agent continue. */
type StopHookCheck = (answer: string) => Promise<string | undefined>;

export class SessionHooks {
  readonly #session: HookSession;
  readonly #runner: HookRunner;
  #hasStarted = false;

  constructor(session: HookSession) {
    this.#session = session;
    this.#runner = new HookRunner(session);
  }

  /** To hooks, a swarm worker is a subagent of the user's session. */
  get #workerIdentity(): SubagentIdentity | undefined {
    const { options, id, agent } = this.#session;
    return options.worker && { id, type: agent.name };
  }

  createToolCallHooks(call: ToolCall, context: ToolContext, subagent = this.#workerIdentity): ToolCallHooks {
    return new ToolCallHooks({ runner: this.#runner, call, context, subagent });
  }

  throwIfStopped(): void {
    this.#runner.throwIfStopped();
  }

  /** Runs SessionStart before the first turn. */
  async startTurn(signal: AbortSignal): Promise<void> {
    this.#runner.startTurn();
    const { options, pendingReminders } = this.#session;
    if (this.#hasStarted || options.worker) return;
    const source = options.startSource ?? (options.resume ? 'resume' : 'startup');
    pendingReminders.push(...(await this.runSessionStart(source, signal)));
    this.#hasStarted = true;
  }

  /** Returns the context for the model. */
  async runSessionStart(source: string, signal: AbortSignal): Promise<string[]> {
    const query = { event: 'SessionStart', matchValues: [source] } satisfies Partial<HookInvocation>;
    if (this.#workerIdentity || this.#runner.listHooks(query).length === 0) return [];
    const directory = mkdtempSync(path.join(tmpdir(), 'roundhouse-hook-'));
    try {
      const variables = { CLAUDE_ENV_FILE: path.join(directory, 'env.sh') };
      writeFileSync(variables.CLAUDE_ENV_FILE, '');
      const outputs = await this.#runner.runHooks({ ...query, fields: { source }, variables, signal });
      if (statSync(variables.CLAUDE_ENV_FILE, { throwIfNoEntry: false })?.size)
        await this.#importVariables(variables, signal);
      return formatContext('SessionStart', outputs);
    } finally {
      rmSync(directory, { recursive: true, force: true });
    }
  }

  /** Runs UserPromptSubmit, and returns the context for the model. Throws `prompt_blocked` if a hook rejects `prompt`. */
  async checkPrompt(prompt: string, signal: AbortSignal): Promise<string[]> {
    if (this.#workerIdentity) return [];
    const outputs = await this.#runner.runHooks({ event: 'UserPromptSubmit', fields: { prompt }, signal });
    const reason = joinOutputs(outputs, 'blockReason') || joinOutputs(outputs, 'stopReason');
    if (reason) throw new RoundhouseError('prompt_blocked', `A UserPromptSubmit hook blocked this message: ${reason}`);
    return formatContext('UserPromptSubmit', outputs);
  }

  /** Runs PreCompact. `focus` is undefined for an automatic compaction. */
  async runPreCompact(
    focus: string | undefined,
    signal: AbortSignal,
  ): Promise<{ isBlocked: boolean; instructions: string }> {
    const trigger = focus === undefined ? 'auto' : 'manual';
    const fields = { trigger, custom_instructions: focus || null };
    const outputs = await this.#runner.runHooks({ event: 'PreCompact', matchValues: [trigger], fields, signal });
    return { isBlocked: joinOutputs(outputs, 'blockReason') !== '', instructions: joinOutputs(outputs, 'context') };
  }

  /** Runs Stop, or SubagentStop for `subagent`. `history` is that of the agent that stops. */
  createStopCheck(history: History, signal: AbortSignal, subagent = this.#workerIdentity): StopHookCheck {
    let continuationCount = 0;
    let lastMessageCount = 0;
    return async (answer) => {
      const event = subagent ? 'SubagentStop' : 'Stop';
      const fields: JsonObject = {
        ...(subagent && { agent_id: subagent.id, agent_type: subagent.type }),
        stop_hook_active: continuationCount > 0,
        last_assistant_message: answer,
      };
      const outputs = await this.#runTrackingChanges({
        event,
        matchValues: subagent && [subagent.type],
        fields,
        signal,
      });
      const stopReason = joinOutputs(outputs, 'stopReason');
      if (stopReason) this.#session.emitWarning(`The ${event} hook says: ${stopReason}`);
      const feedback = [joinOutputs(outputs, 'blockReason'), joinOutputs(outputs, 'context')]
        .filter(Boolean)
        .join('\n');
      // A continuation without a tool call adds only the feedback and an answer.
      const hasCalledTools = history.messages.length > lastMessageCount + 2;
      lastMessageCount = history.messages.length;
      continuationCount = !feedback || stopReason ? 0 : hasCalledTools ? 1 : continuationCount + 1;
      if (continuationCount > MAX_CONSECUTIVE_CONTINUATIONS) {
        this.#session.emitWarning(
          `The ${event} hook is overridden after ${MAX_CONSECUTIVE_CONTINUATIONS} continuations in a row.`,
        );
        continuationCount = 0;
      }
      return continuationCount > 0 ? `${event} hook feedback:\n${feedback}` : undefined;
    };
  }

  /** Runs SessionEnd, and ends `async` hooks. */
  async endSession(reason: SessionEndReason): Promise<void> {
    const { signal } = new AbortController();
    if (this.#hasStarted)
      await this.#runner.runHooks({ event: 'SessionEnd', matchValues: [reason], fields: { reason }, signal });
    this.#hasStarted = false;
    await this.#runner.close();
  }

  /** What a hook does to the files that the turn changed, such as formatting them, is undone with the turn. */
  async #runTrackingChanges(invocation: HookInvocation): Promise<HookOutput[]> {
    if (this.#runner.listHooks(invocation).length === 0) return [];
    const { executor, changes, pendingReminders, host } = this.#session;
    const changedFiles = invocation.event === 'Stop' ? (await changes.listChangedFiles()).map((file) => file.path) : [];
    const recording =
      changedFiles.length > 0 ? await (await changes.getRecorder()).beginFileWrites(changedFiles) : undefined;
    const { paths, readTracker } = executor;
    const addNote = (text: string): void => void pendingReminders.push(text);
    try {
      return await trackHookChanges({ paths, readTracker, editor: host.editor, addNote }, () =>
        this.#runner.runHooks(invocation),
      );
    } finally {
      await recording?.end([]);
    }
  }

  /** The file is a shell script, which can refer to other variables, so a shell evaluates it. */
  async #importVariables(variables: Record<string, string>, signal: AbortSignal): Promise<void> {
    const { options, settings } = this.#session;
    const env = { ...getHookEnvironment(options.getSettings(), settings.variables), ...variables };
    const spawnSpec = createShellInvocation(findShell(), PRINT_ENVIRONMENT_SCRIPT);
    const processOptions = { cwd: options.roots[0], env, input: '', timeoutMs: ENVIRONMENT_FILE_TIMEOUT_MS, signal };
    const { exitCode, stdout, stderr } = await runHookProcess(spawnSpec, processOptions);
    if (exitCode !== 0) this.#session.emitWarning(`CLAUDE_ENV_FILE was not applied. ${stderr}`);
    for (const entry of stdout.split('\0')) {
      const [, name, value = ''] = /^(\w+)=(.*)$/s.exec(entry) ?? [];
      if (name && value !== env[name] && !SHELL_OWNED_VARIABLE.test(name)) settings.exportedVariables[name] = value;
    }
  }
}

const formatContext = (event: string, outputs: HookOutput[]): string[] =>
  outputs.flatMap(({ context }) => (context ? `From a ${event} hook:\n${context}` : []));
