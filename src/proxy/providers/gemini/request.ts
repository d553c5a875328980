// Converts a normalized request to the body of Gemini's `generateContent`.
import type { Content, Part } from '@google/genai';
import type { ModelInfo } from '../../../proxy-client/protocol.ts';
import type { JsonObject } from '../../../util/json.ts';
import { getReasoningEffort, isThinkingRequested, joinTextBlocks } from '../../core/messages.ts';
import { warnOnce } from '../../core/warnings.ts';
import { toGeminiSchema } from '../../transform/gemini-schema.ts';
import {
  type AssistantTurn,
  CONTINUE_RESPONSE_PROMPT,
  EMPTY_TURN_PLACEHOLDER,
  type MediaBlock,
  type NormalizedRequest,
  type NormalizedToolResult,
  type NormalizedTurn,
  type ToolUseBlock,
  type UserTurn,
} from '../../transform/normalize.ts';
import { toParametersSchema } from '../../transform/schemas.ts';
import { decodeSignature, PLACEHOLDER_THOUGHT_SIGNATURE } from '../../transform/signature.ts';
import { type ToolNameMap, toProviderCallId } from '../../transform/tool-identifiers.ts';
import { omitRejectedFields, type ProviderRequest } from '../adapter.ts';
import { clampEffort } from '../effort.ts';

/** Stored in a thinking block's signature, so its field names are fixed. */
export interface GeminiThinkingState {
  /** The thought signature of the call that follows the thinking block. */
  callSignature: string;
}

const CALLING_MODES = { auto: 'AUTO', any: 'ANY', tool: 'ANY', none: 'NONE' };
const THINKING_BUDGETS = { none: 0, low: 2048, medium: -1, high: 24_576, xhigh: 24_576, max: 24_576 };

export const toGeminiRequest = (
  normalized: NormalizedRequest,
  request: ProviderRequest,
  toolNames: ToolNameMap,
): object => ({
  ...toGeminiPrompt(normalized, request.info, toolNames),
  generationConfig: omitRejectedFields(toGenerationConfig(normalized, request.info), request),
});

/** Returns the fields that count as input tokens. */
export function toGeminiPrompt(request: NormalizedRequest, info: ModelInfo, toolNames: ToolNameMap): object {
  return {
    systemInstruction: request.system.length > 0 ? { parts: [{ text: joinTextBlocks(request.system) }] } : undefined,
    ...toToolFields(request, toolNames),
    contents: toContents(request.messages, toolNames, getModelVersion(info.model)),
  };
}

/** Returns the version in a model's name, such as 2.5. An alias such as `gemini-flash-latest` counts as 3. */
function getModelVersion(model: string): number {
  if (model.includes('gemma')) return 0;
  return Number(/gemini-(\d+(\.\d+)?)/.exec(model)?.[1] ?? 3);
}

function toGenerationConfig(request: NormalizedRequest, info: ModelInfo): JsonObject {
  const schema = request.output_config?.format?.schema;
  const outputTokenLimit = !request.stream && getModelVersion(info.model) >= 4 ? 32_768 : 65_536;
  return {
    maxOutputTokens: Math.min(request.max_tokens, outputTokenLimit),
    ...toSamplingFields(request, info.model),
    stopSequences: request.stop_sequences?.length ? request.stop_sequences.slice(0, 5) : undefined,
    thinkingConfig: toThinkingConfig(request, info),
    responseMimeType: schema && 'application/json',
    responseJsonSchema: schema && toGeminiSchema(schema),
  };
}

function toSamplingFields({ temperature, top_p, top_k }: NormalizedRequest, model: string): object {
  if (getModelVersion(model) < 3) return { temperature, topP: top_p, topK: top_k };
  if ((temperature ?? top_p ?? top_k) !== undefined) {
    warnOnce(`Omitted temperature, top_p and top_k, which ${model} does not support.`);
  }
  return {};
}

function toThinkingConfig(request: NormalizedRequest, { model, thinking, efforts }: ModelInfo): object | undefined {
  const effort = getReasoningEffort(request);
  const version = getModelVersion(model);
  if (!effort || thinking === false || version < 2.5) return undefined;
  const includeThoughts = isThinkingRequested(request) || undefined;
  if (version >= 3) {
    // Adaptive thinking without an effort means the model's own default level.
    const usesDefault = effort === 'medium' && !request.output_config?.effort;
    return { thinkingLevel: usesDefault ? undefined : clampEffort(effort, efforts), includeThoughts };
  }
  const requestedBudget =
    request.thinking?.type === 'enabled' ? request.thinking.budget_tokens : THINKING_BUDGETS[effort];
  // Thinking cannot be disabled on the Pro model.
  const thinkingBudget =
    requestedBudget === 0 && model.includes('pro') ? 128 : Math.min(requestedBudget, THINKING_BUDGETS.high);
  return { thinkingBudget, includeThoughts };
}

