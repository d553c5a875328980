import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import {
  createTempDirectory,
  createTempRepository,
  runGitSync,
  writeFiles,
} from '../../support/temporary-directory.ts';
import {
  createPlan,
  getSubtaskStatuses,
  mockBashCall,
  mockEditCall,
  mockReadCall,
  mockWriteCall,
  PROVIDER_ERROR,
} from '../fixture.ts';
import { createBarrierResponse, startTestSwarm } from '../support.ts';

const LIST_TEXT = 'one\ntwo\nthree\nfour\nfive\nsix\n';

const readIndexAndHead = (swarm) => ({
  index: readFileSync(path.join(swarm.directory, '.git/index')),
  head: swarm.runGit('rev-parse', 'HEAD'),
});

describe('git workspaces', () => {
  const WRITE_OWN_FILE_SCRIPT = { default: [(_, role) => mockWriteCall(role)] };

  test('the snapshot includes uncommitted changes, excludes untracked secrets, and leaves the index and HEAD unchanged', async () => {
    const files = { 'changed.txt': 'old', 'staged.txt': 'old', 'deleted.txt': 'old', '.gitignore': 'out\n' };
    const swarm = await startTestSwarm({ a: [mockBashCall('ls -A; cat changed.txt staged.txt')] }, { files });
    writeFiles(swarm.directory, {
      'changed.txt': 'new1',
      'staged.txt': 'new2',
      'untracked ü.txt': 'x',
      'out/big': 'x',
    });
    writeFiles(swarm.directory, { '.env': 'KEY=1', 'deploy/id_rsa': 'key', 'server.pem': 'key' });
    swarm.runGit('add', 'staged.txt');
    rmSync(path.join(swarm.directory, 'deleted.txt'));
    const initialState = readIndexAndHead(swarm);
    const { branch } = await swarm.runTask(createPlan('a'));
    expect(readIndexAndHead(swarm)).toEqual(initialState);
    const [{ text: commandOutput }] = swarm.getToolResults('a');
    expect(commandOutput).toMatch(/untracked ü\.txt[\s\S]*new1new2/);
    expect(commandOutput).not.toMatch(/deleted|\.pem|deploy/);
    expect(swarm.listBranchFiles(branch)).toHaveLength(4);
  });

  test('commits succeed without a git identity, and run neither hooks nor signing', async () => {
    const swarm = await startTestSwarm(WRITE_OWN_FILE_SCRIPT, { env: { GIT_CONFIG_GLOBAL: '/dev/null' } });
    const gitConfig = { 'commit.gpgSign': 'true', 'gpg.program': 'false', 'user.useConfigOnly': 'true' };
    for (const [key, value] of Object.entries(gitConfig)) swarm.runGit('config', key, value);
    for (const hook of ['pre-commit', 'post-commit', 'post-checkout', 'post-merge', 'reference-transaction']) {
      writeFiles(swarm.directory, { [`.git/hooks/${hook}`]: `#!/bin/sh\ntouch ${swarm.directory}/hook-ran\nexit 1\n` });
      chmodSync(path.join(swarm.directory, '.git/hooks', hook), 0o755);
    }
    expect((await swarm.runTask(createPlan('a', 'b'))).status).toBe('completed');
    expect(readdirSync(swarm.directory)).not.toContain('hook-ran');
  });

  test('a task runs and is accepted in a repository without commits', async () => {
    const directory = createTempDirectory({ 'draft.txt': 'x' });
    runGitSync(directory, 'init', '-q');
    const swarm = await startTestSwarm(WRITE_OWN_FILE_SCRIPT, { directory });
    const { taskId } = await swarm.runTask(createPlan('a', 'b'));
    await swarm.runSwarmCli('accept', taskId);
    expect(swarm.runGit('status', '--porcelain')).toBe('?? a\n?? b\n?? draft.txt');
  });

  test.each(['main', 'linked'])('a task runs and is accepted from a subdirectory of the %s worktree', async (kind) => {
    const worktrees = {
      main: createTempRepository({ 'app/main.js': 'old' }),
      linked: path.join(createTempDirectory(), 'linked'),
    };
    runGitSync(worktrees.main, 'worktree', 'add', '-q', worktrees.linked);
    const directory = path.join(worktrees[kind], 'app');
    const swarm = await startTestSwarm({ a: [mockEditCall('main.js', 'old', 'new')] }, { directory });
    const { taskId, status } = await swarm.runTask(createPlan('a'), { verify: 'grep new main.js' });
    await swarm.runSwarmCli('accept', taskId);
    expect(status).toBe('completed');
    expect(swarm.readFile('main.js')).toBe('new');
  });

  test('an ignored file is committed if Write created it, but not if a command did', async () => {
    const a = [mockWriteCall('out/config.json'), mockBashCall('echo x > out/built.js')];
    const swarm = await startTestSwarm({ a }, { files: { '.gitignore': 'out\n' } });
    const { branch } = await swarm.runTask(createPlan('a'));
    expect(swarm.listBranchFiles(branch)).toEqual(['.gitignore', 'out/config.json']);
  });

  test('a submodule is readable, and editing it fails the subtask and keeps the worktree until 14 days after a discard', async () => {
    const swarm = await startTestSwarm({
      a: [mockReadCall('lib/lib.js')],
      b: [mockEditCall('lib/lib.js', 'old', 'new')],
    });
    const submoduleSource = createTempRepository({ 'lib.js': 'old' });
    swarm.runGit('-c', 'protocol.file.allow=always', 'submodule', 'add', submoduleSource, 'lib');
    const task = await swarm.runTask(createPlan('a', 'b'));
    expect(getSubtaskStatuses(task)).toEqual({ a: 'completed', b: 'failed' });
    expect(swarm.getToolResults('a')[0]).toMatchObject({ isError: false });
    const [keptDirectory] = task.subtasks[1].keptFolders;
    expect(readFileSync(path.join(keptDirectory, 'lib/lib.js'), 'utf8')).toBe('new');

    const { taskId: otherTaskId } = await swarm.runTask(createPlan('a'));
    const runAfter15Days = (...args) => {
      const NODE_OPTIONS = '--import "data:text/javascript,const{now}=Date;Date.now=()=>now()+15*864e5"';
      return runCli(['swarm', ...args], { cwd: swarm.directory, env: { ...swarm.env, NODE_OPTIONS } });
    };
    expect((await swarm.runSwarmCli('discard', task.taskId)).stderr).toContain('is kept for 14 days');
    await swarm.runSwarmCli('redo', task.taskId);
    expect(await runAfter15Days('discard', otherTaskId)).toMatchObject({ code: 0 });
    expect(readFileSync(path.join(keptDirectory, 'lib/lib.js'), 'utf8')).toBe('new');
    await swarm.runSwarmCli('discard', task.taskId);
    await runAfter15Days('redo', otherTaskId);
    expect(readdirSync(path.dirname(keptDirectory))).toEqual([]);
  });
});

