import { existsSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { formatSseFrame } from '../fakes/protocol-helpers.ts';
import { HOSTED_PROVIDERS } from '../fakes/provider.ts';
import { isProcessRunning, listDescendants } from '../support/processes.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import {
  BUGGY_FILES,
  combineCalls,
  createCliFixture,
  FIX_SUM,
  getUserText,
  HANGING_RESPONSE,
  isSummaryRequest,
  READ_SUM,
} from './cli-fixture.ts';

const READ_MISSING = createToolCallResponse('Read', { file_path: 'missing.js' });
const createChapterFiles = (fileCount, lineCount) =>
  Object.fromEntries(
    Array.from({ length: fileCount }, (_, index) => [
      `${index}.txt`,
      `chapter ${index} goes on and on\n`.repeat(lineCount),
    ]),
  );

test('returns tool results in call order, and a Read after an Edit sees the change', async () => {
  const { runCommand, getToolResults } = await createCliFixture([
    combineCalls(READ_SUM, READ_MISSING, FIX_SUM, READ_SUM),
    'Done.',
  ]);
  await runCommand(['-t', 'Fix']);
  expect(getToolResults()).toMatchObject([
    { isError: false },
    { isError: true },
    { isError: false },
    { isError: false },
  ]);
  expect(getToolResults()[3].text).toContain('a + b');
});

test('returns an actionable error for an unknown tool and for invalid input', async () => {
  const { runCommand, getToolResults } = await createCliFixture([
    combineCalls(createToolCallResponse('Open', {}), createToolCallResponse('TodoWrite', { todos: 'all' })),
    'Done.',
  ]);
  expect((await runCommand(['-t', 'Go'])).code).toBe(0);
  expect(getToolResults()[0].text).toMatch(/Open is not available.*Read/);
  expect(getToolResults()[1].text).toMatch(/expected array.*todos/s);
});

test('runs subagents concurrently, each with its own context and only read tools', async () => {
  const bothStarted = Promise.withResolvers();
  let startedCount = 0;
  const { runCommand, requests, getToolResults, readFile } = await createCliFixture(
    async ({ toolNames, step, userTexts }) => {
      if (toolNames.includes('Task')) {
        return [
          combineCalls(
            createToolCallResponse('Task', { prompt: 'north' }),
            createToolCallResponse('Task', { prompt: 'south' }),
          ),
          READ_SUM,
          'Done.',
        ][step];
      }
      if (step === 0 && ++startedCount === 2) bothStarted.resolve();
      await bothStarted.promise;
      return [combineCalls(READ_SUM, FIX_SUM), `Found in the ${userTexts[0]}.`][step];
    },
  );
  expect((await runCommand(['-t', 'Search everywhere'])).stdout).toBe('Done.\n');
  expect(getToolResults().map(({ text }) => text)).toEqual([
    'Found in the north.',
    'Found in the south.',
    expect.stringContaining('a - b'),
  ]);
  expect(requests[1].toolNames.toSorted()).toEqual(['Glob', 'Grep', 'Read']);
  expect(getUserText(requests[1])).not.toContain('everywhere');
  expect(readFile('sum.js')).toBe(BUGGY_FILES['sum.js']);
});

test.each([
  ['a failing call', () => READ_MISSING],
  ['a denied call', () => createToolCallResponse('Write', { file_path: '.git/hooks/pre-commit', content: 'true' })],
  ['a failing call batched with a successful one', () => combineCalls(READ_SUM, READ_MISSING)],
  [
    'a failing call with reordered parameters',
    ({ step }) =>
      createToolCallResponse('Read', step % 2 ? { file_path: 'no.js', limit: 1 } : { limit: 1, file_path: 'no.js' }),
  ],
])('%s stops the run with repeat_limit at the fifth attempt', async (_name, script) => {
  const { runJson, requests } = await createCliFixture(script);
  const { code, json } = await runJson(['-t', 'Go']);
  expect(code).toBe(1);
  expect(requests).toHaveLength(5);
  expect(json).toMatchObject({ status: 'limit', code: 'repeat_limit', result: expect.stringContaining('5 times') });
});

