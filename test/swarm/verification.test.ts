import { readdirSync } from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockReadCall, mockWriteCall } from './fixture.ts';
import { startTestSwarm } from './support.ts';

const VERIFY = 'touch report.txt; grep -q right a.txt || { echo "FAIL: a.txt has $(cat a.txt)"; exit 1; }';
const WRITE_WRONG_ANSWER = mockWriteCall('a.txt', 'wrong\n');

/** Runs `command` at the start of each repair, and then finishes. */
const createRepairScript =
  (getCommand) =>
  ({ model, step }) =>
    step % 2 === 0 ? mockBashCall(getCommand(model)) : 'Repaired.';

async function runCliTask(swarm, ...args) {
  const planFile = path.join(createTempDirectory({ 'plan.json': JSON.stringify(createPlan('a')) }), 'plan.json');
  const taskArgs = ['-t', 'The whole job', '--plan', planFile, '-m', 'x/cheap', '--yes', '--json'];
  return JSON.parse((await swarm.runSwarmCli(...taskArgs, ...args)).stdout);
}

describe('repair', () => {
  test("an agent gets the task and verify's output, and its repair is committed without verify's own files", async () => {
    const swarm = await startTestSwarm({
      a: [WRITE_WRONG_ANSWER],
      repair: createRepairScript(() => 'echo right > a.txt'),
    });
    const task = await swarm.runTask(createPlan('a'), { verify: VERIFY });
    expect(task).toMatchObject({ status: 'completed', verification: { status: 'passed', command: VERIFY } });
    expect(swarm.getRequests('repair')[0].userTexts[0]).toMatch(/The whole job[\s\S]*FAIL: a\.txt has wrong/);
    expect(swarm.runGit('show', `${task.branch}:a.txt`)).toBe('right');
    expect(swarm.listBranchFiles(task.branch)).toEqual(['README.md', 'a.txt']);
    expect(swarm.countWorktrees()).toBe(0);
  });

  test('three failed repairs fail the task and go to a branch, accept needs --yes, and resume repairs again', async () => {
    let repairCommand = 'echo worse >> a.txt';
    const swarm = await startTestSwarm({ a: [WRITE_WRONG_ANSWER], repair: createRepairScript(() => repairCommand) });
    const { taskId, branch, ...task } = await swarm.runTask(createPlan('a'), { verify: VERIFY });
    expect(task).toMatchObject({ status: 'failed', verification: { status: 'failed' } });
    expect(swarm.runGit('show', `${task.keptBranches[0]}:a.txt`)).toBe('wrong\nworse\nworse\nworse');
    expect(swarm.runGit('show', `${branch}:a.txt`)).toBe('wrong');
    const { code, stderr } = await swarm.runSwarmCli('accept', taskId);
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/verify failed.*--yes/) });
    expect(swarm.runGit('status', '--porcelain')).toBe('');

    repairCommand = 'echo right > a.txt';
    expect((await swarm.runSwarmCli('resume', taskId, '--accept')).stdout).toContain('accepted, verify passed');
    expect(swarm.readFile('a.txt')).toBe('right\n');
    expect(swarm.runGit('branch')).toBe('* main');
  });
});

test('the verifyCommand setting applies, and the task reports that it failed before and that tests changed', async () => {
  const script = { a: [mockWriteCall('a.test.js')], repair: createRepairScript(() => 'echo right > a.txt') };
  const swarm = await startTestSwarm(script, { settings: { verifyCommand: VERIFY } });
  const { verification } = await swarm.runTask(createPlan('a'));
  expect(verification).toEqual({ status: 'passed', command: VERIFY, failedBefore: true, changedTests: ['a.test.js'] });
});

test('a task with a verify command counts in the cost per verified task', async () => {
  const swarm = await startTestSwarm({ a: [mockWriteCall('a.txt', 'right\n')] }, { server: false });
  const { costUsd } = await runCliTask(swarm, '--verify', VERIFY);
  const { verifiedTasks } = JSON.parse((await swarm.runCli(['usage', '--json'])).stdout);
  expect(verifiedTasks).toMatchObject([{ model: 'openrouter:x/cheap', attempts: 1, verified: 1, costUsd }]);
});

