// Runs the hooks of one conversation that match an event, and reports each run in the transcript.

import { setTimeout as delay } from 'node:timers/promises';
import type { ConversationChanges } from '../../checkpoints/conversation-changes.ts';
import type { PermissionMode } from '../../config/settings.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type { JsonObject } from '../../util/json.ts';
import { resolveSymlinks } from '../../util/path-resolution.ts';
import { truncateLine } from '../../util/text.ts';
import type { ConversationOptions } from '../conversation-options.ts';
import type { AgentHost } from '../host.ts';
import type { ConfiguredHook } from '../settings/hook-approvals.ts';
import type { SessionSettings } from '../settings/session-settings.ts';
import { getHookEnvironment } from '../shell/environment.ts';
import { createShellInvocation, findShell } from '../shell/shell.ts';
import type { ToolContext } from '../tools/tool-definition.ts';
import { BUILT_IN_TOOLS } from '../tools/tool-metadata.ts';
import { formatHookCommand, type HookEvent, isGuardHook, matchesHookMatcher } from './hook-config.ts';
import { type HookOutput, interpretHookResult } from './hook-output.ts';
import { runHookProcess } from './hook-process.ts';

const DEFAULT_TIMEOUT_SECONDS = 600;
const TIMEOUT_SECONDS_BY_EVENT: Partial<Record<HookEvent, number>> = { UserPromptSubmit: 30, SessionEnd: 1.5 };
const MAX_SESSION_END_TIMEOUT_SECONDS = 60;
const ASYNC_HOOK_GRACE_MS = 1500;
const MAX_COMMAND_LABEL_LENGTH = 100;

/** The parts of a conversation that hooks need. */
export interface HookSession {
  id: string;
  options: ConversationOptions;
  host: AgentHost;
  agent: { name: string };
  journal: { file: string };
  settings: SessionSettings;
  executor: Pick<ToolContext, 'paths' | 'readTracker'>;
  changes: ConversationChanges;
  pendingReminders: string[];
  getPermissionMode(): PermissionMode;
  emitWarning(text: string): void;
}

interface HookQuery {
  event: HookEvent;
  /** A matcher must match one of these. The first is displayed. If omitted, matchers are ignored. */
  matchValues?: string[];
  /** Evaluates the `if` field of a hook. If omitted, a hook with that field does not run. */
  matchesCondition?(rule: string, hook: ConfiguredHook): boolean;
}

export interface HookInvocation extends HookQuery {
  /** The event's own input fields. */
  fields: JsonObject;
  variables?: Record<string, string>;
  /** The real path of the file that a file tool's call reads or writes. */
  targetFile?: string;
  signal: AbortSignal;
}

export class HookRunner {
  readonly #session: HookSession;
  readonly #asyncRuns = new Set<Promise<void>>();
  readonly #closeController = new AbortController();
  #stopReason: string | undefined;

  constructor(session: HookSession) {
    this.#session = session;
  }

