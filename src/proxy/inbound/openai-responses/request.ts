// Validates a Responses request and converts it to the internal format.
import { isJsonObject, type JsonObject } from '../../../util/json.ts';
import { type ContentBlock, createTextBlock, type MessagesRequest } from '../../core/messages.ts';
import { warnOnce } from '../../core/warnings.ts';
import { assertValidBody, createStatelessError, createUnsupportedError } from '../openai/errors.ts';
import { toThinkingBlock } from '../openai/reasoning-state.ts';
import {
  checkEffort,
  checkFormatType,
  checkToolMode,
  createFileBlock,
  createMediaBlock,
  type GenerationOptions,
  type RequestBuilder,
  SHARED_FIELD_VALIDATORS,
  type SharedFields,
  warnOfOmittedFields,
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

export interface ResponsesRequest extends SharedFields {
  input: string | InputItem[];
  instructions?: string | null;
  tools?: ResponsesTool[] | null;
  tool_choice?: ToolSelection['mode'] | ClientTool | AllowedTools | null;
  max_output_tokens?: number | null;
  reasoning?: Reasoning | null;
  text?: { format?: GenerationOptions['format'] } | null;
  metadata?: unknown;
}

type Reasoning = { effort?: string | null; summary?: string | null };
type AllowedTools = { type: 'allowed_tools'; mode: ToolSelection['mode']; tools: ClientTool[] };
type ResponsesTool = ToolDefinition & { type: string; tools: ResponsesTool[]; execution?: string };
type Content = string | InputPart[];

type InputPart =
  | { type: 'input_text' | 'output_text' | 'text'; text: string }
  | { type: 'refusal'; refusal: string }
  | { type: 'input_image'; image_url?: string | null }
  | { type: 'input_file'; file_data?: string | null; file_url?: string | null }
  | { type: 'encrypted_content'; encrypted_content: string };

type InputItem =
  | { type?: 'message'; role: string; content: Content }
  | { type: 'function_call'; call_id: string; name: string; namespace?: string | null; arguments: string }
  | { type: 'custom_tool_call'; call_id: string; name: string; namespace?: string | null; input: string }
  | { type: 'function_call_output' | 'custom_tool_call_output'; call_id?: string | null; output: Content }
  | { type: 'reasoning'; encrypted_content?: string | null }
  | { type: 'tool_search_call'; call_id?: string | null; arguments?: unknown }
  | { type: 'tool_search_output'; call_id?: string | null; tools: ResponsesTool[] }
  | { type: 'additional_tools'; tools: ResponsesTool[] }
  | { type: 'agent_message'; author: string; content: Content }
  | { type: 'configuration_update'; reasoning?: Reasoning | null }
  | { type: 'item_reference' | 'compaction' | 'compaction_trigger' | 'web_search_call' };

const STATEFUL_FIELDS = ['previous_response_id', 'conversation', 'background', 'prompt'];
const OMITTED_FIELDS = ['context_management', 'max_tool_calls'];
/** Codex declares these hosted tools by default, so rejecting them would reject all its requests. */
const OPTIONAL_HOSTED_TOOL = /^(web_search|image_generation)/;
const TOOL_SEARCH: ClientTool = { type: 'tool_search', name: 'tool_search' };

const checkOptionalString = allowAbsent(checkString);
const checkContent = requireStringOrItems(
  requireVariant({
    input_text: { text: checkString },
    output_text: { text: checkString },
    text: { text: checkString },
    refusal: { refusal: checkString },
    input_image: { image_url: checkOptionalString },
    input_file: { file_data: checkOptionalString, file_url: checkOptionalString },
    encrypted_content: { encrypted_content: checkString },
  }),
);
const TOOL_VARIANTS = { function: TOOL_DEFINITION_FIELDS, custom: TOOL_DEFINITION_FIELDS };
const checkTools = requireItems(
  requireVariant({
    ...TOOL_VARIANTS,
    namespace: {
      name: checkName,
      description: checkOptionalString,
      tools: requireItems(requireVariant(TOOL_VARIANTS)),
    },
    tool_search: { description: checkOptionalString, parameters: allowAbsent(checkObject) },
  }),
);
const checkReasoning = allowAbsent(requireFields({ effort: checkEffort }));
const MESSAGE_FIELDS = { role: requireOneOf('system', 'developer', 'user', 'assistant'), content: checkContent };
const TOOL_NAME_FIELDS = { name: checkName, namespace: checkOptionalString };
const OUTPUT_FIELDS = { call_id: checkOptionalString, output: checkContent };
const checkUntypedMessage = requireFields(MESSAGE_FIELDS);
const checkTypedItem = requireVariant({
  message: MESSAGE_FIELDS,
  function_call: { ...TOOL_NAME_FIELDS, call_id: checkString, arguments: checkString },
  custom_tool_call: { ...TOOL_NAME_FIELDS, call_id: checkString, input: checkString },
  function_call_output: OUTPUT_FIELDS,
  custom_tool_call_output: OUTPUT_FIELDS,
  reasoning: { encrypted_content: checkOptionalString },
  tool_search_call: { call_id: checkOptionalString },
  tool_search_output: { call_id: checkOptionalString, tools: checkTools },
  additional_tools: { tools: checkTools },
  agent_message: { author: checkString, content: checkContent },
  configuration_update: { reasoning: checkReasoning },
});
const checkItem: Validator = (value) =>
  (isJsonObject(value) && !value.type ? checkUntypedMessage : checkTypedItem)(value);
const checkCallableType = requireFields({ type: requireOneOf('function', 'custom') });
const checkToolName = requireFields(TOOL_NAME_FIELDS);
const checkToolReference: Validator = (value) => checkCallableType(value) ?? checkToolName(value);
const checkAllowedTools = requireFields({ mode: checkToolMode, tools: requireItems(checkToolReference) });
const checkFormat = requireFields({ type: checkFormatType });
const checkFormatFields = requireVariant({ json_schema: { schema: checkObject } });

const checkRequest = requireFields({
  ...SHARED_FIELD_VALIDATORS,
  input: requireNonEmpty(requireStringOrItems(checkItem)),
  instructions: checkOptionalString,
  tools: allowAbsent(checkTools),
  tool_choice: allowAbsent((value) => {
    if (typeof value === 'string') return checkToolMode(value);
    return ((value as AllowedTools).type === 'allowed_tools' ? checkAllowedTools : checkToolReference)(value);
  }),
  max_output_tokens: allowAbsent(checkPositiveInteger),
  reasoning: checkReasoning,
  text: allowAbsent(requireFields({ format: allowAbsent((value) => checkFormat(value) ?? checkFormatFields(value)) })),
});

export function validateResponsesRequest(body: unknown): ResponsesRequest {
  const statefulField = isJsonObject(body) && STATEFUL_FIELDS.find((name) => body[name]);
  if (statefulField) throw createStatelessError(statefulField);
  assertValidBody(body, checkRequest);
  const fields = body as JsonObject;
  if (fields.top_logprobs) {
    throw createUnsupportedError('top_logprobs', 'log probabilities are not available through this proxy.');
  }
  warnOfOmittedFields(fields, OMITTED_FIELDS);
  return body as ResponsesRequest;
}

export function convertResponsesRequest(request: ResponsesRequest, builder: RequestBuilder): MessagesRequest {
  const { input, instructions, reasoning } = request;
  const items: InputItem[] = typeof input === 'string' ? [{ role: 'user', content: input }] : input;
  let effort = reasoning?.effort;
  if (instructions) builder.appendMessage('system', [createTextBlock(instructions)]);
  declareTools(builder, request.tools ?? [], 'tools');
  for (const [index, item] of items.entries()) {
    if (item.type === 'configuration_update') effort = item.reasoning?.effort ?? effort;
    else appendItem(builder, item, `input.${index}`);
  }
  return builder.build(request, {
    maxTokens: request.max_output_tokens,
    toolSelection: toToolSelection(request.tool_choice),
    effort,
    requestsSummary: Boolean(reasoning?.summary),
    format: request.text?.format,
  });
}

function toToolSelection(choice: ResponsesRequest['tool_choice']): ToolSelection {
  if (!choice || typeof choice === 'string') return { mode: choice ?? 'auto' };
  if (choice.type === 'allowed_tools') return { mode: choice.mode, allowedTools: choice.tools };
  return { mode: 'required', allowedTools: [choice] };
}

/** Returns the internal names of the declared tools. `param` is the path of `tools` in the request. */
function declareTools(
  builder: RequestBuilder,
  tools: ResponsesTool[],
  param: string,
  { namespace, isDeferred }: { namespace?: string; isDeferred?: boolean } = {},
): string[] {
  return tools.flatMap((tool, index) => {
    const { type, name } = tool;
    if (type === 'function' || type === 'custom') {
      return builder.tools.declareTool({ type, name, namespace }, removeEncryptionMarkers(tool), isDeferred);
    }
    if (type === 'namespace' && !namespace) {
      return declareTools(builder, tool.tools, `${param}.${index}.tools`, { namespace: name, isDeferred });
    }
    // A hosted search has nothing to find, because the tools that are deferred to it are all declared.
    if (type === 'tool_search') return tool.execution === 'client' ? builder.tools.declareTool(TOOL_SEARCH, tool) : [];
    if (!OPTIONAL_HOSTED_TOOL.test(type)) {
      const problem = `"${type}" tools are not available through this proxy. Use function, custom or namespace tools.`;
      throw createUnsupportedError(`${param}.${index}.type`, problem);
    }
    warnOnce(`Omitted the tool ${type}, which only OpenAI can run.`);
    builder.appendMessage('system', [createTextBlock(`The tool ${type} is not available. Say so if you need it.`)]);
    return [];
  });
}

/** Codex marks the parameters that OpenAI should encrypt. Unmarked, they come back as text that any model can read. */
function removeEncryptionMarkers(tool: ResponsesTool): ResponsesTool {
  const properties = tool.parameters?.properties;
  if (!isJsonObject(properties)) return tool;
  for (const schema of Object.values(properties)) if (isJsonObject(schema) && schema.encrypted) delete schema.encrypted;
  return tool;
}

function appendItem(builder: RequestBuilder, item: InputItem, param: string): void {
  const appendCall = (callId: string, tool: ClientTool, input: string): void =>
    builder.appendBlock('assistant', builder.tools.createCallBlock(callId, tool, input));
  if (!item.type) item.type = 'message';
  switch (item.type) {
    case 'message':
      builder.appendMessage(item.role, convertContent(item.content, `${param}.content`));
      break;
    case 'function_call':
      appendCall(item.call_id, { type: 'function', name: item.name, namespace: item.namespace }, item.arguments);
      break;
    case 'custom_tool_call':
      appendCall(item.call_id, { type: 'custom', name: item.name, namespace: item.namespace }, item.input);
      break;
    case 'function_call_output':
    case 'custom_tool_call_output': {
      const { output } = item;
      builder.appendToolResult(
        item.call_id ?? '',
        typeof output === 'string' ? output : convertContent(output, `${param}.output`),
      );
      break;
    }
    case 'reasoning':
      for (const entry of item.encrypted_content ? builder.readReasoningState(item.encrypted_content) : []) {
        if (entry) builder.appendBlock('assistant', toThinkingBlock(entry));
      }
      break;
    case 'tool_search_call':
      if (item.call_id) appendCall(item.call_id, TOOL_SEARCH, JSON.stringify(item.arguments ?? {}));
      break;
    case 'tool_search_output': {
      const names = declareTools(builder, item.tools, `${param}.tools`, { isDeferred: Boolean(item.call_id) });
      const references = names.map((tool_name) => ({ type: 'tool_reference', tool_name }) as unknown as ContentBlock);
      if (item.call_id) builder.appendToolResult(item.call_id, names.length > 0 ? references : 'No tools were found.');
      break;
    }
    case 'additional_tools':
      declareTools(builder, item.tools, `${param}.tools`);
      break;
    case 'agent_message':
      builder.appendBlock('user', createTextBlock(`Message from the agent ${item.author}:`));
      builder.appendMessage('user', convertContent(item.content, `${param}.content`));
      break;
    case 'web_search_call':
      // A conversation that began with OpenAI may contain the record of a hosted search.
      builder.appendBlock('assistant', createTextBlock(JSON.stringify(item)));
      break;
    case 'item_reference':
      throw createStatelessError(param);
    default:
      throw createUnsupportedError(`${param}.type`, `"${item.type}" items are not supported by this proxy.`);
  }
}

function convertContent(content: Content, contentParam: string): ContentBlock[] {
  if (typeof content === 'string') return [createTextBlock(content)];
  return content.map((part, index) => {
    const param = `${contentParam}.${index}`;
    switch (part.type) {
      case 'input_text':
      case 'output_text':
      case 'text':
        return createTextBlock(part.text);
      case 'refusal':
        return createTextBlock(part.refusal);
      // This is the plain text of a parameter whose encryption marker was removed.
      case 'encrypted_content':
        return createTextBlock(part.encrypted_content);
      case 'input_image':
        if (!part.image_url) throw createStatelessError(`${param}.file_id`);
        return createMediaBlock('image', part.image_url, `${param}.image_url`);
      case 'input_file':
        if (part.file_url) return createMediaBlock('document', part.file_url, `${param}.file_url`);
        if (!part.file_data) throw createStatelessError(`${param}.file_id`);
        return createFileBlock(part.file_data, `${param}.file_data`);
      default:
        throw createUnsupportedError(
          `${param}.type`,
          `"${(part as InputPart).type}" content is not supported by this proxy.`,
        );
    }
  });
}
