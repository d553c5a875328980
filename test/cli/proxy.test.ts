import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { testOnUnix } from '../support/platform.ts';
import { neverRespond } from '../support/scripted-model.ts';
import { createUserFixture, getResponseModel, startTestProvider } from '../usage/fixture.ts';

const listDiscoveryFiles = (home) =>
  readdirSync(home, { recursive: true })
    .filter((name) => /proxies.\d/.test(name))
    .map((name) => path.join(home, name));

describe('roundhouse proxy', () => {
  test('prints its URL and token on the first line, and keeps serving after stdout and stderr close', async () => {
    const fake = await startTestProvider('gemini', [{ error: { status: 503 } }, 'Done.']);
    const proxy = await createUserFixture({ fakes: [fake] }).startProxy([], { LOG_LEVEL: 'debug' });
    expect(proxy.firstLine).toMatch(/^{"url":"http:\/\/127\.0\.0\.1:\d+","token":"\w{32,}"}$/);

    proxy.child.stdout.destroy();
    proxy.child.stderr.destroy();

    expect((await proxy.sendMessage()).status).toBe(200);
    expect(await proxy.stop()).toEqual([0, null]);
  });

  test('uses the port from -P and the token from ROUNDHOUSE_TOKEN, and exits with 1 if the port is in use', async () => {
    const user = createUserFixture({ fakes: [await startTestProvider('gemini')] });
    const first = await user.startProxy();
    const { port } = new URL(first.url);

    const portInUseResult = await user.runCommand(['proxy', '--port', port]);
    expect(portInUseResult).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(`Port ${port} is in use`),
    });

    await first.stop();
    const second = await user.startProxy(['-P', port], { ROUNDHOUSE_TOKEN: 'my-token\n' });
    expect(second.url).toBe(first.url);
    expect(second.token).toBe('my-token');
    expect((await second.sendMessage()).status).toBe(200);
    expect((await first.sendMessage()).status).toBe(401);
  });

  testOnUnix.each(['SIGINT', 'SIGTERM', 'SIGHUP'])(
    'on %s, charges the in-flight request, removes its discovery file and exits with 0',
    async (signal) => {
      const fake = await startTestProvider('gemini', neverRespond);
      const user = createUserFixture({ fakes: [fake] });
      const proxy = await user.startProxy();
      expect(listDiscoveryFiles(user.home).map((file) => statSync(file).mode & 0o077)).toEqual([0]);
      proxy.sendMessage().catch(() => {});
      await expect.poll(() => fake.requests).toHaveLength(1);
      const upstreamAborted = once(fake.requests[0].signal, 'abort');

      expect(await proxy.stop(signal)).toEqual([0, null]);

      await upstreamAborted;
      expect(listDiscoveryFiles(user.home)).toEqual([]);
      expect((await user.getUsageReport()).today).toMatchObject({ requests: 1, estimatedRequests: 1 });
    },
  );

  test.each([
    [['--port', '70000'], 2, '--port takes a number'],
    [['--port', '80a'], 2, '--port takes a number'],
    [['--provider', 'gemeni'], 2, 'Unknown provider "gemeni"'],
    [['--max-cost', '1,50'], 2, '--max-cost takes an amount'],
    [['--max-cost', '0x10'], 2, '--max-cost takes an amount'],
    [['--fallback', 'gemini-3.8-flash'], 2, '--fallback takes PROVIDER:MODEL'],
    [['--provider', 'gemini'], 1, 'GEMINI_API_KEY'],
  ])('rejects %j with exit code %i', async (args, code, message) => {
    const result = await createUserFixture().runCommand(['proxy', ...args]);
    expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(message) });
  });

  test('selects the model from flags, then environment variables, then settings, then the first API key', async () => {
    const fakes = await Promise.all(['anthropic', 'gemini', 'openrouter'].map((name) => startTestProvider(name)));
    const user = createUserFixture({ fakes });
    const getSelectedModel = async (args, env) =>
      getResponseModel(await (await user.startProxy(args, env)).sendMessage());
    expect(await getSelectedModel()).toBe('anthropic:claude-sonnet-5-6');

    user.writeSettings({ provider: 'gemini', model: 'gemini-3.5-flash-lite' });
    const selectedModels = await Promise.all([
      getSelectedModel(),
      getSelectedModel([], { COMPLETION_MODEL: 'gemini-3.8-flash' }),
      getSelectedModel([], { PROVIDER: 'openrouter' }),
      getSelectedModel(['-p', 'anthropic'], { PROVIDER: 'openrouter', COMPLETION_MODEL: 'some/other' }),
      getSelectedModel(['-m', 'anthropic:claude-haiku-5-5'], { USE_OPENROUTER: 'true' }),
    ]);

    expect(selectedModels).toEqual([
      'gemini:gemini-3.5-flash-lite',
      'gemini:gemini-3.8-flash',
      'openrouter:deepseek/deepseek-v4.1-flash',
      'anthropic:claude-sonnet-5-6',
      'anthropic:claude-haiku-5-5',
    ]);
  });
});

