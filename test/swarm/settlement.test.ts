import { existsSync, rmSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockWriteCall, PROVIDER_ERROR } from './fixture.ts';
import { startTestSwarm } from './support.ts';

test('accept reports delete/edit conflicts as such, and markers only where it wrote them', async () => {
  const files = { 'both.txt': 'both\n', 'mine.txt': 'mine\n', 'theirs.txt': 'theirs\n' };
  const command = 'echo swarm > both.txt && echo swarm > mine.txt && rm theirs.txt';
  const swarm = await startTestSwarm({ a: [mockBashCall(command)] }, { files });
  const { taskId } = await swarm.runTask(createPlan('a'));
  rmSync(path.join(swarm.directory, 'mine.txt'));
  writeFiles(swarm.directory, { 'both.txt': 'user\n', 'theirs.txt': 'user\n' });
  const { stdout } = await swarm.runSwarmCli('accept', taskId, '--with-conflicts');
  expect(stdout.trim().split('\n').slice(-3)).toEqual([
    'Conflict markers in both.txt',
    "You deleted mine.txt and the swarm changed it: the swarm's version is written",
    'The swarm deleted theirs.txt and you changed it: your version is kept',
  ]);
  expect([swarm.readFile('mine.txt'), swarm.readFile('theirs.txt')]).toEqual(['swarm\n', 'user\n']);
});

test.each([
  [['-c', 'other'], 'the branch other'],
  [['--detach'], 'a detached HEAD'],
])('accept after git switch %s needs a confirmation that names %s', async (args, target) => {
  const swarm = await startTestSwarm({ a: [mockWriteCall('a.txt')] });
  const { taskId } = await swarm.runTask(createPlan('a'));
  swarm.runGit('switch', '-q', ...args);
  const { stderr } = await swarm.runSwarmCli('accept', taskId);
  expect(stderr).toContain(`started on the branch main, but its changes will be applied to ${target}.`);
  expect(existsSync(path.join(swarm.directory, 'a.txt'))).toBe(false);
  expect(await swarm.runSwarmCli('accept', taskId, '--yes')).toMatchObject({ code: 0 });
});

test('after 20 newer tasks, a draft, unaccepted work and a partly accepted task stay listed until they are settled', async () => {
  const script = { a: [mockWriteCall('a.txt')], b: [mockWriteCall('b.txt'), PROVIDER_ERROR], plan: PROVIDER_ERROR };
  const swarm = await startTestSwarm(script);
  const listTaskIds = async () =>
    JSON.parse((await swarm.runSwarmCli('status', '--json')).stdout).tasks.map(({ taskId }) => taskId);
  const draft = await swarm.callToolOrThrow('task_draft', {
    task: 'Draft',
    swarm: { topology: 'star' },
    subtasks: createPlan('a'),
  });
  const unaccepted = await swarm.runTask(createPlan('a'));
  const partial = await swarm.runTask(createPlan('a', 'b'));
  const branch = `roundhouse-swarm/${partial.taskId}-subtask-2-1`;
  expect((await swarm.runSwarmCli('accept', partial.taskId)).stdout).toContain(`not applied is kept in ${branch}`);
  await Promise.all(Array.from({ length: 21 }, () => swarm.runTask(undefined)));
  expect((await listTaskIds()).slice(20)).toEqual([partial.taskId, unaccepted.taskId, draft.taskId]);

  expect((await swarm.runSwarmCli('clean', unaccepted.taskId)).stderr).toContain('has not been accepted');
  expect((await swarm.runSwarmCli('clean', partial.taskId)).stdout).toBe(`Deleted ${branch}\n`);
  for (const { taskId } of [draft, unaccepted]) await swarm.runSwarmCli('discard', taskId);
  expect(await listTaskIds()).toHaveLength(20);
  expect(swarm.runGit('branch')).toBe('* main');
  expect(swarm.readFile('a.txt')).toBe('a.txt\n');
});

test("a draft's model plans it and runs its subtasks, in place of the server's default", async () => {
  const swarm = await startTestSwarm({ plan: JSON.stringify(createPlan('a')), a: [mockWriteCall('a.txt')] });
  const draft = { task: 'Draft', swarm: { topology: 'star' }, model: 'openrouter:x/shown' };
  const { taskId } = await swarm.callToolOrThrow('task_draft', draft);
  await swarm.callToolOrThrow('swarm_status', { taskId, wait: 60 });
  await swarm.callToolOrThrow('task_resume', { taskId });
  await swarm.callToolOrThrow('swarm_status', { taskId, wait: 60 });
  expect(['plan', 'a'].map((role) => swarm.getRequests(role)[0].model)).toEqual(['x/shown', 'x/shown']);
});
