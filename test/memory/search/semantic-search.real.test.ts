import { cpSync, globSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { getRerankModelDirectory, installSearchModels } from '../../support/models.ts';
import { isProcessRunning, listDescendants } from '../../support/processes.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import { createMemoryFixture, createRange } from '../fixture.ts';

const NOTES = {
  a: 'Customers sign in with a one-time code sent by email.',
  b: 'Invoices are generated on the first day of each month.',
  c: 'The office cat is called Biscuit.',
  d: 'Postgres is snapshotted to cold storage every night.',
};
const QUESTIONS = { 'How does login work?': 'a', 'billing schedule': 'b', 'our pet': 'c', 'database backups': 'd' };

const writeSettings = (home, settings) => writeFileSync(path.join(home, 'settings.json'), JSON.stringify(settings));
const waitUntilEmbedded = (server) => expect.poll(async () => (await server.search('*')).pending).toBe(0);
const searchKeys = async (server, pattern) => (await server.search(pattern)).results.map(({ key }) => key);

function createFixtureWithModels() {
  const fixture = createMemoryFixture();
  installSearchModels(fixture.home);
  fixture.putValues(NOTES);
  return fixture;
}

async function expectAnswers(server) {
  await waitUntilEmbedded(server);
  for (const [question, key] of Object.entries(QUESTIONS)) expect((await searchKeys(server, question))[0]).toBe(key);
}

test('a running server uses semantic search once the model is installed, and its model process ends with it', async () => {
  const { home, putValues, startServer } = createMemoryFixture();
  putValues(NOTES);
  const server = startServer();
  expect(await searchKeys(server, 'database backups')).toEqual([]);
  installSearchModels(home);
  await expectAnswers(server);
  expect(await searchKeys(server, 'quantum chromodynamics')).toEqual([]);
  const children = listDescendants(server.child.pid);
  expect(children).toHaveLength(1);
  await server.close('SIGKILL');
  await expect.poll(() => isProcessRunning(children[0].pid)).toBe(false);
});

test('with a reranker, each question still ranks its answer first', async () => {
  const { home, startServer } = createFixtureWithModels();
  writeSettings(home, { rerankModel: getRerankModelDirectory() });
  await expectAnswers(startServer());
});

test('keyword search finds a new entry during an embedding backlog, and vectors of replaced entries are not used', async () => {
  const { putValues, startServer } = createFixtureWithModels();
  const [server, otherServer] = [startServer(), startServer()];
  await expectAnswers(server);
  putValues(Object.fromEntries(createRange(300).map((index) => [`n${index}`, `Ticket ${index} was closed`])));
  await otherServer.store('c', 'The xylophone is in room nine.');
  await otherServer.call('memory_delete', { key: 'd' });
  expect((await searchKeys(server, 'xylophone'))[0]).toBe('c');
  await waitUntilEmbedded(server);
  expect(await searchKeys(server, 'our pet')).not.toContain('c');
  expect(await searchKeys(server, 'database backups')).not.toContain('d');
  expect((await searchKeys(server, 'musical instrument'))[0]).toBe('c');
});

test('semantic search matches a passage in the middle of a long value', async () => {
  const { putValues, startServer } = createFixtureWithModels();
  const filler = 'The style guide asks for short functions and clear names. '.repeat(60);
  putValues({ long: `${filler}${'Violins, cellos and flutes are tuned before the concert. '.repeat(10)}${filler}` });
  const server = startServer();
  await waitUntilEmbedded(server);
  expect((await searchKeys(server, 'orchestra music'))[0]).toBe('long');
});

test('a different model re-embeds every entry, and a corrupt model falls back to keyword search', async () => {
  const { home, startServer } = createFixtureWithModels();
  await expectAnswers(startServer());
  const modelDirectory = createTempDirectory();
  cpSync(path.join(home, 'models/Xenova--all-MiniLM-L6-v2'), modelDirectory, { recursive: true });
  writeSettings(home, { embeddingModel: modelDirectory });
  const reconfiguredServer = startServer();
  expect((await reconfiguredServer.search('*')).pending).toBe(4);
  await expectAnswers(reconfiguredServer);

  const weightsFile = path.join(modelDirectory, globSync('onnx/*.onnx', { cwd: modelDirectory })[0]);
  writeFileSync(weightsFile, readFileSync(weightsFile).subarray(0, 1000));
  expect(await startServer().search('invoices')).toMatchObject({
    results: [{ key: 'b' }],
    note: expect.stringContaining('keyword search only'),
  });
});
