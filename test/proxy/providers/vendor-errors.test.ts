import { describe, expect, test } from 'vitest';
import { formatSseFrame } from '../../fakes/protocol-helpers.ts';
import { createAssistantMessage, createUserMessage, READ_TOOL, useProxyFixture } from '../fixture.ts';
import { createJsonResponse, createStreamResponse } from '../upstream-responses.ts';

const fixture = useProxyFixture();
const GROQ_LIMIT =
  'Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 33000, please reduce your message size and try again.';

/** Answers the first request with the error, and later ones normally. */
function rejectFirstRequest(status, error) {
  fixture.setResponse(() => (fixture.requests.length === 1 ? createJsonResponse(status, { error }) : 'Done.'));
}

describe('status', () => {
  test.each([
    [
      'OpenRouter',
      402,
      { code: 402, message: 'Retry later.', metadata: { reason: 'in_flight_budget_exhausted' } },
      429,
    ],
    ['Groq', 413, { message: GROQ_LIMIT, type: 'tokens', code: 'rate_limit_exceeded' }, 429],
    ['Z.ai', 429, { code: '1113', message: '余额不足或无可用资源包,请充值。' }, 402],
    ['Moonshot', 429, { type: 'exceeded_current_quota_error', message: 'Your account is suspended' }, 402],
    ['MiniMax', 500, { type: 'api_error', message: 'insufficient balance (1008)' }, 402],
    ['xAI', 400, 'Incorrect API key provided: xa***. You can obtain an API key from the console.', 401],
  ])("%s's HTTP %i with %j becomes %i", async (_vendor, upstreamStatus, error, expectedStatus) => {
    fixture.setResponse(createJsonResponse(upstreamStatus, { error }));
    const { status, headers } = await fixture.getError('compatible');
    expect(status).toBe(expectedStatus);
    expect(headers['x-should-retry']).toBe(expectedStatus === 402 ? 'false' : undefined);
  });

  test("MiniMax's error in an HTTP 200 body is an error", async () => {
    fixture.setResponse(
      createJsonResponse(200, { base_resp: { status_code: 1008, status_msg: 'insufficient balance' } }),
    );
    expect((await fixture.getError('compatible')).status).toBe(402);
  });

  test("OpenRouter's in-flight wait of 120 s is shortened to one that is retried", async () => {
    const error = { code: 402, message: 'Retry later.', metadata: { reason: 'in_flight_budget_exhausted' } };
    fixture.setResponse(createJsonResponse(402, { error }, { 'retry-after': '120' }));
    expect((await fixture.getError('openrouter')).headers['retry-after']).toBe('30');
  });

  test("a request that exceeds Groq's per-minute limit through max_tokens is resent with a lower one", async () => {
    rejectFirstRequest(413, { message: GROQ_LIMIT });
    await fixture.createMessage('compatible', { max_tokens: 30_000 });
    expect(fixture.lastUpstreamBody.max_tokens).toBe(5000);
  });
});

test.each([
  ['gemini', { promptFeedback: { blockReason: 'PROHIBITED_CONTENT' } }, 'Gemini reports PROHIBITED_CONTENT.'],
  [
    'gemini',
    { candidates: [{ finishReason: 'RECITATION', finishMessage: 'A quote.' }] },
    'Gemini reports RECITATION. A quote.',
  ],
  [
    'openrouter',
    { choices: [{ delta: {}, finish_reason: 'content_filter', native_finish_reason: 'SAFETY' }] },
    'OpenRouter reports SAFETY.',
  ],
])('a refusal from %s with %j has an explanation', async (model, frame, explanation) => {
  fixture.setResponse(createStreamResponse(formatSseFrame(frame)));
  const events = await fixture.getEvents(model);
  expect(events.at(-2).delta).toMatchObject({ stop_reason: 'refusal', stop_details: { explanation } });
});

describe('a malformed tool call', () => {
  const choice = { delta: {}, finish_reason: 'error', native_finish_reason: 'MALFORMED_FUNCTION_CALL' };
  test.each([
    ['a finish reason', createStreamResponse(formatSseFrame({ choices: [choice] }))],
    [
      'a finish reason beside an error',
      createStreamResponse(formatSseFrame({ error: { code: 502 }, choices: [choice] })),
    ],
    ["Groq's tool_use_failed", createJsonResponse(400, { error: { message: 'Failed', code: 'tool_use_failed' } })],
  ])('reported as %s has the code malformed_call', async (_name, response) => {
    fixture.setResponse(response);
    expect((await fixture.getError('compatible', { tools: [READ_TOOL] })).details.error_code).toBe('malformed_call');
  });
});

