import { once } from 'node:events';
import { globSync } from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { expect, test } from 'vitest';
import { spawnCli } from '../support/cli.ts';
import { neverRespond } from '../support/scripted-model.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createPlan, mockWriteCall, PROVIDER_ERROR } from '../swarm/fixture.ts';
import { startTestSwarm } from '../swarm/support.ts';

const DEFAULT_SCRIPT = {
  plan: JSON.stringify(createPlan('a', { id: 'b', dependsOn: ['a'] })),
  default: [(_, role) => mockWriteCall(`${role}.txt`)],
};

/** Starts no MCP server, because the command hosts its own. */
const startCliFixture = (overrides) => startTestSwarm({ ...DEFAULT_SCRIPT, ...overrides }, { server: false });

const extractTaskId = (output) => /task-\w{8}/.exec(output)[0];

test('--task prints the plan and progress to stderr, and the result and next command to stdout', async () => {
  const swarm = await startCliFixture();
  const { code, stdout, stderr } = await swarm.runSwarmCli('--task', 'Two files');
  expect(code).toBe(0);
  expect(stderr).toMatch(/1\. a: Do a\n +2\. b \(after a\): Do b[\s\S]*\[a\] completed[\s\S]*\[b\] completed/);
  const taskId = extractTaskId(stdout);
  expect(stdout).toMatch(/completed, not verified, \$0\.\d+ {2}Two files\n {2}a: completed \(coder-1, openrouter:/);
  expect(stdout).toContain(`roundhouse swarm accept ${taskId}`);
  expect(swarm.runGit('status', '--porcelain')).toBe('');
  expect((await swarm.runSwarmCli('status')).stdout).toMatch(new RegExp(`^${taskId} +completed`));
  expect((await swarm.runSwarmCli('log', taskId, 'b')).stdout).toMatch(/Do b[\s\S]*Write\W+b\.txt[\s\S]*b is done/);
});

test('--plan, --topology, --agent and --accept run a JSONC plan on the given models and apply the result', async () => {
  const swarm = await startCliFixture({ review: 'VERDICT: APPROVE' });
  const planText = '\uFEFF[\r\n// A comment\r\n{"id": 1, "task": "Do x"},\r\n]';
  const planFile = path.join(createTempDirectory({ 'plan.json': planText }), 'plan.json');
  const taskArgs = ['-t', 'Job', '--plan', planFile, '--topology', 'ring'];
  const agentArgs = ['-a', 'coder=x/cheap', '-a', 'reviewer=openrouter:x/strong'];
  const { stdout } = await swarm.runSwarmCli(...taskArgs, ...agentArgs, '--accept', '--json');
  expect(JSON.parse(stdout)).toMatchObject({ status: 'completed', resolution: 'accepted' });
  expect(swarm.fake.requests.map(({ model }) => model)).toEqual(['x/cheap', 'x/cheap', 'x/strong']);
  expect(swarm.readFile('x.txt')).toBe('x.txt\n');
});

test('status says that it omits 2 of 22 finished tasks', async () => {
  const swarm = await startCliFixture();
  await swarm.runSwarmCli('--task', 'Job', '--plan-only');
  const [databasePath] = globSync(path.join(swarm.env.ROUNDHOUSE_HOME, 'projects/*/swarm*.{db,sqlite}'));
  const database = new DatabaseSync(databasePath);
  const copyTask = database.prepare(
    "INSERT INTO tasks SELECT :id, NULL, 0, json_set(record, '$.id', :id) FROM tasks LIMIT 1",
  );
  for (let index = 0; index < 21; index++) copyTask.run({ id: `task-${index}` });
  database.close();
  expect((await swarm.runSwarmCli('status')).stdout).toMatch(/\nNot listed: 2 older tasks\.\n$/);
  expect(JSON.parse((await swarm.runSwarmCli('status', '--json')).stdout).omittedTaskCount).toBe(2);
});

test('--plan-only stops after planning, and resume runs the subtasks', async () => {
  const swarm = await startCliFixture();
  const taskId = extractTaskId((await swarm.runSwarmCli('--task', 'Job', '--plan-only')).stdout);
  expect(swarm.getStartedRoles()).toEqual(['plan']);
  expect((await swarm.runSwarmCli('status')).stdout).toContain('planned');
  expect(await swarm.runSwarmCli('resume', taskId)).toMatchObject({ code: 0 });
  expect(swarm.getStartedRoles()).toEqual(['plan', 'a', 'b']);
});

test('a failed task exits with 1, is not applied by --accept, and prints control characters escaped', async () => {
  const swarm = await startCliFixture({ a: [mockWriteCall('a.txt'), 'Fine \u001b[2J'], b: PROVIDER_ERROR });
  const { code, stdout } = await swarm.runSwarmCli('--task', 'Job', '--accept');
  expect(code).toBe(1);
  expect(swarm.runGit('status', '--porcelain')).toBe('');
  expect(stdout).toMatch(/Fine \\u001b\[2J[\s\S]*Simulated provider error[\s\S]*swarm resume/);
});

test('SIGINT cancels the task and exits with 130', async () => {
  const swarm = await startCliFixture({ a: neverRespond });
  const child = spawnCli(['swarm', '--task', 'Job'], { cwd: swarm.directory, env: swarm.env });
  await expect.poll(swarm.getStartedRoles).toContain('a');
  child.kill('SIGINT');
  const [exitCode, signal] = await once(child, 'exit');
  expect(exitCode).toBe(130);
  expect(signal).toBeNull();
  expect((await swarm.runSwarmCli('status')).stdout).toContain('cancelled');
});

test.each([
  [[], '--task'],
  [['-t', 'Job', '--topology', 'missing'], 'mesh, hierarchical, ring, star'],
  [['-t', 'Job', '--max-agents', '0'], 'from 1 to 100'],
  [['-t', 'Job', '--agent', 'missing'], 'Unknown agent "missing"'],
  [['-t', 'Job', '--plan', 'missing.json'], 'no file missing.json'],
  [['missing'], 'Unknown swarm command'],
  [['accept'], "needs a task's id"],
  [['diff', 'task-1', 'extra'], 'does not take "extra"'],
])('the arguments %j exit with 2 and print one line that contains %j', async (args, expectedText) => {
  const swarm = await startCliFixture();
  const { code, stderr } = await swarm.runSwarmCli(...args);
  expect(code).toBe(2);
  expect(stderr.trim().split('\n')).toEqual([expect.stringContaining(expectedText)]);
});
