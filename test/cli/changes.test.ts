import { chmodSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { BUGGY_FILES, createCliFixture, FIX_SUM, READ_SUM } from '../agent/cli-fixture.ts';
import { readTree } from '../checkpoints/fixture.ts';
import { testOnUnix } from '../support/platform.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory, writeFiles } from '../support/temporary-directory.ts';

const FIXED_SUM = 'export const sum = (a, b) => a + b;\n';
const createBashCall = (command, input) => createToolCallResponse('Bash', { command, ...input });
const createWriteCall = (file_path, content) => createToolCallResponse('Write', { file_path, content });

test('a run lists its changed files, and diff, undo and redo act on them but not on a file created meanwhile', async () => {
  const responses = [READ_SUM, FIX_SUM, createBashCall('printf "a\\nb\\n" > notes.txt'), 'Done.', 'Noted.'];
  const fixture = await createCliFixture(() => {
    if (responses.length === 3) writeFiles(fixture.cwd, { 'mine.txt': 'mine' });
    return responses.shift();
  });
  const run = await fixture.runJson(['--task', 'Fix the sum', '--yes']);
  expect(run.json.changedFiles).toEqual([
    { path: 'notes.txt', added: 2, removed: 0 },
    { path: 'sum.js', added: 1, removed: 1 },
  ]);
  expect(run.stderr).toMatch(/2 files changed.*\n {2}A notes\.txt {2}\+2 -0\n {2}M sum\.js {2}\+1 -1\n/);
  const finalTree = readTree(fixture.cwd);
  expect((await fixture.runCommand(['diff'])).stdout).toContain(
    `--- a/sum.js\n+++ b/sum.js\n@@ -1 +1 @@\n-${BUGGY_FILES['sum.js']}+${FIXED_SUM}`,
  );

  const unconfirmed = await fixture.runCommand(['undo']);
  expect(unconfirmed).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('M sum.js'),
    stderr: expect.stringContaining('--yes'),
  });
  expect(readTree(fixture.cwd)).toEqual(finalTree);

  expect(await fixture.runCommand(['undo', '--yes'])).toMatchObject({ code: 0 });
  expect(readTree(fixture.cwd)).toEqual({ ...BUGGY_FILES, 'mine.txt': 'mine' });
  expect(await fixture.runCommand(['undo', '--yes'])).toMatchObject({ code: 1, stderr: 'There is nothing to undo.\n' });
  expect((await fixture.runJson(['--continue', '--task', 'And now?'])).json.changedFiles).toEqual([]);
  expect(fixture.requests.at(-1).lastText).toContain(
    'The user undid your changes for "Fix the sum" in: notes.txt, sum.js.',
  );

  expect(await fixture.runCommand(['redo'])).toMatchObject({ code: 0 });
  expect(readTree(fixture.cwd)).toEqual(finalTree);
});

test('repeated undo goes back turn by turn, and an id from diff --list selects an earlier turn', async () => {
  const fixture = await createCliFixture([createWriteCall('a', '1'), 'Done.', createWriteCall('b', '2'), 'Done.'], {
    files: { keep: '' },
  });
  for (const task of ['First', 'Second']) await fixture.runCommand(['--task', task]);
  const listNames = () => Object.keys(readTree(fixture.cwd)).sort();
  for (const _ of [1, 2]) await fixture.runCommand(['undo', '--yes']);
  expect(listNames()).toEqual(['keep']);
  await fixture.runCommand(['redo']);
  expect(listNames()).toEqual(['a', 'keep']);
  await fixture.runCommand(['redo']);
  const firstId = /^(\S+) .* First$/m.exec((await fixture.runCommand(['diff', '--list'])).stdout)[1];
  await fixture.runCommand(['undo', '--yes', firstId]);
  expect(listNames()).toEqual(['b', 'keep']);
});

test('undo after the user changed the same line offers conflict markers, and redo removes them', async () => {
  const fixture = await createCliFixture([READ_SUM, FIX_SUM, 'Done.']);
  await fixture.runCommand(['--task', 'Fix']);
  writeFiles(fixture.cwd, { 'sum.js': 'mine\n' });
  expect(await fixture.runCommand(['undo', '--yes'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--with-conflicts'),
  });
  expect(fixture.readFile('sum.js')).toBe('mine\n');
  await fixture.runCommand(['undo', '--yes', '--with-conflicts']);
  expect(fixture.readFile('sum.js')).toBe(`<<<<<<< current\nmine\n=======\n${BUGGY_FILES['sum.js']}>>>>>>> restored\n`);
  await fixture.runCommand(['redo']);
  expect(fixture.readFile('sum.js')).toBe('mine\n');
});

testOnUnix.for([
  'sh clean.sh',
  'mv data $TMPDIR/',
  'cp seed/* data/',
  'echo data/dev.db | xargs rm',
  'echo x | tee data/dev.db',
  'tar c -C seed dev.db | tar x -C data',
])('undo restores an ignored file after `%s`', async (command) => {
  const files = { '.gitignore': 'data/\n', 'clean.sh': 'rm -r data', 'seed/dev.db': 'seed' };
  const fixture = await createCliFixture([createBashCall(command), 'Done.'], { files });
  writeFiles(fixture.cwd, { 'data/dev.db': 'only copy' });
  await fixture.runCommand(['--task', 'Clean', '--yes']);
  expect(readTree(fixture.cwd)['data/dev.db']).not.toBe('only copy');
  await fixture.runCommand(['undo', '--yes']);
  expect(readTree(fixture.cwd)).toEqual({ ...files, 'data/dev.db': 'only copy' });
});

testOnUnix('undo restores a file that a background command deleted after its call had returned', async () => {
  const fixture = await createCliFixture([
    createBashCall('sleep 0.8; rm sum.js', { run_in_background: true }),
    createToolCallResponse('BashOutput', { id: 1, timeout: 20_000 }),
    'Done.',
  ]);
  expect((await fixture.runJson(['--task', 'Go', '--yes'])).json.changedFiles).toEqual([
    { path: 'sum.js', added: 0, removed: 1 },
  ]);
  await fixture.runCommand(['undo', '--yes']);
  expect(readTree(fixture.cwd)).toEqual(BUGGY_FILES);
});

testOnUnix("undo after SIGKILL during a command reverts the command's changes and keeps later ones", async () => {
  const fixture = await createCliFixture([createBashCall('rm sum.js; touch started; sleep 20')]);
  const { child, exited } = fixture.startCommand(['--task', 'Go', '--yes']);
  await expect.poll(() => existsSync(`${fixture.cwd}/started`), { timeout: 20_000 }).toBe(true);
  await sleep(300);
  child.kill('SIGKILL');
  await exited;
  await sleep(100);
  writeFiles(fixture.cwd, { 'mine.txt': 'mine' });
  await fixture.runCommand(['undo', '--yes']);
  expect(readTree(fixture.cwd)).toEqual({ ...BUGGY_FILES, 'mine.txt': 'mine' });
});

testOnUnix('a command is denied under --yes if no checkpoint can be created', async () => {
  const fixture = await createCliFixture([createBashCall('rm sum.js'), 'Done.']);
  const binDirectory = createTempDirectory({ git: '#!/bin/sh\necho "No space left on device" >&2; exit 1\n' });
  chmodSync(`${binDirectory}/git`, 0o755);
  await fixture.runCommand(['--yes', '--task', 'Go'], { env: { PATH: `${binDirectory}:${process.env.PATH}` } });
  expect(fixture.getToolResults()[0].text).toMatch(/^Refused/);
  expect(readTree(fixture.cwd)).toEqual(BUGGY_FILES);
});
