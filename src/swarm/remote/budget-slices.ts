// Divides a run's cost cap among remote attempts. Each slice is a reservation in the lead's ledger, so neither another
// attempt nor the lead's own requests can spend it, and each charge that a worker reports replaces a part of it.
import { setTimeout as delay } from 'node:timers/promises';
import { type Cap, createRemoteCapError, getApplicableCaps } from '../../usage/caps.ts';
import type { Charge } from '../../usage/charge.ts';
import { Ledger, type RunCharge } from '../../usage/ledger.ts';
import type { RemoteAttemptState, Subtask } from '../state/task.ts';
import type { TaskRun } from '../task-run.ts';
import type { WorkerRequest } from './protocol.ts';

const POLL_INTERVAL_MS = 100;
/** Amounts are multiples of this, and a smaller difference is a rounding error. */
const MIN_AMOUNT_USD = 1e-6;

/** `capUsd` and `spentUsd` are saved with the subtask. */
type SliceAmounts = Pick<RemoteAttemptState, 'id' | 'capUsd' | 'spentUsd'>;

interface Slice {
  amounts: SliceAmounts;
  runId: string;
  reservationId: number | undefined;
  /** Only a `running` attempt returns budget without first getting more. */
  state: 'queued' | 'running' | 'waiting';
  /** False once the database has been asked for it. */
  isRevocable: boolean;
}

/** The slices of every task in this process, by attempt id. Several tasks can share one run. */
const slices = new Map<string, Slice>();

const roundDown = (usd: number): number => Number((Math.floor(Math.max(0, usd) * 1e6) * MIN_AMOUNT_USD).toFixed(6));
const getUnspentUsd = ({ capUsd, spentUsd }: SliceAmounts): number => Math.max(0, capUsd - spentUsd);
const getAvailableUsd = ({ limitUsd, spentUsd, reservedUsd }: Cap): number => limitUsd - spentUsd - reservedUsd;

export class BudgetSlices {
  readonly #run: TaskRun;
  readonly #runId: string;
  readonly #ledger = new Ledger();
  readonly #revokeQueuedCaps: (attemptIds: string[]) => Promise<string[]>;
  #runCapUsd: number;

  /** `revokeQueuedCaps` returns those of the attempts that can no longer spend their slices. */
  constructor(run: TaskRun, revokeQueuedCaps: (attemptIds: string[]) => Promise<string[]>) {
    this.#run = run;
    this.#runId = run.task.caller.runId;
    this.#runCapUsd = run.task.caller.maxCostUsd;
    this.#revokeQueuedCaps = revokeQueuedCaps;
    this.#ledger.commitOrphanedReservations();
    // The attempts that an earlier process enqueued can still spend their slices.
    for (const { remoteAttempt } of run.task.subtasks) if (remoteAttempt) this.#reserve(this.#addSlice(remoteAttempt));
  }

  /** Sets `amounts.capUsd`. Half of what is available is kept for the attempts that need more than their share. */
  allocate(amounts: SliceAmounts): void {
    const needsSlice = ({ status, remoteAttempt }: Subtask): boolean =>
      (status === 'queued' || status === 'running') && !remoteAttempt;
    const { subtasks } = this.#run.task;
    const shareCount =
      subtasks.filter(needsSlice).length + subtasks.filter(({ status }) => status === 'running').length;
    this.#ledger.runInTransaction(() => {
      amounts.capUsd = roundDown(getAvailableUsd(this.#findTightestCap()) / Math.max(2, shareCount));
      this.#reserve(this.#addSlice(amounts));
    });
  }

  markClaimed(attemptId: string): void {
    const slice = this.#getSlice(attemptId);
    if (slice.state === 'queued') slice.state = 'running';
  }

  recordCharge(attemptId: string, remoteCharge: RunCharge): void {
    const slice = this.#getSlice(attemptId);
    const part = `${this.#run.task.id}/${attemptId}`;
    const charge: Charge = { ...remoteCharge, timestamp: Date.now(), origin: 'swarm', run: this.#runId, part };
    slice.amounts.spentUsd += charge.capUsd;
    this.#ledger.runInTransaction(() => {
      // A worker with the lead's data directory has already recorded the charge, under the attempt's id as its run.
      if (this.#ledger.hasRun(attemptId)) this.#ledger.addChargeToRun(charge);
      else this.#ledger.recordCharge(charge);
      this.#reserve(slice);
    });
  }

  /** Raises `capUsd` of the attempt above `reachedCapUsd`, as soon as others return enough. Throws at the run's cap. */
  async enlarge(attemptId: string, request: WorkerRequest<'budget'>, signal: AbortSignal): Promise<void> {
    const slice = this.#getSlice(attemptId);
    slice.state = 'waiting';
    slice.amounts.capUsd = Math.min(slice.amounts.capUsd, request.usedUsd);
    this.#ledger.runInTransaction(() => this.#reserve(slice));
    for (;;) {
      signal.throwIfAborted();
      const outcome = this.#ledger.runInTransaction(() => this.#tryEnlarge(slice, request.reachedCapUsd));
      if (outcome === 'granted') return;
      if (outcome === 'revoke') await this.#revokeQueuedSlices();
      else if (outcome === 'wait') await delay(POLL_INTERVAL_MS);
      else await this.#raiseRunCap(outcome, signal);
    }
  }

