// Replicas in this process, each with its own store, that run single rounds against a real PostgreSQL.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { findProject } from '../../../src/config/project.ts';
import { PostgresDatabase } from '../../../src/db/postgres.ts';
import { deleteSelections, purgeSelections, runOperation, undoOperation } from '../../../src/memory/bulk-changes.ts';
import { createMemoryEntry } from '../../../src/memory/entry.ts';
import { mergeEntries } from '../../../src/memory/import.ts';
import { createPutMutation } from '../../../src/memory/mutations.ts';
import { hashAddress, readCurrentLogId, serializePayload } from '../../../src/memory/outbox.ts';
import { recoverMemory } from '../../../src/memory/recovery.ts';
import { MemoryService } from '../../../src/memory/service.ts';
import { countPendingChanges, readUnsharedAddresses } from '../../../src/memory/sync/replica.ts';
import { runSyncRound } from '../../../src/memory/sync/sync-round.ts';
import { LOG_SCHEMA, TeamLog } from '../../../src/memory/sync/team-log.ts';
import { startPostgres } from '../../support/postgres.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';
import { installCondaTool } from '../../support/tool-cache.ts';

const NAMESPACE = 'team/notes';
const HOUR_MS = 3_600_000;
const INSERT_SQL = `INSERT INTO roundhouse.memory_log (project_id, change_id, address_hash, action, payload, author)
  VALUES ('project', $1, $2, 'put', $3, 'alice')`;

let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  server = await startPostgres();
  await server.createRole('carol');
});
afterAll(() => server.close());

const toAddress = (key, namespace = NAMESPACE) => ({ namespace, key });
const createEntry = (key, value) => createMemoryEntry(toAddress(key), value, 'user');
const dumpDatabase = (database) => runClientProgram('pg_dump', database);

function runClientProgram(program, database, input) {
  const file = path.join(installCondaTool('postgresql', 'postgresql=18'), 'bin', program);
  return execFileSync(file, [server.getUrl({ database, role: 'postgres' })], { input, encoding: 'utf8' });
}

/** Without `database`, the replica is unconfigured until `setTarget`. */
function createReplica(role, database, projectId) {
  const memory = new MemoryService(findProject(createTempDirectory()));
  const getStore = () => memory.getOrCreateStore(NAMESPACE);
  let connection: PostgresDatabase | undefined;
  let teamLog: TeamLog;
  let target: string;
  function setTarget(databaseName, newProjectId = 'project', newTarget = `${databaseName}/${newProjectId}`) {
    void connection?.close();
    connection = new PostgresDatabase(server.getUrl({ database: databaseName, role }), LOG_SCHEMA);
    teamLog = new TeamLog(connection, newProjectId);
    target = newTarget;
    memory.setTeamTarget(target);
  }
  async function closeReplica() {
    await connection?.close();
    memory.close();
  }
  if (database) setTarget(database, projectId);
  onTestFinished(closeReplica);
  return {
    memory,
    setTarget,
    close: closeReplica,
    sync: () => runSyncRound(getStore(), teamLog, target),
    getTeamLog: () => teamLog,
    put: (key, value, fields) => memory.storeEntry({ ...toAddress(key), value, author: 'user', ...fields }).entry,
    get: (key) => memory.getEntry(toAddress(key)),
    purge: (keys, scope = 'all') => purgeSelections(memory, [{ namespace: NAMESPACE, keys }], scope),
    getValues: () => Object.fromEntries(memory.listEntries(NAMESPACE, 1000).map(({ key, value }) => [key, value])),
    getHistory: () => memory.listChanges({}, 1000).map(({ value }) => value),
    getUnsharedKeys: () => readUnsharedAddresses(getStore(), readCurrentLogId(getStore())).map(({ key }) => key),
    countPending: () => countPendingChanges(getStore(), readCurrentLogId(getStore())),
    readFileBytes: () => ['', '-wal'].map((suffix) => readFileSync(getStore().file + suffix, 'latin1')).join(),
  };
}

async function createTeam() {
  const database = await server.createDatabase();
  const [alice, bob] = ['alice', 'bob'].map((role) => createReplica(role, database));
  await syncInOrder(alice, bob);
  return { database, alice, bob };
}

async function syncInOrder(...replicas) {
  for (const replica of replicas) await replica.sync();
}

