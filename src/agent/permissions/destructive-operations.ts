// Detects commands that destroy data which no checkpoint can restore.
import { lstatSync } from 'node:fs';
import path from 'node:path';
import type { Project } from '../../config/project.ts';
import { isPathInside, resolveParentSymlinks, resolveSymlinks } from '../../util/path-resolution.ts';
import { getDataDirectory } from '../../util/paths.ts';
import { runRipgrep } from '../../util/ripgrep.ts';
import { type ArgumentResolver, isExistingPath } from './argument-resolver.ts';
import {
  type CommandArgument,
  getArgumentValues,
  getGitSubcommandArgs,
  getOperands,
  type Invocation,
} from './command-parser.ts';
import type { PathClassifier, ResolvedPath } from './path-classifier.ts';
import { findProtectedPaths } from './protected-files.ts';

interface DetectionContext {
  project: Project;
  paths: PathClassifier;
  resolver: ArgumentResolver;
  /** Set if the sandbox keeps the command from changing any file that no checkpoint includes. */
  isConfined: boolean;
  signal: AbortSignal;
}

const WORKING_DIRECTORY: CommandArgument = { value: '.', isGlob: false };

const CLEAN_IGNORED_COMMAND = /^clean(?!.* (-\w*n|--dry-run)).* -\w*[xX]/;

/** Checkpoints do not include the state of the repository. */
const DESTRUCTIVE_GIT_COMMANDS: { pattern: RegExp; reason: string }[] = [
  {
    pattern: /^reset.* --hard|^stash (drop|clear)|^reflog (expire|delete)|^gc.* --prune|^prune|^filter-/,
    reason: 'It can discard changes that are stored only in git.',
  },
  {
    pattern: /^branch.* (-\w*[DMf]|--force)|^update-ref|^worktree remove.* (-f|--force)/,
    reason: 'It can discard a branch or its changes.',
  },
  {
    pattern: /^push.* (-\w*[fd]\b|--force|--delete|--mirror|--prune|[+:]\S)/,
    reason: 'It can discard commits on the remote.',
  },
];

/** Whether the text of a permission rule spells out such an operation, as `git stash drop *` does and `git *` does not. */
export const namesDestructiveOperation = (specifier: string): boolean =>
  !specifier.includes('*') ||
  /^rm\b/.test(specifier) ||
  [CLEAN_IGNORED_COMMAND, ...DESTRUCTIVE_GIT_COMMANDS.map(({ pattern }) => pattern)].some((pattern) =>
    pattern.test(specifier.replace(/^git /, '')),
  );

/** Returns the reason for the approval prompt if static analysis finds such an operation in `invocations`. */
export async function findDestructiveOperation(
  invocations: Invocation[],
  context: DetectionContext,
): Promise<string | undefined> {
  for (const invocation of invocations) {
    const gitCommand = getGitSubcommandArgs(invocation).join(' ');
    const match = DESTRUCTIVE_GIT_COMMANDS.find(({ pattern }) => pattern.test(gitCommand));
    if (match) return match.reason;
    if (!context.isConfined && CLEAN_IGNORED_COMMAND.test(gitCommand)) {
      return 'It deletes ignored files, and no checkpoint includes the large ones.';
    }
  }
  if (context.isConfined) return undefined;
  const targetLists = await Promise.all(invocations.map((invocation) => listDestroyedPaths(invocation, context)));
  const targets = targetLists.flat();
  const unrecoverablePath = targets.length > 0 ? await findUnrecoverablePath(targets, context) : undefined;
  return (
    unrecoverablePath &&
    `It can destroy ${context.paths.getDisplayPath(unrecoverablePath)}, which no checkpoint includes.`
  );
}

const isRegularFile = (file: ResolvedPath): boolean => isExistingPath(file) && lstatSync(file.realPath).isFile();

