import { expect, test, vi } from 'vitest';
import { hasConsent, recordConsent } from '../../src/config/consent.ts';
import { findProject } from '../../src/config/project.ts';
import { createCliFixture } from '../agent/cli-fixture.ts';

test('approvals lists stored approvals, and --revoke and --revoke-all remove them', async () => {
  const { runCommand, runJson, cwd, dataDirectory } = await createCliFixture([]);
  vi.stubEnv('ROUNDHOUSE_HOME', dataDirectory);
  const project = findProject(cwd);
  recordConsent(project, 'a', 'pages from example.com');
  recordConsent(project, 'b', 'the MCP server "tracker"');
  recordConsent(project, 'written by 0.1.0', '');
  const { stdout } = await runCommand(['approvals']);
  expect(stdout).toContain('version 0.1.0');
  const [, id] = /^(\w{8}) +[\d-]+ +pages from example\.com$/m.exec(stdout);

  expect(await runCommand(['approvals', '--revoke', id, 'missing'])).toMatchObject({ code: 2 });
  expect((await runCommand(['approvals', '--revoke', id])).stdout).toBe('Revoked: pages from example.com\n');
  expect([hasConsent(project, 'a'), hasConsent(project, 'b')]).toEqual([false, true]);
  expect((await runJson(['approvals', '--revoke-all'])).json).toMatchObject({ approvals: [], revoked: { length: 2 } });
  expect(hasConsent(project, 'written by 0.1.0')).toBe(false);
});
