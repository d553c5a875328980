import { describe, expect, test } from 'vitest';
import { createObjectSchema, getValidationErrors, SCHEMAS } from '../schemas.ts';
import { createRandomLogits, createScriptedLogits, createStubModel } from './stub-model.ts';

const generateResponse = await createStubModel();

const STRING = { type: 'string' };
const storeTool = { name: 'store', input_schema: createObjectSchema({ key: STRING, value: STRING }) };
const storeAllTool = { name: 'store_all', input_schema: createObjectSchema({ count: { type: 'integer' } }) };
const tools = [storeTool, storeAllTool];
const formatToolCall = (name, json) => `<tool_call>\n{"name": "${name}", "arguments": ${json}}\n</tool_call>`;
const createForcedCallRequest = (input_schema) => ({
  tools: [{ name: 'f', input_schema }],
  tool_choice: { type: 'tool', name: 'f' },
});
const generateToolInput = async (schema, json) =>
  (await generateResponse(createForcedCallRequest(schema), createScriptedLogits(formatToolCall('f', json)))).calls[0]
    .input;

describe('a forced call with random logits', () => {
  test.each(Object.entries(SCHEMAS))('a schema with %s yields one valid call within max_tokens', async (_, schema) => {
    for (let seed = 1; seed <= 3; seed++) {
      const max_tokens = 110 + 20 * seed;
      const { calls, usage } = await generateResponse(
        { ...createForcedCallRequest(schema), max_tokens },
        createRandomLogits(seed * 7717),
      );
      expect(calls).toHaveLength(1);
      expect(getValidationErrors(calls[0].input, schema)).toEqual([]);
      expect(usage.output_tokens).toBeLessThanOrEqual(max_tokens);
    }
  });
});

describe('a forced call whose scripted arguments are valid', () => {
  test.each([
    ['several types', '{"alive": true, "height": -1.75, "name": "é日🙂 \\"x\\"\\n\\u00e9", "age": 0}'],
    ['optional properties', '{"ab":12}'],
    ['any value', '{"value": {"x": [1, null, {"y": "z"}]}}'],
    ['an enum of strings', '{"value": "reddish"}'],
    ['an enum in other scripts', '{"value": "中国"}'],
    ['an enum of numbers', '{"value": 10}'],
    ['a narrow integer', '{"value": 1992}'],
    ['a negative integer', '{"value": -118}'],
    ['a fraction', '{"value": 0.00025}'],
    ['a multiple', '{"value": 1717}'],
    ['a price', '{"value": 19.75}'],
    ['an unanchored pattern', '{"value": "src/app.tsx"}'],
    ['a pattern with lookaheads', '{"value": "secretA1"}'],
    ['a date', '{"value": "2024-02-29"}'],
    ['a date and time', '{"value": "2025-12-31T23:59:01.5+02:00"}'],
    ['an email address', '{"value": "first.last@mail.example.com"}'],
    ['a URI', '{"value": "https://example.com/a%20b?c=d#e"}'],
    ['unique members of an enum', '{"value": ["d", "b", "a", "c"]}'],
    ['an array with contains', '{"value": [7, 42]}'],
    ['a map', '{"value": {"apples": 3, "pears": 4}}'],
    ['a tagged union', '{"value": {"b": 2, "kind": "b"}}'],
    ['a condition', '{"kind": "url", "url": "x"}'],
    ['a recursive branch before the base case', '{"value": {"l": {"l": 1, "r": 2}, "r": 3}}'],
  ])('a schema with %s yields %s unchanged', async (name, json) => {
    expect(await generateToolInput(SCHEMAS[name], json)).toEqual(JSON.parse(json));
  });

  test('19.99 is accepted for multipleOf 0.01 despite floating-point rounding', async () => {
    const schema = createObjectSchema({ price: { type: 'number', multipleOf: 0.01 } });
    expect(await generateToolInput(schema, '{"price": 19.99}')).toEqual({ price: 19.99 });
  });

  test('null keywords, upper-case types and \\A...\\Z anchors yield the arguments unchanged', async () => {
    const properties = {
      name: { type: 'STRING', enum: null, maxLength: null, pattern: '\\A[a-z]+\\Z' },
      extra: { type: 'any' },
      options: { type: 'object', properties: null, required: null },
      nothing: { const: null },
    };
    const input = { name: 'ab', extra: [1], options: { a: 1 }, nothing: null };
    expect(await generateToolInput(createObjectSchema(properties), JSON.stringify(input))).toEqual(input);
  });

  test('draft-04 keywords and non-JavaScript patterns yield the arguments unchanged', async () => {
    const schema = {
      ...createObjectSchema({
        pair: { type: 'array', items: [STRING, { $ref: '#/definitions/positive' }], additionalItems: false },
        slug: { type: 'string', pattern: '^[\\w\\-\\_\\.]+\\@x$' },
        file: { type: 'string', pattern: '^[\\w-.]+$' },
        long: { type: 'string', pattern: '^.{1,65535}$' },
        braces: { type: 'string', pattern: '^{(?P<word>\\p{L}{1,3})}$' },
        data: { const: { pattern: '\\-' } },
        twice: { type: 'string', pattern: '^(\\w+)-\\1$|^none$' },
      }),
      definitions: { positive: { type: 'number', minimum: 0, exclusiveMinimum: true } },
      $schema: 'http://json-schema.org/draft-04/schema#',
    };
    const input = {
      pair: ['a', 0.5],
      slug: 'a-b_c@x',
      file: 'a-b.c',
      long: 'x y',
      braces: '{é}',
      data: { pattern: '\\-' },
      twice: 'none',
    };
    expect(await generateToolInput(schema, JSON.stringify(input))).toEqual(input);
  });
});