describe('dependency mirror', () => {
  const createSymlink = (directory, linkPath, target) => {
    mkdirSync(path.dirname(path.join(directory, linkPath)), { recursive: true });
    symlinkSync(target, path.join(directory, linkPath));
  };

  test('a workspace package resolves into the worktree directly, from an installed package and from a launcher', async () => {
    const files = {
      '.gitignore': 'node_modules/\n',
      'packages/core/index.js': "module.exports = 'old';",
      'packages/core/cli.js': "#!/usr/bin/env node\nconsole.log('cli', require('./index.js'));",
      'packages/app/test.js':
        "console.log('test', require('@acme/core'), require('plugin'), require('pad'), require('nested'));",
    };
    const command = 'node packages/app/test.js && node_modules/.bin/core';
    const a = [mockEditCall('packages/core/index.js', 'old', 'new'), mockBashCall(command)];
    const swarm = await startTestSwarm({ a }, { files });
    writeFiles(swarm.directory, {
      'node_modules/pad/index.js': "module.exports = 'pad';",
      'node_modules/plugin/package.json': '{"peerDependencies": {"@acme/core": "*"}}',
      'node_modules/plugin/index.js': "module.exports = require('@acme/core');",
      'packages/app/node_modules/nested/index.js': "module.exports = 'nested';",
    });
    chmodSync(path.join(swarm.directory, 'packages/core/cli.js'), 0o755);
    createSymlink(swarm.directory, 'node_modules/@acme/core', '../../packages/core');
    createSymlink(swarm.directory, 'node_modules/.bin/core', '../@acme/core/cli.js');
    const task = await swarm.runTask(createPlan('a'), { verify: `${command} | grep "cli new"` });
    expect(swarm.getToolResults('a')[1].text).toContain('test new new pad nested\ncli new');
    expect(task.status).toBe('completed');
    expect(swarm.runGit('diff', '--name-only', task.base, task.branch)).toBe('packages/core/index.js');
    await swarm.close();
    expect(swarm.readFile('node_modules/pad/index.js')).toBe("module.exports = 'pad';");
    expect(swarm.readFile('packages/core/index.js')).toBe(files['packages/core/index.js']);
  });

  test('a package installed with `npm link`, through a symlink outside the checkout, resolves into the worktree', async () => {
    const a = [mockEditCall('core/index.js', 'old', 'new'), mockBashCall('node -p "require(\'core\')"')];
    const swarm = await startTestSwarm({ a }, { files: { 'core/index.js': "module.exports = 'old';" } });
    const globalPackagesDirectory = createTempDirectory();
    createSymlink(globalPackagesDirectory, 'core', path.join(swarm.directory, 'core'));
    createSymlink(swarm.directory, 'node_modules/core', path.join(globalPackagesDirectory, 'core'));
    await swarm.runTask(createPlan('a'));
    expect(swarm.getToolResults('a')[1].text).toMatch(/^new/);
  });

  test("a workspace package's ignored build output is copied, so rebuilding it changes neither checkout nor branch", async () => {
    const files = { '.gitignore': 'node_modules\ndist\n', 'packages/core/package.json': '{"main": "dist/index.js"}' };
    const a = [mockBashCall('node -p "require(\'core\')" && echo 1 > packages/core/dist/index.js')];
    const swarm = await startTestSwarm({ a }, { files });
    writeFiles(swarm.directory, { 'packages/core/dist/index.js': "module.exports = 'built';" });
    createSymlink(swarm.directory, 'node_modules/core', '../packages/core');
    const task = await swarm.runTask(createPlan('a'));
    expect(swarm.getToolResults('a')[0]).toMatchObject({ isError: false, text: expect.stringMatching(/^built/) });
    expect(swarm.readFile('packages/core/dist/index.js')).toBe("module.exports = 'built';");
    expect(swarm.runGit('diff', task.base, task.branch)).toBe('');
  });

  test('the .pth file of an editable Python install points into the worktree', async () => {
    const pthFile = '.venv/lib/python3.12/site-packages/app.pth';
    const swarm = await startTestSwarm({ a: [mockBashCall(`test "$(cat ${pthFile})" = "$PWD/src" && echo same`)] });
    writeFiles(swarm.directory, { '.venv/pyvenv.cfg': '', [pthFile]: `${swarm.directory}/src\n` });
    await swarm.runTask(createPlan('a'));
    expect(swarm.getToolResults('a')[0].text).toContain('same');
  });
});

