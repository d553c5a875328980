import type { IncomingHttpHeaders } from 'node:http';
import type { Provider } from '../../config/providers.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import type { JsonObject } from '../../util/json.ts';
import type { MessagesRequest } from '../core/messages.ts';
import type { InboundProtocolName, StreamEvent } from '../core/stream-events.ts';
import type { StringLiterals } from '../core/string-literals.ts';
import type { UsageMeter } from '../core/usage-meter.ts';
import { warnOnce } from '../core/warnings.ts';

/** Implements one upstream protocol. Every method reports a failure by throwing an `ApiError`. */
export interface ProviderAdapter {
  /**
   * Sends the request and yields the response, as one batch of events per read so that an event costs no promise.
   * Events that precede a failure are yielded before it is thrown. Records usage in `request.meter` as it arrives.
   */
  streamResponse(request: ProviderRequest): AsyncIterable<StreamEvent[]>;
  listModels(connection: ProviderConnection): Promise<ModelInfo[]>;
  /** For an adapter that has model metadata without network access. The model catalog then caches nothing for it. */
  getModelInfo?(model: string): ModelInfo;
  /** The largest `max_tokens` to send. Default: `info.maxOutputTokens`. */
  getMaxOutputTokens?(info: ModelInfo, estimatedInputTokens: number): number;
  /** Returns true if a thinking block that a tool call depends on may follow that call. */
  hasTrailingReasoning?(request: ProviderRequest): boolean;
  /** For a provider that lists its models without checking the API key. */
  validateKey?(connection: ProviderConnection): Promise<void>;
  countTokens?(request: ProviderRequest): Promise<number | undefined>;
  close?(): Promise<void>;
}

/** The parameters of any call to a provider. */
export interface ProviderConnection {
  provider: Provider;
  key?: string;
  signal: AbortSignal;
  /** The inactivity timeout of the upstream response. */
  timeoutSeconds: number;
  /** Those of the client's request, if this call translates one. */
  literals?: StringLiterals;
}

/** One attempt to send a client's request to one model. */
export interface ProviderRequest extends ProviderConnection {
  info: ModelInfo;
  /** The client's request in the internal format, with its history repaired for this model. */
  body: MessagesRequest;
  client: {
    /** If this is also the provider's protocol, the adapter may yield pass-through events. */
    protocol: InboundProtocolName;
    headers: IncomingHttpHeaders;
    /** The body as the client sent it. */
    body: JsonObject;
    /** The query string, including its `?`. */
    search: string;
  };
  meter: UsageMeter;
  /** The top-level parameters that the adapter sent, from which a correction may remove one. */
  sentParameters?: JsonObject;
}

/** Returns `parameters` without the fields that the model is known to reject, and records the result in `request`. */
export function omitRejectedFields(
  parameters: JsonObject,
  request: ProviderRequest,
  unsupportedFields: string[] = [],
): JsonObject {
  const accepted = { ...parameters };
  const { model, refusedFields = [] } = request.info;
  for (const field of unsupportedFields) {
    if (field in request.body) warnOnce(`Omitted ${field}, which ${model} does not support.`);
  }
  for (const field of [...unsupportedFields, ...refusedFields]) delete accepted[field];
  if (refusedFields.includes('max_tokens')) accepted.max_completion_tokens ??= parameters.max_tokens;
  request.sentParameters = accepted;
  return accepted;
}
