import { globSync, readdirSync, symlinkSync } from 'node:fs';
import path from 'node:path';
import { expect, test, vi } from 'vitest';
import { recordConsent } from '../../../src/config/consent.ts';
import { findProject } from '../../../src/config/project.ts';
import { runCli } from '../../support/cli.ts';
import { createToolCallResponse, neverRespond } from '../../support/scripted-model.ts';
import { createTempDirectory, runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import { createPlan, mockBashCall, mockReadCall, mockWriteCall } from '../fixture.ts';
import { useClusterInfrastructure } from './support.ts';

const { infrastructure, startCluster } = useClusterInfrastructure();

const mockBashRequest = (command, ...allow) => createToolCallResponse('Bash', { command, allow });

test("a lead's --yes grants no access to a worker's machine, except what the worker's settings allow", async () => {
  const home = createTempDirectory({ '.bashrc': 'export TOKEN=host-secret\n' });
  const [outsideDirectory, sharedDirectory] = [createTempDirectory(), createTempDirectory()];
  const deniedCalls = [
    mockWriteCall(path.join(outsideDirectory, 'tool.txt')),
    mockWriteCall('nested/.git/config'),
    mockReadCall(path.join(home, '.bashrc')),
    mockReadCall('/proc/self/environ'),
    mockBashRequest(`touch ${outsideDirectory}/command.txt`, `write:${outsideDirectory}`),
    mockBashRequest(`cat ${home}/.bashrc`, `read:${home}/.bashrc`),
    mockBashRequest('printenv DEPLOY_TOKEN', 'variable:DEPLOY_TOKEN'),
    mockBashRequest('touch sockets.txt', 'sockets'),
  ];
  const cluster = await startCluster({
    a: [
      ...deniedCalls,
      mockBashRequest(`touch ${sharedDirectory}/command.txt`, `write:${sharedDirectory}`),
      mockBashRequest('touch network.txt', 'network'),
      mockWriteCall('.env', 'PORT=1\n'),
    ],
  });
  const worker = await cluster.startWorker('one', {
    env: { HOME: home, DEPLOY_TOKEN: 'host-secret' },
    settings: { sandboxWritePaths: [sharedDirectory] },
  });
  const task = await cluster.runRemoteTask(createPlan('a'));
  const results = cluster.getToolResults('a').map(({ text }) => text.slice(0, 200));
  expect(results.slice(0, deniedCalls.length)).toEqual(
    deniedCalls.map(() => expect.stringContaining("a remote worker's lead cannot approve")),
  );
  expect(cluster.getRequests('a').at(-1).json).not.toContain('host-secret');
  expect(readdirSync(outsideDirectory)).toEqual([]);
  expect(readdirSync(sharedDirectory)).toEqual(['command.txt']);
  expect(cluster.runGit('diff', '--name-only', task.base, task.branch)).toBe('.env\nnetwork.txt');
  await worker.waitForStderr('Completed');
  expect(globSync(`${worker.env.ROUNDHOUSE_HOME}/projects/*/workers/*.jsonl`)).toEqual([]);
});

test("a worker's sandbox settings and stored approvals apply without a prompt only if the lead has them too", async () => {
  const questions = [];
  const [sharedDirectory, workerDirectory] = [createTempDirectory(), createTempDirectory()];
  const notesDirectory = createTempDirectory({ 'notes.txt': 'Notes' });
  const cluster = await startCluster(
    {
      a: [
        mockBashCall(`touch ${sharedDirectory}/a.txt`),
        mockBashRequest(`touch ${workerDirectory}/a.txt`, `write:${workerDirectory}`),
        mockReadCall(path.join(notesDirectory, 'notes.txt')),
      ],
    },
    {
      args: [],
      settings: { sandboxWritePaths: [sharedDirectory] },
      elicit({ message }) {
        questions.push(message);
        return { action: 'decline' };
      },
    },
  );
  const worker = await cluster.startWorker('one', {
    settings: {
      sandboxWritePaths: [sharedDirectory, workerDirectory],
      permissions: { additionalDirectories: [notesDirectory] },
    },
  });
  vi.stubEnv('ROUNDHOUSE_HOME', worker.env.ROUNDHOUSE_HOME);
  recordConsent(findProject(worker.directory), ['always', `read ${notesDirectory}`], 'reading notes');
  vi.unstubAllEnvs();
  await cluster.runRemoteTask(createPlan('a'));
  expect([sharedDirectory, workerDirectory].map((directory) => readdirSync(directory))).toEqual([['a.txt'], []]);
  expect(questions).toEqual([workerDirectory, 'notes.txt'].map((text) => expect.stringContaining(text)));
});

test("a lead in a subdirectory approves a worker's changes to the rest of its worktree", async () => {
  const cluster = await startCluster(
    { a: [mockReadCall('../README.md'), mockWriteCall('../README.md', 'Changed\n')] },
    { server: false, files: { 'README.md': 'Hello\n', 'sub/plan.json': JSON.stringify(createPlan('a')) } },
  );
  await cluster.startWorker('one');
  const args = ['swarm', '--remote', '--task', 'Job', '--plan', 'plan.json', '--yes', '--json'];
  const { stdout } = await runCli(args, { cwd: path.join(cluster.directory, 'sub'), env: cluster.env });
  expect(cluster.runGit('show', `${JSON.parse(stdout).branch}:README.md`)).toBe('Changed');
});

test('a job whose working directory is a symlink fails, and writes nothing to its target', async () => {
  const outsideDirectory = createTempDirectory();
  const cluster = await startCluster({ a: [mockBashCall('touch a.txt')] });
  symlinkSync(outsideDirectory, path.join(cluster.directory, 'link'));
  const taskId = await cluster.startRemoteTask(createPlan('a'));
  await expect.poll(cluster.listAttemptStates).toEqual(['queued']);
  await cluster.queryDatabase(
    `UPDATE roundhouse.swarm_attempts SET job = jsonb_set(job::jsonb, '{workingDirectory}', '"link"')`,
  );
  await cluster.startWorker('one');
  const task = await cluster.waitForTask(taskId);
  expect(readdirSync(outsideDirectory)).toEqual([]);
  expect(task.error).toContain('The working directory "link" is not a directory');
});

test('uncommitted credentials and denied files stay on the lead, and a worker cannot overwrite them', async () => {
  const cluster = await startCluster(
    { a: [mockWriteCall('a.txt')], b: [mockBashCall('touch b.txt'), mockWriteCall('.mcp.json', '{}\n')] },
    { settings: { permissions: { deny: ['Read(./privé/**)'] } } },
  );
  const server = { command: 'true', env: { API_TOKEN: 'lead-secret-4f9a8b7c6d5e' } };
  const mcpConfig = JSON.stringify({ mcpServers: { server } });
  writeFiles(cluster.directory, { '.mcp.json': mcpConfig, 'privé/notes.txt': 'lead-secret\n' });
  const { directory } = await cluster.startWorker('one');
  const task = await cluster.runRemoteTask(createPlan('a', 'b'));
  expect(runGitSync(directory, 'cat-file', '--batch-all-objects', '--batch')).not.toContain('lead-secret');
  expect(task.subtasks).toMatchObject([
    { status: 'completed' },
    { status: 'failed', result: expect.stringContaining('changed .mcp.json, whose current content') },
  ]);
  expect(cluster.runGit('diff', '--name-only', task.base, task.branch)).toBe('a.txt');
  expect(cluster.listBranchFiles(task.subtasks[1].keptBranches[0])).toContain('b.txt');
});

test('cancel stops the attempt of a task whose resumption failed without the database', async () => {
  const cluster = await startCluster({ a: neverRespond });
  await cluster.startWorker('one');
  const taskId = await cluster.startRemoteTask(createPlan('a'));
  await expect.poll(() => cluster.fake.requests.length).toBe(1);
  await cluster.close();
  await cluster.exited;
  const env = { ...cluster.env, ROUNDHOUSE_DATABASE_URL: infrastructure.postgres.getUrl({ database: 'missing' }) };
  const { stdout } = await runCli(['swarm', 'resume', taskId, '--json'], { cwd: cluster.directory, env });
  expect(JSON.parse(stdout).status).toBe('failed');
  await cluster.runSwarmCli('cancel', taskId);
  expect(await cluster.countTaskRows()).toBe(0);
  await expect.poll(() => cluster.fake.requests[0].signal.aborted).toBe(true);
});

test('a worker whose key is rejected exits with that error, and another worker runs its subtasks', async () => {
  const cluster = await startCluster(
    {
      default: (request) =>
        cluster.getSender(request) === 'rejected' ? { error: { status: 401, message: 'Revoked key.' } } : undefined,
    },
    { server: false },
  );
  const rejected = await cluster.startWorker('rejected', { args: ['--concurrency', '1'] });
  const lead = cluster.startLead(createPlan('a', 'b'), '--yes', '--model', 'openrouter:vendor/lead');
  expect(await rejected.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('Revoked key.') });
  await cluster.startWorker('healthy');
  const { stdout, stderr } = await lead.exited;
  expect(JSON.parse(stdout)).toMatchObject({
    status: 'completed',
    subtasks: [{ worker: 'healthy' }, { worker: 'healthy' }],
  });
  expect(stderr).toContain('Workers use their own model');
});
