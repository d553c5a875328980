// Seeded synthetic entries and questions for the memory benchmarks.
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { findProject } from '../src/config/project.ts';
import { createMemoryEntry } from '../src/memory/entry.ts';
import { MemoryService } from '../src/memory/service.ts';
import { STOP_WORDS } from '../src/memory/stemmer.ts';
import { createTempDirectory } from '../test/support/temporary-directory.ts';

const SYLLABLES = 'ba co de fi gu ha jo ki lu ma ne po ra si tu va wo xe yo zu'.split(' ');
const COMMON_WORDS =
  `the to a of and in is for that with on when it we build test cache server user request error config file
  deploy token database query release branch module handler timeout retry schema client queue log index session`.split(
    /\s+/,
  );
const VOCABULARY_SIZE = 20_000;

const getWordByRank = (rank) =>
  COMMON_WORDS[rank] ?? [...rank.toString(20)].map((digit) => SYLLABLES[Number.parseInt(digit, 20)]).join('');

/** Returns a seeded generator of text whose word frequencies follow Zipf's law, as in natural language. */
export function createTextGenerator(seed) {
  let state = seed;
  const getRandom = () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  return (words) =>
    Array.from({ length: words }, () => getWordByRank(Math.floor(VOCABULARY_SIZE ** getRandom()) - 1)).join(' ');
}

/** Returns a word that occurs only in the entry at `index`. */
export const getRareWord = (index) => `q${getWordByRank(VOCABULARY_SIZE + index)}x`;

export function generateEntries(count) {
  const generateText = createTextGenerator(1);
  return Array.from({ length: count }, (_, index) => ({
    key: `note-${index}`,
    value: `${generateText(24)} ${getRareWord(index)}`,
  }));
}

export function generateQuestions(count) {
  const generateText = createTextGenerator(2);
  return Array.from({ length: count }, () => `What did we decide about the ${generateText(6)}?`);
}

export function populateMemory(directory, notes) {
  const memory = new MemoryService(findProject(directory));
  const entries = notes.map(({ namespace = 'default', key, value }) =>
    createMemoryEntry({ namespace, key }, value, 'bench'),
  );
  memory.putEntries(entries, 'bench');
  memory.close();
}

/** Returns a search of a bare FTS5 table in this process, with stemming and without stop words, for ten keys. */
export function createFts5Search(entries) {
  const database = new DatabaseSync(path.join(createTempDirectory(), 'bare.db'));
  database.exec("CREATE VIRTUAL TABLE notes USING fts5 (key, value, tokenize = 'porter'); BEGIN");
  const insert = database.prepare('INSERT INTO notes VALUES (?, ?)');
  for (const { key, value } of entries) insert.run(key, value);
  database.exec('COMMIT');
  const select = database.prepare('SELECT key FROM notes WHERE notes MATCH ? ORDER BY rank LIMIT 10');
  return (question) => {
    const words = question.toLowerCase().match(/[\p{L}\p{N}]+/gu);
    const phrases = words.filter((word) => !STOP_WORDS.has(word)).map((word) => `"${word}"`);
    return select.all(phrases.join(' OR ') || '""').map(({ key }) => key);
  };
}
