// The header that names the conversation, and the list of all conversations that it opens.
import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Button } from '../components/button.tsx';
import { useHostMessage } from '../components/hooks.ts';
import { Icon } from '../components/icon.tsx';
import type { ConversationList, ConversationRow, ConversationStatus, ExtensionMessage } from '../protocol.ts';
import { postToExtension } from './vscode-api.ts';

const STATUS_DETAILS: Record<ConversationStatus, { icon: string; label: string }> = {
  waiting: { icon: 'bell-dot', label: 'Waiting' },
  working: { icon: 'loading codicon-modifier-spin', label: 'Working' },
  done: { icon: 'check', label: 'Done' },
};

interface ConversationHeaderProps {
  conversationId: string;
  title: string;
  /** The conversations that the window has loaded. */
  conversations: ConversationRow[];
}

/** Summarizes the other conversations that need attention, such as "1 waiting". */
function OtherConversations({ rows }: { rows: ConversationRow[] }): VNode {
  const notableRows = rows.filter((row) => row.status !== 'done' || row.isUnread || row.backgroundCommandCount);
  return (
    <span class="other-conversations">
      {Object.entries(STATUS_DETAILS).map(([status, { icon, label }]) => {
        const count = notableRows.filter((row) => row.status === status).length;
        return (
          count > 0 && (
            <span key={status} class={status} title={`${count} ${label.toLowerCase()}`}>
              <Icon name={icon} />
              {count}
              <span class="status-label"> {label.toLowerCase()}</span>
            </span>
          )
        );
      })}
    </span>
  );
}

export function ConversationHeader({ conversationId, title, conversations }: ConversationHeaderProps): VNode {
  /** Undefined while the list is closed. A new value reloads the list. */
  const [listVersion, setListVersion] = useState<number>();
  const showList = (): void => setListVersion((version = 0) => version + 1);
  useHostMessage<ExtensionMessage>(({ type }) => type === 'showConversations' && showList());
  return (
    <header class="conversation-header">
      <Button variant="row" title="Show all conversations" aria-haspopup="dialog" onClick={showList}>
        <span class="conversation-title">{title}</span>
        <Icon name="chevron-down" />
        <OtherConversations rows={conversations.filter(({ id }) => id !== conversationId)} />
      </Button>
      {listVersion !== undefined && (
        <ConversationDialog
          conversationId={conversationId}
          dependencies={[listVersion, conversations]}
          onClose={() => setListVersion(undefined)}
        />
      )}
    </header>
  );
}

interface ConversationDialogProps {
  conversationId: string;
  /** The list is requested again when one of these changes. */
  dependencies: unknown[];
  onClose(): void;
}

function ConversationDialog({ conversationId, dependencies, onClose }: ConversationDialogProps): VNode {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const [query, setQuery] = useState('');
  const [list, setList] = useState<ConversationList>();
  const closeDialog = (): void => dialogRef.current?.close();
  useLayoutEffect(() => dialogRef.current?.showModal(), []);
  useLayoutEffect(() => postToExtension({ type: 'listConversations', query }), [query, ...dependencies]);
  useHostMessage<ExtensionMessage>((message) => {
    if (message.type === 'conversations' && message.list.query === query) setList(message.list);
  });

  /** The arrow keys move between the search box and the rows. */
  function handleKey(event: KeyboardEvent): void {
    const targets = [...(dialogRef.current?.querySelectorAll<HTMLElement>('.search, .conversation-name') ?? [])];
    const index = targets.indexOf(event.target as HTMLElement);
    if (index < 0 || event.isComposing) return;
    if (event.key === 'ArrowDown') targets[index + 1]?.focus();
    else if (event.key === 'ArrowUp') targets[index - 1]?.focus();
    else if (event.key === 'Enter' && index === 0 && list?.query === query) targets[1]?.click();
    else return;
    event.preventDefault();
  }

  return (
    <dialog
      ref={dialogRef}
      class="conversation-list"
      aria-label="Conversations"
      onClose={onClose}
      onKeyDown={handleKey}
      onClick={({ target }) => target === dialogRef.current && closeDialog()}
    >
      <div>
        <input
          type="text"
          class="text-field search"
          placeholder="Search conversations"
          aria-label="Search conversations"
          onInput={({ currentTarget }) => setQuery(currentTarget.value)}
        />
        <ul>
          {list?.rows.map((row) => (
            <ConversationItem key={row.id} row={row} isCurrent={row.id === conversationId} onOpen={closeDialog} />
          ))}
        </ul>
        {list?.rows.length === 0 && <p class="muted">{query ? 'No conversation matches.' : 'No conversations yet.'}</p>}
        {list && list.omittedCount > 0 && <p class="muted">{`${list.omittedCount} more. Search to find them.`}</p>}
      </div>
    </dialog>
  );
}

const describeRow = (row: ConversationRow): string =>
  [
    row.isEmpty ? 'Not sent' : STATUS_DETAILS[row.status].label,
    row.backgroundCommandCount && `${row.backgroundCommandCount} in background`,
    row.hasWorktree && 'worktree',
    row.hasUnsentText && !row.isEmpty && 'draft',
    row.status === 'done' && row.age,
  ]
    .filter(Boolean)
    .join(' · ');

function ConversationItem({
  row,
  isCurrent,
  onOpen,
}: {
  row: ConversationRow;
  isCurrent: boolean;
  onOpen(): void;
}): VNode {
  const { id, title, status, isEmpty, isUnread } = row;
  const [isRenaming, setIsRenaming] = useState(false);
  const itemRef = useRef<HTMLLIElement>(null);
  const wasRenamingRef = useRef(false);
  useLayoutEffect(() => {
    const field = itemRef.current?.querySelector('input');
    field?.focus();
    field?.select();
    const hasLostFocus = wasRenamingRef.current && document.activeElement === document.body;
    if (hasLostFocus) itemRef.current?.querySelector('button')?.focus();
    wasRenamingRef.current = isRenaming;
  }, [isRenaming]);

  function openConversation(type: 'resume' | 'openInTab'): void {
    onOpen();
    postToExtension({ type, id });
  }

  function handleRenameKey(event: KeyboardEvent): void {
    if (event.isComposing || (event.key !== 'Enter' && event.key !== 'Escape')) return;
    // Escape would also close the list.
    event.preventDefault();
    const newTitle = (event.target as HTMLInputElement).value.trim();
    if (event.key === 'Enter' && newTitle) postToExtension({ type: 'renameConversation', id, title: newTitle });
    setIsRenaming(false);
  }

  return (
    <li ref={itemRef} class={isUnread ? 'unread' : ''} data-status={status} aria-current={isCurrent}>
      {isRenaming ? (
        <input
          type="text"
          class="text-field"
          aria-label="Conversation name"
          defaultValue={title}
          onKeyDown={handleRenameKey}
          onBlur={() => setIsRenaming(false)}
        />
      ) : (
        <Button
          variant="row"
          class="conversation-name"
          icon={isEmpty ? 'edit' : STATUS_DETAILS[status].icon}
          title={title}
          onClick={() => openConversation('resume')}
        >
          <span class="row-text">{title}</span>
        </Button>
      )}
      <p class="muted row-text">{describeRow(row)}</p>
      <div class="conversation-actions">
        <Button variant="text" onClick={() => openConversation('openInTab')}>
          Open in tab
        </Button>
        {!isEmpty && (
          <Button variant="text" onClick={() => setIsRenaming(true)}>
            Rename
          </Button>
        )}
        <Button variant="text" onClick={() => postToExtension({ type: 'deleteConversation', id })}>
          Delete
        </Button>
      </div>
    </li>
  );
}
