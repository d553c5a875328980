import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { replaceText } from '../../../../src/agent/tools/editing/text-replacement.ts';
import { createToolFixture, getRejectionMessage } from '../fixture.ts';

const PYTHON = 'class A:\n    def f(self):\n        if a:\n            go()\n        return 1\n';
const createFunctions = (count) =>
  Array.from({ length: count }, (_, index) => `def f${index}(value):\n    return value + ${index}\n`).join('');

describe('Edit applies the only tolerant match', () => {
  test.each([
    ['a trailing space', 'x = 1\ny\n', 'x = 1 ', 'x = 2 ', 'x = 2\ny\n'],
    ['a trailing space inside a line', 'f(a - b);\n', 'a - b ', 'a + b', 'f(a + b);\n'],
    ['trailing spaces in the file', 'a \t\r\nb\r\n', 'a\nb', 'a\nc', 'a \t\r\nc\r\n'],
    [
      'no indentation',
      PYTHON,
      'if a:\n    go()',
      'if b:\n    go()\n    stop()',
      PYTHON.replace('a:\n            go()', 'b:\n            go()\n            stop()'),
    ],
    ['too much indentation', 'a\n  b\n', '    a\n      b\n', '    a\n      c\n    d\n', 'a\n  c\nd\n'],
    [
      'spaces for tabs',
      'f {\n\tgo()\n}\n',
      '    go()',
      '    if x {\n        go()\n    }',
      'f {\n\tif x {\n\t\tgo()\n\t}\n}\n',
    ],
    [
      'tabs for spaces',
      PYTHON,
      '\t\treturn 1',
      '\t\tif b:\n\t\t\treturn 1',
      PYTHON.replace('return', 'if b:\n            return'),
    ],
    [
      'two spaces for four',
      PYTHON,
      '    if a:\n      go()',
      '    if a:\n      if b:\n        go()',
      PYTHON.replace('go()', 'if b:\n                go()'),
    ],
    [
      'line numbers in both strings',
      PYTHON,
      '4\t            go()\n5\t        return 1',
      '4\t            go()\n5\t        return 2',
      PYTHON.replace('1', '2'),
    ],
    [
      'line numbers in old_string only',
      PYTHON,
      '     5→        return 1',
      '        return 2',
      PYTHON.replace('1', '2'),
    ],
    [
      'one under-indented line',
      PYTHON,
      '    return 1',
      '    log()\n    return 1',
      PYTHON.replace('return', 'log()\n        return'),
    ],
    ['a line ending that the last line lacks', '  a\n  b', '\tb\n', '\tc\n', '  a\n  c'],
  ])('with %s', async (_, before, oldString, newString, after) => {
    const fixture = createToolFixture({ f: before });
    expect(await fixture.callEdit('f', oldString, newString)).toMatch(
      /\[Repaired: old_string matched line \d apart from/,
    );
    expect(fixture.readFile('f')).toBe(after);
  });

  test('with the result of the exact edit, for random blocks, indentation and line endings', () => {
    const units = fc.constantFrom('\t', '  ', '    ');
    const property = fc.property(
      fc.array(fc.integer({ min: -2, max: 1 }), { minLength: 3, maxLength: 25 }),
      fc.record({ fileUnit: units, modelUnit: units, ending: fc.constantFrom('\n', '\r\n') }),
      fc.record({
        start: fc.nat(),
        changed: fc.nat(),
        shift: fc.nat(2),
        trailing: fc.boolean(),
        numbered: fc.boolean(),
      }),
      (steps, { fileUnit, modelUnit, ending }, { start, changed, shift, trailing, numbered }) => {
        const levels = [0];
        for (const step of steps) levels.push(Math.max(0, levels.at(-1) + step));
        const startIndex = start % (levels.length - 2);
        const blockIndexes = [0, 1, 2].map((offset) => startIndex + offset);
        const changedIndex = blockIndexes[changed % 3];
        const formatLine = (index, unit, extraLevels, isChanged) =>
          `${unit.repeat(levels[index] + extraLevels)}${isChanged && index === changedIndex ? '$&' : 'line'}_${index};`;
        const formatFile = (isChanged) =>
          levels.map((_, index) => formatLine(index, fileUnit, 0, isChanged) + ending).join('');
        const formatBlock = (isChanged) =>
          blockIndexes
            .map(
              (index) =>
                (numbered ? `${index + 1}\t` : '') +
                formatLine(index, modelUnit, shift, isChanged) +
                (trailing ? ' ' : ''),
            )
            .join('\n');
        // An exact match keeps the model's trailing spaces and indentation, so only inexact blocks are compared.
        fc.pre(!formatFile(false).replaceAll('\r', '').includes(formatBlock(false)));
        expect(replaceText(formatFile(false), formatBlock(false), formatBlock(true), false).text).toBe(
          formatFile(true),
        );
      },
    );
    fc.assert(property, { seed: 14, numRuns: 1000 });
  });
});

describe('Edit changes nothing', () => {
  test.each([
    [
      'two matches apart from indentation',
      '  a\n  b\n\ta\n\tb\n',
      'a\nb',
      /apart from indentation it occurs 2 times \(lines 1, 3\)/,
    ],
    ['a line that is indented between two copies', '  go()\n      go()\n', '    go()', /2 times \(lines 1, 2\)/],
    ['an over-indented line that also starts a deeper one', '  go\n      go()\n', '    go', /2 times \(lines 1, 2\)/],
    ['two matches apart from a trailing space', 'a\nb\na\n', 'a ', /2 times \(lines 1, 3\)/],
    ['indentation that is not uniformly wrong', PYTHON, 'if a:\ngo()\nreturn 1', /nearest text:\n3\t {8}if a:/],
    ['a trailing space where the file continues the number', 'x = 1.5\n', 'x = 1 ', /not found/],
    ['a first column that looks like a line number', '2\tapple\n', '3\tapple', /not found/],
  ])('with %s', async (_, text, oldString, message) => {
    const fixture = createToolFixture({ f: text });
    expect(await getRejectionMessage(fixture.callEdit('f', oldString, 'x'))).toMatch(message);
    expect(fixture.readFile('f')).toBe(text);
  });

  test('and its hint shows the block with the typo, not an earlier copy of the longest line', async () => {
    const longLine = '    raise ValueError("the value is out of range")';
    const text = `def first():\n${longLine}\n${createFunctions(1250)}def check(limit):\n${longLine}\n    return limit\n`;
    const edit = createToolFixture({ f: text }).callEdit('f', `def check(limits):\n${longLine}\n    return limit`, 'x');
    expect(await getRejectionMessage(edit)).toContain('nearest text:\n2503\tdef check(limit):');
  });

  test('within seconds for 5,000 repeated lines in a file of 300,000', () => {
    const repeatLine = (count) => '    x\n'.repeat(count);
    const startTime = performance.now();
    expect(() => replaceText(repeatLine(300_000), `${repeatLine(2500)}y\n${repeatLine(2500)}`, 'z', false)).toThrow(
      /not found/,
    );
    expect(performance.now() - startTime).toBeLessThan(10_000);
  });
});

describe('the result of an edit', () => {
  test('shows each changed line with its number and two lines of context', async () => {
    const fixture = createToolFixture({ f: [...'abcdefghijkl'].join('\n') });
    const edits = [
      { old_string: 'a', new_string: 'A\nA2' },
      { old_string: 'k', new_string: 'K' },
    ];
    expect(await fixture.callTool('MultiEdit', { file_path: 'f', edits })).toBe(
      'Edited f.\nIt now reads:\n1\tA\n2\tA2\n3\tb\n4\tc\n…\n10\ti\n11\tj\n12\tK\n13\tl',
    );
  });

  test('has at most 30 lines of the file', async () => {
    const result = await createToolFixture({ f: 'a\n'.repeat(1000) }).callEdit('f', 'a', 'b', true);
    expect(result).toMatch(/\n30\tb\n… and 970 more lines$/);
  });
});

test('MultiEdit applies each edit to the result of the previous one, or none if one fails', async () => {
  const fixture = createToolFixture({ f: 'a\n' });
  const edits = [
    { old_string: 'a', new_string: 'b' },
    { old_string: 'b', new_string: 'c' },
  ];
  const failingCall = fixture.callTool('MultiEdit', { file_path: 'f', edits: [...edits, edits[0]] });
  expect(await getRejectionMessage(failingCall)).toMatch(/^Edit 3 of 3 failed, so none was applied/);
  expect(fixture.readFile('f')).toBe('a\n');
  await fixture.callTool('MultiEdit', { file_path: 'f', edits });
  expect(fixture.readFile('f')).toBe('c\n');
});

describe('a placeholder for existing code', () => {
  const original = createFunctions(1897);
  async function writeAfterRead(content, name = 'f', text = original) {
    const fixture = createToolFixture({ [name]: text });
    await fixture.callRead(name);
    const error = await fixture.callWrite(name, content).then(
      () => undefined,
      ({ message }) => message,
    );
    return { error, text: fixture.readFile(name) };
  }

  test.each([
    '# ... rest of code unchanged ...',
    '// ... existing code ...',
    '/* Rest of the file remains the same */',
    '<!-- other sections unchanged -->',
    '{/* ... */}',
    '# (remaining functions omitted for brevity)',
    '# Keep existing implementation',
    '// … 其余代码保持不变 …',
    '[... rest of the file ...]',
    'function f1() { /* unchanged */ }',
  ])('in a Write is rejected: %s', async (placeholder) => {
    const { error, text } = await writeAfterRead(`def f0(value):\n    return 0\n\n${placeholder}\n`);
    expect(error).toContain(`${JSON.stringify(placeholder)} is a placeholder`);
    expect(text).toBe(original);
  });

  test.each([
    ['a short rewrite with an ordinary comment', '# The rest of the arguments are passed on unchanged.\nx = 1\n'],
    [
      'a short rewrite with a stub and spread syntax',
      'def f():\n    ...\nconst a = {\n  ...existing,\n  ...rest\n};\n',
    ],
    [
      'a short rewrite with an ellipsis in prose',
      '# ...in order to raise a clearer error.\n# All methods are listed here.\nx = 1\n',
    ],
    ['a comment that removes nothing', `# ... existing code ...\n${original}`],
    ['a Markdown code example', '# Use\n```js\n// ... existing code ...\n```\n', 'README.md'],
    ['a comment that the file already has', '# ... rest unchanged ...\n', 'f', `${original}# ... rest unchanged ...\n`],
  ])('is not assumed in %s', async (_, content, name = undefined, text = undefined) => {
    expect(await writeAfterRead(content, name, text)).toEqual({ error: undefined, text: content });
  });

  test('in the new_string of an Edit is rejected', async () => {
    const edit = createToolFixture({ f: PYTHON }).callEdit('f', PYTHON, 'class B:\n    # ... existing methods ...\n');
    expect(await getRejectionMessage(edit)).toMatch(/is a placeholder/);
  });
});
