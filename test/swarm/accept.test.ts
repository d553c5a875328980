import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { cliPath, runCli } from '../support/cli.ts';
import { testOnLinux, testOnUnix } from '../support/platform.ts';
import { neverRespond } from '../support/scripted-model.ts';
import { createTempDirectory, writeFiles } from '../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockEditCall, mockWriteCall } from './fixture.ts';
import { startTestSwarm } from './support.ts';

const LIST_TEXT = 'one\ntwo\nthree\nfour\nfive\nsix\nseven\n';
const USER_LIST_TEXT = `${LIST_TEXT}uncommitted\n`;

/** Maps each path under `directory`, except `.git`, to its text, or to null for a directory. */
function readTree(directory) {
  const names = readdirSync(directory, { recursive: true }).filter((name) => !/^\.git($|[\\/])/.test(name));
  const readEntry = (file) => (statSync(file).isDirectory() ? null : readFileSync(file, 'utf8'));
  return Object.fromEntries(names.map((name) => [name, readEntry(path.join(directory, name))]));
}

const listTransactionDirectories = (swarm) =>
  readdirSync(path.join(swarm.directory, '.git')).filter((name) => name.startsWith('.roundhouse'));

const runRoundhouse = (swarm, ...args) => runCli(args, { cwd: swarm.directory, env: swarm.env });

describe('an interrupted accept', () => {
  const files = { 'list.txt': LIST_TEXT, 'old/gone.txt': 'gone', 'was-file': 'file', 'was-directory/x': 'x' };
  const command = [
    'sed -i s/one/ONE/ list.txt; mv old/gone.txt was-directory/x was-file $TMPDIR; rmdir was-directory',
    'mkdir was-file z; echo inner > was-file/inner; echo plain > was-directory; echo new > z/new.txt',
  ].join('; ');
  const ACCEPTED_TREE = {
    'list.txt': USER_LIST_TEXT.replace('one', 'ONE'),
    'was-file': null,
    'was-file/inner': 'inner\n',
    'was-directory': 'plain\n',
    z: null,
    'z/new.txt': 'new\n',
  };

  async function runTaskAndEdit() {
    const swarm = await startTestSwarm({ a: [mockBashCall(command)] }, { files });
    const { taskId } = await swarm.runTask(createPlan('a'));
    writeFiles(swarm.directory, { 'list.txt': USER_LIST_TEXT });
    const acceptAndKill = (callNumber) => {
      const NODE_OPTIONS = `--require "${path.join(import.meta.dirname, 'kill-at-call.cjs')}"`;
      const env = { ...swarm.env, NODE_OPTIONS, KILL_DIRECTORY: swarm.directory, KILL_AT_CALL: String(callNumber) };
      return runCli(['swarm', 'accept', taskId], { cwd: swarm.directory, env });
    };
    return { swarm, taskId, acceptAndKill };
  }

  testOnUnix(
    'SIGKILL before each file operation in turn leaves the original files until the commit, and then the accepted ones',
    async () => {
      const { swarm, taskId, acceptAndKill } = await runTaskAndEdit();
      const originalTree = readTree(swarm.directory);
      let killCount = 0;
      for (let resolution: string | undefined; !resolution; ) {
        expect(await acceptAndKill(++killCount)).toMatchObject({ code: null });
        ({ resolution } = JSON.parse((await swarm.runSwarmCli('status', taskId, '--json')).stdout));
        expect(readTree(swarm.directory), `kill ${killCount}`).toEqual(resolution ? ACCEPTED_TREE : originalTree);
        expect(listTransactionDirectories(swarm)).toEqual([]);
      }
      expect(killCount).toBeGreaterThan(8);
      expect(swarm.runGit('branch')).toBe('* main');
      await swarm.runSwarmCli('discard', taskId, '--yes');
      expect(readTree(swarm.directory)).toEqual(originalTree);
    },
    120_000,
  );

  testOnUnix('discard after SIGKILL and a later edit of a replaced file keeps only the edit', async () => {
    const { swarm, taskId, acceptAndKill } = await runTaskAndEdit();
    const originalTree = readTree(swarm.directory);
    await acceptAndKill(8);
    expect(swarm.readFile('list.txt')).toBe(ACCEPTED_TREE['list.txt']);
    writeFiles(swarm.directory, { 'list.txt': `${ACCEPTED_TREE['list.txt']}after the crash\n` });
    expect(await swarm.runSwarmCli('discard', taskId)).toMatchObject({ code: 0 });
    expect(readTree(swarm.directory)).toEqual({ ...originalTree, 'list.txt': `${USER_LIST_TEXT}after the crash\n` });
  });

  testOnUnix('under a file size limit accept changes no file, and succeeds once the limit is lifted', async () => {
    const a = [mockBashCall('sed -i s/one/ONE/ list.txt; yes | head -c 3000000 >> z.txt')];
    const swarm = await startTestSwarm({ a }, { files: { 'list.txt': LIST_TEXT, 'z.txt': 'z\n' } });
    const { taskId } = await swarm.runTask(createPlan('a'));
    writeFiles(swarm.directory, { 'list.txt': USER_LIST_TEXT });
    const originalTree = readTree(swarm.directory);
    const args = ['-c', 'ulimit -f 2000; exec "$@"', 'sh', process.execPath, cliPath, 'swarm', 'accept', taskId];
    const options = { cwd: swarm.directory, env: { ...process.env, ...swarm.env }, encoding: 'utf8' } as const;
    expect(spawnSync('sh', args, options)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('no file was changed'),
    });
    expect(readTree(swarm.directory)).toEqual(originalTree);
    expect(listTransactionDirectories(swarm)).toEqual([]);
    expect(await swarm.runSwarmCli('accept', taskId)).toMatchObject({ code: 0 });
    expect(swarm.readFile('z.txt')).toHaveLength(3_000_002);
  });
});