function toToolFields({ tools, tool_choice: choice }: NormalizedRequest, toolNames: ToolNameMap): object {
  if (tools.length === 0) return {};
  const functionDeclarations = tools.map(({ name, description, input_schema }) => ({
    name: toolNames.toProviderName(name),
    description: description ?? undefined,
    parametersJsonSchema: toParametersSchema(toGeminiSchema(input_schema)),
  }));
  if (choice?.type !== 'none' && choice?.disable_parallel_tool_use) {
    warnOnce('Omitted disable_parallel_tool_use, which Gemini does not support.');
  }
  const isValidated = (choice?.type ?? 'auto') === 'auto' && tools.some(({ strict }) => strict);
  const mode = isValidated ? 'VALIDATED' : choice && CALLING_MODES[choice.type];
  const allowedFunctionNames = choice?.type === 'tool' ? [toolNames.toProviderName(choice.name)] : undefined;
  const toolConfig = mode ? { functionCallingConfig: { mode, allowedFunctionNames } } : undefined;
  return { tools: [{ functionDeclarations }], toolConfig };
}

function toContents(turns: NormalizedTurn[], toolNames: ToolNameMap, version: number): Content[] {
  const contents: Content[] = [];
  let precedingCalls: ToolUseBlock[] = [];
  for (const turn of turns) {
    if (turn.role === 'user') {
      contents.push({ role: 'user', parts: toUserParts(turn, precedingCalls, toolNames, version) });
    } else {
      precedingCalls = turn.content.filter((block) => block.type === 'tool_use');
      const parts = toModelParts(turn, toolNames, version);
      contents.push({ role: 'model', parts: parts.length > 0 ? parts : [{ text: EMPTY_TURN_PLACEHOLDER }] });
    }
  }
  if (contents.at(-1)?.role === 'model') contents.push({ role: 'user', parts: [{ text: CONTINUE_RESPONSE_PROMPT }] });
  return contents;
}

function toModelParts({ content }: AssistantTurn, toolNames: ToolNameMap, version: number): Part[] {
  const parts: Part[] = [];
  let signature: string | undefined;
  let requiresSignature = version >= 3;
  for (const block of content) {
    if (block.type === 'thinking') {
      signature = decodeSignature<GeminiThinkingState>(block.signature).callSignature ?? signature;
    } else if (block.type === 'text') parts.push({ text: block.text });
    else {
      const args = block.input as Record<string, unknown>;
      const functionCall = { id: toProviderCallId(block.id), name: toolNames.toProviderName(block.name), args };
      const thoughtSignature = signature ?? (requiresSignature ? PLACEHOLDER_THOUGHT_SIGNATURE : undefined);
      parts.push({ functionCall, thoughtSignature });
      signature = undefined;
      requiresSignature = false;
    }
  }
  return parts;
}

/** Results are ordered like `calls`. A text part would start a new turn, so other content joins the last result. */
function toUserParts({ content }: UserTurn, calls: ToolUseBlock[], toolNames: ToolNameMap, version: number): Part[] {
  const userBlocks = content.filter((block) => block.type !== 'tool_result');
  if (calls.length === 0) {
    return userBlocks.map((block) => (block.type === 'text' ? { text: block.text } : toMediaPart(block)));
  }
  const resultsById = new Map<string, NormalizedToolResult>();
  for (const block of content) if (block.type === 'tool_result') resultsById.set(block.tool_use_id, block);

  const trailingMedia: Part[] = [];
  const responseParts = calls.map((call, index): Part => {
    const result = resultsById.get(call.id);
    const blocks = [...(result?.content ?? []), ...(index === calls.length - 1 ? userBlocks : [])];
    const nestedMedia: Part[] = [];
    for (const block of blocks) {
      if (block.type === 'text') continue;
      (version >= 3 && block.source.type === 'base64' ? nestedMedia : trailingMedia).push(toMediaPart(block));
    }
    const text = joinTextBlocks(blocks) || 'See the attachment.';
    return {
      functionResponse: {
        id: toProviderCallId(call.id),
        name: toolNames.toProviderName(call.name),
        response: result?.is_error ? { error: text } : { output: text },
        parts: nestedMedia.length > 0 ? nestedMedia : undefined,
      },
    };
  });
  return [...responseParts, ...trailingMedia];
}

function toMediaPart({ type, source }: MediaBlock): Part {
  if (source.type === 'base64') return { inlineData: { mimeType: source.media_type, data: source.data } };
  const imageFormat = /\.(png|webp|gif)(\?|$)/i.exec(source.url)?.[1]?.toLowerCase() ?? 'jpeg';
  return { fileData: { mimeType: type === 'image' ? `image/${imageFormat}` : 'application/pdf', fileUri: source.url } };
}