async function connectAs(role, database) {
  const client = new pg.Client(server.getUrl({ database, role }));
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

function runWithClockSkew(skewMs, callback) {
  const spy = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + skewMs);
  try {
    return callback();
  } finally {
    spy.mockRestore();
  }
}

let rawChangeCount = 0;
function insertRawChange(client, entry, payload = serializePayload(entry)) {
  const changeId = `00${Date.now()}-${String(++rawChangeCount).padStart(16, '0')}`;
  return client.query(INSERT_SQL, [changeId, hashAddress(entry), payload]);
}

test('replicates every field with the role as author, and uploads no other namespace', async () => {
  const { database, alice, bob } = await createTeam();
  const sources = [{ path: 'a.ts', lineCount: 1, checksum: 2, hash: 'h' }];
  const entry = alice.put('ключ', "nul \0 ' 🚂", { author: 'bob', ttlSeconds: 60, isPinned: true, sources });
  for (const namespace of ['default', 'global', 'team', 'Team/x', 'teams/x', ' team/x']) {
    alice.put('key', 'private-value', { namespace });
  }
  await syncInOrder(alice, bob);

  expect(bob.get('ключ')).toMatchObject({ ...entry, author: 'alice' });
  expect(alice.get('ключ')).toEqual(bob.get('ключ'));
  expect(alice.countPending()).toBe(0);
  expect(await server.query(database, 'SELECT FROM roundhouse.memory_log')).toHaveLength(1);
});

test('receives a change that commits after a later one was read', async () => {
  const { database, alice, bob } = await createTeam();
  const client = await connectAs('carol', database);
  await client.query('BEGIN');
  await insertRawChange(client, createEntry('early', 'committed last'));
  alice.put('late', 'committed first');
  await syncInOrder(alice, bob);
  expect(bob.getValues()).toEqual({ late: 'committed first' });

  await client.query('COMMIT');
  await bob.sync();
  expect(bob.getValues()).toEqual({ early: 'committed last', late: 'committed first' });
});

test('logs a change once if the response to its upload is lost', async () => {
  const { database, alice } = await createTeam();
  alice.put('key', 'value');
  vi.spyOn(alice.getTeamLog(), 'iterateChanges').mockImplementationOnce(() => {
    throw new Error('connection lost');
  });
  await expect(alice.sync()).rejects.toThrow('connection lost');
  expect(alice.countPending()).toBe(1);
  await Promise.all([alice.sync(), alice.sync()]);

  expect(await server.query(database, 'SELECT FROM roundhouse.memory_log')).toHaveLength(1);
  expect([alice.countPending(), alice.getHistory()]).toEqual([0, []]);
});

test('lets a write beat the version that it replaced, although its clock is a day behind', async () => {
  const { alice, bob } = await createTeam();
  runWithClockSkew(24 * HOUR_MS, () => alice.put('key', 'first'));
  await syncInOrder(alice, bob);
  bob.put('key', 'second');
  await syncInOrder(bob, alice);
  expect([alice.get('key').value, alice.getHistory()]).toEqual(['second', ['first']]);
});

test('rejects a forged author, an edited row and a deleted row', async () => {
  const { database, alice } = await createTeam();
  const client = await connectAs('bob', database);
  await insertRawChange(client, createEntry('key', 'claims to be from alice'));
  for (const statement of ["UPDATE $ SET author = 'alice'", "UPDATE $ SET payload = '{}'", 'DELETE FROM $']) {
    await expect(client.query(statement.replace('$', 'roundhouse.memory_log'))).rejects.toThrow('append-only');
  }
  await alice.sync();
  expect(alice.get('key').author).toBe('bob');
});

test('works for a role that does not own the tables, and cannot disable their triggers', async () => {
  const { database, alice } = await createTeam();
  await server.createRole('dave');
  await server.query(
    database,
    `REVOKE roundhouse FROM dave; GRANT USAGE ON SCHEMA roundhouse TO dave;
     GRANT SELECT ON ALL TABLES IN SCHEMA roundhouse TO dave; GRANT INSERT, UPDATE ON roundhouse.memory_log TO dave`,
  );
  const dave = createReplica('dave', database);
  dave.put('key', 'value');
  await syncInOrder(dave, alice);
  expect(alice.get('key').author).toBe('dave');
  const client = await connectAs('dave', database);
  await expect(client.query('ALTER TABLE roundhouse.memory_log DISABLE TRIGGER USER')).rejects.toThrow('must be owner');
});

