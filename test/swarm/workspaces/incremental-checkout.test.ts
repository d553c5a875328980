import { readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { neverRespond } from '../../support/scripted-model.ts';
import {
  createTempDirectory,
  createTempRepository,
  runGitSync,
  writeFiles,
} from '../../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockEditCall, mockReadCall, mockWriteCall } from '../fixture.ts';
import { startTestSwarm } from '../support.ts';

// The repository is large enough to be checked out incrementally. A smudge filter blocks every full checkout at
// slow.txt for as long as `blockerFile` exists.

const SOURCE_FILE_COUNT = 1100;
const blockerFile = path.join(createTempDirectory(), 'blocker');
let directory = '';

const unblockCheckout = () => rmSync(blockerFile, { force: true });

const unblockBeforeResponse = (response) => () => {
  unblockCheckout();
  return response;
};

const formatBranchDiff = (swarm, base, branch) =>
  swarm.runGit('diff', '--name-status', '-z', base, branch).split('\0').join(' ');

beforeAll(() => {
  const sourceFiles = Array.from({ length: SOURCE_FILE_COUNT }, (_, index) => [`src/${index}.js`, `old ${index}\n`]);
  directory = createTempRepository({
    ...Object.fromEntries(sourceFiles),
    '.gitattributes': 'slow.txt filter=slow\n*.bat text eol=crlf\n',
    '.gitignore': 'node_modules\n',
    'slow.txt': 'slow\n',
    'tools/run ü.bat': 'one\r\ntwo\r\n',
  });
  symlinkSync('src', path.join(directory, 'link'));
  writeFiles(directory, { 'node_modules/pad/index.js': 'pad' });
  runGitSync(directory, 'config', 'filter.slow.smudge', `while [ -e "${blockerFile}" ]; do sleep 0.05; done; cat`);
});

beforeEach(() => {
  writeFileSync(blockerFile, '');
  onTestFinished(unblockCheckout);
});

test('workers and a conflict resolver that use only Read, Write and Edit complete without a full checkout', async () => {
  const script = {
    a: [
      mockEditCall('src/1.js', 'old', 'a'),
      mockWriteCall('new/a.js'),
      mockReadCall('new/a.js'),
      mockEditCall('tools/run ü.bat', 'two', '2'),
    ],
    b: [mockEditCall('src/1.js', 'old', 'b')],
    merge: [mockReadCall('src/1.js'), mockWriteCall('src/1.js', 'both\n')],
  };
  const swarm = await startTestSwarm(script, { directory });
  const { status, base, branch } = await swarm.runTask(createPlan('a', 'b', 'idle'));
  expect(status).toBe('completed');
  expect(formatBranchDiff(swarm, base, branch)).toBe('A new/a.js M src/1.js M tools/run ü.bat ');
  expect(swarm.getToolResults('a').filter(({ isError }) => isError)).toEqual([]);
  expect(swarm.runGit('show', `${branch}:src/1.js`, `${branch}:tools/run ü.bat`)).toBe('both\none\n2');
  expect(swarm.countWorktrees()).toBe(0);
});

test('a command after single-file edits sees every file, the dependencies and those edits', async () => {
  const command = 'ls src | wc -l; cat src/1.js slow.txt tools/* node_modules/pad/*; rm src/2.js';
  const a = [
    mockEditCall('src/1.js', 'old', 'new'),
    mockEditCall('tools/run ü.bat', 'two', '2'),
    unblockBeforeResponse(mockBashCall(command)),
  ];
  const swarm = await startTestSwarm({ a }, { directory });
  const { base, branch } = await swarm.runTask(createPlan('a'));
  expect(swarm.getToolResults('a')[2].text).toMatch(new RegExp(`${SOURCE_FILE_COUNT}\nnew 1\nslow\none\\s+2\\s+pad`));
  expect(formatBranchDiff(swarm, base, branch)).toBe('M src/1.js D src/2.js M tools/run ü.bat ');
});

test.each([
  ['an Edit through a symlink', mockEditCall('link/1.js', 'old', 'new'), 'Edited link/1.js'],
  ['a Read of a dependency', mockReadCall('node_modules/pad/index.js'), 'pad'],
  ['a Read of a missing file', mockReadCall('src/1.ts'), 'Its directory has 1.js'],
])('%s returns the same result as in a full checkout', async (_, toolCall, expectedText) => {
  const swarm = await startTestSwarm({ a: [mockWriteCall('a.js'), unblockBeforeResponse(toolCall)] }, { directory });
  await swarm.runTask(createPlan('a'));
  expect(swarm.getToolResults('a')[1].text).toContain(expectedText);
});

test('crash recovery does not record files that were never checked out as deleted', async () => {
  const swarm = await startTestSwarm({ a: [mockEditCall('src/1.js', 'old', 'new'), neverRespond] }, { directory });
  const taskId = await swarm.startTask(createPlan('a'));
  await expect.poll(() => swarm.getRequests('a')).toHaveLength(2);
  process.kill(swarm.pid, 'SIGKILL');
  await swarm.exited;
  await swarm.runSwarmCli('accept', taskId);
  const { base, subtasks } = JSON.parse((await swarm.runSwarmCli('status', taskId, '--json')).stdout);
  expect(formatBranchDiff(swarm, base, subtasks[0].keptBranches[0])).toBe('M src/1.js ');
});

test('task_cancel returns while the full checkout is blocked', async () => {
  const swarm = await startTestSwarm({ a: [mockBashCall('ls')] }, { directory });
  const taskId = await swarm.startTask(createPlan('a'));
  await expect.poll(() => swarm.getRequests('a')).toHaveLength(1);
  expect((await swarm.callToolOrThrow('task_cancel', { taskId })).status).toBe('cancelled');
  expect(readdirSync(path.dirname(blockerFile))).toContain('blocker');
  expect(swarm.countWorktrees()).toBe(0);
});
