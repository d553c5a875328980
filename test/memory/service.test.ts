import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { MAX_ENTRY_BYTES } from '../../src/memory/entry.ts';
import { EXPIRY_GRACE_DAYS, HISTORY_RETENTION_MS } from '../../src/memory/mutations.ts';
import { createMemoryFixture, createRange } from './fixture.ts';

const DAY_MS = 86_400_000;
const NOTE_ADDRESS = { namespace: 'default', key: 'note' };
const countRows = (memory, table) => memory.getStores()[0].queryRow(`SELECT count(*) AS n FROM ${table}`).n;

/** Returns a function that sets the fake clock to `elapsedMs` after this call. */
function freezeClock() {
  const start = Date.now();
  vi.setSystemTime(start);
  return (elapsedMs) => vi.setSystemTime(start + elapsedMs);
}

/** Advances the clock day by day, with a write transaction that changes no entry on each day. */
function writeOnLaterDays(memory) {
  for (const _ of createRange(EXPIRY_GRACE_DAYS)) {
    vi.setSystemTime(Date.now() + DAY_MS);
    memory.deleteEntry({ namespace: 'default', key: 'absent' }, 'user');
  }
}

test('reads and writes with the clock a year ahead lose no entry or history row once it is corrected', async () => {
  const { putValues, getValue, memory, searchKeys } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  putValues({ note: 'old' });
  writeOnLaterDays(memory);
  const startMs = EXPIRY_GRACE_DAYS * DAY_MS;
  putValues({ freeze: 'no deploys' }, { ttl: 3600 });
  putValues({ note: 'new' });
  setElapsedTime(startMs + 365 * DAY_MS);
  expect(getValue('freeze')).toBeUndefined();
  for (const index of createRange(20)) putValues({ [`k${index}`]: 'v' });
  setElapsedTime(startMs + 1000);
  expect(await searchKeys('deploys')).toEqual(['freeze']);
  expect(memory.undoChange(NOTE_ADDRESS, 'user').value).toBe('old');
});

test('undoWrite deletes an added entry, restores a replaced one, and does nothing after a later write', () => {
  const { memory, getValue } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  const [added, replaced, repeated] = ['first', 'second', 'second'].map((value, index) => {
    setElapsedTime(index);
    return memory.storeEntry({ ...NOTE_ADDRESS, value, author: 'coder' }).entry;
  });
  expect(memory.undoWrite(NOTE_ADDRESS, replaced.storedAt, 'user')).toBe(false);
  expect(memory.undoWrite(NOTE_ADDRESS, repeated.storedAt, 'user')).toBe(true);
  expect(getValue('note')).toBe('second');
  const other = { ...NOTE_ADDRESS, key: 'other' };
  const writes = ['a', 'b'].map((value, index) => {
    setElapsedTime(10 + index);
    return memory.storeEntry({ ...other, value, author: 'coder' }).entry;
  });
  expect(memory.undoWrite(other, added.storedAt, 'user')).toBe(false);
  expect(memory.undoWrite(other, writes[1].storedAt, 'user')).toBe(true);
  expect(getValue('other')).toBe('a');
  expect(memory.undoWrite(other, writes[0].storedAt, 'user')).toBe(true);
  expect(getValue('other')).toBeUndefined();
  expect(memory.undoChange(other, 'user')).toMatchObject({ action: 'delete', value: 'a' });
  expect(getValue('other')).toBe('a');
});

test('listRecentKeys returns the newest keys of a store with more namespaces than the limit', () => {
  const { putValues, memory } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  for (const [index, namespace] of ['a', 'b', 'c', 'd', 'b', 'a'].entries()) {
    setElapsedTime(index);
    putValues({ [`k${index}`]: 'v' }, { namespace });
  }
  expect(memory.listRecentKeys(3).map(({ key }) => key)).toEqual(['k5', 'k4', 'k3']);
});

test('listEntriesCiting does not count pinned entries or those of another project towards the limit', () => {
  const { memory } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  const source = { path: 'package.json', lineCount: 1, checksum: 0, hash: '' };
  const requests = [
    { key: 'ours', projectRoot: memory.project.root },
    { key: 'pinned', projectRoot: memory.project.root, isPinned: true },
    { key: 'theirs', projectRoot: '/other-project' },
  ];
  for (const [index, { projectRoot, ...request }] of requests.entries()) {
    setElapsedTime(index);
    const sources = [{ ...source, projectRoot }];
    memory.storeEntry({ ...request, namespace: 'global', value: 'v', author: 'coder', sources });
  }
  expect(memory.listEntriesCiting('package.json', 1)).toMatchObject([{ key: 'ours' }]);
});

test('pinned entries and recent keys are listed newest first, and an overwrite keeps a pin unless it says otherwise', () => {
  const { memory } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  const requests = [
    { namespace: 'global', key: 'style', isPinned: true },
    { namespace: 'default', key: 'tests', isPinned: true },
    { namespace: 'default', key: 'port', isPinned: true },
    { namespace: 'design', key: 'queue' },
    { namespace: 'global', key: 'shell' },
    { namespace: 'default', key: 'tests' },
    { namespace: 'default', key: 'port', isPinned: false },
    { namespace: 'default', key: 'expired', ttlSeconds: 0.001 },
  ];
  for (const [index, request] of requests.entries()) {
    memory.storeEntry({ ...request, value: `v${index}`, author: 'coder' });
    setElapsedTime(index + 1);
  }
  expect(memory.listPinnedEntries(10).map(({ key }) => key)).toEqual(['tests', 'style']);
  expect(memory.listRecentKeys(10)).toEqual([
    { namespace: 'default', key: 'port' },
    { namespace: 'design', key: 'queue' },
  ]);
});

