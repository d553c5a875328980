// JSON Schema analysis for the grammar: expansion to disjunctive normal form, keyword lookup and dialect normalization.
import type { InstanceType, Schema } from '@cfworker/json-schema';

export type AnySchema = Schema | boolean;

/** Schemas that a value must all satisfy. Their references and alternatives are already expanded. */
export type Conjunction = Schema[];

type ReferenceResolver = (schema: Schema) => AnySchema;

const MAX_CONJUNCTIONS = 256;
/** References that branch at every level would take exponential time, both here and in the validator. */
const MAX_EXPANSIONS = 10_000;
const JSON_TYPES: InstanceType[] = ['string', 'number', 'boolean', 'null', 'object', 'array'];
/** Python and Go regular expression syntax, with its JavaScript equivalent. */
const REGEX_SYNTAX_EQUIVALENTS: Record<string, string> = { '(?P<': '(?<', '\\A': '^', '\\Z': '$', '\\z': '$' };

/**
 * Expands `schemas` into alternative conjunctions: a value satisfies all of `schemas` only if it satisfies one of them.
 * Returns an empty list if that takes more than `MAX_EXPANSIONS` steps.
 */
export function expandToConjunctions(schemas: AnySchema[], resolveReference: ReferenceResolver): Conjunction[] {
  let expansionCount = 0;
  function addSchema(conjunctions: Conjunction[], schema: AnySchema): Conjunction[] {
    if (++expansionCount > MAX_EXPANSIONS) return [];
    if (typeof schema === 'boolean') return schema ? conjunctions : [];
    const withoutSchema = conjunctions.filter((conjunction) => !conjunction.includes(schema));
    if (withoutSchema.length === 0) return conjunctions;
    const expanded = getDisjunctions(schema, resolveReference).reduce(
      (current, alternatives) =>
        alternatives.flatMap((alternative) => addSchema(current, alternative)).slice(0, MAX_CONJUNCTIONS),
      withoutSchema.map((conjunction) => [...conjunction, schema]),
    );
    return [...conjunctions.filter((conjunction) => conjunction.includes(schema)), ...expanded];
  }
  const conjunctions = schemas.reduce(addSchema, [[]]);
  return expansionCount > MAX_EXPANSIONS ? [] : conjunctions;
}

/** Returns lists of subschemas. A valid value satisfies at least one subschema of each list. */
function getDisjunctions(schema: Schema, resolveReference: ReferenceResolver): AnySchema[][] {
  const disjunctions: AnySchema[][] = (schema.allOf ?? []).map((subschema) => [subschema]);
  if (schema.$ref) disjunctions.push([resolveReference(schema)]);
  if (schema.anyOf) disjunctions.push(schema.anyOf);
  if (schema.oneOf) disjunctions.push(schema.oneOf);
  if (schema.if) disjunctions.push([{ allOf: [schema.if, schema.then ?? {}] }, schema.else ?? true]);
  return disjunctions;
}

/** Returns the value of `keyword` from each schema of `conjunction` that sets it. */
export function getKeywordValues<Keyword extends string>(
  conjunction: Conjunction,
  keyword: Keyword,
): NonNullable<Schema[Keyword]>[] {
  return conjunction.map((schema) => schema[keyword]).filter((value) => value !== undefined && value !== null);
}

export function getLowerBound(conjunction: Conjunction, keyword: `min${string}`): number {
  return Math.max(0, ...getKeywordValues(conjunction, keyword));
}

export function getUpperBound(conjunction: Conjunction, keyword: `max${string}`): number {
  return Math.min(...getKeywordValues(conjunction, keyword));
}

/** Returns the values listed by `const` or `enum`, or undefined if `conjunction` has neither keyword. */
export function getEnumeratedValues(conjunction: Conjunction): unknown[] | undefined {
  const constSchema = conjunction.find((schema) => 'const' in schema);
  return constSchema ? [constSchema.const] : getKeywordValues(conjunction, 'enum')[0];
}

/** Intersects the `type` keywords. If there is none, the type is inferred from object and array keywords. */
export function getAllowedTypes(conjunction: Conjunction): InstanceType[] {
  const typeLists = getKeywordValues(conjunction, 'type').map((type) => [type].flat());
  if (typeLists.length === 0) {
    if (conjunction.some((schema) => schema.properties ?? schema.required)) return ['object'];
    return conjunction.some((schema) => schema.items ?? schema.prefixItems) ? ['array'] : JSON_TYPES;
  }
  const isAllowed = (type: InstanceType): boolean =>
    typeLists.every((types) => types.includes(type) || (type === 'integer' && types.includes('number')));
  return [...new Set(typeLists.flat())].filter(isAllowed);
}

/** Rewrites one subschema in place, from an older draft or a vendor's dialect to the draft that the validator reads. */
export function normalizeDialect(schema: Schema): void {
  // Go and Python serialize an unset keyword as null.
  for (const [keyword, value] of Object.entries(schema)) {
    if (value === null && keyword !== 'const') delete schema[keyword];
  }
  if (typeof schema.type === 'string') schema.type = parseTypeName(schema.type);
  const { pattern, patternProperties, exclusiveMinimum, exclusiveMaximum } = schema;
  if (typeof pattern === 'string') schema.pattern = normalizePattern(pattern);
  if (patternProperties) {
    const entries = Object.entries(patternProperties).map(([key, subschema]) => [normalizePattern(key), subschema]);
    schema.patternProperties = Object.fromEntries(entries);
  }
  if (typeof exclusiveMinimum === 'boolean') schema.exclusiveMinimum = exclusiveMinimum ? schema.minimum : undefined;
  if (typeof exclusiveMaximum === 'boolean') schema.exclusiveMaximum = exclusiveMaximum ? schema.maximum : undefined;
}

/** Google's schemas use upper-case type names. An unknown name such as `any` returns undefined: no constraint. */
function parseTypeName(name: string): InstanceType | undefined {
  return [...JSON_TYPES, 'integer' as const].find((type) => type === name.toLowerCase());
}

/** Throws for an invalid pattern. Grammars are built lazily during generation, too late to reject the request. */
function normalizePattern(pattern: string): string {
  const unicodePattern = toUnicodePattern(pattern);
  RegExp(unicodePattern, 'u');
  return unicodePattern;
}

/** Validators use Unicode mode, which rejects syntax that other languages allow: `\_`, `[\w-.]`, an unmatched brace. */
function toUnicodePattern(pattern: string): string {
  return pattern.replace(/\\[pu]\{.*?\}|\{\d+,?\d*\}|\\[dsw]-|\\.|[{}]|\(\?P</gi, (sequence) => {
    const lastCharacter = sequence.slice(-1);
    const equivalent = REGEX_SYNTAX_EQUIVALENTS[sequence];
    if (equivalent) return equivalent;
    if (sequence.length === 1) return toHexEscape(sequence);
    if (!/[ !"#%&',:;<=>@_`~-]/.test(lastCharacter)) return sequence;
    return (sequence.length > 2 ? sequence.slice(0, 2) : '') + toHexEscape(lastCharacter);
  });
}

function toHexEscape(character: string): string {
  return `\\x${character.charCodeAt(0).toString(16)}`;
}
