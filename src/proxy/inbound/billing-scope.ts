import type { IncomingHttpHeaders } from 'node:http';
import { PROXY_HEADERS, type ProxyConfig, type RequestOrigin } from '../../proxy-client/protocol.ts';
import type { BillingScope } from '../../usage/cost-estimate.ts';
import { parseUsd } from '../../usage/format.ts';
import { createBadRequestError } from '../core/api-error.ts';

const REQUEST_ORIGINS: RequestOrigin[] = ['conversation', 'swarm', 'client'];

/** Reads from the `x-roundhouse-*` headers which run a request is charged to, and that run's cost cap. */
export function parseBillingScope(headers: IncomingHttpHeaders, { settings, proxyRunId }: ProxyConfig): BillingScope {
  const run = getHeader(headers, PROXY_HEADERS.run);
  const runCapUsd = parseUsdHeader(headers, PROXY_HEADERS.runCap);
  if (runCapUsd && !run) {
    throw createBadRequestError(`${PROXY_HEADERS.runCap} needs ${PROXY_HEADERS.run}, the name of the run to cap.`);
  }
  return {
    origin: REQUEST_ORIGINS.find((origin) => origin === getHeader(headers, PROXY_HEADERS.origin)) ?? 'client',
    run,
    part: getHeader(headers, PROXY_HEADERS.part),
    proxyRun: proxyRunId,
    runCapUsd: runCapUsd ?? settings.maxCostPerRun,
    dailyRaiseUsd: parseUsdHeader(headers, PROXY_HEADERS.pastDailyCap),
  };
}

const getHeader = (headers: IncomingHttpHeaders, name: string): string | undefined =>
  headers[name]?.toString() || undefined;

function parseUsdHeader(headers: IncomingHttpHeaders, name: string): number | undefined {
  const text = getHeader(headers, name);
  if (!text) return undefined;
  const usd = parseUsd(text);
  if (usd) return usd;
  throw createBadRequestError(`${name}: expected an amount in USD above zero, not "${text}".`);
}
