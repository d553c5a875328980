import { writeFileSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createMemoryFixture, createRange } from '../fixture.ts';

const NOTES = {
  deploy: 'We deploy to staging with the blue-green script every Friday.',
  lookup: 'getUserById reads from the replica, see src/db/user-store.ts',
  retries: 'MAX_RETRY_COUNT is 5 because of ECONNRESET from the gateway',
  authn: 'Authentication goes through the identity service.',
  cpp: 'The parser is written in C++ and the bindings in C#.',
  bought: 'The team bought a licence for the profiler.',
  version: 'Pinned to Node v22.19.0 on 10.0.0.12:8080',
  arrow: 'Prefer x => y to function expressions 🚀',
  french: 'Le café est réservé à la réunion',
  german: 'Die Straße zur Datenbankverbindung ist gesperrt',
  russian: 'Пароль от базы данных хранится в сейфе',
  spanish: 'Las contraseñas se guardan cifradas',
  greek: 'Ο διακομιστής είναι εκτός λειτουργίας',
  chinese: '数据库连接超时需要重试',
  japanese: '本番サーバーは東京にあります',
  korean: '배포는 금요일에 합니다',
  thai: 'ฐานข้อมูลอยู่ที่กรุงเทพ',
  hindi: 'डेटाबेस का पासवर्ड तिजोरी में है',
  arabic: 'كلمة المرور في الخزنة',
  hebrew: 'השרתים נמצאים בחיפה',
  mixed: '使用Redis缓存会话',
  commit: 'Reverted in 9fceb02d0ae598e95dc970b74767f19372d61af8',
  hamlet: 'To be or not to be',
};

test.each([
  ['When do we deploy to staging?', 'deploy'],
  ['deployed', 'deploy'],
  ['"blue green" AND (NOT', 'deploy'],
  ['getUserById()', 'lookup'],
  ['get_user_by_id', 'lookup'],
  ['getuserbyid', 'lookup'],
  ['src\\db\\user-store.ts', 'lookup'],
  ['maxRetryCount', 'retries'],
  ['econnreset', 'retries'],
  ['auth', 'authn'],
  ['c++', 'cpp'],
  ['C#', 'cpp'],
  ['What did they buy?', 'bought'],
  ['22.19', 'version'],
  ['10.0.0.12', 'version'],
  ['9fceb02', 'commit'],
  ['=>', 'arrow'],
  ['🚀', 'arrow'],
  ['CAFE reunion', 'french'],
  ['cafe\u0301', 'french'],
  ['strasse', 'german'],
  ['Datenbank', 'german'],
  ['διακομιστές', 'greek'],
  ['ПАРОЛЬ', 'russian'],
  ['сейф', 'russian'],
  ['паролем', 'russian'],
  ['contraseña', 'spanish'],
  ['ΔΙΑΚΟΜΙΣΤΗΣ', 'greek'],
  ['连接为什么超时？', 'chinese'],
  ['サーバーはどこ', 'japanese'],
  ['ｻｰﾊﾞｰ', 'japanese'],
  ['배포', 'korean'],
  ['ข้อมูล', 'thai'],
  ['पासवर्ड', 'hindi'],
  ['المرور', 'arabic'],
  ['مرور', 'arabic'],
  ['שרת', 'hebrew'],
  ['חיפה', 'hebrew'],
  ['redis', 'mixed'],
  ['to be or not to be', 'hamlet'],
])('the pattern %s ranks the entry %s first', async (pattern, expectedKey) => {
  const { putValues, searchKeys } = createMemoryFixture();
  putValues(NOTES);
  expect((await searchKeys(pattern))[0]).toBe(expectedKey);
});

test('a term returns exactly the entries that contain it', async () => {
  const { putValues, searchKeys } = createMemoryFixture();
  putValues({ a: 'connectivity check', b: 'unrelated', c: 'Lost connectivity.' });
  expect((await searchKeys('connectivity')).sort()).toEqual(['a', 'c']);
  expect(await searchKeys('zebra')).toEqual([]);
});

test('an exact key match ranks first, and a rare term ranks above a common one', async () => {
  const { putValues, searchKeys } = createMemoryFixture();
  putValues({ 'cache eviction': 'See the wiki, which has a long page on all of this', rare: 'eviction' });
  putValues(Object.fromEntries(createRange(30).map((index) => [`k${index}`, 'cache cache'])));
  expect((await searchKeys('cache eviction')).slice(0, 2)).toEqual(['cache eviction', 'rare']);
});

test("an entry receives a neighbor's score only if the term clusters in write order", async () => {
  const { putValues, searchEntries } = createMemoryFixture();
  async function getGlazeScores(namespace, kilnIndexes) {
    const getValueAt = (index) =>
      kilnIndexes.includes(index) ? 'kiln' : [10, 90].includes(index) ? 'glaze' : 'filler';
    putValues(Object.fromEntries(createRange(100).map((index) => [`k${index}`, getValueAt(index)])), { namespace });
    const { results } = await searchEntries('kiln glaze', { namespace });
    return ['k10', 'k90'].map((expectedKey) => results.find(({ key }) => key === expectedKey).score);
  }
  const [neighborScore, isolatedScore] = await getGlazeScores('together', [6, 7, 8, 9]);
  expect(neighborScore).toBeGreaterThan(isolatedScore);
  expect(await getGlazeScores('scattered', [9, 30, 50, 70])).toEqual([isolatedScore, isolatedScore]);
});

test('a response truncated below the limit has a note', async () => {
  const { putValues, searchEntries } = createMemoryFixture();
  putValues(Object.fromEntries(createRange(2500).map((index) => [index, ''])), { namespace: 'n' });
  expect((await searchEntries('*', { limit: 2500 })).note).toContain('More entries match');
});

