// Combinators for incremental, character-level grammars, and the search for a suffix that completes a partial match.

/**
 * The text that may follow the input consumed so far. Grammars are immutable, so any number of candidate tokens can be
 * tested against the same one.
 */
export interface Grammar {
  /** Returns the grammar of the remaining input after `character`, or undefined if `character` is not allowed. */
  advance(character: string): Grammar | undefined;
  /** Whether the input consumed so far is a full match. */
  isComplete(): boolean;
  /** Returns a suffix that makes the input a full match, or undefined if `search` finds none. */
  findCompletion(search: CompletionSearch): string | undefined;
}

/** The number of candidates that all `filterMatches` grammars together may test in one search. */
const MAX_SEARCH_STEPS = 4000;
const MAX_FILTER_RETRIES = 64;
const DEPTH_LIMITS = [3, 6, 12, 48];

/** The state of one bounded, deterministic search for a completion. */
export class CompletionSearch {
  /** The number of further objects and arrays that may be nested. */
  readonly remainingDepth: number;
  /** If false, every choice takes its first option. A randomized search is used after that result was rejected. */
  readonly #isRandomized: boolean;
  readonly #sharedState: { remainingSteps: number; seed: number };

  constructor(remainingDepth: number, isRandomized: boolean, sharedState: { remainingSteps: number; seed: number }) {
    this.remainingDepth = remainingDepth;
    this.#isRandomized = isRandomized;
    this.#sharedState = sharedState;
  }

