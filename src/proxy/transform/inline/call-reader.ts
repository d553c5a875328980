// Reads the arguments of a native tool call, in each of the argument syntaxes.
import { isJsonObject, parseJsonLossless, tryParseJson } from '../../../util/json.ts';
import { readJsonValue, repairJsonObject } from '../json-repair.ts';
import type { CustomTool } from '../tool-visibility.ts';
import { CLOSING_MARKUP, type ElementSyntax, matchAt, skipWhitespace } from './call-formats.ts';
import type { HeaderMatch } from './markers.ts';
import { ParameterSchema } from './parameter-values.ts';

/** Finds a declared tool by the name under which the provider knows it. */
export type FindTool = (name: string) => CustomTool | undefined;

export interface InlineCall {
  name: string;
  argumentsJson: string;
}

interface ParseResult<Value> {
  value: Value;
  endOffset: number;
}

export interface CallMarkup extends ParseResult<InlineCall[]> {
  /** The offset after the closing markup, which equals `endOffset` if there is none. */
  markupEndOffset: number;
}

type Member = [key: string, json: string];

const MAX_ELEMENT_DEPTH = 32;
const CALL_OBJECT_KEYS = {
  name: ['name', 'tool_name'],
  arguments: ['arguments', 'parameters', 'input', 'args'],
  ignored: ['type', 'id', 'tool_call_id'],
};
const KNOWN_CALL_KEYS = Object.values(CALL_OBJECT_KEYS).flat();
const PYTHON_CALL_NAME = /\s*([\w.-]+)(?=\()/y;
const PYTHON_CALL_SEPARATOR = /\s*(?:(?:,\s*)?(\])|,)/y;
const NESTED_START_TAG = /<([^\s<>/]+)>/y;
const CLOSING_FENCE = /\s*```/y;

/** Returns the calls that follow `header`, or undefined if their markup is truncated or ambiguous. */
export function readCalls(text: string, header: HeaderMatch, findTool: FindTool): CallMarkup | undefined {
  const offset = skipWhitespace(text, header.endOffset);
  const { syntax } = header.format;
  let calls: ParseResult<InlineCall[]> | undefined;
  if (syntax.type === 'call_objects') calls = readCallObjects(text, offset);
  else if (syntax.type === 'python') calls = readPythonCalls(text, offset);
  else calls = readNamedCall(text, offset, header, findTool);
  if (!calls) return undefined;
  let markupEndOffset = calls.endOffset;
  if (text.slice(Math.max(0, offset - 16), offset).includes('```') && !header.format.isUnmarked) {
    markupEndOffset += matchAt(CLOSING_FENCE, text, markupEndOffset)?.[0].length ?? 0;
  }
  for (;;) {
    const closing = matchAt(CLOSING_MARKUP, text, skipWhitespace(text, markupEndOffset));
    if (!closing) return { ...calls, markupEndOffset };
    markupEndOffset = closing.index + closing[0].length;
  }
}

function readNamedCall(
  text: string,
  offset: number,
  { format: { syntax, terminator }, name = '' }: HeaderMatch,
  findTool: FindTool,
): ParseResult<InlineCall[]> | undefined {
  const createResult = (argumentsJson: string, endOffset: number): ParseResult<InlineCall[]> => ({
    value: [{ name, argumentsJson }],
    endOffset,
  });
  if (text[offset] === '{') {
    const match = readJsonValue(text, offset);
    return match && createResult(match.json, match.endOffset);
  }
  if (!terminator) return matchAt(CLOSING_MARKUP, text, offset) ? createResult('{}', offset) : undefined;
  const schema = new ParameterSchema(findTool(name)?.input_schema);
  let members: ParseResult<Member[]> | undefined;
  if (syntax.type === 'elements') members = readElements(text, offset, syntax, schema);
  else if (syntax.type === 'nested_elements') members = readNestedElements(text, offset, syntax.tagPrefix, schema);
  const argumentsJson = members && formatObject(members.value);
  const end = members && matchAt(terminator, text, members.endOffset);
  return argumentsJson && end ? createResult(argumentsJson, end.index + end[0].length) : undefined;
}

/** Reads one value, or several that are separated by whitespace or by Llama's semicolons. */
function readCallObjects(text: string, startOffset: number): ParseResult<InlineCall[]> | undefined {
  const calls: InlineCall[] = [];
  for (let offset = startOffset; ; ) {
    const match = readJsonValue(text, offset);
    if (!match) return undefined;
    for (const value of [tryParseJson(match.json, parseJsonLossless)].flat()) {
      const call = toInlineCall(value);
      if (!call) return undefined;
      calls.push(call);
    }
    offset = skipWhitespace(text, match.endOffset + Number(text[match.endOffset] === ';'));
    if (text[offset] !== '{') return { value: calls, endOffset: match.endOffset };
  }
}

