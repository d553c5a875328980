import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { copyFileWithTimestamps, rmSync } from '../../src/util/file-operations.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

test('rmSync deletes a file and a tree whose paths are not ASCII', () => {
  const directory = createTempDirectory({ '日本語/é/速.txt': '', '速.txt': '', 'kept.txt': '' });
  rmSync(path.join(directory, '日本語'), { recursive: true });
  rmSync(path.join(directory, '速.txt'));
  expect(readdirSync(directory)).toEqual(['kept.txt']);
});

test('rmSync deletes a link to a directory, and keeps its target', () => {
  const [directory, target] = [createTempDirectory(), createTempDirectory({ 'kept.txt': '' })];
  symlinkSync(target, path.join(directory, 'link'), 'junction');
  rmSync(directory, { recursive: true });
  expect([existsSync(directory), readdirSync(target)]).toEqual([false, ['kept.txt']]);
});

test('rmSync ignores a missing path only with force, and deletes a directory only with recursive', () => {
  const directory = createTempDirectory({ 'kept.txt': '' });
  rmSync(path.join(directory, 'missing'), { force: true });
  expect(() => rmSync(path.join(directory, 'missing'))).toThrow('ENOENT');
  expect(() => rmSync(directory, { force: true })).toThrow(/EISDIR|EPERM/);
  expect(readdirSync(directory)).toEqual(['kept.txt']);
});

test('copyFileWithTimestamps copies content and modification time between paths that are not ASCII', () => {
  const directory = createTempDirectory({ '日本語/é': 'text' });
  const [source, destination] = [path.join(directory, '日本語/é'), path.join(directory, '速/é')];
  utimesSync(source, 1_700_000_000, 1_700_000_000);
  copyFileWithTimestamps(source, destination);
  expect([readFileSync(destination, 'utf8'), statSync(destination).mtimeMs]).toEqual(['text', 1_700_000_000_000]);
});
