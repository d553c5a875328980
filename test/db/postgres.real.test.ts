import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { inspect } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { PostgresDatabase } from '../../src/db/postgres.ts';
import { getSqlState } from '../../src/db/postgres-errors.ts';
import { projectRoot, runCli } from '../support/cli.ts';
import { createTestNetwork } from '../support/network-hosts.ts';
import { DATABASE_PASSWORD, startPostgres } from '../support/postgres.ts';
import { createTempDirectory, createTempRepository, runGitSync } from '../support/temporary-directory.ts';

const CREATE_NOTES = 'CREATE TABLE roundhouse.notes (id serial PRIMARY KEY, author text DEFAULT session_user)';
const NOTES_SCHEMA = { name: 'notes', migrations: [CREATE_NOTES] };
const INSERT_NOTE = 'INSERT INTO roundhouse.notes DEFAULT VALUES RETURNING author';

let network: ReturnType<typeof createTestNetwork>;
let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  network = createTestNetwork();
  server = await startPostgres({ network });
});
afterAll(async () => {
  await server?.close();
  network?.close();
});
afterEach(() => vi.unstubAllEnvs());

function openDatabase(url, schema, options) {
  const database = new PostgresDatabase(url, schema, options);
  onTestFinished(() => database.close());
  return database;
}

async function expectFailure(url, code, message) {
  const error = await openDatabase(url, NOTES_SCHEMA)
    .query(INSERT_NOTE)
    .catch((rejection) => rejection);
  expect(error).toMatchObject({ code, message: expect.stringContaining(message) });
  expect(inspect(error, { depth: 9, showHidden: true })).not.toMatch(new RegExp(`${DATABASE_PASSWORD}|postgres://`));
}

describe('schema', () => {
  test('16 clients of two roles that start at once create the tables once, and each writes as its login role', async () => {
    const database = await server.createDatabase();
    const roles = Array.from({ length: 16 }, (_, index) => (index % 2 ? 'alice' : 'bob'));
    const results = await Promise.all(
      roles.map((role) => openDatabase(server.getUrl({ database, role }), NOTES_SCHEMA).query(INSERT_NOTE)),
    );
    expect(results.map(({ rows }) => rows[0].author)).toEqual(roles);
  });

  test('one role upgrades the tables of another, and the older client then rejects them unchanged', async () => {
    const database = await server.createDatabase();
    await openDatabase(server.getUrl({ database }), NOTES_SCHEMA).query(INSERT_NOTE);
    const upgraded = { name: 'notes', migrations: [CREATE_NOTES, 'ALTER TABLE roundhouse.notes ADD body text'] };
    await openDatabase(server.getUrl({ database, role: 'bob' }), upgraded).ensureSchema();
    await expectFailure(server.getUrl({ database }), 'store_too_new', 'newer Roundhouse');
    expect(await server.query(database, 'TABLE roundhouse.notes')).toEqual([{ id: 1, author: 'alice', body: null }]);
  });

  test('roles with CREATE on the database share the tables, and a role without it is denied', async () => {
    await server.query('postgres', 'CREATE DATABASE granted');
    await server.query('postgres', 'GRANT CREATE ON DATABASE granted TO alice, bob');
    await server.createRole('carol');
    const getUrl = (role) => server.getUrl({ database: 'granted', role });
    await expectFailure(getUrl('carol'), 'database_privilege_missing', 'permission denied for database granted');
    for (const role of ['alice', 'bob']) {
      expect((await openDatabase(getUrl(role), NOTES_SCHEMA).query(INSERT_NOTE)).rows).toEqual([{ author: role }]);
    }
    await expectFailure(getUrl('carol'), 'database_privilege_missing', 'permission denied for schema roundhouse');
  });
});

