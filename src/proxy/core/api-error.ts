import type { OutgoingHttpHeaders } from 'node:http';
import { BudgetError } from '../../usage/caps.ts';
import type { AttemptUsage } from '../../usage/cost-estimate.ts';
import { getErrorCode, getErrorMessage, getErrorStack } from '../../util/errors.ts';
import { log } from '../../util/logger.ts';

const ERROR_TYPE_BY_STATUS: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  504: 'timeout_error',
  529: 'overloaded_error',
};

export interface ApiErrorDetails {
  retryAfterSeconds?: number;
  /** `false` disables the proxy's retries and sends `x-should-retry: false`. */
  shouldRetry?: boolean;
  /** Sent to the client as `error.details.error_code`. */
  code?: string;
  /** The path of the request field that caused the error. Sent to OpenAI clients as `error.param`. */
  param?: string;
  /** Classifies the error for the proxy's own control flow. Never sent to the client. */
  kind?: 'context_overflow';
  /** Usage of the failed attempt, if the request reached the model. */
  attemptUsage?: AttemptUsage;
  /** Anthropic's error response, which a Messages client receives unmodified. */
  anthropicResponse?: { body: string; headers: OutgoingHttpHeaders };
  /** The provider's error text, from which a request correction may be derived. */
  providerMessage?: string;
  /** The request parameter that the provider's error names in its `param` field. */
  rejectedParameter?: string;
}

/** An error with an HTTP status. The client's `InboundProtocol` encodes it as a response. */
export class ApiError extends Error {
  readonly status: number;
  readonly details: ApiErrorDetails;

  constructor(status: number, message: string, details: ApiErrorDetails = {}) {
    super(message);
    this.status = status;
    this.details = details;
  }

  /** The error type that Anthropic's API reports for this status. */
  get type(): string {
    return ERROR_TYPE_BY_STATUS[this.status] ?? (this.status < 500 ? 'invalid_request_error' : 'api_error');
  }
}

export const getStatusForErrorType = (type: unknown): number | undefined =>
  Number(Object.entries(ERROR_TYPE_BY_STATUS).find(([, name]) => name === type)?.[0]) || undefined;

export const createBadRequestError = (message: string): ApiError => new ApiError(400, message);

/** The provider responded, but the response is malformed or incomplete. */
export const createInvalidResponseError = (cause: string, code?: string): ApiError =>
  new ApiError(502, `Invalid model response: ${cause}`, { code });

/** Maps any thrown value to an HTTP error. An unexpected error is logged and becomes HTTP 500. */
export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof BudgetError) return new ApiError(402, error.message, { code: error.code, shouldRetry: false });
  if (getErrorCode(error) === 'usage') return createBadRequestError(getErrorMessage(error));
  log.error('A request failed inside the proxy', { stack: getErrorStack(error) });
  return new ApiError(500, getErrorMessage(error), { shouldRetry: false });
}
