import { expect, test } from 'vitest';
import {
  findErrorLocation,
  findMentions,
  formatMention,
  isFileReference,
  parseFileLink,
} from '../../src/util/file-links.ts';

test('isFileReference accepts paths with an extension and rejects other inline code', () => {
  const paths = ['src/a.ts:3', 'README.md', 'C:\\app\\é.cs'];
  expect([...paths, 'console.log', 'a/b', 'x = y.js'].filter(isFileReference)).toEqual(paths);
});

test.for([
  ['C:\\a.ts:12:3', { path: 'C:\\a.ts', startLine: 12 }],
  ['a.ts#L2-L5', { path: 'a.ts', startLine: 2, endLine: 5 }],
])('parseFileLink(%j) returns %j', ([text, expected]) => {
  expect(parseFileLink(text)).toEqual(expected);
});

test('findMentions finds mentions next to punctuation and skips email addresses', () => {
  const text = `See @a.ts, (@b/c.ts:4-6) and ${formatMention('my notes.md')}. Ask me@example.com`;
  expect(findMentions(text).map(({ path }) => path)).toEqual(['a.ts', 'b/c.ts', 'my notes.md']);
});

test.for([
  ['@b.txt:10', { path: 'b.txt', startLine: 10 }],
  ['@"a b.txt":1-3.', { path: 'a b.txt', startLine: 1, endLine: 3 }],
  ['@"a b.txt"#L2', { path: 'a b.txt', startLine: 2 }],
  ['@b.txt:9-4', { path: 'b.txt', startLine: 4, endLine: 9 }],
  ['@b.txt:0-2', { path: 'b.txt', startLine: 1, endLine: 2 }],
])('findMentions(%j) returns %j', ([text, expected]) => {
  expect(findMentions(text)).toEqual([expected]);
});

test.for([
  ['Not loaded: /my app/.mcp.json:3: it is not JSON.', { path: '/my app/.mcp.json', startLine: 3 }],
  ['C:\\app\\a.md:12: bad', { path: 'C:\\app\\a.md', startLine: 12 }],
  ['Cannot reach http://localhost:80: refused', undefined],
])('findErrorLocation(%j) returns %j', ([message, expected]) => {
  expect(findErrorLocation(message)).toEqual(expected);
});
