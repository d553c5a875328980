import { spawnSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import {
  createTempDirectory,
  createTempRepository,
  runGitSync,
  writeFiles,
} from '../../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockEditCall, mockRoundhouseCall, mockWriteCall } from '../fixture.ts';
import { startTestSwarm } from '../support.ts';

/** Returns an environment in which bubblewrap does not start, as on a machine without user namespaces. */
function createEnvironmentWithoutSandbox() {
  const directory = createTempDirectory();
  symlinkSync('/bin/false', path.join(directory, 'bwrap'));
  return { PATH: `${directory}${path.delimiter}${process.env.PATH}` };
}

describe.runIf(process.platform === 'linux').each(['with', 'without'])('under --yes, %s a sandbox', (availability) => {
  const createOptions = () => ({
    files: { '.gitignore': 'node_modules\n', 'README.md': 'Hello\n' },
    env: availability === 'with' ? {} : createEnvironmentWithoutSandbox(),
  });

  test("a worker's commands change neither the user's dependencies nor the stash, refs or configuration", async () => {
    const commands = [
      'sed -i s/old/new/ node_modules/pad/index.js; echo more >> node_modules/pad/index.js',
      'git stash; git stash pop; git stash clear',
      'git branch -D feature; git tag -d v1; git update-ref refs/heads/main HEAD~; git config user.name worker',
    ];
    const calls = commands.map((command) => createToolCallResponse('Bash', { command, unsandboxed: true }));
    const editByPath = () => mockBashCall(`sed -i s/old/new/ ${swarm.directory}/node_modules/pad/index.js`);
    const a = [mockEditCall('node_modules/pad/index.js', 'old', 'new'), editByPath, ...calls, mockWriteCall('a.txt')];
    const swarm = await startTestSwarm({ a }, createOptions());
    writeFiles(swarm.directory, { 'node_modules/pad/index.js': 'old', 'README.md': 'Stashed\n' });
    for (const command of ['stash', 'commit --allow-empty -m second', 'branch feature', 'tag v1']) {
      swarm.runGit(...command.split(' '));
    }
    const readUserState = () => ({
      refs: swarm.runGit('for-each-ref').replace(/\n.*roundhouse-swarm.*/, ''),
      config: swarm.readFile('.git/config'),
      dependency: swarm.readFile('node_modules/pad/index.js'),
    });
    const initialState = readUserState();
    const task = await swarm.runTask(createPlan('a'));
    expect(readUserState()).toEqual(initialState);
    expect(swarm.runGit('diff', '--name-only', task.base, task.branch)).toBe('a.txt');
  });

  test("a worker reads the history, and its child task's work is merged", async () => {
    const script = {
      a: [
        mockBashCall('git log --format=%H main && git status --short && echo a > a.txt'),
        mockRoundhouseCall('task_orchestrate', { task: 'Child task', subtasks: createPlan('x') }),
      ],
      x: [mockBashCall('cat a.txt > x.txt')],
    };
    const swarm = await startTestSwarm(script, createOptions());
    await swarm.callToolOrThrow('swarm_init', { topology: 'hierarchical' });
    const { branch } = await swarm.runTask(createPlan('a'));
    expect(swarm.getToolResults('a')[0].text.trim()).toBe(swarm.runGit('rev-parse', 'main'));
    expect(swarm.runGit('show', `${branch}:x.txt`)).toBe('a');
    expect(swarm.countWorktrees()).toBe(0);
  });
});

describe('build output in a monorepo', () => {
  const BUILD_ALL = 'for p in packages/*; do mkdir -p $p/$OUT; cp $p/source.js $p/$OUT/index.js; done';

  test.each([
    { outputDirectory: 'dist', isPrebuilt: true },
    { outputDirectory: '.output', isPrebuilt: false },
  ])(
    'transitive dependents and verify load each package from the worker that changed it (%j)',
    async ({ outputDirectory, isPrebuilt }) => {
      const packageNames = ['core', 'util'];
      const createRebuildScript = (name) => [
        mockBashCall(`sed -i s/old/new/ packages/${name}/source.js; OUT=${outputDirectory}; ${BUILD_ALL}`),
      ];
      const printBoth = `node -p "require('core') + require('util-package')"`;
      const script = {
        core: createRebuildScript('core'),
        util: createRebuildScript('util'),
        app: [mockBashCall(printBoth)],
      };
      const swarm = await startTestSwarm(script, { files: { '.gitignore': `node_modules\n${outputDirectory}\n` } });
      mkdirSync(path.join(swarm.directory, 'node_modules'));
      for (const name of packageNames) {
        const source = "module.exports = 'old';";
        writeFiles(path.join(swarm.directory, 'packages', name), {
          'package.json': `{"main": "${outputDirectory}/index.js"}`,
          'source.js': source,
          ...(isPrebuilt && { [`${outputDirectory}/index.js`]: source }),
        });
        const linkName = name === 'util' ? 'util-package' : name;
        symlinkSync(`../packages/${name}`, path.join(swarm.directory, 'node_modules', linkName));
      }
      const plan = createPlan(
        ...packageNames,
        { id: 'docs', dependsOn: packageNames },
        { id: 'app', dependsOn: ['docs'] },
      );
      const task = await swarm.runTask(plan, { verify: `${printBoth} | grep newnew` });
      expect(swarm.getToolResults('app')[0].text).toMatch(/^newnew/);
      expect(task.status).toBe('completed');
      expect(swarm.listBranchFiles(task.branch).join()).not.toContain(outputDirectory);
    },
  );
});

describe.runIf(spawnSync('git', ['lfs', 'version']).status === 0)('Git LFS', () => {
  function createLfsRepository() {
    const directory = createTempRepository({ '.gitattributes': '*.bin filter=lfs diff=lfs merge=lfs -text\n' });
    runGitSync(directory, 'lfs', 'install', '--local');
    writeFiles(directory, { 'data.bin': 'original\n', 'other.bin': 'other\n' });
    runGitSync(directory, 'add', '.');
    runGitSync(directory, 'commit', '-m', 'Add data');
    return directory;
  }

  test('a worker reads and changes LFS files, and accept and discard write their content', async () => {
    const a = [mockBashCall('touch other.bin; cat data.bin > copy.bin; echo more >> data.bin; git status --short')];
    const swarm = await startTestSwarm({ a }, { directory: createLfsRepository() });
    writeFiles(swarm.directory, { 'data.bin': 'uncommitted\n' });
    const { taskId, branch, status } = await swarm.runTask(createPlan('a'), { verify: 'grep more data.bin' });
    expect(swarm.getToolResults('a')[0].text.trim()).toBe('M data.bin\n?? copy.bin');
    expect(status).toBe('completed');
    expect(swarm.runGit('show', `${branch}:copy.bin`)).toContain('oid sha256:');
    await swarm.runSwarmCli('accept', taskId);
    expect(['data.bin', 'copy.bin'].map(swarm.readFile)).toEqual(['uncommitted\nmore\n', 'uncommitted\n']);
    await swarm.runSwarmCli('discard', taskId, '--yes');
    expect(swarm.readFile('data.bin')).toBe('uncommitted\n');
    expect(swarm.runGit('status', '--porcelain')).toBe('M data.bin');
  });

  test("accept --with-conflicts keeps the user's content of a conflicting LFS file, and the swarm's branch", async () => {
    const swarm = await startTestSwarm(
      { a: [mockBashCall('echo swarm > data.bin')] },
      { directory: createLfsRepository() },
    );
    const { taskId, branch } = await swarm.runTask(createPlan('a'));
    writeFiles(swarm.directory, { 'data.bin': 'mine\n' });
    const { stdout } = await swarm.runSwarmCli('accept', taskId, '--with-conflicts');
    expect(stdout).toContain('Binary conflict in data.bin');
    expect(swarm.readFile('data.bin')).toBe('mine\n');
    expect(swarm.runGit('cat-file', '--filters', `${branch}:data.bin`)).toBe('swarm');
  });

  test('a pointer whose object was never downloaded does not fail the task', async () => {
    const directory = createLfsRepository();
    const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'a'.repeat(64)}\nsize 5\n`;
    writeFiles(directory, { 'missing.bin': pointer });
    const swarm = await startTestSwarm({ a: [mockBashCall('cat missing.bin > a.txt')] }, { directory });
    const { branch, base } = await swarm.runTask(createPlan('a'));
    expect(swarm.runGit('diff', '--name-only', base, branch)).toBe('a.txt');
  });
});