describe('reversing accept and discard', () => {
  const files = { 'list.txt': LIST_TEXT };
  const script = { a: [mockEditCall('list.txt', 'one', 'ONE'), mockWriteCall('new.txt')] };
  const ACCEPTED_TREE = { 'list.txt': LIST_TEXT.replace('one', 'ONE'), 'new.txt': 'new.txt\n' };

  test('undo reverses an accept, and redo reverses a discard, which asks first and lists its files', async () => {
    const swarm = await startTestSwarm(script, { files });
    const { taskId } = await swarm.runTask(createPlan('a'));
    await swarm.runSwarmCli('accept', taskId);
    await runRoundhouse(swarm, 'undo', '--yes');
    expect(readTree(swarm.directory)).toEqual(files);
    await runRoundhouse(swarm, 'redo');
    const { code, stderr } = await swarm.runSwarmCli('discard', taskId);
    expect({ code, stderr }).toEqual({
      code: 1,
      stderr: expect.stringMatching(/M list\.txt\n {2}A new\.txt\n.*--yes/),
    });
    expect(readTree(swarm.directory)).toEqual(ACCEPTED_TREE);
    expect((await swarm.runSwarmCli('discard', taskId, '--yes')).stdout).toContain(
      'restored.\n  list.txt\n  new.txt\n',
    );
    expect(readTree(swarm.directory)).toEqual(files);
    await runRoundhouse(swarm, 'redo');
    expect(readTree(swarm.directory)).toEqual(ACCEPTED_TREE);
  });

  test('swarm redo restores the branch of a discarded task, which can then be accepted', async () => {
    const swarm = await startTestSwarm(script, { files });
    const { taskId } = await swarm.runTask(createPlan('a'));
    expect((await swarm.runSwarmCli('discard', taskId)).stderr).toContain('M list.txt\n  A new.txt');
    expect((await swarm.runSwarmCli('redo', taskId)).stdout).toContain(`swarm accept ${taskId}`);
    await swarm.runSwarmCli('accept', taskId);
    expect(readTree(swarm.directory)).toEqual(ACCEPTED_TREE);
  });

  test('a discard that conflicts with a later edit keeps it, and can be repeated with --with-conflicts', async () => {
    const swarm = await startTestSwarm(script, { files });
    const { taskId } = await swarm.runTask(createPlan('a'));
    await swarm.runSwarmCli('accept', taskId);
    writeFiles(swarm.directory, { 'list.txt': LIST_TEXT.replace('one', 'uno') });
    expect(await swarm.runSwarmCli('discard', taskId, '--yes')).toMatchObject({ code: 1 });
    expect(readTree(swarm.directory)).toEqual({ 'list.txt': LIST_TEXT.replace('one', 'uno') });
    await swarm.runSwarmCli('discard', taskId, '--yes', '--with-conflicts');
    expect(swarm.readFile('list.txt')).toMatch(/^<{7}.*\nuno\n[\s\S]*one\n>{7}/);
  });

  testOnLinux('accept and discard write files whose names are not UTF-8', async () => {
    const command = String.raw`echo new > $'new\xe9'; echo swarm >> $'caf\xe9'; rm $'old\xff'`;
    const swarm = await startTestSwarm({ a: [mockBashCall(command)] }, { files });
    const toBytePath = (name) => Buffer.from(`${swarm.directory}/${name}`, 'latin1');
    const readFiles = () =>
      Object.fromEntries(
        readdirSync(swarm.directory, 'latin1')
          .filter((name) => name !== '.git')
          .map((name) => [name, readFileSync(toBytePath(name), 'utf8')]),
      );
    for (const name of ['caf\xe9', 'old\xff']) writeFileSync(toBytePath(name), 'user\n');
    const originalFiles = readFiles();
    const { taskId } = await swarm.runTask(createPlan('a'));
    expect(await swarm.runSwarmCli('accept', taskId, '--yes')).toMatchObject({ code: 0 });
    expect(readFiles()).toEqual({ ...files, 'caf\xe9': 'user\nswarm\n', 'new\xe9': 'new\n' });
    expect(await swarm.runSwarmCli('discard', taskId, '--yes')).toMatchObject({ code: 0 });
    expect(readFiles()).toEqual(originalFiles);
  });

  testOnLinux('accept writes to a nested mount, and is rolled back there after SIGKILL', async () => {
    const a = [mockBashCall('echo new > mount/a.txt; rm mount/b.txt; mkdir mount/c; echo new > mount/c/d.txt')];
    const swarm = await startTestSwarm({ a }, { files: { 'mount/a.txt': 'old', 'mount/b.txt': 'old' } });
    const { taskId } = await swarm.runTask(createPlan('a'));
    const mountPath = path.join(swarm.directory, 'mount');
    const runWithMount = (args, env = {}) =>
      spawnSync(
        'bwrap',
        ['--dev-bind', '/', '/', '--bind', mountPath, mountPath, process.execPath, cliPath, 'swarm', ...args],
        {
          cwd: swarm.directory,
          env: { ...process.env, ...swarm.env, ...env },
          encoding: 'utf8',
        },
      );
    const NODE_OPTIONS = `--require "${path.join(import.meta.dirname, 'kill-at-call.cjs')}"`;
    runWithMount(['accept', taskId, '--yes'], { NODE_OPTIONS, KILL_DIRECTORY: mountPath, KILL_AT_CALL: '4' });
    expect(swarm.readFile('mount/a.txt')).toBe('new\n');
    runWithMount(['status', taskId]);
    expect(readTree(mountPath)).toEqual({ 'a.txt': 'old', 'b.txt': 'old' });
    expect(runWithMount(['accept', taskId, '--yes'])).toMatchObject({ status: 0 });
    expect(readTree(mountPath)).toEqual({ 'a.txt': 'new\n', c: null, 'c/d.txt': 'new\n' });
  });

  testOnUnix('accept keeps the permissions of a private file', async () => {
    const swarm = await startTestSwarm(script, { files });
    chmodSync(path.join(swarm.directory, 'list.txt'), 0o600);
    await swarm.runSwarmCli('accept', (await swarm.runTask(createPlan('a'))).taskId);
    expect(readTree(swarm.directory)).toEqual(ACCEPTED_TREE);
    expect(statSync(path.join(swarm.directory, 'list.txt')).mode & 0o777).toBe(0o600);
  });
});

