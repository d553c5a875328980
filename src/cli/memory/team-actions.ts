// The actions of `roundhouse memory` that synchronize team namespaces, and the synchronization around other commands.

import { requireDatabaseUrl } from '../../config/database.ts';
import type { Project } from '../../config/project.ts';
import { formatEntryCount, formatShareQuestion, formatTeamSyncState } from '../../memory/format.ts';
import { toTeamSyncStateJson } from '../../memory/json-output.ts';
import { MemoryService } from '../../memory/service.ts';
import type { TeamSync } from '../../memory/sync/team-sync.ts';
import { printJson } from '../terminal.ts';
import { type MemoryOptions, requireConfirmation } from './output.ts';

/** Longer than the connection timeout, so that its error is the one reported. */
const EXPLICIT_SYNC_TIMEOUT_MS = 60_000;

/** Calls `callback` after one round. */
async function withTeamSync<T>(
  memory: MemoryService,
  timeoutMs: number | undefined,
  callback: (sync: TeamSync) => Promise<T>,
): Promise<T> {
  const databaseUrl = requireDatabaseUrl();
  const { startTeamSync } = await import('../../memory/sync/team-sync.ts');
  const sync = startTeamSync(memory, databaseUrl);
  try {
    await sync.synchronize(timeoutMs);
    return await callback(sync);
  } finally {
    await sync.close();
  }
}

function printUnsharedNotice(unsharedCount: number): void {
  if (unsharedCount === 0) return;
  console.error(
    `Not in the team's database: ${formatEntryCount(unsharedCount)} of team namespaces. "roundhouse memory share" asks to upload them.`,
  );
}

/** Receives before `runAction` and sends after it. An offline database adds only a notice. */
export const runWithTeamSync = (memory: MemoryService, runAction: () => void | Promise<void>): Promise<void> =>
  withTeamSync(memory, undefined, async (sync) => {
    try {
      await runAction();
    } finally {
      await sync.flush();
      const state = sync.getState();
      if (sync.isOffline) console.error(formatTeamSyncState(state));
      else printUnsharedNotice(state.unsharedCount);
    }
  });

/**
 * Synchronizes the replica while `runClient` runs, and returns its exit code. The client's MCP server uses the same
 * replica, so neither needs the database URL.
 */
export function runClientWithTeamSync(project: Project, runClient: () => Promise<number>): Promise<number> {
  const memory = new MemoryService(project);
  return withTeamSync(memory, undefined, async (sync) => {
    const exitCode = await runClient();
    await sync.flush();
    if (sync.isOffline) console.error(`Team memory is offline. ${sync.errorMessage}`);
    return exitCode;
  }).finally(() => memory.close());
}

export const synchronizeEntries = (memory: MemoryService, _args: string[], { json }: MemoryOptions): Promise<void> =>
  withTeamSync(memory, EXPLICIT_SYNC_TIMEOUT_MS, async (sync) => {
    // A round that finds a restored database returns lost changes to the outbox.
    await sync.flush();
    const state = sync.getState();
    if (json) printJson(toTeamSyncStateJson(state));
    sync.assertOnline();
    if (json) return;
    console.log(formatTeamSyncState(state));
    printUnsharedNotice(state.unsharedCount);
  });

export const shareEntries = (memory: MemoryService, _args: string[], options: MemoryOptions): Promise<void> =>
  withTeamSync(memory, EXPLICIT_SYNC_TIMEOUT_MS, async (sync) => {
    sync.assertOnline();
    const namespaces = sync.listUnsharedNamespaces().filter(({ name }) => name === (options.namespace ?? name));
    if (namespaces.length === 0) {
      console.log('There are no unshared entries in team namespaces.');
      return;
    }
    await requireConfirmation(formatShareQuestion(namespaces), options, 'Nothing was shared.');
    console.log(`Shared ${formatEntryCount(await sync.shareEntries(namespaces.map(({ name }) => name)))}.`);
    if (sync.isOffline) console.error(formatTeamSyncState(sync.getState()));
  });
