import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { isProcessRunning, listDescendants } from '../support/processes.ts';
import { createDeferredResponse, neverRespond } from '../support/scripted-model.ts';
import {
  createPlan,
  getSubtaskStatuses,
  mockBashCall,
  mockRoundhouseCall,
  mockWriteCall,
  PROVIDER_ERROR,
} from './fixture.ts';
import { startTestSwarm, waitForStrayEvents } from './support.ts';

const SLEEP_COMMAND = 'sleep 987';

const listSleepProcesses = (pid) => listDescendants(pid).filter(({ command }) => command.startsWith(SLEEP_COMMAND));

/** Starts a task in which subtask `a` waits for the model, `b` waits for a command, and `c` is queued. */
async function startBlockedTask() {
  const swarm = await startTestSwarm({ a: [mockWriteCall('a.txt'), neverRespond], b: [mockBashCall(SLEEP_COMMAND)] });
  const taskId = await swarm.startTask(createPlan('a', 'b', 'c'), { maxAgents: 2 });
  await expect.poll(() => swarm.getRequests('a')).toHaveLength(2);
  await expect.poll(() => listSleepProcesses(swarm.pid)).toHaveLength(1);
  const [{ pid: sleepPid }] = listSleepProcesses(swarm.pid);
  const expectWorkersStopped = async () => {
    await expect.poll(() => swarm.getRequests('a')[1].signal).toHaveProperty('aborted', true);
    await expect.poll(() => [sleepPid].filter(isProcessRunning)).toEqual([]);
    await waitForStrayEvents();
    expect(swarm.fake.requests).toHaveLength(3);
  };
  return { swarm, taskId, expectWorkersStopped };
}

describe('cancellation', () => {
  test.each([
    ['the same server', (swarm, taskId) => swarm.callToolOrThrow('task_cancel', { taskId })],
    ['another server', async (swarm, taskId) => (await swarm.startServer()).callToolOrThrow('task_cancel', { taskId })],
    [
      'the command line',
      async (swarm, taskId) => JSON.parse((await swarm.runSwarmCli('cancel', taskId, '--json')).stdout),
    ],
  ])('cancelling from %s stops every subtask and keeps the partial changes', async (_, cancelTask) => {
    const { swarm, taskId, expectWorkersStopped } = await startBlockedTask();
    expect((await cancelTask(swarm, taskId)).status).toBe('cancelled');
    await expectWorkersStopped();
    const task = await swarm.getTask(taskId);
    expect(getSubtaskStatuses(task)).toEqual({ a: 'cancelled', b: 'cancelled', c: 'cancelled' });
    expect(swarm.listBranchFiles(task.subtasks[0].keptBranches[0])).toContain('a.txt');
    expect(swarm.countWorktrees()).toBe(0);
  });

  test('cancelling one subtask skips its dependent, and resuming it reruns only those two', async () => {
    let isResumed = false;
    const deferredResponse = createDeferredResponse();
    const script = { a: () => (isResumed ? 'Done.' : neverRespond()), b: deferredResponse, d: PROVIDER_ERROR };
    const swarm = await startTestSwarm(script);
    const taskId = await swarm.startTask(createPlan('a', 'b', { id: 'c', dependsOn: ['a'] }, 'd'));
    await expect.poll(swarm.getStartedRoles).toHaveLength(3);
    await swarm.runSwarmCli('cancel', taskId, 'a');
    deferredResponse.release();
    const stoppedTask = await swarm.waitForTask(taskId);
    expect(getSubtaskStatuses(stoppedTask)).toEqual({ a: 'cancelled', b: 'completed', c: 'skipped', d: 'failed' });
    expect(stoppedTask.status).toBe('failed');
    isResumed = true;
    expect((await swarm.runSwarmCli('resume', taskId, 'a')).code).toBe(1);
    const resumedTask = await swarm.getTask(taskId);
    expect(getSubtaskStatuses(resumedTask)).toEqual({ a: 'completed', b: 'completed', c: 'completed', d: 'failed' });
  });

  test("a cancelled subtask is named in the task's error", async () => {
    const swarm = await startTestSwarm({ a: neverRespond });
    const taskId = await swarm.startTask(createPlan('a'));
    await swarm.runSwarmCli('cancel', taskId, 'a');
    expect((await swarm.waitForTask(taskId)).error).toBe('1 of 1 subtasks did not complete. "a" was cancelled.');
  });

  test('cancelling a task cancels the running and queued subtasks of its child task', async () => {
    const a = [mockRoundhouseCall('task_orchestrate', { task: 'Child task', subtasks: createPlan('x', 'y', 'z') })];
    const swarm = await startTestSwarm({ a, default: neverRespond });
    await swarm.callToolOrThrow('swarm_init', { topology: 'hierarchical', maxAgents: 2 });
    const taskId = await swarm.startTask(createPlan('a'));
    await expect.poll(() => swarm.getStartedRoles().toSorted()).toEqual(['a', 'x', 'y']);
    await swarm.callToolOrThrow('task_cancel', { taskId });
    await waitForStrayEvents();
    const { tasks } = await swarm.callToolOrThrow('swarm_status', { taskId });
    const statuses = tasks.flatMap((task) => [task, ...task.subtasks]).map(({ status }) => status);
    expect(statuses).toEqual(Array(6).fill('cancelled'));
    expect(swarm.getStartedRoles()).toHaveLength(3);
    expect(swarm.getRequests('x')[0].signal).toHaveProperty('aborted', true);
    expect(swarm.countWorktrees()).toBe(0);
  });

  test('task_cancel stops planning and verification, and does not change a completed task', async () => {
    const swarm = await startTestSwarm({ plan: neverRespond });
    const planningTaskId = await swarm.startTask(undefined);
    const verifyingTaskId = await swarm.startTask(createPlan('a'), { verify: SLEEP_COMMAND });
    await expect.poll(() => listSleepProcesses(swarm.pid)).toHaveLength(1);
    for (const taskId of [planningTaskId, verifyingTaskId]) {
      expect((await swarm.callToolOrThrow('task_cancel', { taskId })).status).toBe('cancelled');
    }
    expect(listSleepProcesses(swarm.pid)).toEqual([]);
    const { taskId } = await swarm.runTask(createPlan('a'));
    expect((await swarm.callToolOrThrow('task_cancel', { taskId })).status).toBe('completed');
  });
});

