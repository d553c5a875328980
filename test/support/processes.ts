import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

function readProcEntry(pid) {
  try {
    const [state, parent] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
    return [[pid, parent, state, readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim()]];
  } catch {
    return [];
  }
}

function readProcessTable() {
  // Minimal Linux images have no `ps`.
  if (process.platform === 'linux') return readdirSync('/proc').filter(Number).flatMap(readProcEntry);
  const listing = execFileSync('ps', ['-eo', 'pid=,ppid=,stat=,args='], { encoding: 'utf8' });
  return [...listing.matchAll(/^ *(\d+) +(\d+) +(\S+) +(.*)/gm)].map(([, ...row]) => row);
}

/** Returns `{pid, parent, command}` for each process, without zombies. */
export const listProcesses = () =>
  readProcessTable()
    .filter(([, , state]) => !state.startsWith('Z'))
    .map(([pid, parent, , command]) => ({ pid: Number(pid), parent: Number(parent), command }));

export function listDescendants(rootPid) {
  const rows = listProcesses();
  const collectDescendants = (pid) =>
    rows.filter(({ parent }) => parent === pid).flatMap((row) => [row, ...collectDescendants(row.pid)]);
  return collectDescendants(rootPid);
}

export const isProcessRunning = (pid) => listProcesses().some((row) => row.pid === Number(pid));
