import { describe, expect, test } from 'vitest';
import {
  createAssistantMessage,
  createTool,
  createToolResult,
  createToolUse,
  createUserMessage,
  getToolUses,
  READ_TOOL,
  TRANSLATED_PROVIDERS,
  useProxyFixture,
} from '../fixture.ts';

const fixture = useProxyFixture();
const getUpstreamDeclarations = () =>
  fixture.lastUpstreamBody.tools[0].functionDeclarations ??
  fixture.lastUpstreamBody.tools.map((entry) => entry.function);

async function getUpstreamSchema(model, schema) {
  await fixture.createMessage(model, { tools: [{ name: 'Act', input_schema: { type: 'object', ...schema } }] });
  return getUpstreamDeclarations()[0].parametersJsonSchema ?? getUpstreamDeclarations()[0].parameters;
}

describe('tool schemas for Gemini', () => {
  test('nested constraints are kept, $schema is removed and const becomes enum', async () => {
    const constrained = {
      size: { type: 'number', exclusiveMinimum: 0 },
      tags: { type: 'object', propertyNames: { pattern: '^a' }, additionalProperties: { type: 'string' } },
      note: { type: ['string', 'null'] },
    };
    const wrapInArray = (schema) => ({ type: 'object', properties: { list: { type: 'array', items: schema } } });
    const createItemSchema = (kind) => ({
      type: 'object',
      additionalProperties: false,
      properties: { ...constrained, kind },
    });
    const $schema = 'http://json-schema.org/draft-07/schema#';
    expect(
      await getUpstreamSchema('gemini', { $schema, ...wrapInArray({ $schema, ...createItemSchema({ const: 'a' }) }) }),
    ).toEqual(wrapInArray(createItemSchema({ type: 'string', enum: ['a'] })));
  });

  test('numeric and empty-string enum members are rewritten as equivalent constraints', async () => {
    const { properties } = await getUpstreamSchema('gemini', {
      properties: { level: { type: 'integer', enum: [1, 2] }, mode: { type: 'string', enum: ['', 'a'] } },
    });
    expect(properties.level).toEqual({ type: 'integer', minimum: 1, maximum: 2, description: 'Allowed values: 1, 2.' });
    expect(properties.mode.anyOf).toEqual([
      { type: 'string', enum: ['a'] },
      { type: 'string', maxLength: 0 },
    ]);
  });

  test('quoted integer enum values in a call are converted to numbers, unless the schema allows strings', async () => {
    const level = { type: 'integer', enum: [1, 2] };
    const actTool = createTool('Act', {
      plain: level,
      optional: { anyOf: [{ $ref: '#/properties/plain' }, { type: 'null' }] },
      list: { type: 'array', items: level },
      either: { anyOf: [level, { type: 'string' }] },
      name: { type: 'string' },
    });
    fixture.setResponse({
      calls: [{ name: 'Act', input: { plain: '2', optional: '1', list: ['1', 2], either: '1', name: '2' } }],
    });
    const [{ input }] = getToolUses(await fixture.createMessage('gemini', { tools: [actTool] }));
    expect(input).toEqual({ plain: 2, optional: 1, list: [1, 2], either: '1', name: '2' });
  });

  test('$ref is inlined and keeps its sibling description', async () => {
    const point = { type: 'object', properties: { x: { type: 'number' } }, required: ['x'] };
    const properties = { from: { $ref: '#/$defs/a~1b', description: 'Start' }, to: { $ref: '#/$defs/a~1b' } };
    expect(await getUpstreamSchema('gemini', { properties, $defs: { 'a/b': point } })).toEqual({
      type: 'object',
      properties: { from: { ...point, description: 'Start' }, to: point },
    });
  });

  test('$ref with a sibling type: array keeps the referenced items', async () => {
    const list = { type: 'array', items: { type: 'string' } };
    const properties = { names: { type: 'array', $ref: '#/$defs/list' } };
    expect((await getUpstreamSchema('gemini', { properties, $defs: { list } })).properties.names).toEqual(list);
  });

  test('an items array becomes prefixItems, and an undeclared required property is declared', async () => {
    const items = [{ type: 'string' }, { type: 'number' }];
    const schema = { properties: { pair: { type: 'array', items } }, required: ['pair', 'other'] };
    expect((await getUpstreamSchema('gemini', schema)).properties).toEqual({
      pair: { type: 'array', prefixItems: items, items: {} },
      other: {},
    });
  });

  test('a recursive $ref is inlined once and then replaced with its type', async () => {
    const node = { type: 'object', properties: { name: { type: 'string' }, next: { $ref: '#/$defs/node' } } };
    const upstreamSchema = await getUpstreamSchema('gemini', {
      properties: { head: { $ref: '#/$defs/node' } },
      $defs: { node },
    });
    expect(upstreamSchema.properties.head.properties).toMatchObject({
      name: { type: 'string' },
      next: { type: 'object' },
    });
    expect(JSON.stringify(upstreamSchema)).not.toContain('"$ref"');
  });

  test('30 definitions that each refer to the next twice yield a schema under 100 kB', async () => {
    const createReferencePair = (index) => ({
      properties: { a: { $ref: `#/$defs/${index}` }, b: { $ref: `#/$defs/${index}` } },
    });
    const $defs = {
      ...Array.from({ length: 30 }, (_, index) => createReferencePair(index + 1)),
      30: { type: 'string' },
    };
    expect(JSON.stringify(await getUpstreamSchema('gemini', { ...createReferencePair(0), $defs })).length).toBeLessThan(
      100_000,
    );
  });
});

