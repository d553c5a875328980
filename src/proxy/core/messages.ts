// The proxy's internal request format, which is Anthropic Messages, and accessors for it.
import { randomUUID } from 'node:crypto';
import type { MessageCreateParamsBase } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import type { ReasoningEffort } from '../../config/model-quirks.ts';

/** Anthropic's newest models have no sampling parameters, but clients still send them. */
export type MessagesRequest = MessageCreateParamsBase & { temperature?: number; top_p?: number; top_k?: number };
export type Message = MessagesRequest['messages'][number];
export type ContentBlock = Exclude<Message['content'], string | undefined>[number];
export type BlockOfType<Type extends ContentBlock['type']> = Extract<ContentBlock, { type: Type }>;
export type TextBlock = BlockOfType<'text'>;

export const createRandomId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll('-', '')}`;

export const createTextBlock = (text: string): TextBlock => ({ type: 'text', text });

export const isBlank = (text: string): boolean => !/\S/.test(text);

/** Returns `content` as an array of blocks. A blank string gives an empty array. */
export function toBlocks(content: string | readonly object[] | null | undefined): ContentBlock[] {
  if (typeof content !== 'string') return (content ?? []) as ContentBlock[];
  return isBlank(content) ? [] : [createTextBlock(content)];
}

/** Joins the text blocks with blank lines, and ignores other block types. */
export function joinTextBlocks(blocks: readonly ContentBlock[]): string {
  let joined = '';
  for (const block of blocks) if (block.type === 'text') joined += joined === '' ? block.text : `\n\n${block.text}`;
  return joined;
}

export const isThinkingRequested = ({ thinking }: MessagesRequest): boolean =>
  !!thinking && thinking.type !== 'disabled';

export const isToolCallRequired = ({ tool_choice }: MessagesRequest): boolean =>
  tool_choice?.type === 'any' || tool_choice?.type === 'tool';

/** Maps the request's thinking parameters to an effort level. Undefined means the model's default. */
export function getReasoningEffort({ thinking, output_config }: MessagesRequest): ReasoningEffort | undefined {
  if (thinking?.type === 'disabled') return 'none';
  const effort = output_config?.effort;
  if (effort) return effort;
  if (thinking?.type !== 'enabled') return thinking ? 'medium' : undefined;
  if (thinking.budget_tokens <= 4096) return 'low';
  return thinking.budget_tokens < 16_000 ? 'medium' : 'high';
}
