// Distinguishes `slow-command | roundhouse` from a pipe that a parent process has left open and never writes to.
import { existsSync, fstatSync, lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';

/** Returns true if stdin is a pipe whose writer does not wait for this process, so that it can be read to its end. */
export function isStdinFromPipeline(): boolean {
  if (!fstatSync(0).isFIFO()) return false;
  // A writer may be invisible, as under `sudo` or without /proc. A user at a terminal can then end the wait.
  const isAttended = process.stderr.isTTY === true;
  if (!existsSync('/proc/self/fd/0')) return isAttended;
  const pipeName = readlinkSync('/proc/self/fd/0');
  const writerIds = readdirSync('/proc').filter((name) => /^\d+$/.test(name) && hasWriteDescriptor(name, pipeName));
  const ancestorIds = listAncestorIds(readlinkSync('/proc/self'));
  if (writerIds.some((processId) => ancestorIds.includes(processId))) return false;
  const { sessionId } = readProcessStatus('self');
  return isAttended || writerIds.some((processId) => readProcessStatus(processId).sessionId === sessionId);
}

/** Returns no ids for a process that has exited. */
function readProcessStatus(processId: string): { parentId?: string; sessionId?: string } {
  try {
    // The program's name precedes these fields in parentheses, and can contain any character.
    const [, parentId, , sessionId] = readFileSync(`/proc/${processId}/stat`, 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    return { parentId, sessionId };
  } catch {
    return {};
  }
}

/** The list starts with `processId` itself. */
const listAncestorIds = (processId: string | undefined): string[] =>
  processId && processId !== '0' ? [processId, ...listAncestorIds(readProcessStatus(processId).parentId)] : [];

function hasWriteDescriptor(processId: string, pipeName: string): boolean {
  const isWriteEnd = (descriptor: string): boolean => {
    const link = `/proc/${processId}/fd/${descriptor}`;
    try {
      return readlinkSync(link) === pipeName && (lstatSync(link).mode & 0o200) !== 0;
    } catch {
      return false;
    }
  };
  try {
    return readdirSync(`/proc/${processId}/fd`).some(isWriteEnd);
  } catch {
    // The process has exited, or belongs to another user.
    return false;
  }
}
