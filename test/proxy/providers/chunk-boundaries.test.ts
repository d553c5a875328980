import { setTimeout as delay } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { anthropic } from '../../fakes/anthropic.ts';
import { gemini } from '../../fakes/gemini.ts';
import { openrouter } from '../../fakes/openrouter.ts';
import { openai } from '../../fakes/vendors.ts';
import { READ_TOOL, useProxyFixture } from '../fixture.ts';
import { OPENAI_CLIENTS } from '../inbound/fixture.ts';
import { createDroppedResponse, writeStreamHeaders } from '../upstream-responses.ts';

const fixture = useProxyFixture();
const usage = { input: 100, output: 9, cached: 60 };
const createArbitraryText = (text) =>
  fc
    .array(fc.constantFrom('é', '日', '🙂', '\n', '\r', '"', '\\', 'data: ', '<tool', '}', 'a'), { maxLength: 12 })
    .map((parts) => text + parts.join(''));
const arbitraryResponse = fc.record({
  thinking: createArbitraryText('Hmm'),
  text: createArbitraryText('So'),
  calls: fc.array(
    createArbitraryText('').map((file_path) => ({ name: 'Read', input: { file_path } })),
    { maxLength: 2 },
  ),
});

const extractContent = ({ content }) => ({
  thinking: content.map((block) => block.thinking ?? '').join(''),
  text: content.map((block) => block.text ?? '').join(''),
  calls: content.flatMap(({ name, input }) => (name ? { name, input } : [])),
});

/** Splits `bytes` at `splitOffsets`. The delay makes the proxy receive each chunk in a separate read. */
const createChunkedResponse = (bytes, splitOffsets) => ({
  async raw(response) {
    writeStreamHeaders(response);
    for (const [index, endOffset] of [...splitOffsets, bytes.length].entries()) {
      response.write(bytes.subarray(splitOffsets[index - 1] ?? 0, endOffset));
      await delay(1);
    }
    response.end();
  },
});

/** For each inbound protocol, `send` resolves to `{content, usage}` as its official SDK parses them. */
const CLIENTS = {
  Messages: {
    async send(model) {
      const message = await fixture.createMessage(model, { tools: [READ_TOOL] });
      const { input_tokens, cache_read_input_tokens: cached, output_tokens: output } = message.usage;
      return { content: extractContent(message), usage: { input: input_tokens + cached, output, cached } };
    },
    isServerError: (error) => error.error?.error.type === 'api_error',
  },
};
for (const [name, { sendTurn }] of Object.entries(OPENAI_CLIENTS)) {
  CLIENTS[name] = {
    send: (model) => sendTurn(fixture, model),
    isServerError: (error) => error.type === 'server_error',
  };
}
const SERVICES = { anthropic, gemini, openrouter, openai };
const cases = Object.keys(SERVICES).flatMap((model) => Object.keys(CLIENTS).map((clientName) => [model, clientName]));

describe.each(cases)('a stream from %s to a %s client', (model, clientName) => {
  const service = SERVICES[model];
  const client = CLIENTS[clientName];
  const body = model === 'openai' ? { include: ['reasoning.encrypted_content'] } : { messages: [] };
  const encodeStream = (response) =>
    Buffer.from([...service.streamResponse({ ...response, usage }, { model, body })].join(''));

  // Splitting happens before the inbound protocol matters, and this case is slow.
  test.runIf(clientName === 'Messages')('sent one byte at a time yields the original content', async () => {
    const response = { thinking: '', text: 'é日🙂', calls: [{ name: 'Read', input: { file_path: 'é日🙂' } }] };
    const bytes = encodeStream(response);
    fixture.setResponse(createChunkedResponse(bytes, [...bytes.keys()]));
    expect((await client.send(model)).content).toEqual(response);
  });

  test('split at arbitrary offsets yields the original content and usage', async () => {
    const property = fc.asyncProperty(
      arbitraryResponse,
      fc.array(fc.nat(), { size: 'medium', maxLength: 30 }),
      async (response, randomOffsets) => {
        const bytes = encodeStream(response);
        const splitOffsets = randomOffsets.map((randomOffset) => randomOffset % bytes.length).sort((a, b) => a - b);
        fixture.setResponse(createChunkedResponse(bytes, splitOffsets));
        expect(await client.send(model)).toMatchObject({ content: response, usage });
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test('truncated at any byte yields either the full content or a server error', async () => {
    const property = fc.asyncProperty(
      arbitraryResponse,
      fc.nat(),
      fc.boolean(),
      async (response, randomOffset, isDropped) => {
        const bytes = encodeStream(response);
        const prefix = bytes.subarray(0, bytes.length - 1 - (randomOffset % bytes.length));
        fixture.setResponse(isDropped ? createDroppedResponse(prefix) : createChunkedResponse(prefix, []));
        const outcome = await client.send(model).catch((error) => ({ error }));
        if (outcome.error) expect(client.isServerError(outcome.error), outcome.error.message).toBe(true);
        else expect(outcome.content).toEqual(response);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });
});
