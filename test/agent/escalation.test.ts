import { existsSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createCliFixture, getUserText, startStrictProvider } from './cli-fixture.ts';
import {
  BUGGY_SUM,
  CHEAP_MODEL,
  CHECK_COMMAND,
  PROJECT_FILES,
  READ_SUM,
  RIGHT_FIX,
  STRONG_MODEL,
  WRONG_FIX,
  withCost,
} from './verification-fixture.ts';

const VERIFY = ['--verify', CHECK_COMMAND];
const ESCALATE = ['--escalate', STRONG_MODEL];

/** The cheap model is on OpenRouter and the strong one on Anthropic. Both have a key. */
async function createModelPair(cheapScript, strongScript, options = {}) {
  const fixture = await createCliFixture(cheapScript, { provider: 'openrouter', files: PROJECT_FILES, ...options });
  const strong = await startStrictProvider('anthropic', strongScript);
  const runTask = (...args) =>
    fixture.runJson(['--yes', '--task', 'Fix sum', '--model', CHEAP_MODEL, ...args], { env: strong.env });
  return { ...fixture, strongRequests: strong.requests, runTask };
}

describe('--escalate', () => {
  test("anthropic:opus escalates to the provider's model of that tier", async () => {
    const { runTask, strongRequests } = await createModelPair(withCost(WRONG_FIX, 0.001), RIGHT_FIX);
    const { json } = await runTask(...VERIFY, '--escalate', 'anthropic:opus');
    expect(json).toMatchObject({ status: 'completed', verification: { status: 'passed' } });
    expect(strongRequests[0].model).toMatch(/^claude-opus/);
  });

  test('a wrong fix is caught, undone and given to the next model, and the ledger shows each cost', async () => {
    const writeScratchFile = createToolCallResponse('Write', { file_path: 'scratch.js', content: 'PRIVATE_DRAFT\n' });
    const cheapScript = withCost([writeScratchFile, ...WRONG_FIX], 0.001);
    const { runTask, strongRequests, readFile, cwd, runCommand, runJson } = await createModelPair(
      cheapScript,
      RIGHT_FIX,
    );
    const { json, code, stderr } = await runTask(...VERIFY, ...ESCALATE);

    expect(code).toBe(0);
    expect(json).toMatchObject({ status: 'completed', model: STRONG_MODEL, verification: { status: 'passed' } });
    expect(getUserText(strongRequests[0])).toMatch(/Fix sum.*FAIL sum\(2, 3\) is 6.*undone: scratch\.js, sum\.js/s);
    expect(strongRequests[0].json).not.toContain('PRIVATE_DRAFT');
    expect(strongRequests[1].toolResults[0].text).toContain('a - b');
    expect(readFile('sum.js')).toContain('a + b');
    expect(existsSync(path.join(cwd, 'scratch.js'))).toBe(false);
    expect(stderr).toContain(`are undone, and can be redone. Escalating to ${STRONG_MODEL}.`);
    const strongCostUsd = expect.closeTo(json.costUsd - 0.007, 8);
    expect(json.attempts).toEqual([
      { model: CHEAP_MODEL, outcome: 'escalated', costUsd: 0.007 },
      { model: STRONG_MODEL, outcome: 'passed', costUsd: strongCostUsd },
    ]);

    expect((await runJson(['usage'])).json.verifiedTasks).toEqual([
      { model: CHEAP_MODEL, attempts: 1, verified: 0, escalated: 1, costUsd: 0.007, costPerVerifiedUsd: null },
      {
        model: STRONG_MODEL,
        attempts: 1,
        verified: 1,
        escalated: 0,
        costUsd: strongCostUsd,
        costPerVerifiedUsd: strongCostUsd,
      },
    ]);
    // Only the strong model's tokens were useful, and they would have cost less on the baseline model.
    const { estimatedSaving, models } = (await runJson(['usage'])).json;
    expect(estimatedSaving.baselineCostUsd).toBeLessThan(models.find(({ model }) => model === STRONG_MODEL).costUsd);
    expect((await runCommand(['usage'])).stdout).toMatch(
      /deepseek-v4\.1-flash +1 +0 +1 \(100%\) +\$0\.007 +none verified/,
    );
  });

  test('a failed check with long output prints its exit code and its last line as progress', async () => {
    const { runTask } = await createModelPair(WRONG_FIX, RIGHT_FIX);
    const { stderr } = await runTask('--verify', `seq -f 'ok %g' 200; ${CHECK_COMMAND}`, ...ESCALATE);
    expect(stderr).toMatch(/^ {2}Exit code 1 … .*ok 200 FAIL sum\(2, 3\) is 6$/m);
  });

  test('`roundhouse redo` recovers an undone attempt', async () => {
    const { runTask, readFile, runCommand } = await createModelPair(WRONG_FIX, () => 'I give up.');
    const { json } = await runTask(...VERIFY, ...ESCALATE);
    expect(json).toMatchObject({ status: 'failed', code: 'verify_failed', model: STRONG_MODEL });
    expect(readFile('sum.js')).toBe(BUGGY_SUM);
    await runCommand(['redo']);
    expect(readFile('sum.js')).toContain('a * b');
  });

  test("the undo keeps the user's uncommitted work, and a file that the user wrote during the attempt", async () => {
    const script = [...WRONG_FIX];
    const fixture = await createModelPair(() => {
      if (script.length === 2) writeFileSync(path.join(fixture.cwd, 'mine.txt'), 'mine');
      return script.shift();
    }, RIGHT_FIX);
    writeFileSync(path.join(fixture.cwd, 'sum.js'), `// uncommitted\n${BUGGY_SUM}`);
    await fixture.runTask(...VERIFY, ...ESCALATE);
    expect(fixture.readFile('mine.txt')).toBe('mine');
    expect(fixture.readFile('sum.js')).toBe(`// uncommitted\n${BUGGY_SUM.replace('-', '+')}`);
  });

  test.each([
    ['loops', () => READ_SUM],
    ['only announces steps', () => 'Let me read sum.js:'],
    ['returns empty responses', () => ''],
  ])('a model that %s is escalated without a verify command', async (_name, script) => {
    const { runTask } = await createModelPair(script, ['Answered.']);
    const { json } = await runTask(...ESCALATE);
    expect(json).toMatchObject({ status: 'completed', result: 'Answered.', model: STRONG_MODEL });
    expect(json.attempts.map(({ outcome }) => outcome)).toEqual(['escalated', 'unverified']);
  });

  test.each([
    ['the cheap model succeeds', RIGHT_FIX, [...VERIFY, ...ESCALATE], 'completed'],
    ['no model is named', WRONG_FIX, VERIFY, 'failed'],
    ["the cheap model's provider rejects the key", [{ error: { status: 401 } }], [...VERIFY, ...ESCALATE], 'failed'],
  ])('nothing is sent to another provider if %s', async (_name, script, args, status) => {
    const { runTask, strongRequests } = await createModelPair(script, []);
    expect((await runTask(...args)).json.status).toBe(status);
    expect(strongRequests).toEqual([]);
  });

  test("the next model's commands start at the root, although the failed attempt changed directory", async () => {
    const cheapScript = [createToolCallResponse('Bash', { command: 'cd sub' }), ...WRONG_FIX];
    const strongScript = [createToolCallResponse('Bash', { command: 'ls' }), ...RIGHT_FIX];
    const files = { ...PROJECT_FILES, 'sub/inner.txt': '' };
    const { runTask, strongRequests } = await createModelPair(cheapScript, strongScript, { files });
    await runTask(...VERIFY, ...ESCALATE);
    expect(strongRequests[1].toolResults[0].text).toBe('package.json\nsub\nsum.js\nsum.test.js');
  });

  test('one cap covers all attempts', async () => {
    const strongModel = 'openrouter:anthropic/claude-sonnet-5.6';
    const { runTask, requests } = await createModelPair(
      ({ model }) => withCost([CHEAP_MODEL.endsWith(model) ? '' : READ_SUM], 0.25)[0],
      [],
    );
    const { json } = await runTask('--escalate', strongModel, '--max-cost', '1');
    expect(json).toMatchObject({ status: 'limit', code: 'run_cap_reached' });
    expect(json.attempts[0]).toEqual({ model: CHEAP_MODEL, outcome: 'escalated', costUsd: 0.75 });
    expect(requests.length).toBeLessThanOrEqual(4);
  });

  test('a model without a key and the model itself are skipped, and nothing is undone for them', async () => {
    const { runTask, readFile } = await createModelPair(WRONG_FIX, []);
    const { json, stderr } = await runTask(
      ...VERIFY,
      '--escalate',
      'gemini:gemini-3.8-flash',
      '--escalate',
      CHEAP_MODEL,
    );
    expect(json).toMatchObject({ status: 'failed', code: 'verify_failed', model: CHEAP_MODEL });
    expect(stderr).toMatch(/Not escalated to gemini:gemini-3\.8-flash\..*GEMINI_API_KEY/);
    expect(readFile('sum.js')).toContain('a * b');
  });

  test('a later turn returns to the chosen model, and an escalated turn keeps the earlier ones', async () => {
    const { runTask, strongRequests, requests } = await createModelPair(
      ['First answer.', ...WRONG_FIX, 'Last.'],
      RIGHT_FIX,
    );
    await runTask();
    await runTask('--continue', ...VERIFY, ...ESCALATE);
    expect(strongRequests[0].json).toContain('First answer.');
    expect((await runTask('--continue')).json).toMatchObject({ result: 'Last.', model: CHEAP_MODEL });
    expect(requests.at(-1).json).toContain('Fixed.');
  });

  test.each([
    [['--escalate', 'opus'], {}, '--escalate takes PROVIDER:MODEL, not "opus"'],
    [['--plan-model', 'opus'], {}, '--plan-model takes PROVIDER:MODEL, not "opus"'],
    [[], { escalation: ['opus'] }, 'The escalation setting takes PROVIDER:MODEL, not "opus"'],
  ])('%j with the settings %j is a usage error before any request', async (args, settings, message) => {
    const { runTask } = await createModelPair([], [], { settings });
    const { json, code } = await runTask(...args);
    expect({ code, result: json.result }).toEqual({ code: 2, result: expect.stringContaining(message) });
  });
});

