// Finds the capability that a failed command lacked. Output only suggests a candidate, which is checked against the
// machine and the sandbox's rules. The result is an offer to the user, and never a grant.

import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { isDirectory, isPathInside, resolveSymlinks, toAbsolutePath } from '../../util/path-resolution.ts';
import { takeHead } from '../../util/text.ts';
import { type Capability, hasCapability, type Requirement, subtractCapabilities } from './capabilities.ts';
import type { CommandAnalysis } from './command-analysis.ts';
import {
  createVariableRequirement,
  findExistingAncestor,
  getUrlPort,
  listDownloadUrls,
} from './command-requirements.ts';
import type { PathClassifier } from './path-classifier.ts';
import { createBroadPathPredicate, getInstallRoot, listPackageCaches } from './tool-paths.ts';

interface SandboxedRun {
  analysis: CommandAnalysis;
  paths: PathClassifier;
  capabilities: Capability[];
  output: string;
  getPathAccess(realPath: string): 'hidden' | 'read' | 'write';
  /** The secret files in the visible directories. */
  secretFiles: string[];
  /** The configuration files that the command saw without their credentials. */
  redactedFiles: string[];
  /** The workspace paths that are read-only because no checkpoint includes them. */
  uncoveredPaths: string[];
  withheldVariables: string[];
  deniedHosts: string[];
  /** Maps each path that the command tried to write to the system call. Undefined if writes were not observed. */
  writes?: Map<string, string>;
}

const WRITE_ERROR = /read-only file system|\bEROFS\b|resource busy|\bEBUSY\b|os error 30/i;
const DENIED_ERROR =
  /permission denied|\bEACCES\b|not permitted|\bEPERM\b|can only add regular files|unsupported file type/i;
