import {
  chmodSync,
  globSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
} from 'node:fs';
import path from 'node:path';
import { expect, test, vi } from 'vitest';
import { ConversationChanges, isBackgroundLog } from '../../src/checkpoints/conversation-changes.ts';
import { revertChanges } from '../../src/checkpoints/revert.ts';
import { findProject } from '../../src/config/project.ts';
import { runCli } from '../support/cli.ts';
import { testOnUnix } from '../support/platform.ts';
import { createTempDirectory, createTempRepository, runGitSync, writeFiles } from '../support/temporary-directory.ts';
import { openRecording, readTree } from './fixture.ts';

test("undo keeps what another program changed between calls, and redo restores the agent's changes", async () => {
  const root = createTempDirectory({ shared: '1\n2\n3\n', removed: 'a' });
  const turn = openRecording(root);
  await turn.recordWrite({ shared: 'one\n2\n3\n' });
  writeFiles(root, { 'mine.txt': 'mine', shared: 'one\nuser\n3\n' });
  await turn.recordCommand(() => {
    writeFiles(root, { shared: 'one\nuser\nthree\n', added: 'b' });
    rmSync(`${root}/removed`);
  });
  const finalTree = readTree(root);
  expect(turn.listChanges()).toEqual(['added added', 'deleted removed', 'modified shared']);

  await turn.undoChanges();
  expect(readTree(root)).toEqual({ 'mine.txt': 'mine', shared: '1\nuser\n3\n', removed: 'a' });
  await turn.redoChanges();
  expect(readTree(root)).toEqual(finalTree);
});

test('a partial undo restores what the user wrote between two calls, and conflict markers complete it', async () => {
  const root = createTempDirectory({ a: 'original\n' });
  const turn = openRecording(root);
  await turn.recordWrite({ a: 'first\n' });
  writeFiles(root, { a: 'user\n' });
  await turn.recordWrite({ a: 'second\n' });
  expect(await turn.undoChanges()).toMatchObject({ partial: [path.join(root, 'a')], notRestored: [] });
  expect(readTree(root)).toEqual({ a: 'user\n' });
  await turn.undoChanges({ writeConflictMarkers: true });
  expect(readTree(root).a).toMatch(/user\n=======\noriginal/);
  await turn.redoChanges();
  expect(readTree(root)).toEqual({ a: 'second\n' });
});

test("another conversation's calls during a command are not the command's changes", async () => {
  const root = createTempDirectory({ shared: '1\n2\n3\n' });
  const [turn, otherTurn] = [openRecording(root), openRecording(root, 'other')];
  await turn.recordCommand(async () => {
    writeFiles(root, { shared: 'one\n2\n3\n' });
    await otherTurn.recordWrite({ shared: 'one\nother\n3\n' });
    await otherTurn.recordCommand(() => writeFiles(root, { 'other.txt': 'other' }));
    writeFiles(root, { shared: 'one\nother\nthree\n' });
  });
  await turn.undoChanges();
  expect(readTree(root)).toEqual({ shared: '1\nother\n3\n', 'other.txt': 'other' });
});

test.for([
  ['observed', (file) => file.endsWith('/inner'), { outer: 'outer' }, {}],
  ['not observed', undefined, { inner: 'inner', outer: 'outer' }, { inner: 'inner', outer: 'outer' }],
])(
  "undo of a command inside another log's command keeps that one's file if writes are %s",
  async ([, hasWritten, ...expectedTrees]) => {
    const root = createTempDirectory();
    const [outerTurn, innerTurn] = [openRecording(root), openRecording(root, 'other')];
    await outerTurn.recordCommand(async () => {
      const innerCall = await innerTurn.recorder.beginCommand();
      writeFiles(root, { inner: 'inner', outer: 'outer' });
      await innerCall.end([], hasWritten);
    });
    await innerTurn.undoChanges();
    expect(readTree(root)).toEqual(expectedTrees[0]);
    await outerTurn.undoChanges();
    expect(readTree(root)).toEqual(expectedTrees[1]);
  },
);