test('skips malformed, oversized and misaddressed rows, and applies the valid one after them', async () => {
  const { database, alice } = await createTeam();
  alice.put('local', 'private', { namespace: 'default' });
  const client = await connectAs('bob', database);
  const entry = createEntry('bad', 'value');
  const payload = JSON.parse(serializePayload(entry));
  const source = { lineCount: 1, checksum: 0, hash: '' };
  const overrides = [
    { value: 7 },
    { value: 'x'.repeat(5e6) },
    { value: '\ud800' },
    { storedAt: 9e15 },
    { key: 'other' },
    { sources: [{ ...source, path: 'a', projectRoot: createTempDirectory({ a: '' }) }] },
    { sources: [{ ...source, path: 'a/../../b' }] },
  ];
  for (const text of ['{', 'null', ...overrides.map((fields) => JSON.stringify({ ...payload, ...fields }))]) {
    await insertRawChange(client, entry, text);
  }
  for (const namespace of ['default', 'global']) await insertRawChange(client, { ...entry, namespace, key: 'local' });
  await insertRawChange(client, createEntry('good', 'value'));
  await alice.sync();

  expect(alice.getValues()).toEqual({ good: 'value' });
  expect(alice.memory.getEntry(toAddress('local', 'default')).value).toBe('private');
  expect(alice.memory.getEntry(toAddress('local', 'global'))).toBeUndefined();
});

test('replicates an import, a bulk deletion, a pin and the undo of each', async () => {
  const { alice, bob } = await createTeam();
  const expectValues = async (expected) => {
    await syncInOrder(alice, bob);
    expect([alice.getValues(), bob.getValues()]).toEqual([expected, expected]);
  };
  alice.put('a', 'old');
  const imported = mergeEntries(
    alice.memory,
    [createEntry('a', 'new'), createEntry('b', 'new')],
    'overwrite',
    'import',
  );
  await expectValues({ a: 'new', b: 'new' });
  undoOperation(alice.memory, imported.operationId);
  await expectValues({ a: 'old' });
  const deletion = deleteSelections(alice.memory, [{ namespace: NAMESPACE }]);
  await expectValues({});
  undoOperation(alice.memory, deletion.operationId);
  await expectValues({ a: 'old' });
  alice.memory.updateEntry(toAddress('a'), { isPinned: true }, 'user');
  await expectValues({ a: 'old' });
  expect(bob.get('a').isPinned).toBe(true);
});

test('uploads nothing of an import that fails after its first transaction', async () => {
  const { database, alice } = await createTeam();
  alice.put('a', 'old');
  await alice.sync();
  function* iterateBatches() {
    yield [createEntry('a', 'new'), createEntry('b', 'new')];
    // A batch for the global store ends the project store's transaction.
    yield [{ ...createEntry('c', 'new'), namespace: 'global' }];
    throw new Error('read error');
  }
  const context = { action: 'overwrite', description: 'import' };
  expect(() =>
    runOperation(alice.memory, context, iterateBatches(), (_, batch) => batch.map(createPutMutation)),
  ).toThrow('read error');
  await alice.sync();

  expect([alice.getValues(), alice.getUnsharedKeys()]).toEqual([{ a: 'old' }, []]);
  expect(await server.query(database, 'SELECT FROM roundhouse.memory_log')).toHaveLength(1);
});

test('erases a purged key and its values from the log and from every replica file', async () => {
  const { database, alice, bob } = await createTeam();
  alice.put('zebrakey', 'zebraone');
  alice.put('zebrakey', 'zebratwo');
  alice.put('kept', 'zebraold');
  alice.put('kept', 'current');
  await syncInOrder(alice, bob);
  runWithClockSkew(-HOUR_MS, () => bob.put('zebrakey', 'zebraoffline'));
  expect(dumpDatabase(database)).toContain('zebraone');
  alice.purge(['zebrakey']);
  alice.purge(undefined, 'history');
  await syncInOrder(alice, bob, alice);

  expect(dumpDatabase(database)).not.toContain('zebra');
  for (const replica of [alice, bob]) {
    expect(replica.getValues()).toEqual({ kept: 'current' });
    expect(replica.readFileBytes()).not.toContain('zebra');
  }
});

