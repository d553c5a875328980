import { expect, test } from 'vitest';
import { createClaudeCodeEnvironment, getClaudeCodePath } from '../support/claude-code.ts';
import { createUserFixture, startTestProvider } from '../usage/fixture.ts';

const buildClaudeArgs = (task) => [
  '--',
  getClaudeCodePath(),
  '-p',
  task,
  '--output-format',
  'stream-json',
  '--verbose',
];
const parseEvents = (stdout) =>
  stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

test('exec runs Claude Code on the selected model with the MCP server, and records client usage', async () => {
  const fake = await startTestProvider('gemini', () => 'From Gemini.');
  const user = createUserFixture({ fakes: [fake] });

  const { code, stdout } = await user.runCommand(['exec', ...buildClaudeArgs('Hello')], createClaudeCodeEnvironment());

  const events = parseEvents(stdout);
  expect(code).toBe(0);
  expect(events.at(-1).result).toBe('From Gemini.');
  expect(events.find(({ subtype }) => subtype === 'init').mcp_servers).toMatchObject([
    { name: 'roundhouse', status: 'connected' },
  ]);
  expect((await user.getUsageReport()).origins).toMatchObject([{ origin: 'client', requests: fake.requests.length }]);
});

test('Claude Code over the daily cap prints the reason and does not retry', async () => {
  const user = createUserFixture({ fakes: [await startTestProvider('gemini')], settings: { maxCostPerDay: 0.0001 } });

  const { code, stdout } = await user.runCommand(['exec', ...buildClaudeArgs('Hello')], createClaudeCodeEnvironment());

  const events = parseEvents(stdout);
  expect(code).toBe(1);
  expect(events.at(-1).result).toContain('The daily cost cap');
  expect(events.filter(({ subtype }) => subtype === 'api_retry')).toEqual([]);
});
