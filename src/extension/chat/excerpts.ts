// Formats document ranges and diagnostics as input for the agent.
import * as vscode from 'vscode';
import type { FileLink } from '../../util/file-links.ts';
import { truncateMiddle } from '../../util/text.ts';

/** Keeps Select All in a large file from filling the context. The agent gets the line range, and can read the rest. */
const MAX_EXCERPT_LENGTH = 50_000;

export function createFileLink(document: vscode.TextDocument, { start, end }: vscode.Range): FileLink {
  // A range that ends at column 0 does not include that line.
  const endLine = end.character === 0 && end.line > start.line ? end.line : end.line + 1;
  return { path: document.fileName, startLine: start.line + 1, endLine };
}

/** Returns `range` of `document` as a file attachment for a user message. */
export function createExcerpt(document: vscode.TextDocument, range: vscode.Range): FileLink & { text: string } {
  return { ...createFileLink(document, range), text: truncateMiddle(document.getText(range), MAX_EXCERPT_LENGTH) };
}

export function isErrorOrWarning({ severity }: vscode.Diagnostic): boolean {
  return severity <= vscode.DiagnosticSeverity.Warning;
}

/** Returns `PATH:LINE:COLUMN LEVEL: MESSAGE (SOURCE)`. */
export function formatDiagnostic(uri: vscode.Uri, { range, severity, message, source }: vscode.Diagnostic): string {
  const level = severity === vscode.DiagnosticSeverity.Error ? 'error' : 'warning';
  // The agent resolves relative paths against the first workspace folder only.
  const isInFirstRoot = vscode.workspace.getWorkspaceFolder(uri)?.index === 0;
  const filePath = isInFirstRoot ? vscode.workspace.asRelativePath(uri, false) : uri.fsPath;
  const location = `${filePath}:${range.start.line + 1}:${range.start.character + 1}`;
  return `${location} ${level}: ${message}${source ? ` (${source})` : ''}`;
}
