import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createUserFixture, recordCharges, startTestProvider } from '../usage/fixture.ts';

/** Returns the exit code, and `STATUS: DETAIL` under the name of each finding. */
async function runDoctor(user, env) {
  const { code, stdout } = await user.runCommand(['doctor', '--json'], env);
  const findings = JSON.parse(stdout).findings.map(({ name, status, detail }) => [name, `${status}: ${detail}`]);
  return { code, ...Object.fromEntries(findings) };
}

test('three valid API keys give exit code 0, without a model request', async () => {
  const fakes = await Promise.all(['anthropic', 'gemini', 'openrouter'].map((name) => startTestProvider(name)));
  const validKeyFinding = expect.stringMatching(/^ok: The key works/);
  expect(await runDoctor(createUserFixture({ fakes }))).toMatchObject({
    code: 0,
    Anthropic: validKeyFinding,
    Gemini: validKeyFinding,
    OpenRouter: validKeyFinding,
  });
  expect(fakes.flatMap(({ requests }) => requests)).toEqual([]);
});

test('invalid keys, an unreachable provider, an invalid fallback and a corrupt ledger each give a remediation, without the key', async () => {
  const [gemini, openrouter, anthropic] = await Promise.all(
    ['gemini', 'openrouter', 'anthropic'].map((name) => startTestProvider(name)),
  );
  const user = createUserFixture({ fakes: [gemini, openrouter, anthropic], settings: { fallback: ['haiku'] } });
  writeFileSync(path.join(user.home, 'ledger.db'), 'not a database');
  const closedProvider = await startTestProvider('anthropic');
  await closedProvider.close();

  const findings = await runDoctor(user, {
    ...closedProvider.env,
    GEMINI_API_KEY: 'wrong-secret',
    OPENROUTER_API_KEY: 'wrong-secret',
  });

  expect(findings).toMatchObject({
    code: 1,
    Gemini: expect.stringMatching(/^problem: .*GEMINI_API_KEY.*aistudio/),
    OpenRouter: expect.stringMatching(/^problem: .*OPENROUTER_API_KEY/),
    Anthropic: expect.stringMatching(/^problem: Cannot reach.*HTTPS_PROXY/),
    Fallback: expect.stringMatching(/^problem: "haiku" is not PROVIDER:MODEL/),
    Spending: expect.stringMatching(/^problem: .*damaged.*move it aside/),
  });
  expect(JSON.stringify(findings)).not.toContain('wrong-secret');
});

test('with no API key, doctor exits with 1 and explains how to get a model', async () => {
  const { code, stdout } = await createUserFixture().runCommand(['doctor']);
  expect(code).toBe(1);
  expect(stdout).toMatch(/^problem .*roundhouse pull.*GEMINI_API_KEY/m);
});

test('an unknown model, provider or baseline and a nearly exhausted daily cap give warnings, and an unknown setting a problem', async () => {
  const user = createUserFixture({
    fakes: [await startTestProvider('gemini')],
    settings: { model: 'gemini-flush', requestsPerMinute: { google: 10 }, maxCostPerDay: 1, baselineModel: 'sonet' },
  });
  recordCharges(user.home, [[0, 'gemini:gemini-3.8-flash', 'client', {}, 0.9999]]);
  expect(await runDoctor(user)).toMatchObject({
    Gemini: expect.stringMatching(/^warning: .*gemini-flush is not among/),
    Baseline: expect.stringMatching(/^warning: "sonet" has no known price/),
    Pacing: expect.stringMatching(/^warning: .*"google"/),
    Spending: expect.stringMatching(/^warning: .*usage --allow/),
  });

  user.writeSettings({ maxCostPerDya: 1 });
  expect(await runDoctor(user)).toEqual({ code: 1, Settings: expect.stringMatching(/settings\.json.*maxCostPerDya/) });
});

test('a model name with the "models/" prefix is accepted, and a smallModel with an unknown provider gives a warning', async () => {
  const user = createUserFixture({
    fakes: [await startTestProvider('gemini')],
    settings: { model: 'models/gemini-3.8-flash' },
  });
  expect((await runDoctor(user)).Gemini).toMatch(/^ok/);
  user.writeSettings({ smallModel: 'gemni:gemini-3.5-flash-lite' });
  expect((await runDoctor(user)).Gemini).toMatch(/^warning: .*gemni:/);
});

test('a provider without a model list gives a warning and exit code 0', async () => {
  const fake = await startTestProvider('openrouter');
  const findings = await runDoctor(createUserFixture({ fakes: [fake] }), {
    ROUNDHOUSE_OPENROUTER_BASE_URL: `${fake.url}/gateway`,
  });
  fake.rejections.length = 0;
  expect(findings).toMatchObject({ code: 0, OpenRouter: expect.stringMatching(/^warning: .*no list of models/) });
});
