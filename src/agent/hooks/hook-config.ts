// The `hooks` field of a Claude Code settings file.

import * as z from 'zod/mini';
import { findSimilarName } from '../../util/spelling.ts';
import { TOOL_NAMES } from '../definitions/restrictions.ts';
import { findRuleError } from '../permissions/rule-syntax.ts';

const HOOK_EVENTS = [
  'SessionStart',
  'UserPromptSubmit',
  'PreToolUse',
  'PostToolUse',
  'PreCompact',
  'Stop',
  'SubagentStop',
  'SessionEnd',
] as const;
export type HookEvent = (typeof HOOK_EVENTS)[number];

const NAME_LIST_MATCHER = /^[\w\s,|-]+$/;
/** The last two fields have no effect on what a hook in a settings file does. */
const COMMAND_HOOK_FIELDS = ['type', 'command', 'args', 'timeout', 'async', 'if', 'onFailure', 'statusMessage', 'once'];

/** Throws a `SyntaxError` if `matcher` is an invalid regular expression. */
export function matchesHookMatcher(matcher: string, value: string): boolean {
  if (matcher === '' || matcher === '*') return true;
  if (!NAME_LIST_MATCHER.test(matcher)) return new RegExp(matcher).test(value);
  return matcher.split(/[,|]/).some((name) => name.trim() === value);
}

function isValidMatcher(matcher: string): boolean {
  try {
    matchesHookMatcher(matcher, '');
    return true;
  } catch {
    return false;
  }
}

/** Whether `matcher` resembles a tool's name, as `bash` and `Bash(git *)` do, but matches no tool. */
const isMistakenToolMatcher = (matcher: string): boolean =>
  findSimilarName(/\w*/.exec(matcher.normalize('NFKC').trim())?.[0] ?? '', TOOL_NAMES) !== undefined &&
  !TOOL_NAMES.some((name) => matchesHookMatcher(matcher, name));

const createCommandHookSchema = () =>
  z.object({
    command: z.string().check(z.regex(/\S/, 'expected a command')),
    args: z.optional(z.array(z.string())),
    timeout: z.optional(z.number().check(z.positive())),
    async: z.optional(z.boolean()),
    if: z.optional(z.string().check(z.refine((text) => !findRuleError(text), 'expected one permission rule'))),
    onFailure: z.optional(z.enum(['continue', 'block'])),
  });

export type HookConfig = z.output<ReturnType<typeof createCommandHookSchema>> & { event: HookEvent; matcher: string };

export const formatHookCommand = ({ command, args = [] }: HookConfig): string => [command, ...args].join(' ');

/** Whether the hook can block a tool call. */
export const isGuardHook = (hook: HookConfig): boolean => hook.event === 'PreToolUse' && !hook.async;

export type FieldPath = (string | number)[];

/** Validates the values of one settings file. Each error names the line of the field. */
export interface FieldValidator {
  parse<Schema extends z.ZodMiniType>(schema: Schema, value: unknown, fieldPath: FieldPath): z.output<Schema>;
  createError(fieldPath: FieldPath, message: string): Error;
  addUnsupported(description: string): void;
}

export function parseHooks(value: unknown, validator: FieldValidator): HookConfig[] {
  const commandHookSchema = createCommandHookSchema();
  const groupSchema = z.looseObject({
    matcher: z._default(z.string().check(z.refine(isValidMatcher, 'expected a valid regular expression')), ''),
    hooks: z.array(z.looseObject({ type: z.string() })),
  });
  const groupsByEvent = validator.parse(z.record(z.string(), z.unknown()), value, ['hooks']);
  return Object.entries(groupsByEvent).flatMap(([name, groups]) => {
    const event = HOOK_EVENTS.find((candidate) => candidate === name);
    if (!event) {
      const similarEvent = name === 'PostCompact' ? undefined : findSimilarName(name, HOOK_EVENTS);
      if (similarEvent) throw validator.createError(['hooks', name], `it is not an event. Use "${similarEvent}".`);
      validator.addUnsupported(`${name} hooks`);
      return [];
    }
    return validator.parse(z.array(groupSchema), groups, ['hooks', event]).flatMap(({ matcher, hooks }, groupIndex) =>
      hooks.flatMap((hook, hookIndex) => {
        const fieldPath = ['hooks', event, groupIndex, 'hooks', hookIndex];
        if (event.endsWith('ToolUse') && isMistakenToolMatcher(matcher)) {
          validator.addUnsupported(`the matcher "${matcher}", which matches no tool`);
        }
        if (hook.type !== 'command') {
          if (findSimilarName(hook.type, ['command']))
            throw validator.createError([...fieldPath, 'type'], 'use "command".');
          validator.addUnsupported(`${event} hooks of type ${hook.type}`);
          return [];
        }
        const isSupported = (field: string): boolean =>
          COMMAND_HOOK_FIELDS.includes(field) || (field === 'shell' && hook.shell === 'bash');
        for (const field of Object.keys(hook)) if (!isSupported(field)) validator.addUnsupported(`a hook's ${field}`);
        return { event, matcher, ...validator.parse(commandHookSchema, hook, fieldPath) };
      }),
    );
  });
}