describe('--plan-model', () => {
  test('the plan model can only read, and the chosen model gets its answer and carries it out', async () => {
    const forbiddenCalls = {
      calls: [
        { name: 'Write', input: { file_path: 'planner.txt', content: 'x' } },
        { name: 'Bash', input: { command: 'touch planner.txt' } },
      ],
    };
    const plan = 'Replace the minus sign in sum.js.';
    const fixture = await createModelPair(withCost(RIGHT_FIX, 0.001), [forbiddenCalls, READ_SUM, plan]);
    const { json } = await fixture.runTask(...VERIFY, '--plan-model', STRONG_MODEL);

    expect(fixture.strongRequests[0].toolNames).toEqual(['Read', 'Grep', 'Glob']);
    expect(existsSync(path.join(fixture.cwd, 'planner.txt'))).toBe(false);
    expect(getUserText(fixture.requests[0])).toMatch(/Fix sum.*<plan>\nReplace the minus sign/s);
    expect(fixture.requests[0].toolResults).toEqual([]);
    expect(json).toMatchObject({ status: 'completed', result: 'Fixed.', model: CHEAP_MODEL });
    expect(json.attempts).toMatchObject([
      { model: STRONG_MODEL, outcome: 'planned' },
      { model: CHEAP_MODEL, outcome: 'passed', costUsd: 0.003 },
    ]);
    expect((await fixture.runJson(['usage'])).json.verifiedTasks).toMatchObject([
      { model: CHEAP_MODEL, verified: 1, costPerVerifiedUsd: expect.closeTo(json.costUsd, 8) },
    ]);
  });

  test('the plan model can also be the escalation model, and then receives its plan', async () => {
    const { runTask, strongRequests } = await createModelPair(WRONG_FIX, ['Use a plus sign.', ...RIGHT_FIX]);
    const { json } = await runTask(...VERIFY, ...ESCALATE, '--plan-model', STRONG_MODEL);
    expect(json.attempts.map(({ outcome }) => outcome)).toEqual(['planned', 'escalated', 'passed']);
    expect(getUserText(strongRequests[1])).toMatch(/Fix sum.*Use a plus sign.*attempted this task and failed/s);
  });
});
