// The memory entries that the agent was given, and each one that it stored.
import type { VNode } from 'preact';
import type { MemoryEntryLabel } from '../../agent/host.ts';
import { formatQuantity } from '../../util/text.ts';
import { Button } from '../components/button.tsx';
import { Icon } from '../components/icon.tsx';
import type { RecalledMemoryItem, StoredMemoryItem } from '../protocol.ts';
import { postToExtension } from './vscode-api.ts';

function EntryLink({ entry: { namespace, key, isPinned, isStale } }: { entry: MemoryEntryLabel }): VNode {
  return (
    <Button
      variant="link"
      icon={isPinned ? 'pinned' : undefined}
      title={`Open ${namespace}/${key}`}
      onClick={() => postToExtension({ type: 'openMemory', address: { namespace, key } })}
    >
      {isStale ? `${key} (stale)` : key}
    </Button>
  );
}

export function RecalledMemoryCard({ item: { entries, indexedCount } }: { item: RecalledMemoryItem }): VNode {
  return (
    <div class="memory-card recalled">
      <Icon name="database" />
      <span>Recalled</span>
      {entries.map((entry) => (
        <EntryLink entry={entry} />
      ))}
      {indexedCount > 0 && (
        <span>{`${entries.length > 0 ? 'and ' : ''}an index of ${formatQuantity(indexedCount, 'key')}`}</span>
      )}
    </div>
  );
}

export function StoredMemoryCard({ item }: { item: StoredMemoryItem }): VNode {
  const { entry, storedAt, similarEntries, isUndone } = item;
  return (
    <div class="memory-card stored">
      <Icon name="database" />
      <span>{isUndone ? `Undone: ${entry.key}` : 'Remembered'}</span>
      {!isUndone && <EntryLink entry={entry} />}
      {!isUndone && similarEntries.length > 0 && <span>which is similar to</span>}
      {!isUndone && similarEntries.map((similarEntry) => <EntryLink entry={similarEntry} />)}
      {!isUndone && (
        <Button
          variant="text"
          icon="discard"
          aria-label={`Undo storing ${entry.key}`}
          onClick={() => postToExtension({ type: 'undoMemory', address: entry, storedAt })}
        >
          Undo
        </Button>
      )}
    </div>
  );
}
