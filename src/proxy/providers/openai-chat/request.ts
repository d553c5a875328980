// Converts a normalized request to the body of `POST /chat/completions`.
import type { ModelQuirks } from '../../../config/model-quirks.ts';
import type { ModelInfo } from '../../../proxy-client/protocol.ts';
import type { JsonObject } from '../../../util/json.ts';
import { createTextBlock, isToolCallRequired, joinTextBlocks, type TextBlock } from '../../core/messages.ts';
import { warnOnce } from '../../core/warnings.ts';
import {
  type AssistantTurn,
  CONTINUE_RESPONSE_PROMPT,
  EMPTY_TURN_PLACEHOLDER,
  type NormalizedContent,
  type NormalizedRequest,
  type NormalizedToolResult,
  type UserTurn,
} from '../../transform/normalize.ts';
import type { ToolNameMap } from '../../transform/tool-identifiers.ts';
import type { ProviderRequest } from '../adapter.ts';
import { resolveEffort } from '../effort.ts';
import {
  toCacheKeyField,
  toCallId,
  toFunctionDeclaration,
  toMediaUrl,
  toResponseSchema,
  toToolChoiceFields,
} from '../openai-request.ts';
import {
  restoreCallExtraContent,
  restoreInlineReasoning,
  restoreReasoningFields,
  restoreThinkingParts,
} from './reasoning.ts';

const DEFAULT_MAX_STOP_SEQUENCES = 4;
const MAX_CACHE_BREAKPOINTS = 4;

interface CacheableItem {
  type?: string | null;
  cache_control?: unknown;
}

export function toChatCompletionRequest(
  request: NormalizedRequest,
  { info, client }: ProviderRequest,
  quirks: ModelQuirks,
  toolNames: ToolNameMap,
): JsonObject {
  const schema = request.output_config?.format?.schema;
  const reasoningFields = toReasoningFields(request, quirks, info);
  // Where the model has reasoning and `tool_choice` only one at a time, `auto` and `none` keep the reasoning.
  const rejectsToolChoice =
    info.refusedFields?.includes('tool_choice') || (quirks.rejectsToolChoiceWithReasoning && !reasoningFields.thinking);
  const toolFields = toToolFields(
    request,
    rejectsToolChoice ? { ...quirks, toolChoiceSupport: 'none' } : quirks,
    toolNames,
  );
  return {
    model: info.model,
    ...toolFields,
    ...(toolFields.tools !== undefined && request.stream && quirks.toolStreamFields),
    messages: toMessages(request, quirks, toolNames),
    ...toSamplingFields(request, quirks),
    ...reasoningFields,
    response_format:
      schema &&
      (quirks.rejectsResponseSchema
        ? { type: 'json_object' }
        : { type: 'json_schema', json_schema: toResponseSchema(schema, quirks) }),
    stream: request.stream === true,
    stream_options: request.stream ? { include_usage: true } : undefined,
    cache_control: quirks.requiresCacheControl ? getRequestCacheControl(request) : undefined,
    ...toCacheKeyField(request, client.headers, quirks),
  };
}

function toToolFields(request: NormalizedRequest, quirks: ModelQuirks, toolNames: ToolNameMap): JsonObject {
  const { tools, tool_choice: choice } = request;
  if (tools.length === 0 || (choice?.type === 'none' && quirks.toolChoiceSupport === 'none')) return {};
  // If the server cannot force a named tool, that tool is the only one declared.
  const onlyToolName = choice?.type === 'tool' && quirks.toolChoiceSupport ? choice.name : undefined;
  const declaredTools = onlyToolName ? tools.filter(({ name }) => name === onlyToolName) : tools;
  const declarations = declaredTools.map((tool) => ({
    type: 'function',
    function: toFunctionDeclaration(tool, quirks, toolNames),
  }));
  if (!choice) return { tools: declarations };
  if (quirks.toolChoiceSupport === 'none') {
    if (choice.type !== 'auto') warnOnce('Omitted tool_choice, which this server does not support.');
    return { tools: declarations };
  }
  const namedChoice = choice.type === 'tool' &&
    !onlyToolName && { type: 'function', function: { name: toolNames.toProviderName(choice.name) } };
  return { tools: declarations, ...toToolChoiceFields(choice, namedChoice) };
}

