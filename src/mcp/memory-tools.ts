// The MCP tools memory_store, memory_retrieve, memory_search and memory_delete, with their public result types.

import * as z from 'zod/mini';
import { getDatabaseUrl } from '../config/database.ts';
import { DEFAULT_NAMESPACE, getTeamAuthor, MAX_TTL_SECONDS } from '../memory/entry.ts';
import { formatNearDuplicates } from '../memory/format.ts';
import {
  type EntryStatusJson,
  formatIsoTime,
  type MemorySearchResponseJson,
  type TeamLabelJson,
  toEntryStatusJson,
  toSearchResultJson,
  toTeamLabelJson,
} from '../memory/json-output.ts';
import { recordSources, SourceChecker } from '../memory/sources.ts';
import { containsApiKey } from '../util/credentials.ts';
import { RoundhouseError } from '../util/errors.ts';
import { sliceAtCodePoints, takeHead } from '../util/text.ts';
import { getMemorySearcher, getMemoryService } from './memory-context.ts';
import { uploadTeamWrite, waitForTeamEntries } from './team-memory.ts';
import { defineMcpTool, type McpCallContext, type McpToolDefinition } from './tool.ts';

const VALUE_PAGE_LENGTH = 20_000;
const MAX_AUTHOR_LENGTH = 100;
/** An agent searches at the start of every task, which must not wait long for a model to load. */
export const AGENT_MODEL_TIMEOUT_MS = 2000;

interface AddressJson {
  key: string;
  namespace: string;
}

interface StoreResultJson extends AddressJson {
  size: number;
  ttl: number | null;
  timestamp: string;
  message: string;
  pinned?: true;
  nearDuplicates?: AddressJson[];
  /** Present if the write to a team namespace remains in the outbox. */
  note?: string;
}

interface ValuePageJson {
  value: string;
  /** These two are present unless this is the last page. */
  nextOffset?: number;
  length?: number;
}

type RetrieveResultJson = AddressJson &
  (
    | { found: false; value: null }
    | (ValuePageJson &
        EntryStatusJson &
        TeamLabelJson & { found: true; timestamp: string; author: string; expiresAt?: string })
  );

interface DeleteResultJson extends AddressJson {
  deleted: boolean;
  note?: string;
}

const addressFields = { key: z.string(), namespace: z._default(z.string(), DEFAULT_NAMESPACE) };
/** The bounds are metadata, for constrained decoding. `createMemoryEntry` enforces them, with a clearer message. */
const ttlSchema = z.number().check(z.meta({ exclusiveMinimum: 0, maximum: MAX_TTL_SECONDS }));

const getAuthor = ({ caller, clientName }: McpCallContext): string =>
  takeHead(String(caller?.author ?? clientName), MAX_AUTHOR_LENGTH);

function getValuePage(value: string, offset: number): ValuePageJson {
  const end = offset + VALUE_PAGE_LENGTH;
  const page = sliceAtCodePoints(value, offset, end);
  return end < value.length ? { value: page, nextOffset: end, length: value.length } : { value: page };
}

/** Entries are sent to model providers and exported, so a model must not store a credential. */
function rejectApiKeys(fields: Record<string, string>): void {
  const [fieldName] = Object.entries(fields).find(([, text]) => containsApiKey(text)) ?? [];
  if (!fieldName) return;
  const message = `The ${fieldName} contains an API key, token or private key, so nothing was stored. Store the name of the variable or file that holds it instead.`;
  throw new RoundhouseError('contains_secret', message);
}

