// Latency and memory callback of `roundhouse mcp`, compared with the reference MCP memory server and a bare FTS5 table.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { connectMcpClient, startMcp } from '../test/support/mcp-client.ts';
import { createTempDirectory } from '../test/support/temporary-directory.ts';
import { installNpmTool } from '../test/support/tool-cache.ts';
import {
  createFts5Search,
  createTextGenerator,
  generateEntries,
  generateQuestions,
  getRareWord,
  populateMemory,
} from './memory-data.ts';
import { getMedian, measureMedianMs, printTable } from './report.ts';

const PEER = '@modelcontextprotocol/server-memory';
const PEER_VERSION = '2026.8.31';
const START_COUNT = 11;
const CALL_COUNT = 200;
const BATCH_SIZE = 500;
const QUESTIONS = generateQuestions(200);

function createRoundhouseTarget(notes) {
  const cwd = createTempDirectory();
  populateMemory(cwd, notes);
  return {
    start: () => startMcp({ cwd }),
    store: async (server, key, value) => assert.ok((await server.store(key, value)).success),
    retrieve: async (server, key) => (await server.retrieve(key)).value,
    search: async (server, word) => (await server.search(word)).results[0].key,
  };
}

function createPeerTarget(notes) {
  const toEntity = (key, value) => ({ name: key, entityType: 'note', observations: [value] });
  const program = path.join(installNpmTool(`${PEER}@${PEER_VERSION}`), 'node_modules', PEER, 'dist/index.js');
  const file = path.join(createTempDirectory(), 'memory.jsonl');
  writeFileSync(
    file,
    notes.map(({ key, value }) => JSON.stringify({ type: 'entity', ...toEntity(key, value) })).join('\n'),
  );
  return {
    start: () =>
      connectMcpClient(spawn(process.execPath, [program], { env: { ...process.env, MEMORY_FILE_PATH: file } })),
    store: (server, key, value) => server.call('create_entities', { entities: [toEntity(key, value)] }),
    retrieve: async (server, key) => (await server.call('open_nodes', { names: [key] })).entities[0].observations[0],
    search: async (server, query) => (await server.call('search_nodes', { query })).entities[0].name,
  };
}

/** Measures from spawn to the response to `initialize`. */
async function measureStartup(target) {
  const times = [];
  for (let round = 0; round < START_COUNT; round++) {
    const start = performance.now();
    const server = target.start();
    await server.initialize();
    times.push(performance.now() - start);
    await server.close();
  }
  return getMedian(times);
}

async function measureCalls(target, server, notes) {
  const indexes = Array.from({ length: CALL_COUNT }, (_, index) => (index * 7919) % notes.length);
  const generateText = createTextGenerator(3);
  return {
    store: await measureMedianMs(indexes, (index) => target.store(server, `new-${index}`, generateText(25))),
    retrieve: await measureMedianMs(indexes, async (index) =>
      assert.equal(await target.retrieve(server, notes[index].key), notes[index].value),
    ),
    search: await measureMedianMs(indexes, async (index) =>
      assert.equal(await target.search(server, getRareWord(index)), notes[index].key),
    ),
  };
}

async function withServer(server, callback) {
  await server.initialize();
  try {
    return await callback(server);
  } finally {
    await server.close();
  }
}

/** Measures calls on a newly started server. */
const measureFreshServer = (target, notes) =>
  withServer(target.start(), (server) => measureCalls(target, server, notes));

/** Stores every entry and then runs the questions on one server, sampling its resident memory throughout. */
function measureBusyServer(notes) {
  return withServer(startMcp({ cwd: createTempDirectory() }), async (server) => {
    const getResidentMb = () => Number(execFileSync('ps', ['-o', 'rss=', '-p', String(server.child.pid)])) / 1024;
    const samples = [];
    for (let offset = 0; offset < notes.length; offset += BATCH_SIZE) {
      const batch = notes.slice(offset, offset + BATCH_SIZE);
      await Promise.all(batch.map(async ({ key, value }) => assert.ok((await server.store(key, value)).success)));
      samples.push(getResidentMb());
    }
    const question = await measureMedianMs(QUESTIONS, async (text) => assert.ok((await server.search(text)).success));
    return { question, megabytes: Math.max(...samples, getResidentMb()) };
  });
}

/** Prints the comparison with the peer, and returns Roundhouse's results. */
async function compareWithPeer(notes) {
  const measureTarget = async (target) => ({
    start: await measureStartup(target),
    ...(await measureFreshServer(target, notes)),
  });
  const ours = await measureTarget(createRoundhouseTarget(notes));
  const peer = await measureTarget(createPeerTarget(notes));
  printTable(
    Object.entries({ store: 20, retrieve: 20, search: 20, start: 1.5 }).map(([name, target]) => ({
      '10,000 entries': name,
      'Roundhouse (ms)': ours[name],
      'peer (ms)': peer[name],
      'peer / Roundhouse': peer[name] / ours[name],
      target: `${target} or more`,
    })),
  );
  return ours;
}

async function measureAtScale(notes, small) {
  const large = await measureFreshServer(createRoundhouseTarget(notes), notes);
  const { question, megabytes } = await measureBusyServer(notes);
  const rows = [
    ['store (ms), against 10,000 entries', large.store, small.store, '2 at most'],
    ['retrieve (ms), against 10,000 entries', large.retrieve, small.retrieve, '2 at most'],
    [
      'whole question (ms), against bare FTS5',
      question,
      await measureMedianMs(QUESTIONS, createFts5Search(notes)),
      'about 1',
    ],
    ['peak resident memory (MB), against the limit', megabytes, 120, 'under 1'],
  ];
  printTable(
    rows.map(([label, ours, against, target]) => ({
      '100,000 entries': label,
      Roundhouse: ours,
      against,
      ratio: ours / against,
      target,
    })),
  );
}

export async function runBenchmark() {
  console.log(`Medians over stdio, compared with ${PEER} ${PEER_VERSION}. A search is for one rare word.\n`);
  const small = await compareWithPeer(generateEntries(10_000));
  await measureAtScale(generateEntries(100_000), small);
}
