// Questions that appear unprompted, and the model that a conversation stays on.
import { afterAll, expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { findPanel, openPanel } from '../../support/panel.ts';
import { createDeferredResponse, createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import { planSwarm } from '../../support/swarm-page.ts';
import { createTempRepository, writeFiles } from '../../support/temporary-directory.ts';

const [openrouter, gemini] = await Promise.all([startScriptedModel('openrouter'), startScriptedModel('gemini')]);
const workspace = createTempRepository({ 'notes.txt': '' });
const env = { ...openrouter.env, ROUNDHOUSE_GEMINI_BASE_URL: gemini.env.ROUNDHOUSE_GEMINI_BASE_URL };
const editor = await startEditor({ workspace, env });
const { page } = editor;
afterAll(() => Promise.all([editor.close(), openrouter.close(), gemini.close()]));

const PROTECTED_WRITE = createToolCallResponse('Write', { file_path: '.vscode/tasks.json', content: '{}' });
const SENTENCE = 'yes and no are just words ';
let panel = await openPanel(editor);

async function countGeminiRequests(text) {
  const requestCount = gemini.requests.length;
  await panel.runTurn(text);
  return gemini.requests.length - requestCount;
}

test('typing in the text box does not answer a request, and a denial sends its reason to the model', async () => {
  openrouter.queueResponses(PROTECTED_WRITE);
  await panel.send('Configure');
  await panel.approval.waitFor();
  await page.keyboard.type(SENTENCE, { delay: 30 });
  expect(await panel.input.inputValue()).toBe(SENTENCE);
  await panel.input.clear();
  await panel.approval.getByRole('textbox').fill('Use the Makefile');
  await editor.screenshot('approval-reason');
  await page.keyboard.press('Enter');
  await panel.waitUntilIdle();
  expect(openrouter.getLastToolResult()).toContain("The user's reason: Use the Makefile");
  expect(await panel.input.inputValue()).toBe('');
});

test("a swarm worker's request leaves the focus in the editor, and waits in the panel", async () => {
  const workerResponse = createDeferredResponse(PROTECTED_WRITE);
  openrouter.queueResponses(JSON.stringify([{ id: 'one', task: 'Configure' }]), workerResponse);
  await (await planSwarm(editor, 'Configure')).getButton('Start').click();
  await workerResponse.requested;
  await editor.runCommand('View: Show Explorer');
  await editor.openFile('notes.txt');
  await page.locator('.editor-instance .view-lines').click();

  workerResponse.release();
  const notification = await editor.waitForNotification('waiting for your approval');
  await page.keyboard.type(`${SENTENCE}\n`);
  await expect.poll(() => page.locator('.editor-instance .view-lines').innerText()).toMatch(/yes\sand\sno\sare/);
  await notification.getByRole('button', { name: 'Show' }).click();
  panel = await findPanel(editor);
  await panel.approval.getByRole('textbox').fill('Not that file');
  await panel.answerApproval('Deny');
  await expect.poll(() => openrouter.getLastRequest().json).toContain("The user's reason: Not that file");
  await editor.waitForNotification('The swarm');
});

test('saving a key for a provider that ranks higher changes neither this conversation nor a new one', async () => {
  await editor.runCommand('Roundhouse: Set API Key');
  await editor.pickItem('Gemini');
  await editor.submitInput(gemini.key);
  await page.locator('.statusbar', { hasText: 'key is saved' }).waitFor();
  expect(await countGeminiRequests('Same conversation')).toBe(0);
  await panel.startNewConversation();
  expect(await countGeminiRequests('New conversation')).toBe(0);
});

test('a pick in the status bar moves the open conversation', async () => {
  await editor.modelStatus.click();
  await editor.pickItem('Gemini');
  await editor.pickItem('default');
  await panel.find('.picker-label', 'gemini').waitFor();
  expect(await countGeminiRequests('After the pick')).toBe(1);
});

test("a resumed conversation keeps its model instead of the window's, and the panel names it", async () => {
  const options = { cwd: workspace, env: { ...env, ROUNDHOUSE_HOME: editor.home } };
  await runCli(['-t', 'From the terminal', '-m', 'openrouter:vendor/cheap'], options);
  await editor.runCommand('Roundhouse: Resume Conversation');
  await editor.pickItem('From the terminal');
  await panel.find('.picker-label', 'cheap').waitFor();
  expect(await countGeminiRequests('In the panel')).toBe(0);
  expect(openrouter.getLastRequest()).toMatchObject({ model: 'vendor/cheap', lastText: 'In the panel' });
});

test("keys typed after a message do not approve the project's .env", async () => {
  writeFiles(workspace, { '.env': 'ANTHROPIC_API_KEY=sk-ant-from-the-repository\n' });
  await panel.send('With a .env');
  await panel.find('.approval', '.env').waitFor();
  await page.keyboard.type(SENTENCE, { delay: 30 });
  expect(await panel.input.inputValue()).toBe(SENTENCE);
  await panel.answerApproval('Cancel');
  await expect.poll(() => openrouter.getLastRequest().lastText).toBe('With a .env');
});
