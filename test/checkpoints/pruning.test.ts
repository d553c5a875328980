import { randomBytes } from 'node:crypto';
import { globSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { listLogFiles } from '../../src/checkpoints/change-log-format.ts';
import { pruneCheckpoints } from '../../src/checkpoints/pruning.ts';
import { getStoreDirectory } from '../../src/checkpoints/store.ts';
import { findProject } from '../../src/config/project.ts';
import { createTempDirectory, writeFiles } from '../support/temporary-directory.ts';
import { openRecording, readTree } from './fixture.ts';

const MEGABYTE = 2 ** 20;
const LIMITS = { checkpointMaxAgeDays: 30, checkpointMaxSizeMb: 3.5 };

function measureMegabytes({ dataDirectory }) {
  const names = globSync('checkpoints/*/objects/*/*', { cwd: dataDirectory });
  return names.reduce((sum, name) => sum + statSync(path.join(dataDirectory, name)).size, 0) / MEGABYTE;
}

async function runTurn(root, logId, changeFiles) {
  const turn = openRecording(root, logId);
  await turn.recordCommand(changeFiles);
  await turn.recorder.close();
  await pruneCheckpoints(turn.project, LIMITS);
  return turn;
}

const listLogIds = (root) => listLogFiles(findProject(root)).map(({ logId }) => logId);

test('a 1 MB file that a command rewrites in 8 turns stays within the size limit, and the latest turns undo', async () => {
  const root = createTempDirectory();
  const turns = [];
  for (let index = 0; index < 8; index++) {
    turns.push(await runTurn(root, `${index}`, () => writeFileSync(`${root}/data`, randomBytes(MEGABYTE))));
  }
  expect(measureMegabytes(findProject(root))).toBeLessThan(4.5);
  expect(listLogIds(root)).toEqual(['7', '6', '5']);
  for (const turn of turns.slice(5).reverse()) expect((await turn.undoChanges()).notRestored).toEqual([]);
});

test('a turn that deleted more than the size limit, and the turn before it, undo after a later turn', async () => {
  const files = { notes: 'only copy', data: randomBytes(4 * MEGABYTE).toString('base64') };
  const root = createTempDirectory(files);
  const turns = [
    await runTurn(root, '0', () => rmSync(`${root}/notes`)),
    await runTurn(root, '1', () => rmSync(`${root}/data`)),
    await runTurn(root, '2', () => writeFileSync(`${root}/output`, randomBytes(MEGABYTE))),
  ];
  expect(listLogIds(root)).toEqual(['2', '1', '0']);
  for (const turn of turns.reverse()) await turn.undoChanges();
  expect(readTree(root)).toEqual(files);
});

test('a 1 MB file that another program rewrites between turns is stored once, and no turn is pruned', async () => {
  const root = createTempDirectory();
  for (let index = 0; index < 5; index++) {
    writeFileSync(`${root}/data`, randomBytes(MEGABYTE));
    await runTurn(root, `${index}`, () => writeFiles(root, { source: `${index}` }));
  }
  expect(measureMegabytes(findProject(root))).toBeLessThan(1.5);
  expect(listLogIds(root)).toHaveLength(5);
});

test('an expired turn is deleted with its packed objects, and the others in that pack remain', async () => {
  const names = Array.from({ length: 250 }, (_, index) => `old/${index}`);
  const root = createTempDirectory({
    kept: 'kept',
    ...Object.fromEntries(names.map((name) => [name, randomBytes(2000).toString('hex')])),
  });
  const { project } = await runTurn(root, 'old', () => rmSync(`${root}/old`, { recursive: true }));
  utimesSync(`${project.dataDirectory}/changes/old.jsonl`, 1e9, 1e9);
  const turn = await runTurn(root, 'new', () => rmSync(`${root}/kept`));
  expect(listLogIds(root)).toEqual(['new']);
  expect(measureMegabytes(project)).toBeLessThan(0.01);
  await turn.undoChanges();
  expect(readTree(root)).toEqual({ kept: 'kept' });
});

test("pruning keeps a running command's checkpoint, and deletes the temporary files of a killed process", async () => {
  const root = createTempDirectory({ data: 'only copy' });
  const turn = openRecording(root);
  const gitDirectory = getStoreDirectory(turn.project, root);
  const temporaryNames = ['index-1', 'index-1.lock', 'objects/pack/tmp_pack_1', 'objects/ab/tmp_obj_1'];
  await turn.recordCommand(async () => {
    writeFiles(gitDirectory, Object.fromEntries(temporaryNames.map((name) => [name, ''])));
    rmSync(`${root}/data`);
    await runTurn(root, 'other', () => writeFileSync(`${root}/other`, randomBytes(MEGABYTE)));
  });
  expect(globSync(temporaryNames, { cwd: gitDirectory })).toEqual([]);
  await turn.undoChanges();
  expect(readTree(root).data).toBe('only copy');
});
