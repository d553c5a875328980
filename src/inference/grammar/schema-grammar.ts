// Compiles a JSON Schema to a grammar. Objects and arrays are handled here; strings and numbers have their own files.
import { deepCompareStrict, dereference, type InstanceType, type Schema, validate } from '@cfworker/json-schema';
import {
  EMPTY,
  filterMatches,
  type Grammar,
  matchAny,
  matchContainer,
  matchLiteral,
  matchPreferringFirst,
  matchSeparator,
  matchSequence,
  matchThen,
  NO_MATCH,
} from './combinators.ts';
import {
  type AnySchema,
  type Conjunction,
  expandToConjunctions,
  getAllowedTypes,
  getEnumeratedValues,
  getKeywordValues,
  getLowerBound,
  getUpperBound,
  normalizeDialect,
} from './json-schema.ts';
import { createNumberGrammar } from './number-grammar.ts';
import { createStringGrammar } from './string-grammar.ts';

/** Compiles and validates the subschemas of one root schema, against which their references are resolved. */
interface SchemaCompiler {
  createGrammar(schemas: AnySchema[]): Grammar;
  isValid(value: unknown, schemas: AnySchema[]): boolean;
}

const GRAMMAR_FACTORIES: Record<InstanceType, (conjunction: Conjunction, compiler: SchemaCompiler) => Grammar> = {
  object: (conjunction, compiler) => matchContainer('{', () => matchRemainingProperties(conjunction, [], compiler)),
  array: (conjunction, compiler) => matchContainer('[', () => matchRemainingItems(conjunction, [], compiler)),
  string: createStringGrammar,
  number: (conjunction) => createNumberGrammar(conjunction, 'number'),
  integer: (conjunction) => createNumberGrammar(conjunction, 'integer'),
  boolean: () => matchAny([matchLiteral('false'), matchLiteral('true')]),
  null: () => matchLiteral('null'),
};

/**
 * Returns the grammar of the JSON texts that satisfy `schema`. Types, properties, bounds and patterns constrain each
 * character. Each complete value is also validated, which enforces the remaining keywords, such as `not`.
 */
export function createSchemaGrammar(schema: AnySchema): Grammar {
  const root: AnySchema =
    typeof schema === 'object' ? JSON.parse(JSON.stringify({ ...schema, $schema: undefined })) : schema;
  const subschemasByUri = dereference(root);
  function resolveReference({ $ref, __absolute_ref__ }: Schema): AnySchema {
    const target = subschemasByUri[__absolute_ref__ ?? ''];
    if (target === undefined) throw new Error(`it refers to ${$ref}, which it does not define`);
    return target;
  }
  const compiler: SchemaCompiler = {
    isValid: (value, schemas) => schemas.every((subschema) => validate(value, subschema, {}, subschemasByUri).valid),
    createGrammar(schemas) {
      const conjunctions = expandToConjunctions(schemas, resolveReference);
      const grammar = matchAny(conjunctions.map((conjunction) => matchConjunction(conjunction, compiler)));
      return filterMatches(grammar, (text) => compiler.isValid(JSON.parse(text), schemas));
    },
  };
  for (const subschema of new Set(Object.values(subschemasByUri).filter((value) => typeof value === 'object'))) {
    if (subschema.$ref) resolveReference(subschema);
    normalizeDialect(subschema);
  }
  return compiler.createGrammar([root]);
}

function matchConjunction(conjunction: Conjunction, compiler: SchemaCompiler): Grammar {
  const values = getEnumeratedValues(conjunction)?.filter((value) => compiler.isValid(value, conjunction));
  if (values) return matchAny(values.map((value) => matchLiteral(JSON.stringify(value))));
  return matchAny(getAllowedTypes(conjunction).map((type) => GRAMMAR_FACTORIES[type]?.(conjunction, compiler)));
}

/** Matches the rest of an object after `usedKeys`. Properties may appear in any order, each at most once. */
function matchRemainingProperties(base: Conjunction, usedKeys: string[], compiler: SchemaCompiler): Grammar {
  const conjunction = [...base, ...getDependentSchemas(base, usedKeys).filter((schema) => typeof schema === 'object')];
  const getValueSchemas = (key: string): AnySchema[] =>
    conjunction.flatMap((schema) => getPropertySchemas(schema, key));
  const isKeyAvailable = (key: string): boolean => !usedKeys.includes(key) && !getValueSchemas(key).includes(false);
  const missingKeys = getKeywordValues(conjunction, 'required')
    .flat()
    .filter((key) => typeof key === 'string' && !usedKeys.includes(key));
  const declaredKeys = [
    ...new Set([...missingKeys, ...getKeywordValues(conjunction, 'properties').flatMap(Object.keys)]),
  ];

  function matchNextProperty(): Grammar {
    const keyGrammars = [
      ...declaredKeys.filter((key) => !usedKeys.includes(key)).map((key) => matchLiteral(JSON.stringify(key))),
      matchUndeclaredKey(conjunction, declaredKeys, compiler),
    ];
    const keyGrammar = filterMatches(matchPreferringFirst(keyGrammars), (text) => isKeyAvailable(JSON.parse(text)));
    return matchThen(keyGrammar, (text) => {
      const key: string = JSON.parse(text);
      return matchThen(matchSequence(matchSeparator(':'), compiler.createGrammar(getValueSchemas(key))), () =>
        matchRemainingProperties(base, [...usedKeys, key], compiler),
      );
    });
  }

  const canClose = missingKeys.length === 0 && usedKeys.length >= getLowerBound(conjunction, 'minProperties');
  const canAppend = usedKeys.length < getUpperBound(conjunction, 'maxProperties');
  return matchPreferringFirst([
    canClose ? matchLiteral('}') : NO_MATCH,
    canAppend ? matchThen(usedKeys.length > 0 ? matchSeparator(',') : EMPTY, matchNextProperty) : NO_MATCH,
  ]);
}

