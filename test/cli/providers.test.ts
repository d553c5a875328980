import { describe, expect, test } from 'vitest';
import { listProviders } from '../../src/config/providers.ts';
import { createCliFixture, FIX_SUM, READ_SUM } from '../agent/cli-fixture.ts';
import { formatSseFrame } from '../fakes/protocol-helpers.ts';
import { createStreamResponse, FIRST_TEXT_FRAMES } from '../proxy/upstream-responses.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { writeFiles } from '../support/temporary-directory.ts';

const TASK = ['-a', 'coder', '-t', 'Fix sum'];
const writeSettings = ({ dataDirectory }, settings) =>
  writeFiles(dataDirectory, { 'settings.json': JSON.stringify(settings) });
const getProvider = (id, entry) =>
  listProviders({ providers: { [id]: entry } }, {}).find((provider) => provider.id === id);

describe('a shared key variable', () => {
  test('OPENAI_API_KEY selects nothing, and with --provider openai edits a file with reasoning', async () => {
    const script = [{ thinking: 'Look first.', ...READ_SUM }, { thinking: 'The sign.', ...FIX_SUM }, 'Fixed.'];
    const { runCommand, runJson, requests, readFile } = await createCliFixture(script, { provider: 'openai' });
    expect((await runCommand(TASK)).stderr).toContain('is not downloaded');
    expect(requests).toEqual([]);

    const { json } = await runJson([...TASK, '-p', 'openai', '-m', 'gpt-6-sol']);
    expect(json.model).toBe('openai:gpt-6-sol');
    expect(readFile('sum.js')).toContain('a + b');
    expect(requests[2].body.reasoning).toEqual({ effort: 'medium', summary: 'auto' });
    expect(requests[2].body.input.filter(({ type }) => type === 'reasoning')).toHaveLength(2);
  });

  test('GOOGLE_API_KEY selects nothing, works when Gemini is named, and yields to GEMINI_API_KEY in .env', async () => {
    const { runCommand, requests, fakeProvider, cwd } = await createCliFixture(() => 'Done.', { provider: 'gemini' });
    const env = { GEMINI_API_KEY: '', GOOGLE_API_KEY: fakeProvider.key };
    expect((await runCommand(TASK, { env })).stderr).toContain('is not downloaded');
    expect(requests).toEqual([]);
    expect((await runCommand([...TASK, '-p', 'gemini'], { env })).stdout).toBe('Done.\n');
    writeFiles(cwd, { '.env': `GEMINI_API_KEY=${fakeProvider.key}` });
    expect((await runCommand([...TASK, '--yes'], { env: { ...env, GOOGLE_API_KEY: 'maps' } })).stdout).toBe('Done.\n');
  });

  test("in a project's .env is read only when its provider is named", async () => {
    const { runCommand, fakeProvider, cwd } = await createCliFixture(() => 'Done.', { provider: 'deepseek' });
    writeFiles(cwd, { '.env': `DEEPSEEK_API_KEY=${fakeProvider.key}\nPROVIDER=azure` });
    const env = { DEEPSEEK_API_KEY: '' };
    expect((await runCommand(TASK, { env })).stderr).not.toContain('.env');
    expect((await runCommand([...TASK, '-p', 'deepseek', '--yes'], { env })).stdout).toBe('Done.\n');
  });

  test('reaches a command through sandboxVariables, unless its provider is in use', async () => {
    const script = [createToolCallResponse('Bash', { command: 'echo "[$GROQ_API_KEY] [$OPENAI_API_KEY]"' }), 'Done.'];
    const settings = { sandboxVariables: ['GROQ_API_KEY', 'OPENAI_API_KEY'] };
    const { runCommand, getToolResults } = await createCliFixture(script, { provider: 'openai', settings });
    await runCommand([...TASK, '-p', 'openai', '--yes'], { env: { GROQ_API_KEY: 'for-tests' } });
    expect(getToolResults()[0].text).toContain('[for-tests] []');
  });
});

describe("an entry under a preset's name", () => {
  test('with a keyVariable is selected by that key, and uses Responses for a model that needs it', async () => {
    const fixture = await createCliFixture([READ_SUM, 'Done.'], { provider: 'openai' });
    const entry = {
      baseUrl: `${fixture.fakeProvider.url}/v1`,
      keyVariable: 'OPENAI_API_KEY',
      defaultModel: 'gpt-6-sol',
    };
    writeSettings(fixture, { providers: { openai: entry } });
    expect((await fixture.runCommand(TASK, { env: { ROUNDHOUSE_OPENAI_BASE_URL: '' } })).stdout).toBe('Done.\n');
    expect(fixture.requests[0].body.reasoning.effort).toBe('medium');
  });

  test("for the user's own server needs no key, and never receives the vendor's", async () => {
    const fixture = await createCliFixture(['Done.'], { provider: 'compatible' });
    const entry = { baseUrl: `${fixture.fakeProvider.url}/v1`, defaultModel: 'qwen3:8b' };
    writeSettings(fixture, { provider: 'openai', providers: { openai: entry } });
    expect((await fixture.runCommand(TASK, { env: { OPENAI_API_KEY: 'sk-secret' } })).stdout).toBe('Done.\n');
    expect(fixture.requests[0].headers).not.toHaveProperty('authorization');
  });

  test.each([
    ['azure', 'https://team.openai.azure.com/', 'https://team.openai.azure.com/openai/v1'],
    ['azure', 'https://team.openai.azure.com/openai/v1/responses', 'https://team.openai.azure.com/openai/v1'],
    [
      'azure',
      'https://team.openai.azure.com/openai/deployments/a?api-version=1',
      'https://team.openai.azure.com/openai/deployments/a',
    ],
    ['moonshot', 'https://api.moonshot.cn', 'https://api.moonshot.cn/v1'],
  ])('%s at %s uses %s and the key variables of the preset', (id, baseUrl, expectedUrl) => {
    expect(getProvider(id, { baseUrl })).toMatchObject({
      baseUrl: expectedUrl,
      keyVariables: getProvider(id, {}).keyVariables,
    });
  });
});

