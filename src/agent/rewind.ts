// Returns a stored conversation to the point before one of the user's messages, so that it can run again from there.
import { type ChangeLog, formatFileNames } from '../checkpoints/change-log.ts';
import { selectRevertibleFiles } from '../checkpoints/revert.ts';
import { markReported } from '../checkpoints/revert-notes.ts';
import type { Project } from '../config/project.ts';
import { resolveSymlinks } from '../util/path-resolution.ts';
import { ConversationJournal } from './conversation-journal.ts';
import { findConversation, readConversationEvents } from './conversation-store.ts';
import type { UserInput } from './host.ts';
import { toRootRelativePath } from './turn-changes.ts';

interface RewindOptions {
  project: Project;
  root: string;
  conversationId: string;
  /** Counts every `user` event of the conversation, from 0. */
  messageIndex: number;
  /** The current state of the change logs that began after the message. */
  removedLogs: ChangeLog[];
}

/** Changes no file, and returns the removed message. Throws `conversation_busy` while a turn runs. */
export function rewindConversation(options: RewindOptions): UserInput {
  const { project, conversationId, messageIndex, removedLogs } = options;
  const root = resolveSymlinks(options.root);
  const keptFiles = removedLogs.flatMap((changeLog) => selectRevertibleFiles(changeLog, 'undo'));
  const keptNames = formatFileNames(keptFiles.map(({ path }) => toRootRelativePath(root, path)));
  const hasUsedWorktree = readConversationEvents(project, conversationId).some(
    (event) => event.type === 'done' && event.outcome.code === 'moved_to_worktree',
  );
  const reminders = [
    keptFiles.length > 0 &&
      `The user removed later messages from this conversation, and kept their changes in: ${keptNames}.`,
    // The removed messages may include the reminder about entering or leaving the worktree.
    hasUsedWorktree && `The workspace is now ${root}. Use only paths there, and read a file there before you edit it.`,
  ];
  const { file, ...header } = findConversation(project, conversationId);
  const journal = new ConversationJournal(project, file);
  journal.open(header);
  try {
    const input = journal.rewindTo(messageIndex, reminders.filter(Boolean).join(' '));
    // The model no longer knows of these changes, so it is not told that they were undone.
    for (const { id } of removedLogs) markReported(project, id);
    return input;
  } finally {
    journal.close();
  }
}
