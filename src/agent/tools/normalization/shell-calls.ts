// Translates the shell calls of other agents: argument vectors, timeouts in seconds, and `apply_patch` as a command.
import path from 'node:path';
import { tryParseJson } from '../../../util/json.ts';
import { quoteForShell } from '../../../util/text.ts';
import { mapPatchPaths } from '../editing/patch-parser.ts';

const SHELL_PROGRAM = /(^|\/)(ba|z|da)?sh$/;
const SHELL_OPERATOR = /^(&&|\|\|?|;|<|2?>>?|2>&1)$/;
const PLAIN_WORD = /^[\w@%+=:,./-]+$/;
const PATCH_PROGRAM = '(?:apply_patch|applypatch|apply-patch)';
const LEADING_CD = /^cd[ \t]+(?:'([^']+)'|"([^"$`\\]+)"|([^\s'"$`\\;&|]+))[ \t]*(?:&&|;|\n)\s*/;
const HERE_DOCUMENT = `<<-?[ \\t]*['"\\\\]?(\\w+)['"]?[ \\t]*`;
const PATCH_HERE_DOCUMENT = new RegExp(
  `^(?:${PATCH_PROGRAM}[ \\t]*${HERE_DOCUMENT}|cat[ \\t]*${HERE_DOCUMENT}\\|[ \\t]*${PATCH_PROGRAM}[ \\t]*)\\r?\\n`,
);

/** Parses an argument vector that the model has also serialized. `[ -f a ]` is not valid JSON, so it stays a command. */
export function toArgumentVector(command: unknown): string[] | undefined {
  const words = typeof command === 'string' && command.startsWith('["') ? tryParseJson(command) : command;
  const isVector = Array.isArray(words) && words.every((word) => typeof word === 'string' || typeof word === 'number');
  return isVector ? words.map(String) : undefined;
}

/** Throws if `words` can be a list of commands as well as the arguments of one. */
export function joinArgumentVector(words: string[]): string {
  const [program = '', ...args] = words;
  if (args.length === 0) return program;
  const flags = args.slice(0, -1);
  const runsScript = flags.every((flag) => /^-[lc]+$/.test(flag)) && flags.at(-1)?.endsWith('c');
  if (SHELL_PROGRAM.test(program) && runsScript) return args.at(-1) ?? '';
  if (/\s/.test(program)) {
    throw new Error('command is an array that can be several commands or one, so nothing ran. Give it as one string.');
  }
  // `find -exec … ;` takes the semicolon as an argument.
  if (args.some((word) => SHELL_OPERATOR.test(word) && !(word === ';' && program === 'find'))) {
    throw new Error(
      'command is an array with an element that can be an operator or an argument, so nothing ran. Give it as one string.',
    );
  }
  return words.map((word) => (PLAIN_WORD.test(word) ? word : quoteForShell(word))).join(' ');
}

/** A timeout under 1000 is not plausible in ms. Neither is 1200, 1800, 2400 or 3600: whole minutes in seconds. */
export const isTimeoutInSeconds = (timeout: number): boolean =>
  timeout > 0 && (timeout < 1000 || (timeout <= 3600 && timeout % 60 === 0 && timeout % 500 !== 0));

/**
 * Returns the patch if `command` runs `apply_patch`, with its paths resolved against `directory` and a leading `cd`.
 * Throws if the command does anything else too, because no such program exists in the shell.
 */
export async function extractPatch(command: string, directory: string): Promise<string | undefined> {
  const [cdPrefix = '', ...cdOperands] = LEADING_CD.exec(command.trimStart()) ?? [];
  const script = command.trim().slice(cdPrefix.length);
  const patch = await readPatchArgument(script);
  const resolvePath = (base: string, file: string): string =>
    path.isAbsolute(file) || file.startsWith('~/') || file === '' ? file : path.posix.join(base, file);
  const baseDirectory = resolvePath(directory, cdOperands.find(Boolean) ?? '.');
  return patch && mapPatchPaths(patch, (file) => resolvePath(baseDirectory, file));
}

async function readPatchArgument(script: string): Promise<string | undefined> {
  const [opening, ...delimiters] = PATCH_HERE_DOCUMENT.exec(script) ?? [];
  if (opening) {
    const lines = script.slice(opening.length).split('\n');
    const delimiter = delimiters.find(Boolean);
    const endIndex = lines.findIndex((line) => line.trimEnd() === delimiter);
    // Without its delimiter, the here-document is complete if the patch has its own end marker.
    if (endIndex < 0) return lines.join('\n').includes('*** End Patch\n') ? rejectCompoundCommand() : lines.join('\n');
    return endIndex === lines.length - 1 ? lines.slice(0, endIndex).join('\n') : rejectCompoundCommand();
  }
  if (!new RegExp(PATCH_PROGRAM).test(script) || !script.includes('*** Begin Patch')) return undefined;
  const { invocations } = (await import('../../permissions/command-parser.ts')).parseCommand(script);
  const invocation = invocations.find(({ program = '' }) => new RegExp(`^${PATCH_PROGRAM}$`).test(program));
  if (!invocation) return undefined;
  return (invocations.length === 1 && invocation.args[0]?.value) || rejectCompoundCommand();
}

function rejectCompoundCommand(): never {
  throw new Error("Nothing ran: apply_patch must be the only command in its call, as in apply_patch <<'EOF'.");
}
