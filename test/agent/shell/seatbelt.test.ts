import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MountTable } from '../../../src/agent/shell/mounts.ts';
import { addShims, parseListeningPorts, wrapWithSeatbelt } from '../../../src/agent/shell/seatbelt.ts';
import { createWrapperScript, findShell, SCRIPT_VARIABLE } from '../../../src/agent/shell/shell.ts';
import { testOnUnix } from '../../support/platform.ts';
import { createTempDirectory } from '../../support/temporary-directory.ts';

describe.skipIf(process.platform === 'win32')('the macOS profile', () => {
  async function createProfile(rules = {}, getListeningPorts = async () => undefined) {
    const mounts = new MountTable();
    mounts.add('write', ['/Users/ada/app']);
    mounts.add('read', ['/Users/ada/.cargo', '/Users/ada/app/.git']);
    mounts.add('hidden', ['/Users/ada/.cargo/credentials.toml', '/Users/ada/app/.env']);
    return (await wrapWithSeatbelt({ name: 'sh', file: '/bin/sh' }, 'true', { mounts, ...rules }, getListeningPorts))
      .args[1];
  }

  /** Applies the profile's subpath rules for `operation` in order. The last match decides. */
  function getDecision(profile, operation, file) {
    const rules = profile.split(/^(?=\()/m).filter((rule) => new RegExp(`^\\(\\w+ ${operation}\\*[\\s)]`).test(rule));
    const isMatch = (rule) =>
      /^\(\w+ \S+\)\s*$/.test(rule.split('\n')[0]) ||
      [...rule.matchAll(/\(subpath "([^"]+)"\)/g)].some(([, prefix]) => `${file}/`.startsWith(`${prefix}/`));
    return /\w+/.exec(rules.findLast(isMatch) ?? 'default')[0];
  }

  test.each([
    ['file-read', '/usr/include/stdio.h', 'allow'],
    ['file-read', '/Users/ada/other/notes.txt', 'deny'],
    ['file-read', '/Users/ada/.cargo/bin/cargo', 'allow'],
    ['file-read', '/Users/ada/.cargo/credentials.toml', 'deny'],
    ['file-read', '/Users/ada/app/a.ts', 'allow'],
    ['file-read', '/Users/ada/app/.env', 'deny'],
    ['file-write', '/Users/ada/app/a.ts', 'allow'],
    ['file-write', '/Users/ada/app/.git/config', 'deny'],
    ['file-write', '/dev/stdout', 'allow'],
    ['file-write', '/dev/stderr', 'allow'],
    ['file-write', '/dev/fd/63', 'allow'],
    ['file-write', '/dev/disk0', 'default'],
  ])('%s of %s is %s', async (operation, file, expected) => {
    expect(getDecision(await createProfile(), operation, file)).toBe(expected);
  });

  test('without a list of listening ports, allows only the loopback ports or the network of the rules', async () => {
    expect(await createProfile()).not.toMatch(/\(allow network/);
    expect(await createProfile({ loopbackPorts: [5432] })).toContain('(remote ip "localhost:5432")');
    expect(await createProfile({ hasNetwork: true })).toContain('(allow network*)');
  });

  test('allows listening and loopback, then denies the open ports, then allows the granted one', async () => {
    const profile = await createProfile({ loopbackPorts: [5432] }, async () => [5432, 6379]);
    expect(profile.match(/^\(\w+ network.*/gm)).toEqual([
      '(allow network-bind (local ip "*:*"))',
      '(allow network-inbound (local ip "*:*"))',
      '(allow network-outbound (remote ip "localhost:*"))',
      '(deny network-outbound (remote udp "*:*") (remote ip "localhost:5432") (remote ip "localhost:6379"))',
      '(allow network-outbound (remote ip "localhost:5432"))',
    ]);
  });
});

test('parseListeningPorts returns each TCP port in the LISTEN state, and undefined for an empty listing', () => {
  const listing = `Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.168.1.5.52100      17.57.146.20.5223      ESTABLISHED
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp6       0      0  ::1.5432               *.*                    LISTEN
tcp46      0      0  *.3000                 *.*                    LISTEN
udp4       0      0  *.5353                 *.*
`;
  expect(parseListeningPorts(listing)).toEqual([5432, 3000]);
  expect(parseListeningPorts('')).toBeUndefined();
});

testOnUnix.each([
  ['mktemp', /^tmp\.\w{10}$/, false],
  ['mktemp -d', /^tmp\.\w{10}$/, true],
  ['mktemp -dt build', /^build\.\w{10}$/, true],
  ['mktemp -d "$TMPDIR/a b.XXXXXX"', /^a b\.\w{6}$/, true],
])('with the shims, %s creates %s in $TMPDIR', (command, namePattern, isDirectory) => {
  const temporaryDirectory = createTempDirectory();
  const script = addShims(command, path.join(createTempDirectory(), "it's bin"));
  const env = { ...process.env, TMPDIR: temporaryDirectory };
  const file = execFileSync('/bin/sh', ['-c', script], { env, encoding: 'utf8' }).trim();
  expect(path.relative(temporaryDirectory, file)).toMatch(namePattern);
  expect(statSync(file).isDirectory()).toBe(isDirectory);
});

describe.runIf(process.platform === 'darwin')('a command in Seatbelt', () => {
  async function runInSeatbelt(command) {
    const [cwd, shimDirectory, shell] = [createTempDirectory(), createTempDirectory(), findShell()];
    const mounts = new MountTable();
    mounts.add('write', [cwd]);
    mounts.add('read', [path.dirname(process.execPath)]);
    const { file, args } = await wrapWithSeatbelt(shell, createWrapperScript(shell, '@'), { mounts, shimDirectory });
    const env = { ...process.env, TMPDIR: cwd, NODE: process.execPath, [SCRIPT_VARIABLE]: command };
    return (await promisify(execFile)(file, args, { cwd, env })).stdout;
  }

  test('writes to /dev/stdout, /dev/stderr and a file from mktemp', async () => {
    const command = 'echo a > /dev/stdout && echo b > /dev/stderr && echo c > "$(mktemp)"';
    expect(await runInSeatbelt(command)).toBe('a\nb\n@0;');
  });

  test('connects to its own server, but not to one that was already listening', async () => {
    const server = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => server.close());
    await once(server, 'listening');
    const script = `const server = net.createServer().listen(0, "127.0.0.1", () =>
      net.connect(server.address().port, "127.0.0.1", () =>
        net.connect(${server.address().port}, "127.0.0.1", () => process.exit(2))
          .on("error", (error) => process.stdout.write(error.code, () => process.exit(0)))))`;
    expect(await runInSeatbelt(`"$NODE" -e '${script}'`)).toBe('EPERM@0;');
  });
});
