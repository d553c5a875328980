// Independent subtasks of two responses each (create a file, then finish), against a model that takes 1.5 s per response.
// A worker that creates it with a command needs a whole checkout and a sandbox; one that uses Write needs neither.
// Times run from `task_orchestrate` to the end of `swarm_status`, in a fresh `roundhouse mcp`, so they include the
// start of its proxy, the snapshot, worktrees and merging. Memory is that process and its descendants.
import { execFile } from 'node:child_process';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { listDescendants } from '../test/support/processes.ts';
import { neverRespond } from '../test/support/scripted-model.ts';
import { createTempRepository } from '../test/support/temporary-directory.ts';
import { createPlan, mockBashCall, mockWriteCall, startSwarmFixture } from '../test/swarm/fixture.ts';
import { getMedian, printTable } from './report.ts';

const RESPONSE_DELAY_MS = 1500;
const PARALLEL_RUNS = 3;
const CALLS = {
  Write: (subtaskId) => mockWriteCall(`new/${subtaskId}.js`),
  Bash: (subtaskId) => mockBashCall(`mkdir new && echo ${subtaskId} > new/${subtaskId}.js`),
};

const createWorkerScript = (tool) => ({
  default: [
    (_, subtaskId) => ({ ...CALLS[tool](subtaskId), delayMs: RESPONSE_DELAY_MS }),
    { text: 'Done.', delayMs: RESPONSE_DELAY_MS },
  ],
});

const createSubtasks = (count) => createPlan(...Array.from({ length: count }, (_, index) => `s${index}`));

function createRepository(count) {
  const createSource = (index) => `export const value${index} = ${index};\n`.repeat(40);
  return createTempRepository(
    Object.fromEntries(
      Array.from({ length: count }, (_, index) => [`src/m${index % 100}/f${index}.js`, createSource(index)]),
    ),
  );
}

async function withSwarmFixture(scripts, directory, callback) {
  const closers = [];
  try {
    return await callback(await startSwarmFixture((close) => closers.unshift(close), scripts, { directory }));
  } finally {
    for (const close of closers) await close();
  }
}

async function measureTaskSeconds(swarm, count, strategy) {
  const start = performance.now();
  const task = await swarm.runTask(createSubtasks(count), { strategy, maxAgents: count });
  const seconds = (performance.now() - start) / 1000;
  const merged = swarm.runGit('ls-tree', '--name-only', `${task.branch}:new`).split('\n').length;
  if (task.status !== 'completed' || merged !== count) throw new Error(`The task ${task.status}: ${task.error}`);
  return seconds;
}

async function getProcessTreeMb(pid) {
  // A child that is forked but has not yet started its program shares the server's memory.
  const pids = [
    pid,
    ...listDescendants(pid)
      .filter(({ command }) => !command.includes('cli.js'))
      .map((child) => child.pid),
  ];
  const { stdout } = await promisify(execFile)('ps', ['-o', 'rss=', '-p', pids.join()]);
  return stdout
    .trim()
    .split(/\s+/)
    .reduce((sum, kilobytes) => sum + kilobytes / 1024, 0);
}

async function measure32Workers(swarm) {
  let [peak, isDone] = [0, false];
  const running = measureTaskSeconds(swarm, 32, 'parallel').finally(() => {
    isDone = true;
  });
  for (; !isDone; await delay(250)) peak = Math.max(peak, await getProcessTreeMb(swarm.pid));
  return { '32 at once, s': await running, 'their peak MB (target 400)': peak };
}

async function measureCancellation(swarm) {
  const taskId = await swarm.startTask(createSubtasks(8));
  const other = await swarm.startServer();
  while (swarm.fake.requests.length < 8) await delay(20);
  const start = performance.now();
  const cancelled = other.callToolOrThrow('task_cancel', { taskId });
  while (!swarm.fake.requests.every(({ signal }) => signal.aborted)) await delay(5);
  const ms = performance.now() - start;
  await cancelled;
  return ms;
}

async function measureSwarm(directory, tool) {
  const measureStrategy = (strategy) =>
    withSwarmFixture(createWorkerScript(tool), directory, (swarm) => measureTaskSeconds(swarm, 8, strategy));
  const sequential = await measureStrategy('sequential');
  const times = [];
  while (times.length < PARALLEL_RUNS) times.push(await measureStrategy('parallel'));
  return {
    '8 in sequence, s': sequential,
    '8 at once, s': getMedian(times),
    'speed-up (target 6.5)': sequential / getMedian(times),
    ...(await withSwarmFixture(createWorkerScript(tool), directory, measure32Workers)),
  };
}

export async function runBenchmark() {
  const [speeds, cancels] = [[], []];
  for (const files of [100, 10_000]) {
    const directory = createRepository(files);
    for (const tool of Object.keys(CALLS)) speeds.push({ files, tool, ...(await measureSwarm(directory, tool)) });
    const ms = await withSwarmFixture({ default: neverRespond }, directory, measureCancellation);
    cancels.push({ files, 'cancel from another process, ms (target 1,000)': ms });
  }
  printTable(speeds);
  printTable(cancels);
}
