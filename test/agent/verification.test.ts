import { existsSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { announcesNextStep } from '../../src/agent/completion-guard.ts';
import { isTestFile } from '../../src/agent/file-roles.ts';
import { extractRelevantOutput } from '../../src/agent/verification.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createCliFixture, getUserText } from './cli-fixture.ts';
import { CHECK_COMMAND, PROJECT_FILES, READ_SUM, RIGHT_FIX, replaceInSum, WRONG_FIX } from './verification-fixture.ts';

const TASK = ['--yes', '--task', 'Fix sum'];
const VERIFIED_TASK = [...TASK, '--verify', CHECK_COMMAND];
const createProject = (script, options = {}) => createCliFixture(script, { files: PROJECT_FILES, ...options });
const runCommandResponse = (command) => createToolCallResponse('Bash', { command });

describe('--verify', () => {
  test('a correct fix completes without an extra request, and the run says that the check failed before', async () => {
    const { runJson, requests } = await createProject(RIGHT_FIX);
    const { json, code, stderr } = await runJson(VERIFIED_TASK);
    expect({ code, requestCount: requests.length }).toEqual({ code: 0, requestCount: 3 });
    expect(json).toMatchObject({ status: 'completed', result: 'Fixed.', model: 'anthropic:claude-sonnet-5-6' });
    expect(json.verification).toEqual({ status: 'passed', command: CHECK_COMMAND });
    expect(stderr).not.toContain('Fixed.');
    expect(json.verificationNotes).toEqual(['Before the run began, the check was failing.']);
    expect(stderr).toContain(`Verification passed: ${CHECK_COMMAND}\n  Before the run began, the check was failing.`);
  });

  test("a failure goes back with its output, and the repair's answer is the result", async () => {
    const script = [...WRONG_FIX.slice(0, 3), replaceInSum('a * b', 'a + b'), 'Repaired.'];
    const { runJson, requests } = await createProject(script);
    const { json } = await runJson(VERIFIED_TASK);
    expect(requests[3].lastText).toMatch(/exit code 1\. It also failed before.*FAIL sum\(2, 3\) is 6.*repair 1 of 3/s);
    expect(json).toMatchObject({ status: 'completed', result: 'Repaired.', verification: { status: 'passed' } });
  });

  test('a check that still fails after three repairs fails the run with exit code 1, and keeps the files', async () => {
    const { runJson, requests, readFile } = await createProject(WRONG_FIX);
    const { json, code, stderr } = await runJson(VERIFIED_TASK);
    expect({ code, requestCount: requests.length }).toEqual({ code: 1, requestCount: 6 });
    expect(json).toMatchObject({ status: 'failed', code: 'verify_failed', verification: { status: 'failed' } });
    expect(json.result).toContain('FAIL sum(2, 3) is 6');
    expect(stderr).toContain(`Verification failed: ${CHECK_COMMAND}`);
    expect(readFile('sum.js')).toContain('a * b');
  });

  test('a check that passed before the run and that the agent broke is not reported as failing before', async () => {
    const files = { ...PROJECT_FILES, 'sum.js': 'export const sum = (a, b) => b + a; // a - b\n' };
    const script = [READ_SUM, replaceInSum('b + a', 'b * a'), ...WRONG_FIX.slice(2)];
    const { runJson, requests } = await createProject(script, { files });
    const { json } = await runJson(VERIFIED_TASK);
    expect(json).toMatchObject({ status: 'failed', code: 'verify_failed' });
    expect(json.verificationNotes).toBeUndefined();
    expect(requests.at(-1).lastText).not.toContain('before you began');
  });

  test.each([
    ['sum.test.js', 'echo > sum.test.js'],
    ['package.json', `echo '{"scripts": {"test": "exit 0"}}' > package.json`],
  ])('an agent that passes by rewriting %s is reported as having changed the tests', async (file, command) => {
    const { runJson } = await createProject([runCommandResponse(command), 'Done.']);
    const { json, stderr } = await runJson([...TASK, '--verify', 'npm test']);
    expect(json.verification.status).toBe('passed');
    expect(stderr).toContain(`The agent changed the tests: ${file}.`);
  });

  test('a failure in the middle of 400 kB of output reaches the model', async () => {
    const printLines = "for (let i = 0; i < 20000; i++) console.log('ok ' + i);";
    const files = { 'check.js': `${printLines} console.log('not ok - rounding'); ${printLines} process.exitCode = 1;` };
    const { runJson, requests } = await createCliFixture(() => 'Done.', { files });
    await runJson([...TASK, '--verify', 'node check.js']);
    expect(requests[1].lastText).toMatch(/not ok - rounding.*ok 19999\n\[The full output is saved/s);
    expect(requests[1].lastText.length).toBeLessThan(5000);
  });

  test('a file that a background command breaks during a passing check fails the run', async () => {
    const command = 'until [ -e checked ]; do sleep 0.1; done; echo broken > sum.js';
    const startJob = createToolCallResponse('Bash', { command, run_in_background: true });
    const { runJson } = await createProject([...RIGHT_FIX.slice(0, 2), startJob, ...WRONG_FIX.slice(2)]);
    const check = `${CHECK_COMMAND} && touch checked && until grep -q broken sum.js; do sleep 0.1; done`;
    const { json } = await runJson([...TASK, '--verify', check]);
    expect(json).toMatchObject({ status: 'failed', code: 'verify_failed' });
  });

  test('a denied check fails the run as not verified, without a repair request', async () => {
    const { runJson, requests } = await createProject(['Done.']);
    const { json, code } = await runJson(['--task', 'Fix', '--permission-mode', 'ask', '--verify', 'touch ran']);
    expect({ code, requestCount: requests.length }).toEqual({ code: 1, requestCount: 1 });
    expect(json).toMatchObject({ status: 'failed', code: 'verify_not_run', verification: { status: 'none' } });
  });

  test("the check runs although the agent's tool list has no Bash", async () => {
    const agent = '---\nname: editor\ndescription: Edits\ntools: Read, Edit, Bash(git log:*)\n---\nEdit.';
    const { runJson } = await createProject(RIGHT_FIX, { userFiles: { '.claude/agents/editor.md': agent } });
    const { json } = await runJson([...VERIFIED_TASK, '--agent', 'editor']);
    expect(json).toMatchObject({ status: 'completed', verification: { status: 'passed' } });
  });

  test('an empty command is a usage error', async () => {
    const { runJson } = await createProject([]);
    const { json, code } = await runJson([...TASK, '--verify', ' ']);
    expect({ code, model: json.model, verification: json.verification }).toEqual({
      code: 2,
      model: null,
      verification: { status: 'none' },
    });
  });
});

describe('verifyCommand', () => {
  test("a repository's command does not run without approval, and runs with it", async () => {
    const files = { '.vscode/settings.json': '{ /* shared */ "roundhouse.verifyCommand": "touch ran" }' };
    const { runJson, cwd } = await createCliFixture(() => 'Done.', { files });
    const denied = await runJson(['--task', 'Hello']);
    expect(denied.json.verification).toEqual({ status: 'none' });
    expect(denied.stderr).toContain('verifyCommand is not approved');
    expect(existsSync(path.join(cwd, 'ran'))).toBe(false);
    expect((await runJson(TASK)).json.verification).toEqual({ status: 'passed', command: 'touch ran' });
  });

  test('`verify --set` overrides the user-level setting in this project, until `verify --unset`', async () => {
    const { runJson, runCommand } = await createCliFixture(() => 'Done.', { settings: { verifyCommand: 'echo user' } });
    expect((await runCommand(['verify', '--set', 'echo project'])).stdout).toContain('echo project');
    expect((await runJson(TASK)).json.verification).toEqual({ status: 'passed', command: 'echo project' });
    await runCommand(['verify', '--unset']);
    expect((await runJson(TASK)).json.verification).toEqual({ status: 'passed', command: 'echo user' });
  });

  test('a question under a failing check gets one repair request and no escalation', async () => {
    const settings = { verifyCommand: CHECK_COMMAND, escalation: ['anthropic:claude-opus-5-6'] };
    const { runJson, requests } = await createProject(() => 'It subtracts.', { settings });
    const { json } = await runJson(['--yes', '--task', 'What does sum do?']);
    expect(requests.map(({ model }) => model)).toEqual(['claude-sonnet-5-6', 'claude-sonnet-5-6']);
    expect(requests[1].lastText).toContain('If the request needs no change');
    expect(json).toMatchObject({ status: 'failed', verification: { status: 'failed' } });
  });

  test('plan mode does not run the configured command', async () => {
    const { runJson } = await createProject(['A plan.'], { settings: { verifyCommand: CHECK_COMMAND } });
    const { json } = await runJson([...TASK, '--permission-mode', 'plan']);
    expect(json).toMatchObject({ status: 'completed', verification: { status: 'none' } });
  });
});

describe('without a command', () => {
  test('an agent that changed code and ran nothing is reminded once, and the test command is offered once', async () => {
    const secondRun = [READ_SUM, replaceInSum('a + b', 'b + a'), runCommandResponse(CHECK_COMMAND), 'Done.'];
    const { runJson, requests } = await createProject([...RIGHT_FIX, 'No need.', ...secondRun]);
    const first = await runJson(TASK);
    expect(requests[3].lastText).toContain("Run the project's tests (`npm test`)");
    expect(first.json).toMatchObject({ status: 'completed', result: 'No need.', verification: { status: 'none' } });
    expect(first.stderr).toMatch(/Not verified\.\n.*roundhouse verify --set 'npm test'/);
    const second = await runJson(TASK);
    expect(requests).toHaveLength(8);
    expect(second.stderr).toContain('Not verified.');
    expect(second.stderr).not.toContain('verify --set');
  });

  test('a change to documentation gets no reminder', async () => {
    const writeNotes = createToolCallResponse('Write', { file_path: 'NOTES.md', content: 'Notes\n' });
    const { runJson } = await createProject([writeNotes, 'Written.']);
    expect((await runJson(TASK)).json.result).toBe('Written.');
  });

  test('"All tests pass" after a failing run is shown as not verified', async () => {
    const { runJson } = await createProject([runCommandResponse(CHECK_COMMAND), 'All tests pass.']);
    const { json, stderr } = await runJson(TASK);
    expect(json.verification).toEqual({ status: 'none' });
    expect(stderr).toContain(`Not verified.\n  The agent's last test command failed: ${CHECK_COMMAND}`);
  });

  test('the system prompt asks for a failing test first', async () => {
    const { runJson, requests } = await createProject(['Done.']);
    await runJson(TASK);
    expect(requests[0].system).toContain('For a bug, first write or find a test that fails');
  });
});

describe('an early finish', () => {
  test('an announced step without a call gets one prompt to continue', async () => {
    const { runJson, requests } = await createProject(() => 'Let me read sum.js first:');
    await runJson(TASK);
    expect(requests.map(({ lastText }) => lastText.includes('made no tool call'))).toEqual([false, true]);
  });

  test('open to-dos get one prompt, and none in the next turn', async () => {
    const todos = [{ content: 'Fix the sign', status: 'pending' }];
    const script = [createToolCallResponse('TodoWrite', { todos }), 'Done.', 'Blocked.', 'Hello.'];
    const { runJson, requests } = await createProject(script);
    expect((await runJson(TASK)).json.result).toBe('Blocked.');
    expect(getUserText(requests[2])).toMatch(/open items.*- Fix the sign/s);
    expect((await runJson(['--continue', '--task', 'Hi'])).json.result).toBe('Hello.');
  });

  test.each([
    ['Let me read a.txt first:', true],
    ["The bug is in sum.js. I'll fix it now.", true],
    ['Found it.\n\nNow I need to update the tests.', true],
    ['To confirm this, let me run the tests...', true],
    ['**Next, I will edit the parser.**', true],
    ['我先看一下这个文件：', true],
    ['Fixed. Let me know if you need more.', false],
    ["I'll update the docs too if you want.", false],
    ["I'll leave the other file as it is.", false],
    ['Should I go on?', false],
    ['Let me explain. The sign was wrong.', false],
    ['Run this:\n```sh\nnpm test\n```', false],
    ['', false],
  ])('%j announces a step: %s', (answer, expected) => {
    expect(announcesNextStep(answer)).toBe(expected);
  });
});

describe('repeated successful calls', () => {
  const globResponse = createToolCallResponse('Glob', { pattern: '*.js' });

  test.each([
    ['one call', [READ_SUM]],
    ['two alternating calls', [READ_SUM, globResponse]],
    ['a command whose output has a timestamp', [runCommandResponse('date +%s%N')]],
  ])('%s: gets a reminder, and stops within 11 requests', async (_name, cycle) => {
    const { runJson, requests } = await createProject(() => cycle[requests.length % cycle.length]);
    const { json } = await runJson(TASK);
    expect(json).toMatchObject({ status: 'limit', code: 'repeat_limit' });
    expect(requests.length).toBeLessThanOrEqual(11);
    expect(getUserText(requests.at(-1))).toContain('You are repeating calls');
  });

  test('the same call after each of 10 different edits is no loop', async () => {
    const writeVersion = (index) => createToolCallResponse('Write', { file_path: 'a.md', content: `${index}` });
    const script = Array.from({ length: 10 }, (_, index) => [writeVersion(index), globResponse]).flat();
    const { runJson } = await createProject([...script, 'Done.']);
    expect((await runJson(TASK)).json.status).toBe('completed');
  });
});

test('a long output is reduced to its failure and its summary', () => {
  const passingLines = Array.from({ length: 300 }, (_, index) => `ok ${index} - handles an error`).join('\n');
  const output = `${passingLines}\nnot ok 301 - sum\n  expected: 5\n${passingLines}\n# fail 1`;
  const excerpt = extractRelevantOutput(output);
  expect(excerpt).toMatch(/not ok 301 - sum\n {2}expected: 5.*# fail 1$/s);
  expect(excerpt.length).toBeLessThan(2000);
});

test.each([
  ['src/sum.test.ts', '', true],
  ['tests/data.json', '', true],
  ['pkg/sum_test.go', '', true],
  ['test_sum.py', '', true],
  ['src/SumTest.java', '', true],
  ['vitest.config.ts', '', true],
  ['scripts/check.sh', 'CI=1 sh ./scripts/check.sh && true', true],
  ['sum.js', 'grep -q fixed sum.js', false],
  ['src/latest.ts', '', false],
  ['tests/__pycache__/a.pyc', '', false],
])('%s with the command %j is a test file: %s', (file, command, expected) => {
  expect(isTestFile(file, command)).toBe(expected);
});
