import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createToolCallResponse } from '../support/scripted-model.ts';
import { createCliFixture, getUserText, isSummaryRequest, READ_SUM } from './cli-fixture.ts';

const TRUNCATED_SUMMARY = { text: 'The user asked to', stop: 'max_tokens' };
const WRITE_TODOS = createToolCallResponse('TodoWrite', { todos: [{ content: 'Fix the sign', status: 'pending' }] });

/** Runs one turn that reads a file, and leaves `responses` for what follows. */
async function startConversation(responses, options) {
  // The open to-do gets one prompt to continue.
  const firstTurn = [READ_SUM, WRITE_TODOS, 'It subtracts.', 'The fix is left open.'];
  const fixture = await createCliFixture([...firstTurn, ...responses], options);
  await fixture.runCommand(['-t', 'Study sum.js']);
  return fixture;
}

test('/compact replaces the history with a summary, the to-do list and the path of the full transcript', async () => {
  const { runCommand, requests } = await startConversation(['The story so far.', 'Done.']);
  const { code, stdout } = await runCommand(['-c', '-t', '/compact keep the file names']);
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/^Compacted the context from about/) });
  expect(requests.at(-1).lastText).toMatch(/a - b.*keep the file names/s);

  await runCommand(['-c', '-t', 'Go on']);
  const request = requests.at(-1);
  expect(getUserText(request)).toMatch(/The story so far.*Fix the sign\nGo on$/s);
  expect(request.json).not.toMatch(/a - b|\/compact/);
  expect(request.environment).toContain('Branch: main');
  expect(readFileSync(/Read or Grep on (\S+)\]/.exec(getUserText(request))[1], 'utf8')).toContain('a - b');
});

test('a summary that reaches its token limit is requested again, shorter', async () => {
  const { runCommand, requests } = await startConversation([TRUNCATED_SUMMARY, 'A whole summary.', 'Done.']);
  await runCommand(['-c', '-t', '/compact']);
  const [first, second] = requests
    .filter(isSummaryRequest)
    .map(({ lastText }) => Number(/(\d+) words/.exec(lastText)[1]));
  expect(second).toBeLessThan(first);
  await runCommand(['-c', '-t', 'Go on']);
  expect(getUserText(requests.at(-1))).toContain('A whole summary.');
  expect(requests.at(-1).json).not.toContain(TRUNCATED_SUMMARY.text);
});

test('after two truncated summaries, an excerpt of the transcript is kept, with a warning', async () => {
  const { runCommand, requests } = await startConversation([TRUNCATED_SUMMARY, TRUNCATED_SUMMARY, 'Done.']);
  expect((await runCommand(['-c', '-t', '/compact'])).stderr).toContain('no complete summary');
  await runCommand(['-c', '-t', 'Go on']);
  expect(getUserText(requests.at(-1))).toMatch(/Study sum\.js.*It subtracts/s);
  expect(requests.at(-1).json).not.toContain(TRUNCATED_SUMMARY.text);
});

test('a failed /compact exits with 1 and leaves the history unchanged', async () => {
  const { runCommand, requests } = await startConversation([{ error: { status: 400, message: 'No.' } }, 'Done.']);
  expect((await runCommand(['-c', '-t', '/compact'])).code).toBe(1);
  await runCommand(['-c', '-t', 'Go on']);
  expect(requests.at(-1).userTexts).toEqual(['Study sum.js', expect.stringContaining('open items'), 'Go on']);
});

test('/compact in a new conversation sends no request', async () => {
  const { runCommand, requests } = await createCliFixture([]);
  expect((await runCommand(['-t', '/compact'])).stdout).toBe('There is nothing to compact yet.\n');
  expect(requests).toEqual([]);
});

test('/context lists the parts of the context, largest first, without a request', async () => {
  const { runCommand, requests } = await startConversation([], { files: { 'sum.js': '// A comment.\n'.repeat(1500) } });
  const { stdout } = await runCommand(['-c', '-t', '/context']);
  expect(requests).toHaveLength(4);
  expect(stdout).toMatch(/--:\s\|\n\| Read results .*\n\| Tool declarations \(\d+\) /);
  const total = Number(/holds about ([\d,]+) of/.exec(stdout)[1].replace(',', ''));
  expect(total / (requests[3].bytes / 4)).toBeCloseTo(1, 1);
});

test("the project's own /compact command takes precedence", async () => {
  const files = { '.claude/commands/compact.md': 'Minify the bundle.' };
  const { runCommand, requests } = await createCliFixture(['Done.'], { files });
  await runCommand(['-t', '/compact']);
  expect(requests[0].lastText).toBe('Minify the bundle.');
});
