// Reduces a Messages request to the subset that every provider can represent.
import { createBadRequestError } from '../core/api-error.ts';
import {
  type BlockOfType,
  type ContentBlock,
  createTextBlock,
  isBlank,
  joinTextBlocks,
  type Message,
  type MessagesRequest,
  type TextBlock,
  toBlocks,
} from '../core/messages.ts';
import { warnOnce } from '../core/warnings.ts';
import { type CustomTool, getToolName, getVisibleTools, isCustomTool } from './tool-visibility.ts';

type Attachment<Type extends 'image' | 'document'> = BlockOfType<Type> & { source: { type: 'base64' | 'url' } };
export type MediaBlock = Attachment<'image'> | Attachment<'document'>;
export type NormalizedContent = TextBlock | MediaBlock;
export type ToolUseBlock = BlockOfType<'tool_use'>;
export type NormalizedToolResult = Omit<BlockOfType<'tool_result'>, 'content'> & { content: NormalizedContent[] };
export type UserTurn = { role: 'user'; content: (NormalizedToolResult | NormalizedContent)[] };
export type AssistantTurn = { role: 'assistant'; content: (TextBlock | ToolUseBlock | BlockOfType<'thinking'>)[] };
export type NormalizedTurn = UserTurn | AssistantTurn;

/** `messages` alternate between the user and the assistant, and start with the user. */
export interface NormalizedRequest extends MessagesRequest {
  system: TextBlock[];
  messages: NormalizedTurn[];
  tools: CustomTool[];
}

/** The input types that a model accepts in addition to text. */
export interface ModelCapabilities {
  images: boolean;
  documents: boolean;
  /** Media that is referenced by URL instead of included as base64. */
  mediaUrls: boolean;
}

export const TEXT_ONLY: ModelCapabilities = { images: false, documents: false, mediaUrls: false };

/** Replaces an assistant turn that contains only thinking, because providers reject an empty turn. */
export const EMPTY_TURN_PLACEHOLDER = '(no response)';

/** Follows a final assistant turn for providers that cannot continue one. */
export const CONTINUE_RESPONSE_PROMPT = 'Continue your response exactly where it stops, without repeating it.';

const ANTHROPIC_ONLY_FIELDS = ['mcp_servers', 'container', 'context_management', 'compaction', 'fallbacks'] as const;
// This line differs between requests, which would invalidate the provider's prompt cache.
const BILLING_HEADER_LINE = /^\s*x-anthropic-billing-header:[^\n]*\n*/;

/** `request` must have a repaired history. Unsupported content is logged, and replaced by a note to the model. */
export function normalizeRequest(request: MessagesRequest, capabilities: ModelCapabilities): NormalizedRequest {
  for (const field of ANTHROPIC_ONLY_FIELDS) {
    if (request[field]) warnOnce(`Omitted the field ${field}, which only Anthropic supports.`);
  }
  const { systemNotice, tools, tool_choice } = normalizeTools(request);
  return {
    ...request,
    system: [...normalizeSystemPrompt(request.system), ...systemNotice],
    tools,
    tool_choice,
    messages: normalizeMessages(request.messages, capabilities),
    output_config: resolveOutputConfig(request),
  };
}

function normalizeSystemPrompt(system: MessagesRequest['system']): TextBlock[] {
  return (toBlocks(system) as TextBlock[])
    .map((block) => ({ ...block, text: block.text.replace(BILLING_HEADER_LINE, '') }))
    .filter(({ text }) => !isBlank(text));
}

function normalizeTools(
  request: MessagesRequest,
): Pick<NormalizedRequest, 'tools' | 'tool_choice'> & { systemNotice: TextBlock[] } {
  const visibleTools = getVisibleTools(request);
  const tools = visibleTools.filter(isCustomTool);
  const builtInNames = visibleTools.filter((tool) => !isCustomTool(tool)).map(getToolName);
  if (tools.some((tool) => tool.input_examples)) {
    warnOnce('Omitted the tool field input_examples, which only Anthropic supports.');
  }
  const forcedName = request.tool_choice?.type === 'tool' ? request.tool_choice.name : undefined;
  if (forcedName && !visibleTools.some((tool) => getToolName(tool) === forcedName)) {
    throw createBadRequestError(`tool_choice.name: "${forcedName}" is not among the tools.`);
  }
  if (builtInNames.length === 0) return { tools, tool_choice: request.tool_choice, systemNotice: [] };
  const nameList = builtInNames.join(', ');
  warnOnce(`Omitted tools that only Anthropic can run: ${nameList}.`);
  return {
    tools,
    tool_choice: forcedName && builtInNames.includes(forcedName) ? undefined : request.tool_choice,
    systemNotice: [
      createTextBlock(`These tools are not available with this model: ${nameList}. Say so if you need one.`),
    ],
  };
}

/** A system message can override the effort in mid-conversation. */
function resolveOutputConfig(request: MessagesRequest): NormalizedRequest['output_config'] {
  const { output_config, output_format, messages } = request;
  let effort = output_config?.effort;
  for (const message of messages) if (message.role === 'system') effort = message.output_config?.effort ?? effort;
  return { effort, format: output_config?.format ?? output_format };
}

