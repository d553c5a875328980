// Enforces cost caps: reserves a request's worst-case cost before it is sent, then commits its actual cost.

import PQueue from 'p-queue';
import { formatModelRef } from '../config/providers.ts';
import { getPromptTokenCount } from '../proxy-client/tokens.ts';
import { getErrorMessage } from '../util/errors.ts';
import type { BufferedLedger } from './buffered-ledger.ts';
import {
  BudgetError,
  createCapError,
  findExceededCap,
  getAffordableOutputTokens,
  getApplicableCaps,
  getMinimumCost,
} from './caps.ts';
import {
  type AttemptUsage,
  addSurcharge,
  type BillingScope,
  type CostEstimate,
  createCharge,
  createEstimatedUsage,
  estimateCost,
  getWorstCaseCost,
  type PricingContext,
} from './cost-estimate.ts';
import { formatLocalDate } from './format.ts';
import type { Ledger } from './ledger.ts';

/** One attempt of a request, on one model. */
export interface BudgetedRequest extends PricingContext {
  scope: BillingScope;
  estimatedInputTokens: number;
  /** The worst case, for a prompt that the provider has not counted. */
  maxInputTokens: number;
  /** Returns the worst case of the prompt's documents, which adds to `maxInputTokens`. */
  getMaxDocumentTokens(): Promise<number>;
  /** Returns one hash per message, of the prompt up to and including it. */
  hashPromptPrefixes(): string[];
  maxTokens: number;
  signal: AbortSignal;
}

/** Budget reserved for one upstream request. */
export interface Reservation {
  /** The output limit to send, which may be lower than the requested one. */
  maxTokens: number;
  /** The ledger row. Undefined if no cap applies or the model is free. */
  id?: number;
  /** Set if a cap applies. */
  isCapped?: boolean;
  /** Set if the prompt is a significant part of a cap. */
  prompt?: PromptBound;
}

interface PromptBound {
  /** Identifies the model and the prompt. */
  key: string;
  /** The worst case, documents included. */
  maxTokens: number;
}

/** The output that is charged for a request whose process was killed. */
const ORPHANED_OUTPUT_TOKENS = 1024;
/** The queue shared by requests with no run id. */
const EXTERNAL_CLIENT_QUEUE = '';
const MAX_REMEMBERED_REQUESTS = 256;
/** Hashing a prompt takes time, so it is skipped while the prompt's worst case is below this fraction of every cap. */
const SIGNIFICANT_CAP_FRACTION = 0.02;
/** How long the editor's cap is cached, to decide whether a request needs a reservation. */
const EDITOR_CAP_TTL_MS = 1000;
/** Other processes cannot notify this one when they release a reservation. */
const POLL_INTERVAL_MS = 200;

export class Budget {
  readonly #ledger: BufferedLedger;
  readonly #queue = new ReservationQueue();
  /** By run and model: the USD by which the last request exceeded its list price. The next estimate adds it. */
  readonly #surcharges = new Map<string, number>();
  #editorCap = { usd: 0, readAt: -Infinity };

  constructor(ledger: BufferedLedger) {
    this.#ledger = ledger;
  }

  /**
   * Waits until `request` fits under every cap, calling `onQueued` if it must wait. Rejects with a `BudgetError` if a cap
   * is reached. Every reservation must be passed to `commit`.
   */
  async reserve(request: BudgetedRequest, onQueued: () => void): Promise<Reservation> {
    const { info, scope, settings } = request;
    const lowestCapUsd = Math.min(
      scope.run ? scope.runCapUsd : Infinity,
      scope.proxyRun ? settings.maxCostPerRun : Infinity,
      settings.maxCostPerDay || Infinity,
      (await this.#getEditorCap()) || Infinity,
    );
    if (lowestCapUsd === Infinity) return { maxTokens: request.maxTokens };
    const { estimate, prompt } = await this.#estimateRequest(request, lowestCapUsd);
    const maxTokens = Math.min(request.maxTokens, info.maxOutputTokens ?? Infinity);
    const getAdjustedEstimate = (): CostEstimate =>
      addSurcharge(estimate, this.#surcharges.get(getSurchargeKey(request)));
    if (getWorstCaseCost(getAdjustedEstimate(), maxTokens) === 0) return { maxTokens, isCapped: true };

    const queueKey = scope.run ?? EXTERNAL_CLIENT_QUEUE;
    const tryReserve = (): Promise<Reservation | undefined> =>
      this.#tryReserve(request, getAdjustedEstimate(), maxTokens);
    let reservation = this.#queue.hasWaiters(queueKey) ? undefined : await tryReserve();
    if (!reservation) {
      onQueued();
      reservation = await this.#queue.enqueue(queueKey, tryReserve);
    }
    return { ...reservation, isCapped: true, prompt };
  }

  /** Releases `reservation` and charges `usage`, which is undefined if the model was not reached. Never rejects. */
  async commit(request: BudgetedRequest, { id, isCapped, prompt }: Reservation, usage?: AttemptUsage): Promise<void> {
    const charge = usage && createCharge(request, request.scope, usage);
    if (charge && isCapped) {
      const listCharge = createCharge(request, request.scope, { ...usage, costUsd: undefined });
      setRecentEntry(this.#surcharges, getSurchargeKey(request), Math.max(0, charge.capUsd - listCharge.capUsd));
    }
    const promptTokens = charge && !charge.estimated ? getPromptTokenCount(charge.usage) : 0;
    await this.#ledger.commitCharge(charge, id);
    if (prompt && promptTokens > 0) {
      await this.#ledger.tryWithLedger((ledger) =>
        ledger.recordOverestimate(prompt.key, prompt.maxTokens - promptTokens),
      );
    }
    if (id !== undefined) this.#queue.notifyRelease();
  }

  /** If the prompt extends one that the provider has counted, only the new part needs the worst case. */
  async #estimateRequest(
    request: BudgetedRequest,
    lowestCapUsd: number,
  ): Promise<{ estimate: CostEstimate; prompt?: PromptBound }> {
    const textEstimate = estimateCost(request, request.maxInputTokens);
    if (textEstimate.maxPromptUsd === 0) return { estimate: textEstimate };
    const maxTokens = request.maxInputTokens + (await request.getMaxDocumentTokens());
    const estimate = estimateCost(request, maxTokens);
    if (estimate.maxPromptUsd < lowestCapUsd * SIGNIFICANT_CAP_FRACTION) return { estimate };
    // The context window is part of a document's worst case.
    const keyPrefix = `${formatModelRef(request.info)} ${request.info.contextWindow}`;
    const keys = request.hashPromptPrefixes().map((hash) => `${keyPrefix} ${hash}`);
    const overestimate = (await this.#ledger.tryWithLedger((ledger) => ledger.findOverestimate(keys))) ?? 0;
    return {
      estimate: estimateCost(request, Math.max(0, maxTokens - overestimate)),
      prompt: { key: keys.at(-1) ?? '', maxTokens },
    };
  }

  async #getEditorCap(): Promise<number> {
    if (performance.now() - this.#editorCap.readAt > EDITOR_CAP_TTL_MS) {
      const usd = await this.#ledger.tryWithLedger((ledger) => ledger.getEditorCap());
      this.#editorCap = { usd: usd ?? this.#editorCap.usd, readAt: performance.now() };
    }
    return this.#editorCap.usd;
  }

  async #tryReserve(
    request: BudgetedRequest,
    estimate: CostEstimate,
    maxTokens: number,
  ): Promise<Reservation | undefined> {
    request.signal.throwIfAborted();
    try {
      return await this.#ledger.withLedger((ledger) => {
        ledger.commitOrphanedReservations();
        return ledger.runInTransaction(() => reserveInLedger(ledger, request, estimate, maxTokens));
      });
    } catch (error) {
      if (error instanceof BudgetError) throw error;
      throw new BudgetError(
        `Nothing was sent, as cost caps cannot be enforced without the ledger. ${getErrorMessage(error)}`,
      );
    }
  }
}

