import { existsSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, afterEach, expect, test } from 'vitest';
import { startFakeProvider } from '../../fakes/provider.ts';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { answerDialog, findPanel, openPanel } from '../../support/panel.ts';
import { listDescendants } from '../../support/processes.ts';
import { createDeferredResponse, createToolCallResponse, neverRespond } from '../../support/scripted-model.ts';
import { createTempRepository, runGitSync, writeFiles } from '../../support/temporary-directory.ts';

const workspace = createTempRepository({ 'notes.txt': 'one\ntwo\n' });
/** The remaining responses of each conversation, by its first message. */
const scripts = new Map();
const provider = await startFakeProvider('openrouter', (turn) => {
  const next = [...scripts].find(([title]) => turn.userTexts[0].includes(title))?.[1].shift() ?? 'Done.';
  return typeof next === 'function' ? next(turn) : next;
});
const editor = await startEditor({ workspace, env: provider.env, settings: { 'roundhouse.model': 'vendor/first' } });
const { page } = editor;
let panel = await openPanel(editor);

afterEach(() => expect(provider.rejections).toEqual([]));
afterAll(() => Promise.all([editor.close(), provider.close()]));

const writeFile = (file_path, content = 'new\n') => createToolCallResponse('Write', { file_path, content });
const readFile = (name) => readFileSync(path.join(workspace, name), 'utf8');
const listRequests = (title) => provider.requests.filter(({ userTexts }) => userTexts[0].includes(title));
const listSleepProcesses = () =>
  listDescendants(editor.server.pid).filter(({ command }) => /^sleep 98\d$/.test(command));
const getRow = (title) => panel.find('.conversation-list li', title);
const openList = () => panel.find('.conversation-header > button').click();

async function startConversation(title, ...responses) {
  scripts.set(title, responses);
  await panel.startNewConversation();
  await panel.send(title);
  await panel.find('.conversation-title', title).waitFor();
}

async function switchTo(title) {
  await openList();
  await getRow(title).locator('.conversation-name').click();
  await panel.find('.conversation-title', title).waitFor();
}

async function clickRowAction(title, label) {
  await getRow(title).hover();
  await getRow(title).getByRole('button', { name: label }).click();
}

async function setMode(label) {
  await panel.send(`/mode ${label}`);
  await panel.find('.chooseMode', label).waitFor();
}

async function reloadWindow() {
  await editor.reload();
  panel = await findPanel(editor);
}

/** Saves a screenshot per theme, at the default sidebar width and at 200 px, and asserts that nothing overflows. */
async function checkLayouts(screenName, showScreen = async () => {}) {
  for (const theme of ['light', 'contrast', 'dark']) {
    await editor.setTheme(theme);
    for (const width of [200, 300]) {
      await editor.setSidebarWidth(width);
      await showScreen();
      await editor.screenshot(`sessions-${screenName}-${theme}-${width}`);
      const overflowing = await panel
        .find('header, main, footer, dialog, .conversation-actions')
        .evaluateAll((elements) => elements.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.className));
      expect(overflowing).toEqual([]);
    }
  }
}

test('Run Agent during a turn starts a second conversation, and each keeps its queue, draft and cost', async () => {
  const firstResponse = createDeferredResponse({ text: 'Parser answer.', usage: { cost: 0.25 } });
  const secondResponse = createDeferredResponse({ text: 'Lexer answer.', usage: { cost: 1.5 } });
  scripts.set('Explain the lexer', [secondResponse]);
  await startConversation('Explain the parser', firstResponse, { text: 'Follow-up answer.', usage: { cost: 0.25 } });
  const { signal } = await firstResponse.requested;
  await panel.send('Parser follow-up');
  await panel.input.fill('parser draft');

  await editor.runCommand('Roundhouse: Run Agent');
  await editor.pickItem('coder');
  await editor.submitInput('Explain the lexer');
  await secondResponse.requested;
  await panel.find('.other-conversations', '1 working').waitFor();
  expect(await panel.input.inputValue()).toBe('');
  expect(await panel.find('.queue li').count()).toBe(0);
  expect(signal.aborted).toBe(false);

  firstResponse.release();
  await panel.find('.other-conversations', '1 done').waitFor();
  secondResponse.release();
  await panel.find('.usage', '$1.50').waitFor();
  expect(await panel.find('.user-text, .prose').allInnerTexts()).toEqual(['Explain the lexer', 'Lexer answer.']);
  await switchTo('Explain the parser');
  await panel.find('.usage', '$0.50').waitFor();
  expect(await panel.find('.user-text').allInnerTexts()).toEqual(['Explain the parser', 'Parser follow-up']);
  expect(await panel.input.inputValue()).toBe('parser draft');
  await panel.input.clear();
});