function toSamplingFields(request: NormalizedRequest, quirks: ModelQuirks): JsonObject {
  const { max_tokens, temperature, top_p, top_k, stop_sequences } = request;
  const { maxTokensField = 'max_tokens', maxStopSequences = DEFAULT_MAX_STOP_SEQUENCES, acceptsTopK } = quirks;
  if (top_k !== undefined && !acceptsTopK) warnOnce('Omitted top_k, which chat completions do not support.');
  const stop = stop_sequences?.length ? stop_sequences.slice(0, maxStopSequences) : undefined;
  return { [maxTokensField]: max_tokens, temperature, top_p, top_k: acceptsTopK ? top_k : undefined, stop };
}

function toReasoningFields(request: NormalizedRequest, quirks: ModelQuirks, info: ModelInfo): JsonObject {
  const { tools, thinking } = request;
  if (quirks.rejectsToolsWithReasoning && tools.length > 0) return { reasoning_effort: 'none' };
  const forcesTool = tools.length > 0 && isToolCallRequired(request);
  const disablesThinking = thinking?.type === 'disabled' || (forcesTool && quirks.rejectsToolChoiceWithReasoning);
  if (quirks.hasThinkingSwitch && disablesThinking && info.thinking !== false)
    return { thinking: { type: 'disabled' } };
  if (quirks.effortField !== 'reasoning') return { reasoning_effort: resolveEffort(request, info) };
  // OpenRouter would enable reasoning for the lowest effort, and models that always reason reject `none`.
  const effort = disablesThinking ? undefined : resolveEffort(request, info);
  return { reasoning: effort && { effort } };
}

/** Only text parts accept `cache_control`. Breakpoints on other items become one request-level breakpoint. */
function getRequestCacheControl({ cache_control, system, messages, tools }: NormalizedRequest): unknown {
  const items = [...tools, ...system, ...messages.flatMap<CacheableItem>(({ content }) => content)];
  const breakpoints = items.filter((item) => item.cache_control);
  const nonTextBreakpoints = breakpoints.filter(({ type }) => type !== 'text' && type !== 'tool_result');
  const hasSpareBreakpoint = breakpoints.length - nonTextBreakpoints.length < MAX_CACHE_BREAKPOINTS;
  return cache_control ?? (hasSpareBreakpoint ? nonTextBreakpoints.at(-1)?.cache_control : undefined);
}

function toMessages(request: NormalizedRequest, quirks: ModelQuirks, toolNames: ToolNameMap): JsonObject[] {
  const messages = request.messages.flatMap<JsonObject>((turn) =>
    turn.role === 'user' ? toUserMessages(turn, quirks) : toAssistantMessage(turn, quirks, toolNames),
  );
  if (quirks.requiresStrictRoleOrder && messages.at(-1)?.role === 'assistant') {
    messages.push({ role: 'user', content: CONTINUE_RESPONSE_PROMPT });
  }
  const schema = quirks.rejectsResponseSchema && request.output_config?.format?.schema;
  const system = schema
    ? [...request.system, createTextBlock(`Respond with JSON that matches this schema: ${JSON.stringify(schema)}`)]
    : request.system;
  if (system.length === 0) return messages;
  return [{ role: 'system', content: toMessageContent(system, quirks) }, ...messages];
}

