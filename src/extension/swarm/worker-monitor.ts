import { getDatabaseUrl } from '../../config/database.ts';
import type { RemoteWorker } from '../../swarm/state/task.ts';
import { getErrorMessage } from '../../util/errors.ts';

const POLL_INTERVAL_MS = 3000;
/** A wrong password, for example, fills the server's log at each attempt. */
const ERROR_POLL_INTERVAL_MS = 10_000;

export interface RemoteWorkerList {
  workers: RemoteWorker[];
  errorMessage?: string;
}

/** Caches the project's online workers, because the tree is built synchronously. */
export class RemoteWorkerMonitor {
  readonly #listWorkers: () => Promise<RemoteWorker[]>;
  #polledUrl?: string;
  #list?: RemoteWorkerList;
  #nextPollTime = 0;

  constructor(listWorkers: () => Promise<RemoteWorker[]>) {
    this.#listWorkers = listWorkers;
  }

  /** Undefined without a database URL, and until the first response. */
  get list(): RemoteWorkerList | undefined {
    return this.#polledUrl === getDatabaseUrl() ? this.#list : undefined;
  }

  /** Queries the database if the list is out of date. Never rejects. */
  async pollIfDue(): Promise<void> {
    const url = getDatabaseUrl();
    if (!url || (url === this.#polledUrl && performance.now() < this.#nextPollTime)) return;
    if (url !== this.#polledUrl) this.#list = undefined;
    this.#polledUrl = url;
    this.#nextPollTime = Number.POSITIVE_INFINITY;
    const list: RemoteWorkerList = await this.#listWorkers().then(
      (workers) => ({ workers }),
      (error) => ({ workers: [], errorMessage: getErrorMessage(error) }),
    );
    if (url !== this.#polledUrl) return;
    this.#list = list;
    this.#nextPollTime = performance.now() + (list.errorMessage ? ERROR_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
  }
}
