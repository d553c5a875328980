import { expect, test } from 'vitest';
import { importMemoryFile } from '../../src/memory/import.ts';
import { createJsonFile, createMemoryFixture } from './fixture.ts';

const serializeExport = (entries, version = 1) => JSON.stringify({ format: 'roundhouse-memory', version, entries });

const CLAUDE_FLOW_STORE = JSON.stringify(
  {
    default: [{ key: 'plan', value: 'Café first', namespace: 'default', timestamp: 1_750_000_000_000 }],
    swarm: [{ key: 'state', value: { step: 2 }, namespace: 'swarm', timestamp: 1_750_000_000_001 }],
  },
  null,
  2,
);

test.each([
  ['in plain JSON', CLAUDE_FLOW_STORE],
  ['with a byte-order mark and CRLF', `\ufeff${CLAUDE_FLOW_STORE.replaceAll('\n', '\r\n')}`],
  ['with a comment and a trailing comma', `// mine\n${CLAUDE_FLOW_STORE.replace(/\]\n\}$/, '],\n}')}`],
])('a claude-flow store %s is imported, and the entry that it replaces can be restored', (_, content) => {
  const { memory, putValues, getValue } = createMemoryFixture();
  putValues({ plan: 'mine' });
  expect(importMemoryFile(memory, createJsonFile(content), 'overwrite')).toMatchObject({ added: 1, replaced: 1 });
  const plan = { namespace: 'default', key: 'plan' };
  expect(memory.getEntry(plan)).toMatchObject({ value: 'Café first', storedAt: 1_750_000_000_000 });
  expect(getValue('state', 'swarm')).toBe('{"step":2}');
  expect(memory.undoChange(plan, 'user').value).toBe('mine');
});

const VALID_ENTRY = { key: 'good', value: 'v' };

test.each([
  ['is empty', '', 'it is empty'],
  ['is truncated', CLAUDE_FLOW_STORE.slice(0, -30), /memory\.json:\d+/],
  ['is not UTF-8', Buffer.from(CLAUDE_FLOW_STORE, 'latin1'), 'not UTF-8'],
  ['has another format', '{"name": "a-package"}', '"name" is not a list of entries'],
  ['has a newer version', serializeExport([VALID_ENTRY], 2), 'newer Roundhouse'],
  ['lacks a value', serializeExport([VALID_ENTRY, { key: 'bad' }]), 'entry 2 of "entries": value'],
  ['has a key that is too long', serializeExport([VALID_ENTRY, { key: 'k'.repeat(2000), value: '' }]), 'limit is 1024'],
  ['has a misspelled field', serializeExport([{ ...VALID_ENTRY, namespce: 'x' }]), 'namespce'],
  ['has an ambiguous date', serializeExport([{ ...VALID_ENTRY, expiresAt: '01/02/2030' }]), 'expiresAt'],
  ['has two values for one key', serializeExport([VALID_ENTRY, { ...VALID_ENTRY, value: 'w' }]), 'occurs twice'],
])('a file that %s is rejected, and nothing is imported', (_, content, message) => {
  const { memory } = createMemoryFixture();
  expect(() => importMemoryFile(memory, createJsonFile(content))).toThrow(message);
  expect(memory.listNamespaces()).toEqual([]);
});

test('an import that fails in the project store leaves the global store unchanged', () => {
  const { memory, putValues, getValue } = createMemoryFixture();
  putValues({ seed: 'v' });
  memory.getStores()[0].queryRow('PRAGMA max_page_count = 1');
  const file = createJsonFile(
    serializeExport([
      { ...VALID_ENTRY, namespace: 'global' },
      { key: 'large', value: 'x'.repeat(100_000) },
    ]),
  );
  expect(() => importMemoryFile(memory, file)).toThrow('is full');
  expect(getValue('good', 'global')).toBeUndefined();
});

test.each(['2099-01-01T00:00:00Z', '2099-01-01 01:00:00+0100', Date.UTC(2099, 0), Date.UTC(2099, 0) / 1000])(
  'the expiresAt value %s is parsed as 2099-01-01T00:00:00Z',
  (expiresAt) => {
    const { memory } = createMemoryFixture();
    importMemoryFile(memory, createJsonFile(serializeExport([{ ...VALID_ENTRY, expiresAt }])));
    expect(memory.getEntry({ namespace: 'default', key: 'good' }).expiresAt).toBe(Date.UTC(2099, 0));
  },
);
