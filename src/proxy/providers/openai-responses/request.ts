// Converts a normalized request to the body of `POST /responses`.
import type { ModelQuirks } from '../../../config/model-quirks.ts';
import type { ModelInfo } from '../../../proxy-client/protocol.ts';
import type { JsonObject } from '../../../util/json.ts';
import { type BlockOfType, createTextBlock, isThinkingRequested, joinTextBlocks } from '../../core/messages.ts';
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
import { decodeSignature } from '../../transform/signature.ts';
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

/** Stored in a thinking block's signature, so its field names are fixed. */
export interface ResponsesReasoningState {
  itemId?: string;
  encryptedContent?: string;
  /** The block's text is the reasoning itself, as open models return it, rather than a summary. */
  isRawText?: boolean;
}

/** The smallest `max_output_tokens` that OpenAI accepts. */
const MIN_OUTPUT_TOKENS = 16;

export function toResponsesRequest(
  request: NormalizedRequest,
  { info, client }: ProviderRequest,
  quirks: ModelQuirks,
  toolNames: ToolNameMap,
): JsonObject & { input: JsonObject[] } {
  const schema = request.output_config?.format?.schema;
  if (request.top_k !== undefined) warnOnce('Omitted top_k, which the Responses API does not support.');
  return {
    model: info.model,
    ...toToolFields(request, quirks, toolNames),
    input: toInputItems(request, quirks, toolNames),
    max_output_tokens: Math.max(request.max_tokens, MIN_OUTPUT_TOKENS),
    temperature: request.temperature,
    top_p: request.top_p,
    reasoning: toReasoningField(request, info),
    include: info.thinking === false ? undefined : ['reasoning.encrypted_content'],
    text: schema && { format: { type: 'json_schema', ...toResponseSchema(schema, quirks) } },
    store: false,
    stream: request.stream === true,
    ...toCacheKeyField(request, client.headers, quirks),
  };
}

function toToolFields(request: NormalizedRequest, quirks: ModelQuirks, toolNames: ToolNameMap): JsonObject {
  const { tools, tool_choice: choice } = request;
  if (tools.length === 0) return {};
  const declarations = tools.map((tool) => {
    const declaration = toFunctionDeclaration(tool, quirks, toolNames);
    // The default is strict mode, which would make every optional parameter required.
    return { type: 'function', ...declaration, strict: declaration.strict ?? false };
  });
  if (!choice) return { tools: declarations };
  // For a single tool, `required` means the same as naming it, and llama.cpp understands only that.
  const namedChoice = choice.type === 'tool' &&
    tools.length > 1 && { type: 'function', name: toolNames.toProviderName(choice.name) };
  return { tools: declarations, ...toToolChoiceFields(choice, namedChoice) };
}

function toReasoningField(request: NormalizedRequest, info: ModelInfo): JsonObject | undefined {
  const effort = resolveEffort(request, info);
  // OpenAI gives summaries only to verified organizations.
  const acceptsSummary = !info.refusedFields?.includes('reasoning.summary');
  return effort && { effort, summary: acceptsSummary && isThinkingRequested(request) ? 'auto' : undefined };
}

function toInputItems(
  { system, messages }: NormalizedRequest,
  quirks: ModelQuirks,
  toolNames: ToolNameMap,
): JsonObject[] {
  const items = messages.flatMap((turn) =>
    turn.role === 'user' ? toUserItems(turn, quirks) : toAssistantItems(turn, quirks, toolNames),
  );
  if (messages.at(-1)?.role === 'assistant')
    items.push(toInputMessage('user', [createTextBlock(CONTINUE_RESPONSE_PROMPT)]));
  return system.length > 0 ? [toInputMessage('system', [createTextBlock(joinTextBlocks(system))]), ...items] : items;
}

const toInputMessage = (role: 'system' | 'user', blocks: NormalizedContent[]): JsonObject => ({
  type: 'message',
  role,
  content: toInputContent(blocks),
});

function toUserItems({ content }: UserTurn, quirks: ModelQuirks): JsonObject[] {
  const items = content.filter((block) => block.type === 'tool_result').map((result) => toCallOutput(result, quirks));
  const userBlocks = content.filter((block) => block.type !== 'tool_result');
  return userBlocks.length > 0 ? [...items, toInputMessage('user', userBlocks)] : items;
}

function toCallOutput({ tool_use_id, content, is_error }: NormalizedToolResult, quirks: ModelQuirks): JsonObject {
  const media = content.filter(({ type }) => type !== 'text');
  const blocks = is_error ? [createTextBlock(`Error: ${joinTextBlocks(content)}`), ...media] : content;
  return { type: 'function_call_output', call_id: toCallId(tool_use_id, quirks), output: toInputContent(blocks) };
}

function toInputContent(blocks: NormalizedContent[]): string | JsonObject[] {
  if (blocks.every(({ type }) => type === 'text')) return joinTextBlocks(blocks);
  return blocks.map((block) => {
    if (block.type === 'text') return { type: 'input_text', text: block.text };
    const url = toMediaUrl(block);
    if (block.type === 'image') return { type: 'input_image', image_url: url, detail: 'auto' };
    if (block.source.type === 'url') return { type: 'input_file', file_url: url };
    return { type: 'input_file', filename: 'document.pdf', file_data: url };
  });
}

function toAssistantItems({ content }: AssistantTurn, quirks: ModelQuirks, toolNames: ToolNameMap): JsonObject[] {
  // A reasoning item is valid only if a message or a call follows it.
  const blocks = content.slice(0, content.findLastIndex(({ type }) => type !== 'thinking') + 1);
  if (blocks.length === 0) blocks.push(createTextBlock(EMPTY_TURN_PLACEHOLDER));
  const phase = blocks.some(({ type }) => type === 'tool_use') ? 'commentary' : 'final_answer';
  return blocks.flatMap<JsonObject>((block) => {
    if (block.type === 'thinking') return toReasoningItem(block) ?? [];
    if (block.type === 'text') {
      const parts = [{ type: 'output_text', text: block.text }];
      return { type: 'message', role: 'assistant', content: parts, phase: quirks.usesMessagePhase ? phase : undefined };
    }
    const name = toolNames.toProviderName(block.name);
    return { type: 'function_call', call_id: toCallId(block.id, quirks), name, arguments: JSON.stringify(block.input) };
  });
}

/** Returns undefined for a summary without its encrypted content, which the server could only look up by id. */
function toReasoningItem({ thinking: text, signature }: BlockOfType<'thinking'>): JsonObject | undefined {
  const { itemId, encryptedContent, isRawText } = decodeSignature<ResponsesReasoningState>(signature);
  if (!encryptedContent && !isRawText) return undefined;
  return {
    type: 'reasoning',
    id: itemId,
    summary: text && !isRawText ? [{ type: 'summary_text', text }] : [],
    content: isRawText ? [{ type: 'reasoning_text', text }] : undefined,
    encrypted_content: encryptedContent,
  };
}
