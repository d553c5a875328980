// Predicts from a command's text which capabilities it needs. Prompting first avoids a run that fails halfway.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { walkUpDirectories } from '../../config/project.ts';
import { isDirectory, isPathInside } from '../../util/path-resolution.ts';
import { isSecretFile } from '../../util/secret-files.ts';
import type { ArgumentResolver } from './argument-resolver.ts';
import type { CapabilityType, Requirement } from './capabilities.ts';
import {
  type CommandArgument,
  getArgumentValues,
  getGitSubcommandArgs,
  getOperands,
  type Invocation,
  type ParsedCommand,
} from './command-parser.ts';
import { getGitEffect } from './git-commands.ts';
import { isSettingsFileWithCredentials, type PathClassifier, type ResolvedPath } from './path-classifier.ts';
import { mayContainSecrets } from './protected-files.ts';
import { createBroadPathPredicate } from './tool-paths.ts';

/** What the sandbox gives to every command, including the user's settings. */
export interface SandboxDefaults {
  getPathAccess(realPath: string): 'hidden' | 'read' | 'write';
  isHostAllowed(hostname: string, port: number): boolean;
  isVariableWithheld(name: string): boolean;
  /** Whether git is configured to sign commits, which needs the user's keys. */
  signsCommits(): boolean;
}

export interface RequirementContext {
  parsed: ParsedCommand;
  /** Including nested invocations. */
  invocations: Invocation[];
  paths: PathClassifier;
  resolver: ArgumentResolver;
  defaults: SandboxDefaults;
}

const PACKAGE_MANAGER = String.raw`(npm|pnpm|yarn|bun|pip3?|python[\d.]* -m pip|uv( pip)?|poetry|cargo|go( mod)?|gem|bundle|composer)`;
const PACKAGE_COMMAND = new RegExp(
  `^${PACKAGE_MANAGER} (install|i|ci|add|update|upgrade|sync|get|fetch|download|audit|outdated|view)( |$)`,
);
const SYSTEM_COMMAND = new RegExp(
  `^((brew|apt(-get)?) (install|update|upgrade)|(cargo|go|gem) install|${PACKAGE_MANAGER} (publish|(install|i|add).* (-g|--global)))( |$)`,
);
const FILE_PROGRAM = /^(mkdir|touch|tee|cp|mv|rm|rmdir|cd|echo)$/;

const createRequirement = (type: CapabilityType, reason: string, target = ''): Requirement => ({
  type,
  target,
  reason,
});

/** Also matches git's `REVISION:PATH` syntax, as in `git show HEAD:.env`. */
export const refersToSecretFile = (value: string): boolean => isSecretFile(value.slice(value.lastIndexOf(':') + 1));

