// Writes test-results/readme.png, which becomes docs/screenshot.png without its title bar and in 256 colors.
// Only the model's responses are scripted.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { startFakeProvider } from '../fakes/provider.ts';
import { runCli } from '../support/cli.ts';
import { startEditor } from '../support/editor.ts';
import { openPanel } from '../support/panel.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempRepository } from '../support/temporary-directory.ts';

const CART_SOURCE = `/** Returns the order total in whole cents. */
export function getTotal(items, discount = 0) {
  let subtotal = 0;
  for (const item of items) {
    subtotal += item.price;
  }
  return Math.round(subtotal * (1 - discount));
}

/** Orders of $50 or more ship free. */
export function getShipping(total) {
  return total >= 5000 ? 0 : 499;
}
`;
const CART_TESTS = `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { getShipping, getTotal } from './cart.js';

test('multiplies by the quantity', () => assert.equal(getTotal([{ price: 250, quantity: 4 }]), 1000));
test('rounds to whole cents', () => assert.equal(getTotal([{ price: 999, quantity: 1 }], 0.15), 849));
test('ships free from $50', () => assert.equal(getShipping(5000), 0));
`;
const FILES = {
  'shop/cart.js': CART_SOURCE,
  'shop/cart.test.js': CART_TESTS,
  'shop/package.json': '{"type": "module", "scripts": {"test": "node --test"}}\n',
};

const gemini = await startFakeProvider('gemini', [
  createToolCallResponse('Read', { file_path: 'cart.js' }),
  createToolCallResponse('Edit', {
    file_path: 'cart.js',
    old_string: 'item.price',
    new_string: 'item.price * item.quantity',
  }),
  'The total ignored quantities. It now multiplies each price by its quantity.',
]);
const workspaceRoot = path.join(createTempRepository(FILES), 'shop');
const editor = await startEditor({
  workspace: workspaceRoot,
  env: gemini.env,
  settings: {
    'editor.minimap.enabled': false,
    'breadcrumbs.enabled': false,
    'window.commandCenter': false,
    'git.openRepositoryInParentFolders': 'always',
  },
});
afterAll(() => Promise.all([editor.close(), gemini.close()]));

test('a fix that passes npm test shows the model, the verification and the cost in the panel', async () => {
  await runCli(['verify', '--set', 'npm test'], { cwd: workspaceRoot, env: { ROUNDHOUSE_HOME: editor.home } });
  await editor.openFile('cart.js');
  const panel = await openPanel(editor);
  await editor.page.setViewportSize({ width: 1100, height: 720 });
  await editor.setSidebarWidth(520);
  await panel.runTurn('The cart total is wrong. Fix it.');

  expect(gemini.rejections).toEqual([]);
  expect(readFileSync(path.join(workspaceRoot, 'cart.js'), 'utf8')).toContain('item.price * item.quantity');
  expect(await panel.find('.verification').last().innerText()).toMatch(/Verification passed\s+npm test/);
  expect(await panel.find('body').innerText()).toMatch(/gemini-3\.8-flash.*\$0\.0\d+/s);
  await editor.runCommand('Notifications: Clear All Notifications');
  for (const card of await panel.find('.tool', 'npm test').all()) await card.locator('[aria-expanded]').click();
  await panel.input.click();
  await panel.changes.scrollIntoViewIfNeeded();
  await editor.screenshot('readme');
});
