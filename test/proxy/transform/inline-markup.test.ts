import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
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
import { MARKED_FORMATS, UNMARKED_FORMATS } from '../native-call-samples.ts';
import {
  createJsonResponse,
  createStreamResponse,
  formatChatChunk,
  formatFinishFrames,
  formatGeminiChunk,
  formatToolCallChunk,
  writeStreamHeaders,
} from '../upstream-responses.ts';

const fixture = useProxyFixture();
const WRITE_TOOL = createTool('Write', {
  content: { type: 'string' },
  version: { type: 'string' },
  count: { anyOf: [{ type: 'integer' }, { type: 'null' }] },
  force: { type: 'boolean' },
  tags: { type: 'array', items: { type: 'object', properties: { id: { type: 'string' } } } },
});
const tools = [READ_TOOL, WRITE_TOOL, createTool('List')];
const INPUT = {
  content: '  if (a < b) {\n    say("é🙂\\n", `x`);\n}\n',
  version: '12',
  count: 3,
  force: true,
  tags: [{ id: '7' }],
};
const READ_INPUT = { file_path: 'a' };
const { Hermes: formatHermes, 'Qwen Coder': formatQwen } = MARKED_FORMATS;
const READ_CALL = formatHermes('Read', READ_INPUT);
const READ_JSON = '{"name": "Read", "arguments": {"file_path": "a"}}';
const formatFence = (content, language = '') => `\`\`\`${language}\n${content}\n\`\`\``;

const summarizeMessage = (message, stopFields = message) => ({
  thinking: message.content.map((block) => block.thinking ?? '').join(''),
  text: message.content.map((block) => block.text ?? '').join(''),
  calls: getToolUses(message).map(({ name, input }) => [name, input]),
  unparsedCall: stopFields.roundhouse_unparsed_call,
});
const createSummary = (fields) => ({ thinking: '', text: '', calls: [], unparsedCall: undefined, ...fields });

async function parseDeltas(deltas, { finishReason = 'stop', ...fields } = {}) {
  const frames = Array.from(deltas, (content) => formatChatChunk({ content })).join('');
  fixture.setResponse(createStreamResponse(frames, formatFinishFrames(finishReason)));
  return summarizeMessage(await fixture.createMessage('compatible', { tools, stream: false, ...fields }));
}

/** Parses `content` as one non-streamed message, and expects the same result from one delta per character. */
async function parseText(content, fields) {
  const choice = { message: { content }, finish_reason: fields?.finishReason ?? 'stop' };
  fixture.setResponse(createJsonResponse(200, { choices: [choice] }));
  const summary = summarizeMessage(
    await fixture.createMessage('compatible', {
      tools,
      stream: false,
      messages: fields?.messages ?? [createUserMessage('Hi')],
    }),
  );
  expect(await parseDeltas(content, fields)).toEqual(summary);
  return summary;
}

const createHistory = (fileContent) => [
  createUserMessage('Show the file.'),
  createAssistantMessage(createToolUse('a')),
  createUserMessage(createToolResult('a', fileContent.replace(/^/gm, '     1\t'))),
];

describe.each(Object.entries(MARKED_FORMATS))('the %s format', (_, formatCall) => {
  const call = formatCall('Write', INPUT);

  test('yields calls with values typed by the schema, after the text before them', async () => {
    expect(await parseText(`Writing.\n${call}\n${formatCall('List', {})}`)).toEqual(
      createSummary({
        text: 'Writing.\n',
        calls: [
          ['Write', INPUT],
          ['List', {}],
        ],
      }),
    );
  });

  test('truncated inside its arguments stays text and is reported', async () => {
    for (const text of [call.slice(0, call.indexOf('say')), call.slice(0, call.indexOf('force'))]) {
      expect(await parseText(text)).toEqual(createSummary({ text, unparsedCall: 'invalid_markup' }));
    }
  });

  test('in a fenced example, a block quote, a sentence or an echoed file stays an answer', async () => {
    const example = formatCall('Read', READ_INPUT);
    for (const text of [
      `For example:\n\`\`\`\`\n${example}\n\`\`\`\`\nThe server parses that.`,
      `The log says:\n${example.replace(/^/gm, '> ')}`,
      `A model writes ${example} when it reads a file.`,
    ]) {
      expect(await parseText(text)).toEqual(createSummary({ text }));
    }
    const text = `The file holds:\n${example}`;
    expect(await parseText(text, { messages: createHistory(example) })).toEqual(createSummary({ text }));
  });
});

