import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import fc from 'fast-check';
import { afterEach, expect, test } from 'vitest';
import {
  createAssistantMessage,
  createTextBlock,
  createToolResult,
  createToolUse,
  createUserMessage,
  READ_TOOL,
  useProxyFixture,
} from './fixture.ts';

const fixture = useProxyFixture();
const VALID_BODY = { model: 'claude-sonnet-5-6', max_tokens: 9, messages: [createUserMessage('Hi')] };

/** Uses `node:http`, because `fetch` does not allow a custom Host header. */
function openRequest(headers) {
  return request(`${fixture.proxy.url}/v1/messages`, { method: 'POST', headers, agent: false }).on('error', () => {});
}

async function readErrorResponse(clientRequest) {
  const [response] = await once(clientRequest, 'response');
  const { error } = await json(response);
  clientRequest.destroy();
  return { status: response.statusCode, ...error };
}

const postWithHeaders = (headers, body = JSON.stringify(VALID_BODY)) =>
  readErrorResponse(openRequest(headers).end(body));
const postWithToken = (body) =>
  postWithHeaders({ 'x-api-key': fixture.proxy.token }, typeof body === 'string' ? body : JSON.stringify(body));

afterEach(async () => expect((await postWithToken(VALID_BODY)).status).toBe(200));

