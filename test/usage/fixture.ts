// Fixtures for tests that run the built command line or proxy against fake providers, and inspect the ledger.

import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { withLedger } from '../../src/usage/ledger.ts';
import { startFakeProvider } from '../fakes/provider.ts';
import { runCli } from '../support/cli.ts';
import { spawnProxy } from '../support/proxy.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

/** Starts a fake provider that is closed when the test ends. */
export async function startTestProvider(name, script) {
  const fake = await startFakeProvider(name, script);
  onTestFinished(fake.close);
  return fake;
}

export const getResponseModel = ({ headers }) => decodeURIComponent(headers.get('x-roundhouse-model'));

function createProxyClient({ url, token }) {
  const headers = { 'x-api-key': token, 'content-type': 'application/json', 'anthropic-version': '2023-06-01' };

  /** Posts to /v1/messages, billed to `run` with the cost cap `cap`. `fields` override the request body. */
  function postMessage({ run, cap, text = 'Hello', headers: extraHeaders, signal, ...fields } = {}) {
    const billingHeaders = {
      ...(run && { 'x-roundhouse-run': run }),
      ...(cap && { 'x-roundhouse-run-cap': String(cap) }),
    };
    const body = { model: 'default', max_tokens: 1000, messages: [{ role: 'user', content: text }], ...fields };
    const request = { method: 'POST', headers: { ...headers, ...billingHeaders, ...extraHeaders }, signal };
    return fetch(`${url}/v1/messages`, { ...request, body: JSON.stringify(body) });
  }

  /** Like `postMessage`, and parses the response. `code` is the error code, if any. */
  async function sendMessage(options) {
    const response = await postMessage(options);
    const body = await response.json();
    return { status: response.status, headers: response.headers, body, code: body.error?.details?.error_code };
  }

  /** Returns an array to which each event from the proxy is appended. */
  async function subscribeToEvents() {
    const events = [];
    const response = await fetch(`${url}/roundhouse/events`, { headers });
    const readEventStream = async () => {
      for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
        for (const [, data] of text.matchAll(/^data: (.*)$/gm)) events.push(JSON.parse(data));
      }
    };
    readEventStream().catch(() => {});
    return events;
  }

  const getRunSpend = async (query) =>
    (await fetch(`${url}/roundhouse/spend?${new URLSearchParams(query)}`, { headers })).json();
  return { url, token, postMessage, sendMessage, subscribeToEvents, getRunSpend };
}

async function startTestProxy(args, options, wrapper) {
  const proxy = spawnProxy(args, options, wrapper);
  onTestFinished(() => proxy.stop('SIGKILL'));
  const firstLine = await proxy.ready;
  return { ...proxy, ...createProxyClient(JSON.parse(firstLine)), firstLine };
}

/** A new data directory and project, with the API keys and base URLs of `fakes` in the environment. */
export function createUserFixture({ settings = {}, fakes = [], files } = {}) {
  const home = createTempDirectory();
  const cwd = createTempDirectory(files);
  const baseEnv = Object.assign({ ROUNDHOUSE_HOME: home }, ...fakes.map((fake) => fake.env));
  const getSpawnOptions = (env) => ({ cwd, env: { ...baseEnv, ...env } });
  const writeSettings = (values) => writeFileSync(path.join(home, 'settings.json'), JSON.stringify(values));
  writeSettings(settings);
  const runCommand = (args, env) => runCli(args, getSpawnOptions(env));
  return {
    home,
    cwd,
    getSpawnOptions,
    writeSettings,
    runCommand,
    startProxy: (args = [], env, wrapper) => startTestProxy(args, getSpawnOptions(env), wrapper),
    getUsageReport: async (...args) => JSON.parse((await runCommand(['usage', '--json', ...args])).stdout),
  };
}

/** Calls `callback` with the ledger in the data directory `home`. */
export function withTestLedger(home, callback) {
  const previousHome = process.env.ROUNDHOUSE_HOME;
  process.env.ROUNDHOUSE_HOME = home;
  try {
    return withLedger(callback);
  } finally {
    process.env.ROUNDHOUSE_HOME = previousHome;
  }
}

/** Writes `[daysAgo, model, origin, usage, costUsd]` rows into the ledger in `home`. */
export function recordCharges(home, rows) {
  withTestLedger(home, (ledger) => {
    for (const [daysAgo, modelReference, origin, { input = 0, output = 0, cached = 0 }, costUsd] of rows) {
      const [, provider, model] = modelReference.match(/^([^:]+):(.*)$/s);
      const usage = {
        input_tokens: input,
        output_tokens: output,
        cache_read_input_tokens: cached,
        cache_creation_input_tokens: 0,
      };
      const timestamp = new Date().setDate(new Date().getDate() - daysAgo);
      ledger.recordCharge({
        timestamp,
        provider,
        model,
        origin,
        usage,
        costUsd,
        capUsd: costUsd ?? 0,
        estimated: false,
      });
    }
  });
}
