import * as vscode from 'vscode';
import type { FileLink } from '../../util/file-links.ts';
import { isSecretFile } from '../../util/secret-files.ts';
import { createExcerpt, createFileLink } from './excerpts.ts';

/** Tracks the active editor's selection as an attachment for the next message, until it is sent or dismissed. */
export class SelectionTracker implements vscode.Disposable {
  readonly #onChange: (selection: FileLink | null) => void;
  readonly #subscriptions = vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(() => this.#updateAttachment()),
    vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
      if (textEditor === vscode.window.activeTextEditor) this.#updateAttachment();
    }),
  );
  #attachment: { document: vscode.TextDocument; range: vscode.Range } | undefined;
  /** Identifies the selection that was last sent or dismissed, so that refocusing its editor does not attach it again. */
  #consumedKey = '';

  constructor(onChange: (selection: FileLink | null) => void) {
    this.#onChange = onChange;
    this.#updateAttachment();
  }

  /** Detaches the selection, and returns its excerpt in a list that is empty if none was attached. */
  consumeSelection(): FileLink[] {
    if (!this.#attachment) return [];
    const { document, range } = this.#attachment;
    this.#consumedKey = getSelectionKey(document, range);
    this.#updateAttachment();
    return [createExcerpt(document, range)];
  }

  /** Reverts `consumeSelection`, for a message that was not sent. */
  restoreSelection(): void {
    this.#consumedKey = '';
    this.#updateAttachment();
  }

  dispose(): void {
    this.#subscriptions.dispose();
  }

  #updateAttachment(): void {
    const editor = vscode.window.activeTextEditor;
    if (editor?.selection.isEmpty) this.#consumedKey = '';
    const isAttachable =
      editor &&
      !editor.selection.isEmpty &&
      ['file', 'untitled'].includes(editor.document.uri.scheme) &&
      !isSecretFile(editor.document.fileName) &&
      getSelectionKey(editor.document, editor.selection) !== this.#consumedKey;
    this.#attachment = isAttachable ? { document: editor.document, range: editor.selection } : undefined;
    this.#onChange(isAttachable ? createFileLink(editor.document, editor.selection) : null);
  }
}

function getSelectionKey({ fileName }: vscode.TextDocument, { start, end }: vscode.Range): string {
  return [fileName, start.line, start.character, end.line, end.character].join();
}
