// Encodes neutral events as Responses stream events, or as one response object. Each block is one output item.
import { getPromptTokenCount } from '../../../proxy-client/tokens.ts';
import { parseJsonLossless } from '../../../util/json.ts';
import type { ApiError } from '../../core/api-error.ts';
import { createRandomId } from '../../core/messages.ts';
import type { BlockHeader, FinishEvent, NeutralEvent } from '../../core/stream-events.ts';
import { getIncompleteReason, toOpenAiError } from '../openai/errors.ts';
import { encodeReasoningState } from '../openai/reasoning-state.ts';
import { extractCustomInput, type ToolTable } from '../openai/tools.ts';
import type { ResponseEncoder } from '../protocol.ts';
import type { ResponseWriter } from '../response-writer.ts';
import type { ResponsesRequest } from './request.ts';

type OutputItem = { id: string } & (
  | { type: 'message'; role: 'assistant' }
  | { type: 'reasoning' }
  | { type: 'function_call' | 'custom_tool_call'; call_id: string; name: string; namespace?: string }
  | { type: 'tool_search_call'; call_id: string; execution: 'client' }
);

export class ResponsesEncoder implements ResponseEncoder {
  readonly #writer: ResponseWriter;
  readonly #tools: ToolTable;
  readonly #isStream: boolean;
  /** The JSON of the response's fields that never change, without its closing brace. */
  readonly #responsePrefix: string;
  readonly #encodedItems: string[] = [];
  #sequenceNumber = 0;
  #item: OutputItem | undefined;
  #itemText = '';
  /** The JSON fields that locate the open item in each of its events. */
  #itemLocation = '';

  constructor(writer: ResponseWriter, model: string, request: ResponsesRequest, tools: ToolTable) {
    this.#writer = writer;
    this.#tools = tools;
    this.#isStream = request.stream === true;
    this.#responsePrefix = JSON.stringify({
      ...createResponseIdentity(),
      model,
      store: false,
      previous_response_id: null,
      instructions: request.instructions ?? null,
      max_output_tokens: request.max_output_tokens ?? null,
      metadata: request.metadata ?? {},
      parallel_tool_calls: request.parallel_tool_calls ?? true,
      reasoning: request.reasoning ?? null,
      temperature: request.temperature ?? null,
      top_p: request.top_p ?? null,
      text: request.text ?? { format: { type: 'text' } },
      tool_choice: request.tool_choice ?? 'auto',
      tools: request.tools ?? [],
    }).slice(0, -1);
  }

  encode(event: NeutralEvent): void {
    if (this.#isStream && this.#sequenceNumber === 0) {
      const response = `"response":${this.#formatResponse('in_progress')}`;
      this.#writeEvent('created', response);
      this.#writeEvent('in_progress', response);
    }
    if (event.type === 'block_delta') this.#appendText(event.text);
    else if (event.type === 'block_start') this.#startItem(event.block);
    else if (event.type === 'block_end') this.#endItem(event.signature, event.isTruncated);
    else this.#finish(event);
  }

  formatErrorFrame(error: ApiError): string {
    return formatFailureEvents(error, this.#sequenceNumber, JSON.parse(this.#formatResponse('failed')));
  }

  #startItem(block: BlockHeader): void {
    const item = this.#createItem(block);
    this.#item = item;
    this.#itemText = '';
    this.#itemLocation = `"item_id":"${item.id}","output_index":${this.#encodedItems.length}`;
    if (item.type === 'message') {
      this.#writeItemAdded({ ...item, status: 'in_progress', content: [] });
      this.#writeItemEvent('content_part.added', `"content_index":0,"part":${formatTextPart('""')}`);
    } else if (item.type === 'reasoning') this.#writeItemAdded({ ...item, summary: [] });
    else if (item.type === 'function_call') this.#writeItemAdded({ ...item, status: 'in_progress', arguments: '' });
  }

  #createItem(block: BlockHeader): OutputItem {
    if (block.type !== 'tool_use') {
      if (block.type === 'thinking') return { id: createRandomId('rs'), type: 'reasoning' };
      return { id: createRandomId('msg'), type: 'message', role: 'assistant' };
    }
    const { type, name, namespace } = this.#tools.getClientTool(block.name);
    if (type === 'tool_search') {
      return { id: createRandomId('tsc'), type: 'tool_search_call', call_id: block.id, execution: 'client' };
    }
    const call = { call_id: block.id, name, namespace: namespace ?? undefined };
    if (type === 'custom') return { id: createRandomId('ctc'), type: 'custom_tool_call', ...call };
    return { id: createRandomId('fc'), type: 'function_call', ...call };
  }

  #appendText(text: string): void {
    const isFirstDelta = this.#itemText === '';
    this.#itemText += text;
    if (!this.#isStream) return;
    const type = this.#item?.type;
    const delta = `"delta":${JSON.stringify(text)}`;
    if (type === 'message') this.#writeItemEvent('output_text.delta', `"content_index":0,${delta},"logprobs":[]`);
    else if (type === 'function_call') this.#writeItemEvent('function_call_arguments.delta', delta);
    else if (type === 'reasoning') {
      if (isFirstDelta) {
        this.#writeItemEvent('reasoning_summary_part.added', `"summary_index":0,"part":${formatSummaryPart('""')}`);
      }
      this.#writeItemEvent('reasoning_summary_text.delta', `"summary_index":0,${delta}`);
    }
  }

  #endItem(signature?: string, isTruncated?: boolean): void {
    const item = this.#item as OutputItem;
    const text = this.#itemText;
    // Clients run a call when its item is done, so truncated input that could still be valid must not reach them.
    if (isTruncated && item.type !== 'function_call') return;
    const textJson = JSON.stringify(item.type === 'custom_tool_call' ? extractCustomInput(text) : text);
    const status = `"status":"${isTruncated ? 'incomplete' : 'completed'}"`;
    let fields: string;
    switch (item.type) {
      case 'message':
        this.#writeItemEvent('output_text.done', `"content_index":0,"text":${textJson},"logprobs":[]`);
        this.#writeItemEvent('content_part.done', `"content_index":0,"part":${formatTextPart(textJson)}`);
        fields = `${status},"content":[${formatTextPart(textJson)}]`;
        break;
      case 'reasoning': {
        const part = text && formatSummaryPart(textJson);
        if (part) {
          this.#writeItemEvent('reasoning_summary_text.done', `"summary_index":0,"text":${textJson}`);
          this.#writeItemEvent('reasoning_summary_part.done', `"summary_index":0,"part":${part}`);
        }
        const state = signature ? `"${encodeReasoningState([[text, signature]])}"` : 'null';
        fields = `"summary":[${part}],"encrypted_content":${state}`;
        break;
      }
      case 'function_call':
        this.#writeItemEvent(
          'function_call_arguments.done',
          `"name":${JSON.stringify(item.name)},"arguments":${textJson}`,
        );
        fields = `${status},"arguments":${textJson}`;
        break;
      case 'custom_tool_call':
        this.#writeItemAdded({ ...item, status: 'in_progress', input: '' });
        this.#writeItemEvent('custom_tool_call_input.delta', `"delta":${textJson}`);
        this.#writeItemEvent('custom_tool_call_input.done', `"input":${textJson}`);
        fields = `${status},"input":${textJson}`;
        break;
      case 'tool_search_call':
        this.#writeItemAdded({ ...item, status: 'in_progress', arguments: {} });
        fields = `${status},"arguments":${JSON.stringify(parseJsonLossless(text))}`;
    }
    const itemJson = `${JSON.stringify(item).slice(0, -1)},${fields}}`;
    this.#writeEvent('output_item.done', `"output_index":${this.#encodedItems.length},"item":${itemJson}`);
    this.#encodedItems.push(itemJson);
  }

  #finish(event: FinishEvent): void {
    const reason = getIncompleteReason(event);
    const status = reason ? 'incomplete' : 'completed';
    const response = this.#formatResponse(status, reason && `{"reason":"${reason}"}`, formatUsage(event));
    if (this.#isStream) this.#writeEvent(status, `"response":${response}`);
    else this.#writer.writeJson(response);
  }

  #formatResponse(status: string, incompleteDetailsJson = 'null', usageJson = 'null'): string {
    return `${this.#responsePrefix},"status":"${status}","error":null,"incomplete_details":${incompleteDetailsJson},"output":[${this.#encodedItems.join(',')}],"usage":${usageJson}}`;
  }

  #writeItemAdded(item: object): void {
    this.#writeEvent('output_item.added', `"output_index":${this.#encodedItems.length},"item":${JSON.stringify(item)}`);
  }

  #writeItemEvent(name: string, fieldsJson: string): void {
    this.#writeEvent(name, `${this.#itemLocation},${fieldsJson}`);
  }

  #writeEvent(name: string, fieldsJson: string): void {
    if (this.#isStream) this.#writer.writeFrames(formatEvent(`response.${name}`, this.#sequenceNumber++, fieldsJson));
  }
}

