// Memory: the tree view, entries as editable documents, and the memory commands.

import * as vscode from 'vscode';
import type { EntryAddress } from '../../memory/entry.ts';
import { type CommandHandlers, runAfterActivation, type WindowContext } from '../common/feature.ts';
import { showError } from '../common/notifications.ts';
import { URI_SCHEMES } from '../common/stored-state.ts';
import { hasWorkspaceFolder } from '../common/workspace-folders.ts';
import type { MemoryEntryFiles } from './entry-files.ts';
import type { MemoryTreeItem, MemoryView } from './memory-view.ts';

/** A key binding passes neither argument. */
type TreeCommandArguments = [item?: MemoryTreeItem, selectedItems?: MemoryTreeItem[]];

export function registerMemoryFeature(context: WindowContext): CommandHandlers {
  const treeChangeEmitter = new vscode.EventEmitter<void>();
  const treeView = vscode.window.createTreeView<MemoryTreeItem>('roundhouse.memory', {
    canSelectMany: true,
    treeDataProvider: {
      onDidChangeTreeData: treeChangeEmitter.event,
      getTreeItem: (item) => item,
      getChildren: async (parent) => (hasWorkspaceFolder() ? (await loadView()).getChildren(parent) : []),
    },
  });

  let view: Promise<MemoryView> | undefined;
  function loadView(): Promise<MemoryView> {
    view ??= import('./memory-view.ts').then(async ({ MemoryView }) => {
      const memoryView = new MemoryView(context, treeView, treeChangeEmitter);
      // The sync must know its database before the first write to a team namespace.
      await memoryView.team.updateSync();
      return memoryView;
    });
    return view;
  }
  const loadFiles = async (): Promise<MemoryEntryFiles> =>
    new (await import('./entry-files.ts')).MemoryEntryFiles(await loadView());
  const loadCommands = (): Promise<typeof import('./commands.ts')> => import('./commands.ts');
  const loadSearch = (): Promise<typeof import('./search.ts')> => import('./search.ts');
  const getItems = ([item, selectedItems]: TreeCommandArguments): readonly MemoryTreeItem[] =>
    selectedItems ?? (item ? [item] : treeView.selection);

  const { databaseUrlStore } = context;
  /** With a database, the window syncs even if the view is never shown. Without one, this loads nothing. */
  async function updateTeamSync(): Promise<void> {
    if (hasWorkspaceFolder() && ((await databaseUrlStore.getUrl()) || view)) await (await loadView()).team.updateSync();
  }
  const handleTeamChange = (): Promise<void> => updateTeamSync().catch(showError);
  runAfterActivation(context, handleTeamChange);

  context.extension.subscriptions.push(
    treeView,
    registerEntryFileSystem(loadFiles),
    databaseUrlStore.onDidChange(handleTeamChange),
    databaseUrlStore.onDidStoreUrl(
      () =>
        hasWorkspaceFolder() &&
        loadView()
          .then(({ team }) => team.suggestSharing())
          .catch(showError),
    ),
    vscode.workspace.onDidGrantWorkspaceTrust(handleTeamChange),
  );
  return {
    addMemory: async () => (await loadCommands()).addEntry(await loadView()),
    addMemoryTo: async (item: MemoryTreeItem) => (await loadCommands()).addEntry(await loadView(), item.namespace),
    openMemory: async (address: EntryAddress) => (await import('./entry-files.ts')).openEntryDocument(address),
    deleteMemory: async (...args: TreeCommandArguments) =>
      (await loadCommands()).deleteItems(await loadView(), getItems(args)),
    purgeMemory: async (...args: TreeCommandArguments) =>
      (await loadCommands()).purgeItems(await loadView(), getItems(args)),
    purgeMemoryHistory: async () => (await loadCommands()).purgeHistory(await loadView()),
    pinMemory: async (...args: TreeCommandArguments) =>
      (await loadCommands()).setItemsPinned(await loadView(), getItems(args), true),
    unpinMemory: async (...args: TreeCommandArguments) =>
      (await loadCommands()).setItemsPinned(await loadView(), getItems(args), false),
    editMemoryExpiry: async (address: EntryAddress) => (await loadCommands()).editExpiry(await loadView(), address),
    editMemorySources: async (address: EntryAddress) => (await loadCommands()).editSources(await loadView(), address),
    undoMemory: async () => (await loadCommands()).pickChangeToUndo(await loadView()),
    showMoreMemory: async (namespace?: string) => (await loadView()).showMoreItems(namespace),
    searchMemory: async () => (await loadSearch()).showMemorySearch(context),
    searchMemoryIn: async (item: MemoryTreeItem) => (await loadSearch()).showMemorySearch(context, item.namespace),
    searchMemoryByMeaning: async () => (await loadSearch()).enableSemanticSearch(context, await loadView()),
    exportMemory: async () => (await loadCommands()).exportEntries(await loadView()),
    exportMemoryNamespace: async (item: MemoryTreeItem) =>
      (await loadCommands()).exportEntries(await loadView(), item.namespace),
    importMemory: async () => (await loadCommands()).importEntries(await loadView()),
    importClaudeCodeMemory: async () => (await loadCommands()).importClaudeCodeEntries(await loadView()),
    undoMemoryWrite: async (address: EntryAddress, storedAt: number) =>
      (await loadCommands()).undoWrite(await loadView(), address, storedAt),
    shareTeamMemory: async () => (await loadView()).team.shareEntries(),
    recoverMemory: async () => (await loadCommands()).recoverMovedProject(await loadView()),
  };
}

/** Lets entries open as documents. `loadFiles` opens the memory store, so it is called only when one does. */
function registerEntryFileSystem(loadFiles: () => Promise<MemoryEntryFiles>): vscode.Disposable {
  const changeEmitter = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  const denyAccess = (): never => {
    throw vscode.FileSystemError.NoPermissions('Use the Memory view to add and delete entries.');
  };
  const provider: vscode.FileSystemProvider = {
    onDidChangeFile: changeEmitter.event,
    watch(uri) {
      const watcher = loadFiles().then((files) => files.watch(uri, (type) => changeEmitter.fire([{ type, uri }])));
      return new vscode.Disposable(async () => (await watcher).dispose());
    },
    stat: async (uri) => (await loadFiles()).stat(uri),
    readFile: async (uri) => (await loadFiles()).readFile(uri),
    writeFile: async (uri, content) => (await loadFiles()).writeFile(uri, content),
    readDirectory: () => [],
    createDirectory: () => {},
    delete: denyAccess,
    rename: denyAccess,
  };
  return vscode.workspace.registerFileSystemProvider(URI_SCHEMES.memoryEntry, provider, { isCaseSensitive: true });
}
