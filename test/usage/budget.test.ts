import Anthropic from '@anthropic-ai/sdk';
import { describe, expect, test } from 'vitest';
import { createDeferredResponse, neverRespond } from '../support/scripted-model.ts';
import { createUserFixture, recordCharges, startTestProvider, withTestLedger } from './fixture.ts';

// 1,000 output tokens cost $0.10 and input is free, which keeps the expected totals simple.
const prices = { 'gemini:gemini-3.8-flash': { input: 0, output: 100 } };
const getMaxOutputTokens = (request) => request.body.generationConfig.maxOutputTokens;
const respondWithMaxOutput = (request) => ({
  text: 'Done.',
  delayMs: 20,
  usage: { output: getMaxOutputTokens(request) },
});
const runConcurrently = (count, send) => Promise.all(Array.from({ length: count }, (_, index) => send(index)));

describe('the run cap', () => {
  test('defaults to $5, applies per run, and can be raised by a request header', async () => {
    const fake = await startTestProvider('gemini', respondWithMaxOutput);
    const proxy = await createUserFixture({ fakes: [fake], settings: { prices } }).startProxy();
    const sendRunMessage = (options) => proxy.sendMessage({ run: 'run', max_tokens: 30_000, ...options });

    await sendRunMessage();
    await sendRunMessage();
    const rejected = await sendRunMessage();

    expect(fake.requests.map(getMaxOutputTokens)).toEqual([30_000, 20_000]);
    expect(rejected).toMatchObject({ status: 402, code: 'run_cap_reached' });
    expect(rejected.body.error.message).toMatch(/cap of \$5\.00 is reached.*--max-cost/);
    expect((await sendRunMessage({ cap: 10 })).status).toBe(200);
    expect((await sendRunMessage({ run: 'another' })).status).toBe(200);
  });

  test('is not exceeded by 40 concurrent requests through two proxy processes', async () => {
    const fake = await startTestProvider('gemini', respondWithMaxOutput);
    const user = createUserFixture({ fakes: [fake], settings: { prices } });
    const proxies = await runConcurrently(2, () => user.startProxy());

    const responses = await runConcurrently(40, (index) => proxies[index % 2].sendMessage({ run: 'swarm', cap: 0.55 }));

    expect(responses.filter(({ status }) => status === 200)).toHaveLength(6);
    expect(responses.filter(({ code }) => code === 'run_cap_reached')).toHaveLength(34);
    const { costUsd } = await proxies[0].getRunSpend({ run: 'swarm' });
    expect(costUsd).toBeLessThanOrEqual(0.55);
    expect(costUsd).toBeGreaterThan(0.549);
  });

  test('queues requests while other reservations use the remaining budget', async () => {
    const deferred = createDeferredResponse({ text: 'Done.', usage: { output: 10 } });
    const fake = await startTestProvider('gemini', deferred);
    const proxy = await createUserFixture({ fakes: [fake], settings: { prices } }).startProxy();
    const events = await proxy.subscribeToEvents();

    const responses = runConcurrently(12, () => proxy.sendMessage({ run: 'swarm', cap: 0.25 }));
    await expect.poll(() => events.filter(({ reason }) => reason === 'cap')).toHaveLength(10);
    await expect.poll(() => fake.requests).toHaveLength(2);
    deferred.release();

    expect((await responses).map(({ status }) => status)).toEqual(Array(12).fill(200));
    expect(fake.requests.map(getMaxOutputTokens)).toEqual(Array(12).fill(1000));
  });

  test('does not send a queued request after its client disconnects', async () => {
    const deferred = createDeferredResponse();
    const fake = await startTestProvider('gemini', deferred);
    const proxy = await createUserFixture({ fakes: [fake], settings: { prices } }).startProxy();
    const events = await proxy.subscribeToEvents();
    const run = { run: 'run', cap: 0.15 };
    const first = proxy.sendMessage(run);
    await expect.poll(() => fake.requests).toHaveLength(1);

    const abortController = new AbortController();
    const queued = proxy.sendMessage({ ...run, text: 'aborted', signal: abortController.signal }).catch(() => {});
    await expect.poll(() => events).toHaveLength(1);
    abortController.abort();
    await queued;
    const last = proxy.sendMessage(run);
    await expect.poll(() => events).toHaveLength(2);
    deferred.release();

    await Promise.all([first, last]);
    expect(fake.requests.map(({ lastText }) => lastText)).toEqual(['Hello', 'Hello']);
  });

  test('lowers max_tokens to fit a small remaining budget', async () => {
    const fake = await startTestProvider('anthropic');
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    const request = { model: 'claude-sonnet-4-5', max_tokens: 32_000 };

    expect((await proxy.sendMessage({ ...request, run: 'small', cap: 0.05 })).status).toBe(200);
    expect((await proxy.sendMessage({ ...request, run: 'tiny', cap: 0.005 })).status).toBe(200);

    const [small, tiny] = fake.requests.map(({ body }) => body.max_tokens);
    expect(small).toBeGreaterThan(3000);
    expect(small * 15e-6).toBeLessThan(0.05);
    expect(tiny * 15e-6).toBeLessThan(0.005);
  });

  test('rejects a prompt whose input cost alone exceeds it, without an upstream request', async () => {
    const fake = await startTestProvider('gemini');
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    const response = await proxy.sendMessage({ run: 'run', cap: 0.01, text: 'word '.repeat(20_000) });
    expect(response.body.error.message).toMatch(/\$0\.00 is used, and the next request may cost \$0\.15/);
    expect(fake.requests).toHaveLength(0);
  });

  test('holds when the provider reports a higher cost than the list price', async () => {
    const fake = await startTestProvider('openrouter', () => ({ text: 'Done.', usage: { cost: 0.02 } }));
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    await proxy.sendMessage({ run: 'run', cap: 0.09 });
    await runConcurrently(10, () => proxy.sendMessage({ run: 'run', cap: 0.09 }));
    expect((await proxy.getRunSpend({ run: 'run' })).costUsd).toBe(0.08);
  });

  test('holds for concurrent prompts that use one token per byte', async () => {
    const fake = await startTestProvider('gemini', ({ bytes }) => ({
      text: 'Done.',
      delayMs: 200,
      usage: { input: bytes },
    }));
    const settings = { prices: { 'gemini:gemini-3.8-flash': { input: 10, output: 0 } } };
    const proxy = await createUserFixture({ fakes: [fake], settings }).startProxy();

    await runConcurrently(12, () => proxy.sendMessage({ run: 'run', cap: 0.45, text: '7'.repeat(10_000) }));

    expect(fake.requests).toHaveLength(4);
    expect((await proxy.getRunSpend({ run: 'run' })).costUsd).toBeLessThan(0.45);
  });

  test('limits tokens instead of cost for a hosted model with no known price', async () => {
    const fake = await startTestProvider('gemini', respondWithMaxOutput);
    const proxy = await createUserFixture({ fakes: [fake], settings: { unpricedTokensPerUsd: 500 } }).startProxy([
      '-m',
      'gemini-9-novel',
    ]);

    const responses = await runConcurrently(6, () => proxy.sendMessage({ run: 'run' }));

    expect(responses.filter(({ status }) => status === 200)).toHaveLength(3);
    expect(responses.find(({ status }) => status === 402).body.error.message).toContain('a cap of 2,500 tokens');
  });

  test('applies to external clients only if the proxy was started with --max-cost', async () => {
    const fake = await startTestProvider('gemini', respondWithMaxOutput);
    const user = createUserFixture({ fakes: [fake], settings: { prices, maxCostPerRun: 0.1 } });
    const [uncapped, capped] = await Promise.all([user.startProxy(), user.startProxy(['--max-cost', '0.2'])]);

    expect((await runConcurrently(4, () => uncapped.sendMessage())).map(({ status }) => status)).toEqual([
      200, 200, 200, 200,
    ]);
    expect((await capped.sendMessage()).status).toBe(200);
    expect((await capped.sendMessage({ run: 'own', cap: 100 })).status).toBe(200);
    expect((await capped.sendMessage({ run: 'yet another', cap: 100 })).code).toBe('run_cap_reached');

    let requestCount = 0;
    const fetchAndCount = (...args) => ++requestCount && fetch(...args);
    const client = new Anthropic({ baseURL: capped.url, apiKey: capped.token, fetch: fetchAndCount });
    const message = { model: 'claude-sonnet-5-6', max_tokens: 100, messages: [{ role: 'user', content: 'Hello' }] };
    await expect(client.messages.create(message)).rejects.toMatchObject({ status: 402 });
    expect(requestCount).toBe(1);
  });

  test('gives HTTP 400 naming x-roundhouse-run-cap for an invalid amount or a missing run id', async () => {
    const fake = await startTestProvider('gemini');
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    for (const options of [...['NaN', '-1', 'Infinity', '0'].map((cap) => ({ run: 'run', cap })), { cap: 1 }]) {
      const { status, body } = await proxy.sendMessage(options);
      expect(status).toBe(400);
      expect(body.error.message).toContain('x-roundhouse-run-cap');
    }
    expect(fake.requests).toHaveLength(0);
  });
});

