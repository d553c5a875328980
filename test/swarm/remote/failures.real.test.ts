import { globSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createDeferredResponse, neverRespond } from '../../support/scripted-model.ts';
import { createTempDirectory, runGitSync } from '../../support/temporary-directory.ts';
import { createPlan, getSubtaskStatuses, mockReadCall, mockWriteCall } from '../fixture.ts';
import { useClusterInfrastructure } from './support.ts';

const { infrastructure, startCluster } = useClusterInfrastructure();

const ONE_SLOT = { args: ['--concurrency', '1'] };

const listMergedSubtasks = (cluster, { base, branch }) =>
  cluster.runGit('log', '--no-merges', '--format=%s', `${base}..${branch}`).split('\n').sort();

/** Stores a completed subtask as a lead leaves it that dies between the merge and the save of its status. */
async function forgetCompletion(cluster, subtaskId) {
  const sql = "SELECT id FROM roundhouse.swarm_attempts WHERE job::json #>> '{spec,subtask,id}' = $1";
  const [{ id }] = await cluster.queryDatabase(sql, [subtaskId]);
  const database = new DatabaseSync(globSync(`${cluster.dataDirectory}/projects/*/swarms.db`)[0]);
  const { commit, ...record } = JSON.parse(
    database.prepare("SELECT record FROM subtasks WHERE record ->> 'id' = ?").get(subtaskId).record,
  );
  const remoteAttempt = {
    id,
    startCommit: cluster.runGit('rev-parse', 'HEAD'),
    messageCount: 0,
    capUsd: 1,
    spentUsd: 0,
    commit,
  };
  database
    .prepare("UPDATE subtasks SET record = ? WHERE record ->> 'id' = ?")
    .run(JSON.stringify({ ...record, status: 'running', remoteAttempt }), subtaskId);
  database.close();
}

test('the subtasks of a killed and a partitioned worker run elsewhere, merge once, and do not reuse their slices', async () => {
  const partitionedResponse = createDeferredResponse();
  const healthyResponse = createDeferredResponse();
  const finalResponses = { killed: neverRespond, partitioned: partitionedResponse, healthy: healthyResponse };
  const cluster = await startCluster({
    default: [
      (request, role) => mockWriteCall(`${role}.txt`, cluster.getSender(request)),
      (request) => finalResponses[cluster.getSender(request)](request),
    ],
  });
  const [killed, partitioned] = await Promise.all(
    ['killed', 'partitioned'].map((name) => cluster.startWorker(name, ONE_SLOT)),
  );
  const taskId = await cluster.startRemoteTask(createPlan('a', 'b'));
  await expect.poll(() => cluster.fake.requests.length).toBe(4);
  await cluster.startWorker('healthy');
  partitioned.host.partition({ port: infrastructure.postgres.port });
  await killed.kill();
  partitionedResponse.release();

  await expect.poll(cluster.listAttemptStates).toEqual(['lost', 'lost', 'running', 'running']);
  const slices = await cluster.queryDatabase(
    'SELECT state, sum(cap_usd) AS usd FROM roundhouse.swarm_attempts GROUP BY state ORDER BY state',
  );
  expect(slices[1].usd).toBeLessThan(slices[0].usd);
  expect(slices[0].usd + slices[1].usd).toBeLessThanOrEqual(5);
  partitioned.host.heal();
  await partitioned.waitForStderr('reachable again');
  expect(await cluster.listAttemptStates()).toEqual(['lost', 'lost', 'running', 'running']);
  healthyResponse.release();
  const task = await cluster.waitForTask(taskId);
  expect(task).toMatchObject({ status: 'completed', subtasks: [{ worker: 'healthy' }, { worker: 'healthy' }] });
  expect(listMergedSubtasks(cluster, task)).toEqual(['Do a', 'Do b']);
  expect(['a', 'b'].map((id) => cluster.runGit('show', `${task.branch}:${id}.txt`))).toEqual(['healthy', 'healthy']);

  // The next worker with the killed one's data directory removes its worktree.
  const countWorktrees = () => runGitSync(killed.directory, 'worktree', 'list').split('\n').length - 1;
  expect(countWorktrees()).toBe(1);
  await cluster.startWorker('next', {
    directory: killed.directory,
    env: { ROUNDHOUSE_HOME: killed.env.ROUNDHOUSE_HOME },
  });
  expect(countWorktrees()).toBe(0);
});

