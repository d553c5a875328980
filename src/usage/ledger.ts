// The usage ledger: one SQLite database, shared by all of the user's processes, of charges, budget reservations, the
// daily cap and rate-limit slots.

import { existsSync } from 'node:fs';
import type { DatabaseSync, StatementSync } from 'node:sqlite';
import type { ModelRef } from '../config/providers.ts';
import type { Settings } from '../config/settings.ts';
import { createStatementCache, openDatabase, runInTransaction } from '../db/sqlite.ts';
import type { RequestOrigin, RunSpend, TokenUsage } from '../proxy-client/protocol.ts';
import { createEmptyUsage } from '../proxy-client/tokens.ts';
import { RoundhouseError } from '../util/errors.ts';
import { getDataPath } from '../util/paths.ts';
import { isProcessAlive } from '../util/process.ts';
import { toStorageError } from '../util/storage-errors.ts';
import { type Charge, deserializeCharge, serializeCharge } from './charge.ts';
import { formatLocalDate, roundUsd } from './format.ts';
import { LEDGER_MIGRATIONS } from './ledger-schema.ts';
import { acquireOwnerLock, isOwnerAlive, OWNER_ID } from './reservation-owner.ts';

const MAX_OVERESTIMATE_ROWS = 10_000;

/** How much of its cap a run or a day has used. */
export interface CapUsage {
  spentUsd: number;
  /** Reserved for in-flight requests. */
  reservedUsd: number;
  /** Requests with no known price, which are counted by their tokens. */
  unpricedRequests: number;
}

/** The totals of one day, model and origin. Priced and unpriced requests are separate rows. */
export interface DayTotal extends ModelRef, TokenUsage {
  day: string;
  origin: RequestOrigin;
  requests: number;
  estimatedRequests: number;
  costUsd: number | null;
}

export interface RecordedRequest extends ModelRef {
  /** ISO 8601, in UTC. */
  time: string;
  origin: RequestOrigin;
  promptTokens: number;
  outputTokens: number;
  costUsd: number | null;
  estimated: 0 | 1;
}

/** One model's attempt at a task. */
export interface AttemptRow {
  /** `PROVIDER:MODEL`. */
  model: string;
  outcome: 'passed' | 'failed' | 'escalated' | 'unverified';
  costUsd: number | null;
}

/** A charge without its time and its run. */
export type RunCharge = Pick<Charge, 'provider' | 'model' | 'usage' | 'costUsd' | 'capUsd' | 'estimated'>;

interface ReservationRow {
  id: number;
  owner: string | null;
  pid: number;
  createdAt: number;
  chargeJson: string;
}

type SqlValue = string | number | null;

/** No response takes this long, so an older reservation of 0.1.0 belongs to a dead process whose PID was reused. */
const RESERVATION_TTL_MS = 2 * 60 * 60_000;
/** The `limits` row of the editor's daily cap. The other rows are cap increases, named by date and base cap. */
const EDITOR_CAP_NAME = 'editor';
/** The `part` of a run's budget that a lost remote worker may have spent. It counts towards the cap, but is no known cost. */
const FORFEITED_PART = ':forfeited';
const OWNER_COLUMN = "charge_if_lost ->> 'owner'";
/** The attempt that a reservation of `reserveRunBudget` is for, or NULL for that of a request. */
const SLICE_COLUMN = "iif(charge_if_lost ->> 'model' = '', charge_if_lost ->> 'part', NULL)";
const USAGE_COLUMNS = `total(input) AS input_tokens, total(output) AS output_tokens,
  total(cache_read) AS cache_read_input_tokens, total(cache_write) AS cache_creation_input_tokens`;

/** Returns the values of the columns `input`, `output`, `cache_read` and `cache_write`. */
const listTokenCounts = (usage: TokenUsage): number[] => [
  usage.input_tokens,
  usage.output_tokens,
  usage.cache_read_input_tokens,
  usage.cache_creation_input_tokens,
];

const createEmptyCharge = (run: string): Charge => ({
  timestamp: Date.now(),
  origin: 'swarm',
  run,
  provider: '',
  model: '',
  usage: createEmptyUsage(),
  costUsd: 0,
  capUsd: 0,
  estimated: true,
});

export const getLedgerPath = (): string => getDataPath('ledger.db');

const getIncreaseName = (baseCapUsd: number): string => `${formatLocalDate()} ${baseCapUsd}`;

export class Ledger {
  readonly #database: DatabaseSync;
  readonly #prepare: (sql: string) => StatementSync;

  constructor({ busyTimeoutMs }: { busyTimeoutMs?: number } = {}) {
    this.#database = openDatabase(getLedgerPath(), LEDGER_MIGRATIONS, busyTimeoutMs);
    this.#prepare = createStatementCache(this.#database);
  }

