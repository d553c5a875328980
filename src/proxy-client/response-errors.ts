// Converts the proxy's error responses, which are in the Anthropic Messages format, to errors with typed codes.

import { getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { tryParseJson } from '../util/json.ts';
import { truncateLine } from '../util/text.ts';
import { CONTEXT_OVERFLOW_PREFIX } from './protocol.ts';

const TRANSIENT_ERROR_TYPES = ['api_error', 'overloaded_error', 'rate_limit_error'];
const CONTEXT_OVERFLOW_LIMIT = /> (\d+) maximum/;

interface ErrorResponseBody {
  error?: { type?: string; message?: string; details?: { error_code?: string } };
}

/** The request does not fit the model's context window. */
export class ContextOverflowError extends RoundhouseError {
  /** The context window in tokens, if the provider reported it. */
  readonly contextWindow: number | undefined;

  constructor(message: string, contextWindow: number | undefined) {
    super('context_overflow', message);
    this.contextWindow = contextWindow;
  }
}

/** `connection_lost` is the only code that a client of the proxy retries. */
export const createConnectionLostError = (cause: unknown): RoundhouseError =>
  new RoundhouseError('connection_lost', `The connection to the proxy was lost (${getErrorMessage(cause)}).`);

/** Keeps the proxy's message and error code. `status` is undefined for an `error` event within a stream. */
export function parseProxyError(body: string, status?: number): RoundhouseError {
  const error = (tryParseJson(body) as ErrorResponseBody | undefined)?.error ?? {};
  const { type = 'api_error', message = truncateLine(body, 300), details } = error;
  if (message.includes(CONTEXT_OVERFLOW_PREFIX) || status === 413) {
    return new ContextOverflowError(message, Number(CONTEXT_OVERFLOW_LIMIT.exec(message)?.[1]) || undefined);
  }
  // The proxy has already retried any error that occurred before the first byte of the response.
  const isInterruptedStream = status === undefined && TRANSIENT_ERROR_TYPES.includes(type);
  return new RoundhouseError(details?.error_code ?? (isInterruptedStream ? 'connection_lost' : type), message);
}
