import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { HOSTED_PROVIDERS } from '../fakes/provider.ts';
import { createUserMessage, getToolUses, READ_TOOL, useProxyFixture } from './fixture.ts';
import { FIRST_TEXT_FRAMES, writeStreamHeaders } from './upstream-responses.ts';

const fixture = useProxyFixture();

describe.each(HOSTED_PROVIDERS)('streaming from %s', (model) => {
  test.each([
    ['before the first token', true, ''],
    ['after the first token', true, 'So'],
    ['from a non-streaming request', false, ''],
  ])('a client disconnect %s aborts the upstream request', async (_, stream, firstText) => {
    fixture.setResponse({
      raw: (response) => firstText && writeStreamHeaders(response).write(FIRST_TEXT_FRAMES[model](firstText)),
    });
    const controller = new AbortController();
    const response = fixture.sendRequest(model, { stream }, { signal: controller.signal }).catch(() => {});
    await expect.poll(() => fixture.requests).toHaveLength(1);
    if (firstText) await (await response).body.getReader().read();
    controller.abort();
    await expect.poll(() => fixture.requests[0].signal).toHaveProperty('aborted', true);
  });

  test('a client that stops reading applies backpressure to the upstream response', async () => {
    const MAX_BYTES = 200e6;
    const firstFrames = FIRST_TEXT_FRAMES[model]('x'.repeat(60_000));
    const deltaFrame = firstFrames.slice(Math.max(0, firstFrames.lastIndexOf('event:')));
    const stalled = Promise.withResolvers();
    let writtenBytes = 0;
    fixture.setResponse({
      async raw(response) {
        writeStreamHeaders(response).write(firstFrames);
        for (; writtenBytes < MAX_BYTES && !response.destroyed; writtenBytes += deltaFrame.length) {
          const stallTimer = setTimeout(stalled.resolve, 500);
          if (!response.write(deltaFrame)) await once(response, 'drain');
          clearTimeout(stallTimer);
        }
        stalled.resolve();
      },
    });
    const reader = (await fixture.sendRequest(model, { stream: true })).body.getReader();
    await stalled.promise;
    const bytesAtStall = writtenBytes;
    expect(bytesAtStall).toBeLessThan(MAX_BYTES / 4);
    while (writtenBytes === bytesAtStall) await reader.read();
    await reader.cancel();
  });
});

test('200 concurrent streams each receive their own response', async () => {
  const STREAM_COUNT = 200;
  const allReceived = Promise.withResolvers();
  const createResponse = (name) => ({
    text: `${name} é日🙂 `.repeat(20),
    calls: [{ name: 'Read', input: { file_path: name } }],
  });
  fixture.setResponse(async ({ lastText }) => {
    if (fixture.requests.length === STREAM_COUNT) allReceived.resolve();
    await allReceived.promise;
    return createResponse(lastText);
  });
  await Promise.all(
    Array.from({ length: STREAM_COUNT }, async (_, index) => {
      const message = await fixture.createMessage(HOSTED_PROVIDERS[index % 3], {
        tools: [READ_TOOL],
        messages: [createUserMessage(`#${index}`)],
      });
      expect({ text: message.content[0].text, calls: getToolUses(message) }).toMatchObject(createResponse(`#${index}`));
    }),
  );
});

test('a delayed upstream response produces ping events, which the official SDK accepts', async () => {
  const upstreamResponse = Promise.withResolvers();
  fixture.setResponse(() => upstreamResponse.promise);
  const pendingMessage = fixture.createMessage('gemini');
  await expect.poll(() => fixture.requests).toHaveLength(1);
  const { value } = await (await fixture.sendRequest('openrouter', { stream: true })).body.getReader().read();
  expect(Buffer.from(value).toString()).toBe('event: ping\ndata: {"type":"ping"}\n\n');
  upstreamResponse.resolve('At last.');
  expect((await pendingMessage).content).toMatchObject([{ text: 'At last.' }]);
});
