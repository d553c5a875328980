import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { testOnUnix } from '../support/platform.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const OVERSIZED_TEXT = 'x'.repeat(10_000_001);
/** No case sends a model request. */
const PROVIDER_ARGS = ['--provider', 'onnx'];
const PLAN_ARGS = ['swarm', '--task', 'Job', ...PROVIDER_ARGS, '--plan'];

/** The working directory is also the data directory. */
function runWithFiles(args, files, input) {
  const cwd = createTempDirectory(files);
  return runCli(args, { cwd, input, env: { ROUNDHOUSE_HOME: cwd } });
}

const runWithPlan = (text) => runWithFiles([...PLAN_ARGS, 'plan.json'], { 'plan.json': text });

async function callMcpTool(name, input) {
  const request = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name, arguments: input } };
  const { stdout } = await runWithFiles(['mcp'], {}, `${JSON.stringify(request)}\n`);
  return JSON.parse(JSON.parse(stdout).result.content[0].text);
}

test('swarm --task - rejects stdin over 10 MB', async () => {
  expect(await runWithFiles(['swarm', '--task', '-', ...PROVIDER_ARGS], {}, OVERSIZED_TEXT)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('stdin is larger than 10 MB'),
  });
});

test.for([
  ['over 10 MB', OVERSIZED_TEXT, 'plan.json is larger than the limit of 10 MB'],
  ['with 100,000 levels', '['.repeat(100_000), 'plan.json:1: nesting exceeds the limit of 512 levels'],
  ['with 100,001 values', JSON.stringify(Array(100_000).fill({})), 'more than the limit of 100000 JSON values'],
])('a --plan file %s is a usage error that names the limit', async ([, text, message]) => {
  expect(await runWithPlan(text)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

testOnUnix('--plan stops reading an endless device at 10 MB', async () => {
  expect((await runWithFiles([...PLAN_ARGS, '/dev/zero'], {})).stderr).toContain('larger than the limit of 10 MB');
});

test('the error for 5,000 invalid subtasks is truncated', async () => {
  const { stderr } = await runWithPlan(JSON.stringify(Array(5000).fill(1)));
  expect(stderr).toMatch(/^roundhouse: --plan: The plan is not a list of subtasks/);
  expect(stderr.length).toBeLessThan(21_000);
});

test('a settings.json over 10 MB is an error that names the limit', async () => {
  expect(await runWithFiles(['usage'], { 'settings.json': OVERSIZED_TEXT })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('settings.json is larger than the limit of 10 MB'),
  });
});

test('a .env over 10 MB is skipped with a warning', async () => {
  const { stderr } = await runWithFiles(['--task', 'Job', '--provider', 'anthropic'], { '.env': OVERSIZED_TEXT });
  expect(stderr).toMatch(/\.env was not loaded: .* larger than the limit of 10 MB/);
});

test('an agent file with over 32,000 characters of front matter is reported, and the other agents load', async () => {
  const fields = Array.from({ length: 5000 }, (_, index) => `field${index}: 1\n`).join('');
  const { stdout, stderr } = await runWithFiles(['--list'], {
    '.claude/agents/big.md': `---\nname: big\n${fields}---\n`,
  });
  expect(stdout + stderr).toContain('big.md:1: the front matter is longer than the limit of 32000 characters');
  expect(stdout).toContain('coder');
});

test('an MCP call with over 100,000 values fails with too_large', async () => {
  expect(await callMcpTool('memory_store', { key: 'k', value: 'v', sources: Array(100_000).fill(1) })).toEqual({
    success: false,
    code: 'too_large',
    message: 'The input of memory_store has more than the limit of 100000 JSON values.',
  });
});

test('an MCP error does not echo a 1 MB argument', async () => {
  const { code, message } = await callMcpTool('swarm_status', { taskId: 'x'.repeat(1_000_000) });
  expect(code).toBe('unknown_task');
  expect(message.length).toBeLessThan(21_000);
});
