import { expect, test } from 'vitest';
import { MODELS, useProxyFixture } from '../fixture.ts';
import {
  CHAT_READ_TOOL,
  createChatCompletion,
  createOpenAiClient,
  createResponse,
  QUESTION,
  UPSTREAM_PROVIDERS,
} from './fixture.ts';

const fixture = useProxyFixture();
const getChoice = async (model, fields) => (await createChatCompletion(fixture, model, fields)).choices[0];
const createUserParts = (...content) => ({ messages: [{ role: 'user', content }] });
const createCallHistory = (id, json) => [
  QUESTION,
  {
    role: 'assistant',
    content: null,
    tool_calls: [{ id, type: 'function', function: { name: 'Read', arguments: json } }],
  },
  { role: 'tool', tool_call_id: id, content: 'Read.' },
];

test('a stream starts with the role, has usage only on request, and ends with [DONE]', async () => {
  const body = { model: MODELS.gemini, messages: [QUESTION], stream: true };
  const frames = (await (await fixture.postJson(body, { path: '/v1/chat/completions' })).text()).split('\n\n');
  expect(frames.splice(-2)).toEqual(['data: [DONE]', '']);
  const chunks = frames.map((frame) => JSON.parse(frame.replace('data: ', '')));
  expect(chunks[0]).toMatchObject({ object: 'chat.completion.chunk', model: 'gemini-3.8-flash' });
  expect(chunks[0].choices[0].delta.role).toBe('assistant');
  expect(chunks.at(-1).choices).toEqual([{ index: 0, delta: {}, finish_reason: 'stop' }]);
  expect(new Set(chunks.map(({ id }) => id)).size).toBe(1);
});

test.each(UPSTREAM_PROVIDERS)('%s receives an image, a PDF and a JSON schema', async (model) => {
  const schema = { type: 'object', properties: { color: { type: 'string' } }, required: ['color'] };
  await getChoice(model, {
    ...createUserParts(
      { type: 'image_url', image_url: { url: 'data:image/png;base64,aW1hZ2U=' } },
      { type: 'file', file: { filename: 'a.pdf', file_data: 'data:application/pdf;base64,JVBERi0x' } },
    ),
    response_format: { type: 'json_schema', json_schema: { name: 'answer', schema } },
  });
  for (const text of ['aW1hZ2U=', 'JVBERi0x', '"color":{"type":"string"}'])
    expect(fixture.requests[0].json).toContain(text);
});

test('Anthropic receives a closed schema, with the bounds that it cannot enforce as text', async () => {
  const schema = { type: 'object', properties: { minimum: { type: 'integer', minimum: 1 } } };
  await getChoice('anthropic', { response_format: { type: 'json_schema', json_schema: { name: 'answer', schema } } });
  expect(fixture.lastUpstreamBody.output_config.format.schema).toEqual({
    type: 'object',
    properties: { minimum: { type: 'integer', description: '(minimum: 1)' } },
    additionalProperties: false,
  });
});

test.each(['{"a":"```"}', '```json\n{"a":"```"}\n```\n'])('JSON mode turns %j into bare JSON', async (text) => {
  fixture.setResponse(text);
  const { message } = await getChoice('gemini', { response_format: { type: 'json_object' } });
  expect(message.content).toBe('{"a":"```"}');
  expect(fixture.requests[0].system).toContain('JSON object');
});

test('the output limit, stop sequence, sampling and named tool reach the provider', async () => {
  fixture.setResponse('One. END Two.');
  const tool_choice = { type: 'function', function: { name: 'Read' } };
  const fields = { max_completion_tokens: 77, stop: 'END', temperature: 0, tools: [CHAT_READ_TOOL], tool_choice };
  expect(await getChoice('compatible', fields)).toMatchObject({ message: { content: 'One. ' }, finish_reason: 'stop' });
  expect(fixture.lastUpstreamBody).toMatchObject({ max_tokens: 77, stop: ['END'], temperature: 0, tool_choice });
});

