import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';

/** Runs the script of `npm run test:live`. It inherits no variable, so it can reach only the servers that `env` names. */
export async function runLiveCheck(env, providerIds = []) {
  const child = spawn(process.execPath, [path.join(import.meta.dirname, 'run.ts'), ...providerIds], {
    env: { PATH: process.env.PATH, ...env },
  });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, stdout, stderr };
}
