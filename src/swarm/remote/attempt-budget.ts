// A remote worker's side of a budget slice. The attempt is a run in the worker's own ledger, with the slice as its cap.
import { setTimeout as delay } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { Ledger } from '../../usage/ledger.ts';
import type { LeadChannel } from './lead-channel.ts';

const SETTLE_TIMEOUT_MS = 1000;
const SETTLE_POLL_MS = 10;

interface AttemptBudgetOptions {
  ledger: Ledger;
  channel: LeadChannel;
  attemptId: string;
  sliceUsd: number;
  /** The worker's own limit for one attempt. */
  maxCapUsd: number;
}

export class AttemptBudget {
  capUsd: number;
  readonly #options: AttemptBudgetOptions;
  readonly #requestQueue = new PQueue({ concurrency: 1 });
  #lastChargeId: number;
  /** Keeps concurrent subagents from spending what the attempt has returned to the lead. */
  #reservationId: number | undefined;

  constructor(options: AttemptBudgetOptions) {
    this.#options = options;
    this.capUsd = Math.min(options.sliceUsd, options.maxCapUsd);
    this.#lastChargeId = options.ledger.getLastChargeId();
  }

  /** Sends the charges that the lead has not been told of. */
  reportCharges(): void {
    const { ledger, channel, attemptId } = this.#options;
    for (const { id, ...charge } of ledger.listRunCharges(attemptId, this.#lastChargeId)) {
      this.#lastChargeId = id;
      channel.sendMessage({ type: 'charge', charge });
    }
  }

  /** Returns the unspent part of the slice to the lead, and waits for a larger one. Rejects if the lead has none. */
  raiseCap(reachedCapUsd: number, signal: AbortSignal): Promise<number> {
    const { ledger, channel, attemptId, maxCapUsd } = this.#options;
    return this.#requestQueue.add(async () => {
      if (this.capUsd > reachedCapUsd || this.capUsd >= maxCapUsd) return this.capUsd;
      signal.throwIfAborted();
      const usedUsd = ledger.runInTransaction(() => {
        const { spentUsd, reservedUsd } = ledger.getRunCapUsage(attemptId);
        this.#reservationId = ledger.reserveRunBudget(
          attemptId,
          attemptId,
          Math.max(0, this.capUsd - spentUsd - reservedUsd),
        );
        return spentUsd + reservedUsd;
      });
      this.reportCharges();
      const { capUsd } = await channel.sendRequest({ type: 'budget', reachedCapUsd, usedUsd }, signal);
      this.capUsd = Math.min(capUsd, maxCapUsd);
      this.#releaseReservation();
      return this.capUsd;
    });
  }

  /** Waits for the proxy to charge the requests that were aborted, and reports the last charges. */
  async close(): Promise<void> {
    const { ledger, attemptId } = this.#options;
    this.#releaseReservation();
    const deadline = performance.now() + SETTLE_TIMEOUT_MS;
    while (ledger.getRunCapUsage(attemptId).reservedUsd > 0 && performance.now() < deadline)
      await delay(SETTLE_POLL_MS);
    this.reportCharges();
  }

  #releaseReservation(): void {
    if (this.#reservationId !== undefined) this.#options.ledger.releaseReservation(this.#reservationId);
    this.#reservationId = undefined;
  }
}
