// Recall@10 on the evaluation sets, and query latency, for keyword search, semantic search and reranking.
// Usage: `--locomo FILE --peps CLONE --pytest CLONE`. The published figures use five LoCoMo conversations (2,960
// entries, 780 questions), python/peps at 8be2f68d7 (750 and 2,371) and pytest-dev/pytest at 081609544 (5,000 and 803).
// The baseline is FTS5 with the Porter stemmer, queried without stop words. It ties on pytest if repeated query words
// are dropped. Without the score that adjacent entries share, keyword recall on LoCoMo is about 0.62.
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { runCli } from '../test/support/cli.ts';
import { startMcp } from '../test/support/mcp-client.ts';
import { getRerankModelDirectory, installSearchModels } from '../test/support/models.ts';
import { createTempDirectory } from '../test/support/temporary-directory.ts';
import { createFts5Search, generateEntries, generateQuestions, populateMemory } from './memory-data.ts';
import { readCommits, readLocomo, readPeps } from './recall-sets.ts';
import { measureMedianMs, printTable } from './report.ts';

const TIMED_ENTRIES = 10_000;
const QUESTIONS = generateQuestions(40);

/** Configures the data directory for each search mode. Each builds on the previous one. */
const MODES = {
  keyword: () => {},
  'keyword and semantic': installSearchModels,
  'keyword, semantic and reranker': (home) =>
    writeFileSync(path.join(home, 'settings.json'), JSON.stringify({ rerankModel: getRerankModelDirectory() })),
};

/** By the option that gives the path of each set's material. */
const SET_READERS = { locomo: readLocomo, peps: readPeps, pytest: readCommits };

function loadSet(name, source) {
  const { entries, questions } = SET_READERS[name](source);
  const cwd = createTempDirectory();
  populateMemory(cwd, entries);
  return { name, cwd, entries, questions };
}

function measureFts5Recall({ entries, questions }) {
  const entriesByNamespace = Map.groupBy(entries, ({ namespace }) => namespace);
  const searches = new Map([...entriesByNamespace].map(([namespace, group]) => [namespace, createFts5Search(group)]));
  return measureRecall(questions, (question, namespace) => searches.get(namespace)(question));
}

async function withServer(cwd, isEmbedded, callback) {
  const embedding = isEmbedded && (await runCli(['memory', 'embed'], { cwd }));
  if (embedding?.code) throw new Error(embedding.stderr);
  const server = startMcp({ cwd });
  try {
    return await callback(async (pattern, namespace) => {
      const { results, note, message } = await server.search(pattern, { namespace });
      if (note ?? message) throw new Error(note ?? message);
      return results.map(({ key }) => key);
    });
  } finally {
    await server.close();
  }
}

/** Returns the mean fraction of a question's evidence among the first ten results. */
async function measureRecall(questions, search) {
  let sum = 0;
  for (const { question, evidence, namespace } of questions) {
    const keys = await search(question, namespace);
    sum += evidence.filter((id) => keys.includes(id)).length / evidence.length;
  }
  return sum / questions.length;
}

export async function runBenchmark(options) {
  const sets = Object.keys(SET_READERS).flatMap((name) => (options[name] ? loadSet(name, options[name]) : []));
  const latencyDirectory = createTempDirectory();
  populateMemory(latencyDirectory, generateEntries(TIMED_ENTRIES));
  const rows = [{ search: 'bare FTS5' }];
  for (const set of sets) rows[0][set.name] = await measureFts5Recall(set);
  for (const [mode, setUp] of Object.entries(MODES)) {
    setUp(process.env.ROUNDHOUSE_HOME);
    const isEmbedded = mode !== 'keyword';
    const row = { search: mode };
    // The reranker takes a fifth of a second a question, so it runs on one set.
    for (const { name, cwd, questions } of sets) {
      const isSkipped = mode.includes('reranker') && name !== 'locomo';
      row[name] = isSkipped ? '' : await withServer(cwd, isEmbedded, (search) => measureRecall(questions, search));
    }
    row['ms at 10,000 entries'] = await withServer(latencyDirectory, isEmbedded, (search) =>
      measureMedianMs(QUESTIONS, (text) => search(text)),
    );
    rows.push(row);
  }
  rows[0]['ms at 10,000 entries'] = await measureMedianMs(QUESTIONS, createFts5Search(generateEntries(TIMED_ENTRIES)));
  for (const { name, entries, questions } of sets) {
    console.log(`${name}: ${entries.length} entries, ${questions.length} questions.`);
  }
  console.log('Recall@10 on each set given as --locomo FILE, --peps CLONE or --pytest CLONE.');
  console.log('Targets: above bare FTS5 on each; on LoCoMo 0.70 by keyword and 0.75 with semantic search.\n');
  printTable(rows);
}
