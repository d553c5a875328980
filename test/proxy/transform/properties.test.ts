import Ajv from 'ajv';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toGeminiSchema } from '../../../src/proxy/transform/gemini-schema.ts';
import { repairHistory } from '../../../src/proxy/transform/history-repair.ts';
import { HOSTED_PROVIDERS } from '../../fakes/provider.ts';
import {
  createAssistantMessage,
  createTextBlock,
  createToolResult,
  createToolUse,
  createUserMessage,
  READ_TOOL,
  useProxyFixture,
} from '../fixture.ts';

const fixture = useProxyFixture();

describe('toGeminiSchema', () => {
  const names = fc.constantFrom('a', 'const', 'enum', 'items', 'pattern');
  const scalars = fc.constantFrom('', 'a', 'b', '1', 0, 1, 2, 4, 1.5, null);
  const leaves = fc.oneof(
    fc.constantFrom(
      { type: 'string', minLength: 1 },
      { type: 'number', exclusiveMinimum: 1 },
      { type: ['string', 'null'] },
      { type: 'array' },
      { type: 'string', items: {} },
    ),
    scalars.map((constant) => ({ const: constant })),
    fc.record(
      {
        enum: fc.uniqueArray(scalars, { minLength: 1 }),
        type: fc.constantFrom('string', 'integer', 'number'),
        maximum: fc.constant(1),
      },
      { requiredKeys: ['enum'] },
    ),
  );
  const createArbitrarySchema = (leaf) =>
    fc.letrec((tie) => ({
      schema: fc.oneof(
        { maxDepth: 2 },
        leaf,
        fc.record({ type: fc.constant('array'), items: tie('schema') }),
        fc.record({ anyOf: fc.array(tie('schema'), { minLength: 1, maxLength: 2 }) }),
        fc.record({
          properties: fc.dictionary(names, tie('schema')),
          required: fc.uniqueArray(names, { maxLength: 1 }),
          additionalProperties: fc.boolean(),
        }),
      ),
    })).schema;
  const schemas = fc.record({
    allOf: fc.tuple(createArbitrarySchema(fc.oneof(leaves, fc.constant({ $ref: '#/$defs/shared' })))),
    $defs: fc.record({ shared: createArbitrarySchema(leaves) }),
  });
  const values = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 2 },
      scalars,
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(names, tie('value'), { maxKeys: 2 }),
    ),
  })).value;

  test('any schema converts to one that accepts the same values and has no keyword that Gemini rejects', () => {
    const ajv = new Ajv({ strict: false, validateSchema: false });
    const property = fc.property(schemas, fc.array(values, { minLength: 40, maxLength: 40 }), (schema, samples) => {
      const schemaJson = JSON.stringify(schema);
      const converted = toGeminiSchema(JSON.parse(schemaJson));
      expect(JSON.stringify(converted)).not.toMatch(/"\$ref"|"\$defs"|"const":[^{]|"enum":\[("[^"]+",)*(""|[^"])/);
      const [validateOriginal, validateConverted] = [JSON.parse(schemaJson), converted].map((candidate) =>
        ajv.compile(candidate),
      );
      const plainSamples = JSON.parse(JSON.stringify(samples));
      expect(plainSamples.filter((value) => validateConverted(value))).toEqual(
        plainSamples.filter((value) => validateOriginal(value)),
      );
    });
    fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe('repairHistory', () => {
  const ids = fc.constantFrom('a', 'b', 'c', '', 'odd:id', 'x'.repeat(46));
  const texts = fc.constantFrom('', ' ', 'SAID').map(createTextBlock);
  const thinkingBlock = fc.constant({ type: 'thinking', thinking: 'Hmm', signature: '' });
  const results = fc
    .tuple(ids, fc.constantFrom('', 'SAID', [], [createTextBlock('')], [createTextBlock('SAID')]))
    .map((parts) => createToolResult(...parts));
  const createArbitraryMessage = (createMessage, ...blocks) =>
    fc.array(fc.oneof(...blocks), { maxLength: 3 }).map((content) => createMessage(...content));
  const histories = fc
    .array(
      fc.oneof(
        createArbitraryMessage(createUserMessage, texts, results),
        createArbitraryMessage(
          createAssistantMessage,
          texts,
          thinkingBlock,
          ids.map((id) => createToolUse(id)),
        ),
      ),
      { maxLength: 7 },
    )
    .map((messages) => [createUserMessage('Start'), ...messages, createUserMessage('Go on')]);
  const repairMessages = (messages) => repairHistory(messages, ({ type }) => type === 'thinking');

  test.each(HOSTED_PROVIDERS)('any history is accepted by %s with all of its tool calls and text', async (model) => {
    const countOccurrences = (json, word) => json.split(word).length - 1;
    const property = fc.asyncProperty(histories, async (messages) => {
      await fixture.createMessage(model, { tools: [READ_TOOL], messages, stream: false });
      const { json, toolResults } = fixture.requests.at(-1);
      expect(countOccurrences(json, 'SAID')).toBe(countOccurrences(JSON.stringify(messages), 'SAID'));
      expect(toolResults).toHaveLength(countOccurrences(JSON.stringify(messages), '"tool_use"'));
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });

  test('repair is idempotent, and appending messages does not change the repaired prefix', () => {
    const property = fc.property(histories, histories, (earlier, later) => {
      const repaired = repairMessages(earlier);
      expect(repairMessages(repaired)).toEqual(repaired);
      expect(repairMessages([...earlier, createAssistantMessage('Next'), ...later]).slice(0, repaired.length)).toEqual(
        repaired,
      );
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
