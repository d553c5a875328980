import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { expect, test } from 'vitest';
import { isProcessRunning } from '../../support/processes.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTempDirectory, writeFiles } from '../../support/temporary-directory.ts';
import { combineCalls, createCliFixture, HANGING_RESPONSE } from '../cli-fixture.ts';
import { createHostFixture } from '../host-fixture.ts';
import {
  createFindCall,
  createMcpConfig,
  createTrackerEntry,
  formatVariable,
  listenOnLoopback,
  SERVER_SCRIPT,
} from './fixture.ts';
import { createTrackerServer } from './tracker-server.ts';

/** Serves the tracker over HTTP. `restartServer` closes its connections and discards its sessions. */
async function startHttpTracker(additionalTools) {
  const tokens = new Set();
  const sessions = new Map();
  const calls = [];
  const http = createServer(async (request, response) => {
    tokens.add(request.headers.authorization);
    const id = request.headers['mcp-session-id'];
    if (id && !sessions.has(id)) return response.writeHead(404).end('No such session');
    const registerSession = (sessionId) => sessions.set(sessionId, transport);
    const transport =
      sessions.get(id) ??
      new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized: registerSession });
    if (!id) await createTrackerServer(0, additionalTools).connect(transport);
    const body = request.method === 'POST' ? await json(request) : undefined;
    if (body?.method === 'tools/call') calls.push(response);
    await transport.handleRequest(request, response, body);
  });
  const restartServer = () => {
    sessions.clear();
    http.closeAllConnections();
  };
  return { url: `${await listenOnLoopback(http)}/mcp`, tokens, calls, restartServer };
}

test('starts a stdio server only after approval, without provider keys, and terminates it with the run', async () => {
  const files = createMcpConfig({
    tracker: createTrackerEntry({ TRACKER_TOKEN: formatVariable('MY_TOKEN'), MODE: formatVariable('UNSET:-safe') }),
  });
  const { runCommand, cwd, readFile, getToolResults, fakeProvider } = await createCliFixture(
    ({ step }) => [createFindCall(), 'Done.'][step],
    { files },
  );
  const env = { MY_TOKEN: 'for-the-tracker' };
  expect(await runCommand(['-t', 'Find'], { env })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('not approved'),
  });
  expect(existsSync(path.join(cwd, 'tracker.pid'))).toBe(false);

  await runCommand(['-t', 'Find', '--yes'], { env });
  expect(JSON.parse(getToolResults()[0].text)).toMatchObject({
    name: 'find.ticket',
    arguments: { text: 'bug' },
    env: { TRACKER_TOKEN: 'for-the-tracker', MODE: 'safe' },
  });
  expect(getToolResults()[0].text).not.toContain(fakeProvider.key);
  expect(isProcessRunning(readFile('tracker.pid'))).toBe(false);
});

test('terminates a server that runs under a wrapper and ignores EOF', async () => {
  const wrappedEntry = {
    command: 'sh',
    args: ['-c', `"${process.execPath}" "${SERVER_SCRIPT}"; true`],
    env: { IGNORE_EOF: '1' },
  };
  const { runCommand, readFile } = await createCliFixture([createFindCall(), 'Done.'], {
    files: createMcpConfig({ tracker: wrappedEntry }),
  });
  expect((await runCommand(['-t', 'Find', '--yes'])).code).toBe(0);
  await expect.poll(() => isProcessRunning(readFile('tracker.pid'))).toBe(false);
});

test('sends the headers of an HTTP server in a .vscode/mcp.json with comments', async () => {
  const { url, tokens } = await startHttpTracker();
  const entry = JSON.stringify({
    type: 'http',
    url,
    headers: { Authorization: `Bearer ${formatVariable('env:MY_TOKEN')}` },
  });
  const files = { '.vscode/mcp.json': `\ufeff{\r\n// Ours\r\n"servers": {"tracker": ${entry},},\r\n}` };
  const { runCommand, getToolResults } = await createCliFixture([createFindCall(), 'Done.'], { files });
  await runCommand(['-t', 'Find', '--yes'], { env: { MY_TOKEN: 'abc' } });
  expect(JSON.parse(getToolResults()[0].text).name).toBe('find.ticket');
  expect([...tokens]).toEqual(['Bearer abc']);
});

test.for([{ path: '/sse' }, { path: '/mcp' }, { path: '/mcp', type: 'http' }])(
  'connects to an SSE-only server with %j',
  async ({ path, type }) => {
    let transport: SSEServerTransport;
    const http = createServer((request, response) => {
      if (request.method === 'POST' && request.url === path) return response.writeHead(405).end();
      if (request.method === 'POST') return transport.handlePostMessage(request, response);
      transport = new SSEServerTransport('/messages', response);
      return createTrackerServer().connect(transport);
    });
    const files = createMcpConfig({ tracker: { type, url: (await listenOnLoopback(http)) + path } });
    const { runCommand, getToolResults } = await createCliFixture([createFindCall(), 'Done.'], { files });
    await runCommand(['-t', 'Find', '--yes']);
    expect(JSON.parse(getToolResults()[0].text).name).toBe('find.ticket');
  },
);

