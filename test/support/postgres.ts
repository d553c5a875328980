// A real PostgreSQL server from conda-forge, with a temporary data directory and the roles of docs/cluster.md.
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { createInterface } from 'node:readline';
import pg from 'pg';
import { listDescendants } from './processes.ts';
import { createTempDirectory } from './temporary-directory.ts';
import { createSelfSignedCertificate } from './tls-tunnel.ts';
import { installCondaTool } from './tool-cache.ts';

/** The password of every role. Tests search output for it. */
export const DATABASE_PASSWORD = 'pw-4f9c1e7a52d3';

/** PostgreSQL does not run as root, so root runs it in a user namespace, as another user who owns the same files. */
function getServerCommand(program, args) {
  const command = [path.join(installCondaTool('postgresql', 'postgresql=18'), 'bin', program), ...args];
  if (process.getuid() === 0) command.unshift('unshare', '--user', '--map-user=1000', '--map-group=1000');
  return [command[0], command.slice(1)];
}

async function findFreePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Options: `network` (from `createTestNetwork`), `tls`, and `settings` (server parameters). */
export async function startPostgres({ network, tls = Boolean(network), settings = {} } = {}) {
  const directory = createTempDirectory({ password: DATABASE_PASSWORD });
  const dataDirectory = path.join(directory, 'data');
  const initArgs = ['-D', dataDirectory, '-U', 'postgres', '-A', 'scram-sha-256', '-E', 'UTF8', '--no-locale', '-N'];
  execFileSync(...getServerCommand('initdb', [...initArgs, `--pwfile=${directory}/password`]), { stdio: 'pipe' });
  appendFileSync(path.join(dataDirectory, 'pg_hba.conf'), 'host all all samenet scram-sha-256\n');
  const port = await findFreePort();
  const { keyFile, certificateFile } = tls ? createSelfSignedCertificate('localhost', network?.address) : {};
  const parameters = {
    port,
    listen_addresses: ['127.0.0.1', ...(network ? [network.address] : [])].join(),
    unix_socket_directories: directory,
    shared_buffers: '32MB',
    // After SIGKILL, the default type leaves files in /dev/shm.
    dynamic_shared_memory_type: 'mmap',
    ...(tls && { ssl: 'on', ssl_key_file: keyFile, ssl_cert_file: certificateFile }),
    ...settings,
  };
  const serverArgs = ['-D', dataDirectory, ...Object.entries(parameters).map(([name, value]) => `--${name}=${value}`)];
  let postmaster: ChildProcess | undefined;
  let databaseCount = 0;

  async function start() {
    const child = spawn(...getServerCommand('postgres', serverArgs), { stdio: ['ignore', 'ignore', 'pipe'] });
    postmaster = child;
    const logLines = [];
    await new Promise((resolve, reject) => {
      child.once('close', () => reject(new Error(`PostgreSQL exited:\n${logLines.join('\n')}`)));
      createInterface(child.stderr).on('line', (line) => {
        if (logLines.length < 50) logLines.push(line);
        if (line.includes('ready to accept connections')) resolve();
      });
    });
  }

  /** Resolves when every server process has exited, since each holds the stderr pipe. */
  async function terminate(sendSignals) {
    if (!postmaster) return;
    const closed = once(postmaster, 'close');
    sendSignals(postmaster);
    postmaster = undefined;
    await closed;
  }

  function killProcessTree(child) {
    child.kill('SIGSTOP');
    for (const { pid } of listDescendants(child.pid)) {
      try {
        process.kill(pid, 'SIGKILL');
      } catch {
        // The backend has already exited.
      }
    }
    child.kill('SIGKILL');
  }

  /** With `host`, a host of `network`, the URL works in that host's namespace. */
  function getUrl({ database = 'postgres', role = 'alice', host } = {}) {
    const address = host ? network.address : '127.0.0.1';
    const query = host && tls ? `?sslrootcert=${certificateFile}` : '';
    return `postgres://${role}:${DATABASE_PASSWORD}@${address}:${port}/${database}${query}`;
  }

  /** Runs `sql` as the superuser, and returns the rows. */
  async function query(database, sql, values) {
    const client = new pg.Client(getUrl({ database, role: 'postgres' }));
    await client.connect();
    try {
      return (await client.query(sql, values)).rows;
    } finally {
      await client.end();
    }
  }

  const createRole = (name) =>
    query('postgres', `CREATE ROLE ${name} LOGIN PASSWORD '${DATABASE_PASSWORD}' IN ROLE roundhouse`);

  async function createDatabase() {
    const name = `team_${++databaseCount}`;
    await query('postgres', `CREATE DATABASE ${name} OWNER roundhouse`);
    return name;
  }

  const stopAtExit = () => postmaster?.kill('SIGQUIT');
  process.once('exit', stopAtExit);
  await start();
  await query('postgres', 'CREATE ROLE roundhouse');
  for (const name of ['alice', 'bob']) await createRole(name);
  return {
    port,
    certificateFile,
    socketDirectory: directory,
    getUrl,
    query,
    createRole,
    createDatabase,
    start,
    stop: () => terminate((child) => child.kill('SIGINT')),
    kill: () => terminate(killProcessTree),
    async close() {
      process.off('exit', stopAtExit);
      await terminate((child) => child.kill('SIGQUIT'));
    },
  };
}
