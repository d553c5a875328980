import { expect, test, vi } from 'vitest';
import { startAttempt } from '../../src/swarm/attempt-record.ts';
import { DEFAULT_CALLER_AUTHOR } from '../../src/swarm/state/task.ts';
import { runCli } from '../support/cli.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

test("a task that the user starts beside a conversation is counted, and an agent's task is not", async () => {
  vi.stubEnv('ROUNDHOUSE_HOME', createTempDirectory());
  for (const [author, model] of [
    [DEFAULT_CALLER_AUTHOR, 'gemini:started-by-user'],
    ['coder', 'gemini:started-by-agent'],
  ]) {
    const recordAttempt = startAttempt({
      id: `task-${author}`,
      status: 'completed',
      verify: 'npm test',
      costUsd: 0.5,
      caller: { author, conversationId: 'conversation-1' },
      subtasks: [{ model, transcripts: [] }],
    });
    recordAttempt();
  }
  const { verifiedTasks } = JSON.parse((await runCli(['usage', '--json'])).stdout);
  expect(verifiedTasks).toMatchObject([{ model: 'gemini:started-by-user', attempts: 1, verified: 1, costUsd: 0.5 }]);
});
