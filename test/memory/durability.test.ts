import { spawn } from 'node:child_process';
import { cpSync, readdirSync, renameSync, rmSync, statSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { checkMemoryStores } from '../../src/memory/service.ts';
import { projectRoot } from '../support/cli.ts';
import { connectMcpClient } from '../support/mcp-client.ts';
import { testOnUnix } from '../support/platform.ts';
import { createTempDirectory, createTempRepository, runGitSync, writeFiles } from '../support/temporary-directory.ts';
import { createMemoryFixture, createRange } from './fixture.ts';

test('20 concurrent writes to one server are all readable after a restart', async () => {
  const { startServer } = createMemoryFixture();
  const first = startServer();
  await Promise.all(createRange(20).map((index) => first.store(`k${index}`, `v${index}`)));
  await first.close();
  const second = startServer();
  const responses = await Promise.all(createRange(20).map((index) => second.retrieve(`k${index}`)));
  expect(responses.map(({ value }) => value)).toEqual(createRange(20).map((index) => `v${index}`));
});

test('8 processes that create and write one store concurrently lose no entry or history row', async () => {
  const { startServer, memory, searchKeys } = createMemoryFixture();
  const servers = createRange(8).map(() => startServer());
  await Promise.all(servers.map((server) => server.initialize()));
  await Promise.all(
    servers.map(async (server, writer) => {
      for (const index of createRange(50)) {
        const namespace = index % 5 === 0 ? 'global' : 'default';
        expect(await server.store(`${writer}-${index}`, 'payload', { namespace })).toMatchObject({ success: true });
        expect(await server.store('contested', `${writer}-${index}`)).toMatchObject({ success: true });
      }
    }),
  );
  expect(memory.listNamespaces()).toEqual([
    { name: 'default', entryCount: 321 },
    { name: 'global', entryCount: 80 },
  ]);
  expect(await searchKeys('payload', { limit: 1000 })).toHaveLength(400);
  expect(memory.listChanges({ key: 'contested' }, 1000)).toHaveLength(399);
});

test('every acknowledged write survives SIGKILL during writing', async () => {
  const { startServer, getValue, memory, searchKeys } = createMemoryFixture();
  const createValue = (key) => `payload ${key} `.repeat(300);
  const acknowledged = [];
  await Promise.all(
    [1, 7, 30, 90].map(async (killIndex) => {
      const server = startServer();
      const writes = createRange(200).map(async (index) => {
        const key = `${killIndex}-${index}`;
        if ((await server.store(key, createValue(key))).success) acknowledged.push(key);
        if (index === killIndex) server.child.kill('SIGKILL');
      });
      await Promise.allSettled(writes);
    }),
  );
  expect(acknowledged.length).toBeGreaterThan(128);
  expect(acknowledged.filter((key) => getValue(key) !== createValue(key))).toEqual([]);
  expect(checkMemoryStores(memory.project).entryCount).toBe(memory.listEntries('default', 1000).length);
  expect(await searchKeys(acknowledged.at(-1))).toContain(acknowledged.at(-1));
});

test('every search finds an entry that another process is repeatedly overwriting', async () => {
  const { startServer, putValues } = createMemoryFixture();
  putValues({ note: 'needle' });
  const [writer, reader] = [startServer(), startServer()];
  await Promise.all([writer.initialize(), reader.initialize()]);
  const [responses] = await Promise.all([
    Promise.all(createRange(500).map(() => reader.search('needle'))),
    ...createRange(500).map((index) => writer.store('note', `needle ${index}`)),
  ]);
  expect(responses.filter(({ results }) => results.length !== 1)).toEqual([]);
});

// Windows cannot delete an open database.
testOnUnix('a server whose data directory is deleted writes to a new store', async () => {
  const { startServer, home, getValue } = createMemoryFixture();
  const server = startServer();
  await server.store('before', 'old');
  rmSync(home, { recursive: true });
  await server.store('after', 'new');
  expect(getValue('before')).toBeUndefined();
  expect(getValue('after')).toBe('new');
});

test('a subdirectory, a worktree and --workspace use the same store, and another project sees only the global namespace', async () => {
  const { startServer, cwd, putValues } = createMemoryFixture(createTempRepository({ 'src/deep/a.js': '' }));
  putValues({ note: 'ours' });
  putValues({ note: 'everyone' }, { namespace: 'global' });
  const worktree = path.join(createTempDirectory(), 'tree');
  runGitSync(cwd, 'worktree', 'add', '-q', worktree);
  const servers = [
    startServer({ cwd: path.join(cwd, 'src/deep') }),
    startServer({ cwd: worktree }),
    startServer({ cwd: path.parse(cwd).root }, ['--workspace', cwd]),
  ];
  for (const server of servers) expect((await server.retrieve('note')).value).toBe('ours');
  const otherProjectServer = startServer({ cwd: createTempDirectory() });
  expect((await otherProjectServer.search('*')).results).toMatchObject([{ namespace: 'global', value: 'everyone' }]);
});

test('an entry survives removal of the installation, in a private file outside the project', async () => {
  const { cwd, startServer, home, storeFile } = createMemoryFixture();
  const installDirectory = createTempDirectory();
  for (const name of ['dist', 'package.json'])
    cpSync(path.join(projectRoot, name), path.join(installDirectory, name), { recursive: true });
  const server = connectMcpClient(
    spawn(process.execPath, [path.join(installDirectory, 'dist/cli.js'), 'mcp'], { cwd }),
  );
  await server.store('note', 'kept');
  await server.close();
  rmSync(installDirectory, { recursive: true });
  expect((await startServer().retrieve('note')).value).toBe('kept');
  expect(readdirSync(cwd)).toEqual([]);
  expect(storeFile.slice(0, home.length)).toBe(home);
  if (process.platform !== 'win32') expect(statSync(storeFile).mode & 0o777).toBe(0o600);
});

test('a deleted entry is not found, before or after a restart', async () => {
  const { startServer } = createMemoryFixture();
  const first = startServer();
  await first.store('note', 'connectivity');
  expect(await first.call('memory_delete', { key: 'note' })).toMatchObject({ deleted: true });
  expect(await first.call('memory_delete', { key: 'note' })).toMatchObject({ success: true, deleted: false });
  expect((await first.search('connectivity')).results).toEqual([]);
  await first.close();
  expect((await startServer().search('connectivity')).results).toEqual([]);
});

test('memory recover copies the entries of a moved project, and keeps newer values', async () => {
  const parent = createTempDirectory();
  writeFiles(parent, { 'before/a.js': '' });
  const { cwd, runMemoryCli, putValues, memory } = createMemoryFixture(path.join(parent, 'before'));
  putValues({ plan: 'old plan', port: '8080' });
  memory.close();
  const movedOptions = { cwd: path.join(parent, 'after') };
  renameSync(cwd, movedOptions.cwd);
  expect((await runMemoryCli(['list'], movedOptions)).stderr).toContain('roundhouse memory recover');
  await runMemoryCli(['add', 'plan', 'new plan'], movedOptions);
  expect((await runMemoryCli(['recover'], movedOptions)).stdout).toBe(`${cwd}\n`);
  expect((await runMemoryCli(['recover', cwd], movedOptions)).stdout).toBe(
    'Recovered 1 entry (1 skipped because the stored value is newer).\n',
  );
  expect((await runMemoryCli(['get', 'port'], movedOptions)).stdout).toBe('8080');
  expect((await runMemoryCli(['get', 'plan'], movedOptions)).stdout).toBe('new plan');
});

test('both stores sync every commit', () => {
  const { memory, putValues } = createMemoryFixture();
  for (const namespace of ['default', 'global']) putValues({ note: 'v' }, { namespace });
  const synchronousFull = { synchronous: 2 };
  expect(memory.getStores().map((store) => store.queryRow('PRAGMA synchronous'))).toEqual([
    synchronousFull,
    synchronousFull,
  ]);
});
