import { describe, expect, test } from 'vitest';
import { formatSseFrame } from '../../fakes/protocol-helpers.ts';
import { HOSTED_PROVIDERS, startFakeProvider } from '../../fakes/provider.ts';
import { startProxyProcess } from '../../support/proxy.ts';
import { createUserMessage, TRANSLATED_PROVIDERS, useProxyFixture } from '../fixture.ts';
import {
  createDroppedResponse,
  createJsonResponse,
  createStreamResponse,
  DONE_FRAME,
  FIRST_TEXT_FRAMES,
  formatChatChunk,
} from '../upstream-responses.ts';

const fixture = useProxyFixture();

describe.each(HOSTED_PROVIDERS)('errors from %s', (model) => {
  test.each([
    [400, 'invalid_request_error'],
    [401, 'authentication_error'],
    [402, 'billing_error'],
    [403, 'permission_error'],
    [404, 'not_found_error'],
    [500, 'api_error'],
  ])('HTTP %i returns %s with the upstream message', async (status, type) => {
    fixture.setResponse({ error: { status, message: 'Upstream error message' } });
    for (const stream of [true, false]) {
      expect(await fixture.getError(model, { stream })).toMatchObject({
        status,
        type,
        message: expect.stringContaining('Upstream error message'),
      });
    }
  });

  test('HTTP 429 returns rate_limit_error with the retry-after header', async () => {
    fixture.setResponse({ error: { status: 429, retryAfter: 7 } });
    expect(await fixture.getError(model, { stream: true })).toMatchObject({
      status: 429,
      type: 'rate_limit_error',
      headers: { 'retry-after': '7' },
    });
  });

  test.each([
    ['a dropped connection', (firstFrames) => createDroppedResponse(firstFrames)],
    ['a stream end without a finish reason', (firstFrames) => createStreamResponse(firstFrames)],
    ['a frame with invalid JSON', (firstFrames) => createStreamResponse(firstFrames, 'data: {"cut\n\n')],
  ])('%s after partial text emits an api_error event', async (_, createResponse) => {
    fixture.setResponse(createResponse(FIRST_TEXT_FRAMES[model]('Half an ans')));
    expect((await fixture.getError(model, { stream: true })).type).toBe('api_error');
  });

  test.each([
    [200, '<html>Sign in to the network</html>'],
    [200, ''],
    [200, '{}'],
    [502, '<html>Bad gateway</html>'],
  ])('HTTP %i with the body %j returns 502', async (status, body) => {
    fixture.setResponse(createJsonResponse(status, body));
    for (const stream of [true, false])
      expect(await fixture.getError(model, { stream })).toMatchObject({ status: 502, type: 'api_error' });
  });

  test('an API key in the upstream message is redacted', async () => {
    fixture.setResponse({ error: { status: 401, message: `Wrong key ${fixture.fakes[model].key}` } });
    expect((await fixture.getError(model)).message).toContain('Wrong key [key]');
  });
});

test.each([
  [
    'gemini',
    JSON.stringify({ error: { code: 503, message: 'Busy', status: 'UNAVAILABLE' } }, null, 2),
    'overloaded_error',
  ],
  ['gemini', formatSseFrame({ error: { code: 429, message: 'Busy' } }), 'rate_limit_error'],
  [
    'openrouter',
    formatSseFrame({ error: { code: 502, message: 'Busy' }, choices: [{ delta: {}, finish_reason: 'error' }] }) +
      DONE_FRAME,
    'api_error',
  ],
  ['openrouter', formatSseFrame({ choices: [{ error: { code: 429, message: 'Busy' } }] }), 'rate_limit_error'],
  ['openrouter', `error: {"code":503,"message":"Busy"}\n\n${DONE_FRAME}`, 'overloaded_error'],
  ['openrouter', formatSseFrame({ type: 'error', message: 'Busy' }) + DONE_FRAME, 'api_error'],
  ['openrouter', formatSseFrame({ detail: 'Busy' }) + DONE_FRAME, 'api_error'],
  ['openrouter', formatChatChunk({ content: { Busy: true } }) + DONE_FRAME, 'api_error'],
  [
    'anthropic',
    `event: error\n${formatSseFrame({ type: 'error', error: { type: 'overloaded_error', message: 'Busy' } })}`,
    'overloaded_error',
  ],
])('a stream from %s that ends with %j emits the partial text, then %s', async (model, errorFrames, type) => {
  fixture.setResponse(createStreamResponse(FIRST_TEXT_FRAMES[model]('Half'), errorFrames));
  const events = await fixture.getEvents(model);
  expect(events.at(-2).delta.text).toBe('Half');
  expect(events.at(-1).error).toMatchObject({ type, message: expect.stringContaining('Busy') });
});

