import { setTimeout as delay } from 'node:timers/promises';
import type { MessageCreateParamsBase, RawMessageStreamEvent } from '@anthropic-ai/sdk/resources/messages';
import { formatModelRef } from '../config/providers.ts';
import {
  readProxyEventStream,
  requestProxyJson,
  resolveUsableModel,
  sendProxyRequest,
} from '../proxy-client/client.ts';
import { watchProxyNotices } from '../proxy-client/event-subscription.ts';
import {
  type ModelInfo,
  PROXY_HEADERS,
  PROXY_ROUTES,
  type ProxyEndpoint,
  type RunSpend,
} from '../proxy-client/protocol.ts';
import { createEmptyUsage } from '../proxy-client/tokens.ts';
import { getErrorCode, getErrorMessage } from '../util/errors.ts';
import { log } from '../util/logger.ts';
import type { AgentEventListener } from './host.ts';
import { quoteMarkers } from './markers.ts';
import { type ModelResponse, readResponseStream } from './response-stream.ts';

const RETRY_DELAYS_MS = [200, 1000, 3000];
const SPEND_TIMEOUT_MS = 2000;

export type ModelRequest = Omit<MessageCreateParamsBase, 'model' | 'stream'>;

interface ModelClientOptions {
  /** Called for each request, because the proxy may have restarted. */
  getProxy(): Promise<ProxyEndpoint>;
  model: string;
  runId: string;
  /** Identifies a swarm worker within the run. */
  part?: string;
  getCostCapUsd(): number;
  /** `isDelay` is true for a wait or a retry. */
  onWarning(text: string, isDelay: boolean): void;
  signal: AbortSignal;
}

/** Sends the model requests of one run to the proxy, and retries when the connection is lost. */
export class ModelClient {
  readonly #options: ModelClientOptions;
  readonly #closeController = new AbortController();
  #model: string;
  #lastProxy: ProxyEndpoint | undefined;
  #noticeSubscription: Promise<void> | undefined;
  #cachedModelInfo: ModelInfo | undefined;
  #lastResponseModel: string | undefined;
  #lastSpend: RunSpend = { costUsd: 0, usage: createEmptyUsage() };

  constructor(options: ModelClientOptions) {
    this.#options = options;
    this.#model = options.model;
  }

  /** The model name that requests are sent with. */
  get model(): string {
    return this.#model;
  }

  switchModel(model: string): void {
    this.#model = model;
    this.#lastResponseModel = undefined;
    this.#cachedModelInfo = undefined;
  }

  resolveUsableModel(model: string): Promise<string> {
    return this.#withRetries((proxy) => resolveUsableModel(proxy, model, this.#options.signal));
  }

  /** Describes the model of the last response, or else the requested one. The result is cached until that changes. */
  async getModelInfo(): Promise<ModelInfo> {
    const { signal } = this.#options;
    const request = { path: PROXY_ROUTES.model, query: { model: this.#lastResponseModel ?? this.#model }, signal };
    this.#cachedModelInfo ??= await this.#withRetries((proxy) => requestProxyJson<ModelInfo>(proxy, request));
    return this.#cachedModelInfo;
  }

  /** `dailyCapRaiseUsd` raises today's cost cap by that amount if the cap would block this request. */
  streamResponse(request: ModelRequest, emit: AgentEventListener, dailyCapRaiseUsd?: number): Promise<ModelResponse> {
    const { runId, part, getCostCapUsd, signal } = this.#options;
    const body = { model: this.#model, stream: true, ...quoteMarkers(request) };
    const headers = {
      [PROXY_HEADERS.run]: runId,
      [PROXY_HEADERS.runCap]: String(getCostCapUsd()),
      [PROXY_HEADERS.part]: part,
      [PROXY_HEADERS.origin]: part === undefined ? 'conversation' : 'swarm',
      [PROXY_HEADERS.pastDailyCap]: dailyCapRaiseUsd?.toString(),
    };
    let [textLength, thinkingLength] = [0, 0];
    const emitAndCount: AgentEventListener = (event) => {
      if (event.type === 'text') textLength += event.text.length;
      if (event.type === 'thinking') thinkingLength += event.text.length;
      emit(event);
    };
    const discardText = (): void => {
      if (textLength + thinkingLength > 0) emit({ type: 'discard', textLength, thinkingLength });
      [textLength, thinkingLength] = [0, 0];
    };
    return this.#withRetries(async (proxy) => {
      const response = await sendProxyRequest(proxy, { path: '/v1/messages', body, headers, signal });
      this.#recordResponseModel(response.headers[PROXY_HEADERS.model] as string | undefined);
      return readResponseStream(readProxyEventStream<RawMessageStreamEvent>(response), emitAndCount);
    }, discardText);
  }

  /** Never rejects. If the proxy is unreachable, it reads the ledger. */
  async getSpend(): Promise<RunSpend> {
    const { runId, part } = this.#options;
    try {
      const signal = AbortSignal.timeout(SPEND_TIMEOUT_MS);
      const request = { path: PROXY_ROUTES.spend, query: { run: runId, part }, signal };
      if (this.#lastProxy) this.#lastSpend = await requestProxyJson<RunSpend>(this.#lastProxy, request);
      return this.#lastSpend;
    } catch {
      return this.#readLedgerSpend().catch(() => ({ ...this.#lastSpend, costUsd: null }));
    }
  }

  /** The proxy exits first when the editor reloads. It has recorded its charges, unless it was killed. */
  async #readLedgerSpend(): Promise<RunSpend> {
    const { runId, part } = this.#options;
    const { withLedger } = await import('../usage/ledger.ts');
    const spend = withLedger((ledger) => ledger.getRunSpend(runId, part));
    return spend.costUsd !== null && spend.costUsd < (this.#lastSpend.costUsd ?? 0) ? this.#lastSpend : spend;
  }

  close(): void {
    this.#closeController.abort();
  }

  #recordResponseModel(header: string | undefined): void {
    if (!header) return;
    this.#lastResponseModel = decodeURIComponent(header);
    if (this.#cachedModelInfo && formatModelRef(this.#cachedModelInfo) !== this.#lastResponseModel) {
      this.#cachedModelInfo = undefined;
    }
  }

  async #connectToProxy(): Promise<ProxyEndpoint> {
    const proxy = await this.#options.getProxy();
    this.#lastProxy = proxy;
    this.#noticeSubscription ??= watchProxyNotices(
      proxy,
      this.#options,
      this.#options.onWarning,
      this.#closeController.signal,
    )
      .catch((error: unknown) => log.debug('The proxy event stream ended', { reason: getErrorMessage(error) }))
      .finally(() => {
        this.#noticeSubscription = undefined;
      });
    return proxy;
  }

  async #withRetries<Result>(
    sendRequest: (proxy: ProxyEndpoint) => Promise<Result>,
    beforeRetry?: () => void,
  ): Promise<Result> {
    const { signal, onWarning } = this.#options;
    for (let attemptIndex = 0; ; attemptIndex++) {
      try {
        return await sendRequest(await this.#connectToProxy());
      } catch (error) {
        signal.throwIfAborted();
        const delayMs = RETRY_DELAYS_MS[attemptIndex];
        if (getErrorCode(error) !== 'connection_lost' || delayMs === undefined) throw error;
        beforeRetry?.();
        onWarning(`The response was interrupted, so the request is retried. ${getErrorMessage(error)}`, true);
        await delay(delayMs, undefined, { signal });
      }
    }
  }
}
