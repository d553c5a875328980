import type { PreTrainedTokenizer } from '@huggingface/transformers';
import { escapeRegExp } from '../../util/text.ts';

/** A Unicode noncharacter, inserted into text that resembles a control token. `encode` splits at it and drops it. */
const TOKEN_BOUNDARY = '\uFDD0';

/** Encodes text to a model's token ids and decodes it back, keeping control tokens out of untrusted text. */
export class TokenCodec {
  readonly #tokenizer: PreTrainedTokenizer;
  readonly #controlTokenPattern: RegExp;
  readonly #endOfTurnTokens: Set<number>;
  /** Decoded before other tokens, because some tokenizers strip the leading space of a text. */
  readonly #decodePrefixTokens: number[];

  constructor(tokenizer: PreTrainedTokenizer, eosTokens: number[]) {
    const addedTokens: { id: number; content: string; special: boolean }[] = tokenizer._tokenizerJSON.added_tokens;
    const tags = addedTokens.map(({ content }) => content).filter((content) => /^[<[].+[>\]]$/.test(content));
    const tagPatterns = [...tags, '<tool_response>', '</tool_response>'].map(escapeRegExp);
    // A small model sometimes ends its turn with the special token that starts the next speaker's.
    const specialTokens = addedTokens.filter(({ special, content }) => special && !/think|tool_call/.test(content));
    this.#tokenizer = tokenizer;
    this.#controlTokenPattern = new RegExp(tagPatterns.join('|'), 'g');
    this.#endOfTurnTokens = new Set([...eosTokens, tokenizer.eos_token_id, ...specialTokens.map(({ id }) => id)]);
    this.#decodePrefixTokens = this.encode('a');
  }

  /** Returns a copy of `value` whose strings encode as plain text, so that `<|im_end|>` in a file ends no turn. */
  escapeControlTokens<Value>(value: Value): Value {
    const json = JSON.stringify(value);
    return JSON.parse(json.replace(this.#controlTokenPattern, (tag) => tag[0] + TOKEN_BOUNDARY + tag.slice(1)));
  }

  encode(text: string): number[] {
    return text.split(TOKEN_BOUNDARY).flatMap((part) => this.#tokenizer.encode(part, { add_special_tokens: false }));
  }

  decode(tokens: number[]): string {
    const text = this.#tokenizer.decode([...this.#decodePrefixTokens, ...tokens], {
      clean_up_tokenization_spaces: false,
    });
    return text.slice(text.indexOf('a') + 1);
  }

  isEndOfTurn(token: number): boolean {
    return this.#endOfTurnTokens.has(token);
  }
}