test('a 20-digit number for multipleOf is limited to a value that another validator accepts', async () => {
  const schema = SCHEMAS['overlapping alternatives'];
  expect(getValidationErrors(await generateToolInput(schema, '{"value": 12345678901234567890}'), schema)).toEqual([]);
});

describe('tool_choice', () => {
  const firstCallText = formatToolCall('store', '{"key": "a", "value": "b"}');
  const secondCallText = formatToolCall('store_all', '{"count": 2}');
  const expectedCalls = [
    { name: 'store', input: { key: 'a', value: 'b' } },
    { name: 'store_all', input: { count: 2 } },
  ];

  test('auto yields the text and both calls, and discards text after the calls', async () => {
    const response = await generateResponse(
      { tools },
      createScriptedLogits(`I will.\n\n${firstCallText}\n${secondCallText}\nIt worked!`),
    );
    expect(response).toMatchObject({ text: 'I will.', calls: expectedCalls, stopReason: 'tool_use' });
  });

  test('auto yields a <tool_call> tag inside a sentence as text', async () => {
    const answer = 'Write `<tool_call>` or a <tool_call> tag, not <tool.';
    expect(await generateResponse({ tools }, createScriptedLogits(answer))).toMatchObject({
      text: answer,
      calls: [],
      stopReason: 'end_turn',
    });
  });

  test('an untagged call yields a tool call, and other JSON yields text', async () => {
    const untagged = await generateResponse(
      { tools },
      createScriptedLogits('{"name": "store_all", "arguments": {"count": 2}}'),
    );
    expect(untagged).toMatchObject({ text: '', calls: [expectedCalls[1]] });
    expect(await generateResponse({ tools }, createScriptedLogits('{"name": "store"}'))).toMatchObject({
      text: '{"name": "store"}',
      calls: [],
    });
  });

  test('output that copies the example call is continued as a valid call', async () => {
    const script = `{"name": ...\n{"name": "store_all", "arguments": {"count": 2}}`;
    expect(await generateResponse({ tools }, createScriptedLogits(script))).toMatchObject({
      text: '',
      calls: [{ name: 'store_all' }],
    });
  });

  test('an undeclared tool and key are replaced with a valid call of a declared tool', async () => {
    const { calls } = await generateResponse(
      { tools },
      createScriptedLogits(formatToolCall('destroy', '{"force": true}')),
    );
    expect(getValidationErrors(calls[0].input, tools.find(({ name }) => name === calls[0].name).input_schema)).toEqual(
      [],
    );
    expect(calls[0].input).not.toHaveProperty('force');
  });

  test("any yields a call of the model's preferred tool and no text", async () => {
    const response = await generateResponse(
      { tools, tool_choice: { type: 'any' } },
      createScriptedLogits(`No thanks. ${secondCallText}`),
    );
    expect(response).toMatchObject({ text: '', calls: [expectedCalls[1]], stopReason: 'tool_use' });
  });

  test('a named tool yields exactly one call of that tool', async () => {
    const response = await generateResponse(
      { tools, tool_choice: { type: 'tool', name: 'store_all' } },
      createScriptedLogits(`${firstCallText}\n${secondCallText}`),
    );
    expect(response.calls).toEqual([expectedCalls[1]]);
  });

  test('none omits the tools from the prompt and yields no call', async () => {
    const response = await generateResponse(
      { tools, tool_choice: { type: 'none' } },
      createScriptedLogits(firstCallText),
    );
    expect(response.calls).toEqual([]);
    expect(response.prompt).not.toContain('store_all');
  });

  test('disable_parallel_tool_use yields only the first call', async () => {
    const tool_choice = { type: 'auto', disable_parallel_tool_use: true };
    expect(
      (await generateResponse({ tools, tool_choice }, createScriptedLogits(`${firstCallText}\n${secondCallText}`)))
        .calls,
    ).toEqual([expectedCalls[0]]);
  });

  test('a repeated identical call is emitted once and ends the response', async () => {
    const response = await generateResponse(
      { tools },
      createScriptedLogits(`${secondCallText}\n${secondCallText}\n${secondCallText}`),
    );
    expect(response).toMatchObject({ calls: [expectedCalls[1]], stopReason: 'tool_use' });
  });

  test('an undeclared tool name rejects with status 400', async () => {
    await expect(generateResponse({ tools, tool_choice: { type: 'tool', name: 'other' } })).rejects.toMatchObject({
      status: 400,
    });
  });
});

