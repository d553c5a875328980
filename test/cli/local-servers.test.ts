// The offer of a running Ollama or LM Studio to a command without a key.
import { expect, onTestFinished, test } from 'vitest';
import { startFakeHub } from '../fakes/model-hub.ts';
import { startFakeProvider } from '../fakes/provider.ts';
import { runCli } from '../support/cli.ts';
import { createTempDirectory, createTempRepository } from '../support/temporary-directory.ts';

/** Starts both servers, and stops those that are not in `runningIds`. */
async function createFixture(runningIds) {
  const hub = await startFakeHub({});
  const env = { ROUNDHOUSE_NO_DISCOVERY: '', ROUNDHOUSE_HOME: createTempDirectory(), HF_ENDPOINT: hub.url };
  onTestFinished(hub.close);
  for (const id of ['ollama', 'lmstudio']) {
    const server = await startFakeProvider(id, () => `From ${id}.`);
    Object.assign(env, server.env);
    if (runningIds.includes(id)) onTestFinished(server.close);
    else await server.close();
  }
  const cwd = createTempRepository({ 'a.txt': '' });
  return { hub, runTask: (...args) => runCli(['--task', 'Hello', ...args], { cwd, env }) };
}

test.each(['ollama', 'lmstudio'])('without a terminal, a running %s is named with an option that works', async (id) => {
  const { hub, runTask } = await createFixture([id]);
  const { code, stderr } = await runTask();
  expect(code).toBe(1);
  const [, model] = /--model '?([\w:]+)/.exec(stderr);
  expect(model).toBe(`${id}:qwen3:8b`);
  expect((await runTask('--model', model)).stdout.trim()).toBe(`From ${id}.`);
  expect(hub.requests).toEqual([]);
});

test('--yes uses the running server and downloads nothing', async () => {
  const { hub, runTask } = await createFixture(['lmstudio']);
  const { stdout, stderr } = await runTask('--yes', '--json');
  expect(JSON.parse(stdout)).toMatchObject({ result: 'From lmstudio.', model: 'lmstudio:qwen3:8b' });
  expect(stderr).toContain('Using LM Studio');
  expect(hub.requests).toEqual([]);
});

test.each([
  ['no running server', [], []],
  ['--provider onnx', ['ollama'], ['--provider', 'onnx']],
  ['a --model that the server lacks', ['ollama'], ['--model', 'someone/model']],
])('%s leads to the download', async (_name, runningIds, args) => {
  const { runTask } = await createFixture(runningIds);
  expect(await runTask(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining('roundhouse pull') });
});

test("an editor's model without an editor window is an error that says so", async () => {
  const { runTask } = await createFixture([]);
  const { code, stderr } = await runTask('--model', 'vscode:copilot/gpt-5');
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('need the proxy of an editor window') });
});
