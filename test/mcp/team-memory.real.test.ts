import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { startMcp } from '../support/mcp-client.ts';
import { startPostgres } from '../support/postgres.ts';
import { createTempDirectory, createTempRepository } from '../support/temporary-directory.ts';

const namespace = 'team/notes';

test('a database that responds only after the read timeout is synchronized without an offline warning', async () => {
  const server = await startPostgres();
  onTestFinished(() => server.close());
  const url = server.getUrl({ database: await server.createDatabase() });
  const cwd = createTempRepository();
  const createOptions = (databaseUrl) => ({
    cwd,
    env: { ROUNDHOUSE_HOME: createTempDirectory(), ROUNDHOUSE_DATABASE_URL: databaseUrl },
  });
  const writerOptions = createOptions(url);
  await runCli(['memory', 'add', 'deploy', 'Tag first', '-n', namespace], writerOptions);
  await runCli(['memory', 'sync'], writerOptions);
  const forwarding = Promise.withResolvers();
  const relay = createServer(async (socket) => {
    await forwarding.promise;
    pipeline(socket, connect(server.port, '127.0.0.1'), socket, () => {});
  });
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening');
  onTestFinished(() => void relay.close());

  const client = startMcp(createOptions(url.replace(`:${server.port}/`, `:${relay.address().port}/`)));
  onTestFinished(() => client.close('SIGKILL'));
  const stderr = text(client.child.stderr);
  expect(await client.retrieve('deploy', { namespace })).toMatchObject({ found: false });
  forwarding.resolve();
  await expect.poll(() => client.retrieve('deploy', { namespace })).toMatchObject({ value: 'Tag first' });
  await client.close();
  expect(await stderr).toBe('');
});