  runInTransaction<Result>(callback: () => Result): Result {
    return runInTransaction(this.#database, callback);
  }

  recordCharge(charge: Charge): void {
    const { timestamp, usage } = charge;
    this.#prepare('INSERT INTO charges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)').run(
      timestamp,
      formatLocalDate(new Date(timestamp)),
      charge.run ?? null,
      charge.part ?? '',
      charge.proxyRun ?? null,
      charge.origin,
      charge.provider,
      charge.model,
      ...listTokenCounts(usage),
      charge.costUsd,
      charge.capUsd,
      Number(charge.estimated),
    );
  }

  /** Reserves `usd` and returns the reservation id. If this process dies first, `chargeIfOrphaned` is recorded. */
  createReservation(usd: number, chargeIfOrphaned: Charge): number {
    const { timestamp, run = null, proxyRun = null } = chargeIfOrphaned;
    acquireOwnerLock();
    const insert = this.#prepare('INSERT INTO holds VALUES (NULL, ?, ?, ?, ?, ?, ?)');
    const { lastInsertRowid } = insert.run(
      process.pid,
      timestamp,
      run,
      proxyRun,
      usd,
      serializeCharge(chargeIfOrphaned, OWNER_ID),
    );
    return Number(lastInsertRowid);
  }

  /** Reserves `usd` of `run` for a remote attempt, instead of a request. Nothing is charged if this process dies. */
  reserveRunBudget(run: string, attemptId: string, usd: number): number {
    return this.createReservation(usd, { ...createEmptyCharge(run), part: attemptId });
  }

  /** Counts `usd` towards the cap of `run`, without recording a cost. */
  forfeitRunBudget(run: string, usd: number): void {
    this.addChargeToRun({ ...createEmptyCharge(run), part: FORFEITED_PART, capUsd: usd });
  }

