import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startFakeProvider } from '../fakes/provider.ts';
import { runCli } from '../support/cli.ts';
import { getCodexPath } from '../support/codex.ts';
import { createTempDirectory, createTempRepository } from '../support/temporary-directory.ts';
import { UPSTREAM_PROVIDERS } from './inbound/fixture.ts';

const MEMORY_STORE_TOOL = 'mcp__roundhouse__memory_store';
const USER_CONFIG = 'model = "o3"\nmodel_reasoning_effort = "high"\n';
const APPROVE_MCP_TOOLS = 'mcp_servers.roundhouse.default_tools_approval_mode="approve"';
const PATCH =
  '*** Begin Patch\n*** Update File: sum.js\n@@\n-export const sum = (a, b) => a - b;\n+export const sum = (a, b) => a + b;\n*** End Patch\n';
const note = { key: 'sum', value: 'It subtracted: é日🙂', namespace: 'bugs' };

const createCall = (name, input) => ({ name, input });
const readCalls = ['sum.js', 'notes.md'].map((file) => createCall('exec_command', { cmd: `cat ${file}` }));

/** The calls of each turn, for each of the tool sets that Codex selects by model name. */
const TURNS_BY_MODEL = {
  // Function tools, and the MCP server's in a namespace.
  default: [
    readCalls,
    [createCall('exec_command', { cmd: `apply_patch <<'EOF'\n${PATCH}EOF` })],
    [createCall(MEMORY_STORE_TOOL, note)],
  ],
  // A freeform patch tool, and MCP tools behind a search.
  'gpt-5.5': [
    readCalls,
    [createCall('apply_patch', { input: PATCH })],
    [createCall('tool_search', { query: 'memory_store save a note' })],
    [createCall(MEMORY_STORE_TOOL, note)],
  ],
  // One freeform tool that runs JavaScript, declared in an input item.
  'gpt-6-sol': [
    [createCall('exec', { input: 'text(await tools.exec_command({ cmd: "cat sum.js notes.md" }));' })],
    [createCall('exec', { input: `text(await tools.apply_patch(${JSON.stringify(PATCH)}));` })],
    [createCall('exec', { input: `text(await tools.${MEMORY_STORE_TOOL}(${JSON.stringify(note)}));` })],
  ],
};

async function runCodex(provider, script, codexArguments = []) {
  const fake = await startFakeProvider(provider, script);
  onTestFinished(() => fake.close());
  const cwd = createTempRepository({ 'sum.js': 'export const sum = (a, b) => a - b;\n', 'notes.md': 'Adds.\n' });
  const home = createTempDirectory({ '.codex/config.toml': USER_CONFIG });
  const env = { ...fake.env, HOME: home, ROUNDHOUSE_HOME: createTempDirectory() };
  const codexCommand = [
    getCodexPath(),
    'exec',
    '--sandbox',
    'workspace-write',
    '-c',
    APPROVE_MCP_TOOLS,
    ...codexArguments,
  ];
  const result = await runCli(['exec', '--provider', provider, '--', ...codexCommand, 'Fix the sum.'], { cwd, env });
  return { ...result, fake, cwd, env };
}

const cases = UPSTREAM_PROVIDERS.flatMap((provider) => Object.keys(TURNS_BY_MODEL).map((model) => [provider, model]));

test.each(cases)('Codex fixes a bug and stores a note through %s, with its tools for %s', async (provider, model) => {
  const turns = TURNS_BY_MODEL[model];
  const getResponse = ({ toolResults }) => {
    const calls = turns.find((_, index) => turns.slice(0, index).flat().length === toolResults.length);
    return calls ? { thinking: `Now ${calls[0].name}.`, text: 'Working.', calls } : 'Fixed and noted.';
  };

  const modelArguments = model === 'default' ? [] : ['--model', model];
  const { code, stdout, stderr, fake, cwd, env } = await runCodex(provider, getResponse, modelArguments);

  expect(fake.rejections).toEqual([]);
  expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: 'Fixed and noted.\n' });
  const lastRequest = fake.requests.at(-1);
  expect(fake.requests).toHaveLength(turns.length + 1);
  expect(lastRequest.toolResults[0].text).toContain('a - b');
  expect(lastRequest.toolNames).toEqual(expect.arrayContaining(turns.flat().map(({ name }) => name)));
  expect(lastRequest.json).toMatch(/"(signature|thoughtSignature|reasoning_details|encrypted_content)"/);
  expect(lastRequest.json).not.toMatch(/skip_thought_signature_validator|__rh1_/);
  expect(readFileSync(path.join(cwd, 'sum.js'), 'utf8')).toContain('a + b');
  const retrieval = await runCli(['memory', 'get', note.key, '--namespace', note.namespace], { cwd, env });
  expect(retrieval.stdout, stderr).toContain(note.value);
  expect(readFileSync(path.join(env.HOME, '.codex/config.toml'), 'utf8')).not.toMatch(/model_provider|mcp_servers/);
});

test('Codex recognizes a context overflow, and does not resend the request', async () => {
  const error = { status: 400, message: 'The input token count exceeds the maximum number of tokens allowed' };
  const { code, stderr, fake } = await runCodex('gemini', () => ({ error }));
  expect(code).toBe(1);
  expect(stderr).toContain("Codex ran out of room in the model's context window");
  expect(fake.requests).toHaveLength(1);
});
