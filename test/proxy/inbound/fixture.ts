// Drives the proxy's OpenAI routes with the official SDK.
import OpenAI from 'openai';
import { expect } from 'vitest';
import { MODELS } from '../fixture.ts';

/** One provider for each upstream protocol. */
export const UPSTREAM_PROVIDERS = ['anthropic', 'gemini', 'openrouter', 'openai'];

const READ_FUNCTION = {
  name: 'Read',
  description: 'Reads a file.',
  parameters: { type: 'object', properties: { file_path: { type: 'string' } } },
};
export const CHAT_READ_TOOL = { type: 'function', function: READ_FUNCTION };
export const RESPONSES_READ_TOOL = { type: 'function', ...READ_FUNCTION };
export const QUESTION = { role: 'user', content: 'Hi' };

export const createOpenAiClient = ({ proxy }, apiKey = proxy.token) =>
  new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey, maxRetries: 0 });

/** Returns the completion as parsed by the SDK. Streams unless `fields.stream` is false. */
export async function createChatCompletion(fixture, model, fields) {
  const { completions } = createOpenAiClient(fixture).chat;
  const request = { model: MODELS[model] ?? model, messages: [QUESTION], ...fields };
  if (request.stream === false) return completions.create(request);
  const stream = completions.stream({ stream_options: { include_usage: true }, ...request });
  // The SDK keeps only the last delta of a field that it does not know.
  let reasoning = '';
  stream.on('chunk', ({ choices }) => {
    reasoning += choices[0]?.delta.reasoning_content ?? '';
  });
  const completion = await stream.finalChatCompletion();
  completion.choices[0].message.reasoning_content = reasoning || undefined;
  return completion;
}

/** Returns the response as parsed by the SDK. Streams unless `fields.stream` is false. */
export async function createResponse(fixture, model, fields) {
  const { responses } = createOpenAiClient(fixture);
  const request = { model: MODELS[model] ?? model, input: [QUESTION], ...fields };
  if (request.stream === false) return responses.create(request);
  const events = [];
  await responses
    .stream(request)
    .on('event', (event) => events.push(structuredClone(event)))
    .finalResponse();
  expectWellFormed(events);
  return events.at(-1).response;
}

/** Expects consecutive sequence numbers, items that do not overlap, and deltas that add up to the final output. */
function expectWellFormed(events) {
  expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
  expect(events.map(({ type }) => type.replace('response.', '')).join(' ')).toMatch(
    /^created in_progress( output_item\.added( (?!output_item)\w+\.\w+)* output_item\.done)* (completed|incomplete)$/,
  );
  const { output } = events.at(-1).response;
  expect(events.filter(({ type }) => type.endsWith('output_item.done')).map(({ item }) => item)).toEqual(output);
  for (const [index, item] of output.entries()) {
    if (item.type === 'tool_search_call') continue;
    const deltas = events.filter((event) => event.item_id === item.id && event.output_index === index && event.delta);
    const text = item.arguments ?? item.input ?? (item.content ?? item.summary)[0]?.text ?? '';
    expect(deltas.map(({ delta }) => delta).join('')).toBe(text);
  }
}

/**
 * Both protocols behind one interface. `sendTurn` declares the Read tool, and returns `{content, usage, isTruncated,
 * history}`: `content` and `usage` as a fake provider's script gives them, and the history with each call answered.
 */
export const OPENAI_CLIENTS = {
  'chat completions': {
    async sendTurn(fixture, model, { history = [QUESTION], effort, ...fields } = {}) {
      const request = { messages: history, tools: [CHAT_READ_TOOL], reasoning_effort: effort, ...fields };
      const { choices, usage } = await createChatCompletion(fixture, model, request);
      const { content, reasoning_content, tool_calls: calls = [] } = choices[0].message;
      const isTruncated = choices[0].finish_reason === 'length';
      // Only the standard fields are sent back.
      const tool_calls = calls.map(({ id, type, function: call }) => ({
        id,
        type,
        function: { name: call.name, arguments: call.arguments },
      }));
      return {
        isTruncated,
        content: {
          thinking: reasoning_content ?? '',
          text: content ?? '',
          calls: isTruncated ? [] : calls.map((call) => toScriptedCall(call.function)),
        },
        usage: {
          input: usage.prompt_tokens,
          output: usage.completion_tokens,
          cached: usage.prompt_tokens_details.cached_tokens,
        },
        history: [
          ...history,
          { role: 'assistant', content, tool_calls },
          ...calls.map(({ id }, index) => ({ role: 'tool', tool_call_id: id, content: `Result ${index}` })),
        ],
      };
    },
  },
  Responses: {
    async sendTurn(fixture, model, { history = [QUESTION], effort, ...fields } = {}) {
      const request = { input: history, tools: [RESPONSES_READ_TOOL], reasoning: { effort }, ...fields };
      const { output, usage, incomplete_details } = await createResponse(fixture, model, request);
      const calls = output.filter(({ type, status }) => type === 'function_call' && status === 'completed');
      const joinParts = (field) => output.flatMap((item) => item[field]?.map(({ text }) => text) ?? []).join('');
      return {
        isTruncated: incomplete_details?.reason === 'max_output_tokens',
        content: { thinking: joinParts('summary'), text: joinParts('content'), calls: calls.map(toScriptedCall) },
        usage: {
          input: usage.input_tokens,
          output: usage.output_tokens,
          cached: usage.input_tokens_details.cached_tokens,
        },
        history: [
          ...history,
          ...output,
          ...calls.map(({ call_id }, index) => ({ type: 'function_call_output', call_id, output: `Result ${index}` })),
        ],
      };
    },
  },
};

const toScriptedCall = (call) => ({ name: call.name, input: JSON.parse(call.arguments) });
