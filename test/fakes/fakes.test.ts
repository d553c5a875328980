import Anthropic from '@anthropic-ai/sdk';
import { GoogleGenAI } from '@google/genai';
import OpenAI from 'openai';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startFakeProvider } from './provider.ts';

const RESPONSE = {
  thinking: 'Where is it?',
  text: 'Reading.',
  calls: [{ name: 'Read', input: { file_path: 'é.txt' } }],
};

async function startFake(name) {
  const fake = await startFakeProvider(name, () => RESPONSE);
  onTestFinished(fake.close);
  return fake;
}

describe('the Anthropic fake', () => {
  const request = { model: 'claude-sonnet-5-6', max_tokens: 100, messages: [{ role: 'user', content: 'Hi' }] };

  test('serves the official SDK, and rejects a changed system prompt or a missing tool result', async () => {
    const fake = await startFake('anthropic');
    const { messages } = new Anthropic({ apiKey: fake.key, baseURL: fake.url });
    const { content } = await messages.stream(request).finalMessage();
    expect(content.at(-1)).toMatchObject(RESPONSE.calls[0]);
    const result = { role: 'user', content: [{ type: 'tool_result', tool_use_id: content.at(-1).id, content: 'x' }] };
    const nextRequest = { ...request, messages: [...request.messages, { role: 'assistant', content }, result] };
    await messages.create(nextRequest);
    await expect(messages.create({ ...nextRequest, system: 'Other' })).rejects.toThrow(
      'bound to a different conversation',
    );
    await expect(
      messages.create({ ...nextRequest, messages: nextRequest.messages.with(2, request.messages[0]) }),
    ).rejects.toThrow('without `tool_result`');
  });
});

describe('the Gemini fake', () => {
  const model = 'gemini-3.8-flash';

  test('serves the official SDK, and rejects a function call without its thought signature', async () => {
    const fake = await startFake('gemini');
    const { models } = new GoogleGenAI({ apiKey: fake.key, httpOptions: { baseUrl: fake.url } });
    const chunks = await Array.fromAsync(await models.generateContentStream({ model, contents: 'Hi' }));
    const [call] = chunks.at(-1).candidates[0].content.parts;
    expect(call.functionCall).toEqual({ name: 'Read', args: RESPONSE.calls[0].input });
    const createHistory = (part) => [
      { role: 'user', parts: [{ text: 'Hi' }] },
      { role: 'model', parts: [part] },
      { role: 'user', parts: [{ functionResponse: { name: 'Read', response: { output: 'x' } } }] },
    ];
    await models.generateContent({ model, contents: createHistory(call) });
    const unsigned = createHistory({ functionCall: call.functionCall });
    await expect(models.generateContent({ model, contents: unsigned })).rejects.toThrow('thought_signature');
  });
});

describe('the OpenRouter fake', () => {
  const request = { model: 'qwen/qwen3-coder', messages: [{ role: 'user', content: 'Hi' }] };

  test('serves the official SDK, and rejects a tool call without a tool message', async () => {
    const fake = await startFake('openrouter');
    const { completions } = new OpenAI({ apiKey: fake.key, baseURL: `${fake.url}/api/v1` }).chat;
    const message = await completions.stream(request).finalMessage();
    expect(JSON.parse(message.tool_calls[0].function.arguments)).toEqual(RESPONSE.calls[0].input);
    const withoutResult = { ...request, messages: [...request.messages, message, ...request.messages] };
    await expect(completions.create(withoutResult)).rejects.toThrow('must be followed by tool messages');
  });
});
