// The step limit and cost caps of one turn, shared by the agent and its subagents. Every model request goes through it.

import { randomUUID } from 'node:crypto';
import PQueue from 'p-queue';
import { formatModelRef } from '../config/providers.ts';
import type { ModelInfo, RunSpend } from '../proxy-client/protocol.ts';
import { formatUsd } from '../usage/format.ts';
import { getErrorCode, getErrorMessage, RoundhouseError } from '../util/errors.ts';
import { isApproval } from './approval-decision.ts';
import type { ConversationOptions } from './conversation-options.ts';
import type { AgentEvent, AgentEventListener } from './host.ts';
import { ModelClient, type ModelRequest } from './model-client.ts';
import type { ModelResponse } from './response-stream.ts';

const DEFAULT_CONTEXT_WINDOW = 128_000;
const DEFAULT_OUTPUT_TOKEN_LIMIT = 16_000;
const MAX_OUTPUT_TOKENS = 32_000;
const SMALL_CONTEXT_WINDOW = 30_000;
const BUDGET_ERROR_CODES = ['step_limit', 'run_cap_reached', 'daily_cap_reached'];
const LIMIT_ERROR_CODES = [...BUDGET_ERROR_CODES, 'repeat_limit', 'output_limit'];

/** Whether the run has used up its steps or its money, so that no other model could continue it. */
export const isBudgetError = (error: unknown): boolean => BUDGET_ERROR_CODES.includes(getErrorCode(error) ?? '');
export const isLimitError = (error: unknown): boolean => LIMIT_ERROR_CODES.includes(getErrorCode(error) ?? '');

export interface ModelLimits extends ModelInfo {
  contextWindow: number;
  maxOutputTokens: number;
}

/** A small model gets a shorter prompt and fewer tools. A local model counts too, because each token costs CPU time. */
export const isSmallModel = ({ contextWindow, provider }: ModelLimits): boolean =>
  contextWindow < SMALL_CONTEXT_WINDOW || provider === 'onnx';

const createDiscardEvent = ({ content }: ModelResponse): AgentEvent => ({
  type: 'discard',
  textLength: content.reduce((sum, block) => sum + (block.type === 'text' ? block.text.length : 0), 0),
  thinkingLength: content.reduce((sum, block) => sum + (block.type === 'thinking' ? block.thinking.length : 0), 0),
});

interface AgentRunOptions extends Pick<ConversationOptions, 'getProxy' | 'getSettings' | 'host' | 'worker'> {
  model: string;
  signal: AbortSignal;
  /** The context windows reported by overflow errors, by `PROVIDER:MODEL`. The map outlives the run. */
  observedContextWindows: Map<string, number>;
  /** The run whose id, step limit and cost cap this one uses. */
  parent?: AgentRun;
}

export class AgentRun {
  readonly id: string;
  readonly signal: AbortSignal;
  costCapUsd: number;
  /** `PROVIDER:MODEL` of the last response to the agent or the plan model. */
  lastResponseModel: string | undefined;
  /** A limit error from a subagent. It ends the whole run at the next request. */
  subagentLimitError: unknown;
  readonly #options: AgentRunOptions;
  readonly #client: ModelClient;
  readonly #usageQueue = new PQueue({ concurrency: 1 });
  #stepCount = 0;
  #capRaiseDecision: Promise<boolean> | undefined;

