import { describe, expect, test } from 'vitest';
import { createAssistantMessage, createTextBlock, createUserMessage, READ_TOOL, useProxyFixture } from '../fixture.ts';
import { createJsonResponse } from '../upstream-responses.ts';

const fixture = useProxyFixture({ env: { LOG_LEVEL: 'debug' } });
const thinking = { type: 'adaptive' };
const cache_control = { type: 'ephemeral' };

describe('thinking options', () => {
  test("effort and budget_tokens are translated to each provider's reasoning parameter", async () => {
    const maxEffort = { thinking, output_config: { effort: 'max' } };
    await fixture.createMessage('gemini', maxEffort);
    expect(fixture.lastUpstreamBody.generationConfig.thinkingConfig).toEqual({
      thinkingLevel: 'high',
      includeThoughts: true,
    });
    await fixture.createMessage('gemini:gemini-2.5-flash', {
      max_tokens: 9000,
      thinking: { type: 'enabled', budget_tokens: 5000 },
    });
    expect(fixture.lastUpstreamBody.generationConfig.thinkingConfig).toEqual({
      thinkingBudget: 5000,
      includeThoughts: true,
    });
    await fixture.createMessage('openrouter', maxEffort);
    expect(fixture.lastUpstreamBody.reasoning).toEqual({ effort: 'max' });
  });

  test("an effort in a mid-conversation system message overrides the request's effort", async () => {
    const messages = [createUserMessage('Go'), { role: 'system', output_config: { effort: 'low' } }];
    await fixture.createMessage('openrouter', { thinking, output_config: { effort: 'max' }, messages });
    expect(fixture.lastUpstreamBody.reasoning).toEqual({ effort: 'low' });
  });

  test.each(['openrouter:qwen/qwen3-coder', 'gemini:gemini-2.0-flash', 'ollama'])(
    'thinking is omitted for %s, which does not support it',
    async (model) => {
      await fixture.createMessage(model, { thinking });
      expect(fixture.requests[0].json).not.toMatch(/thinking|reasoning/);
    },
  );

  test('a request whose reasoning parameter is rejected succeeds when retried without it', async () => {
    fixture.setResponse(({ body }) =>
      body.reasoning ? { error: { status: 400, message: 'model does not support thinking' } } : 'Fine.',
    );
    expect((await fixture.createMessage('openrouter:unlisted/model', { thinking })).stop_reason).toBe('end_turn');
  });
});

describe('max_tokens', () => {
  test("128,000 is clamped to the model's output limit", async () => {
    await fixture.createMessage('openrouter', { max_tokens: 128_000 });
    expect(fixture.lastUpstreamBody.max_tokens).toBe(32_768);
    await fixture.createMessage('gemini', { max_tokens: 128_000 });
    expect(fixture.lastUpstreamBody.generationConfig.maxOutputTokens).toBe(65_536);
    await fixture.sendRequest('gemini:gemini-4-hydrogen', { max_tokens: 128_000 });
    expect(fixture.lastUpstreamBody.generationConfig.maxOutputTokens).toBe(32_768);
  });

  test.each([
    ['valid-range', 400, 'Invalid max_tokens value, the valid range of max_tokens is [1, 8192]'],
    ['compact-range', 400, 'max_tokens must be in [1,8192]'],
    ['digit-grouping', 400, 'max_tokens is at most 8,192'],
    ['insufficient-credit', 402, 'You requested up to 32000 tokens, but can only afford 8192.'],
    [
      'context-length',
      400,
      "This model's maximum context length is 9192 tokens. However, you requested 33000 tokens (1000 in the messages, 32000 in the completion).",
    ],
  ])('32,000 is retried as 8,192 after an error that states that limit (%s)', async (name, status, message) => {
    fixture.setResponse(({ body }) => (body.max_tokens > 8192 ? { error: { status, message } } : 'Fine.'));
    await fixture.createMessage(`compatible:${name}`, { max_tokens: 32_000 });
    expect(fixture.requests.map(({ body }) => body.max_tokens)).toEqual([32_000, 8192]);
  });

  test('an error that max_tokens exceeds the context length is retried, not reported as an overflow', async () => {
    const message = "max_tokens (32000) exceeds the model's maximum context length of 8192";
    fixture.setResponse(({ body }) => (body.max_tokens > 8192 ? { error: { status: 400, message } } : 'Fine.'));
    expect((await fixture.createMessage('compatible:narrow', { max_tokens: 32_000 })).stop_reason).toBe('end_turn');
  });
});

