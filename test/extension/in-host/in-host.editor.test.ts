// Prepares a workspace and a scripted model, runs suite.ts in the extension host, and reports each of its cases.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { startFakeProvider } from '../../fakes/provider.ts';
import { runInExtensionHost } from '../../support/extension-host.ts';
import { startMcp } from '../../support/mcp-client.ts';
import { createToolCallResponse } from '../../support/scripted-model.ts';
import { createTempDirectory, createTempRepository } from '../../support/temporary-directory.ts';
import { FIX_TASK, NOTE, SWARM_FILE, SWARM_SUBTASK, SWARM_SUBTASK_RESULT } from './scenario.ts';

const RESPONSES_BY_TASK = {
  [FIX_TASK]: [
    createToolCallResponse('Read', { file_path: 'sum.js' }),
    createToolCallResponse('Edit', { file_path: 'sum.js', old_string: 'a - b', new_string: 'a + b' }),
    createToolCallResponse('mcp__roundhouse__memory_store', NOTE),
  ],
  [SWARM_SUBTASK]: [createToolCallResponse('Write', SWARM_FILE), SWARM_SUBTASK_RESULT],
};

const provider = await startFakeProvider('gemini', ({ userTexts, step }) => {
  const task = Object.keys(RESPONSES_BY_TASK).find((text) => userTexts[0].includes(text));
  return RESPONSES_BY_TASK[task]?.[step] ?? 'Done.';
});
afterAll(provider.close);

const workspaceDirectory = createTempRepository({ 'sum.js': 'export const sum = (a, b) => a - b;\n' });
const env = { ...provider.env, ROUNDHOUSE_HOME: createTempDirectory() };

async function runSwarmTask() {
  const server = startMcp({ cwd: workspaceDirectory, env });
  await server.initialize();
  const subtasks = [{ id: 'usage', task: SWARM_SUBTASK }];
  const { taskId } = await server.call('task_orchestrate', { task: 'Document sum', subtasks });
  await server.call('swarm_status', { taskId, wait: 60 });
  await server.close();
  return taskId;
}

const resultsFile = path.join(createTempDirectory(), 'results.json');
await runInExtensionHost({
  entryPoint: path.join(import.meta.dirname, 'suite.ts'),
  workspaceDirectory,
  env: { ...env, ROUNDHOUSE_TEST_RESULTS: resultsFile, ROUNDHOUSE_TEST_TASK_ID: await runSwarmTask() },
});
const results = JSON.parse(readFileSync(resultsFile, 'utf8'));

test.each(results.map(({ name, error }) => [name, error]))('%s', (_name, error) => {
  expect(error).toBeUndefined();
});

test('the provider accepted every request of the suite', () => {
  expect(provider.requests.map(({ json }) => json)).toContainEqual(expect.stringContaining(FIX_TASK));
  expect(provider.rejections).toEqual([]);
});
