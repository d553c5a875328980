import { spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import { chmodSync, cpSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { expect, onTestFinished, test } from 'vitest';
import { cliPath, projectRoot } from '../support/cli.ts';
import { connectMcpClient } from '../support/mcp-client.ts';
import { testOnUnix } from '../support/platform.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createMemoryFixture, createRange } from './fixture.ts';

const matchFailure = (code, text) => ({ success: false, code, message: expect.stringContaining(text) });

const hashBytes = (bytes) => hash('sha256', bytes);

function createPopulatedFixture() {
  const fixture = createMemoryFixture();
  fixture.putValues(Object.fromEntries(createRange(300).map((index) => [`k${index}`, `value ${index} `.repeat(20)])));
  fixture.memory.close();
  return fixture;
}

test.each([
  ['garbage', (bytes) => Buffer.alloc(bytes.length, 'garbage')],
  ['empty', () => Buffer.alloc(0)],
  ['truncated inside a page', (bytes) => bytes.subarray(0, bytes.length - 100)],
  ['truncated at a page boundary', (bytes) => bytes.subarray(0, 8 * 4096)],
  ['zeroed after its first page', (bytes) => Buffer.from(bytes).fill(0, 4096)],
])('a store file that is %s gives store_damaged, and is not modified', async (_, corruptBytes) => {
  const { storeFile, startServer } = createPopulatedFixture();
  const corrupted = corruptBytes(readFileSync(storeFile));
  writeFileSync(storeFile, corrupted);
  const server = startServer();
  for (const result of [await server.store('a', 'b'), await server.retrieve('k1'), await server.search('value')]) {
    expect(result).toEqual(matchFailure('store_damaged', storeFile));
  }
  expect(hashBytes(readFileSync(storeFile))).toBe(hashBytes(corrupted));
  renameSync(storeFile, `${storeFile}.damaged`);
  expect(await server.store('a', 'b')).toMatchObject({ success: true });
});

test('a newer schema version gives store_too_new without a write, even in a server that has the store open', async () => {
  const { storeFile, startServer } = createPopulatedFixture();
  const runningServer = startServer();
  await runningServer.retrieve('k1');
  const database = new DatabaseSync(storeFile);
  database.exec('PRAGMA user_version = 99');
  database.close();
  expect(await runningServer.store('a', 'b')).toEqual(matchFailure('store_too_new', 'newer Roundhouse'));
  await runningServer.close();
  const bytes = readFileSync(storeFile);
  const server = startServer();
  expect(await server.retrieve('k1')).toEqual(matchFailure('store_too_new', storeFile));
  expect(await server.store('a', 'b')).toEqual(matchFailure('store_too_new', storeFile));
  await server.close();
  expect(hashBytes(readFileSync(storeFile))).toBe(hashBytes(bytes));
});

test('a locked store allows reads, gives store_locked after the busy timeout, and accepts a write once unlocked', async () => {
  const { storeFile, startServer } = createPopulatedFixture();
  const lockHolder = new DatabaseSync(storeFile);
  lockHolder.exec('BEGIN IMMEDIATE');
  const server = startServer();
  expect(await server.retrieve('k1')).toMatchObject({ found: true });
  expect(await server.store('a', 'b')).toEqual(matchFailure('store_locked', storeFile));
  const pendingWrite = server.store('a', 'b');
  lockHolder.close();
  expect(await pendingWrite).toMatchObject({ success: true });
});

test('a write to a full store gives store_full, and keeps the previous value', () => {
  const { memory, putValues, getValue } = createMemoryFixture();
  putValues({ note: 'small' });
  memory.getStores()[0].queryRow('PRAGMA max_page_count = 1');
  expect(() => putValues({ note: 'x'.repeat(100_000) })).toThrow(expect.objectContaining({ code: 'store_full' }));
  expect(getValue('note')).toBe('small');
});

testOnUnix('a write beyond the file size limit gives store_failed, and the server accepts later writes', async () => {
  const { cwd, getValue } = createPopulatedFixture();
  const server = connectMcpClient(
    spawn('sh', ['-c', 'ulimit -f 1000; exec "$@"', 'sh', process.execPath, cliPath, 'mcp'], { cwd }),
  );
  onTestFinished(() => server.close());
  expect(await server.store('k1', 'x'.repeat(3_000_000))).toEqual(matchFailure('store_failed', 'not full'));
  expect(await server.store('small', 'fits')).toMatchObject({ success: true });
  expect(getValue('k1')).toBe('value 1 '.repeat(20));
  expect(getValue('small')).toBe('fits');
});

/** Root ignores file modes, so under root the server runs as the user `nobody`, from a world-readable copy. */
function startUnprivilegedServer({ cwd, home, startServer }) {
  if (process.getuid() !== 0) return startServer();
  const installDirectory = createTempDirectory();
  for (const name of ['dist', 'package.json'])
    cpSync(path.join(projectRoot, name), path.join(installDirectory, name), { recursive: true });
  cpSync(process.execPath, path.join(installDirectory, 'node'));
  for (const directory of [installDirectory, cwd, home, path.join(home, 'projects')]) chmodSync(directory, 0o755);
  const server = connectMcpClient(
    spawn(path.join(installDirectory, 'node'), [path.join(installDirectory, 'dist/cli.js'), 'mcp'], {
      cwd,
      uid: 65534,
    }),
  );
  onTestFinished(() => server.close());
  return server;
}

testOnUnix('a write to a read-only store gives store_read_only, and is not kept in process memory', async () => {
  const fixture = createPopulatedFixture();
  const { storeFile, dataDirectory } = fixture;
  const bytes = readFileSync(storeFile);
  chmodSync(storeFile, 0o444);
  chmodSync(dataDirectory, 0o555);
  onTestFinished(() => chmodSync(dataDirectory, 0o700));
  const server = startUnprivilegedServer(fixture);
  expect(await server.store('a', 'b')).toEqual(matchFailure('store_read_only', storeFile));
  expect((await server.retrieve('a')).value).toBeFalsy();
  expect(hashBytes(readFileSync(storeFile))).toBe(hashBytes(bytes));
});

test('a data directory that cannot be created gives store_read_only, naming ROUNDHOUSE_HOME', async () => {
  const home = path.join(createTempDirectory({ file: '' }), 'file/home');
  const server = createMemoryFixture().startServer({ env: { ROUNDHOUSE_HOME: home } });
  expect(await server.store('a', 'b')).toEqual(matchFailure('store_read_only', 'ROUNDHOUSE_HOME'));
});

test('a write without SQLite gives store_unavailable, and creates no file', async () => {
  const { startServer, storeFile } = createMemoryFixture();
  const server = startServer({ env: { NODE_OPTIONS: '--no-experimental-sqlite' } });
  expect(await server.store('a', 'b')).toEqual(matchFailure('store_unavailable', 'SQLite is missing'));
  expect(statSync(storeFile, { throwIfNoEntry: false })).toBeUndefined();
});