const storeTool = defineMcpTool({
  name: 'memory_store',
  get description() {
    const teamText = getDatabaseUrl() ? ' Namespaces that start with "team/" are shared with other people.' : '';
    return `Save a note for later tasks and other agents, replacing any under the same key. ttl: seconds until it expires. pinned: always recalled. sources: PATH[:LINE[-LINE]] whose change makes it stale. The namespace "global" is shared by all projects.${teamText}`;
  },
  inputSchema: z.object({
    key: addressFields.key,
    value: z.string(),
    namespace: addressFields.namespace,
    ttl: z.optional(ttlSchema),
    pinned: z.optional(z.boolean()),
    sources: z.optional(z.array(z.string())),
  }),
  annotations: { destructiveHint: true, idempotentHint: true, openWorldHint: false },
  async run({ key, value, namespace, ttl, pinned, sources = [] }, call): Promise<StoreResultJson> {
    rejectApiKeys({ namespace, key, value });
    await waitForTeamEntries(call.server, namespace);
    const { project, workingDirectory } = call.server;
    const { entry, nearDuplicates } = getMemoryService(call.server).storeEntry({
      namespace,
      key,
      value,
      author: getAuthor(call),
      ttlSeconds: ttl,
      isPinned: pinned,
      sources: recordSources(project, workingDirectory, namespace, sources),
    });
    getMemorySearcher(call.server).scheduleEmbedding();
    const hasDuplicates = nearDuplicates.length > 0;
    return {
      key,
      namespace,
      size: Buffer.byteLength(value),
      ttl: ttl ?? null,
      timestamp: formatIsoTime(entry.storedAt),
      message: `Memory stored successfully${hasDuplicates ? `. ${formatNearDuplicates(nearDuplicates)}` : ''}`,
      pinned: entry.isPinned || undefined,
      nearDuplicates: hasDuplicates ? nearDuplicates.map(({ key, namespace }) => ({ key, namespace })) : undefined,
      note: await uploadTeamWrite(call.server, namespace),
    };
  },
});

const retrieveTool = defineMcpTool({
  name: 'memory_retrieve',
  description: 'Read a note by its exact key. To read a long one in pages, pass offset: 0, then each nextOffset.',
  inputSchema: z.object({ ...addressFields, offset: z.optional(z.int().check(z.minimum(0))) }),
  annotations: { readOnlyHint: true, openWorldHint: false },
  async run({ key, namespace, offset }, { server, caller }): Promise<RetrieveResultJson> {
    await waitForTeamEntries(server, namespace);
    const entry = getMemoryService(server).getEntry({ namespace, key });
    if (!entry) return { found: false, key, namespace, value: null };
    // A Roundhouse agent sends the result to a model. Another client may be a program that needs the whole value.
    const isPaged = caller || offset !== undefined;
    return {
      found: true,
      key,
      namespace,
      ...toTeamLabelJson(getTeamAuthor(entry)),
      ...(isPaged ? getValuePage(entry.value, offset ?? 0) : { value: entry.value }),
      timestamp: formatIsoTime(entry.storedAt),
      author: entry.author,
      expiresAt: entry.expiresAt === null ? undefined : formatIsoTime(entry.expiresAt),
      ...toEntryStatusJson(entry, new SourceChecker(server.project).checkEntry(entry)),
    };
  },
});

const searchTool = defineMcpTool({
  name: 'memory_search',
  description:
    'Find notes, best first. pattern: a question or words, or one word with * to match keys. Searches all namespaces unless given one. A value over maxLength characters is truncated to the matching part.',
  inputSchema: z.object({
    pattern: z.string(),
    namespace: z.optional(z.string()),
    limit: z._default(z.int().check(z.minimum(1)), 10),
    maxLength: z.optional(z.int().check(z.minimum(1))),
  }),
  annotations: { readOnlyHint: true, openWorldHint: false },
  async run({ pattern, namespace, limit, maxLength }, { server, caller }): Promise<MemorySearchResponseJson> {
    const query = { pattern, namespace: namespace || undefined, limit, maxLength };
    await waitForTeamEntries(server, query.namespace);
    const response = await getMemorySearcher(server).search(query, caller && AGENT_MODEL_TIMEOUT_MS);
    return { pending: response.pendingCount, note: response.note, results: response.results.map(toSearchResultJson) };
  },
});

const deleteTool = defineMcpTool({
  name: 'memory_delete',
  description: 'Delete a note.',
  inputSchema: z.object(addressFields),
  annotations: { destructiveHint: true, idempotentHint: true, openWorldHint: false },
  async run({ key, namespace }, call): Promise<DeleteResultJson> {
    await waitForTeamEntries(call.server, namespace);
    const deleted = getMemoryService(call.server).deleteEntry({ namespace, key }, getAuthor(call));
    return { deleted, key, namespace, note: deleted ? await uploadTeamWrite(call.server, namespace) : undefined };
  },
});

export const MEMORY_TOOLS: McpToolDefinition[] = [storeTool, retrieveTool, searchTool, deleteTool];