  enterContainer(): CompletionSearch {
    return new CompletionSearch(this.remainingDepth - 1, this.#isRandomized, this.#sharedState);
  }

  toRandomized(): CompletionSearch {
    return new CompletionSearch(this.remainingDepth, true, this.#sharedState);
  }

  /** Returns false once `MAX_SEARCH_STEPS` is exhausted. */
  consumeStep(): boolean {
    return this.#sharedState.remainingSteps-- > 0;
  }

  /** Returns an integer below `count`: pseudorandom (MINSTD) in a randomized search, otherwise 0. */
  pickIndex(count: number): number {
    if (!this.#isRandomized) return 0;
    this.#sharedState.seed = (this.#sharedState.seed * 48_271) % 2_147_483_647;
    return this.#sharedState.seed % count;
  }
}

/**
 * Finds a suffix that completes `grammar`. Iterative deepening makes a recursive schema end in its shallowest branch.
 * A `variant` above 0 seeds a randomized search.
 */
export function searchForCompletion(grammar: Grammar, variant = 0): string | undefined {
  for (const depthLimit of DEPTH_LIMITS) {
    const sharedState = { remainingSteps: MAX_SEARCH_STEPS, seed: 7919 * variant + 1 };
    const completion = grammar.findCompletion(new CompletionSearch(depthLimit, variant > 0, sharedState));
    if (completion !== undefined) return completion;
  }
  return undefined;
}

/** Returns the grammar of the remaining input after `text`, or undefined if `grammar` does not allow `text`. */
export function consumeText(grammar: Grammar | undefined, text: string): Grammar | undefined {
  let remainder = grammar;
  for (const character of text) remainder = remainder?.advance(character);
  return remainder;
}

/** Matches only the empty string. */
export const EMPTY: Grammar = matchLiteral('');
/** Matches no string. */
export const NO_MATCH: Grammar = { advance: () => undefined, isComplete: () => false, findCompletion: () => undefined };

export function matchLiteral(text: string): Grammar {
  return {
    advance: (character) => (text.startsWith(character) ? matchLiteral(text.slice(character.length)) : undefined),
    isComplete: () => text === '',
    findCompletion: () => text,
  };
}

/** Matches any of `alternatives`. The completion search backtracks through all of them. */
export function matchAny(alternatives: (Grammar | undefined)[]): Grammar {
  const viable = alternatives.filter((grammar): grammar is Grammar => grammar !== undefined && grammar !== NO_MATCH);
  if (viable.length < 2) return viable[0] ?? NO_MATCH;
  return {
    advance: (character) => mergeRemainders(viable.map((grammar) => grammar.advance(character))),
    isComplete: () => viable.some((grammar) => grammar.isComplete()),
    findCompletion(search) {
      const startIndex = search.pickIndex(viable.length);
      for (const grammar of [...viable.slice(startIndex), ...viable.slice(0, startIndex)]) {
        const completion = grammar.findCompletion(search);
        if (completion !== undefined) return completion;
      }
      return undefined;
    },
  };
}

/**
 * Like `matchAny`, but the completion search tries one alternative without backtracking. That is usually the first, so
 * callers list the one that terminates soonest first.
 */
export function matchPreferringFirst(alternatives: Grammar[]): Grammar {
  const viable = alternatives.filter((grammar) => grammar !== NO_MATCH);
  return {
    ...matchAny(viable),
    findCompletion: (search) =>
      viable[search.pickIndex(3) === 2 ? search.pickIndex(viable.length) : 0]?.findCompletion(search),
  };
}

export function matchOptional(text: string): Grammar {
  return matchPreferringFirst([EMPTY, matchLiteral(text)]);
}

/** Matches `first`, then the grammar that `createNext` builds from the text that `first` matched. */
export function matchThen(first: Grammar, createNext: (matchedText: string) => Grammar, matchedText = ''): Grammar {
  return {
    advance(character) {
      const remainder = first.advance(character);
      return mergeRemainders([
        remainder && matchThen(remainder, createNext, matchedText + character),
        first.isComplete() ? createNext(matchedText).advance(character) : undefined,
      ]);
    },
    isComplete: () => first.isComplete() && createNext(matchedText).isComplete(),
    findCompletion(search) {
      const head = first.findCompletion(search);
      const tail = head === undefined ? undefined : createNext(matchedText + head).findCompletion(search);
      return tail === undefined ? undefined : head + tail;
    },
  };
}

export function matchSequence(...parts: Grammar[]): Grammar {
  return parts.reduceRight((tail, head) => matchThen(head, () => tail));
}

/** Restricts `grammar` to the full matches that satisfy `predicate`. */
export function filterMatches(grammar: Grammar, predicate: (text: string) => boolean, matchedText = ''): Grammar {
  return {
    advance(character) {
      const remainder = grammar.advance(character);
      return remainder && filterMatches(remainder, predicate, matchedText + character);
    },
    isComplete: () => grammar.isComplete() && predicate(matchedText),
    findCompletion(search) {
      for (let attempt = 0; attempt <= MAX_FILTER_RETRIES && search.consumeStep(); attempt++) {
        const completion = grammar.findCompletion(attempt === 0 ? search : search.toRandomized());
        if (completion === undefined && attempt === 0) break;
        if (completion !== undefined && predicate(matchedText + completion)) return completion;
      }
      return undefined;
    },
  };
}

/** Matches an object or array. `createContents` runs lazily, after `openingBracket`, so schemas can be recursive. */
export function matchContainer(openingBracket: string, createContents: () => Grammar): Grammar {
  return {
    ...matchThen(matchLiteral(openingBracket), createContents),
    findCompletion(search) {
      const completion =
        search.remainingDepth > 0 ? createContents().findCompletion(search.enterContainer()) : undefined;
      return completion === undefined ? undefined : openingBracket + completion;
    },
  };
}

/** Matches a comma or colon and at most one space. Models are trained on one, and a small model could repeat more. */
export function matchSeparator(separator: ',' | ':'): Grammar {
  return matchSequence(matchLiteral(separator), matchPreferringFirst([matchLiteral(' '), EMPTY]));
}

/** Returns the union of `remainders`, or undefined if none can match. */
function mergeRemainders(remainders: (Grammar | undefined)[]): Grammar | undefined {
  const union = matchAny(remainders);
  return union === NO_MATCH ? undefined : union;
}
