import { existsSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../../support/temporary-directory.ts';
import { createCliFixture } from '../cli-fixture.ts';
import { createHostFixture } from '../host-fixture.ts';
import { createFindCall, createMcpConfig, createTrackerEntry } from './fixture.ts';

const createEntries = (source) => ({ tracker: createTrackerEntry({ SOURCE: source }) });
const findOnce = ({ step }) => (step === 0 ? createFindCall() : 'Done.');

test.for([
  [['user'], [], 'user'],
  [['user', 'setting'], [], 'setting'],
  [['user', 'project'], ['--yes'], 'project'],
  [['user', 'project'], [], 'user'],
  [['user', 'project', 'local'], [], 'local'],
])('with a server in %j and the flags %j, runs the %s one', async ([sources, flags, expectedSource]) => {
  const getEntries = (source) => (sources.includes(source) ? createEntries(source) : {});
  const { runCommand, cwd, env, getToolResults } = await createCliFixture(findOnce, {
    files: createMcpConfig(getEntries('project')),
    settings: { mcpServers: getEntries('setting') },
  });
  const projects = { [cwd]: { mcpServers: getEntries('local') }, '/other': { mcpServers: createEntries('other') } };
  writeFiles(env.HOME, { '.claude.json': JSON.stringify({ mcpServers: getEntries('user'), projects }) });
  await runCommand(['-t', 'Find', ...flags]);
  expect(JSON.parse(getToolResults()[0].text).env.SOURCE).toBe(expectedSource);
});

test('mcp list shows the state and error of each server, and starts no unapproved or disabled one', async () => {
  const { runCommand, runJson, cwd, env } = await createCliFixture([], {
    files: {
      ...createMcpConfig({ unapproved: createTrackerEntry(), rejected: createTrackerEntry() }),
      '.claude/settings.local.json': JSON.stringify({ disabledMcpjsonServers: ['rejected'] }),
    },
  });
  const mcpServers = {
    working: { ...createTrackerEntry(), cwd: env.HOME },
    missing: { command: 'no-such-program' },
    off: createTrackerEntry(),
    socket: { type: 'ws', url: 'wss://example.invalid' },
  };
  const userConfig = { mcpServers, projects: { [cwd]: { disabledMcpServers: ['off'] } } };
  writeFiles(env.HOME, { '.claude.json': JSON.stringify(userConfig, null, 2) });
  expect((await runJson(['mcp', 'list'])).json.servers).toMatchObject([
    { name: 'working', status: 'connected', scope: 'user', tools: ['find.ticket', 'close_ticket'], error: null },
    { name: 'missing', status: 'failed', error: 'Command not found: no-such-program' },
    { name: 'unapproved', status: 'needs_approval', scope: 'project' },
    { name: 'off', status: 'disabled' },
    { name: 'socket', status: 'failed', error: expect.stringMatching(/\.claude\.json:21: .*http or https/) },
    { name: 'rejected', status: 'disabled' },
  ]);
  expect((await runCommand(['mcp', 'list'])).stdout).toMatch(/^missing +failed +stdio .*\n {2}.*no-such-program/m);
  expect(existsSync(path.join(cwd, 'tracker.pid'))).toBe(false);
});

test('names the line of a syntax error in ~/.claude.json', async () => {
  const { runCommand } = await createCliFixture(['Done.'], { userFiles: { '.claude.json': '{\n"a": 1\n"b": 2}' } });
  expect((await runCommand(['-t', 'Go'])).stderr).toMatch(/Not loaded: .*\.claude\.json:3: /);
});

test('names an unsupported field of a server in the first run only', async () => {
  const mcpServers = { tracker: { ...createTrackerEntry(), type: 'stdio', headersHelper: 'get-headers' } };
  const { runCommand } = await createCliFixture(() => 'Done.', { settings: { mcpServers } });
  expect((await runCommand(['-t', 'Go'])).stderr).toContain('ignored: tracker.headersHelper.');
  expect((await runCommand(['-t', 'Go'])).stderr).not.toContain('headersHelper');
});

test('doctor names an invalid server, and the unsupported fields of a server and an agent', async () => {
  const { runCommand } = await createCliFixture([], {
    files: { ...createMcpConfig({ empty: {} }), '.claude/agents/a.md': '---\nname: a\nisolation: worktree\n---\nA' },
    settings: { mcpServers: { tracker: { ...createTrackerEntry(), timeout: 5 } } },
  });
  expect((await runCommand(['doctor'])).stdout).toMatch(
    /Not loaded .*\.mcp\.json:3: .*Unsupported .*a\.md: .*isolation.*Unsupported .*tracker\.timeout/s,
  );
});

test('restarts a server whose entry changes between turns', async () => {
  const script = [createFindCall(), 'Done.', createFindCall(), 'Done.'];
  const { startConversation, settings, anthropic } = await createHostFixture(script, {
    mcpServers: createEntries('old'),
  });
  const conversation = await startConversation();
  await conversation.sendText('Find');
  settings.mcpServers = createEntries('new');
  await conversation.sendText('Find');
  expect(anthropic.requests[3].toolResults.map(({ text }) => JSON.parse(text).env.SOURCE)).toEqual(['old', 'new']);
});
