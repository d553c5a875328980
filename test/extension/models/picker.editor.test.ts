// The picker from an empty profile. The tests share one editor, and run in order.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { DEFAULT_CHAT_MODEL } from '../../../src/config/providers.ts';
import { startFakeHub } from '../../fakes/model-hub.ts';
import { startFakeProvider } from '../../fakes/provider.ts';
import { runCli } from '../../support/cli.ts';
import { startEditor } from '../../support/editor.ts';
import { answerDialog, openPanel } from '../../support/panel.ts';
import { createProbeExtension } from '../../support/probe-extension.ts';
import { createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import { createTempDirectory, createTempRepository } from '../../support/temporary-directory.ts';

const [ollama, lmstudio, deepseek, gateway, azure, gemini] = await Promise.all(
  ['ollama', 'lmstudio', 'deepseek', 'anthropic', 'azure', 'gemini'].map((name) =>
    startFakeProvider(name, () => `From ${name}.`),
  ),
);
const openai = await startScriptedModel('openai');
const anthropic = await startScriptedModel('anthropic');
const hub = await startFakeHub({});
const probe = createProbeExtension();
const workspace = createTempRepository({ 'notes.txt': 'The code word is plum.\n' });
await lmstudio.close();
const editor = await startEditor({
  workspace,
  extensionDirectory: probe.directory,
  env: {
    ...ollama.env,
    ...lmstudio.env,
    ...openai.env,
    ROUNDHOUSE_NO_DISCOVERY: '',
    ROUNDHOUSE_DEEPSEEK_BASE_URL: deepseek.env.ROUNDHOUSE_DEEPSEEK_BASE_URL,
    ROUNDHOUSE_ANTHROPIC_BASE_URL: anthropic.url,
    ROUNDHOUSE_GEMINI_BASE_URL: gemini.env.ROUNDHOUSE_GEMINI_BASE_URL,
    HF_ENDPOINT: hub.url,
  },
  settings: { 'roundhouse.sandboxVariables': ['OPENAI_API_KEY'] },
});
afterAll(() =>
  Promise.all([editor, hub, ollama, deepseek, gateway, azure, gemini, openai, anthropic].map(({ close }) => close())),
);

const { page } = editor;
const panel = await openPanel(editor);
const settingsFile = path.join(editor.home, 'settings.json');
const cliOptions = { cwd: workspace, env: { ROUNDHOUSE_HOME: editor.home } };
const rows = page.locator('.quick-input-widget .monaco-list-row:visible');
const waitForRow = (hasText) => rows.filter({ hasText }).first().waitFor();
const waitForStatus = (text, window = editor) =>
  expect.poll(async () => (await window.modelStatus.innerText()).trim()).toBe(text);
const readUserSettings = () => JSON.parse(readFileSync(path.join(editor.server.data, 'User/settings.json'), 'utf8'));

async function openPicker(filterText = '', window = editor) {
  await window.page.keyboard.press('Escape');
  await window.modelStatus.click();
  await window.page.locator('.quick-input-widget .monaco-list-row:visible').first().waitFor();
  await window.page.keyboard.type(filterText);
}

async function pickProvider(label, window = editor) {
  await openPicker(label, window);
  await window.pickItem(label);
}

async function submitInput(title, text) {
  await page.locator('.quick-input-title', { hasText: title }).waitFor();
  await editor.submitInput(text);
}

async function runTask(text, expectedResponse) {
  await panel.startNewConversation();
  await panel.runTurn(text);
  await panel.waitForText(expectedResponse);
}

/** Registers a model that reads notes.txt, or writes worker.txt as a swarm worker, and then quotes the tool result. */
function registerProbeModel(vscode) {
  const { LanguageModelTextPart: TextPart, LanguageModelToolCallPart: CallPart } = vscode;
  const limits = { maxInputTokens: 100_000, maxOutputTokens: 4000, capabilities: { toolCalling: true } };
  vscode.lm.registerLanguageModelChatProvider('probe', {
    provideLanguageModelChatInformation: () => [
      { id: 'coder', name: 'Coder', family: 'coder', version: '1', ...limits },
    ],
    provideTokenCount: async () => 1,
    async provideLanguageModelChatResponse(_model, messages, { tools = [] }, progress) {
      const parts = messages.flatMap(({ content }) => content);
      const text = parts.map(({ value }) => value).join('\n');
      const result = parts.find((part) => part instanceof vscode.LanguageModelToolResultPart);
      if (text.includes('Exceed the quota')) throw vscode.LanguageModelError.Blocked('The monthly quota is used.');
      if (text.includes('Plan this task:')) progress.report(new TextPart('[{"id":"worker","task":"Do worker"}]'));
      else if (result) progress.report(new TextPart(`Result: ${result.content[0].value}`));
      else if (text.includes('Do worker'))
        progress.report(new CallPart('call_1', 'Write', { file_path: 'worker.txt', content: 'Done\n' }));
      else
        progress.report(
          new CallPart('call_1', tools.find(({ name }) => name === 'Read').name, { file_path: 'notes.txt' }),
        );
    },
  });
}

test("an empty profile lists the running Ollama and the editor's models first, and a stopped LM Studio as such", async () => {
  await probe.run(registerProbeModel);
  await panel.find('.composer', 'Choose a model').waitFor();
  await openPicker();
  await waitForRow(/Ollama.*qwen3:8b.*Running, with 1 model/);
  await editor.screenshot('picker-empty-profile');
  await page.keyboard.type('Copilot');
  await waitForRow(/Editor models.*1 model from your extensions/);
  await openPicker();
  expect(
    await rows
      .filter({ hasText: /Ollama|Editor models/ })
      .evaluateAll((items) => items.map(({ dataset }) => dataset.index)),
  ).toEqual(['0', '1']);
  await openPicker('LM Studio');
  await waitForRow(/LM Studio.*Not running/);
  await openPicker('openai');
  await waitForRow(/^OpenAI.*Has a key from the environment/);
  await waitForRow('Add a server…');
  await openPicker('grok');
  await expect.poll(() => rows.and(page.locator('.focused')).innerText()).toMatch(/^xAI/);
});

test('a blocked download shows its cause, can be retried, selects nothing, and leads to another provider', async () => {
  await pickProvider('Local (ONNX)');
  await editor.pickItem(new RegExp(`^${DEFAULT_CHAT_MODEL}`));
  await page.locator('.monaco-dialog-box').waitFor();
  await editor.screenshot('picker-download-failed');
  const requestCount = hub.requests.length;
  expect(await answerDialog(editor, 'Try Again')).toMatch(/returned HTTP 401.*firewall/);
  await expect.poll(() => hub.requests.length).toBeGreaterThan(requestCount);
  await answerDialog(editor, 'Choose Another Model');
  await waitForStatus('Choose a model');
  await editor.pickItem('Ollama');
  await waitForRow(/qwen3:8b.*free/);
  await editor.pickItem('qwen3:8b');
  await waitForStatus('Ollama: qwen3:8b');
  await runTask('Hello', 'From ollama.');
});

test("the agent and a swarm worker call tools on the editor's model, and the ledger records them", async () => {
  await pickProvider('Editor models');
  await waitForRow(/probe\/coder.*100K context · tools/);
  expect(await rows.count()).toBe(1);
  await editor.pickItem('probe/coder');
  await waitForStatus('Editor models: coder');
  await runTask('Read the notes', 'The code word is plum');
  await editor.screenshot('picker-editor-model');

  const swarm = await runCli(['swarm', '--task', 'Write a file', '--model', 'vscode:probe/coder', '--yes'], cliOptions);
  expect(swarm, swarm.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining('worker.txt') });
  const readOrigins = async () =>
    JSON.parse((await runCli(['usage', '--json', '--requests', '50'], cliOptions)).stdout)
      .latestRequests.filter(({ provider }) => provider === 'vscode')
      .map(({ origin }) => origin);
  await expect.poll(readOrigins).toEqual(expect.arrayContaining(['conversation', 'swarm']));
});

