import { describe, expect, test } from 'vitest';
import { formatSseFrame } from '../../fakes/protocol-helpers.ts';
import { createTool, getToolUses, READ_TOOL, TRANSLATED_PROVIDERS, useProxyFixture } from '../fixture.ts';
import {
  createJsonResponse,
  createStreamResponse,
  DONE_FRAME,
  FIRST_TEXT_FRAMES,
  formatChatChunk,
  formatFinishFrames,
  formatGeminiChunk,
  formatToolCallChunk,
  writeStreamHeaders,
} from '../upstream-responses.ts';

const fixture = useProxyFixture();
const tools = [READ_TOOL, createTool('List')];
const parseFrames = (frames, fields) => {
  fixture.setResponse(createStreamResponse(...frames));
  return fixture.createMessage('openrouter', { tools, ...fields });
};
const [ARGUMENTS_A, ARGUMENTS_B] = ['{"file_path":"a"}', '{"file_path":"b"}'];
const createReadCall = (file_path) => ({ type: 'tool_use', name: 'Read', input: { file_path } });

describe('tool calls in chat completions', () => {
  const createCompleteCall = (id, json) => ({ id, function: { name: 'Read', arguments: json } });
  const formatCallInTwoChunks = (index, id, json) => [
    formatToolCallChunk(index, id, 'Read', json.slice(0, 5)),
    formatToolCallChunk(index, null, null, json.slice(5)),
  ];
  const [chunksA, chunksB] = [formatCallInTwoChunks(0, 'a', ARGUMENTS_A), formatCallInTwoChunks(1, 'b', ARGUMENTS_B)];

  test.each(
    Object.entries({
      'complete in one chunk': [
        formatChatChunk({ tool_calls: [createCompleteCall('a', ARGUMENTS_A), createCompleteCall('b', ARGUMENTS_B)] }),
      ],
      'both at index 0': [...chunksA, ...formatCallInTwoChunks(0, 'b', ARGUMENTS_B)],
      'without an index': [
        ...formatCallInTwoChunks(undefined, 'a', ARGUMENTS_A),
        ...formatCallInTwoChunks(undefined, 'b', ARGUMENTS_B),
      ],
      'without ids': [
        ...formatCallInTwoChunks(0, undefined, ARGUMENTS_A),
        ...formatCallInTwoChunks(1, undefined, ARGUMENTS_B),
      ],
      'without ids, both at index 0': [
        ...formatCallInTwoChunks(0, undefined, ARGUMENTS_A),
        ...formatCallInTwoChunks(0, undefined, ARGUMENTS_B),
      ],
      'under one id': [...chunksA, ...formatCallInTwoChunks(1, 'a', ARGUMENTS_B)],
      'under one id and one index': [...chunksA, ...formatCallInTwoChunks(0, 'a', ARGUMENTS_B)],
      interleaved: [chunksA[0], chunksB[0], chunksA[1], chunksB[1]],
      'interleaved, the second ending first': [chunksA[0], ...chunksB, chunksA[1]],
      'with id and name on every fragment': [
        chunksA[0],
        formatToolCallChunk(0, 'a', 'Read', ARGUMENTS_A.slice(5)),
        ...chunksB,
      ],
      'with the name split across chunks': [
        formatToolCallChunk(0, 'a', 'Re', ''),
        formatToolCallChunk(0, null, 'ad', ''),
        formatToolCallChunk(0, null, null, ARGUMENTS_A),
        ...chunksB,
      ],
      'with a new id on every fragment': [
        chunksA[0],
        formatToolCallChunk(0, 'c', 'Read', ARGUMENTS_A.slice(5)),
        ...chunksB,
      ],
      'opened with empty arguments': [
        formatToolCallChunk(0, 'a', 'Read', '{}'),
        formatToolCallChunk(0, null, null, ARGUMENTS_A),
        ...chunksB,
      ],
      'closed with empty arguments': [...chunksA, formatToolCallChunk(0, null, null, '{}'), ...chunksB],
      'in the legacy function_call form': [ARGUMENTS_A, ARGUMENTS_B].map((json) =>
        formatChatChunk({ function_call: createCompleteCall('a', json).function }),
      ),
      'sent again at the end': [...chunksA, formatToolCallChunk(0, 'a', 'Read', ARGUMENTS_A), ...chunksB],
      'with arguments as objects': [
        formatToolCallChunk(0, 'a', 'Read', JSON.parse(ARGUMENTS_A)),
        formatToolCallChunk(1, 'b', 'Read', JSON.parse(ARGUMENTS_B)),
      ],
    }),
  )('two calls (%s) yield two tool_use blocks with distinct ids', async (_, frames) => {
    for (const stream of [true, false]) {
      const { content, stop_reason } = await parseFrames([...frames, formatFinishFrames('stop')], { stream });
      expect(content).toMatchObject([createReadCall('a'), createReadCall('b')]);
      expect(content[0].id).not.toBe(content[1].id);
      expect(stop_reason).toBe('tool_use');
    }
  });

  test('one chunk with text, a call and a finish reason yields both blocks', async () => {
    const { content } = await parseFrames([
      formatChatChunk({ content: 'Look.', tool_calls: [createCompleteCall('a', ARGUMENTS_A)] }, 'tool_calls'),
      DONE_FRAME,
    ]);
    expect(content).toMatchObject([{ text: 'Look.' }, createReadCall('a')]);
  });

  test('empty arguments yield an empty input, and whitespace before a call yields no text block', async () => {
    const { content } = await parseFrames([
      formatChatChunk({ content: '' }),
      formatChatChunk({ content: '\n' }),
      formatToolCallChunk(0, 'a', 'List', ''),
      ...chunksB,
      formatFinishFrames('tool_calls'),
    ]);
    expect(content).toEqual([
      { type: 'tool_use', id: 'a', name: 'List', input: {} },
      { ...createReadCall('b'), id: 'b' },
    ]);
  });

  test('two calls without ids are separated by name if the first has no arguments', async () => {
    const { content } = await parseFrames([
      formatToolCallChunk(0, null, 'List', ''),
      formatToolCallChunk(0, null, 'Read', ARGUMENTS_A),
      formatFinishFrames('stop'),
    ]);
    expect(content).toMatchObject([{ name: 'List', input: {} }, createReadCall('a')]);
  });

  test('an id that arrives after the name is used', async () => {
    const { content } = await parseFrames([
      formatToolCallChunk(0, null, 'Read', ''),
      formatToolCallChunk(0, 'late', null, ARGUMENTS_A),
      formatFinishFrames('stop'),
    ]);
    expect(content).toMatchObject([{ id: 'late' }]);
  });

  test('two interleaved calls of 20,000 chunks with braces and quotes are reassembled', async () => {
    const delta = '}\\"{ code }';
    const formatInterleavedChunks = (json) =>
      formatToolCallChunk(0, 'a', 'Read', json) + formatToolCallChunk(1, 'b', 'Read', json);
    const frames = [
      formatInterleavedChunks('{"file_path":"'),
      formatInterleavedChunks(delta).repeat(20_000),
      formatInterleavedChunks('"}'),
      formatFinishFrames('tool_calls'),
    ];
    expect((await parseFrames(frames, { stream: false })).content).toMatchObject(
      Array(2).fill(createReadCall('}"{ code }'.repeat(20_000))),
    );
  });

  test('interleaved text, reasoning and call chunks yield separate blocks', async () => {
    const { content } = await parseFrames([
      formatChatChunk({ content: 'So.' }),
      formatChatChunk({ reasoning: 'Hmm.' }),
      chunksA[0],
      formatChatChunk({ content: 'There.' }),
      chunksA[1],
      formatFinishFrames('tool_calls'),
    ]);
    expect(content).toMatchObject([{ text: 'So.' }, { thinking: 'Hmm.' }, createReadCall('a'), { text: 'There.' }]);
  });

  test('partial arguments are streamed to the client before the upstream response ends', async () => {
    const inputReceived = Promise.withResolvers();
    fixture.setResponse({
      async raw(response) {
        writeStreamHeaders(response).write(chunksA[0]);
        await inputReceived.promise;
        response.end(chunksA[1] + formatFinishFrames('tool_calls'));
      },
    });
    const stream = fixture.client.messages.stream({
      model: 'openrouter:a/b',
      max_tokens: 9,
      messages: [{ role: 'user', content: 'Hi' }],
    });
    expect((await stream.on('inputJson', inputReceived.resolve).finalMessage()).content).toMatchObject([
      createReadCall('a'),
    ]);
  });

  test('arguments truncated by the token limit yield max_tokens and are not completed', async () => {
    const frames = [...chunksB, formatToolCallChunk(2, 'c', 'Read', '{"file_path":"a'), formatFinishFrames('length')];
    expect(await parseFrames(frames, { stream: false })).toMatchObject({
      content: [createReadCall('b')],
      stop_reason: 'max_tokens',
    });
    const events = await fixture.getEvents('openrouter', { tools });
    expect(events.flatMap(({ index, delta }) => (index === 1 && delta?.partial_json) || []).join('')).toBe(
      '{"file_path":"a',
    );
    expect(events.at(-2).delta.stop_reason).toBe('max_tokens');
  });

  test.each([
    { choices: [{ finish_reason: 'tool_calls', native_finish_reason: 'max_tokens' }] },
    { choices: [{ finish_reason: 'tool_calls' }], usage: { prompt_tokens: 5, completion_tokens: 1000 } },
  ])('incomplete arguments followed by %j yield max_tokens and no block', async (finalChunk) => {
    expect(await parseFrames([chunksA[0], formatSseFrame(finalChunk), DONE_FRAME], { stream: false })).toMatchObject({
      content: [],
      stop_reason: 'max_tokens',
    });
  });

  test('a stream that ends after the tool name returns 502', async () => {
    fixture.setResponse(createStreamResponse(formatToolCallChunk(0, 'a', 'Read', ''), DONE_FRAME));
    expect((await fixture.getError('openrouter', { tools })).status).toBe(502);
  });

  test.each(['{"file_path":"a', '[1]', '{"file_path":}', ARGUMENTS_A + ARGUMENTS_A])(
    'the invalid arguments %s return 502, or an error event without content_block_stop',
    async (json) => {
      fixture.setResponse(
        createStreamResponse(formatToolCallChunk(0, 'a', 'Read', json), formatFinishFrames('tool_calls')),
      );
      expect((await fixture.getError('openrouter', { tools })).status).toBe(502);
      expect(await (await fixture.sendRequest('openrouter', { tools, stream: true })).text()).not.toContain(
        'content_block_stop',
      );
      expect((await fixture.getError('openrouter', { tools, stream: true })).message).toContain(
        'not a complete JSON object',
      );
    },
  );
});

