import { expect, test } from 'vitest';
import { createMemoryFixture, createRange } from './fixture.ts';

const NOTE = 'Run the integration tests with npm run test:integration after starting the docker database';

test.each([
  ['the same text', 'other', NOTE, ['tests']],
  [
    'a rewording',
    'other',
    'Start the docker database first, then run integration tests using npm run test:integration',
    ['tests'],
  ],
  ['a note on a related subject', 'other', 'The integration tests take ten minutes in CI', undefined],
  ['the same text under the same key', 'tests', NOTE, undefined],
  ['punctuation only', 'other', '"=>"', undefined],
])('memory_store of %s among 500 notes reports the expected near-duplicates', async (_, key, value, expectedKeys) => {
  const { putValues, startServer } = createMemoryFixture();
  putValues(
    Object.fromEntries(
      createRange(500).map((index) => [`k${index}`, `Integration ${index} uses database shard${index}`]),
    ),
  );
  putValues({ tests: NOTE });
  const result = await startServer().store(key, value);
  expect(result.success).toBe(true);
  expect(result.nearDuplicates).toEqual(
    expectedKeys?.map((expectedKey) => ({ key: expectedKey, namespace: 'default' })),
  );
  expect(result.message.includes('"tests" in default')).toBe(expectedKeys !== undefined);
});
