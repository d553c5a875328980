import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { describe, expect, test } from 'vitest';
import { testOnUnix } from '../support/platform.ts';
import { neverRespond } from '../support/scripted-model.ts';
import { createUserFixture, startTestProvider } from './fixture.ts';

const usage = { input: 10_000, output: 2000 };

describe('request cost', () => {
  test("is the provider's reported cost or else the list price, and is recorded without the request's text", async () => {
    const gemini = await startTestProvider('gemini', () => ({
      text: 'a private answer',
      usage: { ...usage, cached: 4000 },
    }));
    const openrouter = await startTestProvider('openrouter', () => ({
      text: 'Done.',
      usage: { ...usage, cost: 0.0123 },
    }));
    const anthropic = await startTestProvider('anthropic', () => ({ text: 'Done.', usage }));
    const user = createUserFixture({ fakes: [gemini, openrouter, anthropic] });
    const proxy = await user.startProxy(['-p', 'gemini']);

    await proxy.sendMessage({
      text: 'a private question',
      run: 'one',
      headers: { 'x-roundhouse-origin': 'conversation' },
    });
    await proxy.sendMessage({
      model: 'openrouter:deepseek/deepseek-v4.1-flash',
      headers: { 'x-roundhouse-origin': 'swarm' },
    });
    await (await proxy.postMessage({ model: 'anthropic:claude-opus-5-6', stream: true })).text();

    const report = await user.getUsageReport();
    const geminiUsage = report.models.find(({ model }) => model.startsWith('gemini')).usage;
    expect(geminiUsage).toMatchObject({ cache_read_input_tokens: 4000, output_tokens: 2000 });
    expect(report.models.map(({ model, costUsd }) => [model, costUsd])).toEqual([
      ['anthropic:claude-opus-5-6', 0.08],
      ['gemini:gemini-3.8-flash', expect.closeTo((geminiUsage.input_tokens * 1.5 + 4000 * 0.15 + 2000 * 7.5) / 1e6, 9)],
      ['openrouter:deepseek/deepseek-v4.1-flash', 0.0123],
    ]);
    expect(report.origins.map(({ origin }) => origin)).toEqual(['client', 'conversation', 'swarm']);

    const files = readdirSync(user.home).filter((name) => name.startsWith('ledger'));
    for (const name of files) expect(readFileSync(path.join(user.home, name), 'latin1')).not.toMatch(/private/);
    if (process.platform !== 'win32') expect(statSync(path.join(user.home, 'ledger.db')).mode & 0o077).toBe(0);
  });

  test('uses the prices setting, and is null for a model with no known price', async () => {
    const fake = await startTestProvider('gemini', () => ({ text: 'Done.', usage }));
    const prices = { 'gemini:gemini-3.8-flash': { input: 100, output: 1000 } };
    const user = createUserFixture({ fakes: [fake], settings: { prices } });
    const proxy = await user.startProxy();

    await proxy.sendMessage({ run: 'priced' });
    await proxy.sendMessage({ run: 'mixed' });
    expect((await proxy.sendMessage({ run: 'mixed', model: 'gemini:gemini-9-novel' })).status).toBe(200);

    expect((await proxy.getRunSpend({ run: 'priced' })).costUsd).toBe(3);
    expect(await proxy.getRunSpend({ run: 'mixed' })).toMatchObject({ costUsd: null, usage: { output_tokens: 4000 } });
    expect((await user.getUsageReport()).today).toMatchObject({ costUsd: null, knownCostUsd: 6, unpricedRequests: 1 });
    expect((await user.runCommand(['usage'])).stdout).toMatch(/gemini:gemini-9-novel .* unknown$/m);
  });

  test('is totaled per run, and per task or subtask by part prefix', async () => {
    const fake = await startTestProvider('openrouter', () => ({ text: 'Done.', usage: { cost: 0.01 } }));
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy();
    for (const part of ['', 'task/a', 'task/a', 'task/ab', 'task2/a']) {
      await proxy.sendMessage({ run: 'run', headers: { 'x-roundhouse-part': part } });
    }
    const getPartCost = async (part) => (await proxy.getRunSpend({ run: 'run', ...(part && { part }) })).costUsd;
    expect(await Promise.all(['', 'task', 'task/', 'task/a', 't%'].map(getPartCost))).toEqual([
      0.05, 0.03, 0.03, 0.02, 0,
    ]);
  });

  test('is estimated when the client disconnects before or after the first token', async () => {
    const frame = { choices: [{ index: 0, delta: { content: 'word '.repeat(400) } }] };
    const sendPartialStream = (response) =>
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write(`data: ${JSON.stringify(frame)}\n\n`);
    const fake = await startTestProvider('openrouter', (request) =>
      request.lastText.startsWith('late') ? { raw: sendPartialStream } : neverRespond(),
    );
    const user = createUserFixture({ fakes: [fake] });
    const proxy = await user.startProxy();

    const earlyAbort = new AbortController();
    const abortedRequest = proxy
      .postMessage({ text: 'early '.repeat(1000), stream: true, signal: earlyAbort.signal })
      .catch(() => {});
    await expect.poll(() => fake.requests).toHaveLength(1);
    earlyAbort.abort();
    await abortedRequest;
    for await (const bytes of (await proxy.postMessage({ text: 'late '.repeat(1000), stream: true })).body) {
      if (Buffer.from(bytes).includes('word')) break;
    }

    await expect.poll(async () => (await user.getUsageReport()).today.estimatedRequests).toBe(2);
    const { today } = await user.getUsageReport();
    expect(today.usage.input_tokens).toBeGreaterThan(2000);
    expect(today.usage.output_tokens).toBeGreaterThan(300);
    expect(today.costUsd).toBeGreaterThan(0);
  });

  test('is not recorded when the provider rejects the request', async () => {
    const fake = await startTestProvider('gemini', () => ({ error: { status: 400 } }));
    const user = createUserFixture({ fakes: [fake] });
    await (await user.startProxy()).sendMessage({ run: 'run' });
    expect((await user.getUsageReport()).today).toMatchObject({ requests: 0, costUsd: 0 });
  });
});

