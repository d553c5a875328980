// JSON parsing and serialization helpers for untrusted input.

export type JsonObject = Record<string, unknown>;

const { rawJSON, isRawJSON } = JSON as unknown as { rawJSON(text: string): object; isRawJSON(value: unknown): boolean };

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !isRawJSON(value);

/** Removes top-level null values, which many models send for a parameter that they intend to omit. */
export const omitNullValues = (input: unknown): JsonObject =>
  Object.fromEntries(Object.entries(input ?? {}).filter(([, value]) => value !== null));

/** Returns undefined if `parse` throws. */
export function tryParseJson(text: string, parse: (text: string) => unknown = JSON.parse): unknown {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

export const isJsonObjectText = (text: string): boolean =>
  text.trimEnd().endsWith('}') && isJsonObject(tryParseJson(text));

/** Keeps numbers that a double cannot represent, such as 64-bit ids, as raw JSON that `JSON.stringify` reproduces. */
export const parseJsonLossless = (text: string): unknown =>
  JSON.parse(text, (_key, value, context?: { source: string }) =>
    typeof value === 'number' &&
    context &&
    (context.source.length > 15 || !Number.isFinite(value)) &&
    String(value) !== context.source
      ? rawJSON(context.source)
      : value,
  );

const ESCAPED_BACKSLASH_OR_SURROGATE = /\\(\\|ud[89a-f][\da-f]{2})/g;

/**
 * Serializes `value` with lone surrogates replaced by U+FFFD. A client that truncates a string can leave one, and
 * providers then reject the whole request.
 */
export function toWellFormedJson(value: unknown, replacer?: (key: string, value: unknown) => unknown): string {
  const json = JSON.stringify(value, replacer);
  if (!json.includes('\\ud')) return json;
  return json.replace(ESCAPED_BACKSLASH_OR_SURROGATE, (match) => (match === '\\\\' ? match : '\\ufffd'));
}
