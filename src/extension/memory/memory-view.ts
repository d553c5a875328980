// The memory tree view. It polls the store, so that the tree and open entries reflect the writes of every process.

import { statSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import * as vscode from 'vscode';
import { isTeamNamespace } from '../../config/team-namespace.ts';
import { openEmbedder } from '../../inference/embedder.ts';
import { hasOnnxRuntime } from '../../inference/runtime.ts';
import {
  type EntryAddress,
  GLOBAL_NAMESPACE,
  getTeamAuthor,
  MAX_ENTRY_BYTES,
  type MemoryEntryPreview,
  type NamespaceSummary,
  type SourceStatus,
} from '../../memory/entry.ts';
import { formatEntryCount, formatSingleLine } from '../../memory/format.ts';
import { listRecoverableProjectRoots } from '../../memory/recovery.ts';
import { MemoryService } from '../../memory/service.ts';
import { SourceChecker } from '../../memory/sources.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import type { WindowContext } from '../common/feature.ts';
import { formatRelativeTime } from '../common/labels.ts';
import { showTreeError } from '../common/notifications.ts';
import { readEditorSettings } from '../common/settings.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { runJobInWorker } from './job-runner.ts';
import { createTeamItems, TeamMemory } from './team-memory.ts';

/** File watching is no substitute: its events are lost on network file systems, and expiry raises none. */
const POLL_INTERVAL_MS = 400;
/** Items show relative expiry times, so the tree refreshes at this interval even without writes. */
const LABEL_REFRESH_INTERVAL_MS = 60_000;
/** While a bulk operation is unfinished, a worker checks at this interval whether its process has died. */
const RECOVERY_INTERVAL_MS = 10_000;
const PAGE_SIZE = 200;
/** Namespaces start expanded if the total entry count is at most this. */
const MAX_AUTO_EXPAND_ENTRIES = 50;

/** An entry has `namespace` and `key`, a namespace has only `namespace`, and other items have neither. */
export type MemoryTreeItem = vscode.TreeItem & Partial<EntryAddress>;

export class MemoryView {
  readonly memory: MemoryService;
  readonly team: TeamMemory;
  readonly #treeView: vscode.TreeView<MemoryTreeItem>;
  readonly #treeChangeEmitter: vscode.EventEmitter<void>;
  readonly #changeListeners = new Set<() => void>();
  /** The number of children to show, by namespace. The key `undefined` is for the list of namespaces. */
  readonly #itemLimits = new Map<string | undefined, number>();
  /** The state of each file that the visible entries cite, when they were checked against it. */
  readonly #citedFileStates = new Map<string, string>();
  #fingerprint: string;
  #isRecovering = false;

  constructor(
    context: WindowContext,
    treeView: vscode.TreeView<MemoryTreeItem>,
    treeChangeEmitter: vscode.EventEmitter<void>,
  ) {
    this.memory = new MemoryService(getEditorWorkspace().project, () => void this.#recoverInWorker());
    this.team = new TeamMemory(this.memory, context.databaseUrlStore);
    this.#treeView = treeView;
    this.#treeChangeEmitter = treeChangeEmitter;
    this.#fingerprint = this.#readFingerprint();
    const timer = setInterval(() => this.#pollStore(), POLL_INTERVAL_MS);
    context.extension.subscriptions.push(
      new vscode.Disposable(() => {
        clearInterval(timer);
        void this.team.close().then(() => this.memory.close());
      }),
    );
  }

  getChildren(parent?: MemoryTreeItem): MemoryTreeItem[] {
    const limit = this.#itemLimits.get(parent?.namespace) ?? PAGE_SIZE;
    try {
      if (parent?.namespace) return this.#listEntryItems(parent.namespace, limit);
      const items = listNamespaceItems(this.memory, limit);
      const teamState = this.team.getState();
      this.#treeView.message = teamState?.errorMessage;
      updateContextKey(
        'canRecoverMemory',
        () => items.length === 0 && listRecoverableProjectRoots(this.memory).length > 0,
      );
      updateContextKey('lacksSearchModels', () => hasOnnxRuntime() && !openEmbedder(readEditorSettings()));
      return teamState ? [...createTeamItems(teamState), ...items] : items;
    } catch (error) {
      showTreeError(this.#treeView, error);
      return [];
    }
  }

  showMoreItems(namespace?: string): void {
    this.#itemLimits.set(namespace, 2 * (this.#itemLimits.get(namespace) ?? PAGE_SIZE));
    this.#treeChangeEmitter.fire();
  }

  /** Calls `listener` whenever memory may have changed. */
  addChangeListener(listener: () => void): vscode.Disposable {
    this.#changeListeners.add(listener);
    return new vscode.Disposable(() => this.#changeListeners.delete(listener));
  }

  refresh(): void {
    this.#fingerprint = this.#readFingerprint();
    this.#citedFileStates.clear();
    this.#treeChangeEmitter.fire();
    try {
      for (const listener of this.#changeListeners) listener();
    } catch (error) {
      log.warn(getErrorMessage(error));
    }
  }

  #pollStore(): void {
    const isObserved = this.#treeView.visible || this.#changeListeners.size > 0;
    if (!isObserved) return;
    const hasFileChanged = [...this.#citedFileStates].some(([file, state]) => readFileState(file) !== state);
    if (hasFileChanged || this.#readFingerprint() !== this.#fingerprint) this.refresh();
  }

  #listEntryItems(namespace: string, limit: number): MemoryTreeItem[] {
    const sourceChecker = new SourceChecker(this.memory.project);
    const items = this.memory
      .listEntries(namespace, limit + 1)
      .map((entry, index) =>
        index < limit ? createEntryItem(entry, sourceChecker.checkEntry(entry)) : createShowMoreItem(namespace),
      );
    for (const file of sourceChecker.checkedFiles) {
      if (!this.#citedFileStates.has(file)) this.#citedFileStates.set(file, readFileState(file));
    }
    return items;
  }

  async #recoverInWorker(): Promise<void> {
    if (this.#isRecovering) return;
    this.#isRecovering = true;
    await runJobInWorker({ project: getEditorWorkspace().project }, { kind: 'open' }).catch((error) =>
      log.warn(getErrorMessage(error)),
    );
    await delay(RECOVERY_INTERVAL_MS, undefined, { ref: false });
    this.#isRecovering = false;
  }

  /** An error message is a fingerprint too, so the tree refreshes when a store fails and when it recovers. */
  #readFingerprint(): string {
    try {
      const intervalIndex = Math.floor(Date.now() / LABEL_REFRESH_INTERVAL_MS);
      return [intervalIndex, this.memory.getContentFingerprint(), JSON.stringify(this.team.getState())].join();
    } catch (error) {
      return getErrorMessage(error);
    }
  }
}

/** Returns a value that changes when `file` is modified, replaced or removed. */
function readFileState(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return [ino, size, ctimeMs].join();
  } catch (error) {
    return getErrorMessage(error);
  }
}

/** Sets the context key `roundhouse.NAME`, which the `when` clauses in contributes.json read. */
function updateContextKey(name: string, computeValue: () => boolean): void {
  try {
    void vscode.commands.executeCommand('setContext', `roundhouse.${name}`, computeValue());
  } catch (error) {
    log.warn(getErrorMessage(error));
  }
}

function listNamespaceItems(memory: MemoryService, limit: number): MemoryTreeItem[] {
  const namespaces = memory.listNamespaces();
  const isExpanded = namespaces.reduce((sum, { entryCount }) => sum + entryCount, 0) <= MAX_AUTO_EXPAND_ENTRIES;
  return namespaces
    .slice(0, limit + 1)
    .map((namespace, index) => (index < limit ? createNamespaceItem(namespace, isExpanded) : createShowMoreItem()));
}

function createNamespaceItem({ name, entryCount }: NamespaceSummary, isExpanded: boolean): MemoryTreeItem {
  const isGlobal = name === GLOBAL_NAMESPACE;
  return {
    namespace: name,
    id: JSON.stringify([name]),
    label: formatSingleLine(name),
    description: formatEntryCount(entryCount),
    tooltip: isGlobal ? 'Shared by all projects' : name,
    iconPath: new vscode.ThemeIcon(isGlobal ? 'globe' : isTeamNamespace(name) ? 'organization' : 'database'),
    collapsibleState: vscode.TreeItemCollapsibleState[isExpanded ? 'Expanded' : 'Collapsed'],
    contextValue: 'namespace',
  };
}

function createEntryItem(entry: MemoryEntryPreview, status?: SourceStatus): MemoryTreeItem {
  const { namespace, key, value, size, author, storedAt, expiresAt, isPinned } = entry;
  const formatDate = (timestamp: number): string => new Date(timestamp).toLocaleString(vscode.env.language);
  const details = [
    `Stored by ${formatSingleLine(author)}, ${formatDate(storedAt)}`,
    `${size.toLocaleString('en')} bytes`,
  ];
  if (expiresAt !== null) details.push(`Expires ${formatDate(expiresAt)}`);
  if (isPinned) details.push('Pinned: given to every new conversation');
  if (status) {
    const sources = formatSingleLine(status.sources.join(', '), 500);
    details.push(status.isStale ? `Stale: its sources have changed (${sources})` : `Sources: ${sources}`);
  }
  const teamAuthor = getTeamAuthor(entry);
  const expiry = expiresAt && `expires ${formatRelativeTime(expiresAt)}`;
  return {
    namespace,
    key,
    id: JSON.stringify([namespace, key]),
    label: formatSingleLine(key),
    description: [
      status?.isStale && 'stale',
      teamAuthor && formatSingleLine(teamAuthor),
      expiry,
      formatSingleLine(value, 60),
    ]
      .filter(Boolean)
      .join(' · '),
    tooltip: [formatSingleLine(key, MAX_ENTRY_BYTES.key), '', formatSingleLine(value, 250), '', ...details].join('\n'),
    iconPath: getEntryIcon(entry, status),
    contextValue: isPinned ? 'pinnedEntry' : 'entry',
    command: { title: 'Open', command: 'roundhouse.openMemory', arguments: [{ namespace, key }] },
  };
}

function getEntryIcon({ isPinned, expiresAt }: MemoryEntryPreview, status?: SourceStatus): vscode.ThemeIcon {
  if (status?.isStale) return new vscode.ThemeIcon('warning', new vscode.ThemeColor('list.warningForeground'));
  if (isPinned) return new vscode.ThemeIcon('pinned');
  return new vscode.ThemeIcon(expiresAt === null ? 'note' : 'watch');
}

function createShowMoreItem(namespace?: string): MemoryTreeItem {
  return {
    id: JSON.stringify({ more: namespace }),
    label: 'Show more',
    iconPath: new vscode.ThemeIcon('ellipsis'),
    command: { title: 'Show More', command: 'roundhouse.showMoreMemory', arguments: namespace ? [namespace] : [] },
  };
}