function normalizeMessages(messages: Message[], capabilities: ModelCapabilities): NormalizedTurn[] {
  const lastUserIndex = messages.findLastIndex(({ role }) => role === 'user');
  const turns: NormalizedTurn[] = [];
  for (const [index, message] of messages.entries()) {
    if (message.role === 'system' && message.clear_at === 'next_user_message' && index < lastUserIndex) continue;
    const turn = normalizeMessage(message, capabilities);
    const previousTurn = turns.at(-1);
    if (previousTurn?.role === turn.role)
      for (const block of turn.content) (previousTurn.content as object[]).push(block);
    else if (turn.content.length > 0) turns.push(turn);
  }
  if (turns[0]?.role !== 'user') {
    turns.unshift({ role: 'user', content: [createTextBlock('(start of the conversation)')] });
  }
  return turns;
}

function normalizeMessage({ role, content }: Message, capabilities: ModelCapabilities): NormalizedTurn {
  const blocks = toBlocks(content);
  if (role === 'assistant') return { role, content: blocks.flatMap(normalizeAssistantBlock) };
  const normalizeBlock = role === 'user' ? normalizeUserBlock : normalizeSystemBlock;
  return {
    role: 'user',
    content: blocks.flatMap<UserTurn['content'][number]>((block) => normalizeBlock(block, capabilities)),
  };
}

function normalizeUserBlock(
  block: ContentBlock,
  capabilities: ModelCapabilities,
): NormalizedToolResult | NormalizedContent[] {
  if (block.type !== 'tool_result') return normalizeContent(block, capabilities);
  const content = toBlocks(block.content).flatMap((nested) => normalizeContent(nested, capabilities));
  return { ...block, content: content.length > 0 ? content : [createTextBlock('(no output)')] };
}

function normalizeAssistantBlock(block: ContentBlock): AssistantTurn['content'] {
  if (block.type === 'tool_use' || block.type === 'thinking') return [block];
  return normalizeContent(block, TEXT_ONLY) as TextBlock[];
}

/** Many chat templates reject a second system message, so its content becomes part of the user turn. */
function normalizeSystemBlock(block: ContentBlock, capabilities: ModelCapabilities): NormalizedContent[] {
  if (block.type === 'tool_addition' || block.type === 'tool_removal') return [];
  if (block.type !== 'text' || block.text.startsWith('<system-reminder>')) return normalizeContent(block, capabilities);
  return [{ ...block, text: `<system-reminder>\n${block.text}\n</system-reminder>` }];
}

/** Converts any block to text and media. Anthropic-specific types, such as web search results, become JSON text. */
function normalizeContent(
  block: ContentBlock | { type: 'tool_reference'; tool_name: string },
  capabilities: ModelCapabilities,
): NormalizedContent[] {
  switch (block.type) {
    case 'text':
      return isBlank(block.text) ? [] : [block];
    case 'image':
      return normalizeMedia(block, capabilities);
    case 'document':
      return [
        ...toBlocks([block.title, block.context].filter(Boolean).join('\n')),
        ...normalizeMedia(block, capabilities),
      ] as NormalizedContent[];
    case 'search_result':
      return [createTextBlock(`${block.title} (${block.source})\n${joinTextBlocks(toBlocks(block.content))}`)];
    case 'tool_reference':
      return [createTextBlock(`The tool ${block.tool_name} is now available.`)];
    default:
      return [createTextBlock(JSON.stringify(block, omitOpaqueFields))];
  }
}

/** A `JSON.stringify` replacer that removes the fields that only Anthropic can interpret. */
const omitOpaqueFields = (key: string, value: unknown): unknown =>
  key.startsWith('encrypted_') || key === 'cache_control' ? undefined : value;

function normalizeMedia(
  block: BlockOfType<'image' | 'document'>,
  capabilities: ModelCapabilities,
): NormalizedContent[] {
  const { source } = block;
  if (source.type === 'text') return toBlocks(source.data) as TextBlock[];
  if (source.type === 'content') {
    return toBlocks(source.content).flatMap((nested) => normalizeContent(nested, capabilities));
  }
  const description = block.type === 'image' ? 'an image' : 'a document';
  if (source.type !== 'base64' && source.type !== 'url') {
    return createOmissionNote(description, 'only Anthropic can read its uploaded files');
  }
  const url = source.type === 'url' ? source.url : '';
  if (!capabilities[`${block.type}s`]) return createOmissionNote(description, 'this model cannot read it', url);
  if (url && !capabilities.mediaUrls) return createOmissionNote(description, 'this server cannot fetch it', url);
  return [block as MediaBlock];
}

function createOmissionNote(description: string, reason: string, url = ''): TextBlock[] {
  warnOnce(`Omitted ${description}: ${reason}.`);
  return [createTextBlock(`[Omitted ${description}${url && ` at ${url}`}: ${reason}.]`)];
}