test('every completed request is in the ledger after the proxy receives SIGKILL', async () => {
  const fake = await startTestProvider('openrouter', () => ({ text: 'Done.', usage: { cost: 0.01 } }));
  const user = createUserFixture({ fakes: [fake] });
  const proxy = await user.startProxy();
  const sendRequest = async (_, index) =>
    (await proxy.postMessage({ stream: index % 2 === 0, run: index % 3 ? 'run' : '' })).text();

  await Promise.all(Array.from({ length: 30 }, sendRequest));
  await proxy.stop('SIGKILL');

  expect((await user.getUsageReport()).today).toMatchObject({ requests: 30, costUsd: 0.3, estimatedRequests: 0 });
});

describe('an unusable ledger', () => {
  testOnUnix('blocks capped requests when its file cannot grow, and keeps every earlier charge', async () => {
    const fake = await startTestProvider('openrouter', () => ({ text: 'Done.', usage: { cost: 0.01 } }));
    const user = createUserFixture({ fakes: [fake] });
    // A file size limit simulates a full disk for one process.
    const proxy = await user.startProxy([], {}, ['sh', '-c', 'ulimit -f 400; exec "$@"', 'sh']);

    let response = await proxy.sendMessage({ run: 'run' });
    while (response.status === 200) response = await proxy.sendMessage({ run: 'run' });

    expect(response.body.error.message).toMatch(/Nothing was sent.*ledger\.db.*disk/);
    expect(fake.requests.length).toBeGreaterThan(0);
    const completedCount = fake.requests.length;
    await proxy.stop('SIGKILL');
    expect((await user.getUsageReport()).today.requests).toBe(completedCount);
  });

  test('when corrupt, blocks capped requests with a remediation, allows others with a warning, and records them after repair', async () => {
    const fake = await startTestProvider('openrouter', () => ({ text: 'Done.', usage: { cost: 0.01 } }));
    const user = createUserFixture({ fakes: [fake] });
    const file = path.join(user.home, 'ledger.db');
    const garbage = 'not a database '.repeat(1000);
    writeFileSync(file, garbage);
    const proxy = await user.startProxy();

    const capped = await proxy.sendMessage({ run: 'run' });
    expect(capped.status).toBe(402);
    expect(capped.body.error.message).toMatch(/Nothing was sent.*ledger\.db is damaged.*move it aside/);
    expect(fake.requests).toHaveLength(0);
    expect((await proxy.sendMessage()).status).toBe(200);
    await expect.poll(proxy.log).toMatch(/Spending cannot be recorded.*damaged/);
    expect(await user.runCommand(['usage'])).toMatchObject({ code: 1, stderr: expect.stringContaining('damaged') });
    expect(readFileSync(file, 'utf8')).toBe(garbage);

    rmSync(file);
    expect((await proxy.sendMessage({ run: 'run' })).status).toBe(200);
    expect((await user.getUsageReport()).today.costUsd).toBe(0.02);
  });

  test('when locked, delays only capped requests, and loses no charge', async () => {
    const fake = await startTestProvider('openrouter', () => ({ text: 'Done.', usage: { cost: 0.01 } }));
    const user = createUserFixture({ fakes: [fake] });
    const proxy = await user.startProxy();
    await proxy.sendMessage({ text: 'first' });
    const lockHolder = new DatabaseSync(path.join(user.home, 'ledger.db'));
    lockHolder.exec('BEGIN IMMEDIATE');

    const capped = proxy.sendMessage({ text: 'capped', run: 'run' });
    for (const text of ['second', 'third']) expect((await proxy.sendMessage({ text })).status).toBe(200);
    lockHolder.close();

    expect((await capped).status).toBe(200);
    expect(fake.requests.map(({ lastText }) => lastText)).toEqual(['first', 'second', 'third', 'capped']);
    expect((await user.getUsageReport()).today.costUsd).toBe(0.04);
  });

  test('is not modified if it has a newer schema version', async () => {
    const user = createUserFixture();
    const file = path.join(user.home, 'ledger.db');
    const database = new DatabaseSync(file);
    database.exec('CREATE TABLE future (a); PRAGMA user_version = 99');
    database.close();
    const before = readFileSync(file);
    expect(await user.runCommand(['usage'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('newer Roundhouse'),
    });
    expect(readFileSync(file)).toEqual(before);
  });
});
