import { execFile } from 'node:child_process';
import { appendFileSync, existsSync, globSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { cliPath } from '../support/cli.ts';
import { testOnUnix } from '../support/platform.ts';
import { createToolCallResponse } from '../support/scripted-model.ts';
import {
  createCliFixture,
  FIX_SUM,
  getUserText,
  HANGING_RESPONSE,
  READ_SUM,
  startStrictProvider,
} from './cli-fixture.ts';

const getConversationFile = (dataDirectory) =>
  path.join(dataDirectory, globSync('projects/*/conversations/*.jsonl', { cwd: dataDirectory })[0]);

test('--continue resumes the latest conversation, and --resume the named one with its agent and request prefix', async () => {
  const { runJson, requests } = await createCliFixture(() => ({ thinking: 'Hm.', text: 'Noted.' }));
  const firstId = (await runJson(['-a', 'reviewer', '-t', 'first'])).json.conversationId;
  const secondId = (await runJson(['-t', 'second'])).json.conversationId;
  expect((await runJson(['--continue', '-t', 'more'])).json.conversationId).toBe(secondId);
  await runJson(['--resume', firstId, '-t', 'again']);
  expect(requests.slice(2).map(({ userTexts }) => userTexts)).toEqual([
    ['second', 'more'],
    ['first', 'again'],
  ]);
  const getPrefix = ({ body }) => JSON.stringify([body.tools, body.system, body.messages[0]]);
  expect(getPrefix(requests[3])).toBe(getPrefix(requests[0]));
  expect(requests[3].body.messages[1].content[0].type).toBe('thinking');
  const { conversations } = (await runJson(['--conversations'])).json;
  expect(conversations.map(({ title }) => title)).toEqual(['first', 'second']);
});

test('continues one conversation across three providers', async () => {
  const responses = [1, 2, 3, 4].flatMap(() => [
    { thinking: 'Look.', ...READ_SUM },
    { thinking: 'Seen.', text: 'Done.' },
  ]);
  const createResponse = () => responses.shift();
  const { runCommand, getToolResults } = await createCliFixture(createResponse);
  const otherProviders = await Promise.all(
    ['gemini', 'openrouter'].map((name) => startStrictProvider(name, createResponse)),
  );
  const env = { ...otherProviders[0].env, ...otherProviders[1].env };
  await runCommand(['-t', 'Look']);
  for (const provider of ['gemini', 'openrouter', 'anthropic']) {
    expect(await runCommand(['-c', '-p', provider, '-t', 'Again'], { env })).toMatchObject({
      code: 0,
      stdout: 'Done.\n',
    });
  }
  expect(otherProviders.map(({ requests }) => requests.length)).toEqual([2, 2]);
  expect(getToolResults()).toHaveLength(4);
});

test('keeps completed calls after SIGKILL, and reports the interrupted call as possibly applied', async () => {
  const script = [
    { thinking: 'Look.', ...READ_SUM },
    FIX_SUM,
    createToolCallResponse('Task', { prompt: 'Search' }),
    HANGING_RESPONSE,
    'Done.',
  ];
  const { startCommand, runCommand, requests, getToolResults, dataDirectory } = await createCliFixture(script);
  const { child, exited } = startCommand(['-t', 'Fix sum']);
  await expect.poll(() => requests).toHaveLength(4);
  expect(await runCommand(['--continue'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('another window'),
  });
  child.kill('SIGKILL');
  await exited;
  appendFileSync(getConversationFile(dataDirectory), '{"type":"append","mess');

  expect(await runCommand(['--continue'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(getUserText(requests.at(-1))).toContain('Fix sum');
  expect(getToolResults().map(({ name }) => name)).toEqual(['Read', 'Edit', 'Task']);
  expect(getToolResults()[2].text).toContain('may or may not');
});

test('keeps a user message if the process is killed before the model receives it', async () => {
  const files = { '.claude/commands/slow.md': '!`touch started; sleep 60`' };
  const { startCommand, runCommand, requests, cwd } = await createCliFixture(['Done.'], { files });
  const { child, exited } = startCommand(['-t', '/slow and steady', '--yes']);
  await expect.poll(() => existsSync(path.join(cwd, 'started'))).toBe(true);
  child.kill('SIGKILL');
  await exited;
  await runCommand(['--continue']);
  expect(getUserText(requests[0])).toBe('/slow and steady\nContinue.');
});

testOnUnix('fails with the cost if the conversation file cannot grow, and can be continued', async () => {
  const files = Object.fromEntries([0, 1, 2, 3, 4, 5].map((name) => [name, `${name} of many lines\n`.repeat(1500)]));
  const createResponse = ({ step }) =>
    step < 6 ? createToolCallResponse('Read', { file_path: String(step) }) : 'Done.';
  const { runCommand, getToolResults, cwd, env } = await createCliFixture(createResponse, { files });
  const shellArgs = ['-c', 'ulimit -f 400; exec "$@"', 'sh', process.execPath, cliPath, '-t', 'Read', '--json'];
  const { stdout } = await promisify(execFile)('sh', shellArgs, { cwd, env: { ...process.env, ...env } }).catch(
    (error) => error,
  );
  expect(JSON.parse(stdout)).toMatchObject({ status: 'failed', result: expect.stringMatching(/\.jsonl.*full/) });
  expect(JSON.parse(stdout).costUsd).toBeGreaterThan(0);
  expect(await runCommand(['--continue'])).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(getToolResults()).toHaveLength(6);
});

test('keeps the user message of a failed turn exactly once', async () => {
  const { runCommand, requests } = await createCliFixture([{ error: { status: 400, message: 'Not today' } }, 'Done.']);
  expect(await runCommand(['-t', 'Fix sum'])).toMatchObject({ code: 1, stderr: expect.stringContaining('Not today') });
  expect((await runCommand(['-c'])).code).toBe(0);
  expect(getUserText(requests[1]).match(/Fix sum/g)).toHaveLength(1);
});

test('drops signed thinking when the instructions change', async () => {
  const { runCommand, cwd, requests } = await createCliFixture(() => ({ thinking: 'Hm.', text: 'Done.' }));
  await runCommand(['-t', 'Hi']);
  writeFileSync(path.join(cwd, 'AGENTS.md'), 'Use tabs.');
  expect((await runCommand(['-c'])).code).toBe(0);
  expect(requests[1].system).toContain('Use tabs.');
});

test.each([
  ['a newer format version', (text) => text.replace('"version":1', '"version":2'), 'newer Roundhouse'],
  ['a line that is not JSON', (text) => text.replace('\n', '\ninvalid\n'), '.jsonl:2 is damaged'],
  ['a null record', (text) => text.replace('\n', '\nnull\n'), '.jsonl:2 is damaged'],
])('rejects a conversation file with %s and leaves it unchanged', async (_name, modifyText, message) => {
  const { runCommand, dataDirectory } = await createCliFixture(['Done.']);
  await runCommand(['-t', 'Hi']);
  const modifiedText = modifyText(readFileSync(getConversationFile(dataDirectory), 'utf8'));
  writeFileSync(getConversationFile(dataDirectory), modifiedText);
  expect(await runCommand(['-c'])).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  expect(readFileSync(getConversationFile(dataDirectory), 'utf8')).toBe(modifiedText);
});
