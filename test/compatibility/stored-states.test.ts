// Opens the failed, cancelled, discarded, reviewed, split and killed tasks, and the stopped conversations, of 0.1.0.

import { existsSync, readdirSync } from 'node:fs';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { cliPath } from '../support/cli.ts';
import { createToolCall, openFixture, STATES_ARCHIVE_FILE } from './fixture.ts';

const NOTES = { cwd: 'notes' };

let fixture: Awaited<ReturnType<typeof openFixture>>;

beforeEach(async ({ skip, onTestFinished }) => {
  skip(process.platform === 'win32', 'The fixture contains POSIX paths.');
  fixture = await openFixture(cliPath, STATES_ARCHIVE_FILE);
  onTestFinished(fixture.close);
});

afterEach(() => expect(fixture?.anthropic.rejections ?? []).toEqual([]));

async function runSwarmCommand(command, taskName, flags = [], options = {}) {
  const result = await fixture.runCli(['swarm', command, fixture.ids.tasks[taskName].taskId, ...flags], options);
  expect(result).toMatchObject({ exitCode: 0 });
  return result.stdout;
}

const listPatchedFiles = (patch) => patch.match(/(?<=^\+\+\+ b\/).*/gm);

test('swarm status has every field and value that 0.1.0 printed, for each task', async () => {
  // `next` is prose.
  for (const [name, { next: _, ...recorded }] of Object.entries(fixture.ids.tasks)) {
    const { json } = await fixture.runJson(['swarm', 'status', recorded.taskId], name === 'killedInPlace' ? NOTES : {});
    expect(json).toMatchObject(recorded);
  }
});

test('swarm diff prints the changes of a reviewed, a split, a cancelled and a killed task', async () => {
  expect(listPatchedFiles(await runSwarmCommand('diff', 'ring'))).toEqual(['ring-1.txt', 'ring-2.txt']);
  expect(listPatchedFiles(await runSwarmCommand('diff', 'split'))).toEqual(['split-2.txt', 'split-part.txt']);
  expect(listPatchedFiles(await runSwarmCommand('diff', 'cancelled'))).toEqual(['cancelled-1.txt']);
  expect(listPatchedFiles(await runSwarmCommand('diff', 'killedInPlace', [], NOTES))).toEqual([
    'killed-1.txt',
    'killed-partial.txt',
  ]);
});

test.for([
  ['failed', 2],
  ['cancelled', 1],
])('resuming the %s task runs its %i unfinished subtasks', async ([name, requestCount]) => {
  expect(JSON.parse(await runSwarmCommand('resume', name, ['--json']))).toMatchObject({ status: 'completed' });
  expect(fixture.anthropic.requests).toHaveLength(requestCount);
});

test('resuming the task whose verify command failed repairs it', async () => {
  fixture.queueResponses(createToolCall('Write', { file_path: 'unverified-3.txt', content: '' }));
  expect(JSON.parse(await runSwarmCommand('resume', 'unverified', ['--yes', '--json']))).toMatchObject({
    status: 'completed',
    verification: { status: 'passed' },
  });
});

test('accepting the split task applies the work of its child task', async () => {
  await runSwarmCommand('accept', 'split');
  expect(fixture.readFile('shop/split-part.txt')).toBe('split-part\n');
});

test.for(['discarded', 'reverted'])('the %s task cannot be accepted, and changes no file', async (name) => {
  const { exitCode, stderr } = await fixture.runCli(['swarm', 'accept', fixture.ids.tasks[name].taskId, '--yes']);
  expect({ exitCode, stderr }).toEqual({ exitCode: 1, stderr: expect.stringContaining('discarded') });
  expect(existsSync(fixture.resolvePath(`shop/${name}-1.txt`))).toBe(false);
});

test("discarding the task that was killed outside git removes its files, and keeps an earlier task's", async () => {
  await runSwarmCommand('discard', 'killedInPlace', ['--yes'], NOTES);
  expect(readdirSync(fixture.resolvePath('notes')).sort()).toEqual(['in-place-1.txt', 'in-place-2.txt', 'todo.txt']);
});

test.for(['SIGINT', 'SIGKILL'])('a conversation that %s ended resumes with its tool result', async (signal) => {
  const { json } = await fixture.runJson(['--resume', fixture.ids.conversations[signal], '--task', 'Continue']);
  expect(json.status).toBe('completed');
  expect(fixture.anthropic.requests[0].userTexts[0]).toContain(`Stopped by ${signal}`);
  expect(fixture.anthropic.requests[0].toolResults).toEqual([
    expect.objectContaining({ text: expect.stringContaining(`${signal}.txt`) }),
  ]);
});