/** Tool messages accept only text, so the media of tool results follows in a user message. */
function toUserMessages({ content }: UserTurn, quirks: ModelQuirks): JsonObject[] {
  const messages: JsonObject[] = [];
  const userBlocks: NormalizedContent[] = [];
  for (const block of content) {
    if (block.type !== 'tool_result') {
      userBlocks.push(block);
      continue;
    }
    messages.push(toToolMessage(block, quirks));
    const media = block.content.filter(({ type }) => type !== 'text');
    if (media.length > 0) {
      userBlocks.push(createTextBlock(`From the result of ${toCallId(block.tool_use_id, quirks)}:`), ...media);
    }
  }
  if (userBlocks.length === 0) return messages;
  if (messages.length > 0 && quirks.requiresStrictRoleOrder) {
    messages.push({ role: 'assistant', content: 'Noted.' });
  }
  return [...messages, { role: 'user', content: toMessageContent(userBlocks, quirks) }];
}

function toToolMessage(result: NormalizedToolResult, quirks: ModelQuirks): JsonObject {
  const text = joinTextBlocks(result.content) || 'See the attachment in the next message.';
  const cache_control = result.cache_control ?? result.content.findLast((block) => block.cache_control)?.cache_control;
  const block: TextBlock = { type: 'text', text: result.is_error ? `Error: ${text}` : text, cache_control };
  return {
    role: 'tool',
    tool_call_id: toCallId(result.tool_use_id, quirks),
    content: toMessageContent([block], quirks),
  };
}

function toAssistantMessage(turn: AssistantTurn, quirks: ModelQuirks, toolNames: ToolNameMap): JsonObject {
  const textBlocks = turn.content.filter((block) => block.type === 'text');
  const calls = turn.content.filter((block) => block.type === 'tool_use');
  const inlineReasoning = calls.length > 0 ? restoreInlineReasoning(turn) : '';
  if (inlineReasoning) textBlocks.unshift({ type: 'text', text: inlineReasoning });
  const hasOnlyCalls = textBlocks.length === 0 && calls.length > 0;
  const content = hasOnlyCalls ? null : toMessageContent(textBlocks, quirks) || EMPTY_TURN_PLACEHOLDER;
  const message: JsonObject = { role: 'assistant', content, ...restoreReasoningFields(turn) };
  const thinkingParts = restoreThinkingParts(turn);
  if (thinkingParts.length > 0)
    message.content = [...thinkingParts, ...textBlocks.map((block) => toContentPart(block, quirks))];
  message.reasoning_content ||= quirks.reasoningContentPlaceholder;
  if (calls.length === 0) return message;
  const extraContents = restoreCallExtraContent(turn, quirks.requiresThoughtSignature);
  message.tool_calls = calls.map(({ id, name, input }, index) => ({
    id: toCallId(id, quirks),
    type: 'function',
    function: { name: toolNames.toProviderName(name), arguments: JSON.stringify(input) },
    extra_content: extraContents[index],
  }));
  return message;
}

/**
 * Returns one string if that is lossless, because some servers accept no other form. With explicit caching, blocks
 * stay separate: breakpoints move between turns, and joining blocks that were cached separately would miss the cache.
 */
function toMessageContent(blocks: NormalizedContent[], quirks: ModelQuirks): string | JsonObject[] {
  const isCachedByBlock = quirks.requiresCacheControl && (blocks.length > 1 || blocks[0]?.cache_control);
  const needsParts = isCachedByBlock || blocks.some(({ type }) => type !== 'text');
  return needsParts ? blocks.map((block) => toContentPart(block, quirks)) : joinTextBlocks(blocks);
}

function toContentPart(block: NormalizedContent, quirks: ModelQuirks): JsonObject {
  if (block.type === 'text') {
    const cache_control = (quirks.requiresCacheControl && block.cache_control) || undefined;
    return { type: 'text', text: block.text, cache_control };
  }
  const url = toMediaUrl(block);
  if (block.type === 'image') return { type: 'image_url', image_url: { url } };
  return { type: 'file', file: { filename: 'document.pdf', file_data: url } };
}