test("the editor's model reports its quota error, stops at a cap, and is never one of our own", async () => {
  await runTask('Exceed the quota', 'The monthly quota is used.');
  const capped = await runCli(['--task', 'Read', '--max-cost', '0.0001', '--json'], cliOptions);
  expect(JSON.parse(capped.stdout)).toMatchObject({ status: 'limit', code: 'run_cap_reached' });
  const looped = await runCli(['--task', 'Read', '--model', 'vscode:roundhouse/default'], cliOptions);
  expect(looped).toMatchObject({ code: 1, stderr: expect.stringContaining('The editor has no such model') });
});

test('a preset that is chosen only in the picker withholds its key variable from commands, and sends the chosen effort', async () => {
  await pickProvider('OpenAI');
  await waitForRow(/gpt-6.1-sol.*context/);
  await editor.pickItem('gpt-6.1-sol');
  await waitForStatus('OpenAI: gpt-6.1-sol');
  await pickProvider('Reasoning effort');
  await editor.pickItem('xhigh');
  await expect.poll(() => readUserSettings()['roundhouse.effort']).toBe('xhigh');
  openai.queueResponses(createToolCallResponse('Bash', { command: 'echo "key=[$OPENAI_API_KEY]"' }), 'Printed.');
  await runTask('Print the key', 'Printed.');
  expect(openai.getLastToolResult()).toContain('key=[]');
  expect(openai.getLastRequest().body.reasoning.effort).toBe('xhigh');
});

