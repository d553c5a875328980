import { expect, test } from 'vitest';
import { MODELS, useProxyFixture } from '../fixture.ts';
import {
  createDroppedResponse,
  createStreamResponse,
  FIRST_TEXT_FRAMES,
  formatFinishFrames,
  formatToolCallChunk,
} from '../upstream-responses.ts';
import { createOpenAiClient, createResponse, QUESTION, RESPONSES_READ_TOOL, UPSTREAM_PROVIDERS } from './fixture.ts';

const fixture = useProxyFixture();
const PATCH_TOOL = {
  type: 'custom',
  name: 'patch',
  format: { type: 'grammar', syntax: 'lark', definition: 'start: HUNK+' },
};
const createNamespace = (name, ...tools) => ({ type: 'namespace', name, description: '', tools });
const createUserParts = (...content) => ({ input: [{ role: 'user', content }] });

test('a string input with instructions gives a completed, unstored response', async () => {
  const response = await createResponse(fixture, 'gemini', { input: 'Hi', instructions: 'Be brief.', stream: false });
  expect(response).toMatchObject({ object: 'response', status: 'completed', store: false, output_text: 'Done.' });
  expect(fixture.requests[0]).toMatchObject({ system: 'Be brief.', userTexts: ['Hi'] });
});

test.each(UPSTREAM_PROVIDERS)('%s calls custom and namespaced tools, and receives an image result', async (model) => {
  const tools = [PATCH_TOOL, createNamespace('mcp__a', RESPONSES_READ_TOOL), createNamespace('b.c', PATCH_TOOL)];
  const input = '*** Begin "é日🙂"\n\\end';
  fixture.setResponse(({ toolNames: [patch, read, namespacedPatch] }) => ({
    thinking: 'Hmm',
    calls: [
      { name: patch, input: { input } },
      { name: read, input: { file_path: 'a' } },
      { name: namespacedPatch, input: { patch: input } },
    ],
  }));
  const { output } = await createResponse(fixture, model, { tools });
  const calls = output.filter((item) => item.call_id);
  expect(calls).toMatchObject([
    { type: 'custom_tool_call', name: 'patch', input },
    { type: 'function_call', namespace: 'mcp__a', name: 'Read', arguments: '{"file_path":"a"}' },
    { type: 'custom_tool_call', namespace: 'b.c', name: 'patch', input },
  ]);
  expect(fixture.requests[0].json).toContain('start: HUNK+');

  fixture.setResponse('Done.');
  const image = { type: 'input_image', image_url: 'data:image/png;base64,aW1hZ2U=' };
  const results = calls.map(({ type, call_id }) => ({ type: `${type}_output`, call_id, output: [image] }));
  await createResponse(fixture, model, { tools, input: [QUESTION, ...output, ...results] });
  const { toolResults, toolNames, json } = fixture.requests.at(-1);
  expect(toolResults.map(({ name }) => name)).toEqual(toolNames);
  expect(json.match(/aW1hZ2U=/g)).toHaveLength(3);
});

test('a namespaced tool stays distinct from a function with its flattened name', async () => {
  const tools = [{ ...RESPONSES_READ_TOOL, name: 'a__Read' }, createNamespace('a', RESPONSES_READ_TOOL)];
  fixture.setResponse(({ toolNames }) => ({ calls: toolNames.map((name) => ({ name, input: {} })) }));
  const { output } = await createResponse(fixture, 'anthropic', { tools });
  expect(output).toMatchObject([{ name: 'a__Read' }, { namespace: 'a', name: 'Read' }]);
});

test('a truncated custom tool call never reaches the client', async () => {
  const frames = [formatToolCallChunk(0, 'call_1', 'patch', '{"input":"rm -r /tmp/a'), formatFinishFrames('length')];
  fixture.setResponse(createStreamResponse(...frames));
  const response = await createResponse(fixture, 'compatible', { tools: [PATCH_TOOL] });
  expect(response).toMatchObject({ status: 'incomplete', output: [] });
});

test('a tool that a client-side search finds is declared on the next turn', async () => {
  const tools = [
    { type: 'tool_search', execution: 'client', parameters: { properties: { query: { type: 'string' } } } },
  ];
  fixture.setResponse({ calls: [{ name: 'tool_search', input: { query: 'read' } }] });
  const [call] = (await createResponse(fixture, 'compatible', { tools })).output;
  expect(call).toMatchObject({ type: 'tool_search_call', execution: 'client', arguments: { query: 'read' } });
  const result = {
    type: 'tool_search_output',
    call_id: call.call_id,
    tools: [createNamespace('a', RESPONSES_READ_TOOL)],
  };
  await createResponse(fixture, 'compatible', { tools, input: [QUESTION, call, result] });
  expect(fixture.requests.at(-1).toolNames).toEqual(['tool_search', 'a__Read']);
});

