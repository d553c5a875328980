// What chat completions and Responses clients have in common.
import { describe, expect, onTestFinished, test } from 'vitest';
import { formatSseFrame } from '../../fakes/protocol-helpers.ts';
import { startFakeProvider } from '../../fakes/provider.ts';
import { runCli } from '../../support/cli.ts';
import { startProxyProcess } from '../../support/proxy.ts';
import { MODELS, useProxyFixture } from '../fixture.ts';
import {
  createDroppedResponse,
  createStreamResponse,
  FIRST_TEXT_FRAMES,
  formatChatChunk,
  formatFinishFrames,
  formatToolCallChunk,
} from '../upstream-responses.ts';
import { createOpenAiClient, OPENAI_CLIENTS, QUESTION, UPSTREAM_PROVIDERS } from './fixture.ts';

const fixture = useProxyFixture();
const usage = { input: 100, output: 9, cached: 60 };
const createReadCalls = (...paths) => paths.map((file_path) => ({ name: 'Read', input: { file_path } }));

/** Formats an Anthropic stream from `[block, ...deltas]` entries. */
function createAnthropicStream(blocks, stop_reason, stop_details) {
  const events = [
    { type: 'message_start', message: { content: [], usage: { input_tokens: 1 } } },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', delta: { stop_reason, stop_details }, usage: { output_tokens: 1 } },
    { type: 'message_stop' },
  ];
  return createStreamResponse(...events.map((event) => `event: ${event.type}\n${formatSseFrame(event)}`));
}
const ANTHROPIC_CALL = { type: 'tool_use', id: 'toolu_1', name: 'Read', input: {} };

