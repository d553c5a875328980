// Team memory in the editor: keeps the sync in step with the database URL, shows its state, and asks for consent.
import * as vscode from 'vscode';
import { requireDatabaseUrl } from '../../config/database.ts';
import type { NamespaceSummary, TeamSyncState } from '../../memory/entry.ts';
import { formatEntryCount, formatShareQuestion, formatSingleLine, formatTeamSyncState } from '../../memory/format.ts';
import type { MemoryService } from '../../memory/service.ts';
import type { TeamSync } from '../../memory/sync/team-sync.ts';
import { RoundhouseError } from '../../util/errors.ts';
import { escapeCodicons } from '../common/labels.ts';
import { confirmInDialog, showError, showInformation, showWarning } from '../common/notifications.ts';
import { ACTION_COMMANDS } from '../common/remediations.ts';
import { assertTrustedWorkspace } from '../common/workspace-folders.ts';
import type { DatabaseUrlStore } from '../database/url-store.ts';

const SHARE_COMMAND = { title: 'Upload…', command: 'roundhouse.shareTeamMemory' };
const STATUS_ICONS = { connecting: 'sync~spin', synced: 'cloud', offline: 'debug-disconnect' };

export class TeamMemory {
  readonly #memory: MemoryService;
  readonly #urlStore: DatabaseUrlStore;
  #sync?: TeamSync;
  #syncedUrl?: string;
  #latestUpdate: Promise<void> = Promise.resolve();

  constructor(memory: MemoryService, urlStore: DatabaseUrlStore) {
    this.#memory = memory;
    this.#urlStore = urlStore;
  }

  /** Starts, replaces or stops the sync, according to the current URL. An untrusted workspace is not synced. */
  updateSync(): Promise<void> {
    return this.#enqueueUrl(async () => (vscode.workspace.isTrusted ? this.#urlStore.getUrl() : undefined));
  }

  close(): Promise<void> {
    return this.#enqueueUrl(async () => undefined);
  }

  /** Undefined if no database is in use. */
  getState(): TeamSyncState | undefined {
    return this.#sync?.getState();
  }

  /** Mentions the entries that need consent in a notification, which a user can ignore. */
  async suggestSharing(): Promise<void> {
    await this.updateSync();
    await this.#sync?.synchronize();
    const { status, unsharedCount = 0 } = this.getState() ?? {};
    if (status !== 'synced' || unsharedCount === 0) return;
    const message = `Team namespaces have ${formatEntryCount(unsharedCount)} from before this database was set. Nothing is uploaded until you agree.`;
    showWarning(message, [SHARE_COMMAND]);
  }

  /** Uploads the entries from before the database was set, in the namespaces that the user confirms. */
  async shareEntries(): Promise<void> {
    assertTrustedWorkspace();
    await this.updateSync();
    requireDatabaseUrl();
    const sync = this.#sync;
    if (!sync) throw new RoundhouseError('database_not_configured', 'Team memory has not started. See the log.');
    await sync.synchronize();
    sync.assertOnline();
    const candidates = sync.listUnsharedNamespaces();
    if (candidates.length === 0) return showInformation('Every entry in a team namespace is already shared.');
    const namespaces = candidates.length > 1 ? await pickNamespaces(candidates) : candidates;
    if (namespaces.length === 0 || !(await confirmInDialog(formatShareQuestion(namespaces), 'Upload'))) return;
    showInformation(`Shared ${formatEntryCount(await sync.shareEntries(namespaces.map(({ name }) => name)))}.`);
  }

  #enqueueUrl(getUrl: () => Promise<string | undefined>): Promise<void> {
    this.#latestUpdate = this.#latestUpdate.then(async () => this.#applyUrl(await getUrl())).catch(showError);
    return this.#latestUpdate;
  }

  async #applyUrl(url: string | undefined): Promise<void> {
    if (url === this.#syncedUrl) return;
    const previousSync = this.#sync;
    this.#syncedUrl = url;
    this.#sync = undefined;
    await previousSync?.close();
    if (url) this.#sync = (await import('../../memory/sync/team-sync.ts')).startTeamSync(this.#memory, url);
  }
}

async function pickNamespaces(namespaces: NamespaceSummary[]): Promise<NamespaceSummary[]> {
  const items = namespaces.map((namespace) => ({
    label: escapeCodicons(formatSingleLine(namespace.name)),
    description: formatEntryCount(namespace.entryCount),
    namespace,
  }));
  const picked = await vscode.window.showQuickPick(items, { title: 'Namespaces to upload', canPickMany: true });
  return picked?.map(({ namespace }) => namespace) ?? [];
}

/** Returns the rows above the namespaces: the sync state, and any entries that need consent. */
export function createTeamItems(state: TeamSyncState): vscode.TreeItem[] {
  const { status, role = '', pendingCount, unsharedCount } = state;
  const stateItem: vscode.TreeItem = {
    id: 'team-state',
    label: 'Team',
    description: [
      status === 'synced' ? `synced as ${formatSingleLine(role)}` : status,
      ...(pendingCount > 0 ? [`${pendingCount} to send`] : []),
    ].join(' · '),
    tooltip: formatTeamSyncState(state),
    iconPath: new vscode.ThemeIcon(STATUS_ICONS[status]),
    command: status === 'offline' ? ACTION_COMMANDS.runDoctor : undefined,
  };
  const consentItem: vscode.TreeItem = {
    id: 'team-consent',
    label: `Upload ${formatEntryCount(unsharedCount)}…`,
    description: 'not shared yet',
    tooltip: 'Entries that were in a team namespace before this database was set are uploaded only if you agree.',
    iconPath: new vscode.ThemeIcon('cloud-upload'),
    command: SHARE_COMMAND,
  };
  return unsharedCount > 0 ? [stateItem, consentItem] : [stateItem];
}
