// Separates what a tool result tells the user from its hints, which are for the model alone.

/** A later hint may contain an earlier one, so the last is removed first. */
export const removeHints = (text: string, hints: string[] = []): string =>
  hints.reduceRight(removeLastOccurrence, text);

function removeLastOccurrence(text: string, part: string): string {
  const index = text.lastIndexOf(part);
  return index < 0 ? text : text.slice(0, index) + text.slice(index + part.length);
}
