// Repairs JSON that is complete but malformed. `jsonrepair` also guesses: it closes truncated input, invents missing
// values and drops unknown escapes. So it receives only the structure, and a result that alters a value is rejected.
import { jsonrepair } from 'jsonrepair';
import { isJsonObjectText, tryParseJson } from '../../util/json.ts';

export interface JsonValueMatch {
  /** Valid JSON. */
  json: string;
  endOffset: number;
}

/** A bracketed value with a placeholder for each string. */
interface Skeleton {
  text: string;
  /** The strings as JSON, by placeholder index. */
  strings: string[];
  endOffset: number;
}

/** `jsonrepair` copies its output for each repair, so its time is quadratic in the worst case. */
const MAX_SKELETON_LENGTH = 50_000;
/** Gemma encloses strings in these tokens, and escapes nothing. */
const RAW_STRING_DELIMITERS = ['<|"|>', '<escape>'];
const STRUCTURE_TOKEN = /<\|"\|>|<escape>|"""|'''|["'{}[\]()]|\/\/.*|\/\*/g;
const CLOSING_BRACKETS: Record<string, string> = { '{': '}', '[': ']', '(': ')' };
const SCALAR_TOKEN = /[^\s{}[\],:"]+/g;
const PLACEHOLDER = /"\uE000(\d+)"/g;
const JSON_LITERALS = new Map([
  ['True', 'true'],
  ['False', 'false'],
  ['None', 'null'],
]);

/**
 * Reads the object or array that starts at `offset`. Python's `(key=value)` arguments are read as an object. Returns
 * undefined if the value is truncated, or if its repair would be a guess.
 */
export function readJsonValue(text: string, offset: number): JsonValueMatch | undefined {
  const skeleton = text.charAt(offset) in CLOSING_BRACKETS ? readSkeleton(text, offset) : undefined;
  if (!skeleton) return undefined;
  const { strings, endOffset } = skeleton;
  const structure = repairStructure(skeleton.text);
  const json = structure?.replace(PLACEHOLDER, (_, index) => strings[index] ?? '');
  return json === undefined || tryParseJson(json) === undefined ? undefined : { json, endOffset };
}

/** Returns the JSON object that `text` holds, also if it is fenced, encoded twice or followed by extra braces. */
export function repairJsonObject(text: string): string | undefined {
  const decoded = tryParseJson(text);
  const source = typeof decoded === 'string' ? decoded : text;
  if (isJsonObjectText(source)) return source;
  const offset = /^\s*(?:```\w*\s*)?(?=\{)/.exec(source)?.[0].length;
  const match = offset === undefined ? undefined : readJsonValue(source, offset);
  return match && !/[^\s}`]/.test(source.slice(match.endOffset)) ? match.json : undefined;
}

function readSkeleton(source: string, startOffset: number): Skeleton | undefined {
  const strings: string[] = [];
  const expectedBrackets: string[] = [];
  let text = '';
  for (let offset = startOffset; ; ) {
    STRUCTURE_TOKEN.lastIndex = offset;
    const match = STRUCTURE_TOKEN.exec(source);
    if (!match) return undefined;
    const [token] = match;
    text += source.slice(offset, match.index);
    offset = match.index + token.length;
    if (token in CLOSING_BRACKETS) {
      expectedBrackets.push(CLOSING_BRACKETS[token] as string);
      text += token;
    } else if ('}])'.includes(token)) {
      if (expectedBrackets.pop() !== token) return undefined;
      text += token;
      if (expectedBrackets.length === 0) return { text, strings, endOffset: offset };
    } else if (token.startsWith('/')) {
      // Without a separator before it, this is not a comment but part of an unquoted URL or glob.
      if (!/[\s,{[]/.test(source.charAt(match.index - 1))) return undefined;
      if (token !== '/*') continue;
      const commentEnd = source.indexOf('*/', offset);
      if (commentEnd < 0) return undefined;
      offset = commentEnd + 2;
    } else {
      const string = readString(source, offset, token);
      if (!string) return undefined;
      text += `"\uE000${strings.push(string.json) - 1}"`;
      offset = string.endOffset;
    }
  }
}

/** `offset` is the position after the opening `delimiter`. */
function readString(source: string, offset: number, delimiter: string): JsonValueMatch | undefined {
  const isRaw = RAW_STRING_DELIMITERS.includes(delimiter);
  let closingOffset = source.indexOf(delimiter, offset);
  while (!isRaw && closingOffset >= 0 && isEscaped(source, closingOffset)) {
    closingOffset = source.indexOf(delimiter, closingOffset + 1);
  }
  if (closingOffset < 0) return undefined;
  const content = source.slice(offset, closingOffset);
  const json = isRaw ? JSON.stringify(content) : toJsonString(content, delimiter);
  return json === undefined ? undefined : { json, endOffset: closingOffset + delimiter.length };
}

function isEscaped(source: string, offset: number): boolean {
  let backslashCount = 0;
  while (source[offset - backslashCount - 1] === '\\') backslashCount++;
  return backslashCount % 2 === 1;
}

/** An unknown escape such as `\d` keeps its backslash. Beside a known one, as in `C:\new\dir`, it is ambiguous. */
function toJsonString(content: string, delimiter: string): string | undefined {
  let hasKnownEscape = false;
  let hasUnknownEscape = false;
  // biome-ignore lint/suspicious/noControlCharactersInRegex: JSON requires these characters to be escaped.
  const escaped = content.replace(/\\(?:u[\da-fA-F]{4}|["'\\/bfnrt])?|["\x00-\x1f]/g, (token) => {
    if (token === "\\'" && delimiter.startsWith("'")) return "'";
    if (token === "\\'") hasKnownEscape = hasUnknownEscape = true;
    else if (token === '\\') hasUnknownEscape = true;
    else if (token.length > 1 && token !== '\\"') hasKnownEscape = true;
    return token.length > 1 ? token : JSON.stringify(token).slice(1, -1);
  });
  return hasKnownEscape && hasUnknownEscape ? undefined : `"${escaped}"`;
}

function repairStructure(skeleton: string): string | undefined {
  if (tryParseJson(skeleton) !== undefined) return skeleton;
  if (skeleton.length > MAX_SKELETON_LENGTH) return undefined;
  const text = skeleton.startsWith('(') ? `{${skeleton.slice(1, -1).replaceAll('=', ':')}}` : skeleton;
  // An unquoted value other than a literal may be a variable or a placeholder.
  if (/[()]/.test(text) || (text.match(/[^\s{}[\],:"]+\s*[":]?/g) ?? []).some(isUnquotedValue)) return undefined;
  const repaired = tryParseJson(text, jsonrepair) as string | undefined;
  return repaired !== undefined && listScalars(repaired) === listScalars(text) ? repaired : undefined;
}

const isUnquotedValue = (token: string): boolean =>
  !token.endsWith(':') && !/^(\uE000|-?\d|(true|false|null|none)\b)/i.test(token);

const listScalars = (text: string): string =>
  (text.match(SCALAR_TOKEN) ?? []).map((token) => JSON_LITERALS.get(token) ?? token).join(' ');
