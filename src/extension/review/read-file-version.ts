// Separate from file-versions.ts so that activation does not load the checkpoint modules.
import * as vscode from 'vscode';
import { readLoggedFile } from '../../checkpoints/change-diff.ts';
import { readChangeLog } from '../../checkpoints/change-log.ts';
import { getLegacyLogId } from '../../checkpoints/legacy-import.ts';
import { getEditorWorkspace } from '../common/workspace.ts';

/** Identifies a file before or after a turn. The editor persists these field names in the URIs of open diffs. */
export interface FileVersion {
  logId: string;
  path: string;
  side: 'before' | 'after';
}

/** What version 0.1.0 put in those URIs. */
type LegacyFileVersion = Omit<FileVersion, 'logId'> & { conversationId: string; turn: number };

export async function readFileVersion(version: FileVersion | LegacyFileVersion): Promise<Uint8Array> {
  const { project } = getEditorWorkspace();
  const logId = 'logId' in version ? version.logId : getLegacyLogId(version.conversationId, version.turn);
  const file = readChangeLog(project, logId)?.files.find(({ path }) => path === version.path);
  if (!file) throw vscode.FileSystemError.FileNotFound(version.path);
  return readLoggedFile(project, file, version.side);
}
