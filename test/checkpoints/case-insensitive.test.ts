// Simulates a case-insensitive disk by resolving each path that this process passes to `node:fs` without regard to case.
import { readdirSync, renameSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { createTempDirectory } from '../support/temporary-directory.ts';
import { openRecording } from './fixture.ts';

vi.mock('node:fs', async (importOriginal) => {
  const fs = await importOriginal();
  const { dirname, basename, join } = await import('node:path');
  function resolveCase(file) {
    if (typeof file !== 'string' || fs.existsSync(file)) return file;
    const directory = resolveCase(dirname(file));
    const names = fs.statSync(directory, { throwIfNoEntry: false })?.isDirectory() ? fs.readdirSync(directory) : [];
    return join(directory, names.find((name) => name.toLowerCase() === basename(file).toLowerCase()) ?? basename(file));
  }
  const wrappers = ['lstatSync', 'readFileSync', 'accessSync', 'openSync', 'rmSync', 'rmdirSync', 'mkdirSync'].map(
    (name) => [name, (file, ...args) => fs[name](resolveCase(file), ...args)],
  );
  return { ...fs, ...Object.fromEntries(wrappers) };
});

test.for([
  ['Button.tsx', 'button.tsx', 'Button.tsx'],
  ['Widgets', 'widgets', 'Widgets/a.tsx'],
])('undo of renaming %s to %s restores the old name, and redo the new one', async ([oldName, newName, fileName]) => {
  const root = createTempDirectory({ [fileName]: 'component' });
  const turn = openRecording(root);
  await turn.recordCommand(() => renameSync(`${root}/${oldName}`, `${root}/${newName}`));
  expect(turn.listChanges()).toEqual([`deleted ${fileName}`, `added ${fileName.replace(oldName, newName)}`]);
  expect((await turn.undoChanges()).notRestored).toEqual([]);
  expect(readdirSync(root)).toEqual([oldName]);
  await turn.redoChanges();
  expect(readdirSync(root)).toEqual([newName]);
});
