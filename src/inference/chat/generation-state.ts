// The token-level state of one response, and sampling from the model's logits.
import type { SequenceEvaluator } from './kv-cache.ts';
import type { TokenCodec } from './token-codec.ts';
import type { SamplingParameters } from './types.ts';

/** A candidate token and the text that it would append to the response. */
export interface DecodedToken {
  token: number;
  text: string;
  /** The token ends inside a multi-byte character. Ignore `text`: the token that completes the character repeats it. */
  isPartial: boolean;
}

interface GenerationOptions {
  evaluator: SequenceEvaluator;
  codec: TokenCodec;
  /** The prompt tokens that are not in the KV cache. */
  pendingTokens: number[];
  sampling: Required<SamplingParameters>;
  maxTokens: number;
}

const MAX_CANDIDATES = 64;
/** A UTF-8 character has at most four bytes, and each token has at least one. */
const MAX_PARTIAL_TOKENS = 3;
/** What an incomplete UTF-8 sequence decodes to. */
const REPLACEMENT_CHARACTER = '\uFFFD';

/** Samples next tokens, appends them to the response, and counts them against `maxTokens`. */
export class GenerationState {
  readonly codec: TokenCodec;
  outputTokenCount = 0;
  readonly #evaluator: SequenceEvaluator;
  readonly #sampling: Required<SamplingParameters>;
  readonly #maxTokens: number;
  /** Appended to the sequence, but not yet evaluated by the model. */
  readonly #pendingTokens: number[];
  /** The tokens of an incomplete character. */
  #partialTokens: number[] = [];
  #logits?: Float32Array;

  constructor({ evaluator, codec, pendingTokens, sampling, maxTokens }: GenerationOptions) {
    this.codec = codec;
    this.#evaluator = evaluator;
    this.#pendingTokens = pendingTokens;
    this.#sampling = sampling;
    this.#maxTokens = maxTokens;
  }

  get remainingTokens(): number {
    return this.#maxTokens - this.outputTokenCount;
  }

  /** Evaluates the pending tokens and returns the logits for the next one. */
  async getLogits(): Promise<Float32Array> {
    if (!this.#logits || this.#pendingTokens.length > 0) {
      this.#logits = await this.#evaluator.evaluate(this.#pendingTokens.splice(0));
    }
    return this.#logits;
  }

  /** Returns the sampled next token, followed by the alternatives to try if it is rejected. */
  async sampleCandidates(): Promise<number[]> {
    return sampleWithoutReplacement(await this.getLogits(), this.#sampling);
  }

  /** Samples the next token without appending it. Returns undefined if it ends the turn. */
  async sampleToken(): Promise<DecodedToken | undefined> {
    const [token] = await this.sampleCandidates();
    return token === undefined ? undefined : this.decodeToken(token);
  }

  /** Returns undefined for an end-of-turn token. */
  decodeToken(token: number): DecodedToken | undefined {
    if (this.codec.isEndOfTurn(token)) return undefined;
    const text = this.codec.decode([...this.#partialTokens, token]);
    const isPartial = text.endsWith(REPLACEMENT_CHARACTER) && this.#partialTokens.length < MAX_PARTIAL_TOKENS;
    return { token, text, isPartial };
  }

  appendToken({ token, isPartial }: DecodedToken): void {
    this.#partialTokens = isPartial ? [...this.#partialTokens, token] : [];
    this.#pendingTokens.push(token);
    this.outputTokenCount++;
  }

  /** Appends `text` as if the model had generated it, and counts it as output. */
  appendText(text: string): void {
    this.outputTokenCount += this.#appendEncoded(text);
  }

  /** Appends markup that the client never receives, so it does not count as output. */
  appendMarkup(markup: string): void {
    this.#appendEncoded(markup);
  }

  /** Returns the number of tokens appended. */
  #appendEncoded(text: string): number {
    const tokens = this.codec.encode(text);
    this.#partialTokens = [];
    this.#pendingTokens.push(...tokens);
    return tokens.length;
  }
}

/**
 * Returns the top tokens in the order to try them. The top-k, top-p nucleus is sampled without replacement, so taking
 * the first token that a grammar allows is equivalent to sampling under that grammar.
 */
function sampleWithoutReplacement(
  logits: Float32Array,
  { temperature, top_k, top_p }: Required<SamplingParameters>,
): number[] {
  const tokens = selectTopTokens(logits);
  if (temperature <= 0) return tokens;
  const maxLogit = logits[tokens[0] ?? 0] as number;
  const weights = tokens
    .slice(0, top_k || undefined)
    .map((token) => Math.exp(((logits[token] as number) - maxLogit) / temperature));
  let remainingMass = top_p * weights.reduce((sum, weight) => sum + weight, 0);
  // Sorting by an exponential variate divided by the weight gives a weighted random permutation.
  const nucleus = [];
  for (const [index, weight] of weights.entries()) {
    nucleus.push({ token: tokens[index] as number, sortKey: -Math.log(Math.random()) / weight });
    remainingMass -= weight;
    if (remainingMass <= 0) break;
  }
  return [...nucleus.sort((a, b) => a.sortKey - b.sortKey).map(({ token }) => token), ...tokens.slice(nucleus.length)];
}

/** Selects in one pass, by descending logit. Sorting the whole vocabulary would cost more than running a small model. */
function selectTopTokens(logits: Float32Array): number[] {
  const tokens: number[] = [];
  let threshold = -Infinity;
  for (let token = 0; token < logits.length; token++) {
    const logit = logits[token] as number;
    if (!(logit > threshold)) continue;
    tokens.splice(tokens.findLastIndex((other) => (logits[other] as number) >= logit) + 1, 0, token);
    if (tokens.length > MAX_CANDIDATES) threshold = logits[tokens.pop() as number] as number;
  }
  return tokens;
}
