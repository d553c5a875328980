import { quoteForShell } from '../../util/text.ts';
import type { PromptDefinition } from './catalog.ts';

/** `$ARGUMENTS[N]`, `$N` unless it is part of an amount such as `$1.50`, or `$NAME`. A backslash escapes it. */
const PLACEHOLDER = /\\?\$(?:ARGUMENTS\[\d+\]|ARGUMENTS|\d(?![.,]?\d)|[A-Za-z_]\w*)/g;
/** The `!` must start a word. Otherwise prose such as "`println!`, `format!`" would contain a command. */
const INLINE_SHELL_COMMAND = /(?<=^|[\s(:"'])!`([^`\n]+)`/g;
const SUBSTITUTION = new RegExp(`${INLINE_SHELL_COMMAND.source}|${PLACEHOLDER.source}`, 'g');
const SHELL_QUOTING_SEGMENT = /'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\]+/g;
const ARGUMENT_WORD = /"[^"]*"|'[^']*'(?!\S)|\S+/g;

/** Returns undefined for a placeholder that stays as it is. */
type ArgumentResolver = (placeholder: string) => string | undefined;

export interface ExpandedInput {
  text: string;
  /** The command's text with its arguments but without command output, in which `@path` mentions a file. */
  mentionText?: string;
}

export function splitCommand(text: string): { name: string | undefined; argumentText: string } {
  const [, name, argumentText = ''] = /^\/(\S+)\s*(.*)$/s.exec(text.trim()) ?? [];
  return { name, argumentText };
}

/** Expands `text` if it starts with a known `/command`. */
export async function expandSlashCommand(
  text: string,
  loadCommands: () => PromptDefinition[],
  runShellCommand: (command: string) => Promise<string>,
): Promise<ExpandedInput> {
  const { name, argumentText } = splitCommand(text);
  const command = name && findCommand(loadCommands(), name);
  if (!command) return { text };
  const expandedInput = await expandPrompt(command, argumentText, runShellCommand);
  return { ...expandedInput, text: expandedInput.text || text };
}

/**
 * Substitutes the arguments, and replaces each !`command` with the result of `runShellCommand`. `argumentText` is never
 * scanned for either syntax.
 */
export async function expandPrompt(
  command: PromptDefinition,
  argumentText: string,
  runShellCommand: (command: string) => Promise<string>,
): Promise<ExpandedInput> {
  const resolveArgument = createArgumentResolver(command, argumentText);
  const shellOutputs: string[] = [];
  for (const [, shellCommand = ''] of command.body.matchAll(INLINE_SHELL_COMMAND)) {
    shellOutputs.push(await runShellCommand(substituteShellArguments(shellCommand, resolveArgument)));
  }
  const expandBody = (outputs: string[]): string =>
    command.body.replaceAll(SUBSTITUTION, (match, shellCommand) => {
      if (shellCommand) return outputs.shift() ?? '';
      return resolveArgument(match) ?? match.replace(/^\\(?=\$(\d|ARGUMENTS))/, '');
    });
  const usesArguments = command.body.match(PLACEHOLDER)?.some((match) => resolveArgument(match) !== undefined);
  const expanded = expandBody(shellOutputs);
  return {
    text: argumentText && !usesArguments ? `${expanded}\n\n${argumentText}` : expanded,
    mentionText: expandBody([]),
  };
}

/** `/review` also finds `git:review`. */
export function findCommand(commands: PromptDefinition[], name: string): PromptDefinition | undefined {
  return (
    commands.find((command) => command.name === name) ?? commands.find((command) => command.name.endsWith(`:${name}`))
  );
}

/** Claude Code now counts `$N` from 0, and formerly from 1. A file without any of the newer syntax counts from 1. */
function createArgumentResolver(
  { body, argumentNames = [] }: PromptDefinition,
  argumentText: string,
): ArgumentResolver {
  const words = argumentText.match(ARGUMENT_WORD)?.map((word) => word.replace(/^(["'])(.*)\1$/s, '$2')) ?? [];
  const isZeroBased =
    argumentNames.length > 0 || body.match(PLACEHOLDER)?.some((match) => /^\$(0|ARGUMENTS\[)/.test(match));
  return (placeholder) => {
    if (placeholder.startsWith('\\')) return undefined;
    const key = placeholder.slice(1);
    if (key === 'ARGUMENTS') return argumentText;
    if (argumentNames.includes(key)) return words[argumentNames.indexOf(key)] ?? '';
    if (key.startsWith('ARGUMENTS[')) return words[Number(key.replaceAll(/\D/g, ''))];
    return /^\d$/.test(key) ? words[Number(key) - (isZeroBased ? 0 : 1)] : undefined;
  };
}

/** Each argument stays one literal shell word, whichever quotes enclose its placeholder. */
function substituteShellArguments(shellCommand: string, resolveArgument: ArgumentResolver): string {
  return shellCommand.replaceAll(SHELL_QUOTING_SEGMENT, (segment) => {
    const quote = /^['"]/.exec(segment)?.[0] ?? '';
    return segment.replaceAll(PLACEHOLDER, (placeholder) => {
      const value = resolveArgument(placeholder);
      return value === undefined ? placeholder : quote + quoteForShell(value) + quote;
    });
  });
}