describe.each(TRANSLATED_PROVIDERS)('tools for %s', (model) => {
  test('items is added to an array schema and removed from a string schema', async () => {
    const properties = { list: { type: 'array' }, word: { type: 'string', items: { type: 'string' } } };
    const upstreamSchema = await getUpstreamSchema(model, { properties });
    expect(upstreamSchema.properties).toEqual({ list: { type: 'array', items: {} }, word: { type: 'string' } });
  });

  test('properties named like keywords, and defaults that resemble schemas, are unchanged', async () => {
    const required = ['pattern', 'format', '$schema', 'const', '$ref', 'definitions', 'items', '__proto__'];
    const properties = Object.fromEntries(required.map((name) => [name, { default: { $id: 1, const: 2 } }]));
    const schema = { type: 'object', properties, required };
    expect(JSON.stringify(await getUpstreamSchema(model, schema))).toBe(JSON.stringify(schema));
  });

  test('long or invalid tool names are rewritten upstream and restored for the client', async () => {
    const names = [`mcp__${'s'.repeat(60)}__one`, `mcp__${'s'.repeat(60)}__two`, '1 odd/näme'];
    const tools = names.map((name) => createTool(name));
    fixture.setResponse(({ toolNames }) => ({ calls: toolNames.map((name) => ({ name, input: {} })) }));
    const response = await fixture.createMessage(model, { tools, tool_choice: { type: 'tool', name: names[0] } });
    expect(getToolUses(response).map(({ name }) => name)).toEqual(names);
    const results = createUserMessage(...getToolUses(response).map(({ id }) => createToolResult(id, 'ok')));
    await fixture.createMessage(model, {
      tools,
      messages: [createUserMessage('Go'), createAssistantMessage(...response.content), results],
    });
    const { toolNames, toolResults } = fixture.requests[1];
    expect(toolNames.filter((name) => name.length > 64)).toEqual([]);
    expect(toolResults.map(({ name }) => name)).toEqual(fixture.requests[0].toolNames);
  });

  test('Anthropic-only tool fields are removed', async () => {
    const anthropicFields = { input_examples: [{}], cache_control: { type: 'ephemeral' }, eager_input_streaming: true };
    await fixture.createMessage(model, { tools: [{ ...READ_TOOL, ...anthropicFields }] });
    expect(JSON.stringify(fixture.lastUpstreamBody.tools)).not.toMatch(/input_examples|cache_control|eager/);
  });

  test('a server tool is omitted even if chosen, and is named in the system prompt and the log', async () => {
    const tools = [{ type: 'web_search_20250305', name: 'web_search' }, READ_TOOL];
    await fixture.createMessage(model, { tools, tool_choice: { type: 'tool', name: 'web_search' } });
    expect(fixture.requests[0]).toMatchObject({ toolNames: ['Read'], system: expect.stringContaining('web_search') });
    expect(fixture.lastUpstreamBody.tool_choice ?? fixture.lastUpstreamBody.toolConfig).toBeUndefined();
    await expect.poll(fixture.proxy.log).toContain('only Anthropic can run: web_search');
  });

  test('a deferred tool is declared only after a tool_reference in the history', async () => {
    const tools = [
      createTool('store', {}, { defer_loading: true }),
      createTool('ToolSearch'),
      createTool('other', {}, { defer_loading: true }),
    ];
    await fixture.createMessage(model, { tools });
    const searchResult = createUserMessage(
      createToolResult('a', [{ type: 'tool_reference', tool_name: 'store' }]),
      'Tool loaded.',
    );
    await fixture.createMessage(model, {
      tools,
      messages: [createUserMessage('Go'), createAssistantMessage(createToolUse('a', 'ToolSearch')), searchResult],
    });
    expect(fixture.requests.map(({ toolNames }) => toolNames)).toEqual([['ToolSearch'], ['ToolSearch', 'store']]);
  });

  test("deferred tools are declared if the search tool is one of Anthropic's server tools", async () => {
    const search = { type: 'tool_search_tool_regex_20251119', name: 'tool_search_tool_regex' };
    await fixture.createMessage(model, { tools: [search, createTool('store', {}, { defer_loading: true })] });
    expect(fixture.requests[0].toolNames).toEqual(['store']);
  });

  test('tool_addition and tool_removal blocks update the declared tools', async () => {
    const content = [
      { type: 'tool_addition', tool: { type: 'tool_definition', definition: createTool('New') } },
      { type: 'tool_removal', tool: { type: 'tool_reference', name: 'Read' } },
    ];
    await fixture.createMessage(model, {
      tools: [READ_TOOL],
      messages: [createUserMessage('Go'), { role: 'system', content }],
    });
    expect(fixture.requests[0].toolNames).toEqual(['New']);
  });
});

