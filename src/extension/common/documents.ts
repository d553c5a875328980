// Maps real file paths to VS Code's URIs and open documents, and edits those documents.
import path from 'node:path';
import * as vscode from 'vscode';
import { isPathInside, resolveSymlinks } from '../../util/path-resolution.ts';

/** Returns the open document of `filePath` if it has unsaved changes. */
export function findDirtyDocument(filePath: string): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find(
    ({ isDirty, uri }) => isDirty && uri.scheme === 'file' && resolveSymlinks(uri.fsPath) === resolveSymlinks(filePath),
  );
}

/** Returns VS Code's URI for `realPath`. The paths differ if the workspace folder was opened through a symlink. */
export function toEditorUri(realPath: string): vscode.Uri {
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const realRoot = resolveSymlinks(uri.fsPath);
    if (isPathInside(realRoot, realPath)) return vscode.Uri.joinPath(uri, path.relative(realRoot, realPath));
  }
  return vscode.Uri.file(realPath);
}

/**
 * Replaces only the range of lines that differs, so that the cursor does not move. Returns false if VS Code rejects
 * the edit because the user typed concurrently.
 */
export async function replaceDocumentText(document: vscode.TextDocument, text: string): Promise<boolean> {
  const oldLines = splitAfterNewlines(document.getText());
  const newLines = splitAfterNewlines(text);
  const maxCommonLength = Math.min(oldLines.length, newLines.length);
  let prefixLength = 0;
  while (prefixLength < maxCommonLength && oldLines[prefixLength] === newLines[prefixLength]) prefixLength++;
  let suffixLength = 0;
  while (
    suffixLength < maxCommonLength - prefixLength &&
    oldLines.at(-1 - suffixLength) === newLines.at(-1 - suffixLength)
  ) {
    suffixLength++;
  }
  const range = document.validateRange(new vscode.Range(prefixLength, 0, oldLines.length - suffixLength, 0));
  const edit = new vscode.WorkspaceEdit();
  edit.replace(document.uri, range, newLines.slice(prefixLength, newLines.length - suffixLength).join(''));
  return vscode.workspace.applyEdit(edit);
}

function splitAfterNewlines(text: string): string[] {
  return text.split(/(?<=\n)/);
}
