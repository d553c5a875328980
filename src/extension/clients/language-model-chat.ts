// Translates a `vscode.lm` chat request to Anthropic Messages, sends it to the proxy, and streams the response back.
import type {
  Base64ImageSource,
  ContentBlockParam,
  ImageBlockParam,
  MessageCreateParamsBase,
  MessageParam,
  RawMessageStreamEvent,
  TextBlockParam,
  Tool,
} from '@anthropic-ai/sdk/resources/messages';
import * as vscode from 'vscode';
import { readResponseStream } from '../../agent/response-stream.ts';
import { readProxyEventStream, sendProxyRequest } from '../../proxy-client/client.ts';
import { PROXY_HEADERS, type ProxyEndpoint } from '../../proxy-client/protocol.ts';
import { estimateTokensFromBytes, TOKENS_PER_IMAGE } from '../../proxy-client/tokens.ts';
import { decodeTextLenient } from '../../util/encoding.ts';
import { log } from '../../util/logger.ts';
import { showProxyEventsInStatusBar } from './proxy-events.ts';

interface LanguageModelRequest {
  model: vscode.LanguageModelChatInformation;
  messages: readonly vscode.LanguageModelChatRequestMessage[];
  options: vscode.ProvideLanguageModelChatResponseOptions;
}

type MediaBlock = TextBlockParam | ImageBlockParam;

const CACHE_CONTROL = { type: 'ephemeral' } as const;
/** For the models that reject or ignore `tool_choice`. */
const REQUIRED_TOOL_PROMPT = 'Respond with a tool call.';

/** The roles that the stable VS Code API defines. Any other value is the system role. */
const MESSAGE_ROLES: Partial<Record<number, 'user' | 'assistant'>> = {
  [vscode.LanguageModelChatMessageRole.User]: 'user',
  [vscode.LanguageModelChatMessageRole.Assistant]: 'assistant',
};

/** Uses the proxy, so that `request` is priced and capped like any other client's. */
export async function streamLanguageModelResponse(
  endpoint: ProxyEndpoint,
  request: LanguageModelRequest,
  progress: vscode.Progress<vscode.LanguageModelResponsePart>,
  token: vscode.CancellationToken,
): Promise<void> {
  if (token.isCancellationRequested) throw new vscode.CancellationError();
  void showProxyEventsInStatusBar(endpoint);
  const controller = new AbortController();
  const subscription = token.onCancellationRequested(() => controller.abort());
  try {
    const response = await sendProxyRequest(endpoint, {
      path: '/v1/messages',
      headers: { [PROXY_HEADERS.origin]: 'client' },
      body: toMessagesRequest(request),
      signal: controller.signal,
    });
    const { content } = await readResponseStream(readProxyEventStream<RawMessageStreamEvent>(response), (event) => {
      if (event.type === 'text') progress.report(new vscode.LanguageModelTextPart(event.text));
    });
    for (const { id, name, input } of content.filter((block) => block.type === 'tool_use')) {
      progress.report(new vscode.LanguageModelToolCallPart(id, name, input as object));
    }
  } catch (error) {
    throw controller.signal.aborted ? new vscode.CancellationError() : error;
  } finally {
    subscription.dispose();
  }
}

/** Estimates without a request, because VS Code counts every part of every prompt. */
export function estimatePartTokens(part: unknown): number {
  if (part instanceof vscode.LanguageModelDataPart) {
    return part.mimeType.startsWith('image/') ? TOKENS_PER_IMAGE : estimateTokensFromBytes(part.data.length);
  }
  if (part instanceof vscode.LanguageModelTextPart) return estimatePartTokens(part.value);
  const { content } = part as { content?: unknown[] };
  if (content) return content.reduce((sum: number, childPart) => sum + estimatePartTokens(childPart), 0);
  return estimateTokensFromBytes(Buffer.byteLength(typeof part === 'string' ? part : JSON.stringify(part)));
}