describe('a parameter that the server rejects', () => {
  const rejectField = (field, message) =>
    fixture.setResponse(({ body }) => (field in body ? { error: { status: 400, message } } : 'Fine.'));

  test.each([
    ['stream_options', 'Unrecognized request argument supplied: stream_options'],
    ['temperature', "Unsupported value: 'temperature' does not support 0.2 with this model."],
    ['stop', "Unsupported parameter: 'stop' is not supported with this model."],
    ['max_tokens', "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."],
  ])('%s is omitted from the retry and from later requests', async (field, message) => {
    rejectField(field, message);
    for (const _ of [1, 2])
      await fixture.createMessage(`compatible:no-${field}`, { temperature: 0.2, stop_sequences: ['END'] });
    expect(fixture.requests).toHaveLength(3);
    const [rejected, retried, later] = fixture.requests;
    expect(rejected.body).toHaveProperty(field);
    expect(retried.body).not.toHaveProperty(field);
    expect(later.body).not.toHaveProperty(field);
    expect(fixture.lastUpstreamBody.max_tokens ?? fixture.lastUpstreamBody.max_completion_tokens).toBe(1000);
  });

  test('an error about parameters that were not sent is returned without a retry', async () => {
    rejectField('model', 'temperature, reasoning and image input are not supported');
    expect((await fixture.getError('compatible:plain')).status).toBe(400);
    expect(fixture.requests).toHaveLength(1);
  });

  test('legacy options are corrected for the default Claude model, but not for one that the client named', async () => {
    const legacyOptions = { temperature: 1, max_tokens: 9000, thinking: { type: 'enabled', budget_tokens: 2000 } };
    expect((await fixture.getError('anthropic:claude-haiku-5-5', legacyOptions)).message).toBe(
      '`temperature` is deprecated.',
    );
    await fixture.createMessage('anthropic:', legacyOptions);
    expect(fixture.lastUpstreamBody.thinking).toEqual({ type: 'adaptive' });
  });
});

test('sampling parameters are sent only to models that support them', async () => {
  const sampling = { temperature: 0, top_p: 0.9, stop_sequences: ['END'] };
  await fixture.createMessage('compatible', sampling);
  expect(fixture.lastUpstreamBody).toMatchObject({ temperature: 0, top_p: 0.9, stop: ['END'] });
  await fixture.createMessage('gemini', sampling);
  expect(fixture.lastUpstreamBody.generationConfig).toEqual({ maxOutputTokens: 1000, stopSequences: ['END'] });
  await fixture.createMessage('compatible:gpt-5.6', { ...sampling, tools: [READ_TOOL] });
  expect(fixture.lastUpstreamBody).toMatchObject({ max_completion_tokens: 1000, reasoning_effort: 'none' });
  expect(fixture.requests.at(-1).json).not.toMatch(/"(max_tokens|temperature|stop)"/);
});

test("output_config.format and output_format are translated to the provider's JSON schema parameter", async () => {
  const schema = {
    type: 'object',
    properties: { a: { type: 'string' } },
    required: ['a'],
    additionalProperties: false,
  };
  const format = { type: 'json_schema', schema };
  await fixture.createMessage('gemini', { output_config: { format } });
  expect(fixture.lastUpstreamBody.generationConfig).toMatchObject({
    responseMimeType: 'application/json',
    responseJsonSchema: schema,
  });
  await fixture.sendRequest('openrouter', { output_format: format });
  expect(fixture.lastUpstreamBody.response_format).toMatchObject({
    type: 'json_schema',
    json_schema: { schema, strict: true },
  });
});

test('cache_control is sent only to models that require it, and the session id is sent to OpenRouter', async () => {
  const withCacheControl = {
    system: [{ ...createTextBlock('Rules'), cache_control }],
    messages: [createUserMessage({ ...createTextBlock('Hi'), cache_control })],
  };
  await fixture.sendRequest('openrouter', withCacheControl, { headers: { 'x-claude-code-session-id': 'one' } });
  expect(fixture.lastUpstreamBody).toMatchObject({
    session_id: 'one',
    messages: Array(2).fill({ content: [{ cache_control }] }),
  });
  for (const model of ['openrouter:deepseek/deepseek-v4.1-flash', 'gemini', 'compatible']) {
    await fixture.createMessage(model, withCacheControl);
    expect(fixture.requests.at(-1).json).not.toContain('cache_control');
  }
});

