// Remote swarms, with PostgreSQL and every worker on this machine.
// - Scaling: 64 independent subtasks of two responses each, against a model that takes 1.5 s per response.
// - Dispatch: what each subtask of a sequence takes on a remote worker beyond its local time, with an instant model.
// - Queue: simulated leads and workers that make the real ones' queries, and run no agent and no git.
import { randomBytes, randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { setDatabaseUrl } from '../src/config/database.ts';
import { findProject } from '../src/config/project.ts';
import { CoalescedTask } from '../src/swarm/remote/coalesced-task.ts';
import { findWaitingReason, openProjectDatabase, recordHeartbeat } from '../src/swarm/remote/database.ts';
import { AttemptQueue } from '../src/swarm/remote/queue.ts';
import { startPostgres } from '../test/support/postgres.ts';
import { neverRespond } from '../test/support/scripted-model.ts';
import { createTempRepository } from '../test/support/temporary-directory.ts';
import { createPlan, mockWriteCall } from '../test/swarm/fixture.ts';
import { startClusterFixture } from '../test/swarm/remote/fixture.ts';
import { getMedian, measureMs, printTable } from './report.ts';

const RESPONSE_DELAY_MS = 1500;
const SUBTASK_COUNT = 64;
const SEQUENCE_LENGTH = 20;
const SIMULATION = { workerCount: 50, slotsPerWorker: 20, leadCount: 10, roundCount: 2, jobMs: 10_000 };

const FILES = Object.fromEntries(
  Array.from({ length: 100 }, (_, index) => [`src/f${index}.js`, `export const value = ${index};\n`.repeat(40)]),
);

const createScript = (delayMs) => ({
  default: [(_, subtaskId) => ({ ...mockWriteCall(`new/${subtaskId}.js`), delayMs }), { text: 'Done.', delayMs }],
});

const createSubtasks = (count) => createPlan(...Array.from({ length: count }, (_, index) => `s${index}`));

async function withCluster(postgres, script, workerCount, callback) {
  const closers = [];
  try {
    const cluster = await startClusterFixture((close) => closers.unshift(close), { postgres }, script, {
      files: FILES,
    });
    const startWorker = (_, index) => cluster.startWorker(`w${index}`, { args: ['--concurrency', '4'] });
    return await callback(cluster, await Promise.all(Array.from({ length: workerCount }, startWorker)));
  } finally {
    for (const close of closers) await close();
  }
}

async function measureTaskMs(cluster, subtaskCount, options) {
  const start = performance.now();
  const task = await cluster.runTask(createSubtasks(subtaskCount), options);
  const ms = performance.now() - start;
  if (task.status !== 'completed') throw new Error(`The task ${task.status}: ${task.error}`);
  const mergedCount = cluster.listBranchFiles(`${task.branch}:new`).length;
  if (mergedCount !== subtaskCount) throw new Error(`${mergedCount} of ${subtaskCount} subtasks were merged.`);
  return ms;
}

async function measureScaling(postgres) {
  const measureSeconds = async (workerCount) =>
    (await withCluster(postgres, createScript(RESPONSE_DELAY_MS), workerCount, (cluster) =>
      measureTaskMs(cluster, SUBTASK_COUNT, { remote: true }),
    )) / 1000;
  const one = await measureSeconds(1);
  const four = getMedian([await measureSeconds(4), await measureSeconds(4), await measureSeconds(4)]);
  return { '1 worker of 4 slots, s': one, '4 workers of 4 slots, s': four, 'speed-up (target 3.5)': one / four };
}

const measureDispatch = (postgres) =>
  withCluster(postgres, createScript(0), 1, async (cluster) => {
    const [localTimes, remoteTimes] = [[], []];
    const measureSubtaskMs = async (remote) =>
      (await measureTaskMs(cluster, SEQUENCE_LENGTH, { strategy: 'sequential', remote })) / SEQUENCE_LENGTH;
    while (localTimes.length < 3) {
      localTimes.push(await measureSubtaskMs(false));
      remoteTimes.push(await measureSubtaskMs(true));
    }
    const [local, remote] = [getMedian(localTimes), getMedian(remoteTimes)];
    return { 'local subtask, ms': local, 'remote subtask, ms': remote, 'dispatch, ms (target 100)': remote - local };
  });

async function waitUntil(condition) {
  while (!condition()) await delay(5);
}

const measureRecovery = (postgres) =>
  withCluster(postgres, { default: neverRespond }, 1, async (cluster, [worker]) => {
    const { requests } = cluster.fake;
    const taskId = await cluster.startRemoteTask(createSubtasks(4));
    await waitUntil(() => requests.length === 4);
    await cluster.startWorker('replacement');
    await worker.kill();
    const retryMs = await measureMs(() => waitUntil(() => requests.length === 8));
    const cancelled = cluster.callToolOrThrow('task_cancel', { taskId });
    const cancelMs = await measureMs(() => waitUntil(() => requests.every(({ signal }) => signal.aborted)));
    await cancelled;
    return { 'retry after a kill, s (target 30)': retryMs / 1000, 'cancel, ms (target 2,000)': cancelMs };
  });

async function openQueue(project) {
  const projectDatabase = await openProjectDatabase(project);
  const queue = new AttemptQueue(projectDatabase);
  await queue.start();
  return { projectDatabase, queue };
}

/** Returns the function that stops it. Each job lasts `jobMs`, with five batches of messages and a bundle. */
async function startSimulatedWorker(project, onClaim) {
  const { projectDatabase, queue } = await openQueue(project);
  const registration = { id: randomUUID(), name: 'simulated', model: 'none', slotCount: SIMULATION.slotsPerWorker };
  const attemptIds = new Set();
  async function runJob({ id, taskKey }) {
    const batchCount = 5;
    for (let sequence = 1; sequence <= batchCount; sequence++) {
      await delay(SIMULATION.jobMs / batchCount);
      if (sequence === batchCount) await queue.saveBundle(taskKey, id, randomBytes(2000));
      await queue.appendMessages(id, [{ sequence, body: 'x'.repeat(1000), isRequest: false }], sequence === batchCount);
    }
    attemptIds.delete(id);
    void claiming.requestRun();
  }
  const claiming = new CoalescedTask(async () => {
    const knownIds = [...attemptIds];
    const freeSlotCount = registration.slotCount - knownIds.length;
    if (freeSlotCount === 0 || (await queue.claimAttempts(registration, freeSlotCount)) === 0) return;
    for (const attempt of (await queue.listHeldAttempts(registration.id, knownIds)).filter(({ job }) => job)) {
      attemptIds.add(attempt.id);
      onClaim(attempt.id);
      void runJob(attempt);
    }
  });
  await recordHeartbeat(projectDatabase, registration);
  const heartbeat = new CoalescedTask(async () => {
    await recordHeartbeat(projectDatabase, registration);
    void claiming.requestRun();
    await queue.listHeldAttempts(registration.id, [...attemptIds]);
  });
  const heartbeatTimer = setInterval(heartbeat.requestRun, 2000);
  queue.subscribeToJobs(claiming.requestRun);
  return async () => {
    clearInterval(heartbeatTimer);
    await heartbeat.requestRun();
    await claiming.requestRun();
    await queue.close();
  };
}

/** Keeps `slotCount` attempts outstanding until each slot has run `roundCount`. */
async function runSimulatedLead(project, slotCount, enqueueTimes) {
  const { projectDatabase, queue } = await openQueue(project);
  const taskKey = randomUUID();
  const attempts = new Map();
  const reading = new CoalescedTask(async () => {
    for (const { id, state, messages } of await queue.readProgress([...attempts.values()])) {
      attempts.get(id).messageCount += messages.length;
      if (state === 'lost') throw new Error(`The worker of the attempt ${id} missed its heartbeats.`);
      if (state !== 'finished') continue;
      attempts.get(id).resolve();
      attempts.delete(id);
    }
  });
  await queue.saveTask(taskKey);
  queue.subscribe(taskKey, reading.requestRun);
  const workerCheck = new CoalescedTask(async () => {
    await queue.markLostAttempts(taskKey);
    await findWaitingReason(projectDatabase);
    void reading.requestRun();
  });
  const checkTimer = setInterval(workerCheck.requestRun, 1000);
  async function runSlot(_, index) {
    await delay((index / slotCount) * SIMULATION.jobMs);
    for (let round = 0; round < SIMULATION.roundCount; round++) {
      const id = randomUUID();
      const { promise, resolve } = Promise.withResolvers();
      attempts.set(id, { id, messageCount: 0, resolve });
      enqueueTimes.set(id, performance.now());
      await queue.enqueueAttempt({
        id,
        taskKey,
        job: 'x'.repeat(2000),
        permissionMode: 'default',
        capUsd: 1,
        priority: 1,
      });
      await promise;
      await queue.readBundle(taskKey, id, 2 ** 20);
    }
  }
  await Promise.all(Array.from({ length: slotCount }, runSlot));
  clearInterval(checkTimer);
  await workerCheck.requestRun();
  await reading.requestRun();
  await queue.close();
}

async function measureQueue(postgres) {
  const { workerCount, slotsPerWorker, leadCount, roundCount, jobMs } = SIMULATION;
  const slotCount = workerCount * slotsPerWorker;
  setDatabaseUrl(postgres.getUrl({ database: await postgres.createDatabase() }));
  const project = findProject(createTempRepository({ 'README.md': '' }));
  const enqueueTimes = new Map();
  const claimTimes = [];
  const recordClaim = (attemptId) => claimTimes.push(performance.now() - enqueueTimes.get(attemptId));
  const stopFunctions = [];
  while (stopFunctions.length < workerCount) stopFunctions.push(await startSimulatedWorker(project, recordClaim));
  const runLead = () => runSimulatedLead(project, slotCount / leadCount, enqueueTimes);
  const totalMs = await measureMs(() => Promise.all(Array.from({ length: leadCount }, runLead)));
  const [{ count }] = await postgres.query('postgres', "SELECT count(*) FROM pg_stat_activity WHERE usename = 'alice'");
  await Promise.all(stopFunctions.map((stopWorker) => stopWorker()));
  if (claimTimes.length !== slotCount * roundCount) throw new Error(`${claimTimes.length} attempts were claimed.`);
  return {
    slots: slotCount,
    'jobs of 10 s': claimTimes.length,
    'total, s': totalMs / 1000,
    'with no queue overhead, s': ((roundCount + 1) * jobMs) / 1000,
    'enqueue to claim, median ms': getMedian(claimTimes),
    'p99 ms': claimTimes.toSorted((a, b) => a - b)[Math.floor(claimTimes.length * 0.99)],
    "workers' connections": Number(count),
  };
}

export async function runBenchmark() {
  const postgres = await startPostgres({ settings: { max_connections: 400 } });
  try {
    for (const measure of [measureScaling, measureDispatch, measureRecovery, measureQueue]) {
      printTable([await measure(postgres)]);
    }
  } finally {
    await postgres.close();
  }
}