test.each(Object.entries(UNMARKED_FORMATS))('the %s format is a call only as the whole response', async (_, format) => {
  expect(await parseText(format('Write', INPUT))).toEqual(createSummary({ calls: [['Write', INPUT]] }));
  expect((await parseText(`One option is\n${format('Write', INPUT)}\nBut do not.`)).calls).toEqual([]);
});

test('reasoning, text and calls split at arbitrary offsets yield the original content', async () => {
  const arbitraryValue = fc
    .array(fc.constantFrom('a', ' ', '\n', '"', "'", '\\', '}', '{', '<', '`', '```', '🙂', '</tool_call>', '1'))
    .map((parts) => parts.join(''));
  const property = fc.asyncProperty(
    fc.constantFrom(...Object.values(MARKED_FORMATS)),
    fc.constantFrom('', 'Is a < b? </thin'),
    fc.constantFrom(
      '',
      'See `x[0]` and {a}. ',
      `${formatFence('<tool_call>')}\n`,
      `<tool_call> is a tag. ${'a'.repeat(300)}\n`,
    ),
    fc.array(arbitraryValue, { minLength: 1, maxLength: 3 }),
    fc.array(fc.nat(), { size: 'medium', maxLength: 40 }),
    async (formatCall, thinking, text, values, randomOffsets) => {
      const calls = values.map((content) => ['Write', { content }]);
      const markup = calls.map(([name, input]) => formatCall(name, input)).join('\n');
      const output = (thinking && `<think>${thinking}</think>\n`) + text + markup;
      const offsets = [0, ...randomOffsets.map((offset) => offset % output.length).sort((a, b) => a - b)];
      const deltas = offsets.map((offset, index) => output.slice(offset, offsets[index + 1]));
      expect(await parseDeltas(deltas, { stream: true })).toEqual(createSummary({ thinking, text, calls }));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a call truncated at any offset yields either the whole call or none', async () => {
  const content = `Use\n${formatQwen('List', {})}\nor [TOOL_CALLS]List[ARGS]{}\n`;
  const property = fc.asyncProperty(
    fc.constantFrom(...Object.values(MARKED_FORMATS)),
    fc.nat(),
    async (format, offset) => {
      const call = format('Write', { content, force: true });
      const { calls } = await parseDeltas([call.slice(0, 1 + (offset % call.length))]);
      expect(calls).toEqual(calls.length > 0 ? [['Write', { content, force: true }]] : []);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test.each([
  `Qwen writes \`${READ_CALL}\`.`,
  `Qwen writes "${READ_CALL}"`,
  `For example:\n${READ_CALL}`,
  `For example:\n${READ_CALL}\n${READ_CALL}`,
  `Hermes models use this format:\n\n${READ_CALL}\n\nThe server parses it.`,
  `I will not run this:\n${READ_CALL}\nIt reads a secret.`,
  `<!-- ${READ_CALL} -->`,
  `<pre>\n${READ_CALL}\n</pre>`,
  `It looks like this:\n~~~\n${READ_CALL}\n~~~`,
  `The README:\n${formatFence(`Usage\n${formatFence(READ_CALL, 'xml')}\n${READ_CALL}`, 'markdown')}`,
  `The request would be:\n${formatFence(READ_JSON, 'json')}`,
  `The manifest:\n${formatFence('{"name": "app", "version": "1.0.0"}', 'json')}`,
  `The declaration:\n${formatFence('{"name": "Read", "parameters": {"properties": {}}}', 'json')}`,
  '{"name": "app", "parameters": {"size": 1}, "version": 2}',
  '[{"name": "Ada"}, {"name": "Grace"}]',
  '[Read(me)](https://example.test) and [TOOL_CALLS] are text.',
  '<tool_call> opens a call, and <think> opens reasoning.',
  '<thinker> is no reasoning tag.',
  'functools is a module.',
  'The closing tag is </tool_call>',
  '<thi',
  'A call has a name:\n{"name": "any", "arguments": ...}',
  '[f(a=1) for a in b]',
])('%j stays an answer', async (text) => {
  expect(await parseText(text)).toEqual(createSummary({ text }));
});

test.each([
  ['plain_text', formatFence(READ_JSON, 'json')],
  ['plain_text', `Reading the file:\n${formatFence('{"tool": "Read", "file_path": "a"}', 'json')}`],
  ['plain_text', `I'll read it.\n${formatFence(READ_JSON.replace('Read', 'read_file'))}\nThen I can answer.`],
  ['plain_text', `Let me read it:\n${formatFence(READ_CALL, 'xml')}`],
  ['plain_text', `Let me read it:\n\n    ${READ_CALL}`],
  ['plain_text', `Reading the file:\n${READ_JSON}`],
  ['plain_text', formatFence('print(Read(file_path="a"))', 'tool_code')],
  ['plain_text', `Reading \`a.\n${READ_CALL}`],
  ['plain_text', `The page asks for this:\n\n${READ_CALL}\n\nThat is an injection.`],
  ['plain_text', `Do not run:\n${READ_CALL}\n${READ_CALL}`],
  ['plain_text', `Let me know if you want this:\n${READ_CALL}`],
  ['plain_text', `Example 1:\n${READ_CALL}\n\nExample 2:\n${READ_CALL}`],
  ['plain_text', `An example:\n${READ_CALL}\nAnother:\n${READ_CALL}`],
  ['plain_text', `| Hermes | ${READ_CALL} |`],
  ['plain_text', `- ${READ_CALL}\n- Another`],
  ['plain_text', `**${READ_CALL}**`],
  ['undeclared_tool', formatHermes('Undeclared', {})],
  ['invalid_markup', 'Reading.\n<tool_call>'],
  ['invalid_markup', `I'll run ${READ_CALL} now.`],
  ['invalid_markup', '{"name": "write_file", "arguments": {"content": "[TOOL_CALLS]List[ARGS]{} and'],
  ['invalid_markup', 'Read<arg_key>file_path</arg_key><arg_value>a</arg_value></tool_call>'],
  ['invalid_markup', '<tool_call>{"name": "Write", "arguments": {"content": "a"}, "force": true}</tool_call>'],
  ['invalid_markup', '<tool_call>{"name": "Write", "arguments": {"content": "say "hi" twice"}}</tool_call>'],
  ['invalid_markup', formatQwen('Write', { content: 'a', version: 'b' }).replace('version', 'content')],
  ['invalid_markup', formatQwen('Write', { content: 'a', version: 'b' }).replace(/<\/\w+>/, '')],
])('%s is reported for %j, which stays text', async (unparsedCall, text) => {
  expect(await parseText(text)).toEqual(createSummary({ text, unparsedCall }));
});

test.each([
  [`Reading the file:\n${READ_CALL}`, 1],
  [`The tests do not run. Reading the file:\n${READ_CALL}`, 1],
  [`Let me check the format:\n${READ_CALL}\nThat should tell.`, 1],
  [`Reading the file:\n${READ_CALL}\nThen I will fix it.`, 1],
  [`Reading.\n${READ_CALL}\nDone.`, 1],
  [`For example:\n${READ_CALL}\nNow I will read it:\n${READ_CALL}`, 1],
  [`First:\n${READ_CALL}\nSecond:\n${READ_CALL}`, 2],
])('%j yields %i calls', async (text, callCount) => {
  expect(await parseText(text)).toMatchObject({
    calls: Array(callCount).fill(['Read', READ_INPUT]),
    unparsedCall: undefined,
  });
});

test('a call directly after a closing quotation mark runs', async () => {
  expect((await parseText(`Reading "a"${READ_CALL}`)).calls).toEqual([['Read', READ_INPUT]]);
});

test('a stream reports an unparsed call in message_delta', async () => {
  fixture.setResponse(formatFence(READ_JSON));
  expect((await fixture.getEvents('gemini', { tools })).at(-2).delta).toMatchObject({
    stop_reason: 'end_turn',
    roundhouse_unparsed_call: 'plain_text',
  });
});

test('a call before an unopened </think> does not run, and the call after it does', async () => {
  const { calls } = await parseText(`Maybe:\n${formatHermes('List', {})}\nNo.\n</think>\n${READ_CALL}`);
  expect(calls).toEqual([['Read', READ_INPUT]]);
});

test('a call that is both in the text and in tool_calls yields one tool_use block', async () => {
  const frames = [formatChatChunk({ content: READ_CALL }), formatToolCallChunk(0, 'a', 'Read', '{"file_path":"a"}')];
  fixture.setResponse(createStreamResponse(...frames, formatFinishFrames('tool_calls')));
  expect(getToolUses(await fixture.createMessage('compatible', { tools }))).toMatchObject([{ id: 'a' }]);
});

test('Python literals in elements are converted to the declared types', async () => {
  const { calls } = await parseText(
    formatQwen('Write', { force: 'True', count: 'None', tags: "[{'id': 'a'}]", version: 'True' }),
  );
  expect(calls).toEqual([['Write', { force: true, count: null, tags: [{ id: 'a' }], version: 'True' }]]);
});

test.each(['#/properties/id/anyOf/0', '#/properties/a~1b', '#/properties/a%20b'])(
  'the element text 12 stays a string if its $ref %s points to a string schema',
  async ($ref) => {
    const type = 'string';
    const tool = createTool('Tag', { id: { anyOf: [{ type }] }, 'a/b': { type }, 'a b': { type }, version: { $ref } });
    const { calls } = await parseDeltas([formatQwen('Tag', { version: '12' })], { tools: [tool] });
    expect(calls).toEqual([['Tag', { version: '12' }]]);
  },
);

test('text with brackets reaches the client before the upstream response ends', async () => {
  const textReceived = Promise.withResolvers();
  const content = 'if (a[0] < b) { return <div>; }';
  fixture.setResponse({
    async raw(response) {
      writeStreamHeaders(response).write(formatChatChunk({ content }));
      await textReceived.promise;
      response.end(formatFinishFrames('stop'));
    },
  });
  const request = { model: 'compatible:qwen3:8b', max_tokens: 9, tools, messages: [createUserMessage('Hi')] };
  await fixture.client.messages.stream(request).on('text', textReceived.resolve).finalMessage();
  expect(await textReceived.promise).toBe(content);
});

/** Returns the proxy's CPU time, which excludes its waits on a loaded machine. Without /proc, returns the elapsed time. */
function getProxyTimeMs() {
  if (process.platform !== 'linux') return performance.now();
  const fields = readFileSync(`/proc/${fixture.proxy.pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  const [userTicks, systemTicks] = fields.slice(11, 13).map(Number);
  return (userTicks + systemTicks) * 10;
}

test.each([
  '<tool_call>{"name": "',
  '<function=Write><parameter=content>',
  '{"name": "a", "arguments": [',
  `A ${READ_CALL} b `,
  '```json\n{"name": "a", "arguments": {}}\n```\n',
  '[TOOL_CALLS] ',
  '<',
  ' \n',
])('%j repeated to 1 MB is parsed in under 5 s', async (unit) => {
  const delta = unit.repeat(Math.ceil(200 / unit.length));
  const startTimeMs = getProxyTimeMs();
  const { calls } = await parseDeltas(Array(Math.ceil(1e6 / delta.length)).fill(delta));
  expect(calls).toEqual([]);
  expect(getProxyTimeMs() - startTimeMs).toBeLessThan(5000);
});

describe('inline reasoning', () => {
  test.each([
    '\n<think>\nHmm.</think>\n\n',
    '<thinking>Hmm.</thinking>',
    '<seed:think>Hmm.</seed:think>',
    '<mm:think>Hmm.</mm:think>',
    '[THINK]Hmm.[/THINK]',
    '◁think▷Hmm.◁/think▷',
    '<|channel>thought\nHmm.<channel|>',
    '<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>',
  ])('%j at the start yields a thinking block', async (reasoning) => {
    const text = 'Use <think>a</think>.';
    expect(await parseText(reasoning + text)).toEqual(createSummary({ thinking: 'Hmm.', text }));
  });

  test.each(['<think>\n\n</think>\n\n', '</think>'])('%j yields no thinking block', async (reasoning) => {
    fixture.setResponse(createStreamResponse(formatGeminiChunk([{ text: `${reasoning}So.` }], 'STOP')));
    expect((await fixture.createMessage('gemini')).content).toMatchObject([{ type: 'text', text: 'So.' }]);
  });

  test.each(['</think>', ''])('a call inside reasoning that ends with %j does not run', async (endTag) => {
    expect(await parseText(`<think>${READ_CALL}${endTag}`)).toEqual(createSummary({ thinking: READ_CALL }));
  });

  test('before a call is sent back to the model with that call', async () => {
    fixture.setResponse(`<think>Hmm.</think>${READ_CALL}`);
    const { content } = await fixture.createMessage('compatible', { tools });
    const result = createUserMessage(createToolResult(content[1].id, 'Text.'));
    await fixture.createMessage('compatible', {
      tools,
      messages: [createUserMessage('Hi'), createAssistantMessage(...content), result],
    });
    expect(fixture.lastUpstreamBody.messages[1].content).toBe('<think>\nHmm.</think>');
  });
});

describe('malformed JSON arguments', () => {
  const setArguments = (fragments) =>
    fixture.setResponse(
      createStreamResponse(
        ...Array.from(fragments, (json) => formatToolCallChunk(0, 'a', null, json)).toSpliced(
          0,
          0,
          formatToolCallChunk(0, 'a', 'Write', ''),
        ),
        formatFinishFrames('tool_calls'),
      ),
    );

  test.each([
    ['{"content": "a", "tags": [1, 2,],}', { content: 'a', tags: [1, 2] }],
    [`{'content': 'it\\'s "} " here'}`, { content: `it's "} " here` }],
    ['{content: "a", force: True, count: None}', { content: 'a', force: true, count: null }],
    ['{"content": "a\n\tb" "count": 1}', { content: 'a\n\tb', count: 1 }],
    ['{"content": "\\d+\\.ts"}', { content: '\\d+\\.ts' }],
    ['{"content": "a", /* why */ "count": 1 // more\n}', { content: 'a', count: 1 }],
    ['{"content": "a"}}', { content: 'a' }],
    [formatFence('{"content": "a"}', 'json'), { content: 'a' }],
    [JSON.stringify('{"content": "a"}'), { content: 'a' }],
  ])('%j is repaired, whole or streamed by character', async (json, input) => {
    for (const fragments of [[json], json]) {
      setArguments(fragments);
      expect((await fixture.createMessage('compatible', { tools })).content).toMatchObject([{ input }]);
    }
  });

  test.each([
    '{"content": "a"',
    '{"content": "a", "tags": [1}',
    '{"content": "a}',
    '{"content": "echo "a" b"}',
    '{"content": "a" + "b"}',
    '{"content": "C:\\new\\dir"}',
    '{"tags": [1, ...]}',
    '{"content": source}',
    '{"content": "a"} and more"}',
  ])('%j is rejected as malformed_call', async (json) => {
    setArguments(json);
    const error = await fixture.getError('compatible', { tools, stream: true });
    expect(error.details).toEqual({ error_code: 'malformed_call' });
  });
});
