import { expect, onTestFinished, test } from 'vitest';
import { PROVIDER_PRESETS } from '../../src/config/provider-presets.ts';
import { startFakeProvider } from '../fakes/provider.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { runLiveCheck } from './fixture.ts';

const PRESETS = PROVIDER_PRESETS.map(({ defaults }) => defaults);
const HTTP_PROVIDER_IDS = PRESETS.filter(({ protocol }) => !['onnx', 'vscode-lm'].includes(protocol)).map(
  ({ id }) => id,
);
const READ_CALL = createToolCallResponse('Read', { file_path: 'note.txt' });

/** Reads the file, then repeats the tool result. Each request after the first has a cache hit. */
function respondCorrectly({ json }) {
  const answer = /The password is \w+/.exec(json)?.[0];
  return answer ? { text: answer, usage: { cached: 1000 } } : { thinking: 'The file has it.', ...READ_CALL };
}

async function startProvider(name, script = respondCorrectly) {
  const fake = await startFakeProvider(name, script);
  onTestFinished(fake.close);
  return fake;
}

test.for([...HTTP_PROVIDER_IDS, 'custom'])('a working %s passes the three checks', async (id) => {
  const fake = await startProvider(id === 'custom' ? 'compatible' : id);
  const extraVariables = {
    azure: { ROUNDHOUSE_AZURE_MODEL: 'gpt-6-luna' },
    custom: { ROUNDHOUSE_CUSTOM_BASE_URL: `${fake.url}/v1`, ROUNDHOUSE_CUSTOM_MODEL: 'qwen3:8b' },
  };
  const { code, stdout } = await runLiveCheck({ ...fake.env, ...extraVariables[id] });
  expect(stdout.split('\n').filter((line) => /^(PASS|FAIL)/.test(line))).toEqual([
    expect.stringMatching(`^PASS ${id}:\\S+ tool call: 40 output tokens`),
    expect.stringMatching(`^PASS ${id}:\\S+ cached turn: 1000 cached tokens`),
    expect.stringMatching(`^PASS ${id}:\\S+ error case: ${fake.key ? 'authentication' : 'not_found'}_error`),
  ]);
  expect(stdout).toContain(`1 passed, 0 failed, ${PRESETS.length} skipped`);
  expect(code).toBe(0);
  expect(fake.requests).toHaveLength(3);
});

test('without keys, every provider is skipped by name', async () => {
  const { code, stdout } = await runLiveCheck({});
  expect(stdout.match(/(?<=^SKIP )\w+/gm).sort()).toEqual([...PRESETS.map(({ id }) => id), 'custom'].sort());
  expect(stdout).toContain('SKIP groq: GROQ_API_KEY is not set');
  expect(stdout).toContain('SKIP ollama: ROUNDHOUSE_OLLAMA_BASE_URL is not set');
  expect(code).toBe(0);
});

test('a named provider without a key fails, the others do not run, and an unknown name is a usage error', async () => {
  const fake = await startProvider('anthropic');
  expect(await runLiveCheck(fake.env, ['groq'])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('FAIL groq: GROQ_API_KEY is not set'),
  });
  expect(fake.requests).toEqual([]);
  expect(await runLiveCheck({}, ['grok'])).toMatchObject({ code: 2, stderr: expect.stringContaining('"grok"') });
});

test.for([
  ['calls no tool', () => 'I cannot read files.', 'tool call: Expected "marmalade" in the answer'],
  ['rejects the request', () => ({ error: { status: 400, message: 'Bad schema' } }), 'Bad schema'],
  ['never caches', (request) => ({ ...respondCorrectly(request), usage: {} }), 'cached turn: Expected cached tokens'],
  ['charges the whole cap for one response', () => ({ ...READ_CALL, usage: { cost: 0.05 } }), 'daily_cap_reached'],
])('a provider that %s fails the check', async ([, script, expectedText]) => {
  const fake = await startProvider('openrouter', script);
  const { code, stdout } = await runLiveCheck(fake.env);
  expect(stdout.match(/^FAIL openrouter:.*/gm)).toEqual([expect.stringContaining(expectedText)]);
  expect(code).toBe(1);
});

test('a server that accepts an invalid key fails the error case, and the next provider still runs', async () => {
  const [server, groq] = await Promise.all([startProvider('compatible'), startProvider('groq')]);
  const { code, stdout } = await runLiveCheck({
    ROUNDHOUSE_CUSTOM_BASE_URL: `${server.url}/v1`,
    ROUNDHOUSE_CUSTOM_MODEL: 'qwen3:8b',
    ROUNDHOUSE_CUSTOM_API_KEY: 'sk-custom-key',
    ...groq.env,
  });
  expect(stdout).toContain('FAIL custom:qwen3:8b error case: Expected authentication_error, got completed');
  expect(stdout).toContain('1 passed, 1 failed');
  expect(code).toBe(1);
});
