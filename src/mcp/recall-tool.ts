// The unlisted tool memory_recall, which selects the entries that an agent is given without asking.

import * as z from 'zod/mini';
import type { MemoryAddress } from '../agent/host.ts';
import type { RecalledNote, RecallRequest, RecallResponse } from '../agent/memory-recall.ts';
import { takeImportOffer } from '../memory/claude-code-import.ts';
import { GLOBAL_NAMESPACE, getTeamAuthor, type MemoryEntry } from '../memory/entry.ts';
import { selectStrongMatches } from '../memory/search/match-strength.ts';
import type { MemoryService } from '../memory/service.ts';
import { SourceChecker } from '../memory/sources.ts';
import { tokenizeQuery } from '../memory/tokenizer.ts';
import { takeHead } from '../util/text.ts';
import { getMemorySearcher, getMemoryService } from './memory-context.ts';
import { AGENT_MODEL_TIMEOUT_MS } from './memory-tools.ts';
import { waitForTeamEntries } from './team-memory.ts';
import { defineMcpTool, type McpServerContext } from './tool.ts';

const MAX_MATCH_COUNT = 4;
const MAX_MATCH_LENGTH = 400;
const MAX_CITING_COUNT = 5;
const MAX_CITING_LENGTH = 1000;
/** More than fit in the budget of the pinned entries or the index. */
const MAX_CANDIDATE_COUNT = 300;
const MIN_PINNED_LENGTH = 200;
/** The quotes and separator around a key or a note. */
const ITEM_OVERHEAD_LENGTH = 4;
/** The label of a team entry, without its author. */
const TEAM_LABEL_LENGTH = 45;
/** A task starts with the replica as it is, if the first round takes longer. */
const TEAM_SYNC_TIMEOUT_MS = 1500;

type NoteFactory = (entry: MemoryEntry, maxLength: number) => RecalledNote;

const getAddressId = ({ namespace, key }: MemoryAddress): string => `${namespace}\0${key}`;

const getLabelLength = (teamAuthor?: string): number =>
  teamAuthor === undefined ? 0 : TEAM_LABEL_LENGTH + teamAuthor.length;

function createNoteFactory({ project }: MemoryService): NoteFactory {
  const sourceChecker = new SourceChecker(project);
  return (entry, maxLength) => ({
    namespace: entry.namespace,
    key: entry.key,
    value: takeHead(entry.value, maxLength),
    teamAuthor: getTeamAuthor(entry),
    isPinned: entry.isPinned || undefined,
    isTruncated: entry.value.length > maxLength || undefined,
    isStale: sourceChecker.checkEntry(entry)?.isStale || undefined,
  });
}

/** Returns the first of `items` whose lengths add up to at most `budget`, skipping those that do not fit. */
function selectWithinBudget<Item>(items: Item[], budget: number, getLength: (item: Item) => number): Item[] {
  let remainingLength = budget;
  return items.filter((item) => {
    const length = getLength(item) + ITEM_OVERHEAD_LENGTH;
    if (length > remainingLength) return false;
    remainingLength -= length;
    return true;
  });
}

/** Over budget, the longest values are truncated first. */
function selectPinnedNotes(entries: MemoryEntry[], budget: number, createNote: NoteFactory): RecalledNote[] {
  const getLength = (entry: MemoryEntry, maxLength: number): number =>
    entry.namespace.length +
    entry.key.length +
    getLabelLength(getTeamAuthor(entry)) +
    Math.min(entry.value.length, maxLength);
  const selectEntries = (maxLength: number): MemoryEntry[] =>
    selectWithinBudget(entries, budget, (entry) => getLength(entry, maxLength));
  let maxLength = budget;
  while (maxLength > MIN_PINNED_LENGTH && selectEntries(maxLength).length < entries.length) {
    maxLength = Math.floor(maxLength * 0.8);
  }
  return selectEntries(maxLength).map((entry) => createNote(entry, maxLength));
}

