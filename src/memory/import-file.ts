// Reads a Roundhouse export or claude-flow's memory-store.json in bounded memory. The file is staged in a temporary
// database, because its format is known only at its end, and one invalid or repeated entry must reject all of it.

import path from 'node:path';
import type { DatabaseSync } from 'node:sqlite';
import * as z from 'zod/mini';
import { loadSqlite } from '../db/sqlite.ts';
import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { readJsonMembers } from '../util/json-stream.ts';
import { toStorageError } from '../util/storage-errors.ts';
import { ZOD_PARSE_OPTIONS } from '../util/validation.ts';
import {
  createMemoryEntry,
  DEFAULT_NAMESPACE,
  MAX_ENTRY_BYTES,
  MAX_SOURCE_COUNT,
  type MemoryEntry,
  validateEntry,
} from './entry.ts';
import { EXPORT_FORMAT, EXPORT_VERSION } from './export.ts';

/** JSON escapes a byte in at most six characters. */
const MAX_ITEM_LENGTH = 7 * MAX_ENTRY_BYTES.value;
const EXPECTED_FORMATS = "Expected a Roundhouse export or claude-flow's memory-store.json";
export const MAX_TIMESTAMP_MS = Date.UTC(10_000, 0) - 1;
/** As seconds this is the year 5138, and as milliseconds 1973, so a smaller timestamp is read as seconds. */
const MIN_TIMESTAMP_MS = 1e11;
const TIMESTAMP_ERROR = 'expected a time with its zone, such as 2025-01-31T09:00:00Z, or milliseconds since 1970';

/** Converts a string to strict ISO 8601 and seconds to milliseconds. */
function normalizeTimestamp(timestamp: unknown): unknown {
  if (typeof timestamp === 'string') return timestamp.replace(' ', 'T').replace(/([+-]\d\d)(\d\d)$/, '$1:$2');
  return typeof timestamp === 'number' && timestamp < MIN_TIMESTAMP_MS ? timestamp * 1000 : timestamp;
}

const normalizedTimestampSchema = z.union(
  [
    z.iso.datetime({ offset: true, error: TIMESTAMP_ERROR }),
    z.number().check(z.minimum(0), z.maximum(MAX_TIMESTAMP_MS)),
  ],
  { error: TIMESTAMP_ERROR },
);

const timestampSchema = z.pipe(
  z.pipe(z.transform(normalizeTimestamp), normalizedTimestampSchema),
  z.transform((timestamp) => new Date(timestamp).getTime()),
);

const countSchema = z.int().check(z.minimum(0));
const fingerprintFields = { lineCount: countSchema, checksum: countSchema, hash: z.string().check(z.maxLength(64)) };
const pathSchema = z.string().check(z.minLength(1), z.maxLength(4096));

export const sourceSchema = z.strictObject({
  ...fingerprintFields,
  path: pathSchema,
  projectRoot: z.optional(pathSchema),
  firstLine: z.optional(z.int().check(z.minimum(1))),
  occurrenceCount: z.optional(countSchema),
  contexts: z.optional(
    z.array(z.strictObject({ ...fingerprintFields, precedingLineCount: countSchema })).check(z.maxLength(2)),
  ),
});

const exportedEntrySchema = z.strictObject({
  namespace: z.nullish(z.string()),
  key: z.string(),
  value: z.string(),
  author: z.nullish(z.string()),
  storedAt: z.nullish(timestampSchema),
  expiresAt: z.nullish(timestampSchema),
  pinned: z.nullish(z.boolean()),
  sources: z.nullish(z.array(sourceSchema).check(z.maxLength(MAX_SOURCE_COUNT))),
});

const claudeFlowEntrySchema = z.object({
  key: z.string(),
  value: z.unknown().check(z.refine((value) => value !== null && value !== undefined, 'missing')),
  timestamp: z.nullish(timestampSchema),
});

const createImportError = (file: string, cause: string): RoundhouseError =>
  new RoundhouseError('invalid_file', `${file}: ${cause.replace(/\.$/, '')}. Nothing was imported.`);

/** Calls `callback` with the distinct entries of `file`, once all of them have been validated. */
export function withImportFile<Result>(file: string, callback: (entries: Iterable<MemoryEntry>) => Result): Result {
  // With an empty name, SQLite spills to a file that the system removes even if this process is killed.
  const staging = new (loadSqlite())('');
  try {
    staging.exec(`PRAGMA journal_mode = OFF; BEGIN;
      CREATE TABLE items (list TEXT, position INTEGER, json TEXT);
      CREATE TABLE entries (namespace TEXT, key TEXT, json TEXT, UNIQUE (namespace, key))`);
    const format = stageItems(staging, file);
    stageEntries(staging, path.basename(file), format);
    return callback(iterateStagedEntries(staging));
  } catch (error) {
    throw toStorageError(error, `a temporary copy of ${file}`);
  } finally {
    staging.close();
  }
}

