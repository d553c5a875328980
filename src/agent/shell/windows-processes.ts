// Terminates process trees on Windows. `taskkill /T` follows parent ids, and in Git Bash every `exec` starts a new
// Windows process whose parent then exits. Those processes are found in the process table of Git Bash's own runtime.
import { execFile } from 'node:child_process';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { isProcessAlive, sendSignal } from '../../util/process.ts';
import { createShellInvocation, findShell, type SpawnSpec } from './shell.ts';

const MAX_ATTEMPTS = 5;
const RETRY_DELAY_MS = 100;
const HELPER_TIMEOUT_MS = 30_000;

/** Prints each process's Windows id, its process group, and 1 if one of its variables starts with `$TAG_ASSIGNMENT`. */
const LIST_SCRIPT = `for directory in /proc/[0-9]*; do
  [[ $directory != /proc/$$ ]] && read -r pid < "$directory/winpid" && read -r group < "$directory/pgid" || continue
  variables=(); mapfile -d '' variables < "$directory/environ"
  if [[ " \${variables[*]}" == *" $TAG_ASSIGNMENT"* ]]; then echo "$pid $group 1"; else echo "$pid $group 0"; fi
done`;

/** The environment of a native program, such as node.exe, is unreadable, so a tag selects its whole process group. */
export function selectTaggedProcesses(listing: string): number[] {
  const rows = Array.from(listing.matchAll(/^(\d+) ([1-9]\d*) ([01])$/gm), ([, pid, group, tag]) => ({
    pid,
    group,
    tag,
  }));
  const taggedGroups = new Set(rows.filter(({ tag }) => tag === '1').map(({ group }) => group));
  return rows.filter(({ group }) => taggedGroups.has(group)).map(({ pid }) => Number(pid));
}

export const createTaskkillCommand = (pids: number[], env: NodeJS.ProcessEnv = process.env): SpawnSpec => ({
  file: path.win32.join(env.SystemRoot ?? 'C:\\Windows', 'System32', 'taskkill.exe'),
  args: [...pids.flatMap((pid) => ['/PID', String(pid)]), '/T', '/F'],
});

/** Returns stdout even after a failure: taskkill fails if one of its processes has already exited. */
async function runHelper({ file, args, env }: SpawnSpec): Promise<string> {
  const options = { env: { ...process.env, ...env }, timeout: HELPER_TIMEOUT_MS, windowsHide: true };
  return (await promisify(execFile)(file, args, options).catch((error) => error)).stdout ?? '';
}

async function findGitBashProcesses(tagAssignment: string): Promise<number[]> {
  const shell = findShell();
  if (shell.name === 'PowerShell') return [];
  const spawnSpec = createShellInvocation(shell, LIST_SCRIPT);
  const stdout = await runHelper({ ...spawnSpec, env: { ...spawnSpec.env, TAG_ASSIGNMENT: tagAssignment } });
  return selectTaggedProcesses(stdout);
}

/**
 * Terminates the trees of `rootPids` and of each Git Bash process whose environment has `tagAssignment`. Repeats until
 * none is left, since a process can start another meanwhile. Returns the ids of those that survived every attempt.
 */
export async function terminateWindowsProcesses(rootPids: number[], tagAssignment: string): Promise<number[]> {
  let pids = rootPids;
  for (let attempt = 0; ; attempt++) {
    pids = [...new Set([...pids, ...(await findGitBashProcesses(tagAssignment))])].filter(isProcessAlive);
    if (pids.length === 0 || attempt === MAX_ATTEMPTS) return pids;
    await runHelper(createTaskkillCommand(pids));
    // A policy can block taskkill. Node can still terminate the processes themselves, without their descendants.
    sendSignal(pids, 'SIGKILL');
    await delay(attempt * RETRY_DELAY_MS);
    // Windows soon reuses the id of a process that has exited.
    pids = pids.filter(isProcessAlive);
  }
}
