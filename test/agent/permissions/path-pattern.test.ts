import path from 'node:path';
import { expect, test } from 'vitest';
import { createPathPatterns } from '../../../src/agent/permissions/path-pattern.ts';
import { testOnWindows } from '../../support/platform.ts';

testOnWindows.each([
  ['secrets\\**', 'D:\\app\\secrets\\key.txt', true],
  ['.\\secrets\\*.txt', 'd:\\APP\\Secrets\\key.txt', true],
  ['D:\\app\\secrets\\**', 'D:\\app\\secrets\\key.txt', true],
  ['D:\\app\\secrets\\**', 'D:\\app\\src\\key.txt', false],
  ['//d/app/secrets/**', 'D:\\app\\secrets\\key.txt', true],
  ['pages/\\[id\\].ts', 'D:\\app\\pages\\[id].ts', true],
  ['//**/key.txt', 'D:\\other\\key.txt', true],
  ['//**/key.txt', path.join(process.env.USERPROFILE ?? '', 'key.txt'), true],
])('on Windows, whether the deny pattern %s matches %s is %s', (specifier, file, expected) => {
  const anchors = { sourceDirectory: 'D:\\app', workingDirectories: ['D:\\app'] };
  const patterns = createPathPatterns(specifier, anchors, { isRestriction: true, exceptions: [] });
  expect(patterns.some((pattern) => pattern.matches(file))).toBe(expected);
});

test.each([
  ['private/**', 'src/PRIVATE/key.txt', true],
  ['private/**', 'src/private2/key.txt', false],
  ['**/*.pem', 'a/b.pem', true],
  ['sec?ets', 'secrets/key.txt', true],
  ['[abcdefgh].txt', 'c.txt', true],
  ['k[a-z]ystore', 'keystore', true],
  ['*', 'any', true],
  ['密钥/**', '密钥/a', true],
])('whether the deny pattern %s matches %s is %s', (specifier, file, expected) => {
  const directory = path.resolve('/app');
  const anchors = { sourceDirectory: directory, workingDirectories: [directory] };
  const patterns = createPathPatterns(specifier, anchors, { isRestriction: true, exceptions: [] });
  expect(patterns.some((pattern) => pattern.matches(path.join(directory, file)))).toBe(expected);
});
