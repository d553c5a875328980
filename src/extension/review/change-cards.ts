// Shows each change log of a conversation as a card in its transcript.

import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import * as vscode from 'vscode';
import type { AgentEvent } from '../../agent/host.ts';
import { type ChangeLog, formatFileNames, type LoggedFile } from '../../checkpoints/change-log.ts';
import { loadChangeLog } from '../../checkpoints/change-recovery.ts';
import { isBackgroundLog } from '../../checkpoints/conversation-changes.ts';
import { getLegacyLogId, hasLegacyReview, importLegacyTurn } from '../../checkpoints/legacy-import.ts';
import { PARTIAL_REASON } from '../../checkpoints/revert.ts';
import { TurnTracker } from '../../checkpoints/turn-tracker.ts';
import type { Project } from '../../config/project.ts';
import { findPathInConversationWorktree } from '../../swarm/conversation-worktree.ts';
import { getErrorCode, getErrorMessage } from '../../util/errors.ts';
import type { ChangedFileRow, ChangesItem, NoticeItem, TranscriptItem } from '../../webview/protocol.ts';
import { toEditorUri } from '../common/documents.ts';
import { createRemediation } from '../common/remediations.ts';
import { getEditorWorkspace } from '../common/workspace.ts';

interface CardTranscript {
  readonly items: TranscriptItem[];
  /** Returns the index of the new item. */
  addItem(item: TranscriptItem): number;
  setItem(index: number, item: TranscriptItem): void;
}

const getDisplayPath = (path: string): string =>
  findPathInConversationWorktree(path) ?? vscode.workspace.asRelativePath(toEditorUri(path));

export const formatDisplayPaths = (files: { path: string }[], maxCount?: number): string =>
  formatFileNames(
    files.map(({ path }) => getDisplayPath(path)),
    maxCount,
  );

export class ChangeCards {
  /** The conversation file's modification time, for the turns that version 0.1.0 stored. */
  modifiedAt = 0;
  readonly #transcript: CardTranscript;
  readonly #getConversationId: () => string;
  readonly #tracker = new TurnTracker();
  /** By log id, oldest first. */
  readonly #cards = new Map<string, { index: number; changeLog?: ChangeLog }>();
  /** Serializes loading and reverting, so that a card never shows an older state than it did before. */
  readonly #queue = new PQueue({ concurrency: 1 });

  /** By log id, the model of each attempt in a turn that escalated. */
  readonly #attemptModels = new Map<string, string>();
  /** The logs of the current attempt. */
  #attemptLogIds: string[] = [];
  #escalationModel: string | undefined;
  #project: Project | undefined;

  constructor(transcript: CardTranscript, getConversationId: () => string) {
    this.#transcript = transcript;
    this.#getConversationId = getConversationId;
  }

