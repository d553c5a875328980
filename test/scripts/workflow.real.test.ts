import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/cli.ts';
import { installCondaTool } from '../support/tool-cache.ts';

test('actionlint reports no problem in the GitHub Actions workflow', () => {
  const actionlint = path.join(installCondaTool('actionlint'), 'bin/actionlint');
  const { status, stdout } = spawnSync(actionlint, ['.github/workflows/test.yml'], {
    cwd: projectRoot,
    encoding: 'utf8',
  });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});
