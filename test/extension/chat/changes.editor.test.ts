import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, afterEach, beforeEach, expect, test } from 'vitest';
import { startEditor } from '../../support/editor.ts';
import { answerDialog, openPanel } from '../../support/panel.ts';
import { isProcessRunning, listDescendants } from '../../support/processes.ts';
import { createDeferredResponse, createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import {
  createTempDirectory,
  createTempRepository,
  runGitSync,
  writeFiles,
} from '../../support/temporary-directory.ts';

const LINES = 'one\ntwo\nthree\nfour\nfive\nsix\n';
const workspaceRoot = createTempRepository({ '.gitignore': 'ignored/\n', 'tsconfig.json': '{}' });
const secondRoot = createTempDirectory({ 'other.txt': LINES });
const outsideDirectory = createTempDirectory({ 'a.txt': 'Outside A.\n', 'b.txt': 'Outside B.\n' });
const serializeWorkspace = (...roots) => JSON.stringify({ folders: roots.map((root) => ({ path: root })) });
const workspaceJson = serializeWorkspace(workspaceRoot, secondRoot);
const workspaceFile = path.join(createTempDirectory({ 'two.code-workspace': workspaceJson }), 'two.code-workspace');
const model = await startScriptedModel();
const settings = { 'typescript.disableAutomaticTypeAcquisition': true, 'editor.quickSuggestions': false };
const editor = await startEditor({ workspace: workspaceFile, env: model.env, settings });
const { page } = editor;
let panel = await openPanel(editor);

beforeEach(() => panel.startNewConversation());
afterEach(async () => {
  await page.keyboard.press('Escape');
  await editor.runCommand('Roundhouse: Stop');
  await panel.waitUntilIdle();
  if (await panel.find('.chooseMode', 'Ask').isVisible()) await selectMode('Auto');
  expect(model.rejections).toEqual([]);
});
afterAll(() => Promise.all([editor.close(), model.close()]));

const readDiskText = (name) => readFileSync(path.resolve(workspaceRoot, name), 'utf8');
const createReadCall = (file_path) => createToolCallResponse('Read', { file_path });
const createEditCalls = (file_path, old_string, new_string) => [
  createReadCall(file_path),
  createToolCallResponse('Edit', { file_path, old_string, new_string }),
];
const createBashCall = (command) => createToolCallResponse('Bash', { command });
const editorLines = page.locator('.editor-instance .view-lines');
const getChangedFileRow = (name) => panel.find('.changed-file', name).last();
const clickFileAction = (action, name) =>
  getChangedFileRow(name)
    .getByRole('button', { name: new RegExp(`^${action} `) })
    .click();

async function reloadWindow() {
  await editor.reload();
  panel = await openPanel(editor);
}

async function typeAtStart(name, text) {
  await editor.openFile(name);
  await page.locator('.tab.active', { hasText: name }).waitFor();
  await editorLines.click();
  await page.keyboard.press('Control+Home');
  await page.keyboard.type(text);
  await page.locator('.tab.dirty', { hasText: name }).waitFor();
}

async function typeAndSave(name, text) {
  await typeAtStart(name, text);
  await page.keyboard.press('Control+S');
  await page.locator('.tab.active:not(.dirty)', { hasText: name }).waitFor();
}

async function selectMode(label) {
  await panel.find('.chooseMode').click();
  await editor.pickItem(new RegExp(label));
  await panel.find('.chooseMode', label).waitFor();
}

/** On a machine without a sandbox, a command requires approval. */
async function approveIfRequested(expectedElement) {
  await panel.approval.or(expectedElement).first().waitFor();
  if (await panel.approval.isVisible()) await panel.answerApproval('Allow once');
  await expectedElement.waitFor();
}

test("a running command's output streams without ANSI codes, and Stop kills the command", async () => {
  model.queueResponses(createBashCall("printf '\\033[32mbuilding\\033[0m 10%%\\rbuilding 50%%\\n'; sleep 987"));
  await panel.send('Build');
  await approveIfRequested(panel.find('.tool[data-status=running] .tool-output', 'building 50%'));
  expect(await panel.find('.tool-output').innerText()).toBe('building 50%');
  const listSleepProcesses = () => listDescendants(editor.server.pid).filter(({ command }) => command === 'sleep 987');
  await expect.poll(listSleepProcesses).toHaveLength(1);
  await panel.getButton('Stop').click();
  await panel.find('.tool[data-status=stopped]', 'building 50%').waitFor();
  await expect.poll(listSleepProcesses).toEqual([]);
});

test('a double click approves only the first of two requests, and Alt+N denies the second', async () => {
  const calls = ['a.txt', 'b.txt'].flatMap((name) => createReadCall(path.join(outsideDirectory, name)).calls);
  model.queueResponses({ calls });
  await panel.send('Read both');
  await panel.approval.getByRole('button', { name: 'Allow once' }).dblclick();
  await panel.find('.tool[data-status=done]').waitFor();
  await panel.approval.waitFor();
  await panel.pressApprovalShortcut('Alt+n');
  await panel.waitUntilIdle();
  const results = model.getLastRequest().toolResults.map(({ text }) => text);
  expect(results).toHaveLength(2);
  expect(results).toContainEqual(expect.stringContaining('Outside'));
  expect(results).toContainEqual(expect.not.stringContaining('Outside'));
  await panel.find('.tool[data-status=denied]').waitFor();
});

test('"Always allow" also approves a later read in the same directory', async () => {
  const libraryDirectory = createTempDirectory({ 'a.txt': 'Library A.\n', 'b.txt': 'Library B.\n' });
  model.queueResponses(
    createReadCall(path.join(libraryDirectory, 'a.txt')),
    createReadCall(path.join(libraryDirectory, 'b.txt')),
  );
  await panel.send('Read the library');
  await panel.answerApproval('Always allow');
  await panel.waitUntilIdle();
  expect(model.getLastToolResult()).toContain('Library B.');
});

test('Ask mode requests approval for a read, and shows the diff of an edit before applying it', async () => {
  writeFiles(workspaceRoot, { 'asked.txt': LINES });
  await selectMode('Ask');
  model.queueResponses(...createEditCalls('asked.txt', 'two', 'TWO'));
  await panel.send('Edit and look');
  await panel.answerApproval('Allow once');
  await panel.find('.approval .diff-added', 'TWO').waitFor();
  expect(readDiskText('asked.txt')).toBe(LINES);
  await panel.pressApprovalShortcut('Alt+y');
  await panel.waitUntilIdle();
  expect(readDiskText('asked.txt')).toContain('TWO');
});

test('an approval request while the panel is hidden shows a notification and a badge', async () => {
  const response = createDeferredResponse(createReadCall(path.join(outsideDirectory, 'a.txt')));
  model.queueResponses(response);
  await panel.send('Read it');
  await editor.runCommand('View: Show Explorer');
  await page.locator('.explorer-folders-view').waitFor();
  response.release();
  await (await editor.waitForNotification('waiting for your approval')).getByRole('button', { name: 'Show' }).click();
  const badge = page.locator('.activitybar .badge[aria-label*=Roundhouse]');
  await badge.waitFor();
  await panel.answerApproval('Deny');
  await badge.waitFor({ state: 'hidden' });
});

test('files changed by edits and commands open as diffs, and are kept or undone individually', async () => {
  writeFiles(workspaceRoot, { 'kept.txt': LINES, 'undone.txt': LINES, 'moved.txt': LINES });
  runGitSync(workspaceRoot, 'add', 'kept.txt');
  const readGitState = () => [
    runGitSync(workspaceRoot, 'ls-files', '--stage'),
    runGitSync(workspaceRoot, 'for-each-ref'),
  ];
  const initialGitState = readGitState();
  model.queueResponses(
    ...createEditCalls('kept.txt', 'two', 'TWO'),
    ...createEditCalls('undone.txt', 'six', 'SIX'),
    createBashCall('mv moved.txt created.txt'),
  );
  await panel.send('Change things');
  await approveIfRequested(panel.find('.changes', '4 files changed'));
  await panel.waitUntilIdle();
  expect(await getChangedFileRow('kept.txt').locator('.line-counts').innerText()).toMatch(/\+1\s+−1/);

  await clickFileAction('Show changes', 'kept.txt');
  await page
    .locator('.monaco-diff-editor .original .view-lines', { hasText: 'two' })
    .first()
    .waitFor({ state: 'attached' });
  await page.locator('.monaco-diff-editor .modified .view-lines', { hasText: 'TWO' }).first().waitFor();
  await panel.getButton('Review').click();
  await page.locator('.multiDiffEntry', { hasText: 'moved.txt' }).waitFor();

  await clickFileAction('Keep', 'kept.txt');
  for (const name of ['undone.txt', 'moved.txt', 'created.txt']) {
    await clickFileAction('Undo', name);
    await getChangedFileRow(name).getByText('Undone', { exact: true }).waitFor();
  }
  expect(readDiskText('kept.txt')).toBe(LINES.replace('two', 'TWO'));
  expect(readDiskText('undone.txt')).toBe(LINES);
  expect(readDiskText('moved.txt')).toBe(LINES);
  expect(readdirSync(workspaceRoot)).not.toContain('created.txt');
  expect(readGitState()).toEqual(initialGitState);

  await reloadWindow();
  await getChangedFileRow('kept.txt').getByText('Kept', { exact: true }).waitFor();
  await panel.runTurn('What now?');
  expect(model.getLastRequest().lastText).toMatch(/The user undid.*undone\.txt/s);
  await editor.runCommand('View: Close All Editors');
});

test('rolling back an earlier turn reverts later turns in every root, lists what it cannot restore, and can be redone', async () => {
  const otherFile = path.join(secondRoot, 'other.txt');
  writeFiles(workspaceRoot, { 'twice.txt': LINES, 'conflicting.txt': LINES });
  model.queueResponses(
    ...createEditCalls('twice.txt', 'one', 'ONE'),
    ...createEditCalls(otherFile, 'one', 'ONE'),
    ...createEditCalls('conflicting.txt', 'one', 'ONE'),
  );
  await panel.runTurn('First turn');
  model.queueResponses(
    ...createEditCalls('twice.txt', 'ONE', 'Uno'),
    createBashCall('mkdir ignored env && touch ignored/log env/pyvenv.cfg'),
  );
  await panel.send('Second turn');
  await approveIfRequested(panel.find('.changes', '2 files changed'));
  await panel.waitUntilIdle();
  expect(readDiskText(otherFile)).toContain('ONE');
  writeFiles(workspaceRoot, { 'conflicting.txt': 'My own words.\n' });

  await editor.runCommand('Roundhouse: Roll Back a Turn');
  await editor.pickItem('First turn');
  expect(await answerDialog(editor, 'This and Later Turns')).toMatch(
    /also undoes 1 later turn, .*twice\.txt.*deletes .*ignored\/log.*Cannot be restored.*\/env/s,
  );
  await panel.find('.notice.warning', /Not undone: .*conflicting\.txt/).waitFor();
  expect(readDiskText('twice.txt')).toBe(LINES);
  expect(readDiskText(otherFile)).toBe(LINES);
  expect(readDiskText('conflicting.txt')).toBe('My own words.\n');
  expect(readdirSync(workspaceRoot)).not.toContain('ignored');
  await page.screenshot({ path: 'test-results/changes-conflict.png' });

  await panel.getButton('Write conflict markers').click();
  await expect.poll(() => readDiskText('conflicting.txt')).toMatch(/^<{7} current\nMy own words.\n={7}\none\n/);
  await clickFileAction('Redo', 'conflicting.txt');
  await expect.poll(() => readDiskText('conflicting.txt')).toBe('My own words.\n');
  await editor.runCommand('Roundhouse: Redo a Turn');
  await editor.pickItem('First turn');
  await expect.poll(() => readDiskText('twice.txt')).toContain('ONE');
  await panel.getButton('Redo').click();
  await expect.poll(() => readDiskText('twice.txt')).toContain('Uno');
  await editor.runCommand('View: Close All Editors');
});

test("rolling back a turn that a reload interrupted preserves the user's saved file", async () => {
  writeFiles(workspaceRoot, { 'interrupted.txt': LINES, 'saved.txt': LINES });
  const unfinishedResponse = createDeferredResponse('Lost.');
  const secondResponse = createDeferredResponse(createReadCall('interrupted.txt'));
  model.queueResponses(...createEditCalls('interrupted.txt', 'one', 'ONE'), secondResponse, unfinishedResponse);
  await panel.send('Begin');
  await secondResponse.requested;
  await typeAndSave('saved.txt', 'typed');
  secondResponse.release();
  await unfinishedResponse.requested;
  await reloadWindow();
  await panel.getButton('Roll back').click();
  await answerDialog(editor, 'Roll Back');
  await expect.poll(() => readDiskText('interrupted.txt')).toBe(LINES);
  expect(readDiskText('saved.txt')).toBe(`typed${LINES}`);
});

test('killing the extension host terminates the running command, and Continue resumes the turn', async () => {
  model.queueResponses(createBashCall('sleep 986'), 'Resumed.');
  await panel.send('Wait a while');
  await approveIfRequested(panel.find('.tool[data-status=running]'));
  const findProcesses = (pattern) => listDescendants(editor.server.pid).filter(({ command }) => pattern.test(command));
  await expect.poll(() => findProcesses(/^sleep 986/)).toHaveLength(1);
  const children = findProcesses(/^sleep 986|(proxy|mcp)-child\.js/);
  process.kill(findProcesses(/proxy-child\.js/)[0].parent, 'SIGKILL');
  await expect.poll(() => children.filter(({ pid }) => isProcessRunning(pid))).toEqual([]);
  await reloadWindow();
  await panel.find('.tool[data-status=interrupted]', 'sleep 986').waitFor();
  await panel.getButton('Continue').click();
  await panel.waitForText('Resumed.');
});

test("the agent reads and edits an unsaved buffer, and Undo preserves the user's typing", async () => {
  writeFiles(workspaceRoot, { 'unsaved.txt': LINES });
  await typeAtStart('unsaved.txt', 'typed');
  model.queueResponses(...createEditCalls('unsaved.txt', 'five', 'FIVE'));
  await panel.runTurn('Shout five');
  expect(model.getLastRequest().toolResults[0].text).toContain('typedone');
  await editorLines.filter({ hasText: /typedone.*FIVE/ }).waitFor();
  expect(readDiskText('unsaved.txt')).toBe(LINES);
  await clickFileAction('Undo', 'unsaved.txt');
  await expect.poll(() => editorLines.innerText()).not.toContain('FIVE');
  expect(await editorLines.innerText()).toContain('typedone');
});

test('Write fails if the user typed in the file after the agent read it', async () => {
  writeFiles(workspaceRoot, { 'raced.txt': LINES });
  const writeResponse = createDeferredResponse(
    createToolCallResponse('Write', { file_path: 'raced.txt', content: 'All new.\n' }),
  );
  model.queueResponses(createReadCall('raced.txt'), writeResponse);
  await panel.send('Rewrite it');
  await writeResponse.requested;
  await typeAtStart('raced.txt', 'mine');
  // Messages reach the extension host in order, so after this round trip it has the typed text.
  await panel.input.fill('@');
  await panel.find('#suggestions [aria-selected=true]').waitFor();
  await panel.input.clear();
  writeResponse.release();
  await panel.find('.tool[data-status=failed]', 'raced.txt').waitFor();
  expect(await editorLines.innerText()).toContain('mineone');
  expect(readDiskText('raced.txt')).toBe(LINES);
});

test('a rollback preserves the saves and renames that the user made during the turn', async () => {
  writeFiles(workspaceRoot, { 'both.txt': LINES, 'mine.txt': LINES, 'a-draft.txt': LINES });
  const finalResponse = createDeferredResponse('Done.');
  model.queueResponses(...createEditCalls('both.txt', 'five', 'FIVE'), finalResponse);
  await panel.send('Shout five');
  await finalResponse.requested;
  for (const name of ['both.txt', 'mine.txt']) await typeAndSave(name, 'typed');
  await editor.runCommand('File: Reveal Active File in Explorer View');
  await page.locator('.explorer-item', { hasText: 'a-draft.txt' }).click();
  await page.keyboard.press('F2');
  await page.locator('.explorer-item input').fill('renamed.txt');
  await page.keyboard.press('Enter');
  await page.locator('.tab', { hasText: 'renamed.txt' }).waitFor();
  finalResponse.release();

  await editor.runCommand('Roundhouse: Go to Conversation');
  await panel.getButton('Roll back').click();
  expect(await answerDialog(editor, 'Roll Back')).not.toContain('mine.txt');
  await getChangedFileRow('both.txt').getByText('Undone', { exact: true }).waitFor();
  expect(readDiskText('both.txt')).toBe(`typed${LINES}`);
  expect(readDiskText('mine.txt')).toBe(`typed${LINES}`);
  expect(readDiskText('renamed.txt')).toBe(LINES);
});

test('a rollback preserves what the user saved while a command ran, in the file that the command changed too', async () => {
  writeFiles(workspaceRoot, { 'during.txt': LINES });
  model.queueResponses(
    createBashCall('echo seven >> during.txt; echo waiting; until [ -e finished ]; do sleep 0.1; done'),
  );
  await panel.send('Append');
  await approveIfRequested(panel.find('.tool-output', 'waiting'));
  await typeAndSave('during.txt', 'typed');
  writeFiles(workspaceRoot, { finished: '' });
  await panel.waitUntilIdle();
  await clickFileAction('Undo', 'during.txt');
  await expect.poll(() => readDiskText('during.txt')).toBe(`typed${LINES}`);
});

test('a workspace folder that is added between turns is readable in the next turn', async () => {
  const thirdRoot = createTempDirectory({ 'third.txt': 'In the third root.\n' });
  await panel.runTurn('Hello');
  writeFileSync(workspaceFile, serializeWorkspace(workspaceRoot, secondRoot, thirdRoot));
  await editor.openFile('third.txt');
  model.queueResponses(createReadCall(path.join(thirdRoot, 'third.txt')));
  await panel.runTurn('Read it');
  expect(model.getLastToolResult()).toContain('In the third root.');
});

test('Fix with Roundhouse starts a conversation with the diagnostic and the surrounding lines', async () => {
  writeFiles(workspaceRoot, { 'wrong.ts': "export const size: number = 'big';\n" });
  await editor.openFile('wrong.ts');
  await page.locator('.editor-instance .squiggly-error').first().waitFor({ state: 'attached' });
  await editorLines.getByText('size').click();
  model.queueResponses(...createEditCalls('wrong.ts', "'big'", '9'), 'Fixed.');
  await page.keyboard.press('Control+.');
  const quickFixItem = page.locator('.action-widget .monaco-list-row', { hasText: 'Fix with Roundhouse' });
  // The menu ignores the pointer until it has moved.
  await quickFixItem.hover({ force: true });
  await quickFixItem.click();
  await panel.waitForText('Fixed.');
  expect(model.getLastRequest().userTexts[0]).toMatch(/= 'big';[\s\S]*wrong\.ts:1:14 error: Type 'string'/);
  expect(readDiskText('wrong.ts')).toContain('= 9;');
});

test('an edit result lists the diagnostics that the edit introduced, and omits existing ones', async () => {
  writeFiles(workspaceRoot, { 'typed.ts': 'export const old: string = 1;\nexport const count: number = 2;\n' });
  model.queueResponses(...createEditCalls('typed.ts', '= 2', "= 'two'"));
  await panel.runTurn('Break it');
  expect(model.getLastToolResult()).toMatch(/typed\.ts:2:14 error: Type 'string' is not assignable to type 'number'/);
  expect(model.getLastToolResult()).not.toContain('typed.ts:1:');

  model.queueResponses(
    createToolCallResponse('Write', { file_path: 'fresh.ts', content: 'export const flag: boolean = 3;\n' }),
  );
  await panel.runTurn('Add another');
  expect(model.getLastToolResult()).toMatch(/^fresh\.ts:1:14 error/m);
});
