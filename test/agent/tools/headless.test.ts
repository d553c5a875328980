import { readdirSync, readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startFakeProvider } from '../../fakes/provider.ts';
import { runCli, spawnCli } from '../../support/cli.ts';
import { createTempRepository, runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import { createUniqueSleepCommand, findProcessesByCommand } from './fixture.ts';

async function startProviderWithToolCalls(...calls) {
  const provider = await startFakeProvider('anthropic', [
    ...calls.map(([name, input]) => ({ calls: [{ name, input }] })),
    'Done.',
  ]);
  onTestFinished(() => provider.close());
  return provider;
}

test('without a terminal, calls that need no approval run and the others are denied', async () => {
  const cwd = createTempRepository({ 'a.txt': 'one\r\n', '.gitignore': '.env\n' });
  writeFiles(cwd, { '.env': 'PASSWORD=hunter2' });
  const provider = await startProviderWithToolCalls(
    ['Grep', { pattern: 'one|PASSWORD' }],
    ['Edit', { file_path: 'a.txt', old_string: 'one', new_string: 'one\ntwo' }],
    ['Bash', { command: 'git status --short' }],
    ['Bash', { command: 'cat .env' }],
    ['Bash', { command: 'git clean -fdx' }],
    ['Bash', { command: 'git commit -am change' }],
  );
  expect(await runCli(['--task', 'Go'], { cwd, env: provider.env })).toMatchObject({ code: 0, stdout: 'Done.\n' });
  const sentMessages = JSON.stringify(provider.requests.at(-1).body.messages);
  expect(sentMessages).toMatch(/a\.txt:1:one.*Edited a\.txt.*M a\.txt(.*Refused){3}/);
  expect(sentMessages).not.toContain('hunter2');
  expect(readFileSync(`${cwd}/a.txt`, 'utf8')).toBe('one\r\ntwo\r\n');
  expect(readFileSync(`${cwd}/.env`, 'utf8')).toBe('PASSWORD=hunter2');
  expect(runGitSync(cwd, 'log', '--format=%s')).toBe('Start');
});

test.each([
  ['SIGKILL', false],
  ['SIGKILL', true],
  ['SIGINT', true],
])('after %s, no command process or placeholder directory remains (unsandboxed: %s)', async (signal, unsandboxed) => {
  const sleep = createUniqueSleepCommand();
  const provider = await startProviderWithToolCalls([
    'Bash',
    { command: `set -m; ${sleep} & set +m; ${sleep}`, unsandboxed },
  ]);
  const cwd = createTempRepository();
  const child = spawnCli(['--task', 'Go', '--yes'], { cwd, env: provider.env });
  child.stdin.end();
  onTestFinished(() => child.kill('SIGKILL'));
  await expect.poll(() => findProcessesByCommand(sleep)).toHaveLength(2);
  child.kill(signal);
  await expect.poll(() => findProcessesByCommand(sleep)).toEqual([]);
  await expect.poll(() => readdirSync(cwd)).toEqual(['.git']);
});
