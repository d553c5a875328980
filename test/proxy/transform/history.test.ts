import { describe, expect, test } from 'vitest';
import { HOSTED_PROVIDERS } from '../../fakes/provider.ts';
import {
  createAssistantMessage,
  createTextBlock,
  createToolResult,
  createToolUse,
  createUserMessage,
  getToolUses,
  READ_TOOL,
  TRANSLATED_PROVIDERS,
  useProxyFixture,
} from '../fixture.ts';
import {
  createStreamResponse,
  formatChatChunk,
  formatFinishFrames,
  formatToolCallChunk,
} from '../upstream-responses.ts';

const fixture = useProxyFixture();
const PNG = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'iVBORw0KGgo=' } };
const PDF = { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: 'JVBERi0=' } };
const createHistoryWithResults = (response) => [
  createUserMessage('Go'),
  createAssistantMessage(...response.content),
  createUserMessage(...getToolUses(response).map(({ id }) => createToolResult(id, 'ok'))),
];

describe.each([...HOSTED_PROVIDERS, 'compatible'])('history repair for %s', (model) => {
  const getUpstreamRequest = async (...messages) => {
    await fixture.createMessage(model, { tools: [READ_TOOL], messages });
    return fixture.requests.at(-1);
  };

  test('missing, empty and reordered results become one non-empty result per call, in call order', async () => {
    const calls = createAssistantMessage(createToolUse('a'), createToolUse('b'), createToolUse('c'));
    const { toolResults, body } = await getUpstreamRequest(
      createUserMessage('Go'),
      calls,
      createUserMessage(createToolResult('c', 'third'), createToolResult('a', [createTextBlock('')])),
    );
    expect(toolResults).toHaveLength(3);
    expect(toolResults[1]).toMatchObject({ isError: true, text: expect.stringContaining('interrupted') });
    expect(toolResults[2].text).toBe('third');
    expect(JSON.stringify(body)).not.toMatch(/"(text|content|output)":""/);
  });

  test('user text before a tool result is moved after it', async () => {
    const { body } = await getUpstreamRequest(
      createUserMessage('Go'),
      createAssistantMessage(createToolUse('a')),
      createUserMessage('Mind this.', createToolResult('a', 'The file')),
    );
    expect(JSON.stringify(body)).toMatch(/The file.*Mind this/);
  });

  test('a tool result without a matching call is converted to text', async () => {
    const { toolResults, lastText } = await getUpstreamRequest(
      createUserMessage(createToolResult('lost', 'The file'), 'Go on'),
    );
    expect(toolResults).toEqual([]);
    expect(lastText).toContain('The file');
  });

  test('empty and whitespace-only text is removed', async () => {
    const messages = [
      createUserMessage('', 'Go'),
      { role: 'assistant', content: '' },
      createUserMessage(' '),
      createAssistantMessage('', createToolUse('a')),
      createUserMessage(createToolResult('a', 'x'), '\n'),
      { role: 'system', content: '' },
    ];
    await fixture.createMessage(model, { system: [createTextBlock(''), createTextBlock('Be brief.')], messages });
    expect(JSON.stringify(fixture.lastUpstreamBody)).not.toMatch(/"(text|content)":"(\s|\\n)*"/);
  });

  test('long, malformed, duplicate and empty call ids are accepted, and keep their results', async () => {
    const ids = [`toolu_${'x'.repeat(40)}`, 'functions.Read:0', 'functions.Read:0', ''];
    const { toolResults } = await getUpstreamRequest(
      createUserMessage('Go'),
      ...ids.flatMap((id, index) => [
        createAssistantMessage(createToolUse(id)),
        createUserMessage(createToolResult(id, `#${index}`)),
      ]),
    );
    expect(toolResults.map((entry) => entry.text)).toEqual(['#0', '#1', '#2', '#3']);
  });

  test('a mid-conversation system message is sent without changing the system prompt', async () => {
    const messages = [
      createUserMessage('Go'),
      createAssistantMessage(createToolUse('a')),
      createUserMessage(createToolResult('a', 'x')),
      { role: 'system', content: 'Hurry.' },
    ];
    await fixture.createMessage(model, { system: 'Be brief.', messages });
    expect(fixture.requests[0].system).toBe('Be brief.');
    expect(JSON.stringify(fixture.lastUpstreamBody)).toContain('Hurry.');
  });

  test('a lone surrogate becomes U+FFFD, while pairs and escaped text are unchanged', async () => {
    expect((await getUpstreamRequest(createUserMessage('cut \ud83d, whole 🙂, quoted \\ud83d'))).lastText).toBe(
      'cut \ufffd, whole 🙂, quoted \\ud83d',
    );
  });

  test('an integer beyond double precision in a tool input keeps its digits', async () => {
    const messages = [
      createUserMessage('Go'),
      createAssistantMessage(createToolUse('a', 'Read', { id: JSON.rawJSON('12345678901234567891') })),
      createUserMessage(createToolResult('a', 'x')),
    ];
    expect((await getUpstreamRequest(...messages)).json).toContain('12345678901234567891');
  });
});

