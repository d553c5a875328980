// Stemming and stop words: Porter2 for English, and affix stripping for scripts that identify their language.
// Stems are stored in the full-text index, so a change to `stemWord` requires a migration that rebuilds it.

import { stem } from 'porter2';
import { splitWords } from '../util/text.ts';

/** English function words, which are dropped from queries. */
export const STOP_WORDS = new Set(
  splitWords(`
    a about after again all also am an and any are aren as at be because been before being between both but by can
    could couldn d did didn do does doesn doing don during each for from further had hadn has hasn have haven having he
    her here hers herself him himself his how i if in into is isn it its itself just ll m may me might more most must
    my myself no nor not of on once only or other our ours ourselves own re s same shall she should shouldn so some
    such t than that the their theirs them themselves then there these they this those through to too until us ve very
    was wasn we were weren what when where which while who whom whose why will with would wouldn you your yours
    yourself yourselves`),
);

/** Maps irregular inflections, which the stemmer cannot reduce, to their lemma. Ambiguous forms are omitted. */
const IRREGULAR_LEMMAS = new Map(
  splitWords(`
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
    choose:chose,chosen come:came deal:dealt draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten fall:fell,fallen
    feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet forget:forgot,forgotten freeze:froze,frozen
    get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held
    index:indices keep:kept know:knew,known lead:led learn:learnt lose:lost make:made man:men mean:meant meet:met
    mouse:mice override:overrode,overridden overwrite:overwrote,overwritten pay:paid rebuild:rebuilt
    rewrite:rewrote,rewritten ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent show:shown
    sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen stick:stuck
    swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown tooth:teeth understand:understood
    wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written`).flatMap((group) => {
    const [lemma, ...forms] = group.split(/[:,]/) as [string, ...string[]];
    return forms.map((form): [string, string] => [form, lemma]);
  }),
);

/** The most common suffixes and articles in Cyrillic, Greek, Arabic and Hebrew script. */
const AFFIX_PATTERNS = [
  /(?<=^[а-яіїєґ]{3,})(?:[аяиы]ми|[ое]го|[ое]му|[аяиы]х|[аеиоуыя]м|[ео]в|[аеи]ть|[аеиоуыюя]т|[аеиоуыьэюяі]{1,2})$/,
  /(?<=^[α-ω]{3,})(?:ουσ|ων|[αεηιο]σ|[αεηιουω]{1,2})$/,
  /^(?:[وفبك]?ال|لل)(?=.{3})|(?<=.{3})(?:ات|ون|ين|ة)$/g,
  /^[והבל]{1,3}(?=.{3})|(?<=.{3})(?:ים|ות)$/g,
];

const FIRST_GREEK_CODE_POINT = 0x370;

const stripAffixes = (word: string): string =>
  word.charCodeAt(0) < FIRST_GREEK_CODE_POINT
    ? word
    : AFFIX_PATTERNS.reduce((stripped, pattern) => stripped.replace(pattern, ''), word);

/** `word` must be in lower case and without diacritics. */
export const stemWord = (word: string): string => stripAffixes(stem(IRREGULAR_LEMMAS.get(word) ?? word));
