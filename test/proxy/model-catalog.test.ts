import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startProxyProcess } from '../support/proxy.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createUserMessage, useProxyFixture } from './fixture.ts';

const fixture = useProxyFixture({ args: ['--provider', 'gemini', '--model', 'gemini-4-hydrogen'] });

async function startProxy(options) {
  const proxy = await startProxyProcess(options);
  onTestFinished(proxy.stop);
  const headers = { 'x-api-key': proxy.token };
  const sendRequest = (model = 'claude-opus-5-6') =>
    fetch(`${proxy.url}/v1/messages`, {
      method: 'POST',
      headers,
      body: JSON.stringify({ model, max_tokens: 32_000, messages: [createUserMessage('Hi')] }),
    });
  return { ...proxy, sendRequest, getRoute: (route) => fetch(proxy.url + route, { headers }) };
}

describe('model routing', () => {
  test.each([
    ['claude-opus-5-6', 'gemini:gemini-4-hydrogen'],
    ['gemini-2.5-flash', 'gemini:gemini-2.5-flash'],
    ['openrouter:qwen/qwen3-coder:free', 'openrouter:qwen/qwen3-coder:free'],
    ['claude/ollama:qwen3:8b', 'ollama:qwen3:8b'],
    ['haiku', 'gemini:gemini-3.5-flash-lite'],
  ])('the model name %s is routed to %s', async (model, expectedModel) => {
    const response = await fixture.sendRequest(model);
    expect(decodeURIComponent(response.headers.get('x-roundhouse-model'))).toBe(expectedModel);
    expect(fixture.fakes[expectedModel.split(':')[0]].requests.at(-1).model).toBe(expectedModel.replace(/^\w+:/, ''));
  });

  test('with Anthropic selected, an Opus name is kept and a Haiku name is routed to smallModel', async () => {
    const env = { ...fixture.fakes.anthropic.env, ...fixture.fakes.gemini.env };
    const proxy = await startProxy({ env, settings: { smallModel: 'gemini:gemini-3.5-flash-lite' } });
    await proxy.sendRequest('claude-opus-5-6');
    await proxy.sendRequest('claude-haiku-5-5');
    expect(fixture.requests.map(({ model }) => model)).toEqual(['claude-opus-5-6', 'gemini-3.5-flash-lite']);
  });
});

test('GET /v1/models paginates without duplicates, lists the selected model first and includes claude/ aliases', async () => {
  const ids = (await Array.fromAsync(fixture.client.models.list({ limit: 3 }))).map(({ id }) => id);
  expect(ids[0]).toBe('gemini:gemini-4-hydrogen');
  expect(ids).toEqual(expect.arrayContaining(['claude/gemini:gemini-4-hydrogen', 'openrouter:qwen/qwen3-coder']));
  expect(new Set(ids).size).toBe(ids.length);
  expect(await fixture.client.models.retrieve('openrouter:qwen/qwen3-coder')).toMatchObject({
    max_input_tokens: 163_840,
  });
});

test.each([
  [
    'gemini:gemini-3.8-flash',
    { contextWindow: 1_048_576, maxOutputTokens: 65_536, tools: true, price: { input: 1.5 } },
  ],
  ['gemini:gemma-3-27b-it', { tools: false }],
  ['openrouter:qwen/qwen3-coder', { tools: true, images: false, thinking: false, price: { input: 0.2, output: 0.8 } }],
  ['compatible:qwen3:8b', { contextWindow: 131_072, price: { input: 0 } }],
  ['ollama:qwen3:8b', { contextWindow: 32_768 }],
  ['lmstudio:qwen3:8b', { contextWindow: 16_384 }],
])('GET /roundhouse/model for %s returns the discovered limits %j', async (model, expectedInfo) => {
  expect(await fixture.getJson(`/roundhouse/model?model=${model}`)).toMatchObject(expectedInfo);
});

