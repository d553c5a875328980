// Recognizes a context window overflow in a provider's error text, which differs from server to server.

const OVERFLOW_PATTERNS = [
  /(context|prompt).?(length|size|window)?.?(has been |is )?exceed(ed|s)/i,
  /(exceed(s|ed)?|(greater|longer|larger) than).([\w']+ ){0,4}(context|(model|input|prompt) (length|token))/i,
  /(prompt|input|conversation|messages?) (is |are |was )?too long/i,
  /(prompt|input) (token count|tokens|length)\b[^.]{0,40}\b(exceeds?|should be)/i,
  /maximum (context|prompt) length|context length of only|reduce the length of the messages/i,
  /(total|input) (number of )?tokens[^.]{0,60}\b(exceed|must be|must have)|`inputs` (tokens|must have)/i,
  /too many (input |prompt )?tokens(?! per)|maximum number of tokens allowed/i,
  /message exceeds token limit/i,
];

const USED_TOKENS_PATTERNS = [
  /n_prompt_tokens\W+(\d+)/,
  /token count (?:of |\()(\d+)/,
  /(?:requested|resulted in|request has|contains|the first)(?: about| a total of)? (\d+)/,
  /(?<!\d)(\d+) (?:tokens|\+ \d+) >/,
  /(?:request|input|prompt) \((?:length )?(\d+)/,
];
const MAX_TOKENS_PATTERNS = [
  /n_ctx\W+(\d+)/,
  /(?:allowed|limit of) \(?(\d+)/,
  /(?:context|prompt|model) (?:length|size|window)(?: is| of only| of)? \(?(\d+)/,
  /(?:>|<=) (\d+)/,
  /(?<!\d)(\d+) maximum/,
];

export const isContextOverflowText = (text: string): boolean => OVERFLOW_PATTERNS.some((pattern) => pattern.test(text));

export const removeThousandsSeparators = (text: string): string => text.replaceAll(/(?<=\d),(?=\d{3}\b)/g, '');

/** Returns the token counts that an overflow error states. */
export function parseOverflowCounts(text: string): { usedTokens?: number; maxTokens?: number } {
  const normalizedText = removeThousandsSeparators(text);
  const findCount = (patterns: RegExp[]): number | undefined =>
    patterns.map((pattern) => Number(pattern.exec(normalizedText)?.[1])).find(Boolean);
  return { usedTokens: findCount(USED_TOKENS_PATTERNS), maxTokens: findCount(MAX_TOKENS_PATTERNS) };
}
