// Static analysis of one shell command. It supplies the facts that the permission policy decides on.
import path from 'node:path';
import type { Project } from '../../config/project.ts';
import { isPathInside } from '../../util/path-resolution.ts';
import { ArgumentResolver, isExistingPath } from './argument-resolver.ts';
import { type Capability, hasCapability, type Requirement, subtractCapabilities } from './capabilities.ts';
import {
  type CommandArgument,
  expandNestedInvocations,
  getOperands,
  type Invocation,
  type ParsedCommand,
  parseCommand,
  parsePowerShell,
} from './command-parser.ts';
import { type CommandPart, splitCommand } from './command-parts.ts';
import {
  listProgramRequirements,
  listReadRequirements,
  listReferencedPaths,
  listVariableRequirements,
  listWriteRequirements,
  type RequirementContext,
  refersToSecretFile,
  type SandboxDefaults,
} from './command-requirements.ts';
import { getApprovalPrefix, isReadOnlyInvocation, isRecursiveReader } from './command-rules.ts';
import { findDestructiveOperation } from './destructive-operations.ts';
import { canSetGitProgram, getGitEffect, isGitCheckout } from './git-commands.ts';
import type { PathClassifier, ResolvedPath } from './path-classifier.ts';
import { findProtectedPaths } from './protected-files.ts';

/** What a command can write: only `$TMPDIR`, also the workspace roots, or anything (no sandbox). */
export type SandboxMode = 'read-only' | 'workspace-write' | 'none';

interface AnalysisOptions {
  project: Project;
  paths: PathClassifier;
  isPowerShell: boolean;
  /** The real path of the workspace directory in which the command starts. The default is the first root. */
  workingDirectory?: string;
  defaults: SandboxDefaults;
  /** For a part of a command: the `cd` parts before it. */
  directoryChanges?: string[];
}