  /** Adds `charge` to the totals of its run alone, and not to those of the day. */
  addChargeToRun({ run = '', part = '', costUsd, usage, capUsd }: Charge): void {
    this.#prepare(
      `INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        unpriced = unpriced + excluded.unpriced, cap_usd = cap_usd + excluded.cap_usd,
        input = input + excluded.input, output = output + excluded.output,
        cache_read = cache_read + excluded.cache_read, cache_write = cache_write + excluded.cache_write`,
    ).run(run, part, Number(costUsd === null), ...listTokenCounts(usage), capUsd);
  }

  hasRun(run: string): boolean {
    return this.#queryRows('SELECT 1 FROM runs WHERE run = ? LIMIT 1', run).length > 0;
  }

  getLastChargeId(): number {
    return this.#queryRow<{ id: number }>('SELECT coalesce(max(id), 0) AS id FROM charges').id;
  }

  /** Lists the charges of `run` whose id is above `afterId`, oldest first. */
  listRunCharges(run: string, afterId: number): (RunCharge & { id: number })[] {
    const rows = this.#queryRows<
      Omit<RunCharge, 'usage' | 'estimated'> & TokenUsage & { id: number; estimated: 0 | 1 }
    >(
      `SELECT id, provider, model, cost_usd AS costUsd, cap_usd AS capUsd, estimated, ${USAGE_COLUMNS}
        FROM charges WHERE id > ? AND run = ? GROUP BY id ORDER BY id`,
      afterId,
      run,
    );
    return rows.map(({ id, provider, model, costUsd, capUsd, estimated, ...usage }) => ({
      id,
      provider,
      model,
      costUsd,
      capUsd,
      usage,
      estimated: estimated === 1,
    }));
  }

  releaseReservation(id: number): void {
    this.#prepare(`DELETE FROM holds WHERE id = ? AND ${OWNER_COLUMN} = ?`).run(id, OWNER_ID);
  }

  /** Replaces each reservation of a dead process with its estimated charge. */
  commitOrphanedReservations(): void {
    if (this.#findOrphanedReservations().length === 0) return;
    this.runInTransaction(() => {
      for (const { id, chargeJson } of this.#findOrphanedReservations()) {
        const charge = deserializeCharge(chargeJson);
        if (charge.model) this.recordCharge(charge);
        this.#prepare('DELETE FROM holds WHERE id = ?').run(id);
      }
    });
  }

  getRunCapUsage(run: string): CapUsage {
    return this.#queryRow(
      `SELECT total(cap_usd) AS spentUsd, total(unpriced) AS unpricedRequests,
        (SELECT total(usd) FROM holds WHERE ? IN (run, proxy_run)) AS reservedUsd FROM runs WHERE run = ?`,
      run,
      run,
    );
  }

  /** A remote worker that shares this ledger with its lead has `run` as its attempt, and must not wait for the slices. */
  getDailyCapUsage(run = ''): CapUsage {
    return this.#queryRow(
      `SELECT total(cap_usd) AS spentUsd, total(requests * (NOT priced)) AS unpricedRequests,
        (SELECT total(usd) FROM holds WHERE ${SLICE_COLUMN} IS NULL OR NOT EXISTS (SELECT 1 FROM holds WHERE ${SLICE_COLUMN} = ?))
        AS reservedUsd FROM days WHERE day = ?`,
      run,
      formatLocalDate(),
    );
  }

  /** With `part`, counts only that part and its descendants, such as `TASK` and `TASK/SUBTASK`. */
  getRunSpend(run: string, part = ''): RunSpend {
    const { unpricedRequests, usd, ...usage } = this.#queryRow<TokenUsage & { unpricedRequests: number; usd: number }>(
      `SELECT total(unpriced) AS unpricedRequests, total(cap_usd) AS usd, ${USAGE_COLUMNS}
        FROM runs WHERE run = ? AND part != '${FORFEITED_PART}' AND instr('/' || part || '/', ?) = 1`,
      run,
      `/${part}`.replace(/\/?$/, '/'),
    );
    return { costUsd: unpricedRequests > 0 ? null : roundUsd(usd), usage };
  }

  getDayTotals(firstDay: string): DayTotal[] {
    return this.#queryRows(
      `SELECT day, provider, model, origin, requests, estimated AS estimatedRequests,
        iif(priced, cap_usd, NULL) AS costUsd, ${USAGE_COLUMNS}
        FROM days WHERE day >= ? GROUP BY day, provider, model, origin, priced`,
      firstDay,
    );
  }

  recordAttempts(run: string, attempts: (AttemptRow & { usage: TokenUsage })[]): void {
    const insert = this.#prepare('INSERT INTO attempts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)');
    this.runInTransaction(() => {
      for (const { model, outcome, costUsd, usage } of attempts) {
        insert.run(formatLocalDate(), run, model, outcome, costUsd, ...listTokenCounts(usage));
      }
    });
  }

  recordOverestimate(promptKey: string, tokenCount: number): void {
    this.runInTransaction(() => {
      const insert = this.#prepare('INSERT OR REPLACE INTO overestimates VALUES (NULL, ?, ?)');
      const { lastInsertRowid } = insert.run(promptKey, tokenCount);
      this.#prepare('DELETE FROM overestimates WHERE id <= ?').run(Number(lastInsertRowid) - MAX_OVERESTIMATE_ROWS);
    });
  }

  /** Returns the overestimate, in tokens, of the last of `promptKeys` that has one. */
  findOverestimate(promptKeys: string[]): number | undefined {
    const [row] = this.#queryRows<{ tokens: number }>(
      'SELECT tokens FROM json_each(?) AS keys JOIN overestimates ON prompt_key = keys.value ORDER BY keys.key DESC LIMIT 1',
      JSON.stringify(promptKeys),
    );
    return row?.tokens;
  }

  /** Returns the tokens of the priced attempts that were undone for another model. */
  getEscalatedUsage(firstDay: string): TokenUsage {
    return this.#queryRow(
      `SELECT ${USAGE_COLUMNS} FROM attempts WHERE day >= ? AND outcome = 'escalated' AND cost_usd IS NOT NULL`,
      firstDay,
    );
  }

  getAttempts(firstDay: string): AttemptRow[] {
    return this.#queryRows('SELECT model, outcome, cost_usd AS costUsd FROM attempts WHERE day >= ?', firstDay);
  }

  getLatestRequests(count: number): RecordedRequest[] {
    return this.#queryRows(
      `SELECT strftime('%FT%TZ', at / 1000, 'unixepoch') AS time, provider, model, origin, cost_usd AS costUsd, estimated,
        input + cache_read + cache_write AS promptTokens, output AS outputTokens FROM charges ORDER BY id DESC LIMIT ?`,
      count,
    );
  }

  /**
   * Returns the lower of `configuredCapUsd` and the editor's cap (0 means none), plus today's increases of that cap.
   * An increase that was granted for another cap does not apply.
   */
  getDailyCap(configuredCapUsd: number): number | undefined {
    const baseUsd = this.#getBaseCap(configuredCapUsd);
    if (baseUsd === Infinity) return undefined;
    const increaseName = getIncreaseName(baseUsd);
    // 0.1.0 names an increase by its date alone, so it is attributed to the first cap that it is read with.
    if (this.#getLimit(formatLocalDate()) > 0) {
      this.#prepare('UPDATE OR REPLACE limits SET name = ?, usd = usd + ? WHERE name = ?').run(
        increaseName,
        this.#getLimit(increaseName),
        formatLocalDate(),
      );
    }
    return baseUsd + this.#getLimit(increaseName);
  }

  /** 0 means none. */
  getEditorCap(): number {
    return this.#getLimit(EDITOR_CAP_NAME);
  }

  setEditorCap(usd: number): void {
    if (this.getEditorCap() === usd) return;
    this.#prepare('REPLACE INTO limits VALUES (?, ?)').run(EDITOR_CAP_NAME, usd);
  }

  raiseCapForToday(increaseUsd: number, configuredCapUsd: number): void {
    const upsert = this.#prepare('INSERT INTO limits VALUES (?, ?) ON CONFLICT DO UPDATE SET usd = usd + excluded.usd');
    upsert.run(getIncreaseName(this.#getBaseCap(configuredCapUsd)), increaseUsd);
  }

  /** Reserves the earliest slot after all existing ones that keeps `provider` at `limit` requests in any `windowMs`. */
  reserveRateLimitSlot(provider: string, limit: number, windowMs: number): { id: number; waitMs: number } {
    return this.runInTransaction(() => {
      const now = Date.now();
      // A `booked_at` in the future means that the system clock has been set back since.
      this.#prepare('DELETE FROM turns WHERE at <= ? OR booked_at > ?').run(now - windowMs, now);
      const getRecentSlotTime = (offset: number): number =>
        this.#queryRow<{ at: number } | undefined>(
          'SELECT at FROM turns WHERE provider = ? ORDER BY at DESC LIMIT 1 OFFSET ?',
          provider,
          offset,
        )?.at ?? -Infinity;
      const slotTime = Math.max(now, getRecentSlotTime(0), getRecentSlotTime(limit - 1) + windowMs);
      const { lastInsertRowid } = this.#prepare('INSERT INTO turns VALUES (NULL, ?, ?, ?)').run(
        provider,
        now,
        slotTime,
      );
      return { id: Number(lastInsertRowid), waitMs: slotTime - now };
    });
  }

  releaseRateLimitSlot(id: number): void {
    this.#prepare('DELETE FROM turns WHERE id = ?').run(id);
  }

  close(): void {
    this.#database.close();
  }

  #findOrphanedReservations(): ReservationRow[] {
    const rows = this.#queryRows<ReservationRow>(
      `SELECT id, ${OWNER_COLUMN} AS owner, pid, at AS createdAt, charge_if_lost AS chargeJson FROM holds`,
    );
    const deadOwners = new Set(
      [...new Set(rows.flatMap(({ owner }) => owner ?? []))].filter((id) => !isOwnerAlive(id)),
    );
    // 0.1.0 holds no lock, so its reservations have only a PID.
    return rows.filter(({ owner, pid, createdAt }) =>
      owner
        ? deadOwners.has(owner)
        : pid === process.pid || createdAt < Date.now() - RESERVATION_TTL_MS || !isProcessAlive(pid),
    );
  }

  #getBaseCap(configuredCapUsd: number): number {
    return Math.min(configuredCapUsd || Infinity, this.getEditorCap() || Infinity);
  }

  #getLimit(name: string): number {
    return this.#queryRow<{ usd: number }>('SELECT total(usd) AS usd FROM limits WHERE name = ?', name).usd;
  }

  #queryRows<Row>(sql: string, ...values: SqlValue[]): Row[] {
    return this.#prepare(sql).all(...values) as Row[];
  }

  #queryRow<Row>(sql: string, ...values: SqlValue[]): Row {
    return this.#prepare(sql).get(...values) as Row;
  }
}

