// The commands that review, accept, discard and restore a swarm task's changes.

import path from 'node:path';
import * as vscode from 'vscode';
import type { TaskRevertResult } from '../../swarm/applied-changes.ts';
import {
  formatChangeLines,
  formatConflictLines,
  formatUnappliedWork,
  formatWorktreeRetention,
} from '../../swarm/format.ts';
import { type AcceptTaskResult, type DiscardPreview, readAcceptWarnings } from '../../swarm/results.ts';
import { getTaskRoot, hasAppliedChanges, listUnappliedWork, type SwarmTask } from '../../swarm/state/task.ts';
import { AcceptConflictError } from '../../swarm/workspaces/worktree-changes.ts';
import { getErrorCode } from '../../util/errors.ts';
import { formatFileList, formatQuantity, truncateLine } from '../../util/text.ts';
import { findDirtyDocument, toEditorUri } from '../common/documents.ts';
import {
  confirmInDialog,
  escapeMarkdownLinks,
  showError,
  showInformation,
  showWarning,
} from '../common/notifications.ts';
import { ACTION_COMMANDS } from '../common/remediations.ts';
import { listIncompleteWarnings } from './page-state.ts';
import type { SwarmView } from './swarm-view.ts';
import { createTaskFileUri, type TaskReference } from './uris.ts';

const MAX_LISTED_FILES = 15;

const getAuthorName = ({ isConversation }: SwarmTask): string => (isConversation ? 'conversation' : 'swarm');

/** Opens the task's changes in the multi-file diff editor: all of them, or only that to `target.path`. */
export async function reviewSwarm(
  view: SwarmView,
  target: (TaskReference & { path?: string }) | undefined,
): Promise<void> {
  const task = await view.resolveTask(target, 'review');
  if (!task) return;
  const { root, before, after, files } = await view.service.getTaskChanges(task.id);
  if (files.length === 0) return showInformation(`The ${getAuthorName(task)} changed no files.`);
  const diffs = files
    .filter((file) => (target?.path ?? file.path) === file.path)
    .map((file) => {
      const uri = toEditorUri(path.join(root, file.path));
      const getVersionUri = (version: string): vscode.Uri =>
        createTaskFileUri(uri, { taskId: task.id, version, path: file.path });
      const originalUri = file.status === 'added' ? undefined : getVersionUri(before);
      const modifiedUri = file.status === 'deleted' ? undefined : getVersionUri(after);
      return [uri, originalUri, modifiedUri];
    });
  await vscode.commands.executeCommand(
    'vscode.changes',
    `${task.isConversation ? 'Worktree' : 'Swarm changes'}: ${target?.path ?? truncateLine(task.task, 40)}`,
    diffs,
  );
}

export async function acceptSwarm(view: SwarmView, target: TaskReference | undefined): Promise<void> {
  const task = await view.resolveTask(target, 'accept');
  if (!task) return;
  const warnings = await readAcceptWarnings(task);
  if (!(await confirmAccept(task, warnings)) || !(await saveAffectedDocuments(view, task))) return;
  const result = await acceptWithConflictPrompt(view, task, warnings).finally(() => view.refresh());
  if (!result) return;
  const { files, conflicts, unappliedWork } = result;
  const conflictTexts = formatConflictLines(conflicts).map((line) => `${line}.`);
  view.findPage(task.id)?.showOutcome(conflictTexts);
  const message = [
    `Accepted: ${formatQuantity(files.length, 'file')} changed.`,
    ...conflictTexts,
    unappliedWork.length > 0 && formatUnappliedWork(unappliedWork),
    files.length > 0 && `Changed: ${formatFileList(files)}.`,
  ];
  offerReversal(message.filter(Boolean).join(' '), 'Undo', () => discardSwarm(view, { taskId: task.id }));
  const markedFile = conflicts.find(({ kind }) => kind === 'content');
  if (markedFile) {
    await vscode.commands.executeCommand('vscode.open', toEditorUri(path.join(getTaskRoot(task), markedFile.path)));
  }
}

const confirmWarnings = (warnings: string[]): Promise<boolean> =>
  confirmInDialog('Accept the work anyway?', 'Accept', warnings.join('\n'));

/** Returns true without a dialog if the task completed with no warning. */
async function confirmAccept(task: SwarmTask, warnings: string[]): Promise<boolean> {
  if (task.status === 'completed') return warnings.length === 0 || confirmWarnings(warnings);
  const paragraphs = [...listIncompleteWarnings(task), warnings.join('\n'), truncateLine(task.error ?? '', 400)];
  return confirmInDialog('Accept a task that did not complete?', 'Accept', paragraphs.filter(Boolean).join('\n\n'));
}

export async function discardSwarm(view: SwarmView, target: TaskReference | undefined): Promise<void> {
  const task = await view.resolveTask(target, 'discard');
  if (!task) return;
  const confirmDiscard = async (preview: DiscardPreview): Promise<boolean> =>
    task.isDraft ||
    ((await confirmInDialog(
      `Discard the ${getAuthorName(task)}'s work?`,
      'Discard',
      formatDiscardPreview(task, preview),
    )) &&
      (preview.appliedChanges.length === 0 || saveAffectedDocuments(view, task)));
  let result: TaskRevertResult;
  try {
    result = await view.service.discardTask(task.id, { confirm: confirmDiscard });
  } catch (error) {
    if (getErrorCode(error) === 'not_confirmed') return;
    throw error;
  } finally {
    view.refresh();
  }
  warnAboutUnrestoredFiles(view, task, result);
  if (task.isDraft) return;
  const fileText =
    result.restored.length > 0 ? `Restored: ${formatFileList(result.restored)}.` : 'No file of yours changed.';
  offerReversal(`The ${getAuthorName(task)}'s work was discarded. ${fileText}`, 'Redo', () =>
    redoSwarm(view, { taskId: task.id }),
  );
}

