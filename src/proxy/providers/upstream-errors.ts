// Translates providers' error responses, timeouts and connection failures into `ApiError`s.

import type { IncomingHttpHeaders } from 'node:http';
import { CREDENTIAL_HEADER } from '../../config/providers.ts';
import { formatContextOverflow } from '../../proxy-client/protocol.ts';
import { selectAdvice } from '../../util/advice.ts';
import { getErrorCode } from '../../util/errors.ts';
import { isJsonObject, type JsonObject, tryParseJson } from '../../util/json.ts';
import { takeHead } from '../../util/text.ts';
import {
  ApiError,
  type ApiErrorDetails,
  createInvalidResponseError,
  getStatusForErrorType,
} from '../core/api-error.ts';
import type { ProviderConnection, ProviderRequest } from './adapter.ts';
import { isContextOverflowText, parseOverflowCounts } from './context-overflow.ts';

/** An error from a provider. `status` is absent if it arrived inside a successful response. */
export interface UpstreamError {
  text: string;
  status?: number;
  headers?: IncomingHttpHeaders;
}

const MAX_EXCERPT_LENGTH = 1500;
const WORKSPACE_HEADER = 'anthropic-workspace-id';
const STATUS_REPLACEMENTS: Record<number, number> = { 408: 504, 422: 400, 499: 502, 503: 529, 524: 504 };
/** Errors about account limits also mention tokens, but are not context overflows. */
const ACCOUNT_LIMIT_STATUSES = new Set([401, 402, 429]);
/** Errors whose HTTP status would cause the wrong reaction, by their text. The first match applies. */
const STATUS_BY_ERROR_TEXT: [RegExp, number][] = [
  // Gemini and xAI send 400 for an invalid key, and MiniMax sends 200.
  [/API_KEY_INVALID|Incorrect API key provided|\((1004|2049)\)"/, 401],
  // OpenRouter reserves credit for each request in flight, and sends 402 until they finish.
  [/in_flight_budget_exhausted|current in-flight requests/, 429],
  // An empty balance is 429 at OpenAI, Moonshot, Z.ai and xAI, and 500 at MiniMax.
  [/insufficient[ _](quota|balance)|exceeded_current_quota|"code":\s*"?1113\b|used all available credits/i, 402],
  // Groq sends 413 for a request that exceeds a rate limit, and MiniMax sends 200.
  [/tokens per (minute|hour|day) \([IO]?TP[MHD]\)|"code":\s*"rate_limit_exceeded"|\((1002|1039)\)"/, 429],
  [/\(2013\)"|"code":\s*"(invalid_(prompt|image\w*)|\w+_policy(_violation)?)"/, 400],
];
const DAILY_QUOTA = /"quotaId":\s*"[^"]*PerDay|free-models-per-day/;
/** Z.ai's limits that last for hours or days. */
const PLAN_LIMIT = /"code":\s*"?13(04|08|09|10)\b/;
/** OpenRouter asks for two minutes, but the credit is free again as soon as the other requests finish. */
const MAX_IN_FLIGHT_DELAY_SECONDS = 30;
const STATUS_BY_ERROR_NAME: [RegExp, number][] = [
  [/rate.?limit|RESOURCE_EXHAUSTED/i, 429],
  [/overloaded|UNAVAILABLE/i, 529],
  [/timeout|DEADLINE_EXCEEDED/i, 504],
];

/** `source` is a `ProviderRequest` where there is one, which supplies token counts that an overflow error omits. */
export function translateUpstreamError(
  source: ProviderConnection & Partial<ProviderRequest>,
  upstreamError: UpstreamError,
): ApiError {
  const { text, headers } = upstreamError;
  const { label } = source.provider;
  const errorObject = extractErrorObject(text);
  const providerMessage = formatExcerpt(source, getProviderMessage(errorObject));
  const status = inferStatus(errorObject, upstreamError);
  if (!ACCOUNT_LIMIT_STATUSES.has(status) && isContextOverflowText(text)) {
    const message = `${describeOverflow(source, text)} (${label}: ${providerMessage})`;
    return new ApiError(400, message, { providerMessage, kind: 'context_overflow' });
  }

  if (isMalformedCallReason(text)) {
    return createInvalidResponseError(`${label} reports: ${providerMessage}`, 'malformed_call');
  }

  const details: ApiErrorDetails = { providerMessage };
  if (typeof errorObject.param === 'string') details.rejectedParameter = errorObject.param;
  const isDailyQuota = status === 429 && DAILY_QUOTA.test(text);
  const retryDelay = /"retryDelay":\s*"([\d.]+)s"/.exec(text)?.[1];
  details.retryAfterSeconds = parseRetryAfterSeconds(headers) ?? (retryDelay ? Number(retryDelay) : undefined);
  if (details.retryAfterSeconds && status === 429 && (upstreamError.status ?? errorObject.code) === 402) {
    details.retryAfterSeconds = Math.min(details.retryAfterSeconds, MAX_IN_FLIGHT_DELAY_SECONDS);
  }
  const isLongLimit = isDailyQuota || status === 402 || PLAN_LIMIT.test(text);
  const redirect = headers?.location && `it redirects to ${headers.location}. Use that URL instead.`;
  if (isLongLimit || redirect || text.includes('--jinja') || headers?.['x-should-retry'] === 'false') {
    details.shouldRetry = false;
  }

  const cause = redirect || providerMessage || `status ${upstreamError.status ?? status}`;
  const remediation = getRemediation(source, status, cause);
  const explanation = remediation ? `${cause.replace(/\.$/, '')}. ${remediation}` : cause;
  return new ApiError(status, `${label}${isDailyQuota ? ' has no quota left today' : ''}: ${explanation}`, details);
}

/** Whether a finish reason or an error from Gemini or Groq says that the model wrote an invalid tool call. */
export const isMalformedCallReason = (text: string | null | undefined): boolean =>
  /MALFORMED_FUNCTION_CALL|UNEXPECTED_TOOL_CALL|"tool_use_failed"/i.test(text ?? '');

/** Whether the error needs another status or a remediation, so that it must not be passed through unmodified. */
export const needsTranslation = ({ text }: UpstreamError): boolean =>
  text.includes(WORKSPACE_HEADER) || findStatusByText(text) !== undefined;

export const createMalformedResponseError = (connection: ProviderConnection, text: string): ApiError =>
  createInvalidResponseError(`${connection.provider.label} sent malformed data: ${formatExcerpt(connection, text)}`);

export const createIncompleteResponseError = ({ provider }: ProviderConnection): ApiError =>
  createInvalidResponseError(`${provider.label} closed the stream before the response was complete.`);

/** For a finish reason that reports a failure. `message` is the provider's explanation. */
export const createFinishReasonError = (connection: ProviderConnection, reason: string, message = ''): ApiError =>
  createInvalidResponseError(
    `${connection.provider.label} reported the finish reason "${reason}". ${formatExcerpt(connection, message)}`.trim(),
    isMalformedCallReason(reason) ? 'malformed_call' : undefined,
  );

export const createTimeoutError = ({ provider, timeoutSeconds }: ProviderConnection): ApiError =>
  new ApiError(
    504,
    `${provider.label} sent no data for ${timeoutSeconds} seconds. Raise requestTimeoutSeconds to wait longer.`,
  );

export function createConnectionError(connection: ProviderConnection, error: Error, hasHeaders: boolean): ApiError {
  const { label, baseUrl, isLocal } = connection.provider;
  const code = String(getErrorCode(error) ?? '');
  const cause = formatExcerpt(connection, error.message || code);
  if (hasHeaders)
    return new ApiError(502, `The connection to ${label} was lost before the response was complete: ${cause}`);
  const message = `Cannot reach ${label} at ${URL.parse(baseUrl)?.origin ?? baseUrl}: ${cause}.`;
  if (/CERT|SIGNATURE/.test(code)) {
    const remediation =
      "Add your network's certificate authority to the system's store, or name its file in NODE_EXTRA_CA_CERTS.";
    return new ApiError(502, `${message} ${remediation}`, { shouldRetry: false });
  }
  if (/INVALID_(URL|ARG|CHAR|PROTOCOL)/.test(code)) {
    return new ApiError(400, `${message} Check its base URL and key, and HTTPS_PROXY.`);
  }
  return new ApiError(502, isLocal ? `${message} Is its server running?` : message);
}

/** Providers echo an invalid API key, or the value of a credential header, in their error messages. */
export function redactKey({ key = '', provider }: ProviderConnection, text: string): string {
  const headerSecrets = Object.entries(provider.headers ?? {}).flatMap(([name, value]) =>
    CREDENTIAL_HEADER.test(name) ? value.replace(/^(Bearer|Basic) /i, '') : [],
  );
  const secrets = [key, ...headerSecrets].filter((secret) => secret.length > 7);
  return secrets.reduce((redacted, secret) => redacted.replaceAll(secret, '[key]'), text);
}

/** Redacts and truncates upstream text for use in an error message. */
export const formatExcerpt = (connection: ProviderConnection, text: string): string =>
  takeHead(redactKey(connection, text).trim(), MAX_EXCERPT_LENGTH);

export function parseRetryAfterSeconds(headers: IncomingHttpHeaders = {}): number | undefined {
  const value = String(headers['retry-after']);
  const candidates = [Number(headers['retry-after-ms']) / 1000, Number(value), (Date.parse(value) - Date.now()) / 1000];
  const seconds = candidates.find(Number.isFinite);
  return seconds === undefined ? undefined : Math.max(0, seconds);
}

/** Returns the error object from any of the envelopes that servers use. */
function extractErrorObject(text: string): JsonObject {
  const [body] = [tryParseJson(text)].flat();
  if (!isJsonObject(body)) return { message: text };
  const error = isJsonObject(body.error) ? body.error : body;
  return { ...error, message: error.message ?? error.error ?? error.detail ?? text };
}

function getProviderMessage({ message, metadata }: JsonObject): string {
  // OpenRouter's own message may be only "Provider returned error".
  const parts = [message, isJsonObject(metadata) ? metadata.raw : undefined].filter(Boolean);
  return parts.map((part) => (typeof part === 'string' ? part : JSON.stringify(part))).join(': ');
}

const findStatusByText = (text: string): number | undefined =>
  STATUS_BY_ERROR_TEXT.find(([pattern]) => pattern.test(text))?.[1];

function inferStatus(errorObject: JsonObject, { status, text }: UpstreamError): number {
  const statusByText = findStatusByText(text);
  if (statusByText) return statusByText;
  const reportedStatus = status ?? Number(errorObject.code);
  if (reportedStatus >= 400 && reportedStatus < 600) return STATUS_REPLACEMENTS[reportedStatus] ?? reportedStatus;
  const names = JSON.stringify([errorObject.code, errorObject.type, errorObject.status, errorObject.metadata]);
  return (
    getStatusForErrorType(errorObject.type) ?? STATUS_BY_ERROR_NAME.find(([pattern]) => pattern.test(names))?.[1] ?? 502
  );
}

/** Token counts that `text` omits are estimated. */
function describeOverflow({ info, meter }: Partial<ProviderRequest>, text: string): string {
  const { usedTokens, maxTokens } = parseOverflowCounts(text);
  const estimatedTokens = meter?.estimatedInputTokens ?? 1;
  const limit = maxTokens ?? info?.contextWindow ?? Math.floor((usedTokens ?? estimatedTokens) * 0.8);
  return formatContextOverflow(usedTokens ?? Math.max(estimatedTokens, limit + 1), limit);
}

function getRemediation({ provider }: ProviderConnection, status: number, cause: string): string {
  if (cause.includes(WORKSPACE_HEADER)) {
    return `Set providers.${provider.id}.headers to {"${WORKSPACE_HEADER}": "wrkspc_…"} in the settings, with the id from the Anthropic Console.`;
  }
  if (status === 404) {
    return /model|endpoints|deployment/i.test(cause)
      ? "Check the model's name, and that it is this provider's."
      : "Check the provider's base URL.";
  }
  if (status !== 401) return '';
  const [keyVariable] = provider.keyVariables;
  return keyVariable
    ? selectAdvice(`Check ${keyVariable}, or run "Roundhouse: Set API Key" in the editor.`, 'Check the API key.')
    : `Set keyVariable for "${provider.id}" in the providers setting.`;
}