test('a file written while commands of two logs overlap is a conflict for both, and other files are undone', async () => {
  const root = createTempDirectory({ sequential: '1\n2\n' });
  const [firstTurn, secondTurn] = [openRecording(root), openRecording(root, 'other')];
  const firstCall = await firstTurn.recorder.beginCommand();
  writeFiles(root, { first: 'first', sequential: 'one\n2\n' });
  const secondCall = await secondTurn.recorder.beginCommand();
  writeFiles(root, { shared: 'second' });
  await firstCall.end();
  writeFiles(root, { second: 'second', sequential: 'one\ntwo\n' });
  await secondCall.end();

  const notRestored = [{ path: path.join(root, 'shared'), isConflict: true }];
  expect(await firstTurn.undoChanges()).toMatchObject({ notRestored });
  expect(readTree(root)).toEqual({ shared: 'second', second: 'second', sequential: '1\ntwo\n' });
  expect(await secondTurn.undoChanges()).toMatchObject({ notRestored });
  expect(readTree(root)).toEqual({ shared: 'second', sequential: '1\n2\n' });
});

test("undo of a command keeps the file of another log's overlapping write that is still pending", async () => {
  const root = createTempDirectory({ original: 'original' });
  const [commandTurn, writeTurn] = [openRecording(root), openRecording(root, 'other')];
  const commandCall = await commandTurn.recorder.beginCommand();
  const writeCall = await writeTurn.recorder.beginFileWrites([path.join(root, 'written')]);
  writeFiles(root, { written: 'written' });
  await commandCall.end();
  expect(await commandTurn.undoChanges()).toMatchObject({ restored: [], notRestored: [{ isConflict: true }] });
  await writeCall.end();
  expect(await writeTurn.undoChanges()).toMatchObject({ restored: [path.join(root, 'written')], notRestored: [] });
});

test("the user's saves and renames in the editor during a command are not the command's changes", async () => {
  const root = createTempDirectory({ saved: '1\n2\n', draft: 'draft' });
  let reportChange: (change: object) => void;
  const watchUserChanges = (listener) => {
    reportChange = listener;
    return () => {};
  };
  const turn = openRecording(root, 'turn', { watchUserChanges });
  await turn.recordCommand(() => {
    writeFiles(root, { saved: 'one\nuser\n' });
    const contents = { before: Buffer.from('one\n2\n'), after: Buffer.from('one\nuser\n') };
    reportChange({ path: path.join(root, 'saved'), contents });
    for (const name of ['draft', 'final']) reportChange({ path: path.join(root, name) });
    renameSync(`${root}/draft`, `${root}/final`);
  });
  await turn.undoChanges();
  expect(readTree(root)).toEqual({ saved: '1\nuser\n', final: 'draft' });
});

test('a background command is recorded until its job ends, in order with the edits made meanwhile', async () => {
  const root = createTempDirectory({ a: '1', data: 'data' });
  const turn = openRecording(root);
  const job = Promise.withResolvers();
  await (await turn.recorder.beginCommand()).end([job.promise]);
  writeFiles(root, { a: '2' });
  await turn.recordWrite({ a: '3' });
  writeFiles(root, { a: '4' });
  rmSync(`${root}/data`);
  job.resolve();
  await expect.poll(turn.listChanges).toEqual(['modified a', 'deleted data']);
  writeFiles(root, { later: 'user' });
  await turn.undoChanges();
  expect(readTree(root)).toEqual({ a: '1', data: 'data', later: 'user' });
});

testOnUnix('a deleted file with mode 0600 is restored with that mode', async () => {
  const root = createTempDirectory({ 'customers.db': 'private' });
  chmodSync(`${root}/customers.db`, 0o600);
  const turn = openRecording(root);
  await turn.recordCommand(() => rmSync(`${root}/customers.db`));
  await turn.undoChanges();
  expect(statSync(`${root}/customers.db`).mode & 0o777).toBe(0o600);
});