test('keeps an earlier entry local through a pin, an undo, a remote deletion and a remote overwrite', async () => {
  const { database, bob } = await createTeam();
  const alice = createReplica('alice');
  for (const key of ['pinned', 'undone', 'deleted', 'overwritten']) alice.put(key, `earlier-${key}`);
  bob.put('deleted', 'from bob');
  bob.memory.deleteEntry(toAddress('deleted'), 'user');
  bob.put('overwritten', 'from bob');
  bob.purge(['deleted']);
  await bob.sync();
  alice.setTarget(database);
  alice.memory.updateEntry(toAddress('pinned'), { isPinned: true }, 'user');
  alice.put('undone', 'mistake');
  await alice.sync();
  alice.memory.undoChange(toAddress('undone'), 'user');
  await syncInOrder(alice, bob);

  expect(dumpDatabase(database)).not.toContain('earlier');
  expect(bob.getValues()).toEqual({ overwritten: 'from bob' });
  expect(alice.getUnsharedKeys().sort()).toEqual(['deleted', 'pinned', 'undone']);
  expect(runWithClockSkew(1000 * HOUR_MS, alice.getHistory)).toEqual(['earlier-overwritten']);
});

test.each([
  ['another database', async (alice) => alice.setTarget(await server.createDatabase())],
  ['another project id', (alice, database) => alice.setTarget(database, 'other')],
])('uploads no earlier write to %s, and sends the outbox after switching back', async (_, switchTarget) => {
  const { database, alice, bob } = await createTeam();
  alice.put('sent', 'value');
  await alice.sync();
  alice.put('pending', 'value');
  await switchTarget(alice, database);
  alice.put('for-new-team', 'value');
  await alice.sync();
  const { snapshot } = await alice.getTeamLog().readState();
  expect((await Array.fromAsync(alice.getTeamLog().iterateChanges(null, snapshot))).flat()).toHaveLength(1);
  expect(alice.getUnsharedKeys()).toEqual(['sent', 'pending']);

  alice.setTarget(database);
  await syncInOrder(alice, bob);
  expect(bob.getValues()).toEqual({ sent: 'value', pending: 'value' });
});

test.each([
  ['is corrected', (alice, database) => alice.setTarget(database)],
  ['is another name of the database', (alice, database) => alice.setTarget(database, 'project', 'new-url')],
])('sends the deletion, purge, pin and undo made under an unreached URL that %s', async (_, reconnect) => {
  const { database, alice, bob } = await createTeam();
  for (const key of ['deleted', 'purged', 'pinned', 'undeleted', 'reverted']) alice.put(key, `${key}-value`);
  await syncInOrder(alice, bob);
  alice.setTarget(database, 'project', 'new-url');
  for (const key of ['deleted', 'undeleted']) alice.memory.deleteEntry(toAddress(key), 'user');
  alice.put('reverted', 'mistake');
  for (const key of ['undeleted', 'reverted']) alice.memory.undoChange(toAddress(key), 'user');
  alice.purge(['purged']);
  alice.memory.updateEntry(toAddress('pinned'), { isPinned: true }, 'user');
  reconnect(alice, database);
  await syncInOrder(alice, bob);

  const expected = { pinned: 'pinned-value', undeleted: 'undeleted-value', reverted: 'reverted-value' };
  expect([alice.getValues(), bob.getValues(), alice.getUnsharedKeys()]).toEqual([expected, expected, []]);
  expect(bob.get('pinned').isPinned).toBe(true);
  expect(dumpDatabase(database)).not.toContain('purged-value');
});

test('receives an entry again that was deleted locally while another database was in use', async () => {
  const { database, alice, bob } = await createTeam();
  bob.put('key', 'value');
  await syncInOrder(bob, alice);
  alice.setTarget(await server.createDatabase());
  await alice.sync();
  alice.memory.deleteEntry(toAddress('key'), 'user');
  alice.setTarget(database);
  await syncInOrder(alice, bob);
  expect([alice.getValues(), bob.getValues()]).toEqual([{ key: 'value' }, { key: 'value' }]);
});

test("keeps the team's current value when the history under an unshared value is purged", async () => {
  const { database, bob } = await createTeam();
  const alice = createReplica('alice');
  alice.put('key', 'earlier');
  for (const value of ['replaced-value', 'from bob']) bob.put('key', value);
  alice.setTarget(database);
  await syncInOrder(bob, alice);
  const earlierChange = alice.memory.listChanges({}, 10).find(({ value }) => value === 'earlier');
  alice.memory.undoChange(toAddress('key'), 'user', earlierChange.id);
  alice.purge(undefined, 'history');
  await syncInOrder(alice, bob);

  expect([alice.getValues(), bob.getValues()]).toEqual([{ key: 'earlier' }, { key: 'from bob' }]);
  expect(dumpDatabase(database)).not.toContain('replaced-value');
});

