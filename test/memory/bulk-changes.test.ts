import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { globSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { expect, onTestFinished, test, vi } from 'vitest';
import { deleteSelections, listOperations, selectNamespace, undoOperation } from '../../src/memory/bulk-changes.ts';
import { importMemoryFile } from '../../src/memory/import.ts';
import { checkMemoryStores } from '../../src/memory/service.ts';
import { cliPath, spawnCli } from '../support/cli.ts';
import { createJsonFile, createMemoryFixture, createRange } from './fixture.ts';

const API_KEY = `sk-ant-api03-${'Zq7xWv'.repeat(8)}`;

const createExportFile = (entries) =>
  createJsonFile(JSON.stringify({ format: 'roundhouse-memory', version: 1, entries }));
const createValues = (count) => Object.fromEntries(createRange(count).map((index) => [`k${index}`, `value ${index}`]));
const createEntries = (count) => Object.entries(createValues(count)).map(([key, value]) => ({ key, value }));

/** Returns the number of rows in `table`, without the recovery that opening the store through the service runs. */
function countRows(file, table) {
  const database = new DatabaseSync(file, { timeout: 10_000 });
  try {
    return database.prepare(`SELECT count(*) AS n FROM ${table}`).get().n;
  } finally {
    database.close();
  }
}

test('one undo restores a deleted namespace of 6,000 entries, and keeps a key that was stored since', async () => {
  const { putValues, runMemoryCli, getValue, searchKeys } = createMemoryFixture();
  putValues(createValues(6000), { namespace: 'big' });
  const exported = (await runMemoryCli(['export'])).stdout;
  await runMemoryCli(['delete', '--all', '-n', 'big', '--yes']);
  expect((await runMemoryCli(['undo', '-n', 'other'])).code).toBe(1);
  expect((await runMemoryCli(['undo'])).stdout).toBe('Undid the deletion from big (6,000 entries).\n');
  expect((await runMemoryCli(['export'])).stdout).toBe(exported);
  expect(await searchKeys('5999')).toEqual(['k5999']);

  await runMemoryCli(['delete', 'k1', 'k2', '-n', 'big', '--yes']);
  putValues({ k1: 'newer' }, { namespace: 'big' });
  const [{ id }] = JSON.parse((await runMemoryCli(['history', '--bulk', '--json'])).stdout);
  expect((await runMemoryCli(['undo', '--change', String(id)])).stdout).toContain('Kept 1 entry that changed since');
  expect([getValue('k1', 'big'), getValue('k2', 'big')]).toEqual(['newer', 'value 2']);
  expect((await runMemoryCli(['undo'])).code).toBe(1);
});

test('undoing two imports in reverse order restores both stores', () => {
  const { memory, putValues, getValue } = createMemoryFixture();
  putValues({ a: 'original' });
  const imports = ['first', 'second'].map((value) =>
    importMemoryFile(
      memory,
      createExportFile([
        { key: 'a', value },
        { key: 'b', value },
        { namespace: 'global', key: 'c', value },
      ]),
    ),
  );
  expect(listOperations(memory)).toMatchObject([{ entryCount: 3 }, { entryCount: 3 }]);
  const readValues = () => [getValue('a'), getValue('b'), getValue('c', 'global')];
  expect(undoOperation(memory, imports[1].operationId)).toBe(3);
  expect(readValues()).toEqual(['first', 'first', 'first']);
  undoOperation(memory, imports[0].operationId);
  expect(readValues()).toEqual(['original', undefined, undefined]);
  expect(() => undoOperation(memory, imports[0].operationId)).toThrow('already undone');
});

test('deleting a namespace keeps an entry that was stored after the selection', () => {
  const { memory, putValues } = createMemoryFixture();
  putValues({ a: '1', b: '2' });
  const selection = selectNamespace(memory, 'default');
  putValues({ b: 'rewritten', c: '3' });
  expect(deleteSelections(memory, [selection]).entryCount).toBe(1);
  expect(memory.listEntries('default', 10).map(({ key }) => key)).toEqual(['b', 'c']);
});

test('an old export keeps newer project and global entries, unless --overwrite is given', async () => {
  const { putValues, runMemoryCli, getValue } = createMemoryFixture();
  const namespaces = ['default', 'global'];
  for (const namespace of namespaces) putValues({ k: 'new' }, { namespace });
  const file = createExportFile(
    namespaces.map((namespace) => ({ namespace, key: 'k', value: 'old', storedAt: '2020-01-01T00:00:00Z' })),
  );
  expect(await runMemoryCli(['import', file])).toMatchObject({
    stdout: 'Imported 0 entries (2 skipped because the stored value is newer).\n',
    stderr: expect.stringContaining('--overwrite'),
  });
  expect(namespaces.map((namespace) => getValue('k', namespace))).toEqual(['new', 'new']);
  await runMemoryCli(['import', file, '--overwrite']);
  expect(namespaces.map((namespace) => getValue('k', namespace))).toEqual(['old', 'old']);
});

test('a write succeeds during an import, and SIGKILL then rolls the import back in both stores but keeps that write', async () => {
  const { cwd, home, memory, storeFile, putValues, getValue, searchKeys } = createMemoryFixture();
  putValues({ k0: 'mine' });
  putValues({ shared: 'mine' }, { namespace: 'global' });
  const file = createExportFile([{ namespace: 'global', key: 'shared', value: 'imported' }, ...createEntries(40_000)]);
  const child = spawnCli(['memory', 'import', file], { cwd, env: { ROUNDHOUSE_HOME: home } });
  onTestFinished(() => child.kill('SIGKILL'));
  await vi.waitUntil(() => countRows(storeFile, 'operations') > 0, { timeout: 60_000, interval: 5 });
  putValues({ k1: 'concurrent' });
  child.kill('SIGKILL');
  await once(child, 'exit');
  expect(countRows(storeFile, 'entries')).toBeGreaterThan(100);
  expect([getValue('k0'), getValue('k1'), getValue('shared', 'global')]).toEqual(['mine', 'concurrent', 'mine']);
  expect(checkMemoryStores(memory.project).entryCount).toBe(3);
  expect(await searchKeys('value')).toEqual([]);
});

test.each([
  ['before either commit', ['default', 'global'], undefined],
  ['between the two commits', ['default'], 'v'],
])('an import that died %s has one outcome in both stores', (_, uncommittedNamespaces, expectedValue) => {
  const { memory, getValue } = createMemoryFixture();
  importMemoryFile(
    memory,
    createExportFile(['default', 'global'].map((namespace) => ({ namespace, key: 'k', value: 'v' }))),
  );
  const stores = uncommittedNamespaces.flatMap((namespace) => memory.getStores(namespace));
  for (const store of stores) store.execute("UPDATE operations SET state = 'running'");
  expect([getValue('k'), getValue('k', 'global')]).toEqual([expectedValue, expectedValue]);
});

test('import and export of 60 MB run in a 32 MB heap', () => {
  const { cwd } = createMemoryFixture();
  const file = createExportFile(createRange(600).map((index) => ({ key: `k${index}`, value: '='.repeat(100_000) })));
  // A code cache is specific to V8's flags, so this process must not replace the shared one.
  const env = { ...process.env, NODE_COMPILE_CACHE: '' };
  const runWithSmallHeap = (...args) =>
    spawnSync(process.execPath, ['--max-old-space-size=32', cliPath, 'memory', ...args], { cwd, env, encoding: 'utf8' })
      .stdout;
  expect(runWithSmallHeap('import', file)).toBe('Imported 600 entries.\n');
  expect(runWithSmallHeap('export', file)).toContain('Exported 600 entries');
});

/** Returns the files under `directory` that contain `text`, in any case. */
function findFilesContaining(directory, text) {
  const files = globSync('**', { cwd: directory }).map((file) => path.join(directory, file));
  return files.filter((file) => statSync(file).isFile() && readFileSync(file, 'latin1').toLowerCase().includes(text));
}

test.each([
  ['purge of a current entry', ['purge', 'secret'], undefined, 'Purged 1 entry and 1 earlier version.\n'],
  [
    'purge --history after an overwrite',
    ['purge', '--history'],
    'overwrite',
    'Purged 0 entries and 2 earlier versions.\n',
  ],
  ['purge of a deleted entry', ['purge', 'secret'], 'delete', 'Purged 0 entries and 2 earlier versions.\n'],
])(
  '%s leaves no bytes of the value on disk, while a server has the store open',
  async (_, args, change, expectedOutput) => {
    const { home, startServer, runMemoryCli } = createMemoryFixture();
    const server = startServer();
    for (const index of createRange(20)) await server.store(`k${index}`, `value ${index}`);
    await server.store('secret', `zqxjkvwp is the passphrase ${'padding '.repeat(2000)} zqxjkvwp`);
    await server.store('secret', 'It is still zqxjkvwp');
    if (change === 'overwrite') await server.store('secret', 'removed');
    if (change === 'delete') await server.call('memory_delete', { key: 'secret' });
    expect(findFilesContaining(home, 'qxjkvwp')).not.toEqual([]);
    expect((await runMemoryCli(args)).code).toBe(2);
    expect((await runMemoryCli([...args, '--yes'])).stdout).toBe(expectedOutput);
    expect(findFilesContaining(home, 'qxjkvwp')).toEqual([]);
    expect((await server.retrieve('secret')).value).toBe(change === 'overwrite' ? 'removed' : null);
    expect((await server.search('value', { limit: 100 })).results).toHaveLength(20);
  },
);

test('memory_store rejects API keys but accepts text about them, and the command line stores one with a warning', async () => {
  const { startServer, runMemoryCli, memory } = createMemoryFixture();
  const server = startServer();
  const randomText = 'a1B2c3D4e5'.repeat(4);
  for (const value of [
    `The key is ${API_KEY}.`,
    `OPENAI_API_KEY=sk-proj-${randomText}`,
    `ghp_${randomText}`,
    `AIza${randomText}`,
    `AKIA${'A1'.repeat(8)}`,
    `MISTRAL_API_KEY="${randomText}"`,
    `Authorization: Bearer ${randomText}`,
    `-----BEGIN OPENSSH ${'PRIVATE'} KEY-----\n${randomText}${randomText}`,
  ]) {
    const result = await server.store('k', value);
    expect(result, value).toMatchObject({ success: false, code: 'contains_secret' });
    expect(result.message).not.toContain(randomText);
  }
  expect(await server.store(API_KEY, 'v')).toMatchObject({ code: 'contains_secret' });
  expect(memory.listNamespaces()).toEqual([]);
  for (const value of [
    'Keys look like sk-ant-..., and go in ANTHROPIC_API_KEY=$KEY',
    'Set npm_config_cache_v2_directory, and use postgres://user:pass@localhost',
    `Fixed in commit ${'9fceb02d'.repeat(5)}, see task-management-service-2024-migration`,
  ]) {
    expect(await server.store('k', value), value).toMatchObject({ success: true });
  }
  expect(await runMemoryCli(['add', 'k', API_KEY])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('API key'),
  });
});
