// The grammar of JSON strings under the keywords `minLength`, `maxLength`, `pattern` and `format`.
import { EMPTY, type Grammar, matchAny, matchLiteral, matchSequence, matchThen, NO_MATCH } from './combinators.ts';
import { type Conjunction, getKeywordValues, getLowerBound, getUpperBound } from './json-schema.ts';
import { type AutomatonState, getInitialState } from './regex-automaton.ts';

/** Constraints on the part of a string that has not been consumed yet. */
interface StringConstraints {
  minLength: number;
  maxLength: number;
  patternStates: AutomatonState[];
}

const DATE = String.raw`[12]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])`;
const TIME = String.raw`([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-](0\d|1[0-4]):[0-5]\d)`;
const DNS_LABEL = String.raw`[a-zA-Z\d]+(-[a-zA-Z\d]+)*`;
const DOMAIN = String.raw`(${DNS_LABEL}\.)+[a-z]{2,24}`;
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const URL_CHARACTER = String.raw`([\w.~!$&'()*+,;=:@/?-]|%[\dA-F]{2})`;
const EMAIL = String.raw`[\w+-]+(\.[\w+-]+)*@${DOMAIN}`;
const URI = String.raw`[a-z][a-z\d+.-]{1,15}:${URL_CHARACTER}+(#${URL_CHARACTER}*)?`;
const BASE64 = String.raw`[a-zA-Z\d+/]`;
const HEX = String.raw`[\da-fA-F]`;

/** Approximate patterns that guide generation. The validator checks the details, such as the days in a month. */
const FORMAT_PATTERNS: Map<string, string> = new Map(
  Object.entries({
    date: DATE,
    time: TIME,
    'date-time': `${DATE}T${TIME}`,
    duration: String.raw`P\d+W|P(\d+Y)?(\d+M)?\d+D|P\d+[YM]|P(\d+D)?T((\d+H)?\d+M(\d+S)?|\d+[HS])`,
    email: EMAIL,
    'idn-email': EMAIL,
    hostname: String.raw`${DNS_LABEL}(\.${DNS_LABEL})*`,
    ipv4: String.raw`${OCTET}(\.${OCTET}){3}`,
    ipv6: `(${HEX}{1,4}:){7}${HEX}{1,4}|(${HEX}{1,4}(:${HEX}{1,4}){0,5})?::(${HEX}{1,4}(:${HEX}{1,4}){0,5})?`,
    uuid: `${HEX}{8}(-${HEX}{4}){3}-${HEX}{12}`,
    byte: `(${BASE64}{4})*(${BASE64}{2}==|${BASE64}{3}=)?`,
    uri: URI,
    iri: URI,
    url: String.raw`https?://${DOMAIN}(:\d{2,5})?(/${URL_CHARACTER}*)?`,
    'json-pointer': '(/[^/~]*)*',
    'relative-json-pointer': String.raw`\d(#|(/[^/~]*)*)`,
  }).map(([format, pattern]) => [format, `^(?:${pattern})$`]),
);

const HEX_DIGIT = matchAnyCharacter('2013456789abcdefABCDEF');
/** The part of an escape sequence after the backslash. */
const ESCAPE_BODY = matchAny([
  matchAnyCharacter('"\\/nrtbf'),
  matchSequence(matchLiteral('u'), HEX_DIGIT, HEX_DIGIT, HEX_DIGIT, HEX_DIGIT),
]);

export function createStringGrammar(conjunction: Conjunction): Grammar {
  const formatPatterns = getKeywordValues(conjunction, 'format').flatMap((format) => FORMAT_PATTERNS.get(format) ?? []);
  const constraints = {
    minLength: getLowerBound(conjunction, 'minLength'),
    maxLength: getUpperBound(conjunction, 'maxLength'),
    patternStates: [...getKeywordValues(conjunction, 'pattern'), ...formatPatterns].map(getInitialState),
  };
  return matchSequence(matchLiteral('"'), matchRemainingCharacters(constraints));
}

/** Matches the rest of a string, including its closing quote. */
function matchRemainingCharacters(constraints: StringConstraints): Grammar {
  const { minLength, patternStates } = constraints;
  return {
    advance(character) {
      if (character === '"') {
        return minLength <= 0 && patternStates.every((state) => state.isAccepting) ? EMPTY : undefined;
      }
      if (character !== '\\') return character < ' ' ? undefined : consumeCharacter(constraints, character);
      return matchThen(ESCAPE_BODY, (body) => consumeCharacter(constraints, JSON.parse(`"\\${body}"`)) ?? NO_MATCH);
    },
    isComplete: () => false,
    findCompletion(search) {
      const state = patternStates[search.pickIndex(patternStates.length || 1)] ?? getInitialState('');
      return JSON.stringify(state.findCompletion(minLength, search)).slice(1);
    },
  };
}

/** `character` is one decoded character of the string's value. */
function consumeCharacter(
  { minLength, maxLength, patternStates }: StringConstraints,
  character: string,
): Grammar | undefined {
  const nextStates = patternStates.map((state) => state.advance(character));
  if (maxLength < 1 || !nextStates.every((state) => state !== undefined)) return undefined;
  return matchRemainingCharacters({
    minLength: Math.max(0, minLength - 1),
    maxLength: maxLength - 1,
    patternStates: nextStates,
  });
}

function matchAnyCharacter(characters: string): Grammar {
  return matchAny([...characters].map(matchLiteral));
}
