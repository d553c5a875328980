// The transcript's cards about memory.

import type { AgentEvent } from '../../agent/host.ts';
import { formatQuantity } from '../../util/text.ts';
import type { TranscriptItem } from '../../webview/protocol.ts';
import { createRemediation } from '../common/remediations.ts';

export function createMemoryItem(event: Extract<AgentEvent, { type: `memory_${string}` }>): TranscriptItem {
  if (event.type === 'memory_recalled') {
    return { kind: 'recalledMemory', entries: event.entries, indexedCount: event.indexedCount };
  }
  if (event.type === 'memory_stored') {
    return { kind: 'storedMemory', entry: event.entry, storedAt: event.storedAt, similarEntries: event.similarEntries };
  }
  const text = `Claude Code has ${formatQuantity(event.fileCount, 'memory file')} for this project.`;
  return { kind: 'notice', level: 'info', text, remediations: [createRemediation('importClaudeCodeMemory')] };
}
