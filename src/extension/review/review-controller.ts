// The editor's commands for a turn's changes: open their diffs, keep them, undo them or redo them.

import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import * as vscode from 'vscode';
import { type ChangeLog, keepChanges, type LoggedFile } from '../../checkpoints/change-log.ts';
import type { RevertDirection } from '../../checkpoints/change-log-format.ts';
import { isBackgroundLog } from '../../checkpoints/conversation-changes.ts';
import {
  type RevertOptions,
  revertChanges,
  selectRevertibleFiles,
  type UnsavedDocuments,
} from '../../checkpoints/revert.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { formatQuantity, takeHead } from '../../util/text.ts';
import type { ReviewAction } from '../../webview/protocol.ts';
import { toEditorUri } from '../common/documents.ts';
import { escapeCodicons } from '../common/labels.ts';
import { showInformation } from '../common/notifications.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import { type ChangeCards, formatDisplayPaths } from './change-cards.ts';
import { createFileVersionUri } from './file-versions.ts';

// The turn's card lists all files.
const MAX_FILES_IN_DIALOG = 12;
const MAX_PICKER_LABEL_LENGTH = 200;

/** Returns the change to `path`, or all changes if `path` is undefined. */
const selectFiles = (files: LoggedFile[], path: string | undefined): LoggedFile[] =>
  files.filter((file) => path === undefined || file.path === path);

const listAppliedFiles = (changeLog: ChangeLog): LoggedFile[] => selectRevertibleFiles(changeLog, 'undo');

/** A rollback of several turns omits the changes that a background command made between them. */
const isRevertibleTurn = (changeLog: ChangeLog): boolean =>
  !isBackgroundLog(changeLog) && listAppliedFiles(changeLog).length > 0;

export class ReviewController {
  readonly #cards: ChangeCards;
  readonly #documents: UnsavedDocuments;
  readonly #isAgentRunning: () => boolean;

  constructor(cards: ChangeCards, documents: UnsavedDocuments, isAgentRunning: () => boolean) {
    this.#cards = cards;
    this.#documents = documents;
    this.#isAgentRunning = isAgentRunning;
  }

  get changeLogs(): ChangeLog[] {
    return this.#cards.changeLogs;
  }

  reloadCards(): Promise<void> {
    return this.#cards.reloadCards();
  }

  listLogsAfter(itemIndex: number): ChangeLog[] {
    return this.#cards.listLogsAfter(itemIndex);
  }

  /** Applies `action` to the log's change to `path`, or to the whole log if `path` is undefined. */
  async runAction(action: ReviewAction, logId: string, path?: string): Promise<void> {
    await this.#cards.reloadCards();
    const { changeLogs } = this.#cards;
    const index = changeLogs.findIndex(({ id }) => id === logId);
    const changeLog = changeLogs[index];
    if (!changeLog) return;
    const laterLogs = changeLogs.slice(index + 1).filter(isRevertibleTurn);
    if (action === 'diff') return openDiffs(changeLog, laterLogs, path);
    if (action === 'keep') {
      const paths = selectFiles(listAppliedFiles(changeLog), path).map((file) => file.path);
      return this.#cards.updateLog(logId, async () => keepChanges(getEditorWorkspace().project, logId, paths));
    }
    this.#assertAgentIdle();
    const paths = path === undefined ? undefined : [path];
    if (action === 'resolveConflict') {
      const [file] = selectFiles(changeLog.files, path);
      // A failure left the file in its state. Otherwise this completes the partial revert that led to that state.
      const direction = Boolean(file?.isUndone) === Boolean(file?.failure) ? 'redo' : 'undo';
      return this.#revertLog(logId, direction, { paths, writeConflictMarkers: true });
    }
    if (action === 'redo' || paths) return this.#revertLog(logId, action, { paths });
    for (const { id } of (await confirmRollback(changeLog, laterLogs)).toReversed()) await this.#revertLog(id, 'undo');
  }

  /**
   * Asks whether to roll back the changes that follow the item at `itemIndex`, if there are any, and does so.
   * Returns false if the user cancels. Throws if a file could not be restored.
   */
  async offerRollbackAfter(itemIndex: number): Promise<boolean> {
    await this.#cards.reloadCards();
    const listRevertibleLogs = (): ChangeLog[] => this.#cards.listLogsAfter(itemIndex).filter(isRevertibleTurn);
    const changeLogs = listRevertibleLogs();
    if (changeLogs.length === 0) return true;
    const detail = [
      `That turn and the later ones changed ${formatDisplayPaths(changeLogs.flatMap(listAppliedFiles), MAX_FILES_IN_DIALOG)}.`,
      ...describeRollbackLimits(changeLogs),
    ].join('\n\n');
    const [rollBack, keep] = ['Roll Back Files', 'Keep Files'];
    const title = 'Roll back the files before running again?';
    const choice = await vscode.window.showWarningMessage(title, { modal: true, detail }, rollBack, keep);
    if (choice !== rollBack) return choice === keep;
    this.#assertAgentIdle();
    for (const { id } of changeLogs.toReversed()) await this.#revertLog(id, 'undo');
    if (listRevertibleLogs().length === 0) return true;
    throw new RoundhouseError(
      'rollback_incomplete',
      'The message was not sent, because some files could not be rolled back. Their cards show the reason.',
    );
  }

  /** Applies `action` to the turn that the user picks, or without a prompt if only one turn qualifies. */
  pickTurn(action: 'diff' | RevertDirection): Promise<void> {
    return this.#runOnTurn(action, true);
  }