async function findMatches(server: McpServerContext, task: string, givenIds: Set<string>): Promise<RecalledNote[]> {
  // Without wildcards, even a one-word task is a ranked search.
  const pattern = task.replaceAll('*', ' ').trim();
  // A pattern without terms, such as "?", would be a substring scan of the whole store.
  if (tokenizeQuery(pattern).length === 0) return [];
  const query = { pattern, limit: 2 * MAX_MATCH_COUNT, maxLength: MAX_MATCH_LENGTH };
  const { results } = await getMemorySearcher(server).search(query, AGENT_MODEL_TIMEOUT_MS);
  return selectStrongMatches(pattern, results)
    .filter((result) => !givenIds.has(getAddressId(result)))
    .slice(0, MAX_MATCH_COUNT)
    .map(({ namespace, key, value, teamAuthor, isPinned, isTruncated, sourceStatus }) => ({
      namespace,
      key,
      value,
      teamAuthor,
      isPinned: isPinned || undefined,
      isTruncated: isTruncated || undefined,
      isStale: sourceStatus?.isStale || undefined,
    }));
}

function buildIndex(
  memory: MemoryService,
  pinnedEntries: MemoryEntry[],
  notes: RecalledNote[],
  budget: number,
): Pick<RecallResponse, 'indexedKeys' | 'omittedCount'> {
  const givenIds = new Set(notes.map(getAddressId));
  const pinnedKeys = pinnedEntries.map((entry) => ({
    namespace: entry.namespace,
    key: entry.key,
    teamAuthor: getTeamAuthor(entry),
  }));
  const candidates = [...pinnedKeys, ...memory.listRecentKeys(MAX_CANDIDATE_COUNT)].filter(
    (address) => !givenIds.has(getAddressId(address)),
  );
  const seenGroups = new Set<string>();
  const indexedKeys = selectWithinBudget(candidates, budget, ({ namespace, key, teamAuthor }) => {
    const group = `${namespace}\0${teamAuthor}`;
    const headingLength = seenGroups.has(group)
      ? 0
      : namespace.length + getLabelLength(teamAuthor) + ITEM_OVERHEAD_LENGTH;
    seenGroups.add(group);
    // Bytes, because other scripts take more tokens per character.
    return headingLength + Buffer.byteLength(key);
  });
  const namespaces = memory.listNamespaces().filter(({ name }) => name !== GLOBAL_NAMESPACE);
  const entryCount = namespaces.reduce((sum, namespace) => sum + namespace.entryCount, 0);
  const listedCount = [...notes, ...indexedKeys].filter(({ namespace }) => namespace !== GLOBAL_NAMESPACE).length;
  return { indexedKeys, omittedCount: entryCount - listedCount };
}

async function recallEntries(request: RecallRequest, server: McpServerContext): Promise<RecallResponse> {
  const { task = '', files = [], overview, canOfferImport } = request;
  if (overview) await waitForTeamEntries(server, undefined, TEAM_SYNC_TIMEOUT_MS);
  const memory = getMemoryService(server);
  const createNote = createNoteFactory(memory);
  const pinnedEntries = overview ? memory.listPinnedEntries(MAX_CANDIDATE_COUNT) : [];
  const citingNotes = files
    .flatMap((file) => memory.listEntriesCiting(file, MAX_CITING_COUNT))
    .map((entry) => createNote(entry, MAX_CITING_LENGTH));
  const notes = [
    ...selectPinnedNotes(pinnedEntries, overview?.pinnedLength ?? 0, createNote),
    ...new Map(citingNotes.map((note) => [getAddressId(note), note])).values(),
  ];
  notes.push(...(await findMatches(server, task, new Set(notes.map(getAddressId)))));
  return {
    notes,
    ...(overview
      ? buildIndex(memory, pinnedEntries, notes, overview.indexLength)
      : { indexedKeys: [], omittedCount: 0 }),
    importableCount: canOfferImport ? takeImportOffer(server.project) : 0,
  };
}

export const recallTool = defineMcpTool({
  name: 'memory_recall',
  description: 'Select the notes for a task, or for files that were read.',
  unlisted: true,
  inputSchema: z.object({
    task: z.optional(z.string()),
    files: z.optional(z.array(z.string())),
    overview: z.optional(z.object({ pinnedLength: z.int(), indexLength: z.int() })),
    canOfferImport: z.optional(z.boolean()),
  }),
  annotations: { readOnlyHint: true, openWorldHint: false },
  run: (request, { server }) => recallEntries(request, server),
});
