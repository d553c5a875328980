// Helpers for messages and content blocks in the Anthropic Messages format.

import type { ContentBlockParam, TextBlockParam, ToolResultBlockParam } from '@anthropic-ai/sdk/resources/messages';
import { estimateTokensFromBytes, TOKENS_PER_IMAGE } from '../proxy-client/tokens.ts';
import { isJsonObject } from '../util/json.ts';
import { truncateMiddle } from '../util/text.ts';
import { REMINDER_CLOSING_TAG, REMINDER_OPENING_TAG, wrapInTag } from './markers.ts';

export const MAX_TOOL_NAME_LENGTH = 64;

export type ContentBlock = ContentBlockParam;

export interface Message {
  role: 'user' | 'assistant';
  content: ContentBlock[];
}

/** A leading space keeps `text` from being a reminder, whatever it contains. */
export const createTextBlock = (text: string): TextBlockParam => ({
  type: 'text',
  text: text.startsWith(REMINDER_OPENING_TAG) ? ` ${text}` : text,
});

/** Returns a block with text from Roundhouse. It must be a top-level block of a user message: see `quoteMarkers`. */
export const createReminderBlock = (text: string): TextBlockParam => ({
  type: 'text',
  text: REMINDER_OPENING_TAG + text + REMINDER_CLOSING_TAG,
});

/** Returns the `texts` that no reminder in `messages` has. */
export const omitSentReminders = (texts: string[], messages: readonly Message[]): string[] =>
  texts.filter((text) => {
    const reminderText = createReminderBlock(text).text;
    return !messages.some(({ content }) =>
      content.some((block) => block.type === 'text' && block.text === reminderText),
    );
  });

type DataTag = 'environment' | 'cleared-steps' | 'memory';

export const createDataBlock = (tag: DataTag, lines: string[]): TextBlockParam =>
  createTextBlock(wrapInTag(tag, lines.join('\n')));

export const isDataBlock = (block: ContentBlock, tag: DataTag): boolean =>
  block.type === 'text' && block.text.startsWith(`<${tag}`);

export const createErrorResult = (toolUseId: string, message: string): ToolResultBlockParam => ({
  type: 'tool_result',
  tool_use_id: toolUseId,
  content: message || 'The call failed.',
  is_error: true,
});

/** Providers reject a history with a call whose input is not an object, or whose name has special characters. */
export function toValidBlock(block: ContentBlock): ContentBlock {
  if (block.type !== 'tool_use') return block;
  const name = block.name.replaceAll(/[^\w-]/g, '_').slice(0, MAX_TOOL_NAME_LENGTH) || '_';
  return { ...block, name, input: isJsonObject(block.input) ? block.input : { arguments: block.input } };
}

/** Joins the text blocks, with `[image]` for each image. */
export function extractText(content: ToolResultBlockParam['content'] | ContentBlock[]): string {
  if (typeof content === 'string') return content;
  return (content ?? [])
    .flatMap((block) => (block.type === 'text' ? block.text : block.type === 'image' ? '[image]' : []))
    .join('\n');
}

/** Estimates from the size of the JSON, with a fixed count for each base64 image. */
export function estimateTokens(value: unknown): number {
  let imageCount = 0;
  const json = JSON.stringify(value, (_key, child: { type?: unknown } | null) => {
    if (child?.type !== 'base64') return child;
    imageCount++;
    return undefined;
  });
  return estimateTokensFromBytes(Buffer.byteLength(json)) + imageCount * TOKENS_PER_IMAGE;
}

export const removeThinking = (messages: Message[]): Message[] =>
  messages.map(({ role, content }) => ({ role, content: content.filter(({ type }) => !type.endsWith('thinking')) }));

export const removeImages = (messages: Message[]): Message[] =>
  messages.map(({ role, content }) => ({ role, content: content.map(replaceImageWithNote) }));

function replaceImageWithNote(block: ContentBlock): ContentBlock {
  if (block.type === 'image') return createTextBlock('[An image was here, but the provider rejected it.]');
  if (block.type !== 'tool_result' || !Array.isArray(block.content)) return block;
  return { ...block, content: (block.content as ContentBlock[]).map(replaceImageWithNote) } as ContentBlock;
}

/** Returns `result` itself if its text has at most `maxCharacters`. */
export function truncateToolResult(result: ToolResultBlockParam, maxCharacters: number): ToolResultBlockParam {
  const text = extractText(result.content);
  return text.length > maxCharacters ? { ...result, content: truncateMiddle(text, maxCharacters) } : result;
}