/** Lists what the invocation deletes or truncates. An unresolved recursive operand counts as the working directory. */
async function listDestroyedPaths(
  { program = '', args }: Invocation,
  { resolver, signal }: DetectionContext,
): Promise<string[]> {
  const values = getArgumentValues(args);
  const workingDirectories = resolver.resolveOperand(WORKING_DIRECTORY) ?? [];
  const resolveExisting = (
    operands: CommandArgument[],
    getFallback: (operand: CommandArgument) => ResolvedPath[],
  ): ResolvedPath[] =>
    operands
      .filter((operand) => !resolver.isTemporary(operand))
      .flatMap((operand) => resolver.resolveOperand(operand) ?? getFallback(operand))
      .filter(isExistingPath);
  if (program === 'find') {
    if (!/ -delete| -(exec|ok)\w* (\S*\/)?(rm|shred) /.test(` ${values.join(' ')}`)) return [];
    const expressionIndex = values.findIndex((value) => /^[-(!]/.test(value));
    const startOperands = expressionIndex > 0 ? args.slice(0, expressionIndex) : [WORKING_DIRECTORY];
    const startPaths = resolveExisting(startOperands, () => workingDirectories);
    return listFindMatches(values.slice(expressionIndex), startPaths, signal);
  }
  let targets: ResolvedPath[] = [];
  if (/^(mv|cp)$/.test(program)) targets = resolveExisting(getOperands(args).slice(-1), () => []).filter(isRegularFile);
  if (/^(rm|unlink|shred|truncate|rimraf|del|rd|remove-item)$/i.test(program)) {
    const isRecursive = values.some((value) => /^-\w*r|^--rec/i.test(value));
    targets = resolveExisting(getOperands(args), ({ value }) => (isRecursive || value ? workingDirectories : []));
  }
  return targets.map(({ absolutePath }) => absolutePath);
}

/** Lists the paths that a `find` expression can select: all of `startPaths`, unless it has one simple `-name` test. */
async function listFindMatches(
  expression: string[],
  startPaths: ResolvedPath[],
  signal: AbortSignal,
): Promise<string[]> {
  const nameGlob = /^(-(type|m..depth) \w+ )*-i?name ([\w.*?~-]+) -/.exec(expression.join(' '))?.[3];
  const hasAlternatives = expression.some((value) => /^(-o|-or|,)$/.test(value));
  if (!nameGlob || hasAlternatives || startPaths.some(isRegularFile)) {
    return startPaths.map(({ absolutePath }) => absolutePath);
  }
  const files: string[] = [];
  const args = ['--files', '--null', '--no-ignore', `--iglob=${nameGlob}`, `--iglob=**/${nameGlob}/**`, '--'];
  const onRecord = (file: string): boolean => files.push(path.resolve(file)) > 0;
  for (const { absolutePath, realPath } of startPaths) {
    await runRipgrep({ args: [...args, absolutePath], cwd: realPath, signal, separator: '\0', onRecord });
  }
  return files;
}

/** Returns a path at or under `targets` that is outside the roots, is a `.git` entry or is excluded from checkpoints. */
async function findUnrecoverablePath(
  targets: string[],
  { project, paths, signal }: DetectionContext,
): Promise<string | undefined> {
  const files = targets.map(resolveParentSymlinks).filter((file) => !paths.isTemporary(file));
  const outsidePath = files.find((file) => !paths.findRoot(file) || path.basename(file) === '.git');
  if (outsidePath) return outsidePath;
  const hasDirectories = files.some((file) => lstatSync(file, { throwIfNoEntry: false })?.isDirectory());
  const { autoExecutedPaths } = await findProtectedPaths(hasDirectories ? paths.roots : [], signal);
  const gitDirectory = autoExecutedPaths.find(
    (candidate) => path.basename(candidate) === '.git' && files.some((file) => isPathInside(file, candidate)),
  );
  if (gitDirectory) return gitDirectory;
  const { findExcludedPath } = await import('../../checkpoints/checkpoints.ts');
  // A root inside the data directory is a swarm worker's disposable copy.
  const userRoots = paths.roots.filter((root) => !isPathInside(resolveSymlinks(getDataDirectory()), root));
  for (const root of userRoots) {
    const filesInRoot = files.filter((file) => isPathInside(root, file));
    if (filesInRoot.length === 0) continue;
    const excludedPath = await findExcludedPath(project, root, filesInRoot).catch(() => filesInRoot[0]);
    if (excludedPath) return excludedPath;
  }
  return undefined;
}