/** Opens the ledger, calls `callback` and closes it. */
export function withLedger<Result>(callback: (ledger: Ledger) => Result): Result {
  const ledger = new Ledger();
  try {
    return callback(ledger);
  } catch (error) {
    throw toStorageError(error, getLedgerPath());
  } finally {
    ledger.close();
  }
}

/** Raises today's cap by `increaseUsd` for all processes, and returns the new cap. */
export function raiseDailyCap(increaseUsd: number, settings: Settings): number {
  return withLedger((ledger) => {
    const capUsd = ledger.getDailyCap(settings.maxCostPerDay);
    if (capUsd === undefined) {
      throw new RoundhouseError('no_daily_cap', 'There is no daily cap to raise. Set one with maxCostPerDay.');
    }
    ledger.raiseCapForToday(increaseUsd, settings.maxCostPerDay);
    return capUsd + increaseUsd;
  });
}

/**
 * Stores the editor's daily cap for other processes, which cannot read the editor's settings. 0 means none. Each editor
 * profile has its own setting, so only a value that the user has just changed can raise or remove the stored cap.
 */
export function publishEditorDailyCap(usd: number, isChanged: boolean): void {
  if (usd === 0 && !(isChanged && existsSync(getLedgerPath()))) return;
  withLedger((ledger) => ledger.setEditorCap(isChanged ? usd : Math.min(usd, ledger.getEditorCap() || Infinity)));
}
