// Converts the text of a parameter element to the JSON type that the tool's schema declares for it.

import { isJsonObject, type JsonObject, tryParseJson } from '../../../util/json.ts';
import { readJsonValue } from '../json-repair.ts';
import { expandSchemas } from '../schema-references.ts';

const MAX_ALTERNATIVES = 64;

/** A subschema of a tool's input schema. An undefined `schema` means that the tool or parameter is undeclared. */
export class ParameterSchema {
  readonly #root: JsonObject;
  /** The schema, and those that it includes through `$ref`, `anyOf`, `oneOf` and `allOf`. */
  readonly #alternatives: JsonObject[];

  constructor(schema: unknown, root: JsonObject = isJsonObject(schema) ? schema : {}) {
    this.#root = root;
    this.#alternatives = expandSchemas([schema], root, MAX_ALTERNATIVES);
  }

  get types(): string[] {
    return this.#alternatives.flatMap((schema) => {
      if (schema.type !== undefined) return [schema.type].flat().map(String);
      return [schema.enum ?? schema.const ?? []].flat().map((value) => (value === null ? 'null' : typeof value));
    });
  }

  getProperty(key: string): ParameterSchema {
    const propertyMaps = this.#alternatives.map(({ properties }) => properties).filter(isJsonObject);
    const declared = propertyMaps.find((properties) => Object.hasOwn(properties, key))?.[key];
    const additional = this.#alternatives.find((schema) => schema.additionalProperties)?.additionalProperties;
    const isFreeForm = this.#alternatives.length > 0 && propertyMaps.every((map) => Object.keys(map).length === 0);
    const schema = declared ?? additional ?? isFreeForm;
    return new ParameterSchema(schema === true ? {} : schema, this.#root);
  }

  getItems(): ParameterSchema {
    return new ParameterSchema(this.#alternatives.find(({ items }) => items)?.items, this.#root);
  }

  /** The value of an undeclared parameter stays a string, which loses nothing, unless the model marked it as JSON. */
  toJson(text: string, isMarkedAsJson = false): string {
    const { types } = this;
    const quoted = JSON.stringify(text);
    if (this.#alternatives.length === 0 && !isMarkedAsJson) return quoted;
    if (types.length > 0 && types.every((type) => type === 'string')) return quoted;
    const json = parseLiteral(text.trim());
    if (json === undefined) return quoted;
    if (!types.includes('string') || isMarkedAsJson) return json;
    const structuralType = json === 'null' ? 'null' : { '{': 'object', '[': 'array' }[json.charAt(0)];
    return structuralType && types.includes(structuralType) ? json : quoted;
  }
}

/** Chat templates render values with Python's `str`, so models write `True` and `['a']` too. */
function parseLiteral(text: string): string | undefined {
  if (tryParseJson(text) !== undefined) return text;
  if (/^(true|false|null|none)$/i.test(text)) return text.toLowerCase().replace('none', 'null');
  const match = /^[[{]/.test(text) ? readJsonValue(text, 0) : undefined;
  return match?.endOffset === text.length ? match.json : undefined;
}
