// An editor whose environment has the database URL, and whose SecretStorage has none.
import { afterAll, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { startEditor } from '../support/editor.ts';
import { answerDialog } from '../support/panel.ts';
import { startPostgres } from '../support/postgres.ts';
import { findSwarmPage } from '../support/swarm-page.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createPlan, mockWriteCall } from '../swarm/fixture.ts';
import { startClusterFixture } from '../swarm/remote/fixture.ts';

const cleanupCallbacks = [];
const postgres = await startPostgres();
const usage = { cost: 0.06 };
const script = {
  plan: JSON.stringify(createPlan('notes')),
  notes: [
    { ...mockWriteCall('notes.txt'), usage },
    { text: 'notes is done.', usage },
  ],
};
const cluster = await startClusterFixture((close) => cleanupCallbacks.push(close), { postgres }, script, {
  server: false,
});
const { ROUNDHOUSE_DATABASE_URL: url, ...envWithoutUrl } = cluster.env;
const runMemoryCommand = (env, ...args) => runCli(['memory', ...args], { cwd: cluster.directory, env });
for (const name of ['drafts', 'ops']) await runMemoryCommand(envWithoutUrl, 'add', name, 'Text', '-n', `team/${name}`);
const editor = await startEditor({ workspace: cluster.directory, env: cluster.env });
afterAll(() => Promise.all([editor.close, postgres.close, ...cleanupCallbacks].map((close) => close())));

const getPane = (name) => editor.page.locator('.pane', { has: editor.page.locator('.pane-header', { hasText: name }) });
const getRow = (paneName, text) => getPane(paneName).locator('.monaco-list-row', { hasText: text }).first();

test('with two unshared namespaces, only the one that is picked is uploaded', async () => {
  await editor.runCommand('Roundhouse: Focus on Memory View');
  await editor.page.locator('.pane-header .title', { hasText: 'Agent' }).click();
  await getRow('Memory', 'synced as alice').waitFor();
  await getRow('Memory', 'Upload 2 entries').waitFor();
  await editor.runCommand('Roundhouse: Upload Earlier Team Memory');
  await editor.pickItem('team/ops');
  await editor.screenshot('database-namespace-picker');
  await editor.page.locator('.quick-input-widget').getByRole('button', { name: 'OK' }).click();
  expect(await answerDialog(editor, 'Upload')).toContain('Upload 1 entry in team/ops');
  await editor.waitForNotification('Shared 1 entry');
  await getRow('Memory', 'Upload 1 entry').waitFor();
  const colleagueEnv = { ROUNDHOUSE_HOME: createTempDirectory(), ROUNDHOUSE_DATABASE_URL: url.replace('alice', 'bob') };
  const { stdout } = await runMemoryCommand(colleagueEnv, 'export');
  expect(stdout).toContain('team/ops');
  expect(stdout).not.toContain('team/drafts');
});

test("a stored URL overrides the environment's, which applies again after its removal", async () => {
  await editor.runCommand('Roundhouse: Set Team Database URL');
  await editor.submitInput(url.replace('alice', 'bob'));
  await getRow('Memory', 'synced as bob').waitFor();
  await editor.runCommand('Roundhouse: Remove Team Database URL');
  await editor.waitForNotification("in the editor's environment still applies");
  await getRow('Memory', 'synced as alice').waitFor();
  await editor.runCommand('Notifications: Clear All Notifications');
});

test("a remote subtask with two responses of $0.06 shows $0.12 in its transcript's footer", async () => {
  await cluster.startWorker('build-box');
  await editor.runCommand('Roundhouse: Focus on Swarm View');
  await editor.runCommand('Roundhouse: Run Remote Swarm');
  await editor.submitInput('Add the notes');
  await editor.pickItem('In parallel');
  const page = await findSwarmPage(editor);
  await page.waitForStatus('planned');
  await page.getButton('Start').click();
  await page.waitForStatus('completed');
  await getRow('Swarm', /^notes.*build-box/).click();
  const transcript = await editor.waitForWebview('.transcript .tool');
  await transcript.getByText('notes is done.').waitFor();
  await editor.screenshot('database-transcript-cost');
  expect(await transcript.locator('.footer .cost').innerText()).toBe('$0.12');
});