test('each conversation has its own model and mode, and the status bar shows the model of the one in front', async () => {
  await panel.send('/model vendor/second');
  await editor.modelStatus.getByText('second').waitFor();
  await setMode('Plan');
  await switchTo('Explain the lexer');
  await editor.modelStatus.getByText('first').waitFor();
  await panel.runTurn('Again');
  expect(provider.requests.at(-1)).toMatchObject({ model: 'vendor/first', lastText: 'Again' });
  await switchTo('Explain the parser');
  await panel.runTurn('Again');
  expect(provider.requests.at(-1).model).toBe('vendor/second');
  expect(provider.requests.at(-1).lastText).toContain('Plan mode is on');
  await setMode('Auto');
});

test('the list shows waiting, working and done conversations, and a request waits in its own conversation', async () => {
  const protectedWrite = createDeferredResponse(writeFile('.envrc'));
  await startConversation('Set up the environment for the nightly integration tests', protectedWrite);
  await startConversation('Think for a long time', neverRespond);
  protectedWrite.release();
  await editor.waitForNotification('"Set up the environment for the nightly integration tests" is waiting');
  await editor.runCommand('Notifications: Clear All Notifications');
  expect(await panel.approval.count()).toBe(0);
  await openList();
  await expect
    .poll(() => panel.find('.conversation-list li').evaluateAll((rows) => rows.map((row) => row.dataset.status)))
    .toEqual(['waiting', 'working', 'done', 'done']);
  await checkLayouts('list', () => getRow('lexer').hover());
  await panel.frame.getByRole('textbox', { name: 'Search' }).press('Escape');
  await panel.getButton('Stop').click();
  await panel.waitForText('Stopped.');
  await switchTo('Set up the environment');
  await panel.answerApproval('Deny');
  await panel.waitUntilIdle();
});

test('the list searches messages by keyboard, and a new name and a deletion apply to the terminal too', async () => {
  const listInTerminal = async () =>
    (await runCli(['--conversations'], { cwd: workspace, env: { ROUNDHOUSE_HOME: editor.home } })).stdout;
  await editor.runCommand('Roundhouse: Show Conversations');
  await getRow('lexer').waitFor();
  await page.keyboard.type('FOLLOW-UP answer');
  await expect.poll(() => panel.find('.conversation-name').allInnerTexts()).toEqual(['Explain the parser']);
  await page.keyboard.press('Enter');
  await panel.waitForText('Parser answer.');

  await openList();
  await clickRowAction('Explain the parser', 'Rename');
  await page.keyboard.type('<b>Grammar</b>\n');
  await getRow('<b>Grammar</b>').waitFor();
  expect(await listInTerminal()).toContain('<b>Grammar</b>');
  await clickRowAction('Grammar', 'Delete');
  expect(await answerDialog(editor, 'Delete')).toContain('<b>Grammar</b>');
  await panel.find('.welcome').waitFor();
  await expect.poll(() => panel.find('.conversation-name').count()).toBe(3);
  expect(await listInTerminal()).not.toContain('Grammar');
  await panel.frame.getByRole('textbox', { name: 'Search' }).press('Escape');
});

test('/reveiw, /help and /clear are not sent to the model, and a double click on Continue sends one message', async () => {
  await switchTo('Think for a long time');
  await panel.getButton('Continue').dblclick();
  await panel.waitForText('Done.');
  await panel.waitUntilIdle();
  expect(await panel.find('.user-text', 'Continue.').count()).toBe(1);
  const requestCount = provider.requests.length;
  await panel.send('/help');
  await panel.find('.command-list', /\/clear\s*Start a new conversation/).waitFor();
  await panel.send('/reveiw ');
  await panel.waitForText('There is no command /reveiw.');
  await expect.poll(() => panel.input.inputValue()).toBe('/reveiw');
  await panel.send('/clear ');
  await panel.find('.welcome').waitFor();
  expect(provider.requests).toHaveLength(requestCount);
});

test('background commands are listed after their turn, survive New Conversation, and end with Stop', async () => {
  await startConversation(
    'Start the servers',
    createToolCallResponse('Bash', { command: 'sleep 981', run_in_background: true }),
    createToolCallResponse('Bash', { command: 'sleep 982 &' }),
  );
  await expect
    .poll(() => panel.find('.background-commands code').allInnerTexts())
    .toEqual(['sleep 981', 'sleep 982 &']);
  await panel.waitUntilIdle();
  await checkLayouts('background');
  await panel.startNewConversation();
  await openList();
  await getRow('2 in background').locator('.conversation-name').click();
  expect(listSleepProcesses()).toHaveLength(2);
  await panel.getButton('Stop sleep 981').click();
  await expect.poll(() => listSleepProcesses().map(({ command }) => command)).toEqual(['sleep 982']);
  await editor.runCommand('Roundhouse: Stop');
  await panel.find('.background-commands').waitFor({ state: 'detached' });
  expect(listSleepProcesses()).toEqual([]);
});

const firstWriterResponse = createDeferredResponse();

