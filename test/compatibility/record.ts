// Records the fixture and the expected outputs from a built checkout of 0.1.0. See README.md.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import {
  ARCHIVE_FILE,
  createEnvironment,
  createToolCall,
  OUTPUTS_FILE,
  openFixture,
  RECORDING_TIME,
  STATES_ARCHIVE_FILE,
} from './fixture.ts';
import { OUTPUT_CASES, runOutputCase } from './output-cases.ts';
import { listFiles, PLACEHOLDER_LOCATION, relocateFixture } from './relocate.ts';

const { values: flags, positionals } = parseArgs({
  options: { data: { type: 'boolean' }, states: { type: 'boolean' } },
  allowPositionals: true,
});
assert.equal(positionals.length, 1, 'Usage: node test/compatibility/record.ts [--data | --states] RELEASE_CHECKOUT');
const releaseDirectory = path.resolve(positionals[0]);
const releaseCli = path.join(releaseDirectory, 'dist/cli.js');
const importFromRelease = (file) => import(pathToFileURL(path.join(releaseDirectory, file)).href);

const TRACKER_SERVER = `import { createInterface } from 'node:readline';
for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { ...params, capabilities: { tools: {} }, serverInfo: { name: 'tracker', version: '1' } },
    'tools/list': { tools: [{ name: 'close_ticket', inputSchema: { type: 'object' } }] },
    'tools/call': { content: [{ type: 'text', text: 'Ticket closed.' }] },
  }[method];
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result: result ?? {} }));
}
`;

const INITIAL_FILES = {
  'home/settings.json': JSON.stringify({
    provider: 'anthropic',
    maxCostPerDay: 20,
    prices: { 'anthropic:claude-sonnet-5-6': { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 } },
  }),
  'user/.gitconfig': '[user]\nname = Fixture\nemail = fixture@example.com\n',
  'plan.json': JSON.stringify([
    { id: 'first', task: 'Write the first file' },
    { id: 'second', task: 'Write the second file', dependsOn: ['first'] },
  ]),
  'library/guide.txt': 'Prices are in cents.\n',
  'notes/todo.txt': 'Buy milk\n',
  'shop/.gitignore': '.env\n',
  'shop/sum.js': 'export const sum = (a, b) => a - b;\n',
  'shop/service/.env': 'COMPLETION_MODEL=claude-haiku-5-5\n',
  'shop/tracker.mjs': TRACKER_SERVER,
  'shop/.mcp.json': JSON.stringify({ mcpServers: { tracker: { command: `\${FIXTURE_NODE}`, args: ['tracker.mjs'] } } }),
  'shop/.claude/agents/translator.md':
    '---\nname: translator\ndescription: Translates.\ntools: Read, Grep\ndisallowedTools: Bash\nprovider: openrouter\nmodel: vendor/unpriced\n---\nTranslate.\n',
  'shop/.claude/agents/invalid.md': 'No front matter.\n',
};

const createWriteCall = (file, content) => createToolCall('Write', { file_path: file, content });

async function runChecked(environment, args, options) {
  const { exitCode, stdout, stderr } = await environment.runCli(args, options);
  assert.equal(exitCode, 0, stderr);
  return stdout;
}

const runCheckedJson = async (environment, args, options) =>
  JSON.parse(await runChecked(environment, [...args, '--json'], options));

/** Runs the command in a pseudo-terminal, and answers "always" at each prompt that offers it, otherwise "yes". */
async function runWithApprovals({ env, resolvePath }, args, cwd = 'shop') {
  const command = [process.execPath, releaseCli, ...args].map((word) => `'${word}'`).join(' ');
  const child = spawn('script', ['-qec', command, '/dev/null'], { cwd: resolvePath(cwd), env });
  child.stdout.setEncoding('utf8').on('data', (output) => {
    if (output.includes('[N]o: ')) child.stdin.write(output.includes('[a]lways') ? 'a\n' : 'y\n');
  });
  assert.equal((await once(child, 'close'))[0], 0);
}

