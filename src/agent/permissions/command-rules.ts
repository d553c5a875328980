// Per-program rules: which invocations are read-only, and which command prefix an "always" approval covers.
import { splitWords } from '../../util/text.ts';
import { getArgumentValues, getOperands, getProgramName, type Invocation } from './command-parser.ts';

const NEVER_MATCHES = /(?!)/;

const ALWAYS_READ_ONLY_PROGRAMS = splitWords(`
  cat head tail nl cut tr cmp comm stat pwd echo cd sleep seq
  true false which whoami uname basename dirname realpath readlink
  od tac rev paste fold
  Get-ChildItem Get-Content Get-Location`);

/** Maps each read-only program to the arguments that make it write, execute code or read files that are not listed. */
const UNSAFE_ARGUMENT_BY_PROGRAM: Record<string, RegExp> = {
  ...Object.fromEntries(ALWAYS_READ_ONLY_PROGRAMS.map((program) => [program, NEVER_MATCHES])),
  ls: /^-\w*L|^--der/,
  wc: /^--f/,
  sha256sum: /^-/,
  md5sum: /^-/,
  file: /^-(?![bi]+$)/,
  date: /^(?!\+|-u$)/,
  // With `-v`, `test` and `printf` take a variable name, and the shell evaluates its array index.
  test: /^-v/,
  printf: /^-v|%[^a-z%]*n/,
  du: /^-\w*[LX]|^--(f|der|exclude-)/,
  diff: /^-\w*[rl]|^--(rec|pag|from|to)/,
  sort: /^-\w*[oT]|^--(o|co|f|t)/,
  grep: /^-\w*[RSf]|^--(der|file=|file$)/,
  rg: /^-\w*[Lzf]|^--(pre|hostname-bin|follow|search-zip|file=|file$)/,
  find: /^-(exec|ok|delete|fprint|fls|files0|follow|L$|H$)/,
};

const READ_ONLY_GIT_SUBCOMMAND =
  /^(status|diff|log|show|blame|shortlog|describe|grep|ls-files|ls-tree|rev-parse|rev-list|merge-base)$/;
/** Matches abbreviations, since git accepts any unambiguous prefix of a long option. */
const UNSAFE_GIT_OPTION =
  /^-\w*O|^--(ou|op|ext-|textc|no-ind|unt(racked)?$|untr(a|ac|ack|acke)?$|no-exc|con(t|te|ten|tent|tents)(=|$)|show-sig|help)/;
const GIT_LIST_COMMAND =
  /^(branch( (-[arv]+|--(all|list|show-current|remotes)))*|tag( (-l|--list))?|remote( -v)?|stash list|worktree list)$/;

function isReadOnlyGitCommand(values: string[]): boolean {
  const args = values[0] === '--no-pager' ? values.slice(1) : values;
  if (GIT_LIST_COMMAND.test(args.join(' '))) return true;
  return READ_ONLY_GIT_SUBCOMMAND.test(args[0] ?? '') && !args.some((arg) => UNSAFE_GIT_OPTION.test(arg));
}

/** Returns true if the invocation writes nothing and runs no other program. The caller checks the files it reads. */
export function isReadOnlyInvocation({ program = '', args }: Invocation): boolean {
  if (args.some(({ value }) => value === undefined)) return false;
  const values = getArgumentValues(args);
  if (program === 'git') return isReadOnlyGitCommand(values);
  if (program === 'uniq') return values.every((value) => /^-[cdui]+$/.test(value));
  if (program === 'sed') {
    const printsLineRange = values[0] === '-n' && /^\d+(,(\d+|\$))?p$/.test(values[1] ?? '');
    return printsLineRange && getOperands(args).length === args.length - 1;
  }
  return (
    Object.hasOwn(UNSAFE_ARGUMENT_BY_PROGRAM, program) &&
    !values.some((value) => UNSAFE_ARGUMENT_BY_PROGRAM[program]?.test(value))
  );
}

/** Returns true if the invocation can print the content of files that it finds by traversing directories. */
export const isRecursiveReader = ({ program, args }: Invocation): boolean =>
  program === 'rg' ||
  program === 'diff' ||
  (program === 'grep' && getArgumentValues(args).some((value) => /^-\w*[rd]|^--(rec|dir)/.test(value)));

/** These programs execute their arguments, so approving a prefix would approve every command. */
const ARBITRARY_EXECUTION_PROGRAM =
  /^(sudo|doas|su|env|time|nohup|nice|timeout|xargs|command|builtin|exec|eval|source|\.|setsid|stdbuf|watch|find|awk|sed|ssh|export|alias|trap|printf|set|hash|read|declare|cd|pushd|iex|invoke-expression)$/i;
const INTERPRETER = /^((ba|z|da)?sh|node|python[\d.]*|py|ruby|perl|php|pwsh|powershell|cmd|npx|bunx|uvx|tsx)$/;
const PROGRAM_WITH_SUBCOMMANDS =
  /^(git|gh|npm|pnpm|yarn|bun|deno|pip3?|uv|poetry|cargo|go|dotnet|docker|kubectl|helm|terraform|aws|gcloud|az|brew|apt|apt-get|gem|bundle|composer|mvn|gradlew?)$/;
const SUBCOMMAND_WITH_TARGET = /^(run|run-script|exec|dlx|x|compose|-m)$/;

/**
 * Returns the prefix that an "always" approval of the invocation covers, such as `npm run build` or `git commit`, or
 * undefined if no prefix limits what runs. Stored approvals hash this string, so its format must not change.
 */
export function getApprovalPrefix({ program, args }: Invocation): string | undefined {
  const programName = getProgramName(program);
  if (!program || !programName || ARBITRARY_EXECUTION_PROGRAM.test(programName)) return undefined;
  if (!INTERPRETER.test(programName) && !PROGRAM_WITH_SUBCOMMANDS.test(programName)) return program;
  const values = getArgumentValues(args);
  const argumentCount = programName === 'gh' || SUBCOMMAND_WITH_TARGET.test(values[0] ?? '') ? 2 : 1;
  const prefixArgs = values.slice(0, argumentCount);
  const isSpecific = prefixArgs.length === argumentCount && /^[\w.@/][\w.@/:-]*$/.test(prefixArgs.at(-1) ?? '');
  return isSpecific ? [program, ...prefixArgs].join(' ') : undefined;
}