/** Evicts the least recently set entry of a full map. */
function setRecentEntry(entries: Map<string, number>, key: string, value: number): void {
  entries.delete(key);
  entries.set(key, value);
  const [oldestKey = ''] = entries.keys();
  if (entries.size > MAX_REMEMBERED_REQUESTS) entries.delete(oldestKey);
}

const getSurchargeKey = ({ scope, info }: BudgetedRequest): string =>
  `${scope.run ?? formatLocalDate()} ${formatModelRef(info)}`;

/**
 * Must run in a write transaction, so that no two requests reserve the same budget. Returns undefined if other
 * reservations use the remaining budget; the caller retries after one is released.
 */
function reserveInLedger(
  ledger: Ledger,
  request: BudgetedRequest,
  estimate: CostEstimate,
  requestedTokens: number,
): Reservation | undefined {
  const { scope, settings } = request;
  const caps = getApplicableCaps(ledger, scope, settings);
  const exceededCap = findExceededCap(caps, estimate, requestedTokens);
  if (exceededCap?.kind === 'day' && scope.dailyRaiseUsd) {
    const increaseUsd = Math.max(scope.dailyRaiseUsd, 2 * getMinimumCost(estimate, requestedTokens));
    const overrunUsd = Math.max(0, exceededCap.spentUsd - exceededCap.limitUsd);
    ledger.raiseCapForToday(overrunUsd + increaseUsd, settings.maxCostPerDay);
    return reserveInLedger(ledger, request, estimate, requestedTokens);
  }
  if (exceededCap) throw createCapError(exceededCap, estimate, requestedTokens, settings);
  const maxTokens = getAffordableOutputTokens(caps, estimate, requestedTokens);
  if (maxTokens === 0) return undefined;
  const usageIfOrphaned = createEstimatedUsage(
    request.estimatedInputTokens,
    Math.min(maxTokens, ORPHANED_OUTPUT_TOKENS),
  );
  const chargeIfOrphaned = createCharge(request, scope, usageIfOrphaned);
  return { maxTokens, id: ledger.createReservation(getWorstCaseCost(estimate, maxTokens), chargeIfOrphaned) };
}

/** FIFO queues of requests that wait for budget, one per key. Only the head of a queue polls the ledger. */
class ReservationQueue {
  readonly #queues = new Map<string, PQueue>();
  readonly #releaseListeners = new Set<() => void>();

  hasWaiters(key: string): boolean {
    return this.#queues.has(key);
  }

  /** After all earlier requests for `key` finish, calls `tryReserve` until it returns a reservation or throws. */
  enqueue(key: string, tryReserve: () => Promise<Reservation | undefined>): Promise<Reservation> {
    let queue = this.#queues.get(key);
    if (!queue) {
      queue = new PQueue({ concurrency: 1 });
      queue.once('idle', () => this.#queues.delete(key));
      this.#queues.set(key, queue);
    }
    return queue.add(async () => {
      for (;;) {
        const reservation = await tryReserve();
        if (reservation) return reservation;
        await this.#waitForRelease();
      }
    });
  }

  notifyRelease(): void {
    for (const listener of this.#releaseListeners) listener();
  }

  async #waitForRelease(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, POLL_INTERVAL_MS);
    this.#releaseListeners.add(resolve);
    await promise;
    this.#releaseListeners.delete(resolve);
    clearTimeout(timer);
  }
}