test('stops the whole run when a subagent repeats a failing call', async () => {
  const { runJson, requests } = await createCliFixture(({ toolNames }) =>
    toolNames.includes('Task') ? createToolCallResponse('Task', { prompt: 'Search' }) : READ_MISSING,
  );
  expect((await runJson(['-t', 'Go'])).json.code).toBe('repeat_limit');
  expect(requests).toHaveLength(6);
});

test('does not count a failing call as repeated if a different edit precedes it', async () => {
  const createWriteCall = (step) => createToolCallResponse('Write', { file_path: `${step}.txt`, content: 'try' });
  const { runCommand } = await createCliFixture(({ step }) =>
    step < 7 ? combineCalls(createWriteCall(step), READ_MISSING) : 'Done.',
  );
  expect((await runCommand(['-t', 'Go'])).code).toBe(0);
});

test('counts subagent steps toward maxSteps', async () => {
  const createResponse = ({ toolNames }) =>
    toolNames.includes('Task') ? createToolCallResponse('Task', { prompt: 'Search' }) : READ_SUM;
  const { runJson, requests } = await createCliFixture(createResponse, { settings: { maxSteps: 4 } });
  const { code, json } = await runJson(['-t', 'Go']);
  expect(code).toBe(1);
  expect(requests).toHaveLength(4);
  expect(json).toMatchObject({ status: 'limit', result: expect.stringContaining('maxSteps') });
});

test('ends the run at --max-cost even with --yes', async () => {
  const { runJson } = await createCliFixture(() => ({ ...READ_SUM, usage: { input: 3000, output: 500 } }));
  const { code, json } = await runJson(['-t', 'Go', '--max-cost', '0.05', '--yes']);
  expect(code).toBe(1);
  expect(json).toMatchObject({ status: 'limit', code: 'run_cap_reached' });
  expect(json.costUsd).toBeGreaterThan(0.02);
  expect(json.costUsd).toBeLessThanOrEqual(0.05);
});

test('compacts the history before the context window fills, keeping the request and the to-do list', async () => {
  let readCount = 0;
  const writeTodos = createToolCallResponse('TodoWrite', {
    todos: [{ content: 'Read every chapter', status: 'in_progress' }],
  });
  const getNextResponse = () =>
    readCount < 10 ? createToolCallResponse('Read', { file_path: `${readCount++}.txt` }) : 'Done.';
  const { runCommand, requests, setContextWindow } = await createCliFixture(
    (request) =>
      isSummaryRequest(request)
        ? 'The story so far.'
        : request.step === 0 && readCount === 0
          ? writeTodos
          : getNextResponse(),
    { provider: 'openrouter', files: createChapterFiles(10, 800) },
  );
  setContextWindow(40_000);
  const { stdout, stderr } = await runCommand(['-t', 'Read the book, and mind the commas']);
  expect(stdout).toBe('Done.\n');
  expect(stderr).toContain('Compacting');
  expect(Math.max(...requests.map(({ bytes }) => bytes))).toBeLessThan(40_000 * 4);
  expect(requests.filter(isSummaryRequest).length).toBeLessThan(4);
  expect(getUserText(requests.at(-1))).toMatch(/The story so far.*mind the commas.*Read every chapter/s);
});