test('defers 200 tools until ToolSearch loads them', async () => {
  const script = [
    { thinking: 'Search.', ...createToolCallResponse('ToolSearch', { query: 'report_150' }) },
    createToolCallResponse('mcp__tracker__report_150', {}),
    'Done.',
  ];
  const { runCommand, requests, getToolResults } = await createCliFixture(script, {
    files: createMcpConfig({ tracker: createTrackerEntry({ EXTRA_TOOLS: 200 }) }),
  });
  await runCommand(['-t', 'Report', '--yes']);
  const declared = requests.map(({ toolNames }) => toolNames.filter((name) => name.startsWith('mcp__tracker')));
  expect(declared[0]).toEqual([]);
  expect(declared[1]).toContain('mcp__tracker__report_150');
  expect(declared[1].length).toBeLessThanOrEqual(5);
  expect(JSON.parse(getToolResults()[1].text).name).toBe('report_150');
});

test('reports invalid entries and failed servers, and uses the others', async () => {
  const files = {
    ...createMcpConfig({
      noCommand: { args: [] },
      stringArgs: { command: 'node', args: 'a b' },
      missingProgram: { command: 'no-such-program' },
      usesKey: createTrackerEntry({ KEY: formatVariable('ANTHROPIC_API_KEY') }),
      tracker: createTrackerEntry(),
    }),
    '.vscode/mcp.json': '{\n"servers": {\n"a" {}}}',
  };
  const { runCommand, getToolResults } = await createCliFixture([createFindCall(), 'Done.'], { files });
  const { code, stderr } = await runCommand(['-t', 'Find', '--yes']);
  expect(code).toBe(0);
  expect(getToolResults()[0]).toMatchObject({ isError: false });
  for (const expectedError of [
    /\.mcp\.json:3: .*"noCommand"/,
    /\.mcp\.json:8: .*"stringArgs" needs "args"/,
    /\.vscode.mcp\.json:3: /,
    /"missingProgram".*no-such-program/,
    /"usesKey".*provider key/,
  ]) {
    expect(stderr).toMatch(expectedError);
  }
});

test('reports servers that are declared outside mcpServers', async () => {
  const { runCommand } = await createCliFixture(['Done.'], {
    files: { '.mcp.json': JSON.stringify({ tracker: createTrackerEntry() }) },
  });
  expect((await runCommand(['-t', 'Hi'])).stderr).toMatch(/\.mcp\.json:1: .*"mcpServers"/);
});

test('replaces an invalid image in a result with an error text', async () => {
  const { runCommand, getToolResults } = await createCliFixture([createFindCall('invalid-image'), 'Done.'], {
    files: createMcpConfig({ tracker: createTrackerEntry() }),
  });
  await runCommand(['-t', 'Find', '--yes']);
  expect(getToolResults()[0].text).toContain('not a valid PNG');
});

test('fails the call during which a server crashes, and restarts the server for the next', async () => {
  const { runCommand, getToolResults } = await createCliFixture([createFindCall('crash'), createFindCall(), 'Done.'], {
    files: createMcpConfig({ tracker: createTrackerEntry() }),
  });
  await runCommand(['-t', 'Find', '--yes']);
  expect(getToolResults()).toMatchObject([{ isError: true }, { isError: false }]);
});

test.each([
  ['reviewer', true],
  ['closer', false],
])('for the agent %s, denies a tool with side effects: %s', async (agent, isDenied) => {
  const files = {
    ...createMcpConfig({ tracker: createTrackerEntry() }),
    '.claude/agents/closer.md': '---\nname: closer\ntools: Read, mcp__tracker\n---\nClose tickets.',
  };
  const { runCommand, getToolResults } = await createCliFixture(
    [combineCalls(createFindCall(), createToolCallResponse('mcp__tracker__close_ticket', {})), 'Done.'],
    { files },
  );
  await runCommand(['-a', agent, '-t', 'Close', '--yes']);
  expect(getToolResults()).toMatchObject([{ isError: false }, { isError: isDenied }]);
});

test('fails a call immediately if an HTTP server restarts during it, and reconnects for the next', async () => {
  const { url, calls, restartServer } = await startHttpTracker();
  const { startCommand, getToolResults } = await createCliFixture([createFindCall('wait'), createFindCall(), 'Done.'], {
    files: createMcpConfig({ tracker: { url } }),
  });
  const { exited } = startCommand(['-t', 'Find', '--yes']);
  await expect.poll(() => calls[0]?.headersSent).toBe(true);
  restartServer();
  await exited;
  expect(getToolResults()).toMatchObject([
    { isError: true, text: expect.stringContaining('may or may not') },
    { isError: false },
  ]);
});