test('text blocks stay separate after cache_control moves to a later message', async () => {
  await fixture.createMessage('openrouter', {
    messages: [createUserMessage('Notes', { ...createTextBlock('Hi'), cache_control })],
  });
  await fixture.createMessage('openrouter', {
    messages: [
      createUserMessage('Notes', 'Hi'),
      createAssistantMessage('Yes?'),
      createUserMessage({ ...createTextBlock('Go'), cache_control }),
    ],
  });
  expect(fixture.requests.map(({ body }) => body.messages[0].content)).toMatchObject(
    Array(2).fill([createTextBlock('Notes'), createTextBlock('Hi')]),
  );
});

test('the debug log of a translated request lists the tool names and contains no API key', async () => {
  await fixture.createMessage('gemini', { tools: [READ_TOOL] });
  await expect.poll(fixture.proxy.log).toContain('"toolCount":1,"toolNames":["Read"]');
  expect(fixture.proxy.log()).not.toContain(fixture.fakes.gemini.key);
});

describe('Anthropic pass-through', () => {
  test('the body and beta header are forwarded unchanged, with the API key replacing the proxy token', async () => {
    const body = {
      model: 'claude-opus-5-6',
      max_tokens: 128_000,
      system: [createTextBlock('x-anthropic-billing-header: cch=1;'), { ...createTextBlock('Rules'), cache_control }],
      messages: [
        { role: 'user', content: 'Hi' },
        { role: 'system', content: 'Hurry.' },
      ],
      tools: [
        { type: 'web_search_20250305', name: 'web_search' },
        { ...READ_TOOL, defer_loading: true },
      ],
      thinking,
      future_field: { a: 1 },
    };
    const headers = { 'anthropic-beta': 'one,two', 'anthropic-version': '2023-06-01', authorization: 'Bearer other' };
    await fixture.postJson({ ...body, model: `anthropic:${body.model}` }, { path: '/v1/messages?beta=true', headers });
    expect(fixture.lastUpstreamBody).toEqual(body);
    expect(fixture.requests[0].headers).toMatchObject({
      'anthropic-beta': 'one,two',
      'x-api-key': fixture.fakes.anthropic.key,
    });
    expect(fixture.requests[0].headers.authorization).toBeUndefined();
  });

  test('HTTP 404 for a request with x-roundhouse-run names Anthropic and suggests checking the model', async () => {
    fixture.setResponse({ error: { status: 404, message: 'model: claude-x' } });
    const response = await fixture.sendRequest('anthropic', {}, { headers: { 'x-roundhouse-run': 'one' } });
    const { message } = (await response.json()).error;
    expect(message).toBe("Anthropic: model: claude-x. Check the model's name, and that it is this provider's.");
  });

  test('an error body and its rate limit headers are forwarded unchanged', async () => {
    const body =
      '{"type": "error", "error": {"type": "invalid_request_error", "message": "No."}, "request_id": "req_1"}';
    fixture.setResponse(createJsonResponse(400, body, { 'anthropic-ratelimit-requests-remaining': '3' }));
    const response = await fixture.sendRequest('anthropic');
    expect(response.status).toBe(400);
    expect(await response.text()).toBe(body);
    expect(response.headers.get('anthropic-ratelimit-requests-remaining')).toBe('3');
  });
});

test.each(['anthropic', 'gemini', 'openrouter'])(
  'count_tokens for %s includes the system prompt and the tools, and generates no message',
  async (model) => {
    const countTokens = async (fields) => {
      const response = await fixture.sendRequest(
        model,
        { max_tokens: undefined, ...fields },
        { path: '/v1/messages/count_tokens?beta=true' },
      );
      return (await response.json()).input_tokens;
    };
    const longText = 'Four words, said often. '.repeat(100);
    const baseTokenCount = await countTokens();
    expect(await countTokens({ system: longText })).toBeGreaterThan(baseTokenCount + 400);
    expect(await countTokens({ tools: [{ ...READ_TOOL, description: longText }] })).toBeGreaterThan(
      baseTokenCount + 400,
    );
    expect(fixture.requests).toEqual([]);
  },
);

test('continuing a thread returns 400 with thread_unsupported_request, while creating one succeeds', async () => {
  const error = await fixture.getError('gemini', { thread: { type: 'continue', previous_message_id: 'msg_1' } });
  expect(error).toMatchObject({ status: 400, details: { error_code: 'thread_unsupported_request' } });
  expect((await fixture.sendRequest('gemini', { thread: { type: 'create' } })).status).toBe(200);
});
