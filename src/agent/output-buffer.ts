// Collects the output of a command in bounded memory, and truncates it for the model.
import { renderTerminalOutput } from '../util/sanitize.ts';
import { sliceAtCodePoints } from '../util/text.ts';
import type { OutputStore } from './output-store.ts';

const SHOWN_HEAD_LENGTH = 8000;
const SHOWN_TAIL_LENGTH = 16_000;
/** The number of characters that are saved from each end of a long output. */
const SAVED_END_LENGTH = 2_000_000;

export class OutputBuffer {
  readonly #outputs: OutputStore | undefined;
  readonly #maxEndLength: number;
  #head = '';
  #tail = '';
  #totalLength = 0;

  /** With `outputs`, the middle of a truncated output is saved there. */
  constructor(outputs?: OutputStore) {
    this.#outputs = outputs;
    this.#maxEndLength = outputs ? SAVED_END_LENGTH : SHOWN_TAIL_LENGTH;
  }

  append(text: string): void {
    const headCapacity = this.#maxEndLength - this.#head.length;
    this.#totalLength += text.length;
    this.#head += text.slice(0, headCapacity);
    this.#tail += text.slice(headCapacity);
    // Slicing copies the tail, so it is done only once the tail has doubled.
    if (this.#tail.length > 2 * this.#maxEndLength) this.#tail = this.#tail.slice(-this.#maxEndLength - 1);
  }

  /** Returns the output as a terminal would display it, and clears the buffer. */
  drain(): string {
    const isTruncated = this.#totalLength > SHOWN_HEAD_LENGTH + SHOWN_TAIL_LENGTH;
    const label = this.#totalLength > 2 * SAVED_END_LENGTH ? 'More of the output' : 'The full output';
    const note =
      isTruncated && this.#outputs?.saveWithNote(label, this.#renderEnds(SAVED_END_LENGTH, SAVED_END_LENGTH));
    const text = this.#renderEnds(SHOWN_HEAD_LENGTH, SHOWN_TAIL_LENGTH, note ? ` ${note}` : '');
    this.#head = '';
    this.#tail = '';
    this.#totalLength = 0;
    return text;
  }

  #renderEnds(headLength: number, tailLength: number, note = ''): string {
    const text = this.#head + this.#tail;
    const omittedLength = this.#totalLength - headLength - tailLength;
    if (omittedLength <= 0) return renderTerminalOutput(text);
    const head = sliceAtCodePoints(text, 0, headLength);
    const tail = sliceAtCodePoints(text, text.length - tailLength, text.length);
    return renderTerminalOutput(`${head}\n[… ${omittedLength} characters truncated …]${note}\n${tail}`);
  }
}
