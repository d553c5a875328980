// The path of a model request: parse, resolve the model, fall back and retry under the budget, call the provider's
// adapter, and encode its events in the client's protocol.
import { formatModelRef, hasRequiredKey, type ModelRef } from '../config/providers.ts';
import { formatProxyEvent, PROXY_HEADERS, type ProxyEvent, type RunSpend } from '../proxy-client/protocol.ts';
import { createEmptyUsage } from '../proxy-client/tokens.ts';
import { BufferedLedger } from '../usage/buffered-ledger.ts';
import type { AttemptUsage } from '../usage/cost-estimate.ts';
import { getErrorMessage } from '../util/errors.ts';
import type { JsonObject } from '../util/json.ts';
import { isLogLevelEnabled, log } from '../util/logger.ts';
import { ApiError, toApiError } from './core/api-error.ts';
import type { StringLiterals } from './core/string-literals.ts';
import { UsageMeter } from './core/usage-meter.ts';
import { parseBillingScope } from './inbound/billing-scope.ts';
import type { RequestPurpose } from './inbound/messages-validation.ts';
import type { InboundRequest, RequestContext, ResponseEncoder } from './inbound/protocol.ts';
import { readJsonBody } from './inbound/request-body.ts';
import type { ModelResolver, ModelTarget } from './model-resolver.ts';
import type { ProviderAdapter, ProviderRequest } from './providers/adapter.ts';
import { hasRoutingFields, isGateway, warnOfUnsentFields } from './providers/client-fields.ts';
import { findCorrection } from './resilience/corrections.ts';
import { parseFallbackHeader, sendWithFallback } from './resilience/fallback.ts';
import { RetryExecutor } from './resilience/retry.ts';
import { getPriceModifiers, hashPromptPrefixes } from './transform/billing-facts.ts';
import { getMaxDocumentTokens } from './transform/document-tokens.ts';
import { repairHistory } from './transform/history-repair.ts';
import { createForeignThinkingPredicate, encodeModelName } from './transform/signature.ts';
import { estimateInputTokens, getMaxInputTokens } from './transform/token-estimate.ts';
import { getToolName, getVisibleTools } from './transform/tool-visibility.ts';

const MAX_KEEP_ALIVE_INTERVAL_SECONDS = 10;
const MAX_CORRECTIONS = 5;
const COUNT_TOKENS_TIMEOUT_SECONDS = 5;

/** A `RequestContext` whose body has been read and converted to the internal format. */
interface ParsedRequest extends RequestContext, InboundRequest {
  /** The body before its conversion. */
  clientBody: JsonObject;
  literals: StringLiterals;
  estimatedInputTokens: number;
}

export class RequestPipeline {
  readonly #resolver: ModelResolver;
  readonly #ledger = new BufferedLedger();
  readonly #retryExecutor = new RetryExecutor(this.#ledger);
  readonly #listeners = new Set<(event: ProxyEvent) => void>();

  constructor(resolver: ModelResolver) {
    this.#resolver = resolver;
  }

