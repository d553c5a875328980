import { beforeEach, describe, expect, test } from 'vitest';
import { VENDORS } from '../../fakes/vendors.ts';
import {
  createAssistantMessage,
  createTool,
  createToolResult,
  createToolUse,
  createUserMessage,
  getToolUses,
  READ_TOOL,
  useProxyFixture,
} from '../fixture.ts';
import {
  createJsonResponse,
  createStreamResponse,
  formatChatChunk,
  formatFinishFrames,
} from '../upstream-responses.ts';

const fixture = useProxyFixture({ extraProviders: Object.keys(VENDORS) });
const READ_CALL = { name: 'Read', input: { file_path: 'a.txt' } };
const PDF = { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: 'JVBERg==' } };
const getRejections = () => Object.values(fixture.fakes).flatMap((fake) => fake.rejections.splice(0));
const getEffort = ({ reasoning, reasoning_effort }) => reasoning?.effort ?? reasoning_effort;

// Discards the rejected model list requests of vendors that have no list.
beforeEach(() => void getRejections());

// A model name that ends with the colon is the preset's default model.
describe.each([
  ['openai:', 'encrypted_content'],
  ['azure:gpt-6-sol', 'encrypted_content'],
  ['deepseek:', '"reasoning_content":"Look first."'],
  ['moonshot:', '"reasoning_content":"Look first."'],
  ['moonshot:kimi-k2.6', '"reasoning_content":"Look first."'],
  ['moonshot:kimi-k3', '"reasoning_content":"Look first."'],
  ['zai:', '"reasoning_content":"Look first."'],
  ['minimax:', '<think>\\nLook first.</think>'],
  ['mistral:', '{"type":"thinking","thinking":[{"type":"text","text":"Look first."}]}'],
  ['groq:', '"reasoning":"Look first."'],
  ['xai:', 'encrypted_content'],
])('%s', (model, expectedReasoning) => {
  test.each([true, false])('returns its reasoning with the tool result (stream: %s)', async (stream) => {
    const messages = [
      createUserMessage('Read b.txt.'),
      createAssistantMessage(createToolUse('toolu_from_another_model')),
      createUserMessage(createToolResult('toolu_from_another_model', 'B')),
      createAssistantMessage('It says B.'),
      createUserMessage('Read a.txt.'),
    ];
    const fields = { messages, tools: [READ_TOOL], thinking: { type: 'adaptive' }, stream };
    fixture.setResponse({ thinking: 'Look first.', text: 'Reading.', calls: [READ_CALL] });
    const response = await fixture.createMessage(model, fields);
    expect(response.content).toMatchObject([{ thinking: 'Look first.' }, { text: 'Reading.' }, READ_CALL]);

    const result = createToolResult(getToolUses(response)[0].id, 'A');
    messages.push(createAssistantMessage(...response.content), createUserMessage(result, 'Summarize it.'));
    await fixture.createMessage(model, fields);
    expect(fixture.requests.at(-1).json).toContain(expectedReasoning);
    expect(getRejections()).toEqual([]);
  });

  test('accepts every request option at the first attempt', async () => {
    const schema = { type: 'object', properties: { a: { type: 'string' } } };
    const options = [
      { temperature: 0.2, top_p: 0.5, top_k: 5, stop_sequences: ['A', 'B'], max_tokens: 1 },
      { thinking: { type: 'disabled' } },
      { thinking: { type: 'enabled', budget_tokens: 2000 } },
      ...['low', 'medium', 'high', 'xhigh', 'max'].map((effort) => ({ output_config: { effort } })),
      ...['auto', 'any', 'none'].map((type) => ({ tool_choice: { type } })),
      { tool_choice: { type: 'tool', name: 'Read' } },
      { output_config: { format: { type: 'json_schema', schema } } },
      { messages: [createUserMessage(PDF, 'Summarize it.'), createAssistantMessage('It says')] },
    ];
    for (const fields of options) await fixture.createMessage(model, { tools: [READ_TOOL], ...fields });
    expect(getRejections()).toEqual([]);
  });

  test('has a price and a context window', async () => {
    const { price, contextWindow } = await fixture.getJson(`/roundhouse/model?model=${model}`);
    expect(price.output).toBeGreaterThan(0);
    expect(contextWindow).toBeGreaterThan(100_000);
  });
});

