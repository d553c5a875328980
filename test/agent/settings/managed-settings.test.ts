import { expect, test, vi } from 'vitest';
import { DENIAL } from '../../../src/agent/approval-decision.ts';
import { loadClaudeSettings } from '../../../src/agent/settings/claude-settings.ts';
import { getManagedSettingsDirectory } from '../../../src/util/paths.ts';
import { createTempDirectory, writeFiles } from '../../support/temporary-directory.ts';
import { mockReadCall } from '../../swarm/fixture.ts';
import { combineCalls } from '../cli-fixture.ts';
import { createHostFixture } from '../host-fixture.ts';
import { createHook, createSettingsFile } from './fixture.ts';

vi.mock('../../../src/util/paths.ts', async (importOriginal) => ({
  ...(await importOriginal()),
  getManagedSettingsDirectory: vi.fn(),
}));

const setManagedFiles = (files) => getManagedSettingsDirectory.mockReturnValue(createTempDirectory(files));

test("managed rules and hooks apply without approval, despite the user's disableAllHooks", async () => {
  setManagedFiles({
    'managed-settings.json': JSON.stringify({
      permissions: { deny: ['Read(./a.txt)'] },
      hooks: { UserPromptSubmit: createHook('echo from-managed-hook') },
    }),
    'managed-settings.d/10-team.json': JSON.stringify({ permissions: { deny: ['Read(./b.txt)'] } }),
  });
  const { startConversation, anthropic, approvalRequests, root } = await createHostFixture(
    [combineCalls(mockReadCall('a.txt'), mockReadCall('b.txt')), 'Done.'],
    { files: { 'a.txt': 'a', 'b.txt': 'b' }, decision: DENIAL },
  );
  writeFiles(root, createSettingsFile({ disableAllHooks: true }));
  vi.stubEnv('CLAUDE_CONFIG_DIR', `${root}/.claude`);
  const { deniedCalls } = await (await startConversation()).sendText('Go');
  expect(deniedCalls.map(({ reason }) => /[\w-]+\.json/.exec(reason)[0])).toEqual([
    'managed-settings.json',
    '10-team.json',
  ]);
  expect(anthropic.requests[0].json).toContain('from-managed-hook');
  expect(approvalRequests).toEqual([]);
});

test('a syntax error in a managed file is a problem, and an unsupported field is a warning', () => {
  setManagedFiles({
    'managed-settings.json': '{"allowManagedHooksOnly": true}',
    'managed-settings.d/a.json': '{\n"a"',
  });
  expect(loadClaudeSettings([createTempDirectory()])).toMatchObject({
    problems: [expect.stringContaining('a.json:2: ')],
    warnings: [expect.stringContaining('ignored: allowManagedHooksOnly')],
  });
});
