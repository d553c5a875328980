import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { createCliFixture } from '../agent/cli-fixture.ts';
import { cliPath } from '../support/cli.ts';
import { testOnLinux } from '../support/platform.ts';

test('piped text follows --task as data', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.']);
  await runCommand(['-t', 'review this'], { input: 'línea 1\nline 2\n' });
  expect(requests[0].lastText).toBe('review this\n\n<stdin>\nlínea 1\nline 2\n</stdin>');
});

test('piped text is the task if there is no --task', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.']);
  await runCommand([], { input: 'Explain sum.js' });
  expect(requests[0].lastText).toBe('Explain sum.js');
});

test.for([
  ['over 10 MB', 'x'.repeat(10_000_001), 'larger than 10 MB'],
  ['with a NUL byte', 'a\0b', 'NUL bytes'],
])('stdin %s is a usage error, and sends no request', async ([, input, message]) => {
  const { runCommand, requests } = await createCliFixture([]);
  expect(await runCommand(['-t', 'Go'], { input })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(message),
  });
  expect(requests).toEqual([]);
});

test('a silent open pipe is skipped after 3 s, and one that has begun is read to its end', async () => {
  const { startCommand, requests } = await createCliFixture(() => 'Done.');
  const silent = startCommand(['-t', 'Silent'], { keepsStdinOpen: true });
  const slow = startCommand(['-t', 'Slow'], { keepsStdinOpen: true });
  slow.child.stdin.write('first ');
  expect(await silent.exited).toMatchObject({ code: 0, stderr: expect.stringContaining('silent for 3 s') });
  await expect.poll(() => slow.output.stderr).toContain('Waiting for the end of stdin');
  slow.child.stdin.end('second');
  await slow.exited;
  expect(requests.map(({ lastText }) => lastText)).toEqual(['Silent', 'Slow\n\n<stdin>\nfirst second\n</stdin>']);
});

testOnLinux(
  'a pipeline that is silent for over 3 s is awaited, and a FIFO that the parent holds open is skipped',
  async () => {
    const { cwd, env, requests } = await createCliFixture(() => 'Done.');
    const runScript = (script) =>
      once(
        spawn('sh', ['-c', script, process.execPath, cliPath], {
          cwd,
          env: { ...process.env, ...env },
          stdio: 'ignore',
        }),
        'exit',
      );
    await Promise.all([
      runScript('(until grep -qs stdin log; do sleep 0.05; done; echo late) | "$0" "$1" -t Slow 2> log'),
      runScript('mkfifo pipe; exec 3<> pipe; ("$0" "$1" -t Silent < pipe 3>&-); true'),
    ]);
    expect(requests.map(({ lastText }) => lastText).sort()).toEqual(['Silent', 'Slow\n\n<stdin>\nlate\n</stdin>']);
  },
);
