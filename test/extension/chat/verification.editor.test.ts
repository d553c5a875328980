import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import {
  BUGGY_SUM,
  CHEAP_MODEL,
  PROJECT_FILES,
  RIGHT_FIX,
  WRONG_FIX,
  withCost,
} from '../../agent/verification-fixture.ts';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import { createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const workspaceRoot = createTempRepository(PROJECT_FILES);
const sumFile = path.join(workspaceRoot, 'sum.js');
const cheap = await startScriptedModel('openrouter');
const strong = await startScriptedModel('anthropic');
const editor = await startEditor({
  workspace: workspaceRoot,
  env: { ...cheap.env, ...strong.env },
  settings: { 'roundhouse.model': CHEAP_MODEL },
});
afterAll(() => Promise.all([editor.close(), cheap.close(), strong.close()]));

let panel = await openPanel(editor);
const getCard = () => panel.find('.verification').last();
const runVerifyCommand = async (...args) =>
  (await runCli(['verify', ...args], { cwd: workspaceRoot, env: { ROUNDHOUSE_HOME: editor.home } })).stdout;

async function runNewTask(cheapResponses) {
  writeFileSync(sumFile, BUGGY_SUM);
  cheap.queueResponses(...withCost(cheapResponses, 0.001));
  await panel.startNewConversation();
  await panel.runTurn('Fix sum');
}

test('without a command, a change is shown as not verified, and the button stores the detected command', async () => {
  await runNewTask([...RIGHT_FIX, 'Fixed, without running the tests.']);
  expect(await getCard().innerText()).toContain('Not verified');
  await editor.screenshot('verification-none');
  await panel.getButton('Verify future runs with npm test').click();
  await editor.page.locator('.quick-input-message:visible').waitFor();
  await editor.page.keyboard.press('Enter');
  await expect.poll(runVerifyCommand, { timeout: 20_000 }).toContain('npm test (set for this project)');
});

test('a wrong fix is shown as failed', async () => {
  await runNewTask(WRONG_FIX);
  expect(await getCard().innerText()).toMatch(/Verification failed\s+npm test/);
  await panel.waitForText('The task is not done');
  await panel.getButton('Set verify command').waitFor();
  expect(strong.requests).toEqual([]);
  await editor.screenshot('verification-failed');
});

test('one pick in the status bar sets up both, and a wrong fix is then caught, undone and escalated', async () => {
  await runVerifyCommand('--unset');
  await editor.modelStatus.click();
  await editor.page.locator('.quick-input-widget input:visible').last().fill('Escalate');
  await editor.screenshot('escalation-picker');
  await editor.pickItem('Escalate to claude-opus-5-6');
  await editor.waitForNotification('This project is verified with npm test');

  strong.queueResponses(...RIGHT_FIX);
  await runNewTask(WRONG_FIX);
  expect(strong.requests[1].toolResults[0].text).toContain('a - b');
  expect(readFileSync(sumFile, 'utf8')).toContain('a + b');
  expect(await panel.find('.handoff').innerText()).toMatch(
    /Escalated to claude-opus-5-6.*sum\.js are undone.*flash\s+escalated\s+\$0\.006/s,
  );
  const expectedCard =
    /Verification passed.*the check was failing.*flash\s+escalated\s+\$0\.006.*opus-5-6\s+passed\s+\$0\.\d+/s;
  expect(await getCard().innerText()).toMatch(expectedCard);
  await expect
    .poll(() => panel.find('.changes-heading strong').allInnerTexts())
    .toEqual([expect.stringMatching(/^1 file changed by .*flash$/), '1 file changed by claude-opus-5-6']);
  await editor.runCommand('Notifications: Clear All Notifications');
  await editor.screenshot('escalation');
  await panel.find('.handoff').scrollIntoViewIfNeeded();
  await editor.screenshot('escalation-handoff');

  await editor.reload();
  panel = await openPanel(editor);
  expect(await getCard().innerText()).toMatch(expectedCard);
});

test('the usage view shows the cost per verified task and the escalation rate', async () => {
  await editor.runCommand('Roundhouse: Show Usage');
  const view = await editor.waitForWebview('.cards');
  const section = view.locator('section', { hasText: 'Cost per verified task' });
  expect(await section.innerText()).toMatch(/flash\s+2\s+0\s+1 \(50%\)\s+\$0\.012\s+none verified/);
  await section.scrollIntoViewIfNeeded();
  await editor.screenshot('usage-verified-tasks');
});

test('a Run card omits the hint for the model, and a file that did not load has a button that opens it', async () => {
  writeFileSync(`${workspaceRoot}/.mcp.json`, '{"mcpServers": 1}');
  await runVerifyCommand('--unset');
  await runNewTask([createToolCallResponse('Bash', { command: 'sleep 60', timeout: 1000 }), 'Timed out.']);
  expect(cheap.requests.at(-1).toolResults[0].text).toContain('Raise timeout');
  expect(await panel.find('.tool-output').innerText()).toMatch(/and was killed\.\]$/);
  await panel.getButton('Open file').last().click();
  await editor.page.locator('.tab.active', { hasText: '.mcp.json' }).waitFor();
  await editor.screenshot('not-loaded');
});
