// The commands that add, edit, delete, purge, restore, export and import memory entries.

import { homedir } from 'node:os';
import path from 'node:path';
import * as vscode from 'vscode';
import {
  type EntrySelection,
  listOperations,
  selectAllNamespaces,
  selectNamespace,
} from '../../memory/bulk-changes.ts';
import {
  DEFAULT_NAMESPACE,
  type EntryAddress,
  type EntrySource,
  GLOBAL_NAMESPACE,
  USER_AUTHOR,
  validateAddressPart,
} from '../../memory/entry.ts';
import { formatLocalTime, parseExpiryTime } from '../../memory/expiry-input.ts';
import {
  API_KEY_WARNING,
  formatEntryAddress,
  formatEntryCount,
  formatMemoryChange,
  formatMemoryUndo,
  formatNearDuplicates,
  formatOperation,
  formatSingleLine,
} from '../../memory/format.ts';
import { listRecoverableProjectRoots } from '../../memory/recovery.ts';
import type { EntryUpdate } from '../../memory/service.ts';
import { recordSources, SourceChecker } from '../../memory/sources.ts';
import { containsApiKey } from '../../util/credentials.ts';
import { promptWithLiveValidation } from '../common/input-box.ts';
import { formatRelativeTime } from '../common/labels.ts';
import {
  confirmInDialog,
  escapeMarkdownLinks,
  runWithErrorNotification,
  showConfirmation,
  showInformation,
  showWarning,
} from '../common/notifications.ts';
import { openEntryDocument } from './entry-files.ts';
import { runJobInWorker } from './job-runner.ts';
import type { MemoryJob } from './memory-job.entry.ts';
import type { MemoryTreeItem, MemoryView } from './memory-view.ts';
import { formatQuickPickText } from './search.ts';

const MAX_LISTED_CHANGES = 1000;
const ADD_ENTRY_INPUT_OPTIONS = { title: 'Add Memory Entry', ignoreFocusOut: true };
const JSON_FILE_FILTERS = { JSON: ['json'] };

export async function addEntry(view: MemoryView, selectedNamespace?: string): Promise<void> {
  const namespacePrompt = `The namespace that groups the note. Keep "${DEFAULT_NAMESPACE}" for this project, or type "${GLOBAL_NAMESPACE}" for all projects.`;
  const namespace = selectedNamespace ?? (await promptForAddressPart('namespace', namespacePrompt, DEFAULT_NAMESPACE));
  const key =
    namespace && (await promptForAddressPart('key', 'The key: a short name for the note, such as build-command.'));
  if (!namespace || !key) return;
  const address = { namespace, key };
  if (view.memory.getEntry(address)) {
    showInformation(`There is already an entry ${formatEntryAddress(address)}.`);
    await openEntryDocument(address);
    return;
  }
  const prompt = 'The note. Leave it empty to write it in an editor.';
  const value = await vscode.window.showInputBox({ ...ADD_ENTRY_INPUT_OPTIONS, prompt });
  if (value === undefined) return;
  const { nearDuplicates } = view.memory.storeEntry({ ...address, value, author: USER_AUTHOR });
  view.refresh();
  showConfirmation('The note is saved');
  if (nearDuplicates.length > 0)
    showInformation(`Stored ${formatEntryAddress(address)}. ${formatNearDuplicates(nearDuplicates)}`);
  if (containsApiKey(value)) showWarning(API_KEY_WARNING);
  if (value === '') await openEntryDocument(address);
}

/** Returns what `items` cover, and a phrase that describes it. Returns undefined if they cover no entry. */
function selectItems(
  { memory }: MemoryView,
  items: readonly MemoryTreeItem[],
): { selections: EntrySelection[]; description: string } | undefined {
  const selections = [...Map.groupBy(items, ({ namespace }) => namespace)].flatMap(([namespace, groupItems]) => {
    if (!namespace) return [];
    const keys = groupItems.flatMap(({ key }) => key ?? []);
    return keys.length < groupItems.length
      ? selectNamespace(memory, namespace)
      : { namespace, keys, entryCount: keys.length };
  });
  const entryCount = selections.reduce((sum, selection) => sum + selection.entryCount, 0);
  const [first] = selections;
  if (!first || entryCount === 0) return undefined;
  const description =
    entryCount === 1 && first.keys?.[0]
      ? formatEntryAddress({ namespace: first.namespace, key: first.keys[0] })
      : `${formatEntryCount(entryCount)} from ${formatSingleLine(selections.map(({ namespace }) => namespace).join(', '))}`;
  return { selections, description: escapeMarkdownLinks(description) };
}

