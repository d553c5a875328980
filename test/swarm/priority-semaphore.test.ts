import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PrioritySemaphore } from '../../src/swarm/priority-semaphore.ts';

test('never exceeds maxCount and releases every permit, for any interleaving of child jobs and aborts', async () => {
  const jobArbitrary = fc.record({ priority: fc.nat(3), childCount: fc.nat(3), isAborted: fc.boolean() });
  const property = fc.asyncProperty(
    fc.scheduler(),
    fc.integer({ min: 1, max: 3 }),
    fc.array(jobArbitrary, { maxLength: 6 }),
    async (scheduler, maxCount, jobs) => {
      const semaphore = new PrioritySemaphore();
      const limit = { activeCount: 0, maxCount };
      let runningCount = 0;
      let peakConcurrency = 0;
      let nextHolderId = 0;
      const simulateWork = async (signal) => {
        if (signal.aborted) return;
        peakConcurrency = Math.max(peakConcurrency, ++runningCount);
        await scheduler.schedule(Promise.resolve());
        runningCount--;
      };
      const runJob = async (priority, childCount, signal) => {
        const holder = { id: String(nextHolderId++) };
        const request = { limits: [limit], priority, signal, selectHolder: () => holder };
        const permit = await semaphore.acquire(request).catch(() => undefined);
        if (!permit) return;
        await simulateWork(signal);
        await permit.releaseDuring(() =>
          Promise.all(Array.from({ length: childCount }, () => runJob(priority, 0, signal))),
        );
        await simulateWork(signal);
        permit.release();
      };
      const jobPromises = jobs.map(({ priority, childCount, isAborted }) => {
        const controller = new AbortController();
        if (isAborted) void scheduler.schedule(Promise.resolve()).then(() => controller.abort());
        return runJob(priority, childCount, controller.signal);
      });
      await scheduler.waitFor(Promise.all(jobPromises));
      expect(peakConcurrency).toBeLessThanOrEqual(maxCount);
      expect(limit.activeCount).toBe(0);
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 100 });
});
