import { setTimeout as delay } from 'node:timers/promises';
import { afterAll, onTestFinished } from 'vitest';
import { startSwarmFixture } from './fixture.ts';

/** Starts a swarm fixture that is closed when the current test finishes. */
export const startTestSwarm = (script, options) => startSwarmFixture((close) => onTestFinished(close), script, options);

/**
 * Returns `acquireSwarm(script)`, a faster `startTestSwarm` that reuses one server and repository for the tests of the
 * enclosing suite. A test sees only its own model requests, but the tasks and branches of earlier tests remain.
 */
export function useSharedSwarm() {
  const currentScript = {};
  const closeFunctions = [];
  let swarm: Awaited<ReturnType<typeof startSwarmFixture>> | undefined;

  async function closeSwarm() {
    swarm = undefined;
    for (const close of closeFunctions.splice(0).reverse()) await close();
  }

  /** A failed test or an active task could affect the next test, which therefore gets a new server. */
  async function releaseSwarm({ task }) {
    if (task.result.state === 'fail') return closeSwarm();
    const { tasks } = await swarm.callToolOrThrow('swarm_status', {});
    if (tasks.some(({ status }) => status !== 'completed' && status !== 'failed')) await closeSwarm();
  }

  afterAll(closeSwarm);
  return async function acquireSwarm(script = {}) {
    for (const role of Object.keys(currentScript)) delete currentScript[role];
    Object.assign(currentScript, script);
    swarm ??= await startSwarmFixture((close) => closeFunctions.push(close), currentScript);
    swarm.fake.requests.length = 0;
    swarm.fake.rejections.length = 0;
    onTestFinished(releaseSwarm);
    return swarm;
  };
}

/** Waits long enough for an unexpected event to occur, before a test asserts that it did not. */
export const waitForStrayEvents = () => delay(500);

/**
 * Creates a response that blocks until `batchSize` requests have arrived, or the last of `totalCount`. Its
 * `peakConcurrency` property is the highest number of requests that were open together.
 */
export function createBarrierResponse(batchSize, totalCount) {
  let openCount = 0;
  let receivedCount = 0;
  let barrier = Promise.withResolvers();
  const waitAtBarrier = async () => {
    waitAtBarrier.peakConcurrency = Math.max(waitAtBarrier.peakConcurrency, ++openCount);
    const { promise, resolve } = barrier;
    if (++receivedCount % batchSize === 0 || receivedCount === totalCount) {
      barrier = Promise.withResolvers();
      setTimeout(resolve, 200);
    }
    await promise;
    openCount--;
  };
  waitAtBarrier.peakConcurrency = 0;
  return waitAtBarrier;
}
