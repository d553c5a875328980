// Parses a shell command into the program invocations and redirections that it contains.
import { type Command, forEachChild, parse, type Redirect, type SyntaxNode, type Word } from 'unbash';
import { splitWords } from '../../util/text.ts';

export interface CommandArgument {
  /** Undefined if the value is known only at run time. */
  value: string | undefined;
  isGlob: boolean;
  /** The argument as written. Undefined if it is not part of the command's text. */
  text?: string;
  /** The variable that the path starts with: `out` for `$out` or `"$out"/a/*.o`. */
  baseVariable?: string;
}

/** One program with its arguments. `program` is undefined if it is known only at run time. */
export interface Invocation {
  program: string | undefined;
  args: CommandArgument[];
}

export interface ParsedCommand {
  invocations: Invocation[];
  inputRedirects: CommandArgument[];
  outputRedirects: CommandArgument[];
  /** True if the lists above describe the whole command: it has no functions, loops, assignments or syntax errors. */
  isFullyParsed: boolean;
  /** Maps each assigned variable to whether every assignment to it is the output of `mktemp`. */
  isTemporaryByVariable: Map<string, boolean>;
  /** The variables that the command expands. */
  expandedVariables: Set<string>;
}

const LITERAL_NODE_TYPES = ['Literal', 'SingleQuoted', 'DoubleQuoted', 'Glob'];
const SUPPORTED_NODE_TYPES = [
  ...LITERAL_NODE_TYPES,
  ...splitWords(`
    Script Statement AndOr Pipeline Command Subshell CompoundList Word
    Redirect FileDescriptor HereDoc HereDocDelimiter HereDocBody HereString
    SimpleExpansion CommandExpansion`),
];
const SAFE_VARIABLE = /^(CI|NODE_ENV|NO_COLOR|FORCE_COLOR|DEBUG|LANG|LC_ALL|TZ|RUST_BACKTRACE|RUST_LOG)$/;
const MKTEMP_ASSIGNMENT = /^\w+="?\$\(mktemp( -d)?\)"?$/;
const VARIABLE_BASED_PATH = /^"?\$\{?(\w+)\}?"?(\/(?!\.\.)[\w.*-]*)*"?$/;
const STANDARD_DEVICE = /^\/dev\/(null|stdout|stderr)$/;
const WRAPPER_PROGRAM = /^(sudo|doas|env|time|nohup|nice|timeout|xargs|command|exec|setsid|stdbuf)$/;
const SHELL_PROGRAM = /^(ba|z|da)?sh$/;
const UNKNOWN_ARGUMENT: CommandArgument = { value: undefined, isGlob: false };