describe.each(TRANSLATED_PROVIDERS)('inline tool calls in text from %s', (model) => {
  const inlineCall = `<tool_call>\n{"name": "Read", "arguments": ${ARGUMENTS_A}}\n</tool_call>`;
  const parseTextDeltas = (deltas) => {
    const finalChunk = model === 'gemini' ? formatGeminiChunk([], 'STOP') : formatFinishFrames('stop');
    fixture.setResponse(createStreamResponse(...Array.from(deltas, FIRST_TEXT_FRAMES[model]), finalChunk));
    return fixture.createMessage(model, { tools });
  };

  test('a malformed call stays text, and a following call with </tool_call> in an argument is parsed', async () => {
    const malformedCall = '<tool_call>{"name": "Read", "argu</tool_call>';
    expect((await parseTextDeltas(malformedCall + inlineCall.replace('"a"', '"</tool_call>"'))).content).toMatchObject([
      { text: malformedCall },
      createReadCall('</tool_call>'),
    ]);
  });

  test.each([' ', '{a}</tool_call>', '{a}</tool_call><tool_call>'])(
    '<tool_call> followed by %j 1,000 times stays text',
    async (delta) => {
      const deltas = ['<tool_call>', ...Array(1000).fill(delta)];
      expect((await parseTextDeltas(deltas)).content).toMatchObject([{ text: deltas.join('') }]);
    },
  );

  test('JSON and XML calls streamed one character at a time yield tool_use blocks', async () => {
    const xml = '<tool_call><function=Read>\n<parameter=file_path>\n12\n</parameter>\n</function></tool_call>';
    expect(await parseTextDeltas(`Look. ${inlineCall}\n${xml}`)).toMatchObject({
      content: [{ text: 'Look. ' }, createReadCall('a'), createReadCall('12')],
      stop_reason: 'tool_use',
    });
  });

  test.each([
    'Models write <tool_call> and then </tool_call>, or just <tool',
    `For example:\n\`\`\`\n${inlineCall}\n\`\`\``,
    inlineCall.replace('Read', 'Undeclared'),
    '<tool_call>{"name": "Read", "arguments": {"file_pa',
  ])('%j stays text', async (output) => {
    expect(await parseTextDeltas(output)).toMatchObject({ content: [{ text: output }], stop_reason: 'end_turn' });
  });
});