test('a background command that outlives its turn is recorded in a log of its own', async () => {
  const root = createTempDirectory({ data: 'data' });
  const project = findProject(root);
  const logIds = [];
  const onLogOpened = (id) => logIds.push(id);
  const changes = new ConversationChanges({
    project,
    roots: [root],
    conversationId: 'c',
    onLogOpened,
    onWarning: expect.unreachable,
  });
  await changes.startTurn('Serve');
  await (await (await changes.getRecorder()).beginCommand()).end([new Promise(() => {})]);
  expect(await changes.endTurn()).toEqual([]);
  rmSync(`${root}/data`);
  await changes.startTurn('Next');
  await changes.close();
  const backgroundId = logIds.find((id) => isBackgroundLog({ id }));
  const { code, stderr } = await runCli(['undo', '--yes'], { cwd: root });
  expect([code, readTree(root)]).toEqual([1, {}]);
  const [, shortId] = /"roundhouse undo (\S+)"/.exec(stderr);
  expect(backgroundId.endsWith(shortId)).toBe(true);
  await revertChanges(project, backgroundId, 'undo');
  expect(readTree(root)).toEqual({ data: 'data' });
});

test('undo of a directory move also moves back a 21 MB file, a nested .git and an empty directory', async () => {
  const root = createTempDirectory({ 'data/small': 'small', 'data/large': '', 'data/.git/HEAD': 'ref' });
  truncateSync(`${root}/data/large`, 21 * 2 ** 20);
  mkdirSync(`${root}/data/refs/tags`, { recursive: true });
  const listPaths = () => readdirSync(root, { recursive: true }).sort();
  const initialPaths = listPaths();
  const turn = openRecording(root);
  await turn.recordCommand(() => renameSync(`${root}/data`, `${root}/old`));
  const movedPaths = listPaths();
  expect((await turn.undoChanges()).notRestored).toEqual([]);
  expect(listPaths()).toEqual(initialPaths);
  expect((await turn.redoChanges()).notRestored).toEqual([]);
  expect(listPaths()).toEqual(movedPaths);
});

test('a deleted bare repository is usable after undo', async () => {
  const root = createTempDirectory();
  runGitSync(root, 'init', '-q', '--bare', 'origin');
  const turn = openRecording(root);
  await turn.recordCommand(() => rmSync(`${root}/origin`, { recursive: true }));
  await turn.undoChanges();
  expect(runGitSync(`${root}/origin`, 'rev-parse', '--is-bare-repository')).toBe('true');
});

test('a file write runs no git process and stores only that file', async () => {
  const root = createTempDirectory({ a: '1', b: 'unrelated' });
  vi.stubEnv('PATH', '');
  const turn = openRecording(root);
  await turn.recordWrite({ a: '2' }).finally(vi.unstubAllEnvs);
  expect(globSync('checkpoints/*/objects/*/*', { cwd: turn.project.dataDirectory })).toHaveLength(2);
  await turn.undoChanges();
  expect(readTree(root)).toEqual({ a: '1', b: 'unrelated' });
});

test('a file that a command grows over the size limit is restored, and redone', async () => {
  const root = createTempDirectory({ log: 'short' });
  const turn = openRecording(root);
  await turn.recordCommand(() => truncateSync(`${root}/log`, 21 * 2 ** 20));
  await turn.undoChanges();
  expect(readTree(root)).toEqual({ log: 'short' });
  await turn.redoChanges();
  expect(statSync(`${root}/log`).size).toBe(21 * 2 ** 20);
});

test("undo in a large repository does not depend on the repository's objects", async () => {
  const files = Array.from({ length: 1000 }, (_, index) => [`${'d'.repeat(150)}/${index}`, `${index}`]);
  const root = createTempDirectory({ ...Object.fromEntries(files), first: 'first', second: 'second' });
  for (const name of globSync('**', { cwd: root })) utimesSync(path.join(root, name), 1e9, 1e9);
  runGitSync(root, 'init', '-q');
  runGitSync(root, '-c', 'core.bigFileThreshold=1', 'add', '-A');
  const turn = openRecording(root);
  await turn.recordCommand(() => rmSync(`${root}/first`));
  runGitSync(root, 'rm', '-q', '--cached', 'first', 'second');
  runGitSync(root, 'gc', '-q', '--prune=now');
  await turn.recordCommand(() => rmSync(`${root}/second`));
  expect((await turn.undoChanges()).notRestored).toEqual([]);
  expect(readTree(root)).toMatchObject({ first: 'first', second: 'second' });
});

