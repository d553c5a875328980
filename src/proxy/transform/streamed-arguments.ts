import { isJsonObjectText } from '../../util/json.ts';
import { repairJsonObject } from './json-repair.ts';

// biome-ignore lint/suspicious/noControlCharactersInRegex: they are invalid in a JSON string.
const STRING_BOUNDARY = /["\\\x00-\x1f]/g;
const VALID_ESCAPE = /^\\(["\\/bfnrt]|u[\da-fA-F]{4})/;
const MAX_ESCAPE_LENGTH = 6;
const JSON_LITERAL = /-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/g;
/** In the text between two strings, with `0` for each literal: a stray character, or a missing or trailing comma. */
const SYNTAX_ERROR = /[^{}[\],:0]|,[}\]]|[0}\]][0{[]|^[^{}\],:]|(?<![{[,:])$/;

/**
 * Accumulates the streamed JSON arguments of one tool call. Text that a client has received cannot be repaired, so
 * only a valid prefix is released: the text between strings is withheld until the next string starts, and everything
 * from the first syntax error until the call ends.
 */
export class StreamedArguments {
  #releasedText = '';
  #withheldText = '';
  #state: 'structure' | 'string' | 'stopped' = 'structure';

  get text(): string {
    return this.#releasedText + this.#withheldText;
  }

  get withheldText(): string {
    return this.#withheldText;
  }

  /** Returns the text that can be sent to the client now. */
  push(fragment: string): string {
    const text = this.#withheldText + fragment;
    if (this.#releasedText === '' && this.#withheldText === '' && isJsonObjectText(fragment)) {
      this.#state = 'stopped';
      this.#releasedText = fragment;
      return fragment;
    }
    const canAdvance = this.#state === 'string' || (this.#state === 'structure' && fragment.includes('"'));
    const validLength = canAdvance ? this.#scanValidPrefix(text) : 0;
    const validText = validLength === 0 ? '' : text.slice(0, validLength);
    this.#withheldText = validLength === 0 ? text : text.slice(validLength);
    this.#releasedText += validText;
    return validText;
  }

  /** Returns the text that completes the released text to a JSON object, or undefined if no repair is unambiguous. */
  getRemainder(): string | undefined {
    const { text } = this;
    if (isJsonObjectText(text)) return this.#withheldText;
    if (/^\s*(null\s*)?$/.test(text)) return '{}';
    const repaired = repairJsonObject(text);
    const releasedText = this.#releasedText.trimStart();
    return repaired?.startsWith(releasedText) ? repaired.slice(releasedText.length) : undefined;
  }

  #scanValidPrefix(text: string): number {
    let offset = 0;
    while (this.#state !== 'stopped') {
      if (this.#state === 'structure') {
        const quoteOffset = text.indexOf('"', offset);
        if (quoteOffset < 0) break;
        const structure = text.slice(offset, quoteOffset).replace(JSON_LITERAL, '0').replace(/\s/g, '');
        const isStart = offset === 0 && this.#releasedText === '';
        const isValid = isStart ? structure === '{' : !SYNTAX_ERROR.test(structure);
        this.#state = isValid ? 'string' : 'stopped';
        if (isValid) offset = quoteOffset + 1;
        continue;
      }
      STRING_BOUNDARY.lastIndex = offset;
      offset = STRING_BOUNDARY.exec(text)?.index ?? text.length;
      if (text[offset] === '"') {
        this.#state = 'structure';
        offset++;
        continue;
      }
      const escapeLength = VALID_ESCAPE.exec(text.slice(offset, offset + MAX_ESCAPE_LENGTH))?.[0].length;
      if (escapeLength) offset += escapeLength;
      else if (text.length - offset < MAX_ESCAPE_LENGTH) break;
      else this.#state = 'stopped';
    }
    return offset;
  }
}
