// Matches a regular expression one character at a time, on a nondeterministic finite automaton (NFA).
import { JS, NFA, TooManyNodesError, Words } from 'refa';
import type { CompletionSearch } from './combinators.ts';

type NfaNode = NFA.ReadonlyNode;
/** For each node, the minimum number of characters to an accepting node. */
type Distances = Map<NfaNode, number>;

/** The state of a pattern's automaton after a prefix of a string. */
export interface AutomatonState {
  isAccepting: boolean;
  advance(character: string): AutomatonState | undefined;
  /** Returns a suffix that completes the match, of at least `minLength` characters if the pattern allows that. */
  findCompletion(minLength: number, search: CompletionSearch): string;
}

const PREFERRED_CODE_POINTS = [...'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&*+-.:=?@_'].map(
  (character) => character.charCodeAt(0),
);

const initialStateCache = new Map<string, AutomatonState>();

/**
 * Returns the initial state for `pattern`. The automaton ignores lookarounds, backreferences and very large
 * quantifiers, which the schema validator checks afterwards.
 */
export function getInitialState(pattern: string): AutomatonState {
  const state = initialStateCache.get(pattern) ?? compilePattern(pattern);
  initialStateCache.set(pattern, state);
  return state;
}

function compilePattern(pattern: string): AutomatonState {
  const withoutBackreferences = pattern.replace(/\\([1-9]\d*|k<\w+>)|\\./g, (sequence, group) =>
    group ? '(?:[^]*)' : sequence,
  );
  // A JSON Schema pattern matches anywhere in the string unless it is anchored.
  const prefix = pattern.startsWith('^') ? '' : '[^]*';
  const suffix = /(?<!\\)\$\)*$/.test(pattern) ? '' : '[^]*';
  const source = `${prefix}(?:${withoutBackreferences})${suffix}`;
  try {
    const { expression, maxCharacter } = JS.Parser.fromLiteral({ source, flags: 'u' }).parse({ assertions: 'ignore' });
    const { initial, finals } = NFA.fromRegex(expression, { maxCharacter });
    return createState([initial], computeDistances(finals));
  } catch (error) {
    if (error instanceof TooManyNodesError) return compilePattern('');
    throw error;
  }
}

/** Breadth-first search backwards from `acceptingNodes`. */
function computeDistances(acceptingNodes: Iterable<NfaNode>): Distances {
  const distances = new Map([...acceptingNodes].map((node) => [node, 0]));
  for (const [node, distance] of distances) {
    for (const predecessor of node.in.keys()) if (!distances.has(predecessor)) distances.set(predecessor, distance + 1);
  }
  return distances;
}

function createState(nodes: NfaNode[], distances: Distances): AutomatonState {
  return {
    isAccepting: nodes.some((node) => distances.get(node) === 0),
    advance(character) {
      const codePoint = character.codePointAt(0) ?? 0;
      const successors = nodes.flatMap((node) =>
        [...node.out].filter(([, characterSet]) => characterSet.has(codePoint)).map(([successor]) => successor),
      );
      return successors.length > 0 ? createState([...new Set(successors)], distances) : undefined;
    },
    findCompletion: (minLength, search) => walkToAcceptingNode(nodes, distances, minLength, search),
  };
}

/** Returns the characters along a path from one of `startNodes` to an accepting node. */
function walkToAcceptingNode(
  startNodes: NfaNode[],
  distances: Distances,
  minLength: number,
  search: CompletionSearch,
): string {
  const getDistance = (node: NfaNode): number => distances.get(node) ?? Infinity;
  const sortByDistance = (nodes: Iterable<NfaNode>): NfaNode[] =>
    [...nodes].sort((a, b) => getDistance(a) - getDistance(b));
  let node = sortByDistance(startNodes)[search.pickIndex(startNodes.length)] as NfaNode;
  let text = '';
  const targetLength = minLength + search.pickIndex(3) * search.pickIndex(5);
  for (let remainingLength = targetLength; remainingLength > 0 || getDistance(node) > 0; remainingLength--) {
    const successors = sortByDistance(node.out.keys());
    // While the shortest match is below the target length, avoid nodes without outgoing transitions.
    const extendable = remainingLength > getDistance(node) ? successors.filter(({ out }) => out.size > 0) : [];
    const successor = extendable[search.pickIndex(extendable.length || 1)] ?? successors[0];
    const characterSet = successor && node.out.get(successor);
    if (!successor || !characterSet) break;
    const codePoints = PREFERRED_CODE_POINTS.filter((codePoint) => characterSet.has(codePoint));
    text += String.fromCodePoint(
      codePoints[search.pickIndex(codePoints.length || 1)] ?? Words.pickMostReadableCharacter(characterSet) ?? 0,
    );
    node = successor;
  }
  return text;
}
