// Gives the agent access to unsaved buffers and diagnostics, and reports the user's saves and file operations, which a
// checkpoint cannot distinguish from the changes of a command that runs at the same time.

import { aborted } from 'node:util';
import * as vscode from 'vscode';
import type { EditorBuffers, SymbolProvider } from '../../agent/host.ts';
import type { UserFileChange } from '../../checkpoints/change-recorder.ts';
import { readBytesIfExists } from '../../util/files.ts';
import { resolveSymlinks } from '../../util/path-resolution.ts';
import { findDirtyDocument, replaceDocumentText } from '../common/documents.ts';
import { DiagnosticsWatcher } from './diagnostics.ts';
import { findSymbols } from './symbol-provider.ts';

export class EditorFiles implements EditorBuffers {
  readonly #diagnosticsWatcher = new DiagnosticsWatcher();
  #turnAborted: Promise<void> = Promise.resolve();

  getUnsavedText(path: string): string | undefined {
    return findDirtyDocument(path)?.getText();
  }

  async replaceUnsavedText(path: string, expectedText: string, newText: string): Promise<boolean> {
    const document = findDirtyDocument(path);
    return document?.getText() === expectedText && replaceDocumentText(document, newText);
  }

  /** A language server may take many seconds, so both waits end as soon as the turn is aborted. */
  async watchDiagnostics(path: string): Promise<() => Promise<string[]>> {
    const listNewDiagnostics = await Promise.race([this.#diagnosticsWatcher.watchFile(path), this.#turnAborted]);
    return async () => (await Promise.race([listNewDiagnostics?.(), this.#turnAborted])) ?? [];
  }

  readonly findSymbols: SymbolProvider = (query, signal) => findSymbols(query, signal, this.#diagnosticsWatcher);

  watchUserChanges(listener: (change: UserFileChange) => void): () => void {
    const { workspace } = vscode;
    /** The bytes on disk of each document between its will-save and did-save events. */
    const bytesBeforeSave = new Map<vscode.TextDocument, Buffer | undefined>();
    const reportUris = (uris: readonly vscode.Uri[]): void => {
      for (const { scheme, fsPath } of uris) if (scheme === 'file') listener({ path: resolveSymlinks(fsPath) });
    };
    const subscriptions = vscode.Disposable.from(
      workspace.onWillSaveTextDocument(({ document }) => {
        if (document.uri.scheme === 'file') bytesBeforeSave.set(document, readBytesIfExists(document.fileName));
      }),
      workspace.onDidSaveTextDocument((document) => {
        const before = bytesBeforeSave.get(document);
        // VS Code does not fire a will-save event for every save.
        if (!bytesBeforeSave.delete(document)) return reportUris([document.uri]);
        const contents = { before, after: readBytesIfExists(document.fileName) };
        listener({ path: resolveSymlinks(document.fileName), contents });
      }),
      workspace.onDidSaveNotebookDocument(({ uri }) => reportUris([uri])),
      workspace.onWillCreateFiles(({ files }) => reportUris(files)),
      workspace.onWillDeleteFiles(({ files }) => reportUris(files)),
      workspace.onWillRenameFiles(({ files }) => reportUris(files.flatMap((file) => [file.oldUri, file.newUri]))),
    );
    return () => subscriptions.dispose();
  }

  startTurn(signal: AbortSignal): void {
    this.#turnAborted = aborted(signal, this);
  }

  endTurn(): void {
    void this.#diagnosticsWatcher.closeTemporaryTabs();
  }
}
