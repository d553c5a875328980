// Derives from a provider's error how to resend a request: with a lower `max_tokens`, or without an unsupported input.
import { REASONING_EFFORTS } from '../../config/model-quirks.ts';
import type { ModelInfo } from '../../proxy-client/protocol.ts';
import { isJsonObject } from '../../util/json.ts';
import type { ApiError } from '../core/api-error.ts';
import { type ContentBlock, toBlocks } from '../core/messages.ts';
import type { ProviderRequest } from '../providers/adapter.ts';
import { CHAT_FIELDS } from '../providers/client-fields.ts';
import { parseOverflowCounts, removeThousandsSeparators } from '../providers/context-overflow.ts';
import { getRemainingContextTokens, MIN_USEFUL_OUTPUT_TOKENS } from '../transform/token-estimate.ts';

interface RequestCorrection {
  /** Limits of the model that the error reveals. They apply to later requests too. */
  learnedLimits?: Partial<ModelInfo>;
  /** Limits for this request only, where the error concerns a value rather than the parameter. */
  requestLimits?: Partial<ModelInfo>;
  /** A lower `max_tokens` for this request only. */
  maxTokens?: number;
}

const UNSUPPORTED_PATTERN =
  /not support|unsupported|unrecognized|unknown|deprecated|not (permitted|allowed|enabled|available)|only supported|no endpoints|not a multimodal|missing data required|incompatible/i;
const IMAGE_PATTERN = /image.(input|url)|support (image|vision)|multimodal/i;
const DOCUMENT_PATTERN = /\b(file|pdf)\b|content\[\]\.type/i;
/** An error about one invalid attachment implies nothing about the model's capabilities. */
const INVALID_ATTACHMENT_PATTERN = /mime|format|media.type|decode/i;

/** An error about a value outside its range implies nothing about other values of that parameter. */
const OUT_OF_RANGE_PATTERN = /between|range|(less|greater) than|at (most|least)|m(ax|in)imum|[<>]=|too (long|many)/i;

