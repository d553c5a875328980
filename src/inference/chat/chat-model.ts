import { AutoModelForCausalLM } from '@huggingface/transformers';
import { formatContextOverflow } from '../../proxy-client/protocol.ts';
import { selectAdvice } from '../../util/advice.ts';
import { RoundhouseError } from '../../util/errors.ts';
import type { StreamingHandlerContext } from '../../util/ipc.ts';
import { type InstalledModel, readModelJson } from '../model-store.ts';
import { type LoadedModel, loadModel } from '../model-worker.ts';
import { ChatTemplate } from './chat-template.ts';
import { GenerationState } from './generation-state.ts';
import { KeyValueCache, SequenceEvaluator } from './kv-cache.ts';
import { filterUsableTools, generateResponse } from './response-generation.ts';
import { TokenCodec } from './token-codec.ts';
import { THINKING_START_TAG } from './tool-call-format.ts';
import type { ChatWorkerRequest, LocalChatEvent, LocalChatResult, SamplingParameters } from './types.ts';

/** The fields that are read from a model's `generation_config.json`. */
type GenerationConfig = SamplingParameters & { eos_token_id?: number | number[] };

/** Used if neither the request nor the model sets a value. Small models lose coherence at higher temperatures. */
const DEFAULT_SAMPLING: Required<SamplingParameters> = { temperature: 0.3, top_k: 40, top_p: 0.9 };
/** The part of the context window that the prompt may not use: half for tool call markup, half for a short response. */
const RESERVED_TOKENS = 64;
/** An upper bound for real text, which allows rejecting a very long prompt without tokenizing it. */
const MAX_CHARACTERS_PER_TOKEN = 16;
const AVERAGE_CHARACTERS_PER_TOKEN = 4;

/** A loaded chat model with its tokenizer, template and KV cache. It serves one request at a time. */
export class ChatModel {
  readonly installed: InstalledModel;
  readonly #model: LoadedModel['model'];
  readonly #codec: TokenCodec;
  readonly #template: ChatTemplate;
  readonly #generationConfig: GenerationConfig;
  readonly #cache = new KeyValueCache();

  constructor(installed: InstalledModel, { model, tokenizer }: LoadedModel) {
    this.installed = installed;
    this.#model = model;
    this.#generationConfig = readModelJson<GenerationConfig>(installed.directory, 'generation_config.json') ?? {};
    this.#codec = new TokenCodec(tokenizer, [this.#generationConfig.eos_token_id ?? []].flat());
    this.#template = new ChatTemplate(tokenizer, installed.directory);
  }

  static async load(installed: InstalledModel): Promise<ChatModel> {
    const loaded = await loadModel(installed, AutoModelForCausalLM);
    if (loaded.model.sessions.model?.outputNames.some((name: string) => name.startsWith('present'))) {
      return new ChatModel(installed, loaded);
    }
    await loaded.model.dispose();
    throw new RoundhouseError(
      'invalid_model',
      `${installed.name} has no key-value cache outputs. Export it again with ${selectAdvice('"--task text-generation-with-past"', 'its past key values, or choose another model')}.`,
    );
  }

  async generate(
    originalRequest: ChatWorkerRequest,
    { emit, signal }: StreamingHandlerContext<LocalChatEvent>,
  ): Promise<LocalChatResult> {
    const tools = filterUsableTools(originalRequest.tools, (text) => emit({ type: 'warning', text }));
    const request = { ...originalRequest, tools };
    const { tokens, startsInThinking } = this.#encodePrompt(request);
    // The last prompt token is always evaluated again, to get the logits that follow it.
    const cachedState = this.#cache.takeLongestPrefix(tokens.slice(0, -1));
    const cachedTokenCount = cachedState.tokens.length;
    const evaluator = new SequenceEvaluator(this.#model, cachedState, signal);
    const state = new GenerationState({
      evaluator,
      codec: this.#codec,
      pendingTokens: tokens.slice(cachedTokenCount),
      sampling: this.#resolveSampling(request.sampling),
      maxTokens: Math.min(request.maxTokens, request.contextWindow - tokens.length - RESERVED_TOKENS / 2),
    });
    try {
      const { endOfTurnMarkers } = this.#template;
      const stopCondition = await generateResponse({ state, request, endOfTurnMarkers, startsInThinking, emit });
      const usage = {
        input_tokens: tokens.length - cachedTokenCount,
        output_tokens: state.outputTokenCount,
        cache_read_input_tokens: cachedTokenCount,
        cache_creation_input_tokens: 0,
      };
      return { ...stopCondition, usage };
    } finally {
      this.#cache.insert(evaluator.state, request.contextWindow);
    }
  }

  async unload(): Promise<void> {
    await this.#model.dispose();
  }

  #encodePrompt(request: ChatWorkerRequest): { tokens: number[]; startsInThinking: boolean } {
    const { messages, tools, outputSchema, prefill, requiresToolCall } = request;
    const maxPromptTokens = request.contextWindow - RESERVED_TOKENS;
    const characterCount = JSON.stringify([messages, tools, prefill]).length;
    if (characterCount > maxPromptTokens * MAX_CHARACTERS_PER_TOKEN) {
      throw createPromptTooLongError(Math.ceil(characterCount / AVERAGE_CHARACTERS_PER_TOKEN), maxPromptTokens);
    }
    const enableThinking = request.maxThinkingTokens > 0 && !requiresToolCall && !outputSchema && !prefill;
    const input = this.#codec.escapeControlTokens({ messages, tools, outputSchema, prefill });
    const prompt = this.#template.render(input, enableThinking) + input.prefill;
    const tokens = this.#codec.encode(prompt);
    if (tokens.length > maxPromptTokens) throw createPromptTooLongError(tokens.length, maxPromptTokens);
    return { tokens, startsInThinking: prompt.trimEnd().endsWith(THINKING_START_TAG) };
  }

  #resolveSampling(requested: SamplingParameters): Required<SamplingParameters> {
    const resolveParameter = (name: keyof SamplingParameters): number =>
      requested[name] ?? this.#generationConfig[name] ?? DEFAULT_SAMPLING[name];
    return {
      temperature: resolveParameter('temperature'),
      top_k: resolveParameter('top_k'),
      top_p: resolveParameter('top_p'),
    };
  }
}

function createPromptTooLongError(tokenCount: number, maxTokens: number): RoundhouseError {
  return new RoundhouseError('context_overflow', formatContextOverflow(tokenCount, maxTokens));
}
