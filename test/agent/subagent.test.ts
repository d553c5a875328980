import { expect, test } from 'vitest';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createCliFixture, READ_SUM, startStrictProvider } from './cli-fixture.ts';

const ASK_SUBAGENT = createToolCallResponse('Task', { prompt: 'Where is sum?' });
const SMALL_MODEL = 'gemini:gemini-3.5-flash-lite';

test("a subagent uses smallModel on another provider, and its tokens count towards the run's", async () => {
  const usage = { input: 1000, output: 10 };
  const gemini = await startStrictProvider('gemini', [
    { ...READ_SUM, usage },
    { text: 'In sum.js.', usage },
  ]);
  const { runJson, getToolResults } = await createCliFixture(
    [
      { ...ASK_SUBAGENT, usage },
      { text: 'Done.', usage },
    ],
    {
      settings: { smallModel: SMALL_MODEL },
    },
  );
  const { json } = await runJson(['-t', 'Find it', '-p', 'anthropic'], { env: gemini.env });
  expect(json).toMatchObject({ status: 'completed', usage: { input_tokens: 4000, output_tokens: 40 } });
  expect(gemini.requests.map(({ model }) => model)).toEqual(['gemini-3.5-flash-lite', 'gemini-3.5-flash-lite']);
  expect(getToolResults()[0].text).toBe('In sum.js.');
});

test("a smallModel without a provider is on the conversation's, and shares the run's step limit", async () => {
  const { runJson, requests } = await createCliFixture([ASK_SUBAGENT, READ_SUM], {
    settings: { smallModel: 'claude-haiku-5-5', maxSteps: 2 },
  });
  expect((await runJson(['-t', 'Find it'])).json).toMatchObject({ status: 'limit', code: 'step_limit' });
  expect(requests.map(({ model }) => model)).toEqual(['claude-sonnet-5-6', 'claude-haiku-5-5']);
});

test("a smallModel without a key gives a warning, and the conversation's model searches", async () => {
  const { runCommand, getToolResults } = await createCliFixture([ASK_SUBAGENT, 'In sum.js.', 'Done.'], {
    settings: { smallModel: SMALL_MODEL },
  });
  const { stdout, stderr } = await runCommand(['-t', 'Find it']);
  expect(stdout).toBe('Done.\n');
  expect(stderr).toMatch(/smallModel gemini:\S+ failed.*GEMINI_API_KEY/);
  expect(getToolResults()[0].text).toBe('In sum.js.');
});

test('the terminal declares neither Symbols nor ToolSearch', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.']);
  await runCommand(['-t', 'Go']);
  expect(requests[0].json).not.toMatch(/Symbols|ToolSearch/);
});