describe.each(Object.entries(OPENAI_CLIENTS))('a %s client', (_name, client) => {
  const sendTurn = (model, fields) => client.sendTurn(fixture, model, fields);

  describe.each(UPSTREAM_PROVIDERS.flatMap((model) => [true, false].map((stream) => [model, stream])))(
    'of %s (stream: %s)',
    (model, stream) => {
      test('completes three turns of reasoning and parallel calls, and the provider gets its state back', async () => {
        const turns = [
          { thinking: 'First é日🙂', text: 'Looking.', calls: createReadCalls('a', 'b') },
          { thinking: 'Second', text: '', calls: createReadCalls('c') },
          { thinking: '', text: 'Done.', calls: [] },
        ];
        let history = [QUESTION];
        for (const turn of turns) {
          fixture.setResponse({ ...turn, usage });
          const result = await sendTurn(model, { history, stream, effort: 'high' });
          expect(result).toMatchObject({ content: turn, usage });
          history = result.history;
        }

        // A rejected request would have been resent without its state.
        expect(fixture.requests).toHaveLength(3);
        const { json, toolResults } = fixture.requests.at(-1);
        expect(toolResults.map(({ text }) => text)).toEqual(['Result 0', 'Result 1', 'Result 0']);
        expect(json.match(/"(signature|thoughtSignature|reasoning_details|encrypted_content)":/g)).toHaveLength(2);
        expect(json).not.toMatch(/skip_thought_signature_validator|__rh1_/);
      });

      test('is told that max_tokens truncated the response', async () => {
        fixture.setResponse({ text: 'Once upon', stop: 'max_tokens' });
        expect(await sendTurn(model, { stream })).toMatchObject({ isTruncated: true, content: { text: 'Once upon' } });
      });

      test('receives HTTP 429 with retry-after', async () => {
        fixture.setResponse({ error: { status: 429, retryAfter: 90 } });
        const error = await sendTurn(model, { stream }).catch((cause) => cause);
        expect(error).toMatchObject({ status: 429, code: 'rate_limit_exceeded', type: 'rate_limit_error' });
        expect(error.headers.get('retry-after')).toBe('90');
      });
    },
  );

  test('continues a conversation on each other provider in turn', async () => {
    fixture.setResponse({ thinking: 'Hmm', calls: createReadCalls('a') });
    let history = [QUESTION];
    for (const model of [...UPSTREAM_PROVIDERS, 'compatible']) ({ history } = await sendTurn(model, { history }));
    expect(fixture.requests.at(-1).toolResults).toHaveLength(UPSTREAM_PROVIDERS.length);
  });

  test("returns OpenRouter's reasoning details that followed the call", async () => {
    const reasoning_details = [{ type: 'reasoning.encrypted', data: 'opaque', id: 'call_1' }];
    const frames = [formatToolCallChunk(0, 'call_1', 'Read', '{}'), formatChatChunk({ reasoning_details })];
    fixture.setResponse(createStreamResponse(...frames, formatFinishFrames('tool_calls')));
    const { history } = await sendTurn('openrouter');
    fixture.setResponse('Done.');
    await sendTurn('openrouter', { history });
    expect(fixture.lastUpstreamBody.messages[1]).toMatchObject({ reasoning_details, tool_calls: [{ id: 'call_1' }] });
  });

  test("returns Anthropic's redacted thinking, and gets {} for a call without arguments", async () => {
    const redacted = { type: 'redacted_thinking', data: 'opaque' };
    fixture.setResponse(createAnthropicStream([[redacted], [ANTHROPIC_CALL]], 'tool_use'));
    const { history, content } = await sendTurn('anthropic');
    expect(content.calls).toEqual([{ name: 'Read', input: {} }]);
    fixture.setResponse('Done.');
    await sendTurn('anthropic', { history });
    expect(fixture.lastUpstreamBody.messages[1].content).toEqual([redacted, ANTHROPIC_CALL]);
  });

  test.each(['', '{"file_path":"a'])(
    'gets no complete call if Anthropic stops after the arguments %j',
    async (json) => {
      const delta = { type: 'input_json_delta', partial_json: json };
      fixture.setResponse(createAnthropicStream([[ANTHROPIC_CALL, delta]], 'max_tokens'));
      expect(await sendTurn('anthropic')).toMatchObject({ isTruncated: true, content: { calls: [] } });
    },
  );

  test("gets the explanation of Anthropic's refusal as text", async () => {
    fixture.setResponse(createAnthropicStream([], 'refusal', { type: 'refusal', explanation: 'Against the policy.' }));
    expect((await sendTurn('anthropic')).content.text).toBe('Against the policy.');
  });

  test('may edit a prompt that Anthropic has signed', async () => {
    fixture.setResponse({ thinking: 'Hmm', calls: createReadCalls('a') });
    const { history } = await sendTurn('anthropic', { effort: 'low' });
    fixture.setResponse('Done.');
    const edited = [{ role: 'system', content: 'It is noon.' }, ...history];
    expect((await sendTurn('anthropic', { history: edited })).content.text).toBe('Done.');
    expect(fixture.lastUpstreamBody.messages[1].content.map(({ type }) => type)).toEqual(['tool_use']);
  });

  test('may send Anthropic a temperature, a late system message and a final assistant message', async () => {
    const history = [
      { role: 'developer', content: 'Be brief.' },
      QUESTION,
      { role: 'assistant', content: 'Hello.' },
      { role: 'system', content: 'Be kind.' },
      { role: 'assistant', content: 'Of course.' },
    ];
    await sendTurn('anthropic', { history, temperature: 1.5 });
    const { system, userTexts, body } = fixture.requests.at(-1);
    expect(system).toBe('Be brief.');
    expect(userTexts).toEqual(['Hi', '<system-reminder>\nBe kind.\n</system-reminder>', 'Continue.']);
    expect(body.system[0].cache_control).toEqual({ type: 'ephemeral' });
  });

  test('gets no thinking from Anthropic together with a required call', async () => {
    await sendTurn('anthropic', { effort: 'high', tool_choice: 'required', parallel_tool_calls: false });
    expect(fixture.lastUpstreamBody.tool_choice).toEqual({ type: 'any', disable_parallel_tool_use: true });
    expect(fixture.lastUpstreamBody.thinking).toBeUndefined();
  });

  test.each(Object.keys(FIRST_TEXT_FRAMES))('gets an error if %s disconnects mid-stream', async (model) => {
    fixture.setResponse(createDroppedResponse(FIRST_TEXT_FRAMES[model]('Once upon')));
    await expect(sendTurn(model)).rejects.toMatchObject({
      type: 'server_error',
      message: expect.stringContaining('was lost'),
    });
  });

  test.each([
    ['anthropic', { status: 400, message: 'prompt is too long: 9 tokens > 8 maximum' }, 400, 'context_length_exceeded'],
    [
      'gemini',
      { status: 400, message: 'exceeds the maximum number of tokens allowed' },
      400,
      'context_length_exceeded',
    ],
    ['anthropic', { status: 529 }, 503, 'server_is_overloaded'],
  ])('receives the error of %s, %j, as %i %s', async (model, error, status, code) => {
    fixture.setResponse({ error });
    await expect(sendTurn(model)).rejects.toMatchObject({ status, code });
  });

  test.each([
    ['gpt-5.5', 'gemini-3.8-flash'],
    ['gemini-3.5-flash-lite', 'gemini-3.5-flash-lite'],
  ])('that names %s reaches %s', async (name, expectedModel) => {
    await sendTurn(name);
    expect(fixture.requests.at(-1).model).toBe(expectedModel);
  });

  test('needs the token, is recorded in the ledger, and is stopped by the cap', async () => {
    const fake = await startFakeProvider('gemini', () => ({ text: 'Hi', usage: { input: 1_000_000, output: 0 } }));
    const proxy = await startProxyProcess({ env: fake.env, args: ['--max-cost', '1'] });
    onTestFinished(() => Promise.all([proxy.stop(), fake.close()]));

    const wrongToken = client.sendTurn({ proxy: { ...proxy, token: 'wrong' } }, 'default');
    await expect(wrongToken).rejects.toMatchObject({ status: 401, code: 'invalid_api_key' });
    await client.sendTurn({ proxy }, 'default');
    await expect(client.sendTurn({ proxy }, 'default')).rejects.toMatchObject({
      status: 402,
      type: 'insufficient_quota',
    });

    expect(fake.requests).toHaveLength(1);
    const { stdout } = await runCli(['usage', '--json'], { env: { ROUNDHOUSE_HOME: proxy.home } });
    expect(JSON.parse(stdout).origins).toMatchObject([{ origin: 'client', requests: 1, costUsd: 1.5 }]);
  });
});

test.each(['/v1/chat/completions', '/v1/responses'])('%s rejects malformed and deeply nested JSON', async (path) => {
  for (const body of ['{"model":', '[]', '['.repeat(600)]) {
    const response = await fixture.postJson(body, { path });
    expect(response.status).toBe(400);
    expect(await response.json()).toEqual({
      error: { message: expect.any(String), type: 'invalid_request_error', param: null, code: null },
    });
  }
});

test("OpenAI's SDK lists and retrieves models, without the aliases for Claude Code", async () => {
  const { models } = createOpenAiClient(fixture);
  const { object, data } = await models.list();
  const entry = { id: MODELS.gemini, object: 'model', created: 0, owned_by: 'gemini' };
  expect(object).toBe('list');
  expect(data).toContainEqual(expect.objectContaining(entry));
  expect(data.filter(({ id }) => id.startsWith('claude/'))).toEqual([]);
  expect(await models.retrieve(MODELS.gemini)).toMatchObject(entry);
  await expect(createOpenAiClient(fixture, 'wrong').models.list()).rejects.toMatchObject({ code: 'invalid_api_key' });
});
