import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CALLER_META_KEY } from '../../src/config/caller.ts';
import { createMemoryFixture, createRange } from '../memory/fixture.ts';
import { cliPath, runCli } from '../support/cli.ts';
import { createToolCallRequest, parseToolResult } from '../support/mcp-client.ts';

async function connectClient({ cwd, home }, extraEnv) {
  const client = new Client({ name: 'sdk-client', version: '1' });
  const env = { ROUNDHOUSE_HOME: home, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE, ...extraEnv };
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [cliPath, 'mcp'], cwd, env }));
  onTestFinished(() => client.close());
  const callTool = async (name, input, _meta) =>
    parseToolResult(await client.callTool({ name, arguments: input, _meta }));
  return { client, callTool };
}

async function pipeMessages({ cwd }, lines, env) {
  const input = lines.map((line) => (typeof line === 'string' ? line : JSON.stringify(line))).join('\n');
  const { code, stdout, stderr } = await runCli(['mcp'], { cwd, input, env });
  return {
    code,
    stderr,
    responses: stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line)),
  };
}

test('a piped call without initialize gets a response, and the next process reads the stored value', async () => {
  const fixture = createMemoryFixture();
  const stored = await pipeMessages(fixture, [
    createToolCallRequest('memory_store', { key: 'test', value: 'héllo', namespace: 'poc' }),
    '',
  ]);
  expect(stored).toMatchObject({ code: 0, stderr: '', responses: [{ jsonrpc: '2.0', id: 1 }] });
  const storeResult = parseToolResult(stored.responses[0].result);
  expect(storeResult).toEqual({
    success: true,
    key: 'test',
    namespace: 'poc',
    size: 6,
    ttl: null,
    timestamp: expect.stringMatching(/^\d{4}-.*Z$/),
    message: 'Memory stored successfully',
  });
  const { responses } = await pipeMessages(fixture, [
    createToolCallRequest('memory_retrieve', { key: 'test', namespace: 'poc' }),
  ]);
  expect(parseToolResult(responses[0].result)).toMatchObject({
    success: true,
    value: 'héllo',
    timestamp: storeResult.timestamp,
  });
});

test('200 piped calls take effect in order, and all get a response before the process exits', async () => {
  const calls = createRange(100).flatMap((index) => [
    createToolCallRequest('memory_store', { key: 'k', value: `${index}`.padEnd(5000) }, 2 * index),
    createToolCallRequest('memory_retrieve', { key: 'k' }, 2 * index + 1),
  ]);
  const { responses } = await pipeMessages(createMemoryFixture(), calls);
  const retrievedValues = responses
    .filter(({ id }) => id % 2 === 1)
    .map(({ result }) => Number(parseToolResult(result).value));
  expect(retrievedValues).toEqual(createRange(100));
});

test('with debug logging and malformed input lines, stdout contains only JSON-RPC responses', async () => {
  const lines = [
    `\ufeff${JSON.stringify(createToolCallRequest('memory_search', { pattern: 'a' }, 'first'))}\r`,
    '{not json',
    '',
    '{"id": 7}',
    { jsonrpc: '2.0', id: 8, method: 'no/such' },
    { jsonrpc: '2.0', id: 9, method: 'tools/call', params: {} },
    { jsonrpc: '2.0', id: 10, method: 'tools/call', params: { name: 'memory_store', arguments: 'text' } },
    'x'.repeat(33 * 1024 * 1024),
    { jsonrpc: '2.0', id: 11, method: 'ping' },
  ];
  const { code, responses, stderr } = await pipeMessages(createMemoryFixture(), lines, { LOG_LEVEL: 'debug' });
  for (const response of responses) expect(response.jsonrpc).toBe('2.0');
  expect(responses.map(({ id, error }) => `${id} ${error?.code ?? 'ok'}`).sort()).toEqual(
    ['first ok', 'null -32700', '7 -32600', '8 -32601', '9 -32602', '10 -32602', 'null -32600', '11 ok'].sort(),
  );
  expect(code).toBe(0);
  expect(stderr).toContain('memory_search');
});

test('a first start without an API key makes no download request and writes no file', async () => {
  const fixture = createMemoryFixture();
  const onRequest = vi.fn();
  const unresponsiveHub = createServer(onRequest).listen(0, '127.0.0.1');
  onTestFinished(() => unresponsiveHub.close());
  await once(unresponsiveHub, 'listening');
  const { client, callTool } = await connectClient(fixture, {
    NODE_COMPILE_CACHE: '',
    HF_ENDPOINT: `http://127.0.0.1:${unresponsiveHub.address().port}`,
  });
  expect(await callTool('memory_search', { pattern: 'anything' })).toEqual({ success: true, results: [], pending: 0 });
  expect(await callTool('memory_retrieve', { key: 'absent' })).toMatchObject({
    success: true,
    found: false,
    value: null,
  });
  await client.close();
  expect(onRequest).not.toHaveBeenCalled();
  expect(readdirSync(fixture.home)).toEqual([]);
});