describe('the command line', () => {
  test('after a non-superuser runs the SQL of docs/cluster.md, two roles pass doctor and share an entry', async () => {
    await server.query(
      'postgres',
      `CREATE ROLE administrator LOGIN CREATEDB CREATEROLE PASSWORD '${DATABASE_PASSWORD}'`,
    );
    const administrator = openDatabase(server.getUrl({ role: 'administrator' }));
    const [, sql] = /```sql\n([^`]+)```/.exec(readFileSync(path.join(projectRoot, 'docs/cluster.md'), 'utf8'));
    const statements = sql.replaceAll(/roundhouse|alice|bob/g, 'documented_$&').replaceAll('secret', DATABASE_PASSWORD);
    for (const statement of statements.trim().split('\n')) await administrator.query(statement);

    const cwd = createTempRepository();
    const runAs = (name, ...args) => {
      const url = server.getUrl({ database: 'documented_roundhouse', role: `documented_${name}`, host: true });
      return runCli(args, { cwd, env: { ROUNDHOUSE_DATABASE_URL: url, ROUNDHOUSE_HOME: createTempDirectory() } });
    };
    expect((await runAs('alice', 'doctor')).stdout).toContain(
      `as documented_alice, with TLS. Project id: ${runGitSync(cwd, 'rev-parse', 'HEAD')}.`,
    );
    await runAs('alice', 'memory', 'add', 'deploy', 'Tag first', '-n', 'team/ops');
    expect((await runAs('bob', 'memory', 'list', '-n', 'team/ops')).stdout).toContain('Tag first');
  });

  test("a superuser's URL needs no set-up, through localhost or a Unix socket", async () => {
    const cwd = createTempRepository();
    const runWithUrl = (url, ...args) =>
      runCli(['memory', ...args, '-n', 'team/ops'], {
        cwd,
        env: { ROUNDHOUSE_DATABASE_URL: url, ROUNDHOUSE_HOME: createTempDirectory() },
      });
    const url = server.getUrl({ database: 'plain', role: 'postgres' });
    await server.query('postgres', 'CREATE DATABASE plain');
    await runWithUrl(url.replace('127.0.0.1', 'localhost'), 'add', 'deploy', 'Tag first');
    const socketUrl = `${url.replace('127.0.0.1', '')}?host=${server.socketDirectory}`;
    expect((await runWithUrl(socketUrl, 'list')).stdout).toMatch(/deploy +postgres +Tag first/);
  });

  test('doctor warns of a role that cannot create the tables', async () => {
    const env = { ROUNDHOUSE_DATABASE_URL: server.getUrl({ database: 'postgres' }) };
    const { stdout } = await runCli(['doctor'], { cwd: createTempRepository(), env });
    expect(stdout).toMatch(/warning +Team database +.*denied the role "alice" a privilege: it cannot create tables/);
  });
});

describe('statements', () => {
  test('a transaction that throws, or catches a failed statement, rejects and writes nothing', async () => {
    const url = server.getUrl({ database: await server.createDatabase() });
    const database = openDatabase(url, NOTES_SCHEMA, { maxConnections: 1 });
    const insertThen = (action) =>
      database.transaction((transaction) => transaction.query(INSERT_NOTE).then(() => action(transaction)));
    await expect(insertThen(() => Promise.reject(new Error('Stop')))).rejects.toThrow(/^Stop$/);
    await expect(insertThen(({ query }) => query('SELECT 1/0').catch(() => {}))).rejects.toThrow('aborted');
    const error = await database.query(`BEGIN; ${INSERT_NOTE}; SELECT 1/0; COMMIT`).catch((rejection) => rejection);
    expect([error.code, getSqlState(error)]).toEqual(['database_query_failed', '22012']);
    expect((await database.query('TABLE roundhouse.notes')).rows).toEqual([]);
  });

  test('a 6 s statement and one queued behind it both succeed', async () => {
    const database = openDatabase(server.getUrl(), undefined, { maxConnections: 1 });
    const [, queued] = await Promise.all([database.query('SELECT pg_sleep(6)'), database.query('SELECT 1 AS one')]);
    expect(queued.rows).toEqual([{ one: 1 }]);
  });

  test('PG* variables do not change the connection', async () => {
    const variables = { PGPORT: '1', PGUSER: 'bob', PGSSLMODE: 'verify-full', PGSSLNEGOTIATION: 'direct' };
    const otherVariables = { PGOPTIONS: '-c work_mem=7MB', PGREPLICATION: 'true', PGPASSWORD: DATABASE_PASSWORD };
    for (const [name, value] of Object.entries({ ...variables, ...otherVariables })) vi.stubEnv(name, value);
    const { rows } = await openDatabase(server.getUrl()).query("SELECT session_user, current_setting('work_mem')");
    expect(rows).toEqual([{ session_user: 'alice', current_setting: '4MB' }]);
    await expectFailure(server.getUrl().replace(DATABASE_PASSWORD, ''), 'database_authentication_failed', 'password');
  });
});

describe('errors', () => {
  test('a wrong password and a missing database each name their cause', async () => {
    await expectFailure(server.getUrl().replace('@', 'x@'), 'database_authentication_failed', 'role "alice"');
    await expectFailure(server.getUrl({ database: 'absent' }), 'database_missing', '/absent does not exist');
  });

  test('a non-local host needs a trusted certificate, unless sslmode opts out', async () => {
    const verifiedUrl = server.getUrl({ host: true });
    const [url] = verifiedUrl.split('?');
    for (const query of ['', '?sslmode=require', '?sslmode=prefer']) {
      await expectFailure(url + query, 'database_tls_failed', 'self-signed certificate');
    }
    const usesTls = async (candidate) =>
      (await openDatabase(candidate).query('SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()')).rows[0].ssl;
    const socketUrl = `${server.getUrl()}?host=${server.socketDirectory}`;
    const urls = [verifiedUrl, `${url}?sslmode=no-verify`, `${url}?sslmode=disable`, socketUrl];
    expect(await Promise.all(urls.map(usesTls))).toEqual([true, true, false, false]);
  });

  test('a non-local server without TLS is rejected, with the text to append to the URL', async () => {
    const plainServer = await startPostgres({ network, tls: false });
    onTestFinished(() => plainServer.close());
    const url = plainServer.getUrl({ host: true });
    for (const [query, suffix] of [
      ['', '?sslmode=disable'],
      ['?sslmode=require', '&sslmode=disable'],
    ]) {
      await expectFailure(url + query, 'database_tls_failed', `append "${suffix}" to the URL`);
      expect((await openDatabase(url + query + suffix).query('SELECT 1 AS one')).rows).toEqual([{ one: 1 }]);
    }
  });
});

describe('outages', () => {
  test.each(['stop', 'kill'])(
    'after %s and start, queries and subscriptions resume with the data intact',
    async (method) => {
      const url = server.getUrl({ database: await server.createDatabase() });
      const database = openDatabase(url, NOTES_SCHEMA);
      const events = [];
      database.listen('A "quoted" channel', {
        onNotification: (payload) => events.push(payload),
        onConnect: () => events.push('connected'),
        onDisconnect: ({ code }) => events.push(code),
      });
      await database.query(INSERT_NOTE);
      await expect.poll(() => events).toEqual(['connected']);
      await server[method]();
      await expectFailure(url, 'database_unreachable', 'ECONNREFUSED');
      await server.start();
      await expect.poll(() => events.slice(-2)).toEqual(['database_unreachable', 'connected']);
      await database.query('SELECT pg_notify($1, author) FROM roundhouse.notes', ['A "quoted" channel']);
      await expect.poll(() => events.at(-1)).toBe('alice');
    },
  );

  test('a partition fails pending queries and the subscription, both recover, and closing does not wait', async () => {
    const host = network.addHost();
    const env = { TEST_DATABASE_URL: server.getUrl({ host }) };
    const probe = host.spawn(process.execPath, [path.join(import.meta.dirname, 'postgres-probe.ts')], { env });
    const lines = [];
    createInterface(probe.stdout).on('line', (line) => lines.push(line));
    probe.stdin.write('SELECT 1 AS before\n');
    await expect.poll(() => lines.toSorted()).toEqual(['connected', 'rows [{"before":1}]']);

    host.partition({ port: server.port });
    await server.query('postgres', "NOTIFY events, 'lost'");
    probe.stdin.write('SELECT 1\n'.repeat(50));
    await expect.poll(() => lines.filter((line) => line === 'failed database_unreachable')).toHaveLength(50);
    await expect.poll(() => lines).toContain('disconnected database_unreachable');

    host.heal();
    await expect.poll(() => lines.at(-1)).toBe('connected');
    probe.stdin.write("NOTIFY events, 'healed'\n");
    await expect.poll(() => lines).toContain('notification healed');
    expect(lines).not.toContain('notification lost');

    host.partition();
    probe.stdin.end('SELECT 1\n');
    expect(await once(probe, 'exit')).toEqual([0, null]);
  });
});