function toMessagesRequest({ model, messages, options }: LanguageModelRequest): MessageCreateParamsBase {
  const systemBlocks = messages
    .filter(({ role }) => !MESSAGE_ROLES[role])
    .flatMap(({ content }) => content.flatMap(toMediaBlocks))
    .filter((block) => block.type === 'text');
  const lastSystemBlock = systemBlocks.at(-1);
  if (lastSystemBlock) lastSystemBlock.cache_control = CACHE_CONTROL;
  const tools = options.tools?.map(toAnthropicTool) ?? [];
  const isToolRequired = options.toolMode === vscode.LanguageModelChatToolMode.Required && tools.length > 0;
  const history = toAnthropicMessages(messages);
  if (isToolRequired) history.push({ role: 'user', content: REQUIRED_TOOL_PROMPT });
  const { max_tokens: requestedMaxTokens, temperature } = options.modelOptions ?? {};
  return {
    model: model.id,
    stream: true,
    max_tokens: typeof requestedMaxTokens === 'number' ? requestedMaxTokens : model.maxOutputTokens,
    messages: history,
    // A request without tools or history is rarely continued, so a cache write would only add to its cost.
    ...((tools.length > 0 || history.length > 1) && { cache_control: CACHE_CONTROL }),
    ...(typeof temperature === 'number' && { temperature }),
    ...(systemBlocks.length > 0 && { system: systemBlocks }),
    ...(tools.length > 0 && { tools, tool_choice: { type: isToolRequired ? 'any' : 'auto' } }),
  };
}

function toAnthropicTool({ name, description, inputSchema }: vscode.LanguageModelChatTool): Tool {
  return { name, description, input_schema: { properties: {}, ...inputSchema, type: 'object' } };
}

/** Merges consecutive messages of one role: VS Code sends one message per tool result, and providers expect one in all. */
function toAnthropicMessages(messages: LanguageModelRequest['messages']): MessageParam[] {
  const merged: { role: 'user' | 'assistant'; content: ContentBlockParam[] }[] = [];
  for (const message of messages) {
    const role = MESSAGE_ROLES[message.role];
    if (!role) continue;
    const content = message.content.flatMap(toContentBlocks);
    const previous = merged.at(-1);
    if (previous?.role === role) previous.content.push(...content);
    else if (content.length > 0) merged.push({ role, content });
  }
  return merged;
}

function toContentBlocks(part: unknown): ContentBlockParam[] {
  if (part instanceof vscode.LanguageModelToolCallPart) {
    return [{ type: 'tool_use', id: part.callId, name: part.name, input: part.input }];
  }
  if (part instanceof vscode.LanguageModelToolResultPart) {
    return [{ type: 'tool_result', tool_use_id: part.callId, content: part.content.flatMap(toMediaBlocks) }];
  }
  return toMediaBlocks(part);
}

function toMediaBlocks(part: unknown): MediaBlock[] {
  if (part instanceof vscode.LanguageModelTextPart) return toTextBlocks(part.value);
  if (part instanceof vscode.LanguageModelDataPart) return convertDataPart(part);
  if (part instanceof vscode.LanguageModelPromptTsxPart) return toTextBlocks(JSON.stringify(part.value));
  log.warn('Omitted from a chat request: a part of an unknown type');
  return [];
}

function convertDataPart({ mimeType, data }: vscode.LanguageModelDataPart): MediaBlock[] {
  const bytes = Buffer.from(data);
  if (mimeType.startsWith('image/')) {
    const mediaType = mimeType as Base64ImageSource['media_type'];
    return [{ type: 'image', source: { type: 'base64', media_type: mediaType, data: bytes.toString('base64') } }];
  }
  if (/^text\/|json$/.test(mimeType)) return toTextBlocks(decodeTextLenient(bytes));
  // VS Code's chat also sends internal metadata as data parts, whose `mimeType` is not a media type.
  if (mimeType.includes('/')) log.warn(`Omitted from a chat request: data of type ${mimeType}`);
  return [];
}

function toTextBlocks(text: string): TextBlockParam[] {
  return text.trim() ? [{ type: 'text', text }] : [];
}
