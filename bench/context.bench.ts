// The input cost of a long conversation, with clearing on and off.
// The window is a million tokens, at four bytes per token. Costs are counts, so they do not depend on the machine. The
// breakpoint model caches only up to a `cache_control` breakpoint, looks back 20 blocks, and expires after five
// minutes.
// `--trace FILE` replays `{"steps": [{userBytes, idleSeconds, textBytes, calls: [{tool, inputBytes, resultBytes}]}]}`,
// where `tool` is `read`, `bash`, `edit` or `write`; the default is 200 generated steps. `--baseline OLD/dist/cli.js`
// also replays through another build.
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { cliPath } from '../test/support/cli.ts';
import { replayTrace } from './context/replay.ts';
import { printTable } from './report.ts';

const SHORT_TASK_STEPS = 20;

/** Returns a number in [0, 1) that depends only on `seed`. */
const getSeededRandom = (seed) => hash('sha1', seed, 'buffer').readUInt32BE() / 2 ** 32;

/** One task of 200 steps that read, edit and run commands, with sizes spread over two orders of magnitude. */
function generateSteps() {
  return Array.from({ length: 200 }, (_, index) => {
    const tool = ['read', 'edit', 'bash'][Math.floor(3 * getSeededRandom(`tool ${index}`))];
    const size = Math.round(150 * 100 ** getSeededRandom(`size ${index}`));
    const sizes = tool === 'edit' ? { inputBytes: size >> 1, resultBytes: 100 } : { inputBytes: 80, resultBytes: size };
    return { userBytes: index === 0 ? 300 : 0, idleSeconds: 5, textBytes: 100, calls: [{ tool, ...sizes }] };
  });
}

const shuffleSteps = (steps, seed) =>
  steps
    .map((step, index) => ({ step, rank: getSeededRandom(`${seed} ${index}`) }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ step }) => step);

const scaleCalls = (steps, factor) =>
  steps.map((step) => ({
    ...step,
    calls: step.calls.map(({ tool, inputBytes, resultBytes }) => ({
      tool,
      inputBytes: Math.round(inputBytes * (tool === 'edit' || tool === 'write' ? factor : 1)),
      resultBytes: Math.round(resultBytes * factor),
    })),
  }));

/** Variants replay commands as reads of the same size, which is several times faster. */
function listWorkloads(traceFile) {
  const generated = { name: 'generated, one task', steps: generateSteps() };
  if (!traceFile) return [{ ...generated, hasTarget: true }];
  const { steps } = JSON.parse(readFileSync(traceFile, 'utf8'));
  if (!Array.isArray(steps) || steps.length < SHORT_TASK_STEPS) {
    throw new Error(`--trace ${traceFile} needs a "steps" array of at least ${SHORT_TASK_STEPS} steps.`);
  }
  return [
    { name: 'trace', steps, usesShell: true, hasTarget: true },
    { name: 'shuffled', steps: shuffleSteps(steps, 1) },
    { name: 'calls 4 times as large', steps: scaleCalls(steps, 4) },
    { name: 'calls a quarter as large', steps: scaleCalls(steps, 0.25) },
    { name: 'first quarter', steps: steps.slice(0, Math.max(steps.length >> 2, SHORT_TASK_STEPS)) },
    generated,
  ];
}

const sumCosts = (costs, cache = 'prefix') => costs.reduce((sum, cost) => sum + cost[cache], 0);

export async function runBenchmark({ trace, baseline }) {
  const rows = [];
  const baselineRows = [];
  for (const { name, steps, usesShell, hasTarget } of listWorkloads(trace)) {
    const on = await replayTrace(steps, { cliPath, usesShell });
    const off = await replayTrace(steps, { cliPath, usesShell, settings: { clearOldToolCalls: false } });
    const getRatio = (stepCount, cache) =>
      sumCosts(on.slice(0, stepCount), cache) / sumCosts(off.slice(0, stepCount), cache);
    rows.push({
      workload: name,
      steps: steps.length,
      'cost off, thousands': sumCosts(off) / 1000,
      'cost on, thousands': sumCosts(on) / 1000,
      'on / off': getRatio(steps.length),
      target: hasTarget ? 'at most 0.5' : 'none',
      'with breakpoints and expiry': getRatio(steps.length, 'breakpoints'),
      'first 20 steps (at most 1)': getRatio(SHORT_TASK_STEPS),
      'worst step to stop at': Math.max(...steps.map((_, index) => getRatio(index + 1))),
    });
    if (!baseline || !hasTarget) continue;
    const baselineCost = sumCosts(await replayTrace(steps, { cliPath: path.resolve(baseline), usesShell }));
    baselineRows.push({
      workload: name,
      'baseline cost, thousands': baselineCost / 1000,
      'off / baseline': sumCosts(off) / baselineCost,
      'on / baseline (at most 0.5)': sumCosts(on) / baselineCost,
    });
  }
  printTable(rows);
  if (baselineRows.length > 0) printTable(baselineRows);
}
