import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { createTempRepository } from '../support/temporary-directory.ts';
import { createUserFixture, recordCharges, startTestProvider } from '../usage/fixture.ts';

const FLASH = 'gemini:gemini-3.8-flash';

test('usage totals the period by day, model and origin, and estimates the saving', async () => {
  const user = createUserFixture();
  recordCharges(user.home, [
    [40, FLASH, 'client', { input: 1 }, 100],
    [2, FLASH, 'swarm', { input: 1e6, cached: 3e6, output: 1e5 }, 1],
    [0, 'ollama:qwen3:8b', 'conversation', { input: 1e6 }, 0],
    [0, 'mine:\u001b[31mred', 'client', { input: 1e6 }, null],
  ]);

  const report = await user.getUsageReport('--days', '7');
  const { stdout } = await user.runCommand(['usage', '--requests', '2']);

  expect(report.days.map(({ costUsd }) => costUsd)).toEqual([0, 0, 0, 0, 1, 0, null]);
  expect(report.total).toMatchObject({ requests: 3, knownCostUsd: 1, cacheHitShare: 0.5 });
  expect(report.estimatedSaving).toEqual({ baselineModel: 'claude-sonnet-5-6', baselineCostUsd: 5.3, usd: 4.3 });
  expect(stdout).toMatch(/^Last 30 days +\$1\.00 \+ unknown/m);
  expect(stdout).toMatch(/^Cache hits +50% +\(?3M of 6M prompt tokens/m);
  expect(stdout).toMatch(/^Estimated saving +\$4\.30/m);
  expect(stdout).toMatch(/^Swarm workers +1 +4M +75% +100K +\$1\.00$/m);
  expect(stdout).not.toContain('\u001b');
});

test('usage without a ledger prints $0.00 and creates no file, and --allow fails without a daily cap', async () => {
  const user = createUserFixture();
  expect(await user.runCommand(['usage'])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Today +\$0\.00/) });
  expect(readdirSync(user.home)).toEqual(['settings.json']);
  expect(await user.runCommand(['usage', '--allow', '1'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no daily cap'),
  });
});

test('a run that reaches --max-cost exits with 1 despite --yes, and reports the cost in the ledger', async () => {
  const createResponse = ({ step }) => ({
    calls: [{ name: 'Glob', input: { pattern: `${step}*` } }],
    usage: { cost: 0.02 },
  });
  const user = createUserFixture({ fakes: [await startTestProvider('openrouter', createResponse)] });

  const { code, stdout } = await user.runCommand(['--task', 'Never stop', '--max-cost', '0.07', '--yes', '--json']);

  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ code: 'run_cap_reached', costUsd: 0.06 });
  expect((await user.getUsageReport()).origins).toMatchObject([{ origin: 'conversation', costUsd: 0.06 }]);
});

test("--max-cost covers a swarm's concurrent workers", async () => {
  const subtasks = ['a', 'b', 'c', 'd'].map((id) => ({ id, task: `Worker ${id}` }));
  const orchestrateCall = { calls: [{ name: 'mcp__roundhouse__task_orchestrate', input: { task: 'Work', subtasks } }] };
  const fake = await startTestProvider('gemini', ({ step, userTexts, body }) => {
    if (userTexts[0].endsWith('Fan out')) return step === 0 ? orchestrateCall : 'Started.';
    const output = Math.min(1000, body.generationConfig.maxOutputTokens);
    return { calls: [{ name: 'Glob', input: { pattern: `${step}*` } }], usage: { output } };
  });
  const user = createUserFixture({ fakes: [fake], settings: { prices: { [FLASH]: { input: 0, output: 100 } } } });
  const options = { ...user.getSpawnOptions(), cwd: createTempRepository({ 'a.txt': '' }) };

  const { code, stdout } = await runCli(['--task', 'Fan out', '--max-cost', '0.75', '--yes', '--json'], options);

  const { total, origins } = await user.getUsageReport();
  expect(code).toBe(1);
  expect(JSON.parse(stdout).costUsd).toBe(total.costUsd);
  expect(origins.map(({ origin }) => origin)).toEqual(['swarm', 'conversation']);
  expect(total.costUsd).toBeGreaterThan(0.7);
  expect(total.costUsd).toBeLessThanOrEqual(0.75);
});

test('a run prints its rate-limit wait and the fallback model', async () => {
  const rateLimitErrors = [{ error: { status: 429, retryAfter: 1 } }, { error: { status: 429, daily: true } }];
  const user = createUserFixture({
    fakes: [await startTestProvider('gemini', rateLimitErrors), await startTestProvider('openrouter')],
  });

  const { code, stderr } = await user.runCommand([
    '--task',
    'Hello',
    '--fallback',
    'openrouter:deepseek/deepseek-v4.1-flash',
  ]);

  expect(code).toBe(0);
  expect(stderr).toMatch(/Waiting 1 s.*gemini/);
  expect(stderr).toContain('openrouter:deepseek/deepseek-v4.1-flash');
});

test('a rate-limit wait shared by three swarm workers is printed once', async () => {
  const subtasks = ['a', 'b', 'c'].map((id) => ({ id, task: `Worker ${id}` }));
  const orchestrateCall = { calls: [{ name: 'mcp__roundhouse__task_orchestrate', input: { task: 'Work', subtasks } }] };
  let workerRequestCount = 0;
  const fake = await startTestProvider('gemini', ({ step, userTexts }) => {
    if (userTexts[0].endsWith('Fan out')) return step === 0 ? orchestrateCall : 'Started.';
    return workerRequestCount++ < 3 ? { error: { status: 429, retryAfter: 1 } } : 'Done.';
  });
  const options = {
    ...createUserFixture({ fakes: [fake] }).getSpawnOptions(),
    cwd: createTempRepository({ 'a.txt': '' }),
  };

  const { code, stderr } = await runCli(['--task', 'Fan out', '--yes'], options);

  expect(code).toBe(0);
  expect(stderr.match(/gemini is rate limited/g)).toHaveLength(1);
});

test('a Retry-After of 900 s fails the run at once, and is printed', async () => {
  const user = createUserFixture({
    fakes: [await startTestProvider('gemini', [{ error: { status: 429, retryAfter: 900 } }])],
  });
  expect(await user.runCommand(['--task', 'Hello'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Try again in 900 s.'),
  });
});