/** Deletes the entries and whole namespaces in `items`, after confirmation. */
export async function deleteItems(view: MemoryView, items: readonly MemoryTreeItem[]): Promise<void> {
  const selected = selectItems(view, items);
  const detail = '"Undo Memory Change" can revert that for a week.';
  if (selected && (await confirmInDialog(`Delete ${selected.description}?`, 'Delete', detail))) {
    await runJob(view, 'Deleting from memory', { kind: 'delete', selections: selected.selections });
  }
}

export async function purgeItems(view: MemoryView, items: readonly MemoryTreeItem[]): Promise<void> {
  const selected = selectItems(view, items);
  const detail = 'The values and their history are erased from the disk. That cannot be undone.';
  if (selected && (await confirmInDialog(`Purge ${selected.description}?`, 'Purge', detail))) {
    await runJob(view, 'Purging memory', { kind: 'purge', selections: selected.selections, scope: 'all' });
  }
}

export async function purgeHistory(view: MemoryView): Promise<void> {
  const detail = 'Every deleted, overwritten or expired value is erased from the disk. That cannot be undone.';
  if (await confirmInDialog('Purge the memory history?', 'Purge', detail)) {
    const selections = selectAllNamespaces(view.memory);
    await runJob(view, 'Purging memory', { kind: 'purge', selections, scope: 'history' });
  }
}

export function setItemsPinned(view: MemoryView, items: readonly MemoryTreeItem[], isPinned: boolean): void {
  for (const { namespace, key } of items) {
    if (namespace && key) view.memory.updateEntry({ namespace, key }, { isPinned }, USER_AUTHOR);
  }
  view.refresh();
}

export async function editExpiry(view: MemoryView, address: EntryAddress): Promise<void> {
  const expiresAt = view.memory.getEntry(address)?.expiresAt ?? null;
  const initialText = expiresAt === null ? '' : formatLocalTime(expiresAt);
  const prompt = 'A duration such as 12h or 30d, or a local time such as 2030-01-31 09:00. Empty for no expiry.';
  const text = await promptWithLiveValidation({ title: 'Edit Expiry', prompt, value: initialText }, parseExpiryTime);
  if (text !== undefined && text !== initialText) updateEntry(view, address, { expiresAt: parseExpiryTime(text) });
}

/** Accepting the sources records their current content, so the entry is no longer stale. */
export async function editSources(view: MemoryView, address: EntryAddress): Promise<void> {
  const { project } = view.memory;
  const entry = view.memory.getEntry(address);
  const value = entry && new SourceChecker(project).checkEntry(entry)?.sources.join(', ');
  const parseSources = (text: string): EntrySource[] =>
    recordSources(project, project.checkout, address.namespace, text ? text.trim().split(/\s*,\s*/) : []);
  const prompt = 'PATH or PATH:LINE[-LINE], separated by commas. Confirming marks the entry as up to date with them.';
  const text = await promptWithLiveValidation({ title: 'Edit Sources', prompt, value }, parseSources);
  if (text !== undefined) updateEntry(view, address, { sources: parseSources(text) });
}

function updateEntry(view: MemoryView, address: EntryAddress, update: EntryUpdate): void {
  if (!view.memory.updateEntry(address, update, USER_AUTHOR))
    showWarning(`There is no entry ${formatEntryAddress(address)}.`);
  view.refresh();
}

type UndoItem = vscode.QuickPickItem & { time: number; undo(): Promise<void> | void };