/** Reverses a discard. */
export async function redoSwarm(view: SwarmView, target: TaskReference | undefined): Promise<void> {
  const task = await view.resolveTask(target, 'redo');
  if (!task || (hasAppliedChanges(task) && !(await saveAffectedDocuments(view, task)))) return;
  warnAboutUnrestoredFiles(view, task, await view.service.redoTask(task.id).finally(() => view.refresh()));
}

/** Deletes the branches and worktrees that an accept left. */
export async function cleanSwarm(view: SwarmView, target: TaskReference | undefined): Promise<void> {
  const task = await view.resolveTask(target, 'clean');
  if (!task) return;
  const detail = ['These are deleted, which cannot be undone. Your files do not change.', ...listUnappliedWork(task)];
  if (!(await confirmInDialog('Delete the work that was not applied?', 'Delete', detail.join('\n')))) return;
  const deleted = await view.service.cleanTask(task.id).finally(() => view.refresh());
  if (deleted.length > 0) showInformation(`Deleted ${formatFileList(deleted)}.`);
}

function formatDiscardPreview(task: SwarmTask, preview: DiscardPreview): string {
  const isApplied = hasAppliedChanges(task);
  const lines = formatChangeLines(isApplied ? preview.appliedChanges : preview.branchChanges);
  return [
    `${truncateLine(task.task, 200)}\n`,
    ...(listUnappliedWork(task).length > 0 ? ['Its remaining branches are deleted.'] : []),
    isApplied ? 'Its changes to your files are undone.' : 'Its branches are deleted. Your files do not change.',
    ...limitLines(lines),
    ...preview.keptDirectories.map(formatWorktreeRetention),
  ].join('\n');
}

function offerReversal(message: string, button: string, reverse: () => Promise<void>): void {
  const clicked = Promise.resolve(vscode.window.showInformationMessage(escapeMarkdownLinks(message), button));
  clicked.then((answer) => (answer ? reverse() : undefined)).catch(showError);
}

function warnAboutUnrestoredFiles(view: SwarmView, task: SwarmTask, { notRestored }: TaskRevertResult): void {
  const warnings = notRestored.map((file) => `Not restored: ${file.path}. ${file.reason}`);
  view.findPage(task.id)?.showOutcome(warnings);
  if (warnings.length > 0) showWarning(warnings.join(' '), [ACTION_COMMANDS.showSwarms]);
}

/**
 * Saves the dirty documents among the task's changed files, after confirmation: a later save would overwrite the merge.
 * Returns false if the user declines or a save fails.
 */
async function saveAffectedDocuments(view: SwarmView, task: SwarmTask): Promise<boolean> {
  const { root, files } = await view.service.getTaskChanges(task.id);
  const dirtyDocuments = files.flatMap((file) => findDirtyDocument(path.join(root, file.path)) ?? []);
  if (dirtyDocuments.length === 0) return true;
  const fileList = dirtyDocuments.map(({ uri }) => vscode.workspace.asRelativePath(uri)).join('\n');
  if (
    !(await confirmInDialog(
      `The ${getAuthorName(task)} changed files that you have not saved.`,
      'Save and Continue',
      fileList,
    ))
  ) {
    return false;
  }
  return (await Promise.all(dirtyDocuments.map((document) => document.save()))).every(Boolean);
}

/** Returns undefined if the user declines the conflicts, or a warning that is not among `shownWarnings`. */
async function acceptWithConflictPrompt(
  { service }: SwarmView,
  task: SwarmTask,
  shownWarnings: string[],
): Promise<AcceptTaskResult | undefined> {
  // Another process may have resumed the task since `shownWarnings` were read.
  const confirmNewWarnings = async (warnings: string[]): Promise<boolean> =>
    warnings.every((warning) => shownWarnings.includes(warning)) || confirmWarnings(warnings);
  try {
    return await service.acceptTask(task.id, { confirm: confirmNewWarnings });
  } catch (error) {
    if (getErrorCode(error) === 'not_confirmed') return undefined;
    if (!(error instanceof AcceptConflictError)) throw error;
    const heading = 'Changes made since the task started conflict with its work. If you accept:\n';
    const detail = [heading, ...limitLines(formatConflictLines(error.conflicts))].join('\n');
    const isConfirmed = await confirmInDialog('Accept with conflicts?', 'Accept with Conflicts', detail);
    return isConfirmed
      ? service.acceptTask(task.id, { confirm: confirmNewWarnings, writeConflictMarkers: true })
      : undefined;
  }
}

function limitLines(lines: string[]): string[] {
  const omittedCount = lines.length - MAX_LISTED_FILES;
  return omittedCount > 0 ? [...lines.slice(0, MAX_LISTED_FILES), `… and ${omittedCount} more`] : lines;
}
