import { randomBytes } from 'node:crypto';
import { symlinkSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { createDeferredResponse, neverRespond } from '../../support/scripted-model.ts';
import { createTempDirectory, runGitSync, writeFiles } from '../../support/temporary-directory.ts';
import {
  createPlan,
  getSubtaskStatuses,
  mockBashCall,
  mockReadCall,
  mockRoundhouseCall,
  mockWriteCall,
} from '../fixture.ts';
import { useClusterInfrastructure } from './support.ts';

const { infrastructure, startCluster } = useClusterInfrastructure();

const PRICED_MODEL = 'openrouter:vendor/priced';
const PRICES = { [PRICED_MODEL]: { input: 0, output: 100 } };

const getToolTexts = (cluster, role) => cluster.getToolResults(role).map(({ text }) => text);
const withCost = (response, cost) => ({ ...response, usage: { cost } });

function createEmptyRepository() {
  const directory = createTempDirectory();
  runGitSync(directory, 'init', '--quiet');
  return directory;
}

test('a keyless lead waits for a worker, which runs dependent subtasks on the uncommitted files without secrets', async () => {
  const cluster = await startCluster(
    {
      a: [
        withCost(mockBashCall('cat README.md new.txt > a.txt; ls -A >> a.txt'), 0.01),
        withCost({ text: 'A.' }, 0.02),
      ],
      b: [withCost(mockBashCall('head -1 a.txt > b.txt; printf "\\0"'), 0.04), withCost({ text: 'B.' }, 0.08)],
    },
    { server: false, files: { 'README.md': 'Old\n', '.gitignore': 'ignored.txt\n', 'key.pem': 'placeholder\n' } },
  );
  writeFiles(cluster.directory, {
    'README.md': 'Uncommitted\n',
    'new.txt': 'Untracked\n',
    'ignored.txt': 'x',
    '.env': 'TOKEN=untracked-secret\n',
    'key.pem': 'modified-secret\n',
  });
  const directory = cluster.cloneRepository();
  const lead = cluster.startLead(createPlan('a', { id: 'b', dependsOn: ['a'] }), '--yes');
  await lead.waitForStderr('No worker is online');
  writeFiles(directory, { 'README.md': "The worker's own edit\n" });
  const getCloneState = () =>
    ['status --porcelain', 'for-each-ref', 'worktree list'].map((command) =>
      runGitSync(directory, ...command.split(' ')),
    );
  const cloneState = getCloneState();
  const worker = await cluster.startWorker('one', { directory });

  const { code, stdout } = await lead.exited;
  const task = JSON.parse(stdout);
  expect(task).toMatchObject({ status: 'completed', remote: true, costUsd: 0.15 });
  expect(code).toBe(0);
  expect(task.subtasks).toMatchObject([
    { worker: 'one', result: 'A.', costUsd: 0.03 },
    { worker: 'one', result: 'B.' },
  ]);
  const listing = cluster.runGit('show', `${task.branch}:a.txt`);
  expect(listing).toMatch(/^Uncommitted\nUntracked\n/);
  expect(listing).not.toMatch(/\.env|ignored\.txt/);
  expect(cluster.runGit('show', `${task.branch}:b.txt`)).toBe('Uncommitted');
  expect(cluster.runGit('show', `${task.branch}:key.pem`)).toBe('modified-secret');
  expect(runGitSync(directory, 'cat-file', '--batch-all-objects', '--batch')).not.toContain('-secret');
  expect((await cluster.runSwarmCli('log', task.taskId, 'b')).stdout).toMatch(
    /Work by coder-\d at one.*\*\*Bash\*\* head -1.*B\./s,
  );
  const usage = await runCli(['usage'], { cwd: cluster.directory, env: cluster.env });
  expect(usage.stdout).toContain('$0.15');
  expect(await cluster.countTaskRows()).toBe(0);
  expect((await worker.kill('SIGINT')).code).toBe(0);
  expect(getCloneState()).toEqual(cloneState);
  expect(await cluster.queryDatabase('SELECT * FROM roundhouse.swarm_workers')).toEqual([]);
});

test.each([
  ['is behind', (cluster) => cluster.cloneRepository()],
  ['is shallow and behind', (cluster) => cluster.cloneRepository('--depth=1')],
  ['has no commits', createEmptyRepository],
])(
  "a worker whose clone %s gets the lead's files, instructions and agent, but not its history",
  async (_, createClone) => {
    const cluster = await startCluster(
      { a: [mockBashCall('cat README.md sub/new.txt > a.txt')] },
      { env: { ROUNDHOUSE_PROJECT_ID: 'shared' } },
    );
    const commitFiles = (files) => {
      writeFiles(cluster.directory, files);
      cluster.runGit('add', '-A');
      cluster.runGit('commit', '-qm', 'Change');
    };
    commitFiles({ 'README.md': 'Second\n' });
    const directory = createClone(cluster);
    commitFiles({ 'sub/new.txt': 'superseded-content\n' });
    commitFiles({ 'sub/new.txt': 'New\n', 'CLAUDE.md': 'Use tabs.\n' });
    writeFiles(cluster.directory, { '.claude/agents/poet.md': '---\nname: poet\ndescription: P\n---\nYou rhyme.\n' });
    await cluster.startWorker('one', { directory });
    const task = await cluster.runRemoteTask(createPlan({ id: 'a', agent: 'poet' }));
    expect(task).toMatchObject({ status: 'completed' });
    expect(cluster.runGit('show', `${task.branch}:a.txt`)).toBe('Second\nNew');
    expect(cluster.runGit('diff', '--name-only', task.base, task.branch)).toBe('a.txt');
    expect(cluster.getRequests('a')[0].json).toMatch(/You rhyme.*Use tabs/s);
    expect(runGitSync(directory, 'cat-file', '--batch-all-objects', '--batch')).not.toContain('superseded-content');
  },
);

test('in a ring, workers set up, review and escalate, and the lead resolves their conflict and verifies', async () => {
  const cluster = await startCluster(
    {
      a: [mockBashCall('cat generated.txt > shared.txt')],
      b: (request) =>
        request.model !== 'vendor/strong'
          ? mockReadCall('README.md')
          : [mockWriteCall('shared.txt', 'b\n')][request.step],
      review: 'VERDICT: APPROVE',
      merge: [mockBashCall('echo both > shared.txt')],
    },
    { settings: { escalation: ['openrouter:vendor/strong'] } },
  );
  await cluster.startWorker('one', {
    args: ['--model', 'openrouter:vendor/weak', '--setup', 'echo generated > generated.txt'],
  });
  await cluster.callToolOrThrow('swarm_init', { topology: 'ring' });
  const task = await cluster.runRemoteTask(createPlan('a', 'b'), { verify: 'grep both shared.txt' });
  expect(task).toMatchObject({ status: 'completed', verification: { status: 'passed' } });
  expect(task.subtasks[1]).toMatchObject({
    escalatedFrom: ['openrouter:vendor/weak'],
    result: expect.stringContaining('Approved by'),
  });
  expect(cluster.listBranchFiles(task.branch)).toEqual(['README.md', 'shared.txt']);
  expect(
    cluster
      .getRequests('review')
      .map(({ lastText }) => lastText)
      .join(),
  ).toContain('+generated');
  const getSenders = (role) => [...new Set(cluster.getRequests(role).map(cluster.getSender))];
  expect(['a', 'b', 'review', 'merge'].map(getSenders)).toEqual([['one'], ['one'], ['one'], ['lead']]);
});

test("a worker applies both sides' deny rules and the stricter mode, asks the lead, and keeps its key", async () => {
  const questions = [];
  const lastResponse = createDeferredResponse();
  const outsideDirectory = createTempDirectory();
  const cluster = await startCluster(
    {
      a: [
        mockReadCall('lead.txt'),
        mockReadCall('absolute.txt'),
        mockReadCall('worker.txt'),
        mockBashCall('echo allowed > allowed.txt'),
        mockBashCall('touch denied.txt'),
        mockReadCall(path.join(outsideDirectory, '.env')),
        mockReadCall(path.join(outsideDirectory, 'notes.txt')),
        lastResponse,
      ],
    },
    {
      files: { 'lead.txt': 'x', 'absolute.txt': 'x', 'worker.txt': 'x' },
      args: [],
      settings: { permissions: { deny: ['Read(./lead.txt)'], allow: ['Bash(touch *)'] } },
      elicit({ message }) {
        questions.push(message);
        return message.includes('touch') ? { action: 'decline' } : { action: 'accept', content: {} };
      },
    },
  );
  const { key } = cluster.fake;
  writeFiles(outsideDirectory, { '.env': 'OTHER=1\n', 'notes.txt': `The key is ${key}\n` });
  const deny = [`Read(/${cluster.directory}/absolute.txt)`];
  writeFiles(cluster.directory, { '.claude/settings.local.json': JSON.stringify({ permissions: { deny } }) });
  cluster.runGit('config', 'core.excludesFile', path.join(createTempDirectory({ ignore: '.claude\n' }), 'ignore'));
  const permissions = { deny: ['Read(./worker.txt)'], allow: ['Bash(echo *)'] };
  await cluster.startWorker('one', { settings: { permissionMode: 'ask', permissions } });
  const taskId = await cluster.startRemoteTask(createPlan('a'));
  await lastResponse.requested;
  const readMessages = async () =>
    JSON.stringify(await cluster.queryDatabase('SELECT body FROM roundhouse.swarm_messages'));
  await expect.poll(readMessages).toContain('The key is [redacted]');
  expect(await readMessages()).not.toContain(key);
  lastResponse.release();
  const task = await cluster.waitForTask(taskId);
  expect(getToolTexts(cluster, 'a').slice(0, 3)).toEqual([
    expect.stringContaining("Read(./lead.txt) in the lead's settings.json"),
    expect.stringContaining("Read(/absolute.txt) in the lead's settings.local.json"),
    expect.stringContaining('Read(./worker.txt) in the permissions setting'),
  ]);
  expect(questions).toEqual(
    [/at one, on a.*echo allowed/s, /touch denied/, /notes\.txt/].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(cluster.runGit('diff', '--name-only', task.base, task.branch)).toBe('allowed.txt');
  expect(task.subtasks[0].refused).toEqual([expect.stringContaining('touch denied.txt')]);
  expect(task.deniedCalls).toHaveLength(5);
});

test('two workers together stop at the cap of the run, and use most of it', async () => {
  let spentUsd = 0;
  const spendLimit = ({ body, step }, role) => {
    const output = Math.min(500, body.max_tokens);
    spentUsd += output * 1e-4;
    return { ...mockWriteCall(`${role}-${step}.txt`), usage: { output, cost: output * 1e-4 } };
  };
  const cluster = await startCluster({ default: spendLimit }, { settings: { maxCostPerRun: 1 } });
  const options = { args: ['--model', PRICED_MODEL, '--concurrency', '2'], settings: { prices: PRICES } };
  await Promise.all([cluster.startWorker('one', options), cluster.startWorker('two', options)]);
  const task = await cluster.runRemoteTask(createPlan('a', 'b', 'c', 'd', 'e', 'f'));
  expect(task).toMatchObject({
    status: 'failed',
    error: expect.stringContaining("This run's cost cap of $1.00 is reached"),
  });
  expect(spentUsd).toBeLessThanOrEqual(1 + 1e-9);
  expect(spentUsd).toBeGreaterThan(0.95);
  expect(task.costUsd).toBeCloseTo(spentUsd, 6);
});

test("a worker with the lead's data directory and a daily cap completes, and its cost counts once", async () => {
  const cluster = await startCluster(
    { default: [(_, role) => withCost(mockWriteCall(`${role}.txt`), 0.1), withCost({ text: 'Done.' }, 0)] },
    { settings: { maxCostPerDay: 0.5, prices: PRICES } },
  );
  const env = { ROUNDHOUSE_HOME: cluster.dataDirectory };
  await cluster.startWorker('one', { directory: cluster.directory, args: ['--model', PRICED_MODEL], env });
  expect(await cluster.runRemoteTask(createPlan('a', 'b'))).toMatchObject({ status: 'completed', costUsd: 0.2 });
  const { stdout } = await runCli(['usage'], { cwd: cluster.directory, env: cluster.env });
  expect(stdout).toContain('$0.20');
  expect(stdout).not.toContain('$0.40');
});

test('a response that a small slice truncates is requested again with a larger slice', async () => {
  const writeLongFile = ({ body }) =>
    body.max_tokens < 7000
      ? { text: 'Partial', stop: 'max_tokens', usage: { output: body.max_tokens, cost: body.max_tokens * 1e-4 } }
      : { ...mockWriteCall('long.txt'), usage: { output: 7000, cost: 0.7 } };
  const cluster = await startCluster({ long: [writeLongFile] });
  await cluster.startWorker('one', { args: ['--model', PRICED_MODEL], settings: { prices: PRICES } });
  const dependents = Array.from({ length: 9 }, (_, index) => ({ id: `s${index}`, dependsOn: ['long'] }));
  const task = await cluster.runRemoteTask(createPlan('long', ...dependents));
  expect(task.status).toBe('completed');
  expect(cluster.listBranchFiles(task.branch)).toContain('long.txt');
  expect(cluster.getRequests('long').map(({ step }) => step)).toEqual([0, 0, 1]);
});

test("the workers of a mesh share findings through the lead, and reach none of the lead's other memory", async () => {
  const cluster = await startCluster({
    a: [mockRoundhouseCall('memory_store', { key: 'port', value: 'The server port is 8123.' })],
    b: [
      mockRoundhouseCall('memory_search', { pattern: 'server port' }),
      mockRoundhouseCall('memory_retrieve', { key: 'private', namespace: 'global' }),
    ],
  });
  for (const namespace of ['global', 'default']) {
    await cluster.callToolOrThrow('memory_store', {
      key: 'private',
      value: 'Server port 9999',
      namespace,
      pinned: true,
    });
  }
  await cluster.startWorker('one');
  await cluster.callToolOrThrow('swarm_init', { topology: 'mesh' });
  const task = await cluster.runRemoteTask(createPlan('a', { id: 'b', dependsOn: ['a'] }));
  expect(task.status).toBe('completed');
  expect(getToolTexts(cluster, 'b')).toEqual([
    expect.stringContaining('8123'),
    expect.stringContaining(`only the memory namespace "${task.namespace}"`),
  ]);
  expect(cluster.getRequests('b').at(-1).json).not.toContain('port 9999');
});

test('a worker without a sandbox runs no command, and a change to a Git LFS file fails its subtask', async () => {
  const cluster = await startCluster(
    { command: [mockBashCall('touch ran.txt')], lfs: [mockWriteCall('data.bin')] },
    { files: { '.gitattributes': '*.bin filter=lfs\n' } },
  );
  const directory = cluster.cloneRepository();
  runGitSync(directory, 'config', 'filter.lfs.clean', "printf 'version 1\\noid sha256:00\\n'");
  const binDirectory = createTempDirectory();
  symlinkSync('/bin/false', path.join(binDirectory, 'bwrap'));
  const worker = await cluster.startWorker('one', { directory, env: { PATH: `${binDirectory}:${process.env.PATH}` } });
  const task = await cluster.runRemoteTask(createPlan('command', 'lfs'));
  expect(worker.output.stderr).toContain('cannot run commands');
  expect(cluster.getRequests('command')[0].toolNames).not.toContain('Bash');
  expect(task.error).toContain('changed data.bin. Git LFS content is not transferred');
  expect(cluster.listBranchFiles(task.branch)).toEqual(['.gitattributes']);
});

test('cancel aborts the requests on every worker, keeps partial changes, and starts no queued subtask', async () => {
  const cluster = await startCluster({ default: [(_, role) => mockWriteCall(`${role}.txt`), neverRespond] });
  const options = { args: ['--concurrency', '1'] };
  await Promise.all([cluster.startWorker('one', options), cluster.startWorker('two', options)]);
  const taskId = await cluster.startRemoteTask(createPlan('a', 'b', 'c'));
  await expect.poll(() => cluster.fake.requests.length).toBe(4);
  await cluster.runSwarmCli('cancel', taskId);
  const task = await cluster.getTask(taskId);
  expect(getSubtaskStatuses(task)).toEqual({ a: 'cancelled', b: 'cancelled', c: 'cancelled' });
  await expect
    .poll(() => cluster.fake.requests.map(({ step, signal }) => step === 0 || signal.aborted))
    .toEqual([true, true, true, true]);
  expect(await cluster.countTaskRows()).toBe(0);
  const keptFiles = task.subtasks.flatMap(({ keptBranches = [] }) =>
    keptBranches.map((branch) => cluster.runGit('diff', '--name-only', task.base, branch)),
  );
  expect(keptFiles).toEqual([expect.stringMatching(/^[abc]\.txt$/), expect.stringMatching(/^[abc]\.txt$/)]);
});

test('a task that cannot run remotely fails with the cause, and another version is reported', async () => {
  const cluster = await startCluster({ key: [() => mockWriteCall('key.txt', cluster.fake.key)] });
  const options = { task: 'Job', subtasks: createPlan('a'), remote: true };
  const taskId = await cluster.startRemoteTask(createPlan('a'));
  await cluster.queryDatabase(
    "INSERT INTO roundhouse.swarm_workers VALUES (gen_random_uuid(), $1, 'old', '0.0.1', 'm', 1, now() + interval '1 hour')",
    [cluster.runGit('rev-parse', 'HEAD')],
  );
  await expect.poll(async () => (await cluster.getTask(taskId)).waitingReason).toContain('only of version 0.0.1');
  await expect.poll(cluster.listAttemptStates).toEqual(['queued']);
  await cluster.queryDatabase(
    `UPDATE roundhouse.swarm_attempts SET job = jsonb_set(job::jsonb, '{workingDirectory}', '"../x"')`,
  );
  await cluster.startWorker('one');
  expect((await cluster.waitForTask(taskId)).error).toContain('invalid job: workingDirectory: expected a path inside');
  expect((await cluster.runRemoteTask(createPlan('key'))).error).toContain("contain one of the worker's keys");

  writeFiles(cluster.directory, { 'large.bin': randomBytes(65 * 2 ** 20) });
  expect((await cluster.runRemoteTask(createPlan('a'))).error).toContain('the limit is 64 MiB');
  await cluster.callToolOrThrow('swarm_init', { topology: 'hierarchical' });
  expect(await cluster.callTool('task_orchestrate', options)).toMatchObject({ code: 'remote_unsupported' });
  const unreachableUrl = infrastructure.postgres.getUrl({ database: 'missing' });
  for (const args of [['worker'], ['swarm', '--remote', '--task', 'Job']]) {
    const runWithUrl = (url) =>
      runCli(args, { cwd: cluster.directory, env: { ...cluster.env, ROUNDHOUSE_DATABASE_URL: url } });
    expect(await runWithUrl('')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Set ROUNDHOUSE_DATABASE_URL'),
    });
    expect(await runWithUrl(unreachableUrl)).toMatchObject({ code: 1, stderr: expect.stringContaining('missing') });
  }
});
