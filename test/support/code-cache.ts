// Fills the command line's code cache once, for every process that the tests spawn.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { startFakeProvider } from '../fakes/provider.ts';
import { createPlan, createScriptHandler, mockBashCall, mockEditCall, mockReadCall } from '../swarm/fixture.ts';
import { cliPath } from './cli.ts';
import { createTempDirectory, createTempRepository } from './temporary-directory.ts';

const TIMEOUT_MS = 60_000;
const SCRIPT = {
  plan: JSON.stringify(createPlan('a')),
  a: [mockReadCall('a.txt'), mockEditCall('a.txt', 'old', 'new'), mockBashCall('echo new > b.txt')],
};

/**
 * Returns a directory for `NODE_COMPILE_CACHE`. The cache holds the functions that have run, and short runs do not
 * extend it, so the first run is a swarm task: it uses the agent, the proxy, the sandbox and git.
 */
export async function createWarmCodeCache() {
  const cacheDirectory = createTempDirectory();
  const homeDirectory = createTempDirectory();
  const fakeProvider = await startFakeProvider('openrouter', createScriptHandler(SCRIPT));
  const env = {
    ...fakeProvider.env,
    PATH: process.env.PATH,
    HOME: homeDirectory,
    USERPROFILE: homeDirectory,
    ROUNDHOUSE_HOME: createTempDirectory(),
    ROUNDHOUSE_NO_DISCOVERY: '1',
    NODE_COMPILE_CACHE: cacheDirectory,
  };
  const args = [cliPath, 'swarm', '--task', 'Edit a.txt', '--yes', '--accept'];
  const options = { cwd: createTempRepository({ 'a.txt': 'old\n' }), env, timeout: TIMEOUT_MS };
  // A failure only makes the tests slower, and they report its cause more precisely.
  await promisify(execFile)(process.execPath, args, options).catch((error) => console.warn(error.message));
  await fakeProvider.close();
  return cacheDirectory;
}