test.each([true, false])(
  'numbers beyond double precision in arguments keep their digits (stream: %s)',
  async (stream) => {
    const json = '{"id":12345678901234567891,"ratio":0.12345678901234567891,"far":1e999}';
    const responsesByModel = {
      openrouter: createStreamResponse(formatToolCallChunk(0, 'a', 'Read', json), formatFinishFrames('tool_calls')),
      gemini: createStreamResponse(
        formatGeminiChunk([{ functionCall: { name: 'Read', args: 0 } }], 'STOP').replace(':0', `:${json}`),
      ),
    };
    for (const [model, upstreamResponse] of Object.entries(responsesByModel)) {
      fixture.setResponse(upstreamResponse);
      expect((await (await fixture.sendRequest(model, { tools, stream })).text()).replaceAll('\\', '')).toContain(json);
    }
  },
);

test.each([
  ['gemini', formatGeminiChunk([{ inlineData: { mimeType: 'image/png', data: 'AAAA' } }], 'STOP')],
  ['openrouter', formatChatChunk({ images: [{ type: 'image_url' }] }, 'stop')],
])('an image generated by %s is replaced with a text notice', async (model, imageFrame) => {
  fixture.setResponse(createStreamResponse(imageFrame));
  expect((await fixture.createMessage(model)).content).toMatchObject([
    { text: expect.stringMatching(/^\[Omitted .*image/) },
  ]);
});

describe('stop reason and usage', () => {
  test.each([
    ['STOP', 'end_turn'],
    ['MAX_TOKENS', 'max_tokens'],
    ['CONTINUATION', 'max_tokens'],
    ['SAFETY', 'refusal'],
    ['IMAGE_SAFETY', 'refusal'],
  ])("Gemini's finishReason %s maps to %s", async (reason, expected) => {
    fixture.setResponse(
      createStreamResponse(
        formatGeminiChunk([{ text: 'So' }]),
        formatSseFrame({ candidates: [{ finishReason: reason }] }),
      ),
    );
    expect((await fixture.createMessage('gemini')).stop_reason).toBe(expected);
  });

  test.each(['MALFORMED_FUNCTION_CALL', 'MISSING_THOUGHT_SIGNATURE', 'OTHER'])(
    "Gemini's finishReason %s returns an error that names it",
    async (reason) => {
      fixture.setResponse(createStreamResponse(formatGeminiChunk([], reason)));
      for (const stream of [true, false])
        expect((await fixture.getError('gemini', { stream })).message).toContain(reason);
    },
  );

  test("Gemini's blockReason maps to refusal with empty content", async () => {
    fixture.setResponse(
      createStreamResponse(formatSseFrame({ promptFeedback: { blockReason: 'PROHIBITED_CONTENT' } })),
    );
    expect(await fixture.createMessage('gemini')).toMatchObject({ content: [], stop_reason: 'refusal' });
  });

  test.each([
    ['stop', 'end_turn'],
    ['length', 'max_tokens'],
    ['content_filter', 'refusal'],
    ['sensitive', 'refusal'],
    ['model_context_window_exceeded', 'max_tokens'],
    ['eos', 'end_turn'],
    ['unheard_of', 'end_turn'],
  ])('the chat completions finish_reason %s maps to %s', async (reason, expected) => {
    expect((await parseFrames([formatChatChunk({ content: 'So' }), formatFinishFrames(reason)])).stop_reason).toBe(
      expected,
    );
  });

  test.each([
    { finish_reason: 'timeout' },
    { finish_reason: 'stop', native_finish_reason: 'MALFORMED_FUNCTION_CALL' },
    { finish_reason: 'null' },
  ])('a stream whose last choice is %j ends with api_error', async (finalChunk) => {
    fixture.setResponse(
      createStreamResponse(formatChatChunk({ content: 'So' }), formatSseFrame({ choices: [finalChunk] })),
    );
    expect((await fixture.getError('openrouter', { stream: true })).type).toBe('api_error');
  });

  test.each(TRANSLATED_PROVIDERS)(
    'a stop sequence beyond the count that %s accepts still ends the text',
    async (model) => {
      fixture.setResponse({ text: 'A first long line, THE END and more', calls: [{ name: 'Read', input: {} }] });
      const upstreamResponse = await fixture.createMessage(model, {
        stop_sequences: ['1', '2', '3', '4', '5', 'line, THE END'],
      });
      expect(upstreamResponse).toMatchObject({
        content: [{ text: 'A first long ' }],
        stop_reason: 'stop_sequence',
        stop_sequence: 'line, THE END',
      });
      expect(getToolUses(upstreamResponse)).toEqual([]);
    },
  );

  test('usage after the finish reason is reported, with cache reads and writes separated from input', async () => {
    const usage = {
      prompt_tokens: 1000,
      completion_tokens: 9,
      prompt_tokens_details: { cached_tokens: 800, cache_write_tokens: 50 },
    };
    fixture.setResponse(
      createStreamResponse(
        formatChatChunk({ content: 'So' }, 'stop'),
        formatSseFrame({ choices: [], usage }),
        DONE_FRAME,
      ),
    );
    expect((await fixture.getEvents('openrouter')).at(-2).usage).toEqual({
      input_tokens: 150,
      cache_read_input_tokens: 800,
      cache_creation_input_tokens: 50,
      output_tokens: 9,
    });
  });

  test("Gemini's thoughtsTokenCount is added to output_tokens", async () => {
    const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 2, thoughtsTokenCount: 30 };
    fixture.setResponse(
      createStreamResponse(formatGeminiChunk([{ text: 'So' }], 'STOP'), formatSseFrame({ usageMetadata })),
    );
    expect((await fixture.createMessage('gemini')).usage).toMatchObject({ input_tokens: 10, output_tokens: 32 });
  });
});

