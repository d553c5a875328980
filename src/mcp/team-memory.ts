// Runs team memory synchronization for the lifetime of an MCP server, if a database is configured.

import { setTimeout as delay } from 'node:timers/promises';
import * as z from 'zod/mini';
import { getDatabaseUrl } from '../config/database.ts';
import { isTeamNamespace } from '../config/team-namespace.ts';
import { DEFAULT_NAMESPACE } from '../memory/entry.ts';
import { readCurrentLogId } from '../memory/outbox.ts';
import type { TeamSync } from '../memory/sync/team-sync.ts';
import { log } from '../util/logger.ts';
import { getMemoryService } from './memory-context.ts';
import { defineMcpTool, type McpServerContext } from './tool.ts';

interface ServerSync {
  sync: Promise<TeamSync>;
  /** Resolves after the first round, or once the database is known to be offline. */
  firstRound: Promise<void>;
}

const syncsByServer = new WeakMap<McpServerContext, ServerSync>();

export function startTeamMemory(server: McpServerContext): void {
  const databaseUrl = getDatabaseUrl();
  if (!databaseUrl) return;
  const memory = getMemoryService(server);
  const sync = import('../memory/sync/team-sync.ts').then(({ startTeamSync }) => {
    let wasOffline = false;
    const warnIfOffline = (): void => {
      if (teamSync.isOffline && !wasOffline) log.warn(`Team memory is offline. ${teamSync.errorMessage}`);
      wasOffline = teamSync.isOffline;
    };
    const teamSync = startTeamSync(memory, databaseUrl, warnIfOffline);
    warnIfOffline();
    return teamSync;
  });
  syncsByServer.set(server, { sync, firstRound: sync.then((teamSync) => teamSync.synchronize()) });
  server.onClose(async () => (await sync).close());
}

/** Waits for the first round, at most `timeoutMs`, unless `namespace` is local. Undefined stands for all namespaces. */
export async function waitForTeamEntries(
  server: McpServerContext,
  namespace?: string,
  timeoutMs?: number,
): Promise<void> {
  const firstRound = syncsByServer.get(server)?.firstRound;
  if (!firstRound || (namespace !== undefined && !isTeamNamespace(namespace))) return;
  await (timeoutMs ? Promise.race([firstRound, delay(timeoutMs, undefined, { ref: false })]) : firstRound);
}

/** Uploads a write to `namespace` if that is shared. Returns a notice if the write remains in the outbox. */
export async function uploadTeamWrite(server: McpServerContext, namespace: string): Promise<string | undefined> {
  const sync = isTeamNamespace(namespace) ? await syncsByServer.get(server)?.sync : undefined;
  await sync?.flush();
  return sync?.isOffline ? `Team memory is offline, so the change is sent later. ${sync.errorMessage}` : undefined;
}

/** A process without a database URL also queues its writes, if another one has used a database with this store. */
export const sharingStatusTool = defineMcpTool({
  name: 'memory_sharing_status',
  description: "Report whether writes to team namespaces reach a team's database.",
  unlisted: true,
  inputSchema: z.object({}),
  annotations: { readOnlyHint: true, openWorldHint: false },
  run(_input, { server }) {
    const [store] = getMemoryService(server).getStores(DEFAULT_NAMESPACE);
    return { isShared: Boolean(getDatabaseUrl() ?? (store && readCurrentLogId(store))) };
  },
});
