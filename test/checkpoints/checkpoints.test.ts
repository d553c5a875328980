import { once } from 'node:events';
import {
  chmodSync,
  globSync,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
} from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readChangeLog } from '../../src/checkpoints/change-log.ts';
import { openCheckpoints } from '../../src/checkpoints/checkpoints.ts';
import { findProject } from '../../src/config/project.ts';
import { startFakeProvider } from '../fakes/provider.ts';
import { spawnCli } from '../support/cli.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createTempDirectory, createTempRepository, runGitSync, writeFiles } from '../support/temporary-directory.ts';
import { RANGE_LOG_ID, undoCheckpointRange } from './fixture.ts';

const openRootCheckpoints = (root) => openCheckpoints(findProject(root), root);

function expectFileContents(root, expected) {
  const contents = Object.keys(expected).map((name) => [name, readFileSync(path.join(root, name), 'utf8')]);
  expect(Object.fromEntries(contents)).toEqual(expected);
}

/** Creates a checkpoint of `root` before and after `changeFiles`. */
async function recordTurn(root, changeFiles) {
  const checkpoints = openRootCheckpoints(root);
  const beforeId = await checkpoints.create();
  await changeFiles();
  const afterId = await checkpoints.create();
  return {
    checkpoints,
    beforeId,
    listChanges: async () =>
      (await checkpoints.listChanges(beforeId, afterId)).map((change) => `${change.status} ${change.path}`),
    restoreFiles: (paths) => undoCheckpointRange({ root, before: beforeId, after: afterId }, paths),
    listExcludedPaths: () =>
      readChangeLog(findProject(root), RANGE_LOG_ID)
        .excludedPaths.map((file) => file.slice(root.length + 1))
        .sort(),
  };
}

const getPaths = (entries) => entries.map((entry) => entry.path);

const readGitTimestamps = (root) =>
  globSync(['.git/**', '*/.git/**'], { cwd: root }).map((name) => [name, lstatSync(path.join(root, name)).mtimeMs]);

test.each([
  ['a repository', createTempRepository],
  ['a directory outside git', createTempDirectory],
])('restore reverts content, mode, symlink and file type changes in %s', async (_, createRoot) => {
  const root = createRoot({
    '.gitattributes': '* text=auto',
    crlf: 'a\r\n',
    'deleted/run.sh': 'run',
    mode: '',
    'was-file': 'f',
    'was-dir/a': 'a',
    ':(odd) *\n"é': '1',
  });
  chmodSync(`${root}/deleted/run.sh`, 0o755);
  symlinkSync('crlf', `${root}/link`);
  const { listChanges, restoreFiles, checkpoints, beforeId } = await recordTurn(root, () => {
    for (const name of ['deleted', 'was-file', 'was-dir', 'link']) rmSync(`${root}/${name}`, { recursive: true });
    writeFiles(root, {
      crlf: 'b\r\n',
      'new/deep/a': '',
      'was-file/a': '',
      'was-dir': '',
      link: 'file',
      ':(odd) *\n"é': '2',
    });
    chmodSync(`${root}/mode`, 0o755);
  });
  expect(await listChanges()).toEqual(
    expect.arrayContaining(['modified crlf', 'deleted deleted/run.sh', 'added new/deep/a']),
  );
  expect(String(await checkpoints.readFile(beforeId, 'crlf'))).toBe('a\r\n');
  expect(await checkpoints.readFile(beforeId, 'new/deep/a')).toBeUndefined();
  expect((await restoreFiles()).notRestored).toEqual([]);
  expect(await checkpoints.create()).toBe(beforeId);
  expect(readlinkSync(`${root}/link`)).toBe('crlf');
  expect(statSync(`${root}/deleted/run.sh`).mode & 0o100).toBe(0o100);
  expect(readdirSync(root)).not.toContain('new');
});

