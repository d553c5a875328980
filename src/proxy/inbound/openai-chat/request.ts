// Validates a chat completions request and converts it to the internal format.
import type { JsonObject } from '../../../util/json.ts';
import { type ContentBlock, createTextBlock, type MessagesRequest } from '../../core/messages.ts';
import { warnOnce } from '../../core/warnings.ts';
import {
  assertValidBody,
  createParameterError,
  createStatelessError,
  createUnsupportedError,
} from '../openai/errors.ts';
import { STATE_MARKER, toThinkingBlock } from '../openai/reasoning-state.ts';
import {
  checkEffort,
  checkFormatType,
  checkToolMode,
  createFileBlock,
  createMediaBlock,
  type RequestBuilder,
  SHARED_FIELD_VALIDATORS,
  type SharedFields,
} from '../openai/request-builder.ts';
import { type ClientTool, TOOL_DEFINITION_FIELDS, type ToolDefinition, type ToolSelection } from '../openai/tools.ts';
import {
  allowAbsent,
  checkName,
  checkObject,
  checkPositiveInteger,
  checkString,
  requireFields,
  requireItems,
  requireNonEmpty,
  requireOneOf,
  requireStringOrItems,
  requireVariant,
  type Validator,
} from '../validators.ts';

export interface ChatRequest extends SharedFields {
  messages: ChatMessage[];
  tools?: ChatTool[] | null;
  tool_choice?: ToolSelection['mode'] | ChatTool | AllowedTools | null;
  max_tokens?: number | null;
  max_completion_tokens?: number | null;
  stop?: string | string[] | null;
  reasoning_effort?: string | null;
  response_format?: { type: string; json_schema?: { schema?: JsonObject } } | null;
  stream_options?: { include_usage?: boolean } | null;
}

interface ChatMessage {
  role: 'system' | 'developer' | 'user' | 'assistant' | 'tool';
  content?: string | ChatPart[] | null;
  name?: string;
  refusal?: string | null;
  tool_calls?: ChatToolCall[] | null;
  tool_call_id: string;
}

type ChatPart =
  | { type: 'text'; text: string }
  | { type: 'refusal'; refusal: string }
  | { type: 'image_url'; image_url: string | { url: string } }
  | { type: 'file'; file: { file_data?: string | null } };
type ChatTool = { type: 'function'; function: ToolDefinition } | { type: 'custom'; custom: ToolDefinition };
type AllowedTools = { type: 'allowed_tools'; allowed_tools: { mode: ToolSelection['mode']; tools: ChatTool[] } };
type ChatToolCall = { id: string } & (
  | { type?: 'function'; function: { name: string; arguments?: string | null } }
  | { type: 'custom'; custom: { name: string; input: string } }
);

/** Omitting one of these would give the client a response of another kind than it requested. */
const UNSUPPORTED_FIELDS: Record<string, string> = {
  logprobs: 'log probabilities are not available through this proxy.',
  audio: 'audio is not available through this proxy.',
  web_search_options: "OpenAI's hosted tools are not available through this proxy.",
  functions: 'this field is deprecated. Use tools.',
};

const checkUrlObject = requireFields({ url: checkName });
const checkContent = allowAbsent(
  requireStringOrItems(
    requireVariant({
      text: { text: checkString },
      refusal: { refusal: checkString },
      image_url: { image_url: (value) => (typeof value === 'string' ? undefined : checkUrlObject(value)) },
      file: { file: requireFields({ file_data: allowAbsent(checkString) }) },
    }),
  ),
);
const checkFunctionCall = requireFields({
  id: checkString,
  function: requireFields({ name: checkName, arguments: allowAbsent(checkString) }),
});
const checkCustomCall = requireFields({
  id: checkString,
  custom: requireFields({ name: checkName, input: checkString }),
});
const checkToolCall: Validator = (value) =>
  ((value as ChatToolCall | null)?.type === 'custom' ? checkCustomCall : checkFunctionCall)(value);
const checkToolMessage = requireFields({ tool_call_id: checkString, content: checkContent });
const checkOtherMessage = requireFields({
  role: requireOneOf('system', 'developer', 'user', 'assistant', 'tool'),
  content: checkContent,
  refusal: allowAbsent(checkString),
  tool_calls: allowAbsent(requireItems(checkToolCall)),
});
const checkDefinition = requireFields(TOOL_DEFINITION_FIELDS);
const checkToolType = requireFields({ type: requireOneOf('function', 'custom') });
const checkToolFields = requireVariant({
  function: { function: checkDefinition },
  custom: { custom: checkDefinition },
});
const checkTool: Validator = (value) => checkToolType(value) ?? checkToolFields(value);
const checkAllowedTools = requireFields({
  allowed_tools: requireFields({ mode: checkToolMode, tools: requireItems(checkTool) }),
});
const checkFormatFields = requireVariant({ json_schema: { json_schema: requireFields({ schema: checkObject }) } });
const checkFormat = requireFields({ type: checkFormatType });

