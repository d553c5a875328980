// The rows of the conversation list: the stored conversations of the project, with the state of the loaded ones.
import { searchConversations } from '../../agent/conversation-search.ts';
import { listConversations } from '../../agent/conversation-store.ts';
import { hasConversationWorktree } from '../../swarm/conversation-worktree.ts';
import { takeHead } from '../../util/text.ts';
import type { ConversationList, ConversationRow } from '../../webview/protocol.ts';
import { formatAge } from '../common/labels.ts';
import { confirmInDialog } from '../common/notifications.ts';
import { getEditorWorkspace } from '../common/workspace.ts';
import type { ChatSession } from './session.ts';

const MAX_ROW_COUNT = 100;
const MAX_QUERY_LENGTH = 200;
const SEARCH_TIMEOUT_MS = 10_000;
const STATUS_ORDER = ['waiting', 'working', 'done'];

const createSessionRow = (session: ChatSession): ConversationRow => ({
  id: session.id,
  title: session.title,
  status: session.status,
  isUnread: session.isUnread && session.status === 'done',
  isEmpty: session.isEmpty,
  hasUnsentText: session.hasUnsentText && !session.hasSubscribers,
  hasWorktree: session.worktree.root !== undefined,
  backgroundCommandCount: session.backgroundCommands.rows.length,
});

/** Returns the rows of the loaded conversations, in an order that switching between them does not change. */
export const listSessionRows = (sessions: ChatSession[]): ConversationRow[] =>
  sessions
    .filter((session) => !session.isReadOnly)
    .map(createSessionRow)
    .filter(({ isEmpty, hasUnsentText }) => !isEmpty || hasUnsentText)
    .sort((left, right) => left.id.localeCompare(right.id));

/** Lists the conversations whose title or messages contain `query`: waiting, then working, then newest first. */
export async function readConversationList(sessions: ChatSession[], query: string): Promise<ConversationList> {
  const { project } = getEditorWorkspace();
  const searchText = takeHead(query.trim(), MAX_QUERY_LENGTH);
  const matchingIds = searchText
    ? await searchConversations(project, searchText, AbortSignal.timeout(SEARCH_TIMEOUT_MS))
    : undefined;
  const sessionRows = new Map(listSessionRows(sessions).map((row) => [row.id, row]));
  const storedRows = listConversations(project).map(({ id, title, updatedAt }) => {
    const row: ConversationRow = sessionRows.get(id) ?? { id, title, status: 'done' };
    sessionRows.delete(id);
    return { row, updatedAt };
  });
  const matches = [...[...sessionRows.values()].map((row) => ({ row, updatedAt: Date.now() })), ...storedRows]
    .filter(({ row }) => matchingIds?.has(row.id) || row.title.toLowerCase().includes(searchText.toLowerCase()))
    .sort((left, right) => STATUS_ORDER.indexOf(left.row.status) - STATUS_ORDER.indexOf(right.row.status));
  const rows = matches.slice(0, MAX_ROW_COUNT).map(({ row, updatedAt }) => ({
    ...row,
    age: formatAge(updatedAt),
    hasWorktree: hasConversationWorktree(project, row.id),
  }));
  return { query, rows, omittedCount: matches.length - rows.length };
}

/** `session` is undefined if the conversation cannot be loaded. */
export function confirmDeletion(session: ChatSession | undefined): Promise<boolean> {
  const detail = [
    session?.title,
    'Its messages are deleted permanently. Your files do not change.',
    session?.runQueue.isRunning && 'Its agent is stopped.',
    session?.backgroundCommands.rows.length && 'Its background commands are stopped.',
    session?.worktree.root && "Its worktree's changes stay in the Swarm view, to accept or discard.",
  ];
  return confirmInDialog('Delete this conversation?', 'Delete', detail.filter(Boolean).join('\n\n'));
}
