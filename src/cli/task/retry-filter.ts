/**
 * Streamed text cannot be taken back, so when a response breaks off and is requested again, this removes from the new
 * response what has already been printed.
 */
export class RetryFilter {
  /** The text that has been printed since the last tool call. */
  #printedText = '';
  /** The length of the prefix of `#printedText` that the current attempt has produced. */
  #matchedLength = 0;

  /** Call when the response that produced the last `length` characters is requested again. */
  discardText(length: number): void {
    this.#matchedLength = Math.max(0, this.#matchedLength - length);
  }

  endResponse(): void {
    this.#printedText = '';
    this.#matchedLength = 0;
  }

  /** Returns the part of `delta` to print. A retry that differs continues on a new line, from the line that differs. */
  filterDelta(delta: string): string {
    const start = this.#matchedLength;
    const printedText = this.#printedText;
    this.#matchedLength += delta.length;
    if (start === printedText.length) {
      this.#printedText += delta;
      return delta;
    }
    let index = 0;
    while (index < delta.length && delta[index] === printedText[start + index]) index++;
    if (index === delta.length) return '';
    this.#printedText = printedText.slice(0, start) + delta;
    if (start + index === printedText.length) return delta.slice(index);
    const lineStart = printedText.slice(0, start + index).lastIndexOf('\n') + 1;
    return `${printedText.endsWith('\n') ? '' : '\n'}${this.#printedText.slice(lineStart)}`;
  }
}