  /** Writes the model's response to the client. Rejects if the request fails before any content is written. */
  async generateResponse(context: RequestContext): Promise<void> {
    const parsed = await parseRequest(context, 'generate');
    const { incoming, writer, body, estimatedInputTokens } = parsed;
    const { signal } = writer;
    const initialTarget = await this.#resolver.resolveTarget(await this.#getModelName(parsed));
    const { settings } = this.#resolver.config;
    const scope = parseBillingScope(incoming.headers, this.#resolver.config);
    const { run, part } = scope;
    const isRestrictedToGateways = hasRoutingFields(parsed.clientBody) && isGateway(initialTarget.provider);

    await sendWithFallback(initialTarget, {
      chain: parseFallbackHeader(incoming.headers) ?? settings.fallback,
      signal,
      resolveTarget: async (name) => {
        const target = await this.#resolver.resolveTarget(name);
        if (!isRestrictedToGateways || isGateway(target.provider)) return target;
        throw new Error(`${target.provider.label} would ignore the request's provider field.`);
      },
      onFallback: (from, to) =>
        this.#emitEvent({ type: 'fallback', from: toModelRef(from), to: toModelRef(to), run, part }),
      sendToTarget: (target, hasFallback) => {
        const { provider, info } = target;
        return this.#retryExecutor.sendWithRetries(
          {
            provider,
            info,
            scope,
            settings,
            estimatedInputTokens,
            maxInputTokens: getMaxInputTokens(body, estimatedInputTokens),
            maxTokens: body.max_tokens,
            signal,
            modifiers: getPriceModifiers(body, provider),
            getMaxDocumentTokens: () => getMaxDocumentTokens(body, info.contextWindow),
            hashPromptPrefixes: () => hashPromptPrefixes(body),
          },
          {
            sendAttempt: (maxTokens) => this.#sendAttempt(parsed, target, maxTokens),
            hasFallback,
            onWait: (reason, waitMs) => {
              const seconds = Math.ceil(waitMs / 1000);
              this.#emitEvent({ type: 'wait', reason, provider: provider.id, seconds, run, part });
            },
          },
        );
      },
    });
  }

