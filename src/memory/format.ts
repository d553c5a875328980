// Messages about memory entries that the command line and the editor share.

import { toSingleLine } from '../util/sanitize.ts';
import { formatQuantity, sliceAtCodePoints } from '../util/text.ts';
import {
  type ChangeAction,
  type EntryAddress,
  GLOBAL_NAMESPACE,
  type ImportSummary,
  type MemoryChange,
  type MemoryOperation,
  type NamespaceSummary,
  type PurgeSummary,
  type TeamSyncState,
} from './entry.ts';

const ACTION_LABELS: Record<ChangeAction, string> = { overwrite: 'overwritten', delete: 'deleted', undo: 'undone' };

export const formatEntryCount = (entryCount: number): string =>
  `${entryCount.toLocaleString('en')} ${entryCount === 1 ? 'entry' : 'entries'}`;

/** Returns `text` on one line of at most `maxLength` characters, without control characters. */
export function formatSingleLine(text: string, maxLength = 120): string {
  const line = toSingleLine(text);
  return line.length > maxLength ? `${sliceAtCodePoints(line, 0, maxLength - 1)}…` : line;
}

export const formatEntryAddress = ({ namespace, key }: EntryAddress): string =>
  `"${formatSingleLine(key)}" in ${formatSingleLine(namespace)}`;

export const formatEmptyNamespaceMessage = (namespace: string): string =>
  `The namespace "${formatSingleLine(namespace)}" has no entries.`;

export const formatMemoryChange = ({ action, changedBy }: Pick<MemoryChange, 'action' | 'changedBy'>): string =>
  `${ACTION_LABELS[action]} by ${formatSingleLine(changedBy)}`;

export const formatMemoryUndo = (change: MemoryChange): string =>
  `Restored ${formatEntryAddress(change)}, as it was before it was ${formatMemoryChange(change)}.`;

export const formatOperation = ({ description, entryCount }: MemoryOperation): string =>
  `${formatSingleLine(description)} (${formatEntryCount(entryCount)})`;

export function formatOperationUndo(operation: MemoryOperation, revertedCount: number): string {
  const keptCount = operation.entryCount - revertedCount;
  const suffix = keptCount > 0 ? ` Kept ${formatEntryCount(keptCount)} that changed since.` : '';
  return `Undid the ${formatOperation(operation)}.${suffix}`;
}

export const formatPurgeSummary = ({ entryCount, versionCount }: PurgeSummary): string =>
  `Purged ${formatEntryCount(entryCount)} and ${formatQuantity(versionCount, 'earlier version')}.`;

export const formatNearDuplicates = (addresses: EntryAddress[]): string =>
  `It is nearly the same as ${addresses.map(formatEntryAddress).join(' and ')}. Keep one, and delete the rest.`;

export function formatTeamSyncState({ status, role = '', errorMessage, pendingCount }: TeamSyncState): string {
  const pendingText = pendingCount > 0 ? `, with ${formatQuantity(pendingCount, 'change')} to send` : '';
  if (status === 'offline') return `Team memory is offline${pendingText}. ${errorMessage}`;
  return `Team memory is ${status === 'synced' ? `synced as ${formatSingleLine(role)}` : status}${pendingText}.`;
}

export function formatShareQuestion(namespaces: NamespaceSummary[]): string {
  const counts = namespaces.map(
    ({ name, entryCount }) => `${formatEntryCount(entryCount)} in ${formatSingleLine(name)}`,
  );
  return `Upload ${counts.join(', ')} to the team's database, where all its users can read them?`;
}

export const API_KEY_WARNING =
  'The entry seems to contain an API key, which agents can read and send to their provider. Purge it to remove it.';

/** `verb` starts the sentence, such as "Imported". */
export function formatImportSummary(verb: string, summary: ImportSummary): string {
  const details = [
    [summary.replaced, 'replaced an entry, which can be undone'],
    [summary.global, `written to the ${GLOBAL_NAMESPACE} namespace, which all projects share`],
    [summary.unchanged, 'unchanged'],
    [summary.superseded, 'skipped because the stored value is newer'],
    [summary.expired, 'skipped as expired'],
  ].flatMap(([count, label]) => (count ? [`${count.toLocaleString('en')} ${label}`] : []));
  const suffix = details.length > 0 ? ` (${details.join('; ')})` : '';
  return `${verb} ${formatEntryCount(summary.added + summary.replaced)}${suffix}.`;
}
