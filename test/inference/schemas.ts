import { Ajv2020 } from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';

const ajv = addFormats(new Ajv2020({ strict: false, multipleOfPrecision: 6 }));

/** Validates with Ajv, which is independent of the validator in `src`. Returns an empty list for a valid value. */
export function getValidationErrors(value, schema) {
  const validate = ajv.compile(schema);
  return validate(value) ? [] : [JSON.stringify(value), ajv.errorsText(validate.errors)];
}

export const createObjectSchema = (properties, keywords = {}) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  ...keywords,
});

const STRING = { type: 'string' };
const INTEGER = { type: 'integer' };
const wrapInObject = (schema, keywords) => createObjectSchema({ value: schema }, keywords);
const createArraySchema = (items, keywords) => wrapInObject({ type: 'array', items, ...keywords });
const createFormatSchema = (format) => wrapInObject({ type: 'string', format });
const createReference = (name) => ({ $ref: `#/$defs/${name}` });

/** Tool input schemas, named after the feature that each one exercises. */
export const SCHEMAS = {
  'no properties': { type: 'object', properties: {} },
  'only a type keyword': { type: 'object' },
  'optional properties': { type: 'object', properties: { a: STRING, ab: INTEGER }, additionalProperties: false },
  'several types': createObjectSchema({
    name: STRING,
    age: INTEGER,
    height: { type: 'number' },
    alive: { type: 'boolean' },
  }),
  'a nullable string': wrapInObject({ type: ['string', 'null'] }),
  'any value': wrapInObject({}),
  'an undeclared required key': { type: 'object', required: ['surprise'] },
  'keys named like keywords': createObjectSchema({
    pattern: STRING,
    format: STRING,
    type: STRING,
    $schema: STRING,
    id: STRING,
  }),
  'keys that need escapes': createObjectSchema({ 'a "b"\\': STRING, 名前: INTEGER, constructor: STRING }),
  'a forbidden key': { type: 'object', properties: { no: false, yes: true } },
  'an enum of strings': wrapInObject({ enum: ['', 'red', 'reddish', 'a "quoted" one'] }),
  'an enum in other scripts': wrapInObject({ enum: ['日本', '中国', '🙂'] }),
  'an enum of numbers': wrapInObject({ type: 'integer', enum: [1, 10, 100, 'x'] }),
  'a constant object': wrapInObject({ const: { a: [1, null] } }),
  'a narrow integer': wrapInObject({ type: 'integer', minimum: 1990, maximum: 1992 }),
  'a negative integer': wrapInObject({ type: 'integer', exclusiveMinimum: -120, exclusiveMaximum: -117 }),
  'a fraction': wrapInObject({ type: 'number', exclusiveMinimum: 0, exclusiveMaximum: 0.001 }),
  'a multiple': wrapInObject({ type: 'integer', multipleOf: 17, minimum: 100, maximum: 9999 }),
  'a price': wrapInObject({ type: 'number', multipleOf: 0.25, minimum: 0.3, maximum: 500 }),
  'safe integer bounds': wrapInObject({ type: 'integer', minimum: -9007199254740991, maximum: 9007199254740991 }),
  'string lengths': wrapInObject({ type: 'string', minLength: 12, maxLength: 14 }),
  'a pattern': wrapInObject({ type: 'string', pattern: '^[A-Z]{3}-\\d{4}$' }),
  'an unanchored pattern': wrapInObject({ type: 'string', pattern: '\\.tsx?$', maxLength: 30 }),
  'a pattern with lengths': wrapInObject({
    type: 'string',
    pattern: '^[a-z]+(-[a-z]+)*$',
    minLength: 8,
    maxLength: 12,
  }),
  'a pattern with lookaheads': wrapInObject({ type: 'string', pattern: '^(?=.*\\d)(?=.*[A-Z])\\w{6,10}$' }),
  'a pattern of quotes and letters': wrapInObject({ type: 'string', pattern: '^"\\p{Lu}\\\\\\n$' }),
  'a date': createFormatSchema('date'),
  'a date and time': createFormatSchema('date-time'),
  'an email address': createFormatSchema('email'),
  'a URI': createFormatSchema('uri'),
  'a UUID': createFormatSchema('uuid'),
  'network addresses': createObjectSchema({ four: { ...STRING, format: 'ipv4' }, six: { ...STRING, format: 'ipv6' } }),
  'uncommon formats': createObjectSchema(
    Object.fromEntries(
      ['time', 'hostname', 'relative-json-pointer'].map((format, index) => [index, { ...STRING, format }]),
    ),
  ),
  base64: createFormatSchema('byte'),
  'a duration': createFormatSchema('duration'),
  'an array without items': wrapInObject({ type: 'array' }),
  'an array with length bounds': createArraySchema(INTEGER, { minItems: 3, maxItems: 4 }),
  'unique members of an enum': createArraySchema({ enum: ['a', 'b', 'c', 'd'] }, { minItems: 4, uniqueItems: true }),
  'unique strings': createArraySchema({ ...STRING, maxLength: 8 }, { minItems: 3, maxItems: 5, uniqueItems: true }),
  'an array with contains': createArraySchema(INTEGER, { contains: { const: 42 }, maxItems: 3 }),
  'a tuple': createArraySchema(false, { prefixItems: [STRING, INTEGER, { type: 'boolean' }], minItems: 3 }),
  'an array of objects': createArraySchema(
    createObjectSchema({ content: STRING, status: { enum: ['pending', 'done'] } }),
    {
      minItems: 1,
    },
  ),
  'deep nesting': wrapInObject(
    wrapInObject(wrapInObject(wrapInObject(wrapInObject(wrapInObject(wrapInObject(INTEGER)))))),
  ),
  'a map': wrapInObject({ type: 'object', additionalProperties: INTEGER, minProperties: 2, maxProperties: 3 }),
  propertyNames: wrapInObject({ type: 'object', propertyNames: { pattern: '^x-[a-z]{1,4}$' }, minProperties: 1 }),
  patternProperties: wrapInObject({
    patternProperties: { '^n\\d$': INTEGER },
    additionalProperties: false,
    type: 'object',
    minProperties: 1,
  }),
  'a tagged union': wrapInObject({
    oneOf: [
      createObjectSchema({ kind: { const: 'a' }, a: STRING }),
      createObjectSchema({ kind: { const: 'b' }, b: INTEGER }),
    ],
  }),
  'overlapping alternatives': wrapInObject({
    oneOf: [
      { ...INTEGER, multipleOf: 2 },
      { ...INTEGER, multipleOf: 3 },
    ],
  }),
  'a non-integer number': wrapInObject({ oneOf: [INTEGER, { type: 'number' }] }),
  'one of two keys': {
    type: 'object',
    properties: { a: STRING, b: STRING },
    oneOf: [{ required: ['a'] }, { required: ['b'] }],
  },
  'an intersection': {
    type: 'object',
    allOf: [wrapInObject({ type: 'number', minimum: 5 }), wrapInObject({ ...INTEGER, maximum: 7 })],
  },
  'a negation': wrapInObject({ type: 'string', maxLength: 3, not: { enum: ['', 'a'] } }),
  'a condition': createObjectSchema(
    { kind: { enum: ['file', 'url'] } },
    JSON.parse(
      '{"if": {"properties": {"kind": {"const": "file"}}}, "then": {"required": ["path"]}, "else": {"required": ["url"]}}',
    ),
  ),
  'dependent keys': { ...createObjectSchema({ card: INTEGER }), dependentRequired: { card: ['code'] } },
  'a reference': wrapInObject(createReference('point'), {
    $defs: { point: createObjectSchema({ x: INTEGER, y: INTEGER }) },
  }),
  'a tree': createObjectSchema({ name: STRING, children: { type: 'array', items: { $ref: '#' }, maxItems: 2 } }),
  'a recursive branch before the base case': wrapInObject(createReference('term'), {
    $defs: {
      term: { anyOf: [createReference('sum'), createReference('leaf')] },
      sum: createObjectSchema({ l: createReference('term'), r: createReference('term') }),
      leaf: INTEGER,
    },
  }),
};
