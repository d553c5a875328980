import { afterAll, expect, test } from 'vitest';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import { listDescendants } from '../../support/processes.ts';
import { startScriptedModel } from '../../support/scripted-model.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const model = await startScriptedModel();
const { OPENROUTER_API_KEY: key, ...envWithoutKey } = model.env;
const editor = await startEditor({
  workspace: createTempRepository({ 'index.js': '' }),
  env: envWithoutKey,
  settings: { 'roundhouse.provider': 'openrouter', 'security.workspace.trust.startupPrompt': 'never' },
  trusted: false,
});
const panel = await openPanel(editor);

afterAll(() => Promise.all([editor.close(), model.close()]));

test('an untrusted workspace starts no agent, and the message stays in the input box after trust is granted', async () => {
  await panel.find('.notice', 'No agent runs until you trust this workspace.').waitFor();
  await editor.screenshot('panel-untrusted');
  await panel.send('Do it');
  await editor.waitForNotification('No agent runs until you trust this workspace.');
  await expect.poll(() => panel.input.inputValue()).toBe('Do it');
  expect(listDescendants(editor.server.pid).filter(({ command }) => /-child\.js/.test(command))).toEqual([]);

  await editor.runCommand('Notifications: Clear All Notifications');
  await editor.runCommand('Roundhouse: Resume Conversation');
  await editor.waitForNotification('No agent runs until you trust this workspace.');

  await panel.getButton('Manage trust').click();
  await editor.page
    .locator('.workspace-trust-editor')
    .getByRole('button', { name: /^Trust\b/ })
    .first()
    .click();
  await panel.find('.welcome h1').waitFor();
  await editor.page.keyboard.press('Escape');
  expect(await panel.input.inputValue()).toBe('Do it');
});

test('sending without an API key prompts for one, and cancelling the prompt restores the message', async () => {
  const keyInputBox = editor.page.locator('.quick-input-widget', { hasText: 'OpenRouter API key' });
  await panel.send('Say hello');
  await keyInputBox.waitFor();
  await editor.page.keyboard.press('Escape');
  await editor.waitForNotification('OpenRouter needs a key');
  await expect.poll(() => panel.input.inputValue()).toBe('Say hello');

  model.queueResponses('Hello.');
  await panel.input.press('Enter');
  await editor.submitInput(key);
  await panel.waitForText('Hello.');
  expect(await panel.frame.content()).not.toContain(key);
});

test('a window without a workspace folder shows a notice with a button to open one', async () => {
  const emptyWindow = await editor.openWindow();
  const { find, getButton } = await openPanel(emptyWindow);
  await find('.notice', 'Open a workspace folder for the agent to work in.').waitFor();
  await emptyWindow.screenshot('panel-no-folder');
  await emptyWindow.runCommand('Roundhouse: Resume Conversation');
  await emptyWindow.waitForNotification('Open a workspace folder for the agent to work in.');
  await getButton('Open folder').click();
  await emptyWindow.page.locator('.quick-input-title', { hasText: 'Open Folder' }).waitFor();
});