  /** A command that several settings files give is listed once. */
  listHooks({ event, matchValues, matchesCondition }: HookQuery): ConfiguredHook[] {
    const hooks = this.#session.settings.hooks.filter(
      (hook) =>
        hook.event === event &&
        (matchValues?.some((value) => matchesHookMatcher(hook.matcher, value)) ?? true) &&
        (hook.if === undefined || matchesCondition?.(hook.if, hook)),
    );
    return [...new Map(hooks.map((hook) => [formatHookCommand(hook), hook])).values()];
  }

  /** Runs the matching hooks in parallel, and returns the outputs of those that are not `async`. */
  async runHooks(invocation: HookInvocation): Promise<HookOutput[]> {
    const { pendingReminders } = this.#session;
    const hooks = this.listHooks(invocation);
    const approvedHooks = await this.#selectApprovedHooks(hooks, invocation);
    for (const hook of approvedHooks.filter(({ async: isAsync }) => isAsync)) {
      const run: Promise<void> = this.#runHook(hook, { ...invocation, signal: this.#closeController.signal })
        .then(({ context }) => void pendingReminders.push(...(context ? [context] : [])))
        .catch(() => {})
        .finally(() => this.#asyncRuns.delete(run));
      this.#asyncRuns.add(run);
    }
    const outputs = await Promise.all(
      hooks
        .filter((hook) => !hook.async && (approvedHooks.includes(hook) || isGuardHook(hook)))
        .map((hook) =>
          isGuardHook(hook)
            ? this.#runGuardHook(hook, invocation, approvedHooks.includes(hook))
            : this.#runHook(hook, invocation),
        ),
    );
    const canStopTurn = /^(Pre|Post)ToolUse$/.test(invocation.event);
    if (canStopTurn) this.#stopReason ??= outputs.find(({ stopReason }) => stopReason)?.stopReason;
    return outputs;
  }

  startTurn(): void {
    this.#stopReason = undefined;
  }

  /** Throws if a tool hook has returned `continue: false` in this turn. */
  throwIfStopped(): void {
    const reason = this.#stopReason;
    if (reason) throw new RoundhouseError('hook_stopped', `A hook stopped the turn: ${reason}`);
  }

  /** Gives `async` hooks a moment to finish, and then kills them. */
  async close(): Promise<void> {
    await Promise.race([Promise.all(this.#asyncRuns), delay(ASYNC_HOOK_GRACE_MS, undefined, { ref: false })]);
    this.#closeController.abort();
    await Promise.all(this.#asyncRuns);
  }

  /** The agent can edit a script that a repository's hook runs outside the sandbox, so consent is checked each time. */
  async #selectApprovedHooks(hooks: ConfiguredHook[], invocation: HookInvocation): Promise<ConfiguredHook[]> {
    const { settings, options } = this.#session;
    // A hook can read any file of a worker's checkout, as a command can.
    if (hooks.length > 0) await options.worker?.beforeToolCalls?.([{ name: BUILT_IN_TOOLS.bash.name, input: {} }]);
    const approvedHooks: ConfiguredHook[] = [];
    for (const [file, fileHooks] of Map.groupBy(hooks, (hook) => hook.file)) {
      const prompt = { signal: invocation.signal, canPrompt: invocation.event !== 'SessionEnd' };
      approvedHooks.push(...(await settings.approvals.selectApprovedHooks(file, fileHooks, prompt)));
    }
    return approvedHooks;
  }

  /** Fails closed: if the code of `hook` is unapproved or was removed, the user decides on the call in its place. */
  async #runGuardHook(hook: ConfiguredHook, invocation: HookInvocation, isApproved: boolean): Promise<HookOutput> {
    const { approvals } = this.#session.settings;
    const output = isApproved ? await this.#runHook(hook, invocation) : undefined;
    if (output && !output.error) return output;
    const scripts = await (output
      ? approvals.listRemovedScripts(hook)
      : approvals.listChangedScripts(hook.file, [hook]));
    if (output && scripts.length === 0) return output;
    // The agent must be able to restore the script.
    if (scripts.some((script) => resolveSymlinks(script.path) === invocation.targetFile)) return {};
    const names = scripts.map(({ name }) => name).join(', ');
    const cause = names ? `until ${names} is restored, or the change is approved` : 'until its code is approved';
    return { permission: 'ask', permissionReason: `It cannot check this call ${cause}.` };
  }

  async #runHook(hook: ConfiguredHook, invocation: HookInvocation): Promise<HookOutput> {
    const { options, settings, host, id, journal } = this.#session;
    const { event, matchValues, fields, variables, signal } = invocation;
    const [cwd] = options.roots;
    const projectDirectory = settings.approvals.getProjectDirectory(hook.file);
    const expandPlaceholder = (text: string): string =>
      text.replaceAll(/\$\{CLAUDE_PROJECT_DIR\}/g, () => projectDirectory);
    const spawnSpec = hook.args
      ? { file: expandPlaceholder(hook.command), args: hook.args.map(expandPlaceholder) }
      : createShellInvocation(findShell(), hook.command);
    const input = {
      session_id: id,
      transcript_path: journal.file,
      cwd,
      permission_mode: this.#session.getPermissionMode() === 'plan' ? 'plan' : 'default',
      hook_event_name: event,
      ...fields,
    };
    const timeoutSeconds = Math.min(
      hook.timeout ?? TIMEOUT_SECONDS_BY_EVENT[event] ?? DEFAULT_TIMEOUT_SECONDS,
      event === 'SessionEnd' ? MAX_SESSION_END_TIMEOUT_SECONDS : Number.POSITIVE_INFINITY,
    );
    const label = `${[event, ...(matchValues?.slice(0, 1) ?? [])].join(':')} hook`;
    const emitNotice = (level: 'info' | 'warning', text: string): void => host.emit({ type: 'notice', level, text });
    emitNotice('info', `${label}: ${truncateLine(formatHookCommand(hook), MAX_COMMAND_LABEL_LENGTH)}`);
    const result = await runHookProcess(spawnSpec, {
      cwd,
      env: {
        ...getHookEnvironment(options.getSettings(), settings.variables),
        CLAUDE_PROJECT_DIR: projectDirectory,
        ...variables,
      },
      input: `${JSON.stringify(input)}\n`,
      timeoutMs: timeoutSeconds * 1000,
      signal,
    });
    const output = interpretHookResult(hook, result);
    if (output.error) emitNotice('warning', `The ${label} failed. ${output.error}`);
    if (output.systemMessage) emitNotice('warning', `The ${label} says: ${output.systemMessage}`);
    // A blocked call or prompt shows the reason in its own result.
    if (output.blockReason && (hook.async || !/^(PreToolUse|UserPromptSubmit)$/.test(event))) {
      emitNotice('warning', `The ${label} reports: ${output.blockReason}`);
    }
    return output;
  }
}

export const joinOutputs = (outputs: HookOutput[], field: 'blockReason' | 'context' | 'stopReason'): string =>
  outputs.flatMap((output) => output[field] ?? []).join('\n');