test('an end-of-turn token inside the arguments closes them and yields the call', async () => {
  const response = await generateResponse(
    createForcedCallRequest(createObjectSchema({ note: STRING })),
    createScriptedLogits('<tool_call>\n{"name": "f", "arguments": {"note": "Done'),
  );
  expect(response).toMatchObject({ stopReason: 'tool_use', calls: [{ input: { note: 'Done' } }] });
});

describe('a tool call that exceeds max_tokens', () => {
  const longCallText = formatToolCall(
    'store',
    `{"value": "${Array.from({ length: 99 }, (_, index) => index).join(' ')}", "key": "k"}`,
  );

  test('a required call is closed within the limit and reported as max_tokens', async () => {
    const response = await generateResponse(
      { tools: [storeTool], tool_choice: { type: 'any' }, max_tokens: 40 },
      createScriptedLogits(longCallText),
    );
    expect(response).toMatchObject({ stopReason: 'max_tokens', usage: { output_tokens: 40 } });
    expect(response.calls[0].input).toEqual({ value: expect.stringMatching(/^0 1 2 3/), key: '' });
  });

  test('an optional call is not emitted, since truncated arguments could write half a file', async () => {
    expect(await generateResponse({ tools, max_tokens: 80 }, createScriptedLogits(longCallText))).toMatchObject({
      calls: [],
      stopReason: 'max_tokens',
    });
  });

  test('max_tokens 1 yields no call, even if one is required', async () => {
    const response = await generateResponse(
      { tools, tool_choice: { type: 'any' }, max_tokens: 1 },
      createScriptedLogits(longCallText),
    );
    expect(response).toMatchObject({ calls: [], stopReason: 'max_tokens' });
  });
});