test('a file with a git filter is restored byte for byte, and the filter does not run', async () => {
  const root = createTempRepository({ 'model.bin': 'weights\r\n' });
  writeFiles(root, { '.gitattributes': '*.bin filter=lfs text' });
  for (const key of ['clean', 'smudge']) runGitSync(root, 'config', `filter.lfs.${key}`, 'false');
  runGitSync(root, 'config', 'filter.lfs.required', 'true');
  const turn = openRecording(root);
  await turn.recordCommand(() => rmSync(`${root}/model.bin`));
  await turn.undoChanges();
  expect(readTree(root)['model.bin']).toBe('weights\r\n');
});

test('undo edits an unsaved buffer that the agent edited, and rejects one that only the user edited', async () => {
  const root = createTempDirectory({ edited: 'a\n', other: 'a\n' });
  const turn = openRecording(root);
  await turn.recorder.recordBufferEdit(path.join(root, 'edited'), 'typed\na\n', 'typed\nA\n');
  await turn.recordWrite({ other: 'A\n' });
  const buffers = { [path.join(root, 'edited')]: 'more\ntyped\nA\n', [path.join(root, 'other')]: 'typed\nA\n' };
  const documents = {
    getUnsavedText: (file) => buffers[file],
    replaceUnsavedText: async (file, _expectedText, newText) => Boolean(Object.assign(buffers, { [file]: newText })),
  };
  const { notRestored } = await turn.undoChanges({ documents });
  expect(notRestored).toMatchObject([
    { path: path.join(root, 'other'), reason: expect.stringMatching(/unsaved changes/) },
  ]);
  expect(Object.values(buffers)).toEqual(['more\ntyped\na\n', 'typed\nA\n']);
  expect(readTree(root)).toEqual({ edited: 'a\n', other: 'A\n' });
});

test('undo rejects a log that is still being recorded', async () => {
  const turn = openRecording(createTempDirectory());
  await turn.recordWrite({ a: '1' });
  await expect(revertChanges(turn.project, 'turn', 'undo')).rejects.toMatchObject({ code: 'changes_busy' });
});

test('undoAttempt reverts the attempt, which can be redone, and the turn reports only the next attempt', async () => {
  const root = createTempDirectory();
  const project = findProject(root);
  const logIds = [];
  const onLogOpened = (logId) => logIds.push(logId);
  const changes = new ConversationChanges({
    project,
    roots: [root],
    conversationId: 'c',
    onLogOpened,
    onWarning: expect.unreachable,
  });
  const writeFile = async (name) => {
    const call = await (await changes.getRecorder()).beginFileWrites([path.join(root, name)]);
    writeFiles(root, { [name]: 'text\n' });
    await call.end();
  };
  await changes.startTurn('Task');
  await writeFile('wrong');
  expect(await changes.listChangedFiles()).toMatchObject([{ path: path.join(root, 'wrong'), status: 'added' }]);
  await changes.undoAttempt();
  await writeFile('right');
  expect(await changes.endTurn()).toEqual([
    { path: path.join(root, 'right'), status: 'added', lineCounts: { added: 1, removed: 0 } },
  ]);
  expect(readdirSync(root)).toEqual(['right']);
  await revertChanges(project, logIds[0], 'redo');
  expect(readdirSync(root)).toEqual(['right', 'wrong']);
});

testOnUnix('undo restores deleted files whose names git rejects by default as aliases of .git on NTFS', async () => {
  const files = { 'git~1': '1', '.git.': '2' };
  const root = createTempDirectory(files);
  const turn = openRecording(root);
  await turn.recordCommand(() => {
    for (const name of Object.keys(files)) rmSync(`${root}/${name}`);
  });
  await turn.undoChanges();
  expect(readTree(root)).toEqual(files);
});