test('checkpoints include files in nested repositories and modify no .git directory', async () => {
  const root = createTempRepository({ a: '1' });
  writeFiles(root, { a: 'staged', 'lib/b': '1' });
  runGitSync(root, 'add', 'a');
  runGitSync(root, 'init', '-q', 'lib');
  runGitSync(root, 'init', '-q', 'empty');
  const gitTimestamps = readGitTimestamps(root);
  const turn = await recordTurn(root, () => writeFiles(root, { a: '2', 'lib/b': '2', 'empty/c': '' }));
  expect(await turn.listChanges()).toEqual(['modified a', 'added empty/c', 'modified lib/b']);
  await turn.restoreFiles();
  expectFileContents(root, { a: 'staged', 'lib/b': '1' });
  expect(readGitTimestamps(root)).toEqual(gitTimestamps);
});

test('a commit is reported as excluded, and is not undone', async () => {
  const root = createTempRepository({ a: '1' });
  const turn = await recordTurn(root, () => {
    writeFiles(root, { a: '2' });
    runGitSync(root, 'commit', '-qam', 'Later');
  });
  expect((await turn.restoreFiles()).restored).toEqual(['a']);
  expect(runGitSync(root, 'log', '-1', '--format=%s')).toBe('Later');
  expect(turn.listExcludedPaths()).toEqual(['.git/']);
});

test('SIGKILL during a checkpoint modifies no .git directory, and the next checkpoint succeeds', async () => {
  const root = createTempRepository({ a: '1' });
  writeFiles(root, Object.fromEntries(Array.from({ length: 150 }, (_, index) => [`lib/${index}`, `${index}`])));
  runGitSync(root, 'init', '-q', 'lib');
  const gitTimestamps = readGitTimestamps(root);
  const provider = await startFakeProvider('anthropic', () => createToolCallResponse('Bash', { command: 'touch b' }));
  onTestFinished(() => provider.close());
  const child = spawnCli(['--task', 'Go', '--yes'], { cwd: root, env: provider.env });
  child.stdin.end();
  onTestFinished(() => child.kill('SIGKILL'));
  const countStoredObjects = () =>
    globSync('checkpoints/*/objects/??', { cwd: findProject(root).dataDirectory }).length;
  await expect.poll(countStoredObjects, { interval: 2 }).toBeGreaterThan(0);
  child.kill('SIGKILL');
  await once(child, 'exit');
  const turn = await recordTurn(root, () => writeFiles(root, { 'lib/7': 'changed' }));
  expect(await turn.restoreFiles()).toEqual({ restored: ['lib/7'], notRestored: [] });
  expect(readGitTimestamps(root)).toEqual(gitTimestamps);
});

test('restore merges around later changes, reports conflicts and skips unselected paths', async () => {
  const root = createTempDirectory({ merged: '1\n2\n3\n4\n5\n', conflict: 'a', unselected: 'a' });
  const turn = await recordTurn(root, () =>
    writeFiles(root, { merged: 'one\n2\n3\n4\n5\n', conflict: 'b', added: 'b', unselected: 'b' }),
  );
  writeFiles(root, { merged: 'one\n2\n3\n4\nfive\n', conflict: 'user', added: 'user' });
  const { restored, notRestored } = await turn.restoreFiles(['merged', 'conflict', 'added']);
  expect(restored).toEqual(['merged']);
  expect(getPaths(notRestored)).toEqual(['added', 'conflict']);
  expectFileContents(root, { merged: '1\n2\n3\n4\nfive\n', conflict: 'user', added: 'user', unselected: 'b' });
});