test("a server with a key and no defaultModel in settings.json lists the server's models", async () => {
  const entry = { baseUrl: `${deepseek.url}/v1`, keyVariable: 'DEEPSEEK_API_KEY' };
  writeFileSync(settingsFile, JSON.stringify({ providers: { deepseek: entry } }));
  await pickProvider('deepseek');
  await submitInput('API key', deepseek.key);
  await editor.pickItem('deepseek-v4-pro');
  await waitForStatus('deepseek: deepseek-v4-pro');
});

test('"Add a server…" rejects a bad URL and key, detects the protocol, and keeps the providers of settings.json', async () => {
  await pickProvider('Add a server');
  await submitInput('Add a server', 'ftp://example.invalid');
  await page.getByText('Enter an http or https URL').first().waitFor();
  await editor.submitInput(gateway.url.replace('http://', ''));
  await submitInput('API key', '');
  await page.getByText('The server needs a key').first().waitFor();
  await editor.submitInput(gateway.key);
  await editor.pickItem('claude-opus-5-6');
  const id = `localhost-${new URL(gateway.url).port}`;
  await waitForStatus(`${id}: claude-opus-5-6`);
  await runTask('Hello', 'From anthropic.');
  expect(readUserSettings()['roundhouse.providers']).toEqual({
    [id]: {
      baseUrl: gateway.url,
      protocol: 'anthropic',
      keyVariable: expect.any(String),
      defaultModel: 'claude-opus-5-6',
    },
  });
  await openPicker('deepseek');
  await waitForRow(/^deepseek.*Ready/);
});

test('Azure asks for its URL, key and deployment', async () => {
  await pickProvider('Azure OpenAI');
  await submitInput('Azure OpenAI URL', `${azure.url}/openai/v1`);
  await submitInput('API key', azure.key);
  await waitForRow('price');
  await page.keyboard.type('team-deployment');
  await editor.pickItem('team-deployment');
  await waitForStatus('azure: team-deployment');
  await runTask('Hello', 'From azure.');
});