test.each([
  [true, { message: { content: 'Whole.' } }],
  [false, { message: { content: 'Whole.' }, delta: { content: '' } }],
  [true, { message: { content: 'Whole.' }, delta: { content: '' } }],
  [true, { message: { content: 'Whole.' }, delta: { content: 'Whole.' } }],
])('a JSON response yields its message text once (stream: %s, choice: %j)', async (stream, choice) => {
  fixture.setResponse(createJsonResponse(200, { choices: [{ ...choice, finish_reason: 'stop' }] }));
  expect((await fixture.createMessage('compatible', { stream })).content).toMatchObject([{ text: 'Whole.' }]);
});

test('a JSON response from Anthropic to a streaming request is converted to stream events', async () => {
  const content = [
    { type: 'thinking', thinking: 'Look first.', signature: 'signed' },
    { type: 'redacted_thinking', data: 'hidden' },
    { type: 'text', text: 'Reading.' },
    { ...createReadCall('a'), id: 'toolu_1' },
  ];
  const message = {
    type: 'message',
    role: 'assistant',
    content,
    stop_reason: 'tool_use',
    usage: { input_tokens: 7, output_tokens: 3 },
  };
  fixture.setResponse(createJsonResponse(200, message));
  expect(await fixture.createMessage('anthropic', { tools })).toMatchObject(message);
});
