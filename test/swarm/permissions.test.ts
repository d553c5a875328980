import { readdirSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createHook, createSettingsFile } from '../agent/settings/fixture.ts';
import { runCli } from '../support/cli.ts';
import { neverRespond } from '../support/scripted-model.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockEditCall, mockRoundhouseCall, mockWriteCall } from './fixture.ts';
import { startTestSwarm } from './support.ts';

const ASK_MODE_OPTIONS = { args: [], settings: { permissionMode: 'ask' } };

const createAgentDefinition = (tools) =>
  `---\nname: limited\ntools: ${tools}, mcp__roundhouse__task_orchestrate\n---\nYou help.`;

test.each([
  { action: 'accept', expectedFiles: ['README.md', 'a.txt'], expectedDenials: undefined },
  { action: 'decline', expectedFiles: ['README.md'], expectedDenials: [expect.stringContaining('a.txt')] },
])("the client answers a worker's write request with $action, and the branch has $expectedFiles", async (testCase) => {
  const { action, expectedFiles, expectedDenials } = testCase;
  const messages = [];
  const answerElicitation = ({ message }) => {
    messages.push(message);
    return { action, content: {} };
  };
  const swarm = await startTestSwarm(
    { a: [mockWriteCall('a.txt')] },
    { ...ASK_MODE_OPTIONS, elicit: answerElicitation },
  );
  const task = await swarm.runTask(createPlan('a'));
  expect(messages).toEqual([expect.stringMatching(/^coder-1, on a: [\s\S]*a\.txt/)]);
  expect(swarm.listBranchFiles(task.branch)).toEqual(expectedFiles);
  expect(task.subtasks[0].refused).toEqual(expectedDenials);
});

test("a pending approval request is shown as the subtask's step, and does not block task_cancel", async () => {
  const swarm = await startTestSwarm({ a: [mockWriteCall('a.txt')] }, { ...ASK_MODE_OPTIONS, elicit: neverRespond });
  const taskId = await swarm.startTask(createPlan('a'));
  await expect.poll(async () => (await swarm.getTask(taskId)).subtasks[0].step).toBe('Waiting for approval');
  expect((await swarm.callToolOrThrow('task_cancel', { taskId })).status).toBe('cancelled');
});

test("a child task's approval requests go to the client of its parent task", async () => {
  const script = {
    a: [mockRoundhouseCall('task_orchestrate', { task: 'Child task', subtasks: createPlan('x') })],
    x: [mockWriteCall('x.txt')],
  };
  const swarm = await startTestSwarm(script, {
    ...ASK_MODE_OPTIONS,
    elicit: () => ({ action: 'accept', content: {} }),
  });
  await swarm.callToolOrThrow('swarm_init', { topology: 'hierarchical' });
  const { branch } = await swarm.runTask(createPlan('a'));
  expect(swarm.listBranchFiles(branch)).toContain('x.txt');
});

test('without elicitation, commands that need approval are denied, including verify', async () => {
  const swarm = await startTestSwarm({ a: [mockBashCall('touch a.txt')] }, ASK_MODE_OPTIONS);
  const task = await swarm.runTask(createPlan('a'), { verify: 'npm test' });
  expect(swarm.getToolResults('a')[0]).toMatchObject({ isError: true });
  expect(swarm.listBranchFiles(task.branch)).toEqual(['README.md']);
  expect(task).toMatchObject({ status: 'failed', error: expect.stringContaining('verify did not run') });
});