test.each([
  ['openai:gpt-6-sol', ['none', 'low', 'medium', 'high', 'xhigh', 'max']],
  ['openai:gpt-6-astra', ['low', 'low', 'medium', 'high', 'xhigh', 'max']],
  ['openai:gpt-5.5', ['none', 'low', 'medium', 'high', 'xhigh', 'xhigh']],
  ['openai:o3', ['low', 'low', 'medium', 'high', 'high', 'high']],
  ['openai:gpt-4.1', Array(6).fill(undefined)],
  ['azure:team-deployment', [undefined, 'low', 'medium', 'high', 'high', 'high']],
  ['deepseek:', [undefined, 'low', 'high', 'high', 'max', 'max']],
  ['zai:', ['low', 'low', 'high', 'high', 'max', 'max']],
  ['mistral:', ['none', 'high', 'high', 'high', 'high', 'high']],
  ['mistral:codestral-latest', Array(6).fill(undefined)],
  ['groq:llama-3.3-70b-versatile', Array(6).fill(undefined)],
  ['xai:', ['low', 'low', 'medium', 'high', 'xhigh', 'xhigh']],
  ['openrouter', [undefined, 'low', 'medium', 'high', 'xhigh', 'max']],
  ['ollama', [undefined, 'low', 'medium', 'high', 'high', 'high']],
])('%s maps disabled thinking and the efforts from low to max to %j', async (model, expectedEfforts) => {
  await fixture.createMessage(model, { thinking: { type: 'disabled' } });
  for (const effort of ['low', 'medium', 'high', 'xhigh', 'max']) {
    await fixture.createMessage(model, { output_config: { effort } });
  }
  expect(fixture.requests.map(({ body }) => getEffort(body))).toEqual(expectedEfforts);
  expect(getRejections()).toEqual([]);
});

test('Gemini receives an explicit medium effort, and xhigh only where the model has it', async () => {
  await fixture.createMessage('gemini', { output_config: { effort: 'medium' } });
  await fixture.createMessage('gemini', { output_config: { effort: 'max' } });
  await fixture.createMessage('gemini:gemini-4-hydrogen', { output_config: { effort: 'max' } });
  const levels = fixture.requests.map(({ body }) => body.generationConfig.thinkingConfig.thinkingLevel);
  expect(levels).toEqual(['medium', 'high', 'xhigh']);
});

test('DeepSeek is sent a forced tool call with thinking disabled', async () => {
  await fixture.createMessage('deepseek:', { tools: [READ_TOOL], tool_choice: { type: 'any' } });
  expect(fixture.lastUpstreamBody).toMatchObject({ tool_choice: 'required', thinking: { type: 'disabled' } });
});

test('model lists omit embedding and speech models, and a vendor without a list gives its preset models', async () => {
  const listModels = async (id) =>
    (await fixture.getJson(`/roundhouse/models?provider=${id}`)).map(({ model }) => model);
  expect(await listModels('groq')).toEqual(['openai/gpt-oss-120b', 'openai/gpt-oss-20b', 'llama-3.3-70b-versatile']);
  expect(await listModels('zai')).toEqual(['glm-5.3', 'glm-5.3-flash']);
});

