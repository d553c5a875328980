import { expect, test } from 'vitest';
import { findConversationModel } from '../../src/agent/conversation-model.ts';
import { writeFiles } from '../support/temporary-directory.ts';
import { createCliFixture, startStrictProvider } from './cli-fixture.ts';

/** Has keys for Anthropic, which is the default, and for OpenRouter. */
async function createTwoProviderFixture() {
  const fixture = await createCliFixture(() => 'Done.');
  const openrouter = await startStrictProvider('openrouter', () => 'Done.');
  const runTask = (args, env = {}) => fixture.runCommand(['-t', 'Go', ...args], { env: { ...openrouter.env, ...env } });
  const getModels = () => ({
    anthropic: fixture.requests.map(({ model }) => model),
    openrouter: openrouter.requests.map(({ model }) => model),
  });
  return { ...fixture, runTask, getModels };
}

test('--continue keeps the provider and model, whatever the default or PROVIDER, and progress names them', async () => {
  const { runTask, getModels } = await createTwoProviderFixture();
  await runTask(['-p', 'openrouter', '-m', 'vendor/one']);
  const { stderr } = await runTask(['--continue'], { PROVIDER: 'anthropic' });
  await runTask(['--continue', '-p', 'openrouter']);
  expect(getModels()).toEqual({ anthropic: [], openrouter: ['vendor/one', 'vendor/one', 'vendor/one'] });
  expect(stderr.match(/^Model: .*/gm)).toEqual(['Model: openrouter:vendor/one']);
});

test('--model alone stays on the provider, and each change by a flag lasts', async () => {
  const { runTask, getModels } = await createTwoProviderFixture();
  await runTask(['-m', 'openrouter:vendor/one']);
  await runTask(['--continue', '-m', 'vendor/two']);
  await runTask(['--continue']);
  await runTask(['--continue', '-p', 'anthropic', '-m', 'claude-haiku-4-5']);
  await runTask(['--continue']);
  expect(getModels()).toEqual({
    anthropic: ['claude-haiku-4-5', 'claude-haiku-4-5'],
    openrouter: ['vendor/one', 'vendor/two', 'vendor/two'],
  });
});

test('a second key does not move a conversation that began on the default provider', async () => {
  const { runTask, getModels } = await createTwoProviderFixture();
  await runTask([], { ANTHROPIC_API_KEY: '' });
  await runTask(['--continue']);
  expect(getModels()).toEqual({ anthropic: [], openrouter: [expect.any(String), expect.any(String)] });
});

test("--continue without the provider's key fails, and sends nothing to another", async () => {
  const { runTask, getModels } = await createTwoProviderFixture();
  await runTask(['-p', 'openrouter']);
  const result = await runTask(['--continue'], { OPENROUTER_API_KEY: '' });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining('OpenRouter needs a key') });
  expect(getModels().anthropic).toEqual([]);
});

test('--continue after the provider was renamed fails with provider_missing, until a flag names another', async () => {
  const { runJson, dataDirectory, requests } = await createCliFixture(() => 'Done.');
  const server = await startStrictProvider('compatible', () => 'Done.');
  const nameServer = (id) => {
    const providers = { [id]: { baseUrl: `${server.url}/v1`, defaultModel: 'coder' } };
    writeFiles(dataDirectory, { 'settings.json': JSON.stringify({ providers }) });
  };
  nameServer('home');
  await runJson(['-p', 'home', '-t', 'Go']);
  nameServer('office');
  const { json } = await runJson(['--continue']);
  expect(json).toMatchObject({ code: 'provider_missing', result: expect.stringContaining('"home"') });
  expect((await runJson(['--continue', '-p', 'office'])).json).toMatchObject({ status: 'completed' });
  expect([requests.length, server.requests.length]).toEqual([0, 2]);
});

test("a 0.1.0 conversation's model is that of the first response in its latest answered turn", () => {
  const createTurn = (...models) => [{ type: 'user' }, ...models.map((model) => ({ type: 'usage', model }))];
  expect(
    findConversationModel([...createTurn('a:old'), ...createTurn('b:chosen', 'c:fallback'), ...createTurn()]),
  ).toBe('b:chosen');
  expect(findConversationModel(createTurn())).toBeUndefined();
});
