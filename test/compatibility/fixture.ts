// Extracts the 0.1.0 fixture into a temporary directory and runs a build against it, with fake providers and a
// shifted clock. Shared by the tests and by record.ts.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { startFakeProvider } from '../fakes/provider.ts';
import { cliPath } from '../support/cli.ts';
import { getProjectKey, PLACEHOLDER_LOCATION, relocateFixture } from './relocate.ts';

export const ARCHIVE_FILE = path.join(import.meta.dirname, 'data-0.1.0.tar.gz');
/** The first archive after further use of 0.1.0, which added the remaining states of tasks and conversations. */
export const STATES_ARCHIVE_FILE = path.join(import.meta.dirname, 'states-0.1.0.tar.gz');
export const OUTPUTS_FILE = path.join(import.meta.dirname, 'outputs-0.1.0.json');

/** The clock while the fixture was recorded, and one day later for every run against it. */
export const RECORDING_TIME = Date.parse('2026-10-05T09:00:00Z');
const REPLAY_TIME = RECORDING_TIME + 86_400_000;

/** Constant, so that costs do not depend on the length of the prompts. */
const RESPONSE_USAGE = { input: 1000, output: 100, cached: 400 };

export const createToolCall = (name, input) => ({ calls: [{ name, input }] });

async function startWebServer() {
  const server = createServer((_request, response) => response.end('Shipping takes three days.'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const closeServer = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { host: `127.0.0.1:${server.address().port}`, close: closeServer };
}

/** An empty root directory, the fake servers, and functions that run the command line `cliFile` in that root. */
export async function createEnvironment(cliFile, startTime) {
  const root = realpathSync(mkdtempSync(path.join(tmpdir(), 'roundhouse-')));
  const queuedResponses = [];
  const createResponse = async (request) => {
    const next = queuedResponses.shift() ?? 'Done.';
    const response = typeof next === 'function' ? await next(request) : next;
    return { usage: RESPONSE_USAGE, ...(typeof response === 'string' ? { text: response } : response) };
  };
  const [anthropic, openrouter, webServer] = await Promise.all([
    startFakeProvider('anthropic', createResponse),
    startFakeProvider('openrouter', createResponse),
    startWebServer(),
  ]);
  const location = { root, webHost: webServer.host };
  const resolvePath = (...segments) => path.join(root, ...segments);
  const env = {
    PATH: process.env.PATH,
    NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
    HOME: resolvePath('user'),
    ROUNDHOUSE_HOME: resolvePath('home'),
    TZ: 'UTC',
    GIT_CONFIG_NOSYSTEM: '1',
    NODE_OPTIONS: `--import=${new URL('clock.mjs', import.meta.url)}`,
    FIXTURE_CLOCK_OFFSET_MS: String(startTime - Date.now()),
    FIXTURE_NODE: process.execPath,
    ...anthropic.env,
    ...openrouter.env,
  };

  const spawnCli = (args, { cwd = 'shop', env: overrides } = {}) =>
    spawn(process.execPath, [cliFile, ...args], { cwd: resolvePath(cwd), env: { ...env, ...overrides } });

  /** Options: `cwd` (relative to the root, default "shop"), `env`, `input`. */
  async function runCli(args, options = {}) {
    const child = spawnCli(args, options);
    child.stdin.on('error', () => {}).end(options.input ?? '');
    const [stdout, stderr, [exitCode]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, 'close'),
    ]);
    return { exitCode, stdout, stderr };
  }

  /** Runs the command with `--json`, and parses its output. */
  async function runJson(args, options) {
    const { exitCode, stdout, stderr } = await runCli([...args, '--json'], options);
    if (stdout === '') throw new Error(`"${args.join(' ')}" exited with ${exitCode} and no output: ${stderr}`);
    return { exitCode, json: JSON.parse(stdout) };
  }

  return {
    location,
    env,
    anthropic,
    openrouter,
    resolvePath,
    resolveDataPath: (project, ...segments) =>
      resolvePath('home/projects', getProjectKey(location, project), ...segments),
    readFile: (file) => readFileSync(resolvePath(file), 'utf8'),
    /** Each response is a fake provider's reply, or a function from the request to one. The default is "Done.". */
    queueResponses: (...responses) => void queuedResponses.push(...responses),
    runGit: (...args) => execFileSync('git', args, { cwd: resolvePath('shop'), env, encoding: 'utf8' }).trim(),
    spawnCli,
    runCli,
    runJson,
    async close() {
      await Promise.all([anthropic.close(), openrouter.close(), webServer.close()]);
      rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

/** A private copy of the fixture. `ids` holds its conversation and task ids. */
export async function openFixture(cliFile = cliPath, archiveFile = ARCHIVE_FILE) {
  const environment = await createEnvironment(cliFile, REPLAY_TIME);
  const { location } = environment;
  execFileSync('tar', ['-xzf', archiveFile, '-C', location.root]);
  relocateFixture(location.root, PLACEHOLDER_LOCATION, location);
  return { ...environment, ids: JSON.parse(environment.readFile('ids.json')) };
}
