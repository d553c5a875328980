import { execFile } from 'node:child_process';
import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createCliFixture } from '../agent/cli-fixture.ts';
import { cliPath } from '../support/cli.ts';
import { testOnUnix } from '../support/platform.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory, writeFiles } from '../support/temporary-directory.ts';

/** Runs a shell script, in which "$@" runs `roundhouse`. */
const runShellScript = (script, { cwd, env }) =>
  new Promise((resolve) => {
    const args = ['-c', script, 'sh', process.execPath, cliPath];
    execFile('sh', args, { cwd, env: { ...process.env, ...env } }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });

test('treats a directory in --model as a local model, even if a provider key is set', async () => {
  const { runJson, requests } = await createCliFixture(['Hello.'], { settings: { provider: 'anthropic' } });
  const { code, json } = await runJson(['-t', 'Hi', '--model', './my-model']);
  expect(requests).toEqual([]);
  expect(code).not.toBe(0);
  expect(json.result).toContain('my-model');
});

test('sends a path in --model as the model name to a user-defined provider', async () => {
  const { runCommand, dataDirectory, fakeProvider, requests } = await createCliFixture(['Hello.'], {
    provider: 'compatible',
  });
  const settings = { provider: 'vllm', providers: { vllm: { baseUrl: `${fakeProvider.url}/v1` } } };
  writeFiles(dataDirectory, { 'settings.json': JSON.stringify(settings) });
  expect(await runCommand(['-t', 'Hi', '--model', '/models/qwen3'])).toMatchObject({ code: 0, stdout: 'Hello.\n' });
  expect(requests[0].body.model).toBe('/models/qwen3');
});

test.each([[['-t', 'Hi']], [['mcp', '--print-config']], [['memory', 'add', 'key', 'value']]])(
  '%j suggests ROUNDHOUSE_HOME if the data directory cannot be created',
  async (args) => {
    const { runCommand, dataDirectory } = await createCliFixture([]);
    symlinkSync(path.join(dataDirectory, 'unplugged'), path.join(dataDirectory, 'link'));
    const { code, stderr } = await runCommand(args, {
      env: { ROUNDHOUSE_HOME: path.join(dataDirectory, 'link', 'data') },
    });
    expect(code).toBe(1);
    expect(stderr).toContain('set ROUNDHOUSE_HOME');
  },
);

test.each([[['usage']], [['--list']], [['--version']]])(
  '%j exits with 0 and no error if stdout is closed',
  async (args) => {
    const { child, exited } = (await createCliFixture([])).startCommand(args);
    child.stdout.destroy();
    expect(await exited).toMatchObject({ code: 0, stderr: '' });
  },
);

test.runIf(existsSync('/dev/full'))('exits with 1 if the answer cannot be written to stdout', async () => {
  const { code, stderr } = await runShellScript('"$@" -t Hi > /dev/full', await createCliFixture(['Hello.']));
  expect(code).toBe(1);
  expect(stderr).toContain('could not be written');
});

testOnUnix('reports that the working directory no longer exists', async () => {
  const { code, stdout } = await runShellScript(
    'mkdir gone; cd gone; rmdir ../gone; "$@" -t Hi --json',
    await createCliFixture([]),
  );
  expect(code).toBe(1);
  expect(JSON.parse(stdout).result).toContain('directory no longer exists');
});

test('reports an empty stdin as the cause of an empty task', async () => {
  const { runCommand } = await createCliFixture([]);
  expect(await runCommand(['-t', '-'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('nothing came on stdin'),
  });
});

test('the help command prints the same text as --help', async () => {
  const { runCommand } = await createCliFixture([]);
  expect(await runCommand(['help'])).toEqual(await runCommand(['--help']));
  expect(await runCommand(['help', 'proxy'])).toEqual(await runCommand(['proxy', '--help']));
});

test('expands ~ in ROUNDHOUSE_HOME to the home directory', async () => {
  const { runCommand, env, cwd } = await createCliFixture([]);
  await runCommand(['memory', 'add', 'key', 'value'], { env: { ROUNDHOUSE_HOME: '~/data' } });
  expect(readdirSync(env.HOME)).toContain('data');
  expect(readdirSync(cwd)).not.toContain('~');
});

test.each([
  ['PROVIDER', 'aws'],
  ['ROUNDHOUSE_TOKEN', 'clé'],
])('exits with 2 and names %s if its value is invalid', async (name, value) => {
  const { runCommand } = await createCliFixture([]);
  expect(await runCommand(['-t', 'Hi'], { env: { [name]: value } })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(name),
  });
});

testOnUnix('runs a Bash command when PATH has only an empty directory', async () => {
  const { runCommand, getToolResults } = await createCliFixture([
    createToolCallResponse('Bash', { command: 'echo hello' }),
    'Done.',
  ]);
  await runCommand(['-t', 'Hi', '--yes'], { env: { PATH: createTempDirectory() } });
  expect(getToolResults()[0].text).toMatch(/^hello/);
});
