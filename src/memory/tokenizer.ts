// Converts entries and queries to the terms of the full-text index. Terms are stored, so a change to `tokenizeText`
// requires a migration that rebuilds the index.

import type { MemoryEntry } from './entry.ts';
import { STOP_WORDS, stemWord } from './stemmer.ts';

const MAX_TERM_LENGTH = 64;
const MAX_CACHED_TERMS = 20_000;
const MAX_QUERY_TERMS = 256;
/** Each of the n terms of a compound weighs n to this power, so that a path or URL does not outweigh the other words. */
const COMPOUND_WEIGHT_EXPONENT = -0.4;
/** BM25's k3: a term that a query repeats weighs at most this much more. */
const QUERY_TERM_SATURATION = 4;

/** The distinct terms of a query, and their weights. A word that occurs once weighs 1. */
export type TermWeights = Map<string, number>;

/** Scripts that do not separate words with spaces, or that have no stemmer here. They are indexed as bigrams. */
const UNSEGMENTED_SCRIPTS = String.raw`\p{sc=Han}\p{sc=Hangul}\p{sc=Hiragana}\p{sc=Katakana}ー\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
const WORD_CHARACTER = String.raw`[[\p{L}\p{N}\p{M}]--[${UNSEGMENTED_SCRIPTS}]]`;
/** Every quantifier is bounded, because megabytes without a space would overflow the regex engine's stack. */
const buildCompoundPattern = (letter: string): string =>
  String.raw`${letter}{1,999}(?:[_.\/\\:@\-]{1,9}${letter}{1,999}){0,99}(?:\+\+|#(?!${letter}))?`;

const ASCII_WORD_PATTERN = new RegExp(buildCompoundPattern('[A-Za-z0-9]'), 'g');
let cachedUnicodePatterns:
  | Record<'words' | 'longMarkRun' | 'diacritic' | 'unsegmentedScript' | 'singleCharacterWord', RegExp>
  | undefined;
/** Compiled on first use, because Unicode classes take milliseconds to compile and ASCII text does not need them. */
const getUnicodePatterns = (): NonNullable<typeof cachedUnicodePatterns> => {
  cachedUnicodePatterns ??= {
    words: new RegExp(
      String.raw`[[${UNSEGMENTED_SCRIPTS}]--\p{P}]{1,9999}|${buildCompoundPattern(WORD_CHARACTER)}|\p{Extended_Pictographic}`,
      'gv',
    ),
    // Normalization is quadratic in the length of a run of combining marks.
    longMarkRun: /[\p{M}\uff9e\uff9f]{30,999}/gu,
    diacritic: /[\u0300-\u036f]|[\u0591-\u05c7]|[\u064b-\u065f]|[\ufe00-\ufe0f]|\u00ad/g,
    unsegmentedScript: new RegExp(`^[${UNSEGMENTED_SCRIPTS}]`, 'u'),
    singleCharacterWord: /[\p{sc=Han}\p{sc=Hangul}]/u,
  };
  return cachedUnicodePatterns;
};

const COMPOUND_BOUNDARY = /[_./\\:@-]+|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})/;
const LETTER_FOLDING: Record<string, string> = { ß: 'ss', æ: 'ae', œ: 'oe', ø: 'o', ł: 'l', đ: 'd', ı: 'i', ς: 'σ' };

const isAscii = (text: string): boolean => Buffer.byteLength(text) === text.length;

const removeDiacritics = (text: string): string =>
  text
    .replace(getUnicodePatterns().longMarkRun, '')
    .normalize('NFKD')
    .replace(getUnicodePatterns().diacritic, '')
    .normalize('NFC');

const foldCase = (word: string): string =>
  word.toLowerCase().replace(/[ßæœøłđıς]/g, (letter) => LETTER_FOLDING[letter] as string);

const createBigrams = (parts: string[]): string[] => parts.slice(1).map((part, index) => parts[index] + part);

