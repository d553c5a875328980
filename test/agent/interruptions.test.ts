import { existsSync } from 'node:fs';
import path from 'node:path';
import { expect, test, vi } from 'vitest';
import { readConversationEvents } from '../../src/agent/conversation-store.ts';
import { findProject } from '../../src/config/project.ts';
import { createDroppedStream, createToolCallResponse } from '../support/scripted-model.ts';
import { createCliFixture, getUserText, READ_SUM } from './cli-fixture.ts';

test.each([
  { dropped: ['The answer'], retry: 'The answer is 42.', expected: 'The answer is 42.\n' },
  { dropped: ['The answer is 42.'], retry: 'The answer is 42.', expected: 'The answer is 42.\n' },
  { dropped: ['The answer is', 'The'], retry: 'The answer is 42.', expected: 'The answer is 42.\n' },
  { dropped: ['First.\nIt is fo'], retry: 'First.\nIt equals 42.', expected: 'First.\nIt is fo\nIt equals 42.\n' },
])(
  '--stream prints $expected when $dropped breaks off and the retry is $retry',
  async ({ dropped, retry, expected }) => {
    const responses = [{ text: 'The file:', ...READ_SUM }, ...dropped.map((text) => createDroppedStream(text)), retry];
    const { runCommand } = await createCliFixture(responses, { provider: 'openrouter' });
    expect(await runCommand(['-t', 'Go', '--stream'])).toMatchObject({ code: 0, stdout: `The file:\n${expected}` });
  },
);

test('progress text from a dropped stream is printed once', async () => {
  const responses = [createDroppedStream('Reading it.'), { text: 'Reading it.', ...READ_SUM }, 'Done.'];
  const { runCommand } = await createCliFixture(responses, { provider: 'openrouter' });
  expect((await runCommand(['-t', 'Go'])).stderr.match(/Reading it\./g)).toHaveLength(1);
});

test.skipIf(process.platform === 'win32')(
  'the output of a stopped command is stored and sent in the next turn',
  async () => {
    const command = 'echo "test 7: waiting for port $((8000+80))"; touch started; sleep 600';
    const { startCommand, runCommand, getToolResults, cwd, dataDirectory } = await createCliFixture([
      createToolCallResponse('Bash', { command }),
      'It waits for the port.',
    ]);
    const { child, exited } = startCommand(['-t', 'Run the tests', '--yes', '--json']);
    await expect.poll(() => existsSync(path.join(cwd, 'started')), { timeout: 20_000 }).toBe(true);
    child.kill('SIGINT');
    const { conversationId } = JSON.parse((await exited).stdout);
    await runCommand(['-c', '-t', 'Why did it hang?']);
    const text = 'test 7: waiting for port 8080\n[The user stopped this call before it ended]';
    expect(getToolResults()).toEqual([{ name: 'Bash', isError: true, text }]);
    vi.stubEnv('ROUNDHOUSE_HOME', dataDirectory);
    const events = readConversationEvents(findProject(cwd), conversationId);
    expect(events.find(({ type }) => type === 'tool_end')).toMatchObject({ status: 'stopped', text });
  },
);

test.skipIf(process.platform === 'win32')(
  'the output of a stopped --verify command is sent in the next turn',
  async () => {
    const command = 'echo "waiting for port $((8000+80))"; touch started; sleep 600';
    const { startCommand, runCommand, requests, cwd } = await createCliFixture(['Done.', 'It waits for the port.']);
    const { child, exited } = startCommand(['-t', 'Go', '--verify', command, '--yes']);
    await expect.poll(() => existsSync(path.join(cwd, 'started')), { timeout: 20_000 }).toBe(true);
    child.kill('SIGINT');
    await exited;
    await runCommand(['-c', '-t', 'Why did it hang?']);
    expect(getUserText(requests.at(-1))).toMatch(/waiting for port 8080.*Why did it hang/s);
  },
);