/** Returns the URLs among the arguments of `curl` or `wget`. */
export const listDownloadUrls = ({ program = '', args }: Invocation): URL[] =>
  getArgumentValues(/^(curl|wget)$/.test(program) ? args : [])
    .map((value) => value.replace(/^(?=localhost:|127\.0\.0\.1:)/, 'http://'))
    .flatMap((value) => (/^https?:\/\//.test(value) && URL.parse(value)) || []);

export const getUrlPort = ({ port, protocol }: URL): number => Number(port) || (protocol === 'http:' ? 80 : 443);

export function listProgramRequirements(invocation: Invocation, defaults: SandboxDefaults): Requirement[] {
  const commandLine = [invocation.program, ...getArgumentValues(invocation.args)].join(' ');
  const gitEffect = getGitEffect(invocation);
  if (gitEffect === 'remote')
    return [createRequirement('unsandboxed', 'It needs the network and your git credentials.')];
  if (gitEffect === 'config') return [createRequirement('unsandboxed', "It changes git's configuration.")];
  if (gitEffect) {
    const createsCommit = /^(commit|merge|rebase|cherry-pick|revert|am)$/.test(
      getGitSubcommandArgs(invocation)[0] ?? '',
    );
    if (createsCommit && defaults.signsCommits())
      return [createRequirement('unsandboxed', 'It needs your signing key.')];
    return [createRequirement('git', 'It writes to .git.')];
  }
  if (/^(sudo|doas)( |$)/.test(commandLine))
    return [createRequirement('unsandboxed', "It needs another user's privileges.")];
  if (SYSTEM_COMMAND.test(commandLine))
    return [createRequirement('unsandboxed', 'It installs or publishes outside the workspace.')];
  if (PACKAGE_COMMAND.test(commandLine) && !/ --(offline|no-index)\b/.test(commandLine)) {
    return [createRequirement('packages', 'It needs the network.')];
  }
  // A loopback URL can be the agent's own server, so it is offered only after a failure.
  return listDownloadUrls(invocation)
    .filter((url) => !/^(localhost|127\..*|0\.0\.0\.0|\[::1\])$/.test(url.hostname))
    .filter((url) => !defaults.isHostAllowed(url.hostname, getUrlPort(url)))
    .map((url) => createRequirement('host', 'It needs the network.', url.host));
}

interface WrittenOperand {
  argument: CommandArgument;
  /** A `file` or `directory` can be created before the command runs. An `entry` needs its parent to be writable. */
  kind: 'file' | 'directory' | 'entry';
}

/** Returns the operands that a common file command creates, modifies or removes. */
export function getWrittenOperands({ program = '', args }: Invocation): WrittenOperand[] {
  const values = getArgumentValues(args);
  // With these options, an operand is only a reference file, or the destination comes first.
  const hasNonstandardOperands = values.some(
    (value) => /^--(reference|target)/.test(value) || /^(touch -r|cp -\w*t)$/.test(`${program} ${value}`),
  );
  if (hasNonstandardOperands || !/^(mkdir|touch|tee|cp|mv|rm|rmdir)$/.test(program)) return [];
  const hasOptions = values.some((value) => value.startsWith('-'));
  let kind: WrittenOperand['kind'] = 'entry';
  if (/^(touch|tee)$/.test(program) || (program === 'cp' && !hasOptions)) kind = 'file';
  if (program === 'mkdir' && values.includes('-p')) kind = 'directory';
  return getOperands(args)
    .slice(program === 'cp' ? -1 : 0)
    .map((argument) => ({ argument, kind }));
}

export const findExistingAncestor = (file: string): string =>
  [...walkUpDirectories(file)].find((ancestor) => existsSync(ancestor)) ?? file;

export function listWriteRequirements({
  parsed,
  invocations,
  paths,
  resolver,
  defaults,
}: RequirementContext): Requirement[] {
  const operands: WrittenOperand[] = [
    ...parsed.outputRedirects.map((argument) => ({ argument, kind: 'file' as const })),
    ...invocations.flatMap(getWrittenOperands),
  ];
  const getBlockReason = (file: ResolvedPath): string | undefined => {
    const { displayPath, realPath } = file;
    if (file.absolutePath.startsWith('/dev/')) return undefined;
    const isOutside = paths.isOutsideWorkspace(realPath);
    if (isOutside && defaults.getPathAccess(realPath) === 'write') return undefined;
    if (isOutside) return `It writes ${displayPath}, outside the workspace and $TMPDIR.`;
    const risk = paths.getWriteRisk(file);
    if (risk === 'autoExecuted') return `It writes ${displayPath}, which can make code run later.`;
    return risk === 'secret' && existsSync(realPath)
      ? `It writes ${displayPath}, which may contain secrets.`
      : undefined;
  };
  const hasOnlyFilePrograms = invocations.every(({ program = '' }) => FILE_PROGRAM.test(program));
  return operands.flatMap(({ argument, kind }) => {
    // Removing or renaming a symlink does not write to its target.
    const candidates = (resolver.resolveOperand(argument) ?? []).map((file) => {
      if (kind !== 'entry' || (isDirectory(file.realPath) && !paths.findRoot(file.absolutePath))) return file;
      const parent = paths.resolvePath(path.dirname(file.absolutePath)).realPath;
      return { ...file, realPath: path.join(parent, path.basename(file.absolutePath)) };
    });
    // A relative path has one candidate for each working directory that the command can have.
    const isCertainlyOutside = candidates.every(({ realPath }) => paths.isOutsideWorkspace(realPath));
    return candidates.flatMap((file): Requirement[] => {
      const reason = getBlockReason(file);
      if (!reason || (paths.isOutsideWorkspace(file.realPath) && !isCertainlyOutside)) return [];
      const parent = findExistingAncestor(path.dirname(file.realPath));
      const needsParent = kind === 'entry' && getBlockReason(paths.resolvePath(parent)) !== undefined;
      const target = needsParent ? parent : file.realPath;
      const exposesFiles = !hasOnlyFilePrograms && isDirectory(target) && defaults.getPathAccess(target) === 'hidden';
      return [{ type: 'write', target, reason, isFile: kind === 'file', requiresUser: exposesFiles }];
    });
  });
}

/** Omits the arguments that are text, such as a search pattern that looks like a path. */
export function getPathArguments({ program = '', args }: Invocation): CommandArgument[] {
  if (/^(echo|printf)$/.test(program)) return [];
  const [pattern] = /^(e?grep|rg|sed|awk)$/.test(program) ? getOperands(args) : [];
  const readsPatternFile = getArgumentValues(args).some((value) => /^-\w*f$|^--file$/.test(value));
  return args.filter((argument) => argument !== pattern || readsPatternFile);
}

/** Lists the existing paths in the command's arguments. */
export function listReferencedPaths({ parsed, invocations, resolver }: RequirementContext): ResolvedPath[] {
  const programs = parsed.invocations.flatMap(({ program }) =>
    program?.includes('/') ? { value: program, isGlob: false } : [],
  );
  return [...programs, ...invocations.flatMap(getPathArguments), ...parsed.inputRedirects]
    .flatMap((argument) => resolver.resolveArgument(argument) ?? [])
    .filter(({ realPath }) => !/^(\/(dev|proc)(\/|$)|\\\\)/.test(realPath) && existsSync(realPath));
}

export function listReadRequirements(context: RequirementContext): Requirement[] {
  const { invocations, paths, defaults } = context;
  const describeSecret = (name: string): string => `It references ${name}, which may contain secrets.`;
  const historyReferences = invocations
    .flatMap(getGitSubcommandArgs)
    .filter((value) => /^[^:]*:\S+$/.test(value) && refersToSecretFile(value))
    .map((value) => {
      const { realPath } = paths.resolvePath(value.slice(value.lastIndexOf(':') + 1));
      return createRequirement('read', describeSecret(value), realPath);
    });
  const fileReferences = listReferencedPaths(context).flatMap((file): Requirement[] => {
    const { realPath, displayPath } = file;
    const isSecret =
      (isSecretFile(file.absolutePath) ||
        isSecretFile(realPath) ||
        paths.isHidden(realPath) ||
        isSettingsFileWithCredentials(realPath)) &&
      mayContainSecrets(realPath);
    if (!paths.isOutsideWorkspace(realPath)) {
      return isSecret && !paths.isTemporary(realPath)
        ? [createRequirement('read', describeSecret(displayPath), realPath)]
        : [];
    }
    const containsWorkspace = paths.readableDirectories.some((directory) => isPathInside(realPath, directory));
    if (containsWorkspace || defaults.getPathAccess(realPath) !== 'hidden' || createBroadPathPredicate([])(realPath))
      return [];
    const reason = isSecret ? describeSecret(displayPath) : `It references ${displayPath}, which the sandbox hides.`;
    return [{ type: 'read', target: realPath, reason, requiresUser: true }];
  });
  return [...historyReferences, ...fileReferences];
}

export const createVariableRequirement = (name: string): Requirement => ({
  type: 'variable',
  target: name,
  reason: `The sandbox withholds ${name}, which may be a secret.`,
  requiresUser: true,
});

export const listVariableRequirements = ({ parsed, defaults }: RequirementContext): Requirement[] =>
  [...parsed.expandedVariables]
    .filter((name) => !parsed.isTemporaryByVariable.has(name) && defaults.isVariableWithheld(name))
    .map(createVariableRequirement);