test('ignored files are restored, and a 30 MB file and a regenerable directory are reported instead', async () => {
  const root = createTempRepository({ '.gitignore': 'local.db\nout/\nkeep\n', 'package.json': '{}' });
  writeFiles(root, { 'local.db': '1', 'out/a/b': '1', keep: 'user', huge: '', 'node_modules/a/index.js': '1' });
  truncateSync(`${root}/huge`, 30e6);
  const turn = await recordTurn(root, () => {
    writeFiles(root, { 'local.db': '22', 'out/a/b': '22', '.gitignore': '', 'node_modules/a/index.js': '22' });
    rmSync(`${root}/huge`);
  });
  expect(await turn.listChanges()).toEqual(['modified .gitignore', 'modified local.db', 'modified out/a/b']);
  await turn.restoreFiles();
  expect(turn.listExcludedPaths()).toEqual(['huge', 'node_modules/']);
  expectFileContents(root, { keep: 'user', 'local.db': '1', 'out/a/b': '1' });
});

test('a root inside a repository includes its own files only, also if the repository ignores it', async () => {
  const repository = createTempRepository({ '.gitignore': '*.log\nprivate/\n', 'app/a': '1', other: '1' });
  writeFiles(repository, { 'private/a': '1', 'new/deep/a': '1' });
  const appTurn = await recordTurn(`${repository}/app`, () =>
    writeFiles(repository, { 'app/a': '2', 'app/x.log': '', other: '2' }),
  );
  expect(await appTurn.listChanges()).toEqual(['modified a', 'added x.log']);
  expect(await appTurn.restoreFiles()).toEqual({ restored: ['a', 'x.log'], notRestored: [] });
  const untrackedTurn = await recordTurn(`${repository}/new/deep`, () => writeFiles(repository, { 'new/deep/a': '2' }));
  expect(await untrackedTurn.listChanges()).toEqual(['modified a']);
  const privateTurn = await recordTurn(`${repository}/private`, () => writeFiles(repository, { 'private/a': '2' }));
  expect(await privateTurn.listChanges()).toEqual(['modified a']);
});

test('a large repository is not copied, and its converted and unstaged files are restored exactly', async () => {
  const longPathFiles = Object.fromEntries(
    Array.from({ length: 1000 }, (_, index) => [`${'d'.repeat(150)}/${index}`, `${index}`]),
  );
  const root = createTempDirectory({
    ...longPathFiles,
    '.gitattributes': '* text=auto',
    crlf: 'a\r\nb\r\n',
    plain: 'a',
    dirty: 'a',
    assumed: 'a',
  });
  for (const name of globSync('**', { cwd: root })) utimesSync(path.join(root, name), 1e9, 1e9);
  runGitSync(root, 'init', '-q');
  runGitSync(root, 'add', '-A');
  runGitSync(root, 'update-index', '--assume-unchanged', 'assumed');
  writeFiles(root, { dirty: 'b', assumed: 'b' });
  const gitTimestamps = readGitTimestamps(root);
  const turn = await recordTurn(root, () => writeFiles(root, { crlf: '', plain: '', dirty: '', assumed: '' }));
  await turn.restoreFiles();
  expectFileContents(root, { crlf: 'a\r\nb\r\n', plain: 'a', dirty: 'b', assumed: 'b' });
  expect(readGitTimestamps(root)).toEqual(gitTimestamps);
  const objectFiles = globSync('checkpoints/*/objects/*/*', { cwd: findProject(root).dataDirectory });
  expect(objectFiles.filter((name) => /pack-/.test(name))).toEqual([]);
});

test.each([
  ['one file', { a: '1' }],
  ['no files', {}],
])('concurrent checkpoints of a directory with %s have the same id', async (_, files) => {
  const root = createTempDirectory(files);
  const checkpointIds = await Promise.all([1, 2, 3].map(() => openRootCheckpoints(root).create()));
  expect([...new Set(checkpointIds)]).toHaveLength(1);
});

test('listChanges rejects a checkpoint id that is not stored', async () => {
  const checkpoints = openRootCheckpoints(createTempDirectory());
  await expect(checkpoints.listChanges('a'.repeat(40), 'b'.repeat(40))).rejects.toThrow(/no longer/);
});