test('uploads nothing to a database that was replaced under the same URL, and keeps the entries', async () => {
  const { database, alice } = await createTeam();
  alice.put('sent', 'value');
  await alice.sync();
  alice.put('pending', 'value');
  await server.query(database, 'DROP SCHEMA roundhouse CASCADE');
  await expect(alice.sync()).rejects.toThrow();
  await alice.sync();

  expect(await server.query(database, 'SELECT FROM roundhouse.memory_log')).toEqual([]);
  expect(alice.getUnsharedKeys()).toEqual(['sent', 'pending']);
});

test('uploads the writes, deletions and purges that a restored backup lacks, each with its own author', async () => {
  const { database, alice, bob } = await createTeam();
  for (const key of ['kept', 'deleted', 'purged']) alice.put(key, `${key}-value`);
  await syncInOrder(alice, bob);
  const backup = dumpDatabase(database);
  alice.put('from-alice', 'value');
  alice.memory.deleteEntry(toAddress('deleted'), 'user');
  alice.purge(['purged']);
  bob.put('from-bob', 'value');
  await syncInOrder(alice, bob, alice);
  runClientProgram('psql', database, `SET client_min_messages = warning; DROP SCHEMA roundhouse CASCADE; ${backup}`);

  await syncInOrder(alice, alice);
  expect(alice.getUnsharedKeys()).toEqual(['from-bob']);
  const carol = createReplica('carol', database);
  await syncInOrder(bob, bob, alice, carol);
  expect(carol.getValues()).toEqual({ kept: 'kept-value', 'from-alice': 'value', 'from-bob': 'value' });
  expect([carol.get('from-bob').author, alice.getUnsharedKeys()]).toEqual(['bob', []]);
  expect(dumpDatabase(database)).not.toContain('purged-value');
});

test('uploads nothing that is recovered from the store of a moved project', async () => {
  const { alice } = await createTeam();
  const previous = createReplica('alice');
  previous.put('key', 'value');
  recoverMemory(alice.memory, previous.memory.project.root);
  expect([alice.countPending(), alice.getUnsharedKeys()]).toEqual([0, ['key']]);
});

test('converges after random writes and rounds on skewed clocks, with every unpurged value current or in history', async () => {
  const database = await server.createDatabase();
  const stepArbitrary = fc.record({
    replicaIndex: fc.nat(2),
    key: fc.constantFrom('a', 'b', 'purgeable'),
    action: fc.constantFrom('put', 'put', 'put', 'delete', 'undo', 'purge', 'purge-history', 'sync', 'sync'),
  });
  let runCount = 0;
  const property = fc.asyncProperty(fc.array(stepArbitrary, { minLength: 20, maxLength: 40 }), async (steps) => {
    runCount++;
    const replicas = ['alice', 'bob', 'carol'].map((role) => createReplica(role, database, `project-${runCount}`));
    const expectedValues = [];
    for (const [index, { replicaIndex, key, action }] of steps.entries()) {
      const replica = replicas[replicaIndex];
      const value = `${key}-${index}`;
      if (action === 'put' && key !== 'purgeable') expectedValues.push(value);
      if (action === 'sync') await replica.sync();
      runWithClockSkew((replicaIndex - 1) * HOUR_MS, () => {
        if (action === 'put') replica.put(key, value);
        if (action === 'delete') replica.memory.deleteEntry(toAddress(key), 'user');
        if (action === 'undo') replica.memory.undoChange(toAddress(key), 'user');
        if (action.startsWith('purge')) replica.purge(['purgeable'], action === 'purge' ? 'all' : 'history');
      });
    }
    const newReplica = createReplica('bob', database, `project-${runCount}`);
    await syncInOrder(...replicas, ...replicas, newReplica);
    for (const replica of replicas) {
      expect(replica.memory.listEntries(NAMESPACE, 10)).toEqual(newReplica.memory.listEntries(NAMESPACE, 10));
      const values = [...Object.values(replica.getValues()), ...replica.getHistory()];
      expect(values).toEqual(expect.arrayContaining(expectedValues));
      expect([replica.countPending(), replica.getUnsharedKeys()]).toEqual([0, []]);
    }
    for (const replica of [...replicas, newReplica]) await replica.close();
  });
  await fc.assert(property, { seed: 19, numRuns: 20, endOnFailure: true });
});
