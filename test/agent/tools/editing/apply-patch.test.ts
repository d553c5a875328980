import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { applyHunks } from '../../../../src/agent/tools/editing/patch-hunks.ts';
import { parsePatch } from '../../../../src/agent/tools/editing/patch-parser.ts';
import { toPosixPath } from '../../../../src/util/path-resolution.ts';
import { createToolFixture, getRejectionMessage } from '../fixture.ts';

const FILES = { a: 'one\ntwo\n', b: 'b\n', 'sub/c': 'c\n' };
const createPatch = (...lines) => ['*** Begin Patch', ...lines, '*** End Patch'].join('\n');
const UPDATE_A = ['*** Update File: a', '@@', ' one', '-two', '+2'];
const applyPatch = (fixture, ...lines) => fixture.callTool('apply_patch', { input: createPatch(...lines) });
const listFiles = ({ root }) => readdirSync(root, { recursive: true }).map(toPosixPath).sort();

test('one patch adds, updates, moves and deletes files, and keeps mode, encoding and line endings', async () => {
  const fixture = createToolFixture({ ...FILES, 'run.sh': Buffer.from('\uFEFFx\r\ny', 'utf16le') });
  chmodSync(fixture.resolvePath('run.sh'), 0o775);
  const move = ['*** Update File: run.sh', '*** Move to: bin/run.sh', '@@', ' y', '+z'];
  const result = await applyPatch(fixture, '*** Add File: new', '+n', '', ...UPDATE_A, '*** Delete File: b', ...move);
  expect(result).toMatch(
    /^Created new\. Edited a\. Deleted b\. Moved run\.sh to bin\/run\.sh\.\na now reads:\n1\tone\n2\t2\n/,
  );
  expect(listFiles(fixture)).toEqual(['a', 'bin', 'bin/run.sh', 'new', 'sub', 'sub/c']);
  expect([fixture.readFile('new'), fixture.readFile('a')]).toEqual(['n\n', 'one\n2\n']);
  expect(readFileSync(fixture.resolvePath('bin/run.sh'))).toEqual(Buffer.from('\uFEFFx\r\ny\r\nz', 'utf16le'));
  if (process.platform !== 'win32') expect(statSync(fixture.resolvePath('bin/run.sh')).mode & 0o777).toBe(0o775);
});

test.each([
  ['a hunk that does not match', ['*** Update File: b', '-x', '+y'], /Hunk 1 of b was not found/],
  ['a missing file', ['*** Delete File: missing'], /missing does not exist/],
  ['an added file that exists and was not read', ['*** Add File: b', '+x'], /Read it first/],
  ['a move onto an existing file', ['*** Update File: b', '*** Move to: sub/c'], /sub\/c, which exists/],
  ['the deletion of a symlink', ['*** Delete File: link'], /link is a symlink/],
  ['a line without a marker', ['*** Update File: b', 'b', '+c'], /"b" does not start with/],
  ['a denied file', ['*** Add File: .vscode/tasks.json', '+{}'], /Refused/],
  ['a write that fails', ['*** Add File: d/e', '+x', '*** Add File: d/e/f', '+y'], /EEXIST|ENOTDIR/],
])('a patch with %s changes no file', async (_, lines, message) => {
  const fixture = createToolFixture(FILES);
  symlinkSync('b', fixture.resolvePath('link'));
  expect(await getRejectionMessage(applyPatch(fixture, ...UPDATE_A, ...lines))).toMatch(message);
  expect(listFiles(fixture)).toEqual(['a', 'b', 'link', 'sub', 'sub/c']);
  expect([fixture.readFile('a'), fixture.readFile('b')]).toEqual([FILES.a, FILES.b]);
});

test('a patch is rejected if a file has changed since it was read, and in plan mode', async () => {
  const fixture = createToolFixture(FILES);
  await fixture.callRead('b');
  writeFileSync(fixture.resolvePath('b'), 'typed');
  expect(await getRejectionMessage(applyPatch(fixture, '*** Delete File: b'))).toMatch(/changed since/);
  fixture.mode = 'plan';
  expect(await getRejectionMessage(applyPatch(fixture, ...UPDATE_A))).toMatch(/plan/);
});