async function recordApprovals(environment) {
  environment.queueResponses(
    createToolCall('Read', { file_path: environment.resolvePath('library/guide.txt') }),
    createToolCall('Bash', { command: 'git tag recorded', unsandboxed: true }),
    createToolCall('WebFetch', { url: `http://${environment.location.webHost}/shipping` }),
    createToolCall('mcp__tracker__close_ticket', {}),
  );
  await runWithApprovals(environment, ['--task', 'Use every approval']);
  await runWithApprovals(environment, ['--agent', 'translator', '--task', 'Translate']);
  await runWithApprovals(environment, ['--agent', 'researcher', '--task', 'Use the .env file'], 'shop/service');
}

async function recordConversations(environment) {
  const runTask = async (args, options) => (await runCheckedJson(environment, args, options)).conversationId;
  environment.queueResponses(
    { thinking: 'The operator is probably wrong.', ...createToolCall('Read', { file_path: 'sum.js' }) },
    createToolCall('TodoWrite', { todos: [{ content: 'Fix sum.js', status: 'in_progress' }] }),
    createToolCall('Edit', { file_path: 'sum.js', old_string: 'a - b', new_string: 'a + b' }),
    createWriteCall('sum.test.js', 'sum(1, 2);\n'),
    createWriteCall('CHANGES.txt', 'Fixed sum.\n'),
    createToolCall('mcp__roundhouse__memory_store', { key: 'sum', value: 'sum.js subtracted its arguments.' }),
    'The sum is fixed.',
  );
  const editConversation = await runTask(['--task', 'Fix the sum']);
  environment.queueResponses(createWriteCall('tax.js', 'Not written\n'), 'The plan is to add tax.js.');
  const planConversation = await runTask(['--permission-mode', 'plan', '--task', 'Plan the tax module']);
  environment.queueResponses(createToolCall('Read', { file_path: 'service/.env' }), 'The read was denied.');
  const deniedConversation = await runTask(['--task', 'Read the secrets']);
  return { editConversation, planConversation, deniedConversation };
}

/** Writes the records of the editor's review with the modules that the 0.1.0 extension uses for it. */
async function recordReview(environment, conversationId) {
  process.env.ROUNDHOUSE_HOME = environment.env.ROUNDHOUSE_HOME;
  const release = Object.assign(
    {},
    await importFromRelease('src/config/project.ts'),
    await importFromRelease('src/agent/history/store.ts'),
    await importFromRelease('src/extension/chat/review/review-store.ts'),
    await importFromRelease('src/extension/chat/review/shared-file.ts'),
    await importFromRelease('src/extension/chat/review/turn-changes.ts'),
  );
  const project = release.findProject(environment.resolvePath('shop'));
  const spans = release.readEvents(project, conversationId).filter(({ type }) => type === 'changes');
  const key = { conversationId, turn: 1 };
  // The user changed CHANGES.txt in the Explorer, and the agent edited the unsaved buffer of tracker.mjs.
  const userChanges = [environment.resolvePath('shop/CHANGES.txt')];
  const unsavedFile = new release.SharedFile('saved\n');
  unsavedFile.editedInBuffer({ before: 'typed\n', after: 'typed\nedited\n' });
  const shared = new Map([[environment.resolvePath('shop/tracker.mjs'), unsavedFile]]);
  release.addUserChanges(project, key, userChanges);
  const files = await release.collectChanges(project, spans, { shared, changedByUser: new Set(userChanges) });
  // The assignments of "Keep" and "Undo" in reviews.ts and undo.ts, which import vscode.
  const updateFile = (name, fields) =>
    Object.assign(
      files.find((file) => path.basename(file.path) === name),
      fields,
    );
  updateFile('sum.test.js', { verdict: 'kept' });
  updateFile('tracker.mjs', { verdict: 'undone', undoneAfter: 1 });
  updateFile('CHANGES.txt', { obstacle: 'You changed it too, so undoing it would undo your own work.' });
  release.writeReview(project, key, files);
}