  runOnLatestTurn(action: 'diff' | RevertDirection): Promise<void> {
    return this.#runOnTurn(action, false);
  }

  async #runOnTurn(action: 'diff' | RevertDirection, shouldPrompt: boolean): Promise<void> {
    await this.#cards.reloadCards();
    const items = this.#cards.changeLogs
      .toSorted((left, right) => (action === 'redo' ? left.undoneAt - right.undoneAt : 0))
      .map((changeLog) => ({
        changeLog,
        files: action === 'diff' ? changeLog.files : selectRevertibleFiles(changeLog, action),
      }))
      .filter(({ files }) => files.length > 0)
      .map(({ changeLog: { id, title }, files }) => ({
        logId: id,
        label: escapeCodicons(takeHead(title, MAX_PICKER_LABEL_LENGTH)),
        detail: formatDisplayPaths(files),
      }))
      .reverse();
    if (items.length === 0) {
      const purpose = action === 'redo' ? 'redo' : 'review or roll back';
      return showInformation(`This conversation has no changes to ${purpose}.`);
    }
    const selected =
      shouldPrompt && items.length > 1
        ? await vscode.window.showQuickPick(items, { placeHolder: 'Choose a turn' })
        : items[0];
    if (selected) await this.runAction(action, selected.logId);
  }

  #assertAgentIdle(): void {
    if (this.#isAgentRunning())
      throw new RoundhouseError('agent_running', 'Stop the agent before you undo or redo its changes.');
  }

  async #revertLog(logId: string, direction: RevertDirection, options?: RevertOptions): Promise<void> {
    const { notRestored, conflicts } = await this.#cards.updateLog(logId, () =>
      revertChanges(getEditorWorkspace().project, logId, direction, { ...options, documents: this.#documents }),
    );
    if (notRestored.length > 0) {
      const text = `Not ${direction === 'undo' ? 'undone' : 'redone'}: ${formatDisplayPaths(notRestored)}.`;
      this.#cards.reportFailures(logId, `${text} Its turn shows the reason.`);
    }
    if (conflicts[0]) await vscode.window.showTextDocument(toEditorUri(conflicts[0]));
  }
}

/**
 * The right side of a diff is the file itself, so that the user can revert single hunks. It is a read-only version if
 * the change was undone, or if one of `laterLogs` changed the file again.
 */
async function openDiffs(changeLog: ChangeLog, laterLogs: ChangeLog[], path: string | undefined): Promise<void> {
  const supersededPaths = new Set(laterLogs.flatMap(listAppliedFiles).map((file) => file.path));
  const diffs = selectFiles(changeLog.files, path).map((file) => {
    const createVersionUri = (side: 'before' | 'after'): vscode.Uri =>
      createFileVersionUri({ logId: changeLog.id, path: file.path, side });
    const isCurrent = !file.isUndone && existsSync(file.path) && !supersededPaths.has(file.path);
    const uri = toEditorUri(file.path);
    return [uri, createVersionUri('before'), isCurrent ? uri : createVersionUri('after')] as const;
  });
  if (diffs.length > 1) {
    await vscode.commands.executeCommand('vscode.changes', "Agent's changes", diffs);
  } else if (diffs[0]) {
    const [uri, original, modified] = diffs[0];
    await vscode.commands.executeCommand(
      'vscode.diff',
      original,
      modified,
      `${basename(uri.fsPath)} (agent's changes)`,
    );
  }
}

function describeRollbackLimits(changeLogs: ChangeLog[]): string[] {
  const excludedList = formatDisplayPaths(
    changeLogs.flatMap(({ excludedPaths }) => excludedPaths.map((path) => ({ path }))),
  );
  return [
    ...(excludedList ? [`Cannot be restored (commits, regenerable or large files): ${excludedList}.`] : []),
    'Your own changes stay, and Redo reverses the rollback.',
  ];
}

/** Returns the logs to roll back, oldest first. The list is empty if the user cancels. */
async function confirmRollback(changeLog: ChangeLog, laterLogs: ChangeLog[]): Promise<ChangeLog[]> {
  const allLogs = [changeLog, ...laterLogs];
  const choices =
    laterLogs.length === 0
      ? [{ title: 'Roll Back', changeLogs: allLogs }]
      : [
          { title: 'This and Later Turns', changeLogs: allLogs },
          { title: 'Only This Turn', changeLogs: [changeLog] },
        ];
  const laterFiles = [...new Map(laterLogs.flatMap(listAppliedFiles).map((file) => [file.path, file])).values()];
  const laterList = formatDisplayPaths(laterFiles, MAX_FILES_IN_DIALOG);
  const laterTurns = formatQuantity(laterLogs.length, 'later turn');
  const addedFiles = allLogs.flatMap(listAppliedFiles).filter(({ status }) => status === 'added');
  const addedList = formatDisplayPaths(addedFiles, MAX_FILES_IN_DIALOG);
  const detail = [
    `It changed ${formatDisplayPaths(listAppliedFiles(changeLog), MAX_FILES_IN_DIALOG)}.`,
    ...(laterList ? [`"This and Later Turns" also undoes ${laterTurns}, which changed ${laterList}.`] : []),
    ...(addedList ? [`Undoing a turn deletes the files that it created: ${addedList}.`] : []),
    ...describeRollbackLimits(allLogs),
  ].join('\n\n');
  const choice = await vscode.window.showWarningMessage('Roll back this turn?', { modal: true, detail }, ...choices);
  return choice?.changeLogs ?? [];
}
