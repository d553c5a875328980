// The contract between the proxy and its clients and hosts: configuration, headers, routes and JSON payloads. The
// payload types are sent over HTTP as declared here, so their field names are a public interface.

import type { ModelLimits } from '../config/model-quirks.ts';
import type { ModelSelection } from '../config/model-selection.ts';
import { type ApiKeys, formatModelRef, type ModelRef } from '../config/providers.ts';
import type { Settings } from '../config/settings.ts';

export interface ProxyEndpoint {
  url: string;
  token: string;
  /** Sent with every request. */
  headers?: Record<string, string>;
}

/** The configuration that a proxy receives from its host process. It may change between requests. */
export interface ProxyConfig {
  settings: Settings;
  keys: ApiKeys;
  selection: ModelSelection;
  /** A run that every request through this proxy counts towards, so that external clients have a cap. */
  proxyRunId?: string;
}

/** The model name that resolves to the user's current selection. `opus`, `sonnet` and `haiku` are also aliases. */
export const SELECTED_MODEL_ALIAS = 'default';

/** The `anthropic-version` header of every Messages request that Roundhouse creates. */
export const ANTHROPIC_API_VERSION = '2023-06-01';

/**
 * The Messages API has no error code for a context overflow. Clients such as Claude Code compact their history when a
 * message starts with this text, so the proxy reproduces it for every provider.
 */
export const CONTEXT_OVERFLOW_PREFIX = 'prompt is too long';

export const formatContextOverflow = (promptTokens: number, maxTokens: number): string =>
  `${CONTEXT_OVERFLOW_PREFIX}: ${promptTokens} tokens > ${maxTokens} maximum`;

export const PROXY_HEADERS = {
  /** Request: the run id, which groups requests under one cap. A swarm uses the run of its caller. */
  run: 'x-roundhouse-run',
  /** Request: that run's cap in USD. */
  runCap: 'x-roundhouse-run-cap',
  /** Request: a subdivision of the run whose cost can be queried separately, such as `TASK/SUBTASK`. */
  part: 'x-roundhouse-part',
  /** Request: a `RequestOrigin`. */
  origin: 'x-roundhouse-origin',
  /** Request: the USD increase to today's cap that the user has approved, if that cap would deny this request. */
  pastDailyCap: 'x-roundhouse-past-daily-cap',
  /** Request: a fallback chain that overrides the proxy's, as comma-separated, URI-encoded `PROVIDER:MODEL` names. */
  fallback: 'x-roundhouse-fallback',
  /** Response: the `PROVIDER:MODEL` that responded, URI-encoded. */
  model: 'x-roundhouse-model',
} as const;

/** The proxy's Roundhouse-specific GET routes. All require its token. */
export const PROXY_ROUTES = {
  /** `?model=NAME` returns the `ModelInfo` that NAME resolves to. */
  model: '/roundhouse/model',
  /** `?provider=ID` returns uncached `ModelInfo[]` or the provider's error, so it also validates the API key. */
  models: '/roundhouse/models',
  /** `?run=ID[&part=PREFIX]` returns the `RunSpend` of all completed requests. */
  spend: '/roundhouse/spend',
  /** `[?run=ID]` streams `ProxyEvent`s as server-sent events. */
  events: '/roundhouse/events',
} as const;

export type RequestOrigin = 'conversation' | 'swarm' | 'client';

/** The `error.details.error_code` values that a client can act on. */
export type ProxyErrorCode =
  'run_cap_reached' | 'daily_cap_reached' | 'missing_key' | 'model_not_downloaded' | 'context_overflow';

/** Why a tool call that the model wrote into its text was left as text. */
export type UnparsedCallReason = 'invalid_markup' | 'plain_text' | 'undeclared_tool';

/** The proxy's addition to the fields beside `stop_reason`, in a message or a `message_delta` event. */
export interface ProxyStopFields {
  roundhouse_unparsed_call?: UnparsedCallReason;
}

/** The `usage` object of Anthropic's Messages API. */
export interface TokenUsage {
  input_tokens: number;
  output_tokens: number;
  cache_read_input_tokens: number;
  cache_creation_input_tokens: number;
}

/** USD per million tokens. */
export interface ModelPrice {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

/** A model's limits, capabilities and price. An absent field is unknown. */
export interface ModelInfo extends ModelRef, ModelLimits {
  tools?: boolean;
  /** Request fields that the model's server has rejected. */
  refusedFields?: string[];
  price?: ModelPrice;
}

/** The fields of `ModelInfo` that are sent over HTTP and cached on disk. Renaming one of them fails to compile. */
const MODEL_INFO_JSON_FIELDS = [
  'provider',
  'model',
  'contextWindow',
  'maxOutputTokens',
  'tools',
  'images',
  'documents',
  'thinking',
  'efforts',
  'thinkingTypes',
  'refusedFields',
  'price',
] as const;

export type ModelInfoJson = Pick<ModelInfo, (typeof MODEL_INFO_JSON_FIELDS)[number]>;

/** Copies the public fields of `info`, preserving their order. */
export const toModelInfoJson = (info: ModelInfo): ModelInfoJson =>
  Object.fromEntries(
    Object.entries(info).filter(([name]) => MODEL_INFO_JSON_FIELDS.some((field) => field === name)),
  ) as ModelInfoJson;

export interface RunSpend {
  /** Null if any request had no known price. */
  costUsd: number | null;
  usage: TokenUsage;
}

export type ProxyEvent = { run?: string; part?: string } & (
  | { type: 'wait'; reason: 'rate_limit' | 'pacing' | 'outage' | 'cap'; provider: string; seconds: number }
  | { type: 'fallback'; from: ModelRef; to: ModelRef }
);

export function formatProxyEvent(event: ProxyEvent): string {
  if (event.type === 'fallback') {
    return `${formatModelRef(event.from)} is unavailable, so ${formatModelRef(event.to)} answers.`;
  }
  const prefix = `Waiting ${event.seconds} s`;
  return {
    rate_limit: `${prefix}: ${event.provider} is rate limited.`,
    pacing: `${prefix} to stay within the rate limit of ${event.provider}.`,
    outage: `${prefix}: ${event.provider} is failing.`,
    cap: 'Near the spending cap: waiting for other requests to end.',
  }[event.reason];
}
