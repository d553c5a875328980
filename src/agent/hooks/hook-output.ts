// Interprets a hook's exit code and output, as Claude Code does.
import * as z from 'zod/mini';
import { tryParseJson } from '../../util/json.ts';
import { truncateMiddle } from '../../util/text.ts';
import { formatZodIssues, ZOD_PARSE_OPTIONS } from '../../util/validation.ts';
import type { HookConfig, HookEvent } from './hook-config.ts';
import type { HookProcessResult } from './hook-process.ts';

const BLOCKING_EXIT_CODE = 2;
const MAX_TEXT_CHARACTERS = 10_000;
const PLAIN_TEXT_EVENTS: HookEvent[] = ['SessionStart', 'UserPromptSubmit', 'PreCompact'];
/** A shell exits with 2 if it cannot open a script, and the model cannot repair that by continuing. */
const MISSING_SCRIPT_ERROR = /no such file|can't open|cannot open/i;

const optionalString = z.optional(z.string());
const outputSchema = z.object({
  continue: z.optional(z.boolean()),
  stopReason: optionalString,
  systemMessage: optionalString,
  decision: z.optional(z.enum(['approve', 'block'])),
  reason: optionalString,
  hookSpecificOutput: z.optional(
    z.object({
      hookEventName: optionalString,
      additionalContext: optionalString,
      permissionDecision: z.optional(z.enum(['allow', 'deny', 'ask', 'defer'])),
      permissionDecisionReason: optionalString,
      updatedInput: z.optional(z.record(z.string(), z.unknown())),
      updatedToolOutput: z.optional(z.unknown()),
      updatedMCPToolOutput: z.optional(z.unknown()),
    }),
  ),
});

export interface HookOutput {
  /** Set if the hook failed without blocking. For the user. */
  error?: string;
  /** Set if the hook blocks the event's action. */
  blockReason?: string;
  /** Set if the hook ends the turn. For the user. */
  stopReason?: string;
  /** For the user. */
  systemMessage?: string;
  /** For the model. */
  context?: string;
  permission?: 'allow' | 'ask';
  permissionReason?: string;
  updatedInput?: Record<string, unknown>;
  updatedOutput?: unknown;
}

const limitText = (text: string | undefined): string | undefined =>
  truncateMiddle(text?.trim() ?? '', MAX_TEXT_CHARACTERS) || undefined;

/** Returns undefined for plain text, and only `error` for invalid JSON output. */
function parseJsonOutput(stdout: string, event: HookEvent, stderr: string | undefined): HookOutput | undefined {
  const text = stdout.trim();
  if (!text.startsWith('{') || !text.endsWith('}')) return undefined;
  const value = tryParseJson(text);
  if (value === undefined) return { error: 'Its output is not valid JSON.' };
  const parsed = outputSchema.safeParse(value, ZOD_PARSE_OPTIONS);
  if (!parsed.success) return { error: `Its JSON output is invalid: ${formatZodIssues(parsed.error)}` };
  const { decision, reason, hookSpecificOutput: specific = {}, ...common } = parsed.data;
  if (specific.hookEventName && specific.hookEventName !== event) {
    return { error: `Its hookEventName is ${specific.hookEventName}, not ${event}.` };
  }
  const { permissionDecision = decision === 'approve' ? 'allow' : undefined } = specific;
  const permissionReason = limitText(specific.permissionDecisionReason ?? reason);
  const isBlocked = decision === 'block' || (event === 'PreToolUse' && permissionDecision === 'deny');
  return {
    blockReason: isBlocked ? (permissionReason ?? stderr ?? 'No reason was given.') : undefined,
    stopReason: common.continue === false ? (limitText(common.stopReason) ?? 'No reason was given.') : undefined,
    systemMessage: limitText(common.systemMessage),
    context: limitText(specific.additionalContext),
    // A call cannot be deferred to another process, so the user decides.
    permission: permissionDecision === 'deny' ? undefined : permissionDecision === 'defer' ? 'ask' : permissionDecision,
    permissionReason,
    updatedInput: specific.updatedInput,
    updatedOutput: specific.updatedToolOutput ?? specific.updatedMCPToolOutput,
  };
}

export function interpretHookResult({ event, onFailure }: HookConfig, result: HookProcessResult): HookOutput {
  const { exitCode, stdout } = result;
  const stderr = limitText(result.stderr);
  const jsonOutput = parseJsonOutput(stdout, event, stderr);
  const isStopEvent = event === 'Stop' || event === 'SubagentStop';
  const isScriptMissing = isStopEvent && !stdout.trim() && MISSING_SCRIPT_ERROR.test(stderr ?? '');
  if (exitCode === BLOCKING_EXIT_CODE && !isScriptMissing) {
    return {
      ...jsonOutput,
      error: undefined,
      blockReason: jsonOutput?.blockReason ?? stderr ?? 'No reason was given.',
    };
  }
  const exitError = exitCode === undefined ? stderr : `Exit code ${exitCode}. ${stderr ?? ''}`.trim();
  const error = jsonOutput?.error ?? (exitCode === 0 ? undefined : exitError);
  if (error && onFailure === 'block' && !isStopEvent)
    return { blockReason: `It failed, and onFailure is "block". ${error}` };
  if (jsonOutput) return jsonOutput;
  return error ? { error } : { context: PLAIN_TEXT_EVENTS.includes(event) ? limitText(stdout) : undefined };
}
