import { expect, test, vi } from 'vitest';
import { createTempRepository } from '../../support/temporary-directory.ts';
import { createToolFixture, createUniqueSleepCommand, findProcessesByCommand, getRejectionMessage } from './fixture.ts';

vi.mock('../../../src/agent/shell/sandbox-probe.ts', () => ({ probeSandbox: async () => ({ available: false }) }));

const createApprovingFixture = (options) => createToolFixture({}, { decision: 'once', ...options });

test('stdout and stderr are streamed in order, and a non-zero exit code rejects', async () => {
  const fixture = createApprovingFixture();
  expect(await fixture.callBash('echo one; echo two > /dev/stderr; printf "é@"')).toBe('one\ntwo\né@');
  expect(fixture.streamedOutput.join('')).toBe('one\ntwo\né@');
  expect(await getRejectionMessage(fixture.callBash('echo bad >&2; exit 3'))).toBe('Exit code 3\nbad');
  expect(await getRejectionMessage(fixture.callBash('if then'))).toMatch(/syntax error/);
  expect(await getRejectionMessage(fixture.callBash('kill -KILL 0'))).toMatch(/Exit code 137/);
  expect(await fixture.callBash('sleep 0.1 & wait')).toBe('(no output)');
});

test('a command that reads stdin or starts a pager or editor does not block', async () => {
  const fixture = createApprovingFixture({ root: createTempRepository({ a: '' }) });
  expect(await fixture.callBash('cat; read line; git -p log --format=%s')).toBe('Start');
  const commit = 'git -c user.name=A -c user.email=a@example.com commit --allow-empty';
  expect(await getRejectionMessage(fixture.callBash(commit))).toMatch(/empty commit message/);
  expect(await getRejectionMessage(fixture.callBash('cd . && vi a'))).toMatch(/needs a terminal/);
});

test('30 MB of output is truncated in the middle, without ANSI codes or overwritten progress lines', async () => {
  const fixture = createApprovingFixture();
  const output = await fixture.callBash(
    `echo first; yes | head -c 30000000; printf '\\033[31m10%%\\r100%%\\033[0m\\0'`,
  );
  expect(output.length).toBeLessThan(25_000);
  expect(output).toMatch(/^first\n.*characters truncated.*\n100%$/s);
});

test('a background child does not delay the result, and stopCommands kills it', async () => {
  const fixture = createApprovingFixture();
  const [child, daemon] = [createUniqueSleepCommand(), createUniqueSleepCommand()];
  const detach = `node -e "require('child_process').spawn('sleep', ['${daemon.slice(6)}'], {detached: true, stdio: 'ignore'}).unref()"`;
  expect(await fixture.callBash(`${child} & ${detach}; echo done`)).toBe('done');
  expect(await fixture.callBash('while sleep 0.01; do echo tick; done & echo done')).toContain('done');
  await expect.poll(() => [...findProcessesByCommand(child), ...findProcessesByCommand(daemon)]).toHaveLength(2);
  await fixture.executor.stopCommands();
  await expect.poll(() => [...findProcessesByCommand(child), ...findProcessesByCommand(daemon)]).toEqual([]);
});

test('a timeout or an abort kills a process tree that ignores SIGTERM', async () => {
  const fixture = createApprovingFixture();
  const sleep = createUniqueSleepCommand();
  const command = `trap '' TERM; echo begun; ${sleep} & ${sleep}`;
  expect(await getRejectionMessage(fixture.callBash(command, { timeout: 0.3 }))).toMatch(/Timed out after 300 ms/);
  await expect.poll(() => findProcessesByCommand(sleep)).toEqual([]);
  const controller = new AbortController();
  const pendingCall = getRejectionMessage(fixture.callTool('Bash', { command }, controller.signal));
  await expect.poll(() => findProcessesByCommand(sleep)).toHaveLength(2);
  controller.abort();
  await pendingCall;
  await expect.poll(() => findProcessesByCommand(sleep)).toEqual([]);
});

test('BashOutput polls, waits for and kills a background command, and rejects an unknown id', async () => {
  const fixture = createApprovingFixture();
  const script = 'until [ -e go ]; do sleep 0.05; done; echo second; exit 4';
  expect(await fixture.callBash(script, { run_in_background: true })).toMatch(/id 1/);
  expect(await fixture.callTool('BashOutput', { id: 1 })).toBe('Still running.');
  await fixture.callWrite('go', '');
  expect(await fixture.callTool('BashOutput', { id: 1, timeout: 30_000 })).toBe('Exit code 4\nsecond');
  const sleep = createUniqueSleepCommand();
  await fixture.callBash(sleep, { run_in_background: true });
  expect(await fixture.callTool('BashOutput', { id: '2', kill: true })).toMatch(/^Killed/);
  await expect.poll(() => findProcessesByCommand(sleep)).toEqual([]);
  expect(await getRejectionMessage(fixture.callTool('BashOutput', { id: 3 }))).toMatch(/no background command 3/);
});

test("a command's environment has no API key, proxy token or ELECTRON_RUN_AS_NODE", async () => {
  const secrets = {
    ANTHROPIC_API_KEY: 'sk-0123456789abcdef',
    COPY: 'x sk-0123456789abcdef',
    ROUNDHOUSE_TOKEN: 'proxy-token',
  };
  for (const [name, value] of Object.entries({ ...secrets, ELECTRON_RUN_AS_NODE: '1', KEPT: 'yes' }))
    vi.stubEnv(name, value);
  const environment = await createApprovingFixture().callBash('env');
  vi.unstubAllEnvs();
  expect(environment).toContain('KEPT=yes');
  expect(environment).not.toMatch(/sk-0123|proxy-token|ELECTRON_RUN_AS_NODE/);
});
