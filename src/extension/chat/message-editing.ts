// Removes an earlier message and all that follows it, so that its edited text can be sent in its place.
import { createConversationBusyError, toConversationTitle } from '../../agent/conversation-store.ts';
import type { UserInput } from '../../agent/host.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import type { ChatSession } from './session.ts';
import { readFileStatus } from './session-content.ts';

/**
 * Offers to roll back the files first. Returns `text` with the message's images and selections, or undefined if the
 * conversation is unchanged.
 */
export async function rewindToMessage(
  session: ChatSession,
  messageIndex: number,
  text: string,
): Promise<UserInput | undefined> {
  const { rewindConversation } = await import('../../agent/rewind.ts');
  const findItemIndex = (): number => {
    if (session.runQueue.isRunning)
      throw new RoundhouseError('agent_running', 'Stop the agent before you edit a message.');
    if (readFileStatus(session.id)?.isLocked) throw createConversationBusyError();
    session.reloadIfStale();
    return session.transcript.findMessage(messageIndex);
  };
  if (findItemIndex() < 0 || !(await session.reviewController.offerRollbackAfter(findItemIndex()))) return undefined;
  // The conversation can change while the dialog is open.
  const itemIndex = findItemIndex();
  if (itemIndex < 0) return undefined;
  const { project, roots } = getEditorWorkspace();
  const removedLogs = session.reviewController.listLogsAfter(itemIndex);
  const original = rewindConversation({
    project,
    root: session.worktree.root ?? roots[0],
    conversationId: session.id,
    messageIndex,
    removedLogs,
  });
  session.reloadIfStale();
  if (itemIndex === 0 && session.title === toConversationTitle(original.text)) session.rename(text);
  // A file without text is a mention, which is resolved again from the new text.
  return { text, images: original.images, files: original.files?.filter((file) => file.text !== undefined) };
}