test.each(UPSTREAM_PROVIDERS)('a stop sequence of whitespace ends the response of %s', async (model) => {
  const fields = { stop: ['\n\n', 'END'], tools: [CHAT_READ_TOOL] };
  fixture.setResponse({ text: 'One.\nTwo.\n\nThree.', calls: [{ name: 'Read', input: {} }] });
  const { message, finish_reason } = await getChoice(model, fields);
  expect([message.content, message.tool_calls, finish_reason]).toEqual(['One.\nTwo.', undefined, 'stop']);
  fixture.setResponse('One.\n');
  expect((await getChoice(model, fields)).message.content).toBe('One.\n');
});

/** Returns a call id that carries several kilobytes of Claude's thinking. */
async function createLongCallId() {
  fixture.setResponse({ thinking: 'Read it first. '.repeat(400), calls: [{ name: 'Read', input: {} }] });
  const { message } = await getChoice('anthropic', { tools: [CHAT_READ_TOOL], reasoning_effort: 'low' });
  expect(message.tool_calls[0].id.length).toBeGreaterThan(6000);
  return message.tool_calls[0].id;
}

test.each(UPSTREAM_PROVIDERS)(
  'a call id with reasoning state, whole or truncated, reaches %s without it',
  async (model) => {
    const id = await createLongCallId();
    fixture.setResponse('Done.');
    for (const length of [id.length, 64, 40, 9]) {
      const messages = createCallHistory(id.slice(0, length), '{}');
      expect((await getChoice(model, { messages, tools: [CHAT_READ_TOOL] })).message.content).toBe('Done.');
      expect(fixture.requests.at(-1).toolResults).toMatchObject([{ text: 'Read.' }]);
      expect(fixture.requests.at(-1).json).not.toContain('__rh1_');
    }
  },
);

test('a custom tool is called with raw text, and its call can be sent back', async () => {
  const tools = [{ type: 'custom', custom: { name: 'sql' } }];
  fixture.setResponse({ calls: [{ name: 'sql', input: { input: 'SELECT "a"' } }] });
  const { message, finish_reason } = await getChoice('anthropic', { tools, stream: false });
  expect(finish_reason).toBe('tool_calls');
  expect(message.tool_calls).toMatchObject([{ type: 'custom', custom: { name: 'sql', input: 'SELECT "a"' } }]);
  const result = { role: 'tool', tool_call_id: message.tool_calls[0].id, content: '1' };
  await getChoice('anthropic', { tools, stream: false, messages: [QUESTION, message, result] });
  expect(fixture.lastUpstreamBody.messages[1].content).toMatchObject([{ input: { input: 'SELECT "a"' } }]);
});

test.each([
  ['a 64-bit number', 'call_1', '{"id":9007199254740993}', '"input":{"id":9007199254740993}'],
  ['truncated arguments', 'call_1', '{"id":', '"input":{"invalid_json":"{\\"id\\":"}'],
  ['truncated reasoning state', 'call_1__rh1_W1siSG1t', '{}', '"id":"call_1"'],
])('a call with %s is sent back', async (_description, id, json, expected) => {
  await getChoice('anthropic', { messages: createCallHistory(id, json), tools: [CHAT_READ_TOOL] });
  expect(fixture.requests[0].json).toContain(expected);
});

test("the SDK's tool runner completes a task", async () => {
  fixture.setResponse(
    ({ toolResults }) => toolResults[0]?.text ?? { calls: [{ name: 'Read', input: { file_path: 'a' } }] },
  );
  const tools = [{ type: 'function', function: { ...CHAT_READ_TOOL.function, function: (json) => `Read ${json}` } }];
  const request = { model: MODELS.gemini, messages: [QUESTION], tools, stream: true };
  const runner = createOpenAiClient(fixture).chat.completions.runTools(request);
  expect(await runner.finalContent()).toBe('Read {"file_path":"a"}');
});

