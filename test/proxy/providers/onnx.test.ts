import { readdirSync, truncateSync } from 'node:fs';
import { totalmem } from 'node:os';
import path from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { DEFAULT_CHAT_MODEL } from '../../../src/config/providers.ts';
import { startFakeProvider } from '../../fakes/provider.ts';
import { createUserMessage, startLocalProxy } from '../../inference/local-proxy.ts';
import { createObjectSchema, getValidationErrors } from '../../inference/schemas.ts';
import { createToyChatModel } from '../../inference/toy-models.ts';
import { listProcesses } from '../../support/processes.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import { createChatCompletion, createResponse } from '../inbound/fixture.ts';

const toyModelDirectory = createTempDirectory(createToyChatModel());
const GREETING = [{ type: 'text', text: 'Hi!' }];
const UNBOUNDED_REQUEST = {
  max_tokens: 200_000,
  messages: [createUserMessage('Sleep'), { role: 'assistant', content: 'z' }],
};
const LARGE_CONTEXT_SETTINGS = { localContextTokens: 1_000_000 };

async function startProxy(options) {
  const proxy = await startLocalProxy(toyModelDirectory, options);
  onTestFinished(proxy.stop);
  return proxy;
}

describe('the ONNX provider', async () => {
  const hostedProvider = await startFakeProvider('anthropic', () => 'Hosted');
  const userHome = createTempDirectory();
  const proxy = await startLocalProxy(toyModelDirectory, {
    settings: LARGE_CONTEXT_SETTINGS,
    env: { ...hostedProvider.env, HOME: userHome },
  });
  afterAll(() => Promise.all([proxy.stop(), hostedProvider.close()]));

  test('a streaming request yields text deltas, end_turn and usage', async () => {
    const deltas = [];
    const stream = proxy.streamMessage().on('text', (text) => deltas.push(text));
    expect(await stream.finalMessage()).toMatchObject({ stop_reason: 'end_turn', usage: { output_tokens: 3 } });
    expect(deltas.join('')).toBe('Hi!');
  });

  test('chat completions and Responses clients get its text', async () => {
    const completion = await createChatCompletion({ proxy }, 'gpt-4o');
    expect(completion.choices).toMatchObject([{ message: { content: 'Hi!' }, finish_reason: 'stop' }]);
    expect((await createResponse({ proxy }, 'default')).output).toMatchObject([{ content: [{ text: 'Hi!' }] }]);
  });

  test('a prompt above the context window gives an OpenAI client the code context_length_exceeded', async () => {
    const messages = [createUserMessage('x'.repeat(20_000))];
    const smallProxy = await startProxy({ settings: { localContextTokens: 256 } });
    await expect(createChatCompletion({ proxy: smallProxy }, 'default', { messages })).rejects.toMatchObject({
      status: 400,
      code: 'context_length_exceeded',
    });
  });

  test('running a model writes no telemetry files to the home directory', async () => {
    await proxy.createMessage();
    expect(readdirSync(userHome)).toEqual([]);
  });

  test('three concurrent requests each get a complete response', async () => {
    const responses = await Promise.all(
      ['a', 'b', 'c'].map((text) => proxy.createMessage({ messages: [createUserMessage(text)] })),
    );
    expect(responses.map(({ content }) => content)).toEqual([GREETING, GREETING, GREETING]);
  });

  test('tool_choice any yields a tool call that satisfies the schema', async () => {
    const input_schema = createObjectSchema({
      size: { enum: ['small', 'large'] },
      count: { type: 'integer', minimum: 3, maximum: 9 },
    });
    const request = { tools: [{ name: 'order', input_schema }], tool_choice: { type: 'any' } };
    const { content, stop_reason } = await proxy.streamMessage(request).finalMessage();
    expect(content).toMatchObject([{ name: 'order' }]);
    expect(stop_reason).toBe('tool_use');
    expect(getValidationErrors(content[0].input, input_schema)).toEqual([]);
  });

  test('a second turn counts only its new tokens as input_tokens', async () => {
    const firstMessage = createUserMessage('x'.repeat(2000));
    const first = await proxy.createMessage({ messages: [firstMessage] });
    const second = await proxy.createMessage({
      messages: [firstMessage, { role: 'assistant', content: first.content }, createUserMessage('More')],
    });
    expect(first.usage.input_tokens).toBeGreaterThan(2000);
    expect(second).toMatchObject({ content: GREETING, usage: { input_tokens: 25 } });
  });

  test('another provider is served during generation, and after an abort the same worker serves the next request', async () => {
    const stream = proxy.streamMessage(UNBOUNDED_REQUEST);
    await stream.emitted('text');
    const pids = proxy.getModelPids();
    expect(
      (await proxy.createMessage({ model: 'anthropic:claude-haiku-4-5', temperature: undefined })).content[0].text,
    ).toBe('Hosted');
    stream.abort();
    await expect(stream.done()).rejects.toThrow('aborted');
    expect((await proxy.createMessage()).content).toEqual(GREETING);
    expect(proxy.getModelPids()).toEqual(pids);
  });

  test('a worker killed mid-response yields an error, and the next request starts a new worker', async () => {
    const stream = proxy.streamMessage(UNBOUNDED_REQUEST);
    await stream.emitted('text');
    process.kill(proxy.getModelPids()[0], 'SIGKILL');
    await expect(stream.done()).rejects.toThrow(/process stopped \(SIGKILL\), most likely for lack of memory/);
    expect((await proxy.createMessage()).content).toEqual(GREETING);
  });

  test("a path to an ONNX file selects that file over the directory's preferred variant", async () => {
    const directory = createTempDirectory({ ...createToyChatModel(), 'onnx/model_q4.onnx': 'corrupt' });
    expect((await proxy.createMessage({ model: `onnx:${directory}/onnx/model.onnx` })).content).toEqual(GREETING);
  });

  test('a prompt longer than the context window returns 400 with "prompt is too long"', async () => {
    const model = `onnx:${createTempDirectory(createToyChatModel({ contextWindow: 512 }))}`;
    await expect(proxy.createMessage({ model, messages: [createUserMessage('x'.repeat(600))] })).rejects.toMatchObject({
      status: 400,
      error: { error: { type: 'invalid_request_error', message: 'prompt is too long: 619 tokens > 448 maximum' } },
    });
  });

  function createOversizedModel() {
    const directory = createTempDirectory(createToyChatModel());
    truncateSync(path.join(directory, 'onnx/model.onnx'), totalmem() + 1);
    return directory;
  }
  const createModelFilesWithout = (name) =>
    Object.fromEntries(Object.entries(createToyChatModel()).filter(([file]) => file !== name));

  test.each([
    ['is not downloaded', () => DEFAULT_CHAT_MODEL, 404, `roundhouse pull ${DEFAULT_CHAT_MODEL}`],
    ['has an invalid name', () => 'a/../b', 404, 'neither a Hugging Face model id'],
    ['does not exist', () => path.join(toyModelDirectory, 'missing'), 400, 'does not exist'],
    ['is not an ONNX file', () => path.join(toyModelDirectory, 'config.json'), 400, 'is not an ONNX model'],
    [
      'has no weights',
      () => createTempDirectory(createModelFilesWithout('onnx/model.onnx')),
      400,
      'optimum-cli export onnx',
    ],
    [
      'has no tokenizer',
      () => createTempDirectory(createModelFilesWithout('tokenizer.json')),
      400,
      'no tokenizer.json',
    ],
    [
      'is corrupt',
      () => createTempDirectory({ ...createToyChatModel(), 'onnx/model.onnx': 'corrupt' }),
      400,
      'could not be loaded',
    ],
    ['is larger than memory', createOversizedModel, 500, 'of memory, and this machine has'],
  ])(
    'a model that %s returns an error with the cause, and the next request succeeds',
    async (_, getModelName, status, expectedMessage) => {
      await expect(proxy.createMessage({ model: `onnx:${getModelName()}` })).rejects.toMatchObject({
        status,
        message: expect.stringContaining(expectedMessage),
      });
      expect((await proxy.createMessage()).content).toEqual(GREETING);
    },
  );
});

describe('the model worker process', () => {
  test('starts on the first request, exits after localIdleSeconds, and restarts with an empty cache', async () => {
    const proxy = await startProxy({ settings: { localIdleSeconds: 0.2 } });
    expect(proxy.getModelPids()).toEqual([]);
    expect((await proxy.createMessage()).content).toEqual(GREETING);
    await expect.poll(proxy.getModelPids).toEqual([]);
    expect(await proxy.createMessage()).toMatchObject({ content: GREETING, usage: { cache_read_input_tokens: 0 } });
  });

  test('exits when the proxy is killed mid-response', async () => {
    const proxy = await startProxy({ settings: LARGE_CONTEXT_SETTINGS });
    const stream = proxy.streamMessage(UNBOUNDED_REQUEST);
    await stream.emitted('text');
    const [pid] = proxy.getModelPids();
    process.kill(proxy.pid, 'SIGKILL');
    await expect(stream.done()).rejects.toThrow();
    await expect.poll(() => listProcesses().filter((row) => row.pid === Number(pid))).toEqual([]);
  });
});
