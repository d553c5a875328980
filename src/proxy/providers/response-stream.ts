// Splits an upstream response into frames and runs a protocol's decoder over them.
import { createParser, type EventSourceParser } from 'eventsource-parser';
import { isJsonObjectText } from '../../util/json.ts';
import { createInvalidResponseError } from '../core/api-error.ts';
import type { StreamEvent } from '../core/stream-events.ts';
import { MAX_PAYLOAD_BYTES, type UpstreamResponse } from './upstream.ts';

const LINE_FEED = 10;

/** Converts the frames of one upstream response into stream events, synchronously. */
export interface FrameDecoder {
  /** No further frame is needed. */
  readonly isDone: boolean;
  /** The model has finished, although a frame with its usage may still follow. */
  readonly hasStopReason: boolean;
  /** Rewrites complete lines of the event stream into fewer frames with the same meaning. */
  mergeFrames?(lines: string): string;
  decodeFrame(data: string, eventName?: string): void;
  /** Called after the last frame. Throws if the response is incomplete. */
  end(): void;
  /** Returns the events since the previous call. */
  takeEvents(): StreamEvent[];
}

/** Yields one batch of events per read. The next read starts only when the consumer asks for the next batch. */
export async function* decodeResponse(
  response: UpstreamResponse,
  decoder: FrameDecoder,
): AsyncGenerator<StreamEvent[]> {
  let readError: unknown;
  const parser = new FrameParser((data, eventName) => {
    // A provider may send an error just before it disconnects. A frame that the disconnect truncated is ignored.
    if (!decoder.isDone && (!readError || isJsonObjectText(data))) decoder.decodeFrame(data, eventName);
  }, decoder.mergeFrames);
  try {
    for (;;) {
      const bytes = await response.readBytes().catch((error) => {
        readError = error;
      });
      if (bytes) parser.push(bytes);
      else parser.end();
      if (!bytes || decoder.isDone) break;
      yield decoder.takeEvents();
    }
    if (readError && !decoder.hasStopReason && !decoder.isDone) throw readError;
    decoder.end();
  } catch (error) {
    yield decoder.takeEvents();
    throw error;
  }
  response.isComplete = true;
  yield decoder.takeEvents();
}

/**
 * A frame is the data of a server-sent event, or text outside any event, which is how a non-streamed JSON response
 * and some mid-stream errors arrive. Only complete lines are decoded, so chunk boundaries do not affect the result.
 */
class FrameParser {
  readonly #onFrame: FrameDecoder['decodeFrame'];
  readonly #mergeFrames: FrameDecoder['mergeFrames'];
  readonly #sseParser: EventSourceParser;
  #partialLine: Buffer[] = [];
  #bytesSinceLastEvent = 0;
  #nonEventText = '';
  #isJsonBody: boolean | undefined;

  constructor(onFrame: FrameDecoder['decodeFrame'], mergeFrames: FrameDecoder['mergeFrames']) {
    this.#mergeFrames = mergeFrames;
    this.#onFrame = onFrame;
    this.#sseParser = createParser({
      onEvent: ({ data, event }) => {
        this.#flushNonEventJson();
        this.#bytesSinceLastEvent = 0;
        if (data !== '') onFrame(data, event);
      },
      onError: ({ field, value = '', line = '' }) => {
        // Some versions of llama.cpp send mid-stream errors in a non-standard `error` field.
        if (field === 'error') onFrame(value, 'error');
        else this.#nonEventText += `${line}\n`;
      },
    });
  }

  push(bytes: Buffer): void {
    this.#bytesSinceLastEvent += bytes.length;
    if (this.#bytesSinceLastEvent > MAX_PAYLOAD_BYTES) {
      throw createInvalidResponseError('one stream frame is larger than 64 MB.');
    }
    const linesEnd = bytes.lastIndexOf(LINE_FEED) + 1;
    if (linesEnd > 0) {
      const lines = bytes.subarray(0, linesEnd);
      this.#parseLines(this.#partialLine.length === 0 ? lines : Buffer.concat([...this.#partialLine.splice(0), lines]));
    }
    if (linesEnd < bytes.length) this.#partialLine.push(bytes.subarray(linesEnd));
  }

  end(): void {
    this.push(Buffer.from('\n\n'));
    const text = this.#nonEventText.trim();
    if (text !== '') this.#onFrame(text);
  }

  #parseLines(lines: Buffer): void {
    const text = lines.toString();
    if (this.#isJsonBody === undefined && text.trim() !== '') this.#isJsonBody = /^\s*[[{]/.test(text);
    if (this.#isJsonBody) this.#nonEventText += text;
    else this.#sseParser.feed(this.#mergeFrames?.(text) ?? text);
  }

  /** Text between events that is not JSON is ignored, as the SSE standard specifies. */
  #flushNonEventJson(): void {
    if (this.#nonEventText === '') return;
    const text = this.#nonEventText.trim();
    this.#nonEventText = '';
    if (/^[[{]/.test(text)) this.#onFrame(text);
  }
}
