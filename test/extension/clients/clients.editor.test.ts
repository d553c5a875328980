import { once } from 'node:events';
import { readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { afterAll, afterEach, expect, test } from 'vitest';
import { createClaudeCodeEnvironment, getClaudeCodePath } from '../../support/claude-code.ts';
import { getCodexPath } from '../../support/codex.ts';
import { startEditor } from '../../support/editor.ts';
import { answerDialog } from '../../support/panel.ts';
import { createProbeExtension } from '../../support/probe-extension.ts';
import { listDescendants } from '../../support/processes.ts';
import { createStreamingResponse, createToolCallResponse, startScriptedModel } from '../../support/scripted-model.ts';
import { createTempDirectory, createTempRepository, writeFiles } from '../../support/temporary-directory.ts';

const DEFAULT_MODEL = 'deepseek/deepseek-v4.1-flash';
const SMALL_MODEL = 'vendor/small';
const workspaceRoot = createTempRepository({ 'README.md': 'A project.\n' });
const model = await startScriptedModel();
const probe = createProbeExtension();
// An HTTP proxy that rejects Claude Code's requests to external hosts.
const blockingProxy = createServer((_request, response) => response.writeHead(403).end()).listen(0, '127.0.0.1');
await once(blockingProxy, 'listening');
const blockingProxyUrl = `http://127.0.0.1:${blockingProxy.address().port}`;
const claudeEnvironment = createClaudeCodeEnvironment();
const dataDirectory = createTempDirectory({ 'bin/roundhouse': '#!/bin/sh\nexec /an/earlier/version\n' });
const editor = await startEditor({
  workspace: workspaceRoot,
  env: {
    ...model.env,
    ...claudeEnvironment,
    CLAUDE_CONFIG_DIR: undefined,
    https_proxy: blockingProxyUrl,
    HTTPS_PROXY: blockingProxyUrl,
    ROUNDHOUSE_HOME: dataDirectory,
  },
  settings: { 'terminal.integrated.gpuAcceleration': 'off', 'roundhouse.smallModel': `openrouter:${SMALL_MODEL}` },
  extensionDirectory: probe.directory,
});

afterEach(() => expect(model.rejections).toEqual([]));
afterAll(() => Promise.all([editor.close(), model.close(), blockingProxy.close()]));

const listModelIds = () =>
  probe.run(async (vscode) => (await vscode.lm.selectChatModels({ vendor: 'roundhouse' })).map(({ id }) => id));

test('vscode.lm lists the alias and the default model without starting a child process', async () => {
  await expect.poll(listModelIds).toEqual(['default', `openrouter:${DEFAULT_MODEL}`]);
  expect(listDescendants(editor.server.pid).filter(({ command }) => /-child\.js/.test(command))).toEqual([]);
});

test('activation rewrites the launcher of an earlier version to run this version', async () => {
  await expect.poll(() => readFileSync(path.join(dataDirectory, 'bin/roundhouse'), 'utf8')).toContain('dist/cli.js');
});

test('another extension completes a tool call round trip and counts tokens through vscode.lm', async () => {
  model.queueResponses({ text: 'Looking.', ...createToolCallResponse('weather', { city: 'Oslo' }) }, 'It is cold.');
  const roundTrip = probe.run(async (vscode) => {
    const { User, Assistant } = vscode.LanguageModelChatMessage;
    const [chat] = await vscode.lm.selectChatModels({ vendor: 'roundhouse', id: 'default' });
    const inputSchema = { type: 'object', properties: { city: { type: 'string' } } };
    const tools = [{ name: 'weather', description: 'Tells the weather', inputSchema }];
    const sendPrompt = async (messages) => Array.fromAsync((await chat.sendRequest(messages, { tools })).stream);
    const question = User('How is Oslo?');
    const first = await sendPrompt([question]);
    const { callId, name, input } = first.at(-1);
    const result = new vscode.LanguageModelToolResultPart(callId, [new vscode.LanguageModelTextPart('-3 C')]);
    const second = await sendPrompt([question, Assistant(first), User([result])]);
    return {
      name,
      input,
      answer: second.map(({ value }) => value).join(''),
      tokens: await chat.countTokens('a'.repeat(40)),
    };
  });
  await Promise.race([roundTrip, answerDialog(editor, 'Allow').catch(() => {})]);
  expect(await roundTrip).toEqual({ name: 'weather', input: { city: 'Oslo' }, answer: 'It is cold.', tokens: 10 });
  expect(model.getLastRequest()).toMatchObject({
    model: DEFAULT_MODEL,
    toolResults: [{ name: 'weather', text: '-3 C' }],
  });
});

async function readFirstChunk(vscode, { id, shouldCancel }) {
  const [chat] = await vscode.lm.selectChatModels({ vendor: 'roundhouse', id });
  const source = new vscode.CancellationTokenSource();
  const { text } = await chat.sendRequest([vscode.LanguageModelChatMessage.User('Hi')], {}, source.token);
  for await (const chunk of text) {
    if (shouldCancel) source.cancel();
    return chunk;
  }
}

test("a listed model responds by id, shows a retry delay, reports the provider's error, and streams text", async () => {
  const id = 'openrouter:qwen/qwen3-coder';
  await expect.poll(listModelIds).toContain(id);
  model.queueResponses({ error: { status: 429, retryAfter: 1 } }, 'Hello.', {
    error: { status: 400, message: 'The model is unavailable.' },
  });
  expect(await probe.run(readFirstChunk, { id })).toBe('Hello.');
  expect(model.getLastRequest().model).toBe('qwen/qwen3-coder');
  await editor.page.getByText('Waiting 1 s: openrouter is rate limited').first().waitFor();
  await editor.screenshot('client-wait');
  await expect(probe.run(readFirstChunk, { id })).rejects.toThrow('The model is unavailable.');

  const response = createStreamingResponse();
  model.queueResponses(response);
  const [chunk] = await Promise.all([probe.run(readFirstChunk, { id }), response.writeText('Half')]);
  expect(chunk).toBe('Half');
  await response.end();
});

test('cancelling a vscode.lm request closes the upstream connection', async ({ skip }) => {
  const [, minor] = (await probe.run((vscode) => vscode.version)).split('.');
  skip(Number(minor) < 127, 'Before 1.127, VS Code does not notify providers of a cancellation.');
  const response = createStreamingResponse();
  model.queueResponses(response);
  await Promise.all([probe.run(readFirstChunk, { id: 'default', shouldCancel: true }), response.writeText('Half')]);
  await expect.poll(response.isClosed).toBe(true);
});

test('the copied MCP configuration contains no key, and starts a working server from another directory', async () => {
  await editor.runCommand('Roundhouse: Copy MCP Configuration');
  await editor.waitForNotification('Copied the MCP configuration');
  const copied = await editor.page.evaluate(() => navigator.clipboard.readText());
  expect(copied).not.toContain(model.key);
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(
    new StdioClientTransport({ ...JSON.parse(copied).mcpServers.roundhouse, cwd: createTempDirectory() }),
  );
  const { isError } = await client.callTool({ name: 'memory_store', arguments: { key: 'fruit', value: 'plum' } });
  await client.close();
  expect(isError).toBeFalsy();
});

test("VS Code's chat starts the MCP server and retrieves an entry from the same memory", async () => {
  await editor.runCommand('MCP: List Servers');
  await editor.pickItem('Roundhouse');
  await editor.pickItem('Start Server');
  const findToolName = (vscode) => vscode.lm.tools.find(({ name }) => name.endsWith('memory_retrieve'))?.name;
  await expect.poll(() => probe.run(findToolName)).toBeDefined();
  const toolResult = probe.run(
    async (vscode, name) => {
      const { content } = await vscode.lm.invokeTool(name, { input: { key: 'fruit' } });
      return content[0].value;
    },
    await probe.run(findToolName),
  );
  await Promise.race([toolResult, answerDialog(editor, 'Yes').catch(() => {})]);
  expect(JSON.parse(await toolResult)).toMatchObject({ value: 'plum' });
});

async function sendTerminalPrompt(question, answer) {
  const screen = editor.page.locator('.xterm-rows');
  await editor.page.locator('.xterm-screen').click();
  await editor.page.keyboard.type(question, { delay: 30 });
  await screen.filter({ hasText: question }).waitFor();
  await editor.page.keyboard.press('Enter');
  await screen.filter({ hasText: answer }).waitFor();
}

test('Open Claude Code Here uses the project memory and the selected model, and smallModel for background requests', async () => {
  const onboardingState = {
    hasCompletedOnboarding: true,
    projects: { [workspaceRoot]: { hasTrustDialogAccepted: true } },
  };
  const claudeSettings = { permissions: { allow: ['mcp__roundhouse__memory_retrieve'] } };
  const files = {
    '.claude.json': JSON.stringify(onboardingState),
    '.claude/settings.json': JSON.stringify(claudeSettings),
  };
  writeFiles(claudeEnvironment.HOME, { ...files, '.local/bin/.keep': '' });
  symlinkSync(getClaudeCodePath(), path.join(claudeEnvironment.HOME, '.local/bin/claude'));
  const screen = editor.page.locator('.xterm-rows');
  model.setDefaultResponse(({ toolNames, toolResults, model: name }) => {
    if (toolNames.length === 0) return 'A title';
    const found = toolResults.find(({ text }) => text.includes('plum'));
    return found ? `Plum, says ${name}` : createToolCallResponse('mcp__roundhouse__memory_retrieve', { key: 'fruit' });
  });

  const previousRequestCount = model.requests.length;
  await editor.runCommand('Roundhouse: Open Claude Code Here');
  await screen.filter({ hasText: '❯' }).waitFor();
  await sendTerminalPrompt('Which fruit', `Plum, says ${DEFAULT_MODEL}`);
  await editor.modelStatus.click();
  await editor.pickItem('OpenRouter');
  await editor.pickItem('qwen/qwen3-coder');
  await editor.modelStatus.filter({ hasText: 'qwen3-coder' }).waitFor();
  await sendTerminalPrompt('And now', 'Plum, says qwen/qwen3-coder');
  await editor.screenshot('claude-code');

  const backgroundRequests = model.requests
    .slice(previousRequestCount)
    .filter(({ toolNames }) => toolNames.length === 0);
  expect(new Set(backgroundRequests.map((request) => request.model))).toEqual(new Set([SMALL_MODEL]));
});

test('Open Codex Here uses the project memory and the selected model, without a sign-in', async () => {
  const codexConfig = `check_for_update_on_startup = false\n[projects.${JSON.stringify(workspaceRoot)}]\ntrust_level = "trusted"\n`;
  writeFiles(claudeEnvironment.HOME, { '.codex/config.toml': codexConfig, '.local/bin/.keep': '' });
  symlinkSync(getCodexPath(), path.join(claudeEnvironment.HOME, '.local/bin/codex'));
  model.setDefaultResponse(({ toolResults }) =>
    toolResults.some(({ text }) => text.includes('plum'))
      ? 'Plum, says the memory'
      : createToolCallResponse('mcp__roundhouse__memory_retrieve', { key: 'fruit' }),
  );

  await editor.runCommand('Terminal: Kill All Terminals');
  await editor.runCommand('Roundhouse: Open Codex Here');
  await editor.page
    .locator('.xterm-rows')
    .filter({ hasText: /default\b.*·/ })
    .waitFor();
  await sendTerminalPrompt('Which fruit', 'Plum, says the memory');
  await editor.screenshot('codex');
});
