// The actions of `roundhouse memory` that delete, purge, undo, export and import.

import path from 'node:path';
import {
  deleteSelections,
  listOperations,
  purgeSelections,
  selectAllNamespaces,
  selectNamespace,
  undoOperation,
} from '../../memory/bulk-changes.ts';
import { importClaudeCodeMemory } from '../../memory/claude-code-import.ts';
import { DEFAULT_NAMESPACE, USER_AUTHOR } from '../../memory/entry.ts';
import { exportMemoryFile, serializeExport } from '../../memory/export.ts';
import {
  formatEmptyNamespaceMessage,
  formatEntryAddress,
  formatEntryCount,
  formatImportSummary,
  formatMemoryChange,
  formatMemoryUndo,
  formatOperationUndo,
  formatPurgeSummary,
  formatSingleLine,
} from '../../memory/format.ts';
import { importMemoryFile } from '../../memory/import.ts';
import { toChangeJson, toOperationJson } from '../../memory/json-output.ts';
import { listRecoverableProjectRoots, recoverMemory } from '../../memory/recovery.ts';
import type { MemoryService } from '../../memory/service.ts';
import { createUsageError } from '../../util/errors.ts';
import {
  createNotFoundError,
  DEFAULT_ROW_LIMIT,
  type MemoryOptions,
  printLimitNotice,
  printList,
  requireConfirmation,
} from './output.ts';

export async function deleteEntries(
  memory: MemoryService,
  requestedKeys: string[],
  options: MemoryOptions,
): Promise<void> {
  const { namespace = DEFAULT_NAMESPACE, all = false } = options;
  const hasKeys = requestedKeys.length > 0;
  if (all === hasKeys) throw createUsageError('Give the keys to delete, or --all for the whole namespace.');
  const missingKey = requestedKeys.find((key) => !memory.getEntry({ namespace, key }));
  if (missingKey) {
    throw createNotFoundError(
      `There is no entry ${formatEntryAddress({ namespace, key: missingKey })}. Nothing was deleted.`,
    );
  }
  const selection = all
    ? selectNamespace(memory, namespace)
    : { namespace, keys: requestedKeys, entryCount: new Set(requestedKeys).size };
  if (selection.entryCount === 0) throw createNotFoundError(formatEmptyNamespaceMessage(namespace));
  const question = `Delete ${formatEntryCount(selection.entryCount)} from ${formatSingleLine(namespace)}?`;
  await requireConfirmation(question, options);
  const { entryCount } = deleteSelections(memory, [selection]);
  console.log(`Deleted ${formatEntryCount(entryCount)}. "roundhouse memory undo" reverts that for a week.`);
}

export async function purgeEntries(memory: MemoryService, keys: string[], options: MemoryOptions): Promise<void> {
  const { namespace = DEFAULT_NAMESPACE, all = false, history = false } = options;
  const hasKeys = keys.length > 0;
  if (hasKeys ? all : !all && !history) {
    throw createUsageError('Give the keys to purge, --all for the whole namespace, or --history.');
  }
  const isEveryNamespace = !hasKeys && !all && options.namespace === undefined;
  const subject = isEveryNamespace
    ? 'every namespace'
    : `${hasKeys ? formatEntryCount(keys.length) : 'every entry'} in ${formatSingleLine(namespace)}`;
  await requireConfirmation(`Purge ${history ? 'the history of ' : ''}${subject}? That cannot be undone.`, options);
  const selections = isEveryNamespace ? selectAllNamespaces(memory) : [{ namespace, keys: hasKeys ? keys : undefined }];
  const summary = purgeSelections(memory, selections, history ? 'history' : 'all');
  if (!isEveryNamespace && summary.entryCount + summary.versionCount === 0) {
    throw createNotFoundError(
      `Nothing in ${formatSingleLine(namespace)} or its history matches, so nothing was purged.`,
    );
  }
  console.log(formatPurgeSummary(summary));
}

