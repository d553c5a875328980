import { afterEach, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { openEmbedder } from '../../src/inference/embedder.ts';
import { listDescendants } from '../support/processes.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createToyEmbeddingModel, createToyRerankModel } from './toy-models.ts';

const embeddingModel = createTempDirectory(createToyEmbeddingModel());
const openToyEmbedder = (settings) => openEmbedder({ ...loadSettings(), embeddingModel, ...settings });
const getModelPids = () =>
  listDescendants(process.pid).flatMap(({ pid, command }) => (/search-models/.test(command) ? pid : []));
const getNonzeroCharacters = (vector) => String.fromCharCode(...vector.keys().filter((code) => vector[code] > 0));

afterEach(() => openToyEmbedder().close());

test('openEmbedder returns undefined if the embedding model is not downloaded', () => {
  expect(openEmbedder(loadSettings())).toBeUndefined();
});

test('a short text and a 1,000,001-character text yield unit vectors, the latter truncated', async () => {
  const vectors = await openToyEmbedder().embed(['ab', `${'c'.repeat(1_000_000)}d`], 'entry');
  expect(vectors.map(getNonzeroCharacters)).toEqual(['ab', 'c']);
  for (const vector of vectors) expect(Math.hypot(...vector)).toBeCloseTo(1);
});

test("a model's sentence-transformers configuration sets the prefixes and the pooling", async () => {
  const directory = createTempDirectory({
    ...createToyEmbeddingModel(),
    'config_sentence_transformers.json': '{"prompts": {"query": "Q", "document": "D"}}',
    '1_Pooling/config.json': '{"pooling_mode_cls_token": true}',
  });
  const embedder = openToyEmbedder({ embeddingModel: directory });
  const vectors = [...(await embedder.embed(['ab'], 'query')), ...(await embedder.embed(['ab'], 'entry'))];
  expect(vectors.map(getNonzeroCharacters)).toEqual(['Q', 'D']);
  expect(embedder.id).not.toBe(openToyEmbedder().id);
});

test('a query resolves before 3,000 entries that were queued earlier', async () => {
  const embedder = openToyEmbedder();
  const backlog = embedder.embed(Array(3000).fill('x'.repeat(200)), 'entry');
  backlog.catch(() => {});
  const query = embedder.embed(['q'], 'query');
  expect(await Promise.race([backlog, query])).toHaveLength(1);
});

test('rerank scores each text if rerankModel is set, and is undefined otherwise', async () => {
  const scores = await openToyEmbedder({ rerankModel: createTempDirectory(createToyRerankModel()) }).rerank('q', [
    'a!',
    '!!!',
    '',
  ]);
  expect(scores.map((score) => scores.filter((other) => other > score).length)).toEqual([1, 0, 2]);
  expect(openToyEmbedder().rerank).toBeUndefined();
});

test('a killed worker rejects the pending call with model_crashed, and the next call succeeds', async () => {
  const embedder = openToyEmbedder();
  const pendingVectors = embedder.embed(Array(3000).fill('x'), 'entry');
  process.kill(getModelPids()[0], 'SIGKILL');
  await expect(pendingVectors).rejects.toMatchObject({ code: 'model_crashed' });
  expect(await embedder.embed(['a'], 'query')).toHaveLength(1);
});

test('the worker process exits after localIdleSeconds', async () => {
  await openToyEmbedder({ localIdleSeconds: 0.1 }).embed(['a'], 'query');
  await expect.poll(getModelPids).toEqual([]);
});
