// Converts a normalized request to the messages and tools that `vscode.lm` accepts.
import type { EditorMessage, EditorMessagePart, EditorModelRequest } from '../../../proxy-client/editor-models.ts';
import { isToolCallRequired, joinTextBlocks } from '../../core/messages.ts';
import {
  type AssistantTurn,
  CONTINUE_RESPONSE_PROMPT,
  EMPTY_TURN_PLACEHOLDER,
  type NormalizedContent,
  type NormalizedRequest,
  type UserTurn,
} from '../../transform/normalize.ts';
import type { ToolNameMap } from '../../transform/tool-identifiers.ts';

const createTextMessage = (text: string): EditorMessage => ({ role: 'user', parts: [{ type: 'text', text }] });

/** The stable API has no system role and no structured output, so both become the first user message. */
export function toEditorModelRequest(
  request: NormalizedRequest,
  model: string,
  toolNames: ToolNameMap,
): EditorModelRequest {
  const { tool_choice: choice, output_config } = request;
  const schema = output_config?.format?.schema;
  const schemaPrompt = schema && `Respond only with JSON that matches this schema: ${JSON.stringify(schema)}`;
  const instructions = [joinTextBlocks(request.system), schemaPrompt].filter(Boolean).join('\n\n');
  const messages = request.messages.flatMap((turn) =>
    turn.role === 'user' ? toUserMessages(turn) : toAssistantMessage(turn, toolNames),
  );
  if (instructions) messages.unshift(createTextMessage(instructions));
  if (messages.at(-1)?.role === 'assistant') messages.push(createTextMessage(CONTINUE_RESPONSE_PROMPT));
  const tools = request.tools
    .filter(({ name }) => choice?.type !== 'none' && (choice?.type !== 'tool' || name === choice.name))
    .map(({ name, description = '', input_schema }) => ({
      name: toolNames.toProviderName(name),
      description,
      inputSchema: input_schema,
    }));
  // Copilot rejects the required mode with more than one tool.
  const requiresToolCall = isToolCallRequired(request) && tools.length === 1;
  return { model, messages, tools, requiresToolCall };
}

/** Copilot expects a message of tool results alone directly after the calls, so images and text follow in another. */
function toUserMessages({ content }: UserTurn): EditorMessage[] {
  const results = content
    .filter((block) => block.type === 'tool_result')
    .map(({ tool_use_id: id, is_error, content: blocks }): EditorMessagePart => {
      const text = joinTextBlocks(blocks) || 'The result is the image in the next message.';
      return { type: 'toolResult', id, text: is_error ? `Error: ${text}` : text };
    });
  const otherParts = content
    .flatMap((block) => (block.type === 'tool_result' ? block.content.filter(({ type }) => type !== 'text') : block))
    .flatMap(toContentParts);
  return [results, otherParts].filter((parts) => parts.length > 0).map((parts) => ({ role: 'user', parts }));
}

function toContentParts(block: NormalizedContent): EditorMessagePart[] {
  if (block.type === 'text') return [{ type: 'text', text: block.text }];
  const { source } = block;
  return source.type === 'base64' ? [{ type: 'image', mediaType: source.media_type, base64Data: source.data }] : [];
}

function toAssistantMessage({ content }: AssistantTurn, toolNames: ToolNameMap): EditorMessage {
  const parts = content.flatMap((block): EditorMessagePart[] => {
    if (block.type === 'text') return toContentParts(block);
    if (block.type !== 'tool_use') return [];
    return [
      { type: 'toolCall', id: block.id, name: toolNames.toProviderName(block.name), input: block.input as object },
    ];
  });
  return { role: 'assistant', parts: parts.length > 0 ? parts : [{ type: 'text', text: EMPTY_TURN_PLACEHOLDER }] };
}
