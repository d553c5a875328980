// A read-only file system that serves files as they were before or after a turn, for the diff editor.

import * as vscode from 'vscode';
import { registerReadOnlyFileSystem } from '../common/read-only-file-system.ts';
import { URI_SCHEMES } from '../common/stored-state.ts';
import type { FileVersion } from './read-file-version.ts';

/** The URI contains all of `version`, so an open diff still works after a window reload. */
export const createFileVersionUri = ({ logId, path, side }: FileVersion): vscode.Uri =>
  vscode.Uri.file(path).with({ scheme: URI_SCHEMES.turnFile, query: JSON.stringify({ logId, path, side }) });

export const registerFileVersionProvider = (): vscode.Disposable =>
  registerReadOnlyFileSystem(URI_SCHEMES.turnFile, async ({ query }) =>
    (await import('./read-file-version.ts')).readFileVersion(JSON.parse(query)),
  );
