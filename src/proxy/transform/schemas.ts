// JSON Schema traversal, and the rewrites that more than one provider requires.
import { isJsonObject, type JsonObject } from '../../util/json.ts';
import { splitWords } from '../../util/text.ts';

export type JsonSchema = JsonObject;

/** Keywords whose value is a schema or an array of schemas. */
const SUBSCHEMA_KEYWORDS = new Set(
  splitWords(`
    items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties
    propertyNames anyOf oneOf allOf not if then else`),
);
/** Keywords whose value maps names to schemas. The tool chooses those names, and they may equal keywords. */
const SCHEMA_MAP_KEYWORDS = new Set(
  splitWords('properties patternProperties dependentSchemas dependencies $defs definitions'),
);

/** Returns a copy of `schema` with `transform` applied to each direct subschema. Examples and defaults are skipped. */
export function mapSubschemas(schema: JsonSchema, transform: (subschema: JsonSchema) => JsonSchema): JsonSchema {
  const transformValue = (value: unknown): unknown => (isJsonObject(value) ? transform(value) : value);
  const copy = { ...schema };
  for (const keyword in schema) {
    const value = schema[keyword];
    if (SUBSCHEMA_KEYWORDS.has(keyword)) {
      copy[keyword] = Array.isArray(value) ? value.map(transformValue) : transformValue(value);
    } else if (SCHEMA_MAP_KEYWORDS.has(keyword) && isJsonObject(value)) {
      const schemasByName = { ...value };
      for (const name in value) schemasByName[name] = transformValue(value[name]);
      copy[keyword] = schemasByName;
    }
  }
  return copy;
}

/** Strict providers require `items` on every array type and reject it on other types. Mutates `schema`. */
export function repairItemsKeyword(schema: JsonSchema): JsonSchema {
  const { type } = schema;
  if (type === 'array' || (Array.isArray(type) && type.includes('array'))) schema.items ??= {};
  else if (type !== undefined && 'items' in schema) delete schema.items;
  return schema;
}

export const repairItemsRecursively = (schema: JsonSchema): JsonSchema =>
  repairItemsKeyword(mapSubschemas(schema, repairItemsRecursively));

/** Function parameters must be an object schema with `properties`, even if the function has no parameters. */
export function toParametersSchema(schema: JsonSchema): JsonSchema {
  if (schema.type === 'object' && schema.properties) return schema;
  return { ...schema, type: 'object', properties: schema.properties ?? {} };
}

/** Older drafts write a tuple as an array under `items`, which is invalid once `$schema` is removed. */
export function convertTuple(schema: JsonSchema): JsonSchema {
  if (!Array.isArray(schema.items)) return schema;
  const { items, additionalItems = {}, ...rest } = schema;
  return { ...rest, prefixItems: items, items: additionalItems };
}
