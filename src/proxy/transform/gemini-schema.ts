// Converts a JSON schema to the subset that Gemini accepts, and restores enum values in the arguments that it returns.
import { isJsonObject } from '../../util/json.ts';
import { expandSchemas, inlineReferences } from './schema-references.ts';
import { convertTuple, type JsonSchema, repairItemsKeyword } from './schemas.ts';

/** Returns `root` in the form that `parametersJsonSchema` accepts: references inlined, and only string enums. */
export const toGeminiSchema = (root: JsonSchema): JsonSchema =>
  inlineReferences(root, (schema) => declareRequiredProperties(repairItemsKeyword(convertEnum(convertTuple(schema)))));

const isNonEmptyString = (value: unknown): boolean => typeof value === 'string' && value !== '';

/** Gemini does not support `const`, and rejects enum members that are empty or not strings. */
function convertEnum(schema: JsonSchema): JsonSchema {
  if (!('const' in schema || Array.isArray(schema.enum))) return schema;
  const { const: constValue, enum: enumValues, ...rest } = schema;
  const members = 'const' in schema ? [constValue] : (enumValues as unknown[]);
  if (members.length === 0) return rest;
  if (members.every(isNonEmptyString)) return { type: 'string', ...rest, enum: members };
  const hint = `Allowed values: ${members.map((member) => JSON.stringify(member)).join(', ')}.`;
  const described = { ...rest, description: rest.description ? `${rest.description} ${hint}` : hint };
  const anyOf = toEnumAlternatives(members);
  const [firstAlternative = {}] = anyOf;
  const isMergeable = Object.entries(firstAlternative).every(
    ([key, value]) => (rest[key] ?? value) === value || (value === 'integer' && rest[key] === 'number'),
  );
  if (anyOf.length === 1 && isMergeable) return { ...described, ...firstAlternative };
  return rest.anyOf || anyOf.length === 0 ? described : { ...described, anyOf };
}

/** Returns schemas that together accept `members`, and that use `enum` only for non-empty strings. */
function toEnumAlternatives(members: unknown[]): JsonSchema[] {
  const alternatives: JsonSchema[] = [];
  const strings = members.filter(isNonEmptyString);
  if (strings.length > 0) alternatives.push({ type: 'string', enum: strings });
  if (members.includes('')) alternatives.push({ type: 'string', maxLength: 0 });
  for (const number of members.filter((member) => typeof member === 'number').sort((a, b) => a - b)) {
    const previous = alternatives.at(-1);
    const type = Number.isInteger(number) ? 'integer' : 'number';
    if (type === 'integer' && previous?.maximum === number - 1) previous.maximum = number;
    else alternatives.push({ type, minimum: number, maximum: number });
  }
  if (members.some((member) => typeof member === 'boolean')) alternatives.push({ type: 'boolean' });
  if (members.some(isJsonObject)) alternatives.push({ type: 'object' });
  if (members.some(Array.isArray)) alternatives.push({ type: 'array', items: {} });
  if (members.includes(null)) alternatives.push({ type: 'null' });
  return alternatives;
}

/** Gemini rejects an object schema whose `required` names a property that is not in `properties`. */
function declareRequiredProperties(schema: JsonSchema): JsonSchema {
  const { type, required, properties = {}, additionalProperties } = schema;
  if (type !== 'object' || !Array.isArray(required) || !isJsonObject(properties)) return schema;
  const missingNames = required.filter((name) => !Object.hasOwn(properties, name));
  if (missingNames.length === 0) return schema;
  const propertySchema = schema.patternProperties || !isJsonObject(additionalProperties) ? {} : additionalProperties;
  const addedProperties = Object.fromEntries(missingNames.map((name) => [name, propertySchema]));
  return { ...schema, properties: { ...properties, ...addedProperties } };
}

/**
 * Converts "2" back to 2 where the schema lists the number and not the string, because Gemini tends to quote enum
 * members. `schemas` are the subschemas of `root` that apply to `value`.
 */
export function restoreEnumValues(value: unknown, root: JsonSchema, schemas: unknown[] = [root]): unknown {
  const candidates = expandSchemas(schemas, root);
  if (candidates.length === 0) return value;
  if (typeof value === 'string') return restoreEnumMember(value, candidates);
  const restoreChild = (child: unknown, getChildSchema: (schema: JsonSchema) => unknown): unknown =>
    restoreEnumValues(child, root, candidates.map(getChildSchema));
  if (Array.isArray(value)) {
    return value.map((item, index) =>
      restoreChild(item, ({ prefixItems, items }) => (prefixItems as unknown[])?.[index] ?? items),
    );
  }
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, child]) => [
      key,
      restoreChild(child, (schema) => (schema.properties as JsonSchema)?.[key] ?? schema.additionalProperties),
    ]),
  );
}

const getEnumMembers = (schema: JsonSchema): unknown[] =>
  Array.isArray(schema.enum) ? schema.enum : 'const' in schema ? [schema.const] : [];

function restoreEnumMember(text: string, candidates: JsonSchema[]): unknown {
  const members = candidates.flatMap(getEnumMembers);
  const acceptsAnyString = candidates.some(
    (schema) => [schema.type].flat().includes('string') && getEnumMembers(schema).length === 0,
  );
  if (acceptsAnyString || members.includes(text)) return text;
  return (
    members.find((member) => (typeof member === 'number' || typeof member === 'boolean') && String(member) === text) ??
    text
  );
}
