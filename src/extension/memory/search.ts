// The memory search quick pick.

import { setTimeout as delay } from 'node:timers/promises';
import * as vscode from 'vscode';
import type { EntryAddress } from '../../memory/entry.ts';
import { formatEntryCount, formatSingleLine } from '../../memory/format.ts';
import type { MemorySearchResponseJson } from '../../memory/json-output.ts';
import type { MemorySearchQuery } from '../../memory/search/searcher.ts';
import type { WindowContext } from '../common/feature.ts';
import { escapeCodicons } from '../common/labels.ts';
import { showError } from '../common/notifications.ts';
import { getWorkspaceRoots } from '../common/workspace-folders.ts';
import { openEntryDocument } from './entry-files.ts';
import type { MemoryView } from './memory-view.ts';

const PAGE_SIZE = 30;
const MAX_DETAIL_LENGTH = 200;
const DEBOUNCE_MS = 120;

/** An item with neither field is an informational note. `nextLimit` is the result count that "Show more" requests. */
type SearchItem = vscode.QuickPickItem & { address?: EntryAddress; nextLimit?: number };

export function showMemorySearch(context: WindowContext, namespace?: string): void {
  // Throws now if no workspace folder is open, instead of on the first keystroke.
  getWorkspaceRoots();
  const title = namespace ? `Search ${formatSingleLine(namespace)}` : 'Search Memory';
  const quickPick = Object.assign(vscode.window.createQuickPick<SearchItem>(), {
    title,
    placeholder: 'A question, keywords, or a key with *',
    // Not in the API's type declarations. Without it, VS Code reorders the ranked results by label match.
    sortByLabel: false,
  });
  let latestPattern: string | undefined;
  async function showResults(pattern: string, limit: number): Promise<void> {
    quickPick.busy = true;
    try {
      // The extra result shows whether there are more.
      const query = { pattern, namespace, limit: limit + 1, maxLength: MAX_DETAIL_LENGTH };
      const items = pattern.trim() ? createSearchItems(await searchMemory(context, query), limit) : [];
      if (latestPattern !== pattern) return;
      const firstNewIndex = limit > PAGE_SIZE ? limit / 2 : 0;
      Object.assign(quickPick, { items, activeItems: items.slice(firstNewIndex, firstNewIndex + 1), busy: false });
      quickPick.title = items.some(({ nextLimit }) => nextLimit) ? `${title}: the best ${limit} matches` : title;
    } catch (error) {
      quickPick.hide();
      showError(error);
    }
  }
  quickPick.onDidChangeValue(async (pattern) => {
    latestPattern = pattern;
    await delay(DEBOUNCE_MS);
    if (latestPattern === pattern) await showResults(pattern, PAGE_SIZE);
  });
  quickPick.onDidAccept(() => {
    const { address, nextLimit } = quickPick.selectedItems[0] ?? {};
    if (nextLimit) void showResults(quickPick.value, nextLimit);
    if (!address) return;
    quickPick.hide();
    void openEntryDocument(address);
  });
  quickPick.onDidHide(() => {
    latestPattern = undefined;
    quickPick.dispose();
  });
  quickPick.show();
}

export async function enableSemanticSearch(context: WindowContext, view: MemoryView): Promise<void> {
  if (!(await vscode.commands.executeCommand('roundhouse.pullSearchModels'))) return;
  view.refresh();
  // Any search makes the server start embedding the existing entries.
  await searchMemory(context, { pattern: '*', limit: 1 });
}

/** Formats a key, namespace or value as one line of at most `maxLength` characters that renders no icons. */
export function formatQuickPickText(text: string, maxLength?: number): string {
  return escapeCodicons(formatSingleLine(text, maxLength));
}

/** Uses the MCP server, so that the window loads the search models only once. */
async function searchMemory(context: WindowContext, query: MemorySearchQuery): Promise<MemorySearchResponseJson> {
  return (await context.getMcpClient()).callTool<MemorySearchResponseJson>('memory_search', { ...query });
}

function createSearchItems({ results, pending, note }: MemorySearchResponseJson, limit: number): SearchItem[] {
  const notes = [
    results.length === 0 && 'Nothing matches.',
    note,
    pending > 0 && `Not yet indexed for semantic search: ${formatEntryCount(pending)}.`,
  ];
  return [
    ...results.slice(0, limit).map(({ namespace, key, value, stale }) => ({
      label: formatQuickPickText(key),
      description: `${formatQuickPickText(namespace)}${stale ? ' · $(warning) stale' : ''}`,
      detail: formatQuickPickText(value, MAX_DETAIL_LENGTH),
      address: { namespace, key },
    })),
    ...(results.length > limit ? [{ label: '$(ellipsis) Show more matches', nextLimit: 2 * limit }] : []),
    ...notes.flatMap((text) => (text ? { label: `$(info) ${formatQuickPickText(text, 200)}` } : [])),
  ].map((item) => ({ ...item, alwaysShow: true }));
}
