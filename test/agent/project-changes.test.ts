import { utimesSync } from 'node:fs';
import path from 'node:path';
import { expect, test, vi } from 'vitest';
import { findLatestChangeLog } from '../../src/agent/project-changes.ts';
import { createLog } from '../../src/checkpoints/change-log-format.ts';
import { findProject } from '../../src/config/project.ts';
import { createTempDirectory } from '../support/temporary-directory.ts';

const MINUTE_MS = 60_000;

/** Each entry has a log's id, and the minutes since the epoch of its change and of its file's modification. */
function createProjectWithLogs(entries) {
  const root = createTempDirectory();
  const project = { ...findProject(root), dataDirectory: createTempDirectory() };
  for (const [logId, changeMinute, modificationMinute] of entries) {
    const time = changeMinute * MINUTE_MS;
    const step = { path: path.join(root, 'a.txt'), root, time, after: { mode: '100644', blobId: '1'.repeat(40) } };
    createLog(project, logId, logId, [{ type: 'end', time, steps: [step] }]);
    const modifiedAt = new Date(modificationMinute * MINUTE_MS);
    utimesSync(path.join(project.dataDirectory, 'changes', `${logId}.jsonl`), modifiedAt, modifiedAt);
  }
  return project;
}

test('finds the latest change although an older log was modified later, and reads no log before it', async () => {
  const project = createProjectWithLogs([
    ['reviewed', 1, 9],
    ['oldest', 2, 2],
    ['older', 3, 3],
    ['latest', 4, 4],
  ]);
  const predicate = vi.fn(() => true);
  expect((await findLatestChangeLog(project, 'changedAt', predicate)).id).toBe('latest');
  expect(predicate.mock.calls.map(([{ id }]) => id)).toEqual(['reviewed', 'latest']);
  expect((await findLatestChangeLog(project, 'changedAt', ({ id }) => id !== 'latest')).id).toBe('older');
});
