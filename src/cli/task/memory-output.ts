// The progress lines about memory.

import type { AgentEvent, MemoryEntryLabel } from '../../agent/host.ts';
import { toSingleLine } from '../../util/sanitize.ts';
import { formatQuantity, quoteForShell } from '../../util/text.ts';

const quoteArgument = (text: string): string => (/^[\w./-]+$/.test(text) ? text : quoteForShell(text));

const formatEntries = (entries: MemoryEntryLabel[]): string =>
  entries.map(({ key, isStale }) => `${toSingleLine(key)}${isStale ? ' (stale)' : ''}`).join(', ');

export function formatMemoryEvent(event: Extract<AgentEvent, { type: `memory_${string}` }>): string {
  if (event.type === 'memory_recalled') return event.entries[0] ? `Recalled: ${formatEntries(event.entries)}` : '';
  if (event.type === 'memory_import_offer') {
    const files = formatQuantity(event.fileCount, 'memory file');
    return `Claude Code has ${files} for this project. To import: roundhouse memory import --claude-code`;
  }
  const { entry, similarEntries } = event;
  const similarity = similarEntries.length > 0 ? `, which is similar to ${formatEntries(similarEntries)}` : '';
  const address = `-n ${quoteArgument(entry.namespace)} ${entry.key.startsWith('-') ? '-- ' : ''}${quoteArgument(entry.key)}`;
  return `Remembered ${formatEntries([entry])}${similarity}. To undo: roundhouse memory undo ${toSingleLine(address)}`;
}
