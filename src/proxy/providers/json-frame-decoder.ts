import type { StopReason } from '@anthropic-ai/sdk/resources/messages';
import { PROXY_HEADERS } from '../../proxy-client/protocol.ts';
import { isJsonObject, type JsonObject, tryParseJson } from '../../util/json.ts';
import type { NeutralEvent } from '../core/stream-events.ts';
import { warnOnce } from '../core/warnings.ts';
import { createEchoPredicate } from '../transform/inline/quotation.ts';
import { type InlineReasoningState, ReasoningSplitter } from '../transform/inline/reasoning-splitter.ts';
import { InlineToolCallParser } from '../transform/inline/tool-call-parser.ts';
import type { NormalizedRequest } from '../transform/normalize.ts';
import { StreamEventBuilder } from '../transform/stream-event-builder.ts';
import type { ToolNameMap } from '../transform/tool-identifiers.ts';
import type { CustomTool } from '../transform/tool-visibility.ts';
import type { ProviderRequest } from './adapter.ts';
import type { FrameDecoder } from './response-stream.ts';
import {
  createIncompleteResponseError,
  createMalformedResponseError,
  formatExcerpt,
  translateUpstreamError,
} from './upstream-errors.ts';

/**
 * The base of the decoders that translate JSON frames into neutral events. It detects error frames, extracts inline
 * reasoning and tool calls, and rejects a response that ends without a stop reason.
 */
export abstract class JsonFrameDecoder<Frame> implements FrameDecoder {
  protected readonly request: ProviderRequest;
  protected readonly toolNames: ToolNameMap;
  protected readonly builder: StreamEventBuilder;
  protected stopReason: StopReason | undefined;
  protected stopSequence: string | undefined;
  readonly #tools: CustomTool[];
  readonly #inlineCallParser: InlineToolCallParser | undefined;
  readonly #reasoningSplitter: ReasoningSplitter;

  constructor(request: ProviderRequest, toolNames: ToolNameMap, { tools, tool_choice }: NormalizedRequest) {
    this.request = request;
    this.toolNames = toolNames;
    this.builder = new StreamEventBuilder(request.body, request.info, request.meter);
    this.#tools = tools;
    if (tools.length > 0 && tool_choice?.type !== 'none') {
      this.#inlineCallParser = new InlineToolCallParser(this.builder, {
        findTool: (alias) => this.findTool(alias),
        isEcho: createEchoPredicate(request.body.messages),
        acceptsUndeclaredTools: PROXY_HEADERS.run in request.client.headers,
        expectsJson: Boolean(request.body.output_config?.format),
      });
    }
    const textOutput = this.#inlineCallParser ?? this.builder;
    this.#reasoningSplitter = new ReasoningSplitter({
      appendText: (text) => textOutput.appendText(text),
      appendThinking: (text) => this.builder.appendThinking(text),
      endThinking: (startMarkup) => this.builder.endThinking({ startMarkup } satisfies InlineReasoningState),
    });
  }

  get isDone(): boolean {
    return this.builder.hasMatchedStopSequence;
  }

  get hasStopReason(): boolean {
    return this.stopReason !== undefined;
  }

  decodeFrame(data: string, eventName?: string): void {
    if (eventName === 'error') throw translateUpstreamError(this.request, { text: data });
    const parsed = tryParseJson(data, this.parseJson);
    if (Array.isArray(parsed)) for (const frame of parsed) this.#dispatchFrame(frame, data);
    else if (eventName !== 'ping') this.#dispatchFrame(parsed, data);
  }

  end(): void {
    const { meter } = this.request;
    if (!this.hasStopReason && !this.builder.hasMatchedStopSequence) {
      throw createIncompleteResponseError(this.request);
    }
    this.flushPendingOutput();
    meter.isFinal = this.hasStopReason;
    this.builder.finish(this.stopReason ?? 'stop_sequence', this.stopSequence);
  }

  takeEvents(): NeutralEvent[] {
    return this.builder.takeEvents();
  }

  protected abstract parseJson(data: string): unknown;

  protected abstract handleFrame(frame: Frame): void;

  /** Emits all buffered output. Called once, before the finish event. */
  protected flushPendingOutput(): void {
    this.finishText();
  }

  /** `alias` is the name under which the provider knows the tool. */
  protected findTool(alias: string): CustomTool | undefined {
    const clientName = this.toolNames.toClientName(alias);
    return this.#tools.find(({ name }) => name === clientName);
  }

  /** Text that may be inline markup is withheld until that is decided, or until `flushText` or `finishText`. */
  protected appendText(text: string): void {
    const { meter } = this.request;
    // Withheld text is metered on arrival, so that an interrupted response is charged for it.
    const characterCount = meter.outputCharacterCount + text.length;
    this.#reasoningSplitter.appendText(text);
    meter.outputCharacterCount = characterCount;
  }

  /** Emits the withheld text as text. Call before a tool call that the server has parsed. */
  protected flushText(): void {
    this.#emitWithheldText('releaseText');
  }

  /** Emits the withheld text and the inline tool calls in it. Call after the last text. */
  protected finishText(): void {
    this.#emitWithheldText('finish');
  }

  protected appendOmittedMediaNote(description = 'media'): void {
    warnOnce(`${this.request.info.model} generated media, which the Messages format cannot represent.`);
    this.appendText(`[Omitted ${description} that the model generated.]`);
  }

  /** `reason` is the provider's code for why it blocked the prompt or the response. */
  protected explainRefusal(reason: string, message = ''): void {
    const explanation = `${this.request.provider.label} reports ${reason}. ${message}`;
    this.builder.refusalExplanation = formatExcerpt(this.request, explanation);
  }

  protected throwUpstreamError(error: unknown, _frame?: Frame): never {
    throw translateUpstreamError(this.request, { text: JSON.stringify({ error }) });
  }

  #emitWithheldText(parserMethod: 'releaseText' | 'finish'): void {
    const { meter } = this.request;
    const { outputCharacterCount } = meter;
    this.#reasoningSplitter.flush();
    this.#inlineCallParser?.[parserMethod]();
    meter.outputCharacterCount = outputCharacterCount;
  }

  #dispatchFrame(frame: unknown, data: string): void {
    if (!isJsonObject(frame)) throw createMalformedResponseError(this.request, data);
    if (frame.error || isUnwrappedError(frame)) this.throwUpstreamError(frame.error || frame, frame as Frame);
    try {
      this.handleFrame(frame as Frame);
    } catch (error) {
      // Validating every frame would be too slow, so a frame of the wrong shape is detected by its TypeError.
      throw error instanceof TypeError ? createMalformedResponseError(this.request, data) : error;
    }
  }
}

/** Some servers send an error object as the frame itself, not under an `error` key. */
const isUnwrappedError = ({ type, object, message, detail, choices, candidates }: JsonObject): boolean =>
  type === 'error' || object === 'error' || (!choices && !candidates && Boolean(message ?? detail));