test('a second conversation that is about to write is offered a worktree, whose changes are reviewed and accepted', async () => {
  await startConversation('Write the first file', writeFile('first.txt'), firstWriterResponse);
  await firstWriterResponse.requested;
  await startConversation(
    'Write the second file',
    writeFile('second.txt'),
    writeFile('second.txt'),
    createToolCallResponse('Bash', { command: 'cat first.txt >> notes.txt' }),
  );
  await panel.find('.approval', '"Write the first file" is changing this checkout too').waitFor();
  await checkLayouts('offer');
  await panel.answerApproval('Use a worktree');
  await panel.find('.worktree', '2 files changed').waitFor();
  expect(existsSync(path.join(workspace, 'second.txt'))).toBe(false);
  expect(readFile('notes.txt')).toBe('one\ntwo\n');
  expect(listRequests('Write the second file')[1].json).toContain('The workspace has moved to the git worktree');
  expect(await panel.changes.locator('.file-name').allInnerTexts()).toEqual(['notes.txt', 'second.txt']);
  await checkLayouts('worktree');

  const clickWorktreeButton = (name) => panel.find('.worktree').getByRole('button', { name }).dblclick();
  await clickWorktreeButton('Review');
  await page.locator('.multiDiffEditor .view-lines', { hasText: 'two' }).first().waitFor();
  writeFiles(workspace, { 'notes.txt': 'zero\none\ntwo\n' });
  await clickWorktreeButton('Accept');
  await panel.waitForText("The worktree's changes were accepted.");
  expect([readFile('second.txt'), readFile('notes.txt')]).toEqual(['new\n', 'zero\none\ntwo\nnew\n']);
  expect(runGitSync(workspace, 'worktree', 'list').trim().split('\n')).toHaveLength(1);
  expect(runGitSync(workspace, 'branch', '--list', 'roundhouse-*').trim()).toBe('');
  await editor.runCommand('View: Close All Editors');
});

test('"Work here" writes in the checkout, and is not asked again', async () => {
  scripts.set('Write the second file', [writeFile('third.txt'), 'Done.', writeFile('fourth.txt')]);
  await panel.send('One more');
  await panel.answerApproval('Work here');
  await panel.waitUntilIdle();
  expect(listRequests('Write the second file').at(-1).json).toContain(`The workspace is ${workspace} again`);
  await panel.runTurn('And another');
  expect([readFile('third.txt'), readFile('fourth.txt')]).toEqual(['new\n', 'new\n']);
});

test('after a reload, a waiting call is interrupted with its cost, and a worktree can still be discarded', async () => {
  await startConversation('Write a discarded file', writeFile('gone.txt'), writeFile('gone.txt'), {
    ...writeFile('.envrc'),
    usage: { cost: 2 },
  });
  await panel.answerApproval('Use a worktree');
  await panel.find('.approval', '.envrc').waitFor();
  await panel.find('.usage', '$2.').waitFor();
  await reloadWindow();
  await panel.find('.tool[data-status=interrupted]', '.envrc').waitFor();
  await panel.find('.notice', 'This turn was interrupted').waitFor();
  await panel.find('.usage', '$2.').waitFor();
  expect(await panel.find('.transcript').textContent()).not.toMatch(/stopped/i);
  await panel.find('.other-conversations', '1 done').waitFor();

  await panel.find('.worktree').getByRole('button', { name: 'Discard' }).click();
  expect(await answerDialog(editor, 'Discard')).toContain('gone.txt');
  await panel.waitForText("The worktree's changes were discarded.");
  expect(existsSync(path.join(workspace, 'gone.txt'))).toBe(false);
  await panel.runTurn('Go on');
  expect(provider.requests.at(-1).json).not.toContain('user stopped');
});

test('a review tab shows its diffs after a reload', async () => {
  await startConversation('Write two files', writeFile('a.txt', 'alpha\n'), writeFile('b.txt', 'beta\n'));
  await panel.changes.getByRole('button', { name: 'Review', exact: true }).click();
  const diffText = page.locator('.multiDiffEditor .view-lines', { hasText: 'beta' }).first();
  await diffText.waitFor();
  await reloadWindow();
  await diffText.waitFor();
  await editor.runCommand('View: Close All Editors');
});

test('a running conversation moves to an editor tab, which keeps its model and draft across a reload', async () => {
  const response = createDeferredResponse('Answered in the tab.');
  await startConversation('Work in a tab', response);
  await response.requested;
  await panel.input.fill('tab draft');
  await editor.runCommand('Roundhouse: Move Conversation to Editor Tab');
  const findTab = () => findPanel(editor, '.conversation-title:has-text("Work in a tab")');
  await panel.find('.welcome').waitFor();
  let tab = await findTab();
  expect(await tab.input.inputValue()).toBe('tab draft');
  response.release();
  await tab.waitForText('Answered in the tab.');
  await tab.send('/model vendor/tab');
  await editor.modelStatus.getByText('tab').waitFor();
  await tab.input.fill('tab draft');
  await panel.input.click();
  await editor.modelStatus.getByText('first').waitFor();
  await editor.screenshot('sessions-tab');

  await editor.reload();
  tab = await findTab();
  await tab.waitForText('Answered in the tab.');
  expect(await tab.input.inputValue()).toBe('tab draft');
  await tab.runTurn('Once more');
  expect(provider.requests.at(-1)).toMatchObject({ model: 'vendor/tab', lastText: 'Once more' });
});
