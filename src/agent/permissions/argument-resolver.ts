import { existsSync, readdirSync } from 'node:fs';
import path from 'node:path';
import picomatch from 'picomatch';
import { isUncPath } from '../../util/path-resolution.ts';
import { type CommandArgument, getOperands, type ParsedCommand } from './command-parser.ts';
import type { PathClassifier, ResolvedPath } from './path-classifier.ts';

const MAX_WORKING_DIRECTORIES = 32;
const PARENT_SEGMENT_AFTER_NAME = /[^./]\.*\/+(\.\/+)*\.\.(\/|$)/;

/** Resolves the arguments of one command to the paths that they can refer to. */
export class ArgumentResolver {
  /** True if the target of some `cd` or `pushd` cannot be resolved. */
  readonly hasUnknownWorkingDirectory: boolean = false;
  readonly #paths: PathClassifier;
  /** Every possible working directory of the command, since any `cd` can fail or be skipped. */
  readonly #workingDirectories: string[];
  readonly #isTemporaryByVariable: Map<string, boolean>;

  constructor(paths: PathClassifier, { invocations, isTemporaryByVariable }: ParsedCommand, startDirectory: string) {
    this.#paths = paths;
    this.#workingDirectories = [startDirectory];
    this.#isTemporaryByVariable = isTemporaryByVariable;
    for (const { args } of invocations.filter(({ program }) => program === 'cd' || program === 'pushd')) {
      const [target] = getOperands(args);
      const directories =
        target && this.#workingDirectories.length < MAX_WORKING_DIRECTORIES ? this.resolveOperand(target) : undefined;
      if (directories) this.#workingDirectories.push(...directories.map(({ realPath }) => realPath));
      else this.hasUnknownWorkingDirectory = true;
    }
  }

  /** Returns the candidate paths with globs expanded, or undefined if they cannot be determined statically. */
  resolveOperand({ value, isGlob }: CommandArgument): ResolvedPath[] | undefined {
    // If the name before `..` is a symlink, lexical resolution gives the wrong path.
    if (value === undefined || PARENT_SEGMENT_AFTER_NAME.test(value)) return undefined;
    try {
      if (!isGlob) return this.#workingDirectories.map((directory) => this.#paths.resolvePath(value, directory));
      if (/[*?[]/.test(path.dirname(value))) return undefined;
      const isMatch = picomatch(path.basename(value), { nocase: true, posix: true });
      return this.#workingDirectories
        .map((directory) => this.#paths.resolvePath(path.dirname(value), directory).absolutePath)
        .flatMap((directory) =>
          (existsSync(directory) ? readdirSync(directory) : [])
            .filter((name) => isMatch(name))
            .map((name) => this.#paths.resolvePath(path.join(directory, name))),
        );
    } catch {
      return undefined;
    }
  }

  /** Like `resolveOperand`, but uses the value attached to an option, as in `--file=x` and `-f./x`. */
  resolveArgument(argument: CommandArgument): ResolvedPath[] | undefined {
    const optionValue = /^--?[\w-]+=(.+)|^-\w(.*[./].*)/s
      .exec(argument.value ?? '')
      ?.slice(1)
      .find(Boolean);
    return this.resolveOperand({ ...argument, value: optionValue ?? argument.value });
  }

  /** Returns true if the argument is under `$TMPDIR` or under a directory that the command created with `mktemp`. */
  isTemporary({ baseVariable }: CommandArgument): boolean {
    return baseVariable !== undefined && (this.#isTemporaryByVariable.get(baseVariable) ?? baseVariable === 'TMPDIR');
  }
}

/** Assumes that a UNC path exists, because checking would make Windows authenticate to its server. */
export const isExistingPath = ({ realPath }: ResolvedPath): boolean => isUncPath(realPath) || existsSync(realPath);