  /** The logs that have changes, oldest first. */
  get changeLogs(): ChangeLog[] {
    return [...this.#cards.values()].flatMap(({ changeLog }) => (changeLog?.files.length ? changeLog : []));
  }

  /** The logs that have changes and whose cards follow the item at `itemIndex`, oldest first. */
  listLogsAfter(itemIndex: number): ChangeLog[] {
    return this.changeLogs.filter(({ id }) => (this.#cards.get(id)?.index ?? -1) > itemIndex);
  }

  /** Appends the cards among `removedItems`, which started at `startIndex`, so their changes can still be undone or redone. */
  restoreCards(startIndex: number, removedItems: TranscriptItem[]): void {
    for (const card of this.#cards.values()) {
      const item = removedItems[card.index - startIndex];
      if (item) card.index = this.#transcript.addItem(item);
    }
  }

  applyEvent(event: AgentEvent): void {
    this.#tracker.applyEvent(event);
    if (event.type === 'change_log') this.#attemptLogIds.push(event.logId);
    if (event.type === 'notice' && event.handoff?.attempt.outcome === 'escalated') {
      this.#endAttempt(event.handoff.attempt.model);
      this.#escalationModel = event.handoff.nextModel;
    }
    if (event.type === 'done') this.endTurn();
  }

  #endAttempt(model: string | undefined): void {
    for (const logId of this.#attemptLogIds.splice(0)) if (model) this.#attemptModels.set(logId, model);
  }

  /** Adds the cards of the current turn. `isLastInterrupted` is true if a crash ended the conversation in it. */
  endTurn(isLastInterrupted = false): void {
    this.#endAttempt(this.#escalationModel);
    this.#escalationModel = undefined;
    const { logIds, ...turn } = this.#tracker.endTurn({ keepsOpenRanges: isLastInterrupted });
    const conversationId = this.#getConversationId();
    const legacyLogId = getLegacyLogId(conversationId, turn.turn);
    for (const logId of logIds) this.#addCard(logId);
    if (!conversationId) return;
    // Finding the project for each turn would dominate the replay of a long conversation.
    this.#project ??= getEditorWorkspace().project;
    const project = this.#project;
    if (turn.ranges.length === 0 && !hasLegacyReview(project, legacyLogId)) return;
    this.#addCard(legacyLogId, async () => {
      // The count is complete only after the whole conversation has been replayed.
      await Promise.resolve();
      const { messageCount } = this.#tracker;
      await importLegacyTurn(project, { ...turn, conversationId, messageCount, modifiedAt: this.modifiedAt });
    });
  }

  /** Resolves when no log is being loaded or reverted. */
  waitUntilIdle(): Promise<void> {
    return this.#queue.onIdle();
  }

  /** Shows what a terminal or another window has undone or redone. */
  reloadCards(): Promise<void> {
    return this.#queue.add(async () => {
      for (const { id } of this.changeLogs) await this.#loadCard(id);
    });
  }

  /** Runs `operation`, which modifies the log, and then shows the log's new state. */
  updateLog<Result>(logId: string, operation: () => Promise<Result>): Promise<Result> {
    return this.#queue.add(() => operation().finally(() => this.#loadCard(logId)));
  }

  /** The card shows each failure, so a notice is added only if later items may have scrolled it out of view. */
  reportFailures(logId: string, text: string): void {
    if (this.#cards.get(logId)?.index !== this.#transcript.items.length - 1) {
      this.#transcript.addItem(createWarningItem(text));
    }
  }

  #addCard(logId: string, createLog?: () => Promise<void>): void {
    if (this.#cards.has(logId)) return;
    const card = { index: this.#transcript.addItem({ kind: 'changes', logId, files: [] }) };
    this.#cards.set(logId, card);
    this.updateLog(logId, async () => createLog?.()).catch((error) => {
      // The checkpoints have been pruned.
      if (getErrorCode(error) === 'not_found') return;
      const notice = createWarningItem(`This turn's changes cannot be listed: ${getErrorMessage(error)}`);
      this.#transcript.setItem(card.index, { ...notice, remediations: [createRemediation('runDoctor')] });
    });
  }

  async #loadCard(logId: string): Promise<void> {
    const card = this.#cards.get(logId);
    if (!card) return;
    card.changeLog = await loadChangeLog(getEditorWorkspace().project, logId);
    const item = { ...createChangesItem(logId, card.changeLog), model: this.#attemptModels.get(logId) };
    // Rendering a card again would replace the button that the user is clicking.
    if (!isDeepStrictEqual(item, this.#transcript.items[card.index])) this.#transcript.setItem(card.index, item);
  }
}

const createWarningItem = (text: string): NoticeItem => ({ kind: 'notice', level: 'warning', text });

const createChangesItem = (logId: string, changeLog: ChangeLog | undefined): ChangesItem => ({
  kind: 'changes',
  logId,
  isBackground: isBackgroundLog({ id: logId }),
  files: (changeLog?.files ?? []).map((file) => ({
    path: file.path,
    label: getDisplayPath(file.path),
    status: file.status,
    lineCounts: file.lineCounts,
    reviewStatus: file.isUndone ? 'undone' : file.isKept ? 'kept' : undefined,
    failure: describeFailure(file),
  })),
});

function describeFailure({ failure, isUndone, skippedSteps }: LoggedFile): ChangedFileRow['failure'] {
  if (failure)
    return { text: `Not ${isUndone ? 'redone' : 'undone'}: ${failure.reason}`, isConflict: failure.isConflict };
  if (!skippedSteps[isUndone ? 'undo' : 'redo']) return undefined;
  return { text: `Partly ${isUndone ? 'undone' : 'redone'}: ${PARTIAL_REASON}`, isConflict: true };
}
