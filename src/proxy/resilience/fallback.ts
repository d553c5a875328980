// Moves a request to the next model of a fallback chain when its model is down, rate-limited or out of credit.
import type { IncomingHttpHeaders } from 'node:http';
import querystring from 'node:querystring';
import { formatModelRef, type ModelRef } from '../../config/providers.ts';
import { PROXY_HEADERS } from '../../proxy-client/protocol.ts';
import { getErrorMessage } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';
import { ApiError } from '../core/api-error.ts';
import { isTransientError } from './retry.ts';

interface FallbackOptions<Target> {
  /** `PROVIDER:MODEL` names, in order of preference. */
  chain: string[];
  signal: AbortSignal;
  resolveTarget(name: string): Promise<Target>;
  sendToTarget(target: Target, hasFallback: () => Promise<boolean>): Promise<void>;
  onFallback(from: Target, to: Target): void;
}

/** Returns the chain in the request's `x-roundhouse-fallback` header, which overrides the `fallback` setting. */
export const parseFallbackHeader = (headers: IncomingHttpHeaders): string[] | undefined =>
  headers[PROXY_HEADERS.fallback]
    ?.toString()
    .match(/[^,\s]+/g)
    ?.map((name) => querystring.unescape(name));

/** Tries `initialTarget`, then each model of the chain once. If all are unavailable, rejects with the last such error. */
export async function sendWithFallback<Target extends { info: ModelRef }>(
  initialTarget: Target,
  { chain, signal, resolveTarget, sendToTarget, onFallback }: FallbackOptions<Target>,
): Promise<void> {
  const triedModels = new Set<string>();
  let chainIndex = 0;
  const findNextTarget = async (): Promise<Target | undefined> => {
    for (; chainIndex < chain.length; chainIndex++) {
      const name = chain[chainIndex] as string;
      const candidate = await resolveTarget(name).catch((error) => warnUnusableFallback(name, error));
      if (candidate && !triedModels.has(formatModelRef(candidate.info))) return candidate;
    }
    return undefined;
  };

  let unavailableError: ApiError | undefined;
  for (let target = initialTarget; ; ) {
    triedModels.add(formatModelRef(target.info));
    try {
      return await sendToTarget(target, async () => (await findNextTarget()) !== undefined);
    } catch (error) {
      if (isModelUnavailable(error)) unavailableError = error;
      else if (unavailableError && isConfigurationError(error))
        warnUnusableFallback(formatModelRef(target.info), error);
      else throw error;
      const nextTarget = !signal.aborted && (await findNextTarget());
      if (!nextTarget) throw unavailableError;
      onFallback(target, nextTarget);
      target = nextTarget;
    }
  }
}

/** A `BudgetError` is not an `ApiError` and never matches: the user's cost caps apply to every model. */
const isModelUnavailable = (error: unknown): error is ApiError =>
  error instanceof ApiError && (isOutOfCredit(error) || isTransientError(error));

/** Anthropic reports an empty balance, or a reached monthly limit, as HTTP 400. */
const isOutOfCredit = ({ status, message }: ApiError): boolean =>
  status === 402 || (status === 400 && /credit balance is too low|API usage limits/.test(message));

/** An invalid key or model name, which implies nothing about the request or the rest of the chain. */
const isConfigurationError = (error: unknown): boolean =>
  error instanceof ApiError && [401, 403, 404].includes(error.status);

const warnUnusableFallback = (name: string, error: unknown): void =>
  log.warn(`The fallback ${name} cannot be used: ${getErrorMessage(error)}`);
