import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { formatSseFrame } from '../../fakes/protocol-helpers.ts';
import { formatResponsesEvent as formatEvent } from '../../fakes/responses.ts';
import {
  createAssistantMessage,
  createToolResult,
  createToolUse,
  createUserMessage,
  getToolUses,
  READ_TOOL,
  useProxyFixture,
} from '../fixture.ts';
import { createJsonResponse, createStreamResponse } from '../upstream-responses.ts';

const fixture = useProxyFixture();
const READ_CALL = { name: 'Read', input: { file_path: 'a.txt' } };
const COMPLETED = formatEvent('completed', { response: { status: 'completed' } });
const createCallItem = (call_id, json = '') => ({ type: 'function_call', call_id, name: 'Read', arguments: json });
const startCall = (output_index) =>
  formatEvent('output_item.added', { output_index, item: createCallItem(`c${output_index}`) });
const formatArguments = (output_index, delta) => formatEvent('function_call_arguments.delta', { output_index, delta });
const finishItem = (output_index, item) => formatEvent('output_item.done', { output_index, item });

function decodeFrames(...frames) {
  fixture.setResponse(createStreamResponse(...frames));
  return fixture.createMessage('openai', { tools: [READ_TOOL] });
}

/** Returns a history in which `model` has reasoned, called a tool and received its result. */
async function createReasonedHistory(model) {
  fixture.setResponse({ thinking: 'Look first.', text: 'Reading.', calls: [READ_CALL] });
  const response = await fixture.createMessage(model, { tools: [READ_TOOL] });
  fixture.setResponse('Done.');
  const result = createToolResult(getToolUses(response)[0].id, 'A');
  return [createUserMessage('Hi'), createAssistantMessage(...response.content), createUserMessage(result)];
}

test('the fake serves the official SDK, and rejects a call without its reasoning item', async () => {
  const { key, url } = fixture.fakes.openai;
  const { responses } = new OpenAI({ apiKey: key, baseURL: `${url}/v1`, maxRetries: 0 });
  const request = { model: 'gpt-6-sol', store: false, include: ['reasoning.encrypted_content'], input: 'Hi' };
  fixture.setResponse({ thinking: 'Hmm.', text: 'Reading.', calls: [READ_CALL] });
  expect((await responses.stream(request).finalResponse()).output).toHaveLength(3);
  const { output } = await responses.create(request);
  const input = [...output, { type: 'function_call_output', call_id: output[2].call_id, output: 'A' }];
  await responses.create({ ...request, input });
  await expect(responses.create({ ...request, input: input.slice(1) })).rejects.toThrow("required 'reasoning' item");
});

describe('a request', () => {
  test('is stateless, and has the items of a turn in their original order', async () => {
    const messages = await createReasonedHistory('openai');
    await fixture.createMessage('openai', {
      system: 'Be brief.',
      messages,
      tools: [READ_TOOL],
      thinking: { type: 'adaptive' },
    });
    expect(fixture.lastUpstreamBody).toMatchObject({
      store: false,
      reasoning: { effort: 'medium', summary: 'auto' },
      tools: [{ type: 'function', name: 'Read', strict: false }],
      input: [
        { role: 'system', content: 'Be brief.' },
        { role: 'user', content: 'Hi' },
        { type: 'reasoning', encrypted_content: expect.stringMatching(/^gAAAA/) },
        { role: 'assistant', phase: 'commentary' },
        { type: 'function_call', arguments: '{"file_path":"a.txt"}' },
        { type: 'function_call_output', output: 'A' },
      ],
    });
  });

  test("has a result's image inside its function_call_output", async () => {
    const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } };
    const history = [createAssistantMessage(createToolUse('a')), createUserMessage(createToolResult('a', [image]))];
    await fixture.createMessage('openai', { messages: [createUserMessage('Hi'), ...history] });
    expect(fixture.lastUpstreamBody.input.at(-1).output).toEqual([
      { type: 'input_image', image_url: 'data:image/png;base64,AAAA', detail: 'auto' },
    ]);
  });

  test('omits reasoning that no item follows', async () => {
    const [question, { content }] = await createReasonedHistory('openai');
    await fixture.createMessage('openai', { messages: [question, createAssistantMessage(content[0]), question] });
    expect(fixture.lastUpstreamBody.input.map(({ role }) => role)).toEqual(['user', 'assistant', 'user']);
  });

  test('is resent without reasoning that the server cannot decrypt', async () => {
    const messages = [
      ...(await createReasonedHistory('openai')),
      createAssistantMessage('A.'),
      createUserMessage('More'),
    ];
    const error = { status: 400, message: 'The encrypted content for item rs_1 could not be verified.' };
    fixture.setResponse(({ json }) => (json.includes('gAAAA') ? { error } : 'Done.'));
    expect((await fixture.createMessage('openai', { messages })).content).toMatchObject([{ text: 'Done.' }]);
  });

  test('is resent without a summary for an organization that is not verified', async () => {
    const message = 'Your organization must be verified to generate reasoning summaries.';
    fixture.setResponse(({ body }) => (body.reasoning.summary ? { error: { status: 400, message } } : 'Done.'));
    await fixture.createMessage('openai:o3', { thinking: { type: 'adaptive' } });
    expect(fixture.lastUpstreamBody.reasoning).toEqual({ effort: 'medium' });
  });
});

