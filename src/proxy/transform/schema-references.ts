// Follows the `$ref`s of a JSON schema, and inlines them for providers that cannot resolve them.
import { unescape as decodePercentEncoding } from 'node:querystring';
import { isJsonObject } from '../../util/json.ts';
import { warnOnce } from '../core/warnings.ts';
import { type JsonSchema, mapSubschemas } from './schemas.ts';

/** Limits the total size of repeated inlinings of a definition, which could otherwise double at each level. */
const MAX_REPEATED_INLINE_BYTES = 64 * 1024;
const MAX_INLINE_DEPTH = 40;
const REMOVED_KEYWORDS = ['$schema', '$id', '$comment', '$anchor', '$defs', 'definitions', '$ref'];

/** Returns `root` with its references inlined, and `rewrite` applied to each schema after its subschemas. */
export function inlineReferences(root: JsonSchema, rewrite: (schema: JsonSchema) => JsonSchema): JsonSchema {
  const inlinedSizes = new Map<JsonSchema, number>();
  const ancestors = new Set([root]);
  let remainingBytes = MAX_REPEATED_INLINE_BYTES;

  const tryReserveInlining = (target: JsonSchema, depth: number): boolean => {
    if (ancestors.has(target) || depth > MAX_INLINE_DEPTH) return false;
    const size = inlinedSizes.get(target);
    if (size === undefined) inlinedSizes.set(target, JSON.stringify(target).length);
    else if (size > remainingBytes) return false;
    else remainingBytes -= size;
    return true;
  };

  const inlineReference = (reference: string, depth: number): JsonSchema => {
    const target = resolveReference(root, reference);
    if (!target || !tryReserveInlining(target, depth)) {
      warnOnce(
        'A schema has a $ref that is recursive, external or repeated too often. The model receives only its type.',
      );
      return { ...(target?.type ? { type: target.type } : {}), description: `Shaped like ${reference}.` };
    }
    ancestors.add(target);
    const inlined = convertSchema(target, depth + 1);
    ancestors.delete(target);
    return inlined;
  };

  const convertSchema = (schema: JsonSchema, depth: number): JsonSchema => {
    const stripped = REMOVED_KEYWORDS.some((keyword) => keyword in schema)
      ? Object.fromEntries(Object.entries(schema).filter(([keyword]) => !REMOVED_KEYWORDS.includes(keyword)))
      : schema;
    const converted = mapSubschemas(stripped, (nested) => convertSchema(nested, depth + 1));
    const merged =
      typeof schema.$ref === 'string'
        ? mergeSiblingKeywords(inlineReference(schema.$ref, depth), converted)
        : converted;
    return rewrite(merged);
  };

  return convertSchema(root, 0);
}

/**
 * Returns `schemas` and every schema that is reachable from them through `$ref`, `anyOf`, `oneOf` and `allOf`. The
 * search stops once it has more than `maxCount`.
 */
export function expandSchemas(schemas: unknown[], root: JsonSchema, maxCount = Infinity): JsonSchema[] {
  const reachable = new Set(schemas.filter(isJsonObject));
  for (const { $ref, anyOf, oneOf, allOf } of reachable) {
    if (reachable.size > maxCount) break;
    const linked = [typeof $ref === 'string' && resolveReference(root, $ref), anyOf, oneOf, allOf].flat();
    for (const schema of linked.filter(isJsonObject)) reachable.add(schema);
  }
  return [...reachable];
}

function resolveReference(root: JsonSchema, reference: string): JsonSchema | undefined {
  if (reference !== '#' && !reference.startsWith('#/')) return undefined;
  let node: unknown = root;
  for (const segment of decodePercentEncoding(reference).split('/').slice(1)) {
    const key = segment.replaceAll('~1', '/').replaceAll('~0', '~');
    node = typeof node === 'object' && node && Object.hasOwn(node, key) ? (node as JsonSchema)[key] : undefined;
  }
  return isJsonObject(node) ? node : undefined;
}

/** Keywords next to a `$ref` extend the referenced schema. */
function mergeSiblingKeywords(target: JsonSchema, siblings: JsonSchema): JsonSchema {
  const merged = { ...target, ...siblings };
  if (isJsonObject(target.properties) && isJsonObject(siblings.properties)) {
    merged.properties = { ...target.properties, ...siblings.properties };
  }
  if (Array.isArray(target.required) && Array.isArray(siblings.required)) {
    merged.required = [...new Set([...target.required, ...siblings.required])];
  }
  return merged;
}
