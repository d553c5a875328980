// Grammar-constrained decoding. The output always matches the grammar, even if the token limit truncates it.
import { consumeText, type Grammar, searchForCompletion } from '../grammar/combinators.ts';
import type { DecodedToken, GenerationState } from './generation-state.ts';

/** A position in the output: the grammar of the remaining text, and one suffix that is known to complete it. */
export interface GrammarCursor {
  grammar: Grammar;
  completion: string;
}

interface ConstrainedOutput {
  text: string;
  /**
   * `truncated` text also matches the grammar, but was closed early to fit the token limit. `skipped` text is empty,
   * because not even the initial completion fits.
   */
  status: 'complete' | 'truncated' | 'skipped';
}

interface DecodingStep {
  text: string;
  nextCursor: GrammarCursor;
  /** Undefined if `text` is forced and is not a token that the model scored. */
  token?: DecodedToken;
}

/** The number of additional completions that the model chooses from if none of its candidate tokens is valid. */
const ALTERNATIVE_COMPLETION_COUNT = 8;

/** Returns undefined if no completion of `grammar` is found. */
export function createGrammarCursor(grammar: Grammar | undefined): GrammarCursor | undefined {
  const completion = grammar && searchForCompletion(grammar);
  return grammar && completion !== undefined ? { grammar, completion } : undefined;
}

/**
 * Generates text that matches `initialCursor.grammar`. A token is accepted only if a completion exists after it and
 * fits in the remaining tokens, so decoding never reaches a dead end or returns an incomplete match.
 */
export async function generateConstrainedText(
  state: GenerationState,
  initialCursor: GrammarCursor,
  onText?: (text: string) => void,
): Promise<ConstrainedOutput> {
  if (!fitsTokenLimit(state, initialCursor.completion, state.remainingTokens)) return { text: '', status: 'skipped' };
  let cursor = initialCursor;
  let text = '';
  for (let previousText = ''; ; ) {
    const step = await selectNextStep(state, cursor, previousText);
    if (!step) return { text, status: 'complete' };
    const tokenCount = step.token ? 1 : state.codec.encode(step.text).length;
    if (!fitsTokenLimit(state, step.nextCursor.completion, state.remainingTokens - tokenCount)) break;
    if (step.token) state.appendToken(step.token);
    else state.appendText(step.text);
    onText?.(step.text);
    previousText = step.text;
    text += step.text;
    cursor = step.nextCursor;
  }
  state.appendText(cursor.completion);
  onText?.(cursor.completion);
  return { text: text + cursor.completion, status: 'truncated' };
}

/** Returns undefined once the text is complete. A complete number continues only if the sampled token extends it. */
async function selectNextStep(
  state: GenerationState,
  cursor: GrammarCursor,
  previousText: string,
): Promise<DecodingStep | undefined> {
  const isComplete = cursor.grammar.isComplete();
  if (isComplete && !/\d/.test(previousText.at(-1) ?? '')) return undefined;
  const candidates = await state.sampleCandidates();
  if (isComplete) return findFirstValidStep(state, candidates.slice(0, 1), cursor);
  // If the model samples an end-of-turn token, its other candidates would only add filler, so the text is closed.
  if (candidates[0] !== undefined && state.codec.isEndOfTurn(candidates[0]))
    return forceCompletionStep(state, cursor, 0);
  return (
    findFirstValidStep(state, candidates, cursor) ?? forceCompletionStep(state, cursor, ALTERNATIVE_COMPLETION_COUNT)
  );
}

function findFirstValidStep(
  state: GenerationState,
  candidates: number[],
  cursor: GrammarCursor,
): DecodingStep | undefined {
  for (const candidate of candidates) {
    const token = state.decodeToken(candidate);
    if (!token) continue;
    const nextCursor = advanceCursor(cursor, token.text);
    // A partial character adds no text, so the first candidate is accepted now and validated once it is complete.
    if (token.isPartial && (nextCursor || candidate === candidates[0])) return { text: '', nextCursor: cursor, token };
    if (nextCursor) return { text: token.text, nextCursor, token };
  }
  return undefined;
}

/** Among the known completion and `alternativeCount` others, starts the one whose first token has the highest logit. */
async function forceCompletionStep(
  state: GenerationState,
  cursor: GrammarCursor,
  alternativeCount: number,
): Promise<DecodingStep> {
  const logits = await state.getLogits();
  const alternatives = Array.from({ length: alternativeCount }, (_, index) =>
    searchForCompletion(cursor.grammar, index + 1),
  );
  const candidates = [cursor.completion, ...alternatives]
    .flatMap((completion) => state.codec.encode(completion ?? '')[0] ?? [])
    .filter((token) => !state.decodeToken(token)?.isPartial)
    .sort((a, b) => (logits[b] ?? 0) - (logits[a] ?? 0));
  const step = findFirstValidStep(state, candidates, cursor);
  const [character = ''] = cursor.completion;
  return step ?? { text: character, nextCursor: advanceCursor(cursor, character) as GrammarCursor };
}

function advanceCursor({ grammar, completion }: GrammarCursor, text: string): GrammarCursor | undefined {
  const remainder = text === '' ? undefined : consumeText(grammar, text);
  if (remainder && completion.startsWith(text))
    return { grammar: remainder, completion: completion.slice(text.length) };
  return createGrammarCursor(remainder);
}

/** The byte length is an upper bound on the token count, and avoids encoding in the common case. */
function fitsTokenLimit(state: GenerationState, text: string, maxTokens: number): boolean {
  return Buffer.byteLength(text) < maxTokens || state.codec.encode(text).length <= maxTokens;
}
