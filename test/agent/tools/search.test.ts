import { symlinkSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { toPosixPath } from '../../../src/util/path-resolution.ts';
import { isWine } from '../../support/platform.ts';
import { createTempDirectory, createTempRepository, writeFiles } from '../../support/temporary-directory.ts';
import { createToolFixture, getRejectionMessage } from './fixture.ts';

const OMISSION_NOTE = /\n\[Not searched: (.*)\]$/;
const stripOmissionNote = (result) => result.replace(OMISSION_NOTE, '');

function createProjectFixture({ needsSymlink = false } = {}) {
  const root = createTempRepository({
    '.gitignore': 'dist/\n*.gen.ts\n',
    'a.ts': 'needle\r\n',
    'src/b.ts': 'hay\nNeedle -x\n',
    'src/app/[id]/page.tsx': 'needle',
    '.github/ci.yml': 'needle',
    '.env.example': 'needle',
  });
  writeFiles(root, { 'dist/c.ts': 'needle', 'd.gen.ts': 'needle', '.env': 'needle', 'src/id_rsa': 'needle' });
  // Wine has no symlinks, and skips each test that creates one.
  if (needsSymlink || !isWine) symlinkSync(createTempDirectory({ 'outside.ts': 'needle' }), `${root}/link`);
  return createToolFixture({}, { root });
}

test.each([
  [
    { pattern: 'needle$' },
    '.env.example:1:needle\n.github/ci.yml:1:needle\na.ts:1:needle\nsrc/app/[id]/page.tsx:1:needle',
  ],
  [{ pattern: 'needle', glob: '*.ts', '-i': true }, 'a.ts:1:needle\nsrc/b.ts:2:Needle -x'],
  [
    { pattern: 'eedle', glob: 'src/**/*.{ts,tsx}', output_mode: 'files_with_matches' },
    'src/app/[id]/page.tsx\nsrc/b.ts',
  ],
  [{ pattern: '-x', path: 'src/b.ts', '-C': 1 }, 'src/b.ts:1-hay\nsrc/b.ts:2:Needle -x'],
  [{ pattern: 'needle', path: 'dist' }, 'dist/c.ts:1:needle'],
  [{ pattern: 'e', path: 'src', glob: '!*.tsx', output_mode: 'count' }, 'src/b.ts:1'],
  [{ pattern: 'eedle', glob: '*.yml, src/*.ts', output_mode: 'count' }, '.github/ci.yml:1\nsrc/b.ts:1'],
  [{ pattern: 'eedle', path: 'src', glob: '!app/' }, 'src/b.ts:2:Needle -x'],
  [{ pattern: 'hay\\nNeedle' }, 'src/b.ts:1:hay\nsrc/b.ts:2:Needle -x'],
  [{ pattern: 'Needle(?= -x)' }, 'src/b.ts:2:Needle -x'],
  [{ pattern: 'needle', glob: '.env' }, expect.stringMatching(/^No matches/)],
])('Grep %j returns %j without approval', async (input, expected) => {
  const fixture = createProjectFixture();
  expect(stripOmissionNote(await fixture.callTool('Grep', input))).toEqual(expected);
  expect(fixture.approvalRequests).toEqual([]);
});

test.each([
  ['**/*.ts', 'a.ts\nsrc/b.ts'],
  ['*.ts', 'a.ts\nsrc/b.ts'],
  ['./src/*.ts', 'src/b.ts'],
  ['./*.ts', 'a.ts'],
  ['dist/**', 'dist/c.ts'],
  ['src/app/[id]/*', 'src/app/[id]/page.tsx'],
  ['{src,lib}/*.ts', 'src/b.ts'],
  ['missing/*', expect.stringMatching(/^No files/)],
])('Glob %s returns %j', async (pattern, expected) => {
  expect(stripOmissionNote(await createProjectFixture().callTool('Glob', { pattern }))).toEqual(expected);
});

test.each([
  [
    'Grep',
    { pattern: 'needle' },
    'dist/, d.gen.ts (ignored); link/ (symlink); .env, src/id_rsa (secret); src/a.bin (binary)',
  ],
  ['Grep', { pattern: 'absent', path: 'src' }, 'src/a.bin (binary); src/id_rsa (secret)'],
  ['Grep', { pattern: 'needle', glob: '*.yml' }, 'dist/ (ignored); link/ (symlink)'],
  ['Glob', { pattern: '**' }, 'dist/, d.gen.ts (ignored); link/ (symlink)'],
  ['Glob', { pattern: 'src/**' }, undefined],
])('%s %j says that it left out %s', async (tool, input, expectedNote) => {
  const fixture = createProjectFixture({ needsSymlink: expectedNote?.includes('symlink') });
  writeFiles(fixture.root, { 'src/a.bin': 'needle\0' });
  expect(OMISSION_NOTE.exec(await fixture.callTool(tool, input))?.[1]).toBe(expectedNote);
});

test('Grep and Glob name a nested symlink to a directory, and none in an ignored directory', async () => {
  const fixture = createProjectFixture();
  for (const name of ['src/app/shared', 'dist/shared']) symlinkSync(createTempDirectory(), `${fixture.root}/${name}`);
  for (const [tool, pattern] of [
    ['Grep', 'needle'],
    ['Glob', '*.ts'],
  ]) {
    expect(await fixture.callTool(tool, { pattern })).toContain('link/, src/app/shared/ (symlink)');
  }
});

test('in a tree of 2,100 files, a search states the kinds of file that it does not name', async () => {
  const files = Object.fromEntries(Array.from({ length: 2100 }, (_, index) => [`a/${index}.ts`, '']));
  const fixture = createToolFixture({ ...files, '.env': 'needle' });
  expect(await fixture.callTool('Grep', { pattern: 'needle' })).toContain(
    '.env (secret); any deeper symlinks and secret files]',
  );
  expect(await fixture.callTool('Glob', { pattern: '7.ts' })).toBe('a/7.ts\n[Not searched: ignored files, symlinks]');
});

test('Glob and Grep find paths that contain brackets or a line feed', async () => {
  const names = [
    'app/(shop)/[...id]/page.tsx',
    process.platform === 'win32' ? 'app/two lines.md' : 'app/two\nlines.md',
  ];
  const fixture = createToolFixture(Object.fromEntries(names.map((name) => [name, 'needle'])));
  for (const pattern of ['app/(shop)/**/*.tsx', '**/(shop)/**', '**/[...id]/*', '**/*.(tsx|jsx)', '*.@(tsx)']) {
    expect(await fixture.callTool('Glob', { pattern }), pattern).toBe(names[0]);
  }
  expect(await fixture.callTool('Grep', { pattern: 'needle' })).toBe(
    names.map((name) => `${name}:1:needle`).join('\n'),
  );
});

test('Grep reports the byte offset of a match beyond the truncated part of a line', async () => {
  const fixture = createToolFixture({ 'min.js': `${'x'.repeat(50_000)}needle` });
  expect(await fixture.callTool('Grep', { pattern: 'needle' })).toMatch(/^min\.js:1:x{300} .*match at byte 50001\]$/);
});