/** Rejects an object with other keys, which may be arguments that a misplaced brace has moved out of `arguments`. */
function toInlineCall(value: unknown): InlineCall | undefined {
  const call = isJsonObject(value) && isJsonObject(value.function) ? value.function : value;
  if (!isJsonObject(call) || !Object.keys(call).every((key) => KNOWN_CALL_KEYS.includes(key))) return undefined;
  const [name] = CALL_OBJECT_KEYS.name.flatMap((key) => call[key] ?? []);
  const input = CALL_OBJECT_KEYS.arguments.map((key) => call[key]).find((candidate) => candidate != null) ?? {};
  const argumentsJson = repairJsonObject(JSON.stringify(input));
  return typeof name === 'string' && name && argumentsJson ? { name, argumentsJson } : undefined;
}

function readPythonCalls(text: string, startOffset: number): ParseResult<InlineCall[]> | undefined {
  const calls: InlineCall[] = [];
  for (let offset = startOffset; ; ) {
    const name = matchAt(PYTHON_CALL_NAME, text, offset);
    const match = name && readJsonValue(text, offset + name[0].length);
    const separator = match && matchAt(PYTHON_CALL_SEPARATOR, text, match.endOffset);
    if (!name || !match || !separator) return undefined;
    calls.push({ name: name[1] as string, argumentsJson: match.json });
    offset = match.endOffset + separator[0].length;
    if (separator[1]) return { value: calls, endOffset: offset };
  }
}

function readElements(
  text: string,
  startOffset: number,
  syntax: ElementSyntax,
  schema: ParameterSchema,
): ParseResult<Member[]> | undefined {
  const members: Member[] = [];
  for (let offset = startOffset; ; ) {
    const start = matchAt(syntax.start, text, offset);
    if (!start) return { value: members, endOffset: offset };
    const element = readElementText(text, offset + start[0].length, syntax);
    if (!element) return undefined;
    const isPadded = syntax.isPadded && (text[offset - 1] === '\n' || element.value.startsWith('\n'));
    const { key = '', isJson } = start.groups ?? {};
    const value = isPadded ? element.value.replace(/^\n|\n$/g, '') : element.value;
    members.push([key, schema.getProperty(key).toJson(value, isJson !== undefined)]);
    offset = element.endOffset;
  }
}

/** Values are not escaped, so an end tag counts only if it is balanced and further markup follows it. */
function readElementText(text: string, offset: number, { start, end }: ElementSyntax): ParseResult<string> | undefined {
  let depth = 0;
  for (let index = text.indexOf('<', offset); index >= 0; index = text.indexOf('<', index + 1)) {
    if (matchAt(start, text, index)) depth++;
    const endTag = matchAt(end, text, index);
    if (!endTag) continue;
    const endOffset = skipWhitespace(text, index + endTag[0].length);
    if (depth > 0) depth--;
    else if (matchAt(start, text, endOffset) || matchAt(CLOSING_MARKUP, text, endOffset)) {
      return { value: text.slice(offset, index), endOffset };
    }
  }
  return undefined;
}

function readNestedElements(
  text: string,
  startOffset: number,
  tagPrefix: string,
  schema: ParameterSchema,
  depth = 0,
): ParseResult<Member[]> | undefined {
  const members: Member[] = [];
  for (let offset = skipWhitespace(text, startOffset); depth < MAX_ELEMENT_DEPTH; ) {
    const start = text.startsWith(tagPrefix, offset) && matchAt(NESTED_START_TAG, text, offset + tagPrefix.length);
    if (!start) return { value: members, endOffset: offset };
    const key = start[1] as string;
    const valueOffset = start.index + start[0].length;
    const valueSchema = schema.types.includes('array') ? schema.getItems() : schema.getProperty(key);
    const children = readNestedElements(text, valueOffset, tagPrefix, valueSchema, depth + 1);
    if (!children) return undefined;
    const hasChildren = children.value.length > 0;
    const endTag = `${tagPrefix}</${key}>`;
    const endTagOffset = hasChildren ? children.endOffset : text.indexOf(tagPrefix, valueOffset);
    if (endTagOffset < 0 || !text.startsWith(endTag, endTagOffset)) return undefined;
    const json = formatNestedValue(children.value, text.slice(valueOffset, endTagOffset), valueSchema);
    if (json === undefined) return undefined;
    members.push([key, json]);
    offset = skipWhitespace(text, endTagOffset + endTag.length);
  }
  return undefined;
}

function formatNestedValue(children: Member[], text: string, schema: ParameterSchema): string | undefined {
  const { types } = schema;
  const hasChildren = children.length > 0;
  if (!hasChildren && (text.trim() !== '' || types.includes('string'))) return schema.toJson(text);
  const isArray = types.length > 0 ? types.includes('array') : hasChildren && children.every(([key]) => key === 'item');
  if (isArray) return `[${children.map(([, json]) => json).join(',')}]`;
  return hasChildren || types.includes('object') ? formatObject(children) : schema.toJson(text);
}

/** Returns undefined if a key is repeated. */
function formatObject(members: Member[]): string | undefined {
  if (new Map(members).size < members.length) return undefined;
  return `{${members.map(([key, json]) => `${JSON.stringify(key)}:${json}`).join(',')}}`;
}
