import { globSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { readChangeLog } from '../../src/checkpoints/change-log.ts';
import { ChangeRecorder } from '../../src/checkpoints/change-recorder.ts';
import { importCheckpointRange } from '../../src/checkpoints/legacy-import.ts';
import { revertChanges } from '../../src/checkpoints/revert.ts';
import { findProject } from '../../src/config/project.ts';
import { writeFiles } from '../support/temporary-directory.ts';

/** Returns the text of every file under `root`, except in `.git`. */
export function readTree(root) {
  const names = globSync(['**/*', '.*'], { cwd: root }).filter((name) => statSync(path.join(root, name)).isFile());
  return Object.fromEntries(names.map((name) => [name, readFileSync(path.join(root, name), 'utf8')]));
}

/** Records calls in the log `logId` of `root`, as the tool executor does. */
export function openRecording(root, logId = 'turn', options = {}) {
  const project = findProject(root);
  const recorder = new ChangeRecorder({ project, roots: [root], logId, title: logId, ...options });
  onTestFinished(() => recorder.close());
  const revertLog = async (direction, revertOptions) => {
    await recorder.close();
    return revertChanges(project, logId, direction, revertOptions);
  };
  return {
    project,
    recorder,
    async recordWrite(files) {
      const call = await recorder.beginFileWrites(Object.keys(files).map((name) => path.join(root, name)));
      writeFiles(root, files);
      await call.end();
    },
    async recordCommand(changeFiles) {
      const call = await recorder.beginCommand();
      await changeFiles();
      await call.end();
    },
    listChanges: () =>
      readChangeLog(project, logId)?.files.map((file) => `${file.status} ${path.relative(root, file.path)}`),
    undoChanges: (revertOptions) => revertLog('undo', revertOptions),
    redoChanges: (revertOptions) => revertLog('redo', revertOptions),
  };
}

export const RANGE_LOG_ID = 'range';

/** Imports two checkpoints as a change log and undoes it. Paths are relative to the root of `range`. */
export async function undoCheckpointRange(range, paths = undefined) {
  const project = findProject(range.root);
  await importCheckpointRange(project, { logId: RANGE_LOG_ID, title: RANGE_LOG_ID }, range);
  const options = { paths: paths?.map((file) => path.join(range.root, file)) };
  const { restored, notRestored } = await revertChanges(project, RANGE_LOG_ID, 'undo', options);
  return {
    restored: restored.map((file) => path.relative(range.root, file)),
    notRestored: notRestored.map(({ path: file, reason }) => ({ path: path.relative(range.root, file), reason })),
  };
}