  /** Ends the slice. If `mayBeSpent` is true, what remains of it counts against the run's cap for good. */
  release(attemptId: string, mayBeSpent: boolean): void {
    const slice = slices.get(attemptId);
    if (!slice) return;
    slices.delete(attemptId);
    this.#ledger.runInTransaction(() => {
      if (slice.reservationId !== undefined) this.#ledger.releaseReservation(slice.reservationId);
      if (mayBeSpent) this.#ledger.forfeitRunBudget(this.#runId, getUnspentUsd(slice.amounts));
    });
  }

  close(): void {
    for (const { remoteAttempt } of this.#run.task.subtasks) if (remoteAttempt) this.release(remoteAttempt.id, true);
    this.#ledger.close();
  }

  /** Returns the cap that prevents a larger slice, if waiting cannot help. */
  #tryEnlarge(slice: Slice, reachedCapUsd: number): 'granted' | 'revoke' | 'wait' | Cap {
    const cap = this.#findTightestCap();
    const runSlices = this.#listRunSlices();
    const availableUsd = Math.max(0, getAvailableUsd(cap));
    const maxCapUsd = roundDown(slice.amounts.capUsd + availableUsd);
    const shareUsd = availableUsd / (2 * runSlices.filter(({ state }) => state !== 'queued').length);
    const requestedCapUsd = Math.max(roundDown(reachedCapUsd + Math.max(reachedCapUsd, shareUsd)), MIN_AMOUNT_USD);
    if (requestedCapUsd > maxCapUsd) {
      if (this.#listRevocableSlices().length > 0) return 'revoke';
      const idleSlices = runSlices.filter(({ state }) => state !== 'running');
      const idleUsd = idleSlices.reduce((sum, { amounts }) => sum + getUnspentUsd(amounts), 0);
      if (this.#ledger.getRunCapUsage(this.#runId).reservedUsd - idleUsd > MIN_AMOUNT_USD) return 'wait';
      if (maxCapUsd <= reachedCapUsd) return cap;
    }
    slice.amounts.capUsd = Math.min(requestedCapUsd, maxCapUsd);
    slice.state = 'running';
    this.#reserve(slice);
    return 'granted';
  }

  async #revokeQueuedSlices(): Promise<void> {
    const candidates = this.#listRevocableSlices();
    const revokedIds = await this.#revokeQueuedCaps(candidates.map(({ amounts }) => amounts.id));
    for (const slice of candidates) slice.isRevocable = false;
    this.#ledger.runInTransaction(() => {
      for (const slice of candidates.filter(({ amounts }) => revokedIds.includes(amounts.id))) {
        // An attempt that a worker has claimed meanwhile requests its budget, which replaces the slice.
        if (slice.state !== 'queued' || !slices.has(slice.amounts.id)) continue;
        slice.amounts.capUsd = 0;
        this.#reserve(slice);
      }
    });
    // The others have just been claimed, which the lead learns of meanwhile.
    if (revokedIds.length < candidates.length) await delay(POLL_INTERVAL_MS);
  }

  async #raiseRunCap(cap: Cap, signal: AbortSignal): Promise<void> {
    const error = createRemoteCapError(cap);
    if (cap.kind !== 'run') throw error;
    const raisedCapUsd = await this.#run.budget.requestIncrease(cap.limitUsd, error.message, signal);
    if (raisedCapUsd <= cap.limitUsd) throw error;
    this.#runCapUsd = Math.max(this.#runCapUsd, raisedCapUsd);
  }

  #findTightestCap(): Cap {
    const scope = { origin: 'swarm', run: this.#runId, runCapUsd: this.#runCapUsd } as const;
    return getApplicableCaps(this.#ledger, scope, this.#run.host.getSettings()).reduce((tightest, cap) =>
      getAvailableUsd(cap) < getAvailableUsd(tightest) ? cap : tightest,
    );
  }

  #listRunSlices(): Slice[] {
    return [...slices.values()].filter(({ runId }) => runId === this.#runId);
  }

  #listRevocableSlices(): Slice[] {
    return this.#listRunSlices().filter(({ state, isRevocable }) => state === 'queued' && isRevocable);
  }

  #getSlice(attemptId: string): Slice {
    return slices.get(attemptId) as Slice;
  }

  #addSlice(amounts: SliceAmounts): Slice {
    const slice: Slice = { amounts, runId: this.#runId, reservationId: undefined, state: 'queued', isRevocable: true };
    slices.set(amounts.id, slice);
    return slice;
  }

  #reserve(slice: Slice): void {
    if (slice.reservationId !== undefined) this.#ledger.releaseReservation(slice.reservationId);
    slice.reservationId = this.#ledger.reserveRunBudget(this.#runId, slice.amounts.id, getUnspentUsd(slice.amounts));
  }
}
