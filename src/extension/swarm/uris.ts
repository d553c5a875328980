// The URIs of swarm transcripts and file versions. VS Code persists them, so the query fields are a stored format.

import type * as vscode from 'vscode';
import { URI_SCHEMES } from '../common/stored-state.ts';

/** Identifies a task, or one of its subtasks. It is also the argument of the swarm commands. */
export interface TaskReference {
  taskId: string;
  subtaskId?: string;
}

/** Identifies a file's content before or after a task. */
interface TaskFileReference {
  taskId: string;
  version: string;
  path: string;
}

/** Version 0.1.0 opened transcripts as Markdown documents, whose tabs VS Code may still restore. */
export function parseTranscriptUri(uri: vscode.Uri): TaskReference {
  return JSON.parse(uri.query);
}

export function createTaskFileUri(fileUri: vscode.Uri, { taskId, version, path }: TaskFileReference): vscode.Uri {
  return fileUri.with({ scheme: URI_SCHEMES.swarmFile, query: JSON.stringify({ taskId, version, path }) });
}

export function parseTaskFileUri(uri: vscode.Uri): TaskFileReference {
  return JSON.parse(uri.query);
}