test.each(HOSTED_PROVIDERS)('on %s, summarizes an overflowing history with a request that fits', async (provider) => {
  const overflowMessage = {
    anthropic: 'prompt is too long: 60000 tokens > 32000 maximum',
    gemini: 'The input token count (60000) exceeds the maximum number of tokens allowed (32000).',
    openrouter: "This endpoint's maximum context length is 32000 tokens. However, you requested about 60000 tokens.",
  }[provider];
  const files = createChapterFiles(8, 900);
  const readAll = combineCalls(...Object.keys(files).map((file_path) => createToolCallResponse('Read', { file_path })));
  const responses = [
    { thinking: 'All at once.', ...readAll },
    createToolCallResponse('Read', { file_path: '0.txt' }),
    'Done.',
  ];
  const { runCommand, getToolResults } = await createCliFixture(
    (request) => {
      if (request.bytes > 32_000 * 4) return { error: { status: 400, message: overflowMessage } };
      return isSummaryRequest(request) ? 'The story so far.' : responses.shift();
    },
    { provider, files },
  );
  expect(await runCommand(['-t', 'Read the book'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  // The first result was compacted away, so the second Read returns the full text.
  expect(
    getToolResults()
      .at(-1)
      .text.match(/chapter 0/g),
  ).toHaveLength(900);
});

test('fails with context_overflow and a remediation if the request can never fit', async () => {
  const { runJson } = await createCliFixture(() => ({
    error: { status: 400, message: 'prompt is too long: 9 tokens > 8 maximum' },
  }));
  const { code, json } = await runJson(['-t', 'Go']);
  expect(code).toBe(1);
  expect(json).toMatchObject({ code: 'context_overflow', result: expect.stringContaining('larger context window') });
});

const createOverflowScript = (maxBytes) => (request) => {
  if (request.bytes > maxBytes)
    return { error: { status: 400, message: 'prompt is too long: 300000 tokens > 40000 maximum' } };
  return isSummaryRequest(request) ? 'A long paste.' : 'Done.';
};

test('fails an oversized message, and continues the conversation with a shorter one', async () => {
  const { runJson, requests } = await createCliFixture(createOverflowScript(160_000));
  const input = 'word '.repeat(100_000);
  for (const args of [[], ['-c']]) {
    expect((await runJson(['-t', '-', ...args], { input })).json.code).toBe('context_overflow');
    expect((await runJson(['-c', '-t', 'Just this'])).json.status).toBe('completed');
    expect(getUserText(requests.at(-1))).toContain('Just this');
  }
});

test('removes an image that the provider rejects, warns, and completes the task', async () => {
  const png = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==';
  const rejection = {
    error: { status: 400, message: 'image dimensions exceed max allowed size for many-image requests' },
  };
  const { runCommand, getToolResults } = await createCliFixture(
    ({ step, json }) =>
      json.includes(png) ? rejection : [createToolCallResponse('Read', { file_path: 'a.png' }), 'Done.'][step],
    { files: { 'a.png': Buffer.from(png, 'base64') } },
  );
  expect(await runCommand(['-t', 'Look'])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Images are removed'),
  });
  expect(getToolResults()[0].text).toContain('rejected');
});

test('asks the model to repeat a call with malformed JSON arguments, and fails the third time', async () => {
  const malformedCall = { index: 0, id: 'call_1', function: { name: 'Read', arguments: '{"file_path": sum.js}' } };
  const chunk = {
    choices: [{ index: 0, delta: { content: 'Reading.', tool_calls: [malformedCall] }, finish_reason: 'tool_calls' }],
  };
  const sendStream = (response) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(formatSseFrame(chunk));
  const { runJson, requests } = await createCliFixture(
    [{ raw: sendStream }, 'Corrected.', { raw: sendStream }, { raw: sendStream }, { raw: sendStream }],
    {
      provider: 'openrouter',
    },
  );
  expect((await runJson(['-t', 'Go'])).json).toMatchObject({ status: 'completed', result: 'Corrected.' });
  expect(getUserText(requests[1])).toMatch(/call to Read.*valid JSON/);
  expect((await runJson(['-t', 'Go'])).json).toMatchObject({ status: 'failed', code: 'malformed_call' });
});

test('sends a shorter prompt and fewer tools to a model with a small context window', async () => {
  const { runCommand, requests, setContextWindow } = await createCliFixture(() => 'Done.', { provider: 'openrouter' });
  await runCommand(['-t', 'Hi']);
  setContextWindow(8000);
  await runCommand(['-t', 'Hi']);
  const [large, small] = requests;
  expect(small.bytes).toBeLessThan(large.bytes * 0.6);
  expect(small.system.length).toBeLessThan(large.system.length);
  expect(small.toolNames).toEqual(expect.arrayContaining(['Read', 'Edit', 'Bash', 'mcp__roundhouse__memory_store']));
  expect(small.body.max_tokens).toBeLessThanOrEqual(2000);
});

test('continues a truncated response without running its unfinished call', async () => {
  const write = createToolCallResponse('Write', { file_path: 'half.txt', content: 'ha' });
  const script = [{ ...write, stop: 'max_tokens' }, { text: 'First half, ', stop: 'max_tokens' }, 'second half.'];
  const { runCommand, cwd } = await createCliFixture(script);
  expect((await runCommand(['-t', 'Go'])).stdout).toBe('First half, second half.\n');
  expect(existsSync(path.join(cwd, 'half.txt'))).toBe(false);
});

test.each([
  ['empty_reply', { text: '' }],
  ['refusal', { text: 'No.', stop: 'refusal' }],
  ['output_limit', { text: 'On and on', stop: 'max_tokens' }],
])('exits with 1 and the code %s if every response has that problem', async (errorCode, response) => {
  const { runJson } = await createCliFixture(() => response);
  expect(await runJson(['-t', 'Go'])).toMatchObject({ code: 1, json: { code: errorCode } });
});

test('retries an interrupted stream, and omits its partial text from the answer', async () => {
  const events = [
    { type: 'message_start', message: { content: [], usage: { input_tokens: 1, output_tokens: 1 } } },
    { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
    { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: 'Half a' } },
  ];
  const sendStream = (response) =>
    response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''));
  const { runCommand } = await createCliFixture([{ raw: sendStream }, 'Whole.']);
  expect(await runCommand(['-t', 'Go'])).toMatchObject({ code: 0, stdout: 'Whole.\n' });
});

