import { expect, test } from 'vitest';
import {
  escapeControlCharacters,
  renderTerminalOutput,
  revealControlCharacters,
  toSingleLine,
} from '../../src/util/sanitize.ts';

test.each([
  ['\x1b[2Ja', '\\u001b[2Ja'],
  ['a\rb', 'a\\u000db'],
  ['a\u202eb', 'a\\u202eb'],
  ['a\tb\r\nc\n\u200f', 'a\tb\r\nc\n\u200f'],
])('escapeControlCharacters(%j) returns %j', (text, expected) => {
  expect(escapeControlCharacters(text)).toBe(expected);
});

test.each([
  ['\x1b[2Ja', '\\u{1b}[2Ja'],
  ['a\u202e\u200fb', 'a\\u{202e}\\u{200f}b'],
  ['a\tb\r\nc', 'a\tb\r\nc'],
])('revealControlCharacters(%j) returns %j', (text, expected) => {
  expect(revealControlCharacters(text)).toBe(expected);
});

test('toSingleLine collapses whitespace and control characters, and trims', () => {
  expect(toSingleLine(' a\r\n\x1b[2J\u202eb\n')).toBe('a [2J b');
});

test.each([
  ['\x1b[31mred\x1b[0m', 'red'],
  ['10%\r50%\r100%\ndone', '100%\ndone'],
  ['a\r\nb\r\n', 'a\nb\n'],
  ['a\x07\tb', 'a\tb'],
])('renderTerminalOutput(%j) returns %j', (output, expected) => {
  expect(renderTerminalOutput(output)).toBe(expected);
});
