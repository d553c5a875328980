import { readdirSync, rmSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { startEditor } from '../../support/editor.ts';
import { answerDialog, openPanel } from '../../support/panel.ts';
import { listDescendants } from '../../support/processes.ts';
import { createDeferredResponse, neverRespond } from '../../support/scripted-model.ts';
import { findSwarmPage, planSwarm } from '../../support/swarm-page.ts';
import {
  createPlan,
  mockEditCall,
  mockReadCall,
  mockWriteCall,
  PROVIDER_ERROR,
  startSwarmFixture,
} from '../../swarm/fixture.ts';

const cleanupCallbacks = [];
const parserResponse = createDeferredResponse('The parser now reads dates.');
let canDocsFinish = false;
let canPlan = false;

const TASK = 'Support dates in every part of the parser';
const WORKER_MODEL = 'acme/worker-model';
const PLANS = {
  [TASK]: [
    { id: 'parser', task: 'Teach src/parse.js to read ISO dates. Do parser' },
    { id: 'docs', task: 'Describe dates. Do unedited' },
    { id: 'obsolete', task: 'Do obsolete' },
  ],
  'Plan again': createPlan(...Array.from({ length: 15 }, (_, index) => `part-${index + 1}`)),
  'Spend a lot': createPlan('left', 'right'),
  'Only look': createPlan('forbidden'),
  'Get interrupted': createPlan('protected'),
  'Partly fail': createPlan('notes', 'broken'),
};
const leftResponse = createDeferredResponse({ ...mockWriteCall('left.txt'), usage: { cost: 6 } });
const rightResponse = createDeferredResponse(mockWriteCall('right.txt'));
const SCRIPTS = {
  plan({ lastText }) {
    if (lastText.includes('Plan again') && !canPlan) return PROVIDER_ERROR;
    return JSON.stringify(Object.entries(PLANS).find(([task]) => lastText.includes(task))[1]);
  },
  forbidden: [mockWriteCall('forbidden.txt')],
  left: [leftResponse],
  right: [rightResponse],
  parser: [
    mockReadCall('src/parse.js'),
    mockEditCall('src/parse.js', 'Number(text)', 'Date.parse(text) || Number(text)'),
    parserResponse,
  ],
  docs: [() => (canDocsFinish ? mockWriteCall('docs/dates.md', '# Dates\n') : neverRespond())],
  tests: [mockWriteCall('.vscode/tasks.json', '{}\n')],
  protected: [mockWriteCall('.vscode/launch.json', '{}\n')],
  notes: [mockReadCall('notes.txt'), mockEditCall('notes.txt', 'Old', 'New')],
  broken: [mockWriteCall('partial.txt'), PROVIDER_ERROR],
  stuck: neverRespond,
  extra: [mockWriteCall('extra.txt')],
};

const getTreeRow = (text) =>
  editor.page
    .locator('.pane', { hasText: /^\s*Swarm/i })
    .locator('.monaco-list-row', { hasText: text })
    .first();
const readEditorText = async () =>
  (await editor.page.locator('.editor-instance').innerText()).replaceAll('\u00a0', ' ');
const showSwarmTab = () => editor.page.locator('.tab', { hasText: 'Swarm: ' }).first().click();
const readText = (locator) => expect.poll(() => locator.innerText());

const findMcpChildPid = () =>
  listDescendants(editor.server.pid).findLast(({ command }) => command.includes('mcp-child')).pid;

const files = { 'src/parse.js': 'export const parse = (text) => Number(text);\n', 'notes.txt': 'Old\n' };
const swarm = await startSwarmFixture((close) => cleanupCallbacks.push(close), SCRIPTS, { files, server: false });
const editor = await startEditor({ workspace: swarm.directory, env: swarm.env });
cleanupCallbacks.push(editor.close);
let page: Awaited<ReturnType<typeof findSwarmPage>>;

afterAll(() => Promise.all(cleanupCallbacks.map((close) => close())));

test('the plan is a page whose text, agent, model, dependencies and subtasks can be edited', async () => {
  await editor.runCommand('Roundhouse: Focus on Swarm View');
  page = await planSwarm(editor, TASK);
  await page.waitForStatus('planned');
  await page.getCard('docs').getByLabel('Instructions').fill('Describe dates in docs/dates.md. Do docs');
  await page.getButton('Remove obsolete').click();
  await page.getButton('Add subtask').click();
  await page.getButton('Start').click();
  await editor.waitForNotification('Subtask "subtask-3" has an empty task');
  await editor.runCommand('Notifications: Clear All Notifications');

  await page.getCard('subtask-3').getByLabel('Name').fill('tests');
  const card = page.getCard('tests');
  await card.getByLabel('Instructions').pressSequentially('Cover dates. Do tests');
  await card.getByLabel('Agent').selectOption('tester');
  await page.getButton('Depends on: None', card).click();
  await card.getByRole('checkbox', { name: 'parser' }).check();
  await page.getButton('Depends on: None', page.getCard('parser')).click();
  expect(await page.getCard('parser').getByRole('checkbox', { name: 'tests' }).isDisabled()).toBe(true);
  await page.getButton('Model: Default', card).click();
  await editor.pickItem('OpenRouter');
  await editor.page
    .locator('.quick-input-widget', { hasText: 'choose a model' })
    .locator('input:visible')
    .fill(WORKER_MODEL);
  await editor.pickItem('Use as typed');
  await page.getButton(`Model: openrouter:${WORKER_MODEL}`).waitFor();
  await page.getButton('tests, after parser').waitFor();
  await editor.screenshot('swarm-plan-dark');
  expect(swarm.getStartedRoles()).toEqual(['plan']);
});

test('the edited plan is kept after Escape, after closing its tab, and after a reload', async () => {
  await page.getCard('tests').getByLabel('Instructions').press('Escape');
  await editor.runCommand('View: Close All Editors');
  await getTreeRow('Support dates').click();
  await (await findSwarmPage(editor)).getCard('tests').waitFor();
  await editor.reload();
  page = await findSwarmPage(editor);
  expect(await page.getCard('tests').getByLabel('Instructions').inputValue()).toBe('Cover dates. Do tests');
  expect(await page.getCard('tests').getByLabel('Agent').inputValue()).toBe('tester');
  await page.getButton('tests, after parser').waitFor();
  expect(await page.getCard('obsolete').count()).toBe(0);
  await page.getButton('Start').click();
});

test("the page and the tree show a worker's step and cost, and its transcript follows it in the conversation view", async () => {
  await parserResponse.requested;
  await readText(page.getCard('parser')).toMatch(/Thinking\s+\$0\.\d+[\s\S]*deepseek/);
  await readText(getTreeRow(/^parser/)).toMatch(/\$0\.\d+ · Thinking · deepseek/);
  const label = getTreeRow('Support dates').locator('.label-name');
  await readText(label).toMatch(/^running 0\/3 · \$0\.\d+$/);
  const [labelBox, rowBox] = await Promise.all([label.boundingBox(), getTreeRow('Support dates').boundingBox()]);
  expect(labelBox.x + labelBox.width).toBeLessThan(rowBox.x + rowBox.width);
  await page
    .getCard('parser')
    .getByRole('button', { name: /^Transcript/ })
    .click();
  const transcript = (await editor.waitForWebview('.transcript .tool')).locator('.transcript');
  await readText(transcript).toMatch(/Edit\W+src\/parse.js/);
  await editor.screenshot('swarm-transcript-dark');
  parserResponse.release();
  await readText(transcript).toContain('The parser now reads dates.');
  await showSwarmTab();
  await editor.runCommand('Notifications: Clear All Notifications');
});

test("a worker's approval request is answered on its card, and it runs on its subtask's agent and model", async () => {
  const card = page.getCard('tests');
  await readText(card.locator('.approval')).toMatch(/tester-\d, on tests/);
  await editor.screenshot('swarm-running-dark');
  await page.getButton('Allow once', card).click();
  await readText(card).toContain('tests is done.');
  expect(swarm.getRequests('tests').map(({ body }) => body.model)).toEqual([WORKER_MODEL, WORKER_MODEL]);
  expect(swarm.getRequests('parser')[0].body.model).not.toBe(WORKER_MODEL);
});

test('cancelling a subtask fails the task, and Retry reruns only that subtask', async () => {
  await page.getButton('Cancel', page.getCard('docs')).click();
  await page.waitForStatus('failed');
  await editor.setTheme('light');
  await editor.screenshot('swarm-failed-light');
  canDocsFinish = true;
  await page.getButton('Retry', page.getCard('docs')).click();
  await page.waitForStatus('completed');
  expect(swarm.getStartedRoles().toSorted()).toEqual(['docs', 'docs', 'parser', 'plan', 'tests']);
});

test('Review opens diffs that survive a reload, and Accept applies the changes', async () => {
  await readText(page.review).toMatch(/3 files changed[\s\S]*Accept merges these changes/);
  await editor.screenshot('swarm-review-light');
  await page.getButton('Review changes').click();
  await expect.poll(readEditorText).toMatch(/dates\.md[\s\S]*# Dates[\s\S]*parse\.js[\s\S]*Date\.parse/);
  await editor.reload();
  await expect.poll(readEditorText).toContain('Date.parse');
  expect(swarm.runGit('status', '--porcelain')).toBe('');
  await editor.runCommand('View: Close All Editors');
  await getTreeRow('Support dates').click();
  page = await findSwarmPage(editor);
  await page.getButton('Accept').click();
  await readText(page.review).toContain('Accepted: 3 files changed');
  expect(swarm.readFile('src/parse.js')).toContain('Date.parse');
  await readText(getTreeRow('Support dates')).toContain('accepted');
});

test('Discard of the accepted task lists its files and undoes them, and Redo restores them', async () => {
  await page.getButton('Discard').click();
  expect(await answerDialog(editor, 'Discard')).toMatch(/A docs\/dates\.md[\s\S]*M src\/parse\.js/);
  await editor.waitForNotification(/was discarded\. Restored: .*src\/parse\.js/);
  expect(swarm.runGit('status', '--porcelain')).toBe('');
  await page.getButton('Redo').click();
  await page.waitForStatus('accepted');
  expect(swarm.readFile('src/parse.js')).toContain('Date.parse');
});

test('Retry after failed planning shows the whole plan of 15 subtasks, and starts no worker', async () => {
  await editor.runCommand('Notifications: Clear All Notifications');
  await editor.setTheme('contrast');
  page = await planSwarm(editor, 'Plan again');
  await readText(page.frame.locator('.notice.error')).toMatch(/Simulated provider error[\s\S]*Show log/);
  canPlan = true;
  await page.getButton('Retry').click();
  await page.waitForStatus('planned');
  expect(await page.frame.getByLabel('Instructions').count()).toBe(15);
  await editor.screenshot('swarm-plan-contrast');
  expect(swarm.getStartedRoles().slice(-2)).toEqual(['plan', 'plan']);
  await page.getButton('Discard').click();
  await page.waitForStatus('discarded');
});

test('accepting a partly failed task on another branch, with a delete/edit conflict, reports each before and after', async () => {
  await editor.setTheme('dark');
  page = await planSwarm(editor, 'Partly fail');
  await page.getButton('Start').click();
  await page.waitForStatus('failed');
  swarm.runGit('switch', '-qc', 'other');
  rmSync(path.join(swarm.directory, 'notes.txt'));
  await page.getButton('Accept').click();
  expect(await answerDialog(editor, 'Accept')).toMatch(/subtasks \(1 of 2\)[\s\S]*branch main.*branch other/);
  await editor.page.locator('.monaco-dialog-box', { hasText: 'conflicts' }).waitFor();
  const conflictText = "You deleted notes.txt and the swarm changed it: the swarm's version is written";
  expect(await answerDialog(editor, 'Accept with Conflicts')).toContain(conflictText);
  await readText(page.review).toMatch(new RegExp(`${conflictText}[\\s\\S]*not applied is kept in roundhouse-swarm/`));
  expect(swarm.readFile('notes.txt')).toBe('New\n');
  await editor.screenshot('swarm-accepted-dark');
  await page.getButton('Delete unapplied work').click();
  await answerDialog(editor, 'Delete');
  await expect.poll(() => swarm.runGit('branch', '--list', 'roundhouse-swarm/*')).toBe('');
});

test('after a reload, or a kill of the MCP server, a waiting swarm is interrupted with its cost and can be retried', async () => {
  page = await planSwarm(editor, 'Get interrupted');
  await page.getButton('Start').click();
  await page.frame.locator('.approval').waitFor();
  await editor.reload();
  page = await findSwarmPage(editor);
  await readText(page.header).toMatch(/interrupted · 0 of 1 completed · \$0\.\d+/);
  await page.getButton('Retry', page.header).click();
  await page.frame.locator('.approval').waitFor();
  process.kill(findMcpChildPid(), 'SIGKILL');
  await readText(page.header).toMatch(/interrupted · 0 of 1 completed · \$0\.\d+/);
  await readText(page.frame.locator('.notice.warning').first()).toContain('The process that ran this swarm stopped');
  await page.frame.locator('.approval').waitFor({ state: 'detached' });
  await editor.screenshot('swarm-interrupted-dark');
  await page.getButton('Retry', page.header).click();
  await page.getButton('Allow once').click();
  await page.waitForStatus('completed');
  await page
    .getCard('protected')
    .getByRole('button', { name: /^Transcript/ })
    .first()
    .click();
  await (await editor.waitForWebview('.transcript .tool')).locator('.tool[data-status="interrupted"]').waitFor();
});

test("another process's task appears, shows as interrupted after that process is killed, and Discard removes its branches", async () => {
  await editor.runCommand('View: Close All Editors');
  const otherServer = await swarm.startServer();
  const taskId = await otherServer.startTask(createPlan('extra', 'stuck'), { task: 'From outside' });
  await readText(getTreeRow('From outside')).toContain('running 1/2');
  process.kill(otherServer.pid, 'SIGKILL');
  await readText(getTreeRow('From outside')).toContain('interrupted');
  await getTreeRow('From outside')
    .locator('.label-name')
    .click({ position: { x: 5, y: 5 } });
  await (await findSwarmPage(editor)).getButton('Discard').click();
  await answerDialog(editor, 'Discard');
  await expect.poll(() => swarm.runGit('branch', '--list', `*${taskId}*`)).toBe('');
  expect(swarm.countWorktrees()).toBe(0);
  expect(readdirSync(swarm.directory)).not.toContain('extra.txt');
});

test('at the cost cap one request on the page pauses all workers, and Continue resumes each without repeating a request', async () => {
  page = await planSwarm(editor, 'Spend a lot');
  await page.getButton('Start').click();
  await Promise.all([leftResponse.requested, rightResponse.requested]);
  leftResponse.release();
  await readText(page.frame.locator('.approval')).toContain('Let the swarm spend up to $5.00 more?');
  rightResponse.release();
  await editor.screenshot('swarm-cap-dark');
  expect(swarm.getRequests('left')).toHaveLength(1);
  expect(swarm.getRequests('right')).toHaveLength(1);
  await page.getButton('Continue').click();
  await page.waitForStatus('completed');
  expect(swarm.getRequests('left')).toHaveLength(2);
  expect(swarm.getRequests('right')).toHaveLength(2);
});

test("the panel's Plan mode denies a worker's edit, the page says so, and Accept asks first", async () => {
  const panel = await openPanel(editor);
  // The panel takes the focus shortly after it opens, which closes a quick pick that is already open.
  const planItem = editor.page.locator('.quick-input-widget .monaco-list-row:visible', { hasText: 'Plan' }).first();
  await vi.waitFor(
    async () => {
      await panel.find('.chooseMode').click();
      await planItem.click({ timeout: 3000 });
    },
    { timeout: 30_000 },
  );
  await panel.find('.chooseMode', 'Plan').waitFor();
  page = await planSwarm(editor, 'Only look');
  await page.frame.getByText('Plan mode is on').waitFor();
  await page.getButton('Start').click();
  await readText(page.getCard('forbidden')).toContain('had all its edits denied');
  await page.getButton('Accept').click();
  expect(await answerDialog(editor, 'Cancel')).toContain('had all its edits denied');
});
