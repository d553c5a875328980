// Encodes neutral events as chat completion chunks, or as one chat completion.
import { getPromptTokenCount } from '../../../proxy-client/tokens.ts';
import { createRandomId } from '../../core/messages.ts';
import type { BlockHeader, FinishEvent, NeutralEvent } from '../../core/stream-events.ts';
import { getIncompleteReason } from '../openai/errors.ts';
import { encodeReasoningState, type ReasoningState } from '../openai/reasoning-state.ts';
import { type ClientTool, extractCustomInput, type ToolTable } from '../openai/tools.ts';
import type { EncoderOptions, ResponseEncoder } from '../protocol.ts';
import type { ResponseWriter } from '../response-writer.ts';
import type { ChatRequest } from './request.ts';

interface ToolCall {
  id: string;
  tool: ClientTool;
  argumentsJson: string;
  /** The thinking since the previous call. It is appended to the id, which is all that every client sends back. */
  state: ReasoningState;
}

export class ChatCompletionEncoder implements ResponseEncoder {
  readonly #writer: ResponseWriter;
  readonly #tools: ToolTable;
  readonly #isStream: boolean;
  readonly #includesUsage: boolean;
  /** Calls are withheld until the end, because their ids cannot change once they are sent. */
  readonly #defersCalls: boolean;
  /** The JSON of the completion, or of each chunk, up to the value of `choices`. */
  readonly #jsonPrefix: string;
  #hasStarted = false;
  #blockType: BlockHeader['type'] = 'text';
  #blockText = '';
  #content = '';
  #reasoning = '';
  #state: ReasoningState = [];
  #call: ToolCall | undefined;
  readonly #deferredCalls: ToolCall[] = [];
  #sentCallCount = 0;

  constructor(writer: ResponseWriter, options: EncoderOptions, request: ChatRequest, tools: ToolTable) {
    this.#writer = writer;
    this.#tools = tools;
    this.#isStream = request.stream === true;
    this.#includesUsage = request.stream_options?.include_usage === true;
    this.#defersCalls = !this.#isStream || options.hasTrailingReasoning;
    const object = this.#isStream ? 'chat.completion.chunk' : 'chat.completion';
    const created = Math.floor(Date.now() / 1000);
    this.#jsonPrefix = `{"id":"${createRandomId('chatcmpl')}","object":"${object}","created":${created},"model":${JSON.stringify(options.model)},"choices":`;
  }

  encode(event: NeutralEvent): void {
    if (!this.#hasStarted) {
      this.#hasStarted = true;
      this.#writeDelta('{"role":"assistant","content":""}');
    }
    if (event.type === 'block_delta') this.#appendText(event.text);
    else if (event.type === 'block_start') this.#startBlock(event.block);
    else if (event.type === 'block_end') this.#endBlock(event.signature, event.isTruncated);
    else this.#finish(event);
  }

  #startBlock(block: BlockHeader): void {
    this.#blockType = block.type;
    this.#blockText = '';
    if (block.type === 'text') this.#state.push(null);
    if (block.type !== 'tool_use') return;
    const tool = this.#tools.getClientTool(block.name);
    const call = { id: block.id, tool, argumentsJson: '', state: this.#state };
    this.#state = [];
    // The input of a custom tool is known only once the JSON around it is complete.
    if (this.#defersCalls || tool.type === 'custom') this.#call = call;
    else this.#writeCall(call);
  }

  #appendText(text: string): void {
    if (this.#blockType === 'text') {
      if (this.#isStream) this.#writeDelta(`{"content":${JSON.stringify(text)}}`);
      else this.#content += text;
    } else if (this.#blockType === 'thinking') {
      this.#blockText += text;
      this.#writeDelta(`{"reasoning_content":${JSON.stringify(text)}}`);
    } else if (this.#call) this.#call.argumentsJson += text;
    else {
      this.#writeDelta(
        JSON.stringify({ tool_calls: [{ index: this.#sentCallCount - 1, function: { arguments: text } }] }),
      );
    }
  }

  #endBlock(signature?: string, isTruncated?: boolean): void {
    if (this.#blockType === 'thinking') {
      this.#reasoning += this.#blockText;
      if (signature) this.#state.push([this.#blockText, signature]);
    }
    const call = this.#call;
    this.#call = undefined;
    if (!call || isTruncated) return;
    if (this.#defersCalls) this.#deferredCalls.push(call);
    else this.#writeCall(call);
  }

  #finish(event: FinishEvent): void {
    const calls = this.#deferredCalls;
    calls.at(-1)?.state.push(...this.#state);
    const incompleteReason = getIncompleteReason(event);
    const completeReason = calls.length + this.#sentCallCount > 0 ? 'tool_calls' : 'stop';
    const finish_reason = incompleteReason === 'max_output_tokens' ? 'length' : (incompleteReason ?? completeReason);
    if (this.#isStream) {
      for (const call of calls) this.#writeCall(call);
      this.#writeDelta('{}', `"${finish_reason}"`);
      const usageFrame = this.#includesUsage ? `data: ${this.#jsonPrefix}[],"usage":${formatUsage(event)}}\n\n` : '';
      this.#writer.writeFrames(`${usageFrame}data: [DONE]\n\n`);
      return;
    }
    const message = {
      role: 'assistant',
      content: this.#content || (calls.length > 0 ? null : ''),
      refusal: null,
      reasoning_content: this.#reasoning || undefined,
      tool_calls: calls.length > 0 ? calls.map(toToolCallJson) : undefined,
    };
    const choices = JSON.stringify([{ index: 0, message, logprobs: null, finish_reason }]);
    this.#writer.writeJson(`${this.#jsonPrefix}${choices},"usage":${formatUsage(event)}}`);
  }

  #writeCall(call: ToolCall): void {
    this.#writeDelta(JSON.stringify({ tool_calls: [{ index: this.#sentCallCount++, ...toToolCallJson(call) }] }));
  }

  #writeDelta(deltaJson: string, finishReasonJson = 'null'): void {
    if (!this.#isStream) return;
    this.#writer.writeFrames(
      `data: ${this.#jsonPrefix}[{"index":0,"delta":${deltaJson},"finish_reason":${finishReasonJson}}]}\n\n`,
    );
  }
}

function toToolCallJson({ id: callId, tool: { type, name }, argumentsJson, state }: ToolCall): object {
  const id = state.some(Boolean) ? callId + encodeReasoningState(state) : callId;
  if (type === 'custom') return { id, type, custom: { name, input: extractCustomInput(argumentsJson) } };
  return { id, type: 'function', function: { name, arguments: argumentsJson } };
}

function formatUsage({ usage, reasoningTokenCount = 0 }: FinishEvent): string {
  const promptTokens = getPromptTokenCount(usage);
  return JSON.stringify({
    prompt_tokens: promptTokens,
    completion_tokens: usage.output_tokens,
    total_tokens: promptTokens + usage.output_tokens,
    prompt_tokens_details: {
      cached_tokens: usage.cache_read_input_tokens,
      cache_write_tokens: usage.cache_creation_input_tokens,
    },
    completion_tokens_details: { reasoning_tokens: reasoningTokenCount },
  });
}