test('Grep finds exactly the lines that contain any escaped literal', async () => {
  const word = fc.string({ unit: fc.constantFrom(...'an-$\\"\' *(:1é[{'), minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(fc.array(word, { minLength: 1 }), async (lines) => {
    const pattern = lines[0].replaceAll(/[$\\*([{]/g, '\\$&');
    const rows = lines.flatMap((line, index) => (line.includes(lines[0]) ? `f:${index + 1}:${line}` : []));
    expect(await createToolFixture({ f: lines.join('\n') }).callTool('Grep', { pattern })).toBe(rows.join('\n'));
  });
  await fc.assert(property, { seed: 5, numRuns: 60 });
});

test('Grep reports an invalid pattern and rejects a missing path, instead of only returning no matches', async () => {
  const fixture = createProjectFixture();
  expect(await fixture.callTool('Grep', { pattern: 'f(' })).toMatch(/^No matches.*not a valid regex.*literally/s);
  expect(await getRejectionMessage(fixture.callTool('Grep', { pattern: 'a', path: 'nowhere' }))).toMatch(
    /does not exist/,
  );
});

test('searching a secret file or a path outside the workspace requires approval', async () => {
  const fixture = createProjectFixture({ needsSymlink: true });
  await getRejectionMessage(fixture.callTool('Grep', { pattern: 'needle', path: '.env' }));
  await getRejectionMessage(fixture.callTool('Grep', { pattern: 'needle', path: 'link' }));
  await getRejectionMessage(fixture.callTool('Glob', { pattern: '../*' }));
  await getRejectionMessage(fixture.callTool('Glob', { pattern: `${createTempDirectory()}/*` }));
  expect(fixture.approvalRequests).toHaveLength(4);
});

test('Grep skips a data directory inside the workspace', async () => {
  const root = createTempDirectory({ 'data/settings.json': 'needle', 'src/data/a': 'needle' });
  vi.stubEnv('ROUNDHOUSE_HOME', `${root}/data`);
  expect(await createToolFixture({}, { root }).callTool('Grep', { pattern: 'needle' })).toBe(
    'src/data/a:1:needle\n[Not searched: data/ (ignored)]',
  );
  vi.unstubAllEnvs();
});

test('300 matching files give truncated Grep and Glob results with a note', async () => {
  const largeFiles = Object.fromEntries(
    Array.from({ length: 300 }, (_, index) => [`a/${index}`, `${'x'.repeat(5000)}\n`]),
  );
  const fixture = createToolFixture({ ...largeFiles, 'z.md': '' });
  const result = await fixture.callTool('Grep', { pattern: 'x' });
  expect(result.length).toBeLessThan(23_000);
  expect(result).toMatch(/\[Truncated/);
  expect(await fixture.callTool('Glob', { pattern: '**' })).toMatch(/z\.md\n\[Truncated: 200 of 301/);
});

test('a truncated Glob result lists the same files for any directory order', async () => {
  const listFileNames = (directory) => Array.from({ length: 450 }, (_, index) => `${directory}/${index}.ts`);
  const fixture = createToolFixture(
    Object.fromEntries([...listFileNames('a/deep'), ...listFileNames('b')].map((name) => [name, ''])),
  );
  const rows = (await fixture.callTool('Glob', { pattern: '**/*.ts' })).split('\n');
  expect(rows).toEqual([...listFileNames('b').sort().slice(0, 200), expect.stringContaining('200 of 900')]);
});

test('Grep searches every root', async () => {
  const roots = [createTempDirectory({ a: 'needle' }), createTempDirectory({ b: 'needle' })];
  const fixture = createToolFixture({}, { root: roots[0], roots });
  expect(await fixture.callTool('Grep', { pattern: 'needle' })).toBe(`${toPosixPath(roots[1])}/b:1:needle\na:1:needle`);
});
