// Exposes memory as MCP resources: roundhouse://memory/NAMESPACE lists keys, and .../NAMESPACE/KEY is a value.

import { getTeamAuthor } from '../memory/entry.ts';
import { formatEntryCount } from '../memory/format.ts';
import { formatIsoTime, toTeamLabelJson } from '../memory/json-output.ts';
import type { MemoryService } from '../memory/service.ts';
import { SourceChecker } from '../memory/sources.ts';
import { getMemoryService } from './memory-context.ts';
import {
  JSON_RPC_ERROR_CODES,
  JsonRpcError,
  type McpResource,
  type McpResourceContent,
  type McpResourceHandlers,
  type McpResourcePage,
  type McpResourceTemplate,
} from './protocol.ts';
import { waitForTeamEntries } from './team-memory.ts';
import type { McpServerContext } from './tool.ts';

const BASE_URI = 'roundhouse://memory';
const URI_PATTERN = /^roundhouse:\/\/memory\/([^/?]+)(?:\/([^?]+)|\?after=(.*))?$/;
const PAGE_SIZE = 100;
const JSON_MIME_TYPE = 'application/json';
const TEXT_MIME_TYPE = 'text/plain';

const RESOURCE_TEMPLATES: McpResourceTemplate[] = [
  {
    name: 'namespace',
    description: 'The keys of a namespace',
    uriTemplate: `${BASE_URI}/{namespace}`,
    mimeType: JSON_MIME_TYPE,
  },
  { name: 'entry', description: 'A note', uriTemplate: `${BASE_URI}/{namespace}/{key}`, mimeType: TEXT_MIME_TYPE },
];

/** The content of a namespace resource. */
interface NamespacePageJson {
  namespace: string;
  entries: {
    key: string;
    uri: string;
    size: number;
    author: string;
    timestamp: string;
    stale?: boolean;
    notice?: string;
  }[];
  /** The URI of the next page. */
  next?: string;
}

export const createMemoryResourceHandlers = (server: McpServerContext): McpResourceHandlers => ({
  listResourceTemplates: () => RESOURCE_TEMPLATES,
  async listResources(cursor) {
    await waitForTeamEntries(server);
    return listResources(getMemoryService(server), cursor);
  },
  async readResource(uri) {
    await waitForTeamEntries(server, parseUri(uri).namespace);
    return readResource(getMemoryService(server), uri);
  },
});

const buildUri = (...segments: string[]): string => [BASE_URI, ...segments.map(encodeURIComponent)].join('/');

function parseUri(uri: string): { namespace: string; key?: string; afterKey?: string } {
  try {
    const [, namespace, key, afterKey] = URI_PATTERN.exec(uri)?.map((part) => part && decodeURIComponent(part)) ?? [];
    if (namespace) return { namespace, key, afterKey };
  } catch {
    // A malformed percent-escape gets the same error as any other invalid URI.
  }
  const message = `A memory resource is ${BASE_URI}/NAMESPACE or ${BASE_URI}/NAMESPACE/KEY.`;
  throw new JsonRpcError(JSON_RPC_ERROR_CODES.invalidParams, message);
}

/** Lists each namespace followed by its entries. `cursor` is the URI of the last resource on the previous page. */
function listResources(memory: MemoryService, cursor?: string): McpResourcePage {
  const previous = cursor === undefined ? undefined : parseUri(cursor);
  const resources: McpResource[] = [];
  const sourceChecker = new SourceChecker(memory.project);
  for (const namespace of memory.listNamespaces().filter(({ name }) => name >= (previous?.namespace ?? ''))) {
    const { name } = namespace;
    const isContinued = name === previous?.namespace;
    if (!isContinued) {
      const description = formatEntryCount(namespace.entryCount);
      resources.push({ uri: buildUri(name), name, description, mimeType: JSON_MIME_TYPE });
    }
    const afterKey = isContinued ? previous.key : '';
    for (const entry of memory.listEntries(name, PAGE_SIZE - resources.length, afterKey)) {
      const { key, size } = entry;
      const labels = [
        toTeamLabelJson(getTeamAuthor(entry)).notice,
        sourceChecker.checkEntry(entry)?.isStale && 'stale',
      ];
      const description = labels.filter(Boolean).join(' ') || undefined;
      resources.push({ uri: buildUri(name, key), name: `${name}/${key}`, description, size, mimeType: TEXT_MIME_TYPE });
    }
    if (resources.length === PAGE_SIZE) return { resources, nextCursor: resources.at(-1)?.uri };
  }
  return { resources };
}

/** The value of a team entry is followed by a second content item, which labels it as data. */
function readResource(memory: MemoryService, uri: string): McpResourceContent[] {
  const { namespace, key, afterKey } = parseUri(uri);
  if (key) {
    const entry = memory.getEntry({ namespace, key });
    if (entry) {
      const status = new SourceChecker(memory.project).checkEntry(entry);
      const { notice } = toTeamLabelJson(getTeamAuthor(entry));
      return [
        { uri, text: entry.value, mimeType: TEXT_MIME_TYPE, _meta: status && { stale: status.isStale } },
        ...(notice ? [{ uri: `${uri}#notice`, text: notice, mimeType: TEXT_MIME_TYPE }] : []),
      ];
    }
  } else {
    const page = readNamespacePage(memory, namespace, afterKey);
    if (page.entries.length > 0 || afterKey) return [{ uri, text: JSON.stringify(page), mimeType: JSON_MIME_TYPE }];
  }
  throw new JsonRpcError(JSON_RPC_ERROR_CODES.resourceNotFound, `Nothing is stored at ${uri}.`, { uri });
}

function readNamespacePage(memory: MemoryService, namespace: string, afterKey?: string): NamespacePageJson {
  const previews = memory.listEntries(namespace, PAGE_SIZE + 1, afterKey);
  const sourceChecker = new SourceChecker(memory.project);
  const entries = previews.slice(0, PAGE_SIZE).map((entry) => ({
    key: entry.key,
    uri: buildUri(namespace, entry.key),
    size: entry.size,
    author: entry.author,
    timestamp: formatIsoTime(entry.storedAt),
    stale: sourceChecker.checkEntry(entry)?.isStale,
    notice: toTeamLabelJson(getTeamAuthor(entry)).notice,
  }));
  const lastKey = previews.length > PAGE_SIZE ? entries.at(-1)?.key : undefined;
  return { namespace, entries, next: lastKey && `${buildUri(namespace)}?after=${encodeURIComponent(lastKey)}` };
}