describe('the daily cap', () => {
  const settings = { prices, maxCostPerDay: 0.3 };

  test('applies across processes, runs and external clients until it is raised for the day', async () => {
    const fake = await startTestProvider('gemini', respondWithMaxOutput);
    const user = createUserFixture({ fakes: [fake], settings });
    recordCharges(user.home, [[1, 'gemini:gemini-3.8-flash', 'client', {}, 50]]);
    const proxies = await runConcurrently(2, () => user.startProxy());

    const responses = await runConcurrently(20, (index) =>
      proxies[index % 2].sendMessage(index % 3 ? { run: `run ${index}` } : {}),
    );

    const rejected = responses.filter(({ status }) => status !== 200);
    expect(rejected.map(({ code }) => code)).toEqual(Array(17).fill('daily_cap_reached'));
    expect(rejected[0].headers.get('x-should-retry')).toBe('false');
    expect((await user.getUsageReport()).today.costUsd).toBeCloseTo(0.3, 3);

    expect((await user.runCommand(['usage', '--allow', '0.1'])).stderr).toBe("Today's cap is now $0.40.\n");
    expect((await proxies[0].sendMessage()).status).toBe(200);
    expect((await proxies[1].sendMessage()).code).toBe('daily_cap_reached');

    const approvedResponses = await runConcurrently(3, () =>
      proxies[1].sendMessage({ headers: { 'x-roundhouse-past-daily-cap': '0.3' } }),
    );
    expect(approvedResponses.map(({ status }) => status)).toEqual([200, 200, 200]);
    expect((await user.getUsageReport()).dailyCap.usd).toBeCloseTo(0.7, 6);
  });

  test('takes effect in a running proxy when set in settings.json or by the editor', async () => {
    const fake = await startTestProvider('gemini');
    const user = createUserFixture({ fakes: [fake] });
    recordCharges(user.home, [[0, 'gemini:gemini-3.8-flash', 'client', {}, 2]]);
    const proxy = await user.startProxy();
    const getStatus = async () => (await proxy.sendMessage()).status;
    expect(await getStatus()).toBe(200);

    user.writeSettings({ maxCostPerDay: 1 });
    await expect.poll(getStatus).toBe(402);
    user.writeSettings({ maxCostPerDay: 'lots' });
    await expect.poll(proxy.log).toMatch(/earlier settings remain in effect.*maxCostPerDay/);
    expect(await getStatus()).toBe(402);
    user.writeSettings({});
    await expect.poll(getStatus).toBe(200);

    withTestLedger(user.home, (ledger) => ledger.setEditorCap(1));
    await expect.poll(getStatus).toBe(402);
  });

  test('allows a free model when reached, and does not trigger fallback', async () => {
    const gemini = await startTestProvider('gemini');
    const openrouter = await startTestProvider('openrouter');
    const freePrices = { 'openrouter:deepseek/deepseek-v4.1-flash': { input: 0, output: 0 } };
    const user = createUserFixture({
      fakes: [gemini, openrouter],
      settings: { maxCostPerDay: 1, prices: freePrices, fallback: Object.keys(freePrices) },
    });
    recordCharges(user.home, [[0, 'gemini:gemini-3.8-flash', 'client', {}, 1]]);
    const proxy = await user.startProxy();

    expect((await proxy.sendMessage()).code).toBe('daily_cap_reached');
    expect(openrouter.requests).toHaveLength(0);
    expect((await proxy.sendMessage({ model: Object.keys(freePrices)[0] })).status).toBe(200);
  });

  test("charges a killed process's request by estimate, and releases its reservation", async () => {
    const fake = await startTestProvider('gemini', (request) =>
      request.lastText === 'never answered' ? neverRespond() : 'Done.',
    );
    const user = createUserFixture({ fakes: [fake], settings });
    const [killedProxy, survivingProxy] = await runConcurrently(2, () => user.startProxy());
    const events = await survivingProxy.subscribeToEvents();
    const lostRequest = killedProxy.sendMessage({ text: 'never answered', max_tokens: 3000 }).catch(() => {});
    await expect.poll(() => fake.requests).toHaveLength(1);
    const queued = survivingProxy.sendMessage();
    await expect.poll(() => events).toMatchObject([{ reason: 'cap' }]);

    await killedProxy.stop('SIGKILL');
    await lostRequest;

    expect((await queued).status).toBe(200);
    expect((await user.getUsageReport()).today).toMatchObject({ requests: 2, estimatedRequests: 1, costUsd: 0.1044 });
  });
});
