import { execFileSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { testOnUnix } from '../../support/platform.ts';
import { createToolFixture, getRejectionMessage } from './fixture.ts';

const NUMBERED_LINES = Array.from({ length: 5000 }, (_, index) => `line ${index + 1}\n`).join('');

test('Read numbers lines, applies offset and limit, and gives the next offset after truncating', async () => {
  const fixture = createToolFixture({ f: NUMBERED_LINES, empty: '', windows: '\uFEFFa\r\nb\r\n' });
  expect(await fixture.callRead('f')).toMatch(/2000\tline 2000\n\[Truncated: .*5000 lines.*offset=2001\]$/);
  expect(await fixture.callRead('f', { offset: '4999', limit: null })).toBe('4999\tline 4999\n5000\tline 5000');
  expect(await fixture.callRead('f', { offset: -1 })).toBe('5000\tline 5000');
  expect(await getRejectionMessage(fixture.callRead('f', { offset: 5001 }))).toMatch(/last line is 5000/);
  expect(await fixture.callRead('empty')).toBe('(empty file)');
  expect(await fixture.callRead('windows')).toBe('1\ta\n2\tb');
});

test('a 5 MB line is truncated and can be continued with column', async () => {
  const fixture = createToolFixture({ f: `${'a'.repeat(2000)}NEXT${'😀'.repeat(1_250_000)}` });
  const first = await fixture.callRead('f');
  expect(first.length).toBeLessThan(2200);
  expect(first).toMatch(/line truncated.*offset=1, column=2001/);
  const second = await fixture.callRead('f', { offset: 1, column: 2001 });
  expect(second).toMatch(/^1\tNEXT😀.*column=22001\]$/);
  const fromInsideSurrogatePair = await fixture.callRead('f', { column: 2006 });
  expect(fromInsideSurrogatePair).toBe(fromInsideSurrogatePair.toWellFormed());
});

test('a line of "a" and 200,000 emoji is truncated and continued without splitting or losing a character', async () => {
  const line = `a${'🙂'.repeat(200_000)}`;
  const fixture = createToolFixture({ f: line });
  const parseRow = (row) => /^1\t(.*)… \[.*column=(\d+)\]$/.exec(row).slice(1);
  const [first, column] = parseRow(await fixture.callRead('f'));
  const [second] = parseRow(await fixture.callRead('f', { column: Number(column) }));
  expect(first).toBe(`a${'🙂'.repeat(999)}`);
  expect(second).toBe('🙂'.repeat(10_000));
});

test('Read of a directory lists its entries, 300 at a time', async () => {
  const manyFiles = Object.fromEntries(Array.from({ length: 301 }, (_, index) => [`many/${1000 + index}`, '']));
  const fixture = createToolFixture({ 'dir/a': '', 'dir/sub/b': '', ...manyFiles });
  expect(await fixture.callRead('dir')).toBe('a\nsub/\n[dir is a directory, so these are its entries]');
  expect(await fixture.callRead('many')).toMatch(/1299\n.*has 301: continue with offset=301\]$/);
  expect(await fixture.callRead('many', { offset: 301 })).toMatch(/^1300\n/);
});

test('3,000 lines of 1,500 characters return fewer than 43,000 characters', async () => {
  const fixture = createToolFixture({ f: `${'a'.repeat(1500)}\n`.repeat(3000) });
  expect((await fixture.callRead('f')).length).toBeLessThan(43_000);
});

test('a repeated Read of an unchanged file returns one line until clearExcerpts or a change', async () => {
  const fixture = createToolFixture({ f: 'a\nb\n' });
  const fullText = await fixture.callRead('f');
  expect(await fixture.callRead('./f')).toMatch(/^Unchanged.*$/);
  expect(await fixture.callRead('f', { offset: 2 })).toBe('2\tb');
  fixture.executor.readTracker.clearExcerpts();
  expect(await fixture.callRead('f')).toBe(fullText);
  writeFileSync(fixture.resolvePath('f'), 'x\ny\n');
  expect(await fixture.callRead('f')).toBe('1\tx\n2\ty');
});

testOnUnix('a pipe, symlink loop, binary file or invalid image is rejected without blocking', async () => {
  const fixture = createToolFixture({ bin: Buffer.from([1, 0, 2]), 'fake.png': 'text' });
  execFileSync('mkfifo', [fixture.resolvePath('pipe')]);
  symlinkSync('loop', fixture.resolvePath('loop'));
  expect(await getRejectionMessage(fixture.callRead('pipe'))).toMatch(/pipe/);
  expect(await getRejectionMessage(fixture.callWrite('pipe', 'x'))).toMatch(/pipe/);
  expect(await getRejectionMessage(fixture.callTool('Grep', { pattern: 'a', path: 'pipe' }))).toMatch(/neither/);
  expect(await fixture.callTool('Grep', { pattern: 'nothing' })).toMatch(/No matches/);
  expect(await getRejectionMessage(fixture.callRead('loop'))).toMatch(/symlink loop/);
  expect(await getRejectionMessage(fixture.callRead('bin'))).toMatch(/binary/);
  expect(await getRejectionMessage(fixture.callRead('fake.png'))).toMatch(/not a valid/);
});

test('a GIF named a.png is returned as image/gif', async () => {
  const gif = Buffer.from('GIF89a\x01\0\x01\0\0\0\0;', 'latin1');
  expect(await createToolFixture({ 'a.png': gif }).callRead('a.png')).toEqual([
    { type: 'image', source: { type: 'base64', media_type: 'image/gif', data: gif.toString('base64') } },
  ]);
});

test.each(['MultiEdit', 'apply_patch'])(
  'the declarations of the workspace tools without %s total fewer than 3,000 bytes',
  (omittedName) => {
    const declarations = createToolFixture()
      .executor.workspaceTools.filter(({ name }) => name !== omittedName)
      .map(({ name, description, inputSchema }) => ({
        name,
        description,
        inputSchema,
      }));
    expect(JSON.stringify(declarations).length).toBeLessThan(3000);
  },
);
