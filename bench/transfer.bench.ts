// Time and peak memory of `roundhouse memory import`, `export` and `undo`, and the wait of a concurrent writer.
// `--entries COUNT` sets the number of notes. The concurrent client writes ten times per second.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { spawnCli } from '../test/support/cli.ts';
import { startMcp } from '../test/support/mcp-client.ts';
import { createTempDirectory } from '../test/support/temporary-directory.ts';
import { generateEntries } from './memory-data.ts';
import { measureMs, printTable } from './report.ts';

const WRITE_INTERVAL_MS = 100;

/** Runs `roundhouse memory ...args` while `server` writes, and samples the resident memory after each write. */
async function measureCommand(cwd, server, args) {
  const start = performance.now();
  const child = spawnCli(['memory', ...args], { cwd });
  const exit = once(child, 'exit').then(([code]) => ({ code, seconds: (performance.now() - start) / 1000 }));
  let maxWriteMs = 0;
  let maxKilobytes = 0;
  while (child.exitCode === null && child.signalCode === null) {
    const storeValue = async () => assert.ok((await server.store('concurrent', String(performance.now()))).success);
    maxWriteMs = Math.max(maxWriteMs, await measureMs(storeValue));
    // `ps` fails once the process has exited.
    const { stdout } = await promisify(execFile)('ps', ['-o', 'rss=', '-p', String(child.pid)]).catch((error) => error);
    maxKilobytes = Math.max(maxKilobytes, Number(stdout));
    await delay(WRITE_INTERVAL_MS);
  }
  const { code, seconds } = await exit;
  assert.equal(code, 0);
  return {
    command: args[0],
    seconds,
    'peak MB': maxKilobytes / 1024,
    'slowest concurrent write (ms)': maxWriteMs,
    target: 'under 1,000',
  };
}

export async function runBenchmark({ entries = 200_000 }) {
  const cwd = createTempDirectory();
  const file = path.join(createTempDirectory(), 'memory.json');
  writeFileSync(
    file,
    JSON.stringify({ format: 'roundhouse-memory', version: 1, entries: generateEntries(Number(entries)) }),
  );
  const server = startMcp({ cwd });
  try {
    await server.store('concurrent', 'first');
    const rows = [];
    for (const args of [['import', file], ['export', file], ['undo']])
      rows.push(await measureCommand(cwd, server, args));
    console.log(`${Number(entries).toLocaleString('en')} entries.\n`);
    printTable(rows);
  } finally {
    await server.close();
  }
}
