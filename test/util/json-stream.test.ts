import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readJsonMembers } from '../../src/util/json-stream.ts';
import { createJsonFile } from '../memory/fixture.ts';

function readMembers(text, maxValueLength = 1e6) {
  const members = new Map();
  readJsonMembers(createJsonFile(text), maxValueLength, {
    onList: (name) => members.set(name, []),
    onListItem: (name, _, item) => members.get(name).push(item),
    onValue: (name, value) => members.set(name, value),
  });
  return Object.fromEntries(members);
}

test('any object gives the same members as JSON.parse, wherever a chunk ends', () => {
  const objectArbitrary = fc.dictionary(
    fc.string(),
    fc.oneof(fc.jsonValue(), fc.array(fc.jsonValue({ stringUnit: 'binary' }))),
  );
  fc.assert(
    fc.property(objectArbitrary, fc.nat(200), fc.nat(2), (object, offset, indent) => {
      const text = JSON.stringify(object, null, indent);
      expect(readMembers(' '.repeat(65_536 - offset) + text)).toEqual(JSON.parse(text));
    }),
    { seed: 1, numRuns: 150 },
  );
});

test('comments, escapes and trailing commas are read at every chunk boundary', () => {
  const text = '/* " */{"a": [ // ]\r\n{"k": "\\\\", /* } */ "é": "\\"//",}, 12 /* , */,], "b": true,} // end';
  for (let offset = 0; offset <= text.length; offset++) {
    expect(readMembers(' '.repeat(65_536 - offset) + text)).toEqual({ a: [{ k: '\\', é: '"//' }, 12], b: true });
  }
});

test.each([
  ['a missing comma', '{"a": [\n{}\n{}]}', 'memory.json:3: comma or ] expected'],
  [
    'an invalid item after 100,000 lines',
    `{"a": [${'1,\r\n'.repeat(100_000)}{\n"k" 1}]}`,
    'memory.json:100002: colon expected',
  ],
  ['a second document', '{}\n{}', 'memory.json:2: end of file expected'],
  ['a missing end', '{"a": [1,', 'memory.json:1: value expected'],
  ['an unclosed string', `{"a": ["${'x'.repeat(3e6)}`, 'not closed within 1000000 characters'],
])('%s is rejected with its line', (_, text, message) => {
  expect(() => readMembers(text)).toThrow(message);
});
