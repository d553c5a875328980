/**
 * Yields the index of each occurrence of the non-empty `pattern` in `items`, overlapping ones included. This is
 * Knuth-Morris-Pratt, which takes linear time on repetitive text, where `indexOf` does not.
 */
export function* findOccurrences<Item>(items: ArrayLike<Item>, pattern: ArrayLike<Item>): Generator<number> {
  const borderLengths = new Uint32Array(pattern.length);
  const extendMatch = (matchedLength: number, item: Item | undefined): number => {
    let length = matchedLength;
    while (length > 0 && pattern[length] !== item) length = borderLengths[length - 1] ?? 0;
    return pattern[length] === item ? length + 1 : 0;
  };
  for (let index = 1; index < pattern.length; index++) {
    borderLengths[index] = extendMatch(borderLengths[index - 1] ?? 0, pattern[index]);
  }
  for (let index = 0, matchedLength = 0; index < items.length; index++) {
    matchedLength = extendMatch(matchedLength, items[index]);
    if (matchedLength === pattern.length) yield index + 1 - matchedLength;
  }
}

const MAX_LISTED_MATCHES = 10;

/** Takes as many matches as an error message lists. */
export function takeListedMatches(
  matches: Iterable<number>,
  isMatch: (index: number) => boolean = () => true,
): number[] {
  const indexes: number[] = [];
  for (const index of matches) if (isMatch(index) && indexes.push(index) === MAX_LISTED_MATCHES) break;
  return indexes;
}

/** Formats the result of `takeListedMatches`, as in "2 times (lines 1, 4)". */
export const formatMatchLines = (lineNumbers: number[]): string =>
  `${lineNumbers.length}${lineNumbers.length === MAX_LISTED_MATCHES ? ' or more' : ''} times (lines ${lineNumbers.join(', ')})`;
