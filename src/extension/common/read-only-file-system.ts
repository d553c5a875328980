import * as vscode from 'vscode';

/**
 * Serves the URIs of `scheme` through `readFile`. Unlike a text document content provider, a file system provider
 * lets VS Code handle encodings and images as it does for files on disk.
 */
export function registerReadOnlyFileSystem(
  scheme: string,
  readFile: (uri: vscode.Uri) => Promise<Uint8Array>,
): vscode.Disposable {
  const denyAccess = (uri: vscode.Uri): never => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  const provider: vscode.FileSystemProvider = {
    onDidChangeFile: () => new vscode.Disposable(() => {}),
    watch: () => new vscode.Disposable(() => {}),
    stat: () => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: 0 }),
    readFile,
    readDirectory: denyAccess,
    createDirectory: denyAccess,
    writeFile: denyAccess,
    delete: denyAccess,
    rename: denyAccess,
  };
  return vscode.workspace.registerFileSystemProvider(scheme, provider, { isReadonly: true, isCaseSensitive: true });
}
