// The panel's cards for recalled and stored memory entries.
import { afterAll, expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import { createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import { createTempDirectory, createTempRepository } from '../../support/temporary-directory.ts';

const model = await startScriptedModel();
const workspace = createTempRepository({ 'notes.txt': '' });
const claudeDirectory = createTempDirectory({
  [`projects/${workspace.replaceAll(/[^a-zA-Z0-9]/g, '-')}/memory/build.md`]: 'Run make twice',
});
const editor = await startEditor({ workspace, env: { ...model.env, CLAUDE_CONFIG_DIR: claudeDirectory } });
afterAll(() => Promise.all([editor.close(), model.close()]));
const panel = await openPanel(editor);
const runMemory = (...args) => runCli(['memory', ...args], { cwd: workspace, env: { ROUNDHOUSE_HOME: editor.home } });

test("the first turn offers to import Claude Code's memory", async () => {
  await panel.runTurn('Hello');
  await panel.getButton('Import').click();
  await editor.waitForNotification('Imported 1 entry');
  expect((await runMemory('get', 'build.md', '-n', 'claude-code')).stdout).toBe('Run make twice');
});

test('a note from /remember is shown as recalled in the next conversation, and opens on a click', async () => {
  await panel.runTurn('/remember Use tabs everywhere');
  await panel.startNewConversation();
  await panel.runTurn('Hello');

  const card = panel.find('.memory-card.recalled');
  expect(await card.innerText()).toMatch(/Recalled\s+use-tabs-everywhere-\w+\s+and an index of 1 key/);
  await card.getByRole('button').click();
  await editor.page.locator('.editor-instance .view-line', { hasText: 'Use tabs everywhere' }).waitFor();
});

test("Undo restores the value that the agent's write replaced", async () => {
  await runMemory('add', 'test-command', 'npm test');
  model.queueResponses(createToolCallResponse('mcp__roundhouse__memory_store', { key: 'test-command', value: 'make' }));
  await panel.runTurn('Find the command');
  await editor.screenshot('memory-cards');
  expect(await panel.find('.tool').count()).toBe(0);

  await panel.getButton('Undo storing test-command').click();

  await panel.waitForText('Undone: test-command');
  expect((await runMemory('get', 'test-command')).stdout).toBe('npm test');
});

test('a card that was undone is still shown as undone after a reload', async () => {
  await editor.reload();
  await (await openPanel(editor)).waitForText('Undone: test-command');
});
