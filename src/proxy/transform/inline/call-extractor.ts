// Decides, for the complete text of a response, which markup is a call, which is quoted, and which is a failed attempt.
import type { UnparsedCallReason } from '../../../proxy-client/protocol.ts';
import { readJsonValue } from '../json-repair.ts';
import { CLOSING_MARKUP, matchAt, skipWhitespace } from './call-formats.ts';
import { type CallMarkup, type FindTool, type InlineCall, readCalls } from './call-reader.ts';
import { type HeaderMatch, MARKER_START, MAX_HEADER_LENGTH, matchHeader, matchMarker } from './markers.ts';
import {
  CodeSpanTracker,
  classifyIntent,
  continuesSentence,
  expectsResult,
  isIndented,
  isMidSentence,
  isQuotedInProse,
  type Span,
} from './quotation.ts';

export interface ExtractionOptions {
  findTool: FindTool;
  isEcho(markup: string): boolean;
  /** The client resolves other names for its tools, and reports an unknown one to the model. */
  acceptsUndeclaredTools: boolean;
  /** The client asked for JSON, so unmarked JSON is the answer. */
  expectsJson: boolean;
}

export interface Extraction {
  /** In order. Everything outside these spans is text. */
  spans: (Span & { calls: InlineCall[] })[];
  /** Set if the text holds an attempted call that was not extracted. */
  unparsedCall?: UnparsedCallReason;
}