describe('an invalid or unsatisfiable tool schema', () => {
  const recursiveDefinitions = Object.fromEntries(
    Array.from({ length: 30 }, (_, index) => [
      `d${index}`,
      createObjectSchema({ a: { $ref: `#/$defs/d${(index + 1) % 30}` }, b: { $ref: `#/$defs/d${(index + 1) % 30}` } }),
    ]),
  );

  const branchingDefinitions = Object.fromEntries(
    Array.from({ length: 30 }, (_, index) => [
      index,
      { anyOf: [{ $ref: `#/$defs/${index + 1}` }, { $ref: `#/$defs/${index + 1}` }] },
    ]),
  );

  test.each([
    [
      'a billion alternatives',
      createObjectSchema({ a: { $ref: '#/$defs/0' } }, { $defs: { ...branchingDefinitions, 30: STRING } }),
      'no value',
    ],
    ['an empty range', createObjectSchema({ n: { type: 'integer', minimum: 3, maximum: 2 } }), 'no value'],
    [
      'infinite recursion',
      createObjectSchema({ a: { $ref: '#/$defs/d0' } }, { $defs: recursiveDefinitions }),
      'no value',
    ],
    ['a dangling reference', { type: 'object', properties: { a: { $ref: '#/nowhere' } } }, '#/nowhere'],
    [
      'an invalid pattern',
      { type: 'object', properties: { a: { type: 'string', pattern: '(' } } },
      'regular expression',
    ],
  ])('%s rejects with invalid_request, naming the tool and the cause', async (_, schema, expectedCause) => {
    await expect(generateResponse(createForcedCallRequest(schema))).rejects.toMatchObject({
      code: 'invalid_request',
      message: expect.stringMatching(new RegExp(`tool f .*${expectedCause}`)),
    });
  });

  test('the tool is omitted with a warning if another tool is usable', async () => {
    const invalidTool = { name: 'broken', input_schema: createObjectSchema({ a: { $ref: '#/nowhere' } }) };
    const response = await generateResponse(
      { tools: [invalidTool, storeAllTool] },
      createScriptedLogits(formatToolCall('store_all', '{"count": 2}')),
    );
    expect(response.calls).toHaveLength(1);
    expect(response.prompt).not.toContain('broken');
    expect(response.warnings).toEqual([expect.stringContaining('tool broken')]);
  });
});

describe('structured output', () => {
  const createOutputConfig = (schema) => ({ output_config: { format: { type: 'json_schema', schema } } });

  test.each([
    [createObjectSchema({ a: STRING }), '{"a": "é🙂"}'],
    [{ type: 'integer' }, '125'],
    [{ type: 'array', items: { type: 'boolean' } }, '[true, false]'],
  ])('the schema %j yields the scripted text %s', async (schema, json) => {
    expect(await generateResponse(createOutputConfig(schema), createScriptedLogits(json))).toMatchObject({
      text: json,
      stopReason: 'end_turn',
    });
  });

  test('scripted prose is replaced with JSON that satisfies the schema', async () => {
    const schema = SCHEMAS['several types'];
    const response = await generateResponse(createOutputConfig(schema), createScriptedLogits('Sure! Here you are.'));
    expect(getValidationErrors(JSON.parse(response.text), schema)).toEqual([]);
  });

  test('a scripted tool call is emitted instead of the JSON output', async () => {
    const response = await generateResponse(
      { ...createOutputConfig(createObjectSchema({ a: STRING })), tools },
      createScriptedLogits(formatToolCall('store_all', '{"count": 2}')),
    );
    expect(response).toMatchObject({ text: '', calls: [{ name: 'store_all' }] });
  });
});
