// Matches permission rules against a shell command: `Bash(…)` rules against its programs, path rules against its files.
import { isDirectory } from '../../util/path-resolution.ts';
import { BUILT_IN_TOOLS } from '../tools/tool-metadata.ts';
import { isExistingPath } from './argument-resolver.ts';
import type { CommandAnalysis } from './command-analysis.ts';
import {
  type CommandArgument,
  expandNestedInvocations,
  getArgumentValues,
  getGitSubcommandArgs,
  getNestedInvocations,
  getOperands,
  type Invocation,
  parseCommand,
} from './command-parser.ts';
import { getPathArguments, getWrittenOperands, type RequirementContext } from './command-requirements.ts';
import { isReadOnlyInvocation, isRecursiveReader } from './command-rules.ts';
import { findDeniedPaths } from './denied-paths.ts';
import { readsGitObjects } from './git-object-reads.ts';
import type { ResolvedPath } from './path-classifier.ts';
import { matchesCommandText } from './patterns.ts';
import type { FileAccess, PermissionRule, PermissionRules } from './permission-rules.ts';
import type { RuleBehavior } from './rule-syntax.ts';

/** These run their arguments unchanged, so an allow rule for the inner command covers them. */
const TRANSPARENT_WRAPPER = /^(timeout|time|nice|nohup|stdbuf|command)$/;
/** These run other programs or delete files, so only a rule without a wildcard allows them. */
const EXECUTING_PROGRAM = /^(watch|setsid|ionice|flock|find)$/;
/** The value of these options is a pattern or a message, not a file to read. */
const TEXT_OPTION = /^(--(exclude|ignore)[\w-]*|--(glob|grep|author|message)|-i?(name|path|regex))$/;
const TREE_PROGRAM = /^(cp|rm|tar|zip|rsync|chmod)$/;

/** Returns the invocation as written, with its quotes removed, and for git also without its global options. */
function listSpellings(invocation: Invocation, isRestriction: boolean): string[] {
  const { program = '', args } = invocation;
  const gitArgs = isRestriction ? getGitSubcommandArgs(invocation) : [];
  return [
    args.map(({ text }) => text),
    args.map(({ value, text }) => value ?? text),
    ...(gitArgs.length > 0 ? [gitArgs] : []),
  ].map((words) => [program, ...words].join(' '));
}

/** Whether `specifier` matches the whole `command`, or any program that it runs. */
export function matchesAnySubcommand(specifier: string, command: string): boolean {
  const { invocations } = parseCommand(command);
  const spellings = [...invocations, ...invocations.flatMap(expandNestedInvocations)].flatMap((invocation) =>
    listSpellings(invocation, true),
  );
  return [command.trim(), ...spellings].some((text) => matchesCommandText(specifier, text));
}

export const findCommandRule = (
  rules: PermissionRules,
  behavior: RuleBehavior,
  command: string,
): PermissionRule | undefined =>
  rules
    .listToolRules(behavior, BUILT_IN_TOOLS.bash.name)
    .find(({ specifier }) => specifier !== undefined && matchesAnySubcommand(specifier, command));

/** Whether every program of the command matches an allow rule or only reads, and at least one matches. */
export function isAllowedByRules(
  rules: PermissionRules,
  { command, requirementContext }: CommandAnalysis,
  isUsableSpecifier: (specifier: string) => boolean = () => true,
): boolean {
  const specifiers = rules
    .listToolRules('allow', BUILT_IN_TOOLS.bash.name)
    .flatMap(({ specifier }) => specifier ?? [])
    .filter(isUsableSpecifier);
  if (specifiers.includes(command.trim())) return true;
  const { isFullyParsed, invocations } = requirementContext.parsed;
  const isAllowed = (invocation: Invocation): boolean => {
    const { program } = invocation;
    if (program === undefined) return false;
    const needsExactRule = EXECUTING_PROGRAM.test(program) && !isReadOnlyInvocation(invocation);
    const usableSpecifiers = specifiers.filter((specifier) => !needsExactRule || !specifier.includes('*'));
    const isMatch = (text: string): boolean =>
      usableSpecifiers.some((specifier) => matchesCommandText(specifier, text));
    if (listSpellings(invocation, false).some(isMatch)) return true;
    return TRANSPARENT_WRAPPER.test(program) && getNestedInvocations(invocation).some(isAllowed);
  };
  return (
    isFullyParsed &&
    invocations.some(isAllowed) &&
    invocations.every((invocation) => isReadOnlyInvocation(invocation) || isAllowed(invocation))
  );
}