describe.each(TRANSLATED_PROVIDERS)('history translation for %s', (model) => {
  test('the billing header line is removed from the system prompt, so consecutive requests are identical', async () => {
    const formatBillingLine = (hash) => `x-anthropic-billing-header: cc_version=2.1; cch=${hash};`;
    await fixture.createMessage(model, {
      system: [createTextBlock(formatBillingLine(1)), createTextBlock('Be brief.')],
    });
    await fixture.createMessage(model, { system: `${formatBillingLine(2)}\nBe brief.` });
    expect(fixture.requests[0].system).toBe('Be brief.');
    expect(fixture.requests[1].json).toBe(fixture.requests[0].json);
  });

  test('a system message with clear_at is dropped after the next user message', async () => {
    const createTemporarySystemMessage = (content) => ({ role: 'system', content, clear_at: 'next_user_message' });
    await fixture.createMessage(model, {
      messages: [
        createUserMessage('1'),
        createTemporarySystemMessage('Old'),
        createAssistantMessage('2'),
        createUserMessage('3'),
        createTemporarySystemMessage('New'),
      ],
    });
    expect(fixture.requests[0].json).toMatch(/^(?!.*Old).*New/);
  });

  test('an assistant message with only thinking still separates two user messages', async () => {
    fixture.setResponse({ thinking: 'Hmm.', stop: 'max_tokens' });
    const { content } = await fixture.createMessage(model);
    await fixture.createMessage(model, {
      messages: [createUserMessage('Go'), createAssistantMessage(...content), createUserMessage('Go on')],
    });
    expect(fixture.requests[1].step).toBe(1);
  });

  test('text documents and search results are converted to text', async () => {
    const document = {
      type: 'document',
      title: 'Notes',
      source: { type: 'text', media_type: 'text/plain', data: 'One' },
    };
    const searchResult = { type: 'search_result', title: 'Hit', source: 'wiki', content: [createTextBlock('Two')] };
    await fixture.createMessage(model, { messages: [createUserMessage(document, searchResult)] });
    expect(fixture.requests[0].lastText).toMatch(/Notes\s+One\s+Hit \(wiki\)\s+Two/);
  });
});

test('a Mistral model receives nine-character call ids, and an assistant message between a result and user text', async () => {
  const messages = [
    createUserMessage('Go'),
    createAssistantMessage(createToolUse('toolu_1')),
    createUserMessage(createToolResult('toolu_1', 'x'), 'Hurry.'),
  ];
  await fixture.createMessage('compatible:devstral-small', { messages });
  expect(fixture.lastUpstreamBody.messages.slice(2)).toMatchObject([
    { tool_call_id: expect.stringMatching(/^[A-Za-z0-9]{9}$/) },
    { role: 'assistant' },
    { role: 'user', content: 'Hurry.' },
  ]);
});

describe('images and documents', () => {
  const messages = [
    createUserMessage(PDF),
    createAssistantMessage(createToolUse('a')),
    createUserMessage(createToolResult('a', [createTextBlock('A chart'), PNG])),
  ];
  const inlineData = { mimeType: 'image/png', data: PNG.source.data };

  test('an image in a tool result is sent inside functionResponse to Gemini 3, and after it to Gemini 2.5', async () => {
    await fixture.createMessage('gemini', { messages });
    expect(fixture.lastUpstreamBody.contents[0].parts).toEqual([
      { inlineData: { mimeType: 'application/pdf', data: 'JVBERi0=' } },
    ]);
    expect(fixture.lastUpstreamBody.contents[2].parts).toMatchObject([
      { functionResponse: { response: { output: 'A chart' }, parts: [{ inlineData }] } },
    ]);
    await fixture.createMessage('gemini:gemini-2.5-flash', { messages });
    expect(fixture.lastUpstreamBody.contents[2].parts[1]).toEqual({ inlineData });
  });

  test('an image in a tool result is sent in a following message in chat completions', async () => {
    await fixture.createMessage('openrouter', { messages });
    const [first, , toolMessage, nextMessage] = fixture.lastUpstreamBody.messages;
    expect(first.content[0].file.file_data).toBe('data:application/pdf;base64,JVBERi0=');
    expect(toolMessage.content).toBe('A chart');
    expect(nextMessage.content.at(-1).image_url.url).toBe(`data:image/png;base64,${PNG.source.data}`);
  });

  test('an image for a text-only model is replaced with a notice', async () => {
    await fixture.createMessage('openrouter:qwen/qwen3-coder', { messages });
    expect(fixture.requests[0].toolResults[0].text).toContain('Omitted an image');
    expect(fixture.requests[0].json).not.toContain(PNG.source.data);
  });

  test('after a server rejects image input, the retry and later requests contain a notice instead', async () => {
    const rejection = { error: { status: 500, message: 'image input is not supported - hint: provide the mmproj' } };
    fixture.setResponse(({ json }) => (json.includes('image_url') ? rejection : 'Fine.'));
    await fixture.createMessage('compatible:text-only', { messages: [createUserMessage(PNG)] });
    await fixture.createMessage('compatible:text-only', { messages: [createUserMessage(PNG)] });
    expect(fixture.requests).toHaveLength(3);
    const [rejected, retried, later] = fixture.requests;
    expect(rejected.json).not.toContain('Omitted an image');
    expect(retried.json).toContain('Omitted an image');
    expect(later.json).toContain('Omitted an image');
  });

  test('after a server rejects a document, it is replaced with a notice and the image is kept', async () => {
    const rejection = { error: { status: 400, message: 'unsupported content[].type' } };
    fixture.setResponse(({ json }) => (json.includes('file_data') ? rejection : 'Fine.'));
    await fixture.createMessage('compatible:images-only', { messages: [createUserMessage(PNG, PDF)] });
    expect(fixture.requests.at(-1).json).toMatch(/image_url.*Omitted a document/);
  });

  test('an error about one invalid image is returned without a retry', async () => {
    fixture.setResponse({ error: { status: 400, message: 'Invalid image_url: unsupported MIME type' } });
    expect(
      (await fixture.getError('compatible:strict-mime', { messages: [createUserMessage(PNG)] })).message,
    ).toContain('MIME');
    expect(fixture.requests).toHaveLength(1);
  });
});

