// The window's workspace folders and trust state, and the two errors that prevent an agent from running.
import * as vscode from 'vscode';
import { RoundhouseError } from '../../util/errors.ts';

export type WorkspaceRoots = [string, ...string[]];
export type WorkspaceErrorCode = keyof typeof WORKSPACE_ERRORS;

/** Notifications, the chat panel and the doctor all show these messages. */
export const WORKSPACE_ERRORS = {
  no_folder: {
    message: 'Open a workspace folder for the agent to work in.',
    remediation: { title: 'Open Folder', command: 'workbench.action.files.openFolder' },
  },
  untrusted: {
    message: 'No agent runs until you trust this workspace.',
    remediation: { title: 'Manage Workspace Trust', command: 'workbench.trust.manage' },
  },
} satisfies Record<string, { message: string; remediation: vscode.Command }>;

export function hasWorkspaceFolder(): boolean {
  return Boolean(vscode.workspace.workspaceFolders?.length);
}

/** Returns the reason that no agent can run in this window, or undefined if one can. */
export function findWorkspaceError(): WorkspaceErrorCode | undefined {
  if (!hasWorkspaceFolder()) return 'no_folder';
  return vscode.workspace.isTrusted ? undefined : 'untrusted';
}

export function assertTrustedWorkspace(): void {
  const code = findWorkspaceError();
  if (code) throw createWorkspaceError(code);
}

/** Returns the path of every workspace folder, or throws if none is open. Relative paths resolve against the first. */
export function getWorkspaceRoots(): WorkspaceRoots {
  const [firstRoot, ...otherRoots] = (vscode.workspace.workspaceFolders ?? []).map(({ uri }) => uri.fsPath);
  if (!firstRoot) throw createWorkspaceError('no_folder');
  return [firstRoot, ...otherRoots];
}

/** Returns the path of the first workspace folder, or undefined if none is open. */
export function findPrimaryRoot(): string | undefined {
  return vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
}

function createWorkspaceError(code: WorkspaceErrorCode): RoundhouseError {
  return new RoundhouseError(code, WORKSPACE_ERRORS[code].message);
}
