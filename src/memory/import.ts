// Merges entries from a file or another store into memory, as one bulk operation.

import { statSync } from 'node:fs';
import path from 'node:path';
import { RoundhouseError } from '../util/errors.ts';
import { runOperation } from './bulk-changes.ts';
import { GLOBAL_NAMESPACE, hasSameContent, type ImportOutcome, type ImportSummary, type MemoryEntry } from './entry.ts';
import { withImportFile } from './import-file.ts';
import { createPutMutation, type Mutation } from './mutations.ts';
import { splitIntoBatches } from './operations.ts';
import { readEntry } from './queries.ts';
import type { MemoryService } from './service.ts';
import type { MemoryStore } from './store.ts';

/** `overwrite` replaces an existing entry. `keep-newer` keeps one that was stored after the imported entry. */
export type ConflictPolicy = 'overwrite' | 'keep-newer';

export function importMemoryFile(
  memory: MemoryService,
  file: string,
  policy: ConflictPolicy = 'keep-newer',
): ImportSummary {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats || stats.isDirectory()) throw new RoundhouseError('invalid_file', `There is no file ${file}.`);
  return withImportFile(file, (entries) => mergeEntries(memory, entries, policy, `import of ${path.basename(file)}`));
}

/**
 * Stores all of `entries` or none, with their own authors and timestamps. They must be valid, with distinct addresses.
 * `description` names the operation in the history, such as "import of notes.json". With `isLocalOnly`, entries in
 * team namespaces are not uploaded.
 */
export function mergeEntries(
  memory: MemoryService,
  entries: Iterable<MemoryEntry>,
  policy: ConflictPolicy,
  description: string,
  isLocalOnly = false,
): ImportSummary {
  const counts = { added: 0, replaced: 0, unchanged: 0, expired: 0, superseded: 0, global: 0 };
  const createMutations = (store: MemoryStore, batch: MemoryEntry[]): Mutation[] =>
    batch.flatMap((entry) => {
      const outcome = getImportOutcome(entry, readEntry(store, entry), policy);
      counts[outcome]++;
      if (outcome !== 'added' && outcome !== 'replaced') return [];
      if (entry.namespace === GLOBAL_NAMESPACE) counts.global++;
      return createPutMutation(entry);
    });
  const batches = splitIntoBatches(entries, ({ value }) => value.length);
  const operationId = runOperation(memory, { action: 'overwrite', description, isLocalOnly }, batches, createMutations);
  return { ...counts, operationId };
}

function getImportOutcome(
  entry: MemoryEntry,
  existing: MemoryEntry | undefined,
  policy: ConflictPolicy,
): ImportOutcome {
  if (entry.expiresAt !== null && entry.expiresAt <= Date.now()) return 'expired';
  if (!existing) return 'added';
  if (hasSameContent(existing, entry)) return 'unchanged';
  return policy === 'keep-newer' && existing.storedAt > entry.storedAt ? 'superseded' : 'replaced';
}
