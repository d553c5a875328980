// The actions of `roundhouse memory` that list, read, write and search entries.

import path from 'node:path';
import { loadSettings } from '../../config/settings.ts';
import { DEFAULT_NAMESPACE, MAX_ENTRY_BYTES, USER_AUTHOR } from '../../memory/entry.ts';
import {
  API_KEY_WARNING,
  formatEmptyNamespaceMessage,
  formatEntryAddress,
  formatEntryCount,
  formatNearDuplicates,
  formatSingleLine,
} from '../../memory/format.ts';
import {
  type EntryStatusJson,
  toEntryJson,
  toEntryPreviewJson,
  toNamespaceJson,
  toSearchResultJson,
} from '../../memory/json-output.ts';
import { listRecoverableProjectRoots } from '../../memory/recovery.ts';
import type { MemorySearcher } from '../../memory/search/searcher.ts';
import type { EntryUpdate, MemoryService } from '../../memory/service.ts';
import { recordSources, SourceChecker } from '../../memory/sources.ts';
import { containsApiKey } from '../../util/credentials.ts';
import { decodeUtf8Strict } from '../../util/encoding.ts';
import { createUsageError, RoundhouseError } from '../../util/errors.ts';
import { escapeControlCharacters } from '../../util/sanitize.ts';
import { printJson } from '../terminal.ts';
import {
  createMissingEntryError,
  DEFAULT_ROW_LIMIT,
  type MemoryOptions,
  printLimitNotice,
  printList,
} from './output.ts';

const DEFAULT_SEARCH_LIMIT = 10;
const CLEAR_LINE = '\r\x1b[K';

const formatFlags = ({ pinned, stale }: EntryStatusJson): string =>
  `${pinned ? '[pinned] ' : ''}${stale ? '[stale] ' : ''}`;

export function listNamespaces(memory: MemoryService, options: MemoryOptions): void {
  const namespaces = memory.listNamespaces().slice(0, options.limit);
  const mayHaveMoved = namespaces.length === 0 && listRecoverableProjectRoots(memory).length > 0;
  const hint = mayHaveMoved ? ' If it was moved, run "roundhouse memory recover".' : '';
  printList(
    options,
    namespaces.map(toNamespaceJson),
    ({ name, entries }) => [name, formatEntryCount(entries)],
    `This project has no entries.${hint}`,
  );
}

export function listEntries(memory: MemoryService, namespace: string, options: MemoryOptions): void {
  const { limit = DEFAULT_ROW_LIMIT } = options;
  const entries = memory.listEntries(namespace, limit + 1);
  const sourceChecker = new SourceChecker(memory.project);
  printList(
    options,
    entries.slice(0, limit).map((entry) => toEntryPreviewJson(entry, sourceChecker.checkEntry(entry))),
    (entry) => [
      entry.key,
      entry.author,
      entry.expiresAt ? `expires ${entry.expiresAt}` : '',
      formatFlags(entry) + entry.preview,
    ],
    formatEmptyNamespaceMessage(namespace),
  );
  if (entries.length > limit) printLimitNotice(limit);
}

export function printEntry(memory: MemoryService, [key = '']: string[], options: MemoryOptions): void {
  const address = { namespace: options.namespace ?? DEFAULT_NAMESPACE, key };
  const entry = memory.getEntry(address);
  if (!entry) throw createMissingEntryError(address);
  const status = new SourceChecker(memory.project).checkEntry(entry);
  if (status?.isStale && !options.json) {
    console.error(
      `This entry is stale: its sources have changed (${formatSingleLine(status.sources.join(', '), 500)}).`,
    );
  }
  if (options.json) printJson(toEntryJson(entry, status));
  // A TTY gets control characters escaped. A pipe gets the exact value.
  else if (process.stdout.isTTY) console.log(escapeControlCharacters(entry.value));
  else process.stdout.write(entry.value);
}

export async function addEntry(
  memory: MemoryService,
  [key = '', value]: string[],
  options: MemoryOptions,
): Promise<void> {
  const address = { namespace: options.namespace ?? DEFAULT_NAMESPACE, key };
  const { entry, nearDuplicates } = memory.storeEntry({
    ...address,
    sources: recordSources(
      memory.project,
      path.resolve(options.workspace ?? '.'),
      address.namespace,
      options.source ?? [],
    ),
    value: value ?? (await readValueFromStdin()),
    author: USER_AUTHOR,
    ttlSeconds: options.ttl,
    isPinned: options.pin,
  });
  console.log(`Stored ${formatEntryAddress(address)}.`);
  if (nearDuplicates.length > 0) console.error(formatNearDuplicates(nearDuplicates));
  if (containsApiKey(entry.value)) console.error(API_KEY_WARNING);
}

/** `verb` starts the confirmation, such as "Pinned". */
export function updateEntry(
  memory: MemoryService,
  key: string,
  options: MemoryOptions,
  update: EntryUpdate,
  verb: string,
): void {
  const address = { namespace: options.namespace ?? DEFAULT_NAMESPACE, key };
  if (!memory.updateEntry(address, update, USER_AUTHOR)) throw createMissingEntryError(address);
  console.log(`${verb} ${formatEntryAddress(address)}.`);
}

async function readValueFromStdin(): Promise<string> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of process.stdin.isTTY ? [] : process.stdin) {
    chunks.push(chunk);
    byteCount += chunk.length;
    if (byteCount > MAX_ENTRY_BYTES.value) {
      throw new RoundhouseError('too_large', `The value is over the limit of ${MAX_ENTRY_BYTES.value} bytes.`);
    }
  }
  if (byteCount === 0) throw createUsageError('Give the value after the key, or pipe it in.');
  return decodeUtf8Strict(Buffer.concat(chunks), 'The value', 'invalid_arguments');
}

async function withSearcher(
  memory: MemoryService,
  callback: (searcher: MemorySearcher) => Promise<void>,
): Promise<void> {
  const { MemorySearcher } = await import('../../memory/search/searcher.ts');
  const settings = loadSettings();
  const searcher = new MemorySearcher(memory, () => settings);
  try {
    await callback(searcher);
  } finally {
    await searcher.close();
  }
}

export function searchEntries(memory: MemoryService, words: string[], options: MemoryOptions): Promise<void> {
  const { namespace, limit = DEFAULT_SEARCH_LIMIT } = options;
  return withSearcher(memory, async (searcher) => {
    const { results, pendingCount, note } = await searcher.search({
      pattern: words.join(' '),
      namespace,
      limit: limit + 1,
    });
    printList(
      options,
      results.slice(0, limit).map(toSearchResultJson),
      (result) => [result.namespace, result.key, formatFlags(result) + result.value],
      'Nothing matches.',
    );
    if (results.length > limit) printLimitNotice(limit);
    if (note) console.error(note);
    if (pendingCount > 0) {
      console.error(
        `Not yet indexed for semantic search: ${formatEntryCount(pendingCount)}. Run "roundhouse memory embed".`,
      );
    }
  });
}

export function embedEntries(memory: MemoryService): Promise<void> {
  return withSearcher(memory, async (searcher) => {
    const embedder = searcher.getEmbedder();
    if (!embedder) throw new RoundhouseError('no_model', 'There is no search model yet. Run "roundhouse pull search".');
    const printProgress = (): boolean =>
      process.stderr.write(`${CLEAR_LINE}${formatEntryCount(searcher.countPendingEntries(embedder))} remaining`);
    await searcher.indexer.embedPendingEntries(process.stderr.isTTY ? printProgress : undefined);
    if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE);
    console.log('Every entry is indexed for semantic search.');
  });
}
