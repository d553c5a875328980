import { statSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createDependencyMirror, planDependencyMirror } from '../../../src/swarm/workspaces/dependency-mirror.ts';
import { createTempDirectory, createTempRepository } from '../../support/temporary-directory.ts';

test('a 5 MB file in a dependency directory is a readable file in the worktree', async () => {
  const content = Buffer.alloc(5e6);
  const checkout = createTempRepository({ '.gitignore': 'node_modules/\n', 'node_modules/.bin/tool.exe': content });
  const worktreeDirectory = createTempDirectory();
  await createDependencyMirror(await planDependencyMirror(checkout), worktreeDirectory);
  const stats = statSync(path.join(worktreeDirectory, 'node_modules/.bin/tool.exe'));
  expect([stats.isFile(), stats.size]).toEqual([true, content.length]);
});