test('a key that the provider rejects is not shown as ready, and can be replaced', async () => {
  writeFileSync(
    settingsFile,
    JSON.stringify({
      providers: {
        deepseek: {
          baseUrl: `${deepseek.url}/v1`,
          keyVariable: 'DEEPSEEK_API_KEY',
          headers: { authorization: 'Bearer revoked-key' },
        },
      },
    }),
  );
  await openPicker('deepseek');
  await waitForRow(/deepseek.*The key is rejected/);
  await editor.pickItem('deepseek');
  await waitForRow('Enter another key…');
  await editor.screenshot('picker-key-revoked');
  rmSync(settingsFile);
});

test("our models in the editor's chat accept a required tool and a temperature, use the cache, and Gemini takes images", async () => {
  for (const [label, { key }, model] of [
    ['Gemini', gemini, 'gemini-3.8-flash'],
    ['Anthropic', anthropic, 'claude-sonnet-5-6'],
  ]) {
    await pickProvider(label);
    await submitInput('API key', key);
    await waitForRow(/per 1M/);
    await editor.pickItem(model);
    await waitForStatus(`${label}: ${model}`);
  }
  const message = 'tool_choice: type "tool" and "any" are not supported for this model.';
  anthropic.queueResponses({ error: { status: 400, message } }, createToolCallResponse('weather', { city: 'Oslo' }));
  const outcome = await probe.run(async (vscode) => {
    const models = await vscode.lm.selectChatModels({ vendor: 'roundhouse' });
    const findModel = (id) => models.find((model) => model.id === id);
    const { stream } = await findModel('anthropic:claude-sonnet-5-6').sendRequest(
      [vscode.LanguageModelChatMessage.User('Oslo?')],
      {
        tools: [{ name: 'weather', description: 'Tells the weather' }],
        toolMode: vscode.LanguageModelChatToolMode.Required,
        modelOptions: { temperature: 0.1 },
      },
    );
    const [{ name }] = await Array.fromAsync(stream);
    return { name, readsImages: findModel('gemini:gemini-3.8-flash').capabilities.supportsImageToText };
  });
  expect(outcome).toEqual({ name: 'weather', readsImages: true });
  expect(anthropic.requests[0].body.tool_choice).toEqual({ type: 'any' });
  expect(anthropic.getLastRequest().body.cache_control).toEqual({ type: 'ephemeral' });
});

test('with an invalid settings.json, the picker opens and leads to that file', async () => {
  writeFileSync(settingsFile, '{"maxCostPerRun": "five"}');
  await waitForStatus('Roundhouse');
  await openPicker();
  await waitForRow(/Correct the settings.*maxCostPerRun/);
  await editor.screenshot('picker-invalid-settings');
  await editor.pickItem('Correct the settings');
  await page.locator('.view-line', { hasText: 'five' }).waitFor();
  rmSync(settingsFile);
  await waitForStatus('Anthropic: claude-sonnet-5-6');
});

test('a window without a workspace follows settings.json, recovers from an unknown provider, and saves its choice as the default', async () => {
  const emptyWindow = await editor.openWindow();
  writeFileSync(settingsFile, '{"provider": "ollama"}');
  await waitForStatus('Ollama: qwen3:8b', emptyWindow);
  writeFileSync(settingsFile, '{"provider": "olama"}');
  await waitForStatus('Roundhouse', emptyWindow);
  await openPicker('', emptyWindow);
  await emptyWindow.page.getByText('Unknown provider "olama"').first().waitFor();
  await emptyWindow.pickItem(/^Ollama/);
  await emptyWindow.pickItem(/qwen3:8b.*free/);
  await expect
    .poll(readUserSettings)
    .toMatchObject({ 'roundhouse.provider': 'ollama', 'roundhouse.model': 'qwen3:8b' });
  await emptyWindow.page.close();
  await waitForStatus('Ollama: qwen3:8b', await editor.openWindow(createTempDirectory()));
});
