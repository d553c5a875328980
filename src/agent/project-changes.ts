// Finds the change logs of a project, for the commands that act on its latest changes.
import { readFileSync } from 'node:fs';
import type { ChangeLog } from '../checkpoints/change-log.ts';
import { listLogFiles } from '../checkpoints/change-log-format.ts';
import { loadChangeLog } from '../checkpoints/change-recovery.ts';
import { TIMESTAMP_RESOLUTION_MS } from '../checkpoints/change-set.ts';
import { importLegacyTurn } from '../checkpoints/legacy-import.ts';
import { type EndedTurn, TurnTracker } from '../checkpoints/turn-tracker.ts';
import type { Project } from '../config/project.ts';
import { getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { type ConversationFile, listConversationFiles, readConversationEvents } from './conversation-store.ts';

/** Only a conversation that contains one of these has turns of version 0.1.0, so the others need no parsing. */
const LEGACY_EVENT_MARKERS = ['"type":"checkpoint"', '"type":"changes"'];

/**
 * Returns the log with the latest `timeField` among those that satisfy `predicate`. It reads no log that was last
 * modified before that time, so its cost does not grow with the project's history.
 */
export async function findLatestChangeLog(
  project: Project,
  timeField: 'changedAt' | 'undoneAt',
  predicate: (changeLog: ChangeLog) => boolean,
): Promise<ChangeLog | undefined> {
  let latestLog: ChangeLog | undefined;
  for (const { logId, modifiedAt } of listLogFiles(project)) {
    if (latestLog && latestLog[timeField] > modifiedAt + TIMESTAMP_RESOLUTION_MS) break;
    const changeLog = await loadChangeLog(project, logId);
    if (!changeLog?.callSteps.length || !predicate(changeLog)) continue;
    if (!latestLog || changeLog[timeField] > latestLog[timeField]) latestLog = changeLog;
  }
  return latestLog;
}

/** Returns the logs that have changes, the most recent change first. */
export async function listChangeLogs(project: Project): Promise<ChangeLog[]> {
  const changeLogs: ChangeLog[] = [];
  for (const { logId } of listLogFiles(project)) {
    const changeLog = await loadChangeLog(project, logId);
    if (changeLog?.callSteps.length) changeLogs.push(changeLog);
  }
  return changeLogs.sort((left, right) => right.changedAt - left.changedAt);
}

/** Creates the logs of the turns that version 0.1.0 stored. */
export async function importLegacyConversations(project: Project): Promise<void> {
  for (const conversation of listConversationFiles(project)) {
    try {
      await importLegacyConversation(project, conversation);
    } catch (error) {
      // The conversation is damaged, or its checkpoints have been pruned.
      log.debug('A conversation was not imported', { id: conversation.id, reason: getErrorMessage(error) });
    }
  }
}

async function importLegacyConversation(project: Project, { id, file, updatedAt }: ConversationFile): Promise<void> {
  const content = readFileSync(file);
  if (!LEGACY_EVENT_MARKERS.some((marker) => content.includes(marker))) return;
  const tracker = new TurnTracker();
  const turns: EndedTurn[] = [];
  for (const event of readConversationEvents(project, id)) {
    if (event.type === 'done' || (event.type === 'user' && !event.isFollowUp)) turns.push(tracker.endTurn());
    tracker.applyEvent(event);
  }
  turns.push(tracker.endTurn({ keepsOpenRanges: true }));
  for (const turn of turns.filter(({ ranges }) => ranges.length > 0)) {
    const { messageCount } = tracker;
    await importLegacyTurn(project, { ...turn, conversationId: id, messageCount, modifiedAt: updatedAt });
  }
}
