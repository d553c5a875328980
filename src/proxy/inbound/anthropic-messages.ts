// The Anthropic Messages API as clients see it: `POST /v1/messages`, streamed or not.
import type { ProxyStopFields, TokenUsage } from '../../proxy-client/protocol.ts';
import type { ApiError } from '../core/api-error.ts';
import { createRandomId } from '../core/messages.ts';
import type { BlockHeader, FinishEvent, NeutralEvent } from '../core/stream-events.ts';
import { createTokenUsage } from '../core/usage-meter.ts';
import { validateMessagesRequest } from './messages-validation.ts';
import type { EncoderOptions, InboundProtocol, InboundRequest, ResponseEncoder } from './protocol.ts';
import { type EncodedError, formatSseEvent, getRetryHeaders, type ResponseWriter } from './response-writer.ts';

export const anthropicMessages: InboundProtocol = {
  name: 'anthropic-messages',
  keepAliveFrame: formatSseEvent('ping', '{"type":"ping"}'),
  parseRequest(json, purpose): InboundRequest {
    // This protocol is the internal format, so the body needs no conversion.
    const body = validateMessagesRequest(json, purpose);
    const Encoder = body.stream ? MessageStreamEncoder : MessageBodyEncoder;
    return { body, createEncoder: (writer, options) => new Encoder(writer, options) };
  },
  encodeError,
};

const EMPTY_BLOCK_FIELDS = { text: { text: '' }, thinking: { thinking: '', signature: '' }, tool_use: { input: {} } };
/** For each block type, the JSON of its delta from the value of `type` to the key of the text. */
const DELTA_TYPE_AND_KEY = {
  text: '"text_delta","text"',
  thinking: '"thinking_delta","thinking"',
  tool_use: '"input_json_delta","partial_json"',
};

/** Encodes neutral events as server-sent events. */
class MessageStreamEncoder implements ResponseEncoder {
  readonly #writer: ResponseWriter;
  readonly #options: EncoderOptions;
  #hasStarted = false;
  #blockIndex = -1;
  /** The open block's delta frame up to its text. Precomputed, because deltas are most of a stream. */
  #deltaPrefix = '';

  constructor(writer: ResponseWriter, options: EncoderOptions) {
    this.#writer = writer;
    this.#options = options;
  }

  encode(event: NeutralEvent): void {
    if (!this.#hasStarted) this.#writeMessageStart();
    switch (event.type) {
      case 'block_start': {
        const { block } = event;
        const index = ++this.#blockIndex;
        this.#writeEvent('content_block_start', {
          index,
          content_block: { ...block, ...EMPTY_BLOCK_FIELDS[block.type] },
        });
        this.#deltaPrefix = `event: content_block_delta\ndata: {"type":"content_block_delta","index":${index},"delta":{"type":${DELTA_TYPE_AND_KEY[block.type]}:`;
        break;
      }
      case 'block_delta':
        this.#writer.writeFrames(`${this.#deltaPrefix}${JSON.stringify(event.text)}}}\n\n`);
        break;
      case 'block_end': {
        const { signature } = event;
        const index = this.#blockIndex;
        if (signature)
          this.#writeEvent('content_block_delta', { index, delta: { type: 'signature_delta', signature } });
        this.#writeEvent('content_block_stop', { index });
        break;
      }
      case 'finish':
        this.#writeEvent('message_delta', { delta: toStopFields(event), usage: event.usage });
        this.#writeEvent('message_stop', {});
    }
  }

  /** The usage here is an estimate. Clients replace it with the usage in `message_delta`. */
  #writeMessageStart(): void {
    this.#hasStarted = true;
    const { model, estimatedInputTokens } = this.#options;
    const message = formatMessage(model, '', createTokenUsage(estimatedInputTokens, 0));
    this.#writer.writeFrames(formatSseEvent('message_start', `{"type":"message_start","message":${message}}`));
  }

  #writeEvent(type: string, fields: object): void {
    this.#writer.writeFrames(formatSseEvent(type, JSON.stringify({ type, ...fields })));
  }
}

/** Accumulates neutral events into one JSON message. */
class MessageBodyEncoder implements ResponseEncoder {
  readonly #writer: ResponseWriter;
  readonly #model: string;
  readonly #encodedBlocks: string[] = [];
  #block: BlockHeader = { type: 'text' };
  #blockText = '';

  constructor(writer: ResponseWriter, { model }: EncoderOptions) {
    this.#writer = writer;
    this.#model = model;
  }

  encode(event: NeutralEvent): void {
    switch (event.type) {
      case 'block_start':
        this.#block = event.block;
        this.#blockText = '';
        break;
      case 'block_delta':
        this.#blockText += event.text;
        break;
      case 'block_end':
        if (!event.isTruncated) this.#encodedBlocks.push(this.#formatBlock(event.signature));
        break;
      case 'finish':
        this.#writer.writeJson(formatMessage(this.#model, this.#encodedBlocks.join(','), event.usage, event));
    }
  }

  #formatBlock(signature?: string): string {
    const block = this.#block;
    // Arguments are inserted verbatim, because parsing them would round large numbers.
    if (block.type === 'tool_use') return `${JSON.stringify(block).slice(0, -1)},"input":${this.#blockText}}`;
    return JSON.stringify({ ...block, [block.type]: this.#blockText, signature });
  }
}

const toStopFields = (finish?: FinishEvent): object => ({
  stop_reason: finish?.stopReason ?? null,
  stop_sequence: finish?.stopSequence ?? null,
  stop_details: finish?.refusalExplanation
    ? { type: 'refusal', category: null, explanation: finish.refusalExplanation }
    : null,
  ...({ roundhouse_unparsed_call: finish?.unparsedCall } satisfies ProxyStopFields),
});

/** `contentJson` is the comma-separated JSON of the content blocks. */
function formatMessage(model: string, contentJson: string, usage: TokenUsage, finish?: FinishEvent): string {
  const trailingFields = JSON.stringify({ ...toStopFields(finish), usage }).slice(1);
  return `{"id":"${createRandomId('msg')}","type":"message","role":"assistant","model":${JSON.stringify(model)},"content":[${contentJson}],${trailingFields}`;
}

function encodeError({ status, type, message, details }: ApiError): EncodedError {
  const { code, anthropicResponse } = details;
  const error = { type, message, details: code ? { error_code: code } : undefined };
  const body = anthropicResponse?.body ?? JSON.stringify({ type: 'error', error, request_id: createRandomId('req') });
  const headers = { ...getRetryHeaders(details), ...anthropicResponse?.headers };
  return { status, headers, body, frame: formatSseEvent('error', body) };
}
