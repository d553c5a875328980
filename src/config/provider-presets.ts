// The built-in providers as data: each row has a vendor's endpoint, key variables and quirks.

import type { ModelQuirks, ModelRule, ReasoningEffort } from './model-quirks.ts';

/** `openai` is chat completions, or Responses for the models that need it. `openai-chat` never uses Responses. */
export const HTTP_PROTOCOLS = ['openai', 'openai-chat', 'openai-responses', 'anthropic', 'gemini'] as const;
export type ProviderProtocol = (typeof HTTP_PROTOCOLS)[number] | 'onnx' | 'vscode-lm';

export const MODEL_TIERS = ['opus', 'sonnet', 'haiku'] as const;
export type ModelTier = (typeof MODEL_TIERS)[number];

/** The provider of the language models that other extensions give the editor. */
export const EDITOR_PROVIDER_ID = 'vscode';

export const DEFAULT_CHAT_MODEL: string = 'onnx-community/Qwen3-0.6B-ONNX';

export interface ProviderDefaults {
  id: string;
  label: string;
  protocol: ProviderProtocol;
  /** Empty if each account has its own URL and the user has not set it. */
  baseUrl: string;
  /** Environment variables that may hold the API key. Empty if no key is required. */
  keyVariables: string[];
  /** The `keyVariables` that are often set for other programs. They supply a key, but never select the provider. */
  sharedKeyVariables?: string[];
  keyPageUrl?: string;
  /** A header that carries the key, in addition to the protocol's own. */
  keyHeader?: string;
  defaultModel: string;
  /** The models for `opus`, `sonnet` and `haiku` in agent definitions. A missing tier means the selected model. */
  tiers?: Partial<Record<ModelTier, string>>;
  /** Set if `id` is also a model in Ollama's library. With one of these tags, `id:TAG` names that model. */
  ollamaTags?: RegExp;
  /** True if it runs on the user's own hardware, so requests cost nothing. */
  isLocal?: boolean;
}

export interface ProviderPreset {
  defaults: ProviderDefaults;
  /** Matches the vendor's host names. Any provider with such a base URL gets this row's quirks. */
  hostname?: RegExp;
  /** The vendor's id in the generated price table. */
  priceTableId?: string;
  /** Matches the listed models that generate no text, which are omitted from the list. */
  nonChatModels?: RegExp;
  /** The vendor documents no model list. If there is none, the default and tier models are listed. */
  mayLackModelList?: boolean;
  /** Quirks of the vendor's own models, which also apply on servers that host the models of any vendor. */
  modelFamilies?: ModelRule[];
  /** Quirks of the endpoint. They override `modelFamilies`. */
  quirks?: ModelQuirks;
  /** Quirks of models at this endpoint only. They override `quirks`. */
  models?: ModelRule[];
}

const LOW_TO_HIGH: ReasoningEffort[] = ['low', 'medium', 'high'];
const LOW_TO_XHIGH: ReasoningEffort[] = [...LOW_TO_HIGH, 'xhigh'];
const LOW_TO_MAX: ReasoningEffort[] = [...LOW_TO_XHIGH, 'max'];
const LOW_HIGH_MAX: ReasoningEffort[] = ['low', 'high', 'max'];

const defineEfforts = (...efforts: ReasoningEffort[]): ModelQuirks => ({ limits: { thinking: true, efforts } });

/** For a variable that the vendor's own SDK reads too. */
const defineSharedKeys = (...names: string[]): Pick<ProviderDefaults, 'keyVariables' | 'sharedKeyVariables'> => ({
  keyVariables: names,
  sharedKeyVariables: names,
});

const NON_CHAT_MODELS =
  /embed|whisper|tts|transcribe|audio|realtime|image|imagine|dall-e|sora|moderation|davinci|babbage/;
const LOCAL_SERVER_QUIRKS: ModelQuirks = { limits: { documents: false }, rejectsMediaUrls: true };
const MISTRAL_TEMPLATE_QUIRKS: ModelQuirks = { validCallId: /^[A-Za-z0-9]{9}$/, requiresStrictRoleOrder: true };
const OPENAI_QUIRKS: ModelQuirks = {
  prefersResponses: true,
  cacheKeyField: 'prompt_cache_key',
  schemaDialect: 'openai',
};
/** OpenAI's model list has no limits. Above 272,000 input tokens, GPT-5 and later reject a prompt or cost more. */
const OPENAI_MODELS: ModelRule[] = [
  [/^gpt-4o/, { limits: { contextWindow: 128_000, maxOutputTokens: 16_384 } }],
  [/^gpt-4\.1/, { limits: { contextWindow: 1_047_576, maxOutputTokens: 32_768 } }],
  [/^o[1-9]/, { limits: { contextWindow: 200_000, maxOutputTokens: 100_000 } }],
  [/^gpt-[5-9](?!.*-chat)/, { limits: { contextWindow: 272_000, maxOutputTokens: 128_000 } }],
  [/^gpt-3|^gpt-4(-|$)|search/, { prefersResponses: false }],
];

