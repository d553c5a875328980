// Parses Markdown with YAML front matter, tolerating the invalid YAML that Claude Code accepts.

import type * as Yaml from 'yaml';
import { isJsonObject } from '../../util/json.ts';
import { normalizeName } from '../../util/spelling.ts';
import { splitWords } from '../../util/text.ts';
import { createInvalidFileError } from './sources.ts';

/** The YAML parser's time is quadratic in the number of fields. */
const MAX_FRONT_MATTER_LENGTH = 32_000;
const OPENING_DELIMITER = /^\s*---[ \t]*\n/;
const CLOSING_DELIMITER = /^---[ \t]*$/m;
/** Other tools read these values as plain text, so real files break YAML's rules. Each captures a field and its value. */
const FREE_TEXT_FIELDS = [
  /^(description): +((?:(?!^\s*(?:name|\S*tools|model|permission\S*):)[\s\S])*<\/example>.*)$/gim,
  /^(description): +((?:[^\s"'[{|>]|(?:"[^"\\\n]*"|\[[^\]\n]*\]) +[^\s#]).*)$/gm,
  /^(argument-hint): +(.+)$/gm,
  /^(tools): +(\*) *$/gm,
  /^(paths|globs): +([*{!].*?) *$/gm,
];
/** YAML reads an unquoted `- **` as an alias. */
const GLOB_LIST_ITEM = /^([ \t]*- +)(\*[*./]\S*) *$/gm;
/** A name, and a pattern in parentheses, which may contain one more level of them. */
const LIST_ITEM = /([^\s,;|/+&，；、"'`[\]()]+)(?:[ \t]*(\((?:[^()]|\([^()]*\))*\)))?/g;

/** Field names ignore case, hyphens and underscores: if `Tools` were an unknown field, the agent would get every tool. */
export interface MarkdownDocument {
  body: string;
  /** By name as written in the file. */
  writtenFields: Record<string, unknown>;
  /** False if the field is absent. */
  getBoolean(field: string): boolean;
  getString(field: string): string | undefined;
  /** Accepts a YAML list, or items separated by commas, semicolons or spaces. */
  getList(field: string): string[] | undefined;
  /** Returns an error with the file and the line number of `field`. */
  createFieldError(field: string, message: string): Error;
}

export function parseMarkdownDocument(content: string, file: string): MarkdownDocument {
  const { yaml, firstLineNumber, body } = splitFrontMatter(content, file);
  const writtenFields = parseFields(yaml.replaceAll('\u00a0', ' '), file, firstLineNumber);
  const createFieldError = (field: string, message: string): Error => {
    const prefix = `${normalizeName(field)}:`;
    const lineIndex = yaml.split('\n').findIndex((line) => normalizeName(line).startsWith(prefix));
    return createInvalidFileError(file, lineIndex < 0 ? 1 : firstLineNumber + lineIndex, message);
  };
  const fields = new Map<string, unknown>();
  for (const [field, value] of Object.entries(writtenFields)) {
    if (fields.has(normalizeName(field))) throw createFieldError(field, `${field} is given twice. Keep one.`);
    fields.set(normalizeName(field), value);
  }
  return {
    body: body.trim(),
    writtenFields,
    getBoolean(field) {
      const value = String(fields.get(normalizeName(field)) ?? false).trim();
      if (/^(false|no|off|0)$/i.test(value)) return false;
      if (/^(true|yes|on|1)$/i.test(value)) return true;
      throw createFieldError(field, `${field} must be true or false, not "${value}".`);
    },
    createFieldError,
    getString(field) {
      const value = fields.get(normalizeName(field)) ?? '';
      if (typeof value === 'object') throw createFieldError(field, `${field} must be a string. Put it in quotes.`);
      return String(value).trim() || undefined;
    },
    getList(field) {
      const value = fields.get(normalizeName(field));
      if (value === undefined || value === null) return undefined;
      const items = [value].flat();
      if (items.some((item) => typeof item !== 'string')) {
        throw createFieldError(field, `${field} must be a list of names.`);
      }
      const list = splitList(items.join(','));
      if (!list) throw createFieldError(field, `${field} has an unmatched parenthesis.`);
      return list;
    },
  };
}

/** Returns the document's fields other than `knownFields`, which are separated by spaces. */
export function listUnknownFields({ writtenFields }: MarkdownDocument, knownFields: string): string[] {
  const knownNames = splitWords(knownFields).map(normalizeName);
  return Object.keys(writtenFields)
    .filter((field) => !knownNames.includes(normalizeName(field)))
    .sort();
}

/** Returns the items of a list. Any character that cannot be part of a name separates them, except in parentheses. */
function splitList(text: string): string[] | undefined {
  const items = [...text.matchAll(LIST_ITEM)].map(([, name, pattern = '']) => name + pattern);
  return /[()]/.test(text.replaceAll(LIST_ITEM, '')) ? undefined : items;
}

function splitFrontMatter(content: string, file: string): { yaml: string; firstLineNumber: number; body: string } {
  const opening = OPENING_DELIMITER.exec(content)?.[0];
  if (!opening) return { yaml: '', firstLineNumber: 1, body: content };
  const firstLineNumber = opening.split('\n').length;
  const rest = content.slice(opening.length);
  const closing = CLOSING_DELIMITER.exec(rest);
  if (!closing) throw createInvalidFileError(file, firstLineNumber - 1, 'the front matter has no closing "---" line.');
  if (closing.index > MAX_FRONT_MATTER_LENGTH) {
    const message = `the front matter is longer than the limit of ${MAX_FRONT_MATTER_LENGTH} characters.`;
    throw createInvalidFileError(file, firstLineNumber - 1, message);
  }
  return { yaml: rest.slice(0, closing.index), firstLineNumber, body: rest.slice(closing.index + closing[0].length) };
}

function parseFields(yaml: string, file: string, firstLineNumber: number): Record<string, unknown> {
  if (!yaml.trim()) return {};
  // Loaded on first use: many projects have no front matter, and the parser would slow the start of every task.
  const { parseDocument }: typeof Yaml = require('yaml');
  const strictDocument = parseDocument(yaml);
  // An unquoted glob such as `*.ts` parses as an alias, and fails only when it is resolved.
  const isInvalid = strictDocument.errors.length > 0 || /(?:^(?:paths|globs):|-) +\*[*./]/m.test(yaml);
  const document = isInvalid ? parseDocument(quoteFreeTextFields(yaml)) : strictDocument;
  const [error] = document.errors;
  if (error) {
    const yamlLineNumber = Math.min(error.linePos?.[0].line ?? 1, yaml.trimEnd().split('\n').length);
    throw createInvalidFileError(file, firstLineNumber + yamlLineNumber - 1, `${error.message.split(' at line ')[0]}.`);
  }
  const fields: unknown = document.toJS() ?? {};
  if (!isJsonObject(fields)) {
    throw createInvalidFileError(file, firstLineNumber, 'the front matter must be "name: value" lines.');
  }
  return fields;
}

/** Preserves the line count, so that a later error is reported with its original line number. */
function quoteFreeTextFields(yaml: string): string {
  const quoteValue = (_match: string, field: string, value: string): string =>
    `${field}: ${JSON.stringify(value)}${value.replaceAll(/[^\n]/g, '')}`;
  const withQuotedGlobs = yaml.replaceAll(GLOB_LIST_ITEM, (_match, dash, glob) => dash + JSON.stringify(glob));
  return FREE_TEXT_FIELDS.reduce((quoted, pattern) => quoted.replaceAll(pattern, quoteValue), withQuotedGlobs);
}
