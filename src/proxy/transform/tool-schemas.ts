// Rewrites a tool's parameter schema into the subset of JSON Schema that a provider accepts.
import type { ModelQuirks } from '../../config/model-quirks.ts';
import { isJsonObject } from '../../util/json.ts';
import { toGeminiSchema } from './gemini-schema.ts';
import { inlineReferences } from './schema-references.ts';
import {
  convertTuple,
  type JsonSchema,
  repairItemsKeyword,
  repairItemsRecursively,
  toParametersSchema,
} from './schemas.ts';

const ROOT_COMBINATORS = ['allOf', 'anyOf', 'oneOf'];

export function toToolSchema(schema: JsonSchema, dialect: ModelQuirks['schemaDialect']): JsonSchema {
  if (dialect === 'gemini') return toParametersSchema(toGeminiSchema(schema));
  if (dialect === 'moonshot') return toParametersSchema(flattenRoot(toMoonshotSchema(schema)));
  if (dialect === 'openai' && ROOT_COMBINATORS.some((keyword) => keyword in schema)) {
    return toParametersSchema(flattenRoot(inlineReferences(schema, repairItemsKeyword)));
  }
  return toParametersSchema(repairItemsRecursively(schema));
}

/** Moonshot rejects `type` beside `$ref` or `anyOf`, and a tuple under `items`. */
export const toMoonshotSchema = (root: JsonSchema): JsonSchema =>
  inlineReferences(root, (schema) => moveTypeIntoBranches(repairItemsKeyword(convertTuple(schema))));

function moveTypeIntoBranches(schema: JsonSchema): JsonSchema {
  const { type, ...rest } = schema;
  if (type === undefined || !Array.isArray(rest.anyOf)) return schema;
  const anyOf = rest.anyOf.map((branch) => (isJsonObject(branch) ? moveTypeIntoBranches({ type, ...branch }) : branch));
  return { ...rest, anyOf };
}

/**
 * Merges the branches of a combinator at the root, where OpenAI and Moonshot accept none, into one object schema.
 * The result accepts every input that `schema` accepts. `schema` must have no references.
 */
function flattenRoot(schema: JsonSchema): JsonSchema {
  if (!ROOT_COMBINATORS.some((keyword) => keyword in schema)) return schema;
  const { allOf, anyOf, oneOf, ...root } = schema;
  const toBranches = (value: unknown): JsonSchema[] =>
    Array.isArray(value) ? value.filter(isJsonObject).map(flattenRoot) : [];
  const getRequired = ({ required }: JsonSchema): unknown[] => (Array.isArray(required) ? required : []);
  const conjuncts = [root, ...toBranches(allOf)];
  const alternatives = [...toBranches(anyOf), ...toBranches(oneOf)];

  const variantsByName = new Map<string, Map<string, unknown>>();
  for (const { properties } of [...conjuncts, ...alternatives]) {
    for (const [name, property] of Object.entries(isJsonObject(properties) ? properties : {})) {
      variantsByName.set(name, (variantsByName.get(name) ?? new Map()).set(JSON.stringify(property), property));
    }
  }
  const properties = Array.from(variantsByName, ([name, variants]) => {
    const schemas = [...variants.values()];
    return [name, schemas.length === 1 ? schemas[0] : { anyOf: schemas }];
  });
  const commonRequired = getRequired(alternatives[0] ?? {}).filter((name) =>
    alternatives.every((alternative) => getRequired(alternative).includes(name)),
  );
  const required = [...new Set([...conjuncts.flatMap(getRequired), ...commonRequired])];
  return { ...root, properties: Object.fromEntries(properties), required };
}
