// How OpenAI's chat completions and Responses APIs both report errors and incomplete responses.
import { isJsonObject } from '../../../util/json.ts';
import { ApiError, createBadRequestError } from '../../core/api-error.ts';
import type { FinishEvent } from '../../core/stream-events.ts';
import { type EncodedError, getRetryHeaders } from '../response-writer.ts';
import type { Validator } from '../validators.ts';

export interface OpenAiError {
  message: string;
  type: string;
  param: string | null;
  code: string | null;
}

/** Anthropic's status for an overloaded service, which OpenAI reports as 503. */
const OVERLOADED_STATUS = 529;
const TYPE_AND_CODE_BY_STATUS: Record<number, [type: string, code: string]> = {
  401: ['authentication_error', 'invalid_api_key'],
  402: ['insufficient_quota', 'insufficient_quota'],
  429: ['rate_limit_error', 'rate_limit_exceeded'],
  [OVERLOADED_STATUS]: ['server_error', 'server_is_overloaded'],
};

export function toOpenAiError({ status, message, details }: ApiError): OpenAiError {
  const [type, statusCode] = TYPE_AND_CODE_BY_STATUS[status] ?? [
    status < 500 ? 'invalid_request_error' : 'server_error',
  ];
  // Clients compact their history when they receive this code.
  const isOverflow = details.kind === 'context_overflow' || details.code === 'context_overflow';
  const code = isOverflow ? 'context_length_exceeded' : (details.code ?? statusCode ?? null);
  return { message, type, param: details.param ?? null, code };
}

/** The `frame` is that of chat completions. */
export function encodeOpenAiError(error: ApiError): EncodedError {
  const body = JSON.stringify({ error: toOpenAiError(error) });
  const status = error.status === OVERLOADED_STATUS ? 503 : error.status;
  return { status, headers: getRetryHeaders(error.details), body, frame: `data: ${body}\n\n` };
}

export const createParameterError = (param: string, problem: string, code?: string): ApiError =>
  new ApiError(400, `${param}: ${problem}`, { param, code });

export const createUnsupportedError = (param: string, problem: string): ApiError =>
  createParameterError(param, problem, 'unsupported_parameter');

export const createStatelessError = (param: string): ApiError =>
  createUnsupportedError(
    param,
    'this proxy stores no responses, conversations, prompts or files. Set store to false, and send the whole history with each request.',
  );

/** Throws HTTP 400 with the path of the first invalid field. */
export function assertValidBody(body: unknown, validate: Validator): void {
  if (!isJsonObject(body)) throw createBadRequestError('The request body must be a JSON object.');
  const problem = validate(body);
  if (problem) throw new ApiError(400, problem.slice(1), { param: problem.slice(1, problem.indexOf(':')) });
}

/** Returns undefined if the model finished its response. */
export function getIncompleteReason({ stopReason }: FinishEvent): 'max_output_tokens' | 'content_filter' | undefined {
  if (stopReason === 'refusal') return 'content_filter';
  return ['end_turn', 'tool_use', 'stop_sequence'].includes(stopReason) ? undefined : 'max_output_tokens';
}