test('the proxy listens on loopback and accepts a bearer token even if x-api-key is wrong', async () => {
  expect(fixture.proxy.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  expect((await postWithHeaders({ authorization: `Bearer ${fixture.proxy.token}`, 'x-api-key': 'other' })).status).toBe(
    200,
  );
});

test.each([{}, { 'x-api-key': '' }, { 'x-api-key': 'é'.repeat(48) }, { authorization: 'Bearer wrong' }])(
  'the credentials %j return 401 and send no upstream request',
  async (headers) => {
    expect(await postWithHeaders(headers)).toMatchObject({ status: 401, type: 'authentication_error' });
    expect(fixture.requests).toEqual([]);
  },
);

test.each([
  { host: 'example.test' },
  { host: '127.0.0.1.example.test' },
  { origin: 'https://example.test' },
  { origin: 'null' },
])('the header %j returns 403 even with a valid token', async (headers) => {
  expect(await postWithHeaders({ 'x-api-key': fixture.proxy.token, ...headers })).toMatchObject({
    status: 403,
    type: 'permission_error',
  });
  expect(fixture.requests).toEqual([]);
});

test.each([
  ['', 'not valid JSON'],
  ['{"model":', 'not valid JSON'],
  ['[]', 'must be a JSON object'],
  [{ ...VALID_BODY, model: undefined }, 'model: Field required'],
  [{ ...VALID_BODY, max_tokens: '9' }, 'max_tokens: must be'],
  [{ ...VALID_BODY, messages: [] }, 'messages: at least one'],
  [{ ...VALID_BODY, messages: [null] }, 'messages.0: must be an object'],
  [{ ...VALID_BODY, messages: [{ role: 'tool', content: 'x' }] }, 'messages.0.role'],
  [{ ...VALID_BODY, messages: [createUserMessage({ type: 'text' })] }, 'messages.0.content.0.text'],
  [
    { ...VALID_BODY, messages: [createAssistantMessage(createToolUse('a', 'Read', '{}'))] },
    'messages.0.content.0.input',
  ],
  [
    { ...VALID_BODY, messages: [createUserMessage(createToolUse('a'))] },
    'messages.0.content.0: a tool_use block belongs to the assistant',
  ],
  [
    { ...VALID_BODY, messages: [createAssistantMessage(createToolResult('a'))] },
    'messages.0.content.0: a tool_result block belongs to the user',
  ],
  [{ ...VALID_BODY, tools: [{ name: 'Read' }] }, 'tools.0.input_schema'],
  [{ ...VALID_BODY, tools: [READ_TOOL, READ_TOOL] }, 'tools.1.name: "Read" is declared twice'],
  [{ ...VALID_BODY, tool_choice: 'auto' }, 'tool_choice'],
  [{ ...VALID_BODY, system: 7 }, 'system'],
  [{ ...VALID_BODY, stream: 'yes' }, 'stream'],
])('the body %j returns 400 with %j', async (body, expectedMessage) => {
  expect(await postWithToken(body)).toMatchObject({
    status: 400,
    type: 'invalid_request_error',
    message: expect.stringContaining(expectedMessage),
  });
});

test('a body over 32 MB returns 413, whether declared by content-length or sent in chunks', async () => {
  const withContentLength = openRequest({ 'x-api-key': fixture.proxy.token, 'content-length': 33 * 2 ** 20 });
  withContentLength.write('{');
  expect(await readErrorResponse(withContentLength)).toMatchObject({ status: 413, type: 'request_too_large' });
  const chunked = openRequest({ 'x-api-key': fixture.proxy.token, connection: 'keep-alive' });
  chunked.write(Buffer.alloc(33 * 2 ** 20, ' '));
  expect((await readErrorResponse(chunked)).status).toBe(413);
});

test('a model name of 1,025 characters returns 400', async () => {
  expect(await postWithToken({ ...VALID_BODY, model: 'm'.repeat(1025) })).toMatchObject({
    status: 400,
    message: expect.stringContaining('limit of 1024 characters'),
  });
});

test('1,000,000 nested arrays return 400, while 1,000 brackets inside a string are accepted', async () => {
  expect(await postWithToken('['.repeat(1e6))).toMatchObject({
    status: 400,
    message: expect.stringContaining('nested'),
  });
  expect((await postWithToken({ ...VALID_BODY, system: `\\"${'['.repeat(1000)}` })).status).toBe(200);
});

test('after a client disconnects mid-body, the proxy still returns 404 for an unknown route', async () => {
  const partialRequest = openRequest({ 'x-api-key': fixture.proxy.token, 'content-length': 100 });
  await new Promise((resolve) => partialRequest.write('{"model"', resolve));
  partialRequest.destroy();
  expect(await fixture.getJson('/v1/other')).toMatchObject({ error: { type: 'not_found_error' } });
});

test('replacing any one value of a valid request with an arbitrary one never returns 5xx', async () => {
  const image = { type: 'image', source: { type: 'url', url: 'https://example.test/a.png' } };
  const document = { type: 'document', title: 'T', source: { type: 'content', content: [createTextBlock('x')] } };
  const thinking = { type: 'thinking', thinking: 'Hmm', signature: 'roundhouse:1:gemini:gemini-3.8-flash:e30' };
  const toolAddition = { type: 'tool_addition', tool: { type: 'tool_definition', definition: READ_TOOL } };
  const schema = {
    type: 'object',
    required: ['a'],
    properties: { a: { $ref: '#/$defs/a' } },
    $defs: { a: { enum: [1] } },
  };
  const fullBody = {
    ...VALID_BODY,
    system: [createTextBlock('Rules')],
    tools: [
      { name: 'Act', strict: true, input_schema: schema },
      { type: 'web_search_20250305', name: 'web_search' },
    ],
    tool_choice: { type: 'tool', name: 'Act' },
    thinking: { type: 'enabled', budget_tokens: 1024 },
    output_config: { effort: 'low', format: { type: 'json_schema', schema } },
    stop_sequences: ['END'],
    temperature: 1,
    messages: [
      createUserMessage(image, document),
      createAssistantMessage(thinking, createToolUse('a', 'Act')),
      createUserMessage(createToolResult('a', [createTextBlock('x'), image])),
      { role: 'system', content: [toolAddition] },
    ],
  };
  const listPaths = (value) =>
    typeof value === 'object'
      ? Object.keys(value).flatMap((key) => [[key], ...listPaths(value[key]).map((rest) => [key, ...rest])])
      : [];
  const replacements = fc.constantFrom(
    undefined,
    null,
    0,
    true,
    '',
    'text',
    'tool_use',
    'tool_result',
    [],
    [null],
    {},
    { type: 'text' },
  );
  const models = fc.constantFrom('gemini:', 'openrouter:anthropic/claude-sonnet-5.6', 'anthropic:');
  fixture.setResponse({ calls: [{ name: 'Act', input: { a: '1' } }] });
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...listPaths(fullBody)),
      replacements,
      models,
      async (path, replacement, model) => {
        const body = JSON.parse(JSON.stringify({ ...fullBody, model }));
        path.slice(0, -1).reduce((parent, key) => parent[key], body)[path.at(-1)] = replacement;
        const response = await fixture.postJson(body);
        expect(response.status, await response.text()).toBeLessThan(500);
      },
    ),
    { seed: 1, numRuns: 300 },
  );
});
