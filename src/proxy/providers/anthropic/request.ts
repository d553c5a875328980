// Builds a Messages request, with its thinking and effort adapted to what the model accepts.
import type { ReasoningEffort } from '../../../config/model-quirks.ts';
import { ANTHROPIC_API_VERSION, PROXY_HEADERS } from '../../../proxy-client/protocol.ts';
import { ApiError } from '../../core/api-error.ts';
import {
  getReasoningEffort,
  isBlank,
  isToolCallRequired,
  type Message,
  type MessagesRequest,
} from '../../core/messages.ts';
import { warnOnce } from '../../core/warnings.ts';
import { repairHistory } from '../../transform/history-repair.ts';
import { omitRejectedFields, type ProviderConnection, type ProviderRequest } from '../adapter.ts';
import { clampEffort } from '../effort.ts';
import { sendUpstream, type UpstreamCall, type UpstreamResponse } from '../upstream.ts';
import { needsTranslation, translateUpstreamError, type UpstreamError } from '../upstream-errors.ts';
import { translateAnthropicError } from './response.ts';

const MIN_THINKING_BUDGET = 1024;
const THINKING_BUDGETS: Record<ReasoningEffort, number> = {
  none: 0,
  low: 2048,
  medium: 8192,
  high: 16_384,
  xhigh: 24_576,
  max: 32_000,
};
const INVALID_SIGNATURE = /Invalid `?signature`? in `?thinking`? block/i;
/** A signature covers the prompt before it, which clients of other protocols are free to edit. */
const EDITED_PROMPT = /bound to a different conversation|thinking`? blocks? .*cannot be modified/i;

/** Gateways differ in which of the two headers they read. Anthropic itself takes an API key only in `x-api-key`. */
export const createBaseHeaders = ({ key, provider }: ProviderConnection): UpstreamCall['headers'] => ({
  'x-api-key': key,
  authorization: key && provider.presetId !== 'anthropic' ? `Bearer ${key}` : undefined,
  'anthropic-version': ANTHROPIC_API_VERSION,
});

/** A signature does not say which Messages server issued it, so another server's is known only by its rejection. */
export function sendMessagesRequest(request: ProviderRequest): Promise<UpstreamResponse> {
  return sendUpstream(request, createMessagesCall(request, '/v1/messages')).catch((error) => {
    if (!(error instanceof ApiError)) throw error;
    const isEdited = request.client.protocol !== 'anthropic-messages' && EDITED_PROMPT.test(error.message);
    if (!isEdited && !INVALID_SIGNATURE.test(error.message)) throw error;
    warnOnce(`Omitted earlier thinking, whose signatures ${request.provider.label} rejects.`);
    const messages = repairHistory(request.body.messages, ({ type }) => type.endsWith('thinking'));
    return sendUpstream(request, createMessagesCall(request, '/v1/messages', messages));
  });
}

export function createMessagesCall(
  request: ProviderRequest,
  path: string,
  messages: Message[] = request.body.messages,
): UpstreamCall {
  const { body, info, client } = request;
  const headers = createBaseHeaders(request);
  for (const [name, value] of Object.entries(client.headers)) {
    if (name.startsWith('anthropic-')) headers[name] = String(value);
  }
  const system = Array.isArray(body.system) ? body.system.filter(({ text }) => !isBlank(text)) : body.system;
  const reasoningFields = { thinking: adaptThinking(request), output_config: adaptOutputConfig(request) };
  return {
    path: path + client.search,
    headers,
    body: omitRejectedFields({ ...body, model: info.model, system, messages, ...reasoningFields }, request),
    translateError: (error) => translateError(request, error),
  };
}

function translateError(request: ProviderRequest, upstreamError: UpstreamError): ApiError {
  if (needsTranslation(upstreamError)) return translateUpstreamError(request, upstreamError);
  const error = translateAnthropicError(request, upstreamError);
  // Roundhouse's own clients rely on the proxy to adapt a request, even to a model that they name.
  const { headers } = request.client;
  if (headers[PROXY_HEADERS.run] || headers[PROXY_HEADERS.origin]) error.details.providerMessage ??= error.message;
  return error;
}

function adaptOutputConfig({ body: { output_config }, info }: ProviderRequest): object | undefined {
  if (!output_config?.effort || !info.efforts) return output_config;
  const adapted = { ...output_config, effort: clampEffort(output_config.effort, info.efforts) };
  return Object.values(adapted).some((value) => value !== undefined) ? adapted : undefined;
}

function adaptThinking(request: ProviderRequest): MessagesRequest['thinking'] {
  const { body, info } = request;
  const { thinking, max_tokens } = body;
  if (!thinking) return undefined;
  if (info.thinking === false) {
    warnOnce(`Omitted the thinking parameter, which ${info.model} does not support.`);
    return undefined;
  }
  if (info.thinkingTypes?.includes(thinking.type) === false) return convertThinkingType(request);
  // The budget must be below `max_tokens`, which the model's limit or a cost cap may have lowered. The comparison is
  // negated because `max_tokens` is undefined when counting tokens.
  if (thinking.type !== 'enabled' || !(thinking.budget_tokens >= max_tokens)) return thinking;
  return max_tokens > MIN_THINKING_BUDGET ? { ...thinking, budget_tokens: max_tokens - 1 } : undefined;
}

/** Returns the nearest equivalent of a thinking type that the model lacks. Undefined means the model's default. */
function convertThinkingType({ body, info }: ProviderRequest): MessagesRequest['thinking'] {
  const { thinking, max_tokens = Infinity } = body;
  if (!thinking || thinking.type === 'disabled') return undefined;
  const display = 'display' in thinking ? thinking.display : undefined;
  if (info.thinkingTypes?.includes('adaptive')) return { type: 'adaptive', display };
  // Thinking with a budget excludes a forced tool call. Half of `max_tokens` remains for the answer.
  const budget_tokens = Math.min(THINKING_BUDGETS[getReasoningEffort(body) ?? 'medium'], Math.floor(max_tokens / 2));
  const canThink =
    info.thinkingTypes?.includes('enabled') && !isToolCallRequired(body) && budget_tokens >= MIN_THINKING_BUDGET;
  return canThink ? { type: 'enabled', budget_tokens, display } : undefined;
}
