// Rate limiting: the user's `requestsPerMinute` setting, and a queue for each model that has returned HTTP 429.
import { setTimeout as delay } from 'node:timers/promises';
import type { BudgetedRequest } from '../../usage/budget.ts';
import type { BufferedLedger } from '../../usage/buffered-ledger.ts';

/** One minute, plus one second because requests take different times to reach the provider. */
export const RATE_LIMIT_WINDOW_MS = 61_000;
const INITIAL_RELEASE_INTERVAL_MS = 250;
const RELEASE_INTERVAL_DECAY = 0.85;

/** Waits until the request fits the provider's `requestsPerMinute`, which all processes share through the ledger. */
export async function waitForRateLimitSlot(
  bufferedLedger: BufferedLedger,
  { info, settings, signal }: BudgetedRequest,
  onWait: (waitMs: number) => void,
): Promise<void> {
  const requestsPerMinute = settings.requestsPerMinute[info.provider];
  if (!requestsPerMinute) return;
  // If the ledger is unavailable, only the provider's HTTP 429 responses limit the rate.
  const slot = await bufferedLedger.tryWithLedger((ledger) =>
    ledger.reserveRateLimitSlot(info.provider, requestsPerMinute, RATE_LIMIT_WINDOW_MS),
  );
  if (!slot?.waitMs) return;
  onWait(slot.waitMs);
  try {
    await delay(slot.waitMs, undefined, { signal });
  } catch (error) {
    await bufferedLedger.tryWithLedger((ledger) => ledger.releaseRateLimitSlot(slot.id));
    throw error;
  }
}

interface Waiter {
  sequenceNumber: number;
  resolve(): void;
}

/**
 * Blocks all requests to one model after HTTP 429, for the delay that it specified. It then releases them oldest first
 * at decreasing intervals, so that one request, not all of them, hits the limit again.
 */
export class RateLimitQueue {
  /** Distinguishes a rate limit that admits some requests from one that admits none. */
  lastSuccessAt = -Infinity;
  #blockedUntil = 0;
  #releaseIntervalMs = INITIAL_RELEASE_INTERVAL_MS;
  #waiters: Waiter[] = [];
  #timer: NodeJS.Timeout | undefined;

  get remainingBlockMs(): number {
    return Math.max(0, this.#blockedUntil - performance.now());
  }

  blockRequests(durationMs: number): void {
    this.#blockedUntil = Math.max(this.#blockedUntil, performance.now() + durationMs);
    this.#releaseIntervalMs = INITIAL_RELEASE_INTERVAL_MS;
  }

  /** Waiters are released in ascending order of `sequenceNumber`. */
  async waitForRelease(sequenceNumber: number, signal: AbortSignal): Promise<void> {
    if (this.#waiters.length === 0 && this.remainingBlockMs === 0) return;
    signal.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const waiter = { sequenceNumber, resolve };
    const onAbort = (): void => reject(signal.reason);
    this.#waiters.splice(this.#waiters.findLastIndex((other) => other.sequenceNumber < sequenceNumber) + 1, 0, waiter);
    this.#timer ??= setTimeout(() => this.#releaseNext(), this.remainingBlockMs).unref();
    signal.addEventListener('abort', onAbort);
    try {
      await promise;
    } finally {
      signal.removeEventListener('abort', onAbort);
      this.#waiters = this.#waiters.filter((other) => other !== waiter);
    }
  }

  #releaseNext(): void {
    if (this.remainingBlockMs === 0) {
      this.#waiters.shift()?.resolve();
      this.#releaseIntervalMs *= RELEASE_INTERVAL_DECAY;
    }
    const delayMs = this.remainingBlockMs || this.#releaseIntervalMs;
    this.#timer = this.#waiters.length > 0 ? setTimeout(() => this.#releaseNext(), delayMs).unref() : undefined;
  }
}
