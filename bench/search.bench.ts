// Grep, Glob, Bash and checkpoints in a large repository, compared with ripgrep, bash and `git status`.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { rgPath } from '@vscode/ripgrep';
import { probeSandbox } from '../src/agent/shell/sandbox-probe.ts';
import { ToolExecutor } from '../src/agent/tools/tool-executor.ts';
import { ChangeRecorder } from '../src/checkpoints/change-recorder.ts';
import { openCheckpoints } from '../src/checkpoints/checkpoints.ts';
import { findProject } from '../src/config/project.ts';
import { loadSettings } from '../src/config/settings.ts';
import { createTempDirectory, runGitSync } from '../test/support/temporary-directory.ts';
import { getMedian, measureMs, printTable } from './report.ts';

const FILES = 100_000;
const ROUNDS = 5;
const TARGETS = { rg: 'about 1', 'git status': 'at most 4', 'Edit among 100 files': 'about 1' };

async function createRepository(fileCount) {
  const root = createTempDirectory({ '.gitignore': 'dist/\n' });
  for (let index = 0; index < fileCount; index++) {
    const directory = path.join(root, `package${Math.floor(index / 1000)}`, `module${Math.floor(index / 25) % 40}`);
    if (index % 25 === 0) mkdirSync(directory, { recursive: true });
    const text = `export const value${index} = ${index};\n${'// an ordinary line of source text\n'.repeat(20)}`;
    writeFileSync(path.join(directory, `file${index}.${index % 4 === 0 ? 'md' : 'ts'}`), text);
  }
  // Git rehashes files whose mtime is in the same second as the index's (racy git).
  await sleep(1100);
  runGitSync(root, 'init', '-q');
  runGitSync(root, '-c', 'core.bigFileThreshold=1', 'add', '-A');
  runGitSync(root, '-c', 'gc.auto=0', 'commit', '-q', '-m', 'Start');
  return root;
}

/** Interleaves the two operations, so that background load affects both equally. */
async function compareWithPeer(job, operation, peerName, peer) {
  const target = TARGETS[peerName] ?? '';
  const times = [];
  for (let round = 0; round <= ROUNDS; round++) times.push([await measureMs(operation), await measureMs(peer)]);
  const [medianMs, peerMs] = [0, 1].map((side) => getMedian(times.slice(1).map((pair) => pair[side])));
  return { job, ms: medianMs, peer: peerName, 'peer ms': peerMs, ratio: medianMs / peerMs, target };
}

/** Returns an executor that records each call's change set, as in a conversation. */
function createRecordingExecutor(root) {
  const project = findProject(root);
  const settings = loadSettings();
  const recorder = new ChangeRecorder({ project, roots: [root], logId: 'benchmark', title: 'Benchmark' });
  const executor = new ToolExecutor({
    project,
    roots: [root],
    host: { approve: async () => 'once', emit() {} },
    getSettings: () => settings,
    getPermissionMode: () => 'default',
    getChangeRecorder: async () => recorder,
  });
  return { project, executor, close: () => executor.close().then(() => recorder.close()) };
}

/** Returns a function that makes 20 edits, because one is too fast to time. */
function createEditRunner(executor) {
  const { signal } = new AbortController();
  return async () => {
    for (let index = 0; index < 20; index++) {
      const input = { file_path: 'package0/module0/file2.ts', old_string: 'export', new_string: '/**/ export' };
      await executor.execute({ name: 'Edit', input, signal });
    }
  };
}

export async function runBenchmark() {
  const root = await createRepository(FILES);
  const { project, executor, close } = createRecordingExecutor(root);
  const small = createRecordingExecutor(await createRepository(100));
  const { signal } = new AbortController();
  const createToolRunner = (name, input) => () => executor.execute({ name, input, signal });
  const options = { cwd: root, maxBuffer: 2 ** 28, stdio: ['ignore', 'pipe', 'pipe'] };
  const createRipgrepRunner =
    (...args) =>
    () =>
      execFileSync(rgPath, [...args, '.'], options);
  const createBashRunner = (command) => () => execFileSync('bash', ['-c', command], options);
  const runGitStatus = () => runGitSync(root, 'status', '--porcelain');
  const checkpoints = openCheckpoints(project, root);
  const first = await measureMs(() => checkpoints.create());
  let edits = 0;
  const editAndCheckpoint = () => {
    writeFileSync(path.join(root, 'package0/module0/file1.ts'), `edit ${++edits}`);
    return checkpoints.create();
  };
  const sandboxLabel = (await probeSandbox()).available ? 'in the sandbox' : 'without a sandbox';
  const rows = [
    await compareWithPeer(
      'Grep, one match',
      createToolRunner('Grep', { pattern: 'value77777\\b' }),
      'rg',
      createRipgrepRunner('-n', 'value77777\\b'),
    ),
    await compareWithPeer(
      'Grep in *.md',
      createToolRunner('Grep', { pattern: 'value7776\\b', glob: '*.md' }),
      'rg',
      createRipgrepRunner('-ng*.md', 'value7776\\b'),
    ),
    await compareWithPeer(
      'Grep, a match in every file (stops at 200)',
      createToolRunner('Grep', { pattern: 'export' }),
      'rg',
      createRipgrepRunner('-n', 'export'),
    ),
    await compareWithPeer(
      'Glob, one file',
      createToolRunner('Glob', { pattern: '**/file77777.ts' }),
      'rg',
      createRipgrepRunner('--files', '-gfile77777.ts'),
    ),
    await compareWithPeer(
      'Glob, 75,000 files',
      createToolRunner('Glob', { pattern: '**/*.ts' }),
      'rg',
      createRipgrepRunner('--files', '-g*.ts'),
    ),
    await compareWithPeer('Checkpoint after an edit', editAndCheckpoint, 'git status', runGitStatus),
    await compareWithPeer(
      `Bash ${sandboxLabel}, reading`,
      createToolRunner('Bash', { command: 'ls' }),
      'bash',
      createBashRunner('ls'),
    ),
    await compareWithPeer(
      `Bash ${sandboxLabel}, writing, with its change set`,
      createToolRunner('Bash', { command: 'echo line >> package0/module0/file3.ts' }),
      'git status',
      runGitStatus,
    ),
    await compareWithPeer(
      '20 Edits, with their change sets',
      createEditRunner(executor),
      'Edit among 100 files',
      createEditRunner(small.executor),
    ),
  ];
  const statusMs = rows.find(({ peer }) => peer === 'git status')['peer ms'];
  console.log(`A repository of ${FILES.toLocaleString('en')} files; medians of ${ROUNDS}.\n`);
  printTable([
    ...rows,
    {
      job: 'First checkpoint (once)',
      ms: first,
      peer: 'git status',
      'peer ms': statusMs,
      ratio: first / statusMs,
      target: '',
    },
  ]);
  await Promise.all([close(), small.close()]);
}
