import Anthropic from '@anthropic-ai/sdk';
import { beforeAll, expect, test } from 'vitest';
import { startLlamaServer } from '../../support/llama-server.ts';
import { startProxyProcess } from '../../support/proxy.ts';

// The test model's chat template supports neither tools nor content parts, into which /v1/responses converts text.
const TEMPLATE = `{% if tools %}<|im_start|>system
Tools:{% for tool in tools %} {{ tool.function | tojson }}{% endfor %}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content or [] %}{{ part.text }}{% endfor %}{% endif %}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}`;

const city = { type: 'string', enum: ['Paris', 'Oslo'] };
const weatherTool = { name: 'weather', input_schema: { type: 'object', properties: { city }, required: ['city'] } };
const request = { model: 'claude-sonnet-5-6', max_tokens: 200, temperature: 0 };
const proxy = {};

beforeAll(async () => {
  const server = await startLlamaServer(TEMPLATE, ['--ctx-size', '1024']);
  const providers = {
    llama: { baseUrl: `${server.url}/v1`, defaultModel: 'small' },
    responses: { baseUrl: `${server.url}/v1`, protocol: 'openai-responses' },
  };
  Object.assign(proxy, await startProxyProcess({ settings: { provider: 'llama', providers } }));
  proxy.client = new Anthropic({ baseURL: proxy.url, apiKey: proxy.token, maxRetries: 0 });
  return () => Promise.all([proxy.stop(), server.stop()]);
});

test.each([
  ['llama:small', true],
  ['llama:small', false],
  ['responses:small', true],
  ['responses:small', false],
])(
  'a forced tool call through %s returns tool_use, and its result is used in the next turn (stream: %s)',
  async (model, stream) => {
    const createMessage = (fields) => {
      const body = { ...request, model, tools: [weatherTool], ...fields };
      return stream ? proxy.client.messages.stream(body).finalMessage() : proxy.client.messages.create(body);
    };
    const messages = [
      { role: 'user', content: 'What is the weather in Oslo?' },
      { role: 'assistant', content: [{ type: 'tool_use', id: 'toolu_1', name: 'weather', input: { city: 'Oslo' } }] },
      { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'toolu_1', content: 'Snow' }] },
      { role: 'assistant', content: 'Snow' },
      { role: 'user', content: 'What is the weather in Paris?' },
    ];
    const tool_choice = { type: 'tool', name: 'weather', disable_parallel_tool_use: true };
    const callResponse = await createMessage({ messages, tool_choice });
    const call = callResponse.content.at(-1);
    expect(call).toMatchObject({ type: 'tool_use', name: 'weather', input: { city: 'Paris' } });
    expect(callResponse.stop_reason).toBe('tool_use');

    const result = { type: 'tool_result', tool_use_id: call.id, content: 'Heavy rain' };
    messages.push({ role: 'assistant', content: callResponse.content }, { role: 'user', content: [result] });
    const finalResponse = await createMessage({ messages, max_tokens: 20 });
    expect(finalResponse.content[0].text).toMatch(/rain/i);
    expect(finalResponse.usage.cache_read_input_tokens).toBeGreaterThan(0);
  },
);

test('llama.cpp\'s context window is discovered, and a longer prompt returns "prompt is too long"', async () => {
  expect(await proxy.client.models.retrieve('llama:small')).toMatchObject({ max_input_tokens: 1024 });
  const messages = [{ role: 'user', content: 'word '.repeat(2000) }];
  for (const model of ['llama:small', 'responses:small']) {
    await expect(proxy.client.messages.create({ ...request, model, messages })).rejects.toThrow(
      /prompt is too long: \d+ tokens > 1024 maximum/,
    );
  }
});
