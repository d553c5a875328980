// Records each model's attempts at tasks in the ledger, and totals them into the cost per verified task.

import type { TokenUsage } from '../proxy-client/protocol.ts';
import { createEmptyUsage } from '../proxy-client/tokens.ts';
import { roundUsd, sumCosts } from './format.ts';
import { type AttemptRow, withLedger } from './ledger.ts';

export interface AttemptCharge {
  /** `PROVIDER:MODEL`. */
  model: string;
  outcome: AttemptRow['outcome'] | 'planned';
  costUsd: number | null;
  /** The tokens of an escalated attempt are excluded from the estimated saving. */
  usage?: TokenUsage;
}

export interface AttemptTotals {
  attempts: number;
  verified: number;
  escalated: number;
  /** Null if the cost of any attempt is unknown. */
  costUsd: number | null;
  /** The cost of all attempts, failed ones included, divided by `verified`. Null if it is unknown or `verified` is 0. */
  costPerVerifiedUsd: number | null;
}

export interface VerifiedTaskReport {
  total: AttemptTotals;
  /** In descending order of attempts. */
  models: (AttemptTotals & { model: string })[];
}

/** A plan is charged to the attempt that follows it, so that a cheap model's figure includes the help that it had. */
export function recordAttempts(runId: string, attempts: AttemptCharge[]): void {
  const rows = attempts.flatMap(({ model, outcome, costUsd, usage = createEmptyUsage() }, index) => {
    const previous = attempts[index - 1];
    const planCostUsd = previous?.outcome === 'planned' ? previous.costUsd : 0;
    return outcome === 'planned' ? [] : [{ model, outcome, usage, costUsd: sumCosts([planCostUsd, costUsd]) }];
  });
  withLedger((ledger) => ledger.recordAttempts(runId, rows));
}

export function summarizeAttempts(rows: AttemptRow[]): VerifiedTaskReport {
  const models = [...Map.groupBy(rows, ({ model }) => model)]
    .map(([model, modelRows]) => ({ model, ...sumAttempts(modelRows) }))
    .sort((a, b) => b.attempts - a.attempts);
  return { total: sumAttempts(rows), models };
}

function sumAttempts(rows: AttemptRow[]): AttemptTotals {
  const countOutcome = (outcome: AttemptRow['outcome']): number => rows.filter((row) => row.outcome === outcome).length;
  const verified = countOutcome('passed');
  const costUsd = sumCosts(rows.map((row) => row.costUsd));
  const costPerVerifiedUsd = costUsd === null || verified === 0 ? null : roundUsd(costUsd / verified);
  return { attempts: rows.length, verified, escalated: countOutcome('escalated'), costUsd, costPerVerifiedUsd };
}
