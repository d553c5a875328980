// The ledger's record of one request, and its stored JSON form.

import type { ModelRef } from '../config/providers.ts';
import type { RequestOrigin, TokenUsage } from '../proxy-client/protocol.ts';

/** The usage and cost of one request. It never contains request content. */
export interface Charge extends ModelRef {
  /** Milliseconds since the epoch. */
  timestamp: number;
  origin: RequestOrigin;
  run?: string;
  part?: string;
  /** A second run that the request counts towards: the one shared by all requests through its proxy. */
  proxyRun?: string;
  usage: TokenUsage;
  /** Null if the model has no known price. */
  costUsd: number | null;
  /** The amount counted towards caps: `costUsd` or, if that is null, the USD equivalent of the tokens. */
  capUsd: number;
  /** True if the response was interrupted, so `usage` is an estimate. */
  estimated: boolean;
}

/** The stored format of `holds.charge_if_lost`. Other installed versions read it. */
interface ChargeJson {
  at: number;
  origin: 'conversation' | 'swarm' | 'client';
  run?: string;
  part?: string;
  proxyRun?: string;
  provider: string;
  model: string;
  usage: TokenUsage;
  costUsd: number | null;
  capUsd: number;
  estimated: boolean;
  /** The id of the reserving process's lock. 0.1.0 does not write it. */
  owner?: string;
}

export function serializeCharge(charge: Charge, owner: string): string {
  const { timestamp, origin, run, part, proxyRun, provider, model, usage, costUsd, capUsd, estimated } = charge;
  const json: ChargeJson = {
    at: timestamp,
    origin,
    run,
    part,
    proxyRun,
    provider,
    model,
    usage,
    costUsd,
    capUsd,
    estimated,
    owner,
  };
  return JSON.stringify(json);
}

export function deserializeCharge(text: string): Charge {
  const { at, origin, run, part, proxyRun, provider, model, usage, costUsd, capUsd, estimated }: ChargeJson =
    JSON.parse(text);
  return { timestamp: at, origin, run, part, proxyRun, provider, model, usage, costUsd, capUsd, estimated };
}