/** Undeclared keys are allowed only if the schema calls for them; in any other object they are model errors. */
function matchUndeclaredKey(conjunction: Conjunction, declaredKeys: string[], compiler: SchemaCompiler): Grammar {
  const matchKey = (keySchema: Schema): Grammar =>
    compiler.createGrammar([keySchema, ...getKeywordValues(conjunction, 'propertyNames')]);
  const patterns = getKeywordValues(conjunction, 'patternProperties').flatMap(Object.keys);
  const additionalSchemas = getKeywordValues(conjunction, 'additionalProperties');
  const isMap = getKeywordValues(conjunction, 'properties').length + patterns.length === 0;
  const isOpen =
    isMap || additionalSchemas.length > 0 || declaredKeys.length < getLowerBound(conjunction, 'minProperties');
  return matchAny([
    ...patterns.map((pattern) => matchKey({ type: 'string', pattern })),
    isOpen && !additionalSchemas.includes(false) ? matchKey({ type: 'string', minLength: 1 }) : undefined,
  ]);
}

function getPropertySchemas(schema: Schema, key: string): AnySchema[] {
  const byName = Object.entries(schema.properties ?? {}).filter(([name]) => name === key);
  const byPattern = Object.entries(schema.patternProperties ?? {}).filter(([pattern]) =>
    RegExp(pattern, 'u').test(key),
  );
  const subschemas = [...byName, ...byPattern].map(([, subschema]) => subschema);
  return subschemas.length > 0 ? subschemas : [schema.additionalProperties ?? true];
}

/** Returns the schemas that apply to an object because it contains `usedKeys`. */
function getDependentSchemas(conjunction: Conjunction, usedKeys: string[]): AnySchema[] {
  return ['dependentRequired', 'dependentSchemas', 'dependencies']
    .flatMap((keyword) => getKeywordValues(conjunction, keyword))
    .flatMap((dependenciesByKey) => Object.entries<AnySchema | string[]>(dependenciesByKey))
    .filter(([key]) => usedKeys.includes(key))
    .map(([, dependency]) => (Array.isArray(dependency) ? { required: dependency } : dependency));
}

/** Matches the rest of an array after `items`. */
function matchRemainingItems(conjunction: Conjunction, items: unknown[], compiler: SchemaCompiler): Grammar {
  const itemSchemas = conjunction.map((schema) => getItemSchema(schema, items.length));
  const unsatisfiedContains = conjunction.flatMap(({ contains, minContains = 1 }) =>
    contains && items.filter((item) => compiler.isValid(item, [contains])).length < minContains ? [contains] : [],
  );

  function matchNextItem(): Grammar {
    const anyItem = matchPreferringFirst([
      ...unsatisfiedContains.map((contains) => compiler.createGrammar([...itemSchemas, contains])),
      compiler.createGrammar(itemSchemas),
    ]);
    const isUnique = (text: string): boolean => !items.some((item) => deepCompareStrict(item, JSON.parse(text)));
    const itemGrammar = conjunction.some((schema) => schema.uniqueItems) ? filterMatches(anyItem, isUnique) : anyItem;
    return matchThen(itemGrammar, (text) => matchRemainingItems(conjunction, [...items, JSON.parse(text)], compiler));
  }

  const canClose = unsatisfiedContains.length === 0 && items.length >= getLowerBound(conjunction, 'minItems');
  const canAppend = items.length < getUpperBound(conjunction, 'maxItems') && !itemSchemas.includes(false);
  return matchPreferringFirst([
    canClose ? matchLiteral(']') : NO_MATCH,
    canAppend ? matchThen(items.length > 0 ? matchSeparator(',') : EMPTY, matchNextItem) : NO_MATCH,
  ]);
}

/** Supports both tuple forms: `prefixItems` with `items`, and the older `items` array with `additionalItems`. */
function getItemSchema({ items, prefixItems, additionalItems }: Schema, index: number): AnySchema {
  const [tupleSchemas, restSchema] = Array.isArray(items) ? [items, additionalItems] : [prefixItems, items];
  return tupleSchemas?.[index] ?? restSchema ?? true;
}