export function listChanges(memory: MemoryService, [key]: string[], options: MemoryOptions): void {
  const { namespace, limit = DEFAULT_ROW_LIMIT } = options;
  if (options.bulk) {
    if (key !== undefined) throw createUsageError('--bulk takes no key.');
    printList(
      options,
      listOperations(memory, namespace).slice(0, limit).map(toOperationJson),
      ({ id, changedAt, entries, description }) => [String(id), changedAt, formatEntryCount(entries), description],
      'Nothing was imported or deleted in the last week.',
    );
    return;
  }
  const changes = memory.listChanges({ namespace, key }, limit + 1);
  printList(
    options,
    changes.slice(0, limit).map(toChangeJson),
    (change) => [
      String(change.id),
      change.changedAt,
      change.namespace,
      change.key,
      formatMemoryChange(change),
      `was: ${change.preview}`,
    ],
    'Nothing was overwritten or deleted in the last week.',
  );
  if (changes.length > limit) printLimitNotice(limit);
}

function undoBulkChange(memory: MemoryService, { namespace, change }: MemoryOptions): void {
  const operation = listOperations(memory, namespace).find(({ id }) => change === undefined || id === change);
  if (!operation) {
    throw createNotFoundError(
      'There is no such import or deletion. Give a key, or see "roundhouse memory history --bulk".',
    );
  }
  console.log(formatOperationUndo(operation, undoOperation(memory, operation.id)));
}

export function undoChange(memory: MemoryService, [key]: string[], options: MemoryOptions): void {
  if (key === undefined) {
    undoBulkChange(memory, options);
    return;
  }
  const address = { namespace: options.namespace ?? DEFAULT_NAMESPACE, key };
  const change = memory.undoChange(address, USER_AUTHOR, options.change);
  const current = change || options.change !== undefined ? undefined : memory.getCurrentVersion(address);
  if (current?.previous === null && memory.undoWrite(address, current.entry.storedAt, USER_AUTHOR)) {
    console.log(`Removed ${formatEntryAddress(address)}, which had replaced nothing. Another undo restores it.`);
    return;
  }
  if (!change) {
    throw createNotFoundError(
      `There is no such change to ${formatEntryAddress(address)}. See "roundhouse memory history".`,
    );
  }
  console.log(formatMemoryUndo(change));
}

export async function exportEntries(
  memory: MemoryService,
  [file = '-']: string[],
  { namespace }: MemoryOptions,
): Promise<void> {
  if (file !== '-') {
    console.log(`Exported ${formatEntryCount(exportMemoryFile(memory, file, namespace))} to ${file}.`);
    return;
  }
  for (const chunk of serializeExport(memory, namespace)) {
    // Waiting for each write bounds memory use with a slow reader. `handleOutputErrors` reports a failure.
    if (await new Promise((resolve) => process.stdout.write(chunk, resolve))) return;
  }
}

export function importEntries(
  memory: MemoryService,
  [file]: string[],
  { overwrite, claudeCode = false }: MemoryOptions,
): void {
  if (claudeCode === (file !== undefined)) throw createUsageError('Give the file to import, or --claude-code.');
  const policy = overwrite ? 'overwrite' : 'keep-newer';
  const summary = file === undefined ? importClaudeCodeMemory(memory, policy) : importMemoryFile(memory, file, policy);
  console.log(formatImportSummary('Imported', summary));
  if (summary.superseded > 0) console.error('To replace the newer values too, import again with --overwrite.');
}

export function recoverEntries(memory: MemoryService, [oldRoot]: string[]): void {
  if (oldRoot !== undefined) {
    console.log(formatImportSummary('Recovered', recoverMemory(memory, path.resolve(oldRoot))));
    return;
  }
  const recoverableRoots = listRecoverableProjectRoots(memory);
  if (recoverableRoots.length === 0) {
    console.error('No memory is stored for a directory that no longer exists.');
    return;
  }
  console.error(
    'These directories no longer exist, or enclose this project, and their memory is stored. Run "roundhouse memory recover DIRECTORY".',
  );
  console.log(recoverableRoots.join('\n'));
}