test('a resumed lead collects what finished after it was killed, and answers the open approval request', async () => {
  const response = createDeferredResponse();
  const outsideFile = path.join(createTempDirectory({ 'notes.txt': 'Approved notes' }), 'notes.txt');
  const writeFile = (_, role) => ({ ...mockWriteCall(`${role}.txt`), usage: { cost: 0.01 } });
  const cluster = await startCluster(
    {
      early: [writeFile],
      late: [writeFile, response],
      asking: [mockReadCall(outsideFile), writeFile],
      last: [writeFile],
    },
    { server: false, args: [], elicit: neverRespond },
  );
  await cluster.startWorker('one');
  const server = await cluster.startServer();
  const plan = createPlan('early', 'late', 'asking', { id: 'last', dependsOn: ['late'] });
  const taskId = await server.startTask(plan, { remote: true });
  await response.requested;
  await expect
    .poll(async () => (await server.getTask(taskId)).subtasks.slice(0, 3))
    .toMatchObject([{ status: 'completed' }, { costUsd: 0.01 }, { step: 'Waiting for approval' }]);
  process.kill(server.pid, 'SIGKILL');
  await server.exited;
  response.release();
  await expect.poll(cluster.listAttemptStates).toEqual(['finished', 'finished', 'running']);
  expect((await cluster.runSwarmCli('accept', taskId, '--yes')).stderr).toContain('Resume it to collect their work');
  await forgetCompletion(cluster, 'early');

  const task = JSON.parse((await cluster.runSwarmCli('resume', taskId, '--yes', '--json')).stdout);
  expect(task.status).toBe('completed');
  expect(cluster.getStartedRoles().sort()).toEqual(['asking', 'early', 'last', 'late']);
  expect(listMergedSubtasks(cluster, task)).toEqual(['Do asking', 'Do early', 'Do last', 'Do late']);
  expect(cluster.runGit('log', '--format=%s', task.branch)).not.toContain('Merge subtask early');
  expect(cluster.getToolResults('asking')[0].text).toContain('Approved notes');
  expect(task.subtasks[1].costUsd).toBeCloseTo(0.01, 2);
  expect(await cluster.countTaskRows()).toBe(0);
});

test('a subtask that finishes while the database is down for longer than the worker timeout is not run again', async () => {
  const response = createDeferredResponse();
  const cluster = await startCluster({ a: [mockWriteCall('a.txt'), response], b: [mockWriteCall('b.txt')] });
  await cluster.startWorker('one', ONE_SLOT);
  const taskId = await cluster.startRemoteTask(createPlan('a', { id: 'b', dependsOn: ['a'] }));
  await response.requested;
  await infrastructure.postgres.kill();
  response.release();
  await expect.poll(async () => (await cluster.getTask(taskId)).waitingReason).toContain('Retrying');
  await delay(16_000);
  await infrastructure.postgres.start();
  const task = await cluster.waitForTask(taskId);
  expect(task.status).toBe('completed');
  expect(cluster.getStartedRoles()).toEqual(['a', 'b']);
  expect(listMergedSubtasks(cluster, task)).toEqual(['Do a', 'Do b']);
});

test('SIGINT makes a worker return its subtask, and cancel stops the subtask of a lead that has exited', async () => {
  const cluster = await startCluster({ a: [mockWriteCall('a.txt'), neverRespond] });
  const first = await cluster.startWorker('first');
  const taskId = await cluster.startRemoteTask(createPlan('a'));
  await expect.poll(() => cluster.fake.requests.length).toBe(2);
  await cluster.startWorker('second');
  expect((await first.kill('SIGINT')).code).toBe(0);
  await expect.poll(() => cluster.fake.requests.map(cluster.getSender)).toEqual(['first', 'first', 'second', 'second']);
  expect(await cluster.listAttemptStates()).toEqual(['finished', 'running']);

  await cluster.close();
  await cluster.exited;
  expect(await cluster.listAttemptStates()).toEqual(['finished', 'running']);
  await cluster.runSwarmCli('cancel', taskId);
  await expect.poll(() => cluster.fake.requests[3].signal.aborted).toBe(true);
  expect(await cluster.countTaskRows()).toBe(0);
  const task = JSON.parse((await cluster.runSwarmCli('status', taskId, '--json')).stdout);
  expect(getSubtaskStatuses(task)).toEqual({ a: 'cancelled' });
  expect(cluster.listBranchFiles(task.subtasks[0].keptBranches[0])).toContain('a.txt');
});
