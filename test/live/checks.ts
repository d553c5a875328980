// The three checks of one provider. Each runs the built command line in a temporary home directory and workspace.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import type { RunResultJson } from '../../src/agent/json-output.ts';
import { getErrorMessage } from '../../src/util/errors.ts';
import { cliPath } from '../support/cli.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { getVariableName, type LiveTarget } from './targets.ts';

export const COST_CAP_USD = 0.05;
/** The default for a model with no known price would leave no budget for one request. */
const UNPRICED_TOKENS_PER_USD = 1_000_000;
const RUN_TIMEOUT_MS = 300_000;
/** An implicit cache is filled asynchronously, and a request may reach a server that lacks the entry. */
const CACHE_RETRY_DELAYS_MS = [0, 1000, 3000];

/** It is in no prompt, so the model can get it only from a tool result. */
const PASSWORD = 'marmalade';
const TOOL_TASK = 'Read the file note.txt and tell me the password in it.';
const FOLLOW_UP_TASK = 'Tell me the password again.';
/** Their models may cache only prompts of at least 4,096 tokens. The agent's own prompt is long enough for the others. */
const PADDED_PROVIDER_IDS = ['anthropic', 'gemini', 'openrouter'];
const CACHE_PADDING = Array.from({ length: 350 }, (_, index) => `Module ${index} has no open issues.\n`).join('');

/** The child gets no other variable, so that neither another provider's key nor the developer's settings apply. */
const INHERITED_VARIABLE = /^(PATH|PATHEXT|SYSTEMROOT|TMPDIR|TE?MP|(HTTPS?|ALL|NO)_PROXY|NODE_EXTRA_CA_CERTS)$/i;

export interface CheckResult {
  name: string;
  hasPassed: boolean;
  detail: string;
}

type RunTask = (args: string[], env?: NodeJS.ProcessEnv) => Promise<RunResultJson>;

/** All runs share one ledger, so the daily cap limits their sum. */
function createTaskRunner({ provider, model, key, providerSettings }: LiveTarget): RunTask {
  const settings = {
    providers: providerSettings,
    maxCostPerDay: COST_CAP_USD,
    unpricedTokensPerUsd: UNPRICED_TOKENS_PER_USD,
    maxRetries: 1,
    maxSteps: 4,
  };
  const homeDirectory = createTempDirectory();
  const urlVariable = getVariableName(provider.id, 'BASE_URL');
  const baseEnvironment = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED_VARIABLE.test(name))),
    ...(key && { [provider.keyVariables[0]]: key }),
    [urlVariable]: process.env[urlVariable],
    HOME: homeDirectory,
    USERPROFILE: homeDirectory,
    ROUNDHOUSE_HOME: createTempDirectory({ 'settings.json': JSON.stringify(settings) }),
  };
  const cwd = createTempDirectory({
    'note.txt': `The password is ${PASSWORD}.\n`,
    ...(PADDED_PROVIDER_IDS.includes(provider.id) && { 'AGENTS.md': CACHE_PADDING }),
  });
  return async (args, env) => {
    const child = spawn(process.execPath, [cliPath, '--json', '--provider', provider.id, '--model', model, ...args], {
      cwd,
      env: { ...baseEnvironment, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
      timeout: RUN_TIMEOUT_MS,
    });
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
    assert(stdout, `The command printed no result: ${stderr}`);
    return JSON.parse(stdout);
  };
}

const formatOutcome = ({ status, code, result }: RunResultJson): string =>
  `${status}${code ? ` (${code})` : ''}: ${result}`;

const formatCost = ({ costUsd }: RunResultJson): string =>
  costUsd === null ? 'unknown cost' : `$${costUsd.toFixed(4)}`;

function assertPasswordAnswer(run: RunResultJson): void {
  assert(run.status === 'completed', `Expected a completed run, got ${formatOutcome(run)}`);
  assert(run.result.toLowerCase().includes(PASSWORD), `Expected "${PASSWORD}" in the answer, got: ${run.result}`);
}

async function checkToolCall(runTask: RunTask): Promise<string> {
  const run = await runTask(['--task', TOOL_TASK]);
  assertPasswordAnswer(run);
  assert(run.usage.output_tokens > 0, 'Expected usage with output tokens, got none.');
  return `${run.usage.output_tokens} output tokens, ${formatCost(run)}`;
}

async function checkCachedTurn(runTask: RunTask, { provider }: LiveTarget): Promise<string> {
  for (const delayMs of CACHE_RETRY_DELAYS_MS) {
    await delay(delayMs);
    const run = await runTask(['--continue', '--task', FOLLOW_UP_TASK]);
    assertPasswordAnswer(run);
    const cachedTokenCount = run.usage.cache_read_input_tokens;
    if (cachedTokenCount > 0) return `${cachedTokenCount} cached tokens, ${formatCost(run)}`;
    // Some local servers do not report their cache, which changes no cost.
    if (provider.isLocal) return 'the local server reports no cached tokens';
  }
  assert.fail(`Expected cached tokens, got none in ${CACHE_RETRY_DELAYS_MS.length} turns.`);
}

/** Sends an invalid key, or else, to a server that needs no key, a request for a path that does not exist. */
async function checkError(runTask: RunTask, { provider, key }: LiveTarget): Promise<string> {
  const [env, expectedCode] = key
    ? [{ [provider.keyVariables[0]]: 'sk-invalid-key' }, 'authentication_error']
    : [{ [getVariableName(provider.id, 'BASE_URL')]: `${provider.baseUrl}/missing` }, 'not_found_error'];
  const run = await runTask(['--task', 'Say hello.'], env);
  assert(run.code === expectedCode, `Expected ${expectedCode}, got ${formatOutcome(run)}`);
  return expectedCode;
}

/** Yields each result when it is known. The first failure ends the checks, so that a broken provider costs no more. */
export async function* runChecks(target: LiveTarget): AsyncGenerator<CheckResult> {
  const runTask = createTaskRunner(target);
  const checks = { 'tool call': checkToolCall, 'cached turn': checkCachedTurn, 'error case': checkError };
  for (const [name, runCheck] of Object.entries(checks)) {
    try {
      yield { name, hasPassed: true, detail: await runCheck(runTask, target) };
    } catch (error) {
      yield { name, hasPassed: false, detail: getErrorMessage(error) };
      return;
    }
  }
}
