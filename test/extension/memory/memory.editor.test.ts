import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, afterEach, expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { startMcp } from '../../support/mcp-client.ts';
import { createTempDirectory, createTempRepository } from '../../support/temporary-directory.ts';

const workspaceRoot = createTempRepository({ 'index.js': '' });
const homeDirectory = createTempDirectory();
const editor = await startEditor({
  workspace: workspaceRoot,
  env: { HOME: homeDirectory },
  settings: { 'files.autoSave': 'off' },
});
const { page } = editor;
const cliOptions = { cwd: workspaceRoot, env: { ROUNDHOUSE_HOME: editor.home } };
const client = startMcp(cliOptions);
afterAll(() => Promise.all([editor.close(), client.close()]));
afterEach(({ task }) => task.result.state === 'fail' && editor.screenshot('memory-failed'));

const pane = page.locator('.pane', { has: page.locator('.pane-header', { hasText: 'Memory' }) });
const getTreeRow = (text) => pane.locator('.monaco-list-row', { hasText: text }).first();
const editorLines = page.locator('.editor-instance .view-lines');
const readDocumentText = async () => (await editorLines.innerText()).replaceAll('\u00a0', ' ');
const readStoredValue = async (key, namespace) => (await client.retrieve(key, { namespace })).value;

const dialogInput = page.locator('.quick-input-widget input:visible').last();

async function importFile(content) {
  writeFileSync(path.join(workspaceRoot, 'memory-store.json'), JSON.stringify(content));
  await editor.runCommand('Roundhouse: Import Memory');
  await editor.pickItem('memory-store.json');
}

test('an empty memory shows the welcome text, and "Recover its memory" restores the entries of a moved project', async () => {
  const previousRoot = createTempDirectory();
  await runCli(['memory', 'add', 'release', 'Tag on Fridays'], { ...cliOptions, cwd: previousRoot });
  renameSync(previousRoot, path.join(homeDirectory, 'moved'));
  await editor.runCommand('Roundhouse: Focus on Memory View');
  await pane.getByText('No notes yet').waitFor();
  await pane.getByText('Recover its memory').waitFor();
  await editor.screenshot('memory-empty');
  await pane.getByText('Recover its memory').click();
  await editor.pickItem(previousRoot);
  await getTreeRow('Tag on Fridays').waitFor();
  // The list renders only the rows that fit, so collapse the other views.
  for (const name of ['Agent', 'Swarm']) await page.locator('.pane-header .title', { hasText: name }).click();
});

test("the tree shows another process's writes, and removes an entry when it expires", async () => {
  await client.initialize();
  await client.store('auth/../tokens?#$(bug)', 'Tokens are signed with RS256', { namespace: 'design' });
  await client.store('freeze', 'No deploys until the audit ends', { ttl: 7300 });
  await getTreeRow('expires in 2 hours').waitFor();
  expect(await getTreeRow('default').innerText()).toContain('2 entries');
  await client.store('brief', 'Soon gone', { ttl: 600 });
  await getTreeRow('brief').waitFor();
  await client.store('brief', 'Soon gone', { ttl: 1 });
  await getTreeRow('brief').waitFor({ state: 'detached' });
});

test('an open entry document reloads after a write, and saving it stores the value and preserves the expiry', async () => {
  await getTreeRow('tokens?#$(bug)').click();
  await expect.poll(readDocumentText).toBe('Tokens are signed with RS256');
  await client.store('auth/../tokens?#$(bug)', 'Tokens are signed with ES256', { namespace: 'design' });
  await expect.poll(readDocumentText).toBe('Tokens are signed with ES256');

  const { expiresAt } = await client.retrieve('freeze');
  await getTreeRow('freeze').click();
  await expect.poll(readDocumentText).toContain('No deploys');
  await editorLines.click();
  await page.keyboard.press('Control+End');
  await page.keyboard.insertText(' in März');
  await page.keyboard.press('Control+s');
  await expect
    .poll(() => client.retrieve('freeze'))
    .toMatchObject({ value: 'No deploys until the audit ends in März', author: 'user', expiresAt });
  await getTreeRow('freeze').hover();
  await editor.screenshot('memory-dark');
});

async function runContextMenuItem(rowText, label) {
  await getTreeRow(rowText).click({ button: 'right' });
  const item = page.locator('.monaco-menu .action-label', { hasText: label });
  await item.hover();
  await page.keyboard.press('Enter');
}