describe('a rejected optional parameter', () => {
  const fields = { temperature: 0.2, top_p: 0.5, stop_sequences: ['END'] };
  test.each([
    ['temperature', { message: 'invalid temperature: only 1 is allowed for this model' }],
    ['temperature', { message: 'temperature参数非法' }],
    ['top_p', { message: 'Invalid request.', param: 'top_p' }],
    ['top_p', { message: 'Argument topP is fixed' }],
    ['stop', { message: 'Argument not supported on this model: stop' }],
    ['stream_options', { message: [{ type: 'extra_forbidden', loc: ['body', 'stream_options'] }] }],
  ])('%s is dropped, also from later requests, after %j', async (field, error) => {
    const model = `compatible:${encodeURIComponent(JSON.stringify(error))}`;
    rejectFirstRequest(400, error);
    await fixture.createMessage(model, fields);
    await fixture.createMessage(model, fields);
    expect(fixture.requests.map(({ body }) => field in body)).toEqual([true, false, false]);
  });

  test('is dropped only once if its value was out of range', async () => {
    rejectFirstRequest(400, { message: 'temperature must be between 0 and 1' });
    await fixture.createMessage('compatible:ranged', { temperature: 2 });
    await fixture.createMessage('compatible:ranged', { temperature: 0.5 });
    expect(fixture.requests.map(({ body }) => body.temperature)).toEqual([2, undefined, 0.5]);
  });

  test('is not inferred from the word "stop" in a sentence', async () => {
    rejectFirstRequest(400, { message: 'Please stop sending this content.' });
    expect((await fixture.getError('compatible:prose', fields)).status).toBe(400);
  });

  test.each([
    [
      "Unsupported value: 'reasoning_effort' does not support 'medium'. Supported values are: 'low' and 'high'.",
      'high',
    ],
    ['Extra inputs are not permitted: reasoning_effort', undefined],
    ['"llama3" does not support thinking', undefined],
  ])('effort is replaced after %j by %s', async (message, expectedEffort) => {
    rejectFirstRequest(400, { message });
    await fixture.createMessage(`compatible:effort-${message.length}`, { output_config: { effort: 'medium' } });
    expect(fixture.requests.map(({ body }) => body.reasoning_effort)).toEqual(['medium', expectedEffort]);
  });
});

describe('Anthropic', () => {
  const adaptive = { max_tokens: 32_000, thinking: { type: 'adaptive' }, output_config: { effort: 'low' } };

  test.each(['claude-haiku-4-5-20251001', 'claude-listed-budget'])(
    '%s gets a thinking budget and no effort',
    async (model) => {
      await fixture.createMessage(`anthropic:${model}`, adaptive);
      expect(fixture.lastUpstreamBody.thinking).toEqual({ type: 'enabled', budget_tokens: 2048 });
      expect(fixture.lastUpstreamBody).not.toHaveProperty('output_config');
    },
  );

  test('a model with adaptive thinking gets the request unchanged', async () => {
    await fixture.createMessage('anthropic', adaptive);
    expect(fixture.lastUpstreamBody).toMatchObject(adaptive);
  });

  test('a key that needs a workspace id gives an error that names the setting', async () => {
    const message = 'anthropic-workspace-id is required when authenticating with an identity-linked API key';
    fixture.setResponse({ error: { status: 400, message } });
    expect((await fixture.getError('anthropic')).message).toContain('providers.anthropic.headers');
  });

  test('thinking that another Messages server signed is removed after its rejection', async () => {
    const answer = createAssistantMessage(
      { type: 'thinking', thinking: 'Hmm.', signature: 'from-a-gateway' },
      'Hello.',
    );
    await fixture.createMessage('anthropic', {
      messages: [createUserMessage('Hi'), answer, createUserMessage('More')],
    });
    expect(fixture.lastUpstreamBody.messages[1].content).toEqual([{ type: 'text', text: 'Hello.' }]);
  });
});
