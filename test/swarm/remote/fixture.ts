// A lead and remote workers around one database. The benchmark uses it too, so it does not import vitest.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import path from 'node:path';
import { pipeline } from 'node:stream';
import { spawnCli } from '../../support/cli.ts';
import { createTempDirectory, runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import { startSwarmFixture } from '../fixture.ts';

/** Collects the output of `child`. */
function observeProcess(child) {
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    child[name].on('data', (chunk) => {
      output[name] += chunk;
    });
  }
  const exited = once(child, 'close').then(([code]) => ({ code, ...output }));
  async function waitForStderr(text) {
    while (!output.stderr.includes(text)) {
      const event = await Promise.race([once(child.stderr, 'data'), exited]);
      if (!Array.isArray(event)) throw new Error(`The process exited before it printed "${text}":\n${output.stderr}`);
    }
  }
  const kill = (signal = 'SIGKILL') => {
    child.kill(signal);
    return exited;
  };
  return { output, exited, waitForStderr, kill };
}

/** Forwards a new port of `address` to the fake provider, which listens on loopback. */
async function startRelay(onCleanup, address, providerUrl) {
  const server = createServer({ noDelay: true }, (socket) =>
    pipeline(socket, connect({ port: new URL(providerUrl).port, host: '127.0.0.1', noDelay: true }), socket, () => {}),
  );
  await once(server.listen(0, address).unref(), 'listening');
  onCleanup(() => void server.close());
  return `${address}:${server.address().port}`;
}

/** Extends `startSwarmFixture`. With `network`, each worker runs in a namespace of its own. */
export async function startClusterFixture(onCleanup, { postgres, network }, script, options = {}) {
  const database = await postgres.createDatabase();
  const env = { ROUNDHOUSE_DATABASE_URL: postgres.getUrl({ database }), ...options.env };
  const swarm = await startSwarmFixture(onCleanup, script, { ...options, env });
  const workerNamesByHost = new Map();

  function cloneRepository(...cloneArgs) {
    const directory = createTempDirectory();
    runGitSync(directory, 'clone', '--quiet', ...cloneArgs, `file://${swarm.directory}`, '.');
    return directory;
  }

  /** Resolves once the worker is ready. It has its own data directory and database role. */
  async function startWorker(name, { args = [], directory = cloneRepository(), settings = {}, env: extraEnv } = {}) {
    const host = network?.addHost();
    const providerHost = await startRelay(onCleanup, network?.address ?? '127.0.0.1', swarm.fake.url);
    workerNamesByHost.set(providerHost, name);
    const providerEnv = JSON.stringify(swarm.fake.env).replaceAll(new URL(swarm.fake.url).host, providerHost);
    const workerEnv = {
      ...env,
      ...JSON.parse(providerEnv),
      ROUNDHOUSE_HOME: createTempDirectory({ 'settings.json': JSON.stringify(settings) }),
      ROUNDHOUSE_DATABASE_URL: postgres.getUrl({ database, host, role: 'bob' }),
      ...extraEnv,
    };
    const spawnWorker = host?.spawnCli ?? spawnCli;
    const worker = observeProcess(spawnWorker(['worker', '--name', name, ...args], { cwd: directory, env: workerEnv }));
    onCleanup(() => worker.kill());
    await worker.waitForStderr('is ready');
    return { ...worker, host, directory, env: workerEnv };
  }

  /** Starts `roundhouse swarm --remote` on `plan`, without an API key. */
  function startLead(plan, ...args) {
    const planDirectory = createTempDirectory();
    writeFiles(planDirectory, { 'plan.json': JSON.stringify(plan) });
    const planArgs = ['--task', 'The whole job', '--plan', path.join(planDirectory, 'plan.json')];
    const leadEnv = { ...env, ROUNDHOUSE_HOME: swarm.dataDirectory };
    const cliArgs = ['swarm', '--remote', '--json', ...planArgs, ...args];
    const lead = observeProcess(spawnCli(cliArgs, { cwd: swarm.directory, env: leadEnv }));
    onCleanup(() => lead.kill());
    return { ...lead, getTaskId: () => /task-\w{8}/.exec(lead.output.stderr)[0] };
  }

  const queryDatabase = (sql, values) => postgres.query(database, sql, values);
  return {
    ...swarm,
    cloneRepository,
    startWorker,
    startLead,
    queryDatabase,
    /** Returns the worker that sent a model request, or `lead`. */
    getSender: ({ headers }) => workerNamesByHost.get(headers.host) ?? 'lead',
    startRemoteTask: (plan, taskOptions) => swarm.startTask(plan, { remote: true, ...taskOptions }),
    runRemoteTask: (plan, taskOptions) => swarm.runTask(plan, { remote: true, ...taskOptions }),
    listAttemptStates: async () =>
      (await queryDatabase('SELECT state FROM roundhouse.swarm_attempts ORDER BY state')).map(({ state }) => state),
    async countTaskRows() {
      const tables = ['swarm_tasks', 'swarm_attempts', 'swarm_messages', 'swarm_bundles', 'job'];
      const counts = tables.map((table) => `(SELECT count(*) FROM roundhouse.${table})`);
      return Number((await queryDatabase(`SELECT ${counts.join(' + ')} AS count`))[0].count);
    },
  };
}
