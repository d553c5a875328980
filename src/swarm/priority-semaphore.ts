// A semaphore with priorities, in which one permit counts against several concurrency limits.

/** A counter that permits share. A change to `maxCount` applies to waiting requests when a permit is next released. */
export interface ConcurrencyLimit {
  activeCount: number;
  maxCount: number;
}

interface PermitRequest<Holder> {
  limits: ConcurrencyLimit[];
  /** Higher priorities are granted first, and equal ones in request order. */
  priority: number;
  signal: AbortSignal;
  /** Called whenever every limit has capacity. Returns the permit's holder, or undefined to keep waiting. */
  selectHolder(): Holder | undefined;
}

export interface Permit<Holder> {
  holder: Holder;
  /** Releases the permit during `wait` and then reacquires it, so that waiting for other permits cannot deadlock. */
  releaseDuring(wait: () => Promise<void>): Promise<void>;
  release(): void;
}

interface Waiter {
  priority: number;
  tryAcquire(): void;
}

/** A holder that reacquires its permit precedes new requests of the same integer priority. */
const REACQUIRE_PRIORITY_BOOST = 0.5;

/** One instance schedules all of a server's tasks: every planner and worker acquires a permit before it starts. */
export class PrioritySemaphore {
  readonly #holderIds = new Set<string>();
  #waiters: Waiter[] = [];

  holdsPermit(holderId: string): boolean {
    return this.#holderIds.has(holderId);
  }

  async acquire<Holder extends { id: string }>(request: PermitRequest<Holder>): Promise<Permit<Holder>> {
    const { limits } = request;
    const holder = await this.#waitForCapacity(request);
    const releaseController = new AbortController();
    const signal = AbortSignal.any([request.signal, releaseController.signal]);
    let isHeld = true;
    let pendingWaitCount = 0;
    const freeCapacity = (): void => {
      if (!isHeld) return;
      isHeld = false;
      for (const limit of limits) limit.activeCount--;
      this.#holderIds.delete(holder.id);
      this.#grantPendingPermits();
    };
    const reacquirePermit = async (): Promise<void> => {
      const priority = request.priority + REACQUIRE_PRIORITY_BOOST;
      const selectHolder = (): Holder | undefined => (this.holdsPermit(holder.id) ? undefined : holder);
      await this.#waitForCapacity({ limits, priority, signal, selectHolder });
      isHeld = true;
      if (releaseController.signal.aborted || pendingWaitCount > 0) freeCapacity();
    };
    return {
      holder,
      async releaseDuring(wait) {
        pendingWaitCount++;
        freeCapacity();
        // Reacquiring rejects if the holder was aborted meanwhile, and then it needs no permit.
        await wait().finally(() => --pendingWaitCount === 0 && reacquirePermit().catch(() => {}));
      },
      release() {
        releaseController.abort();
        freeCapacity();
      },
    };
  }

  /** Grants a permit to each waiter that can now have one, in priority order. */
  #grantPendingPermits(): void {
    for (const waiter of this.#waiters) waiter.tryAcquire();
  }

  #waitForCapacity<Holder extends { id: string }>(request: PermitRequest<Holder>): Promise<Holder> {
    const { limits, priority, signal, selectHolder } = request;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const removeWaiter = (): void => {
        this.#waiters = this.#waiters.filter((other) => other !== waiter);
        signal.removeEventListener('abort', onAbort);
      };
      const rejectRequest = (error: unknown): void => {
        removeWaiter();
        reject(error);
      };
      const onAbort = (): void => rejectRequest(signal.reason);
      const grantPermit = (holder: Holder): void => {
        removeWaiter();
        for (const limit of limits) limit.activeCount++;
        this.#holderIds.add(holder.id);
        resolve(holder);
      };
      const tryAcquire = (): void => {
        if (signal.aborted || limits.some(({ activeCount, maxCount }) => activeCount >= maxCount)) return;
        try {
          const holder = selectHolder();
          if (holder) grantPermit(holder);
        } catch (error) {
          rejectRequest(error);
        }
      };
      const waiter = { priority, tryAcquire };
      signal.addEventListener('abort', onAbort);
      this.#waiters = [...this.#waiters, waiter].sort((a, b) => b.priority - a.priority);
      tryAcquire();
    });
  }
}