async function appendToDocument(text) {
  await editorLines.click();
  await page.keyboard.press('Control+End');
  await page.keyboard.insertText(text);
}

test('a paragraph under the key logo.png opens as wrapped text, and shows as stale when its source changes', async () => {
  writeFileSync(path.join(workspaceRoot, 'index.js'), 'one\ntwo\n');
  await client.store('logo.png', 'The logo is generated. '.repeat(20), { sources: ['index.js:2'] });
  await getTreeRow('logo.png').click();
  await expect.poll(readDocumentText).toContain('The logo is generated.');
  await expect.poll(() => editorLines.locator('.view-line').count()).toBeGreaterThan(2);
  writeFileSync(path.join(workspaceRoot, 'index.js'), 'one\nthree\n');
  await expect.poll(() => getTreeRow('logo.png').innerText()).toContain('stale');
  // The row that was clicked shows no tooltip until the pointer has left it.
  await editorLines.click();
  await getTreeRow('logo.png').getByText('logo.png').hover();
  await page.getByText('Stale: its sources have changed (index.js:2)').waitFor();
  await editor.screenshot('memory-stale');
  await runContextMenuItem('logo.png', 'Edit Sources');
  await page.locator('.quick-input-message', { hasText: 'up to date' }).waitFor();
  await page.keyboard.press('Enter');
  await expect.poll(() => getTreeRow('logo.png').innerText()).not.toContain('stale');
});

test('Pin, Unpin and Edit Expiry change the entry', async () => {
  for (const [name, expectedPinned] of [
    ['Pin', true],
    ['Unpin', undefined],
  ]) {
    await getTreeRow('logo.png').hover();
    await getTreeRow('logo.png').getByRole('button', { name, exact: true }).click();
    await expect.poll(async () => (await client.retrieve('logo.png')).pinned).toBe(expectedPinned);
  }
  await runContextMenuItem('logo.png', 'Edit Expiry');
  await page.locator('.quick-input-message', { hasText: 'A duration' }).waitFor();
  await editor.submitInput('3d');
  await getTreeRow('expires in 3 days').waitFor();
});

test('saving after another process stored a value of the same length reports a conflict', async () => {
  await client.store('logo.png', 'aaaa');
  await expect.poll(readDocumentText).toBe('aaaa');
  await appendToDocument(' edited');
  await client.store('logo.png', 'bbbb');
  await page.keyboard.press('Control+s');
  await editor.waitForNotification('is newer');
  expect(await readStoredValue('logo.png')).toBe('bbbb');
  await page.getByRole('button', { name: 'Overwrite' }).click();
  await expect.poll(() => readStoredValue('logo.png')).toBe('aaaa edited');
});

test('saving an entry that expired while it was edited asks first and keeps an expiry, and Purge removes it', async () => {
  await appendToDocument(' again');
  await client.store('logo.png', 'aaaa edited', { ttl: 0.001 });
  await getTreeRow('logo.png').waitFor({ state: 'detached' });
  await page.keyboard.press('Control+s');
  const dialog = page.locator('.monaco-dialog-box');
  await dialog.getByText('has expired').waitFor();
  await editor.screenshot('memory-expired');
  await dialog.getByRole('button', { name: 'Store Again' }).click();
  await expect
    .poll(() => client.retrieve('logo.png'))
    .toMatchObject({ value: 'aaaa edited again', expiresAt: expect.any(String) });
  await runContextMenuItem('logo.png', 'Purge');
  await dialog.getByRole('button', { name: 'Purge' }).click();
  await editor.waitForNotification('Purged 1 entry');
  expect((await runCli(['memory', 'history', 'logo.png', '--json'], cliOptions)).stdout.trim()).toBe('[]');
});

test('Add Memory Entry stores an entry, and Search Memory ranks it first for a question', async () => {
  await editor.runCommand('Roundhouse: Add Memory Entry');
  for (const [prompt, text] of [
    ['The namespace', 'design'],
    ['The key', 'queue'],
    ['The note', 'Failed jobs are retried three times'],
  ]) {
    await page.locator('.quick-input-message', { hasText: prompt }).waitFor();
    await editor.submitInput(text);
  }
  await expect.poll(() => readStoredValue('queue', 'design')).toBe('Failed jobs are retried three times');

  await editor.setTheme('light');
  await editor.runCommand('Roundhouse: Search Memory');
  await page.getByPlaceholder('A question, keywords').fill('How often do we retry a job before a deploy?');
  const results = page.locator('.quick-input-widget .monaco-list-row');
  await expect
    .poll(() => results.allInnerTexts())
    .toEqual([expect.stringContaining('queue'), expect.stringContaining('freeze')]);
  await editor.screenshot('memory-search-light');
  await editor.pickItem('queue');
  await expect.poll(readDocumentText).toBe('Failed jobs are retried three times');
});