describe('reasoning state', () => {
  const twoCalls = { calls: ['a', 'b'].map((file_path) => ({ name: 'Read', input: { file_path } })) };
  const getUpstreamSignatures = () =>
    fixture.lastUpstreamBody.contents[1].parts.map((part) => part.functionCall && part.thoughtSignature);

  test.each([true, false])(
    "Gemini's thoughtSignature is sent back on the first call only (stream: %s)",
    async (stream) => {
      fixture.setResponse(twoCalls);
      await fixture.createMessage('gemini', {
        messages: createHistoryWithResults(await fixture.createMessage('gemini', { stream })),
      });
      expect(getUpstreamSignatures()).toEqual([expect.stringMatching(/^[\w+/]{43}=$/), undefined]);
    },
  );

  test.each(['anthropic', 'openrouter', 'gemini:gemini-4-hydrogen'])(
    'calls made by %s are sent to Gemini with the placeholder signature',
    async (model) => {
      fixture.setResponse({ ...twoCalls, thinking: 'Hmm.' });
      await fixture.createMessage('gemini', { messages: createHistoryWithResults(await fixture.createMessage(model)) });
      expect(getUpstreamSignatures()).toEqual(['skip_thought_signature_validator', undefined]);
    },
  );

  test('streamed reasoning_content is sent back with its assistant message', async () => {
    fixture.setResponse(
      createStreamResponse(
        formatChatChunk({ reasoning_content: 'Let me ' }),
        formatChatChunk({ reasoning_content: 'look.' }),
        formatToolCallChunk(0, 'c', 'Read', '{}'),
        formatFinishFrames('tool_calls'),
      ),
    );
    await fixture.createMessage('compatible', {
      messages: createHistoryWithResults(await fixture.createMessage('compatible')),
    });
    expect(fixture.lastUpstreamBody.messages[1].reasoning_content).toBe('Let me look.');
  });

  test('reasoning_details are sent back merged and in order, including those after the call', async () => {
    const formatDetailChunk = (fields) => formatChatChunk({ reasoning_details: [fields] });
    const encryptedDetail = {
      type: 'reasoning.encrypted',
      data: 'c2VjcmV0',
      id: 'c',
      format: 'google-gemini-v1',
      index: 1,
    };
    const textDetail = { type: 'reasoning.text', index: 0 };
    const reasoningChunks = [{ text: 'Let me ' }, { text: 'look.' }, { signature: 'sig' }].map((part) =>
      formatDetailChunk({ ...textDetail, ...part }),
    );
    fixture.setResponse(
      createStreamResponse(
        ...reasoningChunks,
        formatToolCallChunk(0, 'c', 'Read', '{}'),
        formatDetailChunk(encryptedDetail),
        formatFinishFrames('tool_calls'),
      ),
    );
    await fixture.createMessage('openrouter', {
      messages: createHistoryWithResults(await fixture.createMessage('openrouter')),
    });
    expect(fixture.lastUpstreamBody.messages[1].reasoning_details).toEqual([
      { ...textDetail, text: 'Let me look.', signature: 'sig' },
      encryptedDetail,
    ]);
  });

  test('the call id functions.Read:0 is sanitized for the client and restored for the provider', async () => {
    fixture.setResponse(
      createStreamResponse(formatToolCallChunk(0, 'functions.Read:0', 'Read', '{}'), formatFinishFrames('tool_calls')),
    );
    const response = await fixture.createMessage('compatible');
    expect(response.content[0].id).toMatch(/^[\w-]+$/);
    const nextResponse = await fixture.createMessage('compatible', { messages: createHistoryWithResults(response) });
    expect(fixture.lastUpstreamBody.messages[2].tool_call_id).toBe('functions.Read:0');
    expect(nextResponse.content[0].id).not.toBe(response.content[0].id);
  });
});