test('an error body followed by a dropped connection keeps its type and message', async () => {
  fixture.setResponse(
    createDroppedResponse(FIRST_TEXT_FRAMES.gemini('Half') + JSON.stringify({ error: { code: 503, message: 'Busy' } })),
  );
  expect(await fixture.getError('gemini', { stream: true })).toMatchObject({
    type: 'overloaded_error',
    message: 'Gemini: Busy',
  });
});

test('an error with code 429 in an HTTP 200 response, before any content, returns 429', async () => {
  const error = { code: 429, message: 'Slow down' };
  for (const upstreamResponse of [
    createJsonResponse(200, { error }),
    createStreamResponse(formatChatChunk({ role: 'assistant', content: '' }), formatSseFrame({ error })),
  ]) {
    fixture.setResponse(upstreamResponse);
    expect((await fixture.getError('openrouter', { stream: true })).status).toBe(429);
  }
});

test.each(TRANSLATED_PROVIDERS)('HTTP 503 from %s returns 529', async (model) => {
  fixture.setResponse({ error: { status: 503 } });
  expect(await fixture.getError(model)).toMatchObject({ status: 529, type: 'overloaded_error' });
});

test("HTTP 404 suggests checking the provider's URL, or the model name if the message mentions a model", async () => {
  fixture.setResponse(createJsonResponse(404, { detail: 'Not Found' }));
  expect((await fixture.getError('compatible')).message).toBe("compatible: Not Found. Check the provider's base URL.");
  fixture.setResponse(createJsonResponse(404, { error: { message: 'No such model' } }));
  expect((await fixture.getError('compatible')).message).toContain("No such model. Check the model's name");
});

test('a keep-alive connection that the provider resets is retried on a new connection', async () => {
  await fixture.createMessage('gemini', { stream: false });
  fixture.setResponse(() => (fixture.requests.length === 2 ? { raw: (response) => response.destroy() } : 'Fine.'));
  expect((await fixture.createMessage('gemini')).content).toMatchObject([{ text: 'Fine.' }]);
});

test("Gemini's daily quota error returns x-should-retry: false", async () => {
  fixture.setResponse({ error: { status: 429, retryAfter: 3, daily: true } });
  expect((await fixture.getError('gemini')).headers).toMatchObject({ 'x-should-retry': 'false', 'retry-after': '3' });
});

describe('context overflow', () => {
  test.each([
    [
      'gemini',
      [
        {
          error: {
            code: 400,
            message: 'The input token count (9000) exceeds the maximum number of tokens allowed (8192).',
          },
        },
      ],
    ],
    [
      'openrouter',
      {
        error: {
          code: 400,
          message: "This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens.",
        },
      },
    ],
    [
      'compatible',
      {
        error: {
          code: 'context_length_exceeded',
          message:
            "This model's maximum context length is 8,192 tokens. However, your messages resulted in 9,000 tokens.",
        },
      },
    ],
    [
      'compatible',
      {
        error: { type: 'exceed_context_size_error', message: 'Try increasing it', n_prompt_tokens: 9000, n_ctx: 8192 },
      },
    ],
    [
      'lmstudio',
      {
        error:
          'Trying to keep the first 9000 tokens when context overflows. However, the model is loaded with context length of only 8192 tokens.',
      },
    ],
  ])('the error from %s %j is translated to "prompt is too long" with its token counts', async (model, body) => {
    fixture.setResponse(createJsonResponse(400, body));
    const message = expect.stringMatching(/^prompt is too long: 9000 tokens > 8192 maximum/);
    expect(await fixture.getError(model, { stream: true })).toMatchObject({
      status: 400,
      type: 'invalid_request_error',
      message,
    });
  });

  test.each([
    'Your input exceeds the context window of this model.',
    'prompt token count of 9000 exceeds the limit of 8192',
    'invalid params, context window exceeds limit',
    'Range of input length should be [1, 8192]',
    'Prompt exceeds max length',
    'The decoder prompt (length 9000) is longer than the maximum model length of 8192.',
    'Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192.',
    'too many tokens: the limit for this model is 8192 tokens',
    'Input is too long for requested model.',
    'Your request exceeded model token limit: 8192',
    'ContextWindowExceededError',
  ])('the upstream message %j is translated to "prompt is too long"', async (message) => {
    fixture.setResponse({ error: { status: 400, message } });
    expect((await fixture.getError('compatible')).message).toMatch(/^prompt is too long: \d+ tokens > \d+ maximum/);
  });

  test.each([
    [500, 'context deadline exceeded'],
    [400, 'Tool name is too long'],
    [429, 'Too many tokens, please wait before trying again.'],
    [402, 'Prompt tokens limit exceeded: 9000 > 8192. Add credits.'],
  ])('HTTP %i with %j is passed on, not treated as an overflow', async (status, message) => {
    fixture.setResponse({ error: { status, message } });
    expect(await fixture.getError('compatible')).toMatchObject({ status, message: `compatible: ${message}` });
  });

  test('an overflow error without token counts reports the context window from the catalog', async () => {
    fixture.setResponse(
      createJsonResponse(200, {
        error: { code: 502, message: 'No', metadata: { error_type: 'context_length_exceeded' } },
      }),
    );
    expect((await fixture.getError('openrouter')).message).toMatch(
      /^prompt is too long: 163841 tokens > 163840 maximum/,
    );
  });

  test('a prompt that Ollama would truncate silently is rejected, whether or not the model is loaded', async () => {
    const messages = [createUserMessage('word '.repeat(40_000))];
    expect((await fixture.getError('ollama', { messages })).message).toMatch(
      /^prompt is too long.*32768.*OLLAMA_CONTEXT_LENGTH/,
    );
    expect(fixture.requests).toEqual([]);
    expect((await fixture.getError('ollama:cold', { messages })).message).toMatch(/^prompt is too long.*4096 maximum/);
  });

  test("a prompt of 40,000 digits is rejected for Ollama's window of 32,768 tokens", async () => {
    const messages = [createUserMessage('7'.repeat(40_000))];
    expect((await fixture.getError('ollama', { messages })).message).toMatch(/^prompt is too long: 40000 tokens/);
  });
});

