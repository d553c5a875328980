// A repository's Claude Code settings in the panel, and the list of stored approvals.
import { afterAll, expect, test } from 'vitest';
import { createHook, createSettingsFile } from '../../agent/settings/fixture.ts';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import { createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const model = await startScriptedModel('openrouter');
const settings = { permissions: { deny: ['Read(./private/**)'] }, hooks: { Stop: createHook('echo checked') } };
const workspace = createTempRepository({ 'private/key.txt': 'TOP-SECRET', ...createSettingsFile(settings) });
const editor = await startEditor({ workspace, env: model.env });
afterAll(() => Promise.all([editor.close(), model.close()]));

test('hooks need one approval and show in the transcript, a deny rule holds, and the approval can be revoked', async () => {
  const panel = await openPanel(editor);
  model.queueResponses(createToolCallResponse('Read', { file_path: 'private/key.txt' }));
  await panel.send('Read @private/key.txt');
  await panel.approval.getByText('Stop hook: echo checked').waitFor();
  await editor.screenshot('settings-approval');
  await panel.approval.getByRole('button', { name: /Always/ }).click();
  await panel.waitUntilIdle();
  await panel.frame.getByText('Stop hook: echo checked').last().waitFor();
  expect(model.getLastToolResult()).toContain('the deny rule Read(./private/**)');
  expect(model.getLastRequest().json).not.toContain('TOP-SECRET');

  await editor.runCommand('Roundhouse: Manage Approvals');
  await editor.pickItem('hooks of .claude/settings.json');
  await editor.screenshot('manage-approvals');
  await editor.page.locator('.quick-input-widget').getByRole('button', { name: 'OK' }).click();
  await editor.waitForNotification('Revoked 1 approval.');
  const { stdout } = await runCli(['approvals', '--json'], { cwd: workspace, env: { ROUNDHOUSE_HOME: editor.home } });
  expect(JSON.parse(stdout).approvals).toEqual([]);
});
