// The markup of tool calls and thinking in a model's text (the Hermes format):
//   <tool_call>\n{"name": "NAME", "arguments": {...}}\n</tool_call>
import type { LocalChatMessage, LocalChatTool } from './types.ts';

export const TOOL_CALL_START_TAG = '<tool_call>';
export const TOOL_CALL_END_TAG = '</tool_call>';
export const THINKING_START_TAG = '<think>';
export const THINKING_END_TAG = '</think>';

/** The text between `TOOL_CALL_START_TAG` and the tool name. */
export const TOOL_NAME_PREFIX = '\n{"name": "';

/**
 * The start of the example call in the tool instructions. It has no name or value, since a small model would copy
 * those. A model that copies even this placeholder is treated as starting a call.
 */
export const EXAMPLE_CALL_PREFIX = '{"name": ...';

/** Returns the text between `TOOL_NAME_PREFIX` and the arguments. */
export function formatToolCallHeader(name: string): string {
  return `${JSON.stringify(name).slice(1)}, "arguments":`;
}

/** Returns the start of a call without `TOOL_CALL_START_TAG`, which small models often omit. */
export function formatUntaggedCallPrefix({ name }: LocalChatTool): string {
  return TOOL_NAME_PREFIX.trimStart() + formatToolCallHeader(name);
}

/** Uses the spacing that models generate, so that a call in the history encodes to the tokens in the KV cache. */
export function stringifyWithSpaces(value: unknown): string {
  return JSON.stringify(value, null, 1).replace(/,\n */g, ', ').replace(/\n */g, '');
}

/** Returns the system text for a model whose template does not support tools, or uses another call format. */
export function formatToolInstructions(tools: LocalChatTool[]): string {
  return [
    'You can call these tools:',
    ...tools.map(stringifyWithSpaces),
    '',
    'To call one, write this and wait for its response:',
    `${TOOL_CALL_START_TAG}\n${EXAMPLE_CALL_PREFIX}, "arguments": {...}}\n${TOOL_CALL_END_TAG}`,
  ].join('\n');
}

/** Converts a message's tool calls or tool result to plain text. */
export function inlineToolContent({ role, content, tool_calls = [] }: LocalChatMessage): LocalChatMessage {
  if (role === 'tool') return { role: 'user', content: `<tool_response>\n${content}\n</tool_response>` };
  const calls = tool_calls.map((call) =>
    formatToolCall(call.function.name, stringifyWithSpaces(call.function.arguments)),
  );
  return { role, content: [content, ...calls].filter(Boolean).join('\n') };
}

function formatToolCall(name: string, argumentsJson: string): string {
  return `${TOOL_CALL_START_TAG}${TOOL_NAME_PREFIX}${formatToolCallHeader(name)} ${argumentsJson}}\n${TOOL_CALL_END_TAG}`;
}
