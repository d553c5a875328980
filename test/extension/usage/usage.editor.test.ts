import { afterAll, expect, test } from 'vitest';
import { startFakeProvider } from '../../fakes/provider.ts';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { openPanel } from '../../support/panel.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';
import { recordCharges, withTestLedger } from '../../usage/fixture.ts';

const MODEL_WITH_MARKUP = 'vllm:<img src=x>';
const workspaceRoot = createTempRepository({ 'README.md': '# Sample\n' });
const provider = await startFakeProvider('openrouter', () => ({ text: 'All done.', usage: { cost: 0.05 } }));
const editor = await startEditor({
  workspace: workspaceRoot,
  env: provider.env,
  settings: { 'roundhouse.maxCostPerDay': 2 },
});
afterAll(() => Promise.all([editor.close(), provider.close()]));

const readSpendText = () => editor.page.locator('[id="roundhouse.roundhouse.roundhouse.spend"]').innerText();
const runInTerminal = (...args) =>
  runCli(args, { cwd: workspaceRoot, env: { ...provider.env, ROUNDHOUSE_HOME: editor.home } });

function createMonthOfCharges() {
  const models = [
    ['gemini:gemini-3.8-flash', 'conversation', 0.21],
    ['openrouter:deepseek/deepseek-v4.1-flash', 'swarm', 0.09],
    ['anthropic:claude-sonnet-5-6', 'client', 0.3],
    ['ollama:qwen3:8b', 'conversation', 0],
  ];
  return Array.from({ length: 29 }, (_, index) => 29 - index).flatMap((daysAgo) =>
    models.flatMap(([model, origin, usd], modelIndex) => {
      const charge = [daysAgo, model, origin, { input: 110_000, cached: 300_000, output: 9000 }, usd];
      return Array((daysAgo * daysAgo + modelIndex * (daysAgo + 1)) % (daysAgo % 7 > 1 ? 5 : 2)).fill(charge);
    }),
  );
}

test("the status bar and the usage view show another process's charges, and render markup in a model name as text", async () => {
  await expect.poll(readSpendText).toContain('$0.00 of $2.00 today');
  await editor.page.locator('[id="roundhouse.roundhouse.roundhouse.spend"]').click();
  const view = await editor.waitForWebview('.cards');
  await view.getByText('No requests in this period').waitFor();
  await editor.screenshot('usage-empty');

  recordCharges(editor.home, [
    ...createMonthOfCharges(),
    [1, MODEL_WITH_MARKUP, 'client', { input: 40_000, output: 900 }, null],
    [0, 'gemini:gemini-3.8-flash', 'conversation', { input: 600_000, cached: 900_000, output: 30_000 }, 1.25],
  ]);

  await expect.poll(readSpendText).toContain('$1.25 of $2.00 today');
  await expect.poll(() => view.locator('.column').count()).toBe(30);
  expect(await view.locator('tr', { hasText: MODEL_WITH_MARKUP }).first().innerText()).toMatch(/unknown$/);
  expect(await view.locator('img').count()).toBe(0);
  for (const theme of ['light', 'contrast', 'dark']) {
    await editor.setTheme(theme);
    await view.locator(`body.vscode-${theme.replace('contrast', 'high-contrast')}`).waitFor();
    await editor.screenshot(`usage-${theme}`);
  }

  await view.getByRole('button', { name: '7 days' }).click();
  await view.getByRole('button', { name: 'Tokens' }).click();
  await view.getByText('Tokens by day').waitFor();
  expect(await view.locator('.column').count()).toBe(7);
  await view.getByText('Latest requests').scrollIntoViewIfNeeded();
  await editor.screenshot('usage-tables');
});

test('the Doctor command reports a working OpenRouter key in its output channel', async () => {
  await editor.runCommand('Roundhouse: Doctor: Check Setup');
  await editor.waitForNotification('Roundhouse Doctor:');
  const report = editor.page.locator('.part.panel .view-lines');
  await expect.poll(() => report.innerText()).toMatch(/ok\s+OpenRouter\s+The\skey\sworks/);
  await editor.screenshot('doctor');
  await editor.runCommand('Notifications: Clear All Notifications');
  await editor.runCommand('View: Toggle Panel Visibility');
});

test("the editor's daily cap blocks the command line, and the panel and the usage view can raise it", async () => {
  recordCharges(editor.home, [[0, 'anthropic:claude-sonnet-5-6', 'client', { input: 300_000, output: 15_000 }, 0.75]]);
  expect(await runInTerminal('--task', 'Hello', '--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('daily cost cap'),
  });

  const panel = await openPanel(editor);
  await panel.send('Hello');
  await expect.poll(() => panel.approval.innerText()).toContain('Spend up to $2.00 more today?');
  await editor.screenshot('daily-cap-question');
  await panel.answerApproval('Stop here');
  await panel.waitUntilIdle();
  expect(provider.requests).toHaveLength(0);

  await panel.send('Hello again');
  await panel.answerApproval('Continue');
  await panel.waitForText('All done.');
  await expect.poll(readSpendText).toContain('$2.05 of $4.00 today');

  await (await editor.waitForWebview('.cards')).getByRole('button', { name: "Raise Today's Cap" }).click();
  await editor.submitInput('$1.50');
  await expect.poll(readSpendText).toContain('of $5.50 today');
  await editor.screenshot('daily-cap-raised');
});

test("a reload keeps another profile's lower daily cap, and the status bar shows that cap", async () => {
  withTestLedger(editor.home, (ledger) => ledger.setEditorCap(1));
  await editor.reload();
  await expect.poll(readSpendText).toContain('of $1.00 today');
});