test('fails the run if every stream is interrupted, without running the unfinished call', async () => {
  const partialCall = {
    index: 0,
    id: 'call_1',
    function: { name: 'Write', arguments: '{"file_path":"half.txt","content":"ha' },
  };
  const chunk = formatSseFrame({ choices: [{ index: 0, delta: { content: 'Writing.', tool_calls: [partialCall] } }] });
  const sendStream = (response) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(chunk, () => response.socket.end());
  const { runCommand, cwd } = await createCliFixture(() => ({ raw: sendStream }), { provider: 'openrouter' });
  expect(await runCommand(['-t', 'Go'])).toMatchObject({ code: 1, stdout: '' });
  expect(existsSync(path.join(cwd, 'half.txt'))).toBe(false);
});

test('prints a notice while waiting for a rate limit', async () => {
  const { runCommand } = await createCliFixture([{ error: { status: 429, retryAfter: 1 } }, 'Done.']);
  expect(await runCommand(['-t', 'Go'])).toMatchObject({ code: 0, stderr: expect.stringContaining('rate limited') });
});

test('aborts the provider request on SIGINT and exits with 130', async () => {
  const { startCommand, requests } = await createCliFixture([HANGING_RESPONSE]);
  const { child, exited } = startCommand(['-t', 'Go', '--json']);
  await expect.poll(() => requests).toHaveLength(1);
  child.kill('SIGINT');
  const { code, stdout } = await exited;
  expect(code).toBe(130);
  expect(JSON.parse(stdout).status).toBe('cancelled');
  await expect.poll(() => requests[0].signal.aborted).toBe(true);
});

test.each(['SIGINT', 'SIGTERM'])(
  '%s terminates a running command, and the conversation can be continued',
  async (signal) => {
    const { startCommand, runCommand, getToolResults } = await createCliFixture([
      combineCalls(createToolCallResponse('Bash', { command: 'sleep 987; true' }), READ_SUM),
      'Done.',
    ]);
    const { child, exited } = startCommand(['-t', 'Go', '--yes']);
    await expect.poll(() => listDescendants(child.pid).map(({ command }) => command)).toContain('sleep 987');
    const children = listDescendants(child.pid);
    child.kill(signal);
    await exited;
    await expect.poll(() => children.filter(({ pid }) => isProcessRunning(pid))).toEqual([]);
    expect((await runCommand(['--continue'])).code).toBe(0);
    expect(getToolResults().map(({ text }) => text)).toEqual([
      expect.stringContaining('stopped'),
      expect.stringContaining('Not run'),
    ]);
  },
);
