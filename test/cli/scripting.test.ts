// The flags and event stream that scripts written for Claude Code use.
import { describe, expect, test } from 'vitest';
import { combineCalls, createCliFixture, FIX_SUM, READ_SUM } from '../agent/cli-fixture.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';

const STREAM_ARGS = ['--task', 'Go', '--output-format', 'stream-json'];
const FETCH_PAGE = createToolCallResponse('WebFetch', { url: 'https://example.com/' });

const parseEvents = (stdout) =>
  stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

describe('--output-format', () => {
  test('stream-json prints init, each block, each tool result, and last the result', async () => {
    const firstResponse = { text: 'Looking.', ...combineCalls(READ_SUM, FETCH_PAGE) };
    const fixture = await createCliFixture(({ step }) => (step === 0 ? firstResponse : 'Done.'));

    const { code, stdout } = await fixture.runCommand(STREAM_ARGS);

    const events = parseEvents(stdout);
    const [readCall, fetchCall] = events.slice(2, 4).map(({ message }) => message.content[0]);
    const findResult = ({ id }) => events.find(({ message }) => message?.content[0].tool_use_id === id).message;
    expect(events.map(({ type }) => type).join()).toBe(
      'system,assistant,assistant,assistant,user,user,assistant,result',
    );
    expect(events[0]).toMatchObject({ subtype: 'init', permissionMode: 'default', mcp_servers: [] });
    expect(events[0].tools).toEqual(expect.arrayContaining(['Read', 'Bash']));
    expect(events[1].message).toMatchObject({
      id: events[2].message.id,
      content: [{ type: 'text', text: 'Looking.' }],
    });
    expect(readCall).toMatchObject({ type: 'tool_use', name: 'Read', input: { file_path: 'sum.js' } });
    expect(findResult(readCall).content).toMatchObject([
      { content: expect.stringContaining('a - b'), is_error: false },
    ]);
    expect(findResult(fetchCall).content).toMatchObject([{ is_error: true }]);
    expect(events.at(-1)).toMatchObject({
      subtype: 'success',
      is_error: false,
      result: 'Done.',
      num_turns: 2,
      permission_denials: [{ tool_name: 'WebFetch', tool_use_id: fetchCall.id, tool_input: fetchCall.input }],
      verification: { status: 'none' },
    });
    expect(events.at(-1).total_cost_usd).toBeGreaterThan(0);
    expect(new Set(events.map((event) => event.session_id))).toEqual(new Set([expect.any(String)]));
    expect(code).toBe(0);
  });

  test('json prints the result event alone', async () => {
    const fixture = await createCliFixture(() => 'Done.');
    const { stdout } = await fixture.runCommand(['--task', 'Go', '--output-format=json']);
    expect(parseEvents(stdout)).toMatchObject([{ type: 'result', result: 'Done.', session_id: expect.any(String) }]);
  });

  test('stream-json ends with an error result if an option is invalid', async () => {
    const fixture = await createCliFixture(() => 'Done.');
    const { code, stdout } = await fixture.runCommand([...STREAM_ARGS, '--max-turns', '0']);
    expect(parseEvents(stdout)).toMatchObject([
      { type: 'system' },
      { type: 'result', subtype: 'error_during_execution', errors: [expect.stringContaining('--max-turns')] },
    ]);
    expect(code).toBe(2);
  });
});

test("--max-turns 2 runs the second response's calls and then stops", async () => {
  const fixture = await createCliFixture(({ step }) => [READ_SUM, FIX_SUM][step] ?? 'Done.');

  const { code, stdout } = await fixture.runCommand([...STREAM_ARGS, '--max-turns', '2']);

  expect(parseEvents(stdout).at(-1)).toMatchObject({ subtype: 'error_max_turns', is_error: true, num_turns: 2 });
  expect([code, fixture.requests.length]).toEqual([1, 2]);
  expect(fixture.readFile('sum.js')).toContain('a + b');
});

test('--max-turns 1 completes if the first response is the answer', async () => {
  const fixture = await createCliFixture(() => 'Done.');
  expect((await fixture.runJson(['--task', 'Go', '--max-turns', '1'])).json.status).toBe('completed');
});

test('--effort overrides the setting, and an unknown level is a usage error', async () => {
  const fixture = await createCliFixture(() => 'Done.', { settings: { effort: 'high' } });

  await fixture.runCommand(['--task', 'Go']);
  await fixture.runCommand(['--task', 'Go', '--effort', 'low']);
  const failure = await fixture.runCommand(['--task', 'Go', '--effort', 'huge']);

  expect(fixture.requests.map(({ body }) => body.output_config.effort)).toEqual(['high', 'low']);
  expect(failure).toMatchObject({ code: 2, stderr: expect.stringContaining('low, medium, high, xhigh, max') });
});

test.for([
  [['--disallowedTools', 'Edit,Read(./sum.js)']],
  [['--disallowed-tools', 'Edit', 'Read(./sum.js)']],
  [['--disallowedTools', 'Read(./sum.js)', '--disallowedTools', 'Edit']],
])('%j denies the read under --yes', async ([args]) => {
  const fixture = await createCliFixture(({ step }) => (step === 0 ? READ_SUM : 'Done.'));

  const { json } = await fixture.runJson(['--task', 'Go', '--yes', ...args]);

  expect(json.deniedCalls).toMatchObject([{ tool: 'Read' }]);
  expect(JSON.stringify(fixture.requests.at(-1).body)).not.toContain('a - b');
});

test('--allowedTools answers the approval of a matching command only', async () => {
  const runCommand = (command) => createToolCallResponse('Bash', { command });
  const responses = [runCommand('git commit --allow-empty -m x'), runCommand('git reset --hard')];
  const fixture = await createCliFixture(({ step }) => responses[step] ?? 'Done.');

  const { json } = await fixture.runJson(['--task', 'Go', '--allowedTools', 'Bash(git commit *)']);

  expect(json.deniedCalls.map(({ input }) => input.command)).toEqual(['git reset --hard']);
});
