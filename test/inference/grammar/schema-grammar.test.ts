import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createGrammarCursor } from '../../../src/inference/chat/constrained-decoding.ts';
import { stringifyWithSpaces } from '../../../src/inference/chat/tool-call-format.ts';
import { consumeText } from '../../../src/inference/grammar/combinators.ts';
import { createSchemaGrammar } from '../../../src/inference/grammar/schema-grammar.ts';
import { getValidationErrors } from '../schemas.ts';

const boundMargin = fc.nat(3);
const text = fc.oneof(fc.string({ maxLength: 6 }), fc.string({ unit: 'binary', maxLength: 3 }));
const key = text.filter((name) => !(name in {}));

/** Generates a schema and a value that satisfies it. */
const { object: schemaWithValue } = fc.letrec((tie) => ({
  any: fc.oneof({ maxDepth: 3 }, tie('leaf'), tie('array'), tie('object'), tie('union')),
  leaf: fc.oneof(
    fc.boolean().map((value) => ({ value, schema: { type: 'boolean' } })),
    fc.constant({ value: null, schema: { type: ['string', 'null'] } }),
    fc.tuple(text, text).map(([value, other]) => ({ value, schema: { enum: [...new Set([other, value])] } })),
    fc.tuple(text, boundMargin, boundMargin).map(([value, below, above]) => ({
      value,
      schema: {
        type: 'string',
        minLength: Math.max(0, [...value].length - below),
        maxLength: [...value].length + above,
      },
    })),
    fc.tuple(fc.integer(), boundMargin, boundMargin).map(([value, below, above]) => ({
      value,
      schema: { type: 'integer', minimum: value - below, exclusiveMaximum: value + above + 1 },
    })),
    fc.tuple(fc.integer({ min: -9999, max: 9999 }), boundMargin, boundMargin).map(([cents, below, above]) => ({
      value: cents / 100,
      schema: { type: 'number', exclusiveMinimum: (cents - below - 1) / 100, maximum: (cents + above) / 100 },
    })),
  ),
  array: fc.tuple(tie('any'), fc.nat(2), boundMargin).map(([item, length, above]) => ({
    value: Array(length).fill(item.value),
    schema: { type: 'array', items: item.schema, minItems: length, maxItems: length + above },
  })),
  object: fc
    .uniqueArray(fc.tuple(key, tie('any'), fc.constantFrom('required', 'given', 'absent')), {
      maxLength: 3,
      selector: ([name]) => name,
    })
    .map((members) => ({
      value: Object.fromEntries(
        members.flatMap(([name, { value }, presence]) => (presence === 'absent' ? [] : [[name, value]])),
      ),
      schema: {
        type: 'object',
        properties: Object.fromEntries(members.map(([name, { schema }]) => [name, schema])),
        required: members.flatMap(([name, , presence]) => (presence === 'required' ? [name] : [])),
        additionalProperties: false,
      },
    })),
  union: fc
    .tuple(tie('any'), tie('any'))
    .map(([other, { value, schema }]) => ({ value, schema: { anyOf: [other.schema, schema] } })),
}));

const PROPERTY_OPTIONS = { seed: 7, numRuns: 150 };

/** Expects `prefix`, followed by the cursor's completion, to satisfy `schema`. */
function expectValidCompletion(prefix, cursor, schema) {
  expect(getValidationErrors(JSON.parse(prefix + cursor.completion), schema)).toEqual([]);
}

test('any valid value is accepted, and each of its prefixes has a valid completion', () => {
  const property = fc.property(
    schemaWithValue,
    fc.constantFrom(JSON.stringify, stringifyWithSpaces),
    ({ schema, value }, serialize) => {
      let grammar = createSchemaGrammar(schema);
      let prefix = '';
      for (const character of serialize(value)) {
        prefix += character;
        grammar = consumeText(grammar, character);
        const cursor = createGrammarCursor(grammar);
        expect(cursor, prefix).toBeDefined();
        expectValidCompletion(prefix, cursor, schema);
      }
      expect(prefix).toSatisfy(() => grammar.isComplete(), 'the grammar is complete');
    },
  );
  fc.assert(property, PROPERTY_OPTIONS);
});

test('any random character that the grammar accepts leaves a valid completion', () => {
  const randomSteps = fc.array(fc.tuple(fc.nat(4), fc.constantFrom(...'"\\,:[]{}-.019eutn \n\ud83d')), {
    maxLength: 60,
    size: 'max',
  });
  const property = fc.property(schemaWithValue, randomSteps, ({ schema }, steps) => {
    let cursor = createGrammarCursor(createSchemaGrammar(schema));
    let prefix = '';
    for (const [completionLength, randomCharacter] of steps) {
      const delta = [...cursor.completion].slice(0, -1).slice(0, completionLength).join('') + randomCharacter;
      const nextCursor = createGrammarCursor(consumeText(cursor.grammar, delta));
      if (!nextCursor) continue;
      prefix += delta;
      cursor = nextCursor;
      expectValidCompletion(prefix, cursor, schema);
    }
  });
  fc.assert(property, PROPERTY_OPTIONS);
});