/** Each failed parse may read to the end of the text, so their number is bounded to keep the time linear. */
const MAX_FAILED_PARSES = 16;
const TOKEN = new RegExp(`\`+|~{3,}|\\n\\r?\\n|</think>|${MARKER_START.source}`, 'g');
const ANY_CLOSING_MARKUP = new RegExp(CLOSING_MARKUP.source, 'g');
/** A marker that is no ordinary text, so a header must follow it. */
const VENDOR_MARKER = /^(?:[<\]]|\[TOOL_CALLS)/;
const FENCE_OPENING = /[`~]+(?<language>[\w-]*)\s*/y;
const UNMARKED_TOOL_NAME = /[\w.-]+(?=\(|",\s*"(?:arguments|parameters)")/;
const JSON_TOOL_NAME = /["'](?<key>name|tool|tool_name|function|action)["']\s*:\s*["'](?<name>[\w.-]+)["']/;
const JSON_ARGUMENTS_KEY = /["'](?:arguments|parameters|params|args|(?:tool_|action_)?input)["']\s*:/;

export const extractCalls = (text: string, options: ExtractionOptions): Extraction =>
  new CallExtractor(text, options).extract();

class CallExtractor {
  readonly #text: string;
  readonly #options: ExtractionOptions;
  readonly #textStart: number;
  readonly #textEnd: number;
  readonly #codeSpans = new CodeSpanTracker();
  #spans: Extraction['spans'] = [];
  #unparsedCall: UnparsedCallReason | undefined;
  #hasFencedAttempt = false;
  #hasDoubtfulCall = false;
  #failedParseCount = 0;
  /** The offset of the last marked header inside code. */
  #quotedHeaderOffset = -1;
  /** The end of the last well-formed markup that its context kept from running. */
  #rejectedEndOffset: number | undefined;

  constructor(text: string, options: ExtractionOptions) {
    this.#text = text;
    this.#options = options;
    this.#textStart = skipWhitespace(text, 0);
    this.#textEnd = text.trimEnd().length;
  }

  extract(): Extraction {
    const text = this.#text;
    let offset = this.#readMarkup(this.#textStart) ?? 0;
    for (let match = matchAt(TOKEN, text, offset); match; match = matchAt(TOKEN, text, offset)) {
      offset = this.#handleToken(match[0], match.index) ?? match.index + match[0].length;
    }
    // An unbalanced backtick may have hidden a real call.
    const { openOffset } = this.#codeSpans;
    if (openOffset !== undefined) {
      const block = { startOffset: openOffset, endOffset: text.length };
      this.#hasFencedAttempt ||= this.#quotedHeaderOffset > openOffset || this.#isFencedAttempt(block);
    }
    // The other calls may depend on the doubtful one, or be further examples.
    if (this.#hasDoubtfulCall) return { spans: [], unparsedCall: 'plain_text' };
    const isOnlyFenced = this.#hasFencedAttempt && this.#spans.length === 0;
    return { spans: this.#spans, unparsedCall: this.#unparsedCall ?? (isOnlyFenced ? 'plain_text' : undefined) };
  }

  /** Returns the offset at which to continue, if that is not the end of `token`. */
  #handleToken(token: string, offset: number): number | undefined {
    if (token.startsWith('\n')) this.#codeSpans.endParagraph();
    else if (token.startsWith('`') || token.startsWith('~')) {
      const block = this.#codeSpans.addDelimiter(this.#text, offset, token);
      this.#hasFencedAttempt ||= block !== undefined && this.#isFencedAttempt(block);
    } else if (this.#codeSpans.openOffset !== undefined) {
      if (this.#isMarkedHeader(offset)) this.#quotedHeaderOffset = offset;
    } else if (token === '</think>') this.#discardReasoningCalls(offset + token.length);
    else return this.#readMarkup(offset);
    return undefined;
  }

  #readMarkup(offset: number): number | undefined {
    const text = this.#text;
    const markerEnd = matchMarker(text, offset, offset === this.#textStart);
    if (typeof markerEnd !== 'number') return this.#checkStrayClosingMarkup(offset);
    const header = matchHeader(text, offset);
    if (header?.format.isUnmarked && this.#options.expectsJson) return undefined;
    if (header) {
      const markup = readCalls(text, header, this.#options.findTool);
      if (markup) return this.#classifyCalls(offset, header, markup);
      const ordinaryJson = header.format.isUnmarked ? readJsonValue(text, offset) : undefined;
      return ordinaryJson?.endOffset ?? this.#skipBrokenCall(offset, header);
    }
    if (!VENDOR_MARKER.test(text.slice(offset, markerEnd))) return undefined;
    const isMention = isMidSentence(text, offset) || continuesSentence(text, markerEnd);
    return isMention ? markerEnd : this.#skipBrokenCall(offset);
  }

  #classifyCalls(startOffset: number, header: HeaderMatch, markup: CallMarkup): number {
    const text = this.#text;
    const { findTool, isEcho, acceptsUndeclaredTools } = this.#options;
    const { value: calls, markupEndOffset: endOffset } = markup;
    const span = { startOffset, endOffset };
    const isAfterCall = this.#isAfterCall(startOffset);
    // Adjacent calls share one introduction, so they share its classification.
    const isAfterRejected = this.#isAdjacent(this.#rejectedEndOffset, startOffset);
    if (isAfterRejected || (!isAfterCall && isQuotedInProse(text, span))) return this.#rejectMarkup(span);
    if (isEcho(text.slice(startOffset, markup.endOffset))) return endOffset;
    const isDeclared = calls.every(({ name }) => findTool(name));
    const isWholeText = startOffset === this.#textStart && endOffset === this.#textEnd;
    const isUnmarked = header.format.isUnmarked && endOffset === markup.endOffset;
    if (isUnmarked ? !(isWholeText && isDeclared) : !isAfterCall && isIndented(text, startOffset)) {
      this.#hasFencedAttempt ||= expectsResult(text, span, isDeclared);
      return isUnmarked ? endOffset : this.#rejectMarkup(span);
    }
    const isLastMarkup = !this.#hasMarkedHeader(endOffset, Math.min(text.length, endOffset + MAX_HEADER_LENGTH));
    const hasEarlierQuotation = this.#rejectedEndOffset !== undefined;
    const intent = isAfterCall ? 'call' : classifyIntent(text, span, { isLastMarkup, hasEarlierQuotation });
    this.#hasDoubtfulCall ||= intent === 'doubtful';
    if (intent !== 'call') return this.#rejectMarkup(span);
    if (!isDeclared && !acceptsUndeclaredTools) this.#unparsedCall ??= 'undeclared_tool';
    else if (continuesSentence(text, endOffset)) return this.#skipBrokenCall(startOffset, header);
    else this.#spans.push({ ...span, calls });
    return endOffset;
  }

  #rejectMarkup({ endOffset }: Span): number {
    this.#rejectedEndOffset = endOffset;
    return endOffset;
  }

  /** The arguments of a broken call may contain call markup, so the search resumes only after a clear end. */
  #skipBrokenCall(startOffset: number, header?: HeaderMatch): number {
    const text = this.#text;
    const closing = matchAt(ANY_CLOSING_MARKUP, text, startOffset);
    const endOffset = closing ? closing.index + closing[0].length : text.length;
    const hasInnerHeader = this.#hasMarkedHeader(header?.endOffset ?? startOffset + 1, endOffset);
    const isText =
      (header?.format.isUnmarked && !closing && !hasInnerHeader && !this.#isUnmarkedAttempt(startOffset)) ||
      (!this.#isAfterCall(startOffset) && isQuotedInProse(text, { startOffset, endOffset })) ||
      this.#options.isEcho(text.slice(startOffset, endOffset));
    if (!isText) this.#unparsedCall ??= 'invalid_markup';
    if (hasInnerHeader || ++this.#failedParseCount >= MAX_FAILED_PARSES) return text.length;
    return isText || this.#isMarkedHeader(skipWhitespace(text, endOffset)) ? endOffset : text.length;
  }

  /** Whether the broken, unmarked call at `offset` names a declared tool, or is JSON that starts the response. */
  #isUnmarkedAttempt(offset: number): boolean {
    const header = this.#text.slice(offset, offset + MAX_HEADER_LENGTH);
    if (offset === this.#textStart && header.startsWith('{')) return true;
    return this.#options.findTool(UNMARKED_TOOL_NAME.exec(header)?.[0] ?? '') !== undefined;
  }

  /** Closing markup at the end of the text belongs to a call that was not recognized, or was ended too early. */
  #checkStrayClosingMarkup(offset: number): undefined {
    const text = this.#text;
    const span = { startOffset: offset, endOffset: this.#textEnd };
    if (matchAt(CLOSING_MARKUP, text, offset)?.[0].length !== this.#textEnd - offset) return;
    if (this.#unparsedCall || isQuotedInProse(text, span)) return;
    const isMention = this.#spans.length === 0 && /\p{L} $/u.test(text.slice(Math.max(0, offset - 2), offset));
    if (isMention) return;
    if (this.#options.isEcho(text.slice(Math.max(0, offset - 32)))) return;
    this.#spans = [];
    this.#unparsedCall = 'invalid_markup';
  }

  /** If the prompt template opened the reasoning, only its end tag appears. Calls before it were merely considered. */
  #discardReasoningCalls(tagEndOffset: number): void {
    if (continuesSentence(this.#text, tagEndOffset)) return;
    this.#hasFencedAttempt = this.#spans.length > 0 && tagEndOffset === this.#textEnd;
    this.#spans = [];
    this.#unparsedCall = undefined;
    this.#hasDoubtfulCall = false;
    this.#rejectedEndOffset = undefined;
  }

  #isFencedAttempt(block: Span): boolean {
    const text = this.#text;
    const { findTool, isEcho, expectsJson } = this.#options;
    const opening = matchAt(FENCE_OPENING, text, block.startOffset);
    const contentOffset = block.startOffset + (opening?.[0].length ?? 0);
    const content = text.slice(contentOffset, block.endOffset).replace(/(?:`{3,9}|~{3,9})$/, '');
    let isLikelyCall = /^tool_(?:calls?|code|use)$/.test(opening?.groups?.language ?? '');
    if (!isLikelyCall && !this.#isMarkedHeader(contentOffset)) {
      const { key = '', name = '' } = JSON_TOOL_NAME.exec(content)?.groups ?? {};
      // A tool declaration has a name and parameters too.
      if (expectsJson || !name || !/^[[{]/.test(content) || /"properties"\s*:/.test(content)) return false;
      isLikelyCall = findTool(name) !== undefined && (key.startsWith('tool') || JSON_ARGUMENTS_KEY.test(content));
      if (!isLikelyCall && !/"arguments"\s*:\s*[{"]/.test(content)) return false;
    }
    return expectsResult(text, block, isLikelyCall) && !isEcho(content);
  }

  #hasMarkedHeader(startOffset: number, endOffset: number): boolean {
    for (let offset = startOffset; offset < endOffset; offset++) {
      offset = matchAt(MARKER_START, this.#text, offset)?.index ?? endOffset;
      if (offset < endOffset && this.#isMarkedHeader(offset)) return true;
    }
    return false;
  }

  #isMarkedHeader(offset: number): boolean {
    if (typeof matchMarker(this.#text, offset) !== 'number' || this.#text.charAt(offset) <= ' ') return false;
    const header = matchHeader(this.#text, offset);
    return header !== undefined && !header.format.isUnmarked;
  }

  #isAfterCall(offset: number): boolean {
    return this.#isAdjacent(this.#spans.at(-1)?.endOffset, offset);
  }

  #isAdjacent(endOffset: number | undefined, startOffset: number): boolean {
    return endOffset !== undefined && this.#text.slice(endOffset, startOffset).trim() === '';
  }
}
