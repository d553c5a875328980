import type { StreamEventBuilder } from '../stream-event-builder.ts';
import { type ExtractionOptions, extractCalls } from './call-extractor.ts';
import { matchAt } from './call-formats.ts';
import { MARKER_START, MAX_HEADER_LENGTH, matchHeader, matchMarker } from './markers.ts';

type ParserOutput = Pick<
  StreamEventBuilder,
  'appendText' | 'startToolCall' | 'appendToolArguments' | 'unparsedCall' | 'hasToolCalls'
>;

/**
 * Extracts the tool calls that a model wrote into its text because its server did not parse them. Text is streamed up
 * to the first call header. The rest is withheld until the response ends, because what follows a call can show that
 * it is truncated or only quoted.
 */
export class InlineToolCallParser {
  readonly #output: ParserOutput;
  readonly #options: ExtractionOptions;
  #emittedText = '';
  #withheldText = '';
  #isAtStart = true;
  #hasHeader = false;

  constructor(output: ParserOutput, options: ExtractionOptions) {
    this.#output = output;
    this.#options = options;
  }

  appendText(fragment: string): void {
    this.#withheldText += fragment;
    if (!this.#hasHeader) this.#emitText(this.#findPossibleHeader());
  }

  /** Emits the withheld text as it is. If the server has parsed calls, markup in the text may be a copy of them. */
  releaseText(): void {
    this.#emitText(this.#withheldText.length);
    this.#hasHeader = false;
  }

  /** Call after the last text of the response. */
  finish(): void {
    if (!this.#output.hasToolCalls) {
      const { spans, unparsedCall } = extractCalls(this.#emittedText + this.#withheldText, this.#options);
      this.#output.unparsedCall = unparsedCall;
      for (const { startOffset, endOffset, calls } of spans) {
        this.#emitText(startOffset - this.#emittedText.length);
        this.#takeText(endOffset - startOffset);
        for (const { name, argumentsJson } of calls) {
          this.#output.startToolCall(this.#options.findTool(name)?.name ?? name);
          this.#output.appendToolArguments(argumentsJson);
        }
      }
    }
    this.releaseText();
  }

  /** Returns the offset in the withheld text before which no call can start. */
  #findPossibleHeader(): number {
    const text = this.#withheldText;
    let searchOffset = 0;
    if (this.#isAtStart) {
      const offset = text.search(/\S/);
      if (offset < 0) return text.length;
      if (this.#mayStartHeader(text, offset)) return offset;
      this.#isAtStart = false;
      searchOffset = offset + 1;
    }
    let match = matchAt(MARKER_START, text, searchOffset);
    while (match && !this.#mayStartHeader(text, match.index)) match = matchAt(MARKER_START, text, match.index + 1);
    return match?.index ?? text.length;
  }

  #mayStartHeader(text: string, offset: number): boolean {
    if (matchMarker(text, offset, this.#isAtStart) === 'none') return false;
    if (text.length - offset < MAX_HEADER_LENGTH) return true;
    this.#hasHeader = matchHeader(text, offset) !== undefined;
    return this.#hasHeader;
  }

  #emitText(length: number): void {
    if (length > 0) this.#output.appendText(this.#takeText(length));
  }

  #takeText(length: number): string {
    const text = this.#withheldText.slice(0, length);
    this.#withheldText = this.#withheldText.slice(length);
    this.#emittedText += text;
    return text;
  }
}
