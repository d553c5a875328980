import { expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { openEmbedder } from '../../src/inference/embedder.ts';
import { runCli } from '../support/cli.ts';
import { getRerankModelDirectory } from '../support/models.ts';

const QUERY = 'Which database do we use?';
const TEXTS = ['The office cat is called Tom.', 'Orders are kept in PostgreSQL.', 'Releases go out on Fridays.'];
const getBestText = (scores) => TEXTS[scores.indexOf(Math.max(...scores))];

test('after pull search, the embedding and rerank models both rank the relevant text first', async () => {
  expect(await runCli(['pull', 'search'])).toMatchObject({ code: 0, stderr: expect.stringContaining('100%') });
  const embedder = openEmbedder({ ...loadSettings(), rerankModel: getRerankModelDirectory() });
  onTestFinished(embedder.close);
  const [query] = await embedder.embed([QUERY], 'query');
  const entries = await embedder.embed(TEXTS, 'entry');
  const similarities = entries.map((entry) => entry.reduce((sum, value, index) => sum + value * query[index], 0));
  expect(getBestText(similarities)).toBe(TEXTS[1]);
  expect(getBestText(await embedder.rerank(QUERY, TEXTS))).toBe(TEXTS[1]);
});
