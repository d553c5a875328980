// The proxy's CPU time for a small request with the ledger on, with and without a cap, compared with claude-code-router
// 2.0.0, which has neither. Then `roundhouse usage` on a large ledger.

import { createEstimatedUsage } from '../src/usage/cost-estimate.ts';
import { withLedger } from '../src/usage/ledger.ts';
import { runCli } from '../test/support/cli.ts';
import { startProxyTarget } from './proxy/targets.ts';
import { createWorkloadBody, startUpstream, WORKLOADS } from './proxy/workloads.ts';
import { measureCpuPerRequest } from './proxy.bench.ts';
import { getMedian, printTable } from './report.ts';

const ROWS = 1_000_000;
const YEAR_MS = 365 * 24 * 3600_000;
const outcome = createEstimatedUsage(1000, 100);

const CAPS = { 'ledger, no cap': [], 'ledger and a cap': ['--max-cost', '1000'] };

async function timeSmallRequest(name, upstream, flags) {
  const proxy = await startProxyTarget(name, 'gemini', upstream.url, flags);
  try {
    const [small] = Object.values(WORKLOADS);
    upstream.setResponseLength(small.chunks);
    return (await measureCpuPerRequest({ [name]: { proxy, body: createWorkloadBody(small) } }, small.count))[name];
  } finally {
    await proxy.stop();
  }
}

async function compareRequests() {
  const upstream = await startUpstream();
  try {
    const router = await timeSmallRequest('router', upstream);
    const rows = [];
    for (const [work, flags] of Object.entries(CAPS)) {
      const roundhouse = await timeSmallRequest('roundhouse', upstream, flags);
      const ratio = `1/${(router / roundhouse).toFixed(1)}`;
      rows.push({
        'small request, CPU ms': work,
        'claude-code-router': router,
        Roundhouse: roundhouse,
        ratio,
        target: '1/2',
      });
    }
    return rows;
  } finally {
    upstream.close();
  }
}

function fillLedger(ledger) {
  for (let row = 0; row < ROWS; row++) {
    const at = Math.round(Date.now() - YEAR_MS * (1 - row / ROWS));
    const attribution = { origin: ['conversation', 'swarm', 'client'][row % 3], run: `run ${row >> 6}` };
    const cost = { usage: outcome.usage, costUsd: 0.001, capUsd: 0.001, estimated: false };
    ledger.recordCharge({ timestamp: at, provider: 'openrouter', model: `model-${row % 10}`, ...attribution, ...cost });
  }
}

async function timeUsage(rows, ...args) {
  const times = [];
  while (times.length < 5) {
    const start = performance.now();
    const { code, stderr } = await runCli(['usage', ...args]);
    if (code !== 0) throw new Error(stderr);
    times.push(performance.now() - start);
  }
  return { command: ['usage', ...args].join(' '), rows, ms: getMedian(times) };
}

export async function runBenchmark() {
  printTable(await compareRequests());
  const empty = await timeUsage(0);
  withLedger((ledger) => ledger.runInTransaction(() => fillLedger(ledger)));
  printTable([empty, await timeUsage(ROWS), await timeUsage(ROWS, '--days', '365', '--requests', '100')]);
}
