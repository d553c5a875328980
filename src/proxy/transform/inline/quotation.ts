// Tells the markup that a model quotes from the calls that it makes.
import { type ContentBlock, type Message, toBlocks } from '../../core/messages.ts';

export interface Span {
  startOffset: number;
  endOffset: number;
}

const CONTEXT_LENGTH = 200;
/** A block quote, a line number, or an opening quotation mark directly before the markup. */
const QUOTING_PREFIX = /^\s*(?:>|\d+[\t→:|])|(?:^|[\s(:])["'“‘«]$/;
/** The start of a list item, heading or table row, or emphasis that opens directly before the markup. */
const FORMATTING_PREFIX = /^\s*(?:(?:[-*+]|\d+[.)])\s+$|#{1,6} |\|)|(?:^|\s)[*_]{1,3}$/;
const ENCLOSING_HTML = /<(?:!--|(?:pre|code|blockquote|samp)(?: [^<>]*)?>)\s*$/i;
const SENTENCE_CONTINUATION = /^(?:[ \t]+\p{Ll}|[,.;:)"'”’»`])/u;
const EXAMPLE_INTRODUCTION = /\b(?:for (?:example|instance)|e\.g\.|example|looks? like(?: this)?|such as)[:,]?\s*$/i;
const EXPLANATION = /\b(?:examples?|instance|e\.g|sample|looks? like|such as|format|syntax|shape|would|documents?)\b/i;
const INTENTION = /\b(?:I['’]ll|I will|let me|let['’]s|I need to|going to)\b(?! (?:show|explain|illustrate|give))/i;
/** A sentence that declines to run something, or leaves that decision to the user. */
const NON_EXECUTION = /(?:\bnot|\bnever|n['’]t) (?:\w+ )?(?:run|execut|call|invok)|\bif you\b|\b(?:shall|should) I\b/i;
const SENTENCE_BOUNDARY = /[.!?]\s+(?=\S)/;
const LINE_NUMBER = /^[ \t]*\d+[\t→:|]/gm;

const getPrecedingText = (text: string, offset: number): string =>
  text.slice(Math.max(0, offset - CONTEXT_LENGTH), offset);

const getLastLine = (text: string): string => text.slice(text.lastIndexOf('\n') + 1);

export const isMidSentence = (text: string, offset: number): boolean =>
  /[^\s.:!?>。：！][ \t]*$/.test(getLastLine(getPrecedingText(text, offset)));

export const continuesSentence = (text: string, offset: number): boolean =>
  SENTENCE_CONTINUATION.test(text.slice(offset, offset + 8));

/** Whether the line starts as a Markdown code block without a fence. */
export const isIndented = (text: string, offset: number): boolean =>
  /\S\s*\n(?: {4}|\t)[ \t]*$/.test(getPrecedingText(text, offset));

/** Whether the text around `span` presents it as a quotation, a part of a sentence or an example. */
export function isQuotedInProse(text: string, { startOffset, endOffset }: Span): boolean {
  const precedingText = getPrecedingText(text, startOffset);
  const linePrefix = getLastLine(precedingText);
  if (QUOTING_PREFIX.test(linePrefix) || ENCLOSING_HTML.test(precedingText)) return true;
  const introduction = getLastLine(precedingText.trimEnd());
  if (INTENTION.test(introduction)) return false;
  const isInsideSentence = /[^\s>][ \t]*$/.test(linePrefix) && continuesSentence(text, endOffset);
  return isInsideSentence || EXAMPLE_INTRODUCTION.test(introduction);
}

/**
 * Classifies unquoted markup at `span` by the prose around it. An `example` is introduced as one and then discussed. A
 * `doubtful` one may be meant either way, so it must neither run nor end the turn.
 */
export function classifyIntent(
  text: string,
  { startOffset, endOffset }: Span,
  { isLastMarkup, hasEarlierQuotation }: { isLastMarkup: boolean; hasEarlierQuotation: boolean },
): 'call' | 'doubtful' | 'example' {
  const precedingText = getPrecedingText(text, startOffset);
  const sentence = getLastLine(precedingText.trimEnd()).split(SENTENCE_BOUNDARY).at(-1) ?? '';
  const followingText = text.slice(endOffset, endOffset + CONTEXT_LENGTH);
  const isProseAfter = isLastMarkup && /^\s*\p{L}/u.test(followingText) && !INTENTION.test(followingText);
  const isFormatted = FORMATTING_PREFIX.test(getLastLine(precedingText));
  const isIntroduced = /[:：][*_]*$/.test(sentence);
  const hasIntention = INTENTION.test(sentence);
  const isDeclined = NON_EXECUTION.test(sentence) && (isIntroduced || sentence.endsWith('?'));
  const isExplained = isIntroduced && !hasIntention && EXPLANATION.test(sentence);
  if (isDeclined || isExplained) return isProseAfter ? 'example' : 'doubtful';
  if (hasEarlierQuotation && !hasIntention) return 'doubtful';
  // A model that makes a call waits for its result, whereas one that shows a call goes on to discuss it.
  return isFormatted || (isIntroduced && !hasIntention && isProseAfter) ? 'doubtful' : 'call';
}

/**
 * Whether the model seems to expect a result for the code block at `span`, which never runs. With `isLikelyCall`,
 * it is enough that the response ends there.
 */
export function expectsResult(text: string, { startOffset, endOffset }: Span, isLikelyCall: boolean): boolean {
  const introduction = getPrecedingText(text, startOffset);
  if (INTENTION.test(getLastLine(introduction.trimEnd()))) return true;
  const followingText = text.slice(endOffset, endOffset + CONTEXT_LENGTH);
  if (EXPLANATION.test(introduction) || EXPLANATION.test(followingText)) return false;
  if (INTENTION.test(introduction)) return true;
  return !/\p{L}/u.test(followingText) && (isLikelyCall || introduction.trim() === '');
}

/** Returns a predicate for markup that occurs in a tool result or a user's message, such as a file's content. */
export function createEchoPredicate(messages: Message[]): (markup: string) => boolean {
  let inputText: string | undefined;
  return (markup) => {
    inputText ??= messages
      .flatMap(({ role, content }) => (role === 'user' ? listTexts(toBlocks(content)) : []))
      .map(normalizeLayout)
      .join('\n');
    return inputText.includes(normalizeLayout(markup));
  };
}

const normalizeLayout = (text: string): string => text.replace(LINE_NUMBER, '').replace(/\s+/g, '');

const listTexts = (blocks: ContentBlock[]): string[] =>
  blocks.flatMap((block) => {
    if (block.type === 'tool_result') return listTexts(toBlocks(block.content));
    return block.type === 'text' ? block.text : [];
  });

/** Follows Markdown's fenced code blocks and inline code. */
export class CodeSpanTracker {
  #openSpan: { delimiter: string; startOffset: number; depth: number; isAtLineStart: boolean } | undefined;

  /** The offset of the open span's delimiter, if there is one. */
  get openOffset(): number | undefined {
    return this.#openSpan?.startOffset;
  }

  /** Handles a run of backticks or tildes at `offset`. Returns the fenced block that it closes, if any. */
  addDelimiter(text: string, offset: number, delimiter: string): Span | undefined {
    const endOffset = offset + delimiter.length;
    const isFence = delimiter.length >= 3;
    const isAtLineStart = isFence && getLastLine(getPrecedingText(text, offset)).trim() === '';
    const span = this.#openSpan;
    if (!span || (isAtLineStart && span.delimiter.length < 3)) {
      const isDelimiter = isAtLineStart || delimiter.startsWith('`');
      if (isDelimiter) this.#openSpan = { delimiter, startOffset: offset, depth: 1, isAtLineStart };
    } else if (span.delimiter.length < 3) {
      if (delimiter === span.delimiter) this.#openSpan = undefined;
    } else if (delimiter.startsWith(span.delimiter)) {
      // Models nest fences of equal length, which Markdown does not allow. Only an opening one names a language.
      if (isAtLineStart && /\w/.test(text.charAt(endOffset))) span.depth++;
      else if (isAtLineStart || !span.isAtLineStart || endOffset === text.length) span.depth--;
      if (span.depth > 0) return undefined;
      this.#openSpan = undefined;
      return { startOffset: span.startOffset, endOffset };
    }
    return undefined;
  }

  /** Inline code ends with its paragraph. */
  endParagraph(): void {
    if (this.#openSpan && this.#openSpan.delimiter.length < 3) this.#openSpan = undefined;
  }
}
