import Anthropic from '@anthropic-ai/sdk';
import { afterAll, beforeAll, beforeEach, expect } from 'vitest';
import { startFakeProvider } from '../fakes/provider.ts';
import { startProxyProcess } from '../support/proxy.ts';

export const MODELS = {
  anthropic: 'anthropic:claude-sonnet-5-6',
  gemini: 'gemini:gemini-3.8-flash',
  openrouter: 'openrouter:anthropic/claude-sonnet-5.6',
  compatible: 'compatible:qwen3:8b',
  ollama: 'ollama:qwen3:8b',
  lmstudio: 'lmstudio:qwen3:8b',
  openai: 'openai:gpt-6-sol',
};
export const TRANSLATED_PROVIDERS = ['gemini', 'openrouter'];

export const createUserMessage = (...content) => ({ role: 'user', content: content.map(toBlock) });
export const createAssistantMessage = (...content) => ({ role: 'assistant', content: content.map(toBlock) });
export const createTextBlock = (text) => ({ type: 'text', text });
export const createToolUse = (id, name = 'Read', input = {}) => ({ type: 'tool_use', id, name, input });
export const createToolResult = (id, content, fields) => ({ type: 'tool_result', tool_use_id: id, content, ...fields });
export const createTool = (name, properties = {}, fields) => ({
  name,
  input_schema: { type: 'object', properties },
  ...fields,
});
export const READ_TOOL = createTool('Read', { file_path: { type: 'string' } }, { description: 'Reads a file.' });
export const getToolUses = ({ content }) => content.filter(({ type }) => type === 'tool_use');

function toBlock(block) {
  return typeof block === 'string' ? createTextBlock(block) : block;
}

function parseEvents(stream) {
  expect(stream).toMatch(/\n\n$/);
  return stream
    .split('\n\n')
    .slice(0, -1)
    .map((frame) => {
      const [, name, data] = /^event: (\w+)\ndata: ([^\n]*)$/.exec(frame);
      const event = JSON.parse(data);
      expect(event.type).toBe(name);
      return event;
    });
}

/** Expects one `message_start`, then sequential content blocks with consecutive indexes, then one `message_stop`. */
function expectWellFormed(events) {
  const names = events.flatMap(({ type }) => (type === 'ping' ? [] : type)).join(' ');
  expect(names).toMatch(
    /^message_start( content_block_start( content_block_delta)* content_block_stop)* message_delta message_stop$/,
  );
  let index = -1;
  for (const event of events.filter(({ type }) => type.startsWith('content_block'))) {
    if (event.type === 'content_block_start') index++;
    expect(event.index).toBe(index);
  }
}

/** Starts one proxy process for the test file, with a fake server for every provider. */
export function useProxyFixture({ settings, args = ['--provider', 'gemini'], env, extraProviders = [] } = {}) {
  let scriptedResponse = 'Done.';
  const requests = [];
  const createRequestBody = (model, fields) => ({
    model: MODELS[model] ?? model,
    max_tokens: 1000,
    messages: [createUserMessage('Hi')],
    ...fields,
  });

  const fixture = {
    fakes: {},
    requests,
    /** The body of the most recent request that a fake provider received. */
    get lastUpstreamBody() {
      return requests.at(-1).body;
    },
    /** Sets the response of every fake provider: a value or a function, as documented at `startFakeProvider`. */
    setResponse(response) {
      scriptedResponse = response;
    },
    postJson: (body, { path = '/v1/messages', headers, signal } = {}) =>
      fetch(fixture.proxy.url + path, {
        method: 'POST',
        headers: { 'x-api-key': fixture.proxy.token, ...headers },
        body: typeof body === 'string' ? body : JSON.stringify(body),
        signal,
      }),
    getJson: async (path) =>
      (await fetch(fixture.proxy.url + path, { headers: { 'x-api-key': fixture.proxy.token } })).json(),
    sendRequest: (model, fields, options) => fixture.postJson(createRequestBody(model, fields), options),
    getEvents: async (model, fields) =>
      parseEvents(await (await fixture.sendRequest(model, { ...fields, stream: true })).text()),
    /** Returns the message as parsed by the official SDK. Streams unless `fields.stream` is false. */
    async createMessage(model, fields) {
      if (fields?.stream === false)
        return fixture.client.messages.create(createRequestBody(model, fields), { timeout: 60_000 });
      const events = [];
      const stream = fixture.client.messages.stream(createRequestBody(model, fields));
      const message = await stream.on('streamEvent', (event) => events.push(event)).finalMessage();
      expectWellFormed(events);
      return message;
    },
    /** Expects the request to fail, with an HTTP error or an error event, and returns the error. */
    async getError(model, fields) {
      const response = await fixture.sendRequest(model, fields);
      const body = await response.text();
      const events = response.ok && fields?.stream ? parseEvents(body) : [JSON.parse(body)];
      expect(events.at(-1).type).toBe('error');
      expect(events.map(({ type }) => type)).not.toContain('message_delta');
      return { status: response.status, headers: Object.fromEntries(response.headers), ...events.at(-1).error };
    },
  };

  beforeAll(async () => {
    const providerNames = [...new Set([...Object.keys(MODELS), ...extraProviders])];
    for (const name of providerNames) {
      fixture.fakes[name] = await startFakeProvider(name, (request) => {
        requests.push(request);
        return typeof scriptedResponse === 'function' ? scriptedResponse(request) : scriptedResponse;
      });
    }
    const providers = { compatible: { baseUrl: `${fixture.fakes.compatible.url}/v1` } };
    fixture.proxy = await startProxyProcess({
      args,
      env: Object.assign({}, ...Object.values(fixture.fakes).map((fake) => fake.env), env),
      settings: { providers, maxRetries: 0, ...settings },
    });
    fixture.client = new Anthropic({ baseURL: fixture.proxy.url, apiKey: fixture.proxy.token, maxRetries: 0 });
    // Preloads the model catalogs: a request's timeout for loading one is short, and can expire on a busy machine.
    await Promise.all(providerNames.map((name) => fixture.getJson(`/roundhouse/models?provider=${name}`)));
  });
  beforeEach(() => {
    scriptedResponse = 'Done.';
    requests.length = 0;
  });
  afterAll(() => Promise.all([fixture.proxy.stop(), ...Object.values(fixture.fakes).map((fake) => fake.close())]));
  return fixture;
}
