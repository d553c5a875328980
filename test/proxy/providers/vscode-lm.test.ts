// The adapter for the editor's models, behind a real proxy. picker.editor.test.ts covers the editor's side.
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { startProxy } from '../../../src/proxy/server.ts';
import { RoundhouseError } from '../../../src/util/errors.ts';

const MODEL = 'vendor/coder';
const createTool = (name) => ({ name, input_schema: { type: 'object' } });

async function startEditorProxy(generate, settings = {}) {
  const requests = [];
  const editorModels = {
    listModels: async () => [{ provider: 'vscode', model: MODEL, images: true }],
    async generate(request, options) {
      requests.push(request);
      await generate(options);
    },
  };
  const selection = { provider: 'vscode', model: MODEL, isModelNamed: true };
  const proxy = await startProxy(
    { settings: loadSettings({ maxRetries: 0, ...settings }), keys: {}, selection },
    { editorModels },
  );
  onTestFinished(proxy.close);
  async function sendRequest(fields) {
    const body = JSON.stringify({
      model: 'default',
      max_tokens: 100,
      messages: [{ role: 'user', content: 'Hi' }],
      ...fields,
    });
    const response = await fetch(`${proxy.url}/v1/messages`, {
      method: 'POST',
      headers: { 'x-api-key': proxy.token },
      body,
    });
    return { status: response.status, ...(await response.json()) };
  }
  return { requests, sendRequest };
}

test('the system prompt leads, and tool results precede their images and text in a message of their own', async () => {
  const { requests, sendRequest } = await startEditorProxy(({ onEvent }) => onEvent({ type: 'text', text: 'Seen.' }));
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } };
  const result = {
    type: 'tool_result',
    tool_use_id: 'a',
    is_error: true,
    content: [{ type: 'text', text: 'Blurred' }, image],
  };
  await sendRequest({
    system: 'Be brief.',
    tools: [createTool('Read')],
    messages: [
      { role: 'user', content: 'Look' },
      { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'Read', input: {} }] },
      { role: 'user', content: [result, { type: 'text', text: 'Go on' }] },
    ],
  });
  expect(requests[0].messages).toEqual([
    { role: 'user', parts: [{ type: 'text', text: 'Be brief.' }] },
    { role: 'user', parts: [{ type: 'text', text: 'Look' }] },
    { role: 'assistant', parts: [{ type: 'toolCall', id: 'a', name: 'Read', input: {} }] },
    { role: 'user', parts: [{ type: 'toolResult', id: 'a', text: 'Error: Blurred' }] },
    {
      role: 'user',
      parts: [
        { type: 'image', mediaType: 'image/png', base64Data: 'AAAA' },
        { type: 'text', text: 'Go on' },
      ],
    },
  ]);
});

test('a forced tool is the only one declared, and its invalid name is restored in the call', async () => {
  const { requests, sendRequest } = await startEditorProxy(({ onEvent }) =>
    onEvent({ type: 'toolCall', id: 'b', name: requests[0].tools[0].name, input: { page: 1 } }),
  );
  const name = 'docs.search';
  const response = await sendRequest({
    tools: [createTool('Read'), createTool(name)],
    tool_choice: { type: 'tool', name },
  });
  expect(requests[0]).toMatchObject({
    tools: [{ name: expect.stringMatching(/^docs_search/) }],
    requiresToolCall: true,
  });
  expect(response).toMatchObject({ stop_reason: 'tool_use', content: [{ name, input: { page: 1 } }] });
});

test('output beyond max_tokens cancels the request and ends with max_tokens', async () => {
  const cancellation = Promise.withResolvers();
  const { sendRequest } = await startEditorProxy(({ onEvent, signal }) => {
    onEvent({ type: 'text', text: 'word '.repeat(100) });
    return once(signal, 'abort').then(cancellation.resolve);
  });
  expect(await sendRequest()).toMatchObject({ stop_reason: 'max_tokens', usage: { output_tokens: 125 } });
  await cancellation.promise;
});

test('a silent model fails with HTTP 504 after requestTimeoutSeconds', async () => {
  const waitForAbort = ({ signal }) => once(signal, 'abort').then(() => signal.throwIfAborted());
  const { sendRequest } = await startEditorProxy(waitForAbort, { requestTimeoutSeconds: 0.05 });
  expect(JSON.stringify(await sendRequest())).toContain('timeout_error');
});

test.each([
  ['NoPermissions', 'Denied.', 403, 'Denied.'],
  ['ChatQuotaExceeded', 'No quota.', 402, 'No quota.'],
  ['Error', 'Message exceeds token limit.', 400, 'prompt is too long'],
  ['Error', 'Model failure.', 400, 'Model failure.'],
])('the error %s "%s" becomes HTTP %d', async (code, message, status, expectedText) => {
  const { sendRequest } = await startEditorProxy(() => Promise.reject(new RoundhouseError(code, message)));
  expect(await sendRequest()).toMatchObject({ status, error: { message: expect.stringContaining(expectedText) } });
});