test('deleting requires confirmation, and Undo Memory Change restores the entry', async () => {
  const dialog = page.locator('.monaco-dialog-box');
  await getTreeRow('queue').hover();
  await getTreeRow('queue').getByRole('button', { name: 'Delete' }).click();
  await dialog.getByRole('button', { name: 'Cancel' }).click();
  await getTreeRow('design').click();
  await page.keyboard.press('Delete');
  await dialog.getByText('Delete 2 entries from design?').waitFor();
  expect(await readStoredValue('queue', 'design')).not.toBeNull();
  await dialog.getByRole('button', { name: 'Delete' }).click();
  await expect.poll(() => readStoredValue('queue', 'design')).toBeNull();

  await editor.runCommand('Roundhouse: Undo Memory Change');
  await page.getByText('was: Failed jobs').waitFor();
  await editor.screenshot('memory-undo-light');
  await editor.pickItem('was: Failed jobs');
  await expect.poll(() => readStoredValue('queue', 'design')).toBe('Failed jobs are retried three times');
});

test('Enable Semantic Search downloads the models, and a query with no shared keyword then finds the entry', async () => {
  const button = pane.getByRole('button', { name: 'Enable Semantic Search' });
  await pane.hover();
  await button.click();
  await page.locator('.monaco-dialog-box').getByRole('button', { name: 'Download' }).click();
  await button.waitFor({ state: 'detached' });
  await expect.poll(async () => (await client.search('crashed tasks run again')).results[0]?.key).toBe('queue');
});

test('export writes every entry, an invalid file imports nothing, and 100,000 imported entries are paginated', async () => {
  const exportPath = path.join(homeDirectory, `${path.basename(workspaceRoot)}-memory.json`);
  await editor.runCommand('Roundhouse: Export Memory');
  await expect.poll(() => dialogInput.inputValue()).toBe(exportPath);
  await dialogInput.press('Enter');
  await editor.waitForNotification('Exported 3 entries');
  expect(JSON.parse(readFileSync(exportPath, 'utf8')).entries).toHaveLength(3);

  await importFile({ archive: [{ key: 'no value' }] });
  await editor.waitForNotification('Nothing was imported');

  const archive = Array.from({ length: 100_000 }, (_, index) => ({
    key: `n${100_000 + index}`,
    value: `Note ${index}`,
  }));
  await importFile({ archive });
  await getTreeRow('100,000 entries').click();
  await getTreeRow('n100000').waitFor();
  await editor.screenshot('memory-large-light');
  await page.keyboard.press('End');
  await getTreeRow('Show more').click();
  await getTreeRow('n100200').waitFor();
});

test('a search with many matches says how many are shown, and "Show more matches" doubles them', async () => {
  await editor.runCommand('Roundhouse: Search Memory');
  await page.getByPlaceholder('A question, keywords').fill('n1*');
  await page.getByText('the best 30 matches').waitFor();
  await page.keyboard.press('ArrowUp');
  await page.locator('.quick-input-widget').getByText('Show more matches').click();
  await page.getByText('the best 60 matches').waitFor();
  await editor.screenshot('memory-search-more');
  await page.keyboard.press('Escape');
});

test('Undo Memory Change reverts an import of 100,000 entries in one step', async () => {
  await editor.runCommand('Roundhouse: Undo Memory Change');
  await editor.pickItem('import of memory-store.json (100,000 entries)');
  await editor.waitForNotification('Undid the import');
  expect(await readStoredValue('n100000', 'archive')).toBeNull();
});

test('a corrupt store is named in the view, which recovers after the file is renamed', async () => {
  const file = path.join(editor.home, 'global-memory.db');
  writeFileSync(file, 'garbage');
  await pane.getByText('global-memory.db is damaged').waitFor();
  await editor.screenshot('memory-damaged-light');
  renameSync(file, `${file}.damaged`);
  await getTreeRow('default').waitFor();
});

test('an open entry document is restored after a window reload', async () => {
  await editor.reload();
  await expect.poll(readDocumentText).toBe('Failed jobs are retried three times');
});
