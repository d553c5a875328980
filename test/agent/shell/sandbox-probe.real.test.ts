import { expect, onTestFinished, test, vi } from 'vitest';
import { createTempDirectory } from '../../support/temporary-directory.ts';

test('after bubblewrap is installed, a refreshed probe passes in the same process', async () => {
  onTestFinished(vi.unstubAllEnvs);
  vi.stubEnv('PATH', createTempDirectory());
  const { probeSandbox } = await import('../../../src/agent/shell/sandbox-probe.ts');
  expect(await probeSandbox()).toEqual({ available: false, remediation: expect.stringContaining('bubblewrap') });
  vi.unstubAllEnvs();
  expect(await probeSandbox({ refresh: true })).toEqual({ available: true, sharesLoopback: true });
  expect((await probeSandbox()).available).toBe(true);
});