/** These print no file, whatever their arguments are. */
const NON_READING_PROGRAM = /^(echo|printf|export|set|cd|exit|test|\[|mkdir|touch|tee)$/;

export class CommandAnalysis {
  readonly command: string;
  readonly workingDirectory: string;
  /** Every invocation, including those nested in a wrapper such as `xargs` or `sh -c`. */
  readonly invocations: Invocation[];
  readonly #options: AnalysisOptions;
  readonly #paths: PathClassifier;
  readonly #parsed: ParsedCommand;
  readonly #resolver: ArgumentResolver;

  constructor(command: string, options: AnalysisOptions) {
    const { paths, isPowerShell, workingDirectory = paths.roots[0], directoryChanges = [] } = options;
    this.workingDirectory = workingDirectory;
    this.command = command;
    this.#options = options;
    this.#paths = paths;
    this.#parsed = isPowerShell ? parsePowerShell(command) : parseCommand([...directoryChanges, command].join('\n'));
    this.#resolver = new ArgumentResolver(paths, this.#parsed, workingDirectory);
    this.invocations = this.#parsed.invocations.flatMap(expandNestedInvocations);
  }

  /** The parts that can run in separate shells, each with its own capabilities. */
  get parts(): { operator: CommandPart['operator']; analysis: CommandAnalysis }[] {
    const parts = splitCommand(this.command);
    if (parts.length === 1) return [{ operator: ';', analysis: this }];
    const directoryChanges: string[] = [];
    return parts.map(({ operator, command }) => {
      const analysis = new CommandAnalysis(command, { ...this.#options, directoryChanges: [...directoryChanges] });
      if (analysis.isDirectoryChange) directoryChanges.push(command);
      return { operator, analysis };
    });
  }

  /** The programs that can write, if there are several. In one shell, each has every capability of the others. */
  get sharedShellPrograms(): string[] {
    const writers = this.#parsed.invocations.filter((call) => call.program !== 'cd' && !this.#isReadOnly(call));
    const programs = [
      ...new Set(writers.map((call) => getApprovalPrefix(call) ?? call.program ?? 'an unknown program')),
    ];
    return programs.length > 1 ? programs : [];
  }

  get isDirectoryChange(): boolean {
    return this.#parsed.invocations.length > 0 && this.#parsed.invocations.every(({ program }) => program === 'cd');
  }

  /** The command for an approval prompt, after a comment that names its directory if that is not the first root. */
  get displayText(): string {
    const directory = this.#paths.getDisplayPath(this.workingDirectory);
    return directory === '.' ? this.command : `# in ${JSON.stringify(directory)}\n${this.command}`;
  }

  get isReadOnly(): boolean {
    return this.#hasOnlyInvocations && this.#parsed.invocations.every((invocation) => this.#isReadOnly(invocation));
  }

  get mayCreateFiles(): boolean {
    const isGitClean = ({ program, args }: Invocation): boolean => program === 'git' && args[0]?.value === 'clean';
    return (
      !this.#hasOnlyInvocations ||
      !this.#parsed.invocations.every((invocation) => this.#isReadOnly(invocation) || isGitClean(invocation))
    );
  }

  /** The full-screen editor that the command starts, if any. It would wait for input until the timeout. */
  get interactiveEditor(): string | undefined {
    const startsEditor = ({ program = '', args }: Invocation): boolean =>
      /^(n?vim?|nano|pico|emacs)$/.test(program) && !args.some(({ value }) => /^[-+]/.test(value ?? ''));
    return this.#parsed.invocations.find(startsEditor)?.program;
  }

  /** Real paths of the workspace files that the command redirects output to. */
  get redirectTargets(): string[] {
    return this.#parsed.outputRedirects
      .flatMap((target) => this.#resolver.resolveOperand(target) ?? [])
      .map(({ realPath }) => realPath)
      .filter((file) => this.#paths.findRoot(file));
  }

  /** True if the only programs that write are git's own commands, and no other program searches the workspace. */
  get isGitOnly(): boolean {
    const isGitOrReader = (invocation: Invocation): boolean =>
      getGitEffect(invocation) !== undefined || (this.#isReadOnly(invocation) && !isRecursiveReader(invocation));
    return this.#hasOnlyInvocations && this.#parsed.invocations.every(isGitOrReader);
  }

  get canSetGitProgram(): boolean {
    return this.invocations.some(canSetGitProgram);
  }

  get isGitCheckout(): boolean {
    return this.isGitOnly && this.#parsed.invocations.some(isGitCheckout);
  }

  /** The real paths of the existing files and directories in the command's arguments. */
  get referencedPaths(): string[] {
    return listReferencedPaths(this.requirementContext).map(({ realPath }) => realPath);
  }

  /** The capabilities that need no approval: git commands in the workspace that only add to the repository. */
  get implicitCapabilities(): Capability[] {
    const gitInvocations = this.#parsed.invocations.filter((invocation) => getGitEffect(invocation));
    const isInWorkspace = (directory: CommandArgument): boolean =>
      this.#resolver.resolveOperand(directory)?.every(({ realPath }) => this.#paths.findRoot(realPath)) ?? false;
    const isAdditive = (invocation: Invocation): boolean => {
      const [option, directory] = invocation.args;
      return (
        getGitEffect(invocation) === 'additive' &&
        !this.#hasOptionLikeGlob(invocation) &&
        isInWorkspace(option?.value === '-C' && directory ? directory : { value: '.', isGlob: false })
      );
    };
    const isImplicit = gitInvocations.length > 0 && this.isGitOnly && !this.#resolver.hasUnknownWorkingDirectory;
    return isImplicit && gitInvocations.every(isAdditive) ? [{ type: 'git-add', target: '' }] : [];
  }

  /** What the command's programs are known to need, whatever files they are given. */
  get programRequirements(): Requirement[] {
    return this.invocations.flatMap((invocation) => listProgramRequirements(invocation, this.#options.defaults));
  }

  /** What needs approval before the command runs. */
  get requirements(): Requirement[] {
    const writes = listWriteRequirements(this.requirementContext);
    const isWritten = ({ type, target }: Requirement): boolean =>
      type === 'read' &&
      writes.some(
        (write) =>
          write.target === target ||
          (!write.requiresUser && this.#paths.isOutsideWorkspace(target) && isPathInside(write.target, target)),
      );
    const hiddenInputs = this.hiddenInputs.filter(
      (input) => !isWritten(input) && !(this.isReadOnly && input.requiresUser),
    );
    const programRequirements = this.implicitCapabilities.length > 0 ? [] : this.programRequirements;
    return subtractCapabilities([...programRequirements, ...writes, ...hiddenInputs], []);
  }

  /** The hidden paths and variables that the text names. A read-only command first runs without the outside ones. */
  get hiddenInputs(): Requirement[] {
    return [...listReadRequirements(this.requirementContext), ...listVariableRequirements(this.requirementContext)];
  }

  /** Returns a description of what the command destroys that undo cannot restore, if anything. */
  findDestructiveOperation(isConfined: boolean, signal: AbortSignal): Promise<string | undefined> {
    const context = {
      project: this.#options.project,
      paths: this.#paths,
      resolver: this.#resolver,
      isConfined,
      signal,
    };
    return findDestructiveOperation(this.invocations, context);
  }

  /**
   * Returns the one prefix that a stored grant for this command applies to. Returns undefined if the command has
   * several, because then it is not known which of them needs the grant.
   */
  async getGrantPrefix(isUnsandboxed: boolean, signal: AbortSignal): Promise<string | undefined> {
    const programs = this.#parsed.invocations.filter(({ program }) => program !== 'cd');
    const writers = programs.filter((invocation) => !this.#isReadOnly(invocation));
    const hasSafeRedirects = this.#parsed.outputRedirects.every(
      (file) => file.value !== undefined && this.#isSafeToWrite(file),
    );
    if (!this.#parsed.isFullyParsed || !hasSafeRedirects) return undefined;
    const prefixes = isUnsandboxed
      ? await this.getRequiredPrefixes(signal)
      : [...new Set((writers.length > 0 ? writers : programs.slice(0, 1)).map(getApprovalPrefix))];
    return prefixes?.length === 1 ? prefixes[0] : undefined;
  }

  /**
   * Returns the prefixes that must be approved for the command to run outside the sandbox without a prompt. The list is
   * empty if it only reads the workspace. Returns undefined if no prefix approval can cover the command.
   */
  async getRequiredPrefixes(signal: AbortSignal): Promise<string[] | undefined> {
    const { invocations, inputRedirects } = this.#parsed;
    if (!this.#hasOnlyInvocations || this.#resolver.hasUnknownWorkingDirectory || this.canSetGitProgram)
      return undefined;
    if (!inputRedirects.every((file) => this.#isSafeToRead(file))) return undefined;
    const prefixes = new Set<string>();
    for (const invocation of invocations) {
      if (this.#isReadOnly(invocation)) {
        if (!(await this.#readsOnlyAllowedPaths(invocation, signal))) return undefined;
        continue;
      }
      const prefix = getApprovalPrefix(invocation);
      if (!prefix || !invocation.args.every((arg) => this.#isSafeToWrite(arg))) return undefined;
      prefixes.add(prefix);
    }
    return [...prefixes];
  }

  /**
   * Returns a program that does not need to leave the sandbox, and could read hidden files if it ran outside it in the
   * same shell as one that does.
   */
  async findIncidentalReader(signal: AbortSignal): Promise<string | undefined> {
    const needsNoSandbox = (invocation: Invocation): boolean =>
      hasCapability(listProgramRequirements(invocation, this.#options.defaults), 'unsandboxed');
    const candidates = this.#parsed.invocations
      .filter((invocation) => !needsNoSandbox(invocation))
      .flatMap(expandNestedInvocations)
      .filter((invocation) => expandNestedInvocations(invocation).length === 1 && !needsNoSandbox(invocation));
    for (const invocation of candidates) {
      const { program = 'another program' } = invocation;
      if (NON_READING_PROGRAM.test(program) || getGitEffect(invocation)) continue;
      if (!this.#isReadOnly(invocation) || !(await this.#readsOnlyAllowedPaths(invocation, signal))) return program;
    }
    return undefined;
  }

  async #readsOnlyAllowedPaths(invocation: Invocation, signal: AbortSignal): Promise<boolean> {
    const { program, args } = invocation;
    if (program !== 'echo' && !args.every((arg) => this.#isSafeToRead(arg))) return false;
    return !isRecursiveReader(invocation) || !(await this.#mayTraverseSecrets(args, signal));
  }

  /** Whether an argument or a redirection names a secret, outside or auto-executed path, or a program for git to run. */
  get namesProtectedPath(): boolean {
    const { inputRedirects, outputRedirects } = this.#parsed;
    const isSafe = (invocation: Invocation): boolean =>
      invocation.args.every((arg) =>
        this.#isReadOnly(invocation) ? this.#isSafeToRead(arg) : this.#isSafeToWrite(arg),
      );
    return (
      this.canSetGitProgram ||
      !this.invocations.every(isSafe) ||
      ![...inputRedirects, ...outputRedirects].every((file) => this.#isSafeToWrite(file))
    );
  }

  /** True if the invocations are the command's only effects. */
  get #hasOnlyInvocations(): boolean {
    return this.#parsed.isFullyParsed && this.#parsed.outputRedirects.length === 0;
  }

  get requirementContext(): RequirementContext {
    const { invocations } = this;
    return {
      parsed: this.#parsed,
      invocations,
      paths: this.#paths,
      resolver: this.#resolver,
      defaults: this.#options.defaults,
    };
  }

  #isReadOnly(invocation: Invocation): boolean {
    return isReadOnlyInvocation(invocation) && !this.#hasOptionLikeGlob(invocation);
  }

  /** A glob can expand to a file name that the program parses as an option. */
  #hasOptionLikeGlob({ args }: Invocation): boolean {
    const isOptionLike = ({ absolutePath }: ResolvedPath): boolean => path.basename(absolutePath).startsWith('-');
    return args.some((arg) => arg.isGlob && this.#resolver.resolveOperand(arg)?.some(isOptionLike));
  }

  #isSafeToRead(argument: CommandArgument): boolean {
    if (refersToSecretFile(argument.value ?? '')) return false;
    const candidates = this.#resolver.resolveArgument(argument);
    return candidates?.every((file) => !isExistingPath(file) || !this.#paths.getReadRisk(file)) ?? false;
  }

  /** An argument whose value is computed at run time passes; a literal one that cannot be resolved does not. */
  #isSafeToWrite(argument: CommandArgument): boolean {
    const candidates = this.#resolver.resolveArgument(argument);
    return candidates?.every((file) => !this.#paths.getWriteRisk(file)) ?? !argument.value;
  }

  async #mayTraverseSecrets(args: CommandArgument[], signal: AbortSignal): Promise<boolean> {
    const { roots, hiddenPaths } = this.#paths;
    const { secretFiles } = await findProtectedPaths(roots, signal);
    const existingPathsByOperand = getOperands(args).map((operand) =>
      (this.#resolver.resolveOperand(operand) ?? []).filter(isExistingPath),
    );
    // If an option takes a value, no operand is certain to be a path, and the search can start in the working directory.
    const hasExplicitSearchPaths =
      existingPathsByOperand.length > 1 &&
      existingPathsByOperand.slice(1).every((candidates) => candidates.length > 0) &&
      args.every(({ value }) => !/^--|^-\w*[^-rnilwcvFEIHhos]/.test(value ?? ''));
    const searchPaths = hasExplicitSearchPaths ? existingPathsByOperand.flat().map(({ realPath }) => realPath) : roots;
    return [...secretFiles, ...hiddenPaths].some((file) =>
      searchPaths.some((searchPath) => isPathInside(searchPath, file)),
    );
  }
}
