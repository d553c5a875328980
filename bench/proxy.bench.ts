// CPU time per request of the proxy process, compared with claude-code-router 2.0.0, the gateway inside
// claude-code-router 3, and a bare relay. Roundhouse runs with default settings, so it writes each request to its ledger.
import { getModelName, startProxyTarget } from './proxy/targets.ts';
import { createWorkloadBody, END_MARKER, MIXED_REQUESTS, startUpstream, WORKLOADS } from './proxy/workloads.ts';
import { getMedian, printTable } from './report.ts';

const SAMPLES = 3;
const STARTS = 5;
const SOAK_REQUESTS = 20_000;
const SOAK_CLIENTS = 8;
/** For each workload, the minimum ratio of the better peer's CPU time to ours. */
const TARGET_RATIOS = [2, 2, 3];
/** The gateway does not stream from Gemini, and version 2 serves only Messages clients. */
const COMPARISONS = [
  { protocol: 'messages', provider: 'gemini', peers: ['router'] },
  { protocol: 'messages', provider: 'openrouter', peers: ['router', 'gateway'] },
  { protocol: 'chat/completions', provider: 'openrouter', peers: ['gateway'] },
  { protocol: 'responses', provider: 'openrouter', peers: ['gateway'] },
];

const createRow = ({ protocol, provider }, work, { roundhouse, router, gateway, relay }, target) => ({
  client: protocol,
  provider,
  work,
  relay,
  'router 2': router ?? '',
  'router 3': gateway ?? '',
  Roundhouse: roundhouse,
  'times less': Math.min(router ?? Infinity, gateway ?? Infinity) / roundhouse,
  target,
});

async function mapNames(names, measure) {
  const results = {};
  for (const name of names) results[name] = await measure(name);
  return results;
}

async function sampleCpuPerRequest({ proxy, body, protocol }, count) {
  const before = await proxy.usage();
  for (let sent = 0; sent < count; sent++) {
    const response = await proxy.post(body, { protocol });
    if (!response.includes(END_MARKER)) throw new Error(`Incomplete response: ${response.slice(-500)}`);
  }
  return ((await proxy.usage()).cpuMs - before.cpuMs) / count;
}

/**
 * Returns CPU milliseconds per request for each `{proxy, body, protocol}` of `subjects`. Their samples alternate, so
 * that a change in the machine's load affects all of them. The first sample is a warm-up, and is discarded.
 */
export async function measureCpuPerRequest(subjects, count) {
  const names = Object.keys(subjects);
  const rounds = [];
  while (rounds.length <= SAMPLES)
    rounds.push(await mapNames(names, (name) => sampleCpuPerRequest(subjects[name], count)));
  return mapNames(names, (name) => getMedian(rounds.slice(1).map((round) => round[name])));
}

async function measureStartup(name, provider, upstream) {
  const times = [];
  while (times.length < STARTS) {
    const proxy = await startProxyTarget(name, provider, upstream.url);
    times.push(proxy.startMs);
    await proxy.stop();
  }
  return getMedian(times);
}

async function compareProxies(comparison, upstream) {
  const { protocol, provider, peers } = comparison;
  const names = ['roundhouse', ...peers, 'relay'];
  const proxies = await mapNames(names, (name) => startProxyTarget(name, provider, upstream.url));
  try {
    const rows = [];
    for (const [work, workload] of Object.entries(WORKLOADS)) {
      upstream.setResponseLength(workload.chunks);
      const subjects = await mapNames(names, (name) => {
        const body = createWorkloadBody(workload, protocol, getModelName(name, provider, protocol));
        return { proxy: proxies[name], body, protocol };
      });
      const cpu = await measureCpuPerRequest(subjects, workload.count);
      rows.push(createRow(comparison, `${work}, CPU ms`, cpu, TARGET_RATIOS[rows.length]));
    }
    if (protocol !== 'messages') return rows;
    const memory = await mapNames(names, async (name) => (await proxies[name].usage()).peakMb);
    const starts = await mapNames(names, (name) => measureStartup(name, provider, upstream));
    return [
      ...rows,
      createRow(comparison, 'peak memory, MB', memory, 2),
      createRow(comparison, 'start, ms', starts, 3),
    ];
  } finally {
    await Promise.all(Object.values(proxies).map((proxy) => proxy.stop()));
  }
}

/** Samples memory use after each fifth of a soak test. */
async function runSoakTest(upstream) {
  upstream.setResponseLength(10);
  const proxy = await startProxyTarget('roundhouse', 'gemini', upstream.url);
  try {
    const rows = [];
    let sent = 0;
    for (let requestCount = SOAK_REQUESTS / 5; requestCount <= SOAK_REQUESTS; requestCount += SOAK_REQUESTS / 5) {
      const runClient = async () => {
        while (sent < requestCount) await proxy.post(...MIXED_REQUESTS[sent++ % MIXED_REQUESTS.length]);
      };
      await Promise.all(Array.from({ length: SOAK_CLIENTS }, runClient));
      const { peakMb, retainedMb } = await proxy.usage({ collect: true });
      rows.push({
        'mixed requests': requestCount,
        'peak memory, MB': peakMb,
        'live objects, MB': retainedMb,
        target: 'flat',
      });
    }
    return rows;
  } finally {
    await proxy.stop();
  }
}

export async function runBenchmark() {
  const upstream = await startUpstream();
  try {
    for (const comparison of COMPARISONS) printTable(await compareProxies(comparison, upstream));
    printTable(await runSoakTest(upstream));
  } finally {
    upstream.close();
  }
}