  constructor(options: AgentRunOptions) {
    const { worker, getProxy, getSettings, model, signal, host } = options;
    this.#options = options;
    this.id = options.parent?.id ?? worker?.caller.runId ?? randomUUID();
    this.signal = signal;
    this.costCapUsd = worker?.caller.maxCostUsd ?? getSettings().maxCostPerRun;
    this.#client = new ModelClient({
      getProxy,
      model,
      signal,
      runId: this.id,
      part: worker?.part,
      getCostCapUsd: () => (options.parent ?? this).costCapUsd,
      // The parent receives the same notices from the proxy.
      onWarning: (text, isDelay) =>
        !options.parent && host.emit({ type: 'notice', level: 'warning', text, ...(isDelay && { isDelay }) }),
    });
  }

  /** The model name that requests are currently sent with. */
  get model(): string {
    return this.#client.model;
  }

  /** Sends later requests to `model`. The run keeps its id, step count and cost cap. */
  switchModel(model: string): void {
    this.#client.switchModel(model);
    this.subagentLimitError = undefined;
  }

  /** Returns `model` as `PROVIDER:MODEL`. Rejects with `missing_key` if its provider has no key. */
  resolveUsableModel(model: string): Promise<string> {
    return this.#client.resolveUsableModel(model);
  }

  /** Returns the cost and tokens so far. */
  getSpend(): Promise<RunSpend> {
    return this.#client.getSpend();
  }

  /** Returns a run on another model, for a subagent. The caller must `finish` it. */
  createChildRun(model: string): AgentRun {
    return new AgentRun({ ...this.#options, model, parent: this });
  }

  async getModelLimits(): Promise<ModelLimits> {
    const info = await this.#client.getModelInfo();
    const observedWindow = this.#options.observedContextWindows.get(formatModelRef(info));
    const contextWindow = observedWindow ?? info.contextWindow ?? DEFAULT_CONTEXT_WINDOW;
    const outputLimit = info.maxOutputTokens ?? DEFAULT_OUTPUT_TOKEN_LIMIT;
    const maxOutputTokens = Math.min(outputLimit, MAX_OUTPUT_TOKENS, Math.ceil(contextWindow / 4));
    return { ...info, contextWindow, maxOutputTokens };
  }

  recordContextWindow(model: ModelInfo, contextWindow: number): void {
    this.#options.observedContextWindows.set(formatModelRef(model), contextWindow);
  }

  /** Counts as one step. At a cost cap, it asks the host to raise the cap and then retries. */
  requestResponse(request: ModelRequest, emit: AgentEventListener): Promise<ModelResponse> {
    const { effort } = this.#options.getSettings();
    const requestWithEffort = effort ? { ...request, output_config: { ...request.output_config, effort } } : request;
    return (this.#options.parent ?? this).#sendRequest(this.#client, requestWithEffort, emit);
  }

  async #sendRequest(client: ModelClient, request: ModelRequest, emit: AgentEventListener): Promise<ModelResponse> {
    if (this.subagentLimitError) throw this.subagentLimitError;
    const { maxSteps } = this.#options.getSettings();
    if (++this.#stepCount > maxSteps) {
      const remediation = 'Send a follow-up to continue, or raise the maxSteps setting.';
      throw new RoundhouseError(
        'step_limit',
        `Stopped at the step limit of ${maxSteps} model responses. ${remediation}`,
      );
    }
    let dailyCapRaiseUsd: number | undefined;
    let truncatedTokenCount = 0;
    for (;;) {
      const capAtRequestUsd = this.costCapUsd;
      try {
        const response = await client.streamResponse(request, emit, dailyCapRaiseUsd);
        const tokenCount = response.usage.output_tokens;
        // The proxy lowers the output limit to what the cap allows. A limit that a larger cap did not raise is the model's.
        const mayBeCapLimit = tokenCount < request.max_tokens && tokenCount > truncatedTokenCount;
        if (response.stopReason !== 'max_tokens' || !mayBeCapLimit || !(await this.#enlargeSlice())) return response;
        truncatedTokenCount = tokenCount;
        emit(createDiscardEvent(response));
      } catch (error) {
        const code = getErrorCode(error);
        // A concurrent request has already raised the cap.
        if (code === 'run_cap_reached' && this.costCapUsd > capAtRequestUsd) continue;
        const isCapError = code === 'run_cap_reached' || code === 'daily_cap_reached';
        if (!isCapError || !(await this.#requestCapRaise(error))) throw error;
        if (code === 'daily_cap_reached') dailyCapRaiseUsd = this.#getDailyCapRaiseUsd();
      }
    }
  }

  /** Emits a `usage` event. The cost is fetched in the background, so it does not delay the next step. */
  reportUsage(limits: ModelLimits, contextTokens: number): void {
    const { contextWindow } = limits;
    this.lastResponseModel = formatModelRef(limits);
    void this.#usageQueue.add(async () => {
      const { costUsd } = await this.#client.getSpend();
      this.#options.host.emit({ type: 'usage', model: formatModelRef(limits), costUsd, contextTokens, contextWindow });
    });
  }

  /** Waits for pending `usage` events, closes the client and returns the run's total spend. */
  async finish(): Promise<RunSpend> {
    const [spend] = await Promise.all([this.#client.getSpend(), this.#usageQueue.onIdle()]);
    this.#client.close();
    return spend;
  }

  /** Subagents that reach a cap concurrently share one prompt. Only its caller can raise a worker's cap. */
  #requestCapRaise(capError: unknown): Promise<boolean> {
    if (this.#options.worker) return this.#requestCapRaiseFromCaller(capError);
    this.#capRaiseDecision ??= this.#requestCapRaiseFromUser(capError).then((isApproved) => {
      // A denial applies to the rest of the run.
      if (isApproved) this.#capRaiseDecision = undefined;
      return isApproved;
    });
    return this.#capRaiseDecision;
  }

  /** A response that only a slice of the run's cap has truncated is requested again, with a larger slice. */
  async #enlargeSlice(): Promise<boolean> {
    const capError = new RoundhouseError('run_cap_reached', 'The cost cap truncated a response.');
    return this.#options.worker?.isCapSlice === true && this.#requestCapRaiseFromCaller(capError);
  }

  async #requestCapRaiseFromCaller(capError: unknown): Promise<boolean> {
    if (getErrorCode(capError) !== 'run_cap_reached') return false;
    const oldCapUsd = this.costCapUsd;
    this.costCapUsd = (await this.#options.worker?.raiseCostCap?.(oldCapUsd, getErrorMessage(capError))) ?? oldCapUsd;
    return this.costCapUsd > oldCapUsd;
  }

  async #requestCapRaiseFromUser(capError: unknown): Promise<boolean> {
    const isRunCap = getErrorCode(capError) === 'run_cap_reached';
    const raiseUsd = isRunCap ? this.#options.getSettings().maxCostPerRun : this.#getDailyCapRaiseUsd();
    const title = `Spend up to ${formatUsd(raiseUsd)} more${isRunCap ? '' : ' today'}?`;
    const request = { kind: 'spend', title, detail: getErrorMessage(capError) } as const;
    if (!isApproval(await this.#options.host.approve(request, this.signal))) return false;
    if (isRunCap) this.costCapUsd += raiseUsd;
    return true;
  }

  #getDailyCapRaiseUsd(): number {
    const { maxCostPerRun, maxCostPerDay } = this.#options.getSettings();
    return Math.min(maxCostPerRun, maxCostPerDay || Number.POSITIVE_INFINITY);
  }
}