  /** Returns the provider's count if it has a token counter that responds, and otherwise an estimate. */
  async countInputTokens(context: RequestContext): Promise<number> {
    const parsed = await parseRequest(context, 'countTokens');
    const target = await this.#resolver.describeModel(await this.#getModelName(parsed), 'request');
    const { provider, adapter } = target;
    if (!adapter.countTokens || !hasRequiredKey(provider, this.#resolver.config.keys)) {
      return parsed.estimatedInputTokens;
    }
    try {
      const request = createProviderRequest(parsed, target, COUNT_TOKENS_TIMEOUT_SECONDS);
      return (await adapter.countTokens(request)) ?? parsed.estimatedInputTokens;
    } catch (error) {
      if (error instanceof ApiError && error.details.anthropicResponse && [400, 401].includes(error.status))
        throw error;
      log.info(`Estimating the token count, because the provider's count failed: ${getErrorMessage(error)}`);
      return parsed.estimatedInputTokens;
    }
  }

  async getRunSpend(run: string, partPrefix?: string): Promise<RunSpend> {
    const spend = await this.#ledger.tryWithLedger((ledger) => ledger.getRunSpend(run, partPrefix));
    return spend ?? { costUsd: null, usage: createEmptyUsage() };
  }

  /** Reports waits and fallbacks to `listener`. Returns the function that unsubscribes. */
  subscribe(listener: (event: ProxyEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  close(): Promise<void> {
    return this.#ledger.close();
  }

  #getModelName({ protocol, body }: ParsedRequest): string | Promise<string> {
    return protocol.name === 'anthropic-messages' ? body.model : this.#resolver.mapOpenAiModelName(body.model);
  }

  /** Implements `RetryCallbacks.sendAttempt`. Resending a corrected request does not count as a retry. */
  async #sendAttempt(
    parsed: ParsedRequest,
    target: ModelTarget,
    maxTokens: number,
    correctionCount = 0,
  ): Promise<AttemptUsage> {
    const { writer, protocol, estimatedInputTokens } = parsed;
    const { provider, adapter, info } = target;
    const outputLimit = adapter.getMaxOutputTokens?.(info, estimatedInputTokens) ?? info.maxOutputTokens ?? Infinity;
    const request = createProviderRequest(parsed, target, this.#resolver.config.settings.requestTimeoutSeconds);
    request.body.max_tokens = Math.min(maxTokens, outputLimit);
    const { meter } = request;
    const hasTrailingReasoning = adapter.hasTrailingReasoning?.(request) ?? false;
    const encoder = parsed.createEncoder(writer, { model: info.model, estimatedInputTokens, hasTrailingReasoning });
    try {
      await relayResponse(adapter, request, encoder, parsed);
      warnOfUnsentFields(request);
      return meter.getAttemptUsage();
    } catch (cause) {
      if (writer.signal.aborted) return meter.getAttemptUsage();
      const error = toApiError(cause);
      if (writer.hasContent) {
        log.warn(`A response failed mid-stream: ${error.message}`);
        writer.writeFrames(encoder.formatErrorFrame?.(error) ?? protocol.encodeError(error).frame);
        return meter.getAttemptUsage();
      }
      writer.pauseKeepAlive();
      if (meter.hasReachedModel) error.details.attemptUsage = meter.getAttemptUsage();
      const correction = correctionCount < MAX_CORRECTIONS && !meter.hasReachedModel && findCorrection(error, request);
      if (!correction) throw error;
      log.warn(`Resending the request with a correction. ${error.message}`);
      const { learnedLimits, requestLimits, maxTokens: correctedMaxTokens = request.body.max_tokens } = correction;
      if (learnedLimits) this.#resolver.catalog.recordLimits(provider, info.model, learnedLimits);
      const correctedTarget = { ...target, info: { ...info, ...learnedLimits, ...requestLimits } };
      return this.#sendAttempt(parsed, correctedTarget, correctedMaxTokens, correctionCount + 1);
    }
  }

  #emitEvent(event: ProxyEvent): void {
    // The built-in agent displays the events of its runs. For an external client, the log is the only record.
    log[event.run ? 'info' : 'warn'](formatProxyEvent(event));
    for (const listener of this.#listeners) listener(event);
  }
}

async function parseRequest(context: RequestContext, purpose: RequestPurpose): Promise<ParsedRequest> {
  const { body: json, byteLength, literals } = await readJsonBody(context.incoming);
  const { body, createEncoder, overheadByteCount = 0 } = context.protocol.parseRequest(json, purpose);
  const estimatedInputTokens = estimateInputTokens(body, byteLength - overheadByteCount);
  return { ...context, body, clientBody: json as JsonObject, createEncoder, estimatedInputTokens, literals };
}

function createProviderRequest(
  { body, clientBody, incoming, search, protocol, writer, estimatedInputTokens, literals }: ParsedRequest,
  { provider, key, info }: ModelTarget,
  timeoutSeconds: number,
): ProviderRequest {
  return {
    provider,
    key,
    signal: writer.signal,
    timeoutSeconds,
    literals,
    info,
    body: { ...body, messages: repairHistory(body.messages, createForeignThinkingPredicate(provider, info)) },
    client: { protocol: protocol.name, headers: incoming.headers, body: clientBody, search },
    meter: new UsageMeter(estimatedInputTokens),
  };
}

/** Writes the adapter's events to the client, and reads the next batch only when the client has consumed the last. */
async function relayResponse(
  adapter: ProviderAdapter,
  request: ProviderRequest,
  encoder: ResponseEncoder,
  { protocol, writer, body }: ParsedRequest,
): Promise<void> {
  const { info, timeoutSeconds } = request;
  writer.headers = { [PROXY_HEADERS.model]: encodeModelName(formatModelRef(info)) };
  if (body.stream) {
    writer.startKeepAlive(protocol.keepAliveFrame, Math.min(MAX_KEEP_ALIVE_INTERVAL_SECONDS, timeoutSeconds / 4));
  }
  if (isLogLevelEnabled('debug')) logTranslation(request);
  for await (const events of adapter.streamResponse(request)) {
    for (const event of events) {
      if (event.type === 'pass_through') writer.writePassThrough(event);
      else encoder.encode(event);
    }
    await writer.waitForDrain();
  }
}

function logTranslation({ body, provider, info }: ProviderRequest): void {
  const toolNames = getVisibleTools(body).map(getToolName);
  log.debug('Translating a request', {
    from: body.model,
    to: formatModelRef(info),
    protocol: provider.protocol,
    stream: body.stream === true,
    messageCount: body.messages.length,
    toolCount: toolNames.length,
    toolNames,
  });
}

const toModelRef = ({ info }: ModelTarget): ModelRef => ({ provider: info.provider, model: info.model });