function* iterateTable<Row>(staging: DatabaseSync, table: 'items' | 'entries'): Generator<Row> {
  const select = staging.prepare(`SELECT * FROM ${table} WHERE rowid = ?`);
  for (let rowId = 1, row = select.get(rowId); row; row = select.get(++rowId)) yield row as Row;
}

function* iterateStagedEntries(staging: DatabaseSync): Generator<MemoryEntry> {
  for (const { json } of iterateTable<{ json: string }>(staging, 'entries')) yield JSON.parse(json);
}

type ImportFormat = 'roundhouse' | 'claude-flow';

/** Copies the items of each top-level list to `staging`, and checks the other top-level fields. */
function stageItems(staging: DatabaseSync, file: string): ImportFormat {
  const fileName = path.basename(file);
  const insert = staging.prepare('INSERT INTO items VALUES (?, ?, ?)');
  let format: unknown;
  let version: unknown;
  let hasEntriesList = false;
  let firstNonListName: string | undefined;
  const rootType = readJsonMembers(file, MAX_ITEM_LENGTH, {
    onList(name) {
      hasEntriesList ||= name === 'entries';
    },
    onListItem: (name, index, item) => insert.run(JSON.stringify(name), index, JSON.stringify(item)),
    onValue(name, value) {
      firstNonListName ??= name;
      if (name === 'format') format = value;
      if (name === 'version') version = value;
    },
  });
  if (rootType === 'empty') throw createImportError(fileName, 'it is empty');
  if (rootType === 'other') throw createImportError(fileName, `it is not a JSON object. ${EXPECTED_FORMATS}`);
  const createListError = (name: string): RoundhouseError =>
    createImportError(fileName, `"${name}" is not a list of entries. ${EXPECTED_FORMATS}`);
  if (format !== EXPORT_FORMAT) {
    if (firstNonListName !== undefined) throw createListError(firstNonListName);
    return 'claude-flow';
  }
  if (typeof version === 'number' && version > EXPORT_VERSION) {
    throw createImportError(fileName, 'it was written by a newer Roundhouse. Update to read it');
  }
  if (version !== EXPORT_VERSION) throw createImportError(fileName, `"version" must be ${EXPORT_VERSION}`);
  if (!hasEntriesList) throw createListError('entries');
  return 'roundhouse';
}

/** Converts the staged items to validated entries. */
function stageEntries(staging: DatabaseSync, fileName: string, format: ImportFormat): void {
  const insert = staging.prepare('INSERT OR IGNORE INTO entries VALUES (?, ?, ?)');
  const select = staging.prepare('SELECT json FROM entries WHERE namespace = ? AND key = ?');
  for (const { list, position, json } of iterateTable<{ list: string; position: number; json: string }>(
    staging,
    'items',
  )) {
    const listName: string = JSON.parse(list);
    if (format === 'roundhouse' && listName !== 'entries') continue;
    let entry: MemoryEntry;
    try {
      entry =
        format === 'roundhouse'
          ? parseExportedEntry(JSON.parse(json))
          : parseClaudeFlowEntry(listName, JSON.parse(json));
      validateEntry(entry);
    } catch (error) {
      throw createImportError(fileName, `entry ${position + 1} of "${listName}": ${getErrorMessage(error)}`);
    }
    const { namespace, key, value } = entry;
    const isRepeated = insert.run(namespace, key, JSON.stringify(entry)).changes === 0;
    if (isRepeated && JSON.parse(select.get(namespace, key)?.json as string).value !== value) {
      throw createImportError(fileName, `the key "${key}" occurs twice in "${namespace}", with different values`);
    }
  }
}

function parseExportedEntry(item: unknown): MemoryEntry {
  const fields = parseWithSchema(exportedEntrySchema, item);
  return {
    namespace: fields.namespace ?? DEFAULT_NAMESPACE,
    key: fields.key,
    value: fields.value,
    author: fields.author ?? 'import',
    storedAt: fields.storedAt ?? Date.now(),
    expiresAt: fields.expiresAt ?? null,
    isPinned: fields.pinned ?? false,
    sources: fields.sources ?? [],
  };
}

/** claude-flow's file maps each namespace to a list of entries. */
function parseClaudeFlowEntry(namespace: string, item: unknown): MemoryEntry {
  const { key, value, timestamp } = parseWithSchema(claudeFlowEntrySchema, item);
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  return { ...createMemoryEntry({ namespace, key }, text, 'claude-flow'), storedAt: timestamp ?? Date.now() };
}

/** Throws the first issue, prefixed with the path of its field. */
function parseWithSchema<Schema extends z.ZodMiniType>(schema: Schema, item: unknown): z.output<Schema> {
  const result = schema.safeParse(item, ZOD_PARSE_OPTIONS);
  if (result.success) return result.data;
  const issue = result.error.issues[0] as z.core.$ZodIssue;
  throw new Error([...issue.path, issue.message].join(': '));
}
