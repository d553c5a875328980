// Usage: node loopback-only.mjs PROGRAM [ARGUMENTS...]
// Runs a third-party client in a network namespace that has only loopback. A Unix socket relays one port into it: that
// of ANTHROPIC_BASE_URL.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';

const tcpAddress = { host: '127.0.0.1', port: Number(new URL(process.env.ANTHROPIC_BASE_URL).port) };

async function startRelay(listenAddress, targetAddress) {
  const server = createServer((client) => {
    const target = connect(targetAddress);
    client.on('error', () => target.destroy()).pipe(target);
    target.on('error', () => client.destroy()).pipe(client);
  });
  await once(server.listen(listenAddress), 'listening');
}

async function runAndExit(program, args) {
  const child = spawn(program, args, { stdio: 'inherit' });
  for (const signal of ['SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill(signal));
  process.exit((await once(child, 'exit'))[0] ?? 1);
}

const args = process.argv.slice(2);
if (args[0] === '--relay-socket') {
  const [, socketPath, program, ...programArguments] = args;
  await startRelay(tcpAddress, { path: socketPath });
  await runAndExit(program, programArguments);
} else {
  const directory = mkdtempSync(path.join(tmpdir(), 'roundhouse-relay-'));
  process.on('exit', () => rmSync(directory, { recursive: true }));
  const socketPath = path.join(directory, 'socket');
  await startRelay({ path: socketPath }, tcpAddress);
  const innerCommand = [process.execPath, import.meta.filename, '--relay-socket', socketPath, ...args];
  await runAndExit('bwrap', ['--unshare-net', '--die-with-parent', '--dev-bind', '/', '/', ...innerCommand]);
}
