import type { CompletionSearch, Grammar } from './combinators.ts';
import { type Conjunction, getKeywordValues } from './json-schema.ts';

interface NumberConstraints {
  min: number;
  max: number;
  exclusiveBounds: number[];
  /** The step sizes at which the completion search looks for a value, largest first. */
  steps: number[];
  /** Matches every prefix of a well-formed number. */
  prefixPattern: RegExp;
}

const MAX_DIGITS = 20;
const INTEGER_PREFIX = /^-?(0|[1-9]\d{0,19})?$/;
const DECIMAL_PREFIX = /^-?((0|[1-9]\d{0,19})(\.\d{0,16})?)?$/;
const DECIMAL_STEPS = Array.from({ length: 17 }, (_, exponent) => Number(`1e-${exponent}`));
const DECIMAL_FORMAT = new Intl.NumberFormat('en', { useGrouping: false, maximumSignificantDigits: 15 });

/** Returns the grammar of JSON numbers within the bounds of `conjunction`, in decimal notation without an exponent. */
export function createNumberGrammar(conjunction: Conjunction, type: 'number' | 'integer'): Grammar {
  const getNumbers = (...keywords: string[]): number[] =>
    keywords.flatMap((keyword) => getKeywordValues(conjunction, keyword)).filter((value) => typeof value === 'number');
  const isInteger = type === 'integer';
  const divisors = getNumbers('multipleOf');
  // Beyond the precision of a double, validators disagree on whether a number is a multiple.
  const maxMagnitude = divisors.length > 0 ? 1e15 * Math.min(1, ...divisors) : Infinity;
  const constraints = {
    min: Math.max(-maxMagnitude, ...getNumbers('minimum', 'exclusiveMinimum')),
    max: Math.min(maxMagnitude, ...getNumbers('maximum', 'exclusiveMaximum')),
    exclusiveBounds: getNumbers('exclusiveMinimum', 'exclusiveMaximum'),
    steps: divisors.length > 0 ? divisors : DECIMAL_STEPS.slice(0, isInteger ? 1 : undefined),
    prefixPattern: isInteger ? INTEGER_PREFIX : DECIMAL_PREFIX,
  };
  return matchRemainingDigits(constraints, '');
}

function matchRemainingDigits(constraints: NumberConstraints, prefix: string): Grammar {
  return {
    advance: (character) =>
      constraints.prefixPattern.test(prefix + character)
        ? matchRemainingDigits(constraints, prefix + character)
        : undefined,
    isComplete: () => isValidNumber(constraints, prefix),
    findCompletion(search) {
      for (const text of generateCandidates(constraints, prefix, search)) {
        if (text.startsWith(prefix) && isValidNumber(constraints, text)) return text.slice(prefix.length);
      }
      return undefined;
    },
  };
}

function isValidNumber({ min, max, exclusiveBounds, prefixPattern }: NumberConstraints, text: string): boolean {
  const value = Number(text);
  const isWellFormed = /\d$/.test(text) && prefixPattern.test(text) && !Object.is(value, -0);
  return isWellFormed && value >= min && value <= max && !exclusiveBounds.includes(value);
}

function* generateCandidates(
  constraints: NumberConstraints,
  prefix: string,
  search: CompletionSearch,
): Iterable<string> {
  if (search.pickIndex(2) === 0) yield prefix;
  if (!prefix.startsWith('-')) yield* generateMultiples(constraints, 1, prefix, search);
  if (prefix === '' || prefix.startsWith('-')) yield* generateMultiples(constraints, -1, prefix.slice(1), search);
  yield* [prefix, `${prefix}0`];
}

/** Yields numbers that may start with `digits`: for each step and each length, the first few multiples of the step. */
function* generateMultiples(
  { min, max, steps }: NumberConstraints,
  sign: 1 | -1,
  digits: string,
  search: CompletionSearch,
): Iterable<string> {
  const minMagnitude = Math.max(0, sign * (sign > 0 ? min : max));
  const maxExtraDigits = /^[1-9]\d*$/.test(digits) ? MAX_DIGITS - digits.length : 0;
  // A randomized search sometimes skips the integer step, since a schema can exclude integers.
  for (const step of steps.slice(search.pickIndex(Math.min(2, steps.length)))) {
    for (let extraDigits = 0; extraDigits <= maxExtraDigits; extraDigits++) {
      const firstFactor = Math.ceil(Math.max(minMagnitude, Number(digits) * 10 ** extraDigits) / step - 1e-9);
      const offsets = [search.pickIndex(10 ** search.pickIndex(4)), search.pickIndex(10), 0, 1];
      for (const offset of offsets) {
        yield (sign < 0 ? '-' : '') + DECIMAL_FORMAT.format(Math.abs((firstFactor + offset) * step));
      }
    }
  }
}
