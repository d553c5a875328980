// The ways in which a server or a model can deviate from its protocol. The values are in provider-presets.ts.

/** In ascending order. */
export const REASONING_EFFORTS = ['none', 'low', 'medium', 'high', 'xhigh', 'max'] as const;
export type ReasoningEffort = (typeof REASONING_EFFORTS)[number];

/** What a model list may report. An absent field is unknown. */
export interface ModelLimits {
  contextWindow?: number;
  maxOutputTokens?: number;
  images?: boolean;
  documents?: boolean;
  thinking?: boolean;
  /** The effort levels that the model accepts, in ascending order. Empty if it takes no effort parameter. */
  efforts?: ReasoningEffort[];
  /** The values of Anthropic's `thinking.type` that the model accepts. */
  thinkingTypes?: string[];
}

/** An absent field means the protocol's standard behaviour. */
export interface ModelQuirks {
  /** Applies where the provider's model list says nothing. */
  limits?: ModelLimits;
  /** The model is called through `/responses` rather than `/chat/completions`. */
  prefersResponses?: boolean;
  /** Assistant messages in Responses input carry `phase`. */
  usesMessagePhase?: boolean;
  /** Request fields that are never sent. */
  unsupportedFields?: string[];
  /** Added to a streamed chat completions request that declares tools. */
  toolStreamFields?: Record<string, unknown>;
  maxTokensField?: 'max_completion_tokens';
  /** The field that routes a conversation's requests to the same prompt cache. */
  cacheKeyField?: 'prompt_cache_key' | 'session_id';
  /** `reasoning` is OpenRouter's `{effort}` object. Default: `reasoning_effort`. */
  effortField?: 'reasoning';
  /** The effort `none` is sent as `thinking: {type: "disabled"}`. */
  hasThinkingSwitch?: boolean;
  acceptsTopK?: boolean;
  maxStopSequences?: number;
  /** `required`: every `tool_choice` but a named tool. `none`: no `tool_choice`. */
  toolChoiceSupport?: 'required' | 'none';
  /** The model accepts `tool_choice` only with the effort `none`. */
  rejectsToolChoiceWithReasoning?: boolean;
  /** On chat completions, the model accepts tools only with the effort `none`. */
  rejectsToolsWithReasoning?: boolean;
  /** The subset of JSON Schema that tool parameters must use. */
  schemaDialect?: 'openai' | 'gemini' | 'moonshot';
  /** `response_format` takes `json_object` but no schema, so the schema goes in the system prompt. */
  rejectsResponseSchema?: boolean;
  rejectsMediaUrls?: boolean;
  /** The model caches prompts only at `cache_control` breakpoints. */
  requiresCacheControl?: boolean;
  /** Every assistant message needs `reasoning_content`. This is its value for a message without reasoning. */
  reasoningContentPlaceholder?: string;
  /** The first tool call of an assistant message needs Gemini's thought signature. */
  requiresThoughtSignature?: boolean;
  /** A user message cannot directly follow a tool message, and an assistant message cannot be the last. */
  requiresStrictRoleOrder?: boolean;
  /** The server truncates a prompt that exceeds the context window without an error, and answers from the rest. */
  truncatesSilently?: boolean;
  validCallId?: RegExp;
}

/** Applies to the models whose name matches. A later rule overrides an earlier one, field by field. */
export type ModelRule = [modelName: RegExp, quirks: ModelQuirks];