describe.each(['in git', 'outside git'])('--escalate %s', (location) => {
  const createOptions = () => ({
    server: false,
    directory: location === 'in git' ? undefined : createTempDirectory({ 'README.md': 'Hello\n' }),
  });
  const listFiles = (swarm) => readdirSync(swarm.directory).filter((name) => !['.git', 'report.txt'].includes(name));

  test('undoes the failed repairs, and gives the next model an account of them', async () => {
    const repair = createRepairScript((model) => (model === 'x/strong' ? 'echo right > a.txt' : 'echo x >> junk.txt'));
    const swarm = await startTestSwarm({ a: [WRITE_WRONG_ANSWER], repair }, createOptions());
    const task = await runCliTask(swarm, '--verify', VERIFY, '--escalate', 'openrouter:x/strong', '--accept');
    expect(task).toMatchObject({ status: 'completed', escalatedFrom: ['openrouter:x/cheap'] });
    expect(swarm.getRequests('repair').at(-1).userTexts[0]).toContain('Another model (openrouter:x/cheap)');
    expect(listFiles(swarm)).toEqual(['README.md', 'a.txt']);
    expect(swarm.readFile('a.txt')).toBe('right\n');
    await swarm.runSwarmCli('discard', task.taskId, '--yes');
    expect(listFiles(swarm)).toEqual(['README.md']);
  });

  test("undoes a looping worker's changes, and gives its subtask to the next model", async () => {
    const respondAsWorker = ({ model, step }) => {
      if (model === 'x/strong') return step === 0 ? mockWriteCall('a.txt') : 'Done.';
      return step === 0 ? mockWriteCall('junk.txt') : mockReadCall('missing.txt');
    };
    const swarm = await startTestSwarm({ a: respondAsWorker }, createOptions());
    const task = await runCliTask(swarm, '--escalate', 'openrouter:x/strong', '--accept');
    expect(task.subtasks).toMatchObject([
      { status: 'completed', model: 'openrouter:x/strong', escalatedFrom: ['openrouter:x/cheap'] },
    ]);
    expect(listFiles(swarm)).toEqual(['README.md', 'a.txt']);
  });
});

describe('subtask warnings', () => {
  test('each subtask reports what it did not do, and accept needs --yes', async () => {
    const script = {
      reader: [mockReadCall('README.md')],
      runner: [mockBashCall('touch x'), mockWriteCall('runner.txt')],
      editor: [mockWriteCall('denied.txt')],
      writer: [mockWriteCall('writer.txt')],
    };
    const answerElicitation = ({ message }) => ({
      action: /touch|denied/.test(message) ? 'decline' : 'accept',
      content: {},
    });
    const swarm = await startTestSwarm(script, {
      args: [],
      settings: { permissionMode: 'ask' },
      elicit: answerElicitation,
    });
    const { taskId, subtasks, warnings } = await swarm.runTask(createPlan('idle', ...Object.keys(script)));
    expect(subtasks.map(({ warning }) => warning?.code)).toEqual([
      'no_tool_calls',
      'no_changes',
      'commands_denied',
      'edits_denied',
      undefined,
    ]);
    expect(warnings).toHaveLength(3);
    expect((await swarm.runSwarmCli('status', taskId)).stdout).toContain(
      'runner: completed, but had all its commands denied',
    );
    const { code, stderr } = await swarm.runSwarmCli('accept', taskId);
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringMatching(/"idle" called no tool.*--yes/) });
    expect(swarm.runGit('status', '--porcelain')).toBe('');
    await swarm.runSwarmCli('accept', taskId, '--yes');
    expect(swarm.runGit('status', '--porcelain')).toBe('?? runner.txt\n?? writer.txt');
  });
});

test("a worker's first message has the overall task, and ends with its subtask", async () => {
  const swarm = await startTestSwarm();
  await swarm.runTask(createPlan('a'));
  expect(swarm.getRequests('a')[0].userTexts[0]).toMatch(/<task>\nThe whole job\n<\/task>[\s\S]*Your subtask:\nDo a$/);
});