test('an entry with a ttl of 1.5 s is readable at 1499 ms, is hidden at 1500 ms, and is removed after a week of writes', async () => {
  const { putValues, getValue, memory, searchKeys } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  putValues({ note: 'fleeting' }, { ttl: 1.5 });
  setElapsedTime(1499);
  expect(getValue('note')).toBe('fleeting');
  setElapsedTime(1500);
  expect(getValue('note')).toBeUndefined();
  expect(await searchKeys('fleeting')).toEqual([]);
  expect(await searchKeys('*')).toEqual([]);
  expect(memory.listNamespaces()).toEqual([]);
  writeOnLaterDays(memory);
  expect(countRows(memory, 'entries')).toBe(0);
  expect(countRows(memory, 'occurrences')).toBe(0);
});

test('expired entries that are not yet removed do not count toward the search limit', async () => {
  const { putValues, memory, searchKeys } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  putValues({ kept: 'a long note that names the word once' });
  putValues(Object.fromEntries(createRange(3000).map((index) => [`k${index}`, 'word'])), { ttl: 1 });
  setElapsedTime(1000);
  expect(await searchKeys('word', { limit: 1 })).toEqual(['kept']);
  expect(memory.listNamespaces()).toEqual([{ name: 'default', entryCount: 1 }]);
});

test('overwriting an entry without a ttl removes its expiry', () => {
  const { putValues, getValue } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  putValues({ note: 'same' }, { ttl: 1 });
  putValues({ note: 'same' });
  setElapsedTime(5000);
  expect(getValue('note')).toBe('same');
});

test('repeated undos revert a delete and then an overwrite, restoring each author', async () => {
  const { putValues, memory, searchKeys } = createMemoryFixture();
  putValues({ note: 'first' }, { author: 'user' });
  putValues({ note: 'second' });
  memory.deleteEntry(NOTE_ADDRESS, 'reviewer');
  expect(memory.listChanges({}, 10)).toMatchObject([
    { action: 'delete', changedBy: 'reviewer', value: 'second' },
    { action: 'overwrite', changedBy: 'coder', value: 'first' },
  ]);
  memory.undoChange(NOTE_ADDRESS, 'user');
  expect(memory.getEntry(NOTE_ADDRESS)).toMatchObject({ value: 'second', author: 'coder' });
  memory.undoChange(NOTE_ADDRESS, 'user');
  expect(memory.getEntry(NOTE_ADDRESS)).toMatchObject({ value: 'first', author: 'user' });
  expect(await searchKeys('first')).toEqual(['note']);
  expect(await searchKeys('second')).toEqual([]);
  expect(memory.undoChange(NOTE_ADDRESS, 'user')).toBeUndefined();
  memory.undoChange(NOTE_ADDRESS, 'user', memory.listChanges({}, 1)[0].id);
  expect(memory.getEntry(NOTE_ADDRESS).value).toBe('second');
});

test('a change can be undone until its retention ends, and is removed after a week of writes', () => {
  const { putValues, memory } = createMemoryFixture();
  const setElapsedTime = freezeClock();
  putValues({ note: 'a', other: 'b' });
  for (const key of ['note', 'other']) memory.deleteEntry({ ...NOTE_ADDRESS, key }, 'coder');
  setElapsedTime(HISTORY_RETENTION_MS - 1);
  expect(memory.undoChange(NOTE_ADDRESS, 'user').value).toBe('a');
  setElapsedTime(HISTORY_RETENTION_MS);
  expect(memory.undoChange({ ...NOTE_ADDRESS, key: 'other' }, 'user')).toBeUndefined();
  writeOnLaterDays(memory);
  expect(countRows(memory, 'history')).toBe(0);
});

test.each([
  [{ key: 'é'.repeat(513) }, 'too_large', 'The key is 1026 bytes, and the limit is 1024'],
  [{ namespace: 'n'.repeat(257) }, 'too_large', 'limit is 256'],
  [{ value: 'v'.repeat(MAX_ENTRY_BYTES.value + 1) }, 'too_large', 'The value'],
  [{ key: ' ' }, 'invalid_arguments', 'The key is empty'],
  [{ key: 'a\0b' }, 'invalid_arguments', 'NUL'],
  [{ value: '\ud83d' }, 'invalid_arguments', 'lone UTF-16 surrogate'],
  [{ ttl: 0 }, 'invalid_arguments', 'ttl'],
  [{ ttl: 1e300 }, 'invalid_arguments', 'ttl'],
])(
  'invalid entry %# is rejected with its error code, and nothing is stored',
  ({ key = 'k', value = 'v', ...options }, code, message) => {
    const { putValues, memory } = createMemoryFixture();
    expect(() => putValues({ valid: 'v', [key]: value }, options)).toThrow(
      expect.objectContaining({ code, message: expect.stringContaining(message) }),
    );
    expect(memory.listNamespaces()).toEqual([]);
  },
);

test('any namespace, key and value round-trips unchanged', () => {
  const { putValues, getValue } = createMemoryFixture();
  const textArbitrary = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('', '\ufeffa', 'a\0b', '007', '__proto__', "'; --"),
  );
  const nameArbitrary = textArbitrary.filter((candidate) => candidate.trim() !== '' && !candidate.includes('\0'));
  fc.assert(
    fc.property(nameArbitrary, nameArbitrary, textArbitrary, (namespace, key, value) => {
      putValues({ [key]: value }, { namespace });
      expect(getValue(key, namespace)).toBe(value);
    }),
    { seed: 4, numRuns: 200 },
  );
});
