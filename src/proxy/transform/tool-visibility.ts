// Determines which tools the model sees, given deferred loading and tools added or removed in mid-conversation.
import type { BetaTool } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { isJsonObject } from '../../util/json.ts';
import { type MessagesRequest, toBlocks } from '../core/messages.ts';

/** A tool that the client defines with a JSON schema. */
export type CustomTool = BetaTool;
type RequestTool = NonNullable<MessagesRequest['tools']>[number];

/** The fields of the content blocks that affect tool visibility. */
interface ToolMention {
  type: string;
  name?: string;
  tool_name?: string;
  content?: unknown;
  tool?: { name?: string; definition?: RequestTool };
}

export const getToolName = (tool: RequestTool): string => ('name' in tool ? tool.name : tool.type);

/** Tools without a schema are Anthropic's built-in tools, which it runs or has trained its models on. */
export const isCustomTool = (tool: RequestTool): tool is CustomTool =>
  'input_schema' in tool && isJsonObject(tool.input_schema);

const isDeferred = (tool: RequestTool): boolean => 'defer_loading' in tool && tool.defer_loading === true;

/** Only Anthropic can run this search, so other providers would never load a tool that is deferred to it. */
const isHostedToolSearch = ({ type }: RequestTool): boolean => type?.startsWith('tool_search_tool') === true;

/** Returns the tools that are active after the last message. A deferred tool is appended once the history refers to it. */
export function getVisibleTools({ tools, messages, tool_choice }: MessagesRequest): RequestTool[] {
  const declaredTools = new Map((tools ?? []).map((tool) => [getToolName(tool), tool]));
  const includesDeferred = tools?.some(isHostedToolSearch);
  const visibleTools = new Map([...declaredTools].filter(([, tool]) => includesDeferred || !isDeferred(tool)));
  const removedNames = new Set<string>();
  const showTool = (name = ''): void => {
    const tool = declaredTools.get(name);
    if (tool && !removedNames.has(name)) visibleTools.set(name, tool);
  };
  const applyMention = ({ type, name, tool_name, content, tool }: ToolMention): void => {
    if (type === 'tool_use' || type === 'tool_reference') showTool(name ?? tool_name);
    else if (type === 'tool_result' && Array.isArray(content)) content.forEach(applyMention);
    else if (type === 'tool_addition' || type === 'tool_removal') {
      const changedName = tool?.definition ? getToolName(tool.definition) : (tool?.name ?? '');
      if (tool?.definition) declaredTools.set(changedName, tool.definition);
      if (type === 'tool_removal') {
        removedNames.add(changedName);
        visibleTools.delete(changedName);
      } else removedNames.delete(changedName);
      showTool(changedName);
    }
  };
  for (const { content } of messages) {
    if (typeof content !== 'string') (toBlocks(content) as ToolMention[]).forEach(applyMention);
  }
  if (tool_choice?.type === 'tool') showTool(tool_choice.name);
  return [...visibleTools.values()];
}