/** Upstream parameters that a request can do without, each with a pattern for how errors name it. */
const OPTIONAL_PARAMETERS: [string, RegExp][] = [
  ['temperature', /\btemperature\b/i],
  ['top_p', /\btop[ _-]?p\b/i],
  ['topP', /\btop[ _-]?p\b/i],
  ['top_k', /\btop[ _-]?k\b/i],
  ['topK', /\btop[ _-]?k\b/i],
  [
    'stop',
    /['"`.]stop\b|^stop\b|: stop\W*$|\bstop[ _]?(sequence|word|param|is\b)|(parameter|argument|field|supplied|invalid|support)s?:? stop\b/i,
  ],
  ['stopSequences', /stop[ _]?sequences/i],
  ['stream_options', /stream[ _]?options|include_usage/i],
  ['parallel_tool_calls', /parallel[ _]?(tool|function)[ _]?call/i],
  ['prompt_cache_key', /prompt_?cache_?key/i],
  ['session_id', /session_id/],
  ['tool_stream', /tool_stream/],
  ['include', /['"`]include['"`[]|encrypted content is not supported/i],
  ...CHAT_FIELDS.map((field): [string, RegExp] => [field, new RegExp(`\\b${field.replaceAll('_', '[ _]?')}\\b`, 'i')]),
];

/** Returns a correction if the provider rejected `request` for exceeding what the model or the balance allows. */
export function findCorrection({ status, details }: ApiError, request: ProviderRequest): RequestCorrection | undefined {
  const { providerMessage } = details;
  if (!providerMessage) return undefined;
  const sentMaxTokens = request.body.max_tokens;
  const lowerMaxTokens = (maxTokens: number): RequestCorrection | undefined =>
    maxTokens >= MIN_USEFUL_OUTPUT_TOKENS && maxTokens < sentMaxTokens ? { maxTokens } : undefined;
  if (status === 402) return lowerMaxTokens(Number(/can only afford (\d+)/.exec(providerMessage)?.[1]));
  if (details.kind === 'context_overflow') return lowerMaxTokens(getFittingOutputTokens(providerMessage, request));
  if (status === 429) return lowerMaxTokens(getRateLimitedOutputTokens(providerMessage, sentMaxTokens));
  if (status !== 400 && status !== 404 && status !== 500) return undefined;
  const maxOutputTokens = parseOutputLimit(providerMessage, sentMaxTokens);
  if (maxOutputTokens) return { learnedLimits: { maxOutputTokens } };
  const errorText = details.rejectedParameter ? `'${details.rejectedParameter}': ${providerMessage}` : providerMessage;
  const field = findRejectedField(errorText, request);
  if (field) {
    const limits = { refusedFields: [...(request.info.refusedFields ?? []), field] };
    const isValueError = field === 'tool_choice' || OUT_OF_RANGE_PATTERN.test(errorText);
    return isValueError ? { requestLimits: limits } : { learnedLimits: limits };
  }
  const learnedLimits = findReasoningLimits(errorText, request) ?? findUnsupportedMedia(errorText, request);
  return learnedLimits && { learnedLimits };
}

/** Groq counts `max_tokens` towards its per-minute limit, so no wait helps a request that exceeds the limit alone. */
function getRateLimitedOutputTokens(providerMessage: string, sentMaxTokens: number): number {
  const [, limit, requested] = /Limit (\d+), Requested (\d+)/.exec(providerMessage) ?? [];
  return Number(requested) > sentMaxTokens ? sentMaxTokens - (Number(requested) - Number(limit)) : 0;
}

/** Some servers count `max_tokens` as part of the prompt. Returns 0 unless the error mentions the value that was sent. */
function getFittingOutputTokens(providerMessage: string, { body, meter }: ProviderRequest): number {
  const sentMaxTokens = body.max_tokens;
  const { usedTokens, maxTokens: contextWindow } = parseOverflowCounts(providerMessage);
  if (!contextWindow || !new RegExp(`\\b${sentMaxTokens}\\b`).test(providerMessage)) return 0;
  if (!usedTokens || usedTokens === sentMaxTokens) {
    return getRemainingContextTokens(meter.estimatedInputTokens, contextWindow);
  }
  return contextWindow - (usedTokens > contextWindow ? usedTokens - sentMaxTokens : usedTokens);
}

function parseOutputLimit(providerMessage: string, sentMaxTokens: number): number | undefined {
  if (!/max_?(completion_|output_?)?tokens/i.test(providerMessage)) return undefined;
  const numbers = removeThousandsSeparators(providerMessage).match(/(?<![\w.-])\d{4,}(?![\w-])/g) ?? [];
  const lowerLimits = numbers.map(Number).filter((limit) => limit < sentMaxTokens);
  if (lowerLimits.length === 0) return undefined;
  return Math.max(...lowerLimits) - (providerMessage.includes('(exclusive)') ? 1 : 0);
}

/** Returns the reasoning options that remain if the error rejects the one that `request` used. */
function findReasoningLimits(errorText: string, request: ProviderRequest): Partial<ModelInfo> | undefined {
  const { info, sentParameters = {} } = request;
  const { reasoning_effort, reasoning, output_config, thinkingConfig, thinking } = sentParameters;
  const thinkingType = getMember(thinking, 'type');
  const rejectsType = /adaptive/i.test(errorText) || errorText.includes(`thinking.type.${thinkingType}`);
  if (rejectsType && !info.thinkingTypes && (thinkingType === 'adaptive' || thinkingType === 'enabled')) {
    return { thinkingTypes: [thinkingType === 'adaptive' ? 'enabled' : 'adaptive', 'disabled'] };
  }
  const effort =
    reasoning_effort ?? getMember(reasoning ?? output_config, 'effort') ?? getMember(thinkingConfig, 'thinkingLevel');
  if (effort && /effort|thinking[ _]?level/i.test(errorText)) {
    // An error that lists levels gives the accepted ones. Without a list, the parameter is omitted.
    const isAccepted = (level: string): boolean => level !== effort && new RegExp(`\\b${level}\\b`).test(errorText);
    return { efforts: REASONING_EFFORTS.filter(isAccepted) };
  }
  const usesReasoning = effort ?? reasoning ?? thinking ?? thinkingConfig;
  if (!usesReasoning || !UNSUPPORTED_PATTERN.test(errorText) || !/thinking|reasoning/i.test(errorText))
    return undefined;
  return info.thinking === false ? undefined : { thinking: false };
}

const getMember = (value: unknown, name: string): unknown => (isJsonObject(value) ? value[name] : undefined);

/** Returns the media type that `request` used and that the error reports as unsupported. */
function findUnsupportedMedia(
  providerMessage: string,
  { body, info }: ProviderRequest,
): Partial<ModelInfo> | undefined {
  if (!UNSUPPORTED_PATTERN.test(providerMessage) || INVALID_ATTACHMENT_PATTERN.test(providerMessage)) return undefined;
  const blocks = body.messages.flatMap(({ content }) => toBlocks(content));
  if (info.images !== false && IMAGE_PATTERN.test(providerMessage) && containsMedia(blocks, 'image')) {
    return { images: false };
  }
  if (info.documents !== false && DOCUMENT_PATTERN.test(providerMessage) && containsMedia(blocks, 'document')) {
    return { documents: false };
  }
  return undefined;
}

/** Vendors word a rejection in many ways, so it is enough that the error names an optional parameter that was sent. */
function findRejectedField(errorText: string, { sentParameters = {} }: ProviderRequest): string | undefined {
  const isSent = (field: string): boolean => sentParameters[field] !== undefined;
  const optionalField = OPTIONAL_PARAMETERS.find(([field, pattern]) => isSent(field) && pattern.test(errorText))?.[0];
  if (optionalField) return optionalField;
  if (isSent('max_tokens') && /max_tokens(.*max_completion_tokens|' is not supported)/.test(errorText))
    return 'max_tokens';
  if (getMember(sentParameters.reasoning, 'summary') && /reasoning[. ]summar/.test(errorText))
    return 'reasoning.summary';
  const rejectsToolChoice = /tool[ _]choice/i.test(errorText) && UNSUPPORTED_PATTERN.test(errorText);
  return isSent('messages') && isSent('tool_choice') && rejectsToolChoice ? 'tool_choice' : undefined;
}

function containsMedia(blocks: ContentBlock[], type: 'image' | 'document'): boolean {
  return blocks.some(
    (block) => block.type === type || (block.type === 'tool_result' && containsMedia(toBlocks(block.content), type)),
  );
}
