// Sends a request to one model: waits for rate limits, reserves budget, and retries transient errors with backoff.
import { setTimeout as delay } from 'node:timers/promises';
import { formatModelRef } from '../../config/providers.ts';
import type { ProxyEvent } from '../../proxy-client/protocol.ts';
import { Budget, type BudgetedRequest, type Reservation } from '../../usage/budget.ts';
import type { BufferedLedger } from '../../usage/buffered-ledger.ts';
import { type AttemptUsage, createEstimatedUsage } from '../../usage/cost-estimate.ts';
import { ApiError } from '../core/api-error.ts';
import { CircuitBreaker } from './circuit-breaker.ts';
import { RATE_LIMIT_WINDOW_MS, RateLimitQueue, waitForRateLimitSlot } from './rate-limiter.ts';

export interface RetryCallbacks {
  /**
   * Sends the request once and relays the response. It rejects only if the client has received no content, so another
   * attempt can follow. It reports a later failure to the client itself, and resolves.
   */
  sendAttempt(maxTokens: number): Promise<AttemptUsage>;
  hasFallback(): Promise<boolean>;
  onWait(reason: Extract<ProxyEvent, { type: 'wait' }>['reason'], waitMs: number): void;
}

const MAX_RETRY_DELAY_MS = 60_000;
const MAX_RETRY_DELAY_WITH_FALLBACK_MS = 10_000;
/** Applies to a client that retries by itself, to a local server, and to a request that has a fallback. */
const REDUCED_MAX_RETRIES = 2;
const MAX_BACKOFF_MS = 30_000;
/** After this many attempts, HTTP 429 counts towards `maxRetries` like any other failure. */
const MAX_RATE_LIMITED_ATTEMPTS = 10;
/** A rate limit without `retry-after` is usually per minute, so its backoff starts higher than an outage's. */
const INITIAL_BACKOFF_MS = { rateLimit: 2000, outage: 500 };

export const isTransientError = (error: unknown): error is ApiError =>
  error instanceof ApiError && (error.status === 408 || error.status === 429 || error.status >= 500);

export class RetryExecutor {
  readonly #ledger: BufferedLedger;
  readonly #budget: Budget;
  readonly #queueByModel = new Map<string, RateLimitQueue>();
  readonly #circuitBreaker = new CircuitBreaker();
  #nextSequenceNumber = 0;

  constructor(ledger: BufferedLedger) {
    this.#ledger = ledger;
    this.#budget = new Budget(ledger);
  }

  /** Rejects with the last error once retrying is pointless, or slower than falling back. */
  async sendWithRetries(request: BudgetedRequest, callbacks: RetryCallbacks): Promise<void> {
    const { signal, settings } = request;
    const { hasFallback, onWait } = callbacks;
    const model = formatModelRef(request.info);
    const cooldownError = this.#circuitBreaker.getCooldownError(model);
    if (cooldownError && (await hasFallback())) throw cooldownError;

    const sequenceNumber = this.#nextSequenceNumber++;
    const queue = this.#getQueue(model);
    let lastFailureAt = performance.now();
    for (let attemptCount = 1, failureCount = 1; ; attemptCount++, failureCount++) {
      if (queue.remainingBlockMs) onWait('rate_limit', queue.remainingBlockMs);
      await queue.waitForRelease(sequenceNumber, signal);
      await waitForRateLimitSlot(this.#ledger, request, (waitMs) => onWait('pacing', waitMs));
      const reservation = await this.#budget.reserve(request, () => onWait('cap', 0));
      const sentAt = performance.now();
      try {
        await this.#sendAndCommit(request, reservation, callbacks);
        this.#circuitBreaker.recordSuccess(model);
        queue.lastSuccessAt = performance.now();
        return;
      } catch (error) {
        if (!isTransientError(error) || signal.aborted) throw error;
        if (error.status === 429 && attemptCount < MAX_RATE_LIMITED_ATTEMPTS) {
          // Another request has succeeded since the last failure, so the limit admits requests and this one will pass.
          if (queue.lastSuccessAt > lastFailureAt) failureCount = 1;
          else if (isWithinRateLimitWindow(error, queue))
            failureCount = Math.min(failureCount, settings.maxRetries || 1);
        }
        lastFailureAt = performance.now();
        const durationMs = lastFailureAt - sentAt;
        const delayMs = getRetryDelayMs(error, failureCount);
        const canRetry =
          isRetryable(error, durationMs) && failureCount <= getMaxRetries(request) && delayMs <= MAX_RETRY_DELAY_MS;
        const prefersFallback =
          failureCount > REDUCED_MAX_RETRIES ||
          delayMs > MAX_RETRY_DELAY_WITH_FALLBACK_MS ||
          this.#circuitBreaker.isTripped(model);
        if (!canRetry || (prefersFallback && (await hasFallback()))) {
          this.#circuitBreaker.recordFailure(model, error, durationMs);
          throw error;
        }
        if (error.status === 429) queue.blockRequests(delayMs);
        else {
          onWait('outage', delayMs);
          await delay(delayMs, undefined, { signal });
        }
      }
    }
  }

  /** Sends one attempt, and replaces its reservation with its cost however it ends. */
  async #sendAndCommit(request: BudgetedRequest, reservation: Reservation, callbacks: RetryCallbacks): Promise<void> {
    let usage: AttemptUsage | undefined;
    try {
      // If the client has already disconnected, nothing is sent or charged.
      if (!request.signal.aborted) usage = await callbacks.sendAttempt(reservation.maxTokens);
    } catch (error) {
      usage = error instanceof ApiError ? error.details.attemptUsage : undefined;
      if (request.signal.aborted) usage ??= createEstimatedUsage(request.estimatedInputTokens, 0);
      throw error;
    } finally {
      await this.#budget.commit(request, reservation, usage);
    }
  }

  #getQueue(model: string): RateLimitQueue {
    const queue = this.#queueByModel.get(model) ?? new RateLimitQueue();
    this.#queueByModel.set(model, queue);
    return queue;
  }
}

/** A slow failure is not retried, because that would double the wait. */
const isRetryable = ({ details }: ApiError, durationMs: number): boolean =>
  details.shouldRetry !== false && durationMs < MAX_RETRY_DELAY_MS;

const getMaxRetries = ({ settings, scope, provider }: BudgetedRequest): number =>
  !scope.run || provider.isLocal ? Math.min(settings.maxRetries, REDUCED_MAX_RETRIES) : settings.maxRetries;

function getRetryDelayMs({ details, status }: ApiError, failureCount: number): number {
  if (details.retryAfterSeconds) return details.retryAfterSeconds * 1000;
  const initialMs = INITIAL_BACKOFF_MS[status === 429 && details.retryAfterSeconds !== 0 ? 'rateLimit' : 'outage'];
  return Math.min(initialMs * 2 ** (failureCount - 1) * (1 + Math.random() / 4), MAX_BACKOFF_MS);
}

/** HTTP 429 without `retry-after` is retried until the per-minute window of the last success has ended. */
const isWithinRateLimitWindow = ({ details }: ApiError, queue: RateLimitQueue): boolean =>
  details.retryAfterSeconds === undefined && performance.now() - queue.lastSuccessAt < RATE_LIMIT_WINDOW_MS;