/** Returns each character that can be a word by itself, and each character bigram. */
function splitUnsegmentedText(text: string): string[] {
  const characters = [...text];
  if (characters.length === 1) return characters;
  return [
    ...characters.filter((character) => getUnicodePatterns().singleCharacterWord.test(character)),
    ...createBigrams(characters),
  ];
}

/** `getUserName`, `get_user_name` and `get/user/name` all yield the parts, their bigrams and their concatenation. */
function splitCompound(word: string): string[] {
  const parts = word.split(COMPOUND_BOUNDARY).map(foldCase);
  if (parts.length === 1) return parts;
  return parts.length === 2 ? [...parts, parts.join('')] : [...parts, ...createBigrams(parts), parts.join('')];
}

/** Yields the words of each compound or unsegmented run of `text`, so that those of a long text are never all in memory. */
function* extractWordGroups(text: string): Generator<string[]> {
  if (isAscii(text)) {
    for (const word of text.match(ASCII_WORD_PATTERN) ?? []) yield splitCompound(word);
    return;
  }
  const { words, unsegmentedScript } = getUnicodePatterns();
  for (const word of removeDiacritics(text).match(words) ?? []) {
    yield unsegmentedScript.test(word) ? splitUnsegmentedText(word) : splitCompound(word);
  }
}

const toTerm = (word: string): string =>
  word.length > MAX_TERM_LENGTH ? word.slice(0, MAX_TERM_LENGTH).toWellFormed() : stemWord(word);

/** Caches the terms, because stemming is slow and a long text repeats most words. */
function tokenizeText(text: string): string[] {
  const termsByWord = new Map<string, string>();
  const terms: string[] = [];
  for (const words of extractWordGroups(text)) {
    for (const word of words) {
      const cachedTerm = termsByWord.get(word);
      const term = cachedTerm ?? toTerm(word);
      if (cachedTerm === undefined && termsByWord.size < MAX_CACHED_TERMS) termsByWord.set(word, term);
      terms.push(term);
    }
  }
  return terms;
}

/** Returns the terms to index. Terms of the key are included twice, which doubles their weight. */
export function tokenizeEntry({ key, value }: MemoryEntry): string[] {
  const keyTerms = tokenizeText(key);
  return keyTerms.concat(keyTerms, tokenizeText(value));
}

/** Stop words are dropped unless the query consists only of them. */
export function weighQueryTerms(query: string): TermWeights {
  const allGroups = [...extractWordGroups(query)];
  const contentGroups = allGroups.map((words) => words.filter((word) => !STOP_WORDS.has(word)));
  const frequencies = new Map<string, number>();
  for (const words of contentGroups.some(({ length }) => length > 0) ? contentGroups : allGroups) {
    for (const term of words.map(toTerm)) {
      frequencies.set(term, (frequencies.get(term) ?? 0) + words.length ** COMPOUND_WEIGHT_EXPONENT);
    }
  }
  const saturateFrequency = (frequency: number): number =>
    ((QUERY_TERM_SATURATION + 1) * frequency) / (QUERY_TERM_SATURATION + frequency);
  return new Map(
    [...frequencies].slice(0, MAX_QUERY_TERMS).map(([term, frequency]) => [term, saturateFrequency(frequency)]),
  );
}

/** Returns the distinct terms of `query`. */
export const tokenizeQuery = (query: string): string[] => [...weighQueryTerms(query).keys()];

/** Removes the words of `query` that tokenize to `excludedTerms`, unless no term would remain. */
export function removeQueryTerms(query: string, excludedTerms: string[]): string {
  if (excludedTerms.length === 0 || tokenizeQuery(query).every((term) => excludedTerms.includes(term))) return query;
  const isExcluded = (word: string): boolean => {
    const terms = tokenizeQuery(word);
    return terms.length > 0 && terms.every((term) => excludedTerms.includes(term));
  };
  return query
    .split(/\s+/)
    .filter((word) => !isExcluded(word))
    .join(' ');
}