describe('accept and discard', () => {
  const files = { 'list.txt': LIST_TEXT, 'old.txt': 'x', 'user.txt': 'x' };
  const EDIT_FIRST_LINE = mockEditCall('list.txt', 'one', 'ONE');
  const SCRIPT = { a: [EDIT_FIRST_LINE, mockWriteCall('new.txt'), mockBashCall('rm old.txt')] };
  const USER_LIST_TEXT = LIST_TEXT.replace('six', 'SIX');

  test("accept merges the task's changes with the user's later edits, and discard then reverts only the task's", async () => {
    const swarm = await startTestSwarm(SCRIPT, { files });
    writeFiles(swarm.directory, { 'user.txt': 'before the swarm' });
    const { taskId } = await swarm.runTask(createPlan('a'));
    writeFiles(swarm.directory, { 'user.txt': 'after the swarm', 'list.txt': USER_LIST_TEXT });
    const initialState = readIndexAndHead(swarm);
    const { stdout: diff } = await swarm.runSwarmCli('diff', taskId);
    expect(diff).toMatch(/-one\n\+ONE[\s\S]*\+\+\+ b\/new\.txt[\s\S]*--- a\/old\.txt/);
    expect((await swarm.runSwarmCli('accept', taskId)).stdout).toBe(
      'Accepted: 3 files changed.\n  list.txt\n  new.txt\n  old.txt\n',
    );
    expect(readIndexAndHead(swarm)).toEqual(initialState);
    expect(swarm.readFile('list.txt')).toBe(USER_LIST_TEXT.replace('one', 'ONE'));
    expect(swarm.readFile('user.txt')).toBe('after the swarm');
    expect(swarm.runGit('status', '--porcelain')).toBe('M list.txt\n D old.txt\n M user.txt\n?? new.txt');
    expect(swarm.runGit('branch', '--list', 'roundhouse*')).toBe('');
    expect((await swarm.runSwarmCli('accept', taskId)).stderr).toContain('already been accepted');
    await swarm.runSwarmCli('discard', taskId, '--yes');
    expect(swarm.readFile('list.txt')).toBe(USER_LIST_TEXT);
    expect(swarm.runGit('status', '--porcelain')).toBe('M list.txt\n M user.txt');
  });

  test('accept changes no file on a conflict, and writes markers with --with-conflicts', async () => {
    const swarm = await startTestSwarm(SCRIPT, { files });
    const { taskId } = await swarm.runTask(createPlan('a'));
    writeFiles(swarm.directory, { 'list.txt': LIST_TEXT.replace('one', 'uno') });
    swarm.runGit('commit', '-qam', 'Translate');
    const { code, stderr } = await swarm.runSwarmCli('accept', taskId);
    expect(code).toBe(1);
    expect(stderr).toMatch(/list\.txt.*--with-conflicts/);
    expect(swarm.runGit('status', '--porcelain')).toBe('');
    await swarm.runSwarmCli('accept', taskId, '--with-conflicts');
    expect(swarm.readFile('list.txt')).toMatch(/^<{7} yours\nuno\n={7}\nONE\n>{7} swarm\n/);
  });

  test.each(['--assume-unchanged', '--skip-worktree'])(
    'accept preserves local edits in a file marked %s',
    async (flag) => {
      const swarm = await startTestSwarm(SCRIPT, { files });
      swarm.runGit('update-index', flag, 'list.txt');
      writeFiles(swarm.directory, { 'list.txt': USER_LIST_TEXT });
      const { taskId } = await swarm.runTask(createPlan('a'));
      await swarm.runSwarmCli('accept', taskId);
      expect(swarm.readFile('list.txt')).toBe(USER_LIST_TEXT.replace('one', 'ONE'));
    },
  );

  test.each(['--sparse-index', '--no-sparse-index'])(
    "changes outside the sparse-checkout patterns (%s) reach a dependent subtask, verify and the user's files",
    async (flag) => {
      const script = {
        a: [mockWriteCall('added/new.txt', 'first\n'), mockWriteCall('excluded/tracked.txt', 'changed\n')],
        b: [mockBashCall('echo second >> added/new.txt')],
      };
      const sparseFiles = { 'included/a.txt': 'x', 'excluded/tracked.txt': 'x', 'excluded/unused.txt': 'x' };
      const swarm = await startTestSwarm(script, { files: sparseFiles });
      swarm.runGit('sparse-checkout', 'set', flag, 'included');
      const verify = 'grep second added/new.txt && test ! -e excluded/unused.txt';
      const { taskId, status } = await swarm.runTask(createPlan('a', { id: 'b', dependsOn: ['a'] }), { verify });
      expect(status).toBe('completed');
      expect(await swarm.runSwarmCli('accept', taskId)).toMatchObject({ code: 0 });
      expect(swarm.readFile('added/new.txt')).toBe('first\nsecond\n');
      expect(swarm.readFile('excluded/tracked.txt')).toBe('changed\n');
      expect(readdirSync(path.join(swarm.directory, 'excluded'))).not.toContain('unused.txt');
    },
  );

  test("accept fails instead of overwriting the user's ignored .env", async () => {
    const swarm = await startTestSwarm(
      { a: [mockWriteCall('.env', 'KEY=example\n')] },
      { files: { '.gitignore': '.env\n' } },
    );
    writeFiles(swarm.directory, { '.env': 'KEY=real\n' });
    const { taskId } = await swarm.runTask(createPlan('a'));
    expect(await swarm.runSwarmCli('accept', taskId)).toMatchObject({ code: 1 });
    expect(swarm.readFile('.env')).toBe('KEY=real\n');
  });

  test.each(['false', 'true', 'input'])(
    'accept preserves CRLF line endings with core.autocrlf=%s',
    async (autocrlf) => {
      const directory = createTempRepository();
      runGitSync(directory, 'config', 'core.autocrlf', autocrlf);
      const crlfText = LIST_TEXT.replaceAll('\n', '\r\n');
      writeFiles(directory, { 'list.txt': crlfText });
      runGitSync(directory, 'add', '.');
      const swarm = await startTestSwarm({ a: [EDIT_FIRST_LINE] }, { directory });
      const { taskId } = await swarm.runTask(createPlan('a'));
      await swarm.runSwarmCli('accept', taskId);
      expect(swarm.readFile('list.txt')).toBe(crlfText.replace('one', 'ONE'));
    },
  );

  test('discard deletes every branch of the task, and the task can no longer be resumed', async () => {
    const swarm = await startTestSwarm({ ...SCRIPT, b: [mockWriteCall('b.txt'), PROVIDER_ERROR] }, { files });
    const { taskId } = await swarm.runTask(createPlan('a', 'b'));
    await swarm.runSwarmCli('discard', taskId);
    expect(swarm.runGit('branch')).toBe('* main');
    expect(swarm.runGit('status', '--porcelain')).toBe('');
    expect((await swarm.runSwarmCli('resume', taskId)).stderr).toContain('it was discarded');
  });
});

test('outside git, workers run one at a time in the directory itself, and discard reverts their changes', async () => {
  const barrier = createBarrierResponse(1, 3);
  const script = {
    a: [mockEditCall('list.txt', 'one', 'ONE'), barrier],
    b: [mockReadCall('list.txt'), mockWriteCall('b.txt'), barrier],
    c: [barrier],
  };
  const swarm = await startTestSwarm(script, { directory: createTempDirectory({ 'list.txt': LIST_TEXT }) });
  const firstTaskId = await swarm.startTask(createPlan('a', 'b'), { strategy: 'parallel', verify: 'cat b.txt' });
  const secondTaskId = await swarm.startTask(createPlan('c'));
  expect(await swarm.waitForTask(firstTaskId)).toMatchObject({ status: 'completed', branch: null });
  await swarm.waitForTask(secondTaskId);
  expect(barrier.peakConcurrency).toBe(1);
  expect(swarm.getToolResults('b')[0].text).toContain('ONE');
  await swarm.runSwarmCli('discard', firstTaskId, '--yes');
  expect(swarm.readFile('list.txt')).toBe(LIST_TEXT);
  expect(readdirSync(swarm.directory)).toEqual(['list.txt']);
});