async function recordMemory(environment) {
  const runMemory = (...args) => runChecked(environment, ['memory', ...args]);
  await runMemory('add', 'deploy', 'Deploy by hand.');
  await runMemory('add', 'deploy', 'Deploy to staging first, then run scripts/promoteRelease.sh.');
  await runMemory('add', 'api/payments', 'Le café accepte 支払い en espèces 💶');
  await runMemory('add', 'sound', 'Fizzy buzzing pizzazz');
  await runMemory('add', 'obsolete', 'The old server is in the basement.');
  await runMemory('delete', 'obsolete', '--yes');
  await runMemory('add', 'freeze', 'No releases this week.', '-n', 'releases', '--ttl', '604800');
  await runMemory('add', 'expired', 'Valid for an hour.', '-n', 'releases', '--ttl', '3600');
  await runMemory('add', 'style', 'Prefer short functions.', '-n', 'global');

  const { startFakeHub } = await importFromRelease('test/local/fake-hub.ts');
  const { toyEmbeddingModel } = await importFromRelease('test/local/toy-models.ts');
  const hub = await startFakeHub({ 'Xenova/all-MiniLM-L6-v2': toyEmbeddingModel() });
  await runChecked(environment, ['pull', 'search'], { env: { HF_ENDPOINT: hub.url } });
  await hub.close();
  await runMemory('embed');
  await runMemory('export', environment.resolvePath('memory-export.json'));
}

const getSwarmArguments = (environment, task) => [
  'swarm',
  '--task',
  task,
  '--plan',
  environment.resolvePath('plan.json'),
];

async function recordSwarms(environment) {
  const runSwarm = async (name, args, options) => {
    if (!args.includes('--plan-only')) {
      for (const number of [1, 2]) {
        environment.queueResponses(createWriteCall(`${name}-${number}.txt`, `${name} ${number}\n`), `Wrote ${number}.`);
      }
    }
    return (await runCheckedJson(environment, [...getSwarmArguments(environment, name), ...args], options)).taskId;
  };
  return {
    acceptedTask: await runSwarm('accepted', ['--accept']),
    finishedTask: await runSwarm('finished', ['--topology', 'mesh', '--verify', 'ls', '--yes']),
    plannedTask: await runSwarm('planned', ['--plan-only']),
    inPlaceTask: await runSwarm('in-place', [], { cwd: 'notes' }),
  };
}

/** Kills the process during the second subtask, which leaves a worktree, a running task and a budget reservation. */
async function recordInterruptedSwarm(environment) {
  const child = environment.spawnCli(getSwarmArguments(environment, 'interrupted'));
  environment.queueResponses(
    createWriteCall('interrupted-1.txt', 'interrupted 1\n'),
    'Wrote 1.',
    createWriteCall('partial.txt', 'partial\n'),
    () => new Promise(() => child.kill('SIGKILL')),
  );
  const [progress] = await Promise.all([Array.fromAsync(child.stderr), once(child, 'close')]);
  return /task-[0-9a-f]{8}/.exec(progress.join(''))[0];
}

function writeArchive(environment, archiveFile) {
  const { location, resolvePath } = environment;
  rmSync(resolvePath('home/cache'), { recursive: true, force: true });
  relocateFixture(location.root, location, PLACEHOLDER_LOCATION);
  for (const file of listFiles(location.root)) {
    const content = readFileSync(file, 'latin1');
    for (const local of [location.root, location.webHost, releaseDirectory, process.execPath, `@${hostname()}`]) {
      assert(!content.includes(local), `${file} contains ${local}`);
    }
  }
  const options = ['--sort=name', '--owner=0', '--group=0', '--numeric-owner', '-C', location.root];
  execFileSync('tar', ['-czf', archiveFile, ...options, '.']);
}

async function recordData() {
  const environment = await createEnvironment(releaseCli, RECORDING_TIME);
  const { writeFiles } = await importFromRelease('test/support/scratch.ts');
  writeFiles(environment.location.root, INITIAL_FILES);
  environment.runGit('init', '-q', '-b', 'main', '--template=');
  environment.runGit('add', '-A');
  environment.runGit('commit', '-q', '-m', 'Start');

  await recordApprovals(environment);
  const ids = await recordConversations(environment);
  await recordReview(environment, ids.editConversation);
  Object.assign(ids, await recordSwarms(environment));
  await recordMemory(environment);
  ids.interruptedTask = await recordInterruptedSwarm(environment);
  assert.deepEqual([...environment.anthropic.rejections, ...environment.openrouter.rejections], []);
  writeFileSync(environment.resolvePath('ids.json'), JSON.stringify(ids));

  // Conversations are ordered by modification time, which tar stores in whole seconds.
  const journals = listFiles(environment.resolveDataPath('shop', 'conversations')).filter((file) =>
    /jsonl$/.test(file),
  );
  journals.sort((a, b) => statSync(a).mtimeMs - statSync(b).mtimeMs);
  for (const [index, file] of journals.entries()) utimesSync(file, 0, RECORDING_TIME / 1000 + index);
  writeArchive(environment, ARCHIVE_FILE);
  await environment.close();
}

