import { execFileSync } from 'node:child_process';
import { globSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { listProviders } from '../../../src/config/providers.ts';
import { loadSettings } from '../../../src/config/settings.ts';
import { startFakeProvider } from '../../fakes/provider.ts';
import { projectRoot, runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { isProcessRunning, listDescendants } from '../../support/processes.ts';
import { createTempRepository } from '../../support/temporary-directory.ts';

const gemini = await startFakeProvider('gemini', () => 'From Gemini.');
const openrouter = await startFakeProvider('openrouter', () => 'From OpenRouter.');
const workspaceRoot = createTempRepository({
  'index.js': '',
  '.vscode/settings.json': JSON.stringify({ 'roundhouse.provider': 'anthropic' }),
});
const editor = await startEditor({
  workspace: workspaceRoot,
  env: {
    ROUNDHOUSE_GEMINI_BASE_URL: gemini.env.ROUNDHOUSE_GEMINI_BASE_URL,
    ROUNDHOUSE_OPENROUTER_BASE_URL: openrouter.env.ROUNDHOUSE_OPENROUTER_BASE_URL,
  },
});
afterAll(() => Promise.all([editor.close(), gemini.close(), openrouter.close()]));

const walkthrough = editor.page.locator('.gettingStartedContainer');
const readStatusText = (window = editor) => window.modelStatus.innerText().then((text) => text.trim());
const listChildProcesses = (name = '') =>
  listDescendants(editor.server.pid).filter(({ command }) => command.includes(`${name}-child.js`));
const listRegisteredProxies = () =>
  globSync('projects/*/proxies/*.json', { cwd: editor.home }).map((file) =>
    JSON.parse(readFileSync(path.join(editor.home, file), 'utf8')),
  );
const runTaskInTerminal = async () =>
  (await runCli(['--task', 'Hello'], { cwd: workspaceRoot, env: { ROUNDHOUSE_HOME: editor.home } })).stdout.trim();

test("activation starts no child process, and ignores a provider in the repository's settings", async () => {
  expect(await readStatusText()).toBe('Choose a model');
  expect(listChildProcesses()).toEqual([]);
});

test('the walkthrough lists each provider', async () => {
  await editor.runCommand('Roundhouse: Get Started');
  await expect.poll(() => walkthrough.innerText()).toContain('Roundhouse');
  const page = await editor.waitForWebview('table');
  const text = await page.locator('table').innerText();
  for (const { label } of listProviders(loadSettings())) expect(text).toContain(label);
  await editor.screenshot('walkthrough');
});

test('an invalid API key is rejected, and a valid one lists the models with price and context window', async () => {
  await walkthrough.getByText('Choose a Model', { exact: true }).click();
  await editor.pickItem('Gemini');
  for (const [input, expectedMessage] of [
    ['', 'Paste the key, or press Escape'],
    [`GEMINI_API_KEY=${gemini.key}`, 'without a variable name or quotes'],
    ['two words', 'with no spaces'],
    [`"${gemini.key}"`, 'without a variable name or quotes'],
  ]) {
    await editor.submitInput(input);
    await editor.page.getByText(expectedMessage).first().waitFor();
  }
  await editor.submitInput('wrong-key');
  await editor.page.getByText('Gemini rejected this key').first().waitFor();
  await editor.screenshot('key-rejected');
  await editor.submitInput(` ${gemini.key} `);
  await editor.page.getByText('$0.30 in, $2.50 out per 1M · 1M context').first().waitFor();
  await editor.screenshot('model-picker');
  await editor.pickItem('gemini-3.5-flash-lite');
  await expect.poll(readStatusText).toBe('Gemini: gemini-3.5-flash-lite');
});

test('the walkthrough\'s "Explain This Project" button runs a task to completion', async () => {
  const startButton = walkthrough.getByText('Explain This Project', { exact: true });
  // VS Code may expand the next step automatically, and a click on an expanded step collapses it.
  await startButton
    .waitFor({ timeout: 3000 })
    .catch(() => walkthrough.getByText('Run a task', { exact: true }).click());
  await startButton.click();
  await editor.waitForWebview('text=From Gemini.');
  await editor.screenshot('first-task');
  await editor.runCommand('View: Close All Editors');
});

test('the picker accepts a typed model name that is a prefix of a listed name, and Enter picks the listed match', async () => {
  async function typeModelName(typed, label) {
    await editor.modelStatus.click();
    await editor.pickItem('Gemini');
    await editor.page.getByText('1M context').first().waitFor();
    await editor.page.keyboard.type(typed);
    await editor.page.getByText('Use as typed').waitFor();
    await editor.screenshot('model-typed');
    await (label ? editor.pickItem(label) : editor.page.keyboard.press('Enter'));
  }
  await typeModelName('gemini-3.5-flash', 'Use as typed');
  await expect.poll(readStatusText).toBe('Gemini: gemini-3.5-flash');
  await typeModelName('lite');
  await expect.poll(readStatusText).toBe('Gemini: gemini-3.5-flash-lite');
});

test("a command line without a key uses the window's proxy and the model selected in the status bar", async () => {
  expect(await runTaskInTerminal()).toBe('From Gemini.');
  expect(gemini.requests.at(-1).model).toBe('gemini-3.5-flash-lite');
  await editor.modelStatus.click();
  await editor.pickItem('OpenRouter');
  await editor.submitInput(openrouter.key);
  await editor.page.getByText('context · tools').first().waitFor();
  await editor.pickItem('qwen/qwen3-coder');
  await expect.poll(readStatusText).toBe('OpenRouter: qwen3-coder');
  expect(await runTaskInTerminal()).toBe('From OpenRouter.');
});

test('a killed proxy restarts with the same port, token and keys', async () => {
  const [killedProxy] = listRegisteredProxies();
  process.kill(killedProxy.pid, 'SIGKILL');
  const listOtherProxies = () => listRegisteredProxies().filter(({ pid }) => pid !== killedProxy.pid);
  await expect.poll(listOtherProxies).toMatchObject([{ url: killedProxy.url, token: killedProxy.token }]);
  expect(await runTaskInTerminal()).toBe('From OpenRouter.');
});

test('no API key appears in a file, a log, or the arguments or environment of a child process', () => {
  const searchPaths = [editor.home, editor.server.data, workspaceRoot];
  expect(() => execFileSync('grep', ['-rlF', '-e', gemini.key, '-e', openrouter.key, ...searchPaths])).toThrow(
    expect.objectContaining({ status: 1 }),
  );
  const processListing = execFileSync('ps', ['eww', ...listChildProcesses().map(({ pid }) => String(pid))], {
    encoding: 'utf8',
  });
  expect(processListing).toContain(path.join(projectRoot, 'dist/proxy-child.js'));
  expect(processListing).not.toContain(gemini.key);
});

test('a second window has a separate proxy and model selection', async () => {
  const secondWindow = await editor.openWindow(workspaceRoot);
  await secondWindow.modelStatus.click();
  await secondWindow.pickItem('Gemini');
  await secondWindow.page.getByText('1M context').first().waitFor();
  await secondWindow.pickItem('gemini-4-hydrogen');
  await expect.poll(() => readStatusText(secondWindow)).toBe('Gemini: gemini-4-hydrogen');
  expect(await readStatusText()).toBe('OpenRouter: qwen3-coder');
  expect(listChildProcesses('proxy')).toHaveLength(2);
  await secondWindow.page.close({ runBeforeUnload: true });
  await expect.poll(() => listChildProcesses('proxy')).toHaveLength(1);
});

test('a window reload terminates the child processes, and preserves the model selection and keys', async () => {
  await editor.modelStatus.click();
  await editor.pickItem('OpenRouter');
  await editor.page.getByText('context · tools').first().waitFor();
  await editor.pickItem('deepseek');
  await expect.poll(readStatusText).toBe('OpenRouter: deepseek-v4.1-flash');
  const pids = listChildProcesses().map(({ pid }) => pid);
  await editor.reload();
  await expect.poll(() => pids.filter(isProcessRunning)).toEqual([]);
  await expect.poll(readStatusText).toBe('OpenRouter: deepseek-v4.1-flash');
});

test('after Remove API Key, the status bar shows the provider without a model', async () => {
  await editor.runCommand('Roundhouse: Remove API Key');
  await editor.pickItem('OpenRouter');
  await expect.poll(readStatusText).toBe('OpenRouter');
});

test('killing the extension host terminates the proxy process', async () => {
  await editor.modelStatus.click();
  await editor.pickItem('Gemini');
  await editor.page.getByText('1M context').first().waitFor();
  const [proxy] = listChildProcesses('proxy');
  process.kill(proxy.parent, 'SIGKILL');
  await expect.poll(() => isProcessRunning(proxy.pid)).toBe(false);
});
