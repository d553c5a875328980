import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test, vi } from 'vitest';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { combineCalls, createCliFixture, FIX_SUM, getUserText, READ_SUM } from '../cli-fixture.ts';
import { createHostFixture, MODELS } from '../host-fixture.ts';

const ASK_DATABASE = createToolCallResponse('AskUserQuestion', {
  questions: [
    { question: 'Which database?', header: 'Database', options: [{ label: 'SQLite' }, { label: 'PostgreSQL' }] },
    { question: 'Which name?' },
  ],
});
const PROPOSE_PLAN = createToolCallResponse('ExitPlanMode', { plan: 'Use +.' });

async function runPlanTask(script, decision, { permissionMode = 'plan', agent } = {}) {
  const reviewPlan = vi.fn(async () => decision);
  const setPermissionMode = (mode) => void Object.assign(fixture.settings, { permissionMode: mode });
  const fixture = await createHostFixture(script, { permissionMode, hostMethods: { reviewPlan, setPermissionMode } });
  await (await fixture.startConversation({ agent })).sendText('Fix sum');
  return { ...fixture, reviewPlan, sumText: readFileSync(path.join(fixture.root, 'sum.js'), 'utf8') };
}

test('a script run declares neither AskUserQuestion nor ExitPlanMode', async () => {
  const { runCommand, requests } = await createCliFixture(['Done.'], { settings: { permissionMode: 'plan' } });
  await runCommand(['-t', 'Go']);
  expect(requests[0].json).not.toMatch(/AskUserQuestion|ExitPlanMode/);
});

test.for([
  [[['SQLite'], []], "Which database?\nThe user's answer: SQLite\n\nWhich name?\nThe user's answer: (none)"],
  [undefined, expect.stringContaining('The user gave no answer')],
])('AskUserQuestion passes the answers %j to the model', async ([answers, expectedResult]) => {
  const askQuestions = vi.fn(async () => answers);
  const fixture = await createHostFixture([ASK_DATABASE, 'Done.'], { hostMethods: { askQuestions } });
  await (await fixture.startConversation()).sendText('Go');
  expect(askQuestions.mock.calls[0][0].questions).toMatchObject([
    { text: 'Which database?', header: 'Database', options: [{ label: 'SQLite' }, { label: 'PostgreSQL' }] },
    { text: 'Which name?', options: [], allowsText: true },
  ]);
  expect(fixture.anthropic.requests[1].toolResults[0].text).toEqual(expectedResult);
});

test('two AskUserQuestion calls open one prompt, and a cancellation ends the turn without an answer', async () => {
  const controller = new AbortController();
  const askQuestions = vi.fn(() => new Promise(() => setImmediate(() => controller.abort())));
  const fixture = await createHostFixture([combineCalls(ASK_DATABASE, ASK_DATABASE)], {
    hostMethods: { askQuestions },
  });
  const { status } = await (await fixture.startConversation()).send({ text: 'Go' }, controller.signal);
  expect([status, askQuestions.mock.calls.length]).toEqual(['cancelled', 1]);
});

test('an approved plan continues in the chosen mode, on the chosen model, with the edited text', async () => {
  const responses = [READ_SUM, PROPOSE_PLAN, FIX_SUM, 'Done.'];
  const decision = { isApproved: true, mode: 'default', plan: 'Use a + b.', model: `gemini:${MODELS.gemini}` };
  const { anthropic, gemini, sumText } = await runPlanTask(() => responses.shift(), decision);
  expect(getUserText(anthropic.requests[0])).toContain('give the plan to ExitPlanMode');
  expect(gemini.requests[0].toolResults.at(-1).text).toContain('<plan>\nUse a + b.\n</plan>');
  expect(gemini.requests[0].json).toContain('Plan mode is off');
  expect(sumText).toContain('a + b');
});

test.for([
  [{ isApproved: false, feedback: 'Add a test.' }, 'Their feedback: Add a test.'],
  [{ isApproved: true, mode: 'default', model: 'openrouter:some/model' }, 'openrouter:some/model cannot be used'],
])('the decision %j keeps plan mode on', async ([decision, expectedText]) => {
  const { anthropic, sumText } = await runPlanTask([READ_SUM, PROPOSE_PLAN, FIX_SUM, 'Done.'], decision);
  expect(anthropic.requests[2].toolResults.at(-1).text).toContain(expectedText);
  expect(sumText).toContain('a - b');
});

test.for([
  [{ permissionMode: 'default' }, 'Plan mode is off'],
  [{ agent: 'reviewer' }, 'ExitPlanMode is not available'],
])('with %j, ExitPlanMode does not prompt', async ([options, expectedText]) => {
  const { anthropic, reviewPlan } = await runPlanTask([PROPOSE_PLAN, 'Done.'], undefined, options);
  expect(anthropic.requests[1].toolResults[0].text).toContain(expectedText);
  expect(reviewPlan).not.toHaveBeenCalled();
});
