import { readdirSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { HOSTED_PROVIDERS } from '../fakes/provider.ts';
import { runCli } from '../support/cli.ts';
import { createDeferredResponse, neverRespond } from '../support/scripted-model.ts';
import {
  createPlan,
  getSubtaskStatuses,
  mockBashCall,
  mockEditCall,
  mockReadCall,
  mockRoundhouseCall,
  mockWriteCall,
  PROVIDER_ERROR,
} from './fixture.ts';
import { startTestSwarm, useSharedSwarm } from './support.ts';

const WRITE_OWN_FILE = [(_, role) => mockWriteCall(`${role}.txt`)];

const createPlanResponse = (...entries) =>
  `Here it is:\n\`\`\`json\n${JSON.stringify({ subtasks: createPlan(...entries) })}\n\`\`\``;

const acquireSwarm = useSharedSwarm();

describe('execution', () => {
  test.each(HOSTED_PROVIDERS)(
    'a task on %s produces one branch and leaves the checkout unchanged',
    async (provider) => {
      const finalResponse = createDeferredResponse();
      const script = { a: [mockWriteCall('a.txt'), finalResponse], b: [mockWriteCall('deep/b.txt')] };
      const swarm = await startTestSwarm(script, { provider });
      const subtasks = createPlan('a', 'b');
      const { taskId, status } = await swarm.callToolOrThrow('task_orchestrate', { task: 'Two files', subtasks });
      expect(status).toBeOneOf(['queued', 'running']);
      finalResponse.release();
      const task = await swarm.waitForTask(taskId);
      expect(task).toMatchObject({ status: 'completed', subtasks: [{ result: 'Done.' }, { result: 'b is done.' }] });
      expect(swarm.listBranchFiles(task.branch)).toEqual(['README.md', 'a.txt', 'deep/b.txt']);
      expect(swarm.runGit('status', '--porcelain')).toBe('');
      expect(swarm.runGit('branch', '--show-current')).toBe('main');
      expect(swarm.countWorktrees()).toBe(0);
      expect(swarm.fake.rejections).toEqual([]);
      await swarm.close();
      const projectsDirectory = path.join(swarm.dataDirectory, 'projects');
      const [projectName] = readdirSync(projectsDirectory);
      expect(readdirSync(path.join(projectsDirectory, projectName, 'worktrees'))).toEqual([]);
    },
  );

  test('a subtask receives the files and results of its dependencies only', async () => {
    const swarm = await acquireSwarm({
      default: WRITE_OWN_FILE,
      d: [mockReadCall('a.txt'), mockReadCall('b.txt'), mockReadCall('c.txt')],
    });
    const plan = createPlan('a', 'b', 'c', { id: 'd', dependsOn: ['a', 'b'] });
    expect(await swarm.runTask(plan, { strategy: 'sequential' })).toMatchObject({ status: 'completed' });
    expect(swarm.getToolResults('d')).toMatchObject([{ isError: false }, { isError: false }, { isError: true }]);
    const [firstMessage] = swarm.getRequests('d')[0].userTexts;
    expect(firstMessage).toMatch(/a is done[\s\S]*b is done[\s\S]*Do d$/);
    expect(firstMessage).not.toContain('c is done');
  });

  test('subtask ids that are invalid as paths or branch names do not affect the run', async () => {
    const swarm = await acquireSwarm({ a: [mockWriteCall('a.txt')], b: [mockWriteCall('b.txt'), PROVIDER_ERROR] });
    const task = await swarm.runTask([
      { id: '../x y:*ü', task: 'Do a' },
      { id: '--force', task: 'Do b' },
    ]);
    expect(getSubtaskStatuses(task)).toEqual({ '../x y:*ü': 'completed', '--force': 'failed' });
    expect(swarm.listBranchFiles(task.subtasks[1].keptBranches[0])).toContain('b.txt');
  });

  test('a failed subtask fails the task, skips its dependents and keeps its partial changes', async () => {
    const swarm = await acquireSwarm({
      a: [mockWriteCall('partial.txt'), PROVIDER_ERROR],
      d: [mockWriteCall('d.txt')],
    });
    const task = await swarm.runTask(
      createPlan('a', { id: 'b', dependsOn: ['a'] }, { id: 'c', dependsOn: ['b'] }, 'd'),
    );
    expect(task).toMatchObject({ status: 'failed', error: expect.stringContaining('Simulated provider error') });
    expect(getSubtaskStatuses(task)).toEqual({ a: 'failed', b: 'skipped', c: 'skipped', d: 'completed' });
    expect(swarm.listBranchFiles(task.branch)).toEqual(['README.md', 'd.txt']);
    expect(swarm.listBranchFiles(task.subtasks[0].keptBranches[0])).toContain('partial.txt');
    expect(swarm.countWorktrees()).toBe(0);
  });

  test("changes made by a worker's commands are committed, even if it deletes its .git file", async () => {
    const command = 'mv README.md NEW.md && echo x > run.sh && chmod +x run.sh; rm .git';
    const swarm = await acquireSwarm({ a: [mockBashCall(command)] });
    const { branch } = await swarm.runTask(createPlan('a'));
    expect(swarm.runGit('ls-tree', '--format=%(objectmode) %(path)', branch)).toBe('100644 NEW.md\n100755 run.sh');
  });

  test('verify runs on the merged result, and a non-zero exit code fails the task', async () => {
    const swarm = await acquireSwarm({ default: WRITE_OWN_FILE });
    const verify = 'cat a.txt b.txt && touch verify-output';
    const passedTask = await swarm.runTask(createPlan('a', 'b'), { verify });
    expect(passedTask.status).toBe('completed');
    expect(swarm.listBranchFiles(passedTask.branch)).not.toContain('verify-output');
    expect(swarm.runGit('status', '--porcelain')).toBe('');
    const failedTask = await swarm.runTask(createPlan('a'), { verify });
    expect(failedTask.status).toBe('failed');
    expect(failedTask.error).toMatch(/exit code 1[\s\S]*b\.txt: No such/);
    expect(swarm.listBranchFiles(failedTask.branch)).toContain('a.txt');
  });

  test('costUsd is summed per subtask, and per task including the planner', async () => {
    const withCost = (response, cost) => ({ ...response, usage: { cost } });
    const swarm = await acquireSwarm({
      plan: [withCost({ text: createPlanResponse('a', 'b') }, 0.04)],
      a: [withCost(mockWriteCall('a.txt'), 0.01), withCost({ text: 'Done.' }, 0.02)],
      b: [withCost({ text: 'Done.' }, 0.1)],
    });
    expect(await swarm.runTask(undefined)).toMatchObject({
      costUsd: 0.17,
      subtasks: [{ costUsd: 0.03 }, { costUsd: 0.1 }],
    });
  });

  test.each([
    { status: 'completed', exitCode: 0, workerResponse: mockWriteCall('a.txt') },
    { status: 'failed', exitCode: 1, workerResponse: PROVIDER_ERROR },
  ])('an agent that starts a task waits for it, and exits with $exitCode if it is $status', async (testCase) => {
    const { status, exitCode, workerResponse } = testCase;
    const main = [mockRoundhouseCall('task_orchestrate', { task: 'Job', subtasks: createPlan('a') }), 'Started it.'];
    const swarm = await startTestSwarm({ main, a: [workerResponse] }, { server: false });
    const { code, stdout } = await runCli(['--task', 'Fan out', '--json'], { cwd: swarm.directory, env: swarm.env });
    expect(code).toBe(exitCode);
    expect(JSON.parse(stdout).status).toBe(status);
    expect(JSON.parse((await swarm.runSwarmCli('status', '--json')).stdout).tasks[0].status).toBe(status);
  });
});

describe('an invalid plan', () => {
  // No test in this suite may create a task.
  const acquireEmptySwarm = useSharedSwarm();

  test.each([
    [
      'a dependency cycle',
      createPlan({ id: 'a', dependsOn: ['b'] }, { id: 'b', dependsOn: ['a'] }),
      /cycle: a → b → a/,
    ],
    ['a self-dependency', createPlan({ id: 'a', dependsOn: ['a'] }), /cycle/],
    ['an unknown dependency', createPlan({ id: 'a', dependsOn: ['missing'] }), /unknown id "missing"/],
    ['a duplicate id', createPlan('a', 'a'), /Duplicate id/],
    ['an unknown agent', createPlan({ id: 'a', agent: 'missing' }), /unknown agent "missing".*coder/],
    ['a blank task', createPlan({ id: 'a', task: ' ' }), /empty task/],
    [
      '101 subtasks',
      createPlan(...Array.from({ length: 101 }, (_, index) => `s${index}`)),
      /101 subtasks.*swarmMaxSubtasks/,
    ],
  ])('with %s is rejected as invalid_plan', async (_, subtasks, expectedMessage) => {
    const swarm = await acquireEmptySwarm();
    const result = await swarm.callTool('task_orchestrate', { task: 'Job', subtasks });
    expect(result).toEqual({ success: false, code: 'invalid_plan', message: expect.stringMatching(expectedMessage) });
    expect((await swarm.callToolOrThrow('swarm_status', {})).tasks).toEqual([]);
    expect(swarm.fake.requests).toEqual([]);
  });
});

describe('planning', () => {
  test('the coordinator cannot write files, and gets one retry after an invalid plan', async () => {
    const cyclicPlan = createPlanResponse({ id: 'a', dependsOn: ['a'] });
    const validPlan = createPlanResponse('a', { id: 'b', dependsOn: ['a'] });
    const swarm = await acquireSwarm({ plan: [mockWriteCall('planner.txt'), cyclicPlan, validPlan] });
    expect(getSubtaskStatuses(await swarm.runTask(undefined))).toEqual({ a: 'completed', b: 'completed' });
    expect(swarm.getRequests('plan').at(-1).lastText).toContain('cycle');
    expect(readdirSync(swarm.directory)).not.toContain('planner.txt');
  });

  test('a second invalid plan fails the task with the validation error', async () => {
    const swarm = await acquireSwarm({ plan: createPlanResponse({ id: 'a', dependsOn: ['missing'] }) });
    expect(await swarm.runTask(undefined)).toMatchObject({
      status: 'failed',
      error: expect.stringContaining('"missing"'),
    });
    expect(swarm.getStartedRoles()).toEqual(['plan']);
  });

  test.each([[undefined], [[]]])(
    'with subtasks %j and no plan from the coordinator, one worker runs the whole task',
    async (subtasks) => {
      const swarm = await acquireSwarm({ plan: 'This response has no plan.', all: [mockWriteCall('all.txt')] });
      const task = await swarm.runTask(subtasks, { task: 'Do all' });
      expect(task.status).toBe('completed');
      expect(swarm.listBranchFiles(task.branch)).toContain('all.txt');
    },
  );
});

describe('merge conflicts', () => {
  const CONFLICTING_EDITS = {
    a: [mockEditCall('README.md', 'Hello', 'Hello A')],
    b: [mockEditCall('README.md', 'Hello', 'Hello B')],
  };

  test('an agent resolves a conflict, and a dependent subtask starts from the resolution', async () => {
    const swarm = await acquireSwarm({
      ...CONFLICTING_EDITS,
      merge: [mockReadCall('README.md'), mockWriteCall('README.md', 'Hello A and B\n')],
      c: [mockReadCall('README.md')],
    });
    const task = await swarm.runTask(createPlan('a', 'b', { id: 'c', dependsOn: ['a', 'b'] }));
    expect(task.status).toBe('completed');
    expect(swarm.getToolResults('merge')[0].text).toContain('<<<<<<<');
    expect(swarm.runGit('show', `${task.branch}:README.md`)).toBe('Hello A and B');
    expect(swarm.getToolResults('c')[0].text).toContain('Hello A and B');
  });

  test('an unresolved conflict fails the subtask and leaves no markers on the branch', async () => {
    const swarm = await acquireSwarm({ ...CONFLICTING_EDITS, merge: 'The conflict is resolved.' });
    const task = await swarm.runTask(createPlan('a', 'b'), { strategy: 'sequential' });
    expect(task.subtasks[1]).toMatchObject({ status: 'failed', result: expect.stringContaining('README.md') });
    expect(swarm.runGit('show', `${task.branch}:README.md`)).toBe('Hello A');
    expect(swarm.runGit('show', `${task.subtasks[1].keptBranches[0]}:README.md`)).toBe('Hello B');
    expect(swarm.countWorktrees()).toBe(0);
  });

  test.each([
    ['rewrites the file', 'completed', [mockBashCall('printf "both\\0" > logo.png')]],
    ['changes nothing', 'failed', []],
  ])('if the agent for a binary conflict %s, the task is %s', async (_, expectedStatus, merge) => {
    const writeBinaryFile = (_request, role) => mockBashCall(`printf "${role}\\0" > logo.png`);
    const swarm = await acquireSwarm({ merge, default: [writeBinaryFile] });
    expect((await swarm.runTask(createPlan('a', 'b'))).status).toBe(expectedStatus);
    expect(swarm.getRequests('merge')[0].userTexts[0]).toContain('Cannot merge binary files: logo.png');
  });
});

describe('MCP tools', () => {
  test('swarm_status with wait sends progress notifications, and returns a running task at the timeout', async () => {
    const swarm = await startTestSwarm({ a: neverRespond });
    const taskId = await swarm.startTask(createPlan('a', 'b'));
    await expect
      .poll(async () => getSubtaskStatuses(await swarm.getTask(taskId)))
      .toEqual({ a: 'running', b: 'completed' });
    const notifications = [];
    const requestOptions = { onprogress: (notification) => notifications.push(notification) };
    const { tasks, agents } = await swarm.callToolOrThrow('swarm_status', { taskId, wait: 1.5 }, requestOptions);
    expect(tasks[0].status).toBe('running');
    expect(notifications[0]).toMatchObject({ progress: 1, message: `${taskId}: 1 of 2 subtasks done; running a` });
    expect(agents.map(({ status }) => status)).toEqual(['running', 'idle']);
  });

  test('error messages name the missing API key, or the unknown task, agent type or provider', async () => {
    const swarm = await startTestSwarm({}, { args: ['--provider', 'gemini'] });
    const getFailureMessage = async (name, input) => (await swarm.callTool(name, input)).message;
    expect(await getFailureMessage('task_orchestrate', { task: 'Job' })).toContain('GEMINI_API_KEY');
    expect(await getFailureMessage('swarm_status', { taskId: 'missing' })).toContain('no task "missing"');
    expect(await getFailureMessage('task_cancel', { taskId: 'missing' })).toContain('no task "missing"');
    expect(await getFailureMessage('agent_spawn', { type: 'missing' })).toContain('Unknown agent "missing"');
    expect(await getFailureMessage('agent_spawn', { type: 'coder', provider: 'acme' })).toContain('acme');
  });

  test('concurrent calls take effect in the order in which they were sent', async () => {
    const swarm = await startTestSwarm();
    const [initialStatus, , , finalStatus] = await Promise.all([
      swarm.callToolOrThrow('swarm_status', {}),
      swarm.callToolOrThrow('swarm_init', { topology: 'mesh' }),
      swarm.startTask(createPlan('a')),
      swarm.callToolOrThrow('swarm_status', { wait: 60 }),
    ]);
    expect(initialStatus.swarm).toBeUndefined();
    expect(finalStatus.swarm.topology).toBe('mesh');
    expect(finalStatus.tasks.map(({ status }) => status)).toEqual(['completed']);
  });
});
