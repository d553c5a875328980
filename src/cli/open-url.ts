import { spawn } from 'node:child_process';
import path from 'node:path';
import { findOnPath } from '../util/executables.ts';
import { escapeControlCharacters } from '../util/sanitize.ts';

const OPEN_COMMANDS: Partial<Record<NodeJS.Platform, string[]>> = {
  darwin: ['open'],
  win32: ['rundll32', 'url.dll,FileProtocolHandler'],
};

/** Prints `url` and, at a terminal, opens it with `$BROWSER` or the default browser. A failure to open it is ignored. */
export function openUrl(url: string): void {
  process.stderr.write(`Open this page in your browser:\n${escapeControlCharacters(url)}\n`);
  if (!process.stderr.isTTY) return;
  const { BROWSER: browser } = process.env;
  const [name = 'xdg-open', ...args] = browser ? [browser] : (OPEN_COMMANDS[process.platform] ?? []);
  const program = path.isAbsolute(name) ? name : findOnPath(name);
  if (!program) return;
  spawn(program, [...args, url], { stdio: 'ignore', detached: true, windowsHide: true })
    .on('error', () => {})
    .unref();
}