/** The providers whose own key variable selects them, in order of precedence, and the local ones. */
export const CORE_PRESETS: ProviderPreset[] = [
  {
    defaults: {
      id: 'anthropic',
      label: 'Anthropic',
      protocol: 'anthropic',
      baseUrl: 'https://api.anthropic.com',
      keyVariables: ['ANTHROPIC_API_KEY'],
      keyPageUrl: 'https://console.anthropic.com/settings/keys',
      defaultModel: 'claude-sonnet-5-6',
      tiers: { opus: 'claude-opus-5-6', sonnet: 'claude-sonnet-5-6', haiku: 'claude-haiku-5-5' },
    },
    hostname: /^api\.anthropic\.com$/,
    modelFamilies: [
      [/claude/, { validCallId: /^[\w-]{1,40}$/ }],
      [/^claude-(3|[a-z]+-4(-[015])?(-\d{8})?$)/, { limits: { thinkingTypes: ['enabled', 'disabled'], efforts: [] } }],
      [/^claude-opus-4-5/, { limits: { efforts: LOW_TO_HIGH } }],
      [/^claude-[a-z]+-4-6/, { limits: { efforts: [...LOW_TO_HIGH, 'max'] } }],
    ],
  },
  {
    defaults: {
      id: 'gemini',
      label: 'Gemini',
      protocol: 'gemini',
      baseUrl: 'https://generativelanguage.googleapis.com',
      keyVariables: ['GEMINI_API_KEY', 'GOOGLE_GEMINI_API_KEY', 'GOOGLE_API_KEY'],
      sharedKeyVariables: ['GOOGLE_API_KEY'],
      keyPageUrl: 'https://aistudio.google.com/apikey',
      defaultModel: 'gemini-3.8-flash',
      tiers: { opus: 'gemini-4-hydrogen', haiku: 'gemini-3.5-flash-lite' },
    },
    modelFamilies: [
      [/gemini/, { schemaDialect: 'gemini' }],
      [/gemini-(?![12]\b)/, { requiresThoughtSignature: true }],
      [/gemini-3-pro/, { limits: { efforts: ['low', 'high'] } }],
      [/^(models\/)?gemini-4-(hydrogen|neon)/, { limits: { efforts: LOW_TO_XHIGH } }],
    ],
  },
  {
    defaults: {
      id: 'openrouter',
      label: 'OpenRouter',
      protocol: 'openai',
      baseUrl: 'https://openrouter.ai/api/v1',
      keyVariables: ['OPENROUTER_API_KEY'],
      keyPageUrl: 'https://openrouter.ai/keys',
      defaultModel: 'deepseek/deepseek-v4.1-flash',
    },
    hostname: /^(\w+\.)?openrouter\.ai$/,
    // OpenRouter maps an effort to the nearest one that the model has, and carries reasoning in `reasoning_details`.
    quirks: {
      limits: { efforts: LOW_TO_MAX },
      effortField: 'reasoning',
      cacheKeyField: 'session_id',
      acceptsTopK: true,
      reasoningContentPlaceholder: undefined,
      requiresThoughtSignature: false,
    },
    models: [[/^~?(anthropic|qwen)\//, { requiresCacheControl: true }]],
  },
  {
    defaults: {
      id: 'onnx',
      label: 'Local (ONNX)',
      protocol: 'onnx',
      baseUrl: '',
      keyVariables: [],
      defaultModel: DEFAULT_CHAT_MODEL,
      isLocal: true,
    },
  },
  {
    defaults: {
      id: 'ollama',
      label: 'Ollama',
      protocol: 'openai',
      baseUrl: 'http://127.0.0.1:11434/v1',
      keyVariables: [],
      defaultModel: 'qwen3:8b',
      isLocal: true,
    },
    quirks: { ...LOCAL_SERVER_QUIRKS, toolChoiceSupport: 'none', truncatesSilently: true },
  },
  {
    defaults: {
      id: 'lmstudio',
      label: 'LM Studio',
      protocol: 'openai',
      baseUrl: 'http://127.0.0.1:1234/v1',
      keyVariables: [],
      defaultModel: 'qwen/qwen3-8b',
      isLocal: true,
    },
    quirks: { ...LOCAL_SERVER_QUIRKS, toolChoiceSupport: 'required' },
  },
];

/**
 * The providers that are used only when named. Users also give these names to servers of their own, so a settings
 * entry whose `baseUrl` does not match `hostname` is a custom provider, and never receives the vendor's key.
 */
export const VENDOR_PRESETS: ProviderPreset[] = [
  {
    defaults: {
      id: 'openai',
      label: 'OpenAI',
      protocol: 'openai',
      baseUrl: 'https://api.openai.com/v1',
      ...defineSharedKeys('OPENAI_API_KEY'),
      keyPageUrl: 'https://platform.openai.com/api-keys',
      defaultModel: 'gpt-6.1-sol',
      tiers: { opus: 'gpt-6-astra', haiku: 'gpt-6-luna' },
    },
    hostname: /(^|\.)api\.openai\.com$/,
    priceTableId: 'openai',
    nonChatModels: NON_CHAT_MODELS,
    modelFamilies: [
      [/^gpt-[34]/, { limits: { thinking: false } }],
      [
        /^(o\d|gpt-(?!35)([5-9]|\d\d\b))/,
        {
          ...defineEfforts(...LOW_TO_HIGH),
          maxTokensField: 'max_completion_tokens',
          unsupportedFields: ['temperature', 'top_p', 'stop'],
          schemaDialect: 'openai',
        },
      ],
      [/^gpt-5\.1(?!-codex)/, defineEfforts('none', ...LOW_TO_HIGH)],
      [/^gpt-5\.[2-5]/, defineEfforts('none', ...LOW_TO_XHIGH)],
      [/^gpt-5\.[2-5]-codex/, defineEfforts(...LOW_TO_XHIGH)],
      [/^gpt-5\.[2-5]-pro/, defineEfforts('medium', 'high', 'xhigh')],
      [/^gpt-5-pro/, defineEfforts('high')],
      [/^gpt-(5\.[6-9]|[6-9])/, defineEfforts(...LOW_TO_MAX)],
      [
        /^gpt-(5\.6(?!-cyber)|6-(sol|luna)|6\.1-terra)/,
        { ...defineEfforts('none', ...LOW_TO_MAX), rejectsToolsWithReasoning: true },
      ],
      [/^gpt-5.*-chat/, { limits: { thinking: false } }],
      [/^gpt-(5\.[4-9]|[6-9])|^(gpt-5.*|o\d)-(codex|pro)/, { prefersResponses: true }],
      [/^gpt-(5\.[3-9]|[6-9])/, { usesMessagePhase: true }],
    ],
    quirks: OPENAI_QUIRKS,
    models: OPENAI_MODELS,
  },
  {
    defaults: {
      id: 'azure',
      label: 'Azure OpenAI',
      protocol: 'openai',
      baseUrl: '',
      ...defineSharedKeys('AZURE_OPENAI_API_KEY', 'AZURE_API_KEY'),
      keyPageUrl: 'https://ai.azure.com',
      keyHeader: 'api-key',
      // A model is named by its deployment, which the user chooses.
      defaultModel: '',
    },
    hostname: /\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$/,
    priceTableId: 'azure',
    nonChatModels: NON_CHAT_MODELS,
    quirks: OPENAI_QUIRKS,
    models: OPENAI_MODELS,
  },
  {
    defaults: {
      id: 'deepseek',
      label: 'DeepSeek',
      protocol: 'openai',
      baseUrl: 'https://api.deepseek.com/v1',
      ...defineSharedKeys('DEEPSEEK_API_KEY'),
      keyPageUrl: 'https://platform.deepseek.com/api_keys',
      defaultModel: 'deepseek-flash',
      tiers: { opus: 'deepseek-v4-pro' },
    },
    hostname: /^api\.deepseek\.com$/,
    priceTableId: 'deepseek',
    modelFamilies: [
      [/deepseek/i, { reasoningContentPlaceholder: '' }],
      [
        /^deepseek-(flash|v[4-9])/,
        { ...defineEfforts('none', ...LOW_HIGH_MAX), hasThinkingSwitch: true, rejectsToolChoiceWithReasoning: true },
      ],
    ],
    quirks: { limits: { documents: false }, reasoningContentPlaceholder: '', rejectsResponseSchema: true },
    models: [
      [/^deepseek-(flash|v[4-9])/, { limits: { contextWindow: 1_000_000, maxOutputTokens: 384_000 } }],
      [/^deepseek-v4-pro/, { limits: { images: false } }],
    ],
  },
  {
    defaults: {
      id: 'moonshot',
      label: 'Moonshot',
      protocol: 'openai',
      baseUrl: 'https://api.moonshot.ai/v1',
      ...defineSharedKeys('MOONSHOT_API_KEY'),
      keyPageUrl: 'https://platform.moonshot.ai/console/api-keys',
      defaultModel: 'kimi-k2.7-code',
      tiers: { opus: 'kimi-k3' },
    },
    hostname: /^api\.(moonshot\.(ai|cn)|kimi\.com)$/,
    priceTableId: 'moonshotai',
    modelFamilies: [
      [/kimi|moonshot/i, { schemaDialect: 'moonshot' }],
      // These models fix their sampling parameters, and treat an empty `reasoning_content` as missing.
      [/^kimi-k(2\.[5-9]|[3-9])/, { unsupportedFields: ['temperature', 'top_p'], reasoningContentPlaceholder: ' ' }],
      [/^kimi-k2\.[56]/, { ...defineEfforts(), hasThinkingSwitch: true, rejectsToolChoiceWithReasoning: true }],
      [/^kimi-k2\.7/, { ...defineEfforts(), toolChoiceSupport: 'none' }],
      [/^kimi-k[3-9]/, { ...defineEfforts(...LOW_HIGH_MAX), toolChoiceSupport: 'required' }],
    ],
    quirks: {
      limits: { documents: false },
      schemaDialect: 'moonshot',
      maxTokensField: 'max_completion_tokens',
      cacheKeyField: 'prompt_cache_key',
      rejectsMediaUrls: true,
    },
    models: [
      [/^moonshot-v1/, { limits: { thinking: false } }],
      [/^kimi-k2\./, { limits: { contextWindow: 262_144 } }],
      [/^kimi-k3/, { limits: { contextWindow: 1_048_576, maxOutputTokens: 131_072 } }],
    ],
  },
  {
    defaults: {
      id: 'zai',
      label: 'Z.ai',
      protocol: 'openai',
      baseUrl: 'https://api.z.ai/api/paas/v4',
      ...defineSharedKeys('ZAI_API_KEY'),
      keyPageUrl: 'https://z.ai/manage-apikey/apikey-list',
      defaultModel: 'glm-5.3',
      tiers: { haiku: 'glm-5.3-flash' },
    },
    hostname: /^(api\.z\.ai|open\.bigmodel\.cn)$/,
    priceTableId: 'zai',
    mayLackModelList: true,
    modelFamilies: [[/^glm-(5\.[3-9]|[6-9])/i, defineEfforts(...LOW_HIGH_MAX)]],
    quirks: {
      limits: { documents: false },
      // Without it, the stream is silent until a call's arguments are complete.
      toolStreamFields: { tool_stream: true },
      toolChoiceSupport: 'none',
      maxStopSequences: 1,
      rejectsResponseSchema: true,
    },
    models: [
      [/^glm-(4\.[5-9]|5(\.1)?(-|$))/i, { ...defineEfforts(), hasThinkingSwitch: true }],
      [/^glm-5\.2/i, { ...defineEfforts('high', 'max'), hasThinkingSwitch: true }],
      [/^glm-5\.[2-9]/i, { limits: { contextWindow: 1_000_000, maxOutputTokens: 131_072 } }],
      [/^glm-(4\.\d|5(\.[1-3])?)$/i, { limits: { images: false } }],
    ],
  },
  {
    defaults: {
      id: 'minimax',
      label: 'MiniMax',
      protocol: 'openai',
      baseUrl: 'https://api.minimax.io/v1',
      ...defineSharedKeys('MINIMAX_API_KEY'),
      keyPageUrl: 'https://platform.minimax.io/user-center/basic-information/interface-key',
      defaultModel: 'MiniMax-M3',
    },
    hostname: /^api\.minimaxi?\.(io|com|chat)$/,
    priceTableId: 'minimax',
    mayLackModelList: true,
    modelFamilies: [[/^minimax-m(2|3$)/i, { limits: { efforts: [] } }]],
    quirks: { limits: { documents: false }, toolChoiceSupport: 'none', rejectsResponseSchema: true },
    models: [
      [/^minimax-m2/i, { limits: { contextWindow: 204_800, images: false } }],
      [/^minimax-m[3-9]/i, { limits: { contextWindow: 1_000_000, maxOutputTokens: 131_072 } }],
    ],
  },
  {
    defaults: {
      id: 'mistral',
      label: 'Mistral',
      protocol: 'openai',
      baseUrl: 'https://api.mistral.ai/v1',
      ...defineSharedKeys('MISTRAL_API_KEY'),
      keyPageUrl: 'https://console.mistral.ai/api-keys',
      defaultModel: 'mistral-medium-latest',
      tiers: { haiku: 'mistral-small-latest' },
      ollamaTags: /^(latest|instruct|text|v\d|\d+b)\b/,
    },
    hostname: /\.mistral\.ai$/,
    priceTableId: 'mistral',
    modelFamilies: [[/(mi[sx]|code?s|devs|magis|minis|pix)tral/i, MISTRAL_TEMPLATE_QUIRKS]],
    // Mistral rejects unknown fields, and always reports usage.
    quirks: {
      ...MISTRAL_TEMPLATE_QUIRKS,
      limits: { documents: false, efforts: [] },
      unsupportedFields: ['stream_options'],
      cacheKeyField: 'prompt_cache_key',
    },
    models: [
      [/^mistral-(medium|small)-(latest|3[.-]5|2[6-9]\d\d)/, defineEfforts('none', 'high')],
      [/^mistral-large-(latest|4)/, defineEfforts(...LOW_TO_HIGH)],
      [/^(mistral-5|zai-glm)/, defineEfforts(...LOW_HIGH_MAX)],
    ],
  },
  {
    defaults: {
      id: 'groq',
      label: 'Groq',
      protocol: 'openai',
      baseUrl: 'https://api.groq.com/openai/v1',
      ...defineSharedKeys('GROQ_API_KEY'),
      keyPageUrl: 'https://console.groq.com/keys',
      defaultModel: 'openai/gpt-oss-120b',
      tiers: { haiku: 'openai/gpt-oss-20b' },
    },
    hostname: /^api\.groq\.com$/,
    priceTableId: 'groq',
    nonChatModels: NON_CHAT_MODELS,
    quirks: {
      limits: { documents: false, efforts: [] },
      maxTokensField: 'max_completion_tokens',
      reasoningContentPlaceholder: undefined,
    },
    models: [
      [/gpt-oss/, { limits: { thinking: true, efforts: LOW_TO_HIGH, images: false } }],
      [/qwen3\.8/, defineEfforts('none', ...LOW_TO_HIGH)],
    ],
  },
  {
    defaults: {
      id: 'xai',
      label: 'xAI',
      protocol: 'openai',
      baseUrl: 'https://api.x.ai/v1',
      ...defineSharedKeys('XAI_API_KEY'),
      keyPageUrl: 'https://console.x.ai',
      defaultModel: 'grok-4.7',
    },
    hostname: /(^|\.)api\.x\.ai$/,
    priceTableId: 'x-ai',
    nonChatModels: NON_CHAT_MODELS,
    modelFamilies: [
      [/^grok-/, { limits: { efforts: [] }, unsupportedFields: ['stop'] }],
      [/^grok-4\.3/, defineEfforts('none', ...LOW_TO_HIGH)],
      [/^grok-4\.5/, defineEfforts(...LOW_TO_HIGH)],
      [/^grok-(4\.[6-9]|[5-9])/, defineEfforts(...LOW_TO_XHIGH)],
    ],
    // Only Responses returns the encrypted reasoning that the next turn continues from.
    quirks: { limits: { documents: false }, prefersResponses: true },
    models: [
      [/^grok-4\.3/, { limits: { contextWindow: 1_000_000 } }],
      [/^grok-4\.[5-9]/, { limits: { contextWindow: 500_000 } }],
    ],
  },
  {
    defaults: {
      id: EDITOR_PROVIDER_ID,
      label: 'Editor models',
      protocol: 'vscode-lm',
      baseUrl: '',
      keyVariables: [],
      defaultModel: '',
    },
    modelFamilies: [],
    quirks: { limits: { documents: false, thinking: false, efforts: [] } },
  },
];

export const PROVIDER_PRESETS: ProviderPreset[] = [...CORE_PRESETS, ...VENDOR_PRESETS];

export const findPreset = (id: string | undefined): ProviderPreset | undefined =>
  PROVIDER_PRESETS.find(({ defaults }) => defaults.id === id);

export function findPresetByUrl(url: string): ProviderPreset | undefined {
  const hostname = URL.parse(url)?.hostname ?? '';
  return PROVIDER_PRESETS.find((preset) => preset.hostname?.test(hostname));
}