test('tools/list returns nine annotated tools in under 6 KB', async () => {
  const { client } = await connectClient(createMemoryFixture());
  const list = await client.listTools();
  expect(list.tools).toHaveLength(9);
  expect(Buffer.byteLength(JSON.stringify(list))).toBeLessThan(6000);
  const getToolsWithHint = (hint) => list.tools.filter(({ annotations }) => annotations[hint]).map(({ name }) => name);
  expect(getToolsWithHint('readOnlyHint')).toEqual(['memory_retrieve', 'memory_search', 'swarm_status']);
  expect(getToolsWithHint('destructiveHint')).toContain('memory_delete');
});

test('memory_store, memory_search and memory_delete take effect, and record the client or caller as author', async () => {
  const fixture = createMemoryFixture();
  const { callTool } = await connectClient(fixture);
  await callTool('memory_store', { key: 'k', value: 'first', ttl: 600, namespace: null });
  const { author, storedAt, expiresAt } = fixture.memory.getEntry({ namespace: 'default', key: 'k' });
  expect(author).toBe('sdk-client');
  expect(expiresAt - storedAt).toBe(600_000);
  expect((await callTool('memory_search', { pattern: 'first' })).results).toEqual([
    { key: 'k', namespace: 'default', value: 'first', score: expect.any(Number) },
  ]);
  await callTool('memory_delete', { key: 'k' }, { [CALLER_META_KEY]: { author: 'reviewer' } });
  expect(fixture.getValue('k')).toBeUndefined();
  expect(fixture.memory.listChanges({}, 1)).toMatchObject([{ changedBy: 'reviewer' }]);
});

test('an invalid call returns isError, with a code and a message that names the parameter', async () => {
  const { client } = await connectClient(createMemoryFixture());
  for (const [name, input, code, text] of [
    ['memory_store', { key: 'k' }, 'invalid_arguments', 'value'],
    ['memory_store', { key: 'k', value: 'v', ttl: 'soon' }, 'invalid_arguments', 'ttl'],
    ['memory_store', { key: 'k', value: 'v'.repeat(5_000_000) }, 'too_large', 'limit'],
    ['memory_search', { pattern: ' ' }, 'invalid_arguments', 'pattern'],
    ['memory_search', { pattern: 'a', limit: 0 }, 'invalid_arguments', 'limit'],
    ['memory_list', {}, 'unknown_tool', 'memory_search'],
  ]) {
    const result = await client.callTool({ name, arguments: input });
    expect(result.isError).toBe(true);
    expect(parseToolResult(result)).toEqual({ success: false, code, message: expect.stringContaining(text) });
  }
});

test('a 1 MB value is returned whole to an external client, and in pages to a Roundhouse agent', async () => {
  const { callTool } = await connectClient(createMemoryFixture());
  const value = `a${'😀'.repeat(262_144)}`;
  await callTool('memory_store', { key: 'k', value });
  expect((await callTool('memory_retrieve', { key: 'k' })).value).toBe(value);
  const pages = [await callTool('memory_retrieve', { key: 'k' }, { [CALLER_META_KEY]: { author: 'coder' } })];
  while (pages.at(-1).nextOffset)
    pages.push(await callTool('memory_retrieve', { key: 'k', offset: pages.at(-1).nextOffset }));
  for (const page of pages) {
    expect(page.value.length).toBeLessThanOrEqual(20_001);
    expect(page.value).toBe(page.value.toWellFormed());
  }
  expect(pages.map((page) => page.value).join('')).toBe(value);
});

test('namespaces and entries are listed as resources in pages, and can be read by URI', async () => {
  const fixture = createMemoryFixture();
  fixture.putValues(Object.fromEntries(createRange(198).map((index) => [`k${index}`, 'v'])), { namespace: 'bulk' });
  for (const namespace of ['a/b?', 'global', '\uff21', '😀'])
    fixture.putValues({ 'x/y #1%': `in ${namespace}` }, { namespace });
  const { client } = await connectClient(fixture);
  const pages = [await client.listResources()];
  while (pages.at(-1).nextCursor) pages.push(await client.listResources({ cursor: pages.at(-1).nextCursor }));
  const resources = pages.flatMap((page) => page.resources);
  expect(resources).toHaveLength(207);
  expect(new Set(resources.map(({ uri }) => uri)).size).toBe(207);
  const readResource = async (uri) => (await client.readResource({ uri })).contents[0].text;
  expect(await readResource(resources.find(({ name }) => name === 'a/b?/x/y #1%').uri)).toBe('in a/b?');
  const { entries, next } = JSON.parse(await readResource('roundhouse://memory/bulk'));
  expect(entries).toHaveLength(100);
  expect(JSON.parse(await readResource(next)).entries).toHaveLength(98);
  expect((await client.listResourceTemplates()).resourceTemplates).toHaveLength(2);
  await expect(readResource('roundhouse://memory/bulk/absent')).rejects.toMatchObject({ code: -32002 });
  await expect(readResource('roundhouse://memory/%zz')).rejects.toMatchObject({ code: -32602 });
});
