// Team memory on a local PostgreSQL: the time from a write until another replica has it, and a first synchronization.
import assert from 'node:assert/strict';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { runCli } from '../test/support/cli.ts';
import { startMcp } from '../test/support/mcp-client.ts';
import { startPostgres } from '../test/support/postgres.ts';
import { createTempDirectory } from '../test/support/temporary-directory.ts';
import { generateEntries } from './memory-data.ts';
import { getMedian, measureMs, printTable } from './report.ts';

const namespace = 'team/notes';
const WRITE_COUNT = 50;
const POLL_INTERVAL_MS = 2;

async function runMemoryCommand(machine, ...args) {
  const { code, stdout, stderr } = await runCli(['memory', ...args], machine);
  assert.deepEqual([code, stderr], [0, '']);
  return stdout;
}

async function measureWriteLatency(scenario, writer, reader) {
  const durations = [];
  for (let index = 0; index < WRITE_COUNT; index++) {
    const key = `${scenario} ${index}`;
    const waitForEntry = async () => {
      while (!(await reader.retrieve(key, { namespace })).found) await delay(POLL_INTERVAL_MS);
    };
    durations.push(await measureMs(() => Promise.all([writer.store(key, 'value', { namespace }), waitForEntry()])));
  }
  return {
    'write to visible': scenario,
    'median (ms)': getMedian(durations),
    'max (ms)': Math.max(...durations),
    target: 'under 1,000',
  };
}

export async function runBenchmark({ entries: entryCount = 10_000 }) {
  const server = await startPostgres();
  const database = await server.createDatabase();
  const [alice, bob] = ['alice', 'bob'].map((role) => ({
    cwd: createTempDirectory(),
    env: {
      ROUNDHOUSE_HOME: createTempDirectory(),
      ROUNDHOUSE_PROJECT_ID: 'benchmark',
      ROUNDHOUSE_DATABASE_URL: server.getUrl({ database, role }),
    },
  }));
  const clients = [];
  try {
    const entries = generateEntries(Number(entryCount)).map((entry) => ({ ...entry, namespace }));
    const directory = createTempDirectory({
      'memory.json': JSON.stringify({ format: 'roundhouse-memory', version: 1, entries }),
    });
    printTable([
      {
        entries: entries.length,
        'import and upload (ms)': await measureMs(() =>
          runMemoryCommand(alice, 'import', path.join(directory, 'memory.json')),
        ),
        'first sync (ms)': await measureMs(() => runMemoryCommand(bob, 'sync')),
        'next sync (ms)': await measureMs(() => runMemoryCommand(bob, 'sync')),
      },
    ]);
    assert.deepEqual(JSON.parse(await runMemoryCommand(bob, 'list', '--json')), [
      { name: namespace, entries: entries.length },
    ]);

    const aliceWithoutUrl = { ...alice, env: { ...alice.env, ROUNDHOUSE_DATABASE_URL: '' } };
    clients.push(...[alice, aliceWithoutUrl, bob].map((machine) => startMcp(machine)));
    await Promise.all(clients.map((client) => client.retrieve('warm-up', { namespace })));
    const [writer, writerWithoutUrl, reader] = clients;
    printTable([
      await measureWriteLatency('sent by the writer', writer, reader),
      await measureWriteLatency('sent by another process', writerWithoutUrl, reader),
    ]);
  } finally {
    await Promise.all(clients.map((client) => client.close()));
    await server.close();
  }
}
