// Signals, timers and process helpers.

import { getErrorCode } from './errors.ts';

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** The maximum `setTimeout` delay. It also means "no timeout" to the MCP SDK, which has no option for that. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

export function isProcessAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return getErrorCode(error) === 'EPERM';
  }
}

export function sendSignal(pids: number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // The process has already exited.
    }
  }
}

/** The variables that make `process.execPath` run as Node. In desktop VS Code it is the Electron binary. */
export const getRunAsNodeEnvironment = (versions: NodeJS.Dict<string> = process.versions): Record<string, string> =>
  versions.electron ? { ELECTRON_RUN_AS_NODE: '1' } : {};
