// Compares names that a user wrote with known names, so that a variant or typo is not ignored as an unknown name.

/** Makes `dependsOn`, `DependsOn`, `depends_on` and `depends on` equal. */
export const normalizeName = (name: string): string => name.toLowerCase().replaceAll(/[-_\s]/g, '');

/** Whether at most `maxEditCount` insertions, deletions, substitutions or transpositions turn `a` into `b`. */
function isWithinEditDistance(a: string, b: string, maxEditCount: number): boolean {
  if (a === b) return true;
  if (maxEditCount === 0 || Math.abs(a.length - b.length) > maxEditCount) return false;
  if (a[0] === b[0]) return isWithinEditDistance(a.slice(1), b.slice(1), maxEditCount);
  const isRestWithin = (offsetA: number, offsetB: number): boolean =>
    isWithinEditDistance(a.slice(offsetA), b.slice(offsetB), maxEditCount - 1);
  const isTransposed = a[0] === b[1] && a[1] === b[0];
  return isRestWithin(1, 0) || isRestWithin(0, 1) || isRestWithin(1, 1) || (isTransposed && isRestWithin(2, 2));
}

/** Returns the first of `knownNames` that is at most one edit from `name`, or two if it has eight or more letters. */
export function findSimilarName(name: string, knownNames: readonly string[]): string | undefined {
  return knownNames.find((knownName) => {
    const normalizedKnownName = normalizeName(knownName);
    return isWithinEditDistance(normalizeName(name), normalizedKnownName, normalizedKnownName.length < 8 ? 1 : 2);
  });
}
