import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { startEditor } from '../support/editor.ts';
import { answerDialog } from '../support/panel.ts';
import { DATABASE_PASSWORD, startPostgres } from '../support/postgres.ts';
import { listDescendants } from '../support/processes.ts';
import { findSwarmPage } from '../support/swarm-page.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createPlan, mockWriteCall } from '../swarm/fixture.ts';
import { startClusterFixture } from '../swarm/remote/fixture.ts';

const cleanupCallbacks = [];
const postgres = await startPostgres();
const script = { plan: JSON.stringify(createPlan('tasks')), tasks: [mockWriteCall('.vscode/tasks.json', '{}\n')] };
const cluster = await startClusterFixture((close) => cleanupCallbacks.push(close), { postgres }, script, {
  server: false,
});
const { ROUNDHOUSE_DATABASE_URL: url, ...env } = cluster.env;
const editor = await startEditor({ workspace: cluster.directory, env });
afterAll(() => Promise.all([editor.close, postgres.close, ...cleanupCallbacks].map((close) => close())));

const getPane = (name) => editor.page.locator('.pane', { has: editor.page.locator('.pane-header', { hasText: name }) });
const getRow = (paneName, text) => getPane(paneName).locator('.monaco-list-row', { hasText: text }).first();
const colleagueEnv = { ROUNDHOUSE_HOME: createTempDirectory(), ROUNDHOUSE_DATABASE_URL: url.replace('alice', 'bob') };
const runMemoryCommand = (commandEnv, ...args) =>
  runCli(['memory', ...args], { cwd: cluster.directory, env: commandEnv });
const listColleagueEntries = async () => (await runMemoryCommand(colleagueEnv, 'list', '-n', 'team/notes')).stdout;
const findMcpChild = () => listDescendants(editor.server.pid).find(({ command }) => command.includes('mcp-child'));

test('Run Remote Swarm without a URL offers to set one, which rejects a malformed URL and a wrong password', async () => {
  await runMemoryCommand(env, 'add', 'earlier', 'Written before the database', '-n', 'team/notes');
  await editor.runCommand('Roundhouse: Run Remote Swarm');
  const notification = await editor.waitForNotification('No team database is configured');
  await notification.getByRole('button', { name: 'Set Database URL' }).click();
  const inputBox = editor.page.locator('.quick-input-widget');
  await editor.submitInput('db.example.com');
  await inputBox.getByText('Expected postgres://').waitFor();
  await editor.submitInput(url.replace('@', 'x@'));
  await inputBox.getByText('rejected the role "alice" or its password').waitFor();
  await editor.screenshot('database-url');
  await editor.submitInput(url);
  await editor.waitForNotification('as alice, without TLS');
});

test('an earlier team entry is uploaded only after consent, and the tree shows the sync state and authors', async () => {
  await editor.waitForNotification('1 entry from before this database was set');
  await editor.runCommand('Roundhouse: Focus on Memory View');
  await editor.page.locator('.pane-header .title', { hasText: 'Agent' }).click();
  await getRow('Memory', 'synced as alice').waitFor();
  await runMemoryCommand(colleagueEnv, 'add', 'release', 'Tag on Fridays', '-n', 'team/notes');
  await getRow('Memory', 'bob · Tag on Fridays').waitFor();
  await editor.screenshot('database-memory');
  expect(await listColleagueEntries()).not.toContain('earlier');
  await getRow('Memory', 'Upload 1 entry').click();
  expect(await answerDialog(editor, 'Upload')).toContain('Upload 1 entry in team/notes');
  await getRow('Memory', 'alice · Written before').waitFor();
  expect(await listColleagueEntries()).toContain('earlier');
  await editor.runCommand('Notifications: Clear All Notifications');
});

test("a remote swarm waits for a worker, and shows the worker's slots, approval and transcript", async () => {
  await editor.runCommand('Roundhouse: Focus on Swarm View');
  await getRow('Swarm', 'none online').hover();
  await getPane('Swarm').getByRole('button', { name: 'Run Remote Swarm' }).click();
  await editor.submitInput('Add the build tasks');
  await editor.pickItem('In parallel');
  const page = await findSwarmPage(editor);
  await page.waitForStatus('planned');
  await page.getButton('Start').click();
  await page.frame.getByText(/No worker/).waitFor();
  await editor.screenshot('database-waiting');

  await cluster.startWorker('build-box', { args: ['--concurrency', '2'] });
  await getRow('Swarm', /build-box.*1\/2 busy/).waitFor();
  const allowButton = page.getButton('Allow once');
  await allowButton.waitFor();
  await editor.screenshot('database-approval');
  await allowButton.click();
  await page.waitForStatus('completed');
  await getRow('Swarm', /^tasks.*build-box/).click();
  await (await editor.waitForWebview('.transcript .tool')).getByText('tasks is done.').waitFor();
  await editor.screenshot('database-transcript');
});

test('the URL is in no argument list, environment, log, stored file or model request', () => {
  const processTexts = listDescendants(editor.server.pid).flatMap(({ pid, command }) =>
    process.platform === 'linux' ? [command, readFileSync(`/proc/${pid}/environ`, 'utf8')] : command,
  );
  const fileTexts = [editor.home, editor.server.data]
    .flatMap((directory) => readdirSync(directory, { recursive: true, withFileTypes: true }))
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(path.join(entry.parentPath, entry.name), 'latin1'));
  const texts = [...processTexts, ...fileTexts, JSON.stringify(cluster.fake.requests.map(({ body }) => body))];
  expect(texts.filter((text) => text.includes(DATABASE_PASSWORD))).toEqual([]);
});

test('an outage shows in both trees, and a write made meanwhile is sent afterwards', async () => {
  await postgres.stop();
  await runMemoryCommand(env, 'add', 'offline', 'Written during the outage', '-n', 'team/notes');
  await getRow('Memory', 'offline · 1 to send').waitFor();
  await getRow('Swarm', 'unavailable').waitFor();
  await getPane('Memory').getByText('is unreachable').waitFor();
  await editor.screenshot('database-offline');
  await postgres.start();
  await getRow('Memory', 'alice · Written during').waitFor();
});

test('removing the URL replaces the MCP server, and removes the team rows but not the entries', async () => {
  const { pid } = findMcpChild();
  await editor.runCommand('Roundhouse: Remove Team Database URL');
  await getRow('Memory', 'synced as').waitFor({ state: 'detached' });
  await getRow('Swarm', 'Remote workers').waitFor({ state: 'detached' });
  await getRow('Memory', 'Tag on Fridays').waitFor();
  await expect.poll(() => findMcpChild()?.pid ?? pid).not.toBe(pid);
});
