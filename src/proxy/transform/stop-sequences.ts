/** Truncates streamed text at the first stop sequence. Providers accept only four or five, and some models none. */
export class StopSequenceMatcher {
  matchedSequence: string | undefined;
  readonly #sequences: string[];
  #buffer = '';

  constructor(sequences: string[]) {
    this.#sequences = sequences.filter((sequence) => sequence !== '');
  }

  /** Returns the text that certainly precedes any stop sequence, and buffers a suffix that may start one. */
  push(fragment: string): string {
    if (this.#sequences.length === 0) return fragment;
    const text = this.#buffer + fragment;
    let safeLength = text.length;
    let earliestMatchEnd = Number.POSITIVE_INFINITY;
    for (const sequence of this.#sequences) {
      const index = text.indexOf(sequence);
      if (index >= 0 && index + sequence.length < earliestMatchEnd) {
        this.matchedSequence = sequence;
        safeLength = index;
        earliestMatchEnd = index + sequence.length;
      } else if (this.matchedSequence === undefined) {
        safeLength = Math.min(safeLength, text.length - getPartialMatchLength(text, sequence));
      }
    }
    this.#buffer = this.matchedSequence === undefined ? text.slice(safeLength) : '';
    return text.slice(0, safeLength);
  }

  /** Returns the buffered text and clears the buffer. */
  flush(): string {
    const text = this.#buffer;
    this.#buffer = '';
    return text;
  }
}

/** Returns the length of the longest suffix of `text` that is a proper prefix of `marker`. */
export function getPartialMatchLength(text: string, marker: string): number {
  const firstCharacter = marker.charAt(0);
  let index = text.indexOf(firstCharacter, text.length - marker.length + 1);
  for (; index >= 0; index = text.indexOf(firstCharacter, index + 1)) {
    if (marker.startsWith(text.slice(index))) return text.length - index;
  }
  return 0;
}
