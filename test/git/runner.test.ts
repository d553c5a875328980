import { mkdirSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { readGitText } from '../../src/git/runner.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

test('Git LFS cannot create the hooks directory that git runs with, on any platform', async () => {
  const hooksPath = await readGitText(['config', 'core.hooksPath'], { cwd: createTempDirectory() });
  // Git LFS resolves any other path against the working tree.
  expect(path.resolve(hooksPath)).toBe(hooksPath);
  expect(() => mkdirSync(hooksPath, { recursive: true })).toThrow('EEXIST');
});
