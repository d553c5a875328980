import { existsSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { createDenial } from '../../../src/agent/approval-decision.ts';
import { answerElicitation, createElicitationApprovalHandler } from '../../../src/agent/mcp/elicitation.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { BUGGY_FILES, combineCalls, createCliFixture, READ_SUM } from '../cli-fixture.ts';

const createBashCall = (command) => createToolCallResponse('Bash', { command });
const createServerCall = (name, input) => createToolCallResponse(`mcp__roundhouse__${name}`, input);
const createAgentFiles = (fields) => ({ ...BUGGY_FILES, '.claude/agents/a.md': `---\nname: a\n${fields}\n---\nWork.` });
const WRITE_FILE = createToolCallResponse('Write', { file_path: 'new.txt', content: 'x' });

test('after a denial, later writes of the response do not run, but its reads and the next response do', async () => {
  const deniedCall = createToolCallResponse('Write', { file_path: '.vscode/tasks.json', content: '{}' });
  const firstResponse = combineCalls(deniedCall, createBashCall('rm sum.js'), READ_SUM, WRITE_FILE);
  const { runJson, requests, readFile } = await createCliFixture([firstResponse, WRITE_FILE, 'Done.']);
  const { json } = await runJson(['-t', 'Go']);
  expect(requests[1].toolResults.map(({ text }) => text)).toEqual([
    expect.stringMatching(/^Refused: /),
    expect.stringMatching(/^Not run: an earlier call/),
    expect.stringContaining('a - b'),
    expect.stringMatching(/^Not run: an earlier call/),
  ]);
  expect([readFile('sum.js'), readFile('new.txt')]).toEqual([BUGGY_FILES['sum.js'], 'x']);
  expect(json.deniedCalls).toEqual([
    { tool: 'Write', input: deniedCall.calls[0].input, reason: expect.stringMatching(/^Refused: /) },
  ]);
});

test.for([
  ['tools: Write, Bash(git log:*)', createBashCall('rm sum.js')],
  ['disallowedTools: Bash', createBashCall('rm sum.js')],
  ['permissionMode: Ask', READ_SUM],
])('a call that "%s" forbids is a denial, and stops the next write', async ([fields, call]) => {
  const files = createAgentFiles(fields);
  const { runJson, cwd } = await createCliFixture([combineCalls(call, WRITE_FILE), 'Done.'], { files });
  const { json } = await runJson(['-a', 'a', '-t', 'Go']);
  expect(json.deniedCalls).toMatchObject([{ tool: call.calls[0].name }]);
  expect(existsSync(path.join(cwd, 'new.txt'))).toBe(false);
});

test('a failed call or an unknown tool is not a denial', async () => {
  const failures = [createToolCallResponse('Read', { file_path: 'no.js' }), createToolCallResponse('Teleport', {})];
  const { runJson, readFile } = await createCliFixture([combineCalls(...failures, WRITE_FILE), 'Done.']);
  expect((await runJson(['-t', 'Go'])).json.deniedCalls).toEqual([]);
  expect(readFile('new.txt')).toBe('x');
});

test.for([
  [['--permission-mode', 'plan', '--yes']],
  [['--agent', 'reviewer', '--yes']],
  [['--permission-mode', 'ask']],
])('%j denies memory writes and the cancellation of another task', async ([args]) => {
  const calls = [
    createServerCall('memory_delete', { key: 'note' }),
    createServerCall('memory_store', { key: 'note', value: 'changed' }),
    createServerCall('task_cancel', { taskId: 'task-1' }),
  ];
  const script = [createServerCall('memory_store', { key: 'note', value: 'kept' }), 'Done.', ...calls, 'Done.'];
  const { runJson } = await createCliFixture(script);
  await runJson(['-t', 'Store']);
  const { json } = await runJson([...args, '-t', 'Go']);
  expect(json.deniedCalls.map(({ tool }) => tool)).toEqual(calls.map(({ calls: [call] }) => call.name));
  expect((await runJson(['memory', 'get', 'note'])).json).toMatchObject({ value: 'kept' });
});

test("the reason for denying a swarm worker's request crosses MCP elicitation", async () => {
  const approve = createElicitationApprovalHandler((request, signal) =>
    answerElicitation(request, async () => createDenial(' use pnpm '), signal),
  );
  const decision = await approve({ kind: 'command', title: 'Run?', detail: 'npm i' }, new AbortController().signal);
  expect(decision).toEqual({ isDenied: true, reason: 'use pnpm' });
});