const checkRequest = requireFields({
  ...SHARED_FIELD_VALIDATORS,
  messages: requireNonEmpty(
    requireItems((value) =>
      ((value as ChatMessage | null)?.role === 'tool' ? checkToolMessage : checkOtherMessage)(value),
    ),
  ),
  tools: allowAbsent(requireItems(checkTool)),
  tool_choice: allowAbsent((value) => {
    if (typeof value === 'string') return checkToolMode(value);
    return ((value as AllowedTools).type === 'allowed_tools' ? checkAllowedTools : checkTool)(value);
  }),
  max_tokens: allowAbsent(checkPositiveInteger),
  max_completion_tokens: allowAbsent(checkPositiveInteger),
  stop: allowAbsent(requireStringOrItems(checkString)),
  reasoning_effort: checkEffort,
  response_format: allowAbsent((value) => checkFormat(value) ?? checkFormatFields(value)),
  stream_options: allowAbsent(checkObject),
});

export function validateChatRequest(body: unknown): ChatRequest {
  assertValidBody(body, checkRequest);
  const fields = body as JsonObject;
  if ((fields.n ?? 1) !== 1) throw createUnsupportedError('n', 'must be 1. Send one request for each choice.');
  for (const name in UNSUPPORTED_FIELDS) {
    const value = fields[name];
    if (Array.isArray(value) ? value.length > 0 : value)
      throw createUnsupportedError(name, UNSUPPORTED_FIELDS[name] as string);
  }
  return body as ChatRequest;
}

export function convertChatRequest(request: ChatRequest, builder: RequestBuilder): MessagesRequest {
  const { response_format: format, stop } = request;
  for (const tool of request.tools ?? []) builder.tools.declareTool(toClientTool(tool), getDefinition(tool));
  for (const [index, message] of request.messages.entries()) appendMessage(builder, message, index);
  const body = builder.build(request, {
    maxTokens: request.max_completion_tokens ?? request.max_tokens,
    toolSelection: toToolSelection(request.tool_choice),
    effort: request.reasoning_effort,
    format: format && { type: format.type, schema: format.json_schema?.schema },
  });
  if (stop?.length) body.stop_sequences = [stop].flat();
  return body;
}

const getDefinition = (tool: ChatTool): ToolDefinition => (tool.type === 'custom' ? tool.custom : tool.function);

const toClientTool = (tool: ChatTool): ClientTool => ({ type: tool.type, name: getDefinition(tool).name });

function toToolSelection(choice: ChatRequest['tool_choice']): ToolSelection {
  if (!choice || typeof choice === 'string') return { mode: choice ?? 'auto' };
  if (choice.type !== 'allowed_tools') return { mode: 'required', allowedTools: [toClientTool(choice)] };
  return { mode: choice.allowed_tools.mode, allowedTools: choice.allowed_tools.tools.map(toClientTool) };
}

function appendMessage(builder: RequestBuilder, message: ChatMessage, index: number): void {
  const { role, content, tool_calls: calls } = message;
  if (role === 'tool') {
    const [callId, encodedState] = splitCallId(message.tool_call_id);
    builder.overheadByteCount += encodedState.length;
    builder.appendToolResult(callId, typeof content === 'string' ? content : convertContent(content, index));
    return;
  }
  if (message.name) warnOnce('Omitted the name of a message, which the proxy does not translate.');
  const blocks = convertContent(content ?? message.refusal, index);
  if (role === 'assistant' && calls?.length) appendToolCalls(builder, content ? blocks : [], calls);
  else builder.appendMessage(role, blocks);
}

/** Restores the thinking blocks in each call's id to their positions around `textBlocks` and the calls. */
function appendToolCalls(builder: RequestBuilder, textBlocks: ContentBlock[], calls: ChatToolCall[]): void {
  const appendTextOnce = (): void => builder.appendMessage('assistant', textBlocks.splice(0));
  for (const call of calls) {
    const [callId, encodedState] = splitCallId(call.id);
    for (const entry of encodedState ? builder.readReasoningState(encodedState) : []) {
      if (entry) builder.appendBlock('assistant', toThinkingBlock(entry));
      else appendTextOnce();
    }
    appendTextOnce();
    const isCustom = call.type === 'custom';
    const tool: ClientTool = isCustom
      ? { type: 'custom', name: call.custom.name }
      : { type: 'function', name: call.function.name };
    const input = isCustom ? call.custom.input : (call.function.arguments ?? '');
    builder.appendBlock('assistant', builder.tools.createCallBlock(callId, tool, input));
  }
}

function splitCallId(id: string): [callId: string, encodedState: string] {
  const markerIndex = id.indexOf(STATE_MARKER);
  return markerIndex < 0 ? [id, ''] : [id.slice(0, markerIndex), id.slice(markerIndex)];
}

function convertContent(content: ChatMessage['content'], messageIndex: number): ContentBlock[] {
  if (!Array.isArray(content)) return [createTextBlock(content ?? '')];
  return content.map((part, partIndex) => {
    if (part.type === 'text') return createTextBlock(part.text);
    if (part.type === 'refusal') return createTextBlock(part.refusal);
    const param = `messages.${messageIndex}.content.${partIndex}`;
    if (part.type === 'image_url') {
      const url = typeof part.image_url === 'string' ? part.image_url : part.image_url.url;
      return createMediaBlock('image', url, `${param}.image_url.url`);
    }
    if (part.type !== 'file')
      throw createParameterError(`${param}.type`, 'must be one of text, refusal, image_url, file.');
    if (!part.file.file_data) throw createStatelessError(`${param}.file.file_id`);
    return createFileBlock(part.file.file_data, `${param}.file.file_data`);
  });
}
