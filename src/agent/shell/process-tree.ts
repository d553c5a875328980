// Terminates child process trees: on request, and through a watchdog process when Roundhouse itself exits.
import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { isProcessAlive, sendSignal } from '../../util/process.ts';
import { terminateWindowsProcesses } from './windows-processes.ts';

/** Every descendant of a command inherits this variable, which identifies daemons that left its process group. */
export const PROCESS_TAG_VARIABLE = 'ROUNDHOUSE_COMMAND';
const ROOT_PROCESS_TAG = randomUUID();
const TERMINATION_GRACE_MS = 1000;
const POLL_INTERVAL_MS = 20;

let processTagCount = 0;

/** The new tag starts with `parentTag`, so one prefix search finds all processes under the parent. */
export const createProcessTag = (parentTag: string = ROOT_PROCESS_TAG): string => `${parentTag}/${++processTagCount}.`;

/**
 * Sends SIGTERM to the process groups and to every process tagged with `processTag`, then SIGKILL after 1 second.
 * Returns the ids of the processes that survived. Only Windows, which has no SIGKILL for a group, reports any.
 */
export async function terminateProcesses(processGroupIds: number[], processTag: string): Promise<number[]> {
  if (process.platform === 'win32') {
    return terminateWindowsProcesses(processGroupIds, `${PROCESS_TAG_VARIABLE}=${processTag}`);
  }
  // A negative id addresses the whole process group.
  const groupTargets = processGroupIds.map((id) => -id);
  let taggedPids = await findTaggedProcesses(processTag);
  sendSignal([...groupTargets, ...taggedPids], 'SIGTERM');
  const deadline = Date.now() + TERMINATION_GRACE_MS;
  while (taggedPids.length > 0 && Date.now() < deadline) {
    await delay(POLL_INTERVAL_MS);
    taggedPids = await findTaggedProcesses(processTag);
  }
  sendSignal([...groupTargets.filter(isProcessAlive), ...taggedPids], 'SIGKILL');
  return [];
}

async function findTaggedProcesses(processTag: string): Promise<number[]> {
  const assignment = `${PROCESS_TAG_VARIABLE}=${processTag}`;
  if (process.platform !== 'linux') {
    const listing = promisify(execFile)('/bin/ps', ['-xEww', '-o', 'pid=,command='], { maxBuffer: 2 ** 28 });
    const { stdout } = await listing.catch(() => ({ stdout: '' }));
    const rows = stdout.split('\n');
    return rows.filter((row) => row.includes(assignment)).map((row) => Number.parseInt(row, 10));
  }
  const pids = readdirSync('/proc').map(Number).filter(Boolean);
  return pids.filter((pid) => readProcessEnvironment(pid).includes(assignment));
}

/** Synchronous, because the promise API takes five times as long on hundreds of small files. */
function readProcessEnvironment(pid: number): string {
  try {
    return readFileSync(`/proc/${pid}/environ`, 'utf8');
  } catch {
    return '';
  }
}

// The watchdog cleans up when its stdin closes, which happens however this process exits. Each input line is either
// the absolute path of a directory to remove or the current list of process group ids.
const WATCHDOG_SCRIPT = `tag=$1; shift
while read -r line; do case $line in /*) set -- "$@" "$line" ;; *) groups=$line ;; esac; done
for group in $groups; do kill -KILL "-$group"; done
for file in $(grep -lsF "$tag" /proc/[0-9]*/environ); do file=\${file#/proc/}; kill -KILL "\${file%/environ}"; done
rmdir "$@"`;

const registeredProcessGroups = new Set<number>();
const registeredDirectories = new Set<string>();
let watchdogInput: Socket | undefined;

/** Returns a function that unregisters the group. Call it once the group has exited, because its id can be reused. */
export function killProcessGroupOnExit(processGroupId: number): () => void {
  if (process.platform === 'win32') return () => {};
  const sendProcessGroups = (): void => writeToWatchdog([...registeredProcessGroups].join(' '));
  registeredProcessGroups.add(processGroupId);
  sendProcessGroups();
  return () => registeredProcessGroups.delete(processGroupId) && sendProcessGroups();
}

/** Removes `directory` when this process exits, if it is empty then. */
export function removeEmptyDirectoryOnExit(directory: string): void {
  // The watchdog would parse the part of a path after a line feed as process group ids.
  if (registeredDirectories.has(directory) || directory.includes('\n')) return;
  writeToWatchdog(directory);
  registeredDirectories.add(directory);
}

function writeToWatchdog(line: string): void {
  if (!watchdogInput) {
    const args = ['-c', WATCHDOG_SCRIPT, 'watchdog', `${PROCESS_TAG_VARIABLE}=${ROOT_PROCESS_TAG}`];
    const env = { PATH: process.env.PATH };
    const child = spawn('/bin/sh', args, { cwd: '/', env, detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
    const resetWatchdog = (): void => {
      watchdogInput = undefined;
      registeredDirectories.clear();
    };
    child.on('error', resetWatchdog).on('exit', resetWatchdog).unref();
    watchdogInput = (child.stdin as Socket).on('error', () => {}).unref();
  }
  watchdogInput.write(`${line}\n`);
}
