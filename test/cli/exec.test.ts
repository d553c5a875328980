import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { expect, test } from 'vitest';
import { cliPath, spawnCli } from '../support/cli.ts';
import { testOnUnix } from '../support/platform.ts';
import { createUserFixture, startTestProvider } from '../usage/fixture.ts';

const node = process.execPath;
const SDK_CLIENT_SCRIPT = `
  const { Anthropic } = require(${JSON.stringify(createRequire(import.meta.url).resolve('@anthropic-ai/sdk'))});
  const request = { model: 'claude-opus-5-6', max_tokens: 100, messages: [{ role: 'user', content: 'Hello' }] };
  new Anthropic().messages.create(request).then(({ content }) => console.log(content[0].text), ({ status }) => console.log(status));
`;

test('the Anthropic SDK under exec reaches the selected model, and is billed with the origin "client"', async () => {
  const fake = await startTestProvider('gemini', () => 'From Gemini.');
  const user = createUserFixture({ fakes: [fake] });

  expect(await user.runCommand(['exec', '--', node, '-e', SDK_CLIENT_SCRIPT])).toMatchObject({
    code: 0,
    stdout: 'From Gemini.\n',
  });
  expect((await user.runCommand(['exec', '--max-cost', '0.00001', '--', node, '-e', SDK_CLIENT_SCRIPT])).stdout).toBe(
    '402\n',
  );

  expect((await user.getUsageReport()).origins).toMatchObject([{ origin: 'client', requests: 1 }]);
});

const OPENAI_CLIENT_SCRIPT = `
  const { OpenAI } = require(${JSON.stringify(createRequire(import.meta.url).resolve('openai'))});
  new OpenAI().responses.create({ model: 'gpt-4o', input: 'Hello' }).then(({ output_text }) => console.log(output_text));
`;

test("OpenAI's SDK reaches the selected model under exec --openai, and gets no key otherwise", async () => {
  const fake = await startTestProvider('gemini', () => 'From Gemini.');
  const { runCommand } = createUserFixture({ fakes: [fake, await startTestProvider('openai')] });
  const runScript = (...flags) =>
    runCommand(['exec', '--provider', 'gemini', ...flags, '--', node, '-e', OPENAI_CLIENT_SCRIPT]);

  expect(await runScript('--openai')).toMatchObject({ code: 0, stdout: 'From Gemini.\n' });
  expect(await runScript()).toMatchObject({ code: 1, stderr: expect.stringContaining('OPENAI_API_KEY') });
});

test("a nested roundhouse under exec --openai does not take the proxy's token for an OpenAI key", async () => {
  const fake = await startTestProvider('openai');
  const nestedCommand = ['--', node, cliPath, '--provider', 'openai', '--task', 'Hello', '--yes'];
  const result = await createUserFixture({ fakes: [fake] }).runCommand([
    'exec',
    '--openai',
    '--provider',
    'openai',
    ...nestedCommand,
  ]);
  expect(result.code, result.stderr).toBe(0);
  expect(fake.rejections).toEqual([]);
});

test('exec passes the arguments unchanged, withholds API keys, and exits with the exit code of the command', async () => {
  const fakes = [await startTestProvider('anthropic'), await startTestProvider('openrouter')];
  const script = 'console.log(JSON.stringify([process.argv.slice(1), process.env])); process.exitCode = 7';
  const args = ['--help', '$HOME; *', ''];

  const { code, stdout } = await createUserFixture({ fakes }).runCommand(['exec', node, '-e', script, '--', ...args]);

  expect(code).toBe(7);
  expect(JSON.parse(stdout)[0]).toEqual(args);
  for (const { key } of fakes) expect(stdout).not.toContain(key);
});

test('a nested roundhouse uses the model and cap of exec, and ignores the key in .env', async () => {
  const fake = await startTestProvider('gemini');
  const user = createUserFixture({ fakes: [fake], files: { '.env': `GEMINI_API_KEY=${fake.key}` } });
  const nestedCommand = ['--', node, cliPath, '--task', 'Hello', '--yes'];

  expect((await user.runCommand(['exec', '-m', 'gemini-3.5-flash-lite', ...nestedCommand])).code).toBe(0);
  const capped = await user.runCommand(['exec', '--max-cost', '0.00001', ...nestedCommand]);

  expect(fake.requests.map(({ model }) => model)).toEqual(['gemini-3.5-flash-lite']);
  expect(capped).toMatchObject({ code: 1, stderr: expect.stringContaining("This proxy's cost cap") });
});

test('exec exits with 127 for a missing program, and with 2 for a command that does not follow "--"', async () => {
  const { runCommand } = createUserFixture({ fakes: [await startTestProvider('gemini')] });
  expect(await runCommand(['exec', '--', 'no-such-program'])).toMatchObject({
    code: 127,
    stderr: expect.stringContaining('no-such-program'),
  });
  expect(await runCommand(['exec', '-p', 'gemini', 'claude'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('after "--"'),
  });
  expect((await runCommand(['exec', '-y', 'claude', '--', 'stray'])).code).toBe(2);
});

testOnUnix('exec forwards SIGTERM to the command, and exits with 143', async () => {
  const user = createUserFixture({ fakes: [await startTestProvider('gemini')] });
  const child = spawnCli(
    ['exec', '--', node, '-e', 'console.log(1); setTimeout(() => {}, 60_000)'],
    user.getSpawnOptions(),
  );
  await once(child.stdout, 'data');
  child.kill('SIGTERM');
  expect(await once(child, 'close')).toEqual([143, null]);
});

testOnUnix('exec passes --mcp-config to a command named claude', async () => {
  const user = createUserFixture({
    fakes: [await startTestProvider('gemini')],
    files: { claude: '#!/bin/sh\nprintf %s "$1"' },
  });
  const claude = path.join(user.cwd, 'claude');
  chmodSync(claude, 0o700);
  const { stdout } = await user.runCommand(['exec', '--', claude]);
  expect(JSON.parse(stdout.replace('--mcp-config=', '')).mcpServers.roundhouse).toMatchObject({
    args: ['mcp', '--workspace', user.cwd],
    env: { ROUNDHOUSE_DATABASE_URL: '', ROUNDHOUSE_PROJECT_ID: '' },
  });
});