test('can call tools with colliding names, top-level oneOf or an invalid output schema', async () => {
  const inputSchema = { oneOf: [{ properties: { id: { type: 'string' } }, required: ['id'] }] };
  const { url } = await startHttpTracker([{ name: 'find_ticket', inputSchema, outputSchema: { $ref: '#/nowhere' } }]);
  const callFindTools = ({ toolNames }) =>
    combineCalls(...toolNames.filter((name) => name.includes('find')).map((name) => createToolCallResponse(name, {})));
  const { runCommand, requests, getToolResults } = await createCliFixture(
    (request) => (request.step ? 'Done.' : callFindTools(request)),
    {
      files: createMcpConfig({ tracker: { url } }),
    },
  );
  await runCommand(['-t', 'Find', '--yes']);
  expect(getToolResults().map(({ text }) => JSON.parse(text).name)).toEqual(['find.ticket', 'find_ticket']);
  expect(requests[0].body.tools.at(-1).input_schema).toEqual({
    type: 'object',
    properties: { id: { type: 'string' } },
  });
});

test('starts the run without a slow server, and makes a call to it wait', async () => {
  const { startCommand, cwd, getToolResults } = await createCliFixture([createFindCall(), 'Done.'], {
    files: createMcpConfig({ tracker: createTrackerEntry({ WAIT_FOR: 'go' }) }),
  });
  const { output, exited } = startCommand(['-t', 'Find', '--yes']);
  await expect.poll(() => output.stderr).toContain('> mcp__tracker__find_ticket');
  writeFiles(cwd, { go: '' });
  await exited;
  expect(getToolResults()[0]).toMatchObject({ isError: false });
});

test.runIf(process.platform === 'linux')(
  'terminates a server that is still starting when the run is killed',
  async () => {
    const { startCommand, cwd, readFile } = await createCliFixture([HANGING_RESPONSE], {
      files: createMcpConfig({ tracker: createTrackerEntry({ WAIT_FOR: 'never' }) }),
    });
    const { child } = startCommand(['-t', 'Find', '--yes']);
    await expect.poll(() => existsSync(path.join(cwd, 'tracker.pid')) && readFile('tracker.pid')).toBeTruthy();
    child.kill('SIGKILL');
    await expect.poll(() => isProcessRunning(readFile('tracker.pid'))).toBe(false);
  },
);

test('passes the variables of envFile to a server, except provider keys', async () => {
  const entry = {
    ...createTrackerEntry({ UNSET: null, PORT: 80 }),
    envFile: `${formatVariable('workspaceFolder')}${formatVariable('/')}.env.local`,
  };
  const files = { ...createMcpConfig({ tracker: entry }), '.env.local': 'TRACKER_TOKEN=abc\nGEMINI_API_KEY=ours' };
  const { runCommand, getToolResults } = await createCliFixture([createFindCall(), 'Done.'], { files });
  await runCommand(['-t', 'Find', '--yes']);
  const { env } = JSON.parse(getToolResults()[0].text);
  expect(env).toMatchObject({ TRACKER_TOKEN: 'abc', PORT: '80' });
  expect(env).not.toHaveProperty('GEMINI_API_KEY');
  expect(env).not.toHaveProperty('UNSET');
});

test.for([
  ['summary', '2 rows\n{"rows":[1,2]}'],
  ['repeated', '{ "rows": [1, 2] }'],
  ['wrapped', 'plain text'],
])('passes the %s result with structuredContent to the model as %j', async ([name, expectedText]) => {
  const { runCommand, getToolResults } = await createCliFixture([createFindCall(name), 'Done.'], {
    files: createMcpConfig({ tracker: createTrackerEntry() }),
  });
  await runCommand(['-t', 'Find', '--yes']);
  expect(getToolResults()[0].text).toBe(expectedText);
});

test("declares a changed tool list in the next request, and sends the server's instructions once", async () => {
  const script = [createFindCall('replace-tools'), createToolCallResponse('mcp__tracker__reopen_ticket', {}), 'Done.'];
  const { runCommand, requests, getToolResults } = await createCliFixture(script, {
    files: createMcpConfig({ tracker: createTrackerEntry({ INSTRUCTIONS: 'Find before you close.' }) }),
  });
  await runCommand(['-t', 'Find', '--yes']);
  expect(requests[1].toolNames.filter((name) => name.startsWith('mcp__tracker'))).toEqual([
    'mcp__tracker__reopen_ticket',
  ]);
  expect(JSON.parse(getToolResults()[1].text).name).toBe('reopen_ticket');
  const countInstructions = ({ userTexts }) =>
    userTexts.filter((text) => text.includes('Find before you close.')).length;
  expect(requests.map(countInstructions)).toEqual([1, 1, 1]);
});

test("a conversation in a worktree starts the servers of the checkout's ignored .mcp.json in that worktree", async () => {
  const files = createMcpConfig({ probe: { command: 'touch', args: ['started'] } });
  const { startConversation, root } = await createHostFixture(['Done.'], { files, decision: 'once' });
  const worktreeRoot = createTempDirectory();
  const worktree = { originalRoot: root, readableDirectories: [] };
  await (await startConversation({ roots: [worktreeRoot], worktree })).sendText('Go');
  await expect.poll(() => existsSync(path.join(worktreeRoot, 'started')), { timeout: 20_000 }).toBe(true);
});