export async function pickChangeToUndo(view: MemoryView): Promise<void> {
  const operationItems = listOperations(view.memory).map((operation) => ({
    label: `$(layers) ${formatQuickPickText(formatOperation(operation), 200)}`,
    description: formatRelativeTime(operation.startedAt),
    time: operation.startedAt,
    undo: () => runJob(view, 'Undoing', { kind: 'undo', operation }),
  }));
  const listChangeItems = (isBulk: boolean): UndoItem[] =>
    view.memory.listChanges({ isBulk }, MAX_LISTED_CHANGES).map((change) => ({
      label: formatQuickPickText(change.key),
      description: formatQuickPickText(
        `${change.namespace} · ${formatMemoryChange(change)} ${formatRelativeTime(change.changedAt)}`,
      ),
      detail: formatQuickPickText(`was: ${change.value}`),
      time: change.changedAt,
      undo() {
        const restored = view.memory.undoChange(change, USER_AUTHOR, change.id);
        view.refresh();
        showInformation(restored ? formatMemoryUndo(restored) : 'That version has expired, or was already restored.');
      },
    }));
  // The entries of bulk operations come last, because there can be enough of them to hide every other change.
  const items = [
    ...[...operationItems, ...listChangeItems(false)].sort((a, b) => b.time - a.time),
    ...listChangeItems(true),
  ];
  if (items.length === 0) return showInformation('Nothing was overwritten or deleted in the last week.');
  const picked = await vscode.window.showQuickPick<UndoItem>(items, {
    title: 'Undo Memory Change',
    placeHolder: 'Choose the change to undo',
    matchOnDescription: true,
    matchOnDetail: true,
  });
  await picked?.undo();
}

export async function exportEntries(view: MemoryView, namespace?: string): Promise<void> {
  // The default is outside the repository, so that the export is not committed by accident.
  const defaultUri = vscode.Uri.file(path.join(homedir(), `${path.basename(view.memory.project.root)}-memory.json`));
  const uri = await vscode.window.showSaveDialog({ title: 'Export Memory', defaultUri, filters: JSON_FILE_FILTERS });
  if (uri) await runJob(view, 'Exporting memory', { kind: 'export', file: uri.fsPath, namespace });
}

export async function importEntries(view: MemoryView): Promise<void> {
  const defaultUri = vscode.Uri.file(view.memory.project.checkout);
  const uris = await vscode.window.showOpenDialog({ title: 'Import Memory', defaultUri, filters: JSON_FILE_FILTERS });
  if (uris?.[0]) await runJob(view, 'Importing memory', { kind: 'import', file: uris[0].fsPath, policy: 'keep-newer' });
}

export const importClaudeCodeEntries = (view: MemoryView): Promise<void> =>
  runJob(view, 'Importing memory', { kind: 'import-claude-code' });

/** Reverses the write of `address` at `storedAt`. Returns false if the entry has changed since. */
export function undoWrite(view: MemoryView, address: EntryAddress, storedAt: number): boolean {
  if (view.memory.undoWrite(address, storedAt, USER_AUTHOR)) return true;
  showInformation(`${formatEntryAddress(address)} has been changed or deleted since, so nothing was undone.`);
  return false;
}

export async function recoverMovedProject(view: MemoryView): Promise<void> {
  const items = listRecoverableProjectRoots(view.memory).map((root) => ({
    label: formatQuickPickText(root, 300),
    root,
  }));
  if (items.length === 0) return showInformation('No memory is stored for a project directory that no longer exists.');
  const options = { title: 'Recover Memory', placeHolder: "Choose this project's previous path" };
  const picked = await vscode.window.showQuickPick(items, options);
  if (picked) await runJob(view, 'Recovering memory', { kind: 'recover', oldRoot: picked.root });
}

const promptForAddressPart = (part: keyof EntryAddress, prompt: string, value?: string): Promise<string | undefined> =>
  promptWithLiveValidation({ ...ADD_ENTRY_INPUT_OPTIONS, prompt, value }, (text) => validateAddressPart(part, text));

/** Runs `job` in a worker, and shows its result with a button for each job that can follow it. */
async function runJob(view: MemoryView, title: string, job: MemoryJob): Promise<void> {
  const { message, operationId, hasSuperseded } = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title },
    () => runJobInWorker(view.memory, job),
  );
  view.refresh();
  const buttons: { title: string; job: MemoryJob }[] = [];
  const operation = listOperations(view.memory).find(({ id }) => id === operationId);
  if (operation) buttons.push({ title: 'Undo', job: { kind: 'undo', operation } });
  if (job.kind === 'import' && hasSuperseded) {
    buttons.push({ title: 'Replace Newer Entries', job: { ...job, policy: 'overwrite' } });
  }
  void vscode.window
    .showInformationMessage(escapeMarkdownLinks(message), ...buttons)
    .then((clicked) => clicked && runWithErrorNotification(() => runJob(view, 'Updating memory', clicked.job)));
}