test.each([
  ['*', ['a%b', 'a?b', 'a[b]', 'a_b', 'axb', 'user/1', 'user/2/name']],
  ['user/*', ['user/1', 'user/2/name']],
  ['*/name', ['user/2/name']],
  ['a?*', ['a?b']],
  ['a[*', ['a[b]']],
  ['a_*', ['a_b']],
  ['*%*', ['a%b']],
])('the wildcard %s treats only * as a metacharacter', async (pattern, expectedKeys) => {
  const { putValues, searchKeys } = createMemoryFixture();
  putValues(
    Object.fromEntries(['a%b', 'a?b', 'a[b]', 'a_b', 'axb', 'user/1', 'user/2/name'].map((key) => [key, 'user/3'])),
  );
  expect(await searchKeys(pattern)).toEqual(expectedKeys);
});

test('a namespace restricts the search, and omitting it searches all namespaces', async () => {
  const { putValues, searchKeys } = createMemoryFixture();
  for (const namespace of ['one', 'two', 'global']) putValues({ [namespace]: 'shared word' }, { namespace });
  for (const pattern of ['word', '*']) {
    expect((await searchKeys(pattern)).sort()).toEqual(['global', 'one', 'two']);
    expect(await searchKeys(pattern, { namespace: 'two' })).toEqual(['two']);
    expect(await searchKeys(pattern, { namespace: 'none' })).toEqual([]);
  }
});

test('a long value is reduced to the matching excerpt, and the response stays under 80,000 characters', async () => {
  const { putValues, searchEntries } = createMemoryFixture();
  const filler = 'lorem ipsum '.repeat(45_000);
  putValues({ long: `${filler}the needle is here ${filler}` });
  expect((await searchEntries('needle')).results).toMatchObject([
    { isTruncated: true, value: expect.stringContaining('the needle is here') },
  ]);
  putValues(Object.fromEntries(createRange(1000).map((index) => [`k${index}`, 'lorem '.repeat(200)])));
  const response = await searchEntries('lorem', { limit: 1e6 });
  expect(JSON.stringify(response).length).toBeLessThan(80_000);
  expect(response.note).toContain('Narrow');
});

test('any pattern gives finite scores in descending order, and finds an entry with that value', async () => {
  const { putValues, searchEntries, searchKeys } = createMemoryFixture();
  putValues(NOTES);
  const syntaxTokens = fc.constantFrom(
    ...'" \' * ( ) : ^ - + \\ % _ AND OR NOT NEAR/2 {terms}: \0 \ud800 the deploy 数据'.split(' '),
    ' ',
  );
  const patternParts = fc.array(
    fc.oneof(syntaxTokens, fc.string({ unit: 'binary', maxLength: 4 }), fc.string({ unit: 'grapheme', maxLength: 4 })),
    { minLength: 1 },
  );
  await fc.assert(
    fc.asyncProperty(patternParts, async (parts) => {
      const pattern = parts.join('');
      const text = pattern.toWellFormed().replaceAll('\0', ' ');
      fc.pre(text.trim() !== '');
      const scores = (await searchEntries(pattern)).results.map(({ score }) => score);
      expect(scores.filter((score) => !Number.isFinite(score))).toEqual([]);
      expect(scores).toEqual(scores.toSorted((a, b) => b - a));
      if (text.includes('*')) return;
      putValues({ target: text }, { namespace: 'typed' });
      expect(await searchKeys(pattern, { namespace: 'typed' })).toEqual(['target']);
    }),
    { seed: 4, numRuns: 500 },
  );
});

test('a missing model directory falls back to keyword search, with a note', async () => {
  const { putValues, searchEntries, home } = createMemoryFixture();
  putValues(NOTES);
  writeFileSync(path.join(home, 'settings.json'), JSON.stringify({ embeddingModel: path.join(home, 'gone') }));
  expect(await searchEntries('staging')).toMatchObject({
    results: [{ key: 'deploy' }],
    note: expect.stringContaining('does not exist'),
  });
});

test.each([
  ['a million path segments', 'я/'.repeat(1_000_000)],
  ['one 4 MB word', `é${'x'.repeat(4_000_000)}`],
  ['two million combining marks', `a${'\u0301\u0316'.repeat(1_000_000)}`],
])('a value of %s is indexed and found', async (_, value) => {
  const { putValues, searchKeys } = createMemoryFixture();
  putValues({ odd: `${value} needle` });
  expect(await searchKeys('needle')).toEqual(['odd']);
  expect(await searchKeys(`${'['.repeat(19_000)}*`)).toEqual([]);
});

test('a one-line entry on the query outranks a long one that mentions its words in passing', async () => {
  const { putValues, searchKeys } = createMemoryFixture();
  const filler = createRange(600).map((index) => `word${index}`);
  putValues({
    short: 'Rotate the signing certificate',
    long: `${filler.join(' ')} ${'rotate signing certificate '.repeat(2)}`,
    ...Object.fromEntries(createRange(20).map((index) => [`k${index}`, filler.slice(0, 100).join(' ')])),
  });
  expect(await searchKeys('rotate signing certificate')).toEqual(['short', 'long']);
});

test('a word that the query repeats weighs more, and a long path weighs less than its terms would', async () => {
  const { putValues, searchKeys } = createMemoryFixture();
  putValues({ a: 'kiln', b: 'glaze', c: 'firing schedule cone temperature', d: 'src/app/lib' });
  expect(await searchKeys('kiln glaze kiln')).toEqual(['a', 'b']);
  expect(await searchKeys('firing schedule cone temperature in src/app/lib')).toEqual(['c', 'd']);
});
