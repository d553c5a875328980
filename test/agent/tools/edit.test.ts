import { chmodSync, linkSync, readFileSync, readlinkSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createToolFixture, getRejectionMessage } from './fixture.ts';

describe('Edit preserves the bytes outside the match', () => {
  test.each([
    ['CRLF line endings', 'a\r\nb\r\nc\r\n', 'a\nb', 'a\nx\ny', 'a\r\nx\r\ny\r\nc\r\n'],
    ['CRLF given for an LF file', 'a\nb\n', 'a\r\nb', 'x\r\ny', 'x\ny\n'],
    ['a line added at the end of a CRLF file', 'a\r\nb', 'b', 'b\nc', 'a\r\nb\r\nc'],
    ['a match that starts at a line break', 'a\r\nb\r\n', '\nb', '', 'a\r\n'],
    ['mixed line endings', 'a\r\nb\nc\r\nd\n', 'a\nb\nc\n', 'a\nB\nc\n', 'a\r\nB\nc\r\nd\n'],
    ['mixed line endings, two lines changed', 'a\r\nb\nc', 'a\nb\n', 'A\nB\n', 'A\r\nB\nc'],
    ['CR line endings', 'a\rb\r', 'a\nb', 'x\ny', 'x\ry\r'],
    ['a byte-order mark', '\uFEFFa\n', 'a', 'b', '\uFEFFb\n'],
    ['no final newline', 'a\nb', 'a', 'x', 'x\nb'],
    ['trailing spaces and tabs', '\ta  \n\tb\t\n\n\n', 'a', 'x', '\tx  \n\tb\t\n\n\n'],
    ['replacement patterns', 'a b', 'a', "$' $& $$ $1 &amp; \\n", "$' $& $$ $1 &amp; \\n b"],
  ])('with %s', async (_, before, oldString, replacement, after) => {
    const fixture = createToolFixture({ f: before });
    await fixture.callEdit('f', oldString, replacement);
    expect(fixture.readFile('f')).toBe(after);
  });

  test('with random lines, line endings and encodings', async () => {
    const fixture = createToolFixture();
    const line = fc.tuple(fc.string({ unit: fc.constantFrom(...'ab \t$&é\\') }), fc.constantFrom('\n', '\r\n'));
    const fileFormat = fc.constantFrom(['', 'utf8'], ['\uFEFF', 'utf8'], ['\uFEFF', 'utf16le'], ['', 'latin1']);
    const word = fc.string({ unit: fc.constantFrom(..."xy$&'`\\") });
    const property = fc.asyncProperty(
      fc.array(line),
      fc.array(line),
      fileFormat,
      word,
      async (above, below, [bom, encoding], text) => {
        const encodeFile = (middle) =>
          Buffer.from(bom + above.flat().join('') + middle + below.flat().join(''), encoding);
        writeFileSync(fixture.resolvePath('f'), encodeFile('TARGET'));
        const joinLines = (lines) => lines.map(([content]) => `${content}\n`).join('');
        const [head, tail] = [joinLines(above.slice(-3)), joinLines(below.slice(0, 3))];
        await fixture.callEdit('f', `${head}TARGET${tail}`, head + text + tail);
        expect(readFileSync(fixture.resolvePath('f'))).toEqual(encodeFile(text));
      },
    );
    await fc.assert(property, { seed: 5, numRuns: 300 });
  });

  test('in a Latin-1 file, where a character that cannot be encoded is rejected', async () => {
    const fixture = createToolFixture({ f: Buffer.from('caf\xe9 \x93q\x94\nx = 1\n', 'latin1') });
    await fixture.callEdit('f', 'x = 1', 'x = 2');
    expect(await getRejectionMessage(fixture.callEdit('f', 'x = 2', 'x = "日"'))).toMatch(/not UTF-8/);
    expect(fixture.readFile('f', 'latin1')).toBe('caf\xe9 \x93q\x94\nx = 2\n');
  });

  test('and the file mode, symlinks and hard links', async () => {
    const fixture = createToolFixture({ 'run.sh': 'one' });
    chmodSync(fixture.resolvePath('run.sh'), 0o750);
    symlinkSync('run.sh', fixture.resolvePath('soft'));
    linkSync(fixture.resolvePath('run.sh'), fixture.resolvePath('hard'));
    await fixture.callEdit('soft', 'one', 'two');
    expect(readlinkSync(fixture.resolvePath('soft'))).toBe('run.sh');
    expect(fixture.readFile('hard')).toBe('two');
    expect(statSync(fixture.resolvePath('run.sh')).mode & 0o777).toBe(0o750);
  });

  test('and Write preserves the line endings and byte-order mark of the file that it replaces', async () => {
    const fixture = createToolFixture({ f: '\uFEFFa\r\n' });
    await fixture.callRead('f');
    await fixture.callWrite('f', 'x\ny\n');
    expect(fixture.readFile('f')).toBe('\uFEFFx\r\ny\r\n');
  });
});

