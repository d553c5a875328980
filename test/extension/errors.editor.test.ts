import { afterAll, afterEach, expect, test } from 'vitest';
import { startEditor } from '../support/editor.ts';
import { findPanel, openPanel } from '../support/panel.ts';
import { listDescendants } from '../support/processes.ts';
import { createDeferredResponse, neverRespond } from '../support/scripted-model.ts';
import { planSwarm } from '../support/swarm-page.ts';
import { createPlan, mockRoundhouseCall, mockWriteCall, startSwarmFixture } from '../swarm/fixture.ts';

const TERMINAL_ADVICE = /roundhouse [a-z]|--[a-z]|_API_KEY|MCP error/;

const cleanupCallbacks = [];
const script = { plan: JSON.stringify(createPlan('paid')) };
const swarm = await startSwarmFixture((close) => cleanupCallbacks.push(close), script, { server: false });
const editor = await startEditor({
  workspace: swarm.directory,
  env: swarm.env,
  settings: { 'roundhouse.maxCostPerDay': 20 },
});
cleanupCallbacks.push(editor.close);
const { page } = editor;
let panel = await openPanel(editor);

afterEach(() => editor.runCommand('Notifications: Clear All Notifications'));
afterAll(() => Promise.all(cleanupCallbacks.map((close) => close())));

const getTreeRow = (text) =>
  page
    .locator('.pane', { hasText: /^\s*Swarm/i })
    .locator('.monaco-list-row', { hasText: text })
    .first();

async function doubleClickRowAction(text, name) {
  await getTreeRow(text).hover();
  await getTreeRow(text).getByRole('button', { name }).dblclick();
}

/** Makes the agent start a task with one subtask, and wait for it. */
async function startAgentSwarm(subtaskId) {
  script.main = [
    mockRoundhouseCall('task_orchestrate', { task: `Task ${subtaskId}`, subtasks: createPlan(subtaskId) }),
    mockRoundhouseCall('swarm_status', { wait: 600 }),
  ];
  await panel.startNewConversation();
  await panel.send(`Delegate ${subtaskId}`);
  await expect.poll(() => swarm.getRequests(subtaskId).length).toBeGreaterThan(0);
}

test("a worker's request waits in the conversation that started it, and another conversation's Plan mode does not bind it", async () => {
  const response = createDeferredResponse(mockWriteCall('free.txt'));
  script.free = [response, mockWriteCall('.envrc')];
  await startAgentSwarm('free');
  await panel.startNewConversation();
  await panel.send('/mode plan');
  await panel.find('.chooseMode', 'Plan').waitFor();
  response.release();
  const notification = await editor.waitForNotification('"Delegate free" is waiting');
  expect(swarm.getToolResults('free')[0].text).not.toContain('Refused');
  expect(await panel.approval.count()).toBe(0);
  await panel.send('/mode auto');
  await notification.getByRole('button', { name: 'Show' }).click();
  await panel.answerApproval('Deny');
  await panel.waitUntilIdle();
});

test('killing the MCP child during a swarm says that the process stopped', async () => {
  script.stuck = neverRespond;
  await startAgentSwarm('stuck');
  await panel.find('.tool[data-status=running]', /status/i).waitFor();
  const [child] = listDescendants(editor.server.pid).filter(({ command }) => command.includes('mcp-child.js'));
  process.kill(child.pid, 'SIGKILL');
  await panel.waitUntilIdle();
  expect(swarm.getToolResults('main').at(-1).text).toContain('process for memory and swarms stopped');
  expect(await panel.find('.transcript').textContent()).not.toMatch(TERMINAL_ADVICE);
});

test('a reload during a swarm leaves it interrupted with its cost, and a double click retries or accepts it once', async () => {
  script.paid = [{ ...mockWriteCall('paid.txt'), usage: { cost: 1.25 } }, neverRespond];
  await editor.runCommand('Roundhouse: Focus on Swarm View');
  await (await planSwarm(editor, 'Pay')).getButton('Start').click();
  await expect.poll(() => swarm.getRequests('paid')).toHaveLength(2);
  await editor.runCommand('View: Close All Editors');
  await editor.reload();
  panel = await findPanel(editor);
  await expect.poll(() => getTreeRow('Pay').innerText()).toMatch(/interrupted.*\$1\.2\d/);

  script.paid = [mockWriteCall('paid.txt')];
  await doubleClickRowAction('Pay', 'Retry');
  await editor.waitForNotification('The swarm completed');
  await doubleClickRowAction('Pay', 'Accept');
  await editor.waitForNotification('Accepted: 1 file');
  expect(swarm.getStartedRoles().filter((role) => role === 'paid')).toHaveLength(2);
  expect(await page.locator('.notification-list-item .codicon-error').count()).toBe(0);
});

test('an invalid key, the run cap and the daily cap each have a button and no terminal advice', async () => {
  const expectNotice = async (text, button) => {
    const notice = panel.find('.notice', text).last();
    await notice.getByRole('button', { name: button }).waitFor();
    expect(await notice.innerText()).not.toMatch(TERMINAL_ADVICE);
  };
  const spendInNewConversation = async (cost) => {
    script.main = [{ ...mockWriteCall(`${cost}.txt`), usage: { cost } }];
    await panel.startNewConversation();
    await panel.send('Spend');
    expect(await panel.approval.innerText()).not.toMatch(TERMINAL_ADVICE);
    await panel.answerApproval('Stop here');
  };
  script.main = { error: { status: 401, message: 'Invalid key.' } };
  await panel.startNewConversation();
  await panel.runTurn('Hello');
  await expectNotice('Invalid key', 'Set API key');
  await spendInNewConversation(6);
  await expectNotice("This run's cost cap", 'Change the caps');
  await spendInNewConversation(30);
  await panel.getButton('Continue').click();
  await panel.answerApproval('Stop here');
  await expectNotice('The daily cost cap', "Raise today's cap");
  await editor.screenshot('error-daily-cap');
});

test("Doctor names the reached daily cap, and its button raises today's cap", async () => {
  await editor.runCommand('Roundhouse: Doctor: Check Setup');
  const notification = await editor.waitForNotification("of today's cap of $20.00 is used");
  expect(await notification.innerText()).not.toMatch(TERMINAL_ADVICE);
  await editor.screenshot('error-doctor');
  await notification.getByRole('button', { name: "Raise Today's Cap" }).click();
  await editor.submitInput('30');
  await editor.waitForNotification("Today's cap is now $50.00");
});

test('a command that fails has a button that leads on', async () => {
  await editor.runCommand('Roundhouse: Run Agent on Selection');
  await (await editor.waitForNotification('Select some text')).getByRole('button', { name: 'Run Agent' }).click();
  await page.getByPlaceholder('Choose an agent').press('Escape');
});