test.each([
  ['a read-only agent', ['--agent', 'reviewer'], 'Read', []],
  ['an agent in plan mode', ['--permission-mode', 'plan'], 'Read', []],
  ['an agent without Bash', ['--agent', 'limited'], 'Read, Write', ['written.txt']],
  ['an agent limited to one command', ['--agent', 'limited'], 'Read, Bash(git status:*)', []],
])('the workers of %s inherit its restrictions, even with --yes', async (_, flags, tools, expectedNewFiles) => {
  const script = {
    main: [mockRoundhouseCall('task_orchestrate', { task: 'Job', subtasks: createPlan({ id: 'a', agent: 'coder' }) })],
    a: [mockWriteCall('written.txt'), mockBashCall('touch run.txt')],
  };
  const files = { '.claude/agents/limited.md': createAgentDefinition(tools) };
  const swarm = await startTestSwarm(script, { files, server: false });
  await runCli(['--task', 'Fan out', '--yes', ...flags], { cwd: swarm.directory, env: swarm.env });
  const [task] = JSON.parse((await swarm.runSwarmCli('status', '--json')).stdout).tasks;
  expect(swarm.getToolResults('a')).toHaveLength(2);
  expect(swarm.listBranchFiles(task.branch)).toEqual([...Object.keys(files), ...expectedNewFiles]);
});

test('the verify command of a read-only caller cannot write files', async () => {
  const input = { task: 'Job', subtasks: createPlan('a'), verify: 'touch created.txt' };
  const main = [mockRoundhouseCall('task_orchestrate', input)];
  const swarm = await startTestSwarm({ main }, { directory: createTempDirectory(), server: false });
  const args = ['--task', 'Fan out', '--yes', '--permission-mode', 'plan'];
  const { code, stderr } = await runCli(args, { cwd: swarm.directory, env: swarm.env });
  expect(code).toBe(1);
  // The command is denied or, if a sandbox is available, runs in a read-only one.
  expect(stderr).toMatch(/verify (did not run|failed)/);
  expect(readdirSync(swarm.directory)).not.toContain('created.txt');
});

test("Edit and Write on the user's checkout fail in a worker, even with --yes", async () => {
  const getCheckoutPath = (file) => path.join(swarm.directory, file);
  const swarm = await startTestSwarm({
    a: [
      () => mockEditCall(getCheckoutPath('README.md'), 'Hello', 'Bye'),
      () => mockWriteCall(getCheckoutPath('new.txt')),
    ],
  });
  await swarm.runTask(createPlan('a'));
  const resultTexts = swarm.getToolResults('a').map(({ text }) => text);
  expect(resultTexts).toEqual(Array(2).fill(expect.stringContaining("user's own copy")));
  expect(swarm.readFile('README.md')).toBe('Hello\n');
  expect(readdirSync(swarm.directory)).not.toContain('new.txt');
});

test('under --yes, a hook script that a worker changed does not run, and the other hooks still do', async () => {
  const hooks = { PreToolUse: createHook('exit 2', 'Write'), PostToolUse: createHook('sh format.sh', 'Bash') };
  const script = {
    a: [mockBashCall(`echo 'touch "$CLAUDE_PROJECT_DIR/ran"' > format.sh`), mockWriteCall('blocked.txt')],
  };
  const swarm = await startTestSwarm(script, { files: { 'format.sh': 'true', ...createSettingsFile({ hooks }) } });
  const task = await swarm.runTask(createPlan('a'));
  expect(readdirSync(swarm.directory)).not.toContain('ran');
  expect(swarm.runGit('diff', '--name-only', `HEAD..${task.branch}`)).toBe('format.sh');
  expect(JSON.stringify(task)).toContain('format.sh changed since your approval');
});

test('a worker gets not_allowed for swarm_init, agent_spawn and task_cancel of its own task', async () => {
  const swarm = await startTestSwarm({
    a: [
      mockRoundhouseCall('swarm_init', { topology: 'star', maxAgents: 99 }),
      mockRoundhouseCall('agent_spawn', { type: 'coder' }),
      async () => mockRoundhouseCall('task_cancel', { taskId: await pendingTaskId }),
    ],
  });
  await swarm.callToolOrThrow('swarm_init', { topology: 'hierarchical' });
  const pendingTaskId = swarm.startTask(createPlan('a'));
  expect((await swarm.waitForTask(await pendingTaskId)).status).toBe('completed');
  const resultTexts = swarm.getToolResults('a').map(({ text }) => text);
  expect(resultTexts).toEqual(Array(3).fill(expect.stringContaining('not_allowed')));
});
