import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { formatPriceTable, PRICE_TABLE_FILE } from '../../scripts/prices.ts';
import { listProviders } from '../../src/config/providers.ts';
import { getModelPrice } from '../../src/usage/pricing.ts';
import { createJsonResponse } from '../proxy/upstream-responses.ts';
import { createUserFixture, startTestProvider } from './fixture.ts';

function getPrice(id, model, overrides = {}, { env = {}, promptTokens = 0 } = {}) {
  const provider = listProviders({ providers: { [id]: overrides } }, env).find((candidate) => candidate.id === id);
  const price = getModelPrice(provider, { provider: id, model }, { prices: {} }, promptTokens);
  return price && [price.input, price.output];
}

test('the price table matches the output of `npm run prices`', async () => {
  expect(readFileSync(PRICE_TABLE_FILE, 'utf8')).toBe(await formatPriceTable());
});

test.each([
  ['anthropic', 'claude-fable-5-2', [8, 40]],
  ['anthropic', 'claude-opus-5-6[1m]', [4, 20]],
  ['anthropic', 'claude-sonnet-5-6-20261201', [2, 10]],
  ['anthropic', 'claude-opus-4-20250514', [15, 75]],
  ['anthropic', 'claude-opus-9', undefined],
  ['gemini', 'models/gemini-4-hydrogen', [1.5, 7.5]],
  ['gemini', 'gemini-3.5-flash-lite', [0.3, 2.5]],
  ['gemini', 'gemini-3.5-flash-lite-preview-06-17', [0.3, 2.5]],
  ['gemini', 'gemini-3.5-flash-lite-image', undefined],
  ['gemini', 'gemini-2.5-pro-deep-think', undefined],
  ['ollama', 'qwen3:8b', [0, 0]],
  ['ollama', 'gpt-oss:120b-cloud', undefined],
])('%s:%s has the price %j', (id, model, expected) => {
  expect(getPrice(id, model)).toEqual(expected);
});

test('a prompt over 100,000 tokens has the long-prompt price of claude-haiku-5-5', () => {
  const getTierPrice = (promptTokens) => getPrice('anthropic', 'claude-haiku-5-5', {}, { promptTokens });
  expect([100_000, 100_001].map(getTierPrice)).toEqual([
    [0.1, 0.5],
    [0.5, 2.5],
  ]);
});

test("a custom provider is priced by its URL, with DeepSeek's peak hours", () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const getPriceAt = (time) => {
    vi.setSystemTime(`2027-01-08T${time}Z`);
    return getPrice('any', 'deepseek-v4-pro', { baseUrl: 'https://api.deepseek.com/v1', keyVariable: 'KEY' });
  };
  expect(['02:00', '12:00'].map(getPriceAt)).toEqual([
    [1.32, 3.96],
    [0.66, 1.98],
  ]);
});

test.each([
  ['ollama', { baseUrl: 'http://192.168.1.20:11434' }, [0, 0]],
  ['lmstudio', { baseUrl: 'http://workstation.local:1234' }, [0, 0]],
  ['vllm', { baseUrl: 'http://localhost:8000/v1' }, [0, 0]],
  ['gateway', { baseUrl: 'http://10.0.0.5/v1' }, undefined],
  ['ollama', { baseUrl: 'https://models.example.test/v1' }, undefined],
  ['ollama', { baseUrl: 'https://10.0.0.5.example.test/v1' }, undefined],
  ['lmstudio', { keyVariable: 'KEY' }, undefined],
])('the provider %s with %j has the price %j', (id, overrides, expected) => {
  expect(getPrice(id, 'model', overrides)).toEqual(expected);
});

test.each([
  ['claude-opus-5-6', undefined],
  ['gpt-5.2', undefined],
  ['openrouter/qwen/qwen3-coder', undefined],
  ['us.anthropic.claude-opus-5-6', undefined],
  ['openai/gpt-oss-120b', [0, 0]],
  ['qwen3-27b-claude-opus-distill', [0, 0]],
])('%s on a keyless loopback server has the price %j', (model, expected) => {
  expect(getPrice('gateway', model, { baseUrl: 'http://localhost:4000/v1' })).toEqual(expected);
});

test.each(['ollama', 'vllm'])('%s is not free if the environment moves it to a public URL', (id) => {
  const env = { [`ROUNDHOUSE_${id.toUpperCase()}_BASE_URL`]: 'https://models.example.test/v1' };
  expect(getPrice(id, 'model', { baseUrl: 'http://127.0.0.1:8000/v1' }, { env })).toBeUndefined();
});

describe("Anthropic's price modifiers", () => {
  test.each([
    [{}, {}, 0.06],
    [{ speed: 'fast' }, { speed: 'fast' }, 0.12],
    [{ speed: 'fast' }, {}, 0.12],
    [{ speed: 'fast' }, { speed: 'standard' }, 0.06],
    [{}, { inference_geo: 'us' }, 0.066],
    [{}, { server_tool_use: { web_search_requests: 3 } }, 0.09],
  ])('a request with %j and usage with %j cost $%d', async (fields, usageFields, expectedUsd) => {
    const usage = { input_tokens: 10_000, output_tokens: 1000, ...usageFields };
    const fake = await startTestProvider('anthropic', () => createJsonResponse(200, { content: [], usage }));
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    await proxy.sendMessage({ run: 'run', model: 'claude-opus-5-6', ...fields });
    expect((await proxy.getRunSpend({ run: 'run' })).costUsd).toBe(expectedUsd);
  });

  test('fast mode and a one-hour cache are reserved for before the request is sent', async () => {
    const fake = await startTestProvider('anthropic');
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    const getStatus = async (run, fields) =>
      (await proxy.sendMessage({ run, cap: 0.06, model: 'claude-opus-5-6', text: '7'.repeat(10_000), ...fields }))
        .status;
    expect(await getStatus('fast', { speed: 'fast' })).toBe(402);
    expect(await getStatus('cached', { cache_control: { type: 'ephemeral', ttl: '1h' } })).toBe(402);
    expect(await getStatus('standard')).toBe(200);
  });
});