describe('Edit and Write input', () => {
  const python = 'def f():\n    if a:\n        go(1,  2)\n    done()\n';
  test.each([
    ['different whitespace', 'if a:\n  go(1, 2)', 'x', /nearest text:\n2\t {4}if a:\n3\t {8}go\(1, {2}2\)/],
    ['line numbers and a typo in old_string', '4\t    dome()', 'x', /without line numbers.*\n4\t {4}done\(\)/],
    ['several matches', '()', 'x', /2 times \(lines 1, 4\).*replace_all/],
    ['overlapping matches', '       ', 'x', /2 times/],
    ['a lone surrogate', 'done', '\ud83d', /surrogate/],
    ['equal old_string and new_string', 'done', 'done', /the same/],
    ['an empty old_string', '', 'x', /empty/],
  ])('with %s, Edit returns a hint and changes nothing', async (_, oldString, replacement, message) => {
    const fixture = createToolFixture({ f: python });
    expect(await getRejectionMessage(fixture.callEdit('f', oldString, replacement))).toMatch(message);
    expect(fixture.readFile('f')).toBe(python);
    expect(fixture.checkpointCount).toBe(0);
  });

  test.each([
    ['a tab', 'a =\t1\nb\n', 'a = 1\nb', '"a =\\t1"'],
    ['a no-break space', 'a\u00a0b\n', 'a b', '"a\\u{a0}b"'],
    ['a combining accent', 'cafe\u0301\n', 'café', '"cafe\\u{301}"'],
  ])('with a mismatch caused by %s, the error shows the line with escapes', async (_, text, oldString, escapedLine) => {
    expect(await getRejectionMessage(createToolFixture({ f: text }).callEdit('f', oldString, 'x'))).toContain(
      `Line 1 is exactly ${escapedLine}`,
    );
  });

  test('a missing, binary or read-only file, a directory and a missing parameter are each rejected with the cause', async () => {
    const fixture = createToolFixture({ 'a.ts': 'a', bin: Buffer.from([1, 0, 97]), 'dir/x': '', locked: 'a' });
    chmodSync(fixture.resolvePath('locked'), 0o444);
    expect(await getRejectionMessage(fixture.callEdit('a.js', 'a', 'b'))).toMatch(/does not exist.*a\.ts/);
    expect(await getRejectionMessage(fixture.callEdit('bin', 'a', 'b'))).toMatch(/binary/);
    expect(await getRejectionMessage(fixture.callEdit('locked', 'a', 'b'))).toMatch(/read-only/);
    expect(await getRejectionMessage(fixture.callWrite('dir', 'a'))).toMatch(/is a directory/);
    expect(await getRejectionMessage(fixture.callWrite('a.ts/b', 'a'))).toMatch(/is a file/);
    expect(await getRejectionMessage(fixture.callTool('Write', { file_path: 'b' }))).toMatch(/content/);
  });

  test('replace_all given as the string "true" replaces every match', async () => {
    const fixture = createToolFixture({ f: 'a a\r\na' });
    expect(await fixture.callEdit('f', 'a', 'aa', 'true')).toMatch(/3 locations/);
    expect(fixture.readFile('f')).toBe('aa aa\r\naa');
  });
});

describe('concurrent changes by the user', () => {
  test('writing a file that was not read, or that changed after the read, is rejected', async () => {
    const fixture = createToolFixture({ f: 'one' });
    expect(await getRejectionMessage(fixture.callWrite('f', 'x'))).toMatch(/Read it first/);
    await fixture.callRead('f');
    writeFileSync(fixture.resolvePath('f'), 'one two');
    expect(await getRejectionMessage(fixture.callWrite('f', 'x'))).toMatch(/changed since/);
    expect(await getRejectionMessage(fixture.callEdit('f', 'one', 'x'))).toMatch(/changed since/);
    await fixture.callRead('f');
    await fixture.callEdit('f', 'one', '1');
    await fixture.callEdit('f', 'two', '2');
    expect(fixture.readFile('f')).toBe('1 2');
  });

  test('an edit is rejected if the file changes while its approval is pending', async () => {
    const fixture = createToolFixture({ f: 'one\n' }, { mode: 'ask' });
    fixture.decision = () => writeFileSync(fixture.resolvePath('f'), 'typed') ?? 'once';
    expect(await getRejectionMessage(fixture.callEdit('f', 'one', 'two'))).toMatch(/changed since/);
    expect(fixture.approvalRequests[0].detail).toContain('-one\n+two');
    expect(fixture.readFile('f')).toBe('typed');
  });

  test('Read and Edit use an unsaved buffer instead of the disk, and Edit reports new diagnostics', async () => {
    let buffer = 'saved, typed';
    const editor = {
      getUnsavedText: () => buffer,
      async replaceUnsavedText(_, expected, text) {
        if (buffer !== expected) return false;
        buffer = text;
        return true;
      },
      watchDiagnostics: async () => async () => ['f:1: no such name'],
    };
    const fixture = createToolFixture({ f: 'saved' }, { editor });
    expect(await fixture.callRead('f')).toContain('1\tsaved, typed');
    expect(await fixture.callEdit('f', 'saved', 'edited')).toMatch(
      /unsaved buffer.*\nNew problems:\nf:1: no such name/,
    );
    expect(buffer).toBe('edited, typed');
    expect(fixture.readFile('f')).toBe('saved');
    buffer += ' more';
    expect(await getRejectionMessage(fixture.callWrite('f', 'x'))).toMatch(/changed since/);
  });
});
