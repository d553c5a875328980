import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createJsonFile, createMemoryFixture } from '../memory/fixture.ts';
import { cliPath } from '../support/cli.ts';
import { testOnUnix } from '../support/platform.ts';

test('add, get, list, search, delete, history and undo operate on one entry', async () => {
  const { runMemoryCli, getValue } = createMemoryFixture();
  await runMemoryCli(['add', 'build', '-n', 'howto'], { input: 'Run make\n\x1b[2Jtwice\n' });
  expect((await runMemoryCli(['get', 'build', '-n', 'howto'])).stdout).toBe('Run make\n\x1b[2Jtwice\n');
  expect((await runMemoryCli([])).stdout).toBe('howto  1 entry\n');
  expect((await runMemoryCli(['search', 'how', 'to', 'make'])).stdout).toBe('howto  build  Run make [2Jtwice\n');
  expect(await runMemoryCli(['delete', 'build', '-n', 'howto'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--yes'),
  });
  await runMemoryCli(['delete', '--all', '-n', 'howto', '--yes']);
  expect(getValue('build', 'howto')).toBeUndefined();
  expect(JSON.parse((await runMemoryCli(['history', '--json'])).stdout)).toMatchObject([
    { action: 'delete', changedBy: 'user' },
  ]);
  await runMemoryCli(['undo', 'build', '-n', 'howto']);
  expect(getValue('build', 'howto')).toContain('Run make');
});

test.each([
  [['frobnicate'], 2, 'Unknown action'],
  [['add', 'k', 'two', 'words'], 2, 'quotes'],
  [['add', 'k', 'v', '--ttl', '1h'], 2, '--ttl takes a whole number'],
  [['import', 'a.json', '-n', 'x'], 2, 'does not apply'],
  [['list', '--claude-code'], 2, '--claude-code does not apply'],
  [['get', 'absent'], 1, 'There is no entry "absent"'],
  [['import', 'absent.json'], 1, 'There is no file'],
  [['export', 'absent/out.json'], 1, 'absent/out.json'],
  [['export', '-n', 'misspelt'], 1, 'The namespace "misspelt" has no entries'],
  [['embed'], 1, 'roundhouse pull search'],
])('memory %j exits with %i and one line on stderr', async (args, code, message) => {
  const result = await createMemoryFixture().runMemoryCli(args);
  expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(message) });
  expect(result.stderr.trim().split('\n')).toHaveLength(1);
});

test('an export imported into an empty store exports identically, and a second import changes nothing', async () => {
  const source = createMemoryFixture();
  source.putValues({ 'a/b "c"': 'line\r\nline\0 😀', empty: '', ['__proto__']: '{"a":1}' });
  source.putValues({ brief: 'soon gone' }, { namespace: 'ünï', ttl: 3600, author: 'reviewer' });
  source.putValues({ shared: 'everywhere' }, { namespace: 'global' });
  const file = createJsonFile('');
  await source.runMemoryCli(['export', file]);
  const target = createMemoryFixture();
  expect((await target.runMemoryCli(['import', file])).stdout).toContain(
    'Imported 5 entries (1 written to the global namespace',
  );
  expect((await target.runMemoryCli(['export'])).stdout).toBe(readFileSync(file, 'utf8'));
  expect(target.getValue('a/b "c"')).toBe('line\r\nline\0 😀');
  expect((await target.runMemoryCli(['import', file])).stdout).toBe('Imported 0 entries (5 unchanged).\n');
});

test('exporting a corrupt store exits with 1, and keeps the existing export file', async () => {
  const { runMemoryCli, putValues, memory, storeFile } = createMemoryFixture();
  putValues({ note: 'v' });
  memory.close();
  writeFileSync(storeFile, 'garbage');
  const existingExport = createJsonFile('earlier');
  expect((await runMemoryCli(['export', existingExport])).code).toBe(1);
  expect(readFileSync(existingExport, 'utf8')).toBe('earlier');
});

/** Runs `script`, in which "$@" is `roundhouse memory`, against a store with 2 MB under the key `large`. */
function runInShell(script) {
  const { cwd, putValues, memory } = createMemoryFixture();
  putValues({ large: 'word '.repeat(400_000) });
  memory.close();
  return spawnSync('sh', ['-c', script, 'sh', process.execPath, cliPath, 'memory'], { cwd, encoding: 'utf8' });
}

testOnUnix('an export beyond the file size limit exits with 1, and keeps the existing export file', () => {
  const existingExport = createJsonFile('earlier');
  const expectedFailure = { status: 1, stderr: expect.stringContaining('could not be written') };
  expect(runInShell(`ulimit -f 1000; "$@" export '${existingExport}'`)).toMatchObject(expectedFailure);
  expect(readFileSync(existingExport, 'utf8')).toBe('earlier');
  expect(readdirSync(path.dirname(existingExport))).toEqual(['memory.json']);
  expect(runInShell('ulimit -f 1000; "$@" export > out.json')).toMatchObject(expectedFailure);
});

testOnUnix('get prints no error when its reader closes the pipe early', () => {
  expect(runInShell('"$@" get large | head -c 4')).toMatchObject({ stdout: 'word', stderr: '' });
});