test("allowed_tools limits the tools, and OpenAI's own reasoning and web search are omitted", async () => {
  await createResponse(fixture, 'gemini', {
    input: [QUESTION, { type: 'reasoning', summary: [], encrypted_content: 'gAAAAA' }, QUESTION],
    tools: [PATCH_TOOL, RESPONSES_READ_TOOL, { type: 'web_search' }],
    tool_choice: { type: 'allowed_tools', mode: 'auto', tools: [{ type: 'function', name: 'Read' }] },
  });
  expect(fixture.requests[0]).toMatchObject({
    toolNames: ['Read'],
    system: expect.stringContaining('web_search is not'),
  });
  expect(fixture.requests[0].json).not.toContain('gAAAAA');
});

test('the SDK parses structured output', async () => {
  fixture.setResponse('{"color":"red"}');
  const schema = { type: 'object', properties: { color: { type: 'string' } } };
  const text = { format: { type: 'json_schema', name: 'answer', schema } };
  const response = await createOpenAiClient(fixture).responses.parse({ model: MODELS.gemini, input: 'Hi', text });
  expect(response.output_parsed).toEqual({ color: 'red' });
  expect(fixture.lastUpstreamBody.generationConfig.responseJsonSchema).toEqual(schema);
});

test('a mid-stream failure ends the same response with error and response.failed events', async () => {
  fixture.setResponse(createDroppedResponse(FIRST_TEXT_FRAMES.gemini('Once upon')));
  const response = await fixture.postJson(
    { model: MODELS.gemini, input: 'Hi', stream: true },
    { path: '/v1/responses' },
  );
  const events = [...(await response.text()).matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
  expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
  expect(events.slice(-2)).toMatchObject([
    { type: 'error', code: 'server_error' },
    {
      type: 'response.failed',
      response: { id: events[0].response.id, status: 'failed', error: { code: 'server_error' } },
    },
  ]);
});

test('input tokens are counted', async () => {
  const count = await createOpenAiClient(fixture).responses.inputTokens.count({ model: MODELS.anthropic, input: 'Hi' });
  expect(count.input_tokens).toBeGreaterThan(0);
});

test.each([
  ['previous_response_id', { previous_response_id: 'resp_1', input: undefined }],
  ['conversation', { conversation: 'conv_1' }],
  ['background', { background: true }],
  ['prompt', { prompt: { id: 'pmpt_1' } }],
  ['input.0', { input: [{ type: 'item_reference', id: 'rs_1' }] }],
  ['input.0.content.0.file_id', createUserParts({ type: 'input_image', file_id: 'file-1' })],
])('%s gives HTTP 400 that explains the proxy is stateless', async (param, fields) => {
  const expected = { status: 400, param, message: expect.stringContaining('send the whole history') };
  await expect(createResponse(fixture, 'gemini', { stream: false, ...fields })).rejects.toMatchObject(expected);
});

test('retrieving a response gives HTTP 400', async () => {
  const retrieval = createOpenAiClient(fixture).responses.retrieve('resp_1');
  await expect(retrieval).rejects.toMatchObject({ status: 400, code: 'unsupported_parameter' });
});

test.each([
  ['input', { input: undefined }],
  ['input.0', { input: [7] }],
  ['input.0.arguments', { input: [{ type: 'function_call', call_id: 'a', name: 'Read', arguments: {} }] }],
  ['input.0.type', { input: [{ type: 'compaction', encrypted_content: 'gAAAAA' }] }],
  ['input.0.content.0.type', createUserParts({ type: 'input_audio' })],
  ['tools.0.type', { tools: [{ type: 'file_search', vector_store_ids: ['vs_1'] }] }],
  ['tool_choice', { tool_choice: 'required' }],
  ['text.format.schema', { text: { format: { type: 'json_schema' } } }],
])('an invalid or unsupported %s gives HTTP 400 that names it', async (param, fields) => {
  const expected = { status: 400, type: 'invalid_request_error', param };
  await expect(createResponse(fixture, 'gemini', { stream: false, ...fields })).rejects.toMatchObject(expected);
  expect(fixture.requests).toEqual([]);
});