describe('the route', () => {
  test('is chat completions, from the second request on at once, if the server has no /responses', async () => {
    await fixture.createMessage('compatible:gpt-6-sol', { tools: [READ_TOOL] });
    await fixture.createMessage('compatible:gpt-6-sol', { tools: [READ_TOOL] });
    expect(fixture.fakes.compatible.rejections).toEqual(['Not found']);
    expect(fixture.lastUpstreamBody).toMatchObject({ reasoning_effort: 'none', max_completion_tokens: 1000 });
  });

  test('does not hide that a model does not exist', async () => {
    const { status, message } = await fixture.getError('openai:gpt-9');
    expect([status, message]).toEqual([404, expect.stringContaining('`gpt-9` does not exist')]);
  });
});

describe('a stream', () => {
  test('with interleaved calls yields them one after the other', async () => {
    const message = await decodeFrames(
      ...[startCall(0), startCall(1), formatArguments(0, '{"file_path":'), formatArguments(1, '{"file_path":"b"}')],
      ...[
        finishItem(1, createCallItem('c1')),
        formatArguments(0, '"a"}'),
        finishItem(0, createCallItem('c0')),
        COMPLETED,
      ],
    );
    expect(message.content).toMatchObject([
      { id: 'c0', input: { file_path: 'a' } },
      { id: 'c1', input: { file_path: 'b' } },
    ]);
  });

  test('without deltas yields the complete items, and keeps reasoning that has no summary', async () => {
    const reasoning = { type: 'reasoning', id: 'rs_1', summary: [], encrypted_content: 'opaque' };
    const message = await decodeFrames(
      finishItem(0, reasoning),
      startCall(1),
      finishItem(1, createCallItem('c1', '{"a":1}')),
      COMPLETED,
    );
    expect(message.content).toMatchObject([
      { thinking: '', signature: expect.stringMatching(/^roundhouse:1:openai:/) },
      { input: { a: 1 } },
    ]);
  });

  test('separates the parts of a summary with a blank line', async () => {
    const formatPart = (summary_index, delta) =>
      formatEvent('reasoning_summary_text.delta', { output_index: 0, summary_index, delta });
    const message = await decodeFrames(formatPart(0, 'A'), formatPart(0, 'B'), formatPart(1, 'C'), COMPLETED);
    expect(message.content).toMatchObject([{ thinking: 'AB\n\nC' }]);
  });

  test('that the token limit ends within a call stops with max_tokens', async () => {
    const response = { status: 'incomplete', incomplete_details: { reason: 'max_output_tokens' } };
    fixture.setResponse(
      createStreamResponse(
        startCall(0),
        formatArguments(0, '{"file_path":"a'),
        formatEvent('incomplete', { response }),
      ),
    );
    const events = await fixture.getEvents('openai', { tools: [READ_TOOL] });
    expect(events.at(-2).delta.stop_reason).toBe('max_tokens');
  });

  test('with a refusal yields its text and stops with refusal', async () => {
    const message = await decodeFrames(formatEvent('refusal.delta', { output_index: 0, delta: 'No.' }), COMPLETED);
    expect(message).toMatchObject({ content: [{ text: 'No.' }], stop_reason: 'refusal' });
  });

  test('ends at a stop sequence, which the API itself lacks', async () => {
    fixture.setResponse('one END two');
    const message = await fixture.createMessage('openai', { stop_sequences: ['END'] });
    expect(message).toMatchObject({ content: [{ text: 'one ' }], stop_reason: 'stop_sequence' });
  });

  const formatFailure = (code, message) =>
    formatEvent('failed', { response: { status: 'failed', error: { code, message } } });
  test.each([
    [formatFailure('context_length_exceeded', 'Your input exceeds the context window.'), 400, /^prompt is too long/],
    [formatFailure('rate_limit_exceeded', 'Slow down.'), 429, /Slow down/],
    [formatFailure('invalid_prompt', 'Flagged.'), 400, /Flagged/],
    [formatSseFrame({ type: 'error', code: 'server_error', message: 'Oops.' }), 502, /Oops/],
  ])('that fails with %j gives HTTP %i', async (frame, status, message) => {
    fixture.setResponse(createStreamResponse(frame));
    const error = await fixture.getError('openai');
    expect(error).toMatchObject({ status, message: expect.stringMatching(message) });
  });
});

test('a response that is still in progress is an error, not an empty answer', async () => {
  fixture.setResponse(createJsonResponse(200, { status: 'in_progress', output: [] }));
  expect((await fixture.getError('openai')).status).toBe(502);
});