function listEditedArguments(invocation: Invocation): CommandArgument[] {
  const { program, args } = invocation;
  const editsInPlace = program === 'sed' && getArgumentValues(args).some((value) => /^(-\w*i|--in-place)/.test(value));
  const isGitEdit = /^(rm|mv|restore|checkout .*--( |$))/.test(getGitSubcommandArgs(invocation).join(' '));
  if (editsInPlace || isGitEdit) return getOperands(args).slice(1);
  return getWrittenOperands(invocation).map(({ argument }) => argument);
}

/** A bare word can be a subcommand, as in `npm run build`, so it names a directory only for a program that reads. */
function listReadFiles(invocation: Invocation, { resolver }: RequirementContext, hasSandbox: boolean): ResolvedPath[] {
  const isReader = isReadOnlyInvocation(invocation) || TREE_PROGRAM.test(invocation.program ?? '');
  const isExcluded = (argument: CommandArgument): boolean =>
    /^(--(exclude|ignore)|!|:[!^(])/.test(argument.value ?? '') ||
    TEXT_OPTION.test(invocation.args[invocation.args.indexOf(argument) - 1]?.value ?? '');
  const historyPaths = getGitSubcommandArgs(invocation).flatMap(
    (value) => /^[^\s:]*:(?:\d:)?(\S+)$/.exec(value)?.[1] ?? [],
  );
  const pathArguments = getPathArguments(invocation).filter((argument) => !isExcluded(argument));
  return [...pathArguments, ...historyPaths.map((value) => ({ value, isGlob: false }))].flatMap((argument) => {
    const { value = '' } = argument;
    // The sandbox hides the denied files among the matches of a glob.
    const files = resolver.resolveArgument(hasSandbox ? { ...argument, isGlob: false } : argument) ?? [];
    const isPathLike = !/\s/.test(value) && (value.includes('/') || historyPaths.includes(value));
    return files.filter((file) => isPathLike || (isExistingPath(file) && (isReader || !isDirectory(file.realPath))));
  });
}

/** Finds a rule for a file that the command names. The sandbox enforces deny rules for the files that it does not. */
export function findNamedPathRule(
  rules: PermissionRules,
  behavior: RuleBehavior,
  { requirementContext: context }: CommandAnalysis,
  hasSandbox: boolean,
): PermissionRule | undefined {
  const { parsed, invocations, resolver } = context;
  const resolveAll = (args: CommandArgument[]): ResolvedPath[] =>
    args.flatMap((arg) => resolver.resolveOperand(arg) ?? []);
  const findRule = (access: FileAccess, files: ResolvedPath[]): PermissionRule | undefined =>
    files.map((file) => rules.findPathRule(behavior, access, file)).find(Boolean);
  const readFiles = invocations.flatMap((invocation) => listReadFiles(invocation, context, hasSandbox));
  return (
    findRule('read', [...readFiles, ...resolveAll(parsed.inputRedirects)]) ??
    findRule('edit', resolveAll([...parsed.outputRedirects, ...invocations.flatMap(listEditedArguments)]))
  );
}

/**
 * Finds a deny rule for a file that the command reaches through its directory, where no mount can prevent that: by
 * renaming the directory, through git's objects, or by any traversal if there is no sandbox.
 */
export async function findIndirectPathRule(
  rules: PermissionRules,
  { requirementContext: { invocations, resolver, paths } }: CommandAnalysis,
  hasSandbox: boolean,
  signal: AbortSignal,
): Promise<PermissionRule | undefined> {
  for (const invocation of invocations) {
    const { program = '' } = invocation;
    const gitCommand = getGitSubcommandArgs(invocation).join(' ');
    const isMove = program === 'mv' || gitCommand.startsWith('mv ');
    const isSearch = !hasSandbox && isRecursiveReader(invocation);
    const readsObjects =
      (!hasSandbox && gitCommand.startsWith('grep ')) || (await readsGitObjects(invocation, paths.roots[0], signal));
    if (!isMove && !isSearch && !readsObjects && (hasSandbox || !TREE_PROGRAM.test(program))) continue;
    const operands = getOperands(getPathArguments(invocation)).slice(0, isMove || program === 'cp' ? -1 : undefined);
    const files = operands.flatMap((operand) => resolver.resolveOperand(operand) ?? []).filter(isExistingPath);
    const searchesEverything = readsObjects || (isSearch && files.length === 0);
    const directories = searchesEverything ? paths.roots : files.map(({ realPath }) => realPath).filter(isDirectory);
    const { unreadable, unwritable } = await findDeniedPaths(rules, directories, signal);
    const access = isMove || /^(rm|chmod)$/.test(program) ? 'edit' : 'read';
    const [file] = access === 'edit' ? unwritable : unreadable;
    if (file) return rules.findPathRule('deny', access, paths.resolvePath(file));
  }
  return undefined;
}
