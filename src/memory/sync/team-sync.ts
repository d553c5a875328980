// Keeps a project's store in sync with the team's database: schedules rounds, and reports their state.

import { hash } from 'node:crypto';
import { getConfiguredProjectId, getProjectId } from '../../config/database.ts';
import { PostgresDatabase } from '../../db/postgres.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../../util/errors.ts';
import { DEFAULT_NAMESPACE, type NamespaceSummary, type TeamSyncState } from '../entry.ts';
import { formatTeamSyncState } from '../format.ts';
import { splitIntoBatches } from '../operations.ts';
import { readCurrentLogId } from '../outbox.ts';
import type { MemoryService } from '../service.ts';
import type { MemoryStore } from '../store.ts';
import {
  countPendingChanges,
  hasUncommittedChanges,
  isLastUsedTarget,
  readUnsharedAddresses,
  readUnsharedNamespaces,
  recordTargetUse,
  shareEntry,
} from './replica.ts';
import { runAsyncWrite, runSyncRound } from './sync-round.ts';
import { LOG_CHANNEL, LOG_SCHEMA, TeamLog } from './team-log.ts';

/** The outbox is polled, because other processes and threads write to it. */
const OUTBOX_POLL_INTERVAL_MS = 200;
const RETRY_INTERVAL_MS = 1000;
/** Notifications start rounds. This interval covers a connection pooler that does not deliver them. */
const IDLE_ROUND_INTERVAL_MS = 10_000;
/** These need a change by the user, so the retry waits for the idle interval: a server can ban repeated failed logins. */
const CONFIGURATION_ERROR_CODES = [
  'database_authentication_failed',
  'database_missing',
  'database_privilege_missing',
  'database_tls_failed',
  'project_id_invalid',
  'project_id_missing',
  'store_too_new',
];
/** How long a caller waits for the server's first response, and then for each further one. The round continues. */
const FIRST_RESPONSE_TIMEOUT_MS = 2000;
const NEXT_RESPONSE_TIMEOUT_MS = 10_000;

export type { TeamSync };

/** Synchronizes until `close`. An invalid URL or an unreachable server is reported by `getState`, and never thrown. */
export const startTeamSync = (memory: MemoryService, databaseUrl: string, onStateChange?: () => void): TeamSync =>
  new TeamSync(memory, databaseUrl, onStateChange);

class TeamSync {
  readonly #memory: MemoryService;
  readonly #onStateChange?: () => void;
  readonly #database?: PostgresDatabase;
  /** Identifies the configured database and project id, without the credentials. */
  readonly #target: string;
  readonly #pollTimer?: NodeJS.Timeout;
  /** Called for each response of the server. */
  readonly #responseListeners = new Set<() => void>();
  #connectionState: Pick<TeamSyncState, 'status' | 'errorMessage' | 'role'> = { status: 'connecting' };
  #unsharedCache?: { fingerprint: string; namespaces: NamespaceSummary[] };
  #projectId?: string;
  #lastRound = Promise.resolve();
  /** The round that has been requested, and has not started. */
  #queuedRound?: Promise<void>;
  /** On the clock of `performance.now()`. It is infinite while a round runs. */
  #nextRoundTime = 0;
  #isClosed = false;

  constructor(memory: MemoryService, databaseUrl: string, onStateChange?: () => void) {
    this.#memory = memory;
    this.#onStateChange = onStateChange;
    try {
      this.#database = new PostgresDatabase(databaseUrl, LOG_SCHEMA, { maxConnections: 1 });
    } catch (error) {
      this.#connectionState = { status: 'offline', errorMessage: getErrorMessage(error) };
    }
    this.#target = hash('sha256', `${this.#database?.label}\0${getConfiguredProjectId()}`).slice(0, 16);
    // An invalid URL identifies no database, so writes are queued as if there were no URL.
    memory.setTeamTarget(this.#database && this.#target);
    if (!this.#database) return;
    this.#database.listen(LOG_CHANNEL, {
      onNotification: (projectId) => projectId === this.#projectId && this.#requestRound(),
      onConnect: () => {
        this.#reportResponse();
        void this.#requestRound();
      },
      onDisconnect: (error) => this.#setOffline(getErrorMessage(error)),
    });
    this.#pollTimer = setInterval(() => this.#isRoundDue() && this.#requestRound(), OUTBOX_POLL_INTERVAL_MS);
    void this.#requestRound();
  }

  get isOffline(): boolean {
    return this.#connectionState.status === 'offline';
  }

  /** Present if the status is `offline`. Unlike `getState`, it reads nothing from the store. */
  get errorMessage(): string | undefined {
    return this.#connectionState.errorMessage;
  }

  assertOnline(): void {
    if (this.isOffline) throw new RoundhouseError('team_memory_offline', formatTeamSyncState(this.getState()));
  }

  getState(): TeamSyncState {
    return {
      ...this.#connectionState,
      pendingCount: this.#countPendingChanges(),
      unsharedCount: this.listUnsharedNamespaces().reduce((sum, { entryCount }) => sum + entryCount, 0),
    };
  }

