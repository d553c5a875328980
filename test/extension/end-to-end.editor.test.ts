import { execFileSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { startFakeProvider } from '../fakes/provider.ts';
import { projectRoot } from '../support/cli.ts';
import { startEditor } from '../support/editor.ts';
import { findPanel } from '../support/panel.ts';
import { isProcessRunning, listDescendants } from '../support/processes.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory, createTempRepository } from '../support/temporary-directory.ts';

const CART = `export function total(items, discount = 0) {
  const sum = items.reduce((cents, item) => cents + item.price, 0);
  return Math.round(sum * (1 - discount));
}
`;
const CHECK = `import assert from 'node:assert';
import { total } from './cart.js';

assert.equal(total([{ price: 250, quantity: 4 }], 0.1), 900);
console.log('1 check passed');
`;
const NOTE = 'Totals are whole cents: price times quantity, rounded once, after the discount.';

const gemini = await startFakeProvider('gemini', [
  {
    thinking: 'The check expects 900, so quantity must count.',
    ...createToolCallResponse('Read', { file_path: 'cart.js' }),
  },
  {
    text: 'The sum leaves out each quantity.',
    ...createToolCallResponse('Edit', {
      file_path: 'cart.js',
      old_string: 'item.price',
      new_string: 'item.price * item.quantity',
    }),
  },
  createToolCallResponse('Bash', { command: 'node check.js' }),
  createToolCallResponse('mcp__roundhouse__memory_store', { key: 'cart-totals', value: NOTE, namespace: 'decisions' }),
  '`total` now multiplies each price by its quantity, and the check passes. I noted the rounding rule in memory.',
]);
const openrouter = await startFakeProvider('openrouter', ({ step, toolResults }) =>
  step === 0
    ? createToolCallResponse('mcp__roundhouse__memory_retrieve', { key: 'cart-totals', namespace: 'decisions' })
    : `The fix follows the note: ${JSON.parse(toolResults.at(-1).text).value}`,
);

const vsix = path.join(createTempDirectory(), 'roundhouse.vsix');
execFileSync(process.execPath, ['scripts/package.ts', '--out', vsix], { cwd: projectRoot });
const workspaceRoot = createTempRepository({
  'cart.js': CART,
  'check.js': CHECK,
  'package.json': '{"type":"module"}\n',
});
const editor = await startEditor({
  vsix,
  workspace: workspaceRoot,
  settings: { 'editor.minimap.enabled': false },
  env: {
    ROUNDHOUSE_GEMINI_BASE_URL: gemini.env.ROUNDHOUSE_GEMINI_BASE_URL,
    ROUNDHOUSE_OPENROUTER_BASE_URL: openrouter.env.ROUNDHOUSE_OPENROUTER_BASE_URL,
  },
});
afterAll(() => Promise.all([editor.close(), gemini.close(), openrouter.close()]));

const listChildProcesses = () =>
  listDescendants(editor.server.pid).filter(({ command }) => command.includes('-child.js'));

async function selectProvider(provider, key) {
  await editor.modelStatus.click();
  await editor.pickItem(provider);
  await editor.submitInput(key);
  await editor.page.getByText(' context').first().waitFor();
  await editor.pickItem('default');
  await expect.poll(() => editor.modelStatus.innerText()).toContain(`${provider}:`);
}

async function runAgent(agent, task) {
  await editor.runCommand('Roundhouse: Run Agent');
  await editor.pickItem(agent);
  await editor.submitInput(task);
}

test('the .vsix is at most 25 MB on Linux and 40 MB elsewhere', () => {
  expect(statSync(vsix).size).toBeLessThanOrEqual(process.platform === 'linux' ? 25e6 : 40e6);
});

test('a coder on Gemini fixes a bug, runs the check, and stores a note that appears in the memory tree', async () => {
  await editor.openFile('cart.js');
  await selectProvider('Gemini', gemini.key);
  await runAgent('coder', 'check.js fails. Fix the cart total, and note the rule for the reviewer.');
  const panel = await findPanel(editor);
  await panel.waitForText('I noted the rounding rule');
  await panel.waitUntilIdle();

  expect(gemini.rejections).toEqual([]);
  expect(readFileSync(path.join(workspaceRoot, 'cart.js'), 'utf8')).toContain('item.price * item.quantity');
  expect(gemini.requests[3].toolResults.at(-1).text).toContain('1 check passed');
  await editor.runCommand('Roundhouse: Focus on Memory View');
  await editor.page.locator('.sidebar .monaco-list-row', { hasText: 'cart-totals' }).waitFor();
  await editor.setSidebarWidth(480);
  await editor.screenshot('end-to-end-coder-dark');
  await editor.setTheme('light');
  await editor.screenshot('end-to-end-coder-light');
});

test("a reviewer on OpenRouter retrieves the coder's note, and has no Edit tool", async () => {
  await selectProvider('OpenRouter', openrouter.key);
  await runAgent('reviewer', 'Review the fix against our decisions.');
  const panel = await findPanel(editor);
  await panel.waitForText(`The fix follows the note: ${NOTE}`);

  expect(openrouter.rejections).toEqual([]);
  expect(openrouter.requests[0].toolNames).not.toContain('Edit');
  await editor.screenshot('end-to-end-reviewer-light');
  await editor.setTheme('dark');
  await editor.screenshot('end-to-end-reviewer-dark');
});

test('closing the window terminates both child processes', async () => {
  const pids = listChildProcesses().map(({ pid }) => pid);
  expect(pids).toHaveLength(2);
  await editor.page.close({ runBeforeUnload: true });
  await expect.poll(() => pids.filter(isProcessRunning)).toEqual([]);
});
