import { readFileSync } from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startFakeProvider } from '../fakes/provider.ts';
import { runClaudeCode } from '../support/claude-code.ts';
import { cliPath, runCli } from '../support/cli.ts';
import { startProxyProcess } from '../support/proxy.ts';
import { createTempRepository } from '../support/temporary-directory.ts';
import { UPSTREAM_PROVIDERS } from './inbound/fixture.ts';

const MEMORY_STORE_TOOL = 'mcp__roundhouse__memory_store';
const note = { key: 'sum', value: 'It subtracted: é日🙂', namespace: 'bugs' };

/** Scripts a model that reads two files in parallel, edits one, loads the memory tool if it is deferred, and stores a note. */
function createBugFixScript(cwd) {
  const file_path = path.join(cwd, 'sum.js');
  return ({ toolNames, toolResults }) => {
    const createResponse = (name, ...inputs) => ({
      thinking: `Now ${name}.`,
      calls: inputs.map((input) => ({ name, input })),
    });
    const hasResult = (name) => toolResults.some((result) => result.name === name);
    if (toolNames.length === 0) return 'A title';
    if (!hasResult('Read'))
      return { ...createResponse('Read', { file_path }, { file_path: path.join(cwd, 'notes.md') }), text: 'Looking.' };
    // Gemini's signature for this call travels in a thinking block without text.
    if (!hasResult('Edit'))
      return { ...createResponse('Edit', { file_path, old_string: 'a - b', new_string: 'a + b' }), thinking: '' };
    if (!toolNames.includes(MEMORY_STORE_TOOL) && !hasResult('ToolSearch'))
      return createResponse('ToolSearch', { query: `select:${MEMORY_STORE_TOOL}`, max_results: 1 });
    return hasResult(MEMORY_STORE_TOOL) ? 'Fixed and noted.' : createResponse(MEMORY_STORE_TOOL, note);
  };
}

const cases = UPSTREAM_PROVIDERS.flatMap((name) => [true, false].map((isDeferred) => [name, isDeferred]));

test.each(cases)(
  'Claude Code fixes a bug and stores a note through %s (tools deferred: %s)',
  async (name, isDeferred) => {
    const cwd = createTempRepository({ 'sum.js': 'export const sum = (a, b) => a - b;\n', 'notes.md': 'Adds.\n' });
    const fake = await startFakeProvider(name, createBugFixScript(cwd));
    const proxy = await startProxyProcess({ env: fake.env, args: ['--provider', name] });
    onTestFinished(() => Promise.all([proxy.stop(), fake.close()]));
    const env = { ROUNDHOUSE_HOME: proxy.home };

    const { outcome, stderr } = await runClaudeCode('Fix the sum, and note the cause.', {
      proxy,
      cwd,
      mcpServers: { roundhouse: { command: process.execPath, args: [cliPath, 'mcp'], env } },
      args: ['--permission-mode', 'default', '--allowedTools', 'Edit', MEMORY_STORE_TOOL],
      env: { ENABLE_TOOL_SEARCH: String(isDeferred) },
    });

    expect(fake.rejections).toEqual([]);
    expect(outcome, stderr).toMatchObject({ is_error: false, result: 'Fixed and noted.' });
    const lastRequest = fake.requests.findLast(({ toolNames }) => toolNames.length > 0);
    expect(lastRequest.toolResults.filter(({ isError }) => isError)).toEqual([]);
    expect(readFileSync(path.join(cwd, 'sum.js'), 'utf8')).toContain('a + b');
    const params = { name: 'memory_retrieve', arguments: { key: note.key, namespace: note.namespace } };
    const input = `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n`;
    expect((await runCli(['mcp'], { cwd, env, input })).stdout).toContain(note.value);
    if (name === 'anthropic') return;
    expect(lastRequest.toolResults.filter((result) => result.name === 'ToolSearch')).toHaveLength(isDeferred ? 1 : 0);
    expect(lastRequest.json).not.toMatch(/x-anthropic-billing-header|skip_thought_signature_validator/);
    if (name === 'openai') expect(lastRequest.json).toContain('"encrypted_content":');
    if (name === 'openrouter') expect(lastRequest.json).toContain('"reasoning_details"');
  },
);
