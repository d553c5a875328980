// The Manage Approvals command: lists the project's stored approvals, and revokes those that the user selects.

import * as vscode from 'vscode';
import { listApprovals, revokeApproval } from '../config/consent.ts';
import { toSingleLine } from '../util/sanitize.ts';
import { formatQuantity } from '../util/text.ts';
import { escapeCodicons, formatAge } from './common/labels.ts';
import { showInformation } from './common/notifications.ts';
import { getEditorWorkspace } from './common/workspace.ts';

export async function runManageApprovalsCommand(): Promise<void> {
  const items = listApprovals(getEditorWorkspace().project).map((approval) => ({
    label: escapeCodicons(toSingleLine(approval.description)),
    description: formatAge(approval.approvedAt.getTime()),
    approval,
  }));
  if (items.length === 0) return showInformation('This project has no stored approvals.');
  const options = {
    title: 'Approvals in this project',
    placeHolder: 'Select those to revoke',
    canPickMany: true,
  } as const;
  const selectedItems = (await vscode.window.showQuickPick(items, options)) ?? [];
  for (const { approval } of selectedItems) revokeApproval(approval);
  if (selectedItems.length > 0) showInformation(`Revoked ${formatQuantity(selectedItems.length, 'approval')}.`);
}
