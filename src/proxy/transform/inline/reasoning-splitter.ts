import { getPartialMatchLength } from '../stop-sequences.ts';

interface ReasoningFormat {
  start: string;
  end: string;
  /** Markup that introduces the answer after `end`. */
  answerStart?: string;
}

const createTagFormat = (name: string): ReasoningFormat => ({ start: `<${name}>`, end: `</${name}>` });
const HARMONY_ANSWER = '<|channel|>final<|message|>';

const REASONING_FORMATS: ReasoningFormat[] = [
  ...['think', 'thinking', 'thought', 'reasoning', 'seed:think', 'mm:think', 'ifm|think'].map(createTagFormat),
  { start: '[THINK]', end: '[/THINK]' },
  { start: '◁think▷', end: '◁/think▷' },
  { start: '<|channel>thought', end: '<channel|>' },
  { start: '<|START_THINKING|>', end: '<|END_THINKING|>' },
  { start: '<|open|>think<|sep|>', end: '<|close|>think<|sep|>' },
  { start: '<|channel|>analysis<|message|>', end: '<|end|>', answerStart: `<|start|>assistant${HARMONY_ANSWER}` },
  // Without reasoning, only the markup before the answer appears.
  { start: '</think>', end: '' },
  { start: HARMONY_ANSWER, end: '' },
  { start: `<|start|>assistant${HARMONY_ANSWER}`, end: '' },
];

/** Stored in a thinking block's signature, so its field names are fixed. */
export interface InlineReasoningState {
  startMarkup: string;
}

interface ReasoningOutput {
  appendText(text: string): void;
  appendThinking(text: string): void;
  /** Called after non-empty reasoning, with the markup that opened it. */
  endThinking(startMarkup: string): void;
}

/** Separates the reasoning at the start of a response's text from the answer. Later tags are part of the answer. */
export class ReasoningSplitter {
  readonly #output: ReasoningOutput;
  #state: 'start' | 'thinking' | 'after_thinking' | 'answer' = 'start';
  #format: ReasoningFormat = { start: '', end: '' };
  #hasThinking = false;
  #leadingWhitespace = '';
  /** A possible prefix of the expected markup. */
  #buffer = '';

  constructor(output: ReasoningOutput) {
    this.#output = output;
  }

  appendText(fragment: string): void {
    if (this.#state === 'answer') this.#output.appendText(fragment);
    else if (this.#state === 'thinking') this.#readThinking(this.#buffer + fragment);
    else this.#readLeadingMarkup(this.#buffer + fragment);
  }

  flush(): void {
    if (this.#state === 'thinking') this.#endThinking(this.#buffer);
    else if (this.#state !== 'answer') this.#output.appendText(this.#leadingWhitespace + this.#buffer);
    this.#state = 'answer';
  }

  #readLeadingMarkup(fragment: string): void {
    const text = fragment.trimStart();
    const isStart = this.#state === 'start';
    if (isStart) this.#leadingWhitespace += fragment.slice(0, fragment.length - text.length);
    const { answerStart } = this.#format;
    const formats = isStart ? REASONING_FORMATS : answerStart ? [{ start: answerStart, end: '' }] : [];
    const format = formats.find(({ start }) => text.startsWith(start));
    this.#buffer = format ? '' : text;
    if (format) {
      this.#leadingWhitespace = '';
      this.#format = format;
      this.#state = format.end ? 'thinking' : 'after_thinking';
      this.appendText(text.slice(format.start.length));
    } else if (text !== '' && !formats.some(({ start }) => start.startsWith(text))) this.flush();
  }

  #readThinking(text: string): void {
    const { end } = this.#format;
    const endOffset = text.indexOf(end);
    if (endOffset < 0) {
      const thinkingLength = text.length - getPartialMatchLength(text, end);
      this.#buffer = text.slice(thinkingLength);
      this.#emitThinking(text.slice(0, thinkingLength));
      return;
    }
    this.#endThinking(text.slice(0, endOffset));
    this.#state = 'after_thinking';
    this.#readLeadingMarkup(text.slice(endOffset + end.length));
  }

  #emitThinking(text: string): void {
    const thinking = this.#hasThinking ? text : text.trimStart();
    if (thinking === '') return;
    this.#hasThinking = true;
    this.#output.appendThinking(thinking);
  }

  #endThinking(text: string): void {
    this.#emitThinking(text);
    if (this.#hasThinking) this.#output.endThinking(this.#format.start);
  }
}