  /**
   * Runs a round, and never rejects. If the server is silent for `timeoutMs`, the status becomes `offline` and the
   * round continues in the background.
   */
  async synchronize(timeoutMs = FIRST_RESPONSE_TIMEOUT_MS): Promise<void> {
    const timeout = Promise.withResolvers<void>();
    let timer: NodeJS.Timeout | undefined;
    const restartTimer = (durationMs = Math.max(timeoutMs, NEXT_RESPONSE_TIMEOUT_MS)): void => {
      clearTimeout(timer);
      timer = setTimeout(() => {
        // The server may only be slow, so `onStateChange` is not called until the round succeeds or fails.
        const errorMessage = `The database at ${this.#database?.label} did not respond within ${durationMs / 1000} s.`;
        this.#connectionState = { status: 'offline', errorMessage };
        timeout.resolve();
      }, durationMs);
    };
    restartTimer(timeoutMs);
    this.#responseListeners.add(restartTimer);
    await Promise.race([this.#requestRound(), timeout.promise]);
    this.#responseListeners.delete(restartTimer);
    clearTimeout(timer);
  }

  /** Uploads the outbox now, unless it is empty or the database is known to be offline. */
  async flush(): Promise<void> {
    if (!this.isOffline && this.#hasSendableChanges()) await this.synchronize();
  }

  /** Returns the namespaces with entries that are uploaded only with consent. */
  listUnsharedNamespaces(): NamespaceSummary[] {
    const [store] = this.#memory.getStores(DEFAULT_NAMESPACE);
    if (!store) return [];
    const fingerprint = store.revision;
    if (this.#unsharedCache?.fingerprint !== fingerprint) {
      this.#unsharedCache = { fingerprint, namespaces: readUnsharedNamespaces(store, this.#readLogId(store)) };
    }
    return this.#unsharedCache.namespaces;
  }

  /** Uploads the unshared entries of `namespaces`, and returns their number. The caller has the user's consent. */
  async shareEntries(namespaces: string[]): Promise<number> {
    // Consent applies to one log, and to the entries that it lacks, so both must be known.
    await this.synchronize();
    this.assertOnline();
    const store = this.#memory.getOrCreateStore(DEFAULT_NAMESPACE);
    const logId = this.#readLogId(store);
    const addresses = readUnsharedAddresses(store, logId).filter(({ namespace }) => namespaces.includes(namespace));
    for (const batch of splitIntoBatches(addresses, () => 0)) {
      await runAsyncWrite(store, () => {
        for (const address of batch) shareEntry(store, logId, address);
      });
    }
    await this.flush();
    return addresses.length;
  }

  async close(): Promise<void> {
    clearInterval(this.#pollTimer);
    await this.flush();
    this.#isClosed = true;
    await this.#database?.close();
  }

  #readLogId(store: MemoryStore): string {
    return readCurrentLogId(store) ?? this.#target;
  }

  #countPendingChanges(): number {
    const [store] = this.#memory.getStores(DEFAULT_NAMESPACE);
    return store ? countPendingChanges(store, this.#readLogId(store)) : 0;
  }

  #hasSendableChanges(): boolean {
    try {
      const [store] = this.#memory.getStores(DEFAULT_NAMESPACE);
      return store !== undefined && !hasUncommittedChanges(store) && this.#countPendingChanges() > 0;
    } catch (error) {
      this.#setOffline(getErrorMessage(error));
      return false;
    }
  }

  #isRoundDue(): boolean {
    if (this.#nextRoundTime === Number.POSITIVE_INFINITY) return false;
    return performance.now() >= this.#nextRoundTime || (!this.isOffline && this.#hasSendableChanges());
  }

  /** Resolves at the end of a round that starts after this call. Rounds do not overlap. */
  #requestRound(): Promise<void> {
    this.#queuedRound ??= this.#lastRound.then(() => {
      this.#queuedRound = undefined;
      return this.#runRound();
    });
    this.#lastRound = this.#queuedRound;
    return this.#queuedRound;
  }

  async #runRound(): Promise<void> {
    const database = this.#database;
    if (!database || this.#isClosed) return;
    this.#nextRoundTime = Number.POSITIVE_INFINITY;
    let intervalMs = RETRY_INTERVAL_MS;
    try {
      const store = this.#memory.getOrCreateStore(DEFAULT_NAMESPACE);
      if (this.#projectId === undefined && !isLastUsedTarget(store, this.#target)) {
        await runAsyncWrite(store, () => recordTargetUse(store, this.#target));
      }
      this.#projectId ??= await getProjectId(this.#memory.project);
      const query: PostgresDatabase['query'] = (sql, values) =>
        database.query<never>(sql, values).then((result) => {
          this.#reportResponse();
          return result;
        });
      const teamLog = new TeamLog({ query }, this.#projectId);
      const { role, isComplete } = await runSyncRound(store, teamLog, this.#target);
      if (isComplete) intervalMs = IDLE_ROUND_INTERVAL_MS;
      this.#connectionState = { status: 'synced', role };
      this.#notifyStateChange();
    } catch (error) {
      if (CONFIGURATION_ERROR_CODES.includes(getErrorCode(error) ?? '')) intervalMs = IDLE_ROUND_INTERVAL_MS;
      this.#setOffline(getErrorMessage(error));
    }
    this.#nextRoundTime = performance.now() + intervalMs;
  }

  #reportResponse(): void {
    for (const listener of this.#responseListeners) listener();
  }

  #setOffline(errorMessage: string): void {
    if (errorMessage === this.errorMessage) return;
    this.#connectionState = { status: 'offline', errorMessage };
    this.#notifyStateChange();
  }

  #notifyStateChange(): void {
    if (!this.#isClosed) this.#onStateChange?.();
  }
}
