// Builds an internal request from the parts that OpenAI's chat completions and Responses APIs have in common.
import type { JsonObject } from '../../../util/json.ts';
import {
  type ContentBlock,
  createTextBlock,
  isBlank,
  type MessagesRequest,
  type TextBlock,
} from '../../core/messages.ts';
import { warnOnce } from '../../core/warnings.ts';
import { allowAbsent, checkBoolean, checkName, checkNumber, requireOneOf } from '../validators.ts';
import { createParameterError } from './errors.ts';
import { decodeReasoningState, type ReasoningState } from './reasoning-state.ts';
import { type ToolSelection, ToolTable } from './tools.ts';

/** The fields that have the same name and meaning in both APIs. */
export interface SharedFields {
  model: string;
  stream?: boolean | null;
  temperature?: number | null;
  top_p?: number | null;
  parallel_tool_calls?: boolean | null;
}

export interface GenerationOptions {
  maxTokens?: number | null;
  toolSelection: ToolSelection;
  effort?: string | null;
  /** The client asks for reasoning text, even if it names no effort. */
  requestsSummary?: boolean;
  format?: { type: string; schema?: JsonObject | null } | null;
}

export const SHARED_FIELD_VALIDATORS = {
  model: checkName,
  stream: allowAbsent(checkBoolean),
  temperature: allowAbsent(checkNumber),
  top_p: allowAbsent(checkNumber),
  parallel_tool_calls: allowAbsent(checkBoolean),
};
export const checkEffort = allowAbsent(requireOneOf('none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'));
export const checkToolMode = requireOneOf('auto', 'none', 'required');
export const checkFormatType = requireOneOf('text', 'json_object', 'json_schema');

/** The output limit is optional for these clients, but required internally. A model's lower limit replaces it. */
const DEFAULT_MAX_TOKENS = 32_000;
const JSON_MODE_INSTRUCTION = 'Respond with one valid JSON object, with no code fence and no other text.';
const DATA_URL_HEADER = /^data:([^;,]+)(;[^;,]+)*;base64,/;
const MAX_DATA_URL_HEADER_LENGTH = 256;

export class RequestBuilder {
  readonly tools = new ToolTable();
  /** See `InboundRequest.overheadByteCount`. */
  overheadByteCount = 0;
  readonly #system: TextBlock[] = [];
  readonly #messages: { role: 'user' | 'assistant'; content: ContentBlock[] }[] = [];

  /** Consecutive blocks of one role form one message. */
  appendBlock(role: 'user' | 'assistant', block: ContentBlock): void {
    const lastMessage = this.#messages.at(-1);
    if (lastMessage?.role === role) lastMessage.content.push(block);
    else this.#messages.push({ role, content: [block] });
  }