/** Sends `signal` to the command at its first model request after `responses`, and returns its stderr. */
async function runUntilSignal(environment, args, responses, signal, options) {
  const child = environment.spawnCli(args, options);
  environment.queueResponses(...responses, () => new Promise(() => child.kill(signal)));
  const [progress] = await Promise.all([Array.fromAsync(child.stderr), once(child, 'close')]);
  return progress.join('');
}

async function recordTaskStates(environment) {
  const writeFile = (name) => [createWriteCall(`${name}.txt`, `${name}\n`), 'Written.'];
  const writeBothFiles = (name) => [...writeFile(`${name}-1`), ...writeFile(`${name}-2`)];
  const runSwarm = async (name, responses, ...args) => {
    environment.queueResponses(...responses);
    return (await environment.runJson([...getSwarmArguments(environment, name), '--yes', ...args])).json.taskId;
  };
  const stopSwarm = async (name, signal, options) => {
    const responses = [...writeFile(`${name}-1`), createWriteCall(`${name}-partial.txt`, 'partial\n')];
    const stderr = await runUntilSignal(environment, getSwarmArguments(environment, name), responses, signal, options);
    return /task-[0-9a-f]{8}/.exec(stderr)[0];
  };
  const [writeCall] = writeFile('failed-partial');
  const splitCall = createToolCall('mcp__roundhouse__task_orchestrate', {
    task: 'Split',
    subtasks: [{ id: 'part', task: 'Write a part' }],
  });
  const approval = 'VERDICT: APPROVE';
  const taskIds = {
    failed: await runSwarm('failed', [writeCall, { error: { status: 400, message: 'Rejected.' } }]),
    unverified: await runSwarm('unverified', writeBothFiles('unverified'), '--verify', 'test -f unverified-3.txt'),
    discarded: await runSwarm('discarded', writeBothFiles('discarded')),
    reverted: await runSwarm('reverted', writeBothFiles('reverted'), '--accept'),
    ring: await runSwarm(
      'ring',
      [...writeFile('ring-1'), approval, ...writeFile('ring-2'), approval],
      '--topology',
      'ring',
    ),
    split: await runSwarm(
      'split',
      [splitCall, ...writeFile('split-part'), 'Split.', ...writeFile('split-2')],
      '--topology',
      'hierarchical',
    ),
    cancelled: await stopSwarm('cancelled', 'SIGINT'),
    killedInPlace: await stopSwarm('killed', 'SIGKILL', { cwd: 'notes' }),
  };
  for (const name of ['discarded', 'reverted']) await runChecked(environment, ['swarm', 'discard', taskIds[name]]);
  return taskIds;
}

async function recordStates() {
  const environment = await openFixture(releaseCli);
  const tasks = {};
  for (const [name, taskId] of Object.entries(await recordTaskStates(environment))) {
    const cwd = name === 'killedInPlace' ? 'notes' : 'shop';
    tasks[name] = (await environment.runJson(['swarm', 'status', taskId], { cwd })).json;
  }
  const conversations = {};
  for (const signal of ['SIGINT', 'SIGKILL']) {
    const responses = [createWriteCall(`${signal}.txt`, `${signal}\n`)];
    await runUntilSignal(environment, ['--task', `Stopped by ${signal}`], responses, signal);
    conversations[signal] = JSON.stringify(await runCheckedJson(environment, ['--conversations'])).match(
      /[\da-f-]{36}/,
    )[0];
  }
  assert.deepEqual(environment.anthropic.rejections, []);
  writeFileSync(environment.resolvePath('ids.json'), JSON.stringify({ tasks, conversations }));
  writeArchive(environment, STATES_ARCHIVE_FILE);
  await environment.close();
}

async function recordOutputs() {
  const outputs = {};
  for (const name of Object.keys(OUTPUT_CASES)) {
    const fixture = await openFixture(releaseCli);
    outputs[name] = await runOutputCase(name, fixture);
    await fixture.close();
  }
  writeFileSync(OUTPUTS_FILE, `${JSON.stringify(outputs, null, 2)}\n`);
}

if (flags.data) await recordData();
await (flags.states ? recordStates() : recordOutputs());
