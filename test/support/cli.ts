import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';

export const projectRoot = path.resolve(import.meta.dirname, '../..');
export const cliPath = path.join(projectRoot, 'dist/cli.js');

export function spawnCli(args, { cwd, env } = {}) {
  return spawn(process.execPath, [cliPath, ...args], { cwd, env: { ...process.env, ...env } });
}

/** Runs the built `roundhouse` until it exits. Options: `cwd`, `env` (added to this process's), `input`. */
export async function runCli(args, options = {}) {
  const child = spawnCli(args, options);
  child.stdin.on('error', () => {}).end(options.input ?? '');
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, stdout, stderr };
}
