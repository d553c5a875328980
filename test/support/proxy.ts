import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { cliPath } from './cli.ts';
import { createTempDirectory } from './temporary-directory.ts';

/** Spawns the built `roundhouse proxy`, through the command `wrapper` if there is one. `ready` resolves with its first line. */
export function spawnProxy(args, { cwd, env }, wrapper = []) {
  const [program, ...rest] = [...wrapper, process.execPath, cliPath, 'proxy', ...args];
  const child = spawn(program, rest, { cwd, env: { ...process.env, ...env } });
  child.stdin.end();
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (text) => {
    log += text;
  });
  const closed = once(child, 'close');
  const failed = closed.then(() => Promise.reject(new Error(`The proxy did not start: ${log}`)));
  const ready = Promise.race([once(createInterface(child.stdout), 'line'), failed]).then(([line]) => line);
  const stopProxy = (signal = 'SIGTERM') => {
    child.kill(signal);
    return closed;
  };
  return { child, ready, log: () => log, stop: stopProxy };
}

/** Starts a proxy with `settings` in a new data directory, unless `home` is given. */
export async function startProxyProcess({ args = [], env, settings = {}, home } = {}) {
  home ??= createTempDirectory({ 'settings.json': JSON.stringify(settings) });
  const { child, ready, log, stop } = spawnProxy(args, {
    cwd: createTempDirectory(),
    env: { ROUNDHOUSE_HOME: home, ...env },
  });
  return { ...JSON.parse(await ready), pid: child.pid, home, log, stop: () => stop() };
}
