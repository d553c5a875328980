// Keeps text from files, pages, commands, memory and MCP servers from being read as one of Roundhouse's markers.
import { hash } from 'node:crypto';
import type { MessageCreateParamsBase, MessageParam } from '@anthropic-ai/sdk/resources/messages';
import { isJsonObject } from '../util/json.ts';

export const REMINDER_OPENING_TAG = '<system-reminder>';
export const REMINDER_CLOSING_TAG = '</system-reminder>';

const QUOTE_PREFIX = 'quoted-';
const TAG_START = String.raw`[<＜][\s/\\\p{Cf}]*`;
/** A name that is already quoted gets one more prefix, so that unquoting restores any text exactly. */
const TAG_NAME = String.raw`(?:${QUOTE_PREFIX})*system[-_\s\p{Pd}\p{Cf}]*reminder`;
const REMINDER_TAG = new RegExp(`(${TAG_START})(?=${TAG_NAME})`, 'giu');
const QUOTED_REMINDER_TAG = new RegExp(`(${TAG_START})${QUOTE_PREFIX}(?=${TAG_NAME})`, 'giu');

/** Turns `<system-reminder>`, in any case or spacing, into `<quoted-system-reminder>`. */
const quoteText = (text: string): string => text.replaceAll(REMINDER_TAG, `$1${QUOTE_PREFIX}`);

/** Applies `transform` to each string of a JSON value, except base64 data. */
export function mapStrings<Value>(value: Value, transform: (text: string) => string): Value {
  if (typeof value === 'string') return transform(value) as Value;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, transform)) as Value;
  if (!isJsonObject(value) || value.type === 'base64') return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapStrings(item, transform)])) as Value;
}

/** Only a whole text block of a user message is a reminder, and only `createReminderBlock` returns such a block. */
function quoteMessage(message: MessageParam): MessageParam {
  if (message.role !== 'user') return message;
  if (typeof message.content === 'string') return { ...message, content: quoteText(message.content) };
  const content = message.content.map((block) => {
    const isReminder =
      block.type === 'text' && block.text.startsWith(REMINDER_OPENING_TAG) && block.text.endsWith(REMINDER_CLOSING_TAG);
    if (!isReminder) return mapStrings(block, quoteText);
    const body = block.text.slice(REMINDER_OPENING_TAG.length, -REMINDER_CLOSING_TAG.length);
    return { ...block, text: REMINDER_OPENING_TAG + quoteText(body) + REMINDER_CLOSING_TAG };
  });
  return { ...message, content };
}

/** Quotes each reminder tag in `request` that Roundhouse did not write. The stored history keeps the original text. */
export const quoteMarkers = <Request extends Pick<MessageCreateParamsBase, 'messages' | 'tools'>>(
  request: Request,
): Request => ({
  ...request,
  tools: mapStrings(request.tools, quoteText),
  messages: request.messages.map(quoteMessage),
});

/** Reverses `quoteMarkers` in the input of a tool call, so that text which the model copied matches its source. */
export const unquoteMarkers = (input: unknown): unknown =>
  mapStrings(input, (text) => text.replaceAll(QUOTED_REMINDER_TAG, '$1'));

/** Encloses `text` in `<tagName attributes>`. If `text` could close that tag, the name gets a hash of `text` as suffix. */
export function wrapInTag(tagName: string, text: string, attributes = ''): string {
  const canCloseTag = new RegExp(String.raw`<\s*/\s*${tagName}\b`, 'i').test(text);
  const name = canCloseTag ? `${tagName}-${hash('sha256', text).slice(0, 12)}` : tagName;
  return `<${name}${attributes && ` ${attributes}`}>\n${text}\n</${name}>`;
}
