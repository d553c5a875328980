import { globSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { getChatModelDirectory } from '../../support/models.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import { createUserMessage, startLocalProxy } from '../local-proxy.ts';
import { getValidationErrors, SCHEMAS } from '../schemas.ts';

const model = getChatModelDirectory();
const proxy = await startLocalProxy(model);
afterAll(proxy.stop);

/** Links the model into a directory that configures greedy decoding, since the command line sets no temperature. */
function createGreedyModelDirectory() {
  const directory = createTempDirectory({ 'generation_config.json': '{"temperature": 0}' });
  for (const file of globSync('{model.onnx*,config.json,tokenizer*.json,*.jinja}', { cwd: model })) {
    symlinkSync(path.join(model, file), path.join(directory, file));
  }
  return directory;
}

async function runTask(task, cwd = createTempDirectory()) {
  const { code, stdout } = await runCli(['--task', task, '--model', createGreedyModelDirectory(), '--json'], { cwd });
  return { code, ...JSON.parse(stdout) };
}

test('a command-line question with no API key returns the correct answer at no cost', async () => {
  expect(await runTask('What is the capital of France?')).toMatchObject({
    code: 0,
    result: expect.stringContaining('Paris'),
    costUsd: 0,
  });
});

test('a task that asks for memory_store makes the model call it, and stores the entry', async () => {
  const cwd = createTempDirectory();
  await runTask('Call memory_store with key "test" and value "hello"', cwd);
  expect((await runCli(['memory', 'get', 'test'], { cwd })).stdout.trim()).toBe('hello');
});

test('a required memory_store call through the proxy has arguments that store the entry', async () => {
  const cwd = createTempDirectory();
  async function sendMcpRequest(method, params) {
    const input = `${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`;
    return JSON.parse((await runCli(['mcp'], { cwd, input })).stdout).result;
  }
  const { name, description, inputSchema } = (await sendMcpRequest('tools/list')).tools.find(
    ({ name }) => name === 'memory_store',
  );
  const { content } = await proxy.createMessage({
    messages: [createUserMessage('Call memory_store with key test and value hello.')],
    tools: [{ name, description, input_schema: inputSchema }],
    tool_choice: { type: 'any', disable_parallel_tool_use: true },
  });
  const [{ input }] = content;
  expect(input).toMatchObject({ key: 'test', value: 'hello' });
  await sendMcpRequest('tools/call', { name, arguments: input });
  const retrieved = await sendMcpRequest('tools/call', {
    name: 'memory_retrieve',
    arguments: { key: 'test', namespace: input.namespace },
  });
  expect(JSON.parse(retrieved.content[0].text)).toMatchObject({ value: 'hello' });
});

test.each(Object.entries(SCHEMAS))('a forced call for a schema with %s is valid', async (_, input_schema) => {
  const { content } = await proxy.createMessage({
    max_tokens: 64,
    messages: [createUserMessage('Record an example.')],
    tools: [{ name: 'record', input_schema }],
    tool_choice: { type: 'tool', name: 'record' },
  });
  expect(content).toMatchObject([{ type: 'tool_use', name: 'record' }]);
  expect(getValidationErrors(content[0].input, input_schema)).toEqual([]);
});

test('a follow-up or edited turn yields the same content with and without the KV cache', async () => {
  const firstMessage = createUserMessage(`${'The train to Leeds leaves at noon. '.repeat(20)}When does it leave?`);
  const { content } = await proxy.createMessage({ max_tokens: 20, messages: [firstMessage] });
  const followUp = {
    max_tokens: 30,
    messages: [firstMessage, { role: 'assistant', content }, createUserMessage('Where does it go?')],
  };
  const edited = {
    max_tokens: 30,
    messages: [createUserMessage(firstMessage.content.replace('When does it leave', 'Who drives it'))],
  };
  for (const request of [followUp, edited]) {
    const cachedResponse = await proxy.createMessage(request);
    const newProxy = await startLocalProxy(model);
    const uncachedResponse = await newProxy.createMessage(request).finally(newProxy.stop);
    expect(cachedResponse.usage.cache_read_input_tokens).toBeGreaterThan(150);
    expect(uncachedResponse).toMatchObject({ content: cachedResponse.content, usage: { cache_read_input_tokens: 0 } });
  }
});