const MISSING_ERROR =
  /no such file|\bENOENT\b|not ?found|not exist|(cannot|can't|could not|unable to) (find|open|read|access|stat)|nonexistent/i;
const SOCKET_ERROR = /(?=.*(not permitted|\bEPERM\b)).*(listen|connect|socket|\.sock|\.pipe)/i;
const LOOPBACK_ERROR =
  /ECONNREFUSED|connection refused|(failed|unable|couldn't|could not) (to )?connect|connect EPERM/i;
const NETWORK_ERROR =
  /\b(EAI_AGAIN|ENETUNREACH|ENOTFOUND|UnknownHostException)\b|network is unreachable|(not|unable to|failed to) resolve (host|')|name resolution/i;
const UNRESOLVED_HOST =
  /(?:(?:EAI_AGAIN|ENOTFOUND|UnknownHostException:|resolve(?: host(?: address)?)?:?|lookup) ['‘]?|host=')([a-z\d][\w-]*(?:\.[\w-]+)+)/i;
const AUTHENTICATION_ERROR = /\b(E?40[13]|ENEEDAUTH|unauthorized|forbidden)\b/i;
/** These programs print a warning and continue when they cannot open a file. */
const SKIPPED_FILE_WARNING = /^(grep|rg|wc|find|du): /;
const GIT_STATE_PATH = /\/\.git\/((worktrees\/[^/]+\/)?(index|HEAD|packed-refs)\.lock$|(objects|refs|logs)\/)/;
/** The files in which each package manager keeps its registry credentials. */
const REGISTRY_CONFIGS = [
  { programs: /^(npm|npx|pnpm|yarn|bun)$/, files: /\/\.(npmrc|yarnrc(\.yml)?)$/ },
  { programs: /^(pip|python|uv)/, files: /\/(pip\.conf|uv\.toml)$/ },
  { programs: /^mvnw?$/, files: /\/\.m2\/settings\.xml$/ },
  { programs: /^gradlew?$/, files: /\/gradle\.properties$/ },
];
const MAX_LINE_LENGTH = 1000;
const MAX_CANDIDATE_PATHS = 100;

/** Returns the requirements of one cause. Only one that the command names can be granted by `--yes`. */
export function detectMissingCapabilities(run: SandboxedRun): Requirement[] {
  const lines = run.output
    .split('\n')
    .filter((line) => !SKIPPED_FILE_WARNING.test(line))
    .map((line) => takeHead(line, MAX_LINE_LENGTH));
  for (const detect of [
    detectSocket,
    detectSecretFile,
    detectRegistryCredentials,
    detectWrite,
    detectHost,
    detectHiddenPath,
    detectVariable,
  ]) {
    const requirements = subtractCapabilities(detect(run, lines), run.capabilities);
    if (requirements.length > 0) return requirements.map((requirement) => ({ requiresUser: true, ...requirement }));
  }
  return [];
}

/** Returns true if the output has an error that the sandbox can cause, even though no one capability explains it. */
export const mayBeSandboxError = (output: string): boolean =>
  WRITE_ERROR.test(output) || NETWORK_ERROR.test(output) || /operation not permitted|\bEPERM\b/i.test(output);

/** Resolves the words of `lines` that look like paths. */
function listMentionedPaths(lines: string[], { paths }: SandboxedRun): string[] {
  const words = lines.flatMap((line) => [
    ...(line.match(/(?<=['"‘`])[^'"‘’`]+(?=['"’`])/g) ?? []),
    ...line.split(/[\s'"‘’`:,()<>[\]]+/),
  ]);
  return [...new Set(words.filter((word) => word.includes('/') && !word.includes('\0')))]
    .slice(0, MAX_CANDIDATE_PATHS)
    .flatMap((word) => resolveOrSkip(toAbsolutePath(paths.roots[0], word)));
}

/** Skips a symlink loop, and the paths that differ inside the sandbox. */
function resolveOrSkip(file: string): string[] {
  try {
    return /^\/(dev|proc|sys)\//.test(file) ? [] : [resolveSymlinks(file)];
  } catch {
    return [];
  }
}

function detectSocket(run: SandboxedRun, lines: string[]): Requirement[] {
  const errorLines = lines.filter((line) => SOCKET_ERROR.test(line) && !/\d\.\d+:\d+/.test(line));
  if (errorLines.length === 0 || hasCapability(run.capabilities, 'sockets')) return [];
  return [{ type: 'sockets', target: '', reason: 'It tried to open a Unix socket.' }];
}

function detectSecretFile(run: SandboxedRun, lines: string[]): Requirement[] {
  const deniedLines = lines.filter((line) => DENIED_ERROR.test(line));
  const mentionedPaths = listMentionedPaths(deniedLines, run);
  const words = new Set(deniedLines.flatMap((line) => line.split(/[\s'"‘’`:,()/]+/)));
  const candidates = run.secretFiles
    .filter((file) => words.has(path.basename(file)))
    .sort((first, second) => first.length - second.length);
  const file = candidates.find((candidate) => mentionedPaths.includes(candidate)) ?? candidates[0];
  if (!file) return [];
  const reason = `It tried to open ${run.paths.getDisplayPath(file)}, which may contain secrets.`;
  return [{ type: 'read', target: file, reason }];
}

function detectRegistryCredentials(run: SandboxedRun): Requirement[] {
  if (!hasCapability(run.capabilities, 'packages', 'network') || !AUTHENTICATION_ERROR.test(run.output)) return [];
  const configPatterns = REGISTRY_CONFIGS.filter(({ programs }) =>
    run.analysis.invocations.some(({ program = '' }) => programs.test(program)),
  ).map(({ files }) => files);
  return [...run.redactedFiles, ...run.secretFiles]
    .filter((file) => configPatterns.some((pattern) => pattern.test(file)))
    .map((target) => ({ type: 'read', target, reason: `A registry rejected it, and ${target} has your credentials.` }));
}

/** Returns the path of the write that made the command fail. Programs also try writes that they can do without. */
function findBlockedWrite(run: SandboxedRun, lines: string[]): string | undefined {
  const isBlocked = (file: string): boolean => run.getPathAccess(file) !== 'write';
  if (!run.writes) {
    // Seatbelt reports a denied read and a denied write alike, so an existing hidden path counts as a read.
    const deniedLines = lines.filter((line) => WRITE_ERROR.test(line) || /not permitted|EPERM/i.test(line));
    return listMentionedPaths(deniedLines, run).findLast(
      (file) => run.getPathAccess(file) === 'read' || (isBlocked(file) && !existsSync(file)),
    );
  }
  const errorText = lines
    .filter((line) => [WRITE_ERROR, DENIED_ERROR, MISSING_ERROR].some((error) => error.test(line)))
    .join('\n');
  const isMentioned = (file: string): boolean => errorText.includes(`/${path.basename(file)}`);
  // A write in the workspace can follow a symlink to a blocked path.
  const blockedPaths = [...run.writes.keys()]
    .filter((file) => errorText !== '' && (isBlocked(file) || isMentioned(file)) && !file.includes('/__pycache__'))
    .flatMap(resolveOrSkip)
    .filter(isBlocked);
  return (
    blockedPaths.findLast((file) => errorText.includes(file)) ??
    blockedPaths.findLast(isMentioned) ??
    (WRITE_ERROR.test(errorText) ? blockedPaths.at(-1) : undefined)
  );
}

function detectWrite(run: SandboxedRun, lines: string[]): Requirement[] {
  const { paths, writes, uncoveredPaths } = run;
  const file = findBlockedWrite(run, lines);
  if (!file) return [];
  const uncoveredPath = uncoveredPaths.find((candidate) => isPathInside(candidate, file));
  if (uncoveredPath) {
    const reason = `It tried to change ${paths.getDisplayPath(uncoveredPath)}, which is too large for a checkpoint, so undo cannot restore it.`;
    return [{ type: 'write', target: uncoveredPath, reason }];
  }
  const reason = `It tried to write ${paths.getDisplayPath(file)}.`;
  const programs = run.analysis.invocations.flatMap(({ program }) => program ?? []);
  const isInCache = listPackageCaches(programs, true).some((cache) => isPathInside(resolveSymlinks(cache), file));
  if (isInCache) return [{ type: 'packages', target: '', reason }];
  if (GIT_STATE_PATH.test(file)) return [{ type: 'git', target: '', reason }];
  if (isDirectory(file)) return [{ type: 'write', target: file, reason }];
  // Programs replace a file by renaming a new one, so its directory is offered unless that would expose too much.
  const parent = findExistingAncestor(path.dirname(file));
  const isParentTooBroad =
    createBroadPathPredicate(paths.roots)(parent) ||
    run.getPathAccess(parent) === 'write' ||
    path.basename(parent) === '.git';
  const target = isParentTooBroad ? path.join(parent, path.relative(parent, file).split(path.sep)[0] ?? '') : parent;
  return [{ type: 'write', target, reason, isFile: target === file && !writes?.get(file)?.startsWith('mkdir') }];
}

/** Reads the kernel's socket tables, so that no connection is made before the user approves one. */
function isListeningOutside(port: number): boolean {
  if (process.platform !== 'linux') return true;
  const listeningRow = new RegExp(`:${port.toString(16).toUpperCase().padStart(4, '0')} 0+:0000 0A `);
  return ['/proc/net/tcp', '/proc/net/tcp6'].some(
    (table) => existsSync(table) && listeningRow.test(readFileSync(table, 'utf8')),
  );
}

function detectHost({ analysis, capabilities, deniedHosts }: SandboxedRun, lines: string[]): Requirement[] {
  if (hasCapability(capabilities, 'network', 'packages')) return [];
  const toRequirement = (target: string): Requirement => ({
    type: 'host',
    target,
    reason: `It tried to connect to ${target}.`,
  });
  if (deniedHosts.length > 0) return deniedHosts.map(toRequirement);
  const namedPort = analysis.invocations
    .flatMap(listDownloadUrls)
    .filter(({ hostname }) => /^(localhost|127\.0\.0\.1)$/.test(hostname))
    .map(getUrlPort)
    .find(isListeningOutside);
  if (namedPort) return [{ ...toRequirement(`localhost:${namedPort}`), requiresUser: false }];
  const mentionedPort = lines
    .filter((line) => LOOPBACK_ERROR.test(line))
    .map((line) => Number(/.*(?:localhost|127\.0\.0\.1|::1)\D{1,12}(\d{2,5})\b/.exec(line)?.[1]))
    .find((port) => port > 0 && isListeningOutside(port));
  if (mentionedPort) return [toRequirement(`localhost:${mentionedPort}`)];
  const errorLines = lines.filter((line) => NETWORK_ERROR.test(line));
  if (errorLines.length === 0) return [];
  const hosts = errorLines.flatMap((line) => UNRESOLVED_HOST.exec(line)?.[1] ?? []).map(toRequirement);
  // A program that fails to resolve an allowed host does not use the HTTP proxy.
  const newHosts = subtractCapabilities(hosts, capabilities);
  const isBuildTool = analysis.invocations.some(({ program = '' }) =>
    /^(mvnw?|gradlew?|cargo|go|dotnet|npx|pnpm|uv)$/.test(program),
  );
  if (isBuildTool) return [{ type: 'packages', target: '', reason: 'It tried to download a package.' }];
  return newHosts.length > 0 ? newHosts : [{ type: 'network', target: '', reason: 'It tried to use the network.' }];
}

function detectHiddenPath(run: SandboxedRun, lines: string[]): Requirement[] {
  const isBroad = createBroadPathPredicate(run.paths.roots);
  const errorLines = lines.filter((line) => MISSING_ERROR.test(line) || DENIED_ERROR.test(line));
  const file = listMentionedPaths(errorLines, run).find(
    (candidate) => run.getPathAccess(candidate) === 'hidden' && existsSync(candidate) && !isBroad(candidate),
  );
  if (!file) return [];
  // A program also needs the libraries that are installed with it.
  const installRoot = getInstallRoot(path.dirname(file));
  const target = installRoot && !isBroad(installRoot) ? installRoot : file;
  return [{ type: 'read', target, reason: `It tried to open ${file}, which the sandbox hides.` }];
}

function detectVariable({ withheldVariables }: SandboxedRun, lines: string[]): Requirement[] {
  const errorLines = lines.filter((line) =>
    /error|missing|required|undefined|unbound|unset|\bset\b|not (found|present)/i.test(line),
  );
  const words = new Set(errorLines.flatMap((line) => line.split(/\W+/)));
  return withheldVariables
    .filter((name) => /^[A-Z][A-Z\d_]{3,}$/.test(name) && words.has(name))
    .map(createVariableRequirement);
}