describe('tool_choice', () => {
  const namedChoice = { type: 'function', function: { name: 'Read' } };

  test.each([
    [{ type: 'auto' }, { mode: 'AUTO' }, 'auto'],
    [{ type: 'any' }, { mode: 'ANY' }, 'required'],
    [{ type: 'none' }, { mode: 'NONE' }, 'none'],
    [{ type: 'tool', name: 'Read' }, { mode: 'ANY', allowedFunctionNames: ['Read'] }, namedChoice],
  ])(
    '%j becomes %j for Gemini and %j for chat completions',
    async (tool_choice, expectedGeminiConfig, expectedChatChoice) => {
      await fixture.createMessage('gemini', { tools: [READ_TOOL], tool_choice });
      expect(fixture.lastUpstreamBody.toolConfig.functionCallingConfig).toEqual(expectedGeminiConfig);
      await fixture.createMessage('openrouter', { tools: [READ_TOOL], tool_choice });
      expect(fixture.lastUpstreamBody.tool_choice).toEqual(expectedChatChoice);
    },
  );

  test.each([
    ['lmstudio', 'required'],
    ['ollama', undefined],
  ])('a named tool is the only one declared to %s, with tool_choice %s', async (model, expectedChoice) => {
    await fixture.createMessage(model, {
      tools: [createTool('Other'), READ_TOOL],
      tool_choice: { type: 'tool', name: 'Read' },
    });
    expect(fixture.requests[0].toolNames).toEqual(['Read']);
    expect(fixture.lastUpstreamBody.tool_choice).toEqual(expectedChoice);
  });

  test("strict and disable_parallel_tool_use are translated to the provider's parameters", async () => {
    const tools = [{ name: 'Act', strict: true, input_schema: { type: 'object', additionalProperties: false } }];
    await fixture.createMessage('openrouter', {
      tools,
      tool_choice: { type: 'auto', disable_parallel_tool_use: true },
    });
    expect(fixture.lastUpstreamBody).toMatchObject({
      parallel_tool_calls: false,
      tools: [{ function: { strict: true } }],
    });
    await fixture.createMessage('gemini', { tools });
    expect(fixture.lastUpstreamBody.toolConfig.functionCallingConfig.mode).toBe('VALIDATED');
  });

  test('an undeclared tool name returns 400 that names it', async () => {
    const error = await fixture.getError('gemini', { tools: [READ_TOOL], tool_choice: { type: 'tool', name: 'Nope' } });
    expect(error).toMatchObject({ status: 400, message: expect.stringContaining('tool_choice.name: "Nope"') });
  });
});