/** Events are concatenated from JSON text, because a long text occurs in four events and is serialized only once. */
const formatEvent = (type: string, sequenceNumber: number, fieldsJson: string): string =>
  `event: ${type}\ndata: {"type":"${type}","sequence_number":${sequenceNumber},${fieldsJson}}\n\n`;

const formatTextPart = (textJson: string): string =>
  `{"type":"output_text","text":${textJson},"annotations":[],"logprobs":[]}`;

const formatSummaryPart = (textJson: string): string => `{"type":"summary_text","text":${textJson}}`;

const createResponseIdentity = (): object => ({
  id: createRandomId('resp'),
  object: 'response',
  created_at: Math.floor(Date.now() / 1000),
});

/** OpenAI's SDK throws on the `error` event, and Codex reads `response.failed`. */
export function formatFailureEvents(
  apiError: ApiError,
  sequenceNumber = 0,
  response: object = { ...createResponseIdentity(), status: 'failed', output: [] },
): string {
  const error = toOpenAiError(apiError);
  const { message, param } = error;
  const code = error.code ?? (apiError.status < 500 ? 'invalid_prompt' : 'server_error');
  const failedResponse = JSON.stringify({ ...response, error: { code, message } });
  return (
    formatEvent('error', sequenceNumber, JSON.stringify({ code, message, param, error }).slice(1, -1)) +
    formatEvent('response.failed', sequenceNumber + 1, `"response":${failedResponse}`)
  );
}

function formatUsage({ usage, reasoningTokenCount = 0 }: FinishEvent): string {
  const inputTokens = getPromptTokenCount(usage);
  return JSON.stringify({
    input_tokens: inputTokens,
    input_tokens_details: {
      cached_tokens: usage.cache_read_input_tokens,
      cache_write_tokens: usage.cache_creation_input_tokens,
    },
    output_tokens: usage.output_tokens,
    output_tokens_details: { reasoning_tokens: reasoningTokenCount },
    total_tokens: inputTokens + usage.output_tokens,
  });
}