describe('outside git', () => {
  test.each([false, true])(
    "discard after SIGKILL (resumed: %s) removes only the swarm's changes, and redo restores them",
    async (isResumed) => {
      const directory = createTempDirectory({ 'list.txt': LIST_TEXT, 'notes.txt': 'old' });
      const editAsUser = (name) => writeFiles(directory, { [name]: 'mine', 'notes.txt': name });
      let isKilled = false;
      const script = {
        a: [
          mockEditCall('list.txt', 'one', 'ONE'),
          () => {
            editAsUser('during.txt');
            return mockBashCall('echo a > a.txt');
          },
        ],
        b: [mockWriteCall('b.txt'), () => (isKilled ? mockBashCall('echo c > c.txt') : neverRespond())],
      };
      const swarm = await startTestSwarm(script, { directory });
      const taskId = await swarm.startTask(createPlan('a', 'b'));
      await expect.poll(() => swarm.getRequests('b')).toHaveLength(2);
      process.kill(swarm.pid, 'SIGKILL');
      await swarm.exited;
      isKilled = true;
      editAsUser('after-kill.txt');
      writeFiles(directory, { 'list.txt': USER_LIST_TEXT.replace('one', 'ONE') });
      if (isResumed) expect(await swarm.runSwarmCli('resume', taskId, '--yes')).toMatchObject({ code: 0 });
      editAsUser('last.txt');
      const finalTree = readTree(directory);
      expect((await swarm.runSwarmCli('diff', taskId)).stdout).not.toMatch(/mine|notes/);
      expect(await swarm.runSwarmCli('discard', taskId, '--yes')).toMatchObject({ code: 0 });
      const userFiles = { 'during.txt': 'mine', 'after-kill.txt': 'mine', 'last.txt': 'mine', 'notes.txt': 'last.txt' };
      expect(readTree(directory)).toEqual({ ...userFiles, 'list.txt': USER_LIST_TEXT });
      await runRoundhouse(swarm, 'redo');
      expect(readTree(directory)).toEqual(finalTree);
    },
  );
});