describe('tool schemas', () => {
  const getSentSchema = () =>
    (fixture.lastUpstreamBody.tools[0].function ?? fixture.lastUpstreamBody.tools[0]).parameters;

  test.each(['moonshot:', 'compatible:Kimi-K2-Instruct'])(
    '%s gets no `type` beside `anyOf` or `$ref`',
    async (model) => {
      const tool = createTool('Plan', {
        size: { type: 'integer', anyOf: [{ minimum: 10 }, { enum: [1, 2] }] },
        owner: { type: 'string', minLength: 1, $ref: '#/$defs/id' },
        point: { type: 'array', items: [{ type: 'number' }] },
      });
      tool.input_schema.$defs = { id: { type: 'string', format: 'uuid' } };
      await fixture.createMessage(model, { tools: [tool] });
      expect(getSentSchema().properties).toEqual({
        size: {
          anyOf: [
            { type: 'integer', minimum: 10 },
            { type: 'integer', enum: [1, 2] },
          ],
        },
        owner: { type: 'string', format: 'uuid', minLength: 1 },
        point: { type: 'array', prefixItems: [{ type: 'number' }], items: {} },
      });
    },
  );

  test.each(['moonshot:', 'openai'])('%s gets the branches of a root `anyOf` as one object', async (model) => {
    const createBranch = (action, name) => ({
      properties: { action: { const: action }, [name]: { type: 'string' } },
      required: ['action', name],
    });
    const input_schema = { type: 'object', anyOf: [createBranch('open', 'url'), createBranch('type', 'text')] };
    await fixture.createMessage(model, { tools: [{ name: 'Browse', input_schema }] });
    expect(getSentSchema()).toEqual({
      type: 'object',
      properties: {
        action: { anyOf: [{ const: 'open' }, { const: 'type' }] },
        url: { type: 'string' },
        text: { type: 'string' },
      },
      required: ['action'],
    });
  });
});

describe('Gemini behind a chat completions endpoint', () => {
  const model = 'compatible:gemini-3.8-flash';
  const extra_content = { google: { thought_signature: 'c2lnbmVk' } };
  const createCall = (id, fields) => ({ id, function: { name: 'Read', arguments: '{"file_path":"a"}' }, ...fields });
  const tool_calls = [createCall('call_1', { extra_content }), createCall('call_2')];
  const getSentExtras = () => fixture.lastUpstreamBody.messages[1].tool_calls.map((call) => call.extra_content);

  test.each([
    [true, createStreamResponse(formatChatChunk({ tool_calls }), formatFinishFrames('stop'))],
    [false, createJsonResponse(200, { choices: [{ message: { tool_calls }, finish_reason: 'tool_calls' }] })],
  ])('gets its thought signature back on the same call (stream: %s)', async (stream, upstreamResponse) => {
    fixture.setResponse(upstreamResponse);
    const response = await fixture.createMessage(model, { tools: [READ_TOOL], stream });
    const results = getToolUses(response).map(({ id }) => createToolResult(id, 'A'));
    const messages = [
      createUserMessage('Hi'),
      createAssistantMessage(...response.content),
      createUserMessage(...results),
    ];
    fixture.setResponse('Done.');
    await fixture.createMessage(model, { tools: [READ_TOOL], messages });
    expect(getSentExtras()).toEqual([extra_content, undefined]);
  });

  test("gets the placeholder signature on another model's call", async () => {
    const history = [createAssistantMessage(createToolUse('a')), createUserMessage(createToolResult('a', 'A'))];
    await fixture.createMessage(model, { messages: [createUserMessage('Hi'), ...history] });
    expect(getSentExtras()).toEqual([{ google: { thought_signature: 'skip_thought_signature_validator' } }]);
  });
});

test.each([
  ['openrouter', 'session_id'],
  ['openai', 'prompt_cache_key'],
])('%s gets one %s for all runs of a conversation, and another for the next', async (model, field) => {
  const sendTurn = async (run, ...messages) => {
    await (await fixture.sendRequest(model, { messages }, { headers: { 'x-roundhouse-run': run } })).text();
    return fixture.lastUpstreamBody[field];
  };
  const firstKey = await sendTurn('run-1', createUserMessage('A'));
  expect(firstKey).toMatch(/^\w{32}$/);
  expect(await sendTurn('run-2', createUserMessage('A'), createAssistantMessage('B'), createUserMessage('C'))).toBe(
    firstKey,
  );
  expect(await sendTurn('run-3', createUserMessage('D'))).not.toBe(firstKey);
});
