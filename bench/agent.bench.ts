// Duration and request bytes of a whole command-line task, compared with Claude Code, pi and opencode.
// Roundhouse declares all of its tools, including those of its MCP server.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { startFakeProvider } from '../test/fakes/provider.ts';
import { createTempRepository, writeFiles } from '../test/support/temporary-directory.ts';
import { listAgents } from './agent-peers.ts';
import { getMedian, printTable } from './report.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 15);
const TASK = 'Fix the bug in sum.js';
const BUGGY_FILES = { 'sum.js': 'export const sum = (a, b) => a - b;\n' };

const generateModules = (count) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, index) => [
      `src/${index % 100}/${index}.js`,
      `export default ${index};\n`.repeat(40),
    ]),
  );

const WORKLOADS = [
  { name: 'read and edit', files: 0, reads: 0 },
  { name: 'read and edit, 5,000 files', files: 5000, reads: 0 },
  { name: 'read, edit and run a command', files: 0, reads: 0, command: 'cp sum.js copy.js' },
  { name: '40 reads, then an edit', files: 40, reads: 40 },
];

function buildResponses(tools, cwd, { reads, command }) {
  const calls = [
    ...[...Object.keys(generateModules(reads)), 'sum.js'].map((file) => tools.read(path.join(cwd, file))),
    tools.edit(path.join(cwd, 'sum.js'), 'a - b', 'a + b'),
    ...(command ? [tools.run(command)] : []),
  ];
  return [...calls.map((call) => ({ calls: [call] })), 'Fixed.'];
}

/** Measures from spawn to exit, against a model with no latency. */
async function timeTask({ command: [program, ...args], env, fake }, cwd) {
  writeFiles(cwd, BUGGY_FILES);
  fake.requests.length = 0;
  const start = performance.now();
  const child = spawn(program, args, { cwd, env, stdio: ['ignore', 'ignore', 'pipe'] });
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, 'close')]);
  const ms = performance.now() - start;
  if (code !== 0 || !readFileSync(path.join(cwd, 'sum.js'), 'utf8').includes('a + b')) {
    throw new Error(`${program} did not fix the bug. ${stderr} ${fake.rejections}`);
  }
  const failed = fake.requests.at(-1).toolResults.find(({ isError }) => isError);
  if (failed) throw new Error(`${program} could not call ${failed.name}: ${failed.text}`);
  const bytes = fake.requests.map((request) => request.bytes);
  return { ms, requests: bytes.length, first: bytes[0], all: bytes.reduce((sum, size) => sum + size) };
}

async function compareAgents(agents, workload) {
  const cwd = createTempRepository({ ...BUGGY_FILES, ...generateModules(workload.files) });
  const contenders = [];
  for (const agent of agents) {
    const script = buildResponses(agent.tools, cwd, workload);
    const fake = await startFakeProvider('anthropic', ({ step }) => script[step]);
    contenders.push({ ...agent, fake, env: { PATH: process.env.PATH, ...agent.createEnvironment(fake) }, runs: [] });
  }
  // Runs are interleaved, so that background load affects all agents equally.
  for (let round = 0; round <= ROUNDS; round++) {
    for (const contender of contenders.filter(({ maxRoundCount = ROUNDS }) => round <= maxRoundCount)) {
      contender.runs.push(await timeTask(contender, cwd));
    }
  }
  await Promise.all(contenders.map(({ fake }) => fake.close()));
  return contenders.map(({ name, runs: [cold, ...warm] }) => ({
    task: workload.name,
    agent: name,
    requests: warm[0].requests,
    'first request, KB': warm[0].first / 1000,
    'all requests, KB': warm[0].all / 1000,
    'first run, ms': cold.ms,
    'median, ms': getMedian(warm.map(({ ms }) => ms)),
  }));
}

const hasOnlyLoopback = () => Object.keys(networkInterfaces()).join() === 'lo';

export async function runBenchmark() {
  const agents = listAgents(TASK);
  if (!hasOnlyLoopback()) {
    // Several peers contact their makers, so the benchmark runs again in a network namespace.
    const command = [process.execPath, path.join(import.meta.dirname, 'run.ts'), 'agent'];
    execFileSync('bwrap', ['--unshare-net', '--dev-bind', '/', '/', ...command], { stdio: 'inherit' });
    return;
  }
  const results = [];
  for (const workload of WORKLOADS) results.push(await compareAgents(agents, workload));
  printTable(results.flat());
  printTable(
    results.map(([roundhouse, claudeCode, ...otherPeers], index) => ({
      task: roundhouse.task,
      "bytes, of Claude Code's": roundhouse['all requests, KB'] / claudeCode['all requests, KB'],
      'bytes target': WORKLOADS[index].reads === 0 ? 'at most 0.2' : 'none: most bytes are the files',
      'times faster than Claude Code': claudeCode['median, ms'] / roundhouse['median, ms'],
      'than the fastest peer':
        Math.min(...[claudeCode, ...otherPeers].map((row) => row['median, ms'])) / roundhouse['median, ms'],
      'time target': WORKLOADS[index].command ? '1, against Claude Code' : '2, against the fastest',
    })),
  );
}