test.each([
  ['n', { n: 2 }],
  ['logprobs', { logprobs: true }],
  ['functions', { functions: [{ name: 'Read' }] }],
  ['messages', { messages: [] }],
  ['messages.0', { messages: [null] }],
  ['messages.0.role', { messages: [{ role: 'robot', content: 'Hi' }] }],
  ['messages.0.tool_call_id', { messages: [{ role: 'tool', content: 'Hi' }] }],
  ['messages.0.content.0.type', createUserParts({ type: 'input_audio', input_audio: {} })],
  ['messages.0.content.0.file.file_id', createUserParts({ type: 'file', file: { file_id: 'file-1' } })],
  ['messages.0.content.0.image_url.url', createUserParts({ type: 'image_url', image_url: { url: 'a.png' } })],
  ['tools.0.function', { tools: [{ type: 'function', name: 'Read' }] }],
  ['tool_choice', { tools: [CHAT_READ_TOOL], tool_choice: { type: 'function', function: { name: 'Write' } } }],
  ['max_tokens', { max_tokens: 0 }],
  ['reasoning_effort', { reasoning_effort: 'extreme' }],
])('an invalid or unsupported %s gives HTTP 400 that names it', async (param, fields) => {
  const expected = {
    status: 400,
    type: 'invalid_request_error',
    param,
    message: expect.stringContaining(`${param}: `),
  };
  await expect(getChoice('gemini', { stream: false, ...fields })).rejects.toMatchObject(expected);
  expect(fixture.requests).toEqual([]);
});

const SAMPLING_FIELDS = { seed: 0, frequency_penalty: 0.5, presence_penalty: -0.5, logit_bias: { 7: -100 } };
const ROUTING_FIELDS = { provider: { data_collection: 'deny' } };

test('a chat completions server receives seed and penalties, and only OpenRouter receives its provider field', async () => {
  const fields = { ...SAMPLING_FIELDS, ...ROUTING_FIELDS, functions: [] };
  await getChoice('openrouter', fields);
  expect(fixture.lastUpstreamBody).toMatchObject({ ...SAMPLING_FIELDS, ...ROUTING_FIELDS });
  await getChoice('ollama', fields);
  expect(fixture.lastUpstreamBody).toMatchObject(SAMPLING_FIELDS);
  expect(fixture.lastUpstreamBody).not.toHaveProperty('provider');
  await getChoice('anthropic', fields);
  expect(fixture.lastUpstreamBody).not.toHaveProperty('seed');
});

test('OpenRouter receives the provider field of a Messages or Responses client', async () => {
  await fixture.createMessage('openrouter', ROUTING_FIELDS);
  await createResponse(fixture, 'openrouter', ROUTING_FIELDS);
  expect(fixture.requests.map(({ body }) => body)).toMatchObject([ROUTING_FIELDS, ROUTING_FIELDS]);
});

test('a request is resent without a seed that the server rejects', async () => {
  const rejection = { error: { status: 422, message: 'Extra inputs are not permitted: seed' } };
  fixture.setResponse(({ body }) => ('seed' in body ? rejection : 'Done.'));
  expect((await getChoice('lmstudio', SAMPLING_FIELDS)).message.content).toBe('Done.');
  expect(fixture.lastUpstreamBody.frequency_penalty).toBe(0.5);
});

test('a request with a provider field does not fall back to a provider that would ignore it', async () => {
  const rejection = { error: { status: 402, message: 'Insufficient credits' } };
  fixture.setResponse(({ body }) => (body.messages ? rejection : 'Done.'));
  const options = { path: '/v1/chat/completions', headers: { 'x-roundhouse-fallback': MODELS.gemini } };
  const body = { model: MODELS.openrouter, messages: [QUESTION] };
  expect((await fixture.postJson({ ...body, ...ROUTING_FIELDS }, options)).ok).toBe(false);
  expect((await fixture.postJson(body, options)).ok).toBe(true);
});

test('GET /v1/models/ID returns 404 for an unlisted model, and 200 for a name that maps to the selected one', async () => {
  const { models } = createOpenAiClient(fixture);
  for (const id of ['nope', 'openrouter:nope'])
    await expect(models.retrieve(id)).rejects.toMatchObject({ status: 404 });
  for (const id of ['gpt-4o', 'claude-sonnet-5-6'])
    expect(await models.retrieve(id)).toMatchObject({ id, owned_by: 'gemini' });
});