describe('connection and configuration errors', () => {
  async function sendThroughNewProxy(options, model) {
    const proxy = await startProxyProcess(options);
    const body = JSON.stringify({ model, max_tokens: 9, messages: [createUserMessage('Hi')] });
    const response = await fetch(`${proxy.url}/v1/messages`, {
      method: 'POST',
      headers: { 'x-api-key': proxy.token },
      body,
    });
    const { error } = await response.json().finally(proxy.stop);
    return { status: response.status, ...error };
  }

  test.each([
    ['anthropic', 'ANTHROPIC_API_KEY', 'x-api-key'],
    ['gemini', 'GEMINI_API_KEY', 'GEMINI_API_KEY'],
    ['openrouter', 'OPENROUTER_API_KEY', 'OPENROUTER_API_KEY'],
  ])(
    'a wrong or missing key for %s returns 401, which names %s if the key is missing',
    async (name, variable, wrongKeyMessage) => {
      const sendWithKey = (key) =>
        sendThroughNewProxy({ env: { ...fixture.fakes[name].env, [variable]: key } }, `${name}:`);
      expect(await sendWithKey('wrong')).toMatchObject({
        status: 401,
        message: expect.stringContaining(wrongKeyMessage),
      });
      expect(await sendWithKey('')).toMatchObject({ status: 401, message: expect.stringContaining(variable) });
    },
  );

  test('a connection reset by Ollama returns an error that names its URL and asks whether it is running', async () => {
    fixture.setResponse({ raw: (response) => response.destroy() });
    expect((await fixture.getError('ollama')).message).toMatch(/Cannot reach Ollama at http.*Is its server running/);
  });

  test('no response within requestTimeoutSeconds returns 504', async () => {
    fixture.setResponse({ delayMs: 600_000 });
    const error = await sendThroughNewProxy(
      { env: fixture.fakes.gemini.env, settings: { requestTimeoutSeconds: 0.2, maxRetries: 0 } },
      'default',
    );
    expect(error).toMatchObject({
      status: 504,
      type: 'timeout_error',
      message: expect.stringContaining('requestTimeoutSeconds'),
    });
  });

  test('HTTP 429 with retry-after: 1 is retried after one second', async () => {
    const requestTimes = [];
    fixture.setResponse(() =>
      requestTimes.push(performance.now()) === 1 ? { error: { status: 429, retryAfter: 1 } } : 'Fine.',
    );
    expect((await sendThroughNewProxy({ env: fixture.fakes.openrouter.env }, 'default')).status).toBe(200);
    expect(requestTimes[1] - requestTimes[0]).toBeGreaterThan(950);
  });

  test('an overflow error from the fallback model still starts with "prompt is too long"', async () => {
    const exhaustedProvider = await startFakeProvider('gemini', () => ({ error: { status: 429, daily: true } }));
    fixture.setResponse({
      error: { status: 400, message: 'maximum context length is 8192 tokens. You requested 9000 tokens' },
    });
    const error = await sendThroughNewProxy(
      { env: { ...exhaustedProvider.env, ...fixture.fakes.openrouter.env }, args: ['--fallback', 'openrouter:a/b'] },
      'gemini:',
    );
    await exhaustedProvider.close();
    expect(error).toMatchObject({
      status: 400,
      message: expect.stringMatching(/^prompt is too long: 9000 tokens > 8192/),
    });
  });
});