describe('the model catalog', () => {
  /** Starts a chat server that echoes the request's `max_tokens`. `onList` handles requests for its model list. */
  async function startChatServer(onList) {
    const server = createServer(async (request, response) => {
      if (request.method === 'GET') return onList(response);
      const message = { content: String((await json(request)).max_tokens) };
      response.end(JSON.stringify({ choices: [{ message, finish_reason: 'stop' }] }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const url = `http://127.0.0.1:${server.address().port}`;
    return { env: { OPENROUTER_API_KEY: 'key', ROUNDHOUSE_OPENROUTER_BASE_URL: url }, args: ['--model', 'a/b'] };
  }
  const getUpstreamMaxTokens = async (proxy) => Number((await (await proxy.sendRequest()).json()).content[0].text);
  const MODEL_LIST = JSON.stringify({ data: [{ id: 'a/b', top_provider: { max_completion_tokens: 8192 } }] });

  test.each([
    ['hangs', () => {}],
    ['fails', (response) => response.writeHead(500).end()],
    ['is malformed', (response) => response.end('{"data":[null,7]}')],
  ])('a model list that %s leaves max_tokens unchanged', async (_, onList) => {
    expect(await getUpstreamMaxTokens(await startProxy(await startChatServer(onList)))).toBe(32_000);
  });

  test('a second proxy start reads the cached list without requesting it again', async () => {
    let listRequestCount = 0;
    const options = await startChatServer((response) => response.end(listRequestCount++ === 0 ? MODEL_LIST : ''));
    const firstProxy = await startProxy(options);
    await expect.poll(() => getUpstreamMaxTokens(firstProxy)).toBe(8192);
    expect(await getUpstreamMaxTokens(await startProxy({ ...options, home: firstProxy.home }))).toBe(8192);
    expect(listRequestCount).toBe(1);
  });

  test('a cache file with a newer version is not overwritten', async () => {
    const home = createTempDirectory({ 'cache/models/openrouter.json': '{"version":2}' });
    const proxy = await startProxy({ ...(await startChatServer((response) => response.end(MODEL_LIST))), home });
    await expect.poll(() => getUpstreamMaxTokens(proxy)).toBe(8192);
    expect(readFileSync(path.join(home, 'cache/models/openrouter.json'), 'utf8')).toBe('{"version":2}');
  });

  test.each(['gemini', 'openrouter'])('listing the models of %s with a wrong key returns 401', async (name) => {
    const proxy = await startProxy({ env: { ...fixture.fakes[name].env, [`${name.toUpperCase()}_API_KEY`]: 'wrong' } });
    expect((await proxy.getRoute(`/roundhouse/models?provider=${name}`)).status).toBe(401);
  });
});

describe('a custom provider in the settings', () => {
  test('keyVariable, defaultModel and maxOutputTokens apply to the upstream request', async () => {
    const baseUrl = `${fixture.fakes.compatible.url}/v1/chat/completions`;
    const custom = { baseUrl, keyVariable: 'MY_KEY', defaultModel: 'big', maxOutputTokens: 2000 };
    const proxy = await startProxy({
      settings: { provider: 'custom', providers: { custom } },
      env: { MY_KEY: 'secret' },
    });
    await proxy.sendRequest();
    expect(fixture.requests).toMatchObject([
      { body: { model: 'big', max_tokens: 2000 }, headers: { authorization: 'Bearer secret' } },
    ]);
  });

  test('the query string of baseUrl is sent upstream', async () => {
    const custom = {
      baseUrl: `${fixture.fakes.compatible.url}/v1/chat/completions?api-version=1`,
      defaultModel: 'big',
    };
    await (await startProxy({ settings: { provider: 'custom', providers: { custom } } })).sendRequest();
    expect(fixture.requests).toMatchObject([{ search: '?api-version=1' }]);
  });

  test('an entry without baseUrl fails at startup, unless it overrides a preset', async () => {
    await expect(startProxy({ settings: { providers: { custom: {} } } })).rejects.toThrow('needs a baseUrl');
    const settings = { provider: 'ollama', providers: { ollama: { maxOutputTokens: 500 } } };
    await (
      await startProxy({ settings, env: { ROUNDHOUSE_OLLAMA_BASE_URL: `${fixture.fakes.ollama.url}/` } })
    ).sendRequest();
    expect(fixture.lastUpstreamBody.max_tokens).toBe(500);
  });
});