  /** Few models accept a system message after the first turn, so a later one becomes marked user text. */
  appendMessage(role: string, blocks: ContentBlock[]): void {
    for (const block of blocks) {
      if (role === 'user' || role === 'assistant') this.appendBlock(role, block);
      else if (block.type !== 'text') this.appendBlock('user', block);
      else if (isBlank(block.text)) continue;
      else if (this.#messages.length === 0) this.#system.push(block);
      else this.appendBlock('user', createTextBlock(`<system-reminder>\n${block.text}\n</system-reminder>`));
    }
  }

  appendToolResult(callId: string, content: string | ContentBlock[]): void {
    this.appendBlock('user', { type: 'tool_result', tool_use_id: callId, content } as ContentBlock);
  }

  /** Decodes reasoning state that the client has sent back. State that cannot be decoded is omitted. */
  readReasoningState(encoded: string): ReasoningState {
    const state = decodeReasoningState(encoded);
    if (!state) warnOnce('Omitted reasoning state that this proxy did not create, or that the client has changed.');
    this.overheadByteCount += encoded.length;
    for (const entry of state ?? []) if (entry) this.overheadByteCount -= Buffer.byteLength(entry[0]) + entry[1].length;
    return state ?? [];
  }

  build(fields: SharedFields, options: GenerationOptions): MessagesRequest {
    const { effort, format } = options;
    const system = this.#system;
    const messages = this.#messages;
    // Providers reject a request that has only a system prompt.
    if (messages.length === 0) messages.push({ role: 'user', content: system.splice(0) });
    const schema = format?.type === 'json_schema' ? format.schema : undefined;
    if (format && format.type !== 'text' && !schema) system.push(createTextBlock(JSON_MODE_INSTRUCTION));
    const body: MessagesRequest = {
      model: fields.model,
      max_tokens: options.maxTokens ?? DEFAULT_MAX_TOKENS,
      stream: fields.stream === true,
      system: system.length > 0 ? system : undefined,
      messages,
      ...this.tools.toRequestFields(options.toolSelection, fields.parallel_tool_calls !== false),
    };
    for (const name of ['temperature', 'top_p'] as const) {
      const value = fields[name];
      if (value !== undefined && value !== null) body[name] = value;
    }
    if (effort === 'none') body.thinking = { type: 'disabled' };
    else if (effort || options.requestsSummary) body.thinking = { type: 'adaptive', display: 'summarized' };
    if (effort && effort !== 'none') body.output_config = { effort: (effort === 'minimal' ? 'low' : effort) as 'low' };
    if (schema) body.output_config = { ...body.output_config, format: { type: 'json_schema', schema } };
    // These clients expect automatic prompt caching. A cache write costs extra, so a single question gets none.
    if (body.tools || messages.length > 1) {
      markCacheBreakpoint(system);
      markCacheBreakpoint(messages.findLast(({ role }) => role === 'user')?.content ?? []);
    }
    return body;
  }
}

function markCacheBreakpoint(blocks: ContentBlock[]): void {
  const block = blocks.findLast((candidate) => candidate.type !== 'text' || !isBlank(candidate.text));
  if (block) (block as TextBlock).cache_control = { type: 'ephemeral' };
}

/** Logs each of `fieldNames` that `body` sets to a value other than its default. */
export function warnOfOmittedFields(body: object, fieldNames: string[]): void {
  for (const name of fieldNames) {
    if ((body as JsonObject)[name]) warnOnce(`Omitted the field ${name}, which the proxy does not translate.`);
  }
}

/** `url` is an HTTP URL or a base64 data URL. `param` is its path in the request. */
export function createMediaBlock(type: 'image' | 'document', url: string, param: string): ContentBlock {
  if (/^https?:\/\//i.test(url)) return { type, source: { type: 'url', url } };
  const [header, mediaType] = DATA_URL_HEADER.exec(url.slice(0, MAX_DATA_URL_HEADER_LENGTH)) ?? [];
  if (!header || !mediaType) throw createParameterError(param, 'must be an http(s) URL or a base64 data URL.');
  const data = url.slice(header.length);
  if (mediaType.startsWith('image/')) {
    const media_type = mediaType === 'image/jpg' ? 'image/jpeg' : mediaType;
    return { type: 'image', source: { type: 'base64', media_type, data } } as ContentBlock;
  }
  if (type === 'image') throw createParameterError(param, `must be an image, not ${mediaType}.`);
  if (mediaType === 'application/pdf') return { type, source: { type: 'base64', media_type: mediaType, data } };
  if (/^text\/|json$|xml$/.test(mediaType)) return createTextBlock(Buffer.from(data, 'base64').toString());
  throw createParameterError(param, `must be a PDF, an image or text, not ${mediaType}.`);
}

/** `fileData` is a data URL, or a PDF as bare base64. */
export const createFileBlock = (fileData: string, param: string): ContentBlock =>
  createMediaBlock(
    'document',
    fileData.startsWith('JVBER') ? `data:application/pdf;base64,${fileData}` : fileData,
    param,
  );
