// Runs git for Roundhouse's internal operations, isolated from the user's hooks, identity and git environment.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { buffer, text } from 'node:stream/consumers';
import { getErrorCode, RoundhouseError } from '../util/errors.ts';
import { findOnPath } from '../util/executables.ts';
import { listEnvironmentGitConfig } from './environment-config.ts';

export interface GitOptions {
  cwd: string;
  env?: Record<string, string>;
  input?: string | Uint8Array;
  signal?: AbortSignal;
  /** Non-zero exit codes that are returned instead of thrown. */
  allowedExitCodes?: number[];
}

/**
 * Disables hooks with a path that cannot be a directory. On Windows, Git LFS treats `/dev/null` as a relative path, and
 * installs its hooks in `dev/null` of the working tree.
 */
export const NO_HOOKS_CONFIG = `core.hooksPath=${process.platform === 'win32' ? process.execPath : '/dev/null'}`;

const CONFIG_OVERRIDES = [
  NO_HOOKS_CONFIG,
  'core.fsmonitor=false',
  'core.longpaths=true',
  'commit.gpgSign=false',
  'tag.gpgSign=false',
  'gc.auto=0',
  'maintenance.auto=false',
];

/** Of the settings in the environment, only `safe.*` applies: others could override those of the checkpoint store. */
const getConfigArgs = (): string[] =>
  [...listEnvironmentGitConfig().filter((setting) => /^safe\./i.test(setting)), ...CONFIG_OVERRIDES].flatMap(
    (setting) => ['-c', setting],
  );

const ENVIRONMENT_OVERRIDES = {
  GIT_AUTHOR_NAME: 'Roundhouse',
  GIT_AUTHOR_EMAIL: 'roundhouse@localhost',
  GIT_COMMITTER_NAME: 'Roundhouse',
  GIT_COMMITTER_EMAIL: 'roundhouse@localhost',
  GIT_TERMINAL_PROMPT: '0',
  GIT_EDITOR: 'true',
  GIT_OPTIONAL_LOCKS: '0',
  LC_ALL: 'C',
};

const INHERITED_GIT_VARIABLE = /^GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|EXEC_PATH)$/;

/** Omits most `GIT_*` variables: in a process started by a git hook, they point at the user's repository and index. */
function getInheritedEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_') || INHERITED_GIT_VARIABLE.test(name)),
  );
}

const createGitMissingError = (): RoundhouseError =>
  new RoundhouseError('git_missing', 'Git was not found. Install it and put it on the PATH.');

/** A bare name would run a repository's own `git.exe` on Windows, or its `git` if the PATH has a relative entry. */
function resolveGitPath(): string {
  const gitPath = findOnPath('git');
  if (!gitPath) throw createGitMissingError();
  return gitPath;
}

function translateSpawnError(error: unknown, cwd: string): unknown {
  if (getErrorCode(error) !== 'ENOENT') return error;
  return existsSync(cwd)
    ? createGitMissingError()
    : new RoundhouseError('git_failed', `The directory ${cwd} no longer exists.`);
}

/** Runs git without hooks, signing, prompts or file system monitors, and with Roundhouse as author and committer. */
export async function runGit(args: string[], options: GitOptions): Promise<{ code: number; stdout: Buffer }> {
  const { cwd, signal, input, allowedExitCodes = [] } = options;
  const env = { ...getInheritedEnvironment(), ...ENVIRONMENT_OVERRIDES, ...options.env };
  const child = spawn(resolveGitPath(), [...getConfigArgs(), ...args], { cwd, env, signal, windowsHide: true });
  // Git may exit before it has read stdin. Its exit code reports the cause.
  child.stdin.on('error', () => {}).end(input);
  const exited = new Promise((resolve) => child.once('exit', resolve));
  const [[code], stdout, stderr] = await Promise.all([
    once(child, 'close'),
    buffer(child.stdout),
    text(child.stderr),
  ]).catch(async (error) => {
    // An aborted git process holds its lock files until it exits.
    if (child.pid !== undefined) await exited;
    // A filter that git started can outlive it, and its open pipe would keep this process from exiting.
    child.stderr.destroy();
    throw translateSpawnError(error, cwd);
  });
  if (code === 0 || allowedExitCodes.includes(code)) return { code, stdout };
  const subcommand = args.find((arg) => /^[a-z-]{3,}$/.test(arg));
  const cause = stderr.trim() || stdout.toString().trim() || `it exited with ${code ?? child.signalCode}`;
  throw new RoundhouseError('git_failed', `git ${subcommand} failed: ${cause}`);
}

/** For a query that synchronous code needs. The code is null if git is missing, or prints more than `maxBuffer` bytes. */
export function runGitSync(args: string[], cwd: string, maxBuffer: number): { code: number | null; stdout: string } {
  const options = {
    cwd,
    maxBuffer,
    env: { ...getInheritedEnvironment(), ...ENVIRONMENT_OVERRIDES },
    windowsHide: true,
  };
  const gitPath = findOnPath('git');
  if (!gitPath) return { code: null, stdout: '' };
  const { status, stdout } = spawnSync(gitPath, [...getConfigArgs(), ...args], options);
  return { code: status, stdout: stdout?.toString() ?? '' };
}

/** Returns stdout without trailing whitespace. */
export async function readGitText(args: string[], options: GitOptions): Promise<string> {
  return (await runGit(args, options)).stdout.toString().trimEnd();
}

/** Returns the NUL-terminated records of a `-z` command. With `latin1`, a non-UTF-8 path round-trips to git. */
export async function readGitRecords(
  args: string[],
  options: GitOptions,
  encoding?: BufferEncoding,
): Promise<string[]> {
  return (await runGit(args, options)).stdout.toString(encoding).split('\0').filter(Boolean);
}
