import { expect, test } from 'vitest';
import { createUserFixture, startTestProvider } from '../../usage/fixture.ts';
import { createErrorResponse, FALLBACK_MODEL } from './fixture.ts';

test('8 concurrent workers all succeed against a limit of 4 requests per second, without configuration', async () => {
  const acceptedTimes = [];
  const fake = await startTestProvider('gemini', () => {
    const now = Date.now();
    const waitMs = (acceptedTimes.at(-4) ?? 0) + 1000 - now;
    if (waitMs > 0) return createErrorResponse(429, { retryAfter: Math.ceil(waitMs / 1000) });
    acceptedTimes.push(now);
    return 'Done.';
  });
  const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
  const runWorker = async () => [
    (await proxy.sendMessage({ run: 'swarm' })).status,
    (await proxy.sendMessage({ run: 'swarm' })).status,
  ];

  const statuses = await Promise.all(Array.from({ length: 8 }, runWorker));

  expect(statuses.flat()).toEqual(Array(16).fill(200));
});

test('requestsPerMinute delays requests across processes, and does not affect other providers', async () => {
  const fakes = [await startTestProvider('gemini'), await startTestProvider('openrouter')];
  const user = createUserFixture({ fakes, settings: { requestsPerMinute: { gemini: 2 } } });
  const [proxy, otherProxy] = await Promise.all([user.startProxy(), user.startProxy()]);
  const events = await proxy.subscribeToEvents();
  await proxy.sendMessage();
  await otherProxy.sendMessage();

  proxy.sendMessage().catch(() => {});

  await expect.poll(() => events).toMatchObject([{ type: 'wait', reason: 'pacing', provider: 'gemini' }]);
  expect(events[0].seconds).toBeGreaterThan(30);
  expect((await proxy.sendMessage({ model: FALLBACK_MODEL })).status).toBe(200);
  expect(fakes[0].requests).toHaveLength(2);
  expect(await proxy.stop()).toEqual([0, null]);

  // The stopped proxy released its slot, so two more requests fit in the next minute.
  const otherEvents = await otherProxy.subscribeToEvents();
  for (const _ of [1, 2]) otherProxy.sendMessage().catch(() => {});
  await expect.poll(() => otherEvents).toHaveLength(2);
  expect(Math.max(...otherEvents.map(({ seconds }) => seconds))).toBeLessThanOrEqual(61);
});