export function parseCommand(command: string): ParsedCommand {
  const parsed: ParsedCommand = {
    invocations: [],
    inputRedirects: [],
    outputRedirects: [],
    isFullyParsed: true,
    isTemporaryByVariable: new Map(),
    expandedVariables: new Set(),
  };
  const visitNode = (node: SyntaxNode): void => {
    if (node.type === 'Command') addInvocation(parsed, node);
    if (node.type === 'Redirect') addRedirect(parsed, node);
    if (node.type === 'SimpleExpansion' || node.type === 'ParameterExpansion') {
      parsed.expandedVariables.add(node.text.replace(/^\$\{?(\w+|.).*/s, '$1'));
    }
    if (node.type === 'Assignment') {
      const isTemporary = parsed.isTemporaryByVariable.get(node.name) !== false && MKTEMP_ASSIGNMENT.test(node.text);
      parsed.isTemporaryByVariable.set(node.name, isTemporary);
    }
    const isSupported =
      node.type === 'Assignment'
        ? SAFE_VARIABLE.test(node.name) && !node.index
        : SUPPORTED_NODE_TYPES.includes(node.type);
    const hasParseError =
      (node.type === 'Script' && node.errors?.length) || (node.type === 'CommandExpansion' && !node.script);
    if (!isSupported || hasParseError) parsed.isFullyParsed = false;
    forEachChild(node, visitNode);
  };
  visitNode(parse(command));
  return parsed;
}

/** Uses the bash parser. The two syntaxes agree only on bare words, so any other command is not fully parsed. */
export function parsePowerShell(command: string): ParsedCommand {
  const parsed = parseCommand(command.replaceAll('\\', '/'));
  return { ...parsed, isFullyParsed: parsed.isFullyParsed && /^[\w ./\\=-]+$/.test(command) };
}

function parseArgument(word: Word): CommandArgument {
  const parts = (word.parts ?? []).flatMap((part) => (part.type === 'DoubleQuoted' ? [...part.parts] : [part]));
  const isGlob = parts.some(({ type }) => type === 'Glob');
  const isLiteral =
    parts.every(({ type }) => LITERAL_NODE_TYPES.includes(type)) &&
    (!isGlob || word.text === word.value) &&
    // Only a bare `~` is the home directory: a quoted one is a file name, and `~name` is another user's home.
    (!word.value.startsWith('~') || /^~(\/|$)/.test(word.text));
  const { text, value } = word;
  return { value: isLiteral ? value : undefined, isGlob, text, baseVariable: VARIABLE_BASED_PATH.exec(text)?.[1] };
}

function addInvocation(parsed: ParsedCommand, { name, args }: Command): void {
  if (!name) return;
  const { value, isGlob } = parseArgument(name);
  parsed.invocations.push({
    program: isGlob ? undefined : value,
    args: args.map((arg) => (arg.type === 'Word' ? parseArgument(arg) : UNKNOWN_ARGUMENT)),
  });
}

function addRedirect(parsed: ParsedCommand, { operator, target }: Redirect): void {
  const file = target ? parseArgument(target) : UNKNOWN_ARGUMENT;
  const value = file.value ?? '';
  const isDescriptorDuplication = operator.endsWith('&') && /^(\d+|-)$/.test(value);
  if (STANDARD_DEVICE.test(value) || isDescriptorDuplication) return;
  // Bash opens a network connection for these paths.
  if (/^\/dev\/(tcp|udp)\//.test(value)) parsed.isFullyParsed = false;
  (operator === '<' ? parsed.inputRedirects : parsed.outputRedirects).push(file);
}

/** An unknown value becomes the empty string. */
export const getArgumentValues = (args: CommandArgument[]): string[] => args.map(({ value }) => value ?? '');

/** Returns the arguments that are not options. */
export const getOperands = (args: CommandArgument[]): CommandArgument[] =>
  args.filter(({ value }) => !value?.startsWith('-'));

/** Removes the directory and the `.exe` extension from `program`. */
export const getProgramName = (program: string | undefined): string | undefined =>
  program?.replace(/^.*\/|\.exe$/g, '');

/** Returns the invocation and those nested in it, as in `xargs rm` or `bash -c 'rm …'`, with bare program names. */
export function expandNestedInvocations(invocation: Invocation): Invocation[] {
  const normalized = { program: getProgramName(invocation.program), args: invocation.args };
  return [normalized, ...getNestedInvocations(normalized).flatMap(expandNestedInvocations)];
}

export function getNestedInvocations({ program = '', args }: Invocation): Invocation[] {
  const values = getArgumentValues(args);
  if (WRAPPER_PROGRAM.test(program)) {
    const programIndex = values.findIndex((value) => !/^(-|\d|\{\}|\w+=)/.test(value));
    if (programIndex < 0) return [];
    const stdinArguments = program === 'xargs' ? [UNKNOWN_ARGUMENT] : [];
    return [{ program: args[programIndex]?.value, args: [...args.slice(programIndex + 1), ...stdinArguments] }];
  }
  if (program === 'eval') return parseCommand(values.join(' ')).invocations;
  const runsScript = SHELL_PROGRAM.test(program) && values.some((value) => /^-\w*c$/.test(value));
  return runsScript ? parseCommand(getOperands(args)[0]?.value ?? '').invocations : [];
}

/** Returns git's subcommand and its arguments, skipping global options such as `-C directory`. Empty if not git. */
export function getGitSubcommandArgs({ program, args }: Invocation): string[] {
  const values = program === 'git' ? getArgumentValues(args) : [];
  const subcommandIndex = values.findIndex(
    (value, index) => !value.startsWith('-') && !/^-[cC]$/.test(values[index - 1] ?? ''),
  );
  return subcommandIndex < 0 ? [] : values.slice(subcommandIndex);
}
