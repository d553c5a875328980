import type { LocalChatMessage, LocalChatRequest, LocalChatTool } from '../../../inference/chat/types.ts';
import { createBadRequestError } from '../../core/api-error.ts';
import { type ContentBlock, isToolCallRequired, joinTextBlocks } from '../../core/messages.ts';
import type { NormalizedRequest, NormalizedTurn } from '../../transform/normalize.ts';

/** Converts a normalized request to the input of a local model. A trailing assistant message becomes the prefill. */
export function toLocalChatRequest(request: NormalizedRequest): LocalChatRequest {
  const { tool_choice: choice, temperature, top_k, top_p } = request;
  const systemPrompt = joinTextBlocks(request.system);
  const history = request.messages.flatMap(toChatMessages);
  const lastMessage = history.at(-1);
  const hasPrefill = lastMessage?.role === 'assistant' && !lastMessage.tool_calls;
  const isSingleCall = choice?.type === 'tool' || (choice?.type !== 'none' && choice?.disable_parallel_tool_use);
  return {
    maxTokens: request.max_tokens,
    messages: [
      ...(systemPrompt ? [{ role: 'system' as const, content: systemPrompt }] : []),
      ...(hasPrefill ? history.slice(0, -1) : history),
    ],
    prefill: hasPrefill ? lastMessage.content : '',
    tools: getCallableTools(request),
    requiresToolCall: isToolCallRequired(request),
    maxToolCalls: isSingleCall ? 1 : Infinity,
    outputSchema: (request.output_config?.format ?? request.output_format)?.schema,
    maxThinkingTokens: getMaxThinkingTokens(request),
    stopSequences: request.stop_sequences?.filter(Boolean) ?? [],
    sampling: { temperature, top_k, top_p },
  };
}

function toChatMessages({ role, content }: NormalizedTurn): LocalChatMessage[] {
  const toolMessages = content
    .filter((block) => block.type === 'tool_result')
    .map((result) => ({
      role: 'tool' as const,
      content: (result.is_error ? 'Error: ' : '') + joinTextBlocks(result.content),
    }));
  const toolCalls = content
    .filter((block) => block.type === 'tool_use')
    .map(({ name, input }) => ({ type: 'function' as const, function: { name, arguments: input } }));
  const message = {
    role,
    content: joinTextBlocks(content as ContentBlock[]),
    ...(toolCalls.length > 0 && { tool_calls: toolCalls }),
  };
  return toolMessages.length > 0 && !message.content ? toolMessages : [...toolMessages, message];
}

function getCallableTools({ tools, tool_choice: choice }: NormalizedRequest): LocalChatTool[] {
  if (choice?.type === 'none') return [];
  if (choice?.type === 'any' && tools.length === 0) {
    throw createBadRequestError('tool_choice: a tool call is required, but this model supports none of the tools.');
  }
  return tools
    .filter(({ name }) => choice?.type !== 'tool' || name === choice.name)
    .map(({ name, description = '', input_schema }) => ({ name, description, parameters: input_schema as object }));
}

function getMaxThinkingTokens({ thinking, max_tokens }: NormalizedRequest): number {
  if (!thinking || thinking.type === 'disabled') return 0;
  return thinking.type === 'enabled' ? thinking.budget_tokens : max_tokens;
}