const UPDATE_C = createPatch('*** Update File: c', '-c', "+$HOME's `c`");
test.each([
  [{ command: `cd sub && apply_patch <<'EOF'\n${UPDATE_C}\nEOF\n` }],
  [{ command: `cat <<PATCH | apply_patch\n${UPDATE_C}\nPATCH`, workdir: 'sub' }],
  [{ command: ['apply_patch', UPDATE_C], workdir: 'sub' }],
  [{ command: ['bash', '-lc', `apply_patch <<"EOF"\n${UPDATE_C}\nEOF`], cwd: 'sub' }],
])('Bash %j is applied as an edit', async (input) => {
  const fixture = createToolFixture(FILES, { mode: 'ask', decision: 'once' });
  expect(await fixture.callTool('Bash', input)).toContain('Bash → apply_patch');
  expect(fixture.approvalRequests.map(({ title }) => title)).toEqual(['Change sub/c?']);
  expect(fixture.readFile('sub/c')).toBe("$HOME's `c`\n");
});

test('Bash rejects apply_patch followed by another command, and runs a command that only quotes a patch', async () => {
  const fixture = createToolFixture(FILES, { decision: 'once' });
  const patchCommand = `apply_patch <<'EOF'\n${createPatch(...UPDATE_A)}\nEOF`;
  expect(await getRejectionMessage(fixture.callBash(`${patchCommand}\nrm b`))).toMatch(/the only command/);
  expect(await fixture.callBash(`cat <<'TEXT'\n${patchCommand}\nTEXT`)).toBe(patchCommand);
  expect([fixture.readFile('a'), fixture.readFile('b')]).toEqual([FILES.a, FILES.b]);
});

const updateText = (text, ...lines) =>
  applyHunks(text, parsePatch(createPatch('*** Update File: f', ...lines))[0].hunks, 'f');
const CLASSES = 'class A:\n  def f():\n    go()\nclass B:\n  def f():\n    go()\n';

test.each([
  [
    'nested anchors',
    ['@@ class B', '@@ def f():', '-    go()', '+    stop()'],
    CLASSES.replace(/go\(\)\n$/, 'stop()\n'),
  ],
  ['an end-of-file marker', ['-    go()', '+    stop()', '*** End of File'], CLASSES.replace(/go\(\)\n$/, 'stop()\n')],
  ['unindented lines', ['@@ class A:', '-go()', '+stop()'], CLASSES.replace('go', 'stop')],
  ['only added lines', ['@@ class B:', '+  x = 1'], CLASSES.replace('B:\n', 'B:\n  x = 1\n')],
  [
    'hunks out of order',
    ['@@ -4,1 +4,1 @@', '-class B:', '+class D:', '', '@@', '-class A:', '+class C:'],
    CLASSES.replace('A', 'C').replace('B', 'D'),
  ],
])('an update with %s changes the intended lines', (_, lines, expected) => {
  expect(updateText(CLASSES, ...lines)).toBe(expected);
});

test.each([['@@'], ['@@ def f():']])('a hunk after "%s" that fits two locations is rejected', (header) => {
  expect(() => updateText(CLASSES, header, '-    go()', '+    stop()')).toThrow(/matches 2 times \(lines 3, 6\)/);
});

test('an insertion that has only a line number is rejected, unless that is the last line', () => {
  expect(() => updateText('a\nb\n', '@@ -1,0 +2 @@', '+x')).toThrow(/Add context lines/);
  expect(updateText('a\nb\n', '@@ -2,0 +3 @@', '+x')).toBe('a\nb\nx\n');
});

test('a random patch gives the intended text, and each of its truncations is rejected', () => {
  const text = fc.constantFrom('', ' ', '+x', '-x', '@@', '*** End Patch', '*** Add File: x', '\t🙂', '$&');
  const row = fc.record({ text, action: fc.constantFrom('keep', 'keep', 'remove', 'insert') });
  const property = fc.property(
    fc.array(row, { minLength: 1, maxLength: 20 }).filter((rows) => rows.some(({ action }) => action !== 'keep')),
    fc.constantFrom('\n', '\r\n'),
    fc.nat(),
    (rows, ending, truncationSeed) => {
      const formatFile = (omittedAction) =>
        rows
          .map((entry, index) => `row ${index}${ending}${entry.action === omittedAction ? '' : entry.text + ending}`)
          .join('');
      const hunkLines = rows.flatMap((entry, index) =>
        entry.action === 'keep' ? [] : ['@@', ` row ${index}`, (entry.action === 'remove' ? '-' : '+') + entry.text],
      );
      expect(updateText(formatFile('insert'), ...hunkLines)).toBe(formatFile('remove'));
      const patch = createPatch('*** Update File: f', ...hunkLines);
      expect(() => parsePatch(patch.slice(0, truncationSeed % patch.length))).toThrow(/nothing was changed/);
    },
  );
  fc.assert(property, { seed: 14, numRuns: 500 });
});
