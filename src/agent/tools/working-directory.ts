// Selects the directory in which a Bash call starts. Each command has a fresh shell, but models expect `cd` to last.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { isDirectory } from '../../util/path-resolution.ts';
import { quoteForShell } from '../../util/text.ts';
import type { CommandAnalysis } from '../permissions/command-analysis.ts';
import type { Invocation } from '../permissions/command-parser.ts';
import type { ResolvedPath } from '../permissions/path-classifier.ts';
import type { CommandRunner } from '../shell/command-runner.ts';
import type { Shell } from '../shell/shell.ts';
import type { ToolContext } from './tool-definition.ts';

/** Programs whose first operand must exist, so its location shows which directory the model has in mind. */
const PATH_FIRST_PROGRAM = /^(cd|source|(ba|z)?sh|python[\d.]*|pytest|node|tsx|ruby|perl|php)$/;

/** A command may start here without the permission policy having seen the path. */
const isWorkspacePath = (file: ResolvedPath, { paths }: ToolContext): boolean =>
  !paths.isOutsideWorkspace(file.realPath) && !paths.getReadRisk(file);

const getOperandValues = ({ args }: Invocation): (string | undefined)[] =>
  args.map(({ value }) => value).filter((value) => !value?.startsWith('-'));

/** Returns the relative paths that the command's first invocation uses but does not create. */
function getInputPaths({ invocations: [first], isReadOnly }: CommandAnalysis): string[] {
  if (!first?.program || first.program === 'echo') return [];
  const operands = getOperandValues(first);
  const inputs = PATH_FIRST_PROGRAM.test(first.program) ? operands.slice(0, 1) : isReadOnly ? operands : [];
  return inputs.filter((value): value is string => Boolean(value) && !path.isAbsolute(value ?? ''));
}

export class WorkingDirectoryTracker {
  readonly #shell: Shell;
  /** The target of the last command that was only a `cd`. Undefined means the workspace root. */
  #currentDirectory: string | undefined;
  /** The target of the last `cd DIRECTORY && …`. */
  #visitedDirectory: string | undefined;

  constructor(shell: Shell) {
    this.#shell = shell;
  }

  get currentDirectory(): string | undefined {
    return this.#currentDirectory;
  }

  /** Returns a function that restores the current directories. */
  saveDirectories(): () => void {
    const [currentDirectory, visitedDirectory] = [this.#currentDirectory, this.#visitedDirectory];
    return () => {
      this.#currentDirectory = currentDirectory;
      this.#visitedDirectory = visitedDirectory;
    };
  }

  /** Analyzes `command` in `workdir`, or else in the directory that the model expects, which a note then names. */
  analyzeCommand(
    runner: CommandRunner,
    { command, workdir }: { command: string; workdir?: string },
    context: ToolContext,
  ): CommandAnalysis {
    if (workdir) return this.#analyzeInRequestedDirectory(runner, command, context.resolvePath(workdir), context);
    const { paths } = context;
    const [root] = paths.roots;
    const isUsable = (directory: string | undefined): directory is string =>
      directory !== undefined && isWorkspacePath(paths.resolvePath(directory), context) && isDirectory(directory);
    if (this.#currentDirectory && !isUsable(this.#currentDirectory)) {
      const displayPath = paths.getDisplayPath(this.#currentDirectory);
      this.#currentDirectory = undefined;
      throw new Error(`The directory ${displayPath} no longer exists, so nothing ran. Commands now start at the root.`);
    }
    const defaultDirectory = this.#currentDirectory ?? root;
    let analysis = runner.analyzeCommand(command, defaultDirectory);
    const inputPaths = getInputPaths(analysis);
    const hasInput = (directory: string): boolean => inputPaths.some((file) => existsSync(path.join(directory, file)));
    const directory = [defaultDirectory, root, this.#visitedDirectory].filter(isUsable).find(hasInput);
    if (directory && directory !== defaultDirectory) analysis = runner.analyzeCommand(command, directory);
    if (analysis.workingDirectory !== root) {
      context.addNote(`Ran in ${paths.getDisplayPath(analysis.workingDirectory)}, after your earlier cd`);
    } else if (defaultDirectory !== root) context.addNote('Ran at the workspace root, where its path exists');
    return analysis;
  }

  /** Call after a command has succeeded. */
  recordCommand({ invocations, isReadOnly, workingDirectory }: CommandAnalysis, context: ToolContext): void {
    const [first, ...others] = invocations;
    if (first?.program !== 'cd') return;
    const [operand] = getOperandValues(first);
    const target = operand === undefined ? undefined : context.paths.resolvePath(operand, workingDirectory);
    const directory = target && isWorkspacePath(target, context) ? target.realPath : undefined;
    if (!isReadOnly || others.some(({ program }) => program !== 'pwd')) {
      this.#visitedDirectory = directory;
      return;
    }
    this.#currentDirectory = directory === context.paths.roots[0] ? undefined : directory;
    this.#visitedDirectory = undefined;
    context.addNote(
      this.#currentDirectory
        ? `Later commands start in ${target?.displayPath}. workdir and the paths of other tools stay relative to the workspace root`
        : 'Later commands start at the workspace root',
    );
  }

  #analyzeInRequestedDirectory(
    runner: CommandRunner,
    command: string,
    directory: ResolvedPath,
    context: ToolContext,
  ): CommandAnalysis {
    const { realPath, displayPath } = directory;
    if (isWorkspacePath(directory, context)) {
      if (!isDirectory(realPath)) throw new Error(`workdir ${displayPath} is not a directory, so nothing ran.`);
      return runner.analyzeCommand(command, realPath);
    }
    if (this.#shell.name === 'PowerShell') {
      throw new Error(`workdir ${displayPath} is outside the workspace, so nothing ran. Use cd in the command.`);
    }
    // As part of the command, the path is subject to the sandbox and to approval.
    return runner.analyzeCommand(`cd ${quoteForShell(realPath)} && (\n${command}\n)`);
  }
}
