import { existsSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { BUGGY_FILES, createCliFixture, FIX_SUM, READ_SUM } from '../agent/cli-fixture.ts';
import { HOSTED_PROVIDERS } from '../fakes/provider.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';

const BUILT_IN_AGENTS = ['coder', 'reviewer', 'researcher', 'tester', 'analyst', 'optimizer', 'coordinator'];
const CLAUDE_CODE_FIRST_REQUEST_BYTES = 50_000;
const filterRoundhouseTools = (names) => names.filter((name) => name.startsWith('mcp__roundhouse__'));

describe.each(HOSTED_PROVIDERS)('on %s', (provider) => {
  test('runs Read, Edit, Bash and memory_store, with each request extending the previous one', async () => {
    const script = [
      { thinking: 'Look first.', text: 'Reading.', ...READ_SUM },
      { thinking: 'The sign is wrong.', ...FIX_SUM },
      createToolCallResponse('Bash', { command: 'node -p "6 * 7"' }),
      createToolCallResponse('mcp__roundhouse__memory_store', { key: 'sum', value: 'sum adds' }),
      'Fixed the sign.',
    ];
    const { runCommand, readFile, requests, getToolResults } = await createCliFixture(script, { provider });
    const { code, stdout, stderr } = await runCommand(['-a', 'coder', '-p', provider, '-t', 'Fix sum', '--yes']);
    expect(code).toBe(0);
    expect(stdout).toBe('Fixed the sign.\n');
    expect(stderr).toMatch(/^Model: \w+:\S+\nReading\.\n> Read sum\.js\n> Edit sum\.js\n/);
    expect(readFile('sum.js')).toBe('export const sum = (a, b) => a + b;\n');
    const texts = getToolResults().map(({ text }) => text);
    expect(texts[2]).toContain('42');
    expect(texts[3]).toContain('Memory stored successfully');
    expect(filterRoundhouseTools(requests[0].toolNames)).toHaveLength(9);
    expect(requests).toHaveLength(5);
    expect(requests[0].bytes).toBeLessThan(CLAUDE_CODE_FIRST_REQUEST_BYTES / 4);

    const serializedRequests = requests.map(({ body: { messages, contents, ...rest } }) => ({
      prefix: JSON.stringify(rest),
      history: JSON.stringify(messages ?? contents).slice(0, -1),
    }));
    for (const [index, earlier] of serializedRequests.slice(0, -1).entries()) {
      expect(serializedRequests[index + 1].prefix).toBe(earlier.prefix);
      expect(serializedRequests[index + 1].history.slice(0, earlier.history.length)).toBe(earlier.history);
    }
  });

  test('prints one error that names the variable for an invalid API key', async () => {
    const { fakeProvider, runJson } = await createCliFixture([], { provider });
    const variable = `${provider.toUpperCase()}_API_KEY`;
    const { code, stderr, json } = await runJson(['-t', 'Hi'], { env: { [variable]: 'a-wrong-key' } });
    fakeProvider.rejections.length = 0;
    expect(code).toBe(1);
    expect(json.status).toBe('failed');
    expect(stderr.split('\n')).toEqual([
      expect.stringMatching(`^Model: ${provider}:`),
      `roundhouse: ${json.result}`,
      '',
    ]);
    expect(stderr).toContain(variable);
    expect(stderr).not.toContain('a-wrong-key');
  });

  test('names the variable of a missing API key, and stores no conversation', async () => {
    const { runJson } = await createCliFixture([], { provider });
    const variable = `${provider.toUpperCase()}_API_KEY`;
    const { code, stderr, json } = await runJson(['-p', provider, '-t', 'Hi'], { env: { [variable]: '' } });
    expect(code).toBe(1);
    expect(stderr).toMatch(new RegExp(`^roundhouse: .*${variable}.*\n$`));
    expect(json).toMatchObject({ status: 'failed', code: 'missing_key', costUsd: 0, conversationId: null });
    expect((await runJson(['--conversations'])).json.conversations).toEqual([]);
  });
});

test.each([
  [[], '--task'],
  [['-t', '  '], '--task'],
  [['--task'], '--task'],
  [['-t', 'fix', 'the', 'bug'], 'quotes'],
  [['-t', 'Hi', '--tsak'], '--tsak'],
  [['-t', 'Hi', '-a', 'nobody'], BUILT_IN_AGENTS.join(', ')],
  [['-t', 'Hi', '-p', 'nowhere'], 'anthropic, gemini, openrouter'],
  [['-t', 'Hi', '--max-cost', 'lots'], '--max-cost'],
  [['-t', 'Hi', '--permission-mode', 'wild'], 'default, ask, plan'],
  [['--resume', '../other'], '--conversations'],
  [['--continue'], 'no conversation'],
])('exits with 2 and a one-line error for the arguments %j', async (args, expectedText) => {
  const { runCommand, requests } = await createCliFixture([]);
  const { code, stdout, stderr } = await runCommand(['--json', ...args]);
  expect(code).toBe(2);
  expect(stderr).toMatch(/^roundhouse: .*\n$/);
  expect(stderr).toContain(expectedText);
  expect(Object.keys(JSON.parse(stdout))).toEqual([
    'status',
    'result',
    'code',
    'costUsd',
    'usage',
    'conversationId',
    'changedFiles',
    'deniedCalls',
    'model',
    'verification',
  ]);
  expect(requests).toEqual([]);
});

test('suggests ROUNDHOUSE_HOME if the data directory is not writable', async () => {
  const { runCommand, cwd } = await createCliFixture([]);
  const { code, stderr } = await runCommand(['-t', 'Hi'], { env: { ROUNDHOUSE_HOME: path.join(cwd, 'sum.js') } });
  expect(code).toBe(1);
  expect(stderr).toMatch(/^roundhouse: .*ROUNDHOUSE_HOME.*\n$/);
});

test('runs --list, --help and --version without an API key', async () => {
  const { runCommand } = await createCliFixture([]);
  const env = { ANTHROPIC_API_KEY: '' };
  expect((await runCommand(['--list'], { env })).stdout.match(/^\w+/gm)).toEqual(BUILT_IN_AGENTS);
  expect(await runCommand(['-h'], { env })).toMatchObject({ code: 0, stdout: expect.stringContaining('--task') });
  expect((await runCommand(['-v'], { env })).stdout).toMatch(/^\d+\.\d+\.\d+\n$/);
});

test('--json prints one object with the total cost, even with --stream', async () => {
  const usage = { input: 1000, output: 100 };
  const { runJson, requests } = await createCliFixture([
    { ...READ_SUM, text: 'Reading.', usage },
    { text: 'Done.', usage },
  ]);
  const { json } = await runJson(['-t', 'Look', '-m', 'claude-haiku-5-5', '--stream']);
  expect(json).toMatchObject({ status: 'completed', result: 'Done.', conversationId: expect.any(String) });
  expect(json.usage).toMatchObject({ input_tokens: 2000, output_tokens: 200 });
  expect(json.costUsd).toBeCloseTo(0.0003, 8);
  expect(requests[0].model).toBe('claude-haiku-5-5');
});

test('--stream prints text before the run ends, and the answer once', async () => {
  const finalResponse = Promise.withResolvers();
  const { startCommand } = await createCliFixture(({ step }) =>
    step === 0 ? { text: 'Reading.', ...READ_SUM } : finalResponse.promise,
  );
  const { output, exited } = startCommand(['-s', '-t', 'Look']);
  await expect.poll(() => output.stdout).toContain('Reading.');
  finalResponse.resolve('Done.');
  expect(await exited).toMatchObject({ code: 0, stdout: 'Reading.\nDone.\n' });
});

test('--verbose prints thinking, tool results and translations to stderr, without the API key', async () => {
  const { runCommand, fakeProvider } = await createCliFixture([{ thinking: 'Pondering.', ...READ_SUM }, 'Done.'], {
    provider: 'gemini',
  });
  const { stdout, stderr } = await runCommand(['--verbose', '-t', 'Look']);
  expect(stdout).toBe('Done.\n');
  for (const text of ['Pondering.', 'a - b', 'toolCount', 'toolNames']) expect(stderr).toContain(text);
  expect(stderr).not.toContain(fakeProvider.key);
});

test('accepts a task from stdin, and a task that starts with a dash', async () => {
  const { runCommand, requests } = await createCliFixture(() => 'Done.');
  await runCommand(['-t', '-'], { input: 'From a pipe: é $HOME' });
  await runCommand(['--task', '- one\n- two']);
  expect(requests.map(({ lastText }) => lastText)).toEqual(['From a pipe: é $HOME', '- one\n- two']);
});

test('denies a call that needs approval when there is no terminal, and allows it with --yes', async () => {
  const write = createToolCallResponse('Write', { file_path: 'new.txt', content: 'new' });
  const { runCommand, getToolResults, cwd, readFile } = await createCliFixture(({ step }) => [write, 'Done.'][step]);
  const args = ['-t', 'Write', '--permission-mode', 'ask'];
  expect(await runCommand(args)).toMatchObject({ code: 0, stderr: expect.stringContaining('--yes') });
  expect(getToolResults()[0]).toMatchObject({ isError: true });
  expect(existsSync(path.join(cwd, 'new.txt'))).toBe(false);
  await runCommand([...args, '--yes']);
  expect(readFile('new.txt')).toBe('new');
});

test.each([
  ['--agent', 'reviewer'],
  ['--permission-mode', 'plan'],
])('%s %s prevents all changes, even with --yes', async (...args) => {
  const overwrite = createToolCallResponse('Bash', { command: 'echo gone > sum.js' });
  const { runCommand, readFile, getToolResults } = await createCliFixture([READ_SUM, FIX_SUM, overwrite, 'Done.']);
  await runCommand(['-t', 'Fix', '--yes', ...args]);
  expect(getToolResults()).toMatchObject([{ isError: false }, { isError: true }, { isError: true }]);
  expect(readFile('sum.js')).toBe(BUGGY_FILES['sum.js']);
});

test('ENABLE_CLAUDE_FLOW_SDK=false disables the MCP tools', async () => {
  const { runCommand, requests, getToolResults } = await createCliFixture([
    createToolCallResponse('mcp__roundhouse__memory_retrieve', { key: 'a' }),
    'Done.',
  ]);
  await runCommand(['-t', 'Hi'], { env: { ENABLE_CLAUDE_FLOW_SDK: 'false' } });
  expect(filterRoundhouseTools(requests[0].toolNames)).toEqual([]);
  expect(getToolResults()[0]).toMatchObject({ isError: true, text: expect.stringContaining('not available') });
});

test.each(HOSTED_PROVIDERS)("accepts agentic-flow's tool names in calls on %s", async (provider) => {
  const store = createToolCallResponse('mcp__claude-flow-sdk__memory_store', { key: 'k', value: 'kept' });
  const retrieve = createToolCallResponse('mcp__roundhouse__memory_retrieve', { key: 'k' });
  const { runCommand, getToolResults } = await createCliFixture([store, retrieve, 'Done.'], { provider });
  await runCommand(['-t', 'Hi']);
  expect(JSON.parse(getToolResults()[1].text)).toMatchObject({ value: 'kept' });
});

test("uses an API key from the project's .env after one approval", async () => {
  const files = { '.env': 'ANTHROPIC_API_KEY=sk-ant-test-key\n' };
  const { runCommand } = await createCliFixture(() => 'Done.', { files });
  const env = { ANTHROPIC_API_KEY: '' };
  expect(await runCommand(['-t', 'Hi'], { env })).toMatchObject({ code: 1, stderr: expect.stringContaining('--yes') });
  expect((await runCommand(['-t', 'Hi', '--yes'], { env })).code).toBe(0);
  expect((await runCommand(['-t', 'Hi'], { env })).code).toBe(0);
});

test("does not write the model's escape sequences to stderr", async () => {
  const { runCommand } = await createCliFixture([
    { text: '\u001b]0;title\u0007', ...createToolCallResponse('Read', { file_path: '\u001b[2J' }) },
    'Done.',
  ]);
  expect((await runCommand(['-t', 'Hi'])).stderr).not.toContain('\u001b');
});
