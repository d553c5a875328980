import { describe, expect, test } from 'vitest';
import { HOSTED_PROVIDERS } from '../fakes/provider.ts';
import { createToolResult, createUserMessage, getToolUses, MODELS, READ_TOOL, useProxyFixture } from './fixture.ts';

const fixture = useProxyFixture();
const calls = [
  { name: 'Read', input: { file_path: 'é日🙂.txt' } },
  { name: 'Read', input: { file_path: 'C:\\"b"\n.txt' } },
];

/** Sends `messages` to `model`, then appends its response and a result for each of its tool calls. */
async function runTurn(model, messages, fields) {
  const response = await fixture.createMessage(model, {
    messages,
    tools: [READ_TOOL],
    thinking: { type: 'adaptive' },
    ...fields,
  });
  messages.push({ role: 'assistant', content: response.content });
  messages.push(
    createUserMessage(
      ...getToolUses(response).map(({ id, input }) => createToolResult(id, `Text of ${input.file_path}`)),
    ),
  );
  return response;
}

describe.each(Object.keys(MODELS))('a conversation with %s', (model) => {
  test.each([true, false])(
    'parallel tool calls reach the client, and their results reach the provider (stream: %s)',
    async (stream) => {
      const messages = [createUserMessage('Read both.')];
      fixture.setResponse({
        thinking: 'Both at once.',
        text: 'Reading.',
        calls,
        usage: { input: 1000, cached: 800, output: 7 },
      });
      const response = await runTurn(model, messages, { stream });
      expect(response.content[0]).toMatchObject({ type: 'thinking', thinking: 'Both at once.' });
      expect(response.content[1]).toMatchObject({ type: 'text', text: 'Reading.' });
      expect(getToolUses(response)).toMatchObject(calls);
      expect(response.stop_reason).toBe('tool_use');
      expect(response.usage).toMatchObject({ input_tokens: 200, cache_read_input_tokens: 800, output_tokens: 7 });

      fixture.setResponse(({ toolResults }) => toolResults.map(({ text }) => text).join('|'));
      const finalResponse = await runTurn(model, messages, { stream });
      expect(finalResponse.content).toMatchObject([
        { text: calls.map(({ input }) => `Text of ${input.file_path}`).join('|') },
      ]);
      expect(finalResponse.stop_reason).toBe('end_turn');
    },
  );
});

describe('switching providers within a conversation', () => {
  const models = [...HOSTED_PROVIDERS, 'compatible', 'gemini:gemini-2.5-flash'];
  const pairs = models.flatMap((firstModel) =>
    models.filter((secondModel) => secondModel !== firstModel).map((secondModel) => [firstModel, secondModel]),
  );

  test.each(pairs)(
    'alternating between %s and %s sends every earlier tool call and result',
    async (firstModel, secondModel) => {
      const messages = [createUserMessage('Read both.')];
      fixture.setResponse({ thinking: 'Both at once.', text: 'Reading.', calls });
      for (const [turnIndex, model] of [
        firstModel,
        secondModel,
        firstModel,
        secondModel,
        secondModel,
        firstModel,
      ].entries()) {
        await runTurn(model, messages, { stream: turnIndex % 3 > 0 });
        expect(fixture.requests.at(-1).toolResults).toHaveLength(turnIndex * 2);
      }
    },
  );
});
