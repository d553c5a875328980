import { rmSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { recordSources, SourceChecker } from '../../src/memory/sources.ts';
import { testOnUnix } from '../support/platform.ts';
import { createTempDirectory, createTempRepository, runGitSync } from '../support/temporary-directory.ts';
import { createJsonFile, createMemoryFixture } from './fixture.ts';

const CODE = 'function a() {\n  return 1;\n}\nfunction b() {\n  return 1;\n}\nconst port = 80;\n';
const FUNCTION_A = 'function a() {\n  return 1;\n}\n';

const encodeUtf16 = (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le');

test.each([
  ['a.js:7', 'no edit', CODE, false, 'a.js:7'],
  ['a.js:7', 'an edit of the same length', CODE.replace('80', '81'), true, 'a.js:7'],
  ['a.js:7', 'lines inserted above', `// one\n// two\n${CODE}`, false, 'a.js:9'],
  [
    'a.js:7',
    'CRLF, a byte-order mark and no final newline',
    `\ufeff${CODE.trim().replaceAll('\n', '\r\n')}`,
    false,
    'a.js:7',
  ],
  ['a.js:1-3', 'a move to the end of the file', CODE.replace(FUNCTION_A, '') + FUNCTION_A, false, 'a.js:5-7'],
  ['a.js:1-3', 'a line inserted inside', CODE.replace('{\n', '{\n  log();\n'), true, 'a.js:1-3'],
  ['a.js:6-7', 'a swap of its lines', CODE.replace('}\nconst port = 80;', 'const port = 80;\n}'), true, 'a.js:6-7'],
  ['a.js:2', 'an edit, while an identical line remains', CODE.replace('return 1', 'return 2'), true, 'a.js:2'],
  ['a.js:5', 'an edit of an identical line', CODE.replace('return 1', 'return 2'), false, 'a.js:5'],
  ['a.js:5', 'removal of the function above', CODE.replace(FUNCTION_A, ''), false, 'a.js:2'],
  ['a.js:7', 'truncation', '', true, 'a.js:7'],
  ['a.js', 'CRLF', CODE.replaceAll('\n', '\r\n'), false, 'a.js'],
  ['a.js:7', 'CR line endings and a line inserted above', `// one\n${CODE}`.replaceAll('\n', '\r'), false, 'a.js:8'],
  ['a.js:1-3', 'UTF-16 and a line inserted above', encodeUtf16(`// one\n${CODE}`), false, 'a.js:2-4'],
  ['a.js:7', 'UTF-16 and an edit', encodeUtf16(CODE.replace('80', '81')), true, 'a.js:7'],
  ['a.js', 'an appended line', `${CODE}more();\n`, true, 'a.js'],
])('the source %s after %s gives the expected status', (citation, _, content, isStale, expectedSource) => {
  const { cwd, memory } = createMemoryFixture(createTempDirectory({ 'a.js': CODE }));
  const sources = recordSources(memory.project, cwd, 'default', [citation]);
  writeFileSync(path.join(cwd, 'a.js'), content);
  expect(new SourceChecker(memory.project).checkEntry({ sources })).toEqual({ isStale, sources: [expectedSource] });
});

test('listEntriesCiting finds an entry by an absolute or relative path, until it is stored without sources', () => {
  const { cwd, memory } = createMemoryFixture(createTempDirectory({ 'src/a.js': CODE }));
  const request = { namespace: 'default', key: 'port', value: '80', author: 'coder' };
  memory.storeEntry({ ...request, sources: recordSources(memory.project, cwd, 'default', ['src/a.js:7']) });
  for (const file of [path.join(memory.project.checkout, 'src/a.js'), 'src/a.js']) {
    expect(memory.listEntriesCiting(file, 5)).toMatchObject([{ key: 'port' }]);
  }
  memory.storeEntry(request);
  expect(memory.listEntriesCiting('src/a.js', 5)).toEqual([]);
});

test('retrieve, search, resources and the command line report stale once the cited file is deleted', async () => {
  const { cwd, startServer, runMemoryCli, memory } = createMemoryFixture(createTempRepository({ 'src/a.js': CODE }));
  const server = startServer({ cwd: path.join(cwd, 'src') });
  await server.store('port', 'The port is 80', { sources: ['a.js:7', 'src/a.js:1-3'], pinned: true });
  await server.store('plain', 'No port is cited');
  const expectedFields = { pinned: true, sources: ['src/a.js:7', 'src/a.js:1-3'] };
  expect(await server.retrieve('port')).toMatchObject({ ...expectedFields, stale: false });
  expect(await server.retrieve('plain')).not.toHaveProperty('stale');

  rmSync(path.join(cwd, 'src/a.js'));
  expect(await server.retrieve('port')).toMatchObject({ ...expectedFields, stale: true });
  expect((await server.search('*')).results.map(({ stale }) => stale)).toEqual([undefined, true]);
  const readResource = async (name) =>
    (await server.request('resources/read', { uri: `roundhouse://memory/${name}` })).contents[0];
  expect((await readResource('default/port'))._meta).toEqual({ stale: true });
  expect(JSON.parse((await readResource('default')).text).entries[1].stale).toBe(true);
  expect((await runMemoryCli(['list', '-n', 'default'])).stdout).toContain('[pinned] [stale] The port is 80');
  expect(await runMemoryCli(['get', 'port'])).toMatchObject({
    stdout: 'The port is 80',
    stderr: expect.stringContaining('stale'),
  });

  await server.store('port', 'The port is gone');
  expect(await server.retrieve('port')).not.toHaveProperty('stale');
  memory.undoChange({ namespace: 'default', key: 'port' }, 'user');
  expect(await server.retrieve('port')).toMatchObject({ ...expectedFields, stale: true });
});

test('each worktree checks its own copy, and another project checks a global entry against the citing project', async () => {
  const { cwd, startServer } = createMemoryFixture(createTempRepository({ 'a.js': CODE }));
  const worktree = path.join(createTempDirectory(), 'tree');
  runGitSync(cwd, 'worktree', 'add', '-q', worktree);
  const server = startServer();
  await server.store('port', '80', { namespace: 'global', sources: [path.join(worktree, 'a.js:7')] });
  writeFileSync(path.join(worktree, 'a.js'), '');
  const servers = [server, startServer({ cwd: worktree }), startServer({ cwd: createTempDirectory({ 'a.js': '' }) })];
  const responses = await Promise.all(servers.map((client) => client.retrieve('port', { namespace: 'global' })));
  expect(responses.map(({ stale }) => stale)).toEqual([false, true, false]);
});

test('an export keeps the pin and the hashes, so an entry is stale in a clone with other content', async () => {
  const source = createMemoryFixture(createTempDirectory({ 'a.js': CODE }));
  await source.runMemoryCli(['add', 'same', 'x', '--source', 'a.js:2', '--pin']);
  await source.runMemoryCli(['add', 'changed', 'y', '--source', 'a.js:2', '--source', 'a.js:7']);
  const file = createJsonFile((await source.runMemoryCli(['export'])).stdout);
  const target = createMemoryFixture(createTempDirectory({ 'a.js': CODE.replace('80', '81') }));
  await target.runMemoryCli(['import', file]);
  expect(JSON.parse((await target.runMemoryCli(['list', '-n', 'default', '--json'])).stdout)).toMatchObject([
    { key: 'changed', stale: true },
    { key: 'same', stale: false, pinned: true },
  ]);
  expect((await target.runMemoryCli(['import', file])).stdout).toContain('2 unchanged');
});

testOnUnix('an invalid source is rejected with its cause, and nothing is stored', async () => {
  const { cwd, startServer, memory } = createMemoryFixture(
    createTempDirectory({ 'a.js': CODE, '.env': 'A=1', 'src/b': '' }),
  );
  const outsideFile = path.join(createTempDirectory({ file: 'x' }), 'file');
  symlinkSync(outsideFile, path.join(cwd, 'link'));
  const server = startServer();
  for (const [sources, cause] of [
    [['absent.js'], 'no such file'],
    [['a.js:8'], 'ends at line 7'],
    [['a.js:0'], 'start at 1'],
    [['a.js:3-2'], 'must not exceed'],
    [['src'], 'not a regular file'],
    [['.env:1'], 'holds secrets'],
    [[outsideFile], 'outside the project'],
    [['link'], 'outside the project'],
    [Array(33).fill('a.js'), 'limit is 32'],
  ]) {
    const expectedFailure = { code: 'invalid_arguments', message: expect.stringContaining(cause) };
    expect(await server.store('k', 'v', { sources })).toMatchObject(expectedFailure);
  }
  expect(memory.listNamespaces()).toEqual([]);
});
