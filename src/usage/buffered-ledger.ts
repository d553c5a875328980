import { setTimeout as delay } from 'node:timers/promises';
import { BUSY_TIMEOUT_MS } from '../db/sqlite.ts';
import { getErrorCode, getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import { toStorageError } from '../util/storage-errors.ts';
import { BudgetError } from './caps.ts';
import type { Charge } from './charge.ts';
import { getLedgerPath, Ledger } from './ledger.ts';

const MAX_PENDING_WRITES = 100_000;
const FLUSH_RETRY_MS = 2000;
/** For operations that a request can proceed without. Roundhouse processes hold the lock for far less. */
const SHORT_TIMEOUT_MS = 1000;
const MAX_BACKOFF_MS = 100;

type LedgerCallback<Result> = (ledger: Ledger) => Result;

const isLockError = (error: unknown): boolean => getErrorCode(error) === 'store_locked';

/** The proxy's access to the ledger. It buffers failed writes for retry, and waits for locks asynchronously. */
export class BufferedLedger {
  #ledger: Ledger | undefined;
  readonly #pendingWrites: { charge?: Charge; reservationId?: number }[] = [];
  #retryTimer: NodeJS.Timeout | undefined;

  /** Flushes pending writes, then calls `callback`. Rejects on a storage error, or if locked for `timeoutMs`. */
  async withLedger<Result>(callback: LedgerCallback<Result>, timeoutMs = BUSY_TIMEOUT_MS): Promise<Result> {
    const deadline = performance.now() + timeoutMs;
    for (let backoffMs = 1; ; backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS)) {
      try {
        return this.#flushAndCall(callback);
      } catch (error) {
        if (!isLockError(error) || performance.now() >= deadline) throw error;
      }
      await delay(backoffMs);
    }
  }

  /** `withLedger` with a short timeout. Returns undefined on an error, which is reported when a charge write fails. */
  tryWithLedger<Result>(callback: LedgerCallback<Result>): Promise<Result | undefined> {
    const timeoutMs = this.#isRetryScheduled ? 0 : SHORT_TIMEOUT_MS;
    return this.withLedger(callback, timeoutMs).catch((error) => void log.debug(getErrorMessage(error)));
  }

  /** Records `charge` and releases `reservationId`. Never rejects, because the client already has its response. */
  async commitCharge(charge?: Charge, reservationId?: number): Promise<void> {
    if (reservationId === undefined && (!charge || this.#pendingWrites.length >= MAX_PENDING_WRITES)) return;
    this.#pendingWrites.push({ charge, reservationId });
    if (!this.#isRetryScheduled) await this.#tryFlush(SHORT_TIMEOUT_MS);
  }

  async close(): Promise<void> {
    if (this.#pendingWrites.length > 0) await this.#tryFlush(BUSY_TIMEOUT_MS);
    const lostCount = this.#pendingWrites.length;
    if (lostCount > 0) log.error(`${lostCount} request(s) could not be written to ${getLedgerPath()}.`);
    clearTimeout(this.#retryTimer);
    this.#closeLedger();
  }

  get #isRetryScheduled(): boolean {
    return this.#retryTimer !== undefined;
  }

  #flushAndCall<Result>(callback: LedgerCallback<Result>): Result {
    try {
      // SQLite's busy timeout is synchronous, so it would block every response stream.
      this.#ledger ??= new Ledger({ busyTimeoutMs: 0 });
      if (this.#pendingWrites.length > 0) this.#flush(this.#ledger);
      return callback(this.#ledger);
    } catch (error) {
      if (error instanceof BudgetError) throw error;
      const storageError = toStorageError(error, getLedgerPath());
      // The user may repair the ledger by replacing its file, so the next call reopens it.
      if (!isLockError(storageError)) this.#closeLedger();
      throw storageError;
    }
  }

  async #tryFlush(timeoutMs: number): Promise<void> {
    try {
      await this.withLedger(() => {}, timeoutMs);
    } catch (error) {
      if (!this.#isRetryScheduled) log.error(`Spending cannot be recorded for now: ${getErrorMessage(error)}`);
      clearTimeout(this.#retryTimer);
      this.#retryTimer = setTimeout(() => this.#tryFlush(0), FLUSH_RETRY_MS).unref();
    }
  }

  #flush(ledger: Ledger): void {
    const writeAll = (): void => {
      for (const { charge, reservationId } of this.#pendingWrites) {
        if (charge) ledger.recordCharge(charge);
        if (reservationId !== undefined) ledger.releaseReservation(reservationId);
      }
    };
    // A single statement is already atomic, and is faster without an explicit transaction.
    if (this.#pendingWrites.length === 1 && this.#pendingWrites[0]?.reservationId === undefined) writeAll();
    else ledger.runInTransaction(writeAll);
    this.#pendingWrites.length = 0;
    clearTimeout(this.#retryTimer);
    this.#retryTimer = undefined;
  }

  #closeLedger(): void {
    this.#ledger?.close();
    this.#ledger = undefined;
  }
}