describe('proxy discovery', () => {
  const NO_KEY = { GEMINI_API_KEY: '' };

  test("a run without a key uses the project's running proxy, with its own model and cap", async () => {
    const fake = await startTestProvider('gemini', () => 'From the running proxy.');
    const user = createUserFixture({ fakes: [fake] });
    await user.startProxy();

    expect(await user.runCommand(['--task', 'Hello'], NO_KEY)).toMatchObject({
      code: 0,
      stdout: 'From the running proxy.\n',
    });
    await user.runCommand(['--task', 'Hello', '-p', 'gemini', '-m', 'gemini-3.5-flash-lite'], NO_KEY);
    const capped = await user.runCommand(['--task', 'Hello', '--max-cost', '0.000001'], NO_KEY);

    expect(fake.requests.map(({ model }) => model)).toEqual(['gemini-3.8-flash', 'gemini-3.5-flash-lite']);
    expect(capped).toMatchObject({ code: 1, stderr: expect.stringContaining('cost cap') });
  });

  test("a run's --fallback chain applies only to that run", async () => {
    const gemini = await startTestProvider('gemini', () => ({ error: { status: 429, daily: true } }));
    const openrouter = await startTestProvider('openrouter', () => 'From the fallback.');
    const user = createUserFixture({ fakes: [gemini, openrouter] });
    await user.startProxy();
    const noKeys = { ...NO_KEY, OPENROUTER_API_KEY: '' };
    const chain = ['--fallback', 'anthropic:a,b é', '--fallback', 'openrouter:qwen/qwen3-coder'];

    expect(await user.runCommand(['--task', 'Hello', ...chain], noKeys)).toMatchObject({
      stdout: 'From the fallback.\n',
      stderr: expect.stringContaining('openrouter:qwen/qwen3-coder answers'),
    });
    expect((await user.runCommand(['--task', 'Hello'], noKeys)).code).toBe(1);
    expect(openrouter.requests).toHaveLength(1);
  });

  test('exec without a key uses the running proxy, and fails if --max-cost is given', async () => {
    const user = createUserFixture({ fakes: [await startTestProvider('gemini')] });
    const { url } = await user.startProxy();
    const clientCommand = ['--', process.execPath, '-p', 'process.env.ANTHROPIC_BASE_URL'];

    expect((await user.runCommand(['exec', ...clientCommand], NO_KEY)).stdout).toBe(`${url}\n`);
    expect(await user.runCommand(['exec', '--max-cost', '1', ...clientCommand], NO_KEY)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('running proxy cannot give one client its own'),
    });
  });

  test("a run ignores another project's proxy and a killed proxy", async () => {
    const fake = await startTestProvider('gemini');
    const user = createUserFixture({ fakes: [fake] });
    const proxy = await user.startProxy();
    const task = ['--task', 'Hello', '-p', 'gemini'];
    const missingKeyFailure = { code: 1, stderr: expect.stringContaining('GEMINI_API_KEY') };

    expect(await createUserFixture().runCommand(task, { ROUNDHOUSE_HOME: user.home })).toMatchObject(missingKeyFailure);
    await proxy.stop('SIGKILL');
    expect(await user.runCommand(task, NO_KEY)).toMatchObject(missingKeyFailure);

    expect(listDiscoveryFiles(user.home)).toEqual([]);
    expect(fake.requests).toHaveLength(0);
  });
});