describe('interruption', () => {
  test.each([
    ['the end of stdin', (swarm) => swarm.client.transport._process.stdin.end()],
    ['SIGTERM', (swarm) => process.kill(swarm.pid, 'SIGTERM')],
    ['SIGKILL', (swarm) => process.kill(swarm.pid, 'SIGKILL')],
  ])('after a server exits on %s, its task is interrupted and no worker is running', async (_, stopServer) => {
    const { swarm, taskId, expectWorkersStopped } = await startBlockedTask();
    const otherServer = await swarm.startServer();
    expect((await otherServer.getTask(taskId)).status).toBe('running');
    stopServer(swarm);
    await swarm.exited;
    const task = await otherServer.getTask(taskId);
    expect(task.status).toBe('interrupted');
    expect(getSubtaskStatuses(task)).toEqual({ a: 'interrupted', b: 'interrupted', c: 'interrupted' });
    await expectWorkersStopped();
  });

  test('resuming after a crash reruns only the incomplete subtask, and keeps its partial changes', async () => {
    let hasCrashed = false;
    const b = [
      () => mockWriteCall(hasCrashed ? 'b.txt' : 'partial.txt'),
      () => (hasCrashed ? 'Done.' : neverRespond()),
    ];
    const swarm = await startTestSwarm({ a: [mockWriteCall('a.txt')], b });
    const taskId = await swarm.startTask(createPlan('a', { id: 'b', dependsOn: ['a'] }), { verify: 'cat a.txt b.txt' });
    await expect.poll(() => swarm.getRequests('b')).toHaveLength(2);
    expect((await swarm.runSwarmCli('resume', taskId)).stderr).toContain('still running');
    process.kill(swarm.pid, 'SIGKILL');
    await swarm.exited;
    hasCrashed = true;
    const task = JSON.parse((await swarm.runSwarmCli('resume', taskId, '--json', '--yes')).stdout);
    expect(task.status).toBe('completed');
    expect(swarm.getStartedRoles()).toEqual(['a', 'b', 'b']);
    expect(swarm.listBranchFiles(task.branch)).toEqual(['README.md', 'a.txt', 'b.txt']);
    expect(swarm.listBranchFiles(task.subtasks[1].keptBranches[0])).toContain('partial.txt');
    expect(swarm.countWorktrees()).toBe(0);
  });
});

describe('limits', () => {
  test.each([
    ['star', 5],
    ['hierarchical', 20],
  ])(
    'if every %s worker requests 5 more subtasks, %i run in total and at most 3 concurrently',
    async (topology, expectedTotal) => {
      const subtasks = createPlan('v', 'w', 'x', 'y', 'z');
      let openRequestCount = 0;
      let peakConcurrency = 0;
      const requestChildTask = async ({ step }) => {
        peakConcurrency = Math.max(peakConcurrency, ++openRequestCount);
        await delay(50);
        openRequestCount--;
        return step === 0 ? mockRoundhouseCall('task_orchestrate', { task: 'More', subtasks, maxAgents: 50 }) : 'Done.';
      };
      const swarm = await startTestSwarm({ default: requestChildTask }, { settings: { swarmMaxSubtasks: 22 } });
      await swarm.callToolOrThrow('swarm_init', { topology, maxAgents: 3 });
      expect((await swarm.runTask(subtasks)).status).toBe('completed');
      expect(swarm.getStartedRoles()).toHaveLength(expectedTotal);
      expect(peakConcurrency).toBeLessThanOrEqual(3);
    },
  );

  test('reaching --max-cost fails the running subtask without a retry, and skips the queued one', async () => {
    const writeWithCost = ({ step }, role) => ({ ...mockWriteCall(`${role}-${step}.txt`), usage: { cost: 0.2 } });
    const swarm = await startTestSwarm({ default: writeWithCost }, { args: ['--max-cost', '0.5'] });
    await swarm.callToolOrThrow('swarm_init', { topology: 'star', strategy: 'adaptive' });
    const task = await swarm.runTask(createPlan('a', 'b'), { strategy: 'sequential' });
    expect(task).toMatchObject({ status: 'failed', error: expect.stringMatching(/cap/), costUsd: 0.4 });
    expect(getSubtaskStatuses(task)).toEqual({ a: 'failed', b: 'skipped' });
  });
});