test('the model mistral:7b stays on Ollama, although mistral is a provider id', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.'], { provider: 'ollama' });
  await runCommand([...TASK, '-p', 'ollama', '-m', 'mistral:7b']);
  expect(requests[0].model).toBe('mistral:7b');
});

test('Azure without a baseUrl fails with an error that names the setting', async () => {
  const { runCommand } = await createCliFixture([], { provider: 'azure' });
  const { stderr } = await runCommand([...TASK, '-m', 'azure:gpt-6-sol'], { env: { ROUNDHOUSE_AZURE_BASE_URL: '' } });
  expect(stderr).toContain('providers.azure.baseUrl');
});

test('an entry with protocol and headers reaches an Anthropic-compatible gateway', async () => {
  const fixture = await createCliFixture(['Done.']);
  const { url, key } = fixture.fakeProvider;
  const headers = { 'Anthropic-Workspace-Id': 'wrkspc_1' };
  const gateway = { baseUrl: `${url}/v1`, protocol: 'anthropic', keyVariable: 'GATEWAY_KEY', headers };
  writeSettings(fixture, { providers: { gateway } });
  const { stdout } = await fixture.runCommand([...TASK, '-m', 'gateway:claude-sonnet-5-6'], {
    env: { GATEWAY_KEY: key },
  });
  expect(stdout).toBe('Done.\n');
  expect(fixture.requests[0].headers).toMatchObject({
    'anthropic-workspace-id': 'wrkspc_1',
    authorization: `Bearer ${key}`,
  });
});

test.each([
  [{ headers: { 'x-team': 'a\r\nx-other: b' } }, 'on one line'],
  [{ headers: { 'x team': 'a' } }, 'header name'],
  [{ protocol: 'grpc' }, 'openai-responses'],
])('the entry %j is rejected', async (entry, expectedText) => {
  const { runCommand } = await createCliFixture([], { settings: { providers: { anthropic: entry } } });
  expect((await runCommand(TASK)).stderr).toContain(expectedText);
});

test('a task on claude-haiku-4-5-20251001 uses a thinking budget, also with an effort', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.'], { settings: { effort: 'high' } });
  expect((await runCommand([...TASK, '-m', 'claude-haiku-4-5-20251001'])).stdout).toBe('Done.\n');
  expect(requests[0].body.thinking.type).toBe('enabled');
});

test("a refusal is reported with the provider's explanation", async () => {
  const stop_details = { type: 'refusal', category: 'cyber', explanation: 'This could enable malware.' };
  const events = [{ type: 'message_delta', delta: { stop_reason: 'refusal', stop_details } }, { type: 'message_stop' }];
  const frames = events.map((event) => `event: ${event.type}\n${formatSseFrame(event)}`);
  const { runCommand } = await createCliFixture([createStreamResponse(FIRST_TEXT_FRAMES.anthropic(''), ...frames)]);
  expect((await runCommand(TASK)).stderr).toContain('The model refused. This could enable malware.');
});

test('the model is told about a MALFORMED_FUNCTION_CALL that OpenRouter reports', async () => {
  const choice = { delta: {}, finish_reason: 'error', native_finish_reason: 'MALFORMED_FUNCTION_CALL' };
  const createResponse = ({ json }) =>
    json.includes('MALFORMED') ? 'Done.' : createStreamResponse(formatSseFrame({ choices: [choice] }));
  const { runCommand } = await createCliFixture(createResponse, {
    provider: 'openrouter',
    settings: { maxRetries: 0 },
  });
  expect((await runCommand(TASK)).stdout).toBe('Done.\n');
});

test.for(['opus', 'anthropic:opus'])("--model %s requests the provider's model of that tier", async (name) => {
  const { runCommand, requests } = await createCliFixture(['Done.']);
  expect((await runCommand([...TASK, '--model', name])).stdout).toBe('Done.\n');
  expect(requests[0].model).toMatch(/^claude-opus/);
});

test('--provider gemini --model sonnet requests the default model, which is that tier', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.'], { provider: 'gemini' });
  expect((await runCommand([...TASK, '--provider', 'gemini', '--model', 'sonnet'])).stdout).toBe('Done.\n');
  expect(requests[0].model).toBe('gemini-3.8-flash');
});

test('a gateway that rejects max_tokens without naming its replacement gets max_completion_tokens', async () => {
  const fixture = await createCliFixture(() => 'Done.', { provider: 'azure' });
  const gateway = { baseUrl: `${fixture.fakeProvider.url}/openai/v1`, keyVariable: 'AZURE_OPENAI_API_KEY' };
  writeSettings(fixture, { providers: { azure: gateway } });
  expect((await fixture.runCommand([...TASK, '-m', 'azure:team-deployment'])).stdout).toBe('Done.\n');
  expect(fixture.requests[0].body).toHaveProperty('max_completion_tokens');
  expect(fixture.fakeProvider.rejections.splice(0)).toEqual([expect.stringContaining('max_tokens')]);
});
