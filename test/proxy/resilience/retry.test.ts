import { describe, expect, test } from 'vitest';
import { createUserFixture, startTestProvider } from '../../usage/fixture.ts';
import { createErrorResponse } from './fixture.ts';

describe('a transient error', () => {
  test.each(['anthropic', 'gemini', 'openrouter'])('from %s is retried after its Retry-After delay', async (name) => {
    const requestTimes = [];
    const fake = await startTestProvider(name, () =>
      requestTimes.push(Date.now()) === 1 ? createErrorResponse(429, { retryAfter: 1 }) : 'Done.',
    );
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    const events = await proxy.subscribeToEvents();

    expect((await proxy.sendMessage({ run: 'run' })).status).toBe(200);

    expect(requestTimes[1] - requestTimes[0]).toBeGreaterThan(990);
    await expect
      .poll(() => events)
      .toEqual([{ type: 'wait', reason: 'rate_limit', provider: name, seconds: 1, run: 'run' }]);
  });

  test('is retried twice for an external client and then returned, and includes a dropped connection', async () => {
    const droppedConnection = { raw: (response) => response.destroy() };
    const fake = await startTestProvider('gemini', [
      droppedConnection,
      'Done.',
      createErrorResponse(500),
      createErrorResponse(503),
      createErrorResponse(503),
    ]);
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();

    expect((await proxy.sendMessage()).status).toBe(200);
    expect((await proxy.sendMessage()).status).toBe(529);

    expect(fake.requests).toHaveLength(5);
    expect(proxy.log()).toMatch('Waiting 1 s: gemini is failing.');
  });

  test('is retried more than twice in a Roundhouse run, which has no client-side retries', async () => {
    const fake = await startTestProvider('gemini', [
      ...Array(3).fill(createErrorResponse(429, { retryAfter: 0.01 })),
      'Done.',
    ]);
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    expect((await proxy.sendMessage({ run: 'run' })).status).toBe(200);
  });

  test('of HTTP 429 without a delay is retried beyond maxRetries for 60 s after the last success', async () => {
    const rateLimitError = createErrorResponse(429);
    const fake = await startTestProvider('gemini', [
      rateLimitError,
      rateLimitError,
      'Done.',
      rateLimitError,
      rateLimitError,
      'Done.',
    ]);
    const proxy = await createUserFixture({ fakes: [fake], settings: { maxRetries: 1 } }).startProxy();
    const getStatus = async () => (await proxy.sendMessage({ run: 'run' })).status;
    expect(await getStatus()).toBe(429);
    expect(await getStatus()).toBe(200);
    expect(await getStatus()).toBe(200);
  });

  test('is not retried after the response stream has started', async () => {
    const frame = { choices: [{ index: 0, delta: { content: 'Half' } }] };
    const sendPartialStream = (response) =>
      response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${JSON.stringify(frame)}\n\n`);
    const fake = await startTestProvider('openrouter', () => ({ raw: sendPartialStream }));
    const user = createUserFixture({ fakes: [fake] });

    const events = await (await (await user.startProxy()).postMessage({ stream: true })).text();

    expect(events).toMatch(/Half.*event: error/s);
    expect(fake.requests).toHaveLength(1);
    expect((await user.getUsageReport()).today).toMatchObject({ requests: 1, estimatedRequests: 1 });
  });

  test('is not retried for a delay over 60 s, a daily quota or HTTP 400', async () => {
    const script = [
      createErrorResponse(429, { retryAfter: 61 }),
      createErrorResponse(429, { retryAfter: 2, daily: true }),
      createErrorResponse(400),
      'Done.',
    ];
    const fake = await startTestProvider('gemini', script);
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();

    const longDelayResponse = await proxy.sendMessage();
    const daily = await proxy.sendMessage();

    expect(longDelayResponse.status).toBe(429);
    expect(longDelayResponse.headers.get('retry-after')).toBe('61');
    expect(daily.status).toBe(429);
    expect(daily.headers.get('x-should-retry')).toBe('false');
    expect(Number(daily.headers.get('retry-after'))).toBeGreaterThanOrEqual(2);
    expect((await proxy.sendMessage()).status).toBe(400);
    expect((await proxy.sendMessage()).status).toBe(200);
  });

  test('is not retried if the client disconnects during the delay', async () => {
    const fake = await startTestProvider('gemini', [createErrorResponse(429, { retryAfter: 2 }), 'Done.']);
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    const events = await proxy.subscribeToEvents();
    const abortController = new AbortController();
    const abortedRequest = proxy.sendMessage({ text: 'aborted', signal: abortController.signal }).catch(() => {});
    await expect.poll(() => events).toHaveLength(1);
    abortController.abort();
    await abortedRequest;

    expect((await proxy.sendMessage()).status).toBe(200);
    expect(fake.requests.map(({ lastText }) => lastText)).toEqual(['aborted', 'Hello']);
  });
});
