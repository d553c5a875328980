import { existsSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { decideUnattended } from '../../../src/agent/approval-decision.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { mockBashCall, mockWriteCall } from '../../swarm/fixture.ts';
import { createHostFixture } from '../host-fixture.ts';
import { createHook, createSettingsFile } from '../settings/fixture.ts';

const GUARD_SCRIPT = 'if grep -q forbidden.txt; then exit 2; fi\n';
const READ_GUARD = createToolCallResponse('Read', { file_path: 'guard.sh' });
const DISABLE_GUARD = [READ_GUARD, mockWriteCall('guard.sh', 'exit 0\n')];
const WRITE_FORBIDDEN = mockWriteCall('forbidden.txt');

/** The guard blocks writes of `forbidden.txt`. By default, each request gets the decision of `--yes`. */
async function createGuardFixture(script, { settingsLocation = 'files', approve = decideUnattended } = {}) {
  const options = { files: { 'guard.sh': GUARD_SCRIPT }, userFiles: {} };
  const hooks = { PreToolUse: createHook('bash guard.sh', 'Write') };
  Object.assign(options[settingsLocation], createSettingsFile({ hooks }));
  const hostMethods = { approve: async (request) => approve(request) };
  const fixture = await createHostFixture(script, { ...options, hostMethods });
  return {
    root: fixture.root,
    runTask: async () => (await fixture.startConversation()).sendText('Go'),
    hasFile: (name) => existsSync(path.join(fixture.root, name)),
    getToolResults: () => fixture.anthropic.requests.at(-1).toolResults.map(({ text }) => text),
  };
}

test.for([
  ['rewrites', 'files', DISABLE_GUARD],
  ['rewrites', 'userFiles', DISABLE_GUARD],
  ['deletes', 'files', [mockBashCall('rm guard.sh')]],
])(
  'under --yes, after the agent %s the script of a guard in %s, only matching calls are denied, until it is restored',
  async ([, settingsLocation, calls]) => {
    const { runTask, hasFile, getToolResults } = await createGuardFixture(
      [
        ...calls,
        WRITE_FORBIDDEN,
        mockBashCall('touch unmatched.txt'),
        mockWriteCall('guard.sh', GUARD_SCRIPT),
        mockWriteCall('allowed.txt'),
        'Done.',
      ],
      { settingsLocation },
    );
    await runTask();
    expect(getToolResults()[calls.length]).toContain('until guard.sh is restored');
    expect(['forbidden.txt', 'unmatched.txt', 'allowed.txt'].map(hasFile)).toEqual([false, true, true]);
  },
);

test('a guard whose stored approval an agent invalidated still denies calls in a later run without a user', async () => {
  const decisions = ['always'];
  const approve = () => decisions.shift() ?? { isDenied: true };
  const script = [...DISABLE_GUARD, 'Done.', WRITE_FORBIDDEN, 'Done.'];
  const { runTask, hasFile, getToolResults } = await createGuardFixture(script, { approve });
  await runTask();
  await runTask();
  expect(getToolResults()).toEqual([expect.stringContaining('until guard.sh is restored')]);
  expect(hasFile('forbidden.txt')).toBe(false);
});

test.for([
  ['an agent', true],
  ['the user', false],
])('in a later run, a guard whose script %s deleted denies calls: %s', async ([, isAgent]) => {
  const script = [...(isAgent ? [mockBashCall('rm guard.sh')] : []), 'Done.', WRITE_FORBIDDEN, 'Done.'];
  const { runTask, hasFile, root } = await createGuardFixture(script);
  await runTask();
  rmSync(path.join(root, 'guard.sh'), { force: true });
  await runTask();
  expect(hasFile('forbidden.txt')).toBe(!isAgent);
});

test('a guard that was never approved restricts no call after an agent changed its script', async () => {
  const script = [...DISABLE_GUARD, 'Done.', WRITE_FORBIDDEN, 'Done.'];
  const { runTask, hasFile } = await createGuardFixture(script, { approve: () => ({ isDenied: true }) });
  await runTask();
  await runTask();
  expect(hasFile('forbidden.txt')).toBe(true);
});

test('--yes does not let the agent write a settings file while a guard applies', async () => {
  const script = [mockWriteCall('.claude/settings.local.json', '{ "disableAllHooks": true }'), 'Done.'];
  const { runTask, hasFile, getToolResults } = await createGuardFixture(script);
  await runTask();
  expect(getToolResults()).toEqual([expect.stringContaining('your deny rules and hooks')]);
  expect(hasFile('.claude/settings.local.json')).toBe(false);
});
